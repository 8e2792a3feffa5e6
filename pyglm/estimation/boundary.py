"""Bounds on eta, for links that let the mean leave its range, such as the log for a probability."""

from copy import copy
from math import copysign, inf

import numpy as np

from pyglm.arrays import Array, namespace
from pyglm.design.block import Block
from pyglm.estimation.likelihood import Likelihood
from pyglm.estimation.totals import Totals
from pyglm.families.family import Family, Information, Working

ACTIVE_WITHIN = 1e-7  # units of eta


def eta_bounds(family: Family) -> list[float]:
    """The finite values of eta at which the mean reaches an end of its range."""
    if family.unrestricted or (family.link.exponent == -1 and family.mu_range[0] < 0):
        return []  # the second has a pole, with valid means on both sides
    return [float(edge) for edge in family.edges() if np.isfinite(edge)]


def diverges_at_bounds(family: Family) -> bool:
    """Whether every row's deviance is infinite at the bounds, as the gamma's is at mean zero."""
    if not family.open_range:
        return False
    return bool(np.isfinite(family.linkinv(np.array(eta_bounds(family)))).all())


class Surrogate(Family):
    """Base of the families that replace another during optimisation, with the same link."""

    def __init__(self, family: Family) -> None:
        super().__init__(family.link)
        self.family, self.eta_bounds = family, eta_bounds(family)
        self.mu_range, self.dispersion = family.mu_range, family.dispersion

    def variance(self, mu: Array) -> Array:
        return self.family.variance(mu)

    def dev_resids(self, y: Array, mu: Array, wt: Array = 1) -> Array:
        return self.family.dev_resids(y, mu, wt)


class _Penalised(Surrogate):
    penalty: Array  # the weight of a squared violation of a bound
    mean_weight = 1.0

    def weighted(self, wt: Array | None) -> Family:
        """Scale up the penalty of rows with small prior weights, whose bounds bind no less."""
        if wt is None:
            return self
        other, xp = copy(self), namespace(wt)
        scale = xp.where((wt > 0) & (wt < self.mean_weight), self.mean_weight / wt, 1.0)
        vars(other)["penalty"] = self.penalty * scale
        return other

    def admits(self, eta: Array) -> bool:
        return True


class BoundaryPenalty(_Penalised):
    """A family plus a quadratic penalty for violating its bounds, so that every eta is valid.

    This is the quadratic penalty method (Nocedal and Wright 2006, 17.1), with a penalty weight
    proportional to 1 / epsilon. Near a bound and beyond it, a row's deviance is replaced by its
    second-order expansion. The optimum tends to the constrained one as epsilon tends to zero.
    Unlike in a barrier method, one step can activate thousands of constraints.

    The expected information is unbounded near a bound, so the observed information, made positive,
    is used in its place.
    """

    def __init__(
        self, family: Family, typical: float, epsilon: float, mean_weight: float = 1.0
    ) -> None:
        super().__init__(family)
        self.mean_weight = mean_weight
        self.penalty = _typical_weight(family, typical) / epsilon
        self.typical, self.slack = typical, min(abs(typical - bound) for bound in self.eta_bounds)
        self.damping = epsilon * self.slack
        self.outer = _valid_range(self.eta_bounds, typical, 0.0)
        self.inner = _valid_range(self.eta_bounds, typical, epsilon)

    def working(self, y: Array, eta: Array, information: Information) -> Working:
        xp = namespace(eta)
        inside = xp.clip(eta, *self.inner)
        deviance, score, weight = self.family.working(y, inside, "observed")
        rows = inside != eta
        eta_near, slope, curvature = eta[rows], score[rows], xp.clip(weight[rows], 0.0, None)
        beyond, violation = eta_near - inside[rows], eta_near - xp.clip(eta_near, *self.outer)
        penalty = self.penalty[rows] if np.ndim(self.penalty) else self.penalty
        deviance[rows] += beyond * (curvature * beyond - 2 * slope) + penalty * violation**2
        score[rows] = slope - curvature * beyond - penalty * violation
        weight[rows] = curvature
        if information == "expected":
            weight = xp.maximum(weight, -0.1 * weight)
        weight[rows] += penalty * xp.sign(abs(violation))
        # Damping: a deviance that is linear in eta, as a zero count's is, has no finite step.
        weight += self.damping * abs(score) / (self.slack + abs(eta - self.typical)) ** 2
        return Working(deviance, score, weight)


