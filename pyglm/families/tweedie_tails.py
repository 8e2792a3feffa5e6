"""Tail areas of the Tweedie distribution with mean 1, for powers between 1 and 2 and above 2.

Any other mean scales to it: y / mu has mean 1 and dispersion phi mu^(p - 2).
"""

import numpy as np

from pyglm.arrays import Array
from pyglm.families.numerics import stirling_rest
from pyglm.families.power_variance import half_deviance
from pyglm.families.tweedie_density import count_stride, log_density

_NEGLIGIBLE = 1e-14
_DEPTH = 36.0  # how far the log density falls before the rest of the tail is left out
_NODES = 48


def outer_tail(y: Array, dispersion: Array, p: float) -> Array:
    """P(Y > y) where y > 1, and elsewhere P(Y <= y). The values of y are positive."""
    return (_by_series if p < 2 else _by_quadrature)(y, dispersion, p)


def _by_series(y: Array, dispersion: Array, p: float) -> Array:
    """Sum over the number of claims, outwards from the likeliest given y."""
    from scipy.special import gammainc, gammaincc

    shape, mean = (2 - p) / (p - 1), 1 / (dispersion * (2 - p))
    x, upper = y * mean * shape, y > 1
    centre = np.maximum(np.round(mean * y ** (2 - p)), 1.0)
    stride = count_stride(centre, p)
    total = np.where(upper, 0.0, np.exp(-mean) / stride)
    for side, area in ((upper, gammaincc), (~upper, gammainc)):
        for sign in (1, -1):
            rows = np.flatnonzero(side)
            j = centre[rows] - (sign < 0) * stride[rows]
            while len(rows := rows[j >= 1]):
                j = j[j >= 1]
                probability = np.exp(-stirling_rest(j) - half_deviance(j, mean[rows], 1))
                term = probability * area(j * shape, x[rows])
                total[rows] += term
                j = np.where(term > _NEGLIGIBLE * total[rows], j + sign * stride[rows], 0.0)
    return total * stride


def _by_quadrature(y: Array, dispersion: Array, p: float) -> Array:
    """Integrate the density over log y, from y to where it is negligible."""
    sign, one = np.where(y > 1, 1.0, -1.0), np.ones_like(y)
    cutoff = half_deviance(y, one, p) + _DEPTH * dispersion
    log_span = np.full_like(y, -6.0)
    for halving in range(12):
        far = half_deviance(y * np.exp(sign * np.exp(log_span)), one, p) > cutoff
        log_span += np.where(far, -6.0, 6.0) / 2**halving
    span, total = np.exp(log_span), np.zeros_like(y)
    for node, weight in zip(*np.polynomial.legendre.leggauss(_NODES), strict=True):
        v = (node + 1) / 2  # squared, so that the nodes crowd where the density is largest
        t = y * np.exp(sign * span * v * v)
        total += weight * v * t * np.exp(log_density(t, one, dispersion, p))
    return total * span
