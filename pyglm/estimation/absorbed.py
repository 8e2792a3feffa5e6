"""Absorbed factors: a fit of their indicators and the model's columns, which reports the latter."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from pyglm.arrays import Array
from pyglm.backends.chunked import MemoryRows
from pyglm.capacity import lacks_memory
from pyglm.control import Control
from pyglm.design import costs
from pyglm.design.absorption import AbsorbedCells, Extended, extended, with_cells
from pyglm.design.block import EFFECTS, Block
from pyglm.design.design import Design
from pyglm.design.groups import Group, total_effects, without_effects
from pyglm.design.incidence import Incidence
from pyglm.design.rows import Rows
from pyglm.design.smooth_penalty import joint_root
from pyglm.errors import GLMError
from pyglm.estimation.absorbed_solution import reported
from pyglm.estimation.iwls import iwls
from pyglm.estimation.laplace.coordinates import Split
from pyglm.estimation.laplace.fitting import marginal_fit
from pyglm.estimation.laplace.problem import Specification
from pyglm.estimation.rank import independent
from pyglm.estimation.solution import Absorption, Solution
from pyglm.estimation.totals import Totals
from pyglm.families import Family
from pyglm.optim.sparse_covariance import SparseCovariance
from pyglm.parallel import serial_blas

_LARGEST_TABLE = 20_000_000  # of cells by dummies, for a fit that iteration could not finish


@serial_blas()
def absorb(
    groups: Sequence[Group],
    design: Design,
    family: Family,
    control: Control,
    totals: Totals | None = None,
) -> Solution:
    """Maximum likelihood. The effects have mean 0, and the design's intercept has their level."""

    def solved(problem: AbsorbedProblem) -> Solution:
        problem.leave_out_perfect_levels(family)
        whole = problem.extended()
        return problem.solution(whole, iwls(whole, family, control, totals=problem.left))

    found = solved(problem := AbsorbedProblem(groups, design, totals))
    if found.converged or control.max_iter or not (problem.sparse and problem.allows_dummies):
        return found
    # Weights that span 30 orders of magnitude can defeat iteration, but not a dense factorisation.
    return solved(AbsorbedProblem(groups, design, totals, dense=True))


def absorb_beside_smooths(
    design: Design, family: Family, control: Control, totals: Totals, spec: Specification
) -> Solution:
    """REML takes the effects to be random, with a vague prior about those of a straight fit.

    That gives the smoothing parameters and theta, at which the effects are then absorbed.
    """
    straight = Split(design, spec.smooths).unpenalised
    assert isinstance(straight, Design)
    effects = absorb(spec.groups, straight, family, control, totals).effects
    rows = design.rows.view(partial(_about, spec.groups, effects))
    chosen = marginal_fit(design.with_rows(rows), family, control, Totals.of(rows), spec)
    assert chosen.marginal is not None
    penalty = joint_root(spec.smooths, chosen.marginal.sp, design.size)
    found = absorb(spec.groups, replace(design, penalty=penalty), chosen.family, control, totals)
    edf = None if chosen.marginal.edf is None else chosen.marginal.edf * ~found.aliased
    return replace(
        found,
        converged=found.converged and chosen.converged,
        pearson=chosen.pearson,
        parameter_se=chosen.parameter_se,
        marginal=chosen.marginal._replace(components=(), edf=edf),
    )


def _about(groups: Sequence[Group], effects: Sequence[Array], block: Block) -> Block:
    """With the effects in its offset, and no weight where they are infinite."""
    block = without_effects(block)
    share = total_effects(groups, effects, block.values)[EFFECTS]
    offset = np.nan_to_num(share, posinf=0.0, neginf=0.0) + block.values.get("offset", 0.0)
    finite = np.isfinite(share)
    return block.with_values(
        offset=offset, **{} if finite.all() else {"wt": block.weights * finite}
    )


