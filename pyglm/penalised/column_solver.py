"""Penalised fits with too many columns for X'WX, on a copy of the columns in memory.

A path begins as a `ColumnBatch`. Each later lambda, like a single one, is solved on a working set
chosen by the sequential strong rule (Tibshirani and others 2012). The KKT conditions then show
whether any column was wrongly left out. A small working set forms X'WX and serves a batch of
lambdas. A large one serves one, by conjugate gradients.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from math import inf, log
from typing import NamedTuple

import numpy as np

from pyglm.arrays import Array
from pyglm.control import Control
from pyglm.design import costs, matrices
from pyglm.design.matrices import Matrix
from pyglm.design.working import Gram, Selection, WorkingDesign
from pyglm.estimation.likelihood import Point
from pyglm.estimation.solution import Solution
from pyglm.families import Family
from pyglm.optim.active_set import ActiveFactor, Bounds, GramQuadratic, Quadratic
from pyglm.penalised.column_batch import ColumnBatch
from pyglm.penalised.gram_solver import GramSolver
from pyglm.penalised.implicit_gram import WEAK_RIDGE, ColumnQuadratic, RowQuadratic, TooSlow
from pyglm.penalised.materialised import ColumnCache, Materialised
from pyglm.penalised.proximal import (
    FlooredWeights,
    PenalisedIteration,
    Proximal,
    always_convex,
    optimum,
)
from pyglm.penalised.slices import family_terms
from pyglm.penalised.warm_start import Optimum, enlarge, predicted


@dataclass(frozen=True, kw_only=True)
class _Restricted(Proximal):
    """A `Proximal` on a working set. Given `fast_columns` for products, it forms no X'WX."""

    columns: Array  # their positions among all
    matrix: Materialised
    fast_columns: Matrix | None
    intercept: bool

    def expand(self, coef: Array, quadratic: Quadratic | None) -> tuple[Point, Quadratic | None]:
        block, family = self.matrix.block, self.family
        eta = block.eta(coef)
        if not family.admits(eta):
            return Point(coef, inf, outside=True), None
        convex = family if always_convex(family) else FlooredWeights(family)
        deviance, score, weight = convex.working(block.y, eta, "observed")
        point = Point(coef, block.total(deviance), block.rmatvec(block.weigh(score)))
        if not np.isfinite(point.deviance + point.score.sum()):
            return Point(coef, inf), None
        return point, quadratic or self._quadratic(block.weigh(weight))

    def step_norm(self, step: Array, coef: Array) -> float:
        """A ridge spreads a step over thousands of columns, so it is their sum that counts."""
        largest = super().step_norm(step, coef)
        if self.fast_columns is None or not self.strengths.l2.any():
            return largest
        return max(largest, float(abs(step @ self.fast_columns).max()) / self.unit)

    def _quadratic(self, w: Array) -> Quadratic:
        if self.fast_columns is None:
            square = self.matrix.block.gram(w)[0]
            return GramQuadratic(Gram(square, square[:0], w[:0]))
        squares = (self.fast_columns if self.matrix.dense else self.matrix).squares(w)
        (l1, l2), may_give_up = self.strengths, self.matrix.work <= costs.COMPILED_ACTIVE_SET
        weak = ((l2 < WEAK_RIDGE * squares) & (l2 > 0) & (l1 == 0)).any()
        if weak and not may_give_up and len(w) <= costs.COMPILED_ACTIVE_SET:
            return RowQuadratic(self.matrix.columns, w, squares, self.intercept, may_give_up)
        return ColumnQuadratic(self.fast_columns, w, squares, self.intercept, may_give_up)


class _PathState(NamedTuple):
    """The latest point of a path."""

    known: list[Optimum]  # the last two at most
    score: Array  # an upper bound on its magnitude, for the columns outside the working set
    family: Family

    @property
    def lam(self) -> float:
        return self.known[-1][0]

    @property
    def coef(self) -> Array:
        return self.known[-1][1]


