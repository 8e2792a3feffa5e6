"""The interface to a source of rows: map a function over its blocks, and add up the results."""

from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import numpy as np

from pyglm.arrays import Array, to_host
from pyglm.design.block import Block

T = TypeVar("T")


def add(total: Any, part: Any) -> Any:
    """The sum of two results: numbers, arrays, None, or tuples of these. `total` is mutated."""
    if isinstance(total, tuple):
        return tuple(map(add, total, part))
    if total is not None:
        total += part
    return total


def greatest(total: Any, part: Any) -> Any:
    """Like `add`, for maxima."""
    return np.maximum(total, part)


class Rows:
    """Rows in blocks, in memory or elsewhere. A function of a block must not keep the block."""

    n: int  # rows in all
    work: int  # about how many values a row holds
    threads: int | None = None  # the user's limit, if any
    device: Any = None  # PyTorch's, if the blocks hold tensors
    largest_sample = 2**23  # the most values to ask `sample` for

    def map(self, function: Callable[[Block], T]) -> Iterator[T]:
        """The function's result for each block, in order."""
        raise NotImplementedError

    def reduce(self, function: Callable[[Block], T], combine: Callable[[T, T], T] = add) -> T:
        """The results combined in a fixed order, so that threads change no digit.

        The function must return new arrays: they are added to in place.
        """
        raise NotImplementedError

    def sample(self, size: int) -> "Rows":
        """About `size` rows from all over the source, the same ones each time."""
        raise NotImplementedError

    def with_values(self, **values: Array) -> "Rows":
        """These rows, with more values for each. Only sources in memory implement this."""
        raise NotImplementedError

    def with_scratch(self, values: int) -> "Rows":
        """These rows, perhaps in smaller blocks, for passes with so many temporaries a row."""
        return self

    def column(self, function: Callable[[Block], Array]) -> Array:
        """A row-wise result, gathered into one array."""
        out, start = None, 0
        for part in map(to_host, self.map(function)):
            if len(part) == self.n:
                return np.array(part)
            if out is None:
                out = np.empty((self.n, *part.shape[1:]), part.dtype)
            out[start : start + len(part)] = part
            start += len(part)
        return out

    def view(self, change: Callable[[Block], Block]) -> "Rows":
        """These rows, with each block changed as it is read."""
        return _View(self, change)


class _View(Rows):
    def __init__(self, rows: Rows, change: Callable[[Block], Block]) -> None:
        self.rows, self.change, self.n, self.work = rows, change, rows.n, rows.work
        self.device, self.largest_sample = rows.device, rows.largest_sample
        self.threads = rows.threads

    def map(self, function: Callable[[Block], T]) -> Iterator[T]:
        change = self.change
        return self.rows.map(lambda block: function(change(block)))

    def reduce(self, function: Callable[[Block], T], combine: Callable[[T, T], T] = add) -> T:
        change = self.change
        return self.rows.reduce(lambda block: function(change(block)), combine)

    def sample(self, size: int) -> Rows:
        return _View(self.rows.sample(size), self.change)

    def with_scratch(self, values: int) -> Rows:
        return _View(self.rows.with_scratch(values), self.change)
