"""Parts of deviances and densities, in forms that avoid cancellation."""

from collections.abc import Callable
from math import pi

import numpy as np

from pyglm.arrays import Array, namespace, special

FAR_ETA = 600.0  # past this, a response over exp(eta) may overflow
ABOVE_MINUS_ONE = -1 + 2**-53


def x_log_ratio(x: Array, difference: Array, base: Array) -> Array:
    """x log(x / base), given difference = x - base; 0 at x = 0.

    With log1p of the difference, counts near 1e12 keep the digits that log(x / base) would lose.
    """
    ratio = (difference / (base + 1e-308)).clip(ABOVE_MINUS_ONE, 1e308)
    return x * namespace(difference).log1p(ratio)


def stirling_rest(x: Array) -> Array:
    """log(x!) - (x log x - x), by Stirling's series for large x."""
    xp, functions = namespace(x), special(x)
    direct = functions.gammaln(x + 1) - functions.xlogy(x, x) + x
    big = xp.clip(x, 100.0, None)
    series = 0.5 * xp.log(2 * pi * big) + (1 / 12 - (1 / 360 - 1 / 1260 / big**2) / big**2) / big
    return xp.where(x < 100, direct, series)


def by_table(function: Callable[[Array], Array], y: Array) -> Array:
    """function(y), evaluated once for each value where y holds small whole numbers."""
    if type(y) is np.ndarray and len(y) > 50 and (top := y.max()) < len(y) / 4:
        counts = y.astype(np.intp)
        if (counts == y).all():
            return function(np.arange(top + 1)).take(counts, -1)
    return function(y)
