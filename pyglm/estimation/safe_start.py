"""Starting values where Newton's method fails far from the optimum, as under a wide offset.

Far from its response a row's deviance is either exponential in eta, so that each Newton step has
length one, or linear, so that the step is infinite. The first kind is continued as a quadratic, and
the second gets the weight |score| / distance of least absolute deviations (Schlossmacher 1973).
Steps then suit any scale, and the optimum of this surrogate is close to the true one.
"""

from collections.abc import Iterator
from math import inf

import numpy as np

from pyglm.arrays import Array, namespace
from pyglm.control import Control
from pyglm.estimation.boundary import Surrogate
from pyglm.estimation.guarded_newton import GuardedNewton, conditioned
from pyglm.estimation.likelihood import Likelihood, Point
from pyglm.families.family import Family, Information, Working

_RADII = (5.0, 15.0, 45.0)  # units of eta from a row's response, within which nothing is changed
_STEPS = Control(max_iter=100)


class _QuadraticTails(Surrogate):
    canonical = True  # it has only the one weight

    def __init__(self, family: Family, typical: float, radius: float) -> None:
        super().__init__(family)
        self.typical, self.radius = typical, radius

    def admits(self, eta: Array) -> bool:
        return True

    def limits(self) -> tuple[int, int]:
        return 0, 0  # separation is left to the fit proper

    def working(self, y: Array, eta: Array, information: Information) -> Working:
        xp, family = namespace(eta), self.family
        saturated = family.linkfun(family.start(y, xp.ones_like(y)))
        saturated = xp.where(xp.isfinite(saturated), saturated, self.typical)
        edge = saturated + xp.clip(eta - saturated, -self.radius, self.radius)
        usual = family.working(y, saturated, "expected").weight
        steep = family.working(y, edge, "observed").weight > 10 * usual
        inside = xp.where(steep, edge, eta)
        deviance, score, weight = family.working(y, inside, "observed")
        past, distance = eta - inside, 1 + abs(eta - saturated)
        deviance, score = deviance + past * (weight * past - 2 * score), score - weight * past
        least = 0.1 * abs(score) / distance + 1e-6 * usual / distance**2
        return Working(deviance, score, xp.maximum(weight, least))


def safe_starts(likelihood: Likelihood) -> Iterator[Point]:
    """Yield starts that are ever nearer the optimum. The working design must have full rank."""
    family, coef = likelihood.family, np.zeros(likelihood.working.size)
    if likelihood.linear or not family.unrestricted:
        return
    for radius in _RADII:
        surrogate = likelihood.under(_QuadraticTails(family, likelihood.typical_eta, radius))
        iteration = GuardedNewton(surrogate, surrogate.at(coef, "observed"), _STEPS, ranked=True)
        iteration._minimise(1e-9)
        coef = likelihood.coef_from(iteration.likelihood, iteration.coef)
        yield likelihood.at(coef, "observed")


def is_stationary(likelihood: Likelihood, coef: Array) -> bool:
    """Whether the deviance is minimal, although weights that underflow make X'WX singular."""
    family = likelihood.family
    if likelihood.linear or not (family.unrestricted and family.concave):
        return False
    surrogate = likelihood.under(_QuadraticTails(family, likelihood.typical_eta, inf))
    surrogate, factor = conditioned(surrogate, coef)
    point = surrogate.at(surrogate.coef_from(likelihood, coef), None)
    if factor is None or point.deviance == inf:
        return False
    scale = point.deviance + likelihood.totals.mean_weight * (family.dispersion or 0.0)
    return bool(factor.solve(point.score) @ point.score <= 1e-11 * scale)
