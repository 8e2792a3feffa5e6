"""The distribution of each row's response under a fit: its tail areas, and draws from it."""

from typing import NamedTuple

import numpy as np

from pyglm.arrays import Array
from pyglm.errors import GLMError
from pyglm.families import Family, tweedie
from pyglm.families.tweedie_density import log_density
from pyglm.families.tweedie_tails import outer_tail

Random = np.random.Generator


class Tails(NamedTuple):
    """P(Y < y) and P(Y > y), each accurate where it is small, and P(Y = y)."""

    below: Array
    above: Array
    at: Array = 0.0


class Response:
    """A family's distribution at each row's mean and prior weight."""

    def __init__(self, family: Family, mu: Array, wt: Array, dispersion: float) -> None:
        self.family, self.mu, self.wt, self.phi = family, mu, wt, dispersion / wt

    def tails(self, y: Array) -> Tails:
        raise NotImplementedError

    def draw(self, random: Random) -> Array:
        raise NotImplementedError


class Normal(Response):
    def tails(self, y: Array) -> Tails:
        from scipy.special import ndtr

        z = (y - self.mu) / np.sqrt(self.phi)
        return Tails(ndtr(z), ndtr(-z))

    def draw(self, random: Random) -> Array:
        return random.normal(self.mu, np.sqrt(self.phi))


class Gamma(Response):
    def tails(self, y: Array) -> Tails:
        from scipy.special import gammainc, gammaincc

        shape, x = 1 / self.phi, y / (self.mu * self.phi)
        return Tails(gammainc(shape, x), gammaincc(shape, x))

    def draw(self, random: Random) -> Array:
        return random.gamma(1 / self.phi, self.mu * self.phi)


class InverseGaussian(Response):
    def tails(self, y: Array) -> Tails:
        from scipy.special import erfcx, ndtr

        scale = self.mu * np.sqrt(self.phi * y)
        z = (y - self.mu) / scale
        mirror = 0.5 * np.exp(-0.5 * z * z) * erfcx((y + self.mu) / scale * 0.5**0.5)
        return Tails(ndtr(z) + mirror, ndtr(-z) - mirror)

    def draw(self, random: Random) -> Array:
        return random.wald(self.mu, 1 / self.phi)


class Counts(Response):
    """The response is a count over `per`."""

    per: Array = 1.0

    def at_most(self, k: Array) -> Array:
        raise NotImplementedError

    def more_than(self, k: Array) -> Array:
        raise NotImplementedError

    def tails(self, y: Array) -> Tails:
        k = whole_numbers(y * self.per, f"counts of a {self.family.name} response")
        below = np.where(k > 0, self.at_most(np.maximum(k - 1, 0.0)), 0.0)
        above = self.more_than(k)
        at = 1 - below - above
        if (rare := at < 1e-6).any():  # as a difference of small numbers, on whichever side
            at_least = np.where(k > 0, self.more_than(np.maximum(k - 1, 0.0)), 1.0)
            at[rare] = np.where(below < above, self.at_most(k) - below, at_least - above)[rare]
        return Tails(below, above, at)


class Binomial(Counts):
    def __init__(self, family: Family, mu: Array, wt: Array, dispersion: float) -> None:
        super().__init__(family, mu, wt, dispersion)
        self.per = whole_numbers(wt, "weights of a binomial fit, which count its trials,")

    def at_most(self, k: Array) -> Array:
        from scipy.special import betainc

        return np.where(k < self.per, betainc(self.per - k, k + 1, 1 - self.mu), 1.0)

    def more_than(self, k: Array) -> Array:
        from scipy.special import betainc

        return np.where(k < self.per, betainc(k + 1, self.per - k, self.mu), 0.0)

    def draw(self, random: Random) -> Array:
        return random.binomial(self.per.astype(np.int64), self.mu) / self.per


