"""Links of the form eta = mu^k, with the log as k = 0."""

from math import inf, isfinite
from numbers import Real

from pyglm.arrays import Array, floats, namespace
from pyglm.errors import GLMError
from pyglm.families.link import Link, Tails


class Identity(Link):
    """eta = mu.

    >>> float(identity.linkinv(2))
    2.0
    """

    name = "identity"
    exponent = 1.0
    any_eta = log_concave = True

    def linkfun(self, mu: Array) -> Array:
        return floats(mu)

    def linkinv(self, eta: Array) -> Array:
        return floats(eta)

    def mu_eta(self, eta: Array) -> Array:
        return namespace(eta).ones_like(floats(eta))

    def curvature(self, eta: Array) -> Array:
        return 0.0


class Log(Link):
    """eta = log(mu): coefficients are log ratios.

    >>> float(log.linkinv(0))
    1.0
    """

    name = "log"
    exponent = 0.0
    mu_range = (0.0, inf)
    any_eta = log_concave = True

    def linkfun(self, mu: Array) -> Array:
        return namespace(mu).log(floats(mu))

    def linkinv(self, eta: Array) -> Array:
        return namespace(eta).exp(floats(eta))

    def mu_eta(self, eta: Array) -> Array:
        return self.linkinv(eta)

    def mean(self, eta: Array) -> tuple[Array, Array]:
        mu = self.linkinv(eta)
        return mu, mu

    def curvature(self, eta: Array) -> Array:
        return 1.0

    def tails(self, eta: Array) -> Tails:
        xp = namespace(eta)
        mu, complement = xp.exp(eta), -xp.expm1(eta)
        log_complement = xp.where(mu < 0.5, xp.log1p(-mu), xp.log(complement))
        return Tails(eta, log_complement, xp.ones_like(eta), mu / complement)


class Power(Link):
    """eta = mu^k, for positive means.

    >>> float(sqrt.linkinv(3)), float(inverse_squared.linkinv(4))
    (9.0, 0.5)
    """

    exponent: float
    mu_range = (0.0, inf)

    def __init__(self, exponent: float, name: str) -> None:
        self.exponent, self.name = exponent, name

    def linkfun(self, mu: Array) -> Array:
        return floats(mu) ** self.exponent

    def linkinv(self, eta: Array) -> Array:
        return floats(eta) ** (1 / self.exponent)

    def mu_eta(self, eta: Array) -> Array:
        return floats(eta) ** (1 / self.exponent - 1) / self.exponent

    def valideta(self, eta: Array) -> bool:
        return super().valideta(eta) and bool((floats(eta) > 0).all())

    def mean(self, eta: Array) -> tuple[Array, Array]:
        mu = self.linkinv(eta)
        return mu, mu / (self.exponent * eta)

    def curvature(self, eta: Array) -> Array:
        return (1 / self.exponent - 1) / eta


class Inverse(Power):
    """eta = 1 / mu, for means of either sign.

    >>> float(inverse.linkinv(4))
    0.25
    """

    mu_range = (-inf, inf)

    def valideta(self, eta: Array) -> bool:
        return super().valideta(abs(floats(eta)))


identity = Identity()
log = Log()
sqrt = Power(0.5, "sqrt")
inverse = Inverse(-1.0, "inverse")
inverse_squared = Power(-2.0, "1/mu^2")


def power(k: float = 1.0) -> Link:
    """The link eta = mu^k; the log link at k = 0.

    >>> power(1 / 3)
    <mu^0.333 link>
    """
    if not (isinstance(k, Real) and isfinite(k)):
        raise GLMError(f"power({k!r}): the exponent must be a finite number.")
    named: dict[float, Link] = {0: log, 1: identity}
    return named.get(k) or Power(float(k), f"mu^{round(k, 3):g}")
