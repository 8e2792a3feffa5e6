"""Newton-CG, for a Hessian that is too large to form (Nocedal and Wright 2006, 7.1).

Each Hessian-vector product is one pass over the rows. A cheap preconditioner is used until the
products have cost as much as factoring each class's X'WX. That block-diagonal preconditioner then
takes over: it needs a dozen products where one matrix for all classes needs hundreds.
"""

from functools import partial
from math import inf

import numpy as np

from pyglm.arrays import Array
from pyglm.design.rows import Rows
from pyglm.estimation.curvature import cached_rows, hessian_times, with_hessians
from pyglm.estimation.likelihood import Point
from pyglm.estimation.preconditioners import Maker, cheapest, cost_of_factoring, factoring
from pyglm.estimation.quasi_newton import Implicit, WithoutHessian
from pyglm.estimation.vector import VectorProblem
from pyglm.optim.conjugate_gradients import Operator, conjugate_gradients

_MOST_PRODUCTS = 500  # for one step
_REFRESH_AFTER = 1.0  # a step norm after which the preconditioner is recomputed


class HessianFree(WithoutHessian):
    """For a problem whose predictors share one working design."""

    def __init__(self, problem: VectorProblem, tolerance: float) -> None:
        super().__init__(likelihood := problem.likelihood())
        columns, contrasts, self.family = problem.columns, problem.contrasts, problem.family
        self.columns, self.tolerance = columns, tolerance
        self.gather = np.linalg.pinv(contrasts - contrasts.mean(0))  # from classes to contrasts
        self.rows = cached_rows(columns, likelihood.totals)
        self.cheap = cheapest(columns, self.rows)
        self.cost = cost_of_factoring(columns, len(contrasts))
        self.by_class: Operator | None = None
        self.made_at, self.factored, self.products = np.zeros(likelihood.working.size), False, 0

    def factor(self, point: Point) -> Implicit:
        rows = self.rows.view(partial(with_hessians, self.family, self._raw(point.coef)))  # type: ignore[arg-type]
        self._refresh(rows, point.coef)
        diagonal, ridge = self.likelihood.damping(point.score), self.likelihood.ridge
        times = partial(self._times, rows, diagonal if ridge is None else diagonal + ridge)
        enough = partial(self._enough, point)
        return Implicit(
            lambda v: conjugate_gradients(times, self._precondition, v, enough, _MOST_PRODUCTS)[0]
        )

    def _refresh(self, rows: Rows, coef: Array) -> None:
        stale = not self.by_class or self.step_norm(coef - self.made_at, coef) > _REFRESH_AFTER
        if self.products >= self.cost and (stale or not self.factored):
            self.factored, self.products = True, 0
        elif self.factored or not stale:
            return
        make: Maker = factoring if self.factored else self.cheap
        ridge = self.likelihood.ridge
        ridge = 1e-300 + (0.0 if ridge is None else ridge[: self.columns.size])
        self.by_class, self.made_at = make(self.columns, rows, ridge), coef

    def _raw(self, coef: Array) -> Array:
        return (self.likelihood.working.coding @ coef).reshape(len(self.gather), -1).T

    def _enough(self, point: Point, step: Array, residual: float) -> bool:
        """The forcing term: whether CG may stop at this relative `residual`.

        A loose solution is enough far from the optimum, and also for the final step.
        """
        size = self.step_norm(step, point.coef) or inf
        if not self.factored and self.products >= self.cost and size > 1e-2:
            return True
        return residual <= max(0.3 * min(size**0.5, 1.0), min(0.1 * self.tolerance / size, 0.3))

    def _times(self, rows: Rows, diagonal: Array, v: Array) -> Array:
        self.products += 1
        raw = hessian_times(rows, self._raw(v)).T.ravel()
        return self.likelihood.working.from_raw(raw) + diagonal * v

    def _precondition(self, residual: Array) -> Array:
        assert self.by_class is not None
        parts = self.gather.T @ residual.reshape(len(self.gather), -1)
        return (self.gather @ self.by_class(parts)).ravel()
