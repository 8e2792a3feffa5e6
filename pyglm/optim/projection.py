"""The regression of the dense columns on several absorbed terms (Frisch, Waugh and Lovell)."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pyglm.arrays import Array
from pyglm.design.working import Gram, WorkingDesign
from pyglm.optim.sparse_solver import EXACT, SparseSolver

_ROUGHEST, _FINEST = 0.03, 1e-4  # relative residuals of an inexact Newton step


class Projection:
    """The `slopes` of that regression, and the dense columns' X'WX after it, `schur`.

    Both improve with each `refine`. A `score` is solved for alongside, at little further cost.
    """

    def __init__(self, gram: Gram, threads: int | None, score: Array | None = None) -> None:
        assert gram.sparse is not None
        self.dense, self.solver = gram.dense, SparseSolver(gram.sparse, threads)
        self.tolerance, self.converged, q = np.inf, True, len(gram.dense)
        self._right = np.column_stack(
            [gram.cross, 0 * gram.diagonal if score is None else score[q:]]
        )
        self._stepping = score is not None
        self._cross, self._solved = gram.cross, np.zeros(self._right.shape)
        # The slopes of the last Newton step are a good start, if its columns were the same.
        cross, slopes = self.solver.memory.get("slopes", (np.empty(0), None))
        if cross.shape == gram.cross.shape:
            inverse = 1 / gram.diagonal
            near = inverse @ (cross - gram.cross) ** 2 < inverse @ gram.cross**2
            self._solved[:, :q] = slopes * near

    def forcing(self, unit: float) -> float:
        """How accurate a Newton step must be to converge quadratically, given a unit of eta.

        See Nocedal and Wright (2006, 7.1). A step far below any tolerance need only be rough.
        """
        score, inverse = self._right[:, -1], self.solver.inverse[self.solver.cells]
        size = np.sqrt(score**2 @ inverse / self.solver.elimination.squares.sum()) / unit + 1e-300
        return float(np.fmin(np.maximum(max(3 * size, 1e-11 / size), _FINEST), _ROUGHEST))

    def refine(self, tolerance: float, of_score: float = 0.0) -> "Projection":
        if (tolerance := max(tolerance, EXACT)) < self.tolerance:
            q = len(self.dense)
            tolerances = np.append(np.full(q, tolerance), max(of_score, tolerance))
            found = self.solver.solve(self._right, tolerances, self._solved)
            self._solved, self.converged, self.tolerance = found.x, found.converged, tolerance
            self.slopes, self.schur = found.x[:, :q], self.dense - found.explained[:q, :q]
            self.solver.memory["slopes"] = self._cross, self.slopes
        return self

    def solve(self, v: Array) -> Array:
        """With the absorbed block alone. After a score, any other v is a later and rough step's."""
        if np.array_equal(v, self._right[:, -1]):
            return self._solved[:, -1]
        return self.solver.solve(v[:, None], 0.01 if self._stepping else EXACT).x[:, 0]

    def finish(self, v: Array | None = None) -> Array:
        """Make the slopes exact, and solve exactly for v alongside."""
        tolerance = 1e-8 * self.solver.memory.get("inflation", np.inf) ** -0.5
        if v is not None and self.tolerance <= max(tolerance, EXACT):
            return self.solver.solve(v[:, None], 1e-8).x[:, 0]
        self._right[:, -1], self._solved[:, -1] = 0.0 if v is None else v, 0.0
        return self.refine(tolerance, 1e-8)._solved[:, -1]


class Identification(NamedTuple):
    """Of the absorbed coefficients that give the same linear predictor, the choice of one."""

    whole: SparseSolver
    part: SparseSolver  # of the cells that are `kept`
    kept: Array

    def to_model(self, coef: Array) -> Array:
        return coef

    def to_working(self, coef: Array) -> Array:
        out = coef.reshape(len(coef), -1).copy()
        absorbed = out[len(out) - len(self.whole.cells) :]
        sums = self.whole.product(absorbed)[self.kept]
        absorbed[:] = 0.0
        absorbed[self.kept] = self.part.solve(sums, 0.001 * EXACT).x
        return out.reshape(coef.shape)


def identified(working: WorkingDesign, gram: Gram) -> tuple[WorkingDesign, Array]:
    """The design without its redundant cells, unless it may keep them; and which it lost."""
    assert gram.sparse is not None
    whole = SparseSolver(gram.sparse, working.rows.threads)
    redundant = whole.redundant()
    lost = redundant[:0] if working.singular else redundant
    if len(redundant):
        kept = np.delete(np.arange(len(whole.cells)), lost)
        part = SparseSolver(gram.sparse.select(kept), working.rows.threads)
        working = replace(working, changes=(*working.changes, Identification(whole, part, kept)))
    lost = len(gram.dense) + lost
    return replace(working.without(lost), redundant=len(redundant) - len(lost)), lost
