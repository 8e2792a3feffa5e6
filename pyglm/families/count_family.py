"""What the zero-inflated, hurdle and truncated families share: the family that they are built on.

The linear predictors are the count's, then any zero part's, then that of an estimated theta or
shape. For a binomial, `with_trials` adds a last row of trials to that table.
"""

from collections.abc import Sequence
from math import inf
from typing import Any, ClassVar

import numpy as np

from pyglm.arrays import Array, namespace
from pyglm.design.block import Block
from pyglm.errors import GLMError, listing
from pyglm.families import count_densities as densities
from pyglm.families.binomial import binomial
from pyglm.families.count_densities import CountDensity, Density, LogDensity
from pyglm.families.family import Family, Working
from pyglm.families.link import Link, Tails
from pyglm.families.links import LINKS, LinkLike, as_link
from pyglm.families.negative_binomial import negative_binomial
from pyglm.families.power_links import log
from pyglm.families.power_variance import gamma, poisson
from pyglm.families.stacked import FAR
from pyglm.families.vector import Predictor, VectorFamily

Inner = Family | type[Family] | str

NEGLIGIBLE = -12.0  # the log of a change in a row's log-likelihood that is taken for none

_THETA_LIMITS = (
    "Theta tends to 0: the positive counts follow the logarithmic series, a limit in which the "
    "count's intercept is arbitrarily low. Its slopes and the overall mean are still determined.",
    "Theta is infinite: the counts are not overdispersed, and this is the Poisson fit.",
)


