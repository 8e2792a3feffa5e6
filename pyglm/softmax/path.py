"""Penalised multinomial fits at any lambda, with glmnet's coefficients for every class."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial
from math import inf, nan
from typing import Any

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
from pyglm.penalised.unpenalised import narrowed
from pyglm.results.results import AnyModel
from pyglm.softmax.figures import null_deviance
from pyglm.softmax.lasso import Lasso
from pyglm.softmax.pairs import shares
from pyglm.softmax.penalised_fit import PenalisedMultinomialFit
from pyglm.softmax.predict import Predictor
from pyglm.softmax.solver import multinom, solution
from pyglm.softmax.task import Descent, Task, descend, first_point
from pyglm.solvers.likelihood import quiet
from pyglm.solvers.solution import Solution
from pyglm.training.training import Training

_PATH_SLACK = 50  # times the tolerance of one fit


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
        self.strengths, self.weights = strengths.take(usable), lasso[usable]
        self.start = self.columns.down(null)
        self._objective: Any = None  # the last lambda's, whose Hessian can serve the next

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

    @cached_property
    def _every_class(self) -> Any:
        return Task(self.columns, np.eye(self.classes), self.totals).likelihood()

    def largest_lambda(self) -> float:
        score = self._every_class.at(self.start.T.ravel(), None).score.reshape(self.classes, -1)
        penalised = self.weights > 0
        return float((abs(score[:, penalised]) / self.weights[penalised]).max(initial=0.0))

    def solve_one(self, lam: float, start: Array | None = None) -> Solution:
        guess = None if start is None else self.columns.down(start)
        with serial_blas(), quiet():
            return self._solution(lam, guess, self.call.control, warm=False)[1]

    def solve(self, lambdas: Array) -> Iterator[Solution]:
        control = replace(
            self.call.control, tolerance=min(_PATH_SLACK * self.call.control.tolerance, 0.5)
        )
        behind: list[tuple[float, Array]] = []
        with serial_blas(), quiet():
            for lam in lambdas:
                coef, found = self._solution(lam, _ahead(behind, lam), control, warm=bool(behind))
                behind = [*behind[-1:], (lam, coef)]
                yield found

    def _solution(
        self, lam: float, guess: Array | None, control: Control, warm: bool
    ) -> tuple[Array, Solution]:
        """The optimum in our own columns, and in the model's. A `warm` guess is taken on trust."""
        if lam == 0:
            return self.start, self._at_zero()
        solver = self._lasso if self.call.penalty.l1_ratio else self._ridge
        strengths, aliased = self.strengths.times(lam), np.tile(self.aliased, self.classes)
        coef, history, converged = solver(strengths, guess, control, warm)
        deviance = max(history[-1] - sum(map(strengths.cost, coef.T)), 0.0)
        found = solution(self.totals, self._table(coef), history, converged)
        return coef, replace(found, aliased=aliased, deviance=deviance, pearson=nan)

    def _ridge(self, strengths: Strengths, guess: Array, control: Control, warm: bool) -> Descent:
        """The optimum adds up to zero over the classes, so orthonormal contrasts can hold it."""
        contrasts = np.linalg.qr(np.eye(self.classes)[:, 1:] - 1 / self.classes)[0]
        task = Task(self.columns, contrasts, self.totals, strengths.l2)
        coef = None if guess is None else (guess @ contrasts).T.ravel()
        objective = self._objective = task.objective(control.tolerance, self._objective)
        history: tuple[float, ...] = ()
        if warm:
            point = objective.at(coef, "expected")
        else:
            point, history = first_point(task, objective, self.model.intercept, control, coef)
        found = descend(objective, point, control, hasty=warm)
        found = found._replace(history=history + found.history)
        return found._replace(coef=(contrasts @ found.coef.reshape(self.classes - 1, -1)).T)

    def _lasso(self, strengths: Strengths, guess: Array, control: Control, warm: bool) -> Descent:
        tiled = Strengths(*(np.tile(part, self.classes) for part in strengths))
        lasso = self._objective = self._objective or Lasso(self._every_class, self.columns, tiled)
        lasso.strengths, coef = tiled, (self.start if guess is None else guess).T.ravel()
        if guess is not None and not warm:
            coef = min(coef, self.start.T.ravel(), key=lasso.value)
        found = descend(lasso, lasso.at(coef, "expected"), control, hasty=warm)
        return found._replace(coef=found.coef.reshape(self.classes, -1).T)

    def _table(self, coef: Array) -> Array:
        """In the model's columns. Where adding to every class costs nothing, glmnet's choice."""
        if self.call.penalty.l1_ratio == 1:
            coef = coef - np.median(coef, axis=1, keepdims=True)
        coef = self.columns.up(coef)
        coef[self.factors == 0] -= coef[self.factors == 0].mean(1, keepdims=True)
        return coef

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
