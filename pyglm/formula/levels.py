"""`addNA`, `lump` and `relevel`: the functions that add, pool and reorder a factor's levels."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from pyglm.arrays import Array
from pyglm.data.variables import NA_LEVEL, Factor, Level, Variable, label
from pyglm.errors import GLMError
from pyglm.formula.operators import as_factor

OTHER = "Other"
_ROUNDING = 1e-10  # by which a total weight may depend on the order of its rows

Totals = dict[Level, float]  # the weight of each level that occurs in the rows used, in order


class RowWeights(NamedTuple):
    """The rows that a fit uses (None for all), and their prior weights (None for ones)."""

    rows: Array | None = None
    weights: Array | None = None

    def sums(self, factor: Factor) -> Array:
        """Two rows: the count and the total weight of each level."""
        codes, k = factor.take(self.rows).codes.astype(np.intp) + 1, len(factor.levels) + 1
        return np.array([np.bincount(codes, w, k)[1:] for w in (None, self.weights)], float)


def add_na(x: Variable, ifany: bool = False) -> Factor:
    """Missing as the last level. A model drops unused levels, so `ifany` changes nothing."""
    factor = as_factor(x)
    return factor.with_level(NA_LEVEL, factor.codes < 0)


def relevel(x: Variable, ref: Level) -> Factor:
    factor = as_factor(x)
    if factor.first is not None:
        raise GLMError("To move several levels, give their order: factor(x, levels = c(...)).")
    return replace(factor, first=ref)


def lump(x: Variable, min: float) -> Factor:
    """The factor before it is pooled, which takes the weights of all the rows: see `learner`."""
    if isinstance(min, bool) or not (isinstance(min, int | float) and 0 < min < np.inf):
        raise GLMError(
            f"min={min!r} must be a positive number: the least total weight, or without weights "
            "the fewest rows, at which a level is kept."
        )
    return as_factor(x)


class Learner(NamedTuple):
    fit: Callable[[Totals], Any]  # gives the state, which is plain data
    apply: Callable[[Factor, Any], Factor]


def learner(function: str, arguments: list[Any], keywords: dict[str, Any]) -> Learner | None:
    """How a valid call learns from the weights of its levels; None if it needs no weights."""
    if function not in ("lump", "relevel"):
        return None
    option: Any = arguments[1] if len(arguments) > 1 else keywords.get("min", keywords.get("ref"))
    if function == "lump":
        return Learner(lambda totals: _kept(totals, option), _lumped)
    return Learner(_largest, _with_first) if option == "largest" else None


def _kept(totals: Totals, least: float) -> list[Level]:
    """The levels after pooling, with `OTHER` last if any row belongs to it."""
    kept = [x for x, total in totals.items() if total >= least * (1 - _ROUNDING) and x != OTHER]
    if totals and not kept:
        raise GLMError(
            f"No level has a total weight of {least:g}: the greatest is {max(totals.values()):g}. "
            "Lower min=."
        )
    return kept + [OTHER] * (len(kept) < len(totals))


def _lumped(factor: Factor, levels: list[Level]) -> Factor:
    """Where the fit pooled nothing it has no estimate for `OTHER`, and a new level stays new."""
    if OTHER not in levels:
        return factor
    known = replace(factor.recoded(levels), first=None)
    return known.with_level(OTHER, (known.codes < 0) & (factor.codes >= 0))


def _largest(totals: Totals) -> str:
    """The first level of most weight, unless one is named "largest". A number would be a place."""
    if "largest" in totals or not totals:
        return "largest"
    most = max(totals.values()) * (1 - _ROUNDING)
    return label(next((x for x, total in totals.items() if total >= most), "largest"))


def _with_first(factor: Factor, first: str) -> Factor:
    return replace(factor, first=first)
