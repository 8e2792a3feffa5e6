"""Actual against expected: by any column, or by the prediction itself (lift)."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from pyglm.arguments import check_count
from pyglm.arrays import Array, to_host
from pyglm.data.variables import Level, label
from pyglm.design.block import Block
from pyglm.effects.groups import MISSING, grouping_variable
from pyglm.effects.metrics import observer
from pyglm.effects.sample import Given, Sample
from pyglm.effects.which_rows import observed_sample
from pyglm.errors import GLMError
from pyglm.model_frame.recover import Reader
from pyglm.results.results import Results

_SORTED_ROWS = 2_000_000  # past this, the bins' edges come from a sample
_SUMS = ["rows", "exposure", "actual", "expected"]

MeanAndExposure = Callable[[Block], tuple[Array, Array]]


def lift(
    fit: Results,
    newdata: object = None,
    *,
    bins: int = 10,
    exposure: Given | None = None,
    offset: Given | None = None,
    weights: Given | None = None,
    y: Given | None = None,
    unseen: str = "error",
) -> pd.DataFrame:
    """Actual against expected in bins of equal exposure, from the lowest predicted rate up.

    The columns are those of `actual_expected`, and `lift`: the bin's actual rate over that of all
    the rows. Equal predictions stay together, so there may be fewer bins than were asked for.

    >>> table = glm("Purchased ~ Age", ads, binomial()).lift(bins=4)
    >>> len(table), int(table["rows"].sum())
    (4, 400)
    """
    sample, predicted = _predicted(fit, newdata, exposure, offset, weights, y, unseen)

    def rate(block: Block) -> Array:
        mu, size = predicted(block)
        return np.where(size > 0, mu / size, 0.0)

    group, ranges = _binned(sample, rate, predicted, bins)
    table = _totals(fit, sample, predicted, group, pd.RangeIndex(len(ranges)))
    table.index = pd.RangeIndex(1, len(table) + 1, name="bin")
    return table.assign(lift=table.actual_rate * table.exposure.sum() / table.actual.sum())


def actual_expected(
    fit: Results,
    by: Given | None = None,
    newdata: object = None,
    *,
    bins: int = 10,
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
        by: A column, in the model or not, an expression or an array. By default, all rows as one.
        newdata: Rows with their response, such as a holdout; by default the fit's own.
        bins: How many bands of equal exposure to cut a number with more values than this into.
        exposure: Each row's exposure, before its weight: by default exp(offset) under a log link,
            and otherwise 1.
        offset: The new rows' offset, as in `predict`.
        weights: The new rows' weights. Those that the fit had by name are re-evaluated.
        y: The new rows' response, if the formula does not give it.
        unseen: As in `predict`. `"nan"` leaves out, with a warning, rows with a new level.

    >>> fit = glm("Visits ~ Age + Gender", ads, poisson())
    >>> fit.actual_expected("Gender")["ratio"].round(6).to_dict()
    {'Female': 1.0, 'Male': 1.0}
    """
    sample, predicted = _predicted(fit, newdata, exposure, offset, weights, y, unseen)
    if by is None:
        return _totals(fit, sample, predicted, lambda b: np.zeros(len(b.y), int), pd.Index(["all"]))
    sample, read, levels = grouping_variable(fit.model, sample, by)
    if levels is None:
        read, ranges = _binned(sample, read, predicted, bins)
        levels = _band_names(ranges)
    name = by if isinstance(by, str) else getattr(by, "name", None)
    index = pd.Index([*levels, MISSING], name=name, dtype=object)
    table = _totals(fit, sample, predicted, read, index)
    return table.set_axis(table.index.infer_objects())


