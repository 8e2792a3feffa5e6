"""The `bounds=` argument, as the user specifies it."""

from collections.abc import Mapping, Sequence
from math import inf, isnan
from numbers import Real
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from pyglm.errors import GLMError

Interval: TypeAlias = tuple[float | None, float | None]  # None for an end that is open
BoundsLike: TypeAlias = Mapping[str, Interval] | Interval | Sequence[Interval] | None
PlainBounds: TypeAlias = dict[str, Interval] | Interval | list[Interval] | None

_LISTS = list | tuple | np.ndarray


def plain_bounds(bounds: Any) -> PlainBounds:
    """A checked copy: a dict by name, one tuple for every slope, or a list by column."""
    if bounds is None:
        return None
    if isinstance(bounds, Mapping | pd.Series):
        return {str(name): _interval(ends, repr(name)) for name, ends in bounds.items()} or None
    if not isinstance(bounds, _LISTS):
        raise GLMError(f"bounds={bounds!r} must be pairs by name, such as {{'Age': (0, None)}}.")
    if any(isinstance(ends, _LISTS) for ends in bounds):
        return [_interval(ends, f"column {j}") for j, ends in enumerate(bounds, 1)]
    return _interval(bounds, "the slopes")


def _interval(ends: Any, name: str) -> Interval:
    pair = isinstance(ends, _LISTS) and len(ends) == 2
    if not (pair and all(x is None or (isinstance(x, Real) and not isnan(x)) for x in ends)):
        raise GLMError(
            f"The bounds of {name} must be a pair (lower, upper) of numbers, with None for no "
            f"limit, not {ends!r}. Equal ends fix a coefficient."
        )
    lower, upper = numbers(ends)
    if lower > upper or lower == inf or upper == -inf:
        raise GLMError(
            f"The bounds of {name} contradict each other: no number is at least {lower:g} and at "
            f"most {upper:g}. The order is (lower, upper)."
        )
    return None if lower == -inf else lower, None if upper == inf else upper


def numbers(ends: Interval) -> tuple[float, float]:
    lower, upper = ends
    return -inf if lower is None else float(lower), inf if upper is None else float(upper)


def intervals(bounds: PlainBounds) -> list[Interval]:
    if isinstance(bounds, dict):
        return list(bounds.values())
    return [bounds] if isinstance(bounds, tuple) else bounds or []
