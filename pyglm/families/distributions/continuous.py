"""The distributions of continuous responses."""

import numpy as np

from pyglm.arrays import Array
from pyglm.families import Family
from pyglm.families.distributions.base import Distribution, Random, TailAreas, normal_score
from pyglm.families.tweedie_density import log_density
from pyglm.families.tweedie_tails import outer_tail

_ROOT_TWO_PI = (2 * np.pi) ** 0.5


class Normal(Distribution):
    def tails(self, y: Array) -> TailAreas:
        from scipy.special import ndtr

        z = (y - self.mu) / np.sqrt(self.phi)
        return TailAreas(ndtr(z), ndtr(-z))

    def draw(self, random: Random, n: int) -> Array:
        return random.normal(self.mu, np.sqrt(self.phi), (n, len(self.mu)))


class Gamma(Distribution):
    def tails(self, y: Array) -> TailAreas:
        from scipy.special import gammainc, gammaincc

        shape, x = 1 / self.phi, y / (self.mu * self.phi)
        below = gammainc(shape, x)
        above, far = 1 - below, below > 0.99
        above[far] = gammaincc(shape[far], x[far])
        return TailAreas(below, above)

    def draw(self, random: Random, n: int) -> Array:
        return random.gamma(1 / self.phi, self.mu * self.phi, (n, len(self.mu)))


class InverseGaussian(Distribution):
    def tails(self, y: Array) -> TailAreas:
        from scipy.special import erfcx, ndtr

        scale = self.mu * np.sqrt(self.phi * y)
        z = (y - self.mu) / scale
        mirror = 0.5 * np.exp(-0.5 * z * z) * erfcx((y + self.mu) / scale * 0.5**0.5)
        return TailAreas(ndtr(z) + mirror, ndtr(-z) - mirror)

    def draw(self, random: Random, n: int) -> Array:
        return random.wald(self.mu, 1 / self.phi, (n, len(self.mu)))


class Tweedie(Distribution):
    """Any power without a family of its own."""

    def __init__(self, family: Family, mu: Array, wt: Array, dispersion: float) -> None:
        super().__init__(family, mu, wt, dispersion)
        self.p = family.parameters()["var_power"]
        self.mu = np.maximum(mu, 1e-300)  # separation makes it zero
        self.xi = self.phi * self.mu ** (self.p - 2)  # the dispersion of y / mu

    def tails(self, y: Array) -> TailAreas:
        return _unit_tails(y / self.mu, self.xi, self.p)

    def draw(self, random: Random, n: int) -> Array:
        return np.array([self._once(random) for _ in range(n)])

    def _once(self, random: Random) -> Array:
        p, xi = self.p, self.xi
        if p > 2:
            return self.mu * _unit_quantile(random.standard_normal(len(xi)), xi, p)
        claims = random.poisson(1 / (xi * (2 - p)))
        return self.mu * random.gamma(claims * (2 - p) / (p - 1), xi * (p - 1))


def _unit_tails(y: Array, xi: Array, p: float) -> TailAreas:
    outer, at, zero = np.zeros(len(y)), np.zeros(len(y)), y == 0
    outer[~zero] = outer_tail(y[~zero], xi[~zero], p)
    at[zero] = np.exp(-1 / (xi[zero] * (2 - p)))
    inner = 1 - outer - at
    return TailAreas(np.where(y > 1, inner, outer), np.where(y > 1, outer, inner), at)


def _unit_quantile(target: Array, xi: Array, p: float) -> Array:
    """The values with these normal scores, by Newton's method in log y within a bracket."""
    s, low, high = np.zeros(len(xi)), np.full(len(xi), -np.inf), np.full(len(xi), np.inf)
    rows = np.arange(len(xi))
    while len(rows):
        y = np.exp(s[rows])
        z = normal_score(_unit_tails(y, xi[rows], p), 0.5)
        slope = y * np.exp(log_density(y, np.ones(len(y)), xi[rows], p) + z * z / 2) * _ROOT_TWO_PI
        short = z < target[rows]
        low[rows[short]], high[rows[~short]] = s[rows[short]], s[rows[~short]]
        step = np.nan_to_num((target[rows] - z) / slope, nan=np.inf)
        step = np.where(short, 1, -1) * np.minimum(abs(step), 2.0)
        step = np.where(
            abs(step) < 0.75 * (high - low)[rows], step, (low + high)[rows] / 2 - s[rows]
        )
        s[rows] += step
        rows = rows[abs(step) > 1e-6 * np.minimum(np.sqrt(xi[rows]), 1.0)]
    return np.exp(s)
