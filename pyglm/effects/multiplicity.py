"""P values and critical values that allow for a family of comparisons."""

from functools import lru_cache
from math import inf, log, pi, sqrt

import numpy as np
from numpy.polynomial import chebyshev

from pyglm.arrays import Array
from pyglm.results.p_values import critical_value, two_sided_p

ADJUSTMENTS = ("tukey", "holm", "bonferroni", "sidak", "none")

_PANELS, _PANEL_WIDTH, _NODES = 56, 0.125, 14  # of the interpolant, in the range's square root
_BATCH = 2**17  # integrand values at a time


def adjusted(
    statistic: Array, df: Array | float, level: float, method: str
) -> tuple[Array, Array | float]:
    """The p values of one family of t statistics, and the critical value for its intervals.

    A statistic that is NaN is not counted. Holm's method has Bonferroni's intervals.
    """
    p, m = two_sided_p(statistic, df), int(np.count_nonzero(~np.isnan(statistic)))
    if method == "none" or m < 2:
        return p, critical_value(level, df)
    if method == "tukey":
        means = (1 + sqrt(1 + 8 * m)) / 2  # which have m pairs
        if np.ndim(df):  # each comparison has its own
            each = [
                _tukey(t[None], means, float(own), level)
                for t, own in zip(statistic, np.round(np.asarray(df), 6), strict=True)
            ]
            return np.array([p[0] for p, _ in each]), np.array([critical for _, critical in each])
        return _tukey(statistic, means, df, level)
    if method == "sidak":
        with np.errstate(divide="ignore"):
            return -np.expm1(m * np.log1p(-p)), critical_value(level ** (1 / m), df)
    if method == "holm":
        order = np.argsort(p)[:m]
        p[order] = np.maximum.accumulate(p[order] * np.arange(m, 0, -1))
    else:
        p *= m
    return np.minimum(p, 1), critical_value(1 - (1 - level) / m, df)


def _tukey(statistic: Array, means: float, df: float, level: float) -> tuple[Array, float]:
    if not df > 0:
        return statistic * np.nan, np.nan
    p = studentized_range_tail(sqrt(2) * abs(statistic), means, df)
    return p, studentized_range_quantile(level, means, df) / sqrt(2)


def studentized_range_tail(q: Array, means: float, df: float) -> Array:
    """P(R / s > q), for the range R of standard normals and an independent s^2 ~ chi^2(df) / df.

    This is the expectation of P(R > q s), by the trapezoidal rule in log s. The nodes are centred
    on the integrand's mode for two means, so that far tails keep their relative accuracy.
    """
    known = ~np.isnan(q)
    values = np.minimum(q[known], 1e100)
    if df == inf:
        found = np.exp(_log_range_tail(values, means))
    else:
        step = min(0.4 / sqrt(df), 0.04)
        nodes = step * np.arange(-int((50 / df + 8 / sqrt(df)) / step), int(8 / sqrt(df) / step))
        nodes = nodes[_log_density(nodes, df) > -50]

        def integral(q: Array) -> Array:
            log_s = nodes - np.log1p(q[:, None] ** 2 / (2 * df)) / 2
            log_tail = _log_range_tail(q[:, None] * np.exp(log_s), means)
            return np.exp(_log_density(log_s, df) + log_tail).sum(1)

        batches = np.array_split(values, len(values) * len(nodes) // _BATCH + 1)
        found = np.concatenate(list(map(integral, batches))) / np.exp(_log_density(nodes, df)).sum()
    tail = np.full(len(q), np.nan)
    tail[known] = np.minimum(found, 1)
    return tail


@lru_cache(64)
def studentized_range_quantile(level: float, means: float, df: float) -> float:
    """Found by subdividing the interval from the unadjusted quantile to Bonferroni's."""
    levels = (level, 1 - (1 - level) / (means * (means - 1) / 2))
    low, high = (sqrt(2) * critical_value(each, df) for each in levels)
    for _ in range(6):
        q = np.geomspace(low, high, 9)
        excess = log(1 - level) - np.log(studentized_range_tail(q, means, df))
        above = int(np.searchsorted(excess, 0).clip(1, 8))
        low, high = q[above - 1], q[above]
    return float(np.interp(0, excess, q))


def _log_density(log_s: Array, df: float) -> Array:
    """That of log s, up to a constant."""
    return df * (log_s - np.expm1(2 * log_s) / 2)


def _log_range_tail(w: Array, means: float) -> Array:
    """log P(R > w). Beyond the last panel the probability is below 1e-250, and is taken as 0."""
    position = np.sqrt(w) / _PANEL_WIDTH
    panel = np.minimum(position, _PANELS - 1).astype(np.intp)
    x = 2 * np.minimum(position - panel, 1) - 1
    values = chebyshev.chebval(x, _range_interpolant(means)[:, panel], tensor=False)
    return np.where(position > _PANELS, -inf, values)


@lru_cache(16)
def _range_interpolant(means: float) -> Array:
    """The Chebyshev coefficients of log P(R > w) in sqrt(w), with a column for each panel.

    With z the largest of k normals, P(R > w) is the integral of
    k phi(z) [Phi(z)^(k-1) - (Phi(z) - Phi(z - w))^(k-1)], taken by the trapezoidal rule.
    """
    from scipy.special import ndtr

    nodes, step = chebyshev.chebpts1(_NODES), 0.125
    w = (_PANEL_WIDTH * (np.arange(_PANELS) + (nodes[:, None] + 1) / 2))[..., None] ** 2
    z = w / 2 + np.arange(-7.5, 8.5, step)
    below = ndtr(z)
    with np.errstate(divide="ignore"):
        outside = -np.expm1((means - 1) * np.log1p(-np.minimum(ndtr(z - w) / below, 1)))
    integrand = np.exp(-(z**2) / 2) * below ** (means - 1) * outside
    tail = means * step / sqrt(2 * pi) * integrand.sum(-1)
    return np.linalg.solve(chebyshev.chebvander(nodes, _NODES - 1), np.log(tail))
