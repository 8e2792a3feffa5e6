"""A design, a family and a kind of penalty, ready to be solved at any lambda."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from math import inf, isfinite
from typing import Any

import numpy as np

from pyglm.arrays import Array
from pyglm.call import Call
from pyglm.design.basis import Basis
from pyglm.design.block import Block
from pyglm.design.design import Design
from pyglm.errors import GLMError, listing
from pyglm.formula import limits
from pyglm.parallel import serial_blas
from pyglm.penalised import losses, tall
from pyglm.penalised.fit import PenalisedFit, null_deviance
from pyglm.penalised.proximal import Proximal, Strengths
from pyglm.penalised.quadratic import GramQuadratic, sums_of_squares
from pyglm.penalised.unpenalised import narrowed
from pyglm.penalised.wide import Held, Wide
from pyglm.results.results import AnyModel
from pyglm.solvers.iwls import iwls
from pyglm.solvers.likelihood import Likelihood, quiet
from pyglm.solvers.solution import Solution
from pyglm.solvers.start import starts
from pyglm.solvers.totals import Totals

_WIDE_FROM = 400  # columns besides a large factor's; X'WX of fewer is always the quicker way
_HELD_VALUES = 2**28
_PATH_SLACK = 50  # times the tolerance of one fit: a last pass for each lambda buys little


class Problem:
    """What a fit, a path and a fold all start from. The `lam` of the call's penalty is not used."""

    fit = PenalisedFit

    def __init__(
        self, call: Call, model: AnyModel, design: Design, totals: Totals | None = None
    ) -> None:
        self.call, self.model, self.design = call, model, design
        self.totals = totals or Totals.of(design.rows)
        if self.totals.nobs == 0:
            raise GLMError("No rows are left: every weight is zero.")
        # Solvers want the intercept first, which in a user's matrix it need not be.
        self.order = np.argsort(np.asarray(model.assign) > 0, kind="stable")
        self.ordered = design
        if model.intercept and not design.intercept:
            self.ordered = replace(design.select(self.order), intercept=True)
        self.factors = call.penalty.column_factors(model)[self.order]
        with serial_blas(), quiet():
            self._prepare(self.ordered.basis())

    def _prepare(self, basis: Basis) -> None:
        held = Held.of(basis) if _is_wide(basis) else None
        spreads, gram = _spreads(basis, held, self.totals.weight)
        columns = _design_columns(basis, self.ordered.intercept)
        self.null = self._null_fit(np.flatnonzero(self.factors == 0))
        strengths, usable = self._strengths(self.factors[columns], spreads)
        usable &= ~self.null.aliased[columns]
        if held is None and not usable.all():
            basis, strengths = basis.without(np.flatnonzero(~usable)), strengths.take(usable)
        family, totals, intercept = self.null.family, self.totals, self.ordered.intercept
        plain = Likelihood.of(basis, family, totals)
        self.proximal = Proximal(**vars(plain), strengths=strengths, intercept=intercept)
        start, asked, control = basis.down(self.null.coef), self.call.family, self.call.control
        if not isfinite(self.null.deviance):
            start = self._valid_start(plain)
        if held is not None:
            self.solver: tall.Tall | Wide = Wide(self.proximal, held, usable, start, asked, control)
            return
        if family.linear and usable.all():
            self.proximal.latest["quadratic"] = GramQuadratic(gram, intercept)
        self.solver = tall.Tall(self.proximal, start, asked, control)

    def _strengths(self, factors: Array, spreads: Array) -> tuple[Strengths, Array]:
        """The penalty at lambda = 1, and which columns may be nonzero."""
        penalty, weight = self.call.penalty, self.totals.weight
        idle = (spreads == 0) & (factors > 0) & (penalty.standardize or self.ordered.intercept)
        usable = ~idle & (factors < inf)
        scales = np.where(spreads == 0, 1.0, spreads) if penalty.standardize else 1.0
        self.weights = weight * np.where(usable, factors, 1.0) * scales
        ratio = penalty.l1_ratio
        strengths = Strengths(ratio * self.weights, (1 - ratio) * self.weights * scales)
        self.weights = np.where(usable, self.weights, 0.0)
        return strengths, usable

    def _null_fit(self, free: Array) -> Solution:
        """The optimum at an infinite lambda."""
        call, size = self.call, self.ordered.size
        design = narrowed(self.ordered, free)
        if not len(free) and not self._admits_zero(design):
            empty = np.empty(0)
            null = Solution(call.family, self.totals, empty, empty > 0, None, inf, inf, False, ())
        else:
            null = iwls(design, call.family, replace(call.control, trace=False), totals=self.totals)
        if null.infinite is not None:
            names = self.model.names[self.order[free[null.infinite != 0]]]
            raise GLMError(
                f"Separation: the unpenalised {listing(names)} can fit some rows perfectly, so "
                "no lambda gives finite estimates. "
                + (
                    "Give them a positive factor, or merge or drop them."
                    if len(free) > self.model.intercept
                    else "The response never varies."
                )
            )
        coef, aliased = np.zeros(size), np.zeros(size, bool)
        coef[free], aliased[free] = null.coef, null.aliased
        return replace(null, coef=coef, aliased=aliased)

    def _admits_zero(self, design: Design) -> bool:
        family = self.call.family
        outside = design.rows.reduce(lambda b: int(not family.admits(b.eta(np.zeros(1)))))
        return not outside

    def _valid_start(self, plain: Likelihood) -> Array:
        points = [] if _is_wide(plain.basis) else starts(plain, False)
        if not points:
            raise GLMError(
                f"Coefficients of zero give no valid mean under {plain.family!r}. "
                "Add an intercept, or choose a link such as the log."
            )
        return points[0].coef

    @cached_property
    def null_deviance(self) -> float:
        if np.count_nonzero(self.factors == 0) == self.model.intercept:
            return self.null.deviance
        return null_deviance(self.design, self.null, self.model.intercept)

    def largest_lambda(self) -> float:
        """The least lambda at which the lasso has no penalised coefficient left."""
        if not isfinite(self.null.deviance):
            raise GLMError("Without an intercept this link has no largest lambda. Pass lambdas=.")
        score, weights = self.solver.score, self.weights
        if len(score) < len(weights):
            weights = self.proximal.basis.changes[-1].down(weights)
        return float((abs(score[weights > 0]) / weights[weights > 0]).max(initial=0.0))

    def solve_one(self, lam: float, start: Array | None = None) -> Solution:
        guess = None if start is None else self.proximal.basis.down(start[self.order])
        with serial_blas(), quiet():
            return self.in_design(self.solver.solve(lam, guess))

    def solve(self, lambdas: Array) -> Iterator[Solution]:
        """The optimum at each of some falling lambdas."""
        with serial_blas(), quiet():
            solutions = self.solver.path(lambdas, _PATH_SLACK * self.call.control.tolerance)
            yield from map(self.in_design, solutions)

    def in_design(self, solution: Solution) -> Solution:
        """A solution in the basis's columns, in the model's."""
        coef = np.empty(len(self.order))
        coef[self.order] = self.proximal.basis.up(solution.coef)
        return replace(solution, coef=coef, aliased=self._aliased)

    @cached_property
    def _aliased(self) -> Array:
        return self.null.aliased[np.argsort(self.order)]

    def loss(self, solutions: Sequence[Solution], measure: str) -> Callable[[Block], Array]:
        return losses.of(self.design, solutions, measure)


