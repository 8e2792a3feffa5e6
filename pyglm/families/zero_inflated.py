"""Zero-inflated counts (Lambert 1992; Hall 2000 for the binomial)."""

from math import inf

import numpy as np

from pyglm.arrays import Array, namespace
from pyglm.families.count_densities import LogDensity
from pyglm.families.count_family import NEGLIGIBLE, TwoPartFamily, with_zero_part
from pyglm.families.family import Working
from pyglm.families.vector import Predictor
from pyglm.optim.objective import Information

_NO_EXCESS = (
    "There are no excess zeros: their probability is 0 in every row, so the zero part has no "
    "finite coefficients, and the rest is the fit without zero inflation."
)


class zero_inflated(TwoPartFamily):
    """Counts that are an excess zero with probability p, and else drawn from `family`.

    The count has the formula's terms and any offset. p has those of `glm(..., zero=)`, by default
    the same, as in `pscl::zeroinfl`.

    Args:
        family: `poisson()`, `negative_binomial()`, or `binomial()` with a `cbind` response.
        link: The count's, by default that of `family`. Only a binomial's may be other than the log.
        zero_link: That of p.

    >>> list(glm("Visits ~ Age", ads, zero_inflated(poisson()), zero="~ 1").coef.index)
    ['(Intercept)', 'Age', 'zero_(Intercept)']
    """

    name = "zero_inflated"
    truncates = False
    mixing = 1

    def zero_predictors(self) -> tuple[Predictor, ...]:
        zero = Predictor("zero", "zero_", self.zero_link.linkinv, formula=True, vanishes=True)
        return (zero._replace(title="Excess zero", limits=(_NO_EXCESS, "")),)

    def working(self, y: Array, eta: Array, information: Information) -> Working:
        xp, wanted, response = namespace(eta), bool(information), self.observed(y)
        count, prior = self.density(eta, y).log_density(response, wanted), self.zero_tails(eta)
        sampled = prior.log_complement + count.value
        # The log odds that the response is an excess zero, given what it is.
        odds = xp.where(response == 0, prior.log_mu - sampled, -inf)
        ratio = xp.exp(-abs(odds))
        larger, likely = 1 / (1 + ratio), odds > 0
        excess, sampling = (xp.where(side, larger, ratio * larger) for side in (likely, ~likely))
        value = xp.where(likely, prior.log_mu, sampled) + xp.log1p(ratio)
        scores = [sampling * score for score in count.score]
        own = excess * prior.up - sampling * prior.down
        rows, cross, weight = [], [], None
        if wanted:  # the complete-data information, less the variance of its score (Louis 1982)
            gap, lost = prior.up + prior.down, [excess * score for score in count.score]
            for row, score in zip(count.information, scores, strict=True):
                rows.append([sampling * a - score * b for a, b in zip(row, lost, strict=True)])
            cross = [excess * gap * score for score in scores]
            weight = self.zero_weight(eta, prior, excess, sampling) - excess * gap * (
                sampling * gap
            )
        found = with_zero_part(value, LogDensity(value, scores, rows), own, weight, cross)
        return self.unit_working(y, found, wanted)

    def mean(self, eta: Array) -> Array:
        return (self.link.linkinv(eta[0]) * self._sampling(eta))[None]

    def _sampling(self, eta: Array) -> Array:
        """1 - p."""
        return namespace(eta).exp(self.zero_tails(eta).log_complement)

    def mean_gradient(self, eta: Array, mu: Array, which: int) -> Array:
        count = self.link.mu_eta(eta[0]) * self._sampling(eta)
        return self.with_dispersion_row([count, -mu[0] * self.zero_tails(eta).down])

    def variance_at(self, eta: Array) -> Array:
        count, sampling = self.density(eta), self._sampling(eta)
        return self.unit_variance(
            sampling * (count.variance + (1 - sampling) * count.mean**2), count
        )

    def constant(self, means: Array, n: float) -> Array:
        """As if half the zeros were excess ones."""
        count, dispersion = self.count_start(means, n)
        return np.array([count, self.zero_link.linkfun(0.05 + means[1] / 2), *dispersion])

    def saturated(self, y: Array) -> Array:
        return self.saturated_of(y, False)

    def divergence(self, y: Array, count: int) -> Array:
        zero = 1 - namespace(y).sign(self.observed(y))
        return self.with_dispersion_row([self.count_divergence(y), 2 * zero - 1])

    def vanished(self, y: Array, eta: Array) -> Array:
        """Also where a zero is almost surely an excess one, or almost surely not."""
        signs, prior = super().vanished(y, eta), self.zero_tails(eta)
        count = self.density(eta, y).log_zero(False).value
        zeros, odds = self.observed(y) == 0, prior.log_mu - prior.log_complement - count
        signs[1][zeros & (odds < NEGLIGIBLE)] = -1.0
        if self.takes_labels:  # the other rows of its group may be all successes
            signs[0][zeros & (count < NEGLIGIBLE) & (-odds < NEGLIGIBLE)] = 1.0
        return signs

    def draw(self, eta: Array, random: np.random.Generator) -> Array:
        return self.density(eta).draw(random) * (random.random(eta.shape[1]) < self._sampling(eta))

    @np.errstate(all="ignore")
    def tails(self, y: Array, eta: Array) -> tuple[Array, Array, Array]:
        p, sampling = np.exp(self.zero_tails(eta).log_mu), self._sampling(eta)
        below, above, at = (sampling * area for area in self.density(eta).areas(y))
        return below + p * (y > 0), above, at + p * (y == 0)
