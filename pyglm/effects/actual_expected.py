"""Actual against expected, by the levels or bands of any columns."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from pyglm.arguments import one_or_more
from pyglm.arrays import Array, to_host
from pyglm.design.block import Block
from pyglm.effects.bands import (
    Bands,
    Bins,
    bands_by,
    crossed_bands,
)
from pyglm.effects.observed import observer, scored_sample
from pyglm.effects.sample import Given, Sample
from pyglm.errors import GLMError, suggestion
from pyglm.results.p_values import critical_value
from pyglm.results.results import Results


def actual_expected(
    fit: Results,
    by: Given | list[Given] | None = None,
    newdata: object = None,
    *,
    bins: Bins | Mapping[str, Bins] = 10,
    exposure: Given | None = None,
    offset: Given | None = None,
    weights: Given | None = None,
    y: Given | None = None,
    unseen: str = "error",
) -> pd.DataFrame:
    """The totals of the response and of the predictions, for each level or band of a column.

    The columns are `rows`, `exposure`, `actual`, `expected`, `actual_rate`, `expected_rate`,
    `ratio` (actual over expected) and `se`, the ratio's standard error if the predictions are true.

    Args:
        by: A column, in the model or not, an expression or an array; or a list of these, for a
            table by two or more. By default, all rows as one.
        newdata: Rows with their response, such as a holdout; by default the fit's own.
        bins: How many bands of equal exposure to cut a number with more values than this into;
            or the bands' edges, which may be dates; or a dict of either by the names in `by`.
        exposure: Each row's exposure, before its weight: by default exp(offset) under a log link,
            and otherwise 1.
        offset: The new rows' offset, as in `predict`.
        weights: The new rows' weights. Those that the fit had by name are re-evaluated.
        y: The new rows' response, if the formula does not give it.
        unseen: As in `predict`. `"nan"` leaves out, with a warning, rows with a new level.

    >>> fit = glm("Visits ~ Age + Gender", ads, poisson())
    >>> fit.actual_expected("Gender")["ratio"].round(6).to_dict()
    {'Female': 1.0, 'Male': 1.0}
    >>> list(fit.actual_expected(["Gender", "Age"], bins={"Age": [18, 40, 60]}).index)
    [('Female', '[18,40]'), ('Female', '(40,60]'), ('Male', '[18,40]'), ('Male', '(40,60]')]
    """
    sample = scored_sample(fit, newdata, exposure, offset, weights, y, unseen)
    if by is None:
        return totals(fit, sample, [Bands(lambda b: np.zeros(len(b.y), int), pd.Index(["all"]))])[0]
    return table_by(fit, sample, by, bins)


def variables_in(by: Any, sample: Sample) -> list[Any]:
    """A list as long as the data, unless it names columns, holds the values of one variable."""
    if not isinstance(by, list | tuple):
        return [by]
    named = all(isinstance(x, str) and x in sample.frame for x in by)
    return list(by) if named or len(by) != sample.frame.n else [by]


def table_by(
    fit: Results, sample: Sample, by: Given | list[Given], bins: Bins | Mapping[str, Bins]
) -> pd.DataFrame:
    variables = variables_in(by, sample) or [by]
    names = [x if isinstance(x, str) else getattr(x, "name", None) for x in variables]
    for key in (key for key in bins if key not in names) if isinstance(bins, Mapping) else ():
        raise GLMError(f"bins= names {key!r}, which by= does not. {suggestion(key, names)}")
    bands = []
    for i, (name, variable) in enumerate(zip(names, variables, strict=True)):
        own = bins.get(name or "", 10) if isinstance(bins, Mapping) else bins
        sample, found = bands_by(fit, sample, variable, own, f"by{i}")
        bands.append(found)
    return totals(fit, sample, [crossed_bands(bands)])[0]


def totals(fit: Results, sample: Sample, bands: list[Bands]) -> list[pd.DataFrame]:
    """The table of `actual_expected` for each of these, from one pass over the rows."""
    observe, readers = observer(fit, sample.design), [(own.read, len(own.names)) for own in bands]

    def sums(block: Block) -> tuple[Array, ...]:
        rows = observe(block)
        used = slice(None) if block.zero_weight is None else rows.weights > 0
        parts = [rows.exposure, rows.y[0], rows.mean[0], rows.variance[0]]
        parts += [to_host(block.values["other"])] if "other" in block.values else []
        parts = [None, *((rows.weights * part)[used] for part in parts)]
        codes = ((read(block)[used], count) for read, count in readers)
        return tuple(np.array([np.bincount(c, part, n) for part in parts], float) for c, n in codes)

    found = sample.design.rows.reduce(sums)
    return [_table(own.names, fit.dispersion, *x) for own, x in zip(bands, found, strict=True)]


@np.errstate(divide="ignore", invalid="ignore")
def _table(index: pd.Index, dispersion: float, rows: Array, *sums: Array) -> pd.DataFrame:
    exposure, actual, expected, variance, *other = (own[rows > 0] for own in sums)
    columns = {
        "rows": rows[rows > 0].astype(np.int64),
        "exposure": exposure,
        "actual": actual,
        "expected": expected,
        "actual_rate": actual / exposure,
        "expected_rate": expected / exposure,
        "ratio": actual / expected,
        "se": np.sqrt(dispersion * variance) / abs(expected),
    }
    for own in other:
        columns |= {"other": own, "other_rate": own / exposure, "other_ratio": actual / own}
    index = index[rows > 0]
    several = isinstance(index, pd.MultiIndex)
    return pd.DataFrame(columns, index.remove_unused_levels() if several else index.infer_objects())


def cell_names(index: pd.Index) -> list[str]:
    return [", ".join(map(str, one_or_more(cell))) for cell in index]


def pooled(table: pd.DataFrame, most: int) -> pd.DataFrame:
    """A table of `actual_expected` in so many rows: those of most exposure, and the rest as one."""
    if len(table) <= most:
        return table
    kept = table.exposure.rank(method="first", ascending=False).to_numpy() < most
    sums = table.iloc[:, :4].assign(
        variance=((table.se * table.expected) ** 2).where(table.expected != 0, 0)
    )
    index = pd.Index([*cell_names(table.index[kept]), "(the rest)"], name=table.index.name)
    return _table(index, 1.0, *np.vstack([sums[kept], sums[~kept].sum(skipna=False)]).T)


def error_bars(fit: Results, table: pd.DataFrame, level: float) -> Array:
    """The ends of a bar about each actual rate, which reaches a true expected rate that often."""
    width = critical_value(level, fit.df_wald) * (table.se * abs(table.expected_rate)).to_numpy()
    return np.clip(table.actual_rate.to_numpy() + np.outer([-1, 1], width), *fit.family.mu_range)
