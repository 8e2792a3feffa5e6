"""The base class of links."""

from math import inf
from typing import NamedTuple

import numpy as np

from pyglm.arrays import Array, floats, namespace
from pyglm.errors import GLMError
from pyglm.families.probing import check_elementwise, mean_limit
from pyglm.families.value import Value, is_users

_CLOSED_FORMS = ("mean", "curvature", "tails", "mu_range", "any_eta", "exponent", "log_concave")


class Tails(NamedTuple):
    """A probability and its complement on the log scale, where neither rounds to 0 or 1."""

    log_mu: Array
    log_complement: Array
    up: Array  # d log(mu) / d eta
    down: Array  # -d log(1 - mu) / d eta


class Link(Value):
    """A link function, eta = g(mu). A subclass gives `name`, `linkfun`, `linkinv` and `mu_eta`.

    >>> class Softplus(Link):
    ...     name = "softplus"
    ...     def linkfun(self, mu): return np.log(np.expm1(mu))
    ...     def linkinv(self, eta): return np.logaddexp(0, eta)
    ...     def mu_eta(self, eta): return 1 / (1 + np.exp(-eta))
    >>> glm("Visits ~ Age", ads, poisson(Softplus())).converged
    True
    """

    name: str = "custom"
    mu_range: tuple[float, float] = (-inf, inf)  # the means that `linkinv` can give
    any_eta: bool = False  # whether every eta is known to be valid
    exponent: float | None = None  # k where eta = mu^k, and 0 for the log
    log_concave: bool = False  # whether log(mu) and log(1 - mu) are known to be concave in eta
    _span: tuple[float, float] = (-inf, inf)  # of eta; beyond it `linkinv` may give NaN

    def __init_subclass__(cls) -> None:
        # A built-in link's closed forms would ignore what a user's subclass of it redefines.
        if is_users(cls) and "linkinv" in vars(cls):
            for base in (base for base in cls.__mro__ if not is_users(base)):
                for name in _CLOSED_FORMS:
                    if name in vars(base) and getattr(cls, name) is vars(base)[name]:
                        setattr(cls, name, vars(Link)[name])

    def _complete(self) -> None:
        check_elementwise(self, "linkinv")
        if not self.valideta(np.array([-30.0, 0.0, 30.0])):
            return
        left, right = (mean_limit(self.linkinv, self.mu_eta, sign) for sign in (-1, 1))
        if left and right and left[0] != right[0]:
            self._span = left[1], right[1]
            if self.mu_range == Link.mu_range:
                self.mu_range = min(left[0], right[0]), max(left[0], right[0])

    def safe(self, eta: Array) -> Array:
        """eta, clipped to the interval on which the link's formulas do not give NaN."""
        return eta if self._span == Link._span else namespace(floats(eta)).clip(eta, *self._span)

    def linkfun(self, mu: Array) -> Array:
        """The linear predictor of a mean."""
        raise GLMError(f"{type(self).__name__} must define linkfun(mu).")

    def linkinv(self, eta: Array) -> Array:
        """The mean of a linear predictor."""
        raise GLMError(f"{type(self).__name__} must define linkinv(eta).")

    def mu_eta(self, eta: Array) -> Array:
        """The derivative of the mean in the linear predictor."""
        raise GLMError(f"{type(self).__name__} must define mu_eta(eta).")

    def valideta(self, eta: Array) -> bool:
        """Whether every linear predictor has a mean."""
        eta = floats(eta)
        return bool(namespace(eta).isfinite(eta).all())

    def mean(self, eta: Array) -> tuple[Array, Array]:
        """mu and its derivative, from one evaluation where they share work."""
        eta = self.safe(eta)
        return self.linkinv(eta), self.mu_eta(eta)

    def curvature(self, eta: Array) -> Array:
        """mu'' / mu'. It affects only the Hessian, so a central difference is enough."""
        xp = namespace(eta)
        h = 1e-5 * (abs(eta) + 1e-3 * abs(eta).mean())
        above, below = self.mu_eta(eta + h), self.mu_eta(eta - h)
        ratio = (above - below) / (h * (above + below))
        return xp.where(xp.isfinite(ratio), ratio, 0.0)

    def tails(self, eta: Array) -> Tails:
        """The mean as a probability. Built-in links keep the far tails exact."""
        xp = namespace(eta)
        mu, mu_eta = self.mean(eta)
        mu = xp.clip(mu, 1e-300, 1 - 2**-53)
        return Tails(xp.log(mu), xp.log1p(-mu), mu_eta / mu, mu_eta / (1 - mu))

    def __call__(self, mu: Array) -> Array:
        return self.linkfun(mu)

    def __repr__(self) -> str:
        return f"<{self.name} link>"
