"""Counts that cannot be zero (Grogger and Carson 1991)."""

import numpy as np

from pyglm.arrays import Array, namespace
from pyglm.families.count_family import CountFamily
from pyglm.families.family import Working
from pyglm.optim.objective import Information


class truncated(CountFamily):
    """Counts from 1: those of `family`, given that they are positive, as in `glmmTMB`.

    The coefficients describe the mean before truncation, which is `predict(type="count")`.

    Args:
        family: `poisson()`, `negative_binomial()`, or `binomial()` with a `cbind` response.
        link: By default that of `family`. Only a binomial's may be other than the log.

    >>> fit = glm("Visits ~ Age", ads, truncated(poisson()), subset="Visits > 0")
    >>> bool((fit.predict() > fit.predict(type="count")).all())
    True
    """

    name = "truncated"

    def rejected(self, y: Array, trials: Array | None) -> tuple[Array, str] | None:
        zeros = y == 0 if trials is None else (y == 0) & (trials > 0)
        if zeros.any():
            return zeros, "counts must be 1 or more. With zeros, use hurdle()"
        return super().rejected(y, trials)

    def working(self, y: Array, eta: Array, information: Information) -> Working:
        wanted = bool(information)
        found = self.positive_density(eta, y).log_density(self.observed(y), wanted)
        return self.unit_working(y, found, wanted)

    def mean(self, eta: Array) -> Array:
        return self.positive_density(eta).mean[None]

    def mean_gradient(self, eta: Array, mu: Array, which: int) -> Array:
        return mu * namespace(eta).stack(self.positive_density(eta).mean_slopes())

    def variance_at(self, eta: Array) -> Array:
        count = self.positive_density(eta)
        return self.unit_variance(count.variance, count)

    def constant(self, means: Array, n: float) -> Array:
        count, dispersion = self.count_start(means, n)
        return np.array([count, *dispersion])

    def saturated(self, y: Array) -> Array:
        return self.saturated_of(y, True)

    def divergence(self, y: Array, count: int) -> Array:
        return self.with_dispersion_row([self.count_divergence(y)])

    def uninformative(self, y: Array, count: int) -> Array | None:
        """A single trial can only be a success."""
        return y[1:] == 1 if self.takes_labels else None

    def draw(self, eta: Array, random: np.random.Generator) -> Array:
        return self.positive_density(eta).draw(random)

    @np.errstate(all="ignore")
    def tails(self, y: Array, eta: Array) -> tuple[Array, Array, Array]:
        return self.positive_density(eta).areas(y)
