"""Figures, axes, labels and the marks that several plots share."""

from __future__ import annotations

import re
from collections.abc import Iterable
from math import ceil
from typing import TYPE_CHECKING, Any, TypeAlias, cast

import numpy as np

from pyglm.arrays import Array
from pyglm.errors import GLMError, not_installed

if TYPE_CHECKING:
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

AxesLike: TypeAlias = "Axes | Iterable[Axes] | None"

BLUE, RED, GREY, DARK = "#1f5c99", "#d1492e", "#8a8a8a", "#555555"
COLOURS = (BLUE, RED, "#2e8b57", "#8e5ea2", "#c99700", DARK, "C9", "C6", "C5", "C8")
_MOST_POINTS = 5_000  # past this a scatter shows its density
_CELLS = (150, 110)


def panels(
    count: int, ax: AxesLike, size: tuple[float, float] = (5.5, 4)
) -> tuple[Figure, list[Axes]]:
    """A figure and `count` axes in it: the user's, or else a new grid with panels of this size."""
    if ax is not None:
        axes = list(np.ravel(cast(Any, ax)))
        if len(axes) != count:
            raise GLMError(f"There are {count} panel(s) to draw, but ax= holds {len(axes)} axes.")
        if not all(hasattr(axis, "figure") for axis in axes):
            raise GLMError(f"ax= must be matplotlib's axes, not a {type(axes[0]).__name__}.")
        return axes[0].figure.figure, axes
    try:
        from matplotlib import pyplot
    except ImportError:
        raise not_installed("Plotting", "matplotlib", "plot") from None
    down, across = grid_shape(count)
    figure = pyplot.figure(figsize=(size[0] * across, size[1] * down), layout="constrained")
    figure.get_layout_engine().set(w_pad=0.06, h_pad=0.06)  # type: ignore[union-attr, call-arg]
    axes = [figure.add_subplot(down, across, i + 1) for i in range(count)]
    for axis in axes:
        axis.spines[["top", "right"]].set_visible(False)
    return figure, axes


def grid_shape(count: int) -> tuple[int, int]:
    """The rows and columns of a figure with so many panels."""
    across = 2 if count == 4 else min(count, 3)
    return ceil(count / across), across


def enlarge(figure: Figure, width: float = 0.0, height: float = 0.0) -> None:
    """Add inches for labels, so that they do not squeeze the panels."""
    figure.set_size_inches(figure.get_figwidth() + width, figure.get_figheight() + height)


