"""The distributions inside zero-inflated, hurdle and truncated families, with their derivatives.

Each is built from a block's linear predictors: that of its mean and, if it is estimated, the log of
its theta or shape. A binomial's response and mean are proportions of its trials.
"""

from functools import cached_property
from math import exp, log, pi
from typing import NamedTuple

import numpy as np

from pyglm.arrays import Array, namespace, special
from pyglm.families.binomial import binomial
from pyglm.families.link import Link
from pyglm.families.log_gamma import Derivatives, log_of_ratio, rising, stirling_error
from pyglm.families.numerics import by_table, stirling_rest, x_log_ratio
from pyglm.families.power_variance import half_deviance

Random = np.random.Generator

_LARGEST_LOG = 150.0  # of a mean or a theta, so that products of four stay finite
_LARGEST_DRAW = 1e18  # the largest mean that NumPy draws Poisson counts for
# Truncated counts may be fitted best as mu and theta near 0 together, which no table of infinite
# predictors can express. Subtracting this / theta from each row's log-likelihood stops that at a
# theta near 1e-8, where the log-likelihood is within about that share of its limit.
_BARRIER = 1e-16
_FIXED_POINT_STEPS = 16  # each gains a factor of 6 or more in the log-likelihood


class LogDensity(NamedTuple):
    """A log probability, with its gradient and minus its Hessian in the linear predictors."""

    value: Array
    score: list[Array]
    information: list[list[Array]]  # empty unless it was asked for


def _exp(eta: Array) -> Array:
    return namespace(eta).exp(eta.clip(-_LARGEST_LOG, _LARGEST_LOG))


class Density:
    """The distribution of each row."""

    mean: Array
    trials: Array = 1.0

    def log_density(self, y: Array, information: bool) -> LogDensity:
        """Less `saturated`, which is free of the parameters."""
        raise NotImplementedError

    @property
    def variance(self) -> Array:
        raise NotImplementedError

    def mean_slopes(self) -> list[Array]:
        """The derivatives of log(mean) in the linear predictors."""
        raise NotImplementedError

    def tails(self, y: Array) -> tuple[Array, Array]:
        """P(Y <= y) and P(Y > y)."""
        raise NotImplementedError

    def probability(self, y: Array) -> Array:
        """P(Y = y)."""
        return np.exp(self.log_density(y, False).value + self.saturated(y))

    def areas(self, y: Array) -> tuple[Array, Array, Array]:
        """P(Y < y), P(Y > y) and P(Y = y)."""
        below = self.tails((y - 1 / self.trials).clip(0))[0] * (y > 0)
        return below, self.tails(y)[1], self.probability(y)

    def draw(self, random: Random) -> Array:
        raise NotImplementedError

    def saturated(self, y: Array) -> Array:
        """The greatest log-likelihood that each response can have."""
        raise NotImplementedError


class CountDensity(Density):
    """A distribution on 0, 1, 2 and so on."""

    def log_zero(self, information: bool) -> LogDensity:
        """log P(Y = 0), with all its digits where that is nearly 0."""
        raise NotImplementedError

    def draw_positive(self, rest: Array, random: Random) -> Array:
        """A count given that its first event left this share of the exposure, or of the trials."""
        raise NotImplementedError

    def saturated(self, y: Array) -> Array:
        return -by_table(stirling_rest, y)

    def truncation_gain(self, y: Array) -> Array:
        """What truncation adds to `saturated`: here the Poisson's, which bounds any mixture's."""
        return by_table(_poisson_truncation_gain, y)


def _poisson_truncation_gain(y: Array) -> Array:
    """At the mu for which mu / (1 - exp(-mu)) = y, by fixed-point iteration."""
    xp = namespace(y)
    mu = k = y.clip(2.0, None)
    for _ in range(_FIXED_POINT_STEPS):
        mu = -k * xp.expm1(-mu)
    return xp.where(y > 1, -half_deviance(k, mu, 1) - xp.log1p(-xp.exp(-mu)), y)


