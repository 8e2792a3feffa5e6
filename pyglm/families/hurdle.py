"""Hurdle, or two-part, models (Cragg 1971; Mullahy 1986)."""

import numpy as np

from pyglm.arrays import Array, namespace
from pyglm.families.count_densities import LogDensity, Truncated
from pyglm.families.count_family import TwoPartFamily, with_zero_part
from pyglm.families.family import Working
from pyglm.families.power_variance import gamma
from pyglm.families.vector import Predictor, Ratio
from pyglm.optim.objective import Information

_NO_ZEROS = (
    "There are no zeros: the hurdle is crossed in every row, so the zero part has no finite "
    "coefficients, and the rest is the fit to positive responses."
)


class hurdle(TwoPartFamily):
    """A response that is positive with probability p, and then drawn from `family` without zeros.

    The count has the formula's terms and any offset. p has those of `glm(..., zero=)`, by default
    the same, as in `pscl::hurdle`.

    Args:
        family: `poisson()`, `negative_binomial()`, `binomial()` with a `cbind` response, or for
            amounts `gamma("log")`.
        link: The count's, by default that of `family`. Only a binomial's may be other than the log.
        zero_link: That of p.

    >>> list(glm("Visits ~ Age", ads, hurdle(poisson()), zero="~ Gender").coef.index)
    ['(Intercept)', 'Age', 'zero_(Intercept)', 'zero_GenderMale']
    """

    name = "hurdle"
    offered = (*TwoPartFamily.offered, gamma)

    def zero_predictors(self) -> tuple[Predictor, ...]:
        zero = Predictor("zero", "zero_", self.zero_link.linkinv, formula=True)
        return (zero._replace(title="Hurdle (a positive response)", limits=("", _NO_ZEROS)),)

    def working(self, y: Array, eta: Array, information: Information) -> Working:
        xp, wanted = namespace(eta), bool(information)
        crossed, tails = xp.sign(self.observed(y)), self.zero_tails(eta)
        count = self.positive_density(eta, y).log_density(self.observed(_without_zeros(y)), wanted)
        value = xp.where(crossed > 0, tails.log_mu + count.value, tails.log_complement)
        scores = [crossed * score for score in count.score]
        rows = [[crossed * x for x in row] for row in count.information if wanted]
        own = crossed * tails.up - (1 - crossed) * tails.down
        weight = self.zero_weight(eta, tails, crossed, 1 - crossed) if wanted else None
        cross = [xp.zeros_like(own)] * len(rows)
        found = with_zero_part(value, LogDensity(value, scores, rows), own, weight, cross)
        return self.unit_working(y, found, wanted)

    def unit_deviance(self, y: Array, eta: Array) -> Array:
        """A gamma's is against the model with mu = y at the same shape."""
        deviance = self.working(y, eta, None).deviance
        if self.saturates:
            return deviance
        exact = self.density(namespace(y).stack([namespace(y).log(_without_zeros(y)), *eta[1:]]))
        return deviance + 2 * (y > 0) * exact.log_density(_without_zeros(y), False).value

    def _crossing(self, eta: Array) -> Array:
        return namespace(eta).exp(self.zero_tails(eta).log_mu)

    def mean(self, eta: Array) -> Array:
        return (self._crossing(eta) * self.positive_density(eta).mean)[None]

    def mean_gradient(self, eta: Array, mu: Array, which: int) -> Array:
        return mu * self._slopes(eta, self.positive_density(eta).mean_slopes())

    def _slopes(self, eta: Array, others: list[Array]) -> Array:
        """The derivatives of log(p) + g, given those of g, which is free of the zero part."""
        return namespace(eta).stack([others[0], self.zero_tails(eta).up, *others[1:]])

    def ratio(self, name: str) -> Ratio | None:
        return self._zero_ratio if name == "zero" and self.discrete else None

    def _zero_ratio(self, eta: Array) -> tuple[Array, Array]:
        """p over the count's own probability of a positive response, as `pscl` predicts it."""
        count = Truncated(self.density(eta))
        slopes = self._slopes(eta, [-slope for slope in count.positive_slopes])
        return self._crossing(eta) / count.positive, slopes

    def variance_at(self, eta: Array) -> Array:
        count, p = self.positive_density(eta), self._crossing(eta)
        return self.unit_variance(p * (count.variance + (1 - p) * count.mean**2), count)

    def constant(self, means: Array, n: float) -> Array:
        count, dispersion = self.count_start(means, n)
        p = (n * (1 - means[1]) + 0.5) / (n + 1)
        return np.array([count, self.zero_link.linkfun(p), *dispersion])

    def saturated(self, y: Array) -> Array:
        return self.saturated_of(_without_zeros(y), True) * namespace(y).sign(self.observed(y))

    def divergence(self, y: Array, count: int) -> Array:
        crossed = namespace(y).sign(self.observed(y))
        return self.with_dispersion_row([self.count_divergence(y) * crossed, 2 * crossed - 1])

    def uninformative(self, y: Array, count: int) -> Array:
        """A zero says nothing about the count part, and nor does a single trial."""
        unused = self.observed(y) == 0
        unused = unused | (y[1] == 1) if self.takes_labels else unused
        return namespace(y).stack([unused, unused & False, unused][:count])

    def draw(self, eta: Array, random: np.random.Generator) -> Array:
        counts = self.positive_density(eta).draw(random)
        return counts * (random.random(eta.shape[1]) < self._crossing(eta))

    @np.errstate(all="ignore")
    def tails(self, y: Array, eta: Array) -> tuple[Array, Array, Array]:
        p, zero = self._crossing(eta), np.exp(self.zero_tails(eta).log_complement)
        below, above, at = self.positive_density(eta).areas(_without_zeros(y))
        positive = y > 0
        return (
            (zero + p * below) * positive,
            p * np.where(positive, above, 1),
            np.where(positive, p * at, zero),
        )


def _without_zeros(y: Array) -> Array:
    """With ones in their place, where the positive part has a finite density to give no weight."""
    return y + (y == 0)
