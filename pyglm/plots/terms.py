"""Each column's effect on the prediction, with a confidence band."""

from typing import Any

import numpy as np

from pyglm.arguments import one_or_more
from pyglm.data.convert import holds_dates
from pyglm.data.variables import label
from pyglm.effects.curves import Curves, Spread
from pyglm.effects.which_rows import sample_of
from pyglm.errors import GLMError, check_choice
from pyglm.formula.model import NO_OFFSET
from pyglm.plots.canvas import ACCENT, FAINT, INK, name_ticks, panels, text
from pyglm.results.results import Results

_MOST_PANELS = 24
_COLOURS = (INK, ACCENT, "#2e8b57", "#8e5ea2", "#c99700", "#555555", "C9", "C6", "C5", "C8")


def plot_terms(
    fit: Results,
    variables: Any = None,
    *,
    by: str | None = None,
    type: str = "response",
    level: float = 0.95,
    newdata: Any = None,
    unseen: str = "error",
    ax: Any = None,
) -> Any:
    """The prediction along each data column, with a confidence band, as a matplotlib Figure.

    Every term that uses the column moves with it. The other columns are held at their median or
    their commonest level, and the offset at zero.

    Args:
        variables: The data columns to draw; by default all that the terms use.
        by: A second column, for a curve at each of its levels or quartiles. By default a factor of
            up to six levels that the column interacts with.
        type: `"response"` for the mean, or `"link"` for the linear predictor.
        level: The bands' confidence level.
        newdata: Rows to take the ranges and typical values from; by default the fit's own.
        unseen: `"nan"` leaves out the new rows with a level that the fit did not see.
        ax: Axes to draw in, one for each column.

    >>> figure = glm("Purchased ~ ns(Age, 3) * Gender", ads, binomial()).plot_terms()
    >>> [ax.get_xlabel() for ax in figure.axes]
    ['Age', 'Gender']
    """
    check_choice("type", type, ("response", "link"))
    curves = Curves(
        fit, sample_of(fit, newdata, None if newdata is None else NO_OFFSET, unseen=unseen)
    )
    names = curves.columns if variables is None else one_or_more(variables)
    for name in names if by is None else [*names, by]:
        curves.check(name)
    if not 0 < len(names) <= _MOST_PANELS:
        raise GLMError(
            f"There are {len(names)} columns to draw. Name from 1 to {_MOST_PANELS} in variables=."
        )
    found = [_lines(curves, name, by or curves.partner(name), type, level) for name in names]
    figure, axes = panels(len(names), ax, (4, 3.1) if len(names) > 1 else (5.5, 4))
    terms = getattr(fit.model, "terms", None)
    response = text(terms.response.label, 28) if terms else "y"
    for axis, name, (legend, lines) in zip(axes, names, found, strict=True):
        spread, frame = curves.spreads[name], curves.examples.whole
        if spread.levels is not None:
            marks = _draw_levels(axis, spread, list(lines.values()))
        else:
            dated = name in frame.variables and holds_dates(frame.column(name))
            marks = _draw_curves(axis, spread, list(lines.values()), dated)
        if legend is not None:
            entries = [text(label(key), 20) for key in lines]
            axis.legend(marks, entries, title=text(legend), frameon=False, fontsize="small")
        scale = f"Predicted {response}" if type == "response" else "Linear predictor"
        axis.set(xlabel=text(name), ylabel=scale)
    return figure


def _lines(
    curves: Curves, name: str, by: str | None, type: str, level: float
) -> tuple[str | None, dict[Any, Any]]:
    if by is None or by == name:
        return None, {"": curves.along(name, {}, type, level)}
    return by, {key: curves.along(name, {by: x}, type, level) for key, x in curves.settings(by)}


def _draw_curves(ax: Any, spread: Spread, curves: list[Any], dated: bool) -> list[Any]:
    x, rug, marks = spread.grid, spread.rug, []
    if dated:
        from matplotlib import dates

        x, rug = ((days * 86_400).astype("datetime64[s]") for days in (x, rug))
        ax.xaxis.set_major_locator(locator := dates.AutoDateLocator(minticks=3, maxticks=7))
        ax.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator))
    for curve, colour in zip(curves, _COLOURS, strict=False):
        fit, lower, upper = curve[["fit", "lower", "upper"]].to_numpy().T
        ax.fill_between(x, lower, upper, color=colour, alpha=0.16, linewidth=0)
        marks += ax.plot(x, fit, color=colour)
    ax.vlines(rug, 0, 0.025, FAINT, linewidth=0.5, transform=ax.get_xaxis_transform())
    return marks


def _draw_levels(ax: Any, spread: Spread, curves: list[Any]) -> list[Any]:
    levels, marks = spread.levels or (), []
    dodge = (np.arange(len(curves)) - (len(curves) - 1) / 2) * min(0.15, 0.7 / len(curves))
    size = 5 if len(levels) <= 40 else 2
    for curve, shift, colour in zip(curves, dodge, _COLOURS, strict=False):
        x = np.arange(len(levels)) + shift
        fit, lower, upper = curve[["fit", "lower", "upper"]].to_numpy().T
        ax.vlines(x, lower, upper, colour, linewidth=0.3 * size)
        marks += ax.plot(x, fit, "o", color=colour, markersize=size)
    name_ticks(ax, map(label, levels))
    return marks
