"""Links that let the mean leave its range, as the log does for a probability."""

from copy import copy
from math import copysign, inf

import numpy as np

from pyglm.arrays import Array, namespace
from pyglm.design.block import Block
from pyglm.estimation.likelihood import Likelihood
from pyglm.estimation.totals import Totals
from pyglm.families.family import Family, Information, Working

_ON_WALL = 1e-7  # units of eta


def walls(family: Family) -> list[float]:
    """The finite values of eta at which the mean's range ends."""
    if family.unrestricted or (family.link.exponent == -1 and family.mu_range[0] < 0):
        return []  # the second has a pole, with valid means on both sides
    return [float(edge) for edge in family.edges() if np.isfinite(edge)]


def repels(family: Family) -> bool:
    """Whether every row's deviance is infinite at the walls, as a gamma's is at a mean of zero."""
    return family.open_range and bool(np.isfinite(family.linkinv(np.array(walls(family)))).all())


class Modified(Family):
    """The base of a family that stands in for another while its optimum is sought."""

    def __init__(self, family: Family) -> None:
        super().__init__(family.link)
        self.family, self.walls = family, walls(family)
        self.mu_range, self.dispersion = family.mu_range, family.dispersion

    def variance(self, mu: Array) -> Array:
        return self.family.variance(mu)

    def dev_resids(self, y: Array, mu: Array, wt: Array = 1) -> Array:
        return self.family.dev_resids(y, mu, wt)


class _Stiff(Modified):
    stiffness: Array  # of the penalty on a row that is past a wall
    mean_weight = 1.0

    def weighted(self, wt: Array | None) -> Family:
        """A constraint binds as firmly on a light row as on any other."""
        if wt is None:
            return self
        other, xp = copy(self), namespace(wt)
        scale = xp.where((wt > 0) & (wt < self.mean_weight), self.mean_weight / wt, 1.0)
        vars(other)["stiffness"] = self.stiffness * scale
        return other

    def admits(self, eta: Array) -> bool:
        return True


class Softened(_Stiff):
    """A family whose walls yield like springs, so that every eta is valid.

    Near a wall, and beyond it, a row's deviance goes on as a parabola. The optimum tends to the
    family's own as the softness falls to zero. A barrier's would too, but its every step must stop
    at the first of what may be thousands of walls.

    Fisher's weights would pin every row that is near a wall, so the observed ones stand in for
    them, made positive.
    """

    def __init__(
        self, family: Family, typical: float, softness: float, mean_weight: float = 1.0
    ) -> None:
        super().__init__(family)
        self.mean_weight = mean_weight
        self.stiffness = _typical_weight(family, typical) / softness
        self.typical, self.room = typical, min(abs(typical - wall) for wall in self.walls)
        self.damping = softness * self.room
        self.outer = _valid_range(self.walls, typical, 0.0)
        self.inner = _valid_range(self.walls, typical, softness)

    def working(self, y: Array, eta: Array, information: Information) -> Working:
        xp = namespace(eta)
        inside = xp.clip(eta, *self.inner)
        deviance, score, weight = self.family.working(y, inside, "observed")
        rows = inside != eta
        near, slope, bend = eta[rows], score[rows], xp.clip(weight[rows], 0.0, None)
        past, through = near - inside[rows], near - xp.clip(near, *self.outer)
        stiffness = self.stiffness[rows] if np.ndim(self.stiffness) else self.stiffness
        deviance[rows] += past * (bend * past - 2 * slope) + stiffness * through**2
        score[rows] = slope - bend * past - stiffness * through
        weight[rows] = bend
        if information == "expected":
            weight = xp.maximum(weight, -0.1 * weight)
        weight[rows] += stiffness * xp.sign(abs(through))
        # Some deviances are straight lines, such as a zero count's, with no end to their step.
        weight += self.damping * abs(score) / (self.room + abs(eta - self.typical)) ** 2
        return Working(deviance, score, weight)


