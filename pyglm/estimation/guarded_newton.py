"""Newton's method, restarted whenever it meets ill conditioning or separation."""

from itertools import islice
from math import inf

from pyglm.arrays import Array
from pyglm.control import Control
from pyglm.design.working import WorkingDesign
from pyglm.estimation.likelihood import Likelihood, Point
from pyglm.estimation.rank import reconditioned
from pyglm.estimation.separation import Direction, SeparatedSums, candidate_direction, separate
from pyglm.optim.cholesky import Cholesky
from pyglm.optim.newton import MOST_STEPS, IllConditioned, Iterate, newton
from pyglm.optim.objective import History, Information

_RECONDITIONINGS = 12


class GuardedNewton:
    """The state of a minimisation, which may reparameterise and may drop separated rows.

    Unless the rank is known (`ranked`), an ill-conditioned first X'WX raises `IllConditioned`.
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
        self.separated = SeparatedSums()
        self.unconditioned = likelihood.working  # before any reconditioning for the weights
        self.history = History(control.trace)
        self.penalty_path: list[Array] = []  # of the penalty method, in the current working design

    def _move(
        self, likelihood: Likelihood, coef: Array, information: Information = "observed"
    ) -> None:
        """Restart at `coef`, under this likelihood."""
        self.likelihood, self.coef, self.converged = likelihood, coef, False
        self.point, self.information = likelihood.at(coef, information), None
        self.deviance = self.point.deviance

    def _reparameterise(self, working: WorkingDesign) -> None:
        """Carry the state over to a working design that extends the current one's changes."""
        coef = self.point.coef
        for change in working.changes[len(self.likelihood.working.changes) :]:
            coef = change.to_working(coef)
            self.penalty_path = [change.to_working(old) for old in self.penalty_path]
        self._move(self.likelihood.on(working), coef)

    def _minimise(self, tolerance: float, max_blocked: float = inf) -> None:
        """Iterate to convergence, or until `max_blocked` steps have been shortened by a bound."""
        end, repairs = len(self.history) + self.max_iter, 0
        while self.point.deviance < inf and len(self.history) < end:
            try:
                if not self._iterate(tolerance, end, max_blocked):
                    return
            except IllConditioned as error:
                if not self.ranked:
                    raise
                self.point, self.coef, self.information = error.point, error.point.coef, None
                if self._separate_without_step():
                    continue
                working = reconditioned(self.likelihood.working, error.point.gram)
                if working is None or (repairs := repairs + 1) > _RECONDITIONINGS:
                    return
                self._reparameterise(working)

    def _iterate(self, tolerance: float, end: int, max_blocked: float) -> bool:
        """Take Newton steps. True if separated rows were dropped, which needs a restart."""
        blocked, next_check = 0, 3
        steps = islice(newton(self.likelihood, self.point, tolerance), end - len(self.history))
        for count, iterate in enumerate(steps):
            self._record(iterate)
            blocked += iterate.blocked
            if blocked >= max_blocked:
                return False
            if count >= next_check and iterate.rate > 0.7 and iterate.size > 1e-3:
                if self._separate(iterate.step) or (count > 6 and self._separate(self.coef)):
                    return True
                next_check = count + 1 + count // 6
        return not self.converged and self._separate_without_step()

    def _record(self, iterate: Iterate) -> None:
        self.ranked, self.converged = True, iterate.converged
        self.point, self.information = iterate.point, iterate.information
        self.coef, self.deviance = iterate.point.coef, iterate.point.deviance
        if iterate.converged:  # the last step needs no pass over the rows, and squares the error
            self.coef = self.coef + iterate.step
            self.deviance -= iterate.decrement
        self.history.add(self.deviance + self.separated.deviance)

    def separate_along(self, directions: list[Array]) -> None:
        """Drop the rows that these directions, in the design's columns, prove to be separated."""
        for direction in directions:
            self._separate(self.likelihood.working.to_working(direction))

    def _separate_without_step(self) -> bool:
        """Test for separation when there is no Newton step to suggest a direction."""
        if self._separate(self.coef):
            return True
        guess = candidate_direction(self.likelihood, self.coef)
        return guess is not None and self._separate(guess)

    def _separate(self, guess: Array) -> bool:
        """Drop the separated rows, if `guess` is close to a direction of separation."""
        can_diverge = any(self.likelihood.family.limits())
        found = separate(self.likelihood, self.coef, guess) if can_diverge else None
        if found:
            working, direction, separated = found
            self.directions.append(direction)
            self.separated = SeparatedSums(*map(sum, zip(self.separated, separated, strict=True)))
            self._reparameterise(working)
            self.unconditioned = working
        return found is not None


def conditioned(likelihood: Likelihood, coef: Array) -> tuple[Likelihood, Cholesky | None]:
    """The likelihood reparameterised so that X'WX at `coef` is well conditioned, and its factor."""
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