class CountFamily(VectorFamily):
    """A change to the probability of zero under another family, which is `family`."""

    offered: ClassVar[tuple[type[Family], ...]] = (poisson, negative_binomial, binomial)
    truncates: ClassVar[bool] = True  # whether the count part describes positive responses alone

    def __init__(self, family: Inner = "poisson", link: LinkLike | None = None) -> None:
        self.family = inner = self._inner(family, link)
        super().__init__(inner.link)
        self.theta: float | None = getattr(inner, "theta", None)
        self.has_dispersion = inner.estimated or isinstance(inner, gamma)
        self.discrete, self.mu_range = inner.discrete, inner.mu_range
        self.takes_labels, self.saturates = inner.takes_labels, bool(inner.discrete)
        self.mean_needs_trials = self.takes_labels and self.truncates

    def _inner(self, family: Inner, link: LinkLike | None) -> Family:
        kinds = {kind.name: kind for kind in self.offered}
        given = kinds.get(family.lower(), family) if isinstance(family, str) else family
        inner = given() if isinstance(given, type) and given in self.offered else given
        if not isinstance(inner, Family) or type(inner) not in self.offered:
            raise GLMError(
                f"{self.name}() takes one of the families {listing(kinds)}, and not {family!r}."
            )
        chosen = inner.link if link is None else as_link(link)
        if isinstance(inner, binomial):
            return binomial(probability_link(chosen, "link"))
        if chosen != log:
            raise GLMError(
                f"{self.name}() takes {inner.name} with the log link, and not the {chosen.name} "
                f"link. Write {self.name}({inner.name}(link='log'))."
            )
        if isinstance(inner, negative_binomial):
            return negative_binomial(None if inner.estimated else inner.theta)
        return type(inner)(log)

    @property
    def title(self) -> str:
        return f"{self.name}({self.family.name})"

    def parameters(self) -> dict[str, Any]:
        return {"family": self.family}

    def zero_predictors(self) -> tuple[Predictor, ...]:
        return ()

    def predictors(
        self, classes: Sequence[Any] = (), penalised: bool = False
    ) -> tuple[Predictor, ...]:
        title = "Count" if self.discrete else "Amount"
        count = Predictor("count", "", self.link.linkinv, offset=True, title=title)
        last = Predictor("dispersion", "dispersion_", log.linkinv, formula=True, nuisance=True)
        if self.discrete:
            limits = _THETA_LIMITS[0] * self.truncates, _THETA_LIMITS[1]
            last = last._replace(title="Log theta", vanishes=True, limits=limits)
        else:
            last = last._replace(title="Log shape", parameter="shape")
        return count, *self.zero_predictors(), *[last] * self.has_dispersion

    def response(self, block: Block, count: int) -> Array:
        if not self.takes_labels:
            return block.y
        trials = 1.0 * block.values["trials"]
        return namespace(trials).stack([block.y, trials + (trials == 0)])

    def observed(self, y: Array) -> Array:
        return y[0] if self.takes_labels else y

    def with_trials(self, eta: Array, trials: Array) -> Array:
        if not self.takes_labels:
            return eta
        parts = 1 + len(self.zero_predictors())
        return namespace(eta).concat([eta[:parts], (trials + (trials == 0))[None]])

    def rejected(self, y: Array, trials: Array | None) -> tuple[Array, str] | None:
        if self.takes_labels and trials is None:
            return np.ones(len(y), bool), "write it as cbind(successes, failures)"
        counts = y if trials is None else y * trials
        if self.truncates and self.discrete:
            return abs(counts - np.round(counts)) > 1e-7 * counts, "counts must be whole numbers"
        return None

    def density(self, eta: Array, y: Array | None = None) -> Any:
        """The `Density` of `family` in each row. A binomial's trials are in `y`, or else `eta`."""
        inner, parts = self.family, 1 + len(self.zero_predictors())
        if isinstance(inner, binomial):
            if y is None and len(eta) == parts:
                raise GLMError(
                    f"This depends on each row's trials under {self.name}(binomial()), and new "
                    "rows have none. Leave newdata out, or predict type='count' or 'link'."
                )
            return densities.BinomialDensity(eta[0], self.link, eta[parts] if y is None else y[1])
        if isinstance(inner, gamma):
            return densities.GammaDensity(eta[0], eta[parts])
        if self.has_dispersion:
            return densities.NegativeBinomialDensity(eta[0], eta[parts])
        if self.theta is None or self.theta == inf:
            return densities.PoissonDensity(eta[0])
        return densities.NegativeBinomialDensity(eta[0], float(np.log(self.theta)))

    def positive_density(self, eta: Array, y: Array | None = None) -> Density:
        """That of the responses above zero."""
        whole = self.density(eta, y)
        return densities.Truncated(whole) if isinstance(whole, CountDensity) else whole

    def unit_working(self, y: Array, found: LogDensity, information: bool) -> Working:
        """As tables, and for one of a binomial's trials, which are among its weights."""
        xp, count = namespace(y), len(found.score)
        score, weight = xp.stack(found.score), None
        if information:
            weight = xp.stack([x for row in found.information for x in row])
            weight = weight.reshape(count, count, score.shape[1])
        if not self.takes_labels:
            return Working(-2 * found.value, score, weight)
        return Working(
            -2 * found.value / y[1], score / y[1], weight / y[1] if information else None
        )

    def unit_variance(self, variance: Array, density: Density) -> Array:
        return (variance * density.trials)[None]

    def saturated_of(self, y: Array, positive: bool) -> Array:
        """`saturated` of the density, or of its positive part, at unit weight."""
        eta = namespace(y).zeros_like(self.observed(y))[None][[0, 0, 0]]
        density = self.positive_density(eta, y) if positive else self.density(eta, y)
        return density.saturated(self.observed(y)) / density.trials

    def statistics(self, y: Array) -> Array:
        xp, y = namespace(y), self.observed(y)
        return xp.stack([y, 1 - xp.sign(y), y * y])

    def count_start(self, means: Array, n: float) -> tuple[float, list[float]]:
        """The count's predictor and any dispersion's, by the moments of the positive responses."""
        positive = 1 - means[1]
        if not means[0] > 0:
            raise GLMError(
                f"The response is 0 in every row, which leaves {self.name}() no count to describe."
            )
        mean = means[0] / positive
        variance = max(means[2] / positive - mean * mean, 1e-12 * mean * mean)
        if self.takes_labels:
            return float(self.link.linkfun((n * mean + 0.5) / (n + 1))), []
        if not self.discrete:
            return np.log(mean), [np.log(mean * mean / variance)]
        mu = max(mean * -np.expm1(-mean) if mean > 2 else 1.6 * (mean - 1), 0.1)
        theta = mean * mean / max(variance - mu, 0.2 * mean)
        return np.log(mu), [np.log(max(theta, 0.3))] * self.has_dispersion

    def count_divergence(self, y: Array) -> Array:
        """-1 for the least count that the count part allows, and +1 for successes in all trials."""
        xp, share = namespace(y), self.observed(y)
        if not self.discrete:
            return 0 * share
        counts = share * y[1] if self.takes_labels else share
        least = xp.where(counts < 1.5 if self.truncates else counts == 0, 0 * share - 1, 0 * share)
        return xp.where(share == 1, 1.0, least) if self.takes_labels else least

    def with_dispersion_row(self, rows: list[Array]) -> Array:
        return namespace(rows[0]).stack(rows + [0 * rows[0]] * self.has_dispersion)

    def vanished(self, y: Array, eta: Array) -> Array:
        """Theta moves a row's log-likelihood by about y / theta; by less, near a limit of mu."""
        xp, signs = namespace(eta), namespace(eta).zeros_like(eta)
        if self.has_dispersion and self.discrete:
            signs[-1][xp.log1p(y) - eta[-1] < NEGLIGIBLE] = 1.0
            least = self.count_divergence(y) < 0
            signs[-1][least & (eta[0] - eta[-1].clip(None, 0.0) < NEGLIGIBLE)] = 1.0
        return signs