def column_spreads(design: Design) -> Array:
    """The weighted standard deviation of each column."""
    basis, spreads = design.basis(), np.empty(design.size)
    held, weight = Held.of(basis) if _is_wide(basis) else None, Totals.of(design.rows).weight
    spreads[_design_columns(basis, design.intercept)] = _spreads(basis, held, weight)[0]
    return spreads


def _spreads(basis: Basis, held: Held | None, weight: float) -> tuple[Array, Any]:
    """Standard deviations, exactly zero for constant columns; and X'WX if it came with them."""
    if held is None:
        sums, squares, gram = tall.moments(basis)
    else:
        weights, gram = held.block.weights, None
        sums, squares = held.columns @ weights, sums_of_squares(held.columns, weights)
    centred = squares - sums * (sums / weight)
    return np.sqrt(np.where(centred > 1e-13 * squares, centred / weight, 0.0)), gram


def _is_wide(basis: Basis) -> bool:
    """Whether to hold the columns in memory instead of forming X'WX."""
    rows, head = basis.rows, basis.size - len(basis.cells)
    if head < _WIDE_FROM:
        return False
    if limits.lacks_memory(basis.size, head):
        return True
    return rows.n * rows.work <= _HELD_VALUES and (rows.n < 2 * head or 8 * rows.work < head)


def _design_columns(basis: Basis, intercept: bool) -> Array:
    """Which column of the design each of the basis's is: it only centres and reorders them."""
    columns = basis.down(np.arange(basis.size, dtype=float))
    columns[: int(intercept)] = 0
    return columns.astype(np.intp)
