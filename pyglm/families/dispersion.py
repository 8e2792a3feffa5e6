"""Ordinary families with a linear predictor for the dispersion (Smyth 1989), as in `glmmTMB`."""

from math import log, pi
from typing import Any

import numpy as np

from pyglm.arrays import Array, beside, namespace, special, to_host
from pyglm.errors import GLMError
from pyglm.families.count_densities import NegativeBinomialDensity
from pyglm.families.count_family import NEGLIGIBLE
from pyglm.families.family import Family, Working
from pyglm.families.log_gamma import stirling_error
from pyglm.families.mean_dispersion import MeanAndDispersion, log_scale
from pyglm.families.negative_binomial import negative_binomial
from pyglm.families.numerics import by_table, stirling_rest
from pyglm.families.power_variance import PowerVariance, gamma, gaussian, inverse_gaussian, poisson
from pyglm.families.tweedie import tweedie
from pyglm.families.tweedie_density import log_unit_density
from pyglm.optim.objective import Information

# What the predictor s is the log of, and the k for which the dispersion is exp(k s).
_SCALES: dict[type[Family], tuple[str, float]] = {
    gaussian: ("standard deviation", 2.0),
    gamma: ("shape", -1.0),
    inverse_gaussian: ("phi", 1.0),
    tweedie: ("phi", 1.0),
}


class ModelledDispersion(MeanAndDispersion):
    """`family` as `glm(..., dispersion=)` fits it. It goes by that family's name."""

    def __init__(self, family: Family) -> None:
        super().__init__(family.link)
        self.family, self.name = family, family.name
        self.mu_range, self.open_range = family.mu_range, family.open_range

    def parameters(self) -> dict[str, Any]:
        return {"family": self.family}

    def divergence(self, y: Array, count: int) -> Array:
        """A zero becomes certain as the mean falls to 0, or as the variance grows without bound."""
        xp = namespace(y)
        zero = (1 - xp.sign(y)) * (self.mu_range[0] == 0)
        return xp.stack([zero * self.mean_family.limits()[0], -zero if self.discrete else zero])

    def __repr__(self) -> str:
        return repr(self.family)


class _ExponentialDispersion(ModelledDispersion):
    """log f(y) = c(y, phi) - d(y, mu) / (2 phi), for a variance phi mu^p (Jorgensen 1987)."""

    mean_family: PowerVariance
    saturates = False

    def __init__(self, family: PowerVariance) -> None:
        super().__init__(family)
        self.mean_family, (self.scale, self.k) = family, _SCALES[type(family)]

    def dispersion_at(self, eta: Array) -> Array:
        """For the gamma, `glmmTMB` reports the coefficient of variation, 1 / sqrt(shape)."""
        return super().dispersion_at(-eta / 2 if self.k < 0 else eta)

    def further_start(self, deviance: float, mean: float, weight: float) -> float:
        return log(deviance) / self.k

    def _phi(self, eta: Array) -> Array:
        return namespace(eta).exp(self.k * log_scale(eta))

    def derivatives(self, y: Array, eta: Array, s: Array, information: Information) -> Working:
        k, precision = self.k, namespace(eta).exp(-self.k * s)
        deviance, score, weight = self.mean_family.working(y, eta, information and "observed")
        half, score = deviance * precision / 2, score * precision
        value, slope, curvature = normaliser(y, k * s, self.mean_family.var_power)
        weights = information and (weight * precision, k * score, k * k * (half - curvature))
        return Working(2 * (half - value), (score, k * (half + slope)), weights)

    def unit_deviance(self, y: Array, eta: Array) -> Array:
        return self.mean_family.deviance_at(y, eta[0]) / self._phi(eta)

    def variance_at(self, eta: Array) -> Array:
        return self._phi(eta) * self.mean_family.variance(self.mean(eta))

    def _distribution(self, eta: Array) -> Any:
        from pyglm.families.distributions import distribution_of  # which imports this package

        kind = distribution_of(self.family)
        assert kind is not None
        return kind(self.family, self.mean(eta)[0], 1 / self._phi(eta), 1.0)

    def draw(self, eta: Array, random: np.random.Generator) -> Array:
        return self._distribution(eta).draw(random, 1)[0]

    def tails(self, y: Array, eta: Array) -> tuple[Array, Array, Array]:
        return self._distribution(eta).tails(y)

    def quantile(self, p: float, eta: Array, se: Array) -> Array | None:
        if self.mean_family.var_power:
            return None
        return self.mean(eta)[0] + special(eta).ndtri(p) * np.sqrt(self._phi(eta) + se * se)


