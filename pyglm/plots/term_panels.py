"""How an effect plot is drawn: its curves, legends, y scale and note."""

from __future__ import annotations

from collections.abc import Callable
from math import ceil
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from pyglm.arrays import Array
from pyglm.data.variables import label
from pyglm.effects.curves import CurveAxis
from pyglm.plots.canvas import (
    COLOURS,
    DARK,
    GREY,
    AxesLike,
    as_dates,
    date_ticks,
    enlarge,
    extent,
    grid_shape,
    inches_across,
    name_ticks,
    panels,
    text,
    wrapped,
)

if TYPE_CHECKING:
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_NOTE_LINES = 40
_NOTE: dict[str, Any] = {"color": DARK, "fontsize": "small"}
_LEGEND: dict[str, Any] = {"fontsize": "small", "title_fontsize": "small", "edgecolor": "none"}
_LEGEND |= {"handlelength": 1.3, "handletextpad": 0.5, "columnspacing": 1.2}


class Curve(NamedTuple):
    name: str
    fit: Array
    lower: Array
    upper: Array
    points: tuple[Array, Array] | None  # the positions and heights of its overlay


class Surface(NamedTuple):
    column: str  # on the y axis
    axis: CurveAxis
    x: Array
    y: Array
    heights: Array  # a row for each y


class Panel(NamedTuple):
    column: str
    axis: CurveAxis
    varied: list[str]  # the other columns that are not at their typical value
    title: str
    legend: str  # its title; empty for a single curve
    curves: list[Curve]
    binned: bool = False  # whether the points are the means of bins
    surface: Surface | None = None  # in place of curves


def draw(
    found: list[Panel], y_label: str, note: Callable[[list[Panel]], str], sharey: bool, ax: AxesLike
) -> Figure:
    """A figure of our own grows to fit its labels. In the user's, each panel stands alone."""
    width, height, widest = (4.0, 3.1, 6.0) if len(found) > 1 else (5.5, 4.0, 11.0)
    levels = max(len(panel.axis.levels or ()) for panel in found)
    figure, axes = panels(len(found), ax, (min(max(0.17 * levels, width), widest), height))
    down, across = grid_shape(len(found))
    curved = sum(panel.surface is None for panel in found)  # which come first
    legends = {(panel.legend, *(curve.name for curve in panel.curves)) for panel in found[:curved]}
    margins = np.zeros((down * across, 2))  # inches of labels above and below each panel
    for i, (axis, panel) in enumerate(zip(axes, found, strict=True)):
        marks = [_draw_curve(axis, panel, k) for k in range(len(panel.curves))]
        margins[i] = _label(axis, panel)
        if panel.surface:
            _draw_surface(axis, panel, panel.surface)
        elif ax is not None or not sharey or i % across == 0:
            axis.set_ylabel(wrapped(y_label, height - 0.7))
        if ax is not None:
            _annotate(axis, panel, marks, note([panel]))
        elif panel.legend and len(legends) > 1:
            lift = 1 + margins[i, 0] / (height - 0.7)
            place = {"loc": "lower center", "bbox_to_anchor": (0.5, lift), "borderaxespad": 0}
            margins[i, 0] += _wide_legend(axis, panel, marks, inches_across(axis), place)
        elif panel.legend and i == 0:
            place = {"loc": "outside upper center"}
            enlarge(figure, height=_wide_legend(figure, panel, marks, figure.get_figwidth(), place))
    for group in [slice(curved)] if sharey else [slice(i, i + 1) for i in range(curved)]:
        _share_y(axes[group], [curve for panel in found[group] for curve in panel.curves])
    if ax is None:
        caption = wrapped(note(found), 0.98 * figure.get_figwidth() - 0.1, "small", _NOTE_LINES)
        figure.supxlabel(caption, x=0.01, ha="left", **_NOTE)
        by_row = margins.reshape(down, across, 2).max(1)
        enlarge(figure, height=by_row.sum() + extent([caption], "small")[1])
    return figure


def _x(axis: CurveAxis, positions: Array) -> Array:
    return as_dates(positions) if axis.dated else positions


