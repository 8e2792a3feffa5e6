"""Families whose variance is a power of the mean: gaussian, Poisson, gamma, inverse Gaussian."""

from math import inf, log, pi

import numpy as np

from pyglm.arrays import Array, floats, namespace
from pyglm.families.family import Family, Information, Observations, Working
from pyglm.families.numerics import FAR_ETA, by_table, stirling_rest, x_log_ratio


def half_deviance(y: Array, mu: Array, p: float) -> Array:
    """The integral of (y - t) / t^p from mu to y."""
    xp = namespace(mu)
    if p == 0:
        return 0.5 * (y - mu) ** 2
    if p == 1:
        difference = y - mu
        if type(mu) is np.ndarray and mu.size > 2000 and np.shape(y) == mu.shape == (len(mu),):
            half, some = -difference, np.flatnonzero(y != 0)  # zeros need no logarithm: 2x
            if 2 * len(some) < len(y):
                half[some] += x_log_ratio(y[some], difference[some], mu[some])
                return half
        return x_log_ratio(y, difference, mu) - difference
    ratio = y / mu
    if p == 2:
        return ratio - 1 - xp.log(ratio)
    if p == 3:
        return (ratio - 1) ** 2 / (2 * y)
    # With expm1 the two terms keep their digits as y nears mu, and as p nears 1 or 2.
    zero = y == 0
    log_ratio = xp.log(ratio + zero)
    first = ratio * xp.expm1((1 - p) * log_ratio) / (1 - p)
    return mu ** (2 - p) * (first + (xp.where(zero, 1.0, -xp.expm1((2 - p) * log_ratio))) / (2 - p))


class PowerVariance(Family):
    """V(mu) = mu^p."""

    var_power: float
    mu_range = (0.0, inf)
    reduces_bias = True

    @property
    def canonical(self) -> bool:  # type: ignore[override]
        return self.link.exponent == 1 - self.var_power

    @property
    def concave(self) -> bool:  # type: ignore[override]
        k, p = self.link.exponent, self.var_power
        return self.canonical or (k is not None and 1 - p <= k <= 2 - p and p > 0)

    @property
    def linear(self) -> bool:  # type: ignore[override]
        return self.var_power == 0 and self.canonical

    def variance(self, mu: Array) -> Array:
        return floats(mu) ** self.var_power

    def variance_slope(self, mu: Array) -> Array:
        p = self.var_power
        return p if p in (0, 1) else p * mu ** (p - 1)

    def dev_resids(self, y: Array, mu: Array, wt: Array = 1) -> Array:
        return 2 * floats(wt) * half_deviance(floats(y), floats(mu), self.var_power)

    def working(self, y: Array, eta: Array, information: Information) -> Working:
        if self.linear:
            residual = y - eta
            return Working(residual * residual, residual, namespace(eta).ones_like(eta))
        if self.link.exponent != 0:
            return super().working(y, eta, information)
        if (abs(eta) > FAR_ETA).any():
            return self._working_at_extremes(y, eta, information)
        # Under the log link the powers of mu are cancelled analytically, so they cannot overflow.
        xp, p = namespace(eta), self.var_power
        mu = xp.exp(eta)
        score, weight = y - mu, mu
        if p != 1:
            ratio = xp.exp((1 - p) * eta)
            score, weight = score * ratio, mu * ratio
            if information == "observed":
                weight += (p - 1) * score
        return Working(self.dev_resids(y, mu), score, weight)

    def _working_at_extremes(self, y: Array, eta: Array, information: Information) -> Working:
        """Where exp(eta) is out of range, integrate the score y mu^(1 - p) - mu^(2 - p) in eta."""
        xp, p = namespace(eta), self.var_power
        clipped = eta.clip(-FAR_ETA, FAR_ETA)

        def integral(k: float) -> Array:
            return xp.exp(k * clipped) * xp.expm1(k * (eta - clipped)) / k if k else eta - clipped

        def times_y(x: Array) -> Array:
            return xp.where(y == 0, 0.0, y * x)

        rest = integral(2 - p) - times_y(integral(1 - p))
        deviance = self.dev_resids(y, xp.exp(clipped)) + 2 * xp.where(eta == clipped, 0.0, rest)
        weight = xp.exp((2 - p) * eta)
        score = times_y(xp.exp((1 - p) * eta)) - weight
        return Working(
            deviance, score, weight + (p - 1) * score if information == "observed" else weight
        )


class gaussian(PowerVariance):
    """Normal errors of constant variance; the identity link by default.

    >>> gaussian().dev_resids([1, 4], [2, 2])
    array([1., 4.])
    """

    name = "gaussian"
    var_power, normal = 0.0, True
    mu_range = (-inf, inf)
    extra_parameters = 1

    def loglik(self, rows: Observations, dispersion: float) -> Array:
        deviance = self.dev_resids(rows.y, self.linkinv(rows.eta), rows.wt)
        spread = namespace(deviance).log(2 * pi * dispersion / rows.wt)
        return -0.5 * (spread + deviance / dispersion)

    def loglik_dispersion(self, deviance: float, nobs: float, total_weight: float) -> float:
        return deviance / nobs


class poisson(PowerVariance):
    """Counts, with variance mu; the log link by default.

    >>> poisson().variance([1, 4])
    array([1., 4.])
    """

    name = "poisson"
    var_power = 1.0
    default_link = "log"
    dispersion: float | None = 1.0
    discrete = "counts"

    def start(self, y: Array, wt: Array) -> Array:
        return y + 0.1

    def loglik(self, rows: Observations, dispersion: float) -> Array:
        xp, size = namespace(rows.y), 1.0 if rows.trials is None else rows.trials
        y = rows.y * size  # a rate, with its exposure as `trials`, is a count over that
        density = -by_table(stirling_rest, y) - 0.5 * size * self.deviance_at(rows.y, rows.eta)
        whole = abs(y - xp.round(y)) <= 1e-7 * (1 + y)  # a fraction has probability zero
        return xp.where(whole, rows.wt / size * density, -inf)


class gamma(PowerVariance):
    """Positive amounts, with variance mu^2; the inverse link by default.

    >>> gamma("log").link.name
    'log'
    """

    name = "gamma"
    var_power = 2.0
    default_link = "inverse"
    open_range = True
    extra_parameters = 1

    def loglik(self, rows: Observations, dispersion: float) -> Array:
        shape = 1 / dispersion
        constant = log(shape) - float(stirling_rest(floats(shape)))
        half_scaled = 0.5 * shape * self.deviance_at(rows.y, rows.eta)
        return rows.wt * (constant - namespace(half_scaled).log(rows.y) - half_scaled)


class inverse_gaussian(PowerVariance):
    """Positive, very skewed amounts, with variance mu^3; the link 1/mu^2 by default.

    >>> inverse_gaussian().variance([2])
    array([8.])
    """

    name = "inverse_gaussian"
    var_power = 3.0
    default_link = "1/mu^2"
    open_range = True
    extra_parameters = 1

    def loglik(self, rows: Observations, dispersion: float) -> Array:
        half_scaled = 0.5 * self.deviance_at(rows.y, rows.eta) / dispersion
        spread = log(2 * pi * dispersion) + 3 * namespace(half_scaled).log(rows.y)
        return -rows.wt * (0.5 * spread + half_scaled)
