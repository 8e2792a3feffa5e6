"""The Tweedie density, for powers between 1 and 2 and above 2.

It factors as f(y; mu, phi) = c(phi y^(p - 2)) / y * exp(-deviance / (2 phi)), where c(xi) is the
density at y = mu = 1 and phi = xi. c is a series below p = 2 and an integral above.
It is a smooth function of one variable, so for many rows it is interpolated.
"""

from functools import lru_cache
from math import log, pi

import numpy as np

from pyglm.arrays import Array
from pyglm.families.numerics import stirling_rest
from pyglm.families.power_variance import half_deviance

_SADDLEPOINT_BELOW = -28.0  # the log xi at which the normal limit is exact to twelve digits
_TERMS = np.arange(96.0)
_DEPTH = 40.0  # how far the log of the integrand falls before the rest is left out
_NODES = np.cos(pi * (np.arange(10) + 0.5) / 10)  # Chebyshev's
_TO_POWERS = np.linalg.inv(np.vander(_NODES))
_MOST_PANELS = 4096
# The Taylor coefficients of -log(sin(u) / u) in u^2.
_LOG_SINC = (1 / 6, 1 / 180, 1 / 2835, 1 / 37800, 1 / 467775, 691 / 3831077250)
_BATCH = 1024  # values of xi, each with hundreds of terms


def log_density(y: Array, mu: Array, dispersion: Array, p: float) -> Array:
    """The log density, or at y = 0 the log probability."""
    return log_saturated(y, dispersion, p) - half_deviance(y, mu, p) / dispersion


def log_saturated(y: Array, dispersion: Array, p: float) -> Array:
    """The log density at mu = y."""
    out, positive = np.zeros(y.shape), y > 0
    log_y = np.log(y[positive])
    log_dispersion = np.log(dispersion[positive] if np.ndim(dispersion) else dispersion)
    out[positive] = log_unit_density(log_dispersion + (p - 2) * log_y, p) - log_y
    return out


def log_unit_density(log_xi: Array, p: float) -> Array:
    """log c(xi)."""
    width = min(p - 1, 0.5) / 2  # near p = 1 the density has a mode at each count
    place = log_xi / width
    span = np.ptp(place) if len(place) else np.inf
    if not span < min(len(place) / len(_NODES), _MOST_PANELS):
        parts = np.array_split(log_xi, 1 + len(log_xi) // _BATCH)
        return np.concatenate([_exact(part, p) for part in parts])
    panel = np.floor(place)
    t, first = 2 * (place - panel) - 1, int(panel.min())
    index = (panel - first).astype(np.intp)
    table = np.array([_polynomial(p, width, first + i) for i in range(index.max() + 1)]).T.copy()
    out = table[0].take(index)
    for coefficients in table[1:]:
        out *= t
        out += coefficients.take(index)
    return out


@lru_cache(2 * _MOST_PANELS)
def _polynomial(p: float, width: float, panel: int) -> Array:
    values = _exact(width * (panel + (_NODES + 1) / 2), p)
    coefficients = _TO_POWERS @ (values - values[0])
    coefficients[-1] += values[0]
    return coefficients


def _exact(log_xi: Array, p: float) -> Array:
    computed = (_series if p < 2 else _integral)(np.maximum(log_xi, _SADDLEPOINT_BELOW)[:, None], p)
    return np.where(log_xi < _SADDLEPOINT_BELOW, -0.5 * (log(2 * pi) + log_xi), computed)


def _log_sum(terms: Array) -> Array:
    largest = terms.max(1, keepdims=True)
    return largest[:, 0] + np.log(np.exp(terms - largest).sum(1))


def count_stride(count: Array, p: float) -> Array:
    """The step by which a series over the Poisson count can be thinned, near `count`.

    The terms follow a smooth bell curve, which the trapezoid rule sums from two terms per standard
    deviation. So the work does not grow as the dispersion falls.
    """
    return np.maximum(np.floor(np.sqrt(count * (p - 1)) / 2), 1.0)


def _series(log_xi: Array, p: float) -> Array:
    """The sum over j of the probability of j claims times the gamma density of their total."""
    shape, mean = (2 - p) / (p - 1), np.exp(-log_xi) / (2 - p)
    stride = count_stride(mean, p)
    j = np.maximum(np.round(mean) - 40 * stride, 1.0) + stride * _TERMS
    terms = np.log(j * shape * stride) - stirling_rest(j) - stirling_rest(j * shape)
    return _log_sum(terms - half_deviance(j, mean, 1) / (p - 1))


def _integral(log_xi: Array, p: float) -> Array:
    """Zolotarev's integral for a positive stable density, tilted: its integrand is positive.

    c = (p - 2) / pi times the integral of K B(u) exp(-K (B(u) - 1)) from 0 to pi. With
    u = pi tanh(t) it is even and decays quickly in t, so the midpoint rule converges geometrically.
    """
    log_k = -log_xi - log((p - 1) * (p - 2))
    grid = np.geomspace(1e-12, 300, 256)
    on_grid = np.maximum(_log_b(grid, p), 1e-300)
    last = np.logaddexp(0, log(_DEPTH) - log_k)  # the log B at which to stop
    end = np.exp(np.interp(np.log(last), np.log(on_grid), np.log(grid)))
    count = 48 + int(min(10 * max(p - 1, 2) * end.max(), 4000))
    t = end * ((np.arange(count) + 0.5) / count)
    log_b = _log_b(t, p)
    terms = log_k + log_b + np.exp(log_k + log_b) * np.expm1(-log_b) - 2 * np.log(np.cosh(t))
    return _log_sum(terms) + np.log((p - 2) * end[:, 0] / count)


def _log_b(t: Array, p: float) -> Array:
    """log B(pi tanh t), in a form that keeps its digits at both ends and as p nears 2."""
    alpha, u, gap = (p - 2) / (p - 1), pi * np.tanh(t), 2 * pi / (1 + np.exp(2 * t))
    sine = np.sin(np.minimum(u, gap))
    # log(sinc((1 - alpha) u) / sinc(u)), where `change` is the ratio of the sines, less one
    change = -2 * np.sin(alpha * u / 2) * np.cos(u - alpha * u / 2) / sine
    second = np.log1p(change) - np.log1p(-alpha)
    direct = (p - 2) * np.log(np.sin(alpha * u) / (alpha * sine)) + second
    series = 0.0
    for k, coefficient in reversed(list(enumerate(_LOG_SINC, 1))):
        own = (p - 2) * (1 - alpha ** (2 * k)) - np.expm1(2 * k * np.log1p(-alpha))
        series = (series + coefficient * own) * u * u
    return np.where(u < 0.3, series, direct)
