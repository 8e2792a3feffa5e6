"""The delta method: from estimates and their gradients to a table of Wald tests and intervals."""

from math import nan
from typing import Any

import numpy as np
import pandas as pd

from pyglm.arrays import Array
from pyglm.inference import absorbed_gradients
from pyglm.inference.covariance import finite_covariance
from pyglm.results.p_values import critical_value, two_sided_p
from pyglm.results.results import Results

_COLUMNS = pd.Index(["estimate", "se", "statistic", "p_value", "lower", "upper"])


@np.errstate(all="ignore")
def wald_columns(estimate: Array, se: Array, df: Array | float, level: float) -> Array:
    """Estimates with their Wald tests and intervals: a row for each column of `tidy`."""
    # What has no variance, as a coefficient at its bound has not, cannot be tested.
    statistic, width = estimate / np.where(se == 0, nan, se), critical_value(level, df) * se
    p_value = two_sided_p(statistic, df)
    return np.array([estimate, se, statistic, p_value, estimate - width, estimate + width])


def wald_frame(
    estimate: Array, se: Array, df: Array | float, level: float, index: Any
) -> pd.DataFrame:
    return wald_table(wald_columns(estimate, se, df, level), index)


def wald_table(columns: Array, index: Any) -> pd.DataFrame:
    return pd.DataFrame(columns.T, index, _COLUMNS.view(), copy=False)


def combined_variance(fit: Results, combinations: Any, vcov: Any, strict: bool = False) -> Array:
    """The variance of each row of a dense or sparse matrix times the finite coefficients.

    A matrix that is given has no entries for infinite coefficients: if `strict`, that gives NaN.
    """
    if combinations.shape[1] > fit.layout.size:  # the gradient in absorbed effects follows
        if absorbed_gradients.involves_effects(fit, combinations):
            return absorbed_gradients.variances(fit, combinations)
        combinations = combinations[:, : fit.layout.size]
    if vcov is not None or fit.robust is not None:
        matrix = np.nan_to_num(finite_covariance(fit, vcov))
        variance = (combinations * (combinations @ matrix)).sum(1).clip(0)
        lacking = fit.undefined & ~fit.solution.aliased & (not isinstance(vcov, str | None))
        return np.where(abs(combinations) @ lacking > 0, nan, variance) if strict else variance
    if (covariance := fit.reported_covariance) is None:
        return np.full(combinations.shape[0], nan)
    return covariance.variances(combinations)
