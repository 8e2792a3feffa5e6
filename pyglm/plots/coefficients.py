"""Estimates and their intervals, one to a line."""

from typing import Any

import numpy as np

from pyglm.arguments import one_or_more
from pyglm.effects.tidy import tidy
from pyglm.errors import GLMError, suggestion
from pyglm.plots.canvas import FAINT, INK, panels, text
from pyglm.results.results import Results

_MOST_LINES = 40
_RATIOS = {"logit": "Odds ratio", "log": "Ratio", "cloglog": "Hazard ratio"}


def plot_coefficients(
    fit: Results,
    terms: Any = None,
    *,
    exponentiate: bool = False,
    vcov: Any = None,
    level: float = 0.95,
    method: str = "wald",
    ax: Any = None,
) -> Any:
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
    strength = np.where(np.isinf(table.estimate), np.inf, table.statistic.abs().fillna(0))
    shown = table.iloc[np.sort(np.argsort(-strength, kind="stable")[:_MOST_LINES])]
    figure, (axis,) = panels(1, ax, (6, 1.2 + 0.24 * len(shown)))
    drawn = np.isfinite(shown.estimate) & ((shown.estimate > 0) | (not exponentiate))
    places = np.flatnonzero(drawn)
    axis.axvline(float(exponentiate), color=FAINT, linestyle=":", linewidth=1)
    axis.hlines(places, shown.lower[drawn], shown.upper[drawn], INK)
    axis.plot(shown.estimate[drawn], places, "o", color=INK, markersize=5)
    for place in np.flatnonzero(~drawn):
        note = "aliased" if np.isnan(shown.estimate.iloc[place]) else "no finite estimate"
        axis.text(0.01, place, note, transform=axis.get_yaxis_transform(), va="center", color=FAINT)
    axis.set_yticks(range(len(shown)), list(map(text, shown.index)))
    name = _RATIOS.get(fit.family.link.name, "exp(estimate)") if exponentiate else "Estimate"
    axis.set(xlabel=f"{name}, with {100 * level:g}% interval", ylim=(len(shown) - 0.4, -0.6))
    if len(shown) < len(table):
        axis.set_title(f"The {len(shown)} most significant of {len(table):,}")
    if exponentiate:
        _ratio_scale(axis)
    return figure


def _chosen(fit: Results, terms: Any) -> Any:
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
    if not chosen.any():
        raise GLMError("There are no coefficients to draw.")
    return chosen


def _ratio_scale(ax: Any) -> None:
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
