"""Predictions along one data column, with the others fixed at typical values (Fox 2003)."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from math import prod
from typing import NamedTuple

import numpy as np
import pandas as pd

from pyglm.arrays import Array
from pyglm.data.complete import missing
from pyglm.data.variables import Factor, Level, Variable, label, take
from pyglm.design.design import Design
from pyglm.effects.observed import Observed, observer
from pyglm.effects.sample import Sample
from pyglm.effects.slices import ColumnSubset, columns_read, is_indicator, most_levels
from pyglm.errors import GLMError, suggestion
from pyglm.formula.expression import columns_in
from pyglm.formula.model import NO_OFFSET, Model
from pyglm.formula.operators import as_factor
from pyglm.formula.smooth_calls import smooth_call
from pyglm.model_frame.recover import recovered
from pyglm.results.estimability import count_not_estimable, not_estimable
from pyglm.results.predict import predict
from pyglm.results.results import Results, without_groups

_GRID = 200
_SAMPLED_ROWS = 50_000
MOST_CURVES = 10
_FEW_CURVES = 6  # of several columns crossed, or of a factor with too many levels to draw


class CurveAxis(NamedTuple):
    """The values that a column takes. A position is a number, or the index of a level."""

    grid: Variable  # each level, or even steps over the range
    typical: float  # the position of the commonest level, or the median
    contrasted: Array  # the positions at which it gets a curve: levels, or quartiles
    levels: tuple[Level, ...] | None = None
    rug: Array = None  # some of a number's values
    dated: bool = False  # whether the numbers are days since 1970

    @property
    def positions(self) -> Array:
        return self.grid if self.levels is None else np.arange(len(self.levels))

    def values(self, positions: Array) -> Variable:
        return positions if self.levels is None else take(self.grid, positions.astype(np.intp))

    def locate(self, values: Variable) -> Array:
        """The positions of some of the column's values; NaN where they have none."""
        if self.levels is None:
            return values
        own = as_factor(self.grid)
        places = np.full(len(own.levels) + 1, np.nan)  # the last is for a missing value
        places[own.codes] = np.arange(len(own))
        return places[as_factor(values).recoded(own.levels).codes]

    def describe(self, position: float) -> str:
        if self.levels is not None:
            return label(self.levels[int(position)])
        if self.dated:
            unit = "D" if np.ptp(self.positions) > 10 else "m"
            return str(np.datetime64(round(position * 86_400), "s").astype(f"M8[{unit}]"))
        # Four digits of the column's range, which for a year or a latitude are more of its value.
        extra = np.log10(max(abs(position) / (np.ptp(self.positions) or np.inf), 1))
        rounded = float(f"{position:.{4 + int(extra)}g}")
        return f"{rounded:,.12g}" if abs(rounded) >= 1e4 else f"{rounded:.12g}"


class Band(NamedTuple):
    """Predictions and their interval, with a row for each position and a column for each name."""

    names: list[Level]  # of the classes or linear predictors; [""] for one mean
    fit: Array
    lower: Array
    upper: Array


class DataPoints(NamedTuple):
    """Some rows of the data. Tables have a column for each class, or one."""

    positions: dict[str, Array]
    weights: Array
    y: Array  # per unit of exposure
    residuals: Array  # working residuals, or for classes response residuals
    sampled: bool


