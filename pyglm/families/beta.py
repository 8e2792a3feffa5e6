"""Beta regression (Ferrari and Cribari-Neto 2004), with a predictor for the precision."""

from math import log, pi

import numpy as np

from pyglm.arrays import Array, namespace, special
from pyglm.families.family import Working
from pyglm.families.links import LinkLike
from pyglm.families.log_gamma import log_of_ratio, stirling_error
from pyglm.families.mean_dispersion import MeanAndDispersion, log_scale, residual
from pyglm.families.quasi import quasibinomial
from pyglm.optim.objective import Information


class beta(MeanAndDispersion):
    """Proportions strictly between 0 and 1, with variance mu (1 - mu) / (1 + phi).

    log(phi), the log precision, is constant unless `glm(..., dispersion=)` gives it terms.

    Args:
        link: The mean's; by default the logit.

    >>> list(glm("I(Age / 100) ~ Visits | Gender", ads, beta()).coef.index)
    ['(Intercept)', 'Visits', 'dispersion_(Intercept)', 'dispersion_GenderMale']
    """

    name = "beta"
    default_link = "logit"
    mu_range = (0.0, 1.0)
    open_range = True
    saturates = False
    scale = "precision"

    def __init__(self, link: LinkLike | None = None) -> None:
        super().__init__(link)
        self.mean_family = quasibinomial(self.link)

    def further_start(self, deviance: float, mean: float, weight: float) -> float:
        return log(max(1 / deviance - 1, 0.1))

    def derivatives(self, y: Array, eta: Array, s: Array, information: Information) -> Working:
        """With Stirling's formula the terms of order phi cancel analytically. That leaves
        log f = log(ab / (2 pi phi)) / 2 - phi KL(mu, y) - log(y (1 - y)), and its errors R.
        """
        xp, (mu, rest, (log_mu, log_rest, up, down)) = namespace(eta), self.probabilities(eta)
        phi, gap, complement = xp.exp(s), residual(y, mu, rest), 1 - y
        a, b = mu * phi, rest * phi
        of_a, of_b, of_phi = stirling_error(a), stirling_error(b), stirling_error(phi)
        left = a * log_of_ratio(y / mu, gap / mu)
        right = b * log_of_ratio(complement / rest, -gap / rest)
        deviance = 2 * (xp.log(y * complement) + of_a.value + of_b.value - of_phi.value)
        deviance -= 2 * (left + right) + log_mu + log_rest + s - log(2 * pi)
        left += 0.5 - of_a.first
        right += 0.5 - of_b.first
        scores = up * left - down * right, left + right + (of_phi.first - 0.5)
        if not information:
            return Working(deviance, scores, None)
        left, right = up * (of_a.second + 0.5), down * (of_b.second + 0.5)
        weights = (
            up * (left + up * a) + down * (right + down * b) - scores[0] * self.link.curvature(eta),
            left - right - scores[0],
            of_a.second + of_b.second - of_phi.second + 0.5 - scores[1],
        )
        return Working(deviance, scores, weights)

    def unit_deviance(self, y: Array, eta: Array) -> Array:
        """Against the model with mu = y at the same precision, as in `betareg`."""
        exact = namespace(eta).stack([self.linkfun(y), eta[1]])
        return abs(self.working(y, eta, None).deviance - self.working(y, exact, None).deviance)

    def variance_at(self, eta: Array) -> Array:
        mu, rest, _ = self.probabilities(eta[0])
        return (mu * rest / (1 + namespace(eta).exp(log_scale(eta))))[None]

    def _shapes(self, eta: Array) -> tuple[Array, Array]:
        (mu, rest, _), phi = self.probabilities(eta[0]), np.exp(log_scale(eta))
        return mu * phi, rest * phi

    def draw(self, eta: Array, random: np.random.Generator) -> Array:
        return np.clip(random.beta(*self._shapes(eta)), 1e-300, 1 - 2**-53)  # never exactly 0 or 1

    def tails(self, y: Array, eta: Array) -> tuple[Array, Array, Array]:
        functions, (a, b) = special(y), self._shapes(eta)
        below = functions.betainc(a, b, y)
        above, far = 1 - below, below > 0.99
        above[far] = functions.betaincc(a[far], b[far], y[far])
        return below, above, 0 * y

    def quantile(self, p: float, eta: Array, se: Array) -> Array:
        return special(eta).betaincinv(*self._shapes(eta), p)
