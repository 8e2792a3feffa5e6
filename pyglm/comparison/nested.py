"""The models that use some of a design's columns: all that a deviance table needs to know."""

from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from math import nan
from typing import NamedTuple, Self

import numpy as np

from pyglm.arrays import Array
from pyglm.design.vector import VectorDesign
from pyglm.errors import ConvergenceWarning, GLMError, warn
from pyglm.estimation.conditional import conditional_logit
from pyglm.estimation.iwls import expansion, iwls
from pyglm.estimation.solution import Solution
from pyglm.inference.own_covariance import own_covariance
from pyglm.model_frame.coefficients import AnyModel, CoefficientLayout
from pyglm.model_frame.training import Training
from pyglm.optim.cholesky import Covariance
from pyglm.refusals import check_offered
from pyglm.results.results import Results


class Measure(NamedTuple):
    deviance: float
    rank: int


class Nested:
    """Submodels of a fit, or of a larger model on the same rows, by their ascending columns."""

    def __init__(self, fit: Results, model: AnyModel | None, training: Training | None) -> None:
        if model is not None:  # which may have constraints or smooths of its own
            larger = replace(fit.call, formula=getattr(model, "formula", None))
            check_offered(larger.with_smooths(model.smooths), "submodels")
        self.fit, self.family, self.totals = fit, fit.family, fit.solution.totals
        self.layout = fit.layout if model is None else CoefficientLayout.of(fit.call, model)
        self.training, self.own = training or fit.training, training is None
        self.design = self.training.design
        self.control = replace(fit.call.control, trace=False)
        self._solutions: dict[bytes, Solution] = {}
        if self.own and fit.converged:
            self._solutions[np.arange(self.design.size).tobytes()] = fit.solution

    def of_main_formula(self) -> Self:
        """Let the columns choose among the main formula's terms, and keep the other formulas."""
        if self.fit.call.formulas:
            self.layout = replace(self.layout, main_only=True)
        return self

    def solution(self, columns: Array) -> Solution:
        """The whole fit of these columns."""
        if (key := columns.tobytes()) not in self._solutions:
            self._solutions[key] = found = self._solve(columns)
            if np.isnan(found.least_deviance):
                warn(
                    "A refit did not converge, so its row of the table is NaN. Raise "
                    "Control(max_iter=).",
                    ConvergenceWarning,
                )
        return self._solutions[key]

    def _selected(self, columns: Array) -> VectorDesign:
        return self.layout.vector(self.design).select(np.flatnonzero(self.layout.within(columns)))

    def _solve(self, columns: Array) -> Solution:
        if strata := self.fit.call.strata:
            design = self.design.with_rows(self.training.grouped(strata)[0])
            design = design.select(columns) if len(columns) else design.constant()
            return conditional_logit(design, self.family, self.control, self.totals)
        return iwls(self._selected(columns), self.family, self.control, totals=self.totals)

    def _measure(self, columns: Array) -> Measure:
        solution = self.solution(columns)
        return Measure(solution.least_deviance, solution.rank)

    def _measure_all(self, models: Sequence[Array]) -> list[Measure]:
        return [self._measure(columns) for columns in models]

    def measures(self, models: Sequence[Array]) -> list[Measure]:
        """The deviance and rank of each model. One that is named twice is fitted once."""
        check_offered(self.fit.call, "submodels")
        distinct = {columns.tobytes(): columns for columns in models}
        found = dict(zip(distinct, self._measure_all(list(distinct.values())), strict=True))
        return [found[columns.tobytes()] for columns in models]

    def score(self, small: Array, large: Array) -> float:
        """Rao's statistic, at unit dispersion."""
        solution, inside = (
            self.solution(small),
            self.layout.within(small)[self.layout.within(large)],
        )
        coef = np.zeros(len(inside))
        coef[inside] = solution.coef
        _, score, factor = expansion(self._selected(large), solution, coef)
        usable = factor and not (factor.modified or solution.directions)
        return float(factor.solve(score) @ score) if factor and usable else nan

    def wald(self, small: Array, large: Array) -> tuple[float, int]:
        """Wald's statistic, at unit dispersion, and its degrees of freedom.

        As in `car`, it is from the fit itself if that has all these columns, else from the larger.
        """
        columns = np.arange(self.design.size) if self.own else large
        fit, within = self.fit if self.own else self._fit_of(large), self.layout.within
        covariance = fit.reported_covariance if fit.robust else fit.model_covariance
        masks = (within(own)[within(columns)] for own in (small, large))
        chisq, df = wald_between(replace(fit.solution, covariance=covariance), *masks)
        return chisq * (self.fit.dispersion if fit.robust else 1.0), df

    def _fit_of(self, columns: Array) -> Results:
        """Enough of a fit for its covariance, which is of the kind that the first has."""
        layout, training = self.layout, copy(self.training)
        chosen = self._selected(columns).columns
        used = np.unique(np.concatenate(chosen))
        vars(training)["design"] = self.design.select(used)
        own = tuple(np.searchsorted(used, some) for some in chosen)
        fit = Results(self.fit.call, replace(layout, columns=own), self.solution(columns), training)
        fit.robust = own_covariance(fit)
        return fit

    def penalised_ratio(self, small: Array, large: Array) -> float | None:
        """The likelihood ratio statistic, where it is not the difference of two deviances."""
        return None

    def pearson(self, columns: Array | None = None) -> float:
        """The sum of squared Pearson residuals of a model, by default the fit's own."""
        raise GLMError("test='F' is not available for this kind of fit. Use test='LRT'.")


def wald_between(solution: Solution, small: Array, large: Array) -> tuple[float, int]:
    """Wald's statistic and its degrees of freedom, for two masks of a solution's coefficients."""
    outside = [~model & ~solution.aliased & ~solution.held for model in (small, large)]
    df = int(outside[0].sum() - outside[1].sum())
    infinite = solution.infinite is not None and solution.infinite[outside[0]].any()
    if infinite or solution.covariance is None:
        return nan, df
    far, near = (_wald_distance(solution.coef, solution.covariance, out) for out in outside)
    return float(np.maximum(far - near, 0.0)), df


def _wald_distance(coef: Array, covariance: Covariance, chosen: Array) -> float:
    """b' V^-1 b for the chosen coefficients."""
    if not chosen.any():
        return 0.0
    upper: Array = np.linalg.qr(covariance.dense_root(chosen).T, mode="r")
    if len(upper) < chosen.sum():  # as with fewer clusters than coefficients
        return nan
    whitened = np.linalg.solve(upper.T, coef[chosen])
    return float(whitened @ whitened)
