"""What there is to vary in a model: for each data column, a slope or a change of level."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from pyglm.arguments import one_or_more
from pyglm.arrays import Array, to_host
from pyglm.capacity import lacks_memory
from pyglm.comparison.scope import columns_of
from pyglm.data.variables import Factor, Level, Multi, Variable, label
from pyglm.design.block import Block
from pyglm.design.design import Design
from pyglm.effects.codings import coding_matrix
from pyglm.effects.sample import Sample
from pyglm.effects.settings import Names, column_named, column_users
from pyglm.effects.slices import ColumnSubset, columns_read, is_indicator
from pyglm.effects.totals import STEP, Totaller
from pyglm.errors import GLMError
from pyglm.formula.coding import Categorical, Numeric
from pyglm.formula.contrasts import Contrast
from pyglm.formula.expression import Expression
from pyglm.formula.model import Model
from pyglm.formula.operators import as_factor
from pyglm.formula.tokens import quoted
from pyglm.model_frame.coefficients import AnyModel


class Change(NamedTuple):
    """A slope if there are no `values`; else a change from the first value to each other one."""

    names: list[str]  # of the effects
    moved: Array  # the columns of X that it changes
    values: Variable | None = None
    column: str | None = None  # the data column to vary, after which terms are rebuilt
    variable: str | None = None  # or the formula's variable to set
    levels: tuple[Level, ...] = ()  # the values' labels
    base: int = 0  # the first value's place in the factor's own order
    step: float = 0.0  # of the finite difference that gives a column's slope
    transformed: bool = False  # whether a slope passes through a function, which may have steps
    unit: bool = False  # whether the change from x to x + 1 replaces a slope

    @property
    def direct(self) -> bool:
        """Whether X itself can be set, with `values` for its rows."""
        return self.column is None and self.variable is None

    @property
    def is_slope(self) -> bool:
        return self.values is None and not self.unit

    def natural_order(self) -> list[int]:
        """The positions of the values, in the order of the factor's levels."""
        return [*range(1, self.base + 1), 0, *range(self.base + 1, len(self.levels))]

    def totals(self, totaller: Totaller, design: Design) -> Array:
        """Those of a direct change at each of its values; for a slope, zero and the slope."""
        if self.values is not None:
            return totaller.fixed(design, self.moved, self.values)
        if self.is_slope:
            (slope,) = totaller.slopes(design, self.moved)
            return np.array([np.zeros_like(slope), slope])
        higher = replace(design, shift=design.shift + (np.arange(design.size) == self.moved[0]))
        return np.array([totaller.total(design), totaller.total(higher)])


UNCHANGED = Change([], np.empty(0, np.intp), np.empty((1, 0)))


def changes_of(model: AnyModel, sample: Sample, seen: Sample, wanted: Names) -> list[Change]:
    """The changes of the `wanted` columns, or all. `seen` tells which are only ever 0 or 1."""
    users = column_users(model, sample)
    if wanted is not None:
        columns = [column_named(name, users) for name in one_or_more(wanted)]
    elif isinstance(model, Model):  # not those that are only in offsets
        columns = [c for c, found in users.items() if any(v.label in model.kinds for v in found)]
    else:
        columns = list(users)
    changes = []
    for column in columns:
        if not isinstance(model, Model):
            changes.append(Change([column], np.flatnonzero(model.names == column)))
        else:
            _check_memory(model, column, users[column])
            changes += _direct(model, users, column) or _rebuilt(
                model, sample, seen, users[column], column
            )
    distinct = {(tuple(change.names), int(change.moved.sum())): change for change in changes}
    return _with_indicators(list(distinct.values()), seen.design)


def _check_memory(model: Model, column: str, users: list[Expression]) -> None:
    kinds = (model.kinds.get(variable.label) for variable in users)
    levels = max((len(kind.levels) for kind in kinds if isinstance(kind, Categorical)), default=1)
    if shortfall := lacks_memory(levels, len(model.assign)):
        raise GLMError(
            f"{column!r} has {levels:,} levels, each with a gradient in all the coefficients, "
            f"{shortfall}. Name the other columns in variables=."
        )


