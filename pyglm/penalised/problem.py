"""A design, a family and a kind of penalty, ready to be solved at any lambda."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from math import inf, isfinite
from typing import Any

import numpy as np

from pyglm.arrays import Array
from pyglm.call import Call
from pyglm.capacity import lacks_memory
from pyglm.design import matrices
from pyglm.design.block import Block
from pyglm.design.columns import COMPILED_FROM
from pyglm.design.design import Design
from pyglm.design.working import Selection, WorkingDesign
from pyglm.errors import GLMError
from pyglm.estimation.likelihood import Likelihood, quiet
from pyglm.estimation.null import null_deviance
from pyglm.estimation.solution import Solution
from pyglm.estimation.start import starting_point
from pyglm.estimation.totals import Totals
from pyglm.model_frame.coefficients import AnyModel
from pyglm.optim.active_set import MOST_COMPILED, ActiveFactor, GramQuadratic
from pyglm.parallel import serial_blas
from pyglm.penalised import losses
from pyglm.penalised.column_solver import ColumnSolver
from pyglm.penalised.gram_solver import GramSolver
from pyglm.penalised.materialised import Materialised
from pyglm.penalised.proximal import Proximal, Strengths
from pyglm.penalised.unpenalised import null_fit
from pyglm.penalty import check_penalty

_WIDE_FROM = 400  # columns besides a large factor's; half as many if the rows are fewer still
_GRADIENT_COLUMNS = 5000  # those methods form X'WX to scale the columns and to test the result
_HELD_VALUES = 2**28
PATH_SLACK = 50  # times the tolerance of one fit: a last pass for each lambda buys little


class Problem:
    """What a fit, a path and a fold all start from. The `lam` of the call's penalty is not used."""

    def __init__(
        self, call: Call, model: AnyModel, design: Design, totals: Totals | None = None
    ) -> None:
        self.call, self.model, self.design = call, model, design
        self.totals = totals or Totals.to_fit(design.rows)
        self.penalty = check_penalty(call.penalty)
        self.factors = self.penalty.column_factors(model)
        with serial_blas(), quiet():
            self._prepare(*_working_design(design, model))

    def _strengths(self, columns: Array, spreads: Array) -> tuple[Strengths, Array, Array]:
        """For these columns at lambda = 1: the penalty, the lasso's, and which may be nonzero."""
        factors, penalty = self.factors[columns], self.penalty
        constant = (spreads == 0) & (factors > 0) & (penalty.standardize or self.model.intercept)
        usable = (factors < inf) & ~constant
        scales = np.where(spreads > 0, spreads, 1.0) if penalty.standardize else 1.0
        lasso = self.totals.weight * np.where(usable, factors, 0.0) * scales
        l1, l2 = penalty.l1_ratio * lasso, (1 - penalty.l1_ratio) * lasso * scales
        return Strengths(l1, l2), lasso, usable

    def _prepare(self, working: WorkingDesign, columns: Array) -> None:
        """Make the solver. The basis has the intercept first, and is of the design's `columns`."""
        self.null = null_fit(self.call, self.model, self.design, self.totals, self.factors == 0)
        held, intercept = self._held(working), self.model.intercept
        spreads, gram = _spreads(working, held, self.totals.weight)
        strengths, lasso, usable = self._strengths(columns, spreads)
        usable &= ~self.null.aliased[columns]
        if not usable.any():
            raise GLMError("No column is left to fit: each is constant or has an infinite factor.")
        if held is None and not usable.all():
            working, gram = working.without(np.flatnonzero(~usable)), None
            strengths, lasso = strengths.take(usable), lasso[usable]
        plain = Likelihood.of(working, self.null.family, self.totals)
        # With many rows the passes outweigh one fit's solves, which are then not worth compiling.
        long = working.rows.n >= 500 and working.rows.n * working.rows.work >= COMPILED_FROM
        likelihood = working, plain.family, self.totals, plain.unit, plain.typical_eta
        proximal = Proximal(*likelihood, strengths=strengths, kept=None if long else ActiveFactor())
        if gram is not None and plain.linear:
            proximal.latest[proximal.family] = GramQuadratic(gram)
        start = (
            working.to_working(self.null.coef)
            if isfinite(self.null.deviance)
            else _valid_start(plain)
        )
        rest, self._lasso = (start, self.call.family, self.call.control), lasso
        self.solver = (
            ColumnSolver(proximal, held, usable, intercept, *rest)
            if held
            else GramSolver(proximal, *rest)
        )

    def _held(self, working: WorkingDesign) -> Materialised | None:
        if self.call.method == "iwls":
            return Materialised.of(working) if _is_wide(working, self.call.family.linear) else None
        if (head := working.size - len(working.cells)) > _GRADIENT_COLUMNS:
            raise GLMError(
                f"method={self.call.method!r} takes up to {_GRADIENT_COLUMNS:,} columns, not "
                f"{head:,}. Leave method= out: on wide data the default forms no X'WX."
            )
        return None

    @cached_property
    def null_deviance(self) -> float:
        if np.count_nonzero(self.factors == 0) == self.model.intercept:
            return self.null.deviance
        return null_deviance(self.design, self.null, self.model.intercept)

    def largest_lambda(self) -> float:
        """The least lambda at which the lasso has no penalised coefficient left."""
        if not isfinite(self.null.deviance):
            raise GLMError("Without an intercept this link has no largest lambda. Pass lambdas=.")
        penalised = self._lasso > 0
        return float((abs(self.solver.score[penalised]) / self._lasso[penalised]).max(initial=0.0))

    def solve_one(self, lam: float, start: Array | None = None) -> Solution:
        with serial_blas(), quiet():
            if isinstance(self.solver, GramSolver) and self.call.method != "iwls":
                found = self.solver.solve_by_gradient(self.call.method, lam, start)
            else:
                found = self.solver.solve(lam, start)
        return replace(found, aliased=self.null.aliased)

    def solve(self, lambdas: Array) -> Iterator[Solution]:
        """The optimum at each of some falling lambdas."""
        aliased = self.null.aliased if self.null.aliased.any() else None
        with serial_blas(), quiet():
            for found in self.solver.path(lambdas, PATH_SLACK * self.call.control.tolerance):
                yield found if aliased is None else replace(found, aliased=aliased)

    def loss(self, solutions: Sequence[Solution], measure: str) -> Callable[[Block], Array]:
        return losses.of(self.design, solutions, measure)


