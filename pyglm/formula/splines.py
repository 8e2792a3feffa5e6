"""Spline bases: R's `bs` and `ns`, and patsy's `cr` and `cc`."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from pyglm.arrays import Array
from pyglm.data.variables import Multi
from pyglm.errors import GLMError
from pyglm.formula.column_statistics import ColumnStatistics

_MOST_COLUMNS = 1_000


def numbered(values: Array) -> Multi:
    return Multi(values, tuple(str(j + 1) for j in range(values.shape[1])))


def fit_bs(
    x: ColumnStatistics,
    df: int | None = None,
    knots: Sequence[float] | None = None,
    degree: int = 3,
    intercept: bool = False,
    Boundary_knots: Sequence[float] | None = None,
    include_intercept: bool = False,
    lower_bound: float | None = None,
    upper_bound: float | None = None,
) -> dict[str, Any]:
    """The knots of a B-spline basis. The last three arguments are patsy's spellings."""
    if degree not in range(21):
        raise GLMError(f"degree={degree} must be a whole number from 0 to 20.")
    intercept = bool(intercept or include_intercept)
    ends = _ends(x, *(sorted(Boundary_knots) if Boundary_knots else (lower_bound, upper_bound)))
    inner = _inner_knots(x, df, knots, int(degree) + intercept, ends)
    if not (inner or degree or intercept):
        raise GLMError("With degree=0, give df= or knots=.")
    return {"ends": ends, "inner": inner, "degree": int(degree), "intercept": intercept}


def fit_ns(
    x: ColumnStatistics,
    df: int | None = None,
    knots: Sequence[float] | None = None,
    intercept: bool = False,
    Boundary_knots: Sequence[float] | None = None,
) -> dict[str, Any]:
    ends = _ends(x, *sorted(Boundary_knots or ()))
    inner = _inner_knots(x, df, knots, 1 + intercept, ends)
    return {"ends": ends, "inner": inner, "intercept": bool(intercept)}


def _ends(x: ColumnStatistics, low: float | None = None, high: float | None = None) -> list[float]:
    """The boundary knots: by default, the range of x."""
    least, greatest = x.range()
    ends = [least if low is None else float(low), greatest if high is None else float(high)]
    if not ends[0] < ends[1]:
        raise GLMError("A spline needs a column with at least two distinct values.")
    return ends


def _knot_probabilities(df: int | None, fewest: int) -> list[float]:
    """The equally spaced probabilities whose quantiles, as inner knots, give `df` columns."""
    df = fewest if df is None else int(df)
    if not fewest <= df <= _MOST_COLUMNS:
        raise GLMError(f"df={df} must be from {fewest} to {_MOST_COLUMNS:,}.")
    return [j * (1 / (df - fewest + 1)) for j in range(1, df - fewest + 1)]


def _inner_knots(
    x: ColumnStatistics,
    df: int | None,
    knots: Sequence[float] | None,
    fewest: int,
    ends: list[float],
) -> list[float]:
    if knots is not None:
        inner = np.sort(np.atleast_1d(np.asarray(knots, np.float64)))
        if ((inner < ends[0]) | (inner > ends[1])).any():
            raise GLMError(f"The knots {inner.tolist()} must lie within the boundary, {ends}.")
        return list(inner.tolist())
    inner = np.array(x.quantiles(_knot_probabilities(df, fewest), ends))
    # Tied values can put a knot on the boundary. R moves it an eighth of the way to the next.
    for end in ends:
        others = inner[inner != end]
        if (inner == end).any():
            if not len(others):
                raise GLMError(f"Most values equal {end:g}, and so do the knots. Give knots=.")
            inner[inner == end] = end + (others[abs(others - end).argmin()] - end) / 8
    return list(inner.tolist())


def _b_splines(ends: list[float], inner: list[float], degree: int, intercept: bool) -> Any:
    from scipy.interpolate import BSpline

    knots = np.array([ends[0]] * (degree + 1) + inner + [ends[1]] * (degree + 1))
    return BSpline(knots, np.eye(len(knots) - degree - 1)[:, 1 - intercept :], degree)


def bs(x: Array, ends: list[float], inner: list[float], degree: int, intercept: bool) -> Multi:
    return numbered(_b_splines(ends, inner, degree, intercept)(x))


def ns(x: Array, ends: list[float], inner: list[float], intercept: bool) -> Multi:
    """Natural cubic splines: zero second derivative at the boundary, and linear beyond it."""
    spline = _b_splines(ends, inner, 3, intercept)
    null_space = np.linalg.qr(spline(ends, nu=2).T, mode="complete").Q[:, 2:]
    natural = type(spline)(spline.t, spline.c @ null_space, 3)
    inside = np.clip(x, ends[0], ends[1])
    values, beyond = natural(inside), np.flatnonzero(x != inside)
    values[beyond] += natural(inside[beyond], nu=1) * (x - inside)[beyond, None]
    return numbered(values)


def fit_cubic(
    kind: str,
    x: ColumnStatistics,
    df: int | None = None,
    knots: Sequence[float] | None = None,
    lower_bound: float | None = None,
    upper_bound: float | None = None,
    constraints: Any = None,
) -> dict[str, Any]:
    """The knots of a cubic regression spline, natural (cr) or cyclic (cc), as in patsy."""
    ends, centred = _ends(x, lower_bound, upper_bound), constraints == "center"
    if knots is None:
        if df is None:
            raise GLMError(f"{kind}() needs df= or knots=.")
        knots = x.quantiles(
            _knot_probabilities(df, (kind == "cr") + 1 - centred), ends, distinct=True
        )
    state = {"kind": kind, "ends": ends, "inner": [float(knot) for knot in knots]}
    if centred:
        constraints = (x.sum(lambda x: cubic(x, **state).values.sum(0)) / x.count()).tolist()  # type: ignore[arg-type]
    return {**state, "constraints": constraints}


def cubic(
    x: Array, kind: str, ends: list[float], inner: list[float], constraints: Array = None
) -> Multi:
    import patsy

    known = np.isfinite(x)
    basis = {"cr": patsy.cr, "cc": patsy.cc}[kind](
        np.where(known, x, ends[0]),
        knots=inner,
        lower_bound=ends[0],
        upper_bound=ends[1],
        constraints=None if constraints is None else np.atleast_2d(constraints),
    )
    return numbered(np.where(known[:, None], basis, np.nan))
