"""Penalised multinomial fits at any lambda, with glmnet's coefficients for every class."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial
from math import inf, prod
from typing import Any, NamedTuple

import numpy as np

from pyglm.arrays import Array, namespace
from pyglm.call import Call
from pyglm.design.basis import Basis
from pyglm.design.block import Block
from pyglm.errors import GLMError, listing
from pyglm.families.multinomial import softmax
from pyglm.parallel import serial_blas
from pyglm.penalised.problem import PATH_SLACK, column_spreads
from pyglm.penalised.problem import Problem as AnyProblem
from pyglm.penalised.proximal import Strengths
from pyglm.penalised.tall import Tall
from pyglm.penalised.unpenalised import narrowed
from pyglm.results.results import AnyModel
from pyglm.softmax.figures import null_deviance
from pyglm.softmax.in_turn import InTurn
from pyglm.softmax.lasso import WholeHessian
from pyglm.softmax.pairs import shares
from pyglm.softmax.penalised_fit import PenalisedMultinomialFit
from pyglm.softmax.predict import Predictor
from pyglm.softmax.solver import multinom
from pyglm.softmax.task import Task
from pyglm.solvers.likelihood import quiet
from pyglm.solvers.solution import Solution
from pyglm.training.training import Training

_WHOLE_HESSIAN = 600  # coefficients, past which a lasso expands only those of a working set


class _Table(NamedTuple):
    """The change from a run of coefficients for each contrast to a table of columns by classes.

    The table is flattened. Where adding to every class costs nothing, it holds glmnet's choice.
    """

    contrasts: Array
    free: Array  # which columns are unpenalised
    median: bool  # whether there is a lasso alone

    def up(self, coef: Array) -> Array:
        classes, count = self.contrasts.shape
        table = self.contrasts @ coef.reshape(count, len(self.free), prod(coef.shape[1:])).swapaxes(
            0, 1
        )
        if self.median:
            table -= np.median(table, axis=1, keepdims=True)
        table[self.free] -= table[self.free].mean(1, keepdims=True)
        return table.reshape(len(table) * classes, *coef.shape[1:])

    def down(self, coef: Array) -> Array:
        return (coef.reshape(-1, len(self.contrasts)) @ self.contrasts).T.ravel()


class Problem(AnyProblem):
    """The coefficients of its solutions are tables of columns by classes."""

    @staticmethod
    def fit(call: Call, model: AnyModel, found: Solution, training: Training) -> Any:  # type: ignore[override]
        flat = replace(found, coef=found.coef.T.ravel())
        return PenalisedMultinomialFit(call, model, flat, training)

    def _prepare(self, basis: Basis, columns: Array) -> None:
        self.classes, spreads = len(self.model.classes), basis.column_reach()
        if self.call.penalty.standardize:
            spreads = column_spreads(self.design)[columns]
        null, aliased = self._unpenalised(np.flatnonzero(self.factors == 0))
        strengths, lasso, usable = self._strengths(columns, spreads)
        usable &= ~aliased[columns]
        self.aliased, self.weights = np.tile(aliased, self.classes), lasso[usable]
        self._stack(basis if usable.all() else basis.without(np.flatnonzero(~usable)))
        self.strengths = Strengths(*(np.tile(part[usable], self.runs) for part in strengths))
        self.start = self.smooth.basis.down(null.ravel())

    def _stack(self, columns: Basis) -> None:
        """Make the likelihood, with a run of coefficients for every class if there is a lasso."""
        ratio, contrasts = self.call.penalty.l1_ratio, np.eye(self.classes)
        if ratio == 0:  # the optimum adds up to zero over the classes
            contrasts = np.linalg.qr(contrasts[:, 1:] - 1 / self.classes)[0]
        self.task = Task.of(columns, contrasts, self.totals)
        self.lasso, self.runs = ratio > 0, contrasts.shape[1]
        self.whole = 0 < self.task.size <= _WHOLE_HESSIAN if self.lasso else self.task.small
        smooth, table = self.task.likelihood(), _Table(contrasts, self.factors == 0, ratio == 1)
        self.smooth: Any = smooth.on(replace(smooth.basis, changes=(table, *smooth.basis.changes)))
        loose = np.flatnonzero((self.weights == 0) & self.lasso)
        self.loose = loose[:, None] + columns.size * np.arange(self.runs)

    def _unpenalised(self, free: Array) -> tuple[Array, Array]:
        """The optimum at an infinite lambda, and which columns are aliased there."""
        design, control = narrowed(self.design, free), replace(self.call.control, trace=False)
        null = multinom(design, self.classes, control, None, self.totals)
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

    @cached_property
    def null_deviance(self) -> float:
        return null_deviance(self.design, self.classes, self.model.intercept, self.totals)

    def largest_lambda(self) -> float:
        score = self.smooth.at(self.start, None).score.reshape(self.runs, -1)
        score, penalised = self.task.contrasts @ score, self.weights > 0
        return float((abs(score[:, penalised]) / self.weights[penalised]).max(initial=0.0))

    def solve_one(self, lam: float, start: Array | None = None) -> Solution:
        if lam == 0:
            return self._at_zero()
        with serial_blas(), quiet():
            solver = self._side_by_side() if self.whole and self.lasso else self._in_turn()
            return self._tabled(solver.solve(lam, None if start is None else start.ravel()))

    def solve(self, lambdas: Array) -> Iterator[Solution]:
        tolerance = min(PATH_SLACK * self.call.control.tolerance, 0.5)
        with serial_blas(), quiet():
            if len(positive := lambdas[lambdas > 0]):
                solver = self._side_by_side() if self.whole else self._in_turn()
                yield from map(self._tabled, solver.path(positive, tolerance))
            if lambdas[-1] == 0:
                yield self._at_zero()

    def _tabled(self, found: Solution) -> Solution:
        coef = found.coef.reshape(-1, self.classes)
        return replace(found, family=self.call.family, coef=coef, aliased=self.aliased)

    def _side_by_side(self) -> Tall:
        smooth, strengths = self.smooth, self.strengths
        whole = WholeHessian(**vars(smooth), strengths=strengths, smooth=smooth, loose=self.loose)
        return Tall(whole, self.start, smooth.family, self.call.control)

    def _in_turn(self) -> InTurn:
        problem = self.task, self.smooth, self.strengths, self.loose, self.start
        return InTurn(*problem, self.lasso, self.model.intercept, self.call.control)

    def _at_zero(self) -> Solution:
        """Nothing now stands against aliasing and separation: the plain solver looks for them."""
        kept, size = np.flatnonzero(self.factors < inf), self.design.size
        found = multinom(self.design.select(kept), self.classes, self.call.control)

        def padded(flat: Array) -> Array:
            table = np.zeros((self.classes, size), flat.dtype)
            table[1:, kept] = flat.reshape(self.classes - 1, -1)
            return table

        coef = padded(found.coef)
        return replace(
            found,
            coef=(coef - coef.mean(0)).T,
            aliased=np.tile(padded(found.aliased)[1], self.classes),
            covariance=None,
            null=None if found.null is None else np.tile(padded(found.null)[1], self.classes),
            directions=tuple(d._replace(vector=padded(d.vector).ravel()) for d in found.directions),
            infinite=None if found.infinite is None else padded(found.infinite).ravel(),
        )

    def loss(self, solutions: Sequence[Solution], measure: str) -> Callable[[Block], Array]:
        flat = (replace(found, coef=found.coef.T.ravel()) for found in solutions)
        return partial(_losses, [Predictor(self.design, s, self.classes) for s in flat], measure)


def _losses(predictors: list[Predictor], measure: str, block: Block) -> Array:
    xp, totals = namespace(block.y), []
    for predictor in predictors:
        eta = predictor.limiting(block)
        (p, log_total), y = softmax(eta), shares(block, len(eta))
        if measure == "deviance":
            loss = xp.where(block.weigh(y) > 0, 2 * y * (log_total - eta), 0.0)
        elif measure == "class":
            loss = y - y * shares(Block(eta, None, {"y": 1.0 * eta.argmax(0)}), len(eta))
        else:
            loss = (y - p) ** 2 if measure == "mse" else abs(y - p)
        totals.append(block.total(loss.sum(0)))
    return np.array(totals)
