"""Cumulative link models for ordered classes (McCullagh 1980)."""

from collections.abc import Sequence
from itertools import pairwise
from math import inf, nan
from typing import Any

import numpy as np

from pyglm.arrays import Array, floats, namespace
from pyglm.data.variables import label
from pyglm.design.block import Block
from pyglm.errors import GLMError
from pyglm.families.family import Working
from pyglm.families.links import LinkLike
from pyglm.families.multinomial.pairs import shares
from pyglm.families.ordinal.cuts import Cuts
from pyglm.families.ordinal.intervals import by_cut, ends, interval
from pyglm.families.vector import Predictor, VectorFamily
from pyglm.optim.objective import Information

_LOCATION = Predictor("location", title="Location", location=True)


class ordinal(VectorFamily):
    """Ordered classes, with P(Y <= j) = F(threshold_j - Xb - offset), as `ordinal::clm` has them.

    The response is whole numbers, a Categorical, `ordered(y, levels = ...)`, or `cbind` of a count
    for each class. `glm(..., nominal="~ z")` lets the thresholds depend on z.

    Args:
        link: The inverse of F: "logit" for proportional odds, "probit", "cloglog", "loglog",
            "cauchit", or a `Link` from (0, 1) onto the real line.

    >>> list(glm("pmin(Visits, 2) ~ Age", ads, ordinal()).coef.index)
    ['0|1', '1|2', 'Age']
    """

    name = "ordinal"
    default_link = "logit"
    default_interval = "profile"
    mu_range = (0.0, 1.0)
    takes_labels = categorical = ordered = True
    stacked = Cuts
    invalid_reason = (
        "their thresholds cross, which would make a probability negative. Take terms out of "
        "nominal=, merge rare classes, or use multinomial()"
    )

    def __init__(self, link: LinkLike | None = None) -> None:
        super().__init__(link)
        if self.link.mu_range != (0.0, 1.0) or self.edges() != [-inf, inf]:
            raise GLMError(
                f"ordinal() needs a link whose inverse is a distribution function, and "
                f"{self.link.name!r} is not one. Use 'logit', 'probit', 'cloglog', 'loglog' or "
                "'cauchit'."
            )
        self.concave = self.link.log_concave  # Pratt (1981)

    def linkfun(self, mu: Array) -> Array:
        """The cuts of class probabilities, which run along the last axis."""
        return self.link.linkfun(floats(mu).cumsum(-1)[..., :-1])

    def edges(self) -> list[float]:
        with np.errstate(all="ignore"):
            return [float(end) for end in self.link.linkfun(np.array([0.0, 1.0]))]

    def linkinv(self, eta: Array) -> Array:
        """The class probabilities of cuts, which run along the last axis."""
        xp = namespace(eta := floats(eta))
        return xp.moveaxis(self._probabilities(xp.moveaxis(eta, -1, 0)), 0, -1)

    def variance(self, mu: Array) -> Array:
        mu = floats(mu)
        return mu * (1 - mu)

    def predictors(
        self, classes: Sequence[Any] = (), penalised: bool = False
    ) -> tuple[Predictor, ...]:
        """In eta, a threshold's row is its cut: the threshold less the location and the offset."""
        if not len(classes):
            return Predictor("nominal", formula=True, constant=True), _LOCATION
        names = [f"{label(below)}|{label(above)}" for below, above in pairwise(classes)]
        shared = Predictor("", offset=-1, constant=True, title="Thresholds", argument="nominal")
        return *(shared._replace(name=name, prefix=f"{name}.") for name in names), _LOCATION

    def response(self, block: Block, count: int) -> Array:
        return shares(block, count)

    def working(self, y: Array, eta: Array, information: Information) -> Working:
        xp, found = namespace(eta), by_cut(self.link, y, eta[:-1], bool(information))
        score = xp.concat([found.score, xp.zeros_like(eta[:1])])
        if not information:
            return Working(found.deviance, score, None)
        weight = xp.stack([xp.zeros_like(eta)] * len(eta))
        for j, own in enumerate(found.weight):
            weight[j, j] = own
        for j, gap in enumerate(found.gap):
            weight[j, j] += gap
            weight[j + 1, j + 1] += gap
            weight[j, j + 1] = weight[j + 1, j] = -gap
        return Working(found.deviance, score, weight)

    def invalid(self, eta: Array) -> Array:
        return _crossed(eta[:-1])

    def mean(self, eta: Array) -> Array:
        return self._probabilities(eta[:-1])

    def _probabilities(self, cuts: Array) -> Array:
        xp = namespace(cuts)
        return xp.where(_crossed(cuts), nan, xp.exp(interval(self.link, *ends(cuts)).log_p))

    def _density(self, cuts: Array) -> Array:
        xp = namespace(cuts)
        return xp.where(xp.isinf(cuts), 0.0, self.link.mu_eta(self.link.safe(cuts)))

    def mean_gradient(self, eta: Array, mu: Array, which: int) -> Array:
        gradient = 0 * mu
        for j, sign in ((which, 1), (which - 1, -1)):
            if 0 <= j < len(eta) - 1:
                gradient[j] += sign * self._density(eta[j])
        return gradient

    def mean_changes(self, eta: Array, mu: Array, moves: Array) -> Array:
        return np.diff(self._density(eta[:-1])[:, :, None] * moves[:-1], 1, 0, 0.0, 0.0)

    def variance_at(self, eta: Array) -> Array:
        return self.mean(eta)

    def constant(self, means: Array, n: float) -> Array:
        if not means.all():
            raise GLMError(
                f"Class {means.argmin() + 1} of the response's {len(means)} has no weight in these "
                "rows. Leave it out with subset=, or out of cbind()."
            )
        below, above = means.cumsum()[:-1], means[::-1].cumsum()[-2::-1]
        return np.append(self.link.linkfun(below / (below + above)), 0.0)

    def null_deviance(self, totals: Array) -> float:
        totals = totals[totals > 0]
        return float(-2 * totals @ np.log(totals / totals.sum()))

    def at_limit(self, eta: Array, moves: Sequence[tuple[Array, float]]) -> Array:
        """Infinite, for a Cauchy tail is far from zero at any finite cut."""
        xp = namespace(eta)
        for move, threshold in reversed(moves):
            eta = xp.where(abs(move) > threshold, xp.copysign(xp.full_like(eta, inf), move), eta)
        return eta

    def draw(self, eta: Array, random: np.random.Generator) -> Array:
        classes = (random.random(eta.shape[1]) >= self.mean(eta).cumsum(0)[:-1]).sum(0)
        return np.where(self.invalid(eta), nan, classes)

    def tails(self, y: Array, eta: Array) -> tuple[Array, Array, Array]:
        p, classes = self.mean(eta), np.arange(len(eta))[:, None]
        return (p * (classes < y)).sum(0), (p * (classes > y)).sum(0), (p * (classes == y)).sum(0)


def _crossed(cuts: Array) -> Array:
    return (cuts[1:] < cuts[:-1]).any(0)
