"""Tail areas and quantiles for Wald tests: normal if `df` is infinite, else Student's t."""

from math import erfc, inf

import numpy as np

from pyglm.arrays import Array


def two_sided_p(statistic: Array, df: Array | float) -> Array:
    if np.all(df == inf):  # without SciPy, which takes longer to import than a small fit to run
        return np.vectorize(erfc, otypes=[float])(abs(statistic) * 0.5**0.5)
    from scipy.special import stdtr

    return 2 * stdtr(df, -abs(statistic))


def critical_value(level: float, df: Array | float) -> Array | float:
    from scipy.special import ndtri, stdtrit

    value = ndtri((1 + level) / 2) if np.all(df == inf) else stdtrit(df, (1 + level) / 2)
    return value if np.ndim(value) else float(value)
