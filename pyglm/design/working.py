"""The working design: the columns of X, recombined so that X'WX is well conditioned."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple, Protocol

import numpy as np

from pyglm.arrays import Array, largest, to_host
from pyglm.design import matrices, panels
from pyglm.design.block import Block
from pyglm.design.incidence import Incidence, SparseBlock, WeightedRows
from pyglm.design.matrices import Matrix
from pyglm.design.rows import Rows, greatest

ROUNDING = 1e-13  # of a column's size: a smaller residual means it is aliased with the others


class ColumnChange(Protocol):
    """A linear reparametrisation, between the model's coefficients and the working ones."""

    def to_model(self, coef: Array) -> Array: ...
    def to_working(self, coef: Array) -> Array: ...


class Selection(NamedTuple):
    """Some of the columns, in any order."""

    columns: Array
    size: int

    def to_model(self, coef: Array) -> Array:
        out = np.zeros((self.size, *coef.shape[1:]))
        out[self.columns] = coef
        return out

    def to_working(self, coef: Array) -> Array:
        return coef[self.columns]


class Centring(NamedTuple):
    """Each column less a multiple of the first."""

    ratio: Array

    def to_model(self, coef: Array) -> Array:
        out = coef.copy()
        out[0] -= self.ratio @ coef
        return out

    def to_working(self, coef: Array) -> Array:
        return Centring(-self.ratio).to_model(coef)


class Orthogonalisation(NamedTuple):
    """Some columns less their regression on the others."""

    columns: Array
    slopes: Array

    def to_model(self, coef: Array) -> Array:
        return coef - self.slopes @ coef[self.columns]

    def to_working(self, coef: Array) -> Array:
        return coef + self.slopes @ coef[self.columns]


class Gram(NamedTuple):
    """X'WX = [[dense, cross'], [cross, diag(diagonal)]]; the last two are an absorbed factor's."""

    dense: Array
    cross: Array
    diagonal: Array
    sparse: SparseBlock | None = None  # with several such factors, all of the last block

    def squares(self) -> Array:
        """The whole diagonal."""
        return np.concatenate([self.dense.diagonal(), self.diagonal])

    def plus_diagonal(self, extra: Array) -> "Gram":
        assert self.sparse is None
        q = len(self.dense)
        return Gram(self.dense + np.diag(extra[:q]), self.cross, self.diagonal + extra[q:])


