"""The model matrix X, as raw columns and a small matrix that codes them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from pyglm.arrays import Array, namespace
from pyglm.design import costs, matrices
from pyglm.design.block import Block
from pyglm.design.incidence import Shape
from pyglm.design.matrices import Matrix
from pyglm.design.rows import Rows
from pyglm.design.working import ROUNDING, Centring, ColumnChange, Selection, WorkingDesign


class Absorbed(NamedTuple):
    """The columns of a large factor, whose block of X'WX is diagonal, and their raw cells."""

    columns: Array
    cells: Array  # counted from the first cell of the last group
    shapes: tuple[Shape, ...] = ()  # of the last groups, if several are absorbed
    several: "Absorbed | None" = None  # a choice of several, for solvers that can take it

    def select(self, columns: Array) -> "Absorbed":
        kept, several = (
            np.isin(self.columns, columns),
            self.several and self.several.select(columns),
        )
        places = np.searchsorted(columns, self.columns[kept])
        return Absorbed(places, self.cells[kept], self.shapes, several)


@dataclass(frozen=True)
class Design:
    """X = Z [shift; coding], where Z is the raw columns of `rows`, the first of them all ones."""

    rows: Rows
    shift: Array  # each column's multiple of the ones: 1 for the intercept, else its centre
    coding: Matrix
    max_abs: Array  # the largest |value| of each raw column
    intercept: bool  # whether the first column is a constant
    absorbed: Absorbed | None = None
    # A root R of a quadratic penalty |R b|^2 on the deviance. No row has two absorbed columns.
    penalty: Matrix | None = None

    @property
    def size(self) -> int:
        return len(self.shift)

    @property
    def sparse(self) -> bool:
        """Whether several factors are absorbed, whose block of X'WX is sparse."""
        return self.absorbed is not None and bool(self.absorbed.shapes)

    @property
    def several(self) -> Absorbed | None:
        """The large factors that could be, if there are several."""
        return self.absorbed and self.absorbed.several

    def raw(self, coef: Array) -> Array:
        """The b for which Zb = X coef; `coef` may have several columns."""
        return np.concatenate([(self.shift @ coef)[None], self.coding @ coef])

    def raw_squares(self, coef: Array) -> Array:
        """The b for which Zb = X^2 coef, where `coef` is zero but for the absorbed columns."""
        return np.concatenate([(self.shift**2 @ coef)[None], self.coding**2 @ coef])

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
        absorbed = self.absorbed and self.absorbed.select(columns)
        intercept = self.intercept and len(columns) > 0 and columns[0] == 0
        coding = self.coding[:, columns]
        penalty = None if self.penalty is None else self.penalty[:, columns]
        return Design(
            self.rows, self.shift[columns], coding, self.max_abs, bool(intercept), absorbed, penalty
        )

    def working(self) -> WorkingDesign:
        """The columns to compute in: centred if there is an intercept, the absorbed ones last."""
        shift, changes = self.shift, list[ColumnChange]()
        penalty = self.penalty
        free = penalty is None or not abs(penalty[:, :1]).sum()  # centring changes the intercept
        if self.intercept and free and np.count_nonzero(shift[1:]):
            ratio = shift / shift[0]
            ratio[0] = 0.0
            changes.append(Centring(ratio))
            shift = np.where(ratio == 0, shift, 0.0)
        coding, noise = matrices.stack(shift[None], self.coding), ROUNDING * abs(self.shift)
        cells = np.empty(0, np.intp)
        if self.absorbed is not None:
            last, cells, *_ = self.absorbed
            order = np.concatenate([np.delete(np.arange(self.size), last), last])
            changes.append(Selection(order, self.size))
            coding, noise = coding[:, order], noise[order]
            penalty = None if penalty is None else penalty[:, order]
        return WorkingDesign(
            self.rows, coding, self.max_abs, cells, noise, tuple(changes), penalty, self.sparse
        )


def _ones(block: Block) -> Block:
    return Block(namespace(block.y).ones_like(block.y)[None], None, block.values)


def centre_and_max_abs(low: Array, high: Array) -> tuple[Array, Array]:
    """What to subtract from columns of these ranges, and the largest |value| that is left.

    The end nearest to zero is subtracted with no more error than the value carries itself,
    which cannot be said of a mean that an outlier has dragged away.
    """
    centre = np.minimum(np.maximum(low, 0.0), high)
    return centre, np.maximum(high - centre, centre - low)


def narrowed(design: Design, columns: Array) -> Design:
    """The design of some columns, on rows whose X'WX costs no more than theirs.

    `select` alone would leave the sums over all the raw columns, which may be thousands.
    """
    design = design.select(columns)
    if not costs.narrowing_is_quicker(design.size, len(design.max_abs)):
        return design
    max_abs = (
        matrices.column_max_abs(design.coding, design.max_abs[1:]) if design.size else np.empty(0)
    )
    coding = np.eye(design.size)[max_abs > 0]
    raw = replace(design, shift=np.zeros(design.size)).raw(coding.T)

    def narrow(block: Block) -> Block:
        xp = namespace(block.y)
        ones = xp.ones_like(block.y)[None]
        dense = xp.concat([ones, block.matvec(raw).T]) if len(coding) else ones
        return Block(dense, None, block.values)

    max_abs = np.concatenate([[1.0], max_abs[max_abs > 0]])
    return Design(design.rows.view(narrow), design.shift, coding, max_abs, design.intercept)