class PoissonDensity(CountDensity):
    def __init__(self, eta: Array) -> None:
        self.mean = _exp(eta)

    def log_density(self, y: Array, information: bool) -> LogDensity:
        return LogDensity(-half_deviance(y, self.mean, 1), [y - self.mean], [[self.mean]])

    def log_zero(self, information: bool) -> LogDensity:
        return LogDensity(-self.mean, [-self.mean], [[self.mean]])

    @property
    def variance(self) -> Array:
        return self.mean

    def mean_slopes(self) -> list[Array]:
        return [namespace(self.mean).ones_like(self.mean)]

    def tails(self, y: Array) -> tuple[Array, Array]:
        return special(y).gammaincc(y + 1, self.mean), special(y).gammainc(y + 1, self.mean)

    def draw(self, random: Random) -> Array:
        return _poisson_draw(self.mean, random)

    def draw_positive(self, rest: Array, random: Random) -> Array:
        return 1 + _poisson_draw(self.mean * rest, random)


def _poisson_draw(mean: Array, random: Random) -> Array:
    return random.poisson(mean.clip(0, _LARGEST_DRAW))


class _WithDispersion(Density):
    """A distribution with a log link and a second parameter, theta, whose log is given."""

    def __init__(self, eta: Array, log_theta: Array | float) -> None:
        self.mean = _exp(eta)
        self.estimated = not isinstance(log_theta, float)
        if isinstance(log_theta, float) or (len(eta) and (log_theta == log_theta[0]).all()):
            one = float(log_theta if isinstance(log_theta, float) else log_theta[0])
            self.theta: Array = exp(min(max(one, -_LARGEST_LOG), _LARGEST_LOG))
        else:
            self.theta = _exp(log_theta)

    @property
    def _thetas(self) -> Array:
        """Theta as an array: of one value, if it is the same in every row."""
        return self.theta + 0 * self.mean[:1]

    def _by_log_theta(
        self, own: LogDensity, first: Array, cross: Array | None, second: Array | None
    ) -> LogDensity:
        """Add d/dt, -d2/(dt d eta) and -theta^2 d2/dtheta2, where t = log(theta)."""
        score = [*own.score, first]
        if cross is None or second is None:
            return LogDensity(own.value, score, [])
        rows = [[own.information[0][0], cross], [cross, second - first]]
        return LogDensity(own.value, score, rows)

    def mean_slopes(self) -> list[Array]:
        ones = namespace(self.mean).ones_like(self.mean)
        return [ones, 0 * ones][: 1 + self.estimated]


class NegativeBinomialDensity(_WithDispersion, CountDensity):
    def _rising(self, y: Array) -> Derivatives:
        """`rising(theta, y)`, once for each count if theta is constant."""
        thetas = self._thetas
        if len(thetas) > 1 or namespace(y) is not np:
            return rising(thetas, y)
        return Derivatives(*by_table(lambda k: np.array(rising(thetas, k)), y))

    def log_density(self, y: Array, information: bool) -> LogDensity:
        mu, theta = self.mean, self.theta
        total, more = mu + theta, y + theta
        change, scale, share = (y - mu) / total, more / total, mu / total
        log_scale = log_of_ratio(scale, change)
        score = theta * change
        value = theta * log_scale - x_log_ratio(y, score, mu * scale)
        value += (gammas := self._rising(y)).value
        own = LogDensity(value, [score], [[theta * share * scale]] if information else [])
        if not self.estimated:
            return own
        first = gammas.first + theta * (log_scale - change)
        if not information:
            return self._by_log_theta(own, first, None, None)
        second = -gammas.second - score * score / more
        return self._by_log_theta(own, first, -score * share, second)

    def log_zero(self, information: bool) -> LogDensity:
        mu, theta = self.mean, self.theta
        value, share = -theta * namespace(mu).log1p(mu / theta), mu / (mu + theta)
        slope = theta * share
        own = LogDensity(value, [-slope], [[slope * theta / (mu + theta)]])
        if not self.estimated:
            return own
        return self._by_log_theta(own, value + slope, slope * share, -slope * share)

    @property
    def variance(self) -> Array:
        return self.mean * (1 + self.mean / self.theta)

    def tails(self, y: Array) -> tuple[Array, Array]:
        from scipy.special import betainc

        mu = self.mean
        theta = np.minimum(self.theta, 1e10 * (1 + mu))  # beyond which it is the Poisson
        odds = mu / theta
        low, high = betainc(theta, y + 1, 1 / (1 + odds)), betainc(y + 1, theta, odds / (1 + odds))
        # Each is accurate only while its last argument is not near 1.
        return np.where(odds > 1e-4, low, 1 - high), np.where(odds < 1e4, high, 1 - low)

    def _draw(self, rest: Array, random: Random) -> Array:
        theta = self.theta * np.ones(len(self.mean))
        return _poisson_draw(random.gamma(theta * rest) * self.mean / theta, random)

    def draw(self, random: Random) -> Array:
        return self._draw(1.0, random)

    def draw_positive(self, rest: Array, random: Random) -> Array:
        """It is a Poisson sum of logarithmic counts (Quenouille 1949)."""
        share = (self.mean / (self.mean + self.theta)).clip(1e-300, 1 - 1e-15)
        return random.logseries(share) + self._draw(rest, random)


