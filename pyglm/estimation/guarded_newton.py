"""Newton's method, watched for ill conditioning and separation and begun afresh after either."""

from itertools import islice
from math import inf

from pyglm.arrays import Array
from pyglm.control import Control
from pyglm.design.working import WorkingDesign
from pyglm.estimation.likelihood import Likelihood, Point
from pyglm.estimation.rank import reconditioned
from pyglm.estimation.separation import Direction, Misfit, beyond_perfect_fits, separate
from pyglm.optim.cholesky import Cholesky
from pyglm.optim.newton import MOST_STEPS, IllConditioned, Iterate, newton
from pyglm.optim.objective import History, Information

_RECONDITIONINGS = 12


class GuardedNewton:
    """The state of a climb. It may change basis, and leave out separated rows, on the way.

    Unless `ranked`, an ill-conditioned first X'WX raises `IllConditioned`: the rank is in doubt.
    """

    def __init__(
        self, likelihood: Likelihood, point: Point, control: Control, ranked: bool
    ) -> None:
        self.likelihood, self.control, self.ranked = likelihood, control, ranked
        self.point, self.coef, self.deviance = point, point.coef, point.deviance
        self.information: Cholesky | None = None
        self.max_iter = control.max_iter or MOST_STEPS
        self.converged = self.boundary = False
        self.directions: list[Direction] = []
        self.misfit = Misfit()
        self.plain = likelihood.working  # as it was before any reconditioning for the weights
        self.history = History(control.trace)
        self.trail: list[Array] = []  # earlier coefficients, kept in step with the basis

    def _move(
        self, likelihood: Likelihood, coef: Array, information: Information = "observed"
    ) -> None:
        self.likelihood, self.coef, self.converged = likelihood, coef, False
        self.point, self.information = likelihood.at(coef, information), None
        self.deviance = self.point.deviance

    def _rebase(self, working: WorkingDesign) -> None:
        coef = self.point.coef
        for change in working.changes[len(self.likelihood.working.changes) :]:
            coef, self.trail = (
                change.to_working(coef),
                [change.to_working(old) for old in self.trail],
            )
        self._move(self.likelihood.on(working), coef)

    def _climb(self, tolerance: float, most_blocked: float = inf) -> None:
        """Newton's method, begun afresh after each change of basis or rows."""
        end, repairs = len(self.history) + self.max_iter, 0
        while self.point.deviance < inf and len(self.history) < end:
            try:
                if not self._iterate(tolerance, end, most_blocked):
                    return
            except IllConditioned as trouble:
                if not self.ranked:
                    raise
                self.point, self.coef, self.information = trouble.point, trouble.point.coef, None
                if self._separate_at_rest():
                    continue
                working = reconditioned(self.likelihood.working, trouble.point.gram)
                if working is None or (repairs := repairs + 1) > _RECONDITIONINGS:
                    return
                self._rebase(working)

    def _iterate(self, tolerance: float, end: int, most_blocked: float) -> bool:
        """Take steps. True if they were broken off to leave out separated rows."""
        blocked, next_look = 0, 3
        steps = islice(newton(self.likelihood, self.point, tolerance), end - len(self.history))
        for count, iterate in enumerate(steps):
            self._record(iterate)
            blocked += iterate.blocked
            if blocked >= most_blocked:
                return False
            if count >= next_look and iterate.rate > 0.7 and iterate.size > 1e-3:
                if self._separate(iterate.step) or (count > 6 and self._separate(self.coef)):
                    return True
                next_look = count + 1 + count // 6
        return not self.converged and self._separate_at_rest()

    def _record(self, iterate: Iterate) -> None:
        self.ranked, self.converged = True, iterate.converged
        self.point, self.information = iterate.point, iterate.information
        self.coef, self.deviance = iterate.point.coef, iterate.point.deviance
        if iterate.converged:  # the last step is free, and squares the error
            self.coef = self.coef + iterate.step
            self.deviance -= iterate.decrement
        self.history.add(self.deviance + self.misfit.deviance)

    def _separate_at_rest(self) -> bool:
        """Where there is no step to show the way."""
        if self._separate(self.coef):
            return True
        guess = beyond_perfect_fits(self.likelihood, self.coef)
        return guess is not None and self._separate(guess)

    def _separate(self, guess: Array) -> bool:
        can_run_off = any(self.likelihood.family.limits())
        found = separate(self.likelihood, self.coef, guess) if can_run_off else None
        if found:
            working, direction, misfit = found
            self.directions.append(direction)
            self.misfit = Misfit(*map(sum, zip(self.misfit, misfit, strict=True)))
            self._rebase(working)
            self.plain = working
        return found is not None


def conditioned(likelihood: Likelihood, coef: Array) -> tuple[Likelihood, Cholesky | None]:
    """The likelihood in a basis where the information at `coef` is accurate, and its factor."""
    factor = None
    for repairs in range(_RECONDITIONINGS + 1):
        point = likelihood.at(coef, "expected")
        factor = likelihood.factor(point) if point.deviance < inf else None
        if (
            point.gram is None
            or (factor and factor.well_conditioned)
            or repairs == _RECONDITIONINGS
        ):
            break
        if (working := reconditioned(likelihood.working, point.gram)) is None:
            break
        likelihood, coef = likelihood.on(working), working.changes[-1].to_working(coef)
    return likelihood, factor
