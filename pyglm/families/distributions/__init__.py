"""The distribution of each family's response, for simulation and quantile residuals."""

from math import inf

from pyglm.families import Family, tweedie
from pyglm.families.distributions.base import Distribution
from pyglm.families.distributions.continuous import Gamma, InverseGaussian, Normal, Tweedie
from pyglm.families.distributions.discrete import Binomial, NegativeBinomial, Poisson
from pyglm.families.value import is_users

_BY_NAME: dict[str, type[Distribution]] = {
    "gaussian": Normal,
    "binomial": Binomial,
    "poisson": Poisson,
    "gamma": Gamma,
    "inverse_gaussian": InverseGaussian,
    "negative_binomial": NegativeBinomial,
    "tweedie": Tweedie,
}


def distribution_of(family: Family) -> type[Distribution] | None:
    """None for a family that is known only by its variance."""
    if isinstance(family, tweedie):
        family = family.named() or family
    if getattr(family, "theta", None) == inf:
        return Poisson
    return None if is_users(type(family)) else _BY_NAME.get(family.name)
