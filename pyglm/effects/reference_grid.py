"""The reference grid of marginal means (Searle, Speed and Milliken 1980), as emmeans makes it.

The grid crosses the levels of every factor, with each covariate at its mean. The linear predictor
is a sum of terms, so each term is averaged over the columns that it reads, and the whole grid is
formed only to average the mean of a model with several linear predictors.
"""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from math import prod
from typing import NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from pyglm.arguments import one_or_more
from pyglm.arrays import Array
from pyglm.capacity import lacks_memory
from pyglm.data.variables import Factor, Multi, Variable, crossed, numbers, take
from pyglm.design.design import Design
from pyglm.effects.counterfactual import Counterfactual
from pyglm.effects.groups import GroupedTotaller, Labels
from pyglm.effects.sample import Sample
from pyglm.effects.settings import (
    At,
    Axis,
    column_named,
    column_users,
    given_axes,
    level_axis,
    number_axis,
)
from pyglm.effects.slices import ColumnSubset, columns_read
from pyglm.effects.totals import Totaller, row_counts, row_offsets, row_weights
from pyglm.errors import GLMError, listing
from pyglm.formula.coding import Categorical
from pyglm.formula.expression import Expression
from pyglm.formula.model import Model
from pyglm.formula.operators import as_factor

# The columns that have frequencies, each with any expression whose levels stand for its values.
Factors: TypeAlias = dict[str, Expression | None]

WEIGHTINGS = ("equal", "proportional", "cells")
_MOST_POINTS = 2_000_000


class Points(NamedTuple):
    """Weighted points of the grid, as a position on each of some axes."""

    codes: dict[str, Array]
    weights: Array

    def marginal(self, columns: Collection[str]) -> "Points":
        """The distinct combinations of these columns, each with its total weight."""
        codes = {name: x for name, x in self.codes.items() if name in columns}
        if not codes:
            return Points({}, self.weights.sum(keepdims=True))
        cells, count = crossed([Factor(x, (0,) * (x.max(initial=0) + 1)) for x in codes.values()])
        example = np.zeros(count, np.intp)
        example[cells] = np.arange(len(cells))
        weights = np.bincount(cells, self.weights, count)
        return Points({name: x[example] for name, x in codes.items()}, weights)

    def times(self, column: str, size: int) -> "Points":
        """Each point at every position on another axis."""
        codes = {name: np.tile(x, size) for name, x in self.codes.items()}
        codes[column] = np.repeat(np.arange(size), len(self.weights))
        return Points(codes, np.tile(self.weights, size))