def _draw_curve(ax: Axes, panel: Panel, k: int) -> Artist:
    """A line in a band; or for a factor, dots with intervals, dodged beside the other curves'."""
    curve, count, colour = panel.curves[k], len(panel.curves), COLOURS[k]
    x, step = _x(panel.axis, panel.axis.positions), min(0.22, 0.8 / count)
    shift = (k - (count - 1) / 2) * step
    if panel.axis.levels is None:
        alpha = 0.16 if count <= 4 else 0.08
        ax.fill_between(x, curve.lower, curve.upper, color=colour, alpha=alpha, linewidth=0)
        (mark,) = ax.plot(x, curve.fit, color=colour, linewidth=1.8)
    else:
        size = 5 if len(x) * count <= 60 else 2.5
        ax.vlines(x + shift, curve.lower, curve.upper, colour, linewidth=0.3 * size, zorder=3)
        outline = colour if curve.points is None or panel.binned else "black"
        (mark,) = ax.plot(x + shift, curve.fit, "o", color=colour, ms=size, mec=outline, zorder=4)
    if curve.points is not None:
        at, y = _x(panel.axis, curve.points[0]), curve.points[1]
        if panel.axis.levels is not None:
            jitter = np.random.default_rng(k).uniform(-0.4, 0.4, len(at)) * step
            at = at + shift + (0.3 * step if panel.binned else jitter)
        if panel.binned:
            ax.scatter(at, y, 22, facecolors="none", edgecolors=colour, linewidths=0.8)
        else:
            size, alpha = (10, 0.3) if len(at) < 500 else (5, 0.2)
            ax.scatter(at, y, size, colour, alpha=alpha, linewidths=0)
    return mark


def _draw_surface(ax: Axes, panel: Panel, surface: Surface) -> None:
    x, y, heights = _x(panel.axis, surface.x), _x(surface.axis, surface.y), surface.heights
    ax.set_ylabel(text(surface.column))
    if np.isfinite(heights).any():
        filled = ax.contourf(x, y, heights, 9, cmap="Blues", alpha=0.7)
        ax.clabel(ax.contour(filled, colors=DARK, linewidths=0.6), fontsize="x-small")


def _label(ax: Axes, panel: Panel) -> tuple[float, float]:
    """The title and the x axis. It returns the further inches that they need above and below."""
    axis, inches, depth = panel.axis, 0.95 * inches_across(ax), 0.0
    if axis.levels is not None:
        depth = name_ticks(ax, map(label, axis.levels))
    elif axis.dated:
        date_ticks(ax)
    else:
        ax.locator_params("x", nbins=5 if abs(axis.positions).max() >= 1e4 else 7)
    bare = panel.binned or all(curve.points is None for curve in panel.curves)
    if axis.levels is None and bare and not panel.surface:
        rug = _x(axis, axis.rug)
        ax.vlines(rug, 0, 0.025, GREY, linewidth=0.5, transform=ax.get_xaxis_transform())
    ax.set_xlabel(wrapped(panel.column, inches))
    depth += extent([ax.get_xlabel()])[1] - extent([""])[1]
    if not panel.title:
        return 0.0, depth
    ax.set_title(wrapped(panel.title, inches, lines=6), fontsize="medium")
    return extent([ax.get_title()])[1] + 0.1, depth


def _annotate(ax: Axes, panel: Panel, marks: list[Artist], note: str) -> None:
    """A legend within the axes, and the note under their x label."""
    if panel.legend:
        labels = [text(curve.name, 24) for curve in panel.curves]
        ax.legend(marks, labels, title=text(panel.legend, 28), **_LEGEND)
    note = wrapped(note, inches_across(ax), "small", _NOTE_LINES)
    ax.annotate(
        note, (0.5, 0), (0, -4), ax.xaxis.label, "offset points", ha="center", va="top", **_NOTE
    )


def _wide_legend(
    owner: Axes | Figure, panel: Panel, marks: list[Artist], inches: float, place: dict[str, Any]
) -> float:
    """A legend in as many columns as fit in so many inches. It returns its height."""
    labels = [wrapped(curve.name, inches - 0.4, "small") for curve in panel.curves]
    title, (width, height) = wrapped(panel.legend, inches, "small"), extent(labels, "small")
    rows = ceil(len(labels) / max(inches // (width + 0.35), 1))
    owner.legend(marks, labels, title=title, ncols=ceil(len(labels) / rows), **_LEGEND, **place)
    return rows * (height + 0.04) + extent([title], "small")[1] + 0.1


def _share_y(axes: list[Axes], curves: list[Curve]) -> None:
    """One scale for all the estimates and points. A few vast intervals do not flatten the rest."""
    for axis in axes[1:]:
        if len(axis.get_shared_y_axes().get_siblings(axis)) == 1:
            axis.sharey(axes[0])
    fit, lower, upper = np.hstack([(curve.fit, curve.lower, curve.upper) for curve in curves])
    values = np.concatenate([fit, *(curve.points[1] for curve in curves if curve.points)])
    values, banded = values[np.isfinite(values)], np.isfinite(lower) & np.isfinite(upper)
    if not len(values):
        return
    lower, upper, low, high = lower[banded], upper[banded], values.min(), values.max()
    if banded.any():
        room = 3 * max(high - low, np.median(upper - lower))
        low, high = np.clip(lower.min(), low - room, low), np.clip(upper.max(), high, high + room)
    margin = 0.05 * (high - low if high - low > 1e-9 * abs(high) else abs(high) or 1.0)
    for axis in axes:
        axis.set_ylim(low - margin, high + margin)
