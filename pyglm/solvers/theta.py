"""The negative binomial's theta: a root of the profile score in log(theta)."""

from collections.abc import Callable
from math import exp, inf, log, nan
from typing import Any

import numpy as np

from pyglm.arrays import Array, namespace
from pyglm.design.block import Block
from pyglm.families import negative_binomial
from pyglm.families.family import Family, Observations
from pyglm.solvers.ascent import Ascent

_Terms = Callable[[Any, Array, Array], tuple[Array, Array]]  # of a family, y and eta

_LARGEST = 1e12  # times the mean: a theta that no data can tell from infinity


def estimate_theta(ascent: Ascent, family: negative_binomial, theta: float | None = None) -> float:
    """Climb to the joint maximum, by default from the Poisson model. Returns theta's error."""
    theta = theta or _first_theta(ascent, family)
    if theta == inf:
        return nan
    root, tolerance = _Root(log(theta)), ascent.control.tolerance
    step = 1.0
    for _ in range(ascent.max_iter):
        theta = exp(root.x)
        exact = abs(step) < 1e-5
        ascent.run(family.at(theta), tolerance if exact else max(1e-3 * abs(step), tolerance))
        first, second = _sum(ascent, _derivatives)
        step = root.advance(theta * first, theta * first + theta**2 * second)
        if not ascent.converged:
            return nan
        if exact and abs(step) < (1e-6 if ascent.boundary else tolerance):
            return (-second) ** -0.5 if second < 0 else nan
        if theta > _LARGEST * (1 + ascent.likelihood.totals.mean):
            ascent.run(family.at(inf))
            return nan
    ascent.converged = False
    return nan


def _first_theta(ascent: Ascent, family: negative_binomial) -> float:
    """The moment estimate at a rough Poisson fit."""
    ascent.run(tolerance=1e-3)
    excess, scale = _sum(ascent, _overdispersion)
    if excess < 1e-3 * scale:  # too close to call on a rough fit
        ascent.run(family.at(inf))
        excess, scale = _sum(ascent, _overdispersion)
    return min(max(scale / excess, 1e-2), 1e6) if excess > 0 else _best_on_grid(ascent, family)


def _best_on_grid(ascent: Ascent, family: negative_binomial) -> float:
    """Infinity is a local maximum. A few large counts that fit well can hide a higher one."""
    rivals = [family.at(theta) for theta in (inf, 100, 30, 10, 3, 1, 0.3, 0.1)]
    eta_of = ascent.likelihood.eta(ascent.coef)

    def logliks(block: Block) -> Array:
        rows = Observations(block.y, eta_of(block), block.weights)
        return np.array([float(rival.loglik(rows, 1.0).sum()) for rival in rivals])

    best = int(np.nan_to_num(ascent.likelihood.basis.rows.reduce(logliks), nan=-inf).argmax())
    return rivals[best].theta or inf


class _Root:
    """Newton's method for the root of a falling function, with secants and a bracket."""

    def __init__(self, x: float) -> None:
        self.x, self.low, self.high = x, -inf, inf
        self.last: tuple[float, float] | None = None

    def advance(self, value: float, slope: float) -> float:
        x = self.x
        # The slope given holds the coefficients fixed; a short secant knows that they follow.
        if self.last and 1e-7 < abs(x - self.last[0]) < 1e-2:
            slope = (value - self.last[1]) / (x - self.last[0])
        step = max(-2.0, min(-value / slope, 2.0)) if slope < 0 else (1.0 if value > 0 else -1.0)
        if abs(step) > 1e-2:  # the sign of a smaller value may be that of an unfinished fit
            self.low, self.high = (x, self.high) if value > 0 else (self.low, x)
            if not self.low < x + step < self.high:
                step = (self.low + self.high) / 2 - x
        self.last, self.x = (x, value), x + step
        return step


def _sum(ascent: Ascent, terms: _Terms) -> tuple[float, float]:
    eta, family = ascent.likelihood.eta(ascent.coef), ascent.likelihood.family

    def sums(block: Block) -> tuple[float, float]:
        first, second = terms(family, block.y, eta(block))
        return block.total(first), block.total(second)

    return ascent.likelihood.basis.rows.reduce(sums)


def _derivatives(family: negative_binomial, y: Array, eta: Array) -> tuple[Array, Array]:
    """Those of the log-likelihood in theta. Where a log link overflows, the first falls as eta."""
    beyond = namespace(eta).clip(eta - 600, 0.0, None) if family.link.exponent == 0 else 0.0
    first, second = family.theta_derivatives(y, family.linkinv(eta - beyond))
    return first - beyond, second


def _overdispersion(family: Family, y: Array, eta: Array) -> tuple[Array, Array]:
    """Twice the score for 1 / theta at zero, and what to divide it by to estimate 1 / theta."""
    mu = family.linkinv(eta)
    return (y - mu) ** 2 - y, mu * mu
