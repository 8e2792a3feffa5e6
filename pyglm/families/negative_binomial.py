"""The negative binomial family."""

from collections.abc import Callable
from math import inf
from numbers import Real
from typing import Any

from pyglm.arrays import Array, floats, namespace, special
from pyglm.errors import GLMError
from pyglm.families.family import Family, Information, Observations, Working
from pyglm.families.links import LinkLike
from pyglm.families.numerics import FAR_ETA, by_table, stirling_rest, x_log_ratio
from pyglm.families.power_variance import half_deviance


class negative_binomial(Family):
    """Overdispersed counts, with variance mu + mu^2 / theta; the log link by default.

    With `theta=None` it is estimated, as by `MASS::glm.nb`, and the dispersion is 1. With theta
    given the dispersion is estimated, as by R's `glm(family = negative.binomial(theta))`.

    >>> negative_binomial(theta=2).variance([2])
    array([4.])
    """

    name = "negative_binomial"
    default_link = "log"
    mu_range = (0.0, inf)
    discrete = "counts"
    parameter_name, parameter_grid = "theta", (inf, 100, 30, 10, 3, 1, 0.3, 0.1)

    def __init__(
        self, theta: float | None = None, link: LinkLike | None = None, *, estimated: bool = False
    ) -> None:
        if theta is not None and not (isinstance(theta, Real) and theta > 0):
            raise GLMError(f"theta={theta!r} must be a positive number, or None to estimate it.")
        super().__init__(link)
        self.theta = None if theta is None else float(theta)
        self.estimated = estimated or theta is None
        self.dispersion = 1.0 if self.estimated else None
        self.extra_parameters = int(self.estimated)

    @property
    def concave(self) -> bool:  # type: ignore[override]
        return self.link.exponent == 0

    def at(self, theta: float) -> "negative_binomial":
        """This family with an estimate of theta."""
        return type(self)(theta, self.link, estimated=True)

    def _theta(self) -> float:
        if self.theta is None:
            raise GLMError("theta is not estimated yet. Use fit.family, or pass theta=.")
        return self.theta

    def variance(self, mu: Array) -> Array:
        mu = floats(mu)
        return mu * (1 + mu / self._theta())

    def variance_slope(self, mu: Array) -> Array:
        return 1 + mu * (2 / self._theta())

    def dev_resids(self, y: Array, mu: Array, wt: Array = 1) -> Array:
        y, mu, theta = floats(y), floats(mu), self._theta()
        if theta == inf:
            return 2 * floats(wt) * half_deviance(y, mu, 1)
        # The binomial deviance of y successes in y + theta trials, whose two logs stay small.
        total = mu + theta
        difference, scale = (y - mu) / total * theta, (y + theta) / total
        half = x_log_ratio(y, difference, mu * scale) + _theta_log_ratio(theta, difference, scale)
        return 2 * floats(wt) * half

    def start(self, y: Array, wt: Array) -> Array:
        return y + (y == 0) / 6

    def working(self, y: Array, eta: Array, information: Information) -> Working:
        if self.link.exponent != 0:
            return super().working(y, eta, information)
        if (abs(eta) > FAR_ETA).any():
            return self._working_at_extremes(y, eta, information)
        alpha = 1 / self._theta()
        mu = self.linkinv(eta)
        ratio = 1 / (1 + alpha * mu)
        weight = mu * ratio
        if information == "observed":
            weight *= (1 + alpha * y) * ratio
        return Working(self.dev_resids(y, mu), (y - mu) * ratio, weight)

    def _working_at_extremes(self, y: Array, eta: Array, information: Information) -> Working:
        """Where exp(eta) would overflow or underflow, extend the deviance linearly in eta."""
        xp, clipped = namespace(eta), eta.clip(-FAR_ETA, FAR_ETA)
        deviance, score, weight = self.working(y, clipped, information)
        decay = xp.exp((eta - clipped).clip(None, 0.0))  # a zero's deviance and score decay as mu
        deviance = xp.where(
            (y == 0) & (eta < 0), deviance * decay, deviance - 2 * score * (eta - clipped)
        )
        return Working(deviance, xp.where(y == 0, score * decay, score), weight * decay)

    def loglik(self, rows: Observations, dispersion: float) -> Array:
        theta, xp = self._theta(), namespace(rows.y)

        def saturated(y: Array) -> Array:
            if theta == inf:
                return -stirling_rest(y)
            log_choose = (
                stirling_rest(y + theta) - float(stirling_rest(floats(theta))) - stirling_rest(y)
            )
            return log_choose - xp.log1p(y / theta)

        deviance = self.deviance_at(rows.y, rows.eta)
        return rows.wt * (by_table(saturated, rows.y) - 0.5 * deviance)

    def theta_derivatives(self, y: Array, mu: Array) -> tuple[Array, Array]:
        """Each row's first and second derivative of the log-likelihood in theta."""
        theta, xp = self._theta(), namespace(y)
        difference = (y - mu) / (mu + theta)
        log_scale = xp.where(
            difference > -0.5, xp.log1p(difference), xp.log((y + theta) / (mu + theta))
        )

        def increment(function: Callable[[Array], Array]) -> Array:
            return by_table(lambda y: function(y + theta), y) - float(function(floats(theta)))

        first, second = increment(_digamma_remainder), increment(_trigamma_remainder)
        return first + (log_scale - difference), second + difference * difference / (y + theta)

    def parameter_derivatives(self, y: Array, eta: Array) -> tuple[Array, Array]:
        # Where a log link overflows, the first derivative is linear in eta with slope -1.
        beyond = namespace(eta).clip(eta - FAR_ETA, 0.0, None) if self.link.exponent == 0 else 0.0
        first, second = self.theta_derivatives(y, self.linkinv(eta - beyond))
        return first - beyond, second

    def parameter_moments(self, y: Array, eta: Array) -> tuple[Array, Array]:
        mu = self.linkinv(eta)
        return (y - mu) ** 2 - y, mu * mu

    @property
    def title(self) -> str:
        return f"Negative Binomial({round(self._theta(), 4):.7g})".replace("inf", "Inf")

    def parameters(self) -> dict[str, Any]:
        known = self.estimated and self.theta is not None
        return {"theta": self.theta, **({"estimated": True} if known else {})}


def _theta_log_ratio(theta: float, difference: Array, scale: Array) -> Array:
    """-theta log(scale), where scale = 1 + difference / theta."""
    xp = namespace(difference)
    if scale.min() > 1e-3:
        return -theta * xp.log1p(difference / theta)
    clipped = xp.log1p(xp.clip(difference / theta, -0.5, None))
    return -theta * xp.where(scale > 0.5, clipped, xp.log(scale))


def _digamma_remainder(x: Array) -> Array:
    """digamma(x) - log(x), by its series where the two nearly cancel."""
    xp, r = namespace(x), 1 / x**2
    series = -0.5 / x - r * (1 / 12 - r * (1 / 120 - r * (1 / 252 - r / 240)))
    return xp.where(x < 30, special(x).digamma(x) - xp.log(x), series)


def _trigamma_remainder(x: Array) -> Array:
    """trigamma(x) - 1 / x, likewise."""
    r = 1 / x**2
    series = r * (0.5 + (1 / 6 - r * (1 / 30 - r * (1 / 42 - r / 30))) / x)
    return namespace(x).where(x < 30, special(x).zeta(2.0, x) - 1 / x, series)
