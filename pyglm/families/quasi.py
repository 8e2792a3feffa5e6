"""Families known only by their variance: the dispersion is estimated, and there is no AIC."""

from typing import Any

from pyglm.arrays import Array, floats, namespace
from pyglm.errors import check_choice
from pyglm.families.binomial import binomial
from pyglm.families.family import Family, Information, Working
from pyglm.families.links import LinkLike
from pyglm.families.power_variance import gamma, gaussian, inverse_gaussian, poisson


class quasibinomial(binomial):
    """`binomial` with an estimated dispersion.

    >>> quasibinomial().dispersion is None
    True
    """

    name = "quasibinomial"
    dispersion = None
    quasi, reduces_bias = True, False
    loglik = Family.loglik


class quasipoisson(poisson):
    """`poisson` with an estimated dispersion.

    >>> glm("Visits ~ Age", ads, quasipoisson()).dispersion > 1
    True
    """

    name = "quasipoisson"
    dispersion = None
    quasi, reduces_bias = True, False
    loglik = Family.loglik


class _gamma_with_zeros(gamma):
    """A zero has infinite deviance; as in R, the infinite constant is left out."""

    open_range = False
    truncated = True

    def dev_resids(self, y: Array, mu: Array, wt: Array = 1) -> Array:
        y, mu = floats(y), floats(mu)
        zero = y == 0
        return super().dev_resids(y + zero, mu, wt) - 2 * floats(wt) * zero / mu


VARIANCES: dict[str, type[Family]] = {
    "constant": gaussian,
    "mu(1-mu)": binomial,
    "mu": poisson,
    "mu^2": _gamma_with_zeros,
    "mu^3": inverse_gaussian,
}


class quasi(Family):
    """Any link, with variance "constant", "mu(1-mu)", "mu", "mu^2" or "mu^3".

    >>> quasi(link="log", variance="mu^2").variance([3])
    array([9.])
    """

    name = "quasi"

    def __init__(self, link: LinkLike | None = None, variance: str = "constant") -> None:
        super().__init__(link)
        self.varfun = str(variance).replace(" ", "").replace("**", "^")
        check_choice("variance", self.varfun, VARIANCES)
        self.like = like = VARIANCES[self.varfun](self.link)
        self.mu_range, self.open_range = like.mu_range, like.open_range
        self.canonical, self.concave, self.linear = like.canonical, like.concave, like.linear
        self.truncated = like.truncated

    def variance(self, mu: Array) -> Array:
        return self.like.variance(mu)

    def dev_resids(self, y: Array, mu: Array, wt: Array = 1) -> Array:
        deviance = self.like.dev_resids(y, mu, wt)
        return namespace(deviance).clip(deviance, 0.0, None)

    def start(self, y: Array, wt: Array) -> Array:
        return self.like.start(y, wt)

    def working(self, y: Array, eta: Array, information: Information) -> Working:
        return self.like.working(y, eta, information)

    def parameters(self) -> dict[str, Any]:
        return {"variance": self.varfun}
