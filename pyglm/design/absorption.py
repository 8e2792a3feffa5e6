"""The design of a model with absorbed terms: their indicators, and then the model's own columns."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from pyglm.arrays import Array
from pyglm.design import matrices
from pyglm.design.block import Block
from pyglm.design.codes import Codes
from pyglm.design.design import Absorbed, Design, centre_and_max_abs
from pyglm.design.groups import Group, Shares, Values, without_effects
from pyglm.design.incidence import Incidence, Shape
from pyglm.design.rows import Rows, greatest
from pyglm.design.working import ROUNDING, WorkingDesign


class TermColumn(NamedTuple):
    """One column of an absorbed term, which has a cell for each level."""

    group: Group
    number: int  # among the term's
    cells: slice
    centre: float = 0.0
    max_abs: float = 1.0

    @property
    def ones(self) -> bool:
        return self.group.ones[self.number]


class AbsorbedCells:
    """The cells of all the terms, with the largest term last. Slopes are centred if they can be."""

    def __init__(self, groups: Sequence[Group], rows: Rows) -> None:
        self.groups, self.columns, self.size = tuple(groups), list[TermColumn](), 0
        ordered = sorted(groups, key=lambda group: group.levels * group.width)
        self.shapes = tuple(Shape(group.levels, group.width) for group in ordered)
        for group in ordered:
            for j in sorted(range(group.width), key=lambda j: not group.ones[j]):
                column = TermColumn(group, j, slice(self.size, self.size + group.levels))
                self.columns.append(column if column.ones else _measured(column, rows))
                self.size += group.levels
        self.intercepts = {c.group.number: c for c in reversed(self.columns) if c.ones}
        # The last cells, if their block of X'WX is that of a plain factor.
        self.diagonal = ordered[-1].levels * (ordered[-1].ones == (True,))

    def spread(self, values: Sequence[Any]) -> Array:
        """A value for each cell, from one for each column."""
        return np.repeat(values, [column.group.levels for column in self.columns])

    def codes(self, rest: Any, values: Values, sparse: bool) -> Codes:
        """A design's factor codes, or None, followed by these cells."""
        n = len(self.groups[0].codes(values))
        kind = np.uint16 if self.size + (rest.width if rest else 0) < 2**16 else np.uint32
        rest = rest or Codes(np.empty((0, n), kind), np.empty(0, np.intp), np.empty((0, n)), 0)
        codes, by = np.empty((len(rest.by) + len(self.columns), n), kind), list(rest.by)
        codes[: len(by)], multipliers = rest.codes, list(rest.multipliers)
        for column, out in zip(self.columns, codes[len(by) :], strict=True):
            first = rest.width + column.cells.start
            np.add(column.group.codes(values), first, out=out, dtype=kind, casting="unsafe")
            by.append(-1 if column.ones else len(multipliers))
            if (x := column.group.columns(values)[column.number]) is not None:
                multipliers.append(x - column.centre)
        absorbed = self.size if sparse else self.diagonal
        table = np.array(multipliers, np.float64).reshape(len(multipliers), n)
        width, shapes = rest.width + self.size, self.shapes * sparse
        return Codes(codes, np.array(by, np.intp), table, width, absorbed, shapes)

    def from_tables(self, sums: Array) -> Array:
        """D'v for the cells, from that for the entries of each term's table in turn."""
        ends = np.cumsum([group.levels * group.width for group in self.groups])
        parts = zip(self.groups, np.split(sums, ends[:-1]), strict=True)
        tables = {g.number: own.reshape(g.levels, g.width, -1) for g, own in parts}
        return np.concatenate(
            [
                tables[group.number][:, j] - centre * tables[group.number][:, np.argmax(group.ones)]
                for group, j, _, centre, _ in self.columns
            ]
        )

    def by_level(self, values: Array) -> tuple[Array, ...] | None:
        """Those of each term's intercept, if all have one."""
        if len(self.intercepts) < len(self.groups):
            return None
        return tuple(values[self.intercepts[group.number].cells] for group in self.groups)

    def shares(self, coef: Array) -> Shares:
        """Coefficients of the cells, as those of each term's uncentred columns."""
        tables = {group.number: np.zeros((group.levels, group.width)) for group in self.groups}
        for column in self.columns:
            table = tables[column.group.number]
            table[:, column.number] += coef[column.cells]
            if column.centre:
                table[:, column.group.ones.index(True)] -= column.centre * coef[column.cells]
        return tuple(zip(self.groups, tables.values(), strict=True))