class TwoPartFamily(CountFamily):
    """One with a binary regression for its zeros, whose link is `zero_link`."""

    def __init__(
        self, family: Inner = "poisson", link: LinkLike | None = None, zero_link: LinkLike = "logit"
    ) -> None:
        super().__init__(family, link)
        self.zero_link = probability_link(as_link(zero_link), "zero_link")
        if LINKS.get(self.zero_link.name) != self.zero_link:
            raise GLMError(f"zero_link= takes a built-in link, and not {self.zero_link!r}.")

    def parameters(self) -> dict[str, Any]:
        return {**super().parameters(), "zero_link": self.zero_link.name}

    def zero_tails(self, eta: Array) -> Tails:
        """The zero part's probability. The Cauchy's tails are too heavy to have ended at `FAR`."""
        own = eta[1]
        if not self.zero_link.log_concave:
            own = namespace(own).where(abs(own) == FAR, own * 1e30, own)
        return self.zero_link.tails(own)

    def zero_weight(self, eta: Array, tails: Tails, event: Array, other: Array) -> Array:
        """The information of a binary regression, whose response has these two shares."""
        curvature = self.zero_link.curvature(eta[1])
        up, down = tails.up, tails.down
        return event * up * (up - curvature) + other * down * (down + curvature)


def probability_link(link: Link, argument: str) -> Link:
    if link.mu_range != (0.0, 1.0):
        raise GLMError(
            f"{argument}={link.name!r} can give a probability outside 0 to 1. Use 'logit', "
            "'probit', 'cloglog', 'loglog' or 'cauchit'."
        )
    return link


def with_zero_part(
    value: Array, count: LogDensity, score: Array, weight: Array | None, cross: list[Array]
) -> LogDensity:
    """The count's derivatives with the zero part's put second."""

    def inserted(row: list[Any], own: Any) -> list[Any]:
        return [row[0], own, *row[1:]]

    if weight is None:
        return LogDensity(value, inserted(count.score, score), [])
    rows = [inserted(row, own) for row, own in zip(count.information, cross, strict=True)]
    return LogDensity(value, inserted(count.score, score), inserted(rows, inserted(cross, weight)))
