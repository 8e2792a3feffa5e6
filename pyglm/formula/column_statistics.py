"""The statistics of a whole column that transforms are fitted from."""

from collections.abc import Callable, Iterator, Sequence
from copy import copy
from typing import Self, TypeVar

import numpy as np

from pyglm.arrays import Array
from pyglm.design import costs, loops
from pyglm.errors import GLMError
from pyglm.parallel import ordered_map

T = TypeVar("T")

_SLICE_ROWS = 8192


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


class Covariates:
    """Some columns on the rows in use, in memory. A subclass serves partitioned data."""

    def __init__(self, x: Array, threads: int | None = None) -> None:
        self.x, self.threads, self.n, self.chosen = x, threads, len(x), range(x.shape[1])

    @property
    def compiled(self) -> bool:
        """Whether there are enough rows to repay loading numba."""
        return loops.compiled and self.n >= costs.COMPILED_SPLINE_ROWS

    def only(self, columns: slice) -> Self:
        other = copy(self)
        other.chosen = self.chosen[columns]
        return other

    def column(self, j: int) -> ColumnStatistics:
        return ColumnStatistics(self.x[:, self.chosen[j]])

    def map(self, function: Callable[[Array], T]) -> Iterator[T]:
        """The function's result for each slice of the rows."""
        x = self.x[:, self.chosen.start : self.chosen.stop]
        slices = [x[at : at + _SLICE_ROWS] for at in range(0, len(x), _SLICE_ROWS)]
        return ordered_map(function, slices, self.threads if len(slices) > 1 else 1)

    def mean(self, function: Callable[[Array], Array]) -> Array:
        """The mean of each row of `function(x)`, which has a column for each row of x."""
        return sum(self.map(lambda x: function(x).sum(1))) / self.n

    def distinct(self) -> Array:
        return np.unique(np.concatenate(list(self.map(lambda x: np.unique(x, axis=0)))), axis=0)
