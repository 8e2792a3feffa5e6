"""IWLS: Newton's method with a backtracking line search (Nocedal and Wright 2006, 3.1 and 3.3)."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from math import inf
from typing import Any, NamedTuple

from pyglm.arrays import Array
from pyglm.optim.bfgs import BFGS, bfgs_update
from pyglm.optim.cholesky import Cholesky
from pyglm.optim.convergence import UNSEEN_STEP, Step, has_converged
from pyglm.optim.objective import History, Information, Objective, Point, Solver

_LONGEST_STEP = 30.0  # in units of eta: further out the likelihood is too flat to recover
_HALVINGS = 50
MOST_STEPS = 200
_DIVERGING_STEPS = 10
_STEADY_STEPS = 12  # steps of nearly equal length, after which longer ones are tried


class Iterate(NamedTuple):
    point: Point
    step: Array
    size: float  # of the step, in units of eta
    rate: float  # that size over the size of the step before
    decrement: float  # the predicted decrease in deviance
    information: Any  # the factored expected information, if it was formed at this point
    converged: bool
    blocked: bool  # whether the step to this point was shortened to keep the means valid


class IllConditioned(Exception):
    """X'WX at `point` is too ill conditioned to solve with."""

    def __init__(self, point: Point) -> None:
        self.point = point


def newton(objective: Objective, point: Point, tolerance: float) -> Iterator[Iterate]:
    """Yield iterates, from a point with X'WX, until one converges or the line search fails.

    While convergence is fast enough, an earlier X'WX is reused with BFGS updates. The expected
    information is formed at the point that is predicted to be the last.
    """
    curvature: Solver | None = None
    information = None
    steady = 0
    previous, was_fresh, blocked, last_step = inf, False, False, False
    while True:
        fresh = point.gram is not None and (objective.canonical or not last_step)
        if point.gram is not None:
            point, factor = factored(objective, point)
            information = factor if point.information == "expected" else None
            curvature = factor if fresh else curvature
        elif not objective.linear:
            information = None
        assert curvature is not None
        full = newton_step(objective, point, curvature)
        settled = has_converged(full, point.deviance, tolerance, previous)
        converged = settled and information is not None
        # A short step from an earlier X'WX does not prove convergence.
        if information and converged and not (fresh or objective.linear):
            fisher = newton_step(objective, point, information)
            if not has_converged(fisher, point.deviance, tolerance, previous):
                _, curvature = factored(objective, objective.at(point.coef, "observed"))
                full, fresh = newton_step(objective, point, curvature), True
                converged = settled = has_converged(full, point.deviance, tolerance, previous)
        step, size, decrement = full
        rate = size / previous if previous else 1.0
        yield Iterate(point, step, size, rate, decrement, information, converged, blocked)
        if converged:
            return

        next_rate = _next_rate(size, rate, previous, fresh, was_fresh)
        # Predicting the last step too early wastes an X'WX, and too late a whole pass.
        caution = min(0.2 + 100 * objective.reuse_threshold, 1 + 20 * objective.reuse_threshold)
        last_step = settled or caution * size * next_rate <= tolerance
        wanted = _wanted(objective, last_step, next_rate, size * next_rate * next_rate <= tolerance)
        found, blocked = _line_search(objective, point, step, size, decrement, wanted)
        if found is None:
            return
        steady = steady + 1 if 0.9 < rate < 1.1 and size > 0.1 and not blocked else 0
        if steady >= _STEADY_STEPS:
            found, steady = _lengthened(objective, point, found), _STEADY_STEPS - 2
        if found.gram is None and isinstance(curvature, Cholesky | BFGS) and not objective.linear:
            curvature = bfgs_update(
                curvature, found.coef - point.coef, point.score - found.score, 5
            )
        point, previous, was_fresh = found, size, fresh


class Descent(NamedTuple):
    coef: Array
    history: list[float]
    converged: bool


