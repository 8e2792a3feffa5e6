"""One climb to the maximum, and what to do when Newton's method alone cannot get there."""

from itertools import islice
from math import inf

from pyglm.arrays import Array
from pyglm.control import Control
from pyglm.design.basis import Basis
from pyglm.families import Family
from pyglm.solvers.boundary import Barrier, touches_wall, walls
from pyglm.solvers.cholesky import Cholesky
from pyglm.solvers.likelihood import Likelihood, Point
from pyglm.solvers.newton import IllConditioned, Iterate, newton
from pyglm.solvers.rank import reconditioned
from pyglm.solvers.separation import Direction, separate

_BLOCKED_STEPS = 3  # cut short by a wall, after which we follow a barrier instead
_RECONDITIONINGS = 12


class Ascent:
    """The state of a climb. It may change basis, and leave out separated rows, on the way.

    Unless `ranked`, an ill-conditioned first X'WX raises `IllConditioned`: the rank is in doubt.
    """

    def __init__(
        self, likelihood: Likelihood, point: Point, control: Control, ranked: bool
    ) -> None:
        self.likelihood, self.control, self.ranked = likelihood, control, ranked
        self.point, self.coef, self.deviance = point, point.coef, point.deviance
        self.information: Cholesky | None = None
        self.converged = self.boundary = False
        self.directions: list[Direction] = []
        self.history: list[float] = []
        self._interior: Array | None = None  # where the barrier's path began

    def run(self, family: Family | None = None, tolerance: float | None = None) -> None:
        """Climb to the maximum; of another family with the same link, if one is given."""
        if family is not None:
            self._move(self.likelihood.under(family), self.coef)
        family, tolerance = self.likelihood.family, tolerance or self.control.tolerance
        walled = bool(walls(family))
        if walled:
            tolerance *= 1e-2  # rows near a wall feel a small step more than the typical row does
        if not self.boundary:
            self._climb(tolerance, _BLOCKED_STEPS if walled else inf)
        if walled and self.converged and not self.boundary:
            self.boundary = touches_wall(self.likelihood, self.coef, any_row=False)
        elif walled and (self.boundary or len(self.history) < self.control.max_iter):
            self._follow_barrier(family, tolerance)

    def _move(self, likelihood: Likelihood, coef: Array) -> None:
        self.likelihood, self.coef, self.converged = likelihood, coef, False
        self.point, self.information = likelihood.at(coef, "observed"), None

    def _rebase(self, basis: Basis) -> None:
        coef = self.point.coef
        for change in basis.changes[len(self.likelihood.basis.changes) :]:
            coef = change.down(coef)
        self._move(self.likelihood.on(basis), coef)

    def _climb(self, tolerance: float, most_blocked: float = inf) -> None:
        """Newton's method, begun afresh after each change of basis or rows."""
        end, repairs = len(self.history) + self.control.max_iter, 0
        while self.point.deviance < inf and len(self.history) < end:
            try:
                if not self._iterate(tolerance, end, most_blocked):
                    return
            except IllConditioned as trouble:
                if not self.ranked:
                    raise
                self.point, self.coef, self.information = trouble.point, trouble.point.coef, None
                if self._separate(self.coef):
                    continue
                basis = reconditioned(self.likelihood.basis, trouble.point.gram)
                if basis is None or (repairs := repairs + 1) > _RECONDITIONINGS:
                    return
                self._rebase(basis)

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
        return not self.converged and self._separate(self.coef)

    def _record(self, iterate: Iterate) -> None:
        self.ranked, self.converged = True, iterate.converged
        self.point, self.information = iterate.point, iterate.information
        self.coef, self.deviance = iterate.point.coef, iterate.point.deviance
        if iterate.converged:  # the last step is free, and squares the error
            self.coef = self.coef + iterate.step
            self.deviance -= iterate.decrement
        self.history.append(self.deviance)
        if self.control.trace:
            print(f"Deviance = {self.deviance:.10g} Iterations - {len(self.history)}")

    def _separate(self, guess: Array) -> bool:
        family = self.likelihood.family
        found = separate(self.likelihood.basis, family, guess) if any(family.limits()) else None
        if found:
            self.directions.append(found[1])
            self._rebase(found[0])
        return found is not None

    def _follow_barrier(self, family: Family, tolerance: float) -> None:
        """Let the barrier fall a hundredfold at a time, until the optimum stops moving."""
        strength = 1e-2 * (abs(self.deviance) or 1.0) / self.likelihood.totals.weight
        path = [self._interior if self._interior is not None else self._in_design(self.coef)]
        for stage in range(10):
            self._enter(Barrier(family, strength * 0.01**stage), path)
            self._climb(tolerance if stage > 1 else 1e-6)
            path.append(self._in_design(self.point.coef))
            moved = self.likelihood.basis.down(path[-1] - path[-2])
            if not self.converged or (stage and self.likelihood.movement(moved, self.coef) < 2e-8):
                break
        self._interior, self.likelihood = path[1], self.likelihood.under(family)
        self.boundary = touches_wall(self.likelihood, self.point.coef, any_row=True)
        if self.boundary:
            self.point = self.likelihood.at(self.point.coef, "expected")
            self.coef, self.deviance = self.point.coef, self.point.deviance
        else:
            self._move(self.likelihood, self.point.coef)
            self._climb(tolerance)

    def _enter(self, barrier: Barrier, path: list[Array]) -> None:
        """Start a stage where the path points: near its end it is linear in the strength."""
        ahead = path[-1] + 0.01 * (path[-1] - path[-2]) if len(path) > 2 else path[-1]
        for coef in (ahead, path[-1] + 0.9 * (ahead - path[-1]), path[-1]):
            self._move(self.likelihood.under(barrier), self.likelihood.basis.down(coef))
            if self.point.deviance < inf:
                return

    def _in_design(self, coef: Array) -> Array:
        return self.likelihood.basis.up(coef)