def _predicted(
    fit: Results,
    newdata: object,
    exposure: Given | None,
    offset: Given | None,
    weights: Given | None,
    y: Given | None,
    unseen: str,
) -> tuple[Sample, MeanAndExposure]:
    sample = observed_sample(fit, newdata, offset, weights, y, unseen)
    if exposure is not None:
        sample = sample.with_amounts("exposure", "exposure", exposure)
    observe, link = observer(fit, sample.design), fit.family.link

    def predicted(block: Block) -> tuple[Array, Array]:
        mu, size = observe(block).mean[0], block.values.get("exposure")
        if size is None and link.exponent == 0 and "offset" in block.values:
            size = np.exp(to_host(block.values["offset"]))
        return mu, np.ones(len(mu)) if size is None else to_host(size)

    return sample, predicted


def _binned(
    sample: Sample, read: Reader, predicted: MeanAndExposure, bins: int
) -> tuple[Reader, Array]:
    """Each row's bin, or one past the last if it is NaN; and each bin's range."""
    check_count("bins", bins)

    def pairs(block: Block) -> Array:
        x, weights = read(block), to_host(block.weights)
        return np.column_stack([np.where(weights > 0, x, np.nan), weights * predicted(block)[1]])

    rows = sample.design.rows
    if rows.n > _SORTED_ROWS:
        rows = rows.sample(min(_SORTED_ROWS, rows.largest_sample // rows.work))
    x, size = rows.column(pairs).T
    order = np.argsort(x)[: np.count_nonzero(~np.isnan(x))]
    x, cumulative = x[order], np.cumsum(size[order])
    if not len(x) or not cumulative[-1] > 0:
        raise GLMError("No rows are left to put in bins: each is missing or has no exposure.")
    # The last row of each set of values that are equal but for rounding.
    lasts = np.flatnonzero(np.append(x[1:] > x[:-1] + 1e-12 * abs(x[:-1]), True))
    if len(lasts) > bins:
        middles = (cumulative[lasts] + np.append(0, cumulative[lasts[:-1]])) / 2
        share = np.minimum(middles * bins // cumulative[-1], bins - 1)
        lasts = lasts[np.append(np.diff(share) > 0, True)]
    ranges = np.column_stack([x[np.append(0, lasts[:-1] + 1)], x[lasts]])
    cuts = np.append(
        np.minimum(ranges[:-1, 1] / 2 + ranges[1:, 0] / 2, np.finfo(float).max), np.inf
    )
    return lambda block: np.searchsorted(cuts, read(block)), ranges


def _band_names(ranges: Array) -> tuple[Level, ...]:
    if (ranges[:, 0] == ranges[:, 1]).all():
        return tuple(pd.to_numeric(ranges[:, 0], downcast="integer").tolist())
    for digits in range(4, 18):
        shown = [[label(float(f"{x:.{digits}g}")) for x in pair] for pair in ranges]
        if len({low for low, _ in shown}) == len(ranges):
            break
    return tuple(low if low == high else f"{low} to {high}" for low, high in shown)


def _totals(
    fit: Results, sample: Sample, predicted: MeanAndExposure, group: Reader, index: pd.Index
) -> pd.DataFrame:
    count, observe = len(index), observer(fit, sample.design)

    def sums(block: Block) -> Array:
        (mu, size), weights = predicted(block), to_host(block.weights)
        used = slice(None) if block.zero_weight is None else weights > 0
        groups = np.minimum(group(block)[used], count - 1)
        parts = (size, to_host(block.y), mu, observe(block).variance[0])
        totals = [np.bincount(groups, (weights * part)[used], count) for part in parts]
        return np.column_stack([np.bincount(groups, None, count), *totals])

    found = sample.design.rows.reduce(sums)
    table = pd.DataFrame(found[:, :4], index, _SUMS).astype({"rows": int})
    table["actual_rate"] = table.actual / table.exposure
    table["expected_rate"] = table.expected / table.exposure
    table["ratio"] = table.actual / table.expected
    table["se"] = pd.Series(fit.dispersion * found[:, 4], index) ** 0.5 / table.expected.abs()
    return table[table.rows > 0]
