"""The probability p = F(upper) - F(lower) of an interval, and the derivatives of log p.

Either end may be infinite. Nothing cancels in either tail of F.
"""

from math import inf
from typing import NamedTuple

import numpy as np

from pyglm.arrays import Array, namespace
from pyglm.families.link import Link
from pyglm.families.probability_links import Logit


class Interval(NamedTuple):
    log_p: Array  # NaN if lower > upper
    upper: Array  # f(upper) / p, which is d log p / d upper
    lower: Array  # f(lower) / p, which is -d log p / d lower
    # The information about (upper, lower) is diag(these two) + gap [[1, -1], [-1, 1]].
    upper_weight: Array = None
    lower_weight: Array = None
    gap: Array = None


@np.errstate(all="ignore")
def interval(link: Link, lower: Array, upper: Array, information: bool = False) -> Interval:
    if type(link) is Logit:  # which makes a fit to 300,000 rows 1.8 times as fast
        return _logistic(lower, upper, information)
    xp, no_lower, no_upper = namespace(upper), lower == -inf, upper == inf
    low, high = xp.where(xp.isinf(lower), 0.0, lower), xp.where(xp.isinf(upper), 0.0, upper)
    below, above = link.tails(low), link.tails(high)
    # p is the larger tail area times 1 - ratio, in the tail that the interval is nearer to.
    left = no_lower | (~no_upper & (low + high < 0))
    larger = xp.where(left, above.log_mu, below.log_complement)
    log_ratio = xp.where(left, below.log_mu, above.log_complement) - larger
    log_ratio = xp.where(no_lower | no_upper, -inf, log_ratio)
    ratio, rest = xp.exp(log_ratio), -xp.expm1(log_ratio)
    a = xp.where(no_upper, 0.0, xp.where(left, above.up, above.down * ratio) / rest)
    b = xp.where(no_lower, 0.0, xp.where(left, below.up * ratio, below.down) / rest)
    log_p = xp.where(no_lower & no_upper, 0.0, larger + xp.log(rest))
    log_p = xp.where((lower == inf) | (upper == -inf), -inf, log_p)
    if not information:
        return Interval(log_p, a, b)
    weights = a * (a - b - link.curvature(high)), b * (b - a + link.curvature(low))
    return Interval(log_p, a, b, *weights, a * b)


def _logistic(lower: Array, upper: Array, information: bool) -> Interval:
    """From p = F(upper) F(-lower) (1 - exp(lower - upper))."""
    xp = namespace(upper)
    high, low = xp.exp(-abs(upper)), xp.exp(-abs(lower))
    high_share, low_share = 1 / (1 + high), 1 / (1 + low)
    g = 1 / xp.expm1(upper - lower)
    log_p = xp.clip(upper, None, 0.0) - xp.clip(lower, 0.0, None)
    log_p -= xp.log1p(high + low + high * low + g * (1 + high) * (1 + low))
    log_p = xp.where((lower == inf) | (upper == -inf), -inf, log_p)
    a = xp.where(upper > 0, high, 1.0) * high_share + g
    b = xp.where(lower < 0, low, 1.0) * low_share + g
    if not information:
        return Interval(log_p, a, b)
    return Interval(log_p, a, b, high * high_share**2, low * low_share**2, g * (1 + g))


class CutSums(NamedTuple):
    """Each row's deviance, and the score and tridiagonal information of its cuts."""

    deviance: Array
    score: Array
    weight: Array = None  # the row sums of the information
    gap: Array = None  # minus the information between each cut and the next


@np.errstate(all="ignore")
def by_cut(link: Link, shares: Array, cuts: Array, information: bool) -> CutSums:
    """For a table of each class's share of each row's response."""
    xp, seen = namespace(cuts), shares > 0
    lower, upper = ends(cuts)
    found = interval(link, xp.where(seen, lower, -inf), xp.where(seen, upper, inf), information)
    deviance = -2 * (shares * found.log_p).sum(0)
    score = (shares * found.upper)[:-1] - (shares * found.lower)[1:]
    if not information:
        return CutSums(deviance, score)
    weight = (shares * found.upper_weight)[:-1] + (shares * found.lower_weight)[1:]
    return CutSums(deviance, score, weight, (shares * found.gap)[1:-1])


def ends(cuts: Array) -> tuple[Array, Array]:
    """The lower and the upper end of each class's interval."""
    xp = namespace(cuts)
    infinite = xp.full_like(cuts[:1], inf)
    padded = xp.concat([-infinite, cuts, infinite])
    return padded[:-1], padded[1:]
