"""A smooth multinomial objective: which Newton's method it gets, and where that starts."""

from contextlib import suppress
from dataclasses import replace
from itertools import islice
from math import inf
from typing import Any, NamedTuple

import numpy as np

from pyglm.arrays import Array, to_host
from pyglm.control import Control
from pyglm.design.basis import Basis
from pyglm.softmax.hessian_free import HessianFree
from pyglm.softmax.likelihood import Softmax, Stack
from pyglm.softmax.pairs import shares
from pyglm.softmax.quasi_newton import QuasiNewton
from pyglm.solvers.likelihood import Point
from pyglm.solvers.newton import IllConditioned, Objective, newton
from pyglm.solvers.totals import Totals

_SMALL_HESSIAN = 1_200  # coefficients
_SAMPLE_FROM = 40_000  # rows
_SAMPLE_SHARE = 12
_MOST_STEPS = 200
_MOST_ROUGH_STEPS = 30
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


def class_weights(rows: Any, classes: int) -> Array:
    """The weight of the responses in each class."""
    return to_host(rows.reduce(lambda block: shares(block, classes) @ block.weights))


def first_point(
    task: Task, objective: Objective, intercept: bool, control: Control, given: Array | None = None
) -> tuple[Point, tuple[float, ...]]:
    """Where Newton's method starts, and the deviances of any cheaper steps that led there."""
    rows = task.columns.rows
    size = min(max(rows.n // _SAMPLE_SHARE, 6 * task.size), rows.largest_sample // rows.work)
    if not (task.small and task.costly) or 2 * size > rows.n or control.max_iter:
        return _best_guess(task, objective, intercept, given), ()
    likelihood = task.likelihood()
    rough = QuasiNewton(likelihood, likelihood.basis.rows.sample(size))
    control = replace(
        control, max_iter=_MOST_ROUGH_STEPS, tolerance=min(2 * control.tolerance, 0.5)
    )
    found = descend(rough, _best_guess(task, rough, intercept, given), control, wary=True)
    return objective.at(found.coef, "expected"), found.history


def _best_guess(task: Task, objective: Objective, intercept: bool, guess: Array | None) -> Point:
    """The classes' overall shares; or, if that is better, a `guess` or a rough fit to a sample."""
    rows = task.columns.rows
    weights = class_weights(rows, len(task.contrasts))
    plain = constant(task, intercept, weights)
    size = min(rows.n // _SAMPLE_SHARE, rows.largest_sample // rows.work)
    enough = task.ridge is not None or size >= 30 * task.size
    if guess is None and rows.n >= _SAMPLE_FROM and enough and task.columns.size > intercept:
        guess = _pilot(task, size, plain)
    if guess is not None:
        point = objective.at(guess, "expected")
        if point.deviance < entropy(weights) or point.deviance < objective.at(plain, None).deviance:
            return point
    return objective.at(plain, "expected")


def entropy(weights: Array) -> float:
    """The deviance where each class has its share of these weights."""
    weights = weights[weights > 0]
    return float(-2 * weights @ np.log(weights / weights.sum()))


def constant(task: Task, intercept: bool, weights: Array) -> Array:
    """The coefficients that give each class its share of these weights."""
    columns, contrasts = task.columns, task.contrasts
    coef = np.zeros((contrasts.shape[1], columns.size))
    if intercept and columns.size:
        ones = columns.coding @ np.eye(1, columns.size)[0]
        if ones[0] and not ones[1:].any():
            logs = np.log(weights + 1e-3 * weights.sum() / task.totals.nobs)
            odds = logs[1:] - logs[0] - task.totals.offset
            coef[:, 0] = np.linalg.solve(contrasts[1:] - contrasts[0], odds) / ones[0]
    return coef.ravel()


def _pilot(task: Task, size: int, coef: Array) -> Array:
    """A rough fit to a sample. A weak ridge holds what is rare in it near zero."""
    columns = task.columns.with_rows(task.columns.rows.sample(size))
    reach, totals = columns.column_reach(), task.totals
    ridge = 0.5 * totals.weight / totals.nobs * reach**2 * np.where(reach == 1, 1.0, 1e-4)
    ridge = ridge if task.ridge is None else ridge + task.ridge
    objective = task._replace(columns=columns, ridge=ridge).objective(1e-3)
    point = objective.at(coef, "expected")
    with suppress(IllConditioned):
        for iterate in islice(newton(objective, point, 1e-6), 12 if point.deviance < inf else 0):
            coef = iterate.point.coef
            if iterate.size < 0.1:
                return coef + iterate.step
    return coef
