"""A design, a family and a kind of penalty, ready to be solved at any lambda."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from math import inf, isfinite

import numpy as np

from pyglm.arrays import Array
from pyglm.call import Call
from pyglm.capacity import lacks_memory
from pyglm.design import costs, matrices
from pyglm.design.block import Block
from pyglm.design.design import Design
from pyglm.design.working import Gram, Selection, WorkingDesign
from pyglm.errors import GLMError, listing
from pyglm.estimation.likelihood import Likelihood, quiet
from pyglm.estimation.null import null_deviance
from pyglm.estimation.solution import Solution
from pyglm.estimation.start import starting_point
from pyglm.estimation.totals import Totals
from pyglm.model_frame.bounds import bounds_of
from pyglm.model_frame.coefficients import AnyModel, CoefficientLayout
from pyglm.optim.active_set import GramQuadratic
from pyglm.parallel import serial_blas
from pyglm.penalised import losses
from pyglm.penalised.column_solver import ColumnSolver
from pyglm.penalised.gram_solver import GramSolver
from pyglm.penalised.materialised import Materialised
from pyglm.penalised.proximal import Proximal, Strengths, working_bounds
from pyglm.penalised.unpenalised import null_fit
from pyglm.penalty import check_penalty

_GRADIENT_COLUMNS = 5000  # gradient methods form X'WX to scale the columns and to test the result
PATH_TOLERANCE = 50  # times that of one fit: a last pass for each lambda would gain little


class Problem:
    """What a fit, a path and a fold all start from. The `lam` of the call's penalty is not used."""

    def __init__(
        self, call: Call, model: AnyModel, design: Design, totals: Totals | None = None
    ) -> None:
        self.call, self.model, self.design = call, model, design
        self.totals = totals or Totals.to_fit(design.rows)
        self.penalty = check_penalty(call.penalty)
        self.factors = self.penalty.column_factors(model)
        self.layout = layout = CoefficientLayout.of(call, model)
        self.bounds = bounds_of(call, layout)
        # The columns whose bounds exclude zero, and which are thus in the model at every lambda.
        self.forced = np.zeros(len(self.factors), bool)
        if self.bounds:
            self.forced = layout.any_by_column(self.bounds.clip(np.zeros(layout.size)) != 0)
        if len(names := model.names[self.forced & (self.factors == inf)]):
            raise GLMError(
                f"The bounds of {listing(names)} exclude zero, and contradict the infinite factor "
                "that leaves it out. Change one of them."
            )
        with serial_blas(), quiet():
            self._prepare(*_working_design(design, model))

    def _strengths(self, columns: Array, sds: Array) -> tuple[Strengths, Array, Array]:
        """For these columns at lambda = 1: the penalty, a pure lasso's l1, and the usable mask."""
        factors, penalty = self.factors[columns], self.penalty
        constant = (sds == 0) & (factors > 0) & (penalty.standardize or self.model.intercept)
        usable = (factors < inf) & (~constant | self.forced[columns])
        scales = np.where(sds > 0, sds, 1.0) if penalty.standardize else 1.0
        lasso = self.totals.weight * np.where(usable, factors, 0.0) * scales
        l1, l2 = penalty.l1_ratio * lasso, (1 - penalty.l1_ratio) * lasso * scales
        return Strengths(l1, l2), lasso, usable

    def _prepare(self, working: WorkingDesign, columns: Array) -> None:
        """Make the solver. `working` holds the design's `columns`, with the intercept first."""
        self.null = null_fit(
            self.call, self.model, self.design, self.totals, self.factors == 0, self.bounds
        )
        matrix, intercept = self._materialised(working), self.model.intercept
        sds, gram = _sds(working, matrix, self.totals.weight)
        strengths, lasso, usable = self._strengths(columns, sds)
        usable &= ~self.null.aliased[columns]
        if not usable.any():
            raise GLMError("No column is left to fit: each is constant or has an infinite factor.")
        if matrix is None and not usable.all():
            working, gram = working.without(np.flatnonzero(~usable)), None
            strengths, lasso = strengths.take(usable), lasso[usable]
        plain = Likelihood.of(working, self.null.family, self.totals)
        proximal = Proximal.around(plain, strengths, working_bounds(working, self.bounds))
        if gram is not None and plain.linear:
            proximal.last_gram[proximal.family] = GramQuadratic(gram)
        start = (
            working.to_working(self.null.coef)
            if isfinite(self.null.deviance)
            else _valid_start(proximal if self.bounds else plain)
        )
        rest, self._lasso_weights = (start, self.call.family, self.call.control), lasso
        self.solver = (
            ColumnSolver(proximal, matrix, usable, intercept, *rest)
            if matrix
            else GramSolver(proximal, *rest)
        )

    def _materialised(self, working: WorkingDesign) -> Materialised | None:
        if self.call.method == "iwls":
            return (
                Materialised.of(working)
                if _needs_columns(working, self.call.family.linear)
                else None
            )
        if (dense := working.size - len(working.cells)) > _GRADIENT_COLUMNS:
            raise GLMError(
                f"method={self.call.method!r} takes up to {_GRADIENT_COLUMNS:,} columns, not "
                f"{dense:,}. Leave method= out: on wide data the default forms no X'WX."
            )
        return None

    @cached_property
    def null_deviance(self) -> float:
        if np.count_nonzero(self.factors == 0) == self.model.intercept and not self.forced.any():
            return self.null.deviance
        return null_deviance(self.design, self.null, self.model.intercept)

    def largest_lambda(self) -> float:
        """The least lambda at which the lasso has no penalised coefficient left."""
        if not isfinite(self.null.deviance):
            raise GLMError("Without an intercept this link has no largest lambda. Pass lambdas=.")
        penalised = self._lasso_weights > 0
        return float(
            (abs(self.solver.score[penalised]) / self._lasso_weights[penalised]).max(initial=0.0)
        )

    def solve_one(self, lam: float, start: Array | None = None) -> Solution:
        with serial_blas(), quiet():
            if isinstance(self.solver, GramSolver) and self.call.method != "iwls":
                found = self.solver.solve_by_gradient(self.call.method, lam, start)
            else:
                found = self.solver.solve(lam, start)
        return self._marked(found, self.null.aliased)

    def _marked(self, found: Solution, aliased: Array) -> Solution:
        """With the aliased coefficients, and those that are at a bound."""
        if self.bounds is None:
            return replace(found, aliased=aliased) if aliased.any() else found
        coef = self.bounds.snapped(found.coef)
        return replace(found, coef=coef, aliased=aliased, held=self.bounds.reached(coef) & ~aliased)

    def solve(self, lambdas: Array) -> Iterator[Solution]:
        """The optimum at each of some decreasing lambdas."""
        with serial_blas(), quiet():
            for found in self.solver.path(lambdas, PATH_TOLERANCE * self.call.control.tolerance):
                yield self._marked(found, self.null.aliased)

    def loss(self, solutions: Sequence[Solution], measure: str) -> Callable[[Block], Array]:
        """The function from a block to each solution's weighted loss on it."""
        return losses.of(self.design, solutions, measure)


