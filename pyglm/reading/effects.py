"""Average effects and their gradients, for any model whose mean can be totalled."""

from collections.abc import Iterator
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from pyglm.arrays import Array
from pyglm.data.variables import Variable, numbers
from pyglm.design.block import Block
from pyglm.design.design import Design
from pyglm.design.rows import add
from pyglm.errors import GLMError
from pyglm.formula.model import Model
from pyglm.parallel import ordered_map
from pyglm.reading.changes import Change, changes_of
from pyglm.reading.counterfactual import Slice, World, columns_of
from pyglm.reading.differences import difference_ends
from pyglm.reading.sample import Sample, sample_of, take
from pyglm.reading.totals import STEP, Totaller

_SLICE_ROWS = 65_536


class Effects(NamedTuple):
    change: Change
    means: Array  # a total for each of the change's names, over the sum of the weights


def average_effects(
    fit: Any,
    totaller: Totaller,
    variables: Any = None,
    newdata: Any = None,
    offset: Any = None,
    weights: Any = None,
) -> list[Effects]:
    """The average effect of each change that the model allows, on the fit's rows or new ones."""
    sample = sample_of(fit, newdata, offset, weights)
    design = sample.design
    weight = design.rows.reduce(lambda block: float(_weights(block).sum()))
    if not weight > 0:
        raise GLMError("No rows are left: every weight is zero.")
    seen = design if newdata is None or fit._training is None else fit._training.design
    changes = changes_of(fit.model, sample, seen, variables)
    direct = [c for c in changes if c.column is None and c.variable is None]
    rebuilt = [c for c in changes if c.column is not None or c.variable is not None]
    with np.errstate(all="ignore"):
        totals = dict(_direct_totals(totaller, design, direct))
        if rebuilt:
            found = _rebuilt_totals(totaller, fit.model, sample, rebuilt, fit.call.control.threads)
            totals |= zip(map(id, rebuilt), found, strict=True)
        return [Effects(change, totals[id(change)] / weight) for change in changes]


def _weights(block: Block) -> Array:
    return block.dense[0] if block.wt is None else block.wt  # the first raw column is all ones


def _direct_totals(
    totaller: Totaller, design: Design, changes: list[Change]
) -> Iterator[tuple[int, Array]]:
    slopes = [change for change in changes if change.values is None]
    if slopes:
        found = totaller.slopes(design, np.concatenate([change.moved for change in slopes]))
        yield from zip(map(id, slopes), found[:, None], strict=True)
    for change in changes:
        if change.values is not None:
            totals = totaller.fixed(design, change.moved, change.values)
            yield id(change), totals[1:] - totals[0]


def _rebuilt_totals(
    totaller: Totaller, model: Model, sample: Sample, changes: list[Change], threads: int | None
) -> tuple[Array, ...]:
    """The terms are rebuilt a slice of rows at a time, so that memory stays bounded."""
    design, expressions = sample.design, (*model.terms.variables, *sample.offsets)
    columns = {name for e in expressions for name in columns_of(e, model, sample.frame)}
    for name in columns:  # read now, and not by several threads at once
        sample.variable(name)
    probe = np.random.default_rng(0).uniform(1, 2, design.size)
    probe /= np.maximum(abs(design.shift) + abs(design.coding).T @ design.reach[1:], 1e-300)
    weights, marks = design.rows.column(_weights), _marks(design, probe)
    offset = design.rows.column(lambda b: 0 * b.dense[0] if b.offset is None else b.offset)
    steps = {c.column: _step(sample.column(c.column)) for c in changes if c.column and _is_slope(c)}

    def work(start: int) -> tuple[Array, ...]:
        span = slice(start, start + _SLICE_ROWS)
        with np.errstate(all="ignore"):
            world = World(model, Slice.of(sample, columns, span), sample.offsets, offset[span])
            same = world.design({}, weights[span])
            if same is None or not np.allclose(_marks(same, probe), marks[span], 0, 1e-9):
                raise GLMError(
                    "The terms cannot be rebuilt as they were: the data was edited in place after "
                    "the fit, or a function in the formula does not treat each row by itself. Fit "
                    "again, with that function's result as a column."
                )
            what_if = _WhatIf(totaller, world, weights[span], totaller.total(same) * np.nan)
            return tuple(
                what_if.slope(str(c.column), steps[str(c.column)])
                if _is_slope(c)
                else what_if.levels(c)
                for c in changes
            )

    return reduce(add, ordered_map(work, range(0, design.rows.n, _SLICE_ROWS), threads))


def _is_slope(change: Change) -> bool:
    return change.values is None


def _marks(design: Design, probe: Array) -> Array:
    """A number for each row that changes if any of its columns does."""
    raw = design.raw(probe)
    return design.rows.column(lambda block: block.matvec(raw))


def _step(x: Array) -> float:
    return STEP * (float(x.std(dtype=np.float64)) or abs(float(x[0])) or 1.0)


class _WhatIf(NamedTuple):
    """The effects of changes on one slice of rows."""

    totaller: Totaller
    world: World
    weights: Array
    undefined: Array  # a total that is all NaN

    def total(self, changed: dict[str, Variable], weights: Array) -> Array:
        design = self.world.design(changed, weights)
        return self.undefined if design is None else self.totaller.total(design)

    def levels(self, change: Change) -> Array:
        world, totals = self.world, []
        users = [] if change.column is None else world.users(change.column)
        for level in range(len(change.names) + 1):
            value = take(change.values, np.full(world.rows.n, level))
            if change.column is None:
                changed = {str(change.variable): value}
            else:
                changed = world.rebuilt(users, world.rows.changed(change.column, value))
            totals.append(self.total(changed, self.weights))
        return np.array(totals)[1:] - totals[0]

    def slope(self, column: str, step: float) -> Array:
        world = self.world
        users = world.users(column, smooth=True)

        def values(rows: Array, x: Array) -> Array:
            some = world.rows if len(rows) == world.rows.n else world.rows.some(rows)
            rebuilt = world.rebuilt(users, some.changed(column, x))
            return np.column_stack([numbers(v, name) for name, v in rebuilt.items()])

        ends = difference_ends(values, numbers(world.rows.variable(column), column), step)
        if ends is None:
            return self.undefined[None].copy()
        weights = self.weights / (ends[1] - ends[0])
        low, high = (
            self.total(world.rebuilt(users, world.rows.changed(column, x)), weights) for x in ends
        )
        return (high - low)[None]
