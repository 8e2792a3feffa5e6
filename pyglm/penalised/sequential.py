"""Penalised fits one lambda at a time, for problems whose Hessian is large."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pyglm.arrays import Array
from pyglm.control import Control
from pyglm.estimation.solution import Solution, solution_at
from pyglm.estimation.vector import VectorLikelihood, VectorProblem
from pyglm.estimation.vector_start import first_point, objective_of
from pyglm.optim.newton import Descent, descend
from pyglm.optim.objective import Point
from pyglm.penalised.proximal import Strengths
from pyglm.penalised.symmetric_lasso import WorkingSet


@dataclass
class SequentialSolver:
    """As `GramSolver`, for the `smooth` likelihood of a task and the strengths of lambda = 1."""

    task: VectorProblem
    smooth: VectorLikelihood
    strengths: Strengths
    loose: Array
    start: Array
    lasso: bool  # or else a ridge alone
    control: Control
    objective: Any = None  # the last lambda's, which lends what it has built

    def solve(self, lam: float, guess: Array | None = None) -> Solution:
        guess = None if guess is None else self.smooth.working.to_working(guess)
        return self._solution(lam, self._cold(lam, guess, self.control))

    def path(self, lambdas: Array, tolerance: float) -> Iterator[Solution]:
        # The last step is taken too, and leaves a tenth of itself or less.
        control = replace(self.control, tolerance=min(10 * tolerance, 0.5))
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
            return self._descend(lasso.at(guess, "expected"), control)
        task = self.task._replace(ridge=strengths.l2[: self.task.columns.size])
        self.objective = objective_of(task, control.tolerance)
        point, history = first_point(task, self.objective, control, guess)
        found = self._descend(point, control)
        return found._replace(history=history + found.history)

    def _warm(self, lam: float, guess: Array, control: Control) -> Descent:
        objective, strengths = self.objective, self.strengths.times(lam)
        if isinstance(objective, WorkingSet):
            objective.strengths = strengths
        else:
            objective.likelihood = replace(self.smooth, ridge=strengths.l2)
        return self._descend(objective.at(guess, "expected"), control)

    def _descend(self, point: Point, control: Control) -> Descent:
        return descend(self.objective, point, control.tolerance, control.max_iter, control.trace)

    def _solution(self, lam: float, descent: Descent) -> Solution:
        coef, history, converged = descent
        deviance = history[-1] - self.strengths.times(lam).cost(coef)
        return solution_at(self.smooth, coef, deviance, converged, history)


def _ahead(behind: list[tuple[float, Array]], lam: float) -> Array | None:
    """Where the last two optima point, if they are near. No coefficient passes through zero."""
    if len(behind) < 2:
        return behind[0][1] if behind else None
    (earlier, old), (later, new) = behind
    if not lam > 0.5 * later > 0.25 * earlier:
        return new
    coef = new + (new - old) * min((later - lam) / (earlier - later), 1.0)
    return np.where(coef * new > 0, coef, 0.0)