class AbsorbedProblem:
    """A design beside absorbed terms. Its `rows` have their cells as further raw columns."""

    def __init__(
        self, groups: Sequence[Group], design: Design, totals: Totals | None, dense: bool = False
    ) -> None:
        rows, self.design, self.cells = design.rows, design, AbsorbedCells(groups, design.rows)
        size, largest = self.cells.size, self.cells.diagonal
        in_memory, width = isinstance(rows, MemoryRows), len(design.max_abs) + size
        self.sparse = not (dense or costs.dummies_are_quicker(rows.n, size, largest, in_memory))
        self.allows_dummies = size * (size - largest) <= _LARGEST_TABLE
        self.dummies = in_memory and not self.sparse and costs.few_enough_for_dummies(rows.n, width)
        if self.sparse and (shortfall := lacks_memory(rows.n, 3 * len(self.cells.columns), 1)):
            raise GLMError(
                f"Several large absorbed factors keep the levels of all {rows.n:,} rows in memory, "
                f"{shortfall}. Add up the rows that have the same levels, or absorb fewer factors."
            )
        if shortfall := lacks_memory(width, width - (size if self.sparse else largest)):
            raise GLMError(
                f"The terms before the | have {design.size:,} columns beside {size:,} absorbed "
                f"ones, {shortfall}. Move the large factors after the |."
            )
        self.rows = self.all_rows = self._with_cells(rows)
        self.totals = self.left = totals or Totals.of(self.rows)  # of all rows, and of `rows`
        self.direction = np.zeros(size)  # which takes the rows that are left out to their limits
        self.weights: Array = None  # of `rows`, by cell
        self._sorted_rows = list[Incidence]()

    def _with_cells(self, rows: Rows) -> Rows:
        if not isinstance(rows, MemoryRows):
            return rows.view(partial(with_cells, self.cells, self.sparse))
        # In memory the codes are made once, and blocks are made large enough for their sums.
        values = {name: x for name, x in rows.chunk.values.items() if name != EFFECTS}
        values["y"] = np.asarray(values["y"], np.float64)
        codes = self.cells.codes(rows.chunk.rest, values, self.sparse)
        chunk = replace(rows.chunk, rest=codes, values=values, expand=self.dummies)
        changed = MemoryRows(chunk, rows.threads)
        changed.progress = rows.progress
        return changed

    def leave_out_perfect_levels(self, family: Family) -> None:
        """Those whose responses are all at one end of the range, once earlier ones are left out."""
        limits = zip(family.reachable(), family.limits(), strict=True)
        ends = {end: sign for end, sign in limits if sign and not family.overshoots}
        cells, counted = self.cells, partial(_sums, self.cells.size, list(ends))
        ones = cells.spread([column.ones for column in cells.columns])
        while True:
            self.weights, self.counts, *away = self.rows.reduce(counted)
            signs = sum(sign * (own == 0) for own, sign in zip(away, ends.values(), strict=True))
            if not (signs := signs * (ones & (self.weights > 0))).any():
                break
            self.direction = len(cells.shapes) * self.direction + signs  # earlier ones prevail
            self.rows = self._without(self.direction != 0)
        self.left = Totals.of(self.rows) if self.direction.any() else self.totals
        if not self.left.nobs:
            raise GLMError(
                "The absorbed factors fit every row perfectly, as no level has responses that "
                "vary, so nothing is left to estimate. Absorb factors with fewer levels."
            )

    def _without(self, marked: Array) -> Rows:
        """With no weight in the rows that have a marked cell."""
        raw, rows = np.concatenate([np.zeros(len(self.design.max_abs)), marked]), self.all_rows

        def weights(block: Block) -> Array:
            return block.weights * (block.matvec(raw) == 0)

        if isinstance(rows, MemoryRows):
            return rows.with_values(wt=rows.column(weights))
        return rows.view(lambda block: block.with_values(wt=weights(block)))

    def extended(self, design: Design | None = None, rows: Rows | None = None) -> Extended:
        """The design to fit. With other `rows` it has all the cells, and otherwise those in use."""
        cells, live = self.cells, np.ones(self.cells.size, bool)
        for column in cells.columns if rows is None and self.weights is not None else ():
            if ones := cells.intercepts.get(column.group.number):
                live[column.cells] = self.weights[ones.cells] > 0
        whole = extended(design or self.design, cells, rows or self.rows, live, self.sparse)
        absorbed = whole.absorbed if self.sparse or (cells.diagonal and not self.dummies) else None
        return replace(whole, absorbed=absorbed, sorted_rows=self._sorted_rows)

    def rank(self, rows: Rows) -> int:
        """That of the cells alone."""
        nothing = self.design.select(np.arange(int(bool(self.cells.intercepts))))
        working = independent(self.extended(replace(nothing, penalty=None), rows).working())
        return working.size - working.redundant

    def solution(self, whole: Extended, found: Solution) -> Solution:
        """From that of the `extended` design."""
        separated = self.totals.nobs - self.left.nobs
        if found.directions:
            eta = found.eta(whole)
            limits = self.rows.view(lambda b: b.with_values(wt=b.weights * np.isinf(eta(b))))
            separated += Totals.of(limits).nobs
        if not (separated or self.sparse):
            rank = int(np.count_nonzero(~found.aliased[: len(whole.live)]))
        elif not separated and isinstance(found.covariance, SparseCovariance):
            rank = len(found.covariance.columns) - len(found.covariance.solver.redundant())
        else:
            rank = self.rank(self.all_rows)
        means = self.weights / self.left.weight
        counts = None if found.directions else self.cells.by_level(self.counts)
        absorption = Absorption(rank - bool(self.cells.intercepts), separated, counts=counts)
        own = reported(whole, found, means, self.direction, absorption)
        return replace(own, totals=self.totals)


def _sums(size: int, ends: list[float], block: Block) -> tuple[Array, ...]:
    """By cell: the weights, the observations, and the weights that are not at each end."""
    columns, weights = block.rest or block, block.weights
    sums = columns.rmatvec(weights)[-size:]
    counts = (weights > 0) * block.values.get("freq", 1.0) if block.wt is not None else None
    others = (columns.rmatvec(weights * (block.y != end))[-size:] for end in ends)
    return sums, sums.copy() if counts is None else columns.rmatvec(counts)[-size:], *others
