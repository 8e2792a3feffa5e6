"""The regression of the dense columns on several absorbed terms (Frisch, Waugh and Lovell)."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pyglm.arrays import Array
from pyglm.design.working import Gram, WorkingDesign
from pyglm.optim.sparse_solver import EXACT, SparseSolver

ROUGH = 1e-3  # the relative residual of an inexact Newton step (Nocedal and Wright 2006, 7.1)


class Projection:
    """The `slopes` of that regression, and the dense columns' X'WX after it, `schur`.

    Both improve with each `refine`. A `score` is solved for alongside, at little further cost.
    """

    def __init__(self, gram: Gram, threads: int | None, score: Array | None = None) -> None:
        assert gram.sparse is not None
        self.dense, self.solver = gram.dense, SparseSolver(gram.sparse, threads)
        self.tolerance, self.converged = np.inf, True
        own = [] if score is None else [score[len(gram.dense) :]]
        self._right = np.column_stack([gram.cross, *own])
        self._solved: Array = None

    def refine(self, tolerance: float) -> "Projection":
        if (tolerance := max(tolerance, EXACT)) < self.tolerance:
            q, found = len(self.dense), self.solver.solve(self._right, tolerance, self._solved)
            self._solved, self.converged, self.tolerance = found.x, found.converged, tolerance
            self.slopes, self.schur = found.x[:, :q], self.dense - found.explained[:q, :q]
        return self

    def solve(self, v: Array) -> Array:
        """With the absorbed block alone."""
        if self._right.shape[1] > len(self.dense) and np.array_equal(v, self._right[:, -1]):
            return self._solved[:, -1]
        return self.solver.solve(v[:, None], ROUGH).x[:, 0]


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
        absorbed[self.kept] = self.part.solve(sums, 0.01 * EXACT).x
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
