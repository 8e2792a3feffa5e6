"""Rows in bands: by the levels of a column, between given edges, or by equal exposure."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise
from math import inf, prod
from numbers import Number
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from pyglm.arguments import check_count
from pyglm.arrays import Array, to_host
from pyglm.data.variables import Level, label
from pyglm.design.block import Block
from pyglm.design.rows import Rows
from pyglm.effects.groups import MISSING, grouping_variable
from pyglm.effects.observed import exposure_of
from pyglm.effects.sample import Given, Sample
from pyglm.errors import GLMError
from pyglm.families import Family
from pyglm.formula import operators
from pyglm.formula.tokens import quoted
from pyglm.model_frame.recover import Reader
from pyglm.results.results import Results

Bins: TypeAlias = int | Sequence[float]  # how many bands of equal exposure, or their edges
Spell: TypeAlias = Callable[[float], str]  # how to write an edge

_SORTED_ROWS = 2_000_000  # past this, the bins' edges come from a sample
_MOST_CELLS = 1_000_000
_COMPARED_EDGES = 50  # up to which comparisons beat a binary search: 6x for 10 edges


class Bands(NamedTuple):
    read: Reader  # each row's position in the index
    names: pd.Index


def bands_by(
    fit: Results, sample: Sample, by: Given, bins: Bins, key: str = "by"
) -> tuple[Sample, Bands]:
    """The levels or bands of a variable, which the sample's blocks then hold as `key`."""
    name, spell = by if isinstance(by, str) else getattr(by, "name", None), None
    if isinstance(by, str) and np.ndim(bins) and holds_dates_in(fit, sample, by):
        by, bins, spell = f"as.numeric({quoted(by)})", _in_days(bins), date_name
    sample, read, levels = grouping_variable(fit.model, sample, by, key)
    if levels is not None and not isinstance(bins, Number):
        raise GLMError(f"{name or 'by='!r} holds labels, and the edges in bins= are for a number.")
    if levels is not None:
        return sample, Bands(read, pd.Index([*levels, MISSING], name=name, dtype=object))
    return sample, number_bands(fit.family, sample.design.rows, read, bins, name, spell)


def holds_dates_in(fit: Results, sample: Sample, column: str) -> bool:
    return column in sample.frame and sample.examples([column], fit.model).whole.holds_dates(column)


def _in_days(edges: Any) -> Any:
    return [operators.date_in_days(edge) for edge in edges]


def number_bands(
    family: Family,
    rows: Rows,
    read: Reader,
    bins: Bins,
    name: str | None,
    spell: Spell | None = None,
) -> Bands:
    """The last is for missing values."""
    if np.ndim(bins):
        cuts, names = _between(bins, spell or number_name)
    else:
        ranges = equal_exposure(family, rows, read, bins)
        cuts, names = cuts_between(ranges), _range_names(ranges)
    index = pd.Index([*names, MISSING], name=name, dtype=object)
    return Bands(lambda block: band_numbers(cuts, read(block)), index)


def band_numbers(cuts: Array, x: Array) -> Array:
    """How many of the ascending cuts lie below each value; one more than all for NaN."""
    if len(cuts) > _COMPARED_EDGES:
        return np.searchsorted(np.append(cuts, inf), x)
    reached = (x <= np.append(cuts, inf)[:, None]).sum(0, np.uint8)
    return len(cuts) + 1 - reached.astype(np.intp)


def number_name(x: float) -> str:
    return f"{x + 0.0:.15g}".replace("inf", "Inf")


def date_name(days: float) -> str:
    """Of days since 1970, which is how a model reads dates."""
    if not abs(days) < 1e6:
        return number_name(days)
    return str(np.datetime64(round(days * 86_400), "s")).removesuffix("T00:00:00")


def interval(low: float, high: float, has_low: bool, has_high: bool, name: Spell) -> str:
    """As R's `cut` names it, but with all the digits."""
    return f"{'(['[has_low and low > -inf]}{name(low)},{name(high)}{')]'[has_high and high < inf]}"