def _terms_of(model: Model, variables: list[Expression]) -> list[int]:
    return [i for i, term in enumerate(model.terms.terms) if any(v in term for v in variables)]


def _moved(model: Model, variables: list[Expression]) -> Array:
    return columns_of(model, [term + 1 for term in _terms_of(model, variables)])


def _direct(model: Model, users: dict[str, list[Expression]], column: str) -> list[Change]:
    """The change of a column that is one term and nothing else: X itself can be set."""
    (variable, *others), terms = users[column], _terms_of(model, users[column])
    if others or len(terms) != 1 or len(model.terms.terms[terms[0]]) > 1:
        return []
    if variable in model.terms.group_variables:
        return []
    kind, moved = model.kinds[variable.label], _moved(model, [variable])
    if isinstance(kind, Numeric):
        names = [variable.label + suffix for suffix in kind.suffixes]
        slopes = [Change([name], moved[[j]]) for j, name in enumerate(names)]
        return slopes if variable.column is not None else []
    if any(variable in found and len(found) > 1 for found in users.values()):
        return []
    coding = model.structure.coded[terms[0]].codings[0]
    assert isinstance(coding, Contrast)
    settings = coding_matrix(coding, len(kind.levels))[_base_first(kind)]
    return [_of_levels(variable.label, kind, moved, settings)]


def _base_first(kind: Categorical) -> Array:
    base = kind.contrast.reference or 0
    return np.append(base, np.delete(np.arange(len(kind.levels)), base))


def _of_levels(prefix: str, kind: Categorical, moved: Array, values: Variable) -> Change:
    """The change from a factor's base level to each other. The `values` have the base first."""
    levels = tuple(kind.levels[i] for i in _base_first(kind))
    names = [prefix + label(level) for level in levels[1:]]
    return Change(names, moved, values, levels=levels, base=kind.contrast.reference or 0)


def _rebuilt(
    model: Model, sample: Sample, seen: Sample, users: list[Expression], column: str
) -> list[Change]:
    """The changes of a column that is transformed, or that several terms use."""
    own = [v for v in users if columns_read(v, model, sample.frame) == [column]]
    rows = sample.examples([column], model)
    if levels := _by_level(model, rows, users, own, column):
        return [levels]
    if not all(name in seen.frame for v in users for name in columns_read(v, model, sample.frame)):
        seen = sample
    x: Array = rows.variable(column)
    if is_indicator(x if seen is sample else seen.examples([column], model).variable(column)):
        values = np.array([0, 1], x.dtype)
        return [Change([quoted(column)], _moved(model, users), values, column, levels=(0, 1))]
    changes, smooth = [], []
    for variable in users:
        if _has_steps(model, seen, variable):
            changes.append(_by_value(model, variable))
        else:
            smooth.append(variable)
    x = x[~np.isnan(x)]
    step = STEP * ((float(x.std(dtype=np.float64)) or abs(float(x[0])) if len(x) else 0) or 1.0)
    slope = Change([quoted(column)], _moved(model, smooth), column=column, step=step)
    slope = slope._replace(transformed=any(variable.column is None for variable in smooth))
    return [slope, *changes] if smooth else changes


def _by_level(
    model: Model, rows: ColumnSubset, users: list[Expression], own: list[Expression], column: str
) -> Change | None:
    """The change of a column that holds labels, or the levels of a factor.

    `own` are those of its `users` that read no other column.
    """
    x, moved = rows.variable(column), _moved(model, users)
    if isinstance(x, Multi):
        raise GLMError(f"{column!r} is a matrix, which has no one effect. Choose variables=.")
    for variable in own:
        if isinstance(kind := model.kinds.get(variable.label), Categorical):
            values = _one_for_each_level(model, rows, variable, kind, column)
            if values is not None and len(users) == 1:
                return _by_value(model, variable)
            if values is not None:
                return _of_levels(variable.label, kind, moved, values)._replace(column=column)
    if isinstance(x, Factor):
        levels = x.levels if x.logical else x.in_order(x.used())
        values = Factor(np.arange(len(levels)), levels, text=x.text)
        names = [quoted(column) + label(level) for level in levels[1:]]
        return Change(names, moved, values, column, levels=levels)
    return None