class BinomialDensity(CountDensity):
    def __init__(self, eta: Array, link: Link, trials: Array) -> None:
        self.eta, self.link, self.trials = eta.clip(-_LARGEST_LOG, _LARGEST_LOG), link, trials
        self.mean = link.linkinv(self.eta)

    def log_density(self, y: Array, information: bool) -> LogDensity:
        deviance, score, weight = binomial(self.link).working(y, self.eta, "observed")
        return LogDensity(
            -0.5 * self.trials * deviance, [self.trials * score], [[self.trials * weight]]
        )

    def log_zero(self, information: bool) -> LogDensity:
        tails, n = self.link.tails(self.eta), self.trials
        weight = n * tails.down * (tails.down + self.link.curvature(self.eta))
        return LogDensity(n * tails.log_complement, [-n * tails.down], [[weight]])

    @property
    def variance(self) -> Array:
        return self.mean * (1 - self.mean) / self.trials

    def mean_slopes(self) -> list[Array]:
        return [self.link.tails(self.eta).up]

    def tails(self, y: Array) -> tuple[Array, Array]:
        from scipy.special import betainc

        k, n = np.round(y * self.trials), self.trials
        below = np.where(k < n, betainc(n - k, k + 1, 1 - self.mean), 1.0)
        return below, np.where(k < n, betainc(k + 1, n - k, self.mean), 0.0)

    def probability(self, y: Array) -> Array:
        return super().probability(y.clip(0, 1)) * (y <= 1)

    def _draw(self, trials: Array, random: Random) -> Array:
        return random.binomial(trials.astype(np.int64), self.mean)

    def draw(self, random: Random) -> Array:
        return self._draw(np.round(self.trials), random) / self.trials

    def draw_positive(self, rest: Array, random: Random) -> Array:
        left = np.floor(self.trials * rest).clip(0, self.trials - 1)
        return (1 + self._draw(left, random)) / self.trials

    def saturated(self, y: Array) -> Array:
        n = self.trials
        k = namespace(y).round(y * n)
        return by_table(stirling_rest, n) - sum(by_table(stirling_rest, x) for x in (k, n - k))

    def truncation_gain(self, y: Array) -> Array:
        """At the p for which p / (1 - (1 - p)^n) = y. One success is certain as p nears 0."""
        xp, n = namespace(y), self.trials
        inner = (y * n > 1.5) & (y < 1)
        p = share = xp.where(inner, y, 0.5)
        for _ in range(_FIXED_POINT_STEPS):
            positive = -xp.expm1(n * xp.log1p(-p))
            p = share * positive
        gain = -0.5 * n * binomial().dev_resids(share, p) - xp.log(-xp.expm1(n * xp.log1p(-p)))
        return xp.where(inner, gain, -self.saturated(y))


