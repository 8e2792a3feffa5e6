"""The beta-binomial family (Williams 1975), with a predictor for the precision."""

from collections.abc import Iterator
from math import log, nan

import numpy as np

from pyglm.arrays import Array, namespace
from pyglm.design.block import Block
from pyglm.errors import GLMError
from pyglm.families.binomial import binomial
from pyglm.families.count_family import NEGLIGIBLE
from pyglm.families.family import Working
from pyglm.families.links import LinkLike
from pyglm.families.log_gamma import log1pmx, log_of_ratio, rising
from pyglm.families.mean_dispersion import MeanAndDispersion, log_scale, residual
from pyglm.families.numerics import stirling_rest, x_log_ratio
from pyglm.families.vector import trials_of
from pyglm.optim.objective import Information

_MOST_TRIALS = 10**7  # in a row whose probabilities are summed
_BATCH = 2**18  # probabilities


class beta_binomial(MeanAndDispersion):
    """Successes among n trials, whose probability is beta with mean mu and precision phi.

    The response is `cbind(successes, failures)`, or proportions with the trials as weights. The
    variance is the binomial's times (phi + n) / (phi + 1). log(phi) is constant unless
    `glm(..., dispersion=)` gives it terms.

    Args:
        link: The mean's; by default the logit.

    >>> litters = {"alive": [9, 2, 10, 5, 8, 1], "dead": [1, 8, 0, 4, 1, 7]}
    >>> list(glm("cbind(alive, dead) ~ 1", litters, beta_binomial()).coef.index)
    ['(Intercept)', 'dispersion_(Intercept)']
    """

    name = "beta_binomial"
    default_link = "logit"
    mu_range = (0.0, 1.0)
    takes_labels = True
    discrete = "successes"
    scale = "precision"
    scale_limits = (
        "The precision is 0: each row's trials all agree, and so count as a single trial.",
        "The precision is infinite: there is no overdispersion, and this is the binomial fit.",
    )

    def __init__(self, link: LinkLike | None = None) -> None:
        super().__init__(link)
        self.mean_family = binomial(self.link)

    def response(self, block: Block, count: int) -> Array:
        """The proportion and the trials. As the prior weights hold those, rows are per trial."""
        trials = trials_of(block)
        return namespace(trials).stack([block.y, trials + (trials == 0)])

    def observed(self, y: Array) -> Array:
        return y[0]

    def with_trials(self, eta: Array, trials: Array) -> Array:
        return namespace(eta).concat([eta, trials[None]])

    def further_start(self, deviance: float, mean: float, weight: float) -> float:
        if weight == 1:
            raise GLMError(
                "beta_binomial needs rows of more than one trial, as in cbind(successes, failures) "
                "or proportions with the trials as weights=. For single outcomes, use binomial()."
            )
        return log(max((weight - 1) / max(deviance * weight - 1, 0.5) - 1, 0.5))

    def derivatives(self, y: Array, eta: Array, s: Array, information: Information) -> Working:
        """The deviance is 2 n KL(y, q) + 2 phi KL(mu, q) and what Stirling's formula leaves, where
        q is the posterior mean of the probability. Nothing cancels as phi grows.
        """
        xp, (y, n), (mu, rest, (_, _, up, down)) = namespace(eta), y, self.probabilities(eta)
        phi, k, m = xp.exp(s), n * y, n * (1 - y)
        a, b, total = mu * phi, rest * phi, phi + n
        q, q_rest, gap = (a + k) / total, (b + m) / total, residual(y, mu, rest)
        shift, excess = gap * (n / total), gap * n * (phi / total)  # q - mu, and k - n q
        of_a, of_b, of_phi = rising(a, k), rising(b, m), rising(phi, n)
        left, right = log_of_ratio(q / mu, shift / mu), log_of_ratio(q_rest / rest, -shift / rest)
        prior = a * log1pmx(shift / mu, left) + b * log1pmx(-shift / rest, right)
        half = x_log_ratio(k, excess, n * q) + x_log_ratio(m, -excess, n * q_rest) - prior
        deviance = 2 * (half - of_a.value - of_b.value + of_phi.value) / n
        score = up * (of_a.first + a * left) - down * (of_b.first + b * right)
        further = of_a.first + of_b.first - of_phi.first + prior
        if not information:
            return Working(deviance, (score / n, further / n), None)
        left, right = k * (a / (a + k)) - of_a.second, m * (b / (b + m)) - of_b.second
        pearson = (excess / (a + k)) * (excess / q_rest)
        weights = (
            up * up * left + down * down * right - score * self.link.curvature(eta),
            up * left - down * right - score,
            of_phi.second - of_a.second - of_b.second - pearson - further,
        )
        return Working(deviance, (score / n, further / n), [weight / n for weight in weights])

    def saturated(self, y: Array) -> Array:
        """The binomial's, so that without overdispersion the deviance is the binomial's too."""
        y, n = y
        return (stirling_rest(n) - stirling_rest(n * y) - stirling_rest(n * (1 - y))) / n

    def divergence(self, y: Array, count: int) -> Array:
        xp = namespace(y)
        side = xp.sign(y[0]) - xp.sign(1 - y[0])  # where all the trials agree, phi may go to 0
        return xp.stack([side, -abs(side)])

    def vanished(self, y: Array, eta: Array) -> Array:
        """The precision moves a row's log-likelihood by about n / phi."""
        xp, signs = namespace(eta), namespace(eta).zeros_like(eta)
        signs[1][xp.log(y[1]) - eta[1] < NEGLIGIBLE] = 1.0
        return signs

    def variance_at(self, eta: Array) -> Array:
        (mu, rest, _), phi = self.probabilities(eta[0]), namespace(eta).exp(log_scale(eta))
        return (mu * rest * (phi + eta[2]) / (phi + 1))[None]

    def draw(self, eta: Array, random: np.random.Generator) -> Array:
        (mu, rest, _), phi, n = self.probabilities(eta[0]), np.exp(log_scale(eta)), _whole(eta[2])
        chance = random.beta(mu * phi, rest * phi)
        # At the limit phi = 0 a row's trials all succeed or all fail.
        chance = np.where(phi < 1e-15, random.random(len(n)) < mu, chance)
        return random.binomial(n, chance) / np.where(n > 0, n, nan)

    def tails(self, y: Array, eta: Array) -> tuple[Array, Array, Array]:
        areas, k = np.full((3, len(y)), nan), _whole(y * eta[2])
        for rows, table in self._tables(eta):
            side = np.arange(table.shape[1]) - k[rows, None]
            areas[:, rows] = [(table * part).sum(1) for part in (side < 0, side > 0, side == 0)]
        return areas[0], areas[1], areas[2]

    def quantile(self, p: float, eta: Array, se: Array) -> Array:
        found = np.full(eta.shape[1], nan)
        for rows, table in self._tables(eta):
            found[rows] = (table.cumsum(1) < p).sum(1) / eta[2, rows]
        return found

    def _tables(self, eta: Array) -> Iterator[tuple[Array, Array]]:
        """Rows with about as many trials, and their probabilities of 0, 1, ... successes."""
        known = np.isfinite(eta).all(0)
        trials, (mu, rest, _) = _whole(np.where(known, eta[2], 0)), self.probabilities(eta[0])
        if trials.max(initial=0) > _MOST_TRIALS:
            raise GLMError(
                f"The beta-binomial distribution is summed for at most {_MOST_TRIALS:,} trials, "
                f"and a row has {trials.max():,}. With so many, fit the proportions with beta()."
            )
        phi, sizes = np.exp(log_scale(eta)), np.frexp(trials)[1]
        for size in np.unique(sizes[trials > 0]).tolist():
            alike, step = np.flatnonzero(sizes == size), max(_BATCH >> size, 1)
            for rows in np.split(alike, range(step, len(alike), step)):
                a, b, n = (x[rows, None] for x in (mu * phi, rest * phi, trials))
                j = np.arange(n.max())
                left = np.maximum(n - j, 1)
                logs = np.log((a + j) * left) - np.log((b + (left - 1)) * (j + 1))
                logs = np.where(j < n, logs, -np.inf).cumsum(1)  # of P(j + 1) / P(0)
                logs = np.column_stack([np.zeros(len(rows)), logs])
                table = np.exp(logs - logs.max(1, keepdims=True))
                yield rows, table / table.sum(1, keepdims=True)


def _whole(counts: Array) -> Array:
    if (wrong := abs(counts - counts.round()) > 1e-3).any():
        raise GLMError(
            "The trials and successes of a beta_binomial fit must be whole numbers for it to have "
            f"a distribution, but one is {counts[wrong][0]:.6g}. Pass the trials as weights=."
        )
    return counts.round().astype(np.int64)
