"""Tail areas and quantiles for Wald tests: normal if `df` is infinite, else Student's t."""

from math import erfc, inf

import numpy as np

from pyglm.arrays import Array


def two_sided_p(statistic: Array, df: float) -> Array:
    if df == inf:  # without SciPy, which takes longer to import than a small fit takes to run
        return np.vectorize(erfc, otypes=[float])(abs(statistic) * 0.5**0.5)
    from scipy.special import stdtr

    return 2 * stdtr(df, -abs(statistic))


def critical_value(level: float, df: float) -> float:
    from scipy.special import ndtri, stdtrit

    return float(ndtri((1 + level) / 2) if df == inf else stdtrit(df, (1 + level) / 2))