@dataclass
class Curves:
    fit: Results
    sample: Sample

    def __post_init__(self) -> None:
        model, frame = self.fit.model, self.sample.frame
        reads = {name: [name] for name in model.term_labels}
        self.terms = list(reads.values())  # the data columns of each
        if isinstance(model, Model):
            used = (*model.terms.variables, *self.sample.offsets)
            reads = {v.label: columns_read(v, model, frame) for v in used}
            self.terms = [
                [name for v in term for name in reads[v.label]] for term in model.terms.terms
            ]
        self.columns = list(dict.fromkeys(name for term in self.terms for name in term))
        names = dict.fromkeys(name for names in reads.values() for name in names)
        self.in_table = [name for name in names if isinstance(model, Model) and name in frame]
        self.examples = self.sample.examples(self.in_table, model)
        values = {name: self._from_design(name) for name in names if name not in self.in_table}
        self.axes = {n: self._axis(n, x) for n, x in (values | self.examples.variables).items()}

    def _from_design(self, name: str) -> Variable:
        """A column of a matrix, or a variable that came from outside the data."""
        found, rows = recovered(self.fit.model, self.sample.design, name), self.sample.design.rows
        if found is None:  # but one that is only in an offset need not be read
            self.sample.check([name] * (name in self.columns))
            return np.ones(1)
        read, levels = found
        x = rows.sample(min(_SAMPLED_ROWS, rows.largest_sample // rows.work)).column(read)
        # With each level once more, since a sample can miss the rare ones.
        return x if levels is None else Factor(np.append(x, range(len(levels))), levels)

    def _axis(self, name: str, x: Variable) -> CurveAxis:
        if not isinstance(x, Factor | np.ndarray):
            raise GLMError(f"{name!r} is a matrix, which has no one curve. Fit to its columns.")
        absent = missing(x)
        present: Array = (
            take(x, np.flatnonzero(~absent)) if absent.any() and not absent.all() else x
        )
        if isinstance(x, Factor) or self._is_discrete(name, present):
            return _level_axis(present, bool(absent.any()))
        some = np.sort(present[:: len(present) // _SAMPLED_ROWS + 1])
        rug = some[np.linspace(0, len(some) - 1, min(len(some), 500)).astype(int)]
        quartiles = np.unique(some[np.arange(1, 4) * len(some) // 4])
        grid, frame = np.linspace(present.min(), present.max(), _GRID), self.examples.whole
        if len(quartiles) == 1:  # most values are the same, as with many zeros
            quartiles = np.unique([*quartiles, *grid[[0, -1]]])
        dated = name in frame.variables and frame.holds_dates(name)
        return CurveAxis(grid, some[len(some) // 2], quartiles, None, rug, dated)

    def _is_discrete(self, name: str, x: Array) -> bool:
        """Whether a number is only 0 or 1, or has no more values than a factor made from it."""
        most = most_levels(self.fit.model, name, self.sample.frame)
        return is_indicator(x) or (most > 0 and len(np.unique(x)) <= most)

    def check(self, name: str) -> None:
        if name not in self.columns:
            raise GLMError(f"The terms use no column {name!r}. {suggestion(name, self.columns)}")

    def moderators(self, name: str) -> list[str]:
        """Columns that this one interacts with, factors first, as many as leave few curves."""
        others = dict.fromkeys(x for term in self.terms if name in term for x in term if x != name)
        chosen: list[str] = []
        for other in sorted(others, key=lambda x: self.axes[x].levels is None):
            if not chosen or self._count([*chosen, other]) <= _FEW_CURVES:
                chosen.append(other)
        return chosen

    def surfaces(self) -> list[tuple[str, ...]]:
        """For each smooth of several numbers, its first two columns, and any factor as `by`."""
        model, found = self.fit.model, []
        for term in sorted({smooth.term for smooth in model.smooths}):
            assert isinstance(model, Model)
            call, columns = smooth_call(model.terms.terms[term - 1][0].tree), self.terms[term - 1]
            factors = [name for name in columns if self.axes[name].levels is not None]
            read = [name for x in (call.args if call else ()) for name in columns_in([x], columns)]
            numbers = [name for name in dict.fromkeys(read) if name not in factors]
            if call and call.args[1:] and numbers[1:]:
                found.append((*numbers[:2], *factors))
        return list(dict.fromkeys(found))

    def _count(self, names: list[str]) -> int:
        return prod(len(self.axes[name].contrasted) for name in names)

    def settings(self, names: list[str]) -> list[dict[str, float]]:
        """The positions of these columns for each curve."""
        if (count := self._count(names)) > MOST_CURVES:
            raise GLMError(f"by={names!r} makes {count:,} curves; {MOST_CURVES} are the most.")
        crossed = product(*(self.axes[name].contrasted for name in names))
        return [dict(zip(names, positions, strict=True)) for positions in crossed]

    def along(
        self, name: str, at: Array, setting: Mapping[str, Array], type: str, level: float
    ) -> Band:
        """`predict` at these positions of a column and an offset of 0; NaN if not estimable."""
        fit, fixed = (
            without_groups(self.fit),
            {other: axis.typical for other, axis in self.axes.items()} | {**setting},
        )
        positions = {other: np.full(len(at), x) for other, x in fixed.items()} | {name: at}
        rows, estimable = self._rows(positions), np.ones(len(at), bool)
        if fit.solution.null is not None:
            design, encoded, _ = fit.model.encode(rows, NO_OFFSET, "nan")
            if count_not_estimable(fit.solution, fit.layout.design(design)):
                matrix = design.matrix()[:, fit.layout.column]
                encoded = np.arange(len(at)) if encoded is None else encoded
                estimable[encoded] = ~not_estimable(fit.solution, matrix)
                rows = self._rows({other: x[estimable] for other, x in positions.items()})
        banded = fit.reported_covariance is not None
        found = predict(fit, rows, type, se_fit=banded, level=level, offset=NO_OFFSET, unseen="nan")
        parts = [found[part] for part in ("fit", "lower", "upper")] if banded else [found]
        names = list(parts[0].columns) if isinstance(parts[0], pd.DataFrame) else [""]
        table = np.full((3, len(at), len(names)), np.nan)
        table[: len(parts), estimable] = np.reshape(parts, (len(parts), -1, len(names)))
        return Band(names, *table)

    def _rows(self, positions: dict[str, Array]) -> object:
        """New data with the columns at these positions."""
        model, n = self.fit.model, len(next(iter(positions.values())))
        values = {name: self.axes[name].values(x) for name, x in positions.items()}
        if isinstance(model, Model):
            return ColumnSubset(self.examples.whole, values, n)
        own_intercept = np.full(n, self.fit.column_means[model.assign == 0].sum())
        columns: dict[str, Array] = {
            name: values.get(name, own_intercept) for name in model.columns
        }
        return columns if model.named else np.column_stack(list(columns.values()))

    def points(self, names: Iterable[str], most: int) -> DataPoints:
        """The rows of positive weight and exposure, or a random sample of about `most`."""
        axes = {name: self.axes[name] for name in names}
        in_table = [name for name in axes if name in self.in_table]
        share = most / self.sample.design.rows.n
        read = partial(_points, self.fit.with_training(None), axes, in_table, share)
        table = np.concatenate(list(self.sample.map(read, in_table)))
        weights, *columns = table[table[:, 0] > 0].T
        y, residuals = np.split(np.column_stack(columns[len(axes) :]), 2, axis=1)
        return DataPoints(dict(zip(axes, columns, strict=False)), weights, y, residuals, share < 1)


def _level_axis(x: Variable, has_missing: bool) -> CurveAxis:
    factor = as_factor(x)
    levels = factor.in_order(factor.used())
    counts = np.bincount(factor.recoded(levels).codes)
    grid: Variable
    if isinstance(x, Factor):
        grid = Factor(np.arange(len(levels)), levels, text=x.text).recoded(x.levels)
        if has_missing:  # which the formula gives a meaning, or these rows would be left out
            grid, levels = replace(grid, codes=np.append(grid.codes, -1)), (*levels, "NA")
    else:
        grid = np.array(levels, np.asarray(x).dtype)
    contrasted = np.arange(len(levels))
    if len(levels) > MOST_CURVES:
        contrasted = np.sort(np.argsort(-counts, kind="stable")[:_FEW_CURVES])
    return CurveAxis(grid, int(counts.argmax()), contrasted, levels)


def _points(
    fit: Results, axes: dict[str, CurveAxis], in_table: list[str], share: float, part: Sample
) -> Array:
    """A share of some rows in memory: their weights, positions, responses and residuals."""
    design, n = part.design, part.design.rows.n
    chosen = np.flatnonzero(np.random.default_rng(n).random(n) < share)
    values = part.columns(in_table).variables
    values |= {name: _recovered(fit, design, name) for name in axes if name not in values}
    positions = [axis.locate(take(values[name], chosen)) for name, axis in axes.items()]
    observe, tables, start = observer(fit, design), [], 0
    for table in design.rows.map(lambda block: _outcomes(observe(block))):
        first, last = np.searchsorted(chosen, [start, start + len(table)])
        tables.append(table[chosen[first:last] - start])
        start += len(table)
    weights, *outcomes = np.concatenate(tables).T
    return np.column_stack([weights, *positions, *outcomes])


def _recovered(fit: Results, design: Design, name: str) -> Variable:
    found = recovered(fit.model, design, name)
    assert found is not None
    x, levels = design.rows.column(found[0]), found[1]
    return x if levels is None else Factor(x, levels)


def _outcomes(rows: Observed) -> Array:
    link, mu, exposure = rows.family.link, rows.mean, rows.exposure
    slope = 1.0 if rows.family.categorical else link.mu_eta(link.linkfun(mu))
    return np.vstack([rows.weights * exposure, rows.y / exposure, (rows.y - mu) / slope]).T
