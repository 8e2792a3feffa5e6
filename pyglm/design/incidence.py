"""The rows of several absorbed terms, whose block of X'WX is sparse and is not formed."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from importlib import import_module
from itertools import accumulate
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from pyglm.arrays import Array


class Shape(NamedTuple):
    """An absorbed term, which has a cell for each level of each column, column by column."""

    levels: int
    width: int


class Entries(NamedTuple):
    """Some rows of the absorbed columns, as in `Codes`."""

    codes: Array
    by: Array
    multipliers: Array
    first: int  # the code of the first absorbed cell
    shapes: tuple[Shape, ...]


@dataclass
class WeightedRows:
    """What stands for the absorbed block in a sum of `Block.gram`: adding joins the rows."""

    parts: list[Entries]
    weights: list[Array]
    diagonal: Array

    def __iadd__(self, other: "WeightedRows") -> "WeightedRows":
        self.parts += other.parts
        self.weights += other.weights
        self.diagonal += other.diagonal
        return self


@cache
def kernels() -> ModuleType:
    return import_module("pyglm.design.incidence_kernels")


def sorted_by(keys: Array, count: int, kind: type = np.intp) -> tuple[Array, Array]:
    """The order that sorts keys below `count`, and where each begins in it."""
    starts = np.zeros(count + 1, np.intp)
    order: Array = np.empty(len(keys), kind)
    kernels().counting_sort(keys, starts, order)
    return order, starts


class Incidence:
    """The absorbed columns D, with the rows sorted by the level of the last term, the largest."""

    def __init__(self, parts: Sequence[Entries]) -> None:
        self.parts, (_, by, _, first, self.shapes) = parts, parts[0]
        sizes = [shape.levels for shape in self.shapes for _ in range(shape.width)]
        ends = list(accumulate(sizes, initial=0))
        self.ranges = list(map(slice, ends, ends[1:]))  # of each column's cells
        self.others = len(by) - self.shapes[-1].width  # the columns before the last term's
        self.size, self.remaining = ends[-1], ends[self.others]  # cells in all, and in those
        levels = self._joined(self.others, first + self.remaining)
        order, self.starts = sorted_by(levels, self.shapes[-1].levels)
        self.order = None if (levels[1:] >= levels[:-1]).all() else order
        self.codes = tuple(self.sorted([self._joined(g, first)]) for g in range(self.others))
        self.columns: list[Array] = [
            None if row < 0 else self.sorted([part.multipliers[row] for part in parts])
            for row in by
        ]
        self.memory: dict[str, Any] = {}  # what solvers have found about these rows

    def _joined(self, column: int, first: int) -> Array:
        codes = np.concatenate([part.codes[column] for part in self.parts], dtype=np.uint32)
        codes -= first
        return codes

    def sorted(self, parts: Sequence[Array]) -> Array:
        """A value for each row, from its parts."""
        whole = parts[0] if len(parts) == 1 else np.concatenate(parts)
        if self.order is None or whole[0] == whole[-1] == whole.min() == whole.max():
            return np.ascontiguousarray(whole)
        return whole.take(self.order, mode="clip")

    def has(self, parts: Sequence[Entries]) -> bool:
        """Whether these are the rows that it was made from, and not a sample of them, say."""
        return len(parts) == len(self.parts) and all(
            np.array_equal(a.codes, b.codes) and np.array_equal(a.multipliers, b.multipliers)
            for a, b in zip(parts, self.parts, strict=True)
        )

    @cached_property
    def _last_codes(self) -> Array:
        cells = self.ranges[self.others]
        return np.arange(cells.start, cells.stop, dtype=np.uint32).repeat(np.diff(self.starts))

    @cached_property
    def squared_degrees(self) -> float:
        """The sum over the last term's cells of the squared number that each meets, by a sample."""
        sizes = np.diff(self.starts)
        rows = np.random.default_rng(0).integers(self.starts[-1], size=100)
        levels, counts = np.unique(self.starts.searchsorted(rows, "right") - 1, return_counts=True)
        spans = (slice(self.starts[level], self.starts[level + 1]) for level in levels)
        degrees = np.array([len(np.unique([own[span] for own in self.codes])) for span in spans])
        each = degrees**2 / sizes[levels] @ counts / len(rows)
        return float(each * self.starts[-1] * self.shapes[-1].width)

    def cells(self, column: int) -> Array:
        """Each row's cell in a column."""
        if column < self.others:
            return self.codes[column]
        shift = self.ranges[column].start - self.remaining
        return self._last_codes + shift if shift else self._last_codes


class SparseBlock(NamedTuple):
    """D'WD for some of the cells."""

    incidence: Incidence
    w: Array  # sorted as its rows are
    diagonal: Array  # for all the cells
    cells: Array
    singular: bool  # whether some of those may be redundant

    def select(self, kept: Array) -> "SparseBlock":
        return self._replace(cells=self.cells[kept])
