"""Average marginal effects, with standard errors by the delta method."""

from typing import Any

import numpy as np
import pandas as pd

from pyglm.arrays import Array
from pyglm.effects.changes import Change
from pyglm.effects.effects import Effects, average_effects
from pyglm.effects.tidy import combined_variance, wald_frame
from pyglm.effects.totals import MeanTotaller, VectorTotaller
from pyglm.errors import check_level
from pyglm.estimation.solution import Solution
from pyglm.inference.covariance import requested
from pyglm.results.estimability import not_estimable
from pyglm.results.results import Results


def margins(
    fit: Results,
    variables: Any = None,
    *,
    newdata: Any = None,
    vcov: Any = None,
    level: float = 0.95,
    offset: Any = None,
    weights: Any = None,
    unseen: str = "error",
) -> pd.DataFrame:
    """The average effect of each data column on the mean, with every term that uses it rebuilt.

    A number's effect is a slope. That of a factor, a logical or a column of 0 and 1 is the change
    from its base level to each other level. An effect that the data cannot determine is NaN.
    A model of classes has the effects on each class's probability, named `class:column`.

    Args:
        variables: The data columns to vary; by default all that the terms use.
        newdata: The rows to average over; by default the fit's own.
        vcov: A robust covariance: a type such as `"HC3"`, or a matrix.
        level: The intervals' confidence level.
        offset: The new rows' offset, as in `predict`.
        weights: Each row's weight in the average; by default the prior weights, or 1 for new rows.
        unseen: `"nan"` leaves out, with a warning, new rows with a level that the fit did not see.

    >>> fit = glm("Purchased ~ poly(Age, 2) * Gender", ads, binomial())
    >>> list(fit.margins().index)
    ['Age', 'GenderMale']
    """
    check_level(level)
    if isinstance(vcov, str):  # once, for all the means
        vcov = np.nan_to_num(requested(fit, vcov)) if fit.layout.several else vcov
    totaller = (
        VectorTotaller(fit.layout, fit.solution)
        if fit.layout.several
        else MeanTotaller(fit.solution)
    )
    found = average_effects(fit, totaller, variables, newdata, offset, weights, unseen)
    names = [name for effects in found for name in effects.change.names]
    prefixes = [own.prefix for own in fit.layout.predictors] if fit.family.categorical else [""]
    tables = [
        effect_table(
            fit, [_of_mean(e, k, len(prefixes)) for e in found], vcov, level, [p + n for n in names]
        )
        for k, p in enumerate(prefixes)
    ]
    return pd.concat(tables) if len(tables) > 1 else tables[0]


def _of_mean(effects: Effects, which: int, count: int) -> Effects:
    """Those on one of a model's means."""
    means = effects.means
    return effects._replace(means=means.reshape(len(means), count, means.shape[-1])[:, which])


def effect_table(
    fit: Results, found: list[Effects], vcov: Any, level: float, names: list[str]
) -> pd.DataFrame:
    """The effects, each a row of its change's `means`, with their tests and intervals."""
    empty = np.empty((0, 1 + len(fit.solution.coef)))
    means = np.concatenate([empty, *(effects.means for effects in found)])
    estimate, gradient = means[:, 0], means[:, 1:]
    variance = combined_variance(fit, np.where(np.isfinite(gradient), gradient, 0.0), vcov)
    if found:
        flags = (_undetermined(fit, *effects) for effects in found)
        unknown, unbounded = map(np.concatenate, zip(*flags, strict=True))
        estimate[unknown] = np.nan
        variance[unbounded | ~np.isfinite(estimate)] = np.nan
    return wald_frame(estimate, np.sqrt(variance), fit.df_wald, level, pd.Index(names))


def _undetermined(fit: Results, change: Change, means: Array) -> tuple[Array, Array]:
    """Which effects have no estimate, and which have no standard error."""
    solution, layout = fit.solution, fit.layout
    lacking = _inestimable(solution, np.flatnonzero(layout.within(change.moved)), means[:, 1:])
    infinite = layout.any_by_column(fit.undefined & ~solution.aliased)[change.moved]
    unbounded = np.full(len(means), infinite.any())
    if change.values is None:  # a slope through an infinite coefficient, or of steps alone
        lacking = lacking | unbounded | ~means.any(1)
    elif getattr(change.values, "ndim", 1) == 2:
        settings: Array = change.values
        unbounded = (settings[1:, infinite] != settings[0, infinite]).any(1)
    return lacking, unbounded


def _inestimable(solution: Solution, moved: Array, gradient: Array) -> Array:
    if solution.null is None:
        return np.full(len(gradient), len(moved) > 0 and solution.aliased[moved].all())
    # Where the null vector misses the gradient, a difference of totals leaves only rounding.
    noise = abs(gradient[:, moved]).max(1, initial=0.0) * abs(solution.null).max()
    return not_estimable(solution, gradient, noise)
