"""Stateful transforms: fitted to a whole column, then applied to any rows.

The fitted state is plain data, so that it serves prediction, pickling and saving alike.
"""

import itertools
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from pyglm.arrays import Array
from pyglm.data.variables import Factor, Multi, Variable
from pyglm.errors import GLMError
from pyglm.formula import splines
from pyglm.formula.column_statistics import ColumnStatistics

State = dict[str, Any]


class Transform(NamedTuple):
    fit: Callable[..., State]  # takes the column's statistics and the call's other arguments
    apply: Callable[..., Any]  # takes some rows, and the state as keywords


def _fit_scale(
    x: ColumnStatistics, center: float = True, scale: float = True, ddof: int = 1
) -> State:
    centre = (x.mean() if center else 0.0) if isinstance(center, bool) else float(center)
    spread = (x.rms(centre, ddof) if scale else 1.0) if isinstance(scale, bool) else float(scale)
    if spread == 0:
        raise GLMError("The column is constant, so it cannot be scaled. Leave it out.")
    return {"centre": centre, "spread": spread}


def _fit_standardize(
    x: ColumnStatistics, center: bool = True, rescale: bool = True, ddof: int = 0
) -> State:
    """patsy's, which divides by n and measures the spread about the mean in any case."""
    return _fit_scale(x, center, x.rms(x.mean(), ddof) if rescale else False)


def _scale(x: Array, centre: float, spread: float) -> Array:
    return (x - centre) / spread


def _fit_poly(x: ColumnStatistics, degree: int = 1, raw: bool = False) -> State:
    """The three-term recurrence of the polynomials that are orthonormal on these values.

    With z = x - centre, norm[k + 1] p[k + 1] = (z - alpha[k]) p[k] - norm[k] p[k - 1], where
    alpha[k] = sum(z p[k]^2). This is the Stieltjes procedure.
    """
    if not isinstance(degree, int | float) or degree != int(degree) or not 1 <= degree <= 50:
        raise GLMError("poly() takes one column and a whole degree from 1 to 50.")
    if raw:
        return {"degree": int(degree)}
    centre = x.mean()
    state: State = {"degree": 0, "centre": centre, "alpha": [], "norm": [x.count() ** 0.5]}
    alpha, size = 0.0, x.rms(centre)
    for _ in range(int(degree)):
        state["degree"] += 1
        state["alpha"].append(alpha)
        square, moment = x.sum(partial(_last_moments, {**state, "norm": [*state["norm"], 1.0]}))
        if not square**0.5 > 1e-9 * size:
            raise GLMError(f"A degree of {degree} needs more than {degree} distinct values.")
        state["norm"].append(float(square**0.5))
        alpha = float(moment / square)
    return state


def _last_moments(state: State, x: Array) -> Array:
    squares = _poly(x, **state).values[:, -1] ** 2
    return np.array([squares.sum(), squares @ (x - state["centre"])])


def _poly(
    x: Array,
    degree: int,
    centre: float = 0,
    alpha: Sequence[float] = (),
    norm: Sequence[float] = (),
) -> Multi:
    out, x = np.empty((degree, len(x))), x - centre
    previous, current = 0.0, (1 / norm[0] if norm else 1.0)
    for k in range(degree):
        out[k] = (
            ((x - alpha[k]) * current - norm[k] * previous) / norm[k + 1] if norm else x * current
        )
        previous, current = current, out[k]
    return splines.numbered(out.T)


def _fit_cut(
    x: ColumnStatistics,
    breaks: Any,
    labels: Any = None,
    include_lowest: bool = False,
    right: bool = True,
    dig_lab: int = 3,
    ordered_result: bool = False,
) -> State:
    ends = sorted(map(float, breaks)) if np.ndim(breaks) else _even_breaks(x, int(breaks))
    if len(ends) < 2 or len(set(ends)) < len(ends):
        raise GLMError(f"The breaks {ends} must be two or more distinct numbers.")
    if labels is None:
        labels = _interval_labels(ends, include_lowest, right, dig_lab)
    elif labels is not False and len(labels) != len(ends) - 1:
        raise GLMError(f"{len(ends) - 1} intervals need as many labels, not {len(labels)}.")
    options = {"closed": include_lowest, "right": right, "ordered": ordered_result}
    return {"ends": ends, "labels": labels and list(labels), **options}


