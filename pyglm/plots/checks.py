"""Plots that check a fit: the ROC curve, binned residuals and the rootogram."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from math import ceil, isqrt
from typing import TYPE_CHECKING, Any

import numpy as np

from pyglm.arguments import check_count
from pyglm.arrays import Array, to_host
from pyglm.data.convert import holds_dates
from pyglm.data.variables import Factor, Level, label
from pyglm.design.block import Block
from pyglm.effects.bands import holds_dates_in
from pyglm.effects.metrics import Roc, roc_curves
from pyglm.effects.observed import scored_sample
from pyglm.effects.sample import Given, Sample
from pyglm.errors import GLMError, check_choice, check_level
from pyglm.formula.response import numeric
from pyglm.plots.bins import Residuals, band_label, band_type, bin_means, equal_weight_bins
from pyglm.plots.canvas import (
    BLUE,
    COLOURS,
    GREY,
    RED,
    AxesLike,
    as_dates,
    date_ticks,
    enlarge,
    inches_across,
    name_ticks,
    panels,
    reference_line,
    side_legend,
    text,
    wrapped,
)
from pyglm.results.distribution import probabilities
from pyglm.results.p_values import critical_value
from pyglm.results.results import Results

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_ROC_POINTS = 4_000
_MOST_BINS = 100  # by default, and of a rootogram
_MOST_COUNTS = 2_000  # whose probability a rootogram computes for each row
_COUNTS_PER_PASS = 64


def plot_roc(
    fit: Results, newdata: object = None, *, ax: AxesLike = None, **options: Any
) -> Figure:
    """The ROC curve of a binomial fit, or of each class against the others, as a Figure.

    Args:
        newdata: A holdout, with the `offset`, `weights`, `y` and `unseen` of `metrics`.
        ax: Axes to draw in.

    >>> glm("Purchased ~ Age", ads, binomial()).plot_roc().axes[0].get_xlabel()
    'False positive rate'
    """
    if not fit.family.takes_labels:
        raise GLMError(
            f"plot_roc() needs a binomial or multinomial fit, not {fit.family.name}. "
            "Use plot_lift()."
        )
    names = [f"{label(c)}: " for c in fit.model.classes] if fit.family.categorical else [""]
    found = []
    for name, curve in zip(
        names, roc_curves(fit, scored_sample(fit, newdata, **options)), strict=True
    ):
        if curve.auc >= 0:
            found.append((*_thinned(curve), f"{name}AUC = {curve.auc:.3f}"))
    if not found:
        raise GLMError("These rows all have the same outcome, and a ROC curve needs both.")
    figure, (axis,) = panels(1, ax, (4.6, 4.5))
    axis.plot([0, 1], [0, 1], ":", color=GREY, linewidth=1)
    named = len(found) <= len(COLOURS)
    lines = [
        axis.plot(false, true, color=COLOURS[k * named], linewidth=1.5 if named else 0.6)[0]
        for k, (false, true, _) in enumerate(found)
    ]
    labels = [text(name, 32) for *_, name in found]
    if not named:
        axis.legend(
            lines[:1], [f"Each of {len(found):,} classes"], frameon=False, loc="lower right"
        )
    elif ax is None and sum(map(len, labels)) > 110:
        side_legend(figure, axis, lines, labels, own=True)
    else:
        axis.legend(lines, labels, frameon=False, loc="lower right")
    axis.set(title="ROC curve", xlabel="False positive rate", ylabel="True positive rate")
    axis.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    return figure


def _thinned(curve: Roc) -> tuple[Array, Array]:
    """The first and last point in each of many short segments of the curve."""
    length = (curve.false + curve.true) / 2
    last = np.flatnonzero(np.diff(np.floor(length * _ROC_POINTS / 2)))
    kept = np.unique([0, *last, *(last + 1), len(length) - 1])
    return curve.false[kept], curve.true[kept]


def plot_binned_residuals(
    fit: Results,
    by: Given | None = None,
    newdata: object = None,
    *,
    bins: int | None = None,
    vcov: str | None = None,
    level: float = 0.95,
    ax: AxesLike = None,
    **options: Any,
) -> Figure:
    """The mean response residual in bins (Gelman and Hill 2007, 5.6), as a matplotlib Figure.

    Args:
        by: A column, an expression or an array to bin the rows by; by default the predicted mean.
            A factor has a bin for each level.
        newdata: A holdout, with the `offset`, `weights`, `y` and `unseen` of `metrics`.
        bins: How many bins of equal weight; by default the root of the rows, up to 100.
        vcov: `"model"` takes the band from the family's variance, and `"HC0"` to `"HC3"` from the
            spread of each bin's residuals.
        level: The probability that a bin falls in the band if the predictions are true.
        ax: Axes to draw in.

    >>> glm("Purchased ~ Age", ads, binomial()).plot_binned_residuals("Age").axes[0].get_xlabel()
    'Age'
    """
    if fit.family.categorical:
        raise GLMError(
            f"plot_binned_residuals() needs one mean for each row, and a {fit.family.name} fit "
            "has one for each class. Instead, use plot_terms(overlay='residuals')."
        )
    check_level(level)
    if bins is not None:
        check_count("bins", bins)
    kind, sample = band_type(fit, vcov), scored_sample(fit, newdata, **options)
    rows, levels = _residuals_by(fit, sample, by)
    if levels is None:
        count = bins or min(isqrt(len(rows.position)), _MOST_BINS)
        group = equal_weight_bins(rows.position, rows.weights, count)
        x = bin_means(group, rows.weights, rows.position)
    else:
        used, group = np.unique(rows.position.astype(int), return_inverse=True)
        x, levels = np.arange(len(used)), tuple(levels[i] for i in used)
    mean = bin_means(group, rows.weights, rows.residual)
    width = critical_value(level, fit.df_wald) * rows.standard_errors(group, kind)

    figure, (axis,) = panels(1, ax, (5.8, 4.2))
    axis.use_sticky_edges = False  # so that bars get a margin
    band: dict[str, Any] = {"color": GREY, "alpha": 0.22, "label": band_label(level, kind)}
    if levels is None and len(x) > 1:
        if _is_date(fit, sample, by):
            x = as_dates(x)
            date_ticks(axis)
        axis.fill_between(x, -width, width, linewidth=0, **band)
    else:
        axis.bar(x, 2 * width, 0.6, -width, **band)
    reference_line(axis, 0)
    axis.scatter(x, mean, 20, np.where(abs(mean) > width, RED, BLUE), linewidths=0, zorder=3)
    depth = 0.0 if levels is None else name_ticks(axis, map(label, levels))
    if ax is None:
        enlarge(figure, height=depth)
    name = "Predicted" if by is None else by if isinstance(by, str) else getattr(by, "name", None)
    axis.set(
        title="Binned residuals",
        xlabel=wrapped(name or "", inches_across(axis)),
        ylabel="Mean residual",
    )
    axis.margins(y=0.12)
    if np.isfinite(width).any():
        axis.legend(frameon=False, loc="best", fontsize="small")
    return figure


def _residuals_by(
    fit: Results, sample: Sample, by: Given | None
) -> tuple[Residuals, tuple[Level, ...] | None]:
    """Those of the rows that have a value of `by`, and its levels if it is a factor."""
    levels = None
    if by is not None:
        values = sample.evaluate("by", by)
        if isinstance(values, Factor):
            levels = values.in_order(values.used())
            codes = values.recoded(levels).codes
            values = np.where(codes < 0, np.nan, codes)
        position = np.asarray(numeric(values, "by"), float)
        sample = sample.with_read("by", position, lambda _: position)
    rows = Residuals.of(fit, sample)
    known = np.isfinite(rows.position)
    if not known.any():
        raise GLMError("No rows are left to put in bins: by= is missing in each.")
    rows = Residuals(*(column[known] for column in rows))
    return rows._replace(exposure=np.ones(known.sum())), levels


def _is_date(fit: Results, sample: Sample, by: Given | None) -> bool:
    if isinstance(by, str):
        return holds_dates_in(fit, sample, by)
    return by is not None and holds_dates(by)


def plot_rootogram(
    fit: Results,
    newdata: object = None,
    *,
    style: str = "hanging",
    max_count: int | None = None,
    ax: AxesLike = None,
    **options: Any,
) -> Figure:
    """How often each count occurs and is expected, on a root scale (Kleiber and Zeileis 2016).

    Args:
        newdata: A holdout, with the `offset`, `weights`, `y` and `unseen` of `metrics`.
        style: `"hanging"` bars hang from the expected curve, so that they end on the axis if the
            model is right. `"standing"` ones stand on the axis, and `"suspended"` ones are the
            differences, expected less observed.
        max_count: The largest count to draw; by default the largest that occurs, or if that is
            over 50, the 99th percentile. Past 100 counts, a bar covers several.
        ax: Axes to draw in.

    >>> glm("Visits ~ Age", ads, poisson()).plot_rootogram().axes[0].get_title()
    'Hanging rootogram'
    """
    check_choice("style", style, ("hanging", "standing", "suspended"))
    if fit.family.discrete != "counts" or fit.family.quasi:
        raise GLMError(
            f"plot_rootogram() needs a distribution of counts, which a {fit.family.name} fit does "
            "not have. Fit poisson() or negative_binomial(), or use plot_binned_residuals()."
        )
    sample = scored_sample(fit, newdata, **options)
    rows = sample.design.rows
    frequency = rows.reduce(_count_frequencies)
    last = _last_count(frequency, max_count)
    span = ceil((last + 1) / _MOST_BINS)  # the counts in a bar
    last = min(last + (-last - 1) % span, _MOST_COUNTS - (_MOST_COUNTS + 1) % span)
    counts = np.arange(last + 1)
    expected = np.concatenate(
        [
            rows.reduce(partial(_expected, probabilities(fit, sample.design, some)))
            for some in np.array_split(counts, ceil(len(counts) / _COUNTS_PER_PASS))
        ]
    )
    observed, expected = (
        np.sqrt(np.bincount(counts // span, f[: last + 1])) for f in (frequency, expected)
    )
    x = np.arange(len(observed)) * span + (span - 1) / 2

    figure, (axis,) = panels(1, ax, (5.8, 4.2))
    axis.use_sticky_edges = False  # so that bars get a margin
    height = expected - observed if style == "suspended" else observed
    bottom = expected - observed if style == "hanging" else 0.0
    name = "Expected less observed" if style == "suspended" else "Observed"
    axis.bar(x, height, 0.85 * span, bottom, color=BLUE, alpha=0.35, label=name)
    axis.plot(x, expected, "o-", color=RED, markersize=4 if len(x) <= 40 else 2, label="Expected")
    axis.axhline(0, color="black", linewidth=0.8)
    axis.locator_params("x", integer=True)
    beyond = frequency[last + 1 :].sum() / frequency.sum()
    axis.set_xlabel("Count" + f" ({100 * beyond:.2g}% of rows are above {last:,})" * bool(beyond))
    axis.set(title=f"{style.title()} rootogram", ylabel="√Frequency")
    axis.legend(frameon=False, loc="best")
    return figure


def _count_frequencies(block: Block) -> Array:
    """The weight of each count, with all those past the most that can be drawn in the last."""
    y, weights = to_host(block.y), to_host(block.weights)
    if (wrong := (abs(y - np.rint(y)) > 1e-7) & (weights > 0)).any():
        raise GLMError(
            f"plot_rootogram() needs whole counts, but the response holds {y[wrong][0]:g}. For a "
            "rate, fit the count with offset='log(exposure)'."
        )
    return np.bincount(np.rint(y).clip(0, _MOST_COUNTS + 1).astype(int), weights, _MOST_COUNTS + 2)


def _last_count(frequency: Array, max_count: int | None) -> int:
    if not frequency.any():
        raise GLMError("No rows are left: each has a weight of zero.")
    if max_count is None:
        percentile = np.searchsorted(np.cumsum(frequency), 0.99 * frequency.sum())
        max_count = int(max(min(np.flatnonzero(frequency)[-1], 50), percentile, 1))
    check_count("max_count", max_count, 0)
    if max_count > _MOST_COUNTS:
        raise GLMError(
            f"A rootogram draws counts up to {_MOST_COUNTS:,}. Pass a max_count= within that, or "
            "look at residuals('quantile')."
        )
    return max_count


def _expected(probability: Callable[[Block], Array], block: Block) -> Array:
    weights = to_host(block.weights)
    return weights[weights > 0] @ to_host(probability(block))[weights > 0]
