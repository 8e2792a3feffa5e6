"""The effects of changes after which terms must be rebuilt, a slice of rows at a time."""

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
from pyglm.effects.differences import difference_ends, first_ends, is_straight
from pyglm.effects.sample import Sample
from pyglm.effects.slices import columns_read
from pyglm.effects.totals import Totaller, row_weights
from pyglm.errors import GLMError
from pyglm.formula.model import Model
from pyglm.parallel import ordered_map

_SLICE_ROWS = 65_536


def rebuilt_totals(
    totaller: Totaller, model: Model, sample: Sample, changes: list[Change], threads: int | None
) -> tuple[Array, ...]:
    """For each change, the totals of its effects."""
    expressions = (*model.terms.variables, *sample.offsets)
    columns = sorted({name for e in expressions for name in columns_read(e, model, sample.frame)})
    return reduce(
        add, sample.map(partial(_totals, totaller, model, changes, columns, threads), columns)
    )


def _totals(
    totaller: Totaller,
    model: Model,
    changes: list[Change],
    columns: Collection[str],
    threads: int | None,
    sample: Sample,
) -> tuple[Array, ...]:
    design, rows = sample.design, sample.columns(columns)
    probe = np.random.default_rng(0).uniform(1, 2, design.size)
    probe /= np.maximum(abs(design.shift) + abs(design.coding).T @ design.max_abs[1:], 1e-300)
    weights, marks = design.rows.column(row_weights), _marks(design, probe)
    offset = design.rows.column(lambda b: 0 * b.dense[0] if b.offset is None else b.offset)
    shortcuts = [factored(model, change.variable) for change in changes]

    @np.errstate(all="ignore")
    def work(start: int) -> tuple[Array, ...]:
        span = slice(start, start + _SLICE_ROWS)
        world = Counterfactual(model, rows.some(span), sample.offsets, offset[span])
        same = world.design({}, weights[span])
        if same is None or not np.allclose(_marks(same, probe), marks[span], 0, 1e-9):
            raise GLMError(
                "The terms cannot be rebuilt as they were: the data was edited in place after "
                "the fit, or a function in the formula does not treat each row by itself. Fit "
                "again, with that function's result as a column."
            )
        return tuple(map(_WhatIf(totaller, world, same, weights[span]).effects, changes, shortcuts))

    return reduce(add, ordered_map(work, range(0, rows.n, _SLICE_ROWS), threads))


def _marks(design: Design, probe: Array) -> Array:
    """A number for each row that changes if any of its columns does."""
    raw = design.raw(probe)
    return design.rows.column(lambda block: block.matvec(raw))


class _WhatIf(NamedTuple):
    """The effects of changes on one slice of rows."""

    totaller: Totaller
    world: Counterfactual
    unchanged: Design
    weights: Array

    def effects(self, change: Change, shortcut: Factored | None) -> Array:
        if change.values is None:
            return self._slope(str(change.column), change.step)[None]
        if shortcut is None:
            totals = np.array([self._at_level(change, i) for i in range(len(change.values))])
        else:
            assert isinstance(change.values, Factor)
            ones: dict[str, Variable] = {str(change.variable): np.ones(self.world.rows.n)}
            design = self.world.design(ones, self.weights, shortcut.model)
            assert design is not None
            scales = shortcut.scales[change.values.codes]
            totals = self.totaller.scaled(design, shortcut.sources, scales)
        return totals[1:] - totals[0]

    def _at_level(self, change: Change, level: int) -> Array:
        world, value = self.world, take(change.values, np.full(self.world.rows.n, level))
        if change.column is None:
            return self._total({str(change.variable): value}, self.weights)
        rows = world.rows.changed(change.column, value)
        return self._total(world.rebuilt(world.users(change.column), rows), self.weights)

    def _slope(self, column: str, step: float) -> Array:
        world = self.world
        users, x = world.users(column, smooth=True), numbers(world.rows.variable(column), column)

        def rebuilt(at: Array, rows: Array | slice = slice(None)) -> dict[str, Variable]:
            return world.rebuilt(users, world.rows.some(rows).changed(column, at))

        ends = first_ends(x, step)
        below, above = map(rebuilt, ends)
        here = {user.label: world.values[user.label] for user in users}
        plain = all(user.column is not None for user in users)
        if not (plain or is_straight(*map(_stacked, (below, here, above)))):
            found = difference_ends(lambda rows, at: _stacked(rebuilt(at, rows)), x, step)
            if found is None:
                return self._undefined()
            ends, (below, above) = found, map(rebuilt, found)
        weights = self.weights / (ends[1] - ends[0])
        return self._total(above, weights) - self._total(below, weights)

    def _total(self, changed: dict[str, Variable], weights: Array) -> Array:
        design = self.world.design(changed, weights)
        return self._undefined() if design is None else self.totaller.total(design)

    def _undefined(self) -> Array:
        return self.totaller.total(self.unchanged) * np.nan


def _stacked(variables: dict[str, Variable]) -> Array:
    """A row for each of their columns."""
    rows = [np.atleast_2d(numbers(variable, name).T) for name, variable in variables.items()]
    return np.ascontiguousarray(np.concatenate(rows))
