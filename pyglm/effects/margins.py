"""Average marginal effects, with standard errors by the delta method."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from pyglm.arrays import Array
from pyglm.data.variables import label
from pyglm.effects.changes import Change
from pyglm.effects.effects import Standardisation
from pyglm.effects.groups import By
from pyglm.effects.settings import At, Names, crossed_index, given_axes
from pyglm.effects.which_rows import sample_of
from pyglm.errors import GLMError, check_choice, check_level
from pyglm.estimation.solution import Solution
from pyglm.inference.covariance import using
from pyglm.inference.delta_method import combined_variance, wald_columns, wald_table
from pyglm.results.estimability import not_estimable
from pyglm.results.limits import limits
from pyglm.results.results import Results


def margins(
    fit: Results,
    variables: Names = None,
    *,
    by: By = None,
    at: At = None,
    scale: str = "difference",
    newdata: object = None,
    vcov: str | ArrayLike | None = None,
    level: float = 0.95,
    offset: str | ArrayLike | None = None,
    weights: str | ArrayLike | None = None,
    unseen: str = "error",
) -> pd.DataFrame:
    """The average effect of each data column on the mean, with every term that uses it rebuilt.

    A number's effect is a slope. That of a factor, a logical or a column of 0 and 1 is the change
    from its base level to each other level. An effect that is not estimable is NaN.
    A model of classes has the effects on each class's probability, named `class:column`.

    Args:
        variables: The data columns to vary; by default all that the terms use.
        by: Columns, expressions or arrays. Each group of rows that they make is averaged apart.
        at: Values to give columns in every row first, such as `{"Age": [30, 50]}`.
        scale: `"difference"`; or the `"ratio"` or `"odds_ratio"` of two averages, with its test and
            interval made on the log scale. A number's ratio is that for one unit more.
        newdata: The rows to average over; by default the fit's own.
        vcov: A robust covariance: a type such as `"HC3"`, or a matrix.
        level: The intervals' confidence level.
        offset: The new rows' offset, as in `predict`.
        weights: Each row's weight in the average; by default the prior weights, or 1 for new rows.
        unseen: As in `predict`. `"nan"` leaves out, with a warning, rows with a new level.

    >>> fit = glm("Purchased ~ poly(Age, 2) * Gender", ads, binomial())
    >>> list(fit.margins().index)
    ['Age', 'GenderMale']
    >>> list(fit.margins("Gender", at={"Age": [30, 50]}, scale="ratio").index)
    [('GenderMale', 30), ('GenderMale', 50)]
    """
    check_level(level)
    check_choice("scale", scale, ("difference", "ratio", "odds_ratio"))
    sample = sample_of(fit, newdata, offset, weights, unseen)
    rows = Standardisation(fit, sample)
    changes = [c._replace(unit=scale != "difference") for c in rows.changes(variables)]
    for change in (c for c in changes if c.column and fit.model.groups and not len(c.moved)):
        _check_not_grouping(fit, str(change.column))
    found, settings, groups = rows.averages(changes, given_axes(fit.model, sample, at), by)

    fit = using(fit, vcov)
    prefixes = [f"{label(name)}:" for name in fit.model.classes] if fit.family.categorical else [""]
    parts = [
        _effects(fit, change, means[k], scale)
        for k in range(len(prefixes))
        for change, means in zip(changes, found, strict=True)
    ]
    effects = np.vstack(parts or [np.empty((0, 1 + fit.layout.size))])
    estimate, gradient = effects[:, 0], effects[:, 1:]
    defined: Array = np.isfinite(effects).all(1)
    variance = combined_variance(fit, np.where(defined[:, None], gradient, 0.0), None)
    se = np.where(defined, np.sqrt(variance), np.nan)
    columns = wald_columns(estimate, se, fit.df_wald, level)
    names = [prefix + name for prefix in prefixes for change in changes for name in change.names]
    index = crossed_index({"term": [*names]}, settings, groups) if settings or groups else names
    return wald_table(columns if scale == "difference" else exponentiated(columns), index)


def _check_not_grouping(fit: Results, column: str) -> None:
    if any(column == by.column for own in fit.model.groups for by in own.terms[0].by):
        raise GLMError(
            f"{column!r} is only a grouping factor, whose effects have no standard errors here. "
            "See ranef() or absorbed(), or pass it as by=."
        )


@np.errstate(all="ignore")
def exponentiated(columns: Array) -> Array:
    """Wald columns on the log scale as ratios. The standard error becomes that of the ratio."""
    columns[[0, 4, 5]] = np.exp(columns[[0, 4, 5]])
    columns[1] *= columns[0]
    return columns


@np.errstate(all="ignore")
def _effects(fit: Results, change: Change, means: Array, scale: str) -> Array:
    """Each value against the first: a difference or a log ratio, and then its gradient.

    The gradient is NaN where there is no standard error.
    """
    means = means if scale == "difference" else _logarithms(means, scale)
    effects = (means[1:] - means[0]).reshape(-1, means.shape[-1])
    if scale != "difference":  # under the log link the other coefficients cancel, but for rounding
        effects[abs(effects) < 1e-13 * abs(means[1:]).reshape(effects.shape)] = 0.0
    unknown, unbounded = _undetermined(fit, change, effects)
    effects[unknown, 0] = effects[unbounded, 1:] = np.nan
    return effects


def _logarithms(means: Array, scale: str) -> Array:
    """The logarithms or the logits of averages, each followed by its gradient."""
    mu, odds = means[..., :1], scale == "odds_ratio"
    if (wrong := (mu < 0) | (odds & (mu > 1 + 1e-12))).any():
        raise GLMError(
            f"scale={scale!r} needs means {'between 0 and 1' if odds else 'that are positive'}, "
            f"but an average prediction is {mu[wrong][0]:.4g}. Use scale='difference'."
        )
    complement = (1 - mu).clip(0) if odds else 1.0
    return np.concatenate([np.log(mu / complement), means[..., 1:] / (mu * complement)], axis=-1)


def _undetermined(fit: Results, change: Change, effects: Array) -> tuple[Array, Array]:
    """Which effects have no estimate, and which have no standard error."""
    solution, layout = fit.solution, fit.layout
    unknown = _inestimable(solution, np.flatnonzero(layout.within(change.moved)), effects[:, 1:])
    at_limit = (layout.predictor[:, None] == list(limits(fit))).any(1)  # in every row: constant
    infinite = layout.any_by_column(fit.undefined & ~solution.aliased & ~at_limit)[change.moved]
    unbounded = np.full(len(effects), infinite.any())
    if change.values is None:  # no slope through an infinite coefficient, or of a step function
        unknown = unknown | unbounded | (change.transformed and not effects.any())
    elif change.direct:
        settings: Array = change.values
        differs = (settings[1:, infinite] != settings[0, infinite]).any(1)
        unbounded = np.repeat(differs, len(effects) // len(differs))
    return unknown, unbounded


def _inestimable(solution: Solution, moved: Array, gradient: Array) -> Array:
    if solution.null is None:
        return np.full(len(gradient), len(moved) > 0 and solution.aliased[moved].all())
    # A difference of totals leaves rounding error where its gradient should be zero.
    noise = abs(gradient[:, moved]).max(1, initial=0.0) * abs(solution.null).max()
    return not_estimable(solution, gradient, noise)