def _one_for_each_level(
    model: Model, rows: ColumnSubset, variable: Expression, kind: Categorical, column: str
) -> Variable | None:
    """The column's value at each of a factor's levels, base first, if it has only one there."""
    x: Array | Factor = rows.variable(column)
    k = len(kind.levels)
    if isinstance(x, np.ndarray) and len(np.unique(x)) > k:
        return None
    if len(own := as_factor(x).used()) > k:
        return None
    for levels in (kind.levels, own):  # new data may lack levels; factor(labels=) renames them
        if len(levels) < k or Factor(np.empty(0), own).positions(levels).min() < 0:
            continue
        values: Array | Factor = Factor(np.arange(k), levels, text=getattr(x, "text", False))
        values = values if isinstance(x, Factor) else np.array(levels).astype(x.dtype)
        each = ColumnSubset(rows.whole, {column: values}, k)
        codes = as_factor(each.evaluate(variable, model)).recoded(kind.levels).codes
        if np.array_equal(np.sort(codes), np.arange(k)):
            order = np.argsort(codes)[_base_first(kind)]
            return values.take(order)
    return None


def _has_steps(model: Model, sample: Sample, variable: Expression) -> bool:
    """Whether it is something like cut(x) or I(x > 5), which has steps in place of a slope."""
    kind = model.kinds.get(variable.label)
    if kind != Numeric() or variable.column is not None:
        return isinstance(kind, Categorical)
    columns = columns_read(variable, model, sample.frame)
    return set().union(
        *sample.map(partial(_indicator_range, model, variable, columns), columns)
    ) == {0, 1}


def _indicator_range(
    model: Model, variable: Expression, columns: list[str], sample: Sample
) -> set[float]:
    """The least and greatest values of a variable that is only 0 or 1; else NaN."""
    x = sample.columns(columns).evaluate(variable, model)
    return {x.min(), x.max()} if isinstance(x, np.ndarray) and is_indicator(x) else {np.nan}


def _by_value(model: Model, variable: Expression) -> Change:
    """The change of a factor, or of an indicator, as it stands in the formula."""
    kind, moved = model.kinds[variable.label], _moved(model, [variable])
    if isinstance(kind, Numeric):
        change = Change([variable.label], moved, np.array([0.0, 1.0]), levels=(0, 1))
    else:
        change = _of_levels(variable.label, kind, moved, Factor(_base_first(kind), kind.levels))
    return change._replace(variable=variable.label)


def _with_indicators(changes: list[Change], design: Design) -> list[Change]:
    """The changes, with 0 to 1 in place of a slope for each column of X that holds nothing else."""
    largest = design.from_raw(design.max_abs)
    plain = [int(c.moved[0]) for c in changes if c.values is None and c.direct]
    likely = [j for j in plain if largest[j] in (0, 1)]
    if not likely:
        return changes
    batches = [likely[first : first + 32] for first in range(0, len(likely), 32)]
    raws = [design.raw(np.equal.outer(np.arange(design.size), batch) * 1.0) for batch in batches]

    def non_binary(block: Block) -> tuple[Array, ...]:
        return tuple(to_host(((x != 0) & (x != 1)).sum(0)) for x in map(block.matvec, raws))

    counts = np.concatenate(design.rows.reduce(non_binary))
    found = {j for j, count in zip(likely, counts, strict=True) if count == 0}
    return [
        change._replace(values=np.array([[0.0], [1.0]]), levels=(0, 1))
        if change.values is None and change.direct and change.moved[0] in found
        else change
        for change in changes
    ]
