"""What there is to vary in a model: for each data column, a slope or a change of level."""

from functools import partial
from typing import Any, NamedTuple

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
from pyglm.effects.slices import ColumnSubset, columns_read, is_indicator
from pyglm.effects.totals import STEP
from pyglm.errors import GLMError, suggestion
from pyglm.formula.coding import Categorical, Numeric
from pyglm.formula.contrasts import Contrast
from pyglm.formula.expression import Expression
from pyglm.formula.model import Model
from pyglm.formula.operators import as_factor
from pyglm.formula.tokens import quoted
from pyglm.model_frame.coefficients import AnyModel


class Change(NamedTuple):
    """A slope if there are no `values`; else a move from the first value to each of the others."""

    names: list[str]  # of the effects
    moved: Array  # the columns of X that it moves
    values: Variable | None = None
    column: str | None = None  # the data column to vary, after which terms are rebuilt
    variable: str | None = None  # or the formula's variable to set
    step: float = 0.0  # of the difference that gives a column's slope

    @property
    def direct(self) -> bool:
        """Whether X itself can be set."""
        return self.column is None and self.variable is None


def changes_of(model: AnyModel, sample: Sample, seen: Design, wanted: Any) -> list[Change]:
    """The changes of the `wanted` columns, or all. `seen` tells which are only ever 0 or 1."""
    if isinstance(model, Model):
        users = _users(model, sample)
        default = [c for c, found in users.items() if any(v.label in model.kinds for v in found)]
    else:
        users, default = {name: [] for name in model.term_labels}, model.term_labels
    columns = default if wanted is None else one_or_more(wanted)
    changes = []
    for column in columns:
        if column not in users:
            raise GLMError(f"The model uses no column {column!r}. {suggestion(column, users)}")
        if not isinstance(model, Model):
            changes.append(Change([column], np.flatnonzero(model.names == column)))
        else:
            _check_room(model, column, users[column])
            changes += _direct(model, users, column) or _rebuilt(
                model, sample, users[column], column
            )
    distinct = {(tuple(change.names), int(change.moved.sum())): change for change in changes}
    return _with_indicators(list(distinct.values()), seen)


def _check_room(model: Model, column: str, users: list[Expression]) -> None:
    kinds = (model.kinds.get(variable.label) for variable in users)
    levels = max((len(kind.levels) for kind in kinds if isinstance(kind, Categorical)), default=1)
    if shortfall := lacks_memory(levels, len(model.assign)):
        raise GLMError(
            f"{column!r} has {levels:,} levels, each with a gradient in all the coefficients, "
            f"{shortfall}. Name the other columns in variables=."
        )


def _users(model: Model, sample: Sample) -> dict[str, list[Expression]]:
    """For each data column, the variables and offsets that are made from it."""
    users: dict[str, list[Expression]] = {}
    for variable in (*model.terms.variables, *sample.offsets):
        for column in columns_read(variable, model, sample.frame):
            users.setdefault(column, []).append(variable)
    return users


def _terms_of(model: Model, variables: list[Expression]) -> list[int]:
    return [i for i, term in enumerate(model.terms.terms) if any(v in term for v in variables)]


def _moved(model: Model, variables: list[Expression]) -> Array:
    return columns_of(model, [term + 1 for term in _terms_of(model, variables)])


def _direct(model: Model, users: dict[str, list[Expression]], column: str) -> list[Change]:
    """The change of a column that is one term and nothing else: X itself can be set."""
    (variable, *others), terms = users[column], _terms_of(model, users[column])
    if others or len(terms) != 1 or len(model.terms.terms[terms[0]]) > 1:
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
    order = _base_first(kind)
    settings = coding_matrix(coding, len(kind.levels))[order]
    return [Change(_names(variable.label, kind.levels, order), moved, settings)]


def _base_first(kind: Categorical) -> Array:
    base = kind.contrast.reference or 0
    return np.append(base, np.delete(np.arange(len(kind.levels)), base))


def _names(prefix: str, levels: tuple[Level, ...], order: Array) -> list[str]:
    return [prefix + label(levels[i]) for i in order[1:]]


