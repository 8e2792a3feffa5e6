"""The columns that a solver computes in: those of X, recombined so that X'WX keeps its digits."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol

import numpy as np

from pyglm.arrays import Array, largest, to_host
from pyglm.design import matrices, tall
from pyglm.design.block import Block
from pyglm.design.matrices import Matrix
from pyglm.design.rows import Rows, greatest

ROUNDING = 1e-13  # of a column's size: less than this left over, and it is a copy of the others


class Change(Protocol):
    """A change of columns. Coefficients go `up` to the old columns and `down` to the new."""

    def up(self, coef: Array) -> Array: ...
    def down(self, coef: Array) -> Array: ...


class Selection(NamedTuple):
    """Some of the columns, in any order."""

    columns: Array
    size: int

    def up(self, coef: Array) -> Array:
        out = np.zeros((self.size, *coef.shape[1:]))
        out[self.columns] = coef
        return out

    def down(self, coef: Array) -> Array:
        return coef[self.columns]


class Centring(NamedTuple):
    """Each column less a multiple of the first."""

    ratio: Array

    def up(self, coef: Array) -> Array:
        out = coef.copy()
        out[0] -= self.ratio @ coef
        return out

    def down(self, coef: Array) -> Array:
        return Centring(-self.ratio).up(coef)


class Shear(NamedTuple):
    """Some columns less their regression on the others."""

    columns: Array
    slopes: Array

    def up(self, coef: Array) -> Array:
        return coef - self.slopes @ coef[self.columns]

    def down(self, coef: Array) -> Array:
        return coef + self.slopes @ coef[self.columns]


class Gram(NamedTuple):
    """X'WX = [[head, cross'], [cross, diag(diagonal)]]; the last two are empty without a tail."""

    head: Array
    cross: Array
    diagonal: Array

    def squares(self) -> Array:
        """The whole diagonal."""
        return np.concatenate([self.head.diagonal(), self.diagonal])

    def plus_diagonal(self, extra: Array) -> "Gram":
        q = len(self.head)
        return Gram(self.head + np.diag(extra[:q]), self.cross, self.diagonal + extra[q:])


@dataclass(frozen=True)
class Basis:
    """The columns Z coding, the last of which are the tail's `cells`."""

    rows: Rows
    coding: Matrix
    reach: Array
    cells: Array
    noise: Array  # the size at which each column's values may be nothing but rounding
    changes: tuple[Change, ...]  # that lead here from the design's columns

    @property
    def size(self) -> int:
        return int(self.coding.shape[1])

    def up(self, coef: Array) -> Array:
        """Coefficients of these columns, as coefficients of the design's."""
        for change in reversed(self.changes):
            coef = change.up(coef)
        return coef

    def down(self, coef: Array) -> Array:
        """The coefficients here that give the same linear predictor as the design's `coef`."""
        for change in self.changes:
            coef = change.down(coef)
        return coef

    def movement(self, step: Array, coef: Array, unit: float) -> float:
        """The most that a step moves eta through any one raw column, in units of eta.

        A column that already contributes dozens of units, through an outlier say, is measured
        against that contribution.
        """
        moved, held = self.coding.dot(step).T * self.reach, self.coding.dot(coef).T * self.reach
        return 20 * largest(abs(moved) / (np.minimum(abs(held), 2e13 * unit) + 20.0 * unit))

    def column_reach(self) -> Array:
        """About the largest |value| of each column."""
        return matrices.column_reach(self.coding, self.reach)

    def from_raw(self, sums: Array) -> Array:
        """X'v from Z'v."""
        return self.coding.T.dot(to_host(sums))

    def gram(self, sums: tuple[Array, Array]) -> Gram:
        """X'WX from the sums of `Block.gram`."""
        table, diagonal = to_host(sums[0]), to_host(sums[1])
        h = table.shape[1]
        if len(table) == h:
            head = self.coding.T.dot(self.coding.T.dot(table).T)
            return Gram(head, head[:0], diagonal)
        coding = self.coding[:h, : self.size - len(self.cells)]
        cross = np.empty((len(self.cells), coding.shape[1]))
        tall.fill(cross, lambda rows: table[h + self.cells[rows]] @ coding, self.rows.threads)
        return Gram(coding.T @ (table[:h] @ coding), cross, diagonal[self.cells])

    def with_rows(self, rows: Rows) -> "Basis":
        return replace(self, rows=rows)

    def without(self, columns: Array) -> "Basis":
        kept = np.delete(np.arange(self.size), columns)
        head = self.size - len(self.cells)
        cells = self.cells[kept[kept >= head] - head]
        changes = (*self.changes, Selection(kept, self.size))
        coding, noise = self.coding[:, kept], self.noise[kept]
        return replace(self, coding=coding, cells=cells, noise=noise, changes=changes)

    def sheared(self, shear: Shear, rms: Array) -> "Basis":
        """The basis with some columns, of typical sizes `rms`, replaced by their residuals.

        These are computed row by row, so their products keep the digits that cancel in X'WX.
        """
        units = np.zeros(shear.slopes.shape)
        units[shear.columns, np.arange(len(shear.columns))] = 1.0
        raw = self.coding @ (units - shear.slopes)

        def with_residuals(block: Block) -> Block:
            return block.with_columns(block.matvec(raw).T)

        def reach(block: Block) -> Array:
            residuals = to_host(abs(block.matvec(raw)))
            used = residuals if block.idle is None else residuals[~to_host(block.idle)]
            return used.max(0, initial=0.0)

        coding = matrices.stack(units.T, matrices.scale_columns(self.coding, 1 - units.sum(1)))
        reaches = np.concatenate([self.rows.reduce(reach, greatest), self.reach])
        rows = self.rows.view(with_residuals)
        noise, inherited = self.noise.copy(), 0.1 * (ROUNDING * rms + self.noise)
        noise[shear.columns] += ROUNDING * rms[shear.columns] + inherited @ abs(shear.slopes)
        changes = (*self.changes, shear)
        return replace(self, rows=rows, coding=coding, reach=reaches, noise=noise, changes=changes)
