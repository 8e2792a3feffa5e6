"""The model matrix X, as raw columns and a small matrix that codes them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from pyglm.arrays import Array, namespace
from pyglm.design import matrices
from pyglm.design.basis import ROUNDING, Basis, Centring, Change, Selection
from pyglm.design.block import Block
from pyglm.design.matrices import Matrix
from pyglm.design.rows import Rows


class Tail(NamedTuple):
    """The columns of a large factor, whose block of X'WX is diagonal, and their raw cells."""

    columns: Array
    cells: Array  # counted from the first cell of the last group


@dataclass(frozen=True)
class Design:
    """X = Z [shift; coding], where Z is the raw columns of `rows`, the first of them all ones."""

    rows: Rows
    shift: Array  # what each column holds of the ones: 1 for the intercept, or a column's centre
    coding: Matrix
    reach: Array  # the largest |value| of each raw column
    intercept: bool  # whether the first column is a constant
    tail: Tail | None = None

    @property
    def size(self) -> int:
        return len(self.shift)

    def raw(self, coef: Array) -> Array:
        """The b for which Zb = X coef; `coef` may have several columns."""
        return np.concatenate([(self.shift @ coef)[None], self.coding @ coef])

    def from_raw(self, sums: Array) -> Array:
        """X'v from Z'v."""
        return self.coding.T @ sums[1:] + np.multiply.outer(self.shift, sums[0])

    def matrix(self) -> Array:
        """X itself, which no fit needs."""
        raw = self.raw(np.eye(self.size))
        return self.rows.column(lambda block: block.matvec(raw))

    def with_rows(self, rows: Rows) -> "Design":
        return replace(self, rows=rows)

    def constant(self) -> "Design":
        """The design of an intercept alone, on the same rows; no other column is loaded."""
        return Design(self.rows.view(_ones), np.ones(1), np.zeros((0, 1)), np.ones(1), True)

    def select(self, columns: Sequence[int] | Array) -> "Design":
        """The design of some of the columns, given in ascending order, on the same rows."""
        columns = np.asarray(columns, np.intp)
        tail = self.tail
        if tail is not None:
            kept = np.isin(tail.columns, columns)
            tail = Tail(np.searchsorted(columns, tail.columns[kept]), tail.cells[kept])
        intercept = self.intercept and len(columns) > 0 and columns[0] == 0
        coding = self.coding[:, columns]
        return Design(self.rows, self.shift[columns], coding, self.reach, bool(intercept), tail)

    def basis(self) -> Basis:
        """The columns to compute in: centred if there is an intercept, and the tail last."""
        shift, changes = self.shift, list[Change]()
        if self.intercept and np.count_nonzero(shift[1:]):
            ratio = shift / shift[0]
            ratio[0] = 0.0
            changes.append(Centring(ratio))
            shift = np.where(ratio == 0, shift, 0.0)
        coding, noise = matrices.stack(shift[None], self.coding), ROUNDING * abs(self.shift)
        if self.tail is None:
            return Basis(self.rows, coding, self.reach, np.empty(0, np.intp), noise, tuple(changes))
        head = np.delete(np.arange(self.size), self.tail.columns)
        order = np.concatenate([head, self.tail.columns])
        changes.append(Selection(order, self.size))
        coding, noise = coding[:, order], noise[order]
        return Basis(self.rows, coding, self.reach, self.tail.cells, noise, tuple(changes))


def _ones(block: Block) -> Block:
    return Block(namespace(block.y).ones_like(block.y)[None], None, block.values)


def centre_and_reach(low: Array, high: Array) -> tuple[Array, Array]:
    """What to take off columns of these ranges, and the largest |value| that is left.

    The end nearest to zero is subtracted with no more error than the value carries itself,
    which cannot be said of a mean that an outlier has dragged away.
    """
    centre = np.minimum(np.maximum(low, 0.0), high)
    return centre, np.maximum(high - centre, centre - low)
