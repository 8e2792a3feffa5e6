"""Elastic-net fits of several linear predictors, with the same penalty on the slopes of each."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from pyglm.arrays import Array
from pyglm.capacity import lacks_memory
from pyglm.design.block import Block
from pyglm.design.working import WorkingDesign
from pyglm.errors import GLMError
from pyglm.estimation.holding import padded
from pyglm.estimation.likelihood import quiet
from pyglm.estimation.null import vector_null_deviance
from pyglm.estimation.solution import Solution
from pyglm.estimation.vector import VectorProblem
from pyglm.families import VectorFamily
from pyglm.parallel import serial_blas
from pyglm.penalised import losses
from pyglm.penalised.constrained import constrained
from pyglm.penalised.convexified import convexified
from pyglm.penalised.gram_solver import GramSolver
from pyglm.penalised.problem import Problem, column_sds
from pyglm.penalised.proximal import Strengths, working_bounds

# Of the total weight: a ridge that stops an unpenalised intercept, such as that of a zero part with
# no excess zeros, near -20. It moves a finite estimate by about 1e-9 of itself.
_RESTRAINT = 1e-10


class SeveralProblem(Problem):
    def _prepare(self, working: WorkingDesign, columns: Array) -> None:
        assert isinstance(self.call.family, VectorFamily)
        self.family = self.call.family
        if shortfall := lacks_memory(size := self.layout.size, size):
            raise GLMError(f"The model has {size:,} coefficients, {shortfall}. Use fewer terms.")
        self.vector, column = self.layout.vector(self.design), self.layout.column
        strengths, lasso, usable = self._strengths(column, column_sds(self.design)[column])
        free = self.factors[column] == 0
        null = self._unpenalised(free)
        self.aliased, self.kept = null.aliased, usable & ~null.aliased
        design = self.vector.select(np.flatnonzero(self.kept))
        smooth = VectorProblem.of(design, self.family, self.totals, False)[0].likelihood()
        # Centring changes only the intercepts, so each slope is one of the working columns.
        slopes = abs(smooth.working.to_model(np.eye(design.size))) * ~free[self.kept, None]
        l1, self._lasso_weights = (part[self.kept] @ slopes for part in (strengths[0], lasso))
        l2 = strengths[1][self.kept] @ slopes**2  # a slope may be in units of the response
        vanishes = np.array([bool(own.vanishes) for own in self.layout.predictors])[
            self.vector.predictor
        ]
        restraint = (
            _RESTRAINT * self.totals.weight * (vanishes & (self.layout.assign == 0))[self.kept]
        )
        smooth = replace(smooth, ridge=restraint)
        bounds = working_bounds(smooth.working, self.bounds and self.bounds.take(self.kept))
        proximal = convexified(smooth, Strengths(l1, l2), bounds)
        start = (
            null.coef
            if null.infinite is None
            else np.where(null.infinite, 10 * null.infinite, null.coef)
        )
        start = smooth.working.to_working(start[self.kept])
        self.solver = GramSolver(proximal, start, smooth.family, self.call.control)

    def _unpenalised(self, chosen: Array) -> Solution:
        """The maximum likelihood fit of some coefficients, with the others as near 0 as can be."""
        bounds, control = self.bounds, replace(self.call.control, trace=False)
        if bounds:
            nearest = bounds.clip(np.zeros(len(chosen)))
            chosen, bounds = chosen | (nearest != 0), bounds.replaced(~chosen, nearest, nearest)
        design, bounds = self.vector.select(np.flatnonzero(chosen)), bounds and bounds.take(chosen)
        found = constrained(design, bounds, self.family, control, totals=self.totals)
        return self._padded(found, chosen)

    def _padded(self, found: Solution, kept: Array) -> Solution:
        return padded(replace(found, family=self.family, covariance=None), kept)

    @cached_property
    def null_deviance(self) -> float:
        intercepts = [not self.model.assign[own].all() for own in self.layout.columns]
        return vector_null_deviance(self.vector, self.family, self.totals, intercepts)

    def largest_lambda(self) -> float:
        penalised = self._lasso_weights > 0
        return float(
            (abs(self.solver.score[penalised]) / self._lasso_weights[penalised]).max(initial=0.0)
        )

    def solve_one(self, lam: float, start: Array | None = None) -> Solution:
        if lam == 0:
            return self._unpenalised(np.isfinite(self.factors[self.layout.column]))
        with serial_blas(), quiet():
            found = self.solver.solve(lam, None if start is None else start[self.kept])
        return self._marked(self._padded(found, self.kept), self.aliased)

    def solve(self, lambdas: Array) -> Iterator[Solution]:
        found = None
        for lam in lambdas:
            yield (found := self.solve_one(lam, found and found.coef))

    def loss(self, solutions: Sequence[Solution], measure: str) -> Callable[[Block], Array]:
        return losses.of_several(self.vector, solutions, measure)