def descend(
    objective: Objective,
    point: Point,
    tolerance: float,
    most: int | None,
    trace: bool = False,
    *,
    stop_if_diverging: bool = False,
) -> Descent:
    """Newton's method, without the handling of rank, separation or boundaries.

    With `stop_if_diverging` it stops at signs of separation (long steps that gain little, or a
    deviance near zero), and returns the point at which those steps began.
    """
    history, diverging, coef = History(trace), list[Array](), point.coef
    for iterate in islice(newton(objective, point, tolerance), most or MOST_STEPS):
        coef = iterate.point.coef
        history.add(iterate.point.deviance - iterate.decrement * iterate.converged)
        if iterate.converged:
            return Descent(coef + iterate.step, history, True)
        if stop_if_diverging:
            if iterate.size > 1e-2 and iterate.decrement < 1e-3 * history[-1]:
                diverging.append(coef)
            if len(diverging) >= _DIVERGING_STEPS or history[-1] < 1e-5 * history[0]:
                return Descent(diverging[0] if diverging else coef, history, False)
    return Descent(coef, history, False)


def rough_optimum(objective: Objective, point: Point) -> tuple[Array, float] | None:
    """Coefficients within about 0.1 in eta of the optimum, and approximately their deviance."""
    found = None
    with suppress(IllConditioned):
        for iterate in islice(newton(objective, point, 1e-6), 12 if point.deviance < inf else 0):
            close = iterate.size < 0.1
            coef = iterate.point.coef + iterate.step * (close and not iterate.blocked)
            found = coef, iterate.point.deviance
            if close:
                break
    return found


def factored(objective: Objective, point: Point) -> tuple[Point, Any]:
    """Factor the information: the expected, if the observed is indefinite or ill conditioned."""
    factor = objective.factor(point)
    if factor is not None and factor.well_conditioned:
        return point, factor
    if point.information == "observed":
        return factored(objective, objective.at(point.coef, "expected"))
    raise IllConditioned(point)


def newton_step(objective: Objective, point: Point, factor: Solver) -> Step:
    step = factor.solve(point.score)
    size = objective.step_norm(step, point.coef) if len(step) else 0.0
    return Step(step, size, float(step.dot(point.score)))


def _next_rate(size: float, rate: float, previous: float, fresh: bool, was_fresh: bool) -> float:
    """The predicted ratio of the next step's norm to this one's."""
    if not fresh:
        return 2 * rate if was_fresh else rate
    return size * (rate / previous if was_fresh else 0.1)  # quadratic convergence


def _wanted(objective: Objective, last_step: bool, next_rate: float, nearly: bool) -> Information:
    """Which information to form at the next point, if any."""
    if objective.linear:
        return None
    if last_step:
        return "expected"  # which the standard errors need
    return None if next_rate < max(objective.reuse_threshold, 0.05 * nearly) else "observed"


def _line_search(
    objective: Objective,
    point: Point,
    step: Array,
    size: float,
    decrement: float,
    information: Information,
) -> tuple[Point | None, bool]:
    """Halve the step until the Armijo condition holds. Also says if a trial was infeasible."""
    share = 1.0 if objective.linear or size <= _LONGEST_STEP else _LONGEST_STEP / size
    rounding, blocked = 1e-13 * abs(point.deviance), False
    asked = information
    for _ in range(_HALVINGS):
        trial = objective.at(point.coef + share * step, asked)
        blocked |= trial.outside
        sufficient = trial.deviance <= point.deviance - 0.01 * share * decrement + rounding
        if sufficient or (trial.deviance < inf and size <= UNSEEN_STEP):
            return trial if asked == information else objective.at(trial.coef, information), blocked
        share /= 2
        if not objective.linear:
            information = information or "observed"  # the earlier X'WX has just given a poor step
        asked = None if objective.reuse_threshold >= 0.1 else information  # a costly one can wait
    return None, blocked


def _lengthened(objective: Objective, point: Point, found: Point) -> Point:
    """Double a step while the deviance falls: on an exponential, every Newton step has length 1."""
    for _ in range(8):
        trial = objective.at(2 * found.coef - point.coef, "observed")
        if not trial.deviance < found.deviance - 1e-9 * abs(found.deviance):
            break
        found = trial
    return found