class Pinned(_Stiff):
    """A family whose information holds fixed the rows that are on a wall, for standard errors."""

    def __init__(self, family: Family, typical: float, unit: float, mean_weight: float) -> None:
        super().__init__(family)
        self.typical, self.near, self.mean_weight = typical, _ON_WALL * unit, mean_weight
        self.stiffness = 1e12 * _typical_weight(family, typical)

    def working(self, y: Array, eta: Array, information: Information) -> Working:
        xp, fixed = namespace(eta), eta != eta
        for wall in self.walls:
            fixed = fixed | ((eta - wall) * copysign(1.0, self.typical - wall) < self.near)
        weight = self.family.working(y, xp.where(fixed, self.typical, eta), "expected").weight
        return Working(0 * weight, 0 * weight, xp.where(fixed, self.stiffness, weight))


def _typical_weight(family: Family, typical: float) -> float:
    eta = np.array([typical])
    return float(family.working(family.linkinv(eta), eta, "expected").weight[0])


class Barrier(Modified):
    """A family's log-likelihood plus `strength` times the log of each distance to a wall."""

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


def _valid_range(walls: list[float], typical: float, margin: float) -> tuple[float, float]:
    """The range of eta between the walls, narrowed by a share of `typical`'s room."""
    inner = [wall + margin * (typical - wall) for wall in walls]
    low = max((edge for edge in inner if edge < typical), default=-inf)
    return low, min((edge for edge in inner if edge > typical), default=inf)


class Infeasibility(Modified):
    """The squared distance of eta from the valid range, narrowed by a share of `typical`'s room."""

    canonical = True

    def __init__(self, family: Family, typical: float, margin: float) -> None:
        super().__init__(family)
        self.low, self.high = _valid_range(self.walls, typical, margin)

    def admits(self, eta: Array) -> bool:
        return True

    def working(self, y: Array, eta: Array, information: Information) -> Working:
        xp = namespace(eta)
        excess = xp.clip(eta, self.low, self.high) - eta
        return Working(excess**2, excess, xp.sign(abs(excess)) + 1e-4)


def clearance(likelihood: Likelihood, coef: Array) -> float:
    """The least distance of any row inside a wall, as a share of the typical row's."""
    eta_of, typical = likelihood.eta(coef), likelihood.typical_eta
    edges = walls(likelihood.family)

    def least(block: Block) -> float:
        eta = eta_of(block)
        return min(float(((eta - wall) / (typical - wall)).min()) for wall in edges)

    return likelihood.working.rows.reduce(least, min)


def touches_wall(likelihood: Likelihood, coef: Array) -> bool:
    """Whether some row's mean is on the edge of its range, where steps are short whatever else.

    A tiny mean is not enough: a gamma's is as many standard errors from zero as any other.
    """
    if clearance(likelihood, coef) > 1e-3:
        return False
    eta_of, family, near = likelihood.eta(coef), likelihood.family, _ON_WALL * likelihood.unit

    def room(eta: Array, wall: float) -> Array:
        return (eta - wall) ** 2 * family.working(family.linkinv(eta), eta, "expected").weight

    typical = np.array([likelihood.typical_eta])
    usual = {wall: float(room(typical, wall)[0]) for wall in walls(family)}

    def touching(block: Block) -> int:
        eta = eta_of(block)
        close = {wall: eta[abs(eta - wall) < near] for wall in usual}
        return sum(int((~(room(x, w) > 1e-3 * usual[w])).sum()) for w, x in close.items() if len(x))

    return likelihood.working.rows.reduce(touching) > 0


def onto_boundary(family: Family, totals: Totals, eta: Array) -> Array:
    """Put back just inside a wall whatever rounding has left on either side of it."""
    typical, unit = totals.typical_eta(family), totals.unit(family)
    for wall in walls(family):
        inwards = copysign(1.0, typical - wall)
        gap, inside = (eta - wall) * (inwards / unit), 2**-52 * max(unit, abs(wall))
        eta = namespace(eta).where((gap > -_ON_WALL) & (gap < 1e-10), wall + inwards * inside, eta)
    return eta
