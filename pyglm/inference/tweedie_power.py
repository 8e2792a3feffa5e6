"""The Tweedie power that maximises the profile likelihood."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from math import exp, log, nan

import numpy as np
import pandas as pd

from pyglm.arrays import Array, to_host
from pyglm.design.block import Block
from pyglm.errors import GLMError, check_level, warn
from pyglm.families import tweedie
from pyglm.families.tweedie_density import log_saturated
from pyglm.results.p_values import critical_value
from pyglm.results.results import Results
from pyglm.results.rowwise import unit_weights
from pyglm.solving import solve

# Nearer to 1 the density has many modes, and the likelihood many local maxima.
_LEAST, _MOST_WITH_ZEROS, _MOST = 1.01, 1.99, 6.0
_PRECISION = 1e-5


@dataclass(frozen=True, repr=False)
class PowerProfile:
    """The maximum-likelihood Tweedie power.

    Attributes:
        power: The estimate.
        lower: The lower end of its profile interval; NaN if that is outside the bounds.
        upper: Likewise the upper end.
        dispersion: The maximum-likelihood dispersion at the estimate.
        loglik: The log-likelihood there.
        family: The family with the estimated power, to fit again with.
        profile: The `dispersion` and `loglik` at each power that was tried.

    >>> found = glm("I(Visits * Age) ~ Gender", ads, tweedie()).profile_power()
    >>> found.lower < found.power < found.upper
    True
    """

    power: float
    lower: float
    upper: float
    dispersion: float
    loglik: float
    family: tweedie
    profile: pd.DataFrame

    def __repr__(self) -> str:
        return (
            f"Tweedie power {self.power:.4f} (interval {self.lower:.4f} to {self.upper:.4f}), "
            f"dispersion {self.dispersion:.5g}, log-likelihood {self.loglik:.3f}"
        )


def profile_power(
    fit: Results, bounds: Sequence[float] | None = None, level: float = 0.95
) -> PowerProfile:
    """Estimate a Tweedie fit's variance power by maximum likelihood, as `tweedie.profile` does.

    The coefficients and the dispersion are estimated afresh at each power. A row of prior weight
    w has the dispersion over w.

    Args:
        bounds: The least and greatest power to try: by default 1.01, and 1.99 if the response has
            zeros or else 6.
        level: The interval's confidence level.

    >>> fit = glm("I(Visits * Age) ~ Gender", ads, tweedie())
    >>> 1 < fit.profile_power().power < 2
    True
    """
    from scipy.optimize import minimize_scalar

    check_level(level)
    profile = _Profile(fit)
    low, high = _bounds(bounds, profile.has_zeros)
    options = {"xatol": _PRECISION}
    power = float(minimize_scalar(lambda p: -profile(p), None, (low, high), options=options).x)
    if min(power - low, high - power) < 10 * _PRECISION:
        warn(
            f"The likelihood is still rising at the bound, a power of {power:.3g}. Widen bounds=; "
            "or near 1 use quasipoisson(), and near 2 gamma()."
        )
    drop = critical_value(level, np.inf)
    ends = [_interval_end(profile, power, bound, drop) for bound in (low, high)]
    table = pd.DataFrame.from_dict(profile.tried, "index", columns=["dispersion", "loglik"])
    family, table = tweedie(power, fit.family.link), table.sort_index().rename_axis("power")
    return PowerProfile(power, ends[0], ends[1], *profile.tried[power], family, table)


def _bounds(bounds: Sequence[float] | None, has_zeros: bool) -> tuple[float, float]:
    if bounds is None:
        return _LEAST, _MOST_WITH_ZEROS if has_zeros else _MOST
    ends, limit = np.asarray(bounds), 2 if has_zeros else 50
    if not (ends.shape == (2,) and ends.dtype.kind in "fiu" and 1 < ends[0] < ends[1] < limit):
        raise GLMError(
            f"bounds={bounds!r} must be two rising powers between 1 and {limit}"
            + ", as the response has zeros" * has_zeros
            + ", such as (1.1, 1.9)."
        )
    return float(ends[0]), float(ends[1])


class _Profile:
    """The function from a power to the greatest log-likelihood that it allows."""

    def __init__(self, fit: Results) -> None:
        if not (
            isinstance(fit.family, tweedie) and fit.family.var_power and fit.call.penalty is None
        ):
            raise GLMError(
                f"profile_power() needs an unpenalised Tweedie fit, not {fit.call}. "
                "Fit with tweedie(1.5) first."
            )
        if not (fit.df_residual > 0 and fit.deviance > 0):
            raise GLMError(
                "The fit is exact, so no power fits better than another. Use fewer terms."
            )
        self.fit, self.design, self.coef = fit, fit.training.design, fit.solution.coef
        self.has_zeros = bool(self.design.rows.reduce(lambda b: b.total(1.0 * (b.y == 0))))
        self.tried: dict[float, tuple[float, float]] = {}
        self.ratio = 1.0  # of the best dispersion to the mean deviance, which changes slowly

    def __call__(self, power: float) -> float:
        if power not in self.tried:
            self.tried[float(power)] = self._at(power + 1e-9 * (power == 2))
        return self.tried[power][1]

    def _at(self, power: float) -> tuple[float, float]:
        fit, rows, totals = self.fit, self.design.rows, self.fit.solution.totals
        call = replace(fit.call, family=tweedie(power, fit.family.link), start=None)
        warm = None if fit.solution.directions else self.coef
        solution = solve(call, fit.layout, fit.training, warm)
        self.coef, deviance = solution.coef, solution.deviance

        def loglik(x: float) -> float:
            return rows.reduce(partial(_saturated, exp(x), power)) - deviance / (2 * exp(x))

        mean = deviance / totals.nobs
        x, best = _maximum(loglik, log(mean * self.ratio))
        self.ratio = exp(x) / mean
        return exp(x), best


def _saturated(dispersion: float, power: float, block: Block) -> float:
    y, wt, freq = to_host(block.y), to_host(unit_weights(block)), block.values.get("freq")
    used = np.flatnonzero((y > 0) & (wt > 0))
    terms: Array = log_saturated(y[used], dispersion / wt[used], power)
    return float(terms.sum() if freq is None else terms @ to_host(freq)[used])


def _maximum(function: Callable[[float], float], start: float) -> tuple[float, float]:
    from scipy.optimize import minimize_scalar

    # Brent's tolerance is relative, so the search runs in a variable that is near 1.
    found = minimize_scalar(lambda t: -function(start + t - 1), (1.0, 1.02), tol=1e-6)
    return start + found.x - 1, -float(found.fun)


def _interval_end(profile: _Profile, power: float, bound: float, drop: float) -> float:
    """Where the root of twice the fall in log-likelihood, which is nearly linear, is `drop`."""
    from scipy.optimize import brentq

    top = profile(power)

    @cache
    def excess(p: float) -> float:
        return float(np.sqrt(2 * max(top - profile(p), 0.0))) - drop

    beyond = [p for p in profile.tried if (p - power) * (bound - power) > 0 and excess(p) > 0]
    far = min(beyond, key=lambda p: abs(p - power), default=bound)
    return float(brentq(excess, power, far, xtol=_PRECISION)) if excess(far) > 0 else nan
