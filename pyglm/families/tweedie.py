"""The Tweedie family."""

from math import inf
from numbers import Real
from typing import Any

from pyglm.arrays import Array, beside, namespace, to_host
from pyglm.errors import GLMError
from pyglm.families.family import Family, Observations
from pyglm.families.links import LinkLike
from pyglm.families.power_variance import PowerVariance, gamma, gaussian, inverse_gaussian, poisson
from pyglm.families.tweedie_density import log_density

_NAMED: dict[float, type[Family]] = {0: gaussian, 1: poisson, 2: gamma, 3: inverse_gaussian}


class tweedie(PowerVariance):
    """Variance mu^var_power; the log link by default.

    A power between 1 and 2 suits amounts with exact zeros, such as the cost of claims. The
    log-likelihood is that of `tweedie::AICtweedie`, at the dispersion deviance / sum(weights);
    powers 0, 1, 2 and 3 have those of the gaussian, Poisson, gamma and inverse Gaussian families.

    >>> tweedie(var_power=1.5).variance([4])
    array([8.])
    """

    name = "tweedie"
    default_link = "log"
    reduces_bias = False

    def __init__(self, var_power: float = 1.5, link: LinkLike | None = None) -> None:
        if not (isinstance(var_power, Real) and (var_power == 0 or 1 <= var_power < inf)):
            raise GLMError(f"var_power={var_power!r} must be 0, or a number of 1 or more.")
        super().__init__(link)
        self.var_power = float(var_power)
        self.open_range = var_power >= 2
        self.mu_range = (0.0, inf) if var_power else (-inf, inf)

    @property
    def extra_parameters(self) -> int:  # type: ignore[override]
        return int(self.var_power != 1)

    def named(self) -> Family | None:
        """The family with a name of its own that has this power, if one does."""
        family = _NAMED.get(self.var_power)
        return family(self.link) if family else None

    def loglik(self, rows: Observations, dispersion: float) -> Array:
        if named := self.named():
            return named.loglik(rows, dispersion)
        y, mu = to_host(rows.y), to_host(self.linkinv(rows.eta))
        density = beside(log_density(y, mu, dispersion, self.var_power), rows.y)
        if not mu.all():  # a mean that has underflowed
            zero = -self.deviance_at(rows.y, rows.eta) / (2 * dispersion)
            density = namespace(zero).where(rows.y == 0, zero, density)
        return rows.wt * density

    def loglik_dispersion(self, deviance: float, nobs: float, total_weight: float) -> float:
        if named := self.named():
            return named.loglik_dispersion(deviance, nobs, total_weight)
        return deviance / total_weight

    def parameters(self) -> dict[str, Any]:
        return {"var_power": self.var_power}