def column_sds(design: Design) -> Array:
    """The weighted standard deviation of each column."""
    working, sds = design.working(), np.empty(design.size)
    matrix = Materialised.of(working) if _needs_columns(working) else None
    weight = Totals.of(design.rows).weight
    sds[_positions(design, working)] = _sds(working, matrix, weight)[0]
    return sds


def _sds(
    working: WorkingDesign, matrix: Materialised | None, weight: float
) -> tuple[Array, Gram | None]:
    """Standard deviations, exactly zero for constant columns; and X'WX if it came with them."""
    if matrix is None:
        raw = working.rows.reduce(lambda block: block.gram(block.weights))
        unshifted = matrices.stack(np.zeros((1, working.size)), working.coding[1:])
        unshifted_design, gram = replace(working, coding=unshifted), working.gram(raw)
        sums, squares = (
            unshifted_design.from_raw(raw[0][:, 0]),
            unshifted_design.gram(raw).squares(),
        )
    else:
        weights, gram = matrix.block.weights, None
        sums, squares = matrix.columns @ weights, matrix.squares(weights)
    centred = squares - sums * (sums / weight)
    return np.sqrt(np.where(centred > 1e-13 * squares, centred / weight, 0.0)), gram


def _needs_columns(working: WorkingDesign, linear: bool = False) -> bool:
    """Whether to materialise the columns instead of forming X'WX, which is fixed if `linear`."""
    rows, dense = working.rows, working.size - len(working.cells)
    if costs.gram_is_cheap(rows.n, dense):
        return False
    if lacks_memory(working.size, dense):
        return True
    one_gram = linear and dense <= costs.COMPILED_ACTIVE_SET
    return costs.columns_are_quicker(rows.n, rows.work, working.size, dense, one_gram)


def _working_design(design: Design, model: AnyModel) -> tuple[WorkingDesign, Array]:
    """The working design with the intercept first, and each column's position in the design."""
    order = np.argsort(np.asarray(model.assign) > 0, kind="stable")
    moved = model.intercept and not design.intercept  # a user's matrix may hold it anywhere
    working = (replace(design.select(order), intercept=True) if moved else design).working()
    columns = _positions(design, working)
    if moved:
        working = replace(working, changes=(Selection(order, len(order)), *working.changes))
    return working, order[columns]


def _positions(design: Design, working: WorkingDesign) -> Array:
    """Each working column's position in the design: an absorbed factor has been moved last."""
    columns = np.arange(working.size)
    return columns if design.absorbed is None else working.changes[-1].to_working(columns)


def _valid_start(plain: Likelihood) -> Array:
    point = None if _needs_columns(plain.working) else starting_point(plain, False)
    if point is None:
        raise GLMError(
            f"Coefficients of zero give no valid mean under {plain.family!r}. "
            "Add an intercept, or choose a link such as the log."
        )
    return point.coef
