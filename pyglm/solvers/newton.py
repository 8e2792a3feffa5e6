"""The IWLS loop: Newton's method with step halving, on anything that can sum its rows."""

from collections.abc import Iterator
from math import inf
from typing import Any, NamedTuple, Protocol

from pyglm.arrays import Array
from pyglm.families.family import Information
from pyglm.solvers.cholesky import Cholesky
from pyglm.solvers.convergence import UNSEEN_STEP, Step, has_converged
from pyglm.solvers.likelihood import Point

_LONGEST_STEP = 30.0  # in units of eta: further out the likelihood is too flat to come back from
_HALVINGS = 50
_CRAWL = 12  # steps of one length, after which longer ones are tried


class Objective(Protocol):
    """A deviance to minimise. `Likelihood` is the usual one."""

    @property
    def canonical(self) -> bool: ...
    @property
    def linear(self) -> bool: ...
    @property
    def patience(self) -> float: ...
    def at(self, coef: Array, information: Information) -> Point: ...
    def movement(self, step: Array, coef: Array) -> float: ...
    def factor(self, point: Point) -> Any:
        """Something that can `solve` for a step and is `sound` or not; None if there is none."""


class Iterate(NamedTuple):
    point: Point
    step: Array
    size: float  # of the step, in units of eta
    rate: float  # that size over the size of the step before
    decrement: float  # the fall in deviance that the step promises
    information: Any  # the factored expected information, if it was formed at this point
    converged: bool
    blocked: bool  # whether the way here was cut short by the edge of the means' range


class IllConditioned(Exception):
    """X'WX at `point` has too few digits left to solve with."""

    def __init__(self, point: Point) -> None:
        self.point = point


def newton(objective: Objective, point: Point, tolerance: float) -> Iterator[Iterate]:
    """Yield iterates, from a point with X'WX, until one converges or no step helps."""
    curvature = information = None
    crawl = 0
    previous, was_fresh, blocked, closing = inf, False, False, False
    while True:
        fresh = point.gram is not None and (objective.canonical or not closing)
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
        if converged and not (fresh or objective.linear):  # an old X'WX proves nothing
            fisher = newton_step(objective, point, information)
            if not has_converged(fisher, point.deviance, tolerance, previous):
                curvature, fresh = (
                    factored(objective, objective.at(point.coef, "observed"))[1],
                    True,
                )
                full = newton_step(objective, point, curvature)
                converged = settled = has_converged(full, point.deviance, tolerance, previous)
        step, size, decrement = full
        rate = size / previous if previous else 1.0
        yield Iterate(point, step, size, rate, decrement, information, converged, blocked)
        if converged:
            return

        next_rate = _next_rate(size, rate, previous, fresh, was_fresh)
        caution = 1 + 20 * objective.patience  # closing too soon wastes an X'WX, which may be dear
        closing = settled or caution * size * next_rate <= tolerance
        wanted = _wanted(objective, closing, next_rate, size * next_rate * next_rate <= tolerance)
        found, blocked = _line_search(objective, point, step, size, decrement, wanted)
        if found is None:
            return
        crawl = crawl + 1 if 0.9 < rate < 1.1 and size > 0.1 and not blocked else 0
        if crawl >= _CRAWL:
            found, crawl = _lengthened(objective, point, found), _CRAWL - 2
        if found.gram is None and isinstance(curvature, Cholesky | Secant) and not objective.linear:
            curvature = Secant.after(curvature, found.coef - point.coef, point.score - found.score)
        point, previous, was_fresh = found, size, fresh


class Secant(NamedTuple):
    """An old X'WX, corrected by how the score changed over a step since (the BFGS update)."""

    old: Any
    step: Array
    change: Array
    curvature: float

    @classmethod
    def after(cls, old: Any, step: Array, change: Array) -> Any:
        curvature = float(step @ change)
        trusted = 0.2 * curvature < float(change @ old.solve(change)) < 5 * curvature
        return cls(old, step, change, curvature) if trusted else old

    def solve(self, score: Array) -> Array:
        along = (self.step @ score) / self.curvature
        rest = self.old.solve(score - along * self.change)
        return rest + (along - (self.change @ rest) / self.curvature) * self.step


def factored(objective: Objective, point: Point) -> tuple[Point, Any]:
    """Factor X'WX; Fisher's if the observed one is indefinite, as it can be far out."""
    factor = objective.factor(point)
    if factor is not None and factor.sound:
        return point, factor
    if point.information == "observed":
        return factored(objective, objective.at(point.coef, "expected"))
    raise IllConditioned(point)


def newton_step(objective: Objective, point: Point, factor: Any) -> Step:
    step = factor.solve(point.score)
    size = objective.movement(step, point.coef) if len(step) else 0.0
    return Step(step, size, float(step @ point.score))


def _next_rate(size: float, rate: float, previous: float, fresh: bool, was_fresh: bool) -> float:
    """By how much the next step should be smaller than this one."""
    if not fresh:
        return 2 * rate if was_fresh else rate
    return size * (rate / previous if was_fresh else 0.1)  # quadratic convergence


def _wanted(objective: Objective, closing: bool, next_rate: float, nearly: bool) -> Information:
    if objective.linear:
        return None
    if closing:
        return "expected"  # which the standard errors need
    return None if next_rate < max(objective.patience, 0.05 * nearly) else "observed"


def _line_search(
    objective: Objective,
    point: Point,
    step: Array,
    size: float,
    decrement: float,
    information: Information,
) -> tuple[Point | None, bool]:
    """Halve the step until the deviance falls. Also says whether a trial left the valid range."""
    share = 1.0 if objective.linear or size <= _LONGEST_STEP else _LONGEST_STEP / size
    rounding, blocked = 1e-13 * abs(point.deviance), False
    asked = information
    for _ in range(_HALVINGS):
        trial = objective.at(point.coef + share * step, asked)
        blocked |= trial.outside
        falls = trial.deviance <= point.deviance - 0.01 * share * decrement + rounding
        if falls or (trial.deviance < inf and size <= UNSEEN_STEP):
            return trial if asked == information else objective.at(trial.coef, information), blocked
        share /= 2
        if not objective.linear:
            information = information or "observed"  # the old X'WX has just proved a poor guide
        asked = None if objective.patience >= 0.1 else information  # a costly one can wait
    return None, blocked


def _lengthened(objective: Objective, point: Point, found: Point) -> Point:
    """Double a step while the deviance falls: down an exponential, Newton's are all 1 long."""
    for _ in range(8):
        trial = objective.at(2 * found.coef - point.coef, "observed")
        if not trial.deviance < found.deviance - 1e-9 * abs(found.deviance):
            break
        found = trial
    return found
