"""Penalised multinomial fits at any lambda, with glmnet's coefficients for every class."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from math import inf, prod
from typing import Any, NamedTuple

import numpy as np

from pyglm.arrays import Array
from pyglm.backends.chunked import MemoryRows
from pyglm.design import costs
from pyglm.design.block import Block
from pyglm.design.design import Design, narrowed
from pyglm.design.vector import VectorDesign
from pyglm.design.working import WorkingDesign
from pyglm.errors import GLMError, listing
from pyglm.estimation.iwls import iwls
from pyglm.estimation.likelihood import quiet
from pyglm.estimation.null import vector_null_deviance
from pyglm.estimation.solution import Solution
from pyglm.estimation.vector import VectorProblem
from pyglm.estimation.vector_start import forms_hessian
from pyglm.families import VectorFamily
from pyglm.optim.active_set import Bounds
from pyglm.parallel import serial_blas
from pyglm.penalised import losses
from pyglm.penalised.column_batch import ColumnBatch
from pyglm.penalised.gram_solver import GramSolver
from pyglm.penalised.materialised import Materialised
from pyglm.penalised.problem import PATH_TOLERANCE, Problem, column_sds
from pyglm.penalised.proximal import Strengths
from pyglm.penalised.sequential import SequentialSolver
from pyglm.penalised.slices import softmax_terms
from pyglm.penalised.symmetric_lasso import FullHessian


class _ClassTable(NamedTuple):
    """The change from coefficients by contrast to a flattened table of columns by classes.

    Where adding a constant to every class changes neither likelihood nor penalty, it takes glmnet's
    choice: a median of zero under the lasso, and a mean of zero for unpenalised columns.
    """

    contrasts: Array
    free: Array  # which columns are unpenalised
    median: bool  # whether there is a lasso alone

    def to_model(self, coef: Array) -> Array:
        classes, count = self.contrasts.shape
        by_contrast = coef.reshape(count, len(self.free), prod(coef.shape[1:]))
        table = self.contrasts @ by_contrast.swapaxes(0, 1)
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
        self.classes, sds = len(self.predictors), working.column_max_abs()
        if self.penalty.standardize:
            sds = column_sds(self.design)[columns]
        null, aliased = self._null_fit(np.flatnonzero(self.factors == 0))
        strengths, lasso, usable = self._strengths(columns, sds)
        usable &= ~aliased[columns]
        self.aliased, self.lasso_weights = np.tile(aliased, self.classes), lasso[usable]
        self._stack(working if usable.all() else working.without(np.flatnonzero(~usable)))
        self.strengths = Strengths(*(np.tile(part[usable], self.n_contrasts) for part in strengths))
        self.start = self.smooth.working.to_working(null.ravel())

    def _stack(self, columns: WorkingDesign) -> None:
        """Make the likelihood: in all K classes under a lasso, in K - 1 contrasts under a ridge."""
        ratio, contrasts = self.penalty.l1_ratio, np.eye(self.classes)
        if ratio == 0:  # the optimum adds up to zero over the classes
            contrasts = np.linalg.qr(contrasts[:, 1:] - 1 / self.classes)[0]
        self.lasso, self.n_contrasts = ratio > 0, contrasts.shape[1]
        columns = columns.with_rows(columns.rows.with_scratch(4 * self.classes))
        designs = (columns,) * self.n_contrasts, np.full(self.n_contrasts, self.design.size)
        self.task = VectorProblem(self.family, self.predictors, *designs, contrasts, self.totals)
        self.full_hessian = (
            0 < self.task.size <= costs.FULL_HESSIAN_COEFFICIENTS
            if self.lasso
            else forms_hessian(self.task)
        )
        smooth, table = (
            self.task.likelihood(),
            _ClassTable(contrasts, self.factors == 0, ratio == 1),
        )
        self.smooth: Any = smooth.on(
            replace(smooth.working, changes=(table, *smooth.working.changes))
        )
        unpenalised = np.flatnonzero((self.lasso_weights == 0) & self.lasso)
        self.unpenalised = unpenalised[:, None] + columns.size * np.arange(self.n_contrasts)

    def _null_fit(self, free: Array) -> tuple[Array, Array]:
        """The optimum at an infinite lambda, and which columns are aliased there."""
        design, control = narrowed(self.design, free), replace(self.call.control, trace=False)
        null = iwls(self._reference_coded(design), self.family, control, totals=self.totals)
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

    def _reference_coded(self, design: Design) -> VectorDesign:
        """With the first predictor as the reference."""
        predictors = self.family.predictors(self.model.classes)
        columns = tuple(np.arange(0 if each.fixed else design.size) for each in predictors)
        return VectorDesign(design, predictors, columns)

    @cached_property
    def null_deviance(self) -> float:
        design, intercepts = (
            self._reference_coded(self.design),
            [self.model.intercept] * self.classes,
        )
        return vector_null_deviance(design, self.family, self.totals, intercepts)

    def largest_lambda(self) -> float:
        score = self.smooth.at(self.start, None).score.reshape(self.n_contrasts, -1)
        score, penalised = self.task.contrasts @ score, self.lasso_weights > 0
        return float((abs(score[:, penalised]) / self.lasso_weights[penalised]).max(initial=0.0))

    def solve_one(self, lam: float, start: Array | None = None) -> Solution:
        if lam == 0:
            return self._at_zero()
        with serial_blas(), quiet():
            solver = (
                self._gram_solver()
                if self.full_hessian and self.lasso
                else self._sequential_solver(self.start)
            )
            guess = None if start is None else start.reshape(self.classes, -1).T.ravel()
            return self._by_class(solver.solve(lam, guess))

    def solve(self, lambdas: Array) -> Iterator[Solution]:
        tolerance = min(PATH_TOLERANCE * self.call.control.tolerance, 0.5)
        with serial_blas(), quiet():
            positive, start = lambdas[lambdas > 0], self.start
            for start, deviance in self._together(positive, tolerance):
                coef, positive = self.smooth.working.to_model(start), positive[1:]
                yield self._by_class(Solution(self.family, self.totals, coef, deviance))
            if len(positive):
                solver = (
                    self._gram_solver() if self.full_hessian else self._sequential_solver(start)
                )
                yield from map(self._by_class, solver.path(positive, tolerance))
            if lambdas[-1] == 0:
                yield self._at_zero()

    def _together(self, lambdas: Array, tolerance: float) -> Iterator[tuple[Array, float]]:
        """The first optima of a path, if a Hessian is large and the columns are not."""
        columns, contrasts = self.task.columns, self.task.contrasts
        rows, size = columns.rows, columns.size
        if (
            self.full_hessian
            or not size
            or not isinstance(self.design.rows, MemoryRows)
            or rows.n * rows.work > costs.MATERIALISED_VALUES
        ):
            return
        batch = ColumnBatch(
            Materialised.of(columns),
            softmax_terms,
            self.strengths.take(np.arange(size)),
            Bounds.infinite(size),
            np.ones(size, bool),
            columns.column_max_abs(),
            self.call.control.threads,
        )
        start = 0.0, contrasts @ self.start.reshape(-1, size)
        for coef, deviance in batch.path(start, lambdas, tolerance):
            yield (contrasts.T @ coef).ravel(), deviance

    def _by_class(self, found: Solution) -> Solution:
        coef = found.coef.reshape(-1, self.classes).T.ravel()
        return replace(found, family=self.call.family, coef=coef, aliased=self.aliased)

    def _gram_solver(self) -> GramSolver:
        smooth, strengths = self.smooth, self.strengths
        plain = smooth.working, smooth.family, smooth.totals, smooth.unit, smooth.typical_eta
        proximal = FullHessian(
            *plain, strengths=strengths, smooth=smooth, unpenalised=self.unpenalised
        )
        return GramSolver(proximal, self.start, smooth.family, self.call.control)

    def _sequential_solver(self, start: Array) -> SequentialSolver:
        problem = self.task, self.smooth, self.strengths, self.unpenalised, start
        return SequentialSolver(*problem, self.lasso, self.call.control)

    def _at_zero(self) -> Solution:
        """Without a penalty there may be aliasing or separation, which only IWLS detects."""
        kept, size = np.flatnonzero(self.factors < inf), self.design.size
        found = iwls(
            self._reference_coded(self.design.select(kept)), self.family, self.call.control
        )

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
        return losses.of_several(design, solutions, measure)