class ColumnSolver:
    """As `GramSolver`, for a materialised matrix. Columns that are not `usable` stay at zero."""

    def __init__(
        self,
        proximal: Proximal,
        matrix: Materialised,
        usable: Array,
        intercept: bool,
        start: Array,
        asked: Family,
        control: Control,
    ) -> None:
        self.proximal, self.matrix, self.usable, self.intercept = (
            proximal,
            matrix,
            usable,
            intercept,
        )
        self.start, self.asked, self.control = start, asked, control
        self.max_abs, self.l1 = proximal.working.column_max_abs(), proximal.strengths.l1
        self.gram_limit = costs.gram_working_set(matrix.n)
        self.cache, self.compiled = ColumnCache(matrix), proximal.active_factor is not None
        self.score = matrix.columns @ _row_scores(matrix, proximal.family, start)
        score = self._feasible_score(start, self.score)
        at_zero = usable & (self.l1 > 0) & (start == 0)
        self.lambda_max = float((score[at_zero] / self.l1[at_zero]).max(initial=0.0))
        self._first_state = _PathState([(self.lambda_max, start)], score, proximal.family)

    def _feasible_score(self, coef: Array, score: Array) -> Array:
        """Its magnitude, or zero where a bound keeps the coefficient from following it."""
        bounds = self.proximal.bounds
        return abs(bounds.projected(coef, score) if bounds else score)

    @cached_property
    def _fast_columns(self) -> Matrix:
        """The columns in the form that is quickest to multiply by: quantised, or sparse."""
        from pyglm.penalised.quantised import Quantised

        matrix = self.matrix
        return (
            Quantised.of(matrix.columns, self.control.threads) if matrix.dense else matrix.columns
        )

    def solve(self, lam: float, guess: Array | None = None) -> Solution:
        """By a short path at a loose tolerance, which keeps the working set near the active set."""
        lambdas = np.array([lam])
        if self.lambda_max > lam > 0:
            lambdas = np.geomspace(self.lambda_max, lam, 2 + int(log(self.lambda_max / lam) / 0.5))[
                1:
            ]
        tolerances = [1e-2] * (len(lambdas) - 1) + [self.control.tolerance]
        *_, solution = self._follow(self._first_state, lambdas, tolerances, None)
        return solution

    def path(self, lambdas: Array, tolerance: float) -> Iterator[Solution]:
        family, self.compiled = self.proximal.family, True
        # The final step is applied too; an exact Newton step leaves a hundredth of the error.
        single = (10 if always_convex(family) else 1) * tolerance
        batched = family == self.asked and family.unrestricted
        state, done = self._first_state, 0
        # A few lambdas, or a lasso on more dense rows than columns, are quicker one at a time.
        tall = self.matrix.dense and self.matrix.n >= self.matrix.work
        repays = len(lambdas) >= 8 and (self.proximal.strengths.l2.any() or not tall)
        if batched and repays and always_convex(family):
            for coef, deviance in self._together(lambdas, tolerance):
                state = state._replace(known=[state.known[-1], (lambdas[done], coef[0])])
                model_coef, done = self.proximal.working.to_model(coef[0]), done + 1
                yield Solution(family, self.proximal.totals, model_coef, deviance)
        if 0 < done < len(lambdas):
            if self.matrix.n < self.matrix.work and self.l1.any():  # it only gets worse
                self.gram_limit = costs.COMPILED_ACTIVE_SET
            score = self.matrix.columns @ _row_scores(self.matrix, family, state.coef)
            state = state._replace(score=self._feasible_score(state.coef, score))
        rest = lambdas[done:]
        yield from self._follow(state, rest, [single] * len(rest), tolerance if batched else None)

    def _together(self, lambdas: Array, tolerance: float) -> Iterator[tuple[Array, float]]:
        base = self.proximal
        batch = ColumnBatch(
            self.matrix,
            partial(family_terms, base.family),
            base.strengths,
            base.bounds or Bounds.infinite(len(self.start)),
            self.usable,
            self.max_abs,
            self.control.threads,
            base.unit,
            base.linear,
        )
        return batch.path((self.lambda_max, self.start[None]), lambdas, tolerance)

    def _follow(
        self,
        state: _PathState,
        lambdas: Array,
        tolerances: list[float],
        batch_tolerance: float | None,
    ) -> Iterator[Solution]:
        """Solve each lambda to its own tolerance, or in batches where that is allowed and cheap."""
        last, done, tried = state, 0, np.zeros(len(self.start), bool)
        while done < len(lambdas):
            batch = lambdas[done : done + (costs.LAMBDAS_PER_WORKING_SET if batch_tolerance else 1)]
            chosen, batch = self._working_set(state, tried, batch)
            proximal, tried = self._restricted(chosen, state.family), chosen
            try:
                if batch_tolerance and len(batch) > 1:
                    start = state.coef[proximal.columns]
                    solver = GramSolver(proximal, start, self.asked, self.control)
                    solutions: Iterable[Solution] = solver.path(batch, batch_tolerance)
                else:
                    solutions = [self._solve_one(proximal, state, batch[0], tolerances[done])]
            except TooSlow:  # conjugate gradients would be slower still at smaller lambdas
                self.gram_limit, self.compiled = costs.COMPILED_ACTIVE_SET, True
                continue
            for lam, solution in zip(batch, solutions, strict=True):
                state, left_out = self._state(proximal, last, lam, solution), self.usable & ~chosen
                if solution.boundary and left_out.any():  # the score omits the constraints' part
                    tried = self.usable
                    break
                if (left_out & (state.score > lam * (1 + 1e-10) * self.l1)).any():
                    break
                done, last, tried = done + 1, state, np.zeros_like(tried)
                yield solution

    def _working_set(self, state: _PathState, tried: Array, batch: Array) -> tuple[Array, Array]:
        """A mask of the columns to solve with, and the lambdas it serves: all, or the first."""
        chosen = tried | (self.usable & ((state.coef != 0) | (self.l1 == 0)))
        chosen[self.usable.argmax()] = True  # never empty, even without an intercept
        if 3 * np.count_nonzero(chosen) // 2 + costs.WORKING_SET_GROWTH > self.gram_limit:
            batch = batch[:1]
        strong = abs(state.score) > max(2 * batch[-1] - state.lam, 0.8 * batch[-1]) * self.l1
        enlarge(chosen, self.usable & strong, state.score, self.l1, costs.WORKING_SET_GROWTH)
        return chosen, batch

    def _restricted(self, chosen: Array, family: Family) -> _Restricted:
        """The objective at lambda = 1 with only these columns."""
        base, (columns, matrix) = self.proximal, self.cache.take(chosen)
        k, max_abs = len(columns), self.max_abs[columns]
        changes = (*base.working.changes, Selection(columns, len(chosen)))
        return _Restricted(
            WorkingDesign(matrix, matrices.identity(k), max_abs, columns[:0], np.zeros(k), changes),
            family,
            base.totals,
            base.unit,
            base.typical_eta,
            strengths=base.strengths.take(columns),
            bounds=base.bounds and base.bounds.take(columns),
            active_factor=ActiveFactor() if self.compiled else None,
            columns=columns,
            matrix=matrix,
            fast_columns=self._fast_columns[columns] if k > self.gram_limit else None,
            intercept=self.intercept,
        )

    def _state(
        self, proximal: _Restricted, last: _PathState, lam: float, found: Solution
    ) -> _PathState:
        coef = self.proximal.clip(self.proximal.working.to_working(found.coef))
        score = np.zeros(len(coef))
        if len(proximal.columns) < len(coef):
            v = _row_scores(proximal.matrix, found.family, coef[proximal.columns])
            score = self._feasible_score(coef, self._fast_columns @ v)
            if self.matrix.dense:  # each quantised value is off by half a unit at most
                score += self._fast_columns.units * abs(v).sum()
        return _PathState([last.known[-1], (lam, coef)], score, found.family)

    def _solve_one(
        self, base: _Restricted, state: _PathState, lam: float, tolerance: float
    ) -> Solution:
        proximal, columns = base.times(lam), base.columns
        coef, ahead = state.coef[columns], predicted(state.known, lam, self.l1)[columns]
        interior = 0.99 * coef + 0.01 * self.start[columns]  # if `coef` is on the boundary
        points = (proximal.at(guess, "observed") for guess in (ahead, coef, interior))
        first_valid = next(point for point in points if point.deviance < inf)
        iteration = PenalisedIteration(proximal, first_valid, self.control)
        return optimum(iteration, proximal.strengths, self.asked, tolerance)


def _row_scores(matrix: Materialised, family: Family, coef: Array) -> Array:
    """The v for which X'v is the score."""
    block = matrix.block
    return block.weigh(family.working(block.y, block.eta(coef), None).score)
