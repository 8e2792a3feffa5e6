"""The zero-inflated Poisson family (Lambert 1992)."""

from collections.abc import Sequence
from math import inf
from typing import Any

import numpy as np

from pyglm.arrays import Array, namespace, special
from pyglm.errors import GLMError
from pyglm.families.family import Family, Working
from pyglm.families.links import LinkLike
from pyglm.families.numerics import stirling_rest
from pyglm.families.power_links import log
from pyglm.families.power_variance import poisson
from pyglm.families.probability_links import logit
from pyglm.families.vector import Predictor, VectorFamily
from pyglm.optim.objective import Information

_POISSON = poisson()


class zero_inflated(VectorFamily):
    """Counts that are an excess zero with probability p, and else Poisson with mean mu.

    log(mu) has the formula's terms and any offset. logit(p) has those of `glm(..., zero=)`, by
    default the same, as in `pscl::zeroinfl`.

    >>> list(glm("Visits ~ Age", ads, zero_inflated(poisson()), zero="~ 1").coef.index)
    ['(Intercept)', 'Age', 'zero_(Intercept)']
    """

    name = "zero_inflated"
    default_link = "log"
    mu_range = (0.0, inf)
    discrete = "counts"

    def __init__(
        self, family: Family | type[Family] | str = "poisson", link: LinkLike | None = None
    ) -> None:
        super().__init__(link)
        if family not in ("poisson", poisson, _POISSON) or self.link != log:
            raise GLMError(
                "zero_inflated() takes poisson() with its log link, and no other family."
            )

    def predictors(
        self, classes: Sequence[Any] = (), penalised: bool = False
    ) -> tuple[Predictor, ...]:
        count = Predictor("count", "", log.linkinv, offset=True, title="Count")
        return count, Predictor(
            "zero", "zero_", logit.linkinv, formula=True, title="Excess zero", vanishes=True
        )

    def working(self, y: Array, eta: Array, information: Information) -> Working:
        xp, (count, zero) = namespace(eta), eta
        deviance, score, mu = _POISSON.working(y, count, "expected")
        # Given a zero, the log odds that it is an excess one are zero + mu.
        prior, posterior = logit.tails(zero), logit.tails(xp.where(y == 0, zero + mu, -inf))
        excess, sampling = posterior.down, posterior.up
        mixed = xp.where(
            excess > 0.5,
            prior.log_mu - posterior.log_mu,
            prior.log_complement - posterior.log_complement - deviance / 2,
        )
        scores = xp.stack([sampling * score, excess * prior.up - sampling * prior.down])
        if not information:
            return Working(-2 * mixed, scores, None)
        # The complete-data information, less the variance of its score (Louis 1982).
        posterior_variance = excess * sampling
        rows = [
            sampling * mu - posterior_variance * mu * mu,
            -posterior_variance * mu,
            prior.up * prior.down - posterior_variance,
        ]
        return Working(-2 * mixed, scores, xp.stack([xp.stack(rows[:2]), xp.stack(rows[1:])]))

    def mean(self, eta: Array) -> Array:
        return (log.linkinv(eta[0]) * logit.linkinv(-eta[1]))[None]

    def mean_gradient(self, eta: Array, mu: Array, which: int) -> Array:
        return namespace(eta).stack([mu[0], -mu[0] * logit.linkinv(eta[1])])

    def variance_at(self, eta: Array) -> Array:
        return self.mean(eta) * (1 + log.linkinv(eta[0]) * logit.linkinv(eta[1]))

    def statistics(self, y: Array) -> Array:
        return namespace(y).stack([y, 1 - namespace(y).sign(y)])

    def constant(self, means: Array, n: float) -> Array:
        """As if half the zeros were excess ones."""
        p = 0.05 + means[1] / 2
        return np.array([np.log((means[0] + 0.1 / n) / (1 - p)), logit.linkfun(p)])

    def saturated(self, y: Array) -> Array:
        return -stirling_rest(y)

    def divergence(self, y: Array, count: int) -> Array:
        zero = 1 - namespace(y).sign(y)
        return namespace(y).stack([-zero, 2 * zero - 1])

    def draw(self, eta: Array, random: np.random.Generator) -> Array:
        return random.poisson(np.exp(eta[0])) * (
            random.random(eta.shape[1]) >= logit.linkinv(eta[1])
        )

    def tails(self, y: Array, eta: Array) -> tuple[Array, Array, Array]:
        functions, mu, p = special(y), np.exp(eta[0]), logit.linkinv(eta[1])
        below = np.where(y > 0, p + (1 - p) * functions.pdtr(y - 1, mu), 0.0)
        at = np.exp(self.saturated(y) - self.working(y, eta, None).deviance / 2)
        return below, (1 - p) * functions.pdtrc(y, mu), at
