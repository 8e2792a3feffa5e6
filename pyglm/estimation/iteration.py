"""One minimisation of the deviance, whose optimum may lie on the boundary of the valid range."""

from math import inf

from pyglm.arrays import Array
from pyglm.estimation.boundary import (
    BoundaryPenalty,
    diverges_at_bounds,
    eta_bounds,
    has_active_bound,
    least_slack,
)
from pyglm.estimation.guarded_newton import GuardedNewton
from pyglm.estimation.start import first_valid, plain_guesses
from pyglm.families.family import Family

_BLOCKED_STEPS = 2  # steps shortened by a bound, after which the penalty method takes over
_EPSILONS = (1e-2, 1e-4, 1e-6, 1e-8, 1e-10, 1e-12, 1e-14)


class Iteration(GuardedNewton):
    """A minimisation that is ready to `run`, and holds its result afterwards."""

    # Index of the first epsilon if the likelihood is not concave: a weaker penalty could lead to
    # another local optimum.
    first_epsilon = 1

    def run(self, family: Family | None = None, tolerance: float | None = None) -> None:
        """Minimise the deviance; that of `family` if it is given, which must have the same link."""
        tolerance = tolerance or self.control.tolerance
        bounded = bool(eta_bounds(self.likelihood.family))
        if family is not None:
            self._move(self.likelihood.under(family), self.point.coef if bounded else self.coef)
        if not bounded:
            self._minimise(tolerance)
            return
        tolerance *= 1e-2  # rows near a bound are more sensitive than the typical row
        if diverges_at_bounds(self.likelihood.family):
            self._minimise(tolerance)
            return
        if not self.boundary:
            end = len(self.history) + self.max_iter
            self._minimise(tolerance, _BLOCKED_STEPS)
            inside = self.converged and not has_active_bound(self.likelihood, self.coef)
            if inside or len(self.history) == end:
                return
        self._minimise_on_boundary(tolerance)

    def _minimise_on_boundary(self, tolerance: float) -> None:
        """Find a boundary optimum by the quadratic penalty method (Nocedal and Wright 2006, 17.1).

        The penalised optima are extrapolated to an infinite penalty, and the limit is moved just
        far enough towards an interior point to be feasible.
        """
        family = self.likelihood.family
        inner = first_valid(self.likelihood, plain_guesses(self.likelihood, True)) or self.point
        if self.boundary:  # only theta has changed, so the same constraints will be active
            self.coef = self.penalty_path[1]
        self.penalty_path = [inner.coef]
        self._follow_penalty_path(family, tolerance)
        converged = self.converged
        end = _extrapolated(1.0, self.penalty_path[1:])
        for share in (1e-13, 1e-11, 1e-9, 1e-7, 1e-4, 1e-2, 1.0):
            self._move(self.likelihood.under(family), end + share * (self.penalty_path[0] - end))
            if self.point.deviance < inf:
                break
        self.boundary = has_active_bound(self.likelihood, self.coef)
        if self.boundary:
            self._move(self.likelihood, self.coef, "expected")
            self.converged = converged
        else:
            self._minimise(tolerance)

    def _follow_penalty_path(self, family: Family, tolerance: float) -> None:
        """Record optima under penalties that grow a hundredfold, until they are linear in epsilon.

        A larger penalty than that would bring rows within rounding of their bounds.
        """
        typical, mean_weight = self.likelihood.typical_eta, self.likelihood.totals.mean_weight
        first = 0 if family.concave else self.first_epsilon + self.boundary
        for stage, epsilon in enumerate(_EPSILONS[first:]):
            penalised = BoundaryPenalty(family, typical, epsilon, mean_weight)
            self._move(self.likelihood.under(penalised), self.coef)
            self._minimise(tolerance if stage > 1 else 1e-4 * 0.01**stage)
            self.penalty_path.append(self.coef)
            if not self.converged or least_slack(self.likelihood, self.coef) > epsilon:
                del self.penalty_path[1:-1]
                return
            if stage > 1 and epsilon <= 1e-8:
                error = self.coef - _extrapolated(0.99, self.penalty_path[1:-1])
                if self.likelihood.step_norm(error, self.coef) < 1e-7:
                    break


def _extrapolated(share: float, optima: list[Array]) -> Array:
    """Extrapolate the last two optima linearly, to (1 - share) times the last epsilon."""
    return optima[-1] + share / 99 * (optima[-1] - optima[-2]) if len(optima) > 1 else optima[-1]