@dataclass(frozen=True)
class WorkingDesign:
    """The columns Z coding, the last of which are the absorbed factor's `cells`."""

    rows: Rows
    coding: Matrix
    max_abs: Array
    cells: Array
    noise: Array  # the size at which each column's values may be nothing but rounding
    changes: tuple[ColumnChange, ...]  # that lead here from the design's columns
    penalty: Matrix | None = None  # the design's, on these columns
    sparse: bool = False  # whether the cells are those of several factors
    singular: bool = False  # whether their redundant ones stay in, which makes solving quicker
    redundant: int = 0  # how many those are, once the rank has been settled
    sorted_rows: list[Incidence] = field(default_factory=list, compare=False)  # from the last X'WX

    @property
    def size(self) -> int:
        return int(self.coding.shape[1])

    def to_model(self, coef: Array) -> Array:
        """Coefficients of these columns, as coefficients of the design's."""
        for change in reversed(self.changes):
            coef = change.to_model(coef)
        return coef

    def to_working(self, coef: Array) -> Array:
        """The coefficients here that give the same linear predictor as the design's `coef`."""
        for change in self.changes:
            coef = change.to_working(coef)
        return coef

    def places(self, marks: Array) -> Array:
        """A mark for each of the model's columns, carried over to these columns."""
        for change in self.changes:
            marks = change.to_working(marks) if isinstance(change, Selection) else marks
        return marks

    def step_norm(self, step: Array, coef: Array, unit: float) -> float:
        """The most that a step moves eta through any one raw column, in units of eta.

        A column that already contributes dozens of units, through an outlier say, is measured
        against that contribution.
        """
        moved = self.coding.dot(step).T * self.max_abs
        present = self.coding.dot(coef).T * self.max_abs
        return 20 * largest(abs(moved) / (np.minimum(abs(present), 2e13 * unit) + 20.0 * unit))

    def column_max_abs(self) -> Array:
        """About the largest |value| of each column."""
        return matrices.column_max_abs(self.coding, self.max_abs)

    def from_raw(self, sums: Array) -> Array:
        """X'v from Z'v."""
        return self.coding.T.dot(to_host(sums))

    def gram(self, sums: tuple[Array, Array]) -> Gram:
        """X'WX from the sums of `Block.gram`."""
        table, diagonal = to_host(sums[0]), to_host(sums[1])
        h, sparse = table.shape[1], None
        if isinstance(diagonal, WeightedRows):
            sparse, diagonal = (
                self._sparse(diagonal) if len(self.cells) else None,
                diagonal.diagonal,
            )
        if len(table) == h:
            dense = self.coding.T.dot(self.coding.T.dot(table).T)
            return Gram(dense, dense[:0], diagonal)
        coding = self.coding[:h, : self.size - len(self.cells)]
        cross = np.empty((len(self.cells), coding.shape[1]))
        panels.fill(cross, lambda rows: table[h + self.cells[rows]] @ coding, self.rows.threads)
        return Gram(coding.T @ (table[:h] @ coding), cross, diagonal[self.cells], sparse)

    def _sparse(self, sums: WeightedRows) -> SparseBlock:
        if not (self.sorted_rows and self.sorted_rows[0].has(sums.parts)):
            self.sorted_rows[:] = [Incidence(sums.parts)]
        (incidence,) = self.sorted_rows
        w = incidence.sorted(sums.weights)
        return SparseBlock(incidence, w, sums.diagonal, self.cells, self.singular)

    def penalised(self, gram: Gram, weight: float = 1.0) -> Gram:
        """X'WX plus this multiple of the penalty's matrix."""
        if self.penalty is None:
            return gram
        dense, absorbed = self.penalty[:, : len(gram.dense)], self.penalty[:, len(gram.dense) :]
        parts = (
            matrices.dense(dense.T @ dense),
            matrices.dense(absorbed.T @ dense),
            (absorbed * absorbed).sum(0),
        )
        assert gram.sparse is None or not parts[2].any()
        dense, cross, diagonal = (a + weight * b for a, b in zip(gram[:3], parts, strict=True))
        return Gram(dense, cross, diagonal, gram.sparse)

    def with_rows(self, rows: Rows) -> "WorkingDesign":
        return replace(self, rows=rows)

    def without(self, columns: Array) -> "WorkingDesign":
        kept = np.delete(np.arange(self.size), columns)
        q = self.size - len(self.cells)
        cells = self.cells[kept[kept >= q] - q]
        changes = (*self.changes, Selection(kept, self.size))
        coding, noise = self.coding[:, kept], self.noise[kept]
        penalty = None if self.penalty is None else self.penalty[:, kept]
        return replace(
            self, coding=coding, cells=cells, noise=noise, changes=changes, penalty=penalty
        )

    def orthogonalised(self, orthogonalisation: Orthogonalisation, rms: Array) -> "WorkingDesign":
        """This design with some columns, of typical sizes `rms`, replaced by their residuals.

        These are computed row by row, so their products keep the digits that cancel in X'WX.
        """
        columns, slopes = orthogonalisation
        units = np.zeros(slopes.shape)
        units[columns, np.arange(len(columns))] = 1.0
        raw = self.coding @ (units - slopes)

        def with_residuals(block: Block) -> Block:
            return block.with_columns(block.matvec(raw).T)

        def max_abs(block: Block) -> Array:
            residuals = to_host(abs(block.matvec(raw)))
            used = (
                residuals if block.zero_weight is None else residuals[~to_host(block.zero_weight)]
            )
            return used.max(0, initial=0.0)

        coding = matrices.stack(units.T, matrices.scale_columns(self.coding, 1 - units.sum(1)))
        maxima = np.concatenate([self.rows.reduce(max_abs, greatest), self.max_abs])
        rows = self.rows.view(with_residuals)
        noise, inherited = self.noise.copy(), 0.1 * (ROUNDING * rms + self.noise)
        noise[columns] += ROUNDING * rms[columns] + inherited @ abs(slopes)
        changes = (*self.changes, orthogonalisation)
        penalty = self.penalty
        if penalty is not None:
            penalty = penalty - matrices.like(penalty, penalty @ slopes) @ matrices.like(
                penalty, units.T
            )
        changed = replace(self, rows=rows, coding=coding, max_abs=maxima, noise=noise)
        return replace(changed, changes=changes, penalty=penalty)
