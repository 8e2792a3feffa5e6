"""One climb to the maximum, which may lie on a wall: the edge of the means' range."""

from math import inf

from pyglm.arrays import Array
from pyglm.estimation.boundary import Softened, clearance, repels, touches_wall, walls
from pyglm.estimation.guarded_newton import GuardedNewton
from pyglm.estimation.guesses import first_valid, plain_guesses
from pyglm.families.family import Family

_BLOCKED_STEPS = 2  # cut short by a wall, after which the walls are softened
_SOFTNESS = (1e-2, 1e-4, 1e-6, 1e-8, 1e-10, 1e-12, 1e-14)


class Iteration(GuardedNewton):
    """A climb that is ready to `run`, and holds its result afterwards."""

    softest = 1  # the first wall to try; softer ones could let the climb slip to another peak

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
        if repels(self.likelihood.family):
            self._climb(tolerance)
            return
        if not self.boundary:
            end = len(self.history) + self.max_iter
            self._climb(tolerance, _BLOCKED_STEPS)
            inside = self.converged and not touches_wall(self.likelihood, self.coef)
            if inside or len(self.history) == end:
                return
        self._climb_to_walls(tolerance)

    def _climb_to_walls(self, tolerance: float) -> None:
        """Follow the optimum as soft walls harden, and settle just inside them where it ends."""
        family = self.likelihood.family
        inner = first_valid(self.likelihood, plain_guesses(self.likelihood, True)) or self.point
        if self.boundary:  # as before but for theta: the same rows will press on the walls
            self.coef = self.trail[1]
        self.trail = [inner.coef]
        self._harden(family, tolerance)
        converged = self.converged
        end = _ahead(1.0, self.trail[1:])
        for share in (1e-13, 1e-11, 1e-9, 1e-7, 1e-4, 1e-2, 1.0):
            self._move(self.likelihood.under(family), end + share * (self.trail[0] - end))
            if self.point.deviance < inf:
                break
        self.boundary = touches_wall(self.likelihood, self.coef)
        if self.boundary:
            self._move(self.likelihood, self.coef, "expected")
            self.converged = converged
        else:
            self._climb(tolerance)

    def _harden(self, family: Family, tolerance: float) -> None:
        """Add the optima of walls that are each a hundred times as hard, until they lie on a line.

        Going on would bring rows within rounding of the wall.
        """
        typical = self.likelihood.typical_eta
        first = 0 if family.concave else self.softest + self.boundary
        for stage, softness in enumerate(_SOFTNESS[first:]):
            self._move(
                self.likelihood.under(
                    Softened(family, typical, softness, self.likelihood.totals.mean_weight)
                ),
                self.coef,
            )
            self._climb(tolerance if stage > 1 else 1e-4 * 0.01**stage)
            self.trail.append(self.coef)
            if not self.converged or clearance(self.likelihood, self.coef) > softness:
                del self.trail[1:-1]
                return
            if stage > 1 and softness <= 1e-8:
                miss = self.coef - _ahead(0.99, self.trail[1:-1])
                if self.likelihood.step_norm(miss, self.coef) < 1e-7:
                    break


def _ahead(share: float, optima: list[Array]) -> Array:
    """That share of the way from the last optimum to the end of the line through the last two."""
    return optima[-1] + share / 99 * (optima[-1] - optima[-2]) if len(optima) > 1 else optima[-1]