def _rebuilt(model: Model, sample: Sample, users: list[Expression], column: str) -> list[Change]:
    """The changes of a column that is transformed, or that several terms use."""
    own = [v for v in users if columns_read(v, model, sample.frame) == [column]]
    rows = sample.examples([column], model)
    if levels := _by_level(model, rows, users, own, column):
        return [levels]
    changes, smooth = [], []
    for variable in users:
        if _has_steps(model, sample, variable):
            changes.append(_by_value(model, variable))
        else:
            smooth.append(variable)
    x: Array = rows.variable(column)
    x = x[~np.isnan(x)]
    step = STEP * ((float(x.std(dtype=np.float64)) or abs(float(x[0])) if len(x) else 0) or 1.0)
    slope = Change([quoted(column)], _moved(model, smooth), column=column, step=step)
    return [slope, *changes] if smooth else changes


def _by_level(
    model: Model, rows: ColumnSubset, users: list[Expression], own: list[Expression], column: str
) -> Change | None:
    """The change of a column that holds labels, 0 and 1, or the levels of one of its `own`."""
    x, moved = rows.variable(column), _moved(model, users)
    if isinstance(x, Multi):
        raise GLMError(f"{column!r} is a matrix, which has no one effect. Choose variables=.")
    for variable in own:
        if isinstance(kind := model.kinds.get(variable.label), Categorical):
            values = _one_for_each_level(model, rows, variable, column)
            if values is not None and len(users) == 1:
                return _by_value(model, variable)
            if values is not None:
                names = _names(variable.label, kind.levels, _base_first(kind))
                return Change(names, moved, values, column)
    if isinstance(x, Factor):
        levels = x.levels if x.logical else x.in_order(x.used())
        order = np.arange(len(levels))
        values = Factor(order, levels, text=x.text)
        return Change(_names(quoted(column), levels, order), moved, values, column)
    if is_indicator(x):
        return Change([quoted(column)], moved, np.array([0, 1], x.dtype), column)
    return None


def _one_for_each_level(
    model: Model, rows: ColumnSubset, variable: Expression, column: str
) -> Variable | None:
    """The column's value at each of a factor's levels, base first, if it has only one there."""
    kind: Any = model.kinds[variable.label]
    x: Array | Factor = rows.variable(column)
    k = len(kind.levels)
    if isinstance(x, np.ndarray) and len(np.unique(x)) > k:
        return None
    if len(own := as_factor(x).used()) > k:
        return None
    for levels in (kind.levels, own):  # new data may lack levels; factor(labels=) renames them
        if len(levels) < k or Factor(np.empty(0), own).positions(levels).min() < 0:
            continue
        values: Any = Factor(np.arange(k), levels, text=getattr(x, "text", False))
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
    return set().union(*sample.map(partial(_bits, model, variable, columns), columns)) == {0, 1}


def _bits(model: Model, variable: Expression, columns: list[str], sample: Sample) -> set[float]:
    """The ends of a variable that is only 0 or 1; else NaN."""
    x = sample.columns(columns).evaluate(variable, model)
    return {x.min(), x.max()} if isinstance(x, np.ndarray) and is_indicator(x) else {np.nan}


def _by_value(model: Model, variable: Expression) -> Change:
    """The change of a factor, or of an indicator, as it stands in the formula."""
    kind, moved = model.kinds[variable.label], _moved(model, [variable])
    if isinstance(kind, Numeric):
        return Change([variable.label], moved, np.array([0.0, 1.0]), variable=variable.label)
    order = _base_first(kind)
    names = _names(variable.label, kind.levels, order)
    return Change(names, moved, Factor(order, kind.levels), variable=variable.label)


def _with_indicators(changes: list[Change], design: Design) -> list[Change]:
    """The changes, with 0 to 1 in place of a slope for each column of X that holds nothing else."""
    largest = design.from_raw(design.max_abs)
    plain = [int(c.moved[0]) for c in changes if c.values is None and c.direct]
    likely = [j for j in plain if largest[j] in (0, 1)]
    if not likely:
        return changes
    batches = [likely[first : first + 32] for first in range(0, len(likely), 32)]
    raws = [design.raw(np.equal.outer(np.arange(design.size), batch) * 1.0) for batch in batches]

    def others(block: Block) -> tuple[Array, ...]:
        return tuple(to_host(((x != 0) & (x != 1)).sum(0)) for x in map(block.matvec, raws))

    counts = np.concatenate(design.rows.reduce(others))
    found = {j for j, count in zip(likely, counts, strict=True) if count == 0}
    return [
        change._replace(values=np.array([[0.0], [1.0]]))
        if change.values is None and change.direct and change.moved[0] in found
        else change
        for change in changes
    ]