def column_spreads(design: Design) -> Array:
    """The weighted standard deviation of each column."""
    working, spreads = design.working(), np.empty(design.size)
    held, weight = (
        Materialised.of(working) if _is_wide(working) else None,
        Totals.of(design.rows).weight,
    )
    spreads[_positions(design, working)] = _spreads(working, held, weight)[0]
    return spreads


def _spreads(working: WorkingDesign, held: Materialised | None, weight: float) -> tuple[Array, Any]:
    """Standard deviations, exactly zero for constant columns; and X'WX if it came with them."""
    if held is None:
        raw = working.rows.reduce(lambda block: block.gram(block.weights))
        unshifted = matrices.stack(np.zeros((1, working.size)), working.coding[1:])
        about, gram = replace(working, coding=unshifted), working.gram(raw)
        sums, squares = about.from_raw(raw[0][:, 0]), about.gram(raw).squares()
    else:
        weights, gram = held.block.weights, None
        sums, squares = held.columns @ weights, held.squares(weights)
    centred = squares - sums * (sums / weight)
    return np.sqrt(np.where(centred > 1e-13 * squares, centred / weight, 0.0)), gram


def _is_wide(working: WorkingDesign, linear: bool = False) -> bool:
    """Whether to hold the columns in memory instead of forming X'WX; just once, if `linear`."""
    rows, head = working.rows, working.size - len(working.cells)
    if head < (_WIDE_FROM // 2 if rows.n < head else _WIDE_FROM):
        return False
    if lacks_memory(working.size, head):
        return True
    # Conjugate gradients read the columns some thousands of times along a path; the other way
    # solves with X'WX some hundreds of times, and forms it dozens.
    values, solve = rows.n * rows.work, working.size * head * (head + 500)
    rows_per_column = 1 if linear and head <= MOST_COMPILED else max(2, head / 150)
    return values <= _HELD_VALUES and (rows.n < rows_per_column * head or 3000 * values < solve)


def _working_design(design: Design, model: AnyModel) -> tuple[WorkingDesign, Array]:
    """The design's basis with the intercept first, and which of the design's each column is."""
    order = np.argsort(np.asarray(model.assign) > 0, kind="stable")
    moved = model.intercept and not design.intercept  # a user's matrix may hold it anywhere
    working = (replace(design.select(order), intercept=True) if moved else design).working()
    columns = _positions(design, working)
    if moved:
        working = replace(working, changes=(Selection(order, len(order)), *working.changes))
    return working, order[columns]


def _positions(design: Design, working: WorkingDesign) -> Array:
    """A basis puts a large factor last."""
    columns = np.arange(working.size)
    return columns if design.absorbed is None else working.changes[-1].to_working(columns)


def _valid_start(plain: Likelihood) -> Array:
    point = None if _is_wide(plain.working) else starting_point(plain, False)
    if point is None:
        raise GLMError(
            f"Coefficients of zero give no valid mean under {plain.family!r}. "
            "Add an intercept, or choose a link such as the log."
        )
    return point.coef
