"""The multinomial models that use some of a design's columns, for the deviance tables."""

from dataclasses import replace
from math import nan

import numpy as np

from pyglm.arrays import Array
from pyglm.comparison.nested import Measure, Nested, wald_between, warn_if_inexact
from pyglm.design.design import Design
from pyglm.softmax.figures import Figures
from pyglm.softmax.solver import covariance_at, multinom, score_statistic
from pyglm.solvers.solution import Solution


class Refits(Nested):
    """Refits on the fit's own design, or on a larger model's for the same rows."""

    def __init__(self, fit: Figures, design: Design | None) -> None:
        self.fit, self.classes, self.own = fit, len(fit.model.classes), design is None
        self.design = design or fit.training.design
        self._solutions: dict[bytes, Solution] = {}
        if self.own and fit.converged:
            self._solutions[np.arange(self.design.size).tobytes()] = fit.solution

    def solution(self, columns: Array) -> Solution:
        key, control = columns.tobytes(), replace(self.fit.call.control, trace=False)
        if key not in self._solutions:
            design, totals = self.design.select(columns), self.fit.solution.totals
            self._solutions[key] = found = multinom(design, self.classes, control, None, totals)
            warn_if_inexact(found)
        return self._solutions[key]

    def _measure(self, columns: Array) -> Measure:
        solution = self.solution(columns)
        return Measure(solution.deviance, solution.rank)

    def _marks(self, columns: Array, model: Array) -> Array:
        """Which coefficients of these columns, over all the classes, the model has."""
        return np.tile(np.isin(columns, model), self.classes - 1)

    def score(self, small: Array, large: Array) -> float:
        solution, inside = self.solution(small), self._marks(large, small)
        if solution.directions:
            return nan
        coef = np.zeros(len(inside))
        coef[inside] = solution.coef
        return score_statistic(self.design.select(large), self.classes, coef, solution.totals)

    def wald(self, small: Array, large: Array) -> tuple[float, int]:
        """As in `car`: from the fit itself if it has all these columns, else from the larger."""
        columns = np.arange(self.design.size) if self.own else large
        solution = self.solution(columns)
        if solution.covariance is None:
            covariance = covariance_at(self.design.select(columns), self.classes, solution)
            self._solutions[columns.tobytes()] = solution = replace(solution, covariance=covariance)
        return wald_between(solution, self._marks(columns, small), self._marks(columns, large))
