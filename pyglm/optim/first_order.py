"""Gradient descent, minibatch descent and L-BFGS, for any objective with a deviance and a score.

Each passes every improved point to `proceed`, until that returns False or no step lowers the
deviance. None of them uses X'WX.
"""

from collections.abc import Callable, Iterable
from math import inf
from typing import NamedTuple

import numpy as np

from pyglm.arrays import Array
from pyglm.optim.objective import Differentiable, Point

_LONGEST_STEP = 10.0  # in units of eta: further out the likelihood is too flat to recover
_HALVINGS = 40


class Scaling(NamedTuple):
    """A preconditioner: a matrix T for which T'HT has a diagonal near 1, and its transpose."""

    to_coef: Callable[[Array], Array]
    from_score: Callable[[Array], Array]

    def direction(self, score: Array) -> Array:
        """Steepest descent in those coordinates."""
        return self.to_coef(self.from_score(score))


Proceed = Callable[[Point], bool]
Batches = Callable[
    [], Iterable[tuple[float, Differentiable]]
]  # one epoch's, with their shares of the rows


def descent(
    objective: Differentiable,
    point: Point,
    scaling: Scaling,
    proceed: Proceed,
    rate: float | None = None,
) -> None:
    """Steepest descent, with Armijo backtracking from the rates of Barzilai and Borwein (1988)."""
    rate = rate or 1.0
    while True:
        direction = scaling.direction(point.score)
        rate = min(rate, _LONGEST_STEP / (objective.step_norm(direction, point.coef) or 1.0))
        for _ in range(_HALVINGS):
            trial = objective.at(point.coef + rate * direction, None)
            if _decrease(point, trial) > 1e-4 * rate * float(direction @ point.score):
                break
            rate /= 2
        else:
            return
        if not proceed(trial):
            return
        gradient, change = (scaling.from_score(s) for s in (point.score, point.score - trial.score))
        if (curvature := float(gradient @ change)) > 0:
            long, short = float(gradient @ gradient) / curvature, curvature / float(change @ change)
            rate *= short if short < 0.7 * long else long
        else:
            rate *= 2
        point = trial


def stochastic(
    objective: Differentiable,
    point: Point,
    scaling: Scaling,
    proceed: Proceed,
    rate: float | None = None,
    *,
    batches: Batches,
) -> None:
    """Minibatch descent, an epoch at a time. One that does not lower the deviance is undone.

    Each batch's score is corrected by its error at the start of the epoch (SVRG: Johnson and Zhang
    2013), so the variance vanishes at the optimum and the rate need not decay.
    """
    rate, growth, failures = rate or 0.1, 2.0, 0
    while failures < _HALVINGS:
        trial = _epoch(objective, point, scaling, rate, batches)
        decrease = _decrease(point, trial)
        # On a quadratic, a noiseless epoch achieves at least half of the first-order decrease.
        steady = decrease > 0 and decrease > 0.9 * float((trial.coef - point.coef) @ point.score)
        rate, growth = (rate * growth, growth) if steady else (rate / 2, 1.2)
        failures = 0 if decrease > 0 else failures + 1
        if decrease > 0 and not proceed(point := trial):
            return


def _epoch(
    objective: Differentiable, anchor: Point, scaling: Scaling, rate: float, batches: Batches
) -> Point:
    coef = anchor.coef
    for share, batch in batches():
        here, there = batch.at(coef, None), batch.at(anchor.coef, None)
        if here.deviance == inf:
            return here
        coef = coef + rate * scaling.direction(anchor.score + (here.score - there.score) / share)
    if not objective.step_norm(coef - anchor.coef, anchor.coef) <= _LONGEST_STEP:
        return Point(coef, inf)
    return objective.at(coef, None)


def limited_memory(
    objective: Differentiable, point: Point, scaling: Scaling, proceed: Proceed
) -> None:
    """SciPy's L-BFGS, on the change in deviance from `point`."""
    from scipy.optimize import minimize

    origin = latest = point
    # SciPy's first step has length 1, which these units make a step of rate 1.
    length = float(np.linalg.norm(scaling.from_score(point.score))) or 1.0
    value = latest_value = 0.0

    def change(z: Array) -> tuple[float, Array]:
        nonlocal latest, latest_value
        coef = origin.coef + length * scaling.to_coef(z)
        near = objective.step_norm(coef - point.coef, point.coef) <= 3 * _LONGEST_STEP
        latest = origin if not z.any() else objective.at(coef, None) if near else Point(coef, inf)
        if latest.deviance == inf:  # its line search needs a number, and backs off from this one
            predicted = abs(float((coef - point.coef) @ point.score)) / length**2
            return value + predicted, scaling.from_score(point.score) / length
        latest_value = value - _decrease(point, latest) / (2 * length**2)
        return latest_value, -scaling.from_score(latest.score) / length

    def accept(_: Array) -> None:
        nonlocal point, value
        if not _decrease(point, latest) > 0 or not proceed(latest):
            raise StopIteration
        point, value = latest, latest_value

    options = {"ftol": 0.0, "gtol": 0.0, "maxcor": 20, "maxiter": 10**9, "maxfun": 10**9}
    start = np.zeros(len(point.coef))
    minimize(change, start, method="L-BFGS-B", jac=True, callback=accept, options=options)


def _decrease(point: Point, trial: Point) -> float:
    """The decrease in deviance; by the trapezoidal rule on the scores if rounding would hide it."""
    decrease = point.deviance - trial.deviance
    if abs(decrease) > 1e-11 * abs(point.deviance):
        return decrease
    return float((trial.coef - point.coef) @ (point.score + trial.score))
