"""Counterfactual totals for which the formula's terms must be evaluated again, in row slices."""

from collections.abc import Collection
from functools import partial, reduce
from typing import NamedTuple

import numpy as np

from pyglm.arrays import Array
from pyglm.data.variables import Factor, Variable, numbers, take
from pyglm.design.design import Design
from pyglm.design.rows import add
from pyglm.effects.changes import Change
from pyglm.effects.counterfactual import Counterfactual, Factored, factored
from pyglm.effects.differences import difference_points, initial_points, is_linear
from pyglm.effects.groups import GroupedTotaller, group_codes
from pyglm.effects.sample import Sample
from pyglm.effects.settings import Setting, column_users
from pyglm.effects.totals import Totaller, row_offsets, row_weights
from pyglm.errors import GLMError
from pyglm.formula.model import Model
from pyglm.parallel import ordered_map

_SLICE_ROWS = 65_536


def rebuilt_totals(
    totaller: Totaller,
    model: Model,
    sample: Sample,
    changes: list[Change],
    settings: list[Setting],
    threads: int | None,
) -> tuple[Array, ...]:
    """For each change, the totals at each of the settings and each of its own values."""
    columns = sorted(column_users(model, sample))
    totals = partial(_totals, totaller, model, changes, settings, columns, threads)
    return reduce(add, sample.map(totals, columns))


def _totals(
    totaller: Totaller,
    model: Model,
    changes: list[Change],
    settings: list[Setting],
    columns: Collection[str],
    threads: int | None,
    sample: Sample,
) -> tuple[Array, ...]:
    design, rows = sample.design, sample.columns(columns)
    probe = np.random.default_rng(0).uniform(1, 2, design.size)
    probe /= np.maximum(abs(design.shift) + abs(design.coding).T @ design.max_abs[1:], 1e-300)
    checksums = _checksums(design, probe)
    values = {"wt": design.rows.column(row_weights), "offset": design.rows.column(row_offsets)}
    if isinstance(totaller, GroupedTotaller):
        values["group"] = design.rows.column(group_codes)
    shortcuts = [factored(model, change.variable) for change in changes]

    @np.errstate(all="ignore")
    def work(start: int) -> tuple[Array, ...]:
        span = slice(start, start + _SLICE_ROWS)
        own = {name: x[span] for name, x in values.items()}
        observed = Counterfactual.of(model, rows.some(span), sample.offsets, own, sample.unseen)
        same = observed.design({})
        if same is None or not np.allclose(_checksums(same, probe), checksums[span], 0, 1e-9):
            raise GLMError(
                "The terms cannot be rebuilt as they were: the data was edited in place after "
                "the fit, or a function in the formula does not treat each row by itself. Fit "
                "again, with that function's result as a column."
            )
        slices = (_Slice(totaller, observed.at(setting), same) for setting in settings)
        found = [list(map(each.totals, changes, shortcuts)) for each in slices]
        return tuple(map(np.array, zip(*found, strict=True)))

    return reduce(add, ordered_map(work, range(0, rows.n, _SLICE_ROWS), threads))


def _checksums(design: Design, probe: Array) -> Array:
    """A random projection of each row of X."""
    raw = design.raw(probe)
    return design.rows.column(lambda block: block.matvec(raw))


class _Slice(NamedTuple):
    """One slice of rows at one setting."""

    totaller: Totaller
    data: Counterfactual
    observed: Design

    def totals(self, change: Change, shortcut: Factored | None) -> Array:
        """The total at each of the change's values; for a slope, zero and the slope."""
        data = self.data
        if change.direct:
            design = data.design({})
            if design is None:
                return np.array([self._undefined()] * (len(change.names) + 1))
            return change.totals(self.totaller, design)
        if change.is_slope:
            slope = self._slope(str(change.column), change.step)
            return np.array([np.zeros_like(slope), slope])
        if change.values is None:
            column = str(change.column)
            x = numbers(data.rows.variable(column), column)
            higher = data.rebuilt(data.users(column, smooth=True), data.rows.changed(column, x + 1))
            return np.array([self._total({}), self._total(higher)])
        if shortcut is not None:
            assert isinstance(change.values, Factor)
            design = data.design({str(change.variable): np.ones(data.rows.n)}, model=shortcut.model)
            if design is not None:
                scales = shortcut.scales[change.values.codes]
                return self.totaller.scaled(design, shortcut.sources, scales)
        return np.array([self._at_level(change, i) for i in range(len(change.values))])

    def _at_level(self, change: Change, level: int) -> Array:
        data, value = self.data, take(change.values, np.full(self.data.rows.n, level))
        if change.column is None:
            return self._total({str(change.variable): value})
        rows = data.rows.changed(change.column, value)
        return self._total(data.rebuilt(data.users(change.column), rows))

    def _slope(self, column: str, step: float) -> Array:
        """By a finite difference in each row."""
        data = self.data
        users, x = data.users(column, smooth=True), numbers(data.rows.variable(column), column)

        def rebuilt(at: Array, rows: Array | slice = slice(None)) -> dict[str, Variable]:
            return data.rebuilt(users, data.rows.some(rows).changed(column, at))

        points = initial_points(x, step)
        below, above = map(rebuilt, points)
        here = {user.label: data.variables[user.label] for user in users}
        plain = all(user.column is not None for user in users)
        if not (plain or is_linear(*map(_stacked, (below, here, above)))):
            found = difference_points(lambda rows, at: _stacked(rebuilt(at, rows)), x, step)
            if found is None:
                return self._undefined()
            points, (below, above) = found, map(rebuilt, found)
        weights = data.row_values["wt"] / (points[1] - points[0])
        return self._total(above, weights) - self._total(below, weights)

    def _total(self, changed: dict[str, Variable], weights: Array | None = None) -> Array:
        design = self.data.design(changed, weights)
        return self._undefined() if design is None else self.totaller.total(design)

    def _undefined(self) -> Array:
        return self.totaller.total(self.observed) * np.nan


def _stacked(variables: dict[str, Variable]) -> Array:
    """A row for each of their columns."""
    rows = [np.atleast_2d(numbers(variable, name).T) for name, variable in variables.items()]
    return np.ascontiguousarray(np.concatenate(rows))
