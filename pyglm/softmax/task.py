"""A smooth multinomial objective, and which Newton's method it gets."""

from itertools import islice
from typing import NamedTuple

import numpy as np

from pyglm.arrays import Array
from pyglm.control import Control
from pyglm.design.basis import Basis
from pyglm.softmax.hessian_free import HessianFree
from pyglm.softmax.likelihood import Softmax, Stack
from pyglm.solvers.likelihood import Point
from pyglm.solvers.newton import Objective, newton
from pyglm.solvers.totals import Totals

_SMALL_HESSIAN = 1_200  # coefficients
_MOST_STEPS = 200
_RUNAWAY_STEPS = 10


class Task(NamedTuple):
    """Columns, how their coefficients act on the classes, and a ridge for each column."""

    columns: Basis
    contrasts: Array
    totals: Totals
    ridge: Array | None = None

    @classmethod
    def of(cls, columns: Basis, contrasts: Array, totals: Totals) -> "Task":
        """On blocks that leave room for a few tables of classes by rows."""
        rows = columns.rows.with_scratch(4 * len(contrasts))
        return cls(columns if rows is columns.rows else columns.with_rows(rows), contrasts, totals)

    @property
    def size(self) -> int:
        return int(self.columns.size * self.contrasts.shape[1])

    @property
    def small(self) -> bool:
        return self.size <= _SMALL_HESSIAN

    @property
    def costly(self) -> bool:
        """Whether the Hessian takes as long as several passes, and longer than their calls."""
        rows, classes = self.columns.rows, len(self.contrasts)
        work = min(rows.work, self.columns.size)
        products = classes * (classes - 1) * work**2 / 4
        one_pass = 75 * classes + work * (25 + 3 * classes)  # as so many products
        return products > 2 * one_pass and products * rows.n > 10**7

    def likelihood(self) -> Softmax:
        ridge = None if self.ridge is None else np.tile(self.ridge, self.contrasts.shape[1])
        return Softmax.over(Stack.of(self.columns, self.contrasts), self.totals, ridge)

    def objective(self, tolerance: float) -> Objective:
        if self.small:
            return self.likelihood()
        return HessianFree(self.likelihood(), self.columns, self.contrasts, tolerance)


class Descent(NamedTuple):
    coef: Array
    history: tuple[float, ...]
    converged: bool


def descend(
    objective: Objective, point: Point, control: Control, wary: bool = False, hasty: bool = False
) -> Descent:
    """Newton's method alone.

    If `hasty`, it takes the last step unchecked once the rate of convergence says that the next
    would be negligible. If `wary`, it gives up on what looks like separation: long steps that gain
    little, or a deviance near zero. It then hands back where those steps began.
    """
    history, runaway, coef = list[float](), list[Array](), point.coef
    steps = newton(objective, point, control.tolerance)
    for iterate in islice(steps, control.max_iter or _MOST_STEPS):
        coef, following = iterate.point.coef, 2 * iterate.size * max(iterate.rate, 0.01)
        done = iterate.converged or (hasty and bool(history) and following <= control.tolerance)
        history.append(iterate.point.deviance - iterate.decrement * done)
        if control.trace:
            print(f"Deviance = {history[-1]:.10g} Iterations - {len(history)}")
        if done:
            return Descent(coef + iterate.step, tuple(history), True)
        if wary and iterate.size > 1e-2 and iterate.decrement < 1e-3 * history[-1]:
            runaway.append(coef)
        if wary and (len(runaway) >= _RUNAWAY_STEPS or history[-1] < 1e-5 * history[0]):
            return Descent(runaway[0] if runaway else coef, tuple(history), False)
    return Descent(coef, tuple(history), False)
