"""Average marginal effects, with standard errors by the delta method."""

from typing import Any

import numpy as np
import pandas as pd

from pyglm.arrays import Array
from pyglm.errors import check_level
from pyglm.reading.effects import Effects, average_effects
from pyglm.reading.tidy import combined_variance, wald_frame
from pyglm.reading.totals import MeanTotaller
from pyglm.results.estimability import not_estimable
from pyglm.results.results import Results
from pyglm.solvers.solution import Solution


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
    found = average_effects(
        fit, MeanTotaller(fit.solution), variables, newdata, offset, weights, unseen
    )
    names = [name for effects in found for name in effects.change.names]
    return effect_table(fit, found, vcov, level, pd.Index(names))


def effect_table(
    fit: Results, found: list[Effects], vcov: Any, level: float, index: Any
) -> pd.DataFrame:
    """The effects, each a row of its change's `means`, with their tests and intervals."""
    empty = np.empty((0, 1 + len(fit.solution.coef)))
    means = np.concatenate([empty, *(effects.means for effects in found)])
    estimate, gradient = means[:, 0], means[:, 1:]
    variance = combined_variance(fit, np.where(np.isfinite(gradient), gradient, 0.0), vcov)
    if found:
        unknown, unbounded = map(np.concatenate, zip(*doubts(fit, found), strict=True))
        estimate[unknown] = np.nan
        variance[unbounded | ~np.isfinite(estimate)] = np.nan
    return wald_frame(estimate, np.sqrt(variance), fit.df_wald, level, index)


def doubts(fit: Results, found: list[Effects]) -> list[tuple[Array, Array]]:
    """For each change, which effects have no estimate, and which have no standard error."""
    solution, trouble = fit.solution, []
    infinite = fit.undefined & ~solution.aliased
    for change, means in found:
        lacking = _inestimable(solution, change.moved, means[:, 1:])
        runs_off = infinite[change.moved]
        unbounded = np.full(len(means), runs_off.any())
        if change.values is None:  # a slope through an infinite coefficient, or of steps alone
            lacking = lacking | unbounded | ~means.any(1)
        elif getattr(change.values, "ndim", 1) == 2:
            settings: Array = change.values
            unbounded = (settings[1:, runs_off] != settings[0, runs_off]).any(1)
        trouble.append((lacking, unbounded))
    return trouble


def _inestimable(solution: Solution, moved: Array, gradient: Array) -> Array:
    if solution.null is None:
        return np.full(len(gradient), len(moved) > 0 and solution.aliased[moved].all())
    # Where the null vector misses the gradient, a difference of totals leaves only rounding.
    noise = abs(gradient[:, moved]).max(1, initial=0.0) * abs(solution.null).max()
    return not_estimable(solution, gradient, noise)
