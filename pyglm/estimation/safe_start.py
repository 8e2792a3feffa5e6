"""A start for likelihoods whose tails defeat Newton's method, as under a wide offset.

Far from its response a row's deviance is exponential in eta, where each Newton step is one unit
long, or linear, where the step is infinite. So the first is continued as a parabola, and the
second gets the weight |score| / distance of least absolute deviations (Schlossmacher 1973).
Steps then suit any scale, and the optimum of that likelihood is close to the true one.
"""

from collections.abc import Iterator
from math import inf

import numpy as np

from pyglm.arrays import Array, namespace
from pyglm.control import Control
from pyglm.estimation.boundary import Modified
from pyglm.estimation.guarded_newton import GuardedNewton, conditioned
from pyglm.estimation.likelihood import Likelihood, Point
from pyglm.families.family import Family, Information, Working

_RADII = (5.0, 15.0, 45.0)  # units of eta from a row's response, within which nothing is changed
_STEPS = Control(max_iter=100)


class _MildTails(Modified):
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
        own = family.linkfun(family.start(y, xp.ones_like(y)))
        own = xp.where(xp.isfinite(own), own, self.typical)
        edge = own + xp.clip(eta - own, -self.radius, self.radius)
        usual = family.working(y, own, "expected").weight
        steep = family.working(y, edge, "observed").weight > 10 * usual
        inside = xp.where(steep, edge, eta)
        deviance, score, weight = family.working(y, inside, "observed")
        past, distance = eta - inside, 1 + abs(eta - own)
        deviance, score = deviance + past * (weight * past - 2 * score), score - weight * past
        least = 0.1 * abs(score) / distance + 1e-6 * usual / distance**2
        return Working(deviance, score, xp.maximum(weight, least))


def safe_starts(likelihood: Likelihood) -> Iterator[Point]:
    """Starts that are ever nearer the optimum. The basis must have full rank."""
    family, coef = likelihood.family, np.zeros(likelihood.working.size)
    if likelihood.linear or not family.unrestricted:
        return
    for radius in _RADII:
        mild = likelihood.under(_MildTails(family, likelihood.typical_eta, radius))
        climb = GuardedNewton(mild, mild.at(coef, "observed"), _STEPS, ranked=True)
        climb._climb(1e-9)
        coef = likelihood.working.to_working(climb.likelihood.working.to_model(climb.coef))
        yield likelihood.at(coef, "observed")


def is_stationary(likelihood: Likelihood, coef: Array) -> bool:
    """Whether the deviance is least, although weights that underflow leave a direction flat."""
    family = likelihood.family
    if likelihood.linear or not (family.unrestricted and family.concave):
        return False
    mild = likelihood.under(_MildTails(family, likelihood.typical_eta, inf))
    mild, factor = conditioned(mild, coef)
    point = mild.at(mild.working.to_working(likelihood.working.to_model(coef)), None)
    if factor is None or point.deviance == inf:
        return False
    scale = point.deviance + likelihood.totals.mean_weight * (family.dispersion or 0.0)
    return bool(factor.solve(point.score) @ point.score <= 1e-11 * scale)