def normaliser(y: Array, log_phi: Array, p: float) -> tuple[Array, Array, Array]:
    """c(y, phi), the log density at mu = y, and its first two derivatives in log(phi)."""
    xp = namespace(y)
    if p in (0, 2, 3):
        value = -0.5 * (log(2 * pi) + (log_phi + p * xp.log(y) if p else log_phi))
        if p != 2:
            return value, -0.5, 0.0
        error = stirling_error(xp.exp(-log_phi))
        return value - error.value, error.first - 0.5, -error.first - error.second
    # The Tweedie's is a smooth function of log(phi y^(p - 2)): five-point differences.
    positive, h = to_host(y > 0), min(p - 1, 0.5) / 100
    log_y, found = np.log(to_host(y)[positive]), np.zeros((3, len(y)))
    log_xi = (np.broadcast_to(to_host(log_phi), len(y))[positive] + (p - 2) * log_y).clip(-600, 600)
    if positive.any():
        values = log_unit_density((log_xi + h * np.arange(-2, 3)[:, None]).ravel(), p)
        stencil = np.array([[0, 0, 12, 0, 0], [1, -8, 0, 8, -1], [-1, 16, -30, 16, -1]])
        found[:, positive] = stencil @ values.reshape(5, -1) / (12 * h ** np.arange(3)[:, None])
        found[0, positive] -= log_y
    value, slope, curvature = beside(found, y)
    return value, slope, curvature


class _NegativeBinomial(ModelledDispersion):
    discrete = "counts"
    scale = "theta"
    scale_limits = (
        "",
        "Theta is infinite: the counts are not overdispersed, and this is the Poisson fit.",
    )

    def __init__(self, family: Family) -> None:
        super().__init__(negative_binomial(link=family.link))
        self.mean_family = poisson(family.link)

    def further_start(self, deviance: float, mean: float, weight: float) -> float:
        return log((mean + 1e-3) / max(deviance - 1, 0.2))

    def _density(self, eta: Array, s: Array) -> NegativeBinomialDensity:
        log_mu = eta if self.link.exponent == 0 else namespace(eta).log(self.linkinv(eta) + 1e-300)
        return NegativeBinomialDensity(log_mu, s)

    def derivatives(self, y: Array, eta: Array, s: Array, information: Information) -> Working:
        density = self._density(eta, s)
        value, (score, further), rows = density.log_density(y, bool(information))
        weights = information and (rows[0][0], rows[0][1], rows[1][1])
        if self.link.exponent != 0:  # the chain rule, from log(mu)
            mu, mu_eta = self.link.mean(eta)
            slope = mu_eta / (mu + 1e-300)
            score = score * slope
            if weights:
                own = weights[0] * slope * slope - score * (self.link.curvature(eta) - slope)
                weights = own, weights[1] * slope, weights[2]
        return Working(-2 * value, (score, further), weights)

    def saturated(self, y: Array) -> Array:
        """The Poisson's, so that without overdispersion the deviance is the Poisson's too."""
        return -by_table(stirling_rest, y)

    def vanished(self, y: Array, eta: Array) -> Array:
        """Theta moves a row's log-likelihood by about y / theta."""
        xp, signs = namespace(eta), namespace(eta).zeros_like(eta)
        signs[1][xp.log1p(y) - eta[1] < NEGLIGIBLE] = 1.0
        return signs

    def variance_at(self, eta: Array) -> Array:
        return self._density(self._mean_eta(eta), eta[1]).variance[None]

    def draw(self, eta: Array, random: np.random.Generator) -> Array:
        return self._density(self._mean_eta(eta), eta[1]).draw(random)

    def tails(self, y: Array, eta: Array) -> tuple[Array, Array, Array]:
        density = self._density(self._mean_eta(eta), eta[1])
        below = np.where(y > 0, density.tails(np.maximum(y - 1, 0))[0], 0.0)
        at = np.exp(self.saturated(y) + density.log_density(y, False).value)
        return below, density.tails(y)[1], at


def can_model_dispersion(family: Family) -> bool:
    """Whether `glm(..., dispersion=)` applies to a family that has no such predictor itself."""
    if type(family) is negative_binomial:
        return family.estimated
    return type(family) in _SCALES and family.var_power != 1


def with_dispersion(family: Family, modelled: bool) -> Family:
    """The family with a linear predictor for its dispersion; or, undoing that, without one."""
    if isinstance(family, ModelledDispersion):
        return family if modelled else family.family
    if not (modelled and can_model_dispersion(family)):
        return family
    if isinstance(family, PowerVariance):
        return _ExponentialDispersion(family)
    return _NegativeBinomial(family)


def refuse_dispersion(family: Family) -> GLMError:
    """The error for `dispersion=` with a family that cannot take it."""
    if type(family) is negative_binomial:
        advice = "Leave theta= out, so that it can be estimated."
    elif family.discrete == "successes":
        advice = "Use beta_binomial() for successes among trials, or beta() for proportions."
    elif family.discrete == "counts" or family.var_power == 1:
        advice = "For overdispersed counts, use negative_binomial()."
    else:
        advice = (
            "Use gaussian(), gamma(), inverse_gaussian(), tweedie(), negative_binomial(), beta() "
            "or beta_binomial()."
        )
    return GLMError(
        f"dispersion= needs a likelihood with a dispersion to estimate, and {family!r} has none. "
        + advice
    )
