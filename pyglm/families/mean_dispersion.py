"""What families share that have one linear predictor for the mean and one for the dispersion."""

from collections.abc import Sequence
from math import nan
from typing import Any

import numpy as np

from pyglm.arrays import Array, namespace
from pyglm.families.family import Family, Working
from pyglm.families.link import Tails
from pyglm.families.power_links import log
from pyglm.families.stacked import FAR
from pyglm.families.vector import Predictor, VectorFamily
from pyglm.optim.objective import Information

_LARGEST_LOG = 300.0  # of a dispersion or precision: the likelihood has reached its limit by then
_LEAST_LOG_MEAN = -340.0  # so that the product of a mean and a precision is still a float


class MeanAndDispersion(VectorFamily):
    """A subclass gives `mean_family`, `scale`, `further_start` and `derivatives`."""

    mean_family: Family
    scale: str  # what the second predictor is the logarithm of
    scale_limits = ("", "")  # what it means for that to be 0, or infinite, in every row

    def predictors(
        self, classes: Sequence[Any] = (), penalised: bool = False
    ) -> tuple[Predictor, ...]:
        return Predictor("mean", offset=True, title="Mean"), Predictor(
            "dispersion",
            "dispersion_",
            self.dispersion_at,
            formula=True,
            constant=True,
            title=f"Dispersion (log {self.scale})",
            vanishes=any(self.scale_limits),
            limits=self.scale_limits,
        )

    def dispersion_at(self, eta: Array) -> Array:
        """What `predict(type="dispersion")` gives for the second predictor."""
        return log.linkinv(eta)

    def statistics(self, y: Array) -> Array:
        y = self.observed(y)
        return namespace(y).stack([y, y * y])

    def constant(self, means: Array, n: float) -> Array:
        """By the method of moments."""
        mu = self.mean_family.start(means[:1], np.array([n]))
        spread = max(means[1] - means[0] ** 2, 1e-12 * means[1], 1e-300)
        dispersion = spread / self.mean_family.variance(mu)[0]
        return np.array([self.linkfun(mu)[0], self.further_start(dispersion, mu[0], 2.0)])

    def derivatives(self, y: Array, eta: Array, s: Array, information: Information) -> Working:
        """The deviance, a pair of scores, and the information's entries 11, 12 and 22."""
        raise NotImplementedError

    def working(self, y: Array, eta: Array, information: Information) -> Working:
        xp, first = namespace(eta), self._mean_eta(eta)
        deviance, scores, weights = self.derivatives(y, first, log_scale(eta), information)
        if not self.mean_family.unrestricted:
            mu, (low, high) = self.linkinv(first), self.mean_family.reachable()
            valid = (mu > low) & (mu < high) & (self.linkfun(mu) * first >= 0)
            deviance = xp.where(valid | (abs(eta[0]) == FAR), deviance, nan)
        if not information:
            return Working(deviance, xp.stack(scores), None)
        table = xp.stack([weights[k] for k in (0, 1, 1, 2)]).reshape(2, 2, -1)
        return Working(deviance, xp.stack(scores), table)

    def _mean_eta(self, eta: Array) -> Array:
        """Under the cauchit or the inverse link, the mean at `FAR` is short of its limit."""
        if self.link.log_concave or not self.discrete:
            return eta[0]
        return namespace(eta).where(abs(eta[0]) == FAR, 1e50 * eta[0], eta[0])

    def mean(self, eta: Array) -> Array:
        return self.linkinv(self._mean_eta(eta))[None]

    def mean_gradient(self, eta: Array, mu: Array, which: int) -> Array:
        xp = namespace(eta)
        return xp.stack([self.mu_eta(self._mean_eta(eta)), xp.zeros_like(mu[0])])

    def probabilities(self, eta: Array) -> tuple[Array, Array, Tails]:
        """mu and 1 - mu, each with all its digits and above zero, and the slopes of their logs."""
        xp, tails = namespace(eta), self.link.tails(eta)
        logs = [part.clip(_LEAST_LOG_MEAN, None) for part in tails[:2]]
        up, down = tails.up * (logs[0] == tails[0]), tails.down * (logs[1] == tails[1])
        return xp.exp(logs[0]), xp.exp(logs[1]), tails._replace(up=up, down=down)


def log_scale(eta: Array) -> Array:
    """The second predictor, within the range where its exponential can be computed with."""
    return eta[1].clip(-_LARGEST_LOG, _LARGEST_LOG)


def residual(y: Array, mu: Array, complement: Array) -> Array:
    """y - mu for proportions, with its digits near 1 as well as near 0."""
    return namespace(mu).where(mu < 0.5, y - mu, complement - (1 - y))
