"""One climb to the maximum, and what to do when Newton's method alone cannot get there."""

from itertools import islice
from math import inf

from pyglm.arrays import Array
from pyglm.control import Control
from pyglm.design.basis import Basis
from pyglm.families.family import Family, Information
from pyglm.solvers.boundary import Barrier, touches_wall, walls
from pyglm.solvers.cholesky import Cholesky
from pyglm.solvers.likelihood import Likelihood, Point
from pyglm.solvers.newton import IllConditioned, Iterate, newton
from pyglm.solvers.rank import reconditioned
from pyglm.solvers.separation import Direction, Misfit, separate
from pyglm.solvers.start import interior

_BLOCKED_STEPS = 3  # cut short by a wall, after which we follow a barrier instead
_RECONDITIONINGS = 12
_MAX_ITER = 200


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
        self.max_iter = control.max_iter or _MAX_ITER
        self.converged = self.boundary = False
        self.directions: list[Direction] = []
        self.misfit = Misfit()
        self.history: list[float] = []
        self._path: list[Array] = []  # a start, then the optima of ever weaker barriers

    def run(self, family: Family | None = None, tolerance: float | None = None) -> None:
        """Climb to the maximum; of another family with the same link, if one is given."""
        tolerance = tolerance or self.control.tolerance
        walled = bool(walls(self.likelihood.family))
        if family is not None:
            self._move(self.likelihood.under(family), self.point.coef if walled else self.coef)
        if not walled:
            self._climb(tolerance)
            return
        tolerance *= 1e-2  # rows near a wall feel a small step more than the typical row does
        if not self.boundary:
            end = len(self.history) + self.max_iter
            self._climb(tolerance, _BLOCKED_STEPS)
            inside = self.converged and not touches_wall(self.likelihood, self.coef)
            if inside or len(self.history) == end:
                return
        self._follow_barrier(self.likelihood.family, tolerance)

    def _move(
        self, likelihood: Likelihood, coef: Array, information: Information = "observed"
    ) -> None:
        self.likelihood, self.coef, self.converged = likelihood, coef, False
        self.point, self.information = likelihood.at(coef, information), None
        self.deviance = self.point.deviance

    def _rebase(self, basis: Basis) -> None:
        coef = self.point.coef
        for change in basis.changes[len(self.likelihood.basis.changes) :]:
            coef, self._path = change.down(coef), [change.down(old) for old in self._path]
        self._move(self.likelihood.on(basis), coef)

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
        self.history.append(self.deviance + self.misfit.deviance)
        if self.control.trace:
            print(f"Deviance = {self.history[-1]:.10g} Iterations - {len(self.history)}")

    def _separate(self, guess: Array) -> bool:
        can_run_off = any(self.likelihood.family.limits())
        found = separate(self.likelihood, self.coef, guess) if can_run_off else None
        if found:
            basis, direction, misfit = found
            self.directions.append(direction)
            self.misfit = Misfit(*map(sum, zip(self.misfit, misfit, strict=True)))
            self._rebase(basis)
        return found is not None

    def _follow_barrier(self, family: Family, tolerance: float) -> None:
        """Let the barrier fall a hundredfold at a time, until its optima lie on a line.

        The line's end is the answer. Going on would bring rows within rounding of the wall.
        """
        inner = interior(self.likelihood)
        if inner is None:
            return
        deviance = min(inner.deviance, max(self.deviance, 1e-4 * inner.deviance))
        strength = 1e-2 * (abs(deviance) or 1.0) / self.likelihood.totals.weight
        self._path = [0.1 * inner.coef + 0.9 * self.point.coef]
        for stage in range(10):
            self._extrapolate(Barrier(family, strength * 0.01**stage), (0.99, 0.9, 0))
            self._climb(tolerance if stage else 1e-6)
            if not self.converged:
                break
            self._path.append(self.point.coef)
            miss = self.point.coef - self._ahead(0.99, self._path[:-1])
            if stage > 1 and self.likelihood.movement(miss, self.coef) < 1e-7:
                break
        converged, information = self.converged, self.information
        self._extrapolate(family, (0.9999, 0.99, 0), "expected")
        self.boundary = touches_wall(self.likelihood, self.coef)
        if self.boundary:
            self.converged, self.information = converged, information
        else:
            self._climb(tolerance)

    def _extrapolate(
        self, family: Family, shares: tuple[float, ...], information: Information = "observed"
    ) -> None:
        """Move to the first valid point among those so far towards the path's end."""
        for share in shares:
            self._move(self.likelihood.under(family), self._ahead(share, self._path), information)
            if self.point.deviance < inf:
                return

    @staticmethod
    def _ahead(share: float, path: list[Array]) -> Array:
        return path[-1] + share / 99 * (path[-1] - path[-2]) if len(path) > 2 else path[-1]
