"""Newton's steps by conjugate gradients, where the Hessian is too large to form.

Each product with the Hessian is one pass over the rows. The preconditioner starts as a cheap one.
Once the products have cost as much as factoring each class's own X'WX would, that is
done: with it a dozen products do what takes hundreds with one matrix for all the classes.
"""

from functools import partial
from math import inf
from typing import Any

import numpy as np

from pyglm.arrays import Array
from pyglm.design.rows import Rows
from pyglm.estimation.curvature import fitted, hessian_times, quick_rows
from pyglm.estimation.likelihood import Point
from pyglm.estimation.preconditioners import Maker, cheapest, cost_of_factoring, factoring
from pyglm.estimation.quasi_newton import Implicit, WithoutHessian
from pyglm.estimation.vector import VectorProblem
from pyglm.optim.conjugate_gradients import conjugate_gradients

_MOST_PRODUCTS = 500  # for one step
_STALE = 1.0  # a movement in eta after which a preconditioner is worth making again


class HessianFree(WithoutHessian):
    """For a problem whose predictors share one basis."""

    def __init__(self, problem: VectorProblem, tolerance: float) -> None:
        super().__init__(likelihood := problem.likelihood())
        columns, contrasts, self.family = problem.columns, problem.contrasts, problem.family
        self.columns, self.tolerance = columns, tolerance
        self.gather = np.linalg.pinv(contrasts - contrasts.mean(0))  # from classes to contrasts
        self.rows = quick_rows(columns, likelihood.totals)
        self.cheap = cheapest(columns, self.rows)
        self.cost = cost_of_factoring(columns, len(contrasts))
        self.by_class: Any = None
        self.made_at, self.factored, self.products = np.zeros(likelihood.working.size), False, 0

    def factor(self, point: Point) -> Implicit:
        rows = self.rows.view(partial(fitted, self.family, self._raw(point.coef)))  # type: ignore[arg-type]
        self._refresh(rows, point.coef)
        diagonal, ridge = self.likelihood.damping(point.score), self.likelihood.ridge
        times = partial(self._times, rows, diagonal if ridge is None else diagonal + ridge)
        enough = partial(self._enough, point)
        return Implicit(
            lambda v: conjugate_gradients(times, self._precondition, v, enough, _MOST_PRODUCTS)[0]
        )

    def _refresh(self, rows: Rows, coef: Array) -> None:
        stale = not self.by_class or self.step_norm(coef - self.made_at, coef) > _STALE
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

    def _enough(self, point: Point, step: Array, left: float) -> bool:
        """Whether a step that has this share of its residual `left` will do.

        Far from the optimum a rough one will, and so will a rough one that is the very last.
        """
        size = self.step_norm(step, point.coef) or inf
        if not self.factored and self.products >= self.cost and size > 1e-2:
            return True
        return left <= max(0.3 * min(size**0.5, 1.0), min(0.1 * self.tolerance / size, 0.3))

    def _times(self, rows: Rows, diagonal: Array, v: Array) -> Array:
        self.products += 1
        raw = hessian_times(rows, self._raw(v)).T.ravel()
        return self.likelihood.working.from_raw(raw) + diagonal * v

    def _precondition(self, residual: Array) -> Array:
        parts = self.gather.T @ residual.reshape(len(self.gather), -1)
        return (self.gather @ self.by_class(parts)).ravel()
