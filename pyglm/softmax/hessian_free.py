"""Newton's steps by conjugate gradients, where the Hessian is too large to form.

Each product with the Hessian is one pass over the rows. The preconditioner starts as a cheap one.
Once the products have cost as much as factoring each class's own X'WX would, that is
done: with it a dozen products do what takes hundreds with one matrix for all the classes.
"""

from collections.abc import Callable
from functools import partial
from math import inf
from typing import Any

import numpy as np

from pyglm.arrays import Array
from pyglm.design.basis import Basis
from pyglm.design.rows import Rows
from pyglm.softmax.curvature import fitted, hessian_times, quick_rows
from pyglm.softmax.likelihood import Softmax
from pyglm.softmax.preconditioners import Maker, Operator, cheapest, cost_of_factoring, factoring
from pyglm.softmax.quasi_newton import Solver, WithoutHessian
from pyglm.solvers.likelihood import Point

_MOST_PRODUCTS = 500  # for one step
_STALE = 1.0  # a movement in eta after which a preconditioner is worth making again


class HessianFree(WithoutHessian):
    """For a `Softmax` on `Stack.of(columns, contrasts)`."""

    def __init__(
        self, likelihood: Softmax, columns: Basis, contrasts: Array, tolerance: float
    ) -> None:
        super().__init__(likelihood)
        self.columns, self.tolerance = columns, tolerance
        self.gather = np.linalg.pinv(contrasts - contrasts.mean(0))  # from classes to contrasts
        self.rows = quick_rows(columns, likelihood.totals)
        self.cheap = cheapest(columns, self.rows)
        self.cost = cost_of_factoring(columns, len(contrasts))
        self.by_class: Any = None
        self.made_at, self.factored, self.products = np.zeros(likelihood.basis.size), False, 0

    def factor(self, point: Point) -> Solver:
        rows = self.rows.view(partial(fitted, self._raw(point.coef)))  # type: ignore[arg-type]
        self._refresh(rows, point.coef)
        diagonal, ridge = self.likelihood.damping(point.score), self.likelihood.ridge
        times = partial(self._times, rows, diagonal if ridge is None else diagonal + ridge)
        enough = partial(self._enough, point)
        return Solver(partial(_conjugate_gradients, times, self._precondition, enough))

    def _refresh(self, rows: Rows, coef: Array) -> None:
        stale = not self.by_class or self.movement(coef - self.made_at, coef) > _STALE
        if self.products >= self.cost and (stale or not self.factored):
            self.factored, self.products = True, 0
        elif self.factored or not stale:
            return
        make: Maker = factoring if self.factored else self.cheap
        ridge = self.likelihood.ridge
        ridge = 1e-300 + (0.0 if ridge is None else ridge[: self.columns.size])
        self.by_class, self.made_at = make(self.columns, rows, ridge), coef

    def _raw(self, coef: Array) -> Array:
        return (self.likelihood.basis.coding @ coef).reshape(len(self.gather), -1).T

    def _enough(self, point: Point, step: Array, left: float) -> bool:
        """Whether a step that has this share of its residual `left` will do.

        Far from the optimum a rough one will, and so will a rough one that is the very last.
        """
        size = self.movement(step, point.coef) or inf
        if not self.factored and self.products >= self.cost and size > 1e-2:
            return True
        return left <= max(0.3 * min(size**0.5, 1.0), min(0.1 * self.tolerance / size, 0.3))

    def _times(self, rows: Rows, diagonal: Array, v: Array) -> Array:
        self.products += 1
        raw = hessian_times(rows, self._raw(v)).T.ravel()
        return self.likelihood.basis.from_raw(raw) + diagonal * v

    def _precondition(self, residual: Array) -> Array:
        parts = self.gather.T @ residual.reshape(len(self.gather), -1)
        return (self.gather @ self.by_class(parts)).ravel()


def _conjugate_gradients(
    times: Operator, precondition: Operator, enough: Callable[[Array, float], bool], score: Array
) -> Array:
    step, residual = np.zeros(len(score)), score.copy()
    direction = precondition(residual)
    first = size = residual @ direction
    for _ in range(_MOST_PRODUCTS):
        image = times(direction)
        if not (curvature := direction @ image) > 0:
            return step if step.any() else direction
        step += size / curvature * direction
        residual -= size / curvature * image
        smoothed, previous = precondition(residual), size
        size = residual @ smoothed
        if enough(step, abs(size / first) ** 0.5):
            break
        direction = smoothed + size / previous * direction
    return step
