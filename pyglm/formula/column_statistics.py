"""The statistics of a whole column that transforms are fitted from."""

from collections.abc import Callable, Sequence

import numpy as np

from pyglm.arrays import Array
from pyglm.errors import GLMError


class ColumnStatistics:
    """Those of the finite values of a column in memory. A subclass serves partitioned data."""

    def __init__(self, x: Array) -> None:
        if x.ndim != 1:
            raise GLMError("It takes a single column.")
        self.x = x[np.isfinite(x)]
        if not len(self.x):
            raise GLMError("Every value is missing.")

    def sum(self, function: Callable[[Array], Array]) -> Array:
        """Apply a `function` that is additive over rows, such as np.sum, to the whole column."""
        return function(self.x)

    def range(self) -> tuple[float, float]:
        return float(self.x.min()), float(self.x.max())

    def quantiles(
        self, probs: Sequence[float], within: Sequence[float] | None = None, distinct: bool = False
    ) -> list[float]:
        """Quantiles of R's type 7; optionally of the `distinct` values, or `within` bounds."""
        if not len(probs):
            return []
        if not all(0 <= p <= 1 for p in probs):
            raise GLMError(f"The probabilities {list(probs)} must be from 0 to 1.")
        n, at_ranks = self.order_statistics(within, distinct)
        if not n:
            raise GLMError(f"No value lies within {list(within or ())}.")
        places = np.asarray(probs, float) * (n - 1)
        below = places.astype(np.int64)
        low, high = at_ranks(np.concatenate([below, np.minimum(below + 1, n - 1)])).reshape(2, -1)
        return list((low + (high - low) * (places - below)).tolist())

    def order_statistics(
        self, within: Sequence[float] | None, distinct: bool
    ) -> tuple[int, Callable[[Array], Array]]:
        """The number of such values, and a function from ranks (from 0) to values."""
        x = self.x if within is None else self.x[(self.x >= within[0]) & (self.x <= within[1])]
        x = np.unique(x) if distinct else np.sort(x)
        return len(x), x.take

    def count(self) -> int:
        return int(self.sum(lambda x: np.array(len(x))))

    def mean(self) -> float:
        return float(self.sum(np.sum)) / self.count()

    def rms(self, centre: float, ddof: int = 1) -> float:
        """sqrt(sum((x - centre)^2) / (n - ddof))."""
        squares = float(self.sum(lambda x: ((x - centre) ** 2).sum()))
        return float(np.sqrt(squares / max(self.count() - ddof, 1)))