def _measured(column: TermColumn, rows: Rows) -> TermColumn:
    def ends(block: Block) -> Array:
        x: Array = column.group.columns(block.values)[column.number]
        return np.array([-x.min(), x.max()])

    low, high = rows.reduce(ends, greatest) * [-1, 1]
    centre, max_abs = centre_and_max_abs(low, high)
    if any(column.group.ones):
        return column._replace(centre=float(centre), max_abs=float(max_abs))
    return column._replace(max_abs=max(-low, high))


@dataclass(frozen=True, kw_only=True)
class Extended(Design):
    """Its columns are the cells `live`, and then the columns `own` of the model's design.

    If a term spans the constant, those are centred and have no intercept.
    """

    cells: AbsorbedCells
    live: Array
    own: Array
    centres: Array  # of all the model's columns
    sorted_rows: list[Incidence] = field(default_factory=list)

    def working(self) -> WorkingDesign:
        working, absorbed = super().working(), 0 if self.absorbed is None else self.absorbed[0].size
        noise = working.noise.copy()
        noise[self.size - absorbed - len(self.own) :][: len(self.own)] += ROUNDING * abs(
            self.centres[self.own]
        )
        return replace(working, noise=noise, singular=self.sparse, sorted_rows=self.sorted_rows)

    def of_cells(self, coef: Array) -> Array:
        """The values of all the cells, from those of these columns."""
        out = np.zeros((self.cells.size, *coef.shape[1:]), coef.dtype)
        out[self.live] = coef[: len(self.live)]
        return out

    def of_model(self, coef: Array) -> Array:
        """Likewise of the model's columns."""
        out = np.zeros((len(self.centres), *coef.shape[1:]), coef.dtype)
        out[self.own] = coef[len(self.live) :]
        return out


def with_cells(cells: AbsorbedCells, sparse: bool, block: Block) -> Block:
    """The block as it was before any fit, with the cells among its raw columns."""
    block = without_effects(block)
    rest = cells.codes(block.rest, block.values, sparse)
    return Block(lambda: block.dense, rest, block.values, block.compiled)


def extended(
    design: Design, cells: AbsorbedCells, rows: Rows, live: Array, sparse: bool
) -> Extended:
    """For `rows` that have the cells. Unless it is `sparse`, later terms lose their first level."""
    spanned, live = bool(cells.intercepts), live.copy()
    for column in list(cells.intercepts.values())[1:] * (not sparse):
        live[column.cells.start + live[column.cells].argmax()] = False
    # The largest term comes first, so that the others are aliased before it is.
    order = np.roll(np.arange(cells.size), cells.shapes[-1].levels * cells.shapes[-1].width)
    live, own = order[live[order]], np.arange(spanned and design.intercept, design.size)
    k, h = len(live), len(design.max_abs) - 1
    i, j, values = matrices.entries(design.coding[:, own])
    entries = np.r_[h + live, i], np.r_[np.arange(k), k + j], np.r_[np.ones(k), values]
    coding = matrices.from_entries(*entries, (h + cells.size, k + len(own)))
    first = 0 if sparse else cells.size - cells.diagonal
    absorbed = Absorbed(
        np.flatnonzero(live >= first), live[live >= first] - first, cells.shapes * sparse
    )
    penalty = design.penalty
    if penalty is not None:
        i, j, values = matrices.entries(penalty[:, own])
        penalty = matrices.from_entries(i, k + j, values, (penalty.shape[0], k + len(own)))
    return Extended(
        rows,
        np.r_[np.zeros(k), design.shift[own] * (not spanned)],
        coding,
        np.r_[design.max_abs, cells.spread([column.max_abs for column in cells.columns])],
        False,
        absorbed,
        penalty,
        cells=cells,
        live=live,
        own=own,
        centres=design.shift * spanned,
    )


def with_several_absorbed(design: Design) -> Design:
    """The design with all its large factors absorbed, if it has several and they can be."""
    several, penalty = design.several, design.penalty
    if several is None or design.rows.device is not None:
        return design
    if penalty is not None and abs(penalty[:, several.columns]).sum():
        return design
    rows = design.rows.view(partial(_with_shapes, several.shapes))
    return replace(design, rows=rows, absorbed=several)


def _with_shapes(shapes: tuple[Shape, ...], block: Block) -> Block:
    assert isinstance(block.rest, Codes)
    rest = replace(block.rest, absorbed=sum(shape.levels for shape in shapes), shapes=shapes)
    return Block(lambda: block.dense, rest, block.values, block.compiled)
