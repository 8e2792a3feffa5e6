"""Links and families: pure maths on arrays."""

from pyglm.errors import GLMError, check_choice
from pyglm.families.beta import beta
from pyglm.families.beta_binomial import beta_binomial
from pyglm.families.binomial import binomial
from pyglm.families.family import Family
from pyglm.families.hurdle import hurdle
from pyglm.families.multinomial import multinomial
from pyglm.families.negative_binomial import negative_binomial
from pyglm.families.ordinal import ordinal
from pyglm.families.power_variance import gamma, gaussian, inverse_gaussian, poisson
from pyglm.families.quasi import quasi, quasibinomial, quasipoisson
from pyglm.families.truncated import truncated
from pyglm.families.tweedie import tweedie
from pyglm.families.vector import Predictor as Predictor
from pyglm.families.vector import VectorFamily as VectorFamily
from pyglm.families.zero_inflated import zero_inflated

FAMILIES: dict[str, type[Family]] = {
    family.name: family
    for family in (
        gaussian,
        binomial,
        poisson,
        gamma,
        inverse_gaussian,
        negative_binomial,
        quasibinomial,
        quasipoisson,
        quasi,
        tweedie,
        beta,
        beta_binomial,
        multinomial,
        ordinal,
        zero_inflated,
        hurdle,
        truncated,
    )
}

_OTHER_NAMES = dict.fromkeys(("logistic", "logit", "bernoulli"), "binomial()")
_OTHER_NAMES |= dict.fromkeys(("normal", "linear", "ols"), "gaussian()")
_OTHER_NAMES |= {"probit": "binomial('probit')"}

FamilyLike = Family | type[Family] | str


def as_family(family: FamilyLike) -> Family:
    """A family from an instance, its class or its name (R's spelling will do)."""
    if isinstance(family, Family):
        return family
    if isinstance(family, str):
        name = family.strip().lower().translate(str.maketrans(".- ", "___"))
        if name in _OTHER_NAMES:
            raise GLMError(f"family={family!r} is not known. Use {_OTHER_NAMES[name]}.")
        check_choice("family", name, FAMILIES)
        return FAMILIES[name]()
    if isinstance(family, type) and issubclass(family, Family):
        return family()
    raise GLMError(
        f"family= is a {type(family).__name__}, not a family such as binomial() or 'poisson'. "
        "The order is glm(formula, data, family)."
    )