class GammaDensity(_WithDispersion):
    """Its theta is the shape, and its variance mu^2 / theta."""

    def log_density(self, y: Array, information: bool) -> LogDensity:
        xp, shape, ratio = namespace(y), self.theta, y / self.mean
        half, score = shape * half_deviance(y, self.mean, 2), shape * (ratio - 1)
        error = stirling_error(self._thetas)
        value = (xp.log(self._thetas) - log(2 * pi)) / 2 - error.value - half - xp.log(y)
        own = LogDensity(value, [score], [[shape * ratio]])
        return self._by_log_theta(own, 0.5 - error.first - half, -score, 0.5 + error.second)

    @property
    def variance(self) -> Array:
        return self.mean * self.mean / self.theta

    def areas(self, y: Array) -> tuple[Array, Array, Array]:
        x = self.theta * y / self.mean
        return special(y).gammainc(self.theta, x), special(y).gammaincc(self.theta, x), 0 * x

    def draw(self, random: Random) -> Array:
        return random.gamma(self.theta, self.mean / self.theta)

    def saturated(self, y: Array) -> Array:
        """There is no greatest, so the deviance is -2 times the log-likelihood."""
        return 0 * y


class Truncated(Density):
    """Counts given that they are positive: f(y) / (1 - f(0))."""

    def __init__(self, counts: CountDensity) -> None:
        self.counts, self.trials = counts, counts.trials

    @cached_property
    def zero(self) -> LogDensity:
        return self.counts.log_zero(True)

    @cached_property
    def positive(self) -> Array:
        """1 - f(0)."""
        return -namespace(self.zero.value).expm1(self.zero.value - 1e-300)

    @cached_property
    def positive_slopes(self) -> list[Array]:
        """The derivatives of log(1 - f(0))."""
        return [-self._odds * slope for slope in self.zero.score]

    @cached_property
    def _odds(self) -> Array:
        return namespace(self.positive).exp(self.zero.value) / self.positive

    @cached_property
    def mean(self) -> Array:
        return self.counts.mean / self.positive

    def log_density(self, y: Array, information: bool) -> LogDensity:
        whole, zero, slopes = (
            self.counts.log_density(y, information),
            self.zero,
            self.positive_slopes,
        )
        value = whole.value - namespace(y).log(self.positive) - self.counts.truncation_gain(y)
        score = [a - b for a, b in zip(whole.score, slopes, strict=True)]
        parts = range(len(score) * information)
        rows = [
            [
                whole.information[j][k]
                + self._odds * zero.information[j][k]
                + slopes[j] * (zero.score[k] / self.positive)
                for k in parts
            ]
            for j in parts
        ]
        if isinstance(counts := self.counts, NegativeBinomialDensity) and counts.estimated:
            barrier = _BARRIER / counts.theta
            value, score[1] = value - barrier, score[1] + barrier
            if information:
                rows[1][1] += barrier
        return LogDensity(value, score, rows)

    @property
    def variance(self) -> Array:
        spread = self.counts.variance / self.positive - self.mean**2 * (1 - self.positive)
        return spread.clip(0.0, None)

    def mean_slopes(self) -> list[Array]:
        pairs = zip(self.counts.mean_slopes(), self.positive_slopes, strict=True)
        return [a - b for a, b in pairs]

    def tails(self, y: Array) -> tuple[Array, Array]:
        (below, above), zero = self.counts.tails(y), np.exp(self.zero.value)
        above = np.where(y > 0, above / self.positive, 1.0).clip(0, 1)
        below = np.where(zero < 0.5, (below - zero) / self.positive, 1 - above)
        return below.clip(0, 1) * (y > 0), above

    def probability(self, y: Array) -> Array:
        return self.counts.probability(y) / self.positive * (y > 0)

    def draw(self, random: Random) -> Array:
        """The time of the first event is a truncated exponential. The rest follow as usual."""
        first = np.log1p(-random.random(len(self.positive)) * self.positive)
        return self.counts.draw_positive((1 - first / (self.zero.value - 1e-300)).clip(0), random)

    def saturated(self, y: Array) -> Array:
        return self.counts.saturated(y) + self.counts.truncation_gain(y)
