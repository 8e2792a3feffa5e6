"""Numerical probes for the ranges that a user's family or link does not declare."""

from collections.abc import Callable
from math import inf

import numpy as np

from pyglm.arrays import Array
from pyglm.errors import GLMError

_MEANS = (-1e12, -1e6, -1e3, -10.0, -1.0, 0.0, 1e-6, 0.5, 1.0, 2.0, 10.0, 1e3, 1e6, 1e12)
_TAIL = np.array([0.0, 1.0, 5.0, 30.0, 100.0, 300.0, 700.0, inf])


@np.errstate(all="ignore")
def check_elementwise(owner: object, method: str) -> None:
    """Rows reach a family in blocks and samples, so it cannot hold a value for each."""
    try:
        size = np.size(getattr(owner, method)(np.array([0.5])))
    except GLMError:  # which is raised again when it is used
        return
    if size > 1:
        raise GLMError(
            f"{type(owner).__name__}.{method} holds a value for each of {size:,} rows, but is "
            "given only some of the rows at a time. Pass such values as offset= or weights=: for "
            "survival over an exposure, use binomial('cloglog') with offset='log(exposure)'."
        )


@np.errstate(all="ignore")
def valid_range(valid: Callable[[Array], bool]) -> tuple[float, float]:
    """The interval of valid means that lies nearest to 0.5."""
    flags = [valid(np.array([mu])) for mu in _MEANS]
    inside = [k for k, flag in enumerate(flags) if flag]
    if not inside:
        return -inf, inf
    start = min(inside, key=lambda k: abs(_MEANS[k] - 0.5))
    below = [k for k in range(start) if not flags[k]]
    above = [k for k in range(start, len(flags)) if not flags[k]]
    low = _bisect(valid, _MEANS[below[-1] + 1], _MEANS[below[-1]]) if below else -inf
    high = _bisect(valid, _MEANS[above[0] - 1], _MEANS[above[0]]) if above else inf
    return low, high


def _bisect(valid: Callable[[Array], bool], inside: float, outside: float) -> float:
    for _ in range(60):
        middle = (inside + outside) / 2
        inside, outside = (middle, outside) if valid(np.array([middle])) else (inside, middle)
    return round(outside, 12) + 0.0


@np.errstate(all="ignore")
def mean_limit(
    linkinv: Callable[[Array], Array], mu_eta: Callable[[Array], Array], sign: int
) -> tuple[float, float] | None:
    """The limit of the mean as eta goes to `sign` * infinity, and the furthest usable eta.

    That eta is finite where a formula such as exp(eta) / (1 + exp(eta)) gives NaN after the mean
    has converged. The result is None if the mean is not seen to have a limit.
    """
    eta = sign * _TAIL
    mu = linkinv(eta)
    usable = ~np.isnan(mu + mu_eta(eta))
    count = len(eta) if usable.all() else int(usable.argmin())
    changes = np.diff(mu[:count])
    if count < 2 or not np.isfinite(mu[0]) or ((changes > 0).any() and (changes < 0).any()):
        return None
    if count == len(eta) or abs(changes[-1]) < 1e-15:
        return round(float(mu[count - 1]), 12) + 0.0, float(eta[count - 1])
    return None if np.isnan(mu[-1]) else (float(mu[-1]), sign * inf)
