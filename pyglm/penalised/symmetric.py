"""Penalised multinomial fits at any lambda, with glmnet's coefficients for every class."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial
from math import inf, prod
from typing import Any, NamedTuple

import numpy as np

from pyglm.arrays import Array, namespace
from pyglm.design.block import Block
from pyglm.design.design import Design, narrowed
from pyglm.design.vector import VectorDesign
from pyglm.design.working import WorkingDesign
from pyglm.errors import GLMError, listing
from pyglm.estimation.iwls import iwls
from pyglm.estimation.likelihood import quiet
from pyglm.estimation.linear_predictors import LinearPredictors
from pyglm.estimation.null import vector_null_deviance
from pyglm.estimation.solution import Solution
from pyglm.estimation.vector import VectorProblem
from pyglm.estimation.vector_start import forms_hessian
from pyglm.families import VectorFamily
from pyglm.parallel import serial_blas
from pyglm.penalised.gram_solver import GramSolver
from pyglm.penalised.problem import PATH_SLACK, Problem, column_spreads
from pyglm.penalised.proximal import Strengths
from pyglm.penalised.sequential import SequentialSolver
from pyglm.penalised.symmetric_lasso import WholeHessian

_WHOLE_HESSIAN = 600  # coefficients, past which a lasso expands only those of a working set


class _ByClass(NamedTuple):
    """The change from a run of coefficients for each contrast to a table of columns by classes.

    The table is flattened. Where adding to every class costs nothing, it holds glmnet's choice.
    """

    contrasts: Array
    free: Array  # which columns are unpenalised
    median: bool  # whether there is a lasso alone

    def to_model(self, coef: Array) -> Array:
        classes, count = self.contrasts.shape
        table = self.contrasts @ coef.reshape(count, len(self.free), prod(coef.shape[1:])).swapaxes(
            0, 1
        )
        if self.median:
            table -= np.median(table, axis=1, keepdims=True)
        table[self.free] -= table[self.free].mean(1, keepdims=True)
        return table.reshape(len(table) * classes, *coef.shape[1:])

    def to_working(self, coef: Array) -> Array:
        return (coef.reshape(-1, len(self.contrasts)) @ self.contrasts).T.ravel()


class SymmetricProblem(Problem):
    """For a family whose predictors are known only up to a constant, which the penalty fixes."""

    def _prepare(self, working: WorkingDesign, columns: Array) -> None:
        self.family: VectorFamily = self.call.family  # type: ignore[assignment]
        self.predictors = self.family.predictors(self.model.classes, penalised=True)
        self.classes, spreads = len(self.predictors), working.column_max_abs()
        if self.penalty.standardize:
            spreads = column_spreads(self.design)[columns]
        null, aliased = self._unpenalised(np.flatnonzero(self.factors == 0))
        strengths, lasso, usable = self._strengths(columns, spreads)
        usable &= ~aliased[columns]
        self.aliased, self.weights = np.tile(aliased, self.classes), lasso[usable]
        self._stack(working if usable.all() else working.without(np.flatnonzero(~usable)))
        self.strengths = Strengths(*(np.tile(part[usable], self.runs) for part in strengths))
        self.start = self.smooth.working.to_working(null.ravel())

    def _stack(self, columns: WorkingDesign) -> None:
        """Make the likelihood, with a run of coefficients for every class if there is a lasso."""
        ratio, contrasts = self.penalty.l1_ratio, np.eye(self.classes)
        if ratio == 0:  # the optimum adds up to zero over the classes
            contrasts = np.linalg.qr(contrasts[:, 1:] - 1 / self.classes)[0]
        self.lasso, self.runs = ratio > 0, contrasts.shape[1]
        columns = columns.with_rows(columns.rows.with_scratch(4 * self.classes))
        runs = (columns,) * self.runs, np.full(self.runs, self.design.size)
        self.task = VectorProblem(self.family, self.predictors, *runs, contrasts, self.totals)
        self.whole = (
            0 < self.task.size <= _WHOLE_HESSIAN if self.lasso else forms_hessian(self.task)
        )
        smooth, table = self.task.likelihood(), _ByClass(contrasts, self.factors == 0, ratio == 1)
        self.smooth: Any = smooth.on(
            replace(smooth.working, changes=(table, *smooth.working.changes))
        )
        loose = np.flatnonzero((self.weights == 0) & self.lasso)
        self.loose = loose[:, None] + columns.size * np.arange(self.runs)

    def _unpenalised(self, free: Array) -> tuple[Array, Array]:
        """The optimum at an infinite lambda, and which columns are aliased there."""
        design, control = narrowed(self.design, free), replace(self.call.control, trace=False)
        null = iwls(self._plain(design), self.family, control, totals=self.totals)
        if null.infinite is not None:
            names = self.model.names[free[null.infinite.reshape(self.classes - 1, -1).any(0)]]
            raise GLMError(
                f"Separation: the unpenalised {listing(names)} can rule out a class for some "
                "rows, so no lambda gives finite estimates. Give such terms a positive factor, "
                "and leave out any class that has no weight."
            )
        size = self.design.size
        coef, aliased = np.zeros((size, self.classes)), np.zeros(size, bool)
        coef[free, 1:] = null.coef.reshape(self.classes - 1, -1).T
        aliased[free] = null.aliased[: len(free)]
        return coef, aliased

    def _plain(self, design: Design) -> VectorDesign:
        """With the first predictor as the reference."""
        predictors = self.family.predictors(self.model.classes)
        return VectorDesign(
            design,
            predictors,
            tuple(np.arange(design.size * (not own.fixed)) for own in predictors),
        )

    @cached_property
    def null_deviance(self) -> float:
        return vector_null_deviance(
            self._plain(self.design),
            self.family,
            self.totals,
            [self.model.intercept] * self.classes,
        )

    def largest_lambda(self) -> float:
        score = self.smooth.at(self.start, None).score.reshape(self.runs, -1)
        score, penalised = self.task.contrasts @ score, self.weights > 0
        return float((abs(score[:, penalised]) / self.weights[penalised]).max(initial=0.0))

    def solve_one(self, lam: float, start: Array | None = None) -> Solution:
        if lam == 0:
            return self._at_zero()
        with serial_blas(), quiet():
            solver = self._side_by_side() if self.whole and self.lasso else self._in_turn()
            return self._tabled(
                solver.solve(
                    lam, None if start is None else start.reshape(self.classes, -1).T.ravel()
                )
            )

    def solve(self, lambdas: Array) -> Iterator[Solution]:
        tolerance = min(PATH_SLACK * self.call.control.tolerance, 0.5)
        with serial_blas(), quiet():
            if len(positive := lambdas[lambdas > 0]):
                solver = self._side_by_side() if self.whole else self._in_turn()
                yield from map(self._tabled, solver.path(positive, tolerance))
            if lambdas[-1] == 0:
                yield self._at_zero()

    def _tabled(self, found: Solution) -> Solution:
        coef = found.coef.reshape(-1, self.classes).T.ravel()
        return replace(found, family=self.call.family, coef=coef, aliased=self.aliased)

    def _side_by_side(self) -> GramSolver:
        smooth, strengths = self.smooth, self.strengths
        plain = smooth.working, smooth.family, smooth.totals, smooth.unit, smooth.typical_eta
        whole = WholeHessian(*plain, strengths=strengths, smooth=smooth, loose=self.loose)
        return GramSolver(whole, self.start, smooth.family, self.call.control)

    def _in_turn(self) -> SequentialSolver:
        problem = self.task, self.smooth, self.strengths, self.loose, self.start
        return SequentialSolver(*problem, self.lasso, self.call.control)

    def _at_zero(self) -> Solution:
        """Nothing now stands against aliasing and separation: the plain solver looks for them."""
        kept, size = np.flatnonzero(self.factors < inf), self.design.size
        found = iwls(self._plain(self.design.select(kept)), self.family, self.call.control)

        def padded(flat: Array) -> Array:
            table = np.zeros((self.classes, size), flat.dtype)
            table[1:, kept] = flat.reshape(self.classes - 1, -1)
            return table

        coef = padded(found.coef)
        return replace(
            found,
            coef=(coef - coef.mean(0)).ravel(),
            aliased=np.tile(padded(found.aliased)[1], self.classes),
            covariance=None,
            null=None if found.null is None else padded(found.null).ravel(),
            free=None if found.free is None else padded(found.free).ravel(),
            directions=tuple(d._replace(vector=padded(d.vector).ravel()) for d in found.directions),
            infinite=None if found.infinite is None else padded(found.infinite).ravel(),
        )

    def loss(self, solutions: Sequence[Solution], measure: str) -> Callable[[Block], Array]:
        design = VectorDesign(
            self.design, self.predictors, (np.arange(self.design.size),) * self.classes
        )
        return partial(_losses, [LinearPredictors(design, found) for found in solutions], measure)


def _losses(each: list[LinearPredictors], measure: str, block: Block) -> Array:
    xp, totals = namespace(block.y), []
    for predictors in each:
        family, eta = predictors.family, predictors.limiting(block)
        y = family.response(block, len(eta))
        if measure == "deviance":
            loss = xp.where(block.weights > 0, family.working(y, eta, None).deviance, 0.0)
        elif measure == "class":
            loss = 1 - (
                y * family.response(Block(eta, None, {"y": 1.0 * eta.argmax(0)}), len(eta))
            ).sum(0)
        else:
            loss = (abs(y - family.mean(eta)) ** (2 if measure == "mse" else 1)).sum(0)
        totals.append(block.total(loss))
    return np.array(totals)
