"""The distributions of a response that is a count, a rate or a proportion."""

import numpy as np

from pyglm.arrays import Array
from pyglm.errors import GLMError
from pyglm.families import Family
from pyglm.families.distributions.base import Distribution, Random, TailAreas


class Counts(Distribution):
    """The response is a count over the weight, which is its exposure or its trials."""

    def chance(self, k: Array) -> Array:
        raise NotImplementedError

    def fewer_than(self, k: Array, mu: Array, wt: Array) -> Array:
        raise NotImplementedError

    def more_than(self, k: Array, mu: Array, wt: Array) -> Array:
        raise NotImplementedError

    def tails(self, y: Array) -> TailAreas:
        """The tail away from the mean is the one that can be small. The other is what is left."""
        k = _whole_numbers(y * self.wt, f"counts of a {self.family.name} response")
        at, outer, low = self.chance(k), np.zeros(len(k)), y <= self.mu
        lower, upper = low & (k > 0), ~low & (k < self.family.mu_range[1] * self.wt)
        for rows, area in ((lower, self.fewer_than), (upper, self.more_than)):
            outer[rows] = area(k[rows], self.mu[rows], self.wt[rows])
        inner = np.maximum(1 - outer - at, 0.0)
        return TailAreas(np.where(low, outer, inner), np.where(low, inner, outer), at)


class Binomial(Counts):
    def __init__(self, family: Family, mu: Array, wt: Array, dispersion: float) -> None:
        self.binary = bool((wt == 1).all())
        trials = (
            wt
            if self.binary
            else _whole_numbers(wt, "weights of a binomial fit, which count its trials,")
        )
        super().__init__(family, mu, trials, dispersion)

    def tails(self, y: Array) -> TailAreas:
        if not (self.binary and (y == (event := y == 1)).all()):
            return super().tails(y)
        complement = 1 - self.mu
        return TailAreas(event * complement, ~event * self.mu, np.where(event, self.mu, complement))

    def chance(self, k: Array) -> Array:
        from scipy.special import betaln, xlog1py, xlogy

        n, mu = self.wt, self.mu
        return np.exp(xlogy(k, mu) + xlog1py(n - k, -mu) - betaln(k + 1, n - k + 1)) / (n + 1)

    def fewer_than(self, k: Array, mu: Array, wt: Array) -> Array:
        from scipy.special import betainc

        return betainc(wt - k + 1, k, 1 - mu)

    def more_than(self, k: Array, mu: Array, wt: Array) -> Array:
        from scipy.special import betainc

        return betainc(k + 1, wt - k, mu)

    def draw(self, random: Random, n: int) -> Array:
        mu, shape = self.mu, (n, len(self.mu))
        if not (self.binary and mu.all()):
            return random.binomial(self.wt.astype(np.int64), mu, shape) / self.wt
        # What NumPy would draw, from the same uniforms, without its setting up for each row.
        return (random.random(shape) > np.maximum(mu, 1 - mu)) ^ (mu > 0.5)


class Poisson(Counts):
    def chance(self, k: Array) -> Array:
        from scipy.special import gammaln, xlogy

        mean = self.mu * self.wt
        return np.exp(xlogy(k, mean) - mean - gammaln(k + 1))

    def fewer_than(self, k: Array, mu: Array, wt: Array) -> Array:
        from scipy.special import gammaincc

        return gammaincc(k, mu * wt)

    def more_than(self, k: Array, mu: Array, wt: Array) -> Array:
        from scipy.special import gammainc

        return gammainc(k + 1, mu * wt)

    def draw(self, random: Random, n: int) -> Array:
        return random.poisson(self.mu * self.wt, (n, len(self.mu))) / self.wt


class NegativeBinomial(Counts):
    def __init__(self, family: Family, mu: Array, wt: Array, dispersion: float) -> None:
        super().__init__(family, mu, wt, dispersion)
        self.theta = family.parameters()["theta"]

    def chance(self, k: Array) -> Array:
        from scipy.special import betaln, xlogy

        size, odds = self.theta * self.wt, self.mu / self.theta
        kernel = xlogy(k, odds) - (size + k) * np.log1p(odds)
        return np.exp(kernel - betaln(size, k + 1)) / (size + k)

    def fewer_than(self, k: Array, mu: Array, wt: Array) -> Array:
        from scipy.special import betainc

        return betainc(self.theta * wt, k, self.theta / (self.theta + mu))

    def more_than(self, k: Array, mu: Array, wt: Array) -> Array:
        from scipy.special import betainc

        return betainc(k + 1, self.theta * wt, mu / (self.theta + mu))

    def draw(self, random: Random, n: int) -> Array:
        size, scale = self.theta * self.wt, self.mu / self.theta
        return np.array([random.poisson(random.gamma(size, scale)) for _ in range(n)]) / self.wt


def is_whole(values: Array) -> Array:
    return abs(values - np.round(values)) <= 1e-7 * (1 + values)


def _whole_numbers(values: Array, what: str) -> Array:
    if not (whole := is_whole(values)).all():
        raise GLMError(
            f"The {what} must be whole numbers for it to have a distribution, but one is "
            f"{values[~whole][0]:.6g}. Pass the trials or the exposure as weights=, or round."
        )
    return np.round(values)
