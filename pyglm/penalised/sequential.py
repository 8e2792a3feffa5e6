"""Penalised multinomial fits one lambda at a time, where the Hessian is too large for a batch."""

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
from pyglm.penalised.warm_start import Optimum, extrapolated


@dataclass
class SequentialSolver:
    """As `GramSolver`, for the `smooth` likelihood of a task and the strengths of lambda = 1."""

    task: VectorProblem
    smooth: VectorLikelihood
    strengths: Strengths
    unpenalised: Array
    start: Array
    lasso: bool  # or else a ridge alone
    control: Control
    objective: Any = None  # kept between lambdas, with its Hessian or preconditioner

    def solve(self, lam: float, guess: Array | None = None) -> Solution:
        guess = None if guess is None else self.smooth.working.to_working(guess)
        return self._solution(lam, self._cold_start(lam, guess, self.control))

    def path(self, lambdas: Array, tolerance: float) -> Iterator[Solution]:
        # The final step is applied too, and leaves an error of a tenth of its length or less.
        control = replace(self.control, tolerance=min(10 * tolerance, 0.5))
        recent: list[Optimum] = []
        for lam in lambdas:
            found = (self._warm_start if recent else self._cold_start)(
                lam, _predicted(recent, lam), control
            )
            recent = [*recent[-1:], (lam, found.coef)]
            yield self._solution(lam, found)

    def _cold_start(self, lam: float, guess: Array | None, control: Control) -> Descent:
        strengths = self.strengths.times(lam)
        if self.lasso:
            lasso = self.objective = WorkingSet(
                self.smooth, self.task.columns, self.unpenalised, strengths
            )
            guess = self.start if guess is None else min(guess, self.start, key=lasso.value)
            return self._descend(lasso.at(guess, "expected"), control)
        task = self.task._replace(ridge=strengths.l2[: self.task.columns.size])
        self.objective = objective_of(task, control.tolerance)
        point, history = first_point(task, self.objective, control, guess)
        found = self._descend(point, control)
        return found._replace(history=history + found.history)

    def _warm_start(self, lam: float, guess: Array, control: Control) -> Descent:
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


def _predicted(recent: list[Optimum], lam: float) -> Array | None:
    """The last two optima extrapolated, if they are near, with no coefficient changing sign."""
    if len(recent) < 2:
        return recent[0][1] if recent else None
    (earlier, _), (later, new) = recent
    if not lam > 0.5 * later > 0.25 * earlier:
        return new
    coef = extrapolated(recent[0], recent[1], lam)
    return np.where(coef * new > 0, coef, 0.0)
