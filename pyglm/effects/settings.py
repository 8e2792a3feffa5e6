"""The `at` argument: values to give data columns, and the index that labels their combinations."""

from collections.abc import Iterable, Mapping
from itertools import product
from math import prod
from typing import NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from pyglm.arguments import one_or_more
from pyglm.arrays import Array
from pyglm.data.complete import missing
from pyglm.data.convert import as_levels
from pyglm.data.frame import Frame
from pyglm.data.variables import Factor, Level, Variable, numbers, take
from pyglm.effects.groups import Labels
from pyglm.effects.sample import Sample
from pyglm.effects.slices import ColumnSubset, columns_read
from pyglm.errors import GLMError, listing, suggestion
from pyglm.formula.coding import Categorical
from pyglm.formula.expression import Expression
from pyglm.formula.kinds import as_fitted
from pyglm.formula.model import Model
from pyglm.model_frame.coefficients import AnyModel

At: TypeAlias = Mapping[str, Level | Iterable[Level]] | None
Names: TypeAlias = str | Iterable[str] | None
Setting: TypeAlias = dict[str, Variable]  # one value for each of some columns

_MOST_SETTINGS = 10_000


class Axis(NamedTuple):
    """The values that one column takes in a grid."""

    values: Variable
    labels: list[Level]
    shown: bool = True  # whether it is a level of the result's index


def column_users(model: AnyModel, sample: Sample) -> dict[str, list[Expression]]:
    """For each data column, the variables and offsets that are made from it."""
    if not isinstance(model, Model):
        return {name: [] for name in model.term_labels}
    users: dict[str, list[Expression]] = {}
    terms = model.terms
    for variable in dict.fromkeys([*terms.variables, *terms.group_variables, *sample.offsets]):
        for column in columns_read(variable, model, sample.frame):
            users.setdefault(column, []).append(variable)
    return users


def column_named(name: object, users: dict[str, list[Expression]]) -> str:
    """A data column of the model, by its own name or by a variable's such as `factor(race)`."""
    if isinstance(name, str) and name in users:
        return name
    found = [column for column, own in users.items() if any(v.label == name for v in own)]
    if len(found) != 1:
        raise GLMError(f"The model uses no column {name!r}. {suggestion(name, users)}")
    return found[0]


def given_axes(model: AnyModel, sample: Sample, at: At) -> dict[str, Axis]:
    """The values of an `at` argument, checked against the model."""
    if at is None:
        return {}
    if not isinstance(at, Mapping):
        raise GLMError("at= must map columns to values, such as {'Age': [30, 50]}.")
    users, axes = column_users(model, sample), {}
    for key, given in at.items():
        column = column_named(key, users)
        labels = [
            x.item() if isinstance(x, np.number | np.bool_) else x for x in one_or_more(given)
        ]
        if not labels or any(np.ndim(x) or pd.isna(x) for x in labels):
            raise GLMError(f"{column!r} needs a value or a list of them, but has {given!r}.")
        labels = list(dict.fromkeys(labels))
        if isinstance(model, Model):
            examples = sample.examples([column], model)
            values = _as_column(column, labels, examples.variable(column))
            rows = ColumnSubset(examples.whole, {column: values}, len(labels))
            alone = [v for v in users[column] if columns_read(v, model, sample.frame) == [column]]
            _check_defined(model, rows, alone, labels)
        else:
            values = _as_column(column, labels, None)
        shown = isinstance(given, Iterable) and not isinstance(given, str)
        axes[column] = Axis(values, labels, shown)
    return axes


def _as_column(column: str, labels: list[Level], example: Variable | None) -> Variable:
    """Values in the form that the data's column has."""
    if isinstance(example, Factor):
        values = Factor(np.arange(len(labels)), tuple(labels), text=example.text)
        known = values.recoded(example.in_order(example.levels))
        return known if known.codes.min() >= 0 else values  # new data may lack a level
    x = numbers(Frame({column: pd.Series(labels)}).variable(column), column)
    if not np.isfinite(x).all():
        raise GLMError(f"{column!r} cannot be set to {listing(x[~np.isfinite(x)])}. Give a number.")
    whole = example is not None and getattr(example, "dtype", x.dtype).kind in "iu"
    return x.astype(np.int64) if whole and (x == np.round(x)).all() else x


def _check_defined(
    model: Model, rows: ColumnSubset, users: list[Expression], labels: list[Level]
) -> None:
    """Refuse a value at which a variable made from the one column of `rows` is undefined."""
    (column,) = rows.variables
    for user in users:
        values, kind = rows.evaluate(user, model), model.kinds.get(user.label)
        if kind is not None:
            values = as_fitted(values, kind, user.label, rows, "nan")
        wrong = missing(values)
        if isinstance(values, np.ndarray) and kind is not None:
            wrong = ~np.isfinite(values)
        if wrong.any():
            way_out = "Choose a value within the range of the data"
            if isinstance(kind, Categorical):
                way_out = f"The fit saw the levels {listing(kind.levels, 10)}"
            raise GLMError(
                f"{user.label} is undefined where {column!r} is "
                f"{listing(x for x, out in zip(labels, wrong, strict=True) if out)}. {way_out}."
            )


def level_axis(x: Factor) -> Axis:
    """The levels that occur in a column of labels."""
    levels = x.levels if x.logical else x.in_order(x.used())
    values = Factor(np.arange(len(levels)), levels, text=x.text)
    return Axis(values.recoded(x.in_order(x.levels)), list(levels))


def number_axis(rows: ColumnSubset, column: str, values: Array) -> Axis:
    """Some values of a numeric column, labelled as dates if it holds them."""
    dates = ColumnSubset(rows.whole, {column: values}, len(values)).dates(column)
    labels = as_levels(values.tolist()) if dates is None else [dates.levels[i] for i in dates.codes]
    return Axis(values, list(labels))


def combinations(axes: dict[str, Axis]) -> tuple[list[Setting], Labels]:
    """Every combination of the axes' values, with the first varying slowest; and their labels."""
    if (count := prod(len(axis.labels) for axis in axes.values())) > _MOST_SETTINGS:
        raise GLMError(
            f"The values of {listing(axes)} make {count:,} combinations, and {_MOST_SETTINGS:,} "
            "are the most. Give fewer values in at=."
        )
    codes = list(product(*(range(len(axis.labels)) for axis in axes.values())))
    settings = [
        {name: take(axes[name].values, np.array([i])) for name, i in zip(axes, row, strict=True)}
        for row in codes
    ]
    shown = ((j, name, axis) for j, (name, axis) in enumerate(axes.items()) if axis.shown)
    return settings, {name: [axis.labels[row[j]] for row in codes] for j, name, axis in shown}


def crossed_index(*parts: Labels) -> pd.Index:
    """Every combination of a row from each part, with the first part varying slowest."""
    parts = tuple(filter(None, parts))
    sizes = [len(next(iter(part.values()))) for part in parts]
    rows = np.indices(sizes).reshape(len(sizes), prod(sizes))
    levels = [
        pd.Index(labels, name=name, dtype=object).infer_objects().take(own)
        for part, own in zip(parts, rows, strict=True)
        for name, labels in part.items()
    ]
    if len(levels) < 2:
        return levels[0] if levels else pd.Index(["all"])
    return pd.MultiIndex.from_arrays(levels)
