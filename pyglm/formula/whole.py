"""What a transform may learn about a whole column, wherever its rows live."""

from collections.abc import Callable, Sequence

import numpy as np

from pyglm.arrays import Array
from pyglm.errors import GLMError


class Whole:
    """A column in memory, without its missing values. Other sources answer the same questions."""

    def __init__(self, x: Array) -> None:
        if x.ndim != 1:
            raise GLMError("It takes a single column.")
        self.x = x[np.isfinite(x)]
        if not len(self.x):
            raise GLMError("Every value is missing.")

    def sum(self, function: Callable[[Array], Array]) -> Array:
        """The total of a function that sums over the values it is given."""
        return function(self.x)

    def range(self) -> tuple[float, float]:
        return float(self.x.min()), float(self.x.max())

    def quantiles(
        self, shares: Sequence[float], within: Sequence[float] | None = None, distinct: bool = False
    ) -> list[float]:
        """R's default quantiles; of the values `within` two ends, or of the `distinct` ones."""
        if not len(shares):
            return []
        if not all(0 <= share <= 1 for share in shares):
            raise GLMError(f"The probabilities {list(shares)} must be from 0 to 1.")
        n, at_ranks = self.ranked(within, distinct)
        if not n:
            raise GLMError(f"No value lies within {list(within or ())}.")
        places = np.asarray(shares, float) * (n - 1)
        below = places.astype(np.int64)
        low, high = at_ranks(np.concatenate([below, np.minimum(below + 1, n - 1)])).reshape(2, -1)
        return list((low + (high - low) * (places - below)).tolist())

    def ranked(
        self, within: Sequence[float] | None, distinct: bool
    ) -> tuple[int, Callable[[Array], Array]]:
        """How many such values there are, and the function from ranks, from 0, to the values."""
        x = self.x if within is None else self.x[(self.x >= within[0]) & (self.x <= within[1])]
        x = np.unique(x) if distinct else np.sort(x)
        return len(x), x.take

    def count(self) -> int:
        return int(self.sum(lambda x: np.array(len(x))))

    def mean(self) -> float:
        return float(self.sum(np.sum)) / self.count()

    def spread(self, centre: float, ddof: int = 1) -> float:
        """The root mean square about `centre`."""
        squares = float(self.sum(lambda x: ((x - centre) ** 2).sum()))
        return float(np.sqrt(squares / max(self.count() - ddof, 1)))
