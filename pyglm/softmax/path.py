"""Penalised multinomial fits at any lambda, with glmnet's coefficients for every class."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial
from math import inf, nan
from typing import Any, NamedTuple

import numpy as np

from pyglm.arrays import Array, namespace
from pyglm.call import Call
from pyglm.control import Control
from pyglm.design.basis import Basis
from pyglm.design.block import Block
from pyglm.errors import GLMError, listing
from pyglm.families.multinomial import softmax
from pyglm.parallel import serial_blas
from pyglm.penalised import problem
from pyglm.penalised.proximal import Strengths
from pyglm.penalised.tall import Tall
from pyglm.penalised.unpenalised import narrowed
from pyglm.results.results import AnyModel
from pyglm.softmax.figures import null_deviance
from pyglm.softmax.lasso import WholeHessian, WorkingSet
from pyglm.softmax.pairs import shares
from pyglm.softmax.penalised_fit import PenalisedMultinomialFit
from pyglm.softmax.predict import Predictor
from pyglm.softmax.solver import multinom, solution
from pyglm.softmax.task import Descent, Task, descend, first_point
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
    lasso: bool

    def up(self, coef: Array) -> Array:
        classes, count = self.contrasts.shape
        table = self.contrasts @ coef.reshape(count, len(self.free), -1).swapaxes(0, 1)
        if self.lasso:
            table -= np.median(table, axis=1, keepdims=True)
        table[self.free] -= table[self.free].mean(1, keepdims=True)
        return table.reshape(len(table) * classes, *coef.shape[1:])

    def down(self, coef: Array) -> Array:
        return (coef.reshape(len(self.free), -1) @ self.contrasts).T.ravel()


class Problem(problem.Problem):
    """The coefficients of its solutions are tables of columns by classes."""

    @staticmethod
    def fit(call: Call, model: AnyModel, found: Solution, training: Training) -> Any:  # type: ignore[override]
        flat = replace(found, coef=found.coef.T.ravel())
        return PenalisedMultinomialFit(call, model, flat, training)

    def _prepare(self, basis: Basis, columns: Array) -> None:
        self.classes, spreads = len(self.model.classes), basis.column_reach()
        if self.call.penalty.standardize:
            spreads = problem.column_spreads(self.design)[columns]
        null, self.aliased = self._unpenalised(np.flatnonzero(self.factors == 0))
        strengths, lasso, usable = self._strengths(columns, spreads)
        usable &= ~self.aliased[columns]
        self.columns = basis if usable.all() else basis.without(np.flatnonzero(~usable))
        self.weights, ratio = lasso[usable], self.call.penalty.l1_ratio
        contrasts = np.eye(self.classes)
        if ratio == 0:  # the optimum adds up to zero over the classes
            contrasts = np.linalg.qr(contrasts[:, 1:] - 1 / self.classes)[0]
        self.task, runs = Task.of(self.columns, contrasts, self.totals), contrasts.shape[1]
        self.strengths = Strengths(*(np.tile(part[usable], runs) for part in strengths))
        smooth, table = self.task.likelihood(), _Table(contrasts, self.factors == 0, ratio == 1)
        self.smooth: Any = smooth.on(replace(smooth.basis, changes=(table, *smooth.basis.changes)))
        self.start = self.smooth.basis.down(null.ravel())
        loose = np.flatnonzero((self.weights == 0) & (ratio > 0))
        self.loose = loose[:, None] + self.columns.size * np.arange(runs)
        self.whole = self.task.size <= _WHOLE_HESSIAN if ratio else self.task.small
        self._objective: Any = None  # the last lambda's, which lends what it has built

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
        score = self.smooth.at(self.start, None).score.reshape(-1, self.columns.size)
        score, penalised = self.task.contrasts @ score, self.weights > 0
        return float((abs(score[:, penalised]) / self.weights[penalised]).max(initial=0.0))

    def solve_one(self, lam: float, start: Array | None = None) -> Solution:
        if lam == 0:
            return self._at_zero()
        guess, control = None if start is None else start.ravel(), self.call.control
        with serial_blas(), quiet():
            if self.whole and self.call.penalty.l1_ratio:
                return self._tabled(self._tall().solve(lam, guess))
            guess = None if guess is None else self.smooth.basis.down(guess)
            return self._tabled(self._alone(lam, guess, control, warm=False)[1])

    def solve(self, lambdas: Array) -> Iterator[Solution]:
        tolerance = min(problem.PATH_SLACK * self.call.control.tolerance, 0.5)
        with serial_blas(), quiet():
            if len(positive := lambdas[lambdas > 0]):
                path = self._tall().path if self.whole else self._in_turn
                yield from map(self._tabled, path(positive, tolerance))
            if lambdas[-1] == 0:
                yield self._at_zero()

    def _tabled(self, found: Solution) -> Solution:
        coef = found.coef.reshape(-1, self.classes)
        return replace(found, family=self.call.family, coef=coef, aliased=self._aliased)

    @cached_property
    def _aliased(self) -> Array:
        return np.tile(self.aliased, self.classes)

    def _tall(self) -> Tall:
        smooth, strengths = self.smooth, self.strengths
        whole = WholeHessian(**vars(smooth), strengths=strengths, smooth=smooth, loose=self.loose)
        return Tall(whole, self.start, smooth.family, self.call.control)

    def _in_turn(self, lambdas: Array, tolerance: float) -> Iterator[Solution]:
        control = replace(self.call.control, tolerance=tolerance)
        behind: list[tuple[float, Array]] = []
        for lam in lambdas:
            coef, found = self._alone(lam, _ahead(behind, lam), control, warm=bool(behind))
            behind = [*behind[-1:], (lam, coef)]
            yield found

    def _alone(
        self, lam: float, guess: Array | None, control: Control, warm: bool
    ) -> tuple[Array, Solution]:
        """The optimum in our own columns, and in the model's. A `warm` guess is taken on trust."""
        solver = self._lasso if self.call.penalty.l1_ratio else self._ridge
        strengths = self.strengths.times(lam)
        coef, history, converged = solver(strengths, guess, control, warm)
        deviance = max(history[-1] - strengths.cost(coef), 0.0)
        found = solution(self.totals, self.smooth.basis.up(coef), history, converged)
        return coef, replace(found, deviance=deviance, pearson=nan)

    def _ridge(self, strengths: Strengths, guess: Array, control: Control, warm: bool) -> Descent:
        task = self.task._replace(ridge=strengths.l2[: self.columns.size])
        if warm:
            self._objective.likelihood = replace(self.smooth, ridge=strengths.l2)
            return descend(
                self._objective, self._objective.at(guess, "expected"), control, hasty=True
            )
        objective = self._objective = task.objective(control.tolerance)
        point, history = first_point(task, objective, self.model.intercept, control, guess)
        found = descend(objective, point, control)
        return found._replace(history=history + found.history)

    def _lasso(self, strengths: Strengths, guess: Array, control: Control, warm: bool) -> Descent:
        if not warm:
            self._objective = WorkingSet(self.smooth, self.columns, self.loose)
        lasso = self._objective
        lasso.strengths = strengths
        if not warm:
            guess = self.start if guess is None else min(guess, self.start, key=lasso.value)
        return descend(lasso, lasso.at(guess, "expected"), control, hasty=warm)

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


def _ahead(behind: list[tuple[float, Array]], lam: float) -> Array | None:
    """Where the last two optima point, if they are near. No coefficient passes through zero."""
    if len(behind) < 2:
        return behind[0][1] if behind else None
    (earlier, old), (later, new) = behind
    if not lam > 0.5 * later > 0.25 * earlier:
        return new
    coef = new + (new - old) * min((later - lam) / (earlier - later), 1.0)
    return np.where(coef * new > 0, coef, 0.0)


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