@dataclass(frozen=True)
class ReferenceGrid:
    """A cell is a combination of the `focal` columns' values. The first varies fastest."""

    model: Model
    examples: ColumnSubset
    axes: dict[str, Axis]
    focal: list[str]
    frequencies: Points  # of the columns that are not weighted equally
    offsets: tuple[Expression, ...]  # evaluated on the grid
    offset: float  # added to those

    def size(self, columns: Iterable[str]) -> int:
        return prod(len(self.axes[name].labels) for name in columns)

    def labels(self, columns: list[str]) -> Labels:
        """Those of each combination of these columns."""
        pairs = self._positions(columns).items()
        return {name: [self.axes[name].labels[i] for i in codes] for name, codes in pairs}

    def model_matrix(self) -> tuple[Array, Array]:
        """For each cell the average row of X, and the average offset; NaN if it has no weight."""
        model, width = self.model, len(self.model.assign)
        places = {frozenset[str](): [1 + np.flatnonzero(model.assign == 0)]}
        places.setdefault(self._varying(self.offsets), []).append(np.array([0]))
        for number, term in enumerate(model.terms.terms, 1):
            own = 1 + np.flatnonzero(model.assign == number)
            places.setdefault(self._varying(term), []).append(own)
        rows = np.empty((self.size(self.focal), 1 + width))
        for columns, parts in places.items():
            own = np.concatenate(parts)
            rows[:, own] = self.average(_ColumnTotaller(), columns)[:, own]
        return rows[:, 1:], rows[:, 0]

    @np.errstate(all="ignore")
    def average(self, totaller: Totaller, columns: Collection[str]) -> Array:
        """For each cell, the average over the grid of something that depends on these columns."""
        focal = [name for name in self.focal if name in columns or name in self.frequencies.codes]
        points = self._points([name for name in self.axes if name in columns or name in focal])
        cells, count = self._cells(points.codes, focal, len(points.weights)), self.size(focal)
        totals = GroupedTotaller(totaller, count).total(self._design(points, cells))
        means = (totals.T / np.bincount(cells, points.weights, count)).T
        return means[self._cells(self._positions(self.focal), focal, self.size(self.focal))]

    def _varying(self, variables: Iterable[Expression]) -> frozenset[str]:
        read = (name for v in variables for name in columns_read(v, self.model, self.examples))
        return frozenset(name for name in read if self.size([name]) > 1)

    def _positions(self, columns: list[str]) -> dict[str, Array]:
        points = Points({}, np.ones(1))
        for name in columns:
            points = points.times(name, self.size([name]))
        return points.codes

    def _cells(self, codes: dict[str, Array], columns: list[str], n: int) -> Array:
        cells = np.zeros(n, np.intp)
        for name in reversed(columns):
            cells = cells * self.size([name]) + codes[name]
        return cells

    def _points(self, columns: list[str]) -> Points:
        points = self.frequencies.marginal(columns)
        equal = [name for name in columns if name not in points.codes]
        if (count := len(points.weights) * self.size(equal)) > _MOST_POINTS:
            raise GLMError(
                f"The reference grid has {count:,} points, and {_MOST_POINTS:,} are the most. Keep "
                f"fewer values of {listing(n for n in columns if self.size([n]) > 1)} with at=, or "
                "use average_predictions()."
            )
        for name in equal:
            points = points.times(name, self.size([name]))
        return points

    def _design(self, points: Points, cells: Array) -> Design:
        first = np.zeros(len(cells), np.intp)
        values = {n: take(axis.values, points.codes.get(n, first)) for n, axis in self.axes.items()}
        rows = ColumnSubset(self.examples.whole, values, len(cells))
        offset = np.full(rows.n, self.offset, float)
        for expression in self.offsets:
            offset = offset + numbers(rows.evaluate(expression, self.model), expression.label)
        row_values = {"wt": points.weights, "offset": offset, "group": cells}
        design = Counterfactual.of(self.model, rows, self.offsets, row_values).design({})
        if design is None:
            held = (f"{n} = {a.labels[0]}" for n, a in self.axes.items() if len(a.labels) == 1)
            raise GLMError(
                "A term is undefined at a point of the reference grid, which holds "
                f"{listing(held, 10) or 'no covariate'}. Choose other values with at=."
            )
        return design


class _ColumnTotaller(Totaller):
    """The total of the offset, and then of each column of X."""

    def total(self, design: Design) -> Array:
        offset, sums = design.rows.reduce(lambda b: (b.total(b.offset), b.rmatvec(b.weights)))
        return np.append(offset, design.from_raw(sums))


def reference_grid(
    model: Model, sample: Sample, names: list[str], at: At, weights: str, offset: float | None
) -> ReferenceGrid:
    """The grid of a sample's rows, with cells for the columns that are named."""
    _check_not_absorbed(model, sample, [*names, *(at if isinstance(at, Mapping) else ())])
    model = model.without_groups()
    users = column_users(model, sample)
    focal = [column_named(name, users) for name in names]
    if twice := [name for name in focal if focal.count(name) > 1]:
        raise GLMError(f"{twice[0]!r} is named twice among the factors and by=. Name it once.")
    given, offsets = given_axes(model, sample, at), tuple[Expression, ...]()
    if offset is None:
        # That of `glm(offset=)` is held at its own mean, unless `at` sets one of its columns.
        chosen = {*model.terms.offsets, *(v for name in given for v in users[name])}
        offsets = tuple(o for o in sample.offsets if o in chosen)
        offset = _mean_offset(model, sample, offsets) if model.offset else 0.0
    needed = [*model.terms.variables, *offsets]
    users = {n: own for n, own in users.items() if n in focal or any(v in needed for v in own)}
    examples = sample.examples(list(users), model)
    axes, factors = _axes(model, sample, examples, users, given, focal)
    grid = ReferenceGrid(model, examples, axes, focal, Points({}, np.ones(1)), offsets, offset)
    if shortfall := lacks_memory(grid.size(focal), len(model.assign)):
        raise GLMError(
            f"{listing(focal)} make {grid.size(focal):,} means, each with a gradient in all the "
            f"coefficients, {shortfall}. Name fewer factors, or fewer levels with at=."
        )
    if weights == "equal":
        return grid
    counted = [name for name in factors if weights == "cells" or name not in focal]
    return replace(grid, frequencies=_frequencies(model, sample, axes, factors, counted))