class ActiveConstraints(_Penalised):
    """A family whose information treats rows on a bound as fixed, for standard errors."""

    def __init__(self, family: Family, typical: float, unit: float, mean_weight: float) -> None:
        super().__init__(family)
        self.typical, self.mean_weight = typical, mean_weight
        self.tolerance = ACTIVE_WITHIN * unit
        self.penalty = 1e12 * _typical_weight(family, typical)

    def working(self, y: Array, eta: Array, information: Information) -> Working:
        xp, fixed = namespace(eta), eta != eta
        for bound in self.eta_bounds:
            fixed = fixed | ((eta - bound) * copysign(1.0, self.typical - bound) < self.tolerance)
        weight = self.family.working(y, xp.where(fixed, self.typical, eta), "expected").weight
        return Working(0 * weight, 0 * weight, xp.where(fixed, self.penalty, weight))


def _typical_weight(family: Family, typical: float) -> float:
    eta = np.array([typical])
    return float(family.working(family.linkinv(eta), eta, "expected").weight[0])


class LogBarrier(Surrogate):
    """The log-likelihood plus strength * log |eta - bound| (Nocedal and Wright 2006, 19.6)."""

    def __init__(self, family: Family, strength: float) -> None:
        super().__init__(family)
        self.strength = strength

    def admits(self, eta: Array) -> bool:
        return self.family.admits(eta)

    def working(self, y: Array, eta: Array, information: Information) -> Working:
        deviance, score, weight = self.family.working(y, eta, information)
        for bound in self.eta_bounds:
            gap = eta - bound
            deviance = deviance - 2 * self.strength * namespace(eta).log(abs(gap))
            score, weight = score + self.strength / gap, weight + self.strength / gap**2
        return Working(deviance, score, weight)


def _valid_range(eta_bounds: list[float], typical: float, margin: float) -> tuple[float, float]:
    """The valid range of eta, with each bound moved by the fraction `margin` towards `typical`."""
    inner = [bound + margin * (typical - bound) for bound in eta_bounds]
    low = max((edge for edge in inner if edge < typical), default=-inf)
    return low, min((edge for edge in inner if edge > typical), default=inf)


class Infeasibility(Surrogate):
    """The squared distance of eta from `_valid_range`: minimised to find a feasible start."""

    canonical = True

    def __init__(self, family: Family, typical: float, margin: float) -> None:
        super().__init__(family)
        self.low, self.high = _valid_range(self.eta_bounds, typical, margin)

    def admits(self, eta: Array) -> bool:
        return True

    def working(self, y: Array, eta: Array, information: Information) -> Working:
        xp = namespace(eta)
        excess = xp.clip(eta, self.low, self.high) - eta
        return Working(excess**2, excess, xp.sign(abs(excess)) + 1e-4)


def least_slack(likelihood: Likelihood, coef: Array) -> float:
    """The least distance of any row's eta inside a bound, relative to that of the typical eta."""
    eta_of, typical = likelihood.eta(coef), likelihood.typical_eta
    edges = eta_bounds(likelihood.family)

    def least(block: Block) -> float:
        eta = eta_of(block)
        return min(float(((eta - bound) / (typical - bound)).min()) for bound in edges)

    return likelihood.working.rows.reduce(least, min)


def has_active_bound(likelihood: Likelihood, coef: Array) -> bool:
    """Whether some row's constraint is active, so that a short step does not imply convergence.

    The distance is measured in standard errors too: a tiny gamma mean is as many of them from zero
    as any other.
    """
    if least_slack(likelihood, coef) > 1e-3:
        return False
    eta_of, family = likelihood.eta(coef), likelihood.family
    tolerance = ACTIVE_WITHIN * likelihood.unit

    def z_squared(eta: Array, bound: float) -> Array:
        return (eta - bound) ** 2 * family.working(family.linkinv(eta), eta, "expected").weight

    typical = np.array([likelihood.typical_eta])
    usual = {bound: float(z_squared(typical, bound)[0]) for bound in eta_bounds(family)}

    def count_active(block: Block) -> int:
        eta = eta_of(block)
        close = {bound: eta[abs(eta - bound) < tolerance] for bound in usual}
        return sum(
            int((~(z_squared(x, w) > 1e-3 * usual[w])).sum()) for w, x in close.items() if len(x)
        )

    return likelihood.working.rows.reduce(count_active) > 0


def onto_boundary(family: Family, totals: Totals, eta: Array) -> Array:
    """Move each eta that is within rounding of a bound to just inside it."""
    typical, unit = totals.typical_eta(family), totals.unit(family)
    for bound in eta_bounds(family):
        inwards = copysign(1.0, typical - bound)
        gap, inside = (eta - bound) * (inwards / unit), 2**-52 * max(unit, abs(bound))
        on_bound = (gap > -ACTIVE_WITHIN) & (gap < 1e-10)
        eta = namespace(eta).where(on_bound, bound + inwards * inside, eta)
    return eta
