"""Randomised quantile residuals and simulated responses.

The random numbers follow the order of the rows, so a seed gives the same result however the rows
are stored and however many threads work on them.
"""

from collections.abc import Callable
from functools import partial
from math import nan
from typing import Any

import numpy as np
import pandas as pd

from pyglm.arguments import check_count
from pyglm.arrays import Array, to_host
from pyglm.capacity import check_table
from pyglm.design.block import Block
from pyglm.design.design import Design
from pyglm.design.groups import total_effects
from pyglm.errors import GLMError
from pyglm.estimation.linear_predictors import LinearPredictors
from pyglm.families import VectorFamily
from pyglm.families.distributions import distribution_of
from pyglm.families.distributions.base import Distribution, Random, TailAreas, normal_score
from pyglm.families.distributions.discrete import (
    Binomial,
    Counts,
    NegativeBinomial,
    Poisson,
    is_whole,
)
from pyglm.parallel import ordered_map
from pyglm.results.mixed import components
from pyglm.results.results import Results
from pyglm.results.rowwise import residuals, unit_weights

_RUN = 16_384  # rows that share a stream of random numbers


def quantile_residuals(fit: Results, seed: Any) -> pd.Series:
    """Dunn and Smyth's residuals: standard normal if the model is right."""
    training, kind, streams = fit.training, distribution_of(fit.family), random_streams(seed)
    if isinstance(family := fit.family, VectorFamily):
        if training.design.rows.reduce(lambda block: int("share0" in block.values)):
            raise GLMError(
                "Quantile residuals need one class in each row, but this response is a matrix of "
                "counts. Use residuals('pearson')."
            )
        y, eta = training.design.rows.column(lambda block: to_host(block.y)), _predictors(fit)
        return training.by_row(
            normal_score(TailAreas(*family.tails(y, eta)), streams(0).random(len(y)))
        )
    design, family, eta = training.design, fit.family, fit.solution.eta(training.design)

    def by_deviance() -> Array:
        values = design.rows.column(lambda b: residuals(family, "deviance", b, eta(b)))
        return values / np.sqrt(fit.dispersion or nan)

    def scores(response: Distribution, y: Array, random: Random) -> Array:
        return normal_score(response.tails(y), random.random(len(y)))

    if kind is None:
        return training.by_row(by_deviance())
    values = _by_runs(fit, design, kind, streams, scores, ())
    if (far := np.isinf(values)).any():  # the area underflows, and the two residuals agree closely
        values[far] = by_deviance()[far]
    return training.by_row(values)


def simulate(
    fit: Results, n: int = 1, seed: Any = None, *, conditional: bool = False
) -> pd.DataFrame:
    """`n` sets of responses drawn from the fitted model, on the scale of `fitted`.

    Args:
        n: How many columns, `sim_1` and so on, to draw.
        seed: A whole number or a NumPy `Generator`.
        conditional: Whether to keep the fitted random effects. By default each set has new ones.

    >>> glm("Visits ~ Age", ads, poisson()).simulate(3, seed=1).shape
    (400, 3)
    """
    training, kind = fit.training, distribution_of(fit.family)
    if fit.call.mixed and not conditional:
        return _with_new_effects(fit, n, random_streams(seed)(0))
    if isinstance(fit.family, VectorFamily):
        return _vector_draws(fit, fit.family, n, random_streams(seed)(0))
    if kind is None:
        raise GLMError(
            f"The {fit.family.name} family has no distribution to simulate from. Fit one that has, "
            "such as negative_binomial() for overdispersed counts."
        )
    check_draws(training.design.rows.n, n)

    def draws(response: Distribution, y: Array, random: Random) -> Array:
        return response.draw(random, n)

    values = _by_runs(fit, training.design, kind, random_streams(seed), draws, (n,))
    return training.by_row(values.T, [f"sim_{i + 1}" for i in range(n)])


