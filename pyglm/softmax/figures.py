"""The figures of a multinomial fit that are not those of any other."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from pyglm.arrays import Array
from pyglm.capacity import lacks_memory
from pyglm.control import Control
from pyglm.design.design import Design
from pyglm.errors import GLMError
from pyglm.penalised.unpenalised import narrowed
from pyglm.results.results import Results
from pyglm.softmax.solver import covariance_at, multinom
from pyglm.softmax.start import class_weights, entropy
from pyglm.solvers.solution import Solution
from pyglm.solvers.totals import Totals

_MOST_CARRIED = 3_000  # coefficients whose covariance a copy without the rows still has


class Figures(Results):
    """A row counts as one observation of each class after the first."""

    @property
    def df_residual(self) -> float:
        """Observations times the classes after the first, less the rank."""
        return self.nobs * (len(self.model.classes) - 1) - self.rank

    @property
    def df_null(self) -> float:
        """Likewise, with only the intercepts."""
        return (self.nobs - self.model.intercept) * (len(self.model.classes) - 1)

    @cached_property
    def loglik(self) -> float:
        """As in `nnet`, without the multinomial coefficients of a matrix of counts."""
        return -self.deviance / 2

    @property
    def saturated_loglik(self) -> float:
        return 0.0

    @property
    def bic(self) -> float:
        """As in `nnet`, each trial is an observation."""
        return -2 * self.loglik + np.log(self.trials) * self.df_loglik

    @cached_property
    def null_deviance(self) -> float:
        """The deviance with only the offset and, if the model has them, the intercepts."""
        design, classes = self.training.design, len(self.model.classes)
        return null_deviance(design, classes, self.model.intercept, self.solution.totals)

    def _as_one(self) -> Results:
        """A stand-in with one coefficient a column, that says which are aliased or infinite."""
        solution, p = self.solution, len(self.model.names)
        infinite = None if solution.infinite is None else solution.infinite.reshape(-1, p).any(0)
        null = None if solution.null is None else solution.null[:p]
        one = replace(solution, aliased=solution.aliased[:p], infinite=infinite, null=null)
        return Results(self.call, self.model, one, None)

    def _saved_solution(self) -> Solution:
        """With its covariance, which is formed now if need be, unless that is vast."""
        if self.rank > _MOST_CARRIED:
            return replace(self.solution, covariance=None)
        self._without_covariance()
        return self.solution

    def __getstate__(self) -> dict[str, Any]:
        if self._training and not self._training.portable:
            self._saved_solution()  # while the rows are still at hand
        return super().__getstate__()

    def covariance_root(self, purpose: str) -> Array:
        """R for which the covariance is RR', or an error that says what it was wanted for."""
        if reason := self._without_covariance():
            raise GLMError(f"{purpose} needs the covariance of the estimates, but {reason}.")
        assert self.solution.covariance is not None
        return self.solution.covariance.root

    def _without_covariance(self) -> str:
        """Why there is none; empty if there is. A Hessian-free fit forms its own here."""
        solution = self.solution
        if solution.covariance is not None:
            return ""
        if self.call.penalty is not None:
            return "a penalised fit has no valid one. Fit the model without a penalty"
        if not self.has_rows:
            return "this one was too large to keep without its rows. Fit the model again"
        if shortfall := lacks_memory(solution.rank, solution.rank):
            return f"there are {solution.rank:,} coefficients, {shortfall}"
        covariance = covariance_at(self.training.design, len(self.model.classes), solution)
        self.solution = replace(solution, covariance=covariance)
        return "" if covariance else "the information is singular where this fit stopped"


def null_deviance(design: Design, classes: int, intercept: bool, totals: Totals) -> float:
    if intercept and not totals.has_offset:
        return entropy(class_weights(design.rows, classes))
    ones = design.constant()
    return multinom(narrowed(ones, np.arange(intercept)), classes, Control(), None, totals).deviance
