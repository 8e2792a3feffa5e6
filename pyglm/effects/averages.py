"""Average predictions: standardised means and risks, with delta-method standard errors."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from pyglm.arguments import one_or_more
from pyglm.arrays import Array
from pyglm.data.frame import Frame
from pyglm.data.variables import Factor
from pyglm.effects.changes import UNCHANGED
from pyglm.effects.effects import Standardisation, class_labels, mean_errors
from pyglm.effects.groups import By, Labels, listed
from pyglm.effects.sample import Sample
from pyglm.effects.settings import (
    At,
    Axis,
    Names,
    column_named,
    column_users,
    crossed_index,
    given_axes,
    level_axis,
    number_axis,
)
from pyglm.effects.slices import ColumnSubset, most_levels
from pyglm.effects.totals import row_counts
from pyglm.effects.which_rows import sample_of
from pyglm.errors import GLMError, check_level
from pyglm.formula.model import Model
from pyglm.inference.covariance import using
from pyglm.inference.delta_method import wald_frame
from pyglm.model_frame.coefficients import AnyModel
from pyglm.model_frame.recover import recovered
from pyglm.results.results import Results


def average_predictions(
    fit: Results,
    variables: Names | At = None,
    by: By = None,
    at: At = None,
    *,
    newdata: object = None,
    vcov: str | ArrayLike | None = None,
    level: float = 0.95,
    offset: str | ArrayLike | None = None,
    weights: str | ArrayLike | None = None,
    unseen: str = "error",
) -> pd.DataFrame:
    """The average predicted mean, had every row had each level of `variables` in turn.

    This is regression standardisation, as in `marginaleffects::avg_predictions`. The columns are
    `estimate`, `se`, `lower` and `upper`. A model of classes has rows for each class.

    Args:
        variables: The data columns to set: a factor to each level, and a number to each of its
            five-number summary. Or a dict of columns and their values.
        by: Columns, expressions or arrays. Each group of rows that they make is averaged apart.
        at: Values to give other columns in every row, such as `{"Age": [30, 50]}`.
        newdata: The rows to average over; by default the fit's own.
        vcov: A robust covariance: a type such as `"HC3"`, or a matrix.
        level: The intervals' confidence level.
        offset: The new rows' offset, as in `predict`.
        weights: Each row's weight in the average; by default the prior weights, or 1 for new rows.
        unseen: As in `predict`. `"nan"` leaves out, with a warning, rows with a new level.

    >>> fit = glm("Purchased ~ Age + Gender", ads, binomial())
    >>> list(fit.average_predictions("Gender").index)
    ['Female', 'Male']
    """
    check_level(level)
    model, sample = fit.model, sample_of(fit, newdata, offset, weights, unseen)
    rows, users = Standardisation(fit, sample), column_users(model, sample)
    axes = given_axes(model, sample, at)
    names = [] if variables is None else [column_named(x, users) for x in one_or_more(variables)]
    if isinstance(variables, Mapping):
        if both := [name for name in names if name in axes]:
            raise GLMError(f"variables= and at= both give values for {both[0]!r}. Keep one.")
        axes |= given_axes(model, sample, variables)

    change, levels, order = UNCHANGED, Labels(), [0]
    if len(names) == 1 and names[0] not in axes:  # all its levels may then take a single pass
        found = rows.changes(names)
        shared = any(v in own for v in users[names[0]] for n, own in users.items() if n != names[0])
        if len(found) == 1 and found[0].levels and (found[0].column or not shared):
            change, column = found[0], names.pop()
            order = change.natural_order()
            levels = {column: [change.levels[i] for i in order]}
    named = {name: axes.get(name) or _default_axis(model, sample, name) for name in names}
    named = {name: axis._replace(shown=True) for name, axis in named.items()}
    axes = named | {name: axis for name, axis in axes.items() if name not in named}
    by = [x for x in listed(by) if not (isinstance(x, str) and x in levels)]

    (means,), settings, groups = rows.averages([change], axes, by)
    fit = using(fit, vcov)
    estimate, se = mean_errors(fit, means[:, order].reshape(-1, means.shape[-1]), vcov)
    index = crossed_index(class_labels(fit), levels, settings, groups)
    return wald_frame(estimate, se, fit.df_wald, level, index).drop(
        columns=["statistic", "p_value"]
    )


def _default_axis(model: AnyModel, sample: Sample, column: str) -> Axis:
    """A factor's levels, or else Tukey's five-number summary."""
    if isinstance(model, Model):
        examples = sample.examples([column], model)
        if isinstance(x := examples.variable(column), Factor):
            return level_axis(x)
        parts = sample.map(lambda part: part.columns([column]).variable(column), [column])
        x = np.concatenate(list(parts))
    else:
        found = recovered(model, sample.design, column)
        assert found is not None
        x = sample.design.rows.column(found[0])
        examples = ColumnSubset(Frame({column: x}), {}, 0)
    counts = sample.design.rows.column(row_counts)
    kept = ~np.isnan(x) & (counts > 0)
    values, codes = np.unique(x[kept], return_inverse=True)
    if len(values) > max(2, most_levels(model, column, sample.frame)):
        values = np.unique(_five_numbers(values, np.bincount(codes, counts[kept])))
    return number_axis(examples, column, values)


def _five_numbers(values: Array, counts: Array) -> Array:
    """The extremes, hinges and median of sorted values that occur so many times each."""
    n, cumulative = counts.sum(), np.cumsum(counts)
    hinge = (n + 3) // 2 / 2
    ranks = np.array([1, hinge, (n + 1) / 2, n + 1 - hinge, n])
    neighbours = np.searchsorted(cumulative, [np.floor(ranks), np.ceil(ranks)])
    return values.take(neighbours, mode="clip").mean(0)
