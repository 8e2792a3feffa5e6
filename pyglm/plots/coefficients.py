"""Estimates and their intervals, one to a line."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np

from pyglm.arguments import one_or_more
from pyglm.arrays import Array
from pyglm.effects.effects import Vcov
from pyglm.effects.tidy import tidy
from pyglm.errors import GLMError, suggestion
from pyglm.plots.canvas import BLUE, GREY, AxesLike, enlarge, extent, panels, text
from pyglm.results.results import Results

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_MOST_LINES = 40
_RATIOS = {"logit": "Odds ratio", "log": "Ratio", "cloglog": "Hazard ratio"}


def plot_coefficients(
    fit: Results,
    terms: str | Iterable[str] | None = None,
    *,
    exponentiate: bool = False,
    vcov: Vcov = None,
    level: float = 0.95,
    method: str = "wald",
    ax: AxesLike = None,
) -> Figure:
    """The coefficients with their intervals, as a matplotlib Figure. See `tidy` for the options.

    Args:
        terms: The terms or coefficients to show; by default all but the intercept. Of more than 40
            coefficients, the 40 with the largest test statistics are drawn.
        ax: Axes to draw in.

    >>> figure = glm("Purchased ~ Age + Gender", ads, binomial()).plot_coefficients()
    >>> [tick.get_text() for tick in figure.axes[0].get_yticklabels()]
    ['Age', 'GenderMale']
    """
    table = tidy(fit, exponentiate, vcov=vcov, level=level, method=method)[_chosen(fit, terms)]
    significance = np.where(np.isinf(table.estimate), np.inf, table.statistic.abs().fillna(0))
    shown = table.iloc[np.sort(np.argsort(-significance, kind="stable")[:_MOST_LINES])]
    labels = [text(name, 56) for name in shown.index]
    heights = np.array([1 + 0.7 * label.count("\n") for label in labels])
    places = np.cumsum(heights) - (heights + 1) / 2
    figure, (axis,) = panels(1, ax, (6, 1.2 + 0.24 * heights.sum()))
    if ax is None:
        enlarge(figure, max(extent(labels)[0] - 1.2, 0))
    drawn = np.isfinite(shown.estimate) & ((shown.estimate > 0) | (not exponentiate))
    axis.axvline(float(exponentiate), color=GREY, linestyle=":", linewidth=1)
    axis.hlines(places[drawn], shown.lower[drawn], shown.upper[drawn], BLUE)
    axis.plot(shown.estimate[drawn], places[drawn], "o", color=BLUE, markersize=5)
    for place, estimate in zip(places[~drawn], shown.estimate[~drawn], strict=True):
        note = "aliased" if np.isnan(estimate) else "no finite estimate"
        axis.text(0.01, place, note, transform=axis.get_yaxis_transform(), va="center", color=GREY)
    axis.set_yticks(places, labels)
    name = _RATIOS.get(fit.family.link.name, "exp(estimate)") if exponentiate else "Estimate"
    axis.set(xlabel=f"{name}, with {100 * level:g}% interval", ylim=(heights.sum() - 0.4, -0.6))
    if len(shown) < len(table):
        axis.set_title(f"The {len(shown)} most significant of {len(table):,}")
    if exponentiate:
        _ratio_scale(axis)
    return figure


def _chosen(fit: Results, terms: str | Iterable[str] | None) -> Array:
    """Which coefficients to draw."""
    model, layout = fit.model, fit.layout
    if terms is None:
        chosen = (layout.assign > 0) | (not model.term_labels)
    else:
        owners = np.array(["(Intercept)", *model.term_labels], object)[layout.assign]
        chosen = np.zeros(len(owners), bool)
        for term in one_or_more(terms):
            found = (owners == term) | (layout.names == term)
            if not found.any():
                raise GLMError(f"There is no term {term!r}. {suggestion(term, model.term_labels)}")
            chosen |= found
    if not chosen[layout.reported].any():
        raise GLMError("There are no coefficients to draw.")
    return chosen[layout.reported]


def _ratio_scale(ax: Axes) -> None:
    """A log scale with plain numbers, as many as its span has room for."""
    from matplotlib import ticker

    ax.set_xscale("log")
    decades = np.ptp(np.log10(ax.get_xlim()))
    steps = (1, 2, 5) if decades < 3 else (1,)
    ax.xaxis.set_major_locator(
        ticker.MaxNLocator(6) if decades < 0.9 else ticker.LogLocator(subs=steps)
    )
    ax.xaxis.set_major_formatter("{x:g}")
    ax.xaxis.set_minor_locator(ticker.NullLocator())
