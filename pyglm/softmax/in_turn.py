"""Penalised fits one lambda at a time, for problems whose Hessian is large."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from math import nan
from typing import Any

import numpy as np

from pyglm.arrays import Array
from pyglm.control import Control
from pyglm.penalised.proximal import Strengths
from pyglm.softmax.lasso import WorkingSet
from pyglm.softmax.likelihood import Softmax
from pyglm.softmax.solver import solution
from pyglm.softmax.start import first_point
from pyglm.softmax.task import Descent, Task, descend
from pyglm.solvers.solution import Solution


@dataclass
class InTurn:
    """What `Tall` does, for the `smooth` likelihood of a task and the strengths of lambda = 1."""

    task: Task
    smooth: Softmax
    strengths: Strengths
    loose: Array
    start: Array
    lasso: bool  # or else a ridge alone
    intercept: bool
    control: Control
    objective: Any = None  # the last lambda's, which lends what it has built

    def solve(self, lam: float, guess: Array | None = None) -> Solution:
        guess = None if guess is None else self.smooth.basis.down(guess)
        return self._solution(lam, self._cold(lam, guess, self.control))

    def path(self, lambdas: Array, tolerance: float) -> Iterator[Solution]:
        control = replace(self.control, tolerance=tolerance)
        behind: list[tuple[float, Array]] = []
        for lam in lambdas:
            found = (self._warm if behind else self._cold)(lam, _ahead(behind, lam), control)
            behind = [*behind[-1:], (lam, found.coef)]
            yield self._solution(lam, found)

    def _cold(self, lam: float, guess: Array | None, control: Control) -> Descent:
        strengths = self.strengths.times(lam)
        if self.lasso:
            lasso = self.objective = WorkingSet(
                self.smooth, self.task.columns, self.loose, strengths
            )
            guess = self.start if guess is None else min(guess, self.start, key=lasso.value)
            return descend(lasso, lasso.at(guess, "expected"), control)
        task = self.task._replace(ridge=strengths.l2[: self.task.columns.size])
        self.objective = task.objective(control.tolerance)
        point, history = first_point(task, self.objective, self.intercept, control, guess)
        found = descend(self.objective, point, control)
        return found._replace(history=history + found.history)

    def _warm(self, lam: float, guess: Array, control: Control) -> Descent:
        objective, strengths = self.objective, self.strengths.times(lam)
        if isinstance(objective, WorkingSet):
            objective.strengths = strengths
        else:
            objective.likelihood = replace(self.smooth, ridge=strengths.l2)
        return descend(objective, objective.at(guess, "expected"), control, hasty=True)

    def _solution(self, lam: float, descent: Descent) -> Solution:
        coef, history, converged = descent
        deviance = max(history[-1] - self.strengths.times(lam).cost(coef), 0.0)
        found = solution(self.task.totals, self.smooth.basis.up(coef), history, converged)
        return replace(found, deviance=deviance, pearson=nan)


def _ahead(behind: list[tuple[float, Array]], lam: float) -> Array | None:
    """Where the last two optima point, if they are near. No coefficient passes through zero."""
    if len(behind) < 2:
        return behind[0][1] if behind else None
    (earlier, old), (later, new) = behind
    if not lam > 0.5 * later > 0.25 * earlier:
        return new
    coef = new + (new - old) * min((later - lam) / (earlier - later), 1.0)
    return np.where(coef * new > 0, coef, 0.0)