def _with_new_effects(fit: Results, n: int, random: Random) -> pd.DataFrame:
    training, groups = fit.training, [grouping.group for grouping in fit.model.groups]
    check_draws(training.design.rows.n, n)
    factors, columns = [(len(g.cells), own.factor) for g, own in components(fit)], {}
    for i in range(n):
        effects = [random.normal(size=(levels, len(own))) @ own.T for levels, own in factors]
        other = fit.with_training(training.with_derived(partial(total_effects, groups, effects)))
        columns[f"sim_{i + 1}"] = (draw := simulate(other, 1, random, conditional=True)).sim_1.array
    return pd.DataFrame(columns, draw.index)


def _predictors(fit: Results) -> Array:
    """The several linear predictors of every row."""
    design = fit.training.design
    predictors = LinearPredictors(fit.layout.vector(design), fit.solution)
    return design.rows.column(lambda block: predictors.distribution(block).T).T


def _vector_draws(fit: Results, family: VectorFamily, n: int, random: Random) -> pd.DataFrame:
    """One draw for each row, whatever its weight."""
    training, classes = fit.training, pd.Index(fit.model.classes)
    check_draws(training.design.rows.n, n)
    if training.design.rows.reduce(lambda block: int("share0" in block.values)):
        raise GLMError(
            "simulate() draws one class for each row, but this response is a matrix of counts. "
            "Pass each row's total and fit.fitted to NumPy's Generator.multinomial."
        )
    eta = _predictors(fit)
    draws = np.array([family.draw(eta, random) for _ in range(n)], float)
    table = training.by_row(draws.T, [f"sim_{i + 1}" for i in range(n)])
    if not family.categorical:
        return table
    codes = table.fillna(-1).astype(int)
    columns = {name: pd.Categorical.from_codes(own, classes) for name, own in codes.items()}
    return pd.DataFrame(columns, table.index)


def check_draws(rows: int, n: int) -> None:
    check_count("n", n)
    check_table("simulate()", rows, n, "Draw fewer at a time.")


def random_streams(seed: Any) -> Callable[[int], Random]:
    try:
        entropy = int(np.random.default_rng(seed).integers(2**63))
    except (TypeError, ValueError):
        raise GLMError(f"seed={seed!r} must be a whole number of 0 or more, or None.") from None
    return lambda start: np.random.default_rng([entropy, start])


def _by_runs(
    fit: Results,
    design: Design,
    kind: type[Distribution],
    streams: Callable[[int], Random],
    compute: Callable[[Distribution, Array, Random], Array],
    shape: tuple[int, ...],
) -> Array:
    """A random result for each row: NaN in those without weight, and so without a distribution."""
    y, mu, wt = _columns(fit, design, kind)
    family, dispersion = fit.family, fit.dispersion
    out = np.empty((*shape, len(y)))

    @np.errstate(all="ignore")
    def run(start: int) -> None:
        rows: Any = slice(start, start + _RUN)
        if not wt[rows].all():
            out[..., rows], rows = nan, start + np.flatnonzero(wt[rows])
        response = kind(family, mu[rows], wt[rows], dispersion)
        out[..., rows] = compute(response, y[rows], streams(start))

    if not dispersion > 0 and not issubclass(kind, Counts):
        raise GLMError("The fit is exact, so it has no dispersion. Use fewer terms or more rows.")
    threads = fit.call.control.threads if len(y) > _RUN else 1
    list(ordered_map(run, range(0, len(y), _RUN), threads))
    return out


def _columns(fit: Results, design: Design, kind: type[Distribution]) -> tuple[Array, Array, Array]:
    """The response, its mean, and the weight that sets its variance."""
    eta, link, binomial = fit.solution.eta(design), fit.family.link, kind is Binomial

    def columns(block: Block) -> Array:
        wt = block.values.get("trials") if binomial else None
        parts = block.y, link.linkinv(eta(block)), unit_weights(block) if wt is None else wt
        y, mu, wt = map(to_host, parts)
        return np.array(
            [y, mu, wt if block.zero_weight is None else wt * ~to_host(block.zero_weight)]
        ).T

    y, mu, wt = design.rows.column(columns).T
    # On counts, as in R, weights only say how much each row matters. On rates they are exposures.
    if (
        kind in (Poisson, NegativeBinomial)
        and fit.solution.totals.weighted
        and is_whole(y[wt > 0]).all()
    ):
        wt = np.sign(wt)
    return y, np.clip(mu, *fit.family.mu_range), wt