def _check_not_absorbed(model: Model, sample: Sample, names: list[str]) -> None:
    """The grid is at the average of the absorbed effects, whatever these columns are."""
    users = column_users(model, sample)
    terms = (term for group in model.groups if not group.random for term in group.terms)
    absorbed = [v for term in terms for v in (*term.by, *term.columns.variables)]
    read = {name for v in absorbed for name in columns_read(v, model, sample.frame)}
    for name in (name for name in names if column_named(name, users) in read):
        raise GLMError(
            f"{name!r} is in an absorbed term, which marginal means hold at its average. Move it "
            "before the |, or use average_predictions()."
        )


def _axes(
    model: Model,
    sample: Sample,
    examples: ColumnSubset,
    users: dict[str, list[Expression]],
    given: dict[str, Axis],
    focal: list[str],
) -> tuple[dict[str, Axis], Factors]:
    """The values of each column on the grid, and which columns are factors."""
    axes, factors = {}, Factors()
    for name, own in users.items():
        x = examples.variable(name)
        if isinstance(x, Multi):
            raise GLMError(f"{name!r} is a matrix, which has no place in a reference grid.")
        if is_factor := isinstance(x, Factor) or any(_is_factor(model, v) for v in own):
            factors[name] = None
        if name in given:
            axes[name] = given[name]
        elif isinstance(x, Factor):
            axes[name] = level_axis(x)
        elif name in focal and (bands := _bands(model, sample, examples, name, own)):
            axes[name], factors[name] = bands, own[0]
        else:
            axes[name] = number_axis(examples, name, _grid_values(sample, name, is_factor))
            if len(axes[name].labels) == 2:
                factors[name] = None
    return axes, factors


def _is_factor(model: Model, variable: Expression) -> bool:
    """As in R, a logical such as I(x > 0) does not count."""
    kind = model.kinds.get(variable.label)
    return isinstance(kind, Categorical) and kind.levels[-1] is not True


def _grid_values(sample: Sample, column: str, every: bool) -> Array:
    """A number's distinct values, if it has at most two or `every` one is wanted; else its mean."""

    def summary(part: Sample) -> tuple[Array, float, float]:
        x: Array = part.columns([column]).variable(column)
        counts = part.design.rows.column(row_counts)
        kept = ~np.isnan(x) & (counts > 0)
        x, counts = x[kept], counts[kept]
        if not every and len(x):
            low, high = x.min(), x.max()
            return np.append([low, high], x[(x > low) & (x < high)][:1]), x @ counts, counts.sum()
        return pd.unique(x), 0.0, 0.0

    distinct, totals, counts = zip(*sample.map(summary, [column]), strict=True)
    values = np.unique(np.concatenate(distinct))
    return values if every or len(values) <= 2 else np.array([sum(totals) / sum(counts)])


def _mean_offset(model: Model, sample: Sample, on_grid: tuple[Expression, ...]) -> float:
    """The mean of what the offset holds besides the expressions `on_grid`, where it is finite."""
    columns = {name for o in on_grid for name in columns_read(o, model, sample.frame)}

    @np.errstate(all="ignore")
    def sums(part: Sample) -> Array:
        rest, counts = part.design.rows.column(row_offsets), part.design.rows.column(row_counts)
        for o in on_grid:
            rest = rest - numbers(part.columns(columns).evaluate(o, model), o.label)
        kept = np.isfinite(rest)
        return np.array([rest[kept] @ counts[kept], counts[kept].sum()])

    total, count = np.sum(list(sample.map(sums, columns)), axis=0)
    return float(total / count)