def _between(given: Bins, spell: Spell) -> tuple[Array, list[Level]]:
    """As `cut(include.lowest = TRUE)`, with one more band at each end for what lies outside."""
    edges = np.asarray(given)
    if edges.dtype.kind not in "iuf" or edges.ndim != 1 or not (edges[1:] > edges[:-1]).all():
        raise GLMError(f"bins={given!r:.80} must be a count, or edges that rise, as [18, 25, 65].")
    ends = [-inf, *edges[np.isfinite(edges)].tolist(), inf]
    cuts, lowest = np.array(ends[1:-1], float), len(ends) > 3 and bool(edges[0] > -inf)
    cuts[:lowest] = np.nextafter(cuts[:lowest], -inf)
    return cuts, [
        interval(low, high, lowest and i == 1, not (lowest and i == 0), spell)
        for i, (low, high) in enumerate(pairwise(ends))
    ]


def equal_exposure(family: Family, rows: Rows, read: Reader, bins: Bins) -> Array:
    """The least and the greatest value in each band. Equal values stay together."""
    check_count("bins", bins)

    def pairs(block: Block) -> Array:
        weights = to_host(block.weights)
        x = np.where(weights > 0, read(block), np.nan)
        return np.column_stack([x, weights * exposure_of(family, block)])

    x, size = at_most(rows, _SORTED_ROWS).column(pairs).T
    order = np.argsort(x)[: np.count_nonzero(~np.isnan(x))]
    return sorted_ranges(x[order], size[order], bins)


def sorted_ranges(x: Array, exposure: Array, bins: Any) -> Array:
    """`equal_exposure`, of values in ascending order."""
    cumulative = np.cumsum(exposure)
    if not len(x) or not cumulative[-1] > 0:
        raise GLMError("No rows are left to put in bins: each is missing or has no exposure.")
    # The last row of each set of values that are equal but for rounding.
    lasts = np.flatnonzero(np.append(x[1:] > x[:-1] + 1e-12 * abs(x[:-1]), True))
    if len(lasts) > bins:
        middles = (cumulative[lasts] + np.append(0, cumulative[lasts[:-1]])) / 2
        firsts = np.searchsorted(middles * bins, np.arange(1, bins) * cumulative[-1])
        lasts = lasts[np.unique([*firsts[firsts > 0], len(lasts)]) - 1]
    return np.column_stack([x[np.append(0, lasts[:-1] + 1)], x[lasts]])


def cuts_between(ranges: Array) -> Array:
    return np.minimum(ranges[:-1, 1] / 2 + ranges[1:, 0] / 2, np.finfo(float).max)


def at_most(rows: Rows, count: int) -> Rows:
    """The rows, or a sample of them."""
    return rows if rows.n <= count else rows.sample(min(count, rows.largest_sample // rows.work))


def _range_names(ranges: Array) -> list[Level]:
    if (ranges[:, 0] == ranges[:, 1]).all():
        return list(pd.to_numeric(ranges[:, 0], downcast="integer").tolist())
    for digits in range(4, 18):
        shown = [[label(float(f"{x:.{digits}g}")) for x in pair] for pair in ranges]
        if len({low for low, _ in shown}) == len(ranges):
            break
    return [low if low == high else f"{low} to {high}" for low, high in shown]


def crossed_bands(bands: list[Bands]) -> Bands:
    """A band for each combination, with the first variable varying slowest."""
    if len(bands) == 1:
        return bands[0]
    shape = [len(own.names) for own in bands]
    if prod(shape) > _MOST_CELLS:
        raise GLMError(f"by= makes {prod(shape):,} cells, and {_MOST_CELLS:,} are the most.")
    codes = np.indices(shape).reshape(len(shape), -1)
    index = pd.MultiIndex(
        [own.names for own in bands],
        codes,
        names=[b.names.name for b in bands],
        verify_integrity=False,
    )
    return Bands(partial(_cells, [own.read for own in bands], shape), index)


def _cells(readers: list[Reader], shape: list[int], block: Block) -> Array:
    return np.ravel_multi_index([read(block) for read in readers], shape)