class Poisson(Counts):
    """A rate: the weight is the exposure."""

    def __init__(self, family: Family, mu: Array, wt: Array, dispersion: float) -> None:
        super().__init__(family, mu, wt, dispersion)
        self.per = wt

    def at_most(self, k: Array) -> Array:
        from scipy.special import gammaincc

        return gammaincc(k + 1, self.mu * self.per)

    def more_than(self, k: Array) -> Array:
        from scipy.special import gammainc

        return gammainc(k + 1, self.mu * self.per)

    def draw(self, random: Random) -> Array:
        return random.poisson(self.mu * self.per) / self.per


class NegativeBinomial(Counts):
    def __init__(self, family: Family, mu: Array, wt: Array, dispersion: float) -> None:
        super().__init__(family, mu, wt, dispersion)
        self.per, self.theta = wt, family.parameters()["theta"]

    def at_most(self, k: Array) -> Array:
        from scipy.special import betainc

        return betainc(self.theta * self.per, k + 1, self.theta / (self.theta + self.mu))

    def more_than(self, k: Array) -> Array:
        from scipy.special import betainc

        return betainc(k + 1, self.theta * self.per, self.mu / (self.theta + self.mu))

    def draw(self, random: Random) -> Array:
        return random.poisson(random.gamma(self.theta * self.per, self.mu / self.theta)) / self.per


class Tweedie(Response):
    """Any power without a family of its own."""

    def __init__(self, family: Family, mu: Array, wt: Array, dispersion: float) -> None:
        super().__init__(family, mu, wt, dispersion)
        self.p = family.parameters()["var_power"]
        self.mu = np.maximum(mu, 1e-300)  # separation makes it zero
        self.xi = self.phi * self.mu ** (self.p - 2)  # the dispersion of y / mu

    def tails(self, y: Array) -> Tails:
        return _unit_tails(y / self.mu, self.xi, self.p)

    def draw(self, random: Random) -> Array:
        p, xi = self.p, self.xi
        if p > 2:
            return self.mu * _unit_quantile(random.standard_normal(len(xi)), xi, p)
        claims = random.poisson(1 / (xi * (2 - p)))
        return self.mu * random.gamma(claims * (2 - p) / (p - 1), xi * (p - 1))


def _unit_tails(y: Array, xi: Array, p: float) -> Tails:
    outer, at, zero = np.zeros(len(y)), np.zeros(len(y)), y == 0
    outer[~zero] = outer_tail(y[~zero], xi[~zero], p)
    at[zero] = np.exp(-1 / (xi[zero] * (2 - p)))
    inner = 1 - outer - at
    return Tails(np.where(y > 1, inner, outer), np.where(y > 1, outer, inner), at)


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


def normal_score(tails: Tails, share: Array) -> Array:
    """The normal quantile of P(Y < y) + share P(Y = y), from whichever tail is smaller."""
    from scipy.special import ndtri

    lower, upper = tails.below + share * tails.at, tails.above + (1 - share) * tails.at
    return np.where(lower < upper, 1, -1) * ndtri(np.maximum(np.minimum(lower, upper), 0.0))


def is_whole(values: Array) -> Array:
    return abs(values - np.round(values)) <= 1e-7 * (1 + values)


def whole_numbers(values: Array, what: str) -> Array:
    if not (whole := is_whole(values)).all():
        raise GLMError(
            f"The {what} must be whole numbers for it to have a distribution, but one is "
            f"{values[~whole][0]:.6g}. Pass the trials or the exposure as weights=, or round."
        )
    return np.round(values)


_ROOT_TWO_PI = (2 * np.pi) ** 0.5
_RESPONSES: dict[str, type[Response]] = {
    "gaussian": Normal,
    "binomial": Binomial,
    "poisson": Poisson,
    "gamma": Gamma,
    "inverse_gaussian": InverseGaussian,
    "negative_binomial": NegativeBinomial,
    "tweedie": Tweedie,
}


def distribution_of(family: Family) -> type[Response] | None:
    """None for a family that is known only by its variance."""
    if isinstance(family, tweedie):
        family = family.named() or family
    if getattr(family, "theta", None) == np.inf:
        return Poisson
    return _RESPONSES.get(family.name) if type(family).__module__.startswith("pyglm.") else None
