"""Links that let the mean leave its range, as the log does for a probability."""

from math import copysign, inf

import numpy as np

from pyglm.arrays import Array, namespace
from pyglm.design.block import Block
from pyglm.families.family import Family, Information, Working
from pyglm.solvers.likelihood import Likelihood
from pyglm.solvers.totals import Totals


def walls(family: Family) -> list[float]:
    """The finite values of eta at which the mean's range ends."""
    if family.unrestricted or (family.link.exponent == -1 and family.mu_range[0] < 0):
        return []  # the second has a pole, with valid means on both sides
    return [float(edge) for edge in family.edges() if np.isfinite(edge)]


class _Wrapped(Family):
    def __init__(self, family: Family) -> None:
        super().__init__(family.link)
        self.family, self.walls = family, walls(family)
        self.mu_range, self.dispersion = family.mu_range, family.dispersion

    def variance(self, mu: Array) -> Array:
        return self.family.variance(mu)

    def dev_resids(self, y: Array, mu: Array, wt: Array = 1) -> Array:
        return self.family.dev_resids(y, mu, wt)


class Barrier(_Wrapped):
    """A family's log-likelihood plus `strength` times the log of each distance to a wall.

    Its optimum is interior, and tends to the family's own as the strength falls to zero.
    """

    def __init__(self, family: Family, strength: float) -> None:
        super().__init__(family)
        self.strength = strength

    def admits(self, eta: Array) -> bool:
        return self.family.admits(eta)

    def working(self, y: Array, eta: Array, information: Information) -> Working:
        deviance, score, weight = self.family.working(y, eta, information)
        for wall in self.walls:
            gap = eta - wall
            deviance = deviance - 2 * self.strength * namespace(eta).log(abs(gap))
            score, weight = score + self.strength / gap, weight + self.strength / gap**2
        return Working(deviance, score, weight)


class Trespass(_Wrapped):
    """The squared distance of eta from the valid range, narrowed by a share of `typical`'s room."""

    canonical = True

    def __init__(self, family: Family, typical: float, margin: float) -> None:
        super().__init__(family)
        inner = [wall + margin * (typical - wall) for wall in self.walls]
        self.low = max((edge for edge in inner if edge < typical), default=-inf)
        self.high = min((edge for edge in inner if edge > typical), default=inf)

    def admits(self, eta: Array) -> bool:
        return True

    def working(self, y: Array, eta: Array, information: Information) -> Working:
        xp = namespace(eta)
        excess = xp.clip(eta, self.low, self.high) - eta
        return Working(excess**2, excess, xp.sign(abs(excess)) + 1e-4)


def touches_wall(likelihood: Likelihood, coef: Array) -> bool:
    """Whether some row's mean is on the edge of its range, where steps are short whatever else.

    A tiny mean is not enough: a gamma's is as many standard errors from zero as any other.
    """
    eta_of, family, near = likelihood.eta(coef), likelihood.family, 1e-7 * likelihood.unit

    def room(eta: Array, wall: float) -> Array:
        return (eta - wall) ** 2 * family.working(family.linkinv(eta), eta, "expected").weight

    typical = np.array([likelihood.typical_eta])
    usual = {wall: float(room(typical, wall)[0]) for wall in walls(family)}

    def touching(block: Block) -> int:
        eta = eta_of(block)
        close = {wall: eta[abs(eta - wall) < near] for wall in usual}
        return sum(int((~(room(x, w) > 1e-3 * usual[w])).sum()) for w, x in close.items() if len(x))

    return likelihood.basis.rows.reduce(touching) > 0


def onto_walls(family: Family, totals: Totals, eta: Array) -> Array:
    """Put back just inside a wall whatever rounding has left on either side of it."""
    typical, unit = totals.typical_eta(family), totals.unit(family)
    for wall in walls(family):
        inside = wall + copysign(2**-52 * max(unit, abs(wall)), typical - wall)
        eta = namespace(eta).where(abs(eta - wall) < 1e-10 * unit, inside, eta)
    return eta