def text(value: object, width: int = 40, lines: int = 3) -> str:
    """A user's label, wrapped to about so many lines, and with no $ left to start mathematics."""
    words, room = " ".join(str(value).split()), width * lines
    if len(words) > room:  # names often differ only at the end, so the middle goes
        words = f"{words[: room // 2]}…{words[1 - room // 2 :]}"
    # A line ends at a late space that is not beside "=", else after punctuation, else anywhere.
    breaks = (r"$", r"(?<!=) (?!=)", r" |(?<=[_:/,+*)-])(?!\d)", "")
    least = (1, (width + 1) // 2, 1, 1)
    line = "|".join(f".{{{n},{width}}}(?:{end})" for n, end in zip(least, breaks, strict=True))
    return "\n".join(part.strip() for part in re.findall(line, words)).replace("$", r"\$")


def extent(labels: Iterable[str], size: str = "medium") -> tuple[float, float]:
    """The greatest width and height, in inches, of these labels in the current font."""
    from matplotlib.font_manager import FontProperties
    from matplotlib.textpath import text_to_path

    font, split = FontProperties(size=size), [label.split("\n") for label in labels] or [[""]]
    lines = {line.replace(r"\$", "$") for own in split for line in own}
    width = max(text_to_path.get_text_width_height_descent(x, font, False)[0] for x in lines)
    return 1.03 * width / 72, 1.22 * font.get_size_in_points() * max(map(len, split)) / 72


def wrapped(value: object, inches: float, size: str = "medium", lines: int = 3) -> str:
    """`text`, in lines no wider than this."""
    width = max(int(inches * 15), 8)
    while width > 8 and (used := extent([text(value, width, lines)], size)[0]) > inches:
        width = min(width - 1, ceil(width * inches / used))
    return text(value, width, lines)


def inches_across(ax: Axes) -> float:
    """About the width of the axes. A layout engine will give them their share, less a margin."""
    figure, place = ax.figure, ax.get_subplotspec()
    if place is None or figure.figure.get_layout_engine() is None:
        return max(ax.bbox.width / figure.dpi, 1.0)
    share = len(place.colspan) / place.get_gridspec().ncols
    return max(share * figure.bbox.width / figure.dpi - 0.75, 1.0)


def name_ticks(ax: Axes, names: Iterable[object]) -> float:
    """Label the places 0, 1, ... of the x axis, or as many of them as can be read.

    It returns the inches that the labels need beyond one line.
    """
    words, inches = [str(name) for name in names], inches_across(ax)
    places = range(0, len(words), ceil(len(words) / max(inches // 0.13, 1)))
    room, shown = inches / len(places), [words[i] for i in places]
    line, longest = extent([""])[1], max(map(len, shown))
    widest = extent(text(word, 60, 1) for name in shown for word in re.split("[ _]", name))[0]
    style: dict[str, Any] = {}
    labels = []
    if widest <= 0.92 * room and longest <= 40 * room:
        labels = [wrapped(name, 0.92 * room, lines=5) for name in shown]
    if labels and extent(labels)[0] <= 0.92 * room:
        depth = extent(labels)[1]
    elif len(places) <= 12 and longest <= 16:
        labels, style = [text(name) for name in shown], {"rotation": 40, "ha": "right"}
        depth = 0.7 * extent(labels)[0]
    else:
        lines = int(np.clip(room // (1.3 * line), 1, 3))
        labels = [text(name, 60 // lines, lines) for name in shown]
        depth = extent(labels, "small")[0]
        style = {"rotation": 90, "ha": "right", "va": "center", "fontsize": "small"}
    ax.set_xticks(places, labels, rotation_mode="anchor", **style)
    ax.set_xlim(-0.5, len(words) - 0.5)
    return max(depth - line, 0.0)


def as_dates(days: Array) -> Array:
    """Days since 1970, which is how a model reads dates."""
    return (days * 86_400).astype("datetime64[s]")


def date_ticks(ax: Axes) -> None:
    from matplotlib import dates

    ax.xaxis.set_major_locator(locator := dates.AutoDateLocator(minticks=3, maxticks=7))
    ax.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator))


def side_legend(
    figure: Figure, ax: Axes, marks: Iterable[Artist], labels: list[str], own: bool
) -> None:
    """A legend to the right of the axes, for which a figure of our `own` grows."""
    place: dict[str, Any] = {"loc": "center left", "bbox_to_anchor": (1, 0.5)}
    ax.legend(marks, labels, frameon=False, fontsize="small", **place)
    if own:
        height = sum(extent([label], "small")[1] + 0.07 for label in labels) + 1.2
        enlarge(figure, 0.5 + extent(labels, "small")[0], max(height - figure.get_figheight(), 0))


def dots(ax: Axes, x: Array, y: Array) -> None:
    ax.scatter(x, y, 14 if len(x) < 1000 else 6, BLUE, alpha=0.55, linewidths=0)


def scatter(ax: Axes, x: Array, y: Array, count: Array) -> None:
    """Points; or if there are many, their density, on a scale that still shows a single one."""
    if len(x) <= _MOST_POINTS:
        dots(ax, x, y)
        return
    from matplotlib.colors import LinearSegmentedColormap, LogNorm

    (across, x_ends), (up, y_ends) = _cells(x, _CELLS[0]), _cells(y, _CELLS[1])
    counts = np.bincount(up * _CELLS[0] + across, count, np.prod(_CELLS)).reshape(_CELLS[::-1])
    image = ax.imshow(
        np.ma.masked_equal(counts, 0),
        LinearSegmentedColormap.from_list("density", ["#8fb5db", BLUE, "#0b2440"]),
        LogNorm(1, max(counts.max(), 2)),
        aspect="auto",
        interpolation="nearest",
        origin="lower",
        extent=(*x_ends, *y_ends),
    )
    image.sticky_edges.x.clear()
    image.sticky_edges.y.clear()
    ax.autoscale()


def _cells(x: Array, count: int) -> tuple[Array, tuple[float, float]]:
    """Which of so many equal intervals each value is in, and the ends of their range."""
    low, high = x.min(), x.max()
    if high - low <= 1e-9 * abs(high):
        low, high = low - 0.05 * (abs(low) or 1), high + 0.05 * (abs(high) or 1)
    return np.minimum(((x - low) * (count / (high - low))).astype(np.intp), count - 1), (low, high)


def trend(ax: Axes, x: Array, y: Array, count: Array) -> None:
    """Lowess with a span of 2/3 (Cleveland 1979), from the means in 2,000 intervals of x.

    It has no robustness iterations, because it should follow the mean, which a GLM models.
    """
    cells = _cells(x, 2000)[0]
    counts = np.bincount(cells, count)
    used = counts > 0
    x, y = (np.bincount(cells, count * values)[used] / counts[used] for values in (x, y))
    counts = counts[used]
    if len(x) < 3:
        return
    shares = np.cumsum(counts) / counts.sum()
    grid = x[np.unique(np.searchsorted(shares, np.linspace(0.002, 0.998, 60)))]
    ax.plot(grid, [_local_line(x - at, y, counts) for at in grid], color=RED, linewidth=1.4)


def _local_line(x: Array, y: Array, counts: Array) -> float:
    """The value at x = 0 of a line fitted to these means with tricube weights."""
    order = np.argsort(abs(x))
    furthest = np.searchsorted(np.cumsum(counts[order]), counts.sum() * 2 / 3)
    bandwidth = 1.001 * abs(x[order[max(furthest, 2)]])
    root = np.sqrt(counts * np.clip(1 - abs(x / bandwidth) ** 3, 0, None) ** 3)
    return float(np.linalg.lstsq(np.column_stack([root, root * x / bandwidth]), root * y)[0][0])


def reference_line(ax: Axes, height: float) -> None:
    ax.axhline(height, color=GREY, linestyle=":", linewidth=1)
