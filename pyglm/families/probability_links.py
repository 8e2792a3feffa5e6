"""Links whose inverse is a distribution function."""

from math import pi

import numpy as np

from pyglm.arrays import Array, floats, namespace, special
from pyglm.families.link import Link, Tails

_LOG_ROOT_TWO_PI = 0.9189385332046728
_LARGEST_EXPONENT = 700.0


class _Distribution(Link):
    mu_range = (0.0, 1.0)
    any_eta = log_concave = True


class _Symmetric(_Distribution):
    """A distribution with F(-x) = 1 - F(x): only its smaller tail need be computed with care."""

    def lower_tail(self, x: Array) -> tuple[Array, Array]:
        """log F(x) and f(x) / F(x), for x <= 0."""
        raise NotImplementedError

    def tails(self, eta: Array) -> Tails:
        xp = namespace(eta)
        log_small, ratio_small = self.lower_tail(-abs(eta))
        small = xp.exp(log_small)
        log_large, ratio_large = xp.log1p(-small), ratio_small * small / (1 - small)
        low = eta < 0
        return Tails(
            xp.where(low, log_small, log_large),
            xp.where(low, log_large, log_small),
            xp.where(low, ratio_small, ratio_large),
            xp.where(low, ratio_large, ratio_small),
        )


class Logit(_Distribution):
    """eta = log(mu / (1 - mu)): coefficients are log odds ratios.

    >>> float(logit.linkinv(0))
    0.5
    """

    name = "logit"

    def linkfun(self, mu: Array) -> Array:
        mu = floats(mu)
        return namespace(mu).log(mu / (1 - mu))

    def linkinv(self, eta: Array) -> Array:
        with np.errstate(over="ignore"):  # to a probability of exactly 0
            return 1 / (1 + namespace(eta).exp(-floats(eta)))

    def mu_eta(self, eta: Array) -> Array:
        odds = namespace(eta).exp(-abs(floats(eta)))
        return odds / (1 + odds) ** 2

    def curvature(self, eta: Array) -> Array:
        return 2 / (1 + namespace(eta).exp(eta.clip(None, 700.0))) - 1  # 1 - 2 mu

    def tails(self, eta: Array) -> Tails:
        xp = namespace(eta)
        below, above = eta.clip(None, 0.0), (-eta).clip(None, 0.0)
        odds = xp.exp(below + above)  # of the less likely outcome
        excess, larger = xp.log1p(odds), 1 / (1 + odds)
        low = xp.astype(eta < 0, eta.dtype)  # as `where` is slow on signs that vary at random
        up, down = xp.maximum(odds, low), xp.maximum(odds, 1 - low)
        return Tails(below - excess, above - excess, up * larger, down * larger)


class Probit(_Symmetric):
    """eta is the standard normal quantile of mu.

    >>> round(float(probit(0.975)), 2)
    1.96
    """

    name = "probit"

    def linkfun(self, mu: Array) -> Array:
        return special(mu).ndtri(floats(mu))

    def linkinv(self, eta: Array) -> Array:
        return special(eta).ndtr(floats(eta))

    def mu_eta(self, eta: Array) -> Array:
        return namespace(eta).exp(-0.5 * floats(eta) ** 2 - _LOG_ROOT_TWO_PI)

    def curvature(self, eta: Array) -> Array:
        return -eta

    def lower_tail(self, x: Array) -> tuple[Array, Array]:
        xp, functions = namespace(x), special(x)
        small = 0.5 * functions.erfc(x * -(0.5**0.5)) + 1e-300
        log_small, ratio_small = xp.log(small), self.mu_eta(x) / small
        far = x < -30  # where the tail nears underflow; the scaled form is three times slower
        if far.any():
            scaled = functions.erfcx(x[far] * -(0.5**0.5))
            log_small[far] = xp.log(0.5 * scaled) - 0.5 * x[far] ** 2
            ratio_small[far] = (2 / pi) ** 0.5 / scaled
        return log_small, ratio_small


class Cauchit(_Symmetric):
    """eta is the Cauchy quantile of mu, whose heavy tails resist outliers.

    >>> float(cauchit.linkinv(1))
    0.75
    """

    name = "cauchit"
    log_concave = False

    def linkfun(self, mu: Array) -> Array:
        xp, mu = namespace(mu), floats(mu)
        return xp.sin(pi * (mu - 0.5)) / xp.sin(pi * xp.minimum(mu, 1 - mu))

    def linkinv(self, eta: Array) -> Array:
        xp, eta = namespace(eta), floats(eta)
        return xp.atan2(xp.ones_like(eta), -eta) / pi

    def mu_eta(self, eta: Array) -> Array:
        return 1 / (pi * (1 + floats(eta) ** 2))

    def curvature(self, eta: Array) -> Array:
        return -2 * eta / (1 + eta * eta)

    def lower_tail(self, x: Array) -> tuple[Array, Array]:
        small = self.linkinv(x)
        return namespace(x).log(small), self.mu_eta(x) / small


def _hazard(eta: Array) -> Array:
    xp = namespace(eta)
    return xp.exp(xp.clip(floats(eta), None, _LARGEST_EXPONENT))


class Cloglog(_Distribution):
    """eta = log(-log(1 - mu)): coefficients are log hazard ratios.

    >>> round(float(cloglog.linkinv(0)), 4)
    0.6321
    """

    name = "cloglog"

    def linkfun(self, mu: Array) -> Array:
        xp = namespace(mu)
        return xp.log(-xp.log1p(-floats(mu)))

    def linkinv(self, eta: Array) -> Array:
        return -namespace(eta).expm1(-_hazard(eta))

    def mu_eta(self, eta: Array) -> Array:
        hazard = _hazard(eta)
        return hazard * namespace(eta).exp(-hazard)

    def curvature(self, eta: Array) -> Array:
        return 1 - _hazard(eta)

    def tails(self, eta: Array) -> Tails:
        xp = namespace(eta)
        hazard = _hazard(eta)
        floored = hazard + 1e-300
        mu, survival = -xp.expm1(-floored), xp.exp(-hazard)
        ratio = floored / mu
        log_mu = xp.where(eta < 0, eta - xp.log(ratio), xp.log1p(-survival * (eta >= 0)))
        return Tails(log_mu, -hazard, ratio * survival, hazard)


class Loglog(_Distribution):
    """eta = -log(-log(mu)), the mirror image of `cloglog`.

    >>> round(float(loglog.linkinv(0)), 4)
    0.3679
    """

    name = "loglog"

    def linkfun(self, mu: Array) -> Array:
        xp = namespace(mu)
        return -xp.log(-xp.log(floats(mu)))

    def linkinv(self, eta: Array) -> Array:
        return namespace(eta).exp(-_hazard(-floats(eta)))

    def mu_eta(self, eta: Array) -> Array:
        return cloglog.mu_eta(-floats(eta))

    def curvature(self, eta: Array) -> Array:
        return -cloglog.curvature(-eta)

    def tails(self, eta: Array) -> Tails:
        mirror = cloglog.tails(-eta)
        return Tails(mirror.log_complement, mirror.log_mu, mirror.down, mirror.up)


logit = Logit()
probit = Probit()
cauchit = Cauchit()
cloglog = Cloglog()
loglog = Loglog()
