"""Elastic-net fits of several linear predictors, with the same penalty on the slopes of each."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from pyglm.arrays import Array
from pyglm.capacity import lacks_memory
from pyglm.design.block import Block
from pyglm.design.working import WorkingDesign
from pyglm.errors import GLMError
from pyglm.estimation.iwls import iwls
from pyglm.estimation.likelihood import Point, quiet
from pyglm.estimation.null import vector_null_deviance
from pyglm.estimation.solution import Solution
from pyglm.estimation.vector import VectorProblem
from pyglm.families import VectorFamily
from pyglm.model_frame.coefficients import CoefficientLayout
from pyglm.optim.active_set import GramQuadratic, Quadratic
from pyglm.parallel import serial_blas
from pyglm.penalised import losses
from pyglm.penalised.gram_solver import GramSolver
from pyglm.penalised.problem import Problem, column_sds
from pyglm.penalised.proximal import Strengths
from pyglm.penalised.symmetric_lasso import FullHessian

# Of the total weight: a ridge that stops an unpenalised intercept, such as that of a zero part with
# no excess zeros, near -20. It moves a finite estimate by about 1e-9 of itself.
_RESTRAINT = 1e-10


@dataclass(frozen=True, kw_only=True)
class _Convexified(FullHessian):
    """Negative eigenvalues of the Hessian change sign (Nocedal and Wright 2006, 3.4)."""

    def expand(self, coef: Array, quadratic: Quadratic | None) -> tuple[Point, Quadratic | None]:
        point = self.smooth.at(coef, None if quadratic else "expected")
        if quadratic or point.deviance == np.inf:
            return point, quadratic
        hessian = point.gram.dense
        if not self.model_family.concave:
            scale = np.sqrt(abs(hessian.diagonal())) + 1e-150
            values, vectors = np.linalg.eigh(hessian / scale / scale[:, None])
            half = scale[:, None] * vectors * np.sqrt(abs(values))
            hessian = half @ half.T
        return point, GramQuadratic(point.gram._replace(dense=hessian))


class SeveralProblem(Problem):
    def _prepare(self, working: WorkingDesign, columns: Array) -> None:
        assert isinstance(self.call.family, VectorFamily)
        self.family, self.layout = self.call.family, CoefficientLayout.of(self.call, self.model)
        if shortfall := lacks_memory(size := self.layout.size, size):
            raise GLMError(f"The model has {size:,} coefficients, {shortfall}. Use fewer terms.")
        self.vector, column = self.layout.vector(self.design), self.layout.column
        strengths, lasso, usable = self._strengths(column, column_sds(self.design)[column])
        free = self.factors[column] == 0
        null = self._unpenalised(free)
        self.aliased, self.kept = null.aliased, np.flatnonzero(usable & ~null.aliased)
        smooth = VectorProblem.of(self.vector.select(self.kept), self.family, self.totals, False)[
            0
        ].likelihood()
        # Centring changes only the intercepts, so each slope is one of the working columns.
        slopes = abs(smooth.working.to_model(np.eye(len(self.kept)))) * ~free[self.kept, None]
        l1, self._lasso_weights = (part[self.kept] @ slopes for part in (strengths[0], lasso))
        l2 = strengths[1][self.kept] @ slopes**2  # a slope may be in units of the response
        vanishes = np.array([bool(own.vanishes) for own in self.layout.predictors])[
            self.vector.predictor
        ]
        restraint = (
            _RESTRAINT * self.totals.weight * (vanishes & (self.layout.assign == 0))[self.kept]
        )
        smooth = replace(smooth, ridge=restraint)
        plain = smooth.working, smooth.family, smooth.totals, smooth.unit, smooth.typical_eta
        proximal = _Convexified(
            *plain, strengths=Strengths(l1, l2), smooth=smooth, unpenalised=None, reuse=False
        )
        start = (
            null.coef
            if null.infinite is None
            else np.where(null.infinite, 10 * null.infinite, null.coef)
        )
        start = smooth.working.to_working(start[self.kept])
        self.solver = GramSolver(proximal, start, smooth.family, self.call.control)

    def _unpenalised(self, chosen: Array) -> Solution:
        """The maximum likelihood fit of some coefficients, with zeros for the others."""
        design, control = (
            self.vector.select(np.flatnonzero(chosen)),
            replace(self.call.control, trace=False),
        )
        return self._padded(
            iwls(design, self.family, control, totals=self.totals), np.flatnonzero(chosen)
        )

    def _padded(self, found: Solution, places: Array) -> Solution:
        def padded(values: Array | None) -> Array | None:
            if values is None:
                return None
            out = np.zeros(self.layout.size, values.dtype)
            out[places] = values
            return out

        vectors = {
            name: padded(getattr(found, name))
            for name in ("coef", "aliased", "infinite", "null", "free")
        }
        directions = tuple(d._replace(vector=padded(d.vector)) for d in found.directions)
        return replace(found, family=self.family, covariance=None, directions=directions, **vectors)  # type: ignore[arg-type]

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
        return replace(self._padded(found, self.kept), aliased=self.aliased)

    def solve(self, lambdas: Array) -> Iterator[Solution]:
        found = None
        for lam in lambdas:
            yield (found := self.solve_one(lam, found and found.coef))

    def loss(self, solutions: Sequence[Solution], measure: str) -> Callable[[Block], Array]:
        return losses.of_several(self.vector, solutions, measure)
