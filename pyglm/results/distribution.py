"""The distribution of a new observation: each count's probability, and prediction intervals."""

from collections.abc import Callable
from math import nan
from typing import Any

import numpy as np

from pyglm.arrays import Array, to_host
from pyglm.capacity import check_table
from pyglm.design import costs
from pyglm.design.block import Block
from pyglm.design.design import Design
from pyglm.design.rows import greatest
from pyglm.errors import GLMError
from pyglm.estimation.linear_predictors import LinearPredictors
from pyglm.families import VectorFamily
from pyglm.families.distributions import distribution_of
from pyglm.families.distributions.base import Distribution
from pyglm.families.distributions.discrete import Counts
from pyglm.results.results import Results

Cumulative = Callable[[Array, Array], Array]  # P(Y <= y) for these values of y and rows

_NODES = 7  # of Gauss-Hermite quadrature over the linear predictor
_BISECTIONS = 40


def distribution_kind(fit: Results, purpose: str) -> type[Distribution]:
    if (kind := distribution_of(fit.family)) is None:
        raise GLMError(
            f"The {fit.family.name} family has no distribution for {purpose}. Fit one that has, "
            "such as negative_binomial() for overdispersed counts."
        )
    return kind


def counts_asked(fit: Results, at: Any) -> Array:
    """By default from 0 to the largest response, as in `pscl`."""
    if at is None:
        if not fit.has_rows:
            raise GLMError("A saved model needs the counts to be named, as in at=range(10).")
        top = fit.training.design.rows.reduce(lambda block: float(block.y.max()), greatest)
        check_table("type='distribution'", 1, int(top), "Choose the counts with at=.")
        return np.arange(int(np.ceil(top)) + 1)
    counts = np.atleast_1d(np.asarray(at))
    if (
        counts.ndim != 1
        or counts.dtype.kind not in "iuf"
        or (counts % 1 != 0).any()
        or (counts < 0).any()
    ):
        raise GLMError(f"at={at!r} must be counts, such as range(10).")
    return counts.astype(np.int64)


def probabilities(fit: Results, design: Design, counts: Array) -> Callable[[Block], Array]:
    """The function from a block to each row's probability of each of the counts."""
    family = fit.family
    if isinstance(family, VectorFamily):
        if family.discrete != "counts":
            raise GLMError(
                f"type='distribution' is for counts without an upper limit, not for {family!r}. "
                "Use interval='prediction' or simulate()."
            )
        predictors = LinearPredictors(fit.layout.vector(design), fit.solution)

        def of_several(block: Block) -> Array:
            eta = to_host(predictors.limiting(block))
            return np.column_stack(
                [family.tails(np.full(eta.shape[1], 1.0 * k), eta)[2] for k in counts]
            )

        return of_several
    kind, eta_of = distribution_kind(fit, "type='distribution'"), fit.solution.eta(design)
    if not issubclass(kind, Counts):
        raise GLMError(
            f"type='distribution' is for counts, not the {family.name} family. "
            "Use interval='prediction'."
        )

    def of(block: Block) -> Array:
        mu = to_host(family.linkinv(eta_of(block)))[:, None]
        possible = counts <= family.mu_range[1]
        return kind(family, mu, np.ones(mu.shape), 1.0).chance(1.0 * counts * possible) * possible

    return of


@np.errstate(all="ignore")
def prediction_interval(fit: Results, eta: Array, se: Array, weights: Array, width: float) -> Array:
    """The ends, for a new response whose linear predictor is normal about `eta`.

    They are quantiles of the family's distribution, mixed over that normal. Their tail areas are
    the normal ones beyond `width`, which allows for an estimated dispersion if it is a t quantile.
    """
    from scipy.special import ndtr

    family, dispersion, kind = (
        fit.family,
        fit.dispersion,
        distribution_kind(fit, "prediction intervals"),
    )
    if family.var_power == 0:  # as predict.lm
        spread = np.sqrt((se * family.mu_eta(eta)) ** 2 + dispersion / weights)
        return family.linkinv(eta) + width * spread * np.array([[-1], [1]])
    nodes, shares = np.polynomial.hermite_e.hermegauss(_NODES)
    if fit.call.mixed:  # the normal may then be far wider than the family's own distribution
        nodes = np.linspace(-5, 5, 201)
        shares = np.exp(-(nodes**2) / 2)
    means = np.clip(
        family.linkinv(eta + np.nan_to_num(se) * nodes[:, None]), 1e-300, family.mu_range[1]
    )
    steps = weights if issubclass(kind, Counts) else None

    def cumulative(y: Array, rows: Array) -> Array:
        above = np.zeros(len(rows))
        parts = min(len(nodes), 1 + len(nodes) * len(rows) // costs.FAMILY_VALUES)
        for some in np.array_split(np.arange(len(nodes)), parts):
            mu, wt = means[np.ix_(some, rows)].ravel(), np.tile(weights[rows], len(some))
            tails = kind(family, mu, wt, dispersion).tails(np.tile(y, len(some)))
            above += shares[some] @ tails.above.reshape(len(some), -1)
        return 1 - above / shares.sum()

    centre, top = family.linkinv(eta), family.mu_range[1]
    return np.array([_quantile(cumulative, ndtr(z), centre, steps, top) for z in (-width, width)])


def vector_interval(
    family: VectorFamily, eta: Array, se: Array, trials: Array | None, width: float
) -> Array:
    """Likewise for several linear predictors, which are taken as known."""
    from scipy.special import ndtr

    def cumulative(y: Array, rows: Array) -> Array:
        return 1 - family.tails(y, eta[:, rows])[1]

    with np.errstate(all="ignore"):
        eta = eta if trials is None else family.with_trials(eta, trials)
        ends = [family.quantile(ndtr(z), eta, se) for z in (-width, width)]
        if ends[0] is not None:
            return np.array(ends)
        mean = family.mean(eta)[0]
        steps = np.ones(len(mean)) if family.discrete and trials is None else trials
        return np.array(
            [
                _quantile(cumulative, ndtr(z), mean, steps, family.mu_range[1])
                for z in (-width, width)
            ]
        )


def _quantile(
    cumulative: Cumulative, p: float, mean: Array, steps: Array | None, top: float
) -> Array:
    """The least y >= 0 with P(Y <= y) >= p, by bisection. A count is y times `steps`."""
    per = np.ones(len(mean)) if steps is None else steps
    known = np.isfinite(mean * per) & (per > 0)
    high = np.where(known, np.maximum(mean, 1e-300) if steps is None else np.floor(mean * per), nan)
    low, rows = np.full(len(mean), 0.0 if steps is None else -1.0), np.flatnonzero(known)
    while len(rows := rows[cumulative(high[rows] / per[rows], rows) < p]):
        low[rows], high[rows] = (
            high[rows],
            np.minimum(2 * high[rows] + (steps is not None), top * per[rows]),
        )
        rows = rows[high[rows] > low[rows]]
    for _ in range(_BISECTIONS):
        rows = np.flatnonzero(high - low > (1e-7 * high if steps is None else 1))
        if not len(rows):
            break
        middle = (low[rows] + high[rows]) / 2
        middle = middle if steps is None else np.floor(middle)
        short = cumulative(middle / per[rows], rows) < p
        low[rows[short]], high[rows[~short]] = middle[short], middle[~short]
    return np.where((low == 0) & (high < 1e-11 * mean), 0.0, high) / per
