"""Average marginal effects, with standard errors by the delta method."""

from typing import Any

import numpy as np
import pandas as pd

from pyglm.arrays import Array
from pyglm.errors import check_level
from pyglm.reading.effects import Effects, average_effects
from pyglm.reading.tidy import combined_variance, wald_frame
from pyglm.reading.totals import MeanTotaller
from pyglm.results.results import Results
from pyglm.solvers.rank import column_sizes, independent, null_part


def margins(
    fit: Results,
    variables: Any = None,
    *,
    newdata: Any = None,
    vcov: Any = None,
    level: float = 0.95,
    offset: Any = None,
    weights: Any = None,
) -> pd.DataFrame:
    """The average effect of each data column on the mean, with every term that uses it rebuilt.

    A number's effect is a slope. That of a factor, a logical or a column of 0 and 1 is the change
    from its base level to each other level. An effect that the data cannot determine is NaN.

    Args:
        variables: The data columns to vary; by default all that the terms use.
        newdata: The rows to average over; by default the fit's own.
        vcov: A robust covariance: a type such as `"HC3"`, or a matrix.
        level: The intervals' confidence level.
        offset: The new rows' offset, as in `predict`.
        weights: Each row's weight in the average; by default the prior weights, or 1 for new rows.

    >>> fit = glm("Purchased ~ poly(Age, 2) * Gender", ads, binomial())
    >>> list(fit.margins().index)
    ['Age', 'GenderMale']
    """
    check_level(level)
    found = average_effects(fit, MeanTotaller(fit.solution), variables, newdata, offset, weights)
    names = [name for effects in found for name in effects.change.names]
    empty = np.empty((0, 1 + len(fit.model.names)))
    means = np.concatenate([empty, *(effects.means for effects in found)])
    estimate, gradient = means[:, 0], means[:, 1:]
    variance = combined_variance(fit, np.nan_to_num(gradient), vcov)
    if found:
        unknown, unbounded = map(np.concatenate, zip(*_trouble(fit, found), strict=True))
        estimate[unknown] = np.nan
        variance[unbounded | ~np.isfinite(estimate)] = np.nan
    return wald_frame(estimate, np.sqrt(variance), fit.df_wald, level, pd.Index(names))


def _trouble(fit: Results, found: list[Effects]) -> list[tuple[Array, Array]]:
    """For each change, which effects have no estimate, and which have no standard error."""
    solution, trouble = fit.solution, []
    infinite = fit.undefined & ~solution.aliased
    unknown = inestimable(fit, found)
    for (change, means), lacking in zip(found, unknown, strict=True):
        runs_off = infinite[change.moved]
        unbounded = np.full(len(means), runs_off.any())
        if change.values is None:  # a slope through an infinite coefficient, or of steps alone
            lacking = lacking | unbounded | ~means.any(1)
        elif getattr(change.values, "ndim", 1) == 2:
            settings: Array = change.values
            unbounded = (settings[1:, runs_off] != settings[0, runs_off]).any(1)
        trouble.append((lacking, unbounded))
    return trouble


def inestimable(fit: Results, found: list[Effects]) -> list[Array]:
    """Which effects would be different had another value than 0 been given to an aliased column."""
    aliased, training = fit.solution.aliased, fit._training
    flags = [np.zeros(len(effects.means), bool) for effects in found]
    touched = [i for i, effects in enumerate(found) if aliased[effects.change.moved].any()]
    if not touched:
        return flags
    if training is None:
        return [np.full(len(means), aliased[change.moved].all()) for change, means in found]
    basis, sizes = independent(training.design.basis()), column_sizes(training.design)
    sizes = np.where(sizes > 0, sizes, 1.0)
    generic = np.random.default_rng(0).uniform(1, 2, len(aliased)) / sizes
    for i in touched:
        change, gradient = found[i].change, found[i].means[:, 1:]
        own = np.isin(np.arange(len(aliased)), change.moved) & aliased
        null = null_part(basis, own * generic)
        scale = (abs(gradient) / sizes).max(1) * (abs(null) * sizes).max()
        flags[i] = abs(gradient @ null) > 1e-6 * scale
    return flags
