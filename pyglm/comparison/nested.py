"""The models that use some of a design's columns: all that a deviance table needs to know."""

from collections.abc import Sequence
from math import nan
from typing import NamedTuple

import numpy as np

from pyglm.arrays import Array
from pyglm.errors import ConvergenceWarning, GLMError, warn
from pyglm.inference.information import dense_root
from pyglm.solvers.cholesky import Covariance
from pyglm.solvers.solution import Solution


class Measure(NamedTuple):
    deviance: float
    rank: int


class Nested:
    """Models by their columns, which are ascending positions. A subclass gives `_measure`."""

    def _measure(self, columns: Array) -> Measure:
        raise NotImplementedError

    def _measure_all(self, models: Sequence[Array]) -> list[Measure]:
        return [self._measure(columns) for columns in models]

    def measures(self, models: Sequence[Array]) -> list[Measure]:
        """The deviance and rank of each model. One that is named twice is fitted once."""
        distinct = {columns.tobytes(): columns for columns in models}
        found = dict(zip(distinct, self._measure_all(list(distinct.values())), strict=True))
        return [found[columns.tobytes()] for columns in models]

    def score(self, small: Array, large: Array) -> float:
        """Rao's statistic, at unit dispersion."""
        raise GLMError("test='Rao' is not available for this kind of fit. Use test='LRT'.")

    def wald(self, small: Array, large: Array) -> tuple[float, int]:
        """Wald's statistic, at unit dispersion, and its degrees of freedom."""
        raise GLMError("test='Wald' is not available for this kind of fit. Use test='LRT'.")

    def penalised_ratio(self, small: Array, large: Array) -> float | None:
        """The likelihood ratio statistic, where it is not the difference of two deviances."""
        return None

    def pearson(self, columns: Array | None = None) -> float:
        """The sum of squared Pearson residuals of a model, by default the fit's own."""
        raise GLMError("test='F' is not available for this kind of fit. Use test='LRT'.")


def warn_if_inexact(refit: Solution) -> None:
    if np.isnan(refit.least_deviance):
        warn(
            "A refit did not converge, so its row of the table is NaN. Raise Control(max_iter=).",
            ConvergenceWarning,
        )


def wald_between(solution: Solution, small: Array, large: Array) -> tuple[float, int]:
    """Wald's statistic and its degrees of freedom, for two masks of a solution's coefficients."""
    outside = [~model & ~solution.aliased for model in (small, large)]
    df = int(outside[0].sum() - outside[1].sum())
    infinite = solution.infinite is not None and solution.infinite[outside[0]].any()
    if infinite or solution.covariance is None:
        return nan, df
    far, near = (_wald_distance(solution.coef, solution.covariance, out) for out in outside)
    return max(far - near, 0.0), df


def _wald_distance(coef: Array, covariance: Covariance, chosen: Array) -> float:
    """b' V^-1 b for the chosen coefficients."""
    if not chosen.any():
        return 0.0
    upper: Array = np.linalg.qr(dense_root(covariance, chosen).T, mode="r")
    whitened = np.linalg.solve(upper.T, coef[chosen])
    return float(whitened @ whitened)
