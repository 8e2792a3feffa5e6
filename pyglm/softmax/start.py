"""Where Newton's method starts."""

from contextlib import suppress
from dataclasses import replace
from itertools import islice
from math import inf

import numpy as np

from pyglm.arrays import Array, to_host
from pyglm.control import Control
from pyglm.design.rows import Rows
from pyglm.softmax.pairs import shares
from pyglm.softmax.quasi_newton import QuasiNewton
from pyglm.softmax.task import Task, descend
from pyglm.solvers.likelihood import Point
from pyglm.solvers.newton import IllConditioned, Objective, newton

_SAMPLE_FROM = 40_000  # rows
_SAMPLE_SHARE = 12
_MOST_ROUGH_STEPS = 30


def class_weights(rows: Rows, classes: int) -> Array:
    """The weight of the responses in each class."""
    return to_host(rows.reduce(lambda block: shares(block, classes) @ block.weights))


def first_point(
    task: Task, objective: Objective, intercept: bool, control: Control, given: Array | None = None
) -> tuple[Point, tuple[float, ...]]:
    """Where Newton's method starts, and the deviances of any cheaper steps that led there.

    Those are many, so they are not taken under a limit on the iterations.
    """
    rows = task.columns.rows
    size = min(max(rows.n // _SAMPLE_SHARE, 6 * task.size), rows.largest_sample // rows.work)
    if not (task.small and task.costly) or 2 * size > rows.n or control.max_iter:
        return _best_guess(task, objective, intercept, given), ()
    likelihood = task.likelihood()
    rough = QuasiNewton(likelihood, likelihood.basis.rows.sample(size))
    tolerance = min(2 * control.tolerance, 0.5)  # the last step leaves a fifth of itself or less
    control = replace(control, max_iter=_MOST_ROUGH_STEPS, tolerance=tolerance)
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