def _even_breaks(x: ColumnStatistics, count: int) -> list[float]:
    if not 2 <= count <= 100_000:
        raise GLMError(f"The number of intervals must be from 2 to 100,000, not {count}.")
    low, high = x.range()
    margin = (high - low) / 1000
    return [low - margin, *np.linspace(low, high, count + 1)[1:-1].tolist(), high + margin]


def _interval_labels(ends: list[float], closed: bool, right: bool, digits: int) -> list[str]:
    for shown in range(digits, max(18, digits + 1)):
        words = [f"{end + 0.0:.{shown}g}".replace("inf", "Inf") for end in ends]
        if len(set(words)) == len(words):
            break
    if words[0] == "-Inf":  # R pads the one to the width of the other
        words[-1] = words[-1].replace("Inf", " Inf")
    pairs = itertools.pairwise(words)
    labels = [f"({a},{b}]" if right else f"[{a},{b})" for a, b in pairs]
    if closed:
        labels[0 if right else -1] = f"[{labels[0 if right else -1][1:-1]}]"
    return labels


def _cut(
    x: Array, ends: list[float], labels: Any, closed: bool, right: bool, ordered: bool
) -> Variable:
    codes: Array = np.searchsorted(ends, x, side="left" if right else "right") - 1
    if closed:
        codes[x == ends[0 if right else -1]] = 0 if right else len(ends) - 2
    codes[codes >= len(ends) - 1] = -1
    if labels is False:
        return np.where(codes < 0, np.nan, codes + 1.0)
    bands = Factor(codes, tuple(labels), "poly" if ordered else None)
    return bands.recoded(list(dict.fromkeys(labels)))  # bands with the same label are one level


def _summary(statistic: Callable[..., Any]) -> Transform:
    """A statistic such as mean(x), which new data must not recompute. It skips missing values."""
    return Transform(
        lambda x, *a, na_rm=True, **k: {"value": statistic(x, *a, **k)}, lambda x, value: value
    )


def _quantile(x: ColumnStatistics, probs: Any = (0, 0.25, 0.5, 0.75, 1)) -> float | list[float]:
    return x.quantiles(list(probs)) if np.ndim(probs) else x.quantiles([probs])[0]


_SUMMARIES: dict[str, Callable[..., Any]] = {
    "mean": lambda x: x.mean(),
    "median": lambda x: _quantile(x, 0.5),
    "min": lambda x: x.range()[0],
    "max": lambda x: x.range()[1],
    "sum": lambda x: float(x.sum(np.sum)),
    "quantile": _quantile,
}

TRANSFORMS: dict[str, Transform] = {
    **{prefix + name: _summary(f) for name, f in _SUMMARIES.items() for prefix in ("", "np.")},
    "sd": _summary(lambda x: x.rms(x.mean())),
    "np.std": _summary(lambda x, ddof=0: x.rms(x.mean(), ddof)),
    "scale": Transform(_fit_scale, _scale),
    "center": Transform(partial(_fit_scale, scale=False), _scale),
    "standardize": Transform(_fit_standardize, _scale),
    "poly": Transform(_fit_poly, _poly),
    "cut": Transform(_fit_cut, _cut),
    "bs": Transform(splines.fit_bs, splines.bs),
    "ns": Transform(splines.fit_ns, splines.ns),
    "cr": Transform(partial(splines.fit_cubic, "cr"), splines.cubic),
    "cc": Transform(partial(splines.fit_cubic, "cc"), splines.cubic),
}