def _level_codes(model: Model, rows: ColumnSubset, variable: Expression) -> Array:
    kind = model.kinds[variable.label]
    assert isinstance(kind, Categorical)
    return as_factor(rows.evaluate(variable, model)).recoded(kind.levels).codes


def _bands(
    model: Model, sample: Sample, examples: ColumnSubset, column: str, users: list[Expression]
) -> Axis | None:
    """A value for each level, if a number is used only to make one factor, such as cut(x, 3)."""
    kind = model.kinds.get(users[0].label)
    alone = len(users) == 1 and columns_read(users[0], model, examples) == [column]
    if not (alone and isinstance(kind, Categorical)):
        return None
    values = _grid_values(sample, column, True)
    rows = ColumnSubset(examples.whole, {column: values}, len(values))
    codes, first = np.unique(_level_codes(model, rows, users[0]), return_index=True)
    return Axis(values[first], [kind.levels[i] for i in codes])


def _frequencies(
    model: Model,
    sample: Sample,
    axes: dict[str, Axis],
    factors: Factors,
    counted: list[str],
) -> Points:
    """The total prior weight of each combination of `counted` factors, in rows on the grid."""
    parts = list(sample.map(partial(_part_frequencies, model, axes, factors, counted), factors))
    codes = {name: np.concatenate([part.codes[name] for part in parts]) for name in counted}
    points = Points(codes, np.concatenate([part.weights for part in parts])).marginal(counted)
    if not points.weights.sum() > 0:
        raise GLMError("No rows have the levels in at=, so none has a weight. Use weights='equal'.")
    return points


def _part_frequencies(
    model: Model,
    axes: dict[str, Axis],
    factors: Factors,
    counted: list[str],
    part: Sample,
) -> Points:
    rows, weights, codes = part.columns(factors), part.design.rows.column(row_weights), {}
    for name, expression in factors.items():
        x: Variable = (
            rows.variable(name) if expression is None else rows.evaluate(expression, model)
        )
        if expression is not None or isinstance(x, Factor):
            codes[name] = as_factor(x).recoded(axes[name].labels).codes.astype(np.intp)
        else:
            codes[name] = pd.Index(axes[name].values).get_indexer(x)
        weights = weights * (codes[name] >= 0)
    kept = weights > 0
    return Points({name: codes[name][kept] for name in counted}, weights[kept]).marginal(counted)


def rows_of_levels(model: Model, at: At, needs_offset: bool) -> pd.DataFrame:
    """Rows with every level of each factor, and the values of `at`, for a model without its own."""
    given = at.items() if isinstance(at, Mapping) else ()
    columns: dict[str, object] = {name: one_or_more(x)[:1] or [np.nan] for name, x in given}
    for variable in model.terms.variables:
        kind, names = model.kinds[variable.label], variable.names()
        if isinstance(kind, Categorical) and variable.column is not None:
            logical = kind.levels[-1] is True
            columns[names[0]] = kind.levels if logical else pd.Categorical(kind.levels, kind.levels)
    used = [*model.terms.variables, *model.terms.offsets * needs_offset]
    known = {*columns, *(name[1:] for name in model.memory.state)}
    lacking = [name for v in used for name in v.names() if name not in known]
    if lacking or (needs_offset and model.offset):
        raise GLMError(
            "A saved model holds no rows to make a reference grid from. Pass newdata=, or "
            + (f"values for {listing(dict.fromkeys(lacking))} in at=." if lacking else "offset=.")
        )
    series = {name: pd.Series(x) for name, x in columns.items()}
    rows = np.arange(max(map(len, series.values()), default=1))
    return pd.DataFrame({name: x.array.take(rows % len(x)) for name, x in series.items()}, rows)
