"""Figures, axes and the marks that several pictures share."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from pyglm.arrays import Array
from pyglm.errors import GLMError, not_installed

INK, ACCENT, FAINT = "#1f5c99", "#d1492e", "#8a8a8a"
_MOST_POINTS = 5_000  # past this a scatter shows its density
_CELLS = (150, 110)
_MOST_TICKS = 24


def panels(count: int, ax: Any, size: tuple[float, float] = (5.5, 4)) -> tuple[Any, list[Any]]:
    """A figure and `count` axes in it: the user's, or else a new grid with panels of this size."""
    if ax is not None:
        axes = list(np.ravel(ax))
        if len(axes) != count:
            raise GLMError(f"There are {count} panel(s) to draw, but ax= holds {len(axes)} axes.")
        if not all(hasattr(axis, "figure") for axis in axes):
            raise GLMError(f"ax= must be matplotlib's axes, not a {type(axes[0]).__name__}.")
        return axes[0].figure.figure, axes
    try:
        from matplotlib import pyplot
    except ImportError:
        raise not_installed("Plotting", "matplotlib", "plot") from None
    across = 2 if count == 4 else min(count, 3)
    down = -(-count // across)
    figure = pyplot.figure(figsize=(size[0] * across, size[1] * down), layout="constrained")
    axes = [figure.add_subplot(down, across, i + 1) for i in range(count)]
    for axis in axes:
        axis.spines[["top", "right"]].set_visible(False)
    return figure, axes


def text(value: object, longest: int = 48) -> str:
    """A user's label, short enough to fit, and with no $ left to start mathematics."""
    words = str(value)
    if len(words) > longest:  # names often differ only at the end
        words = f"{words[: longest // 2]}…{words[1 - longest // 2 :]}"
    return words.replace("$", r"\$")


def name_ticks(ax: Any, names: Iterable[object]) -> None:
    """Label the places 0, 1, ... of the x axis, or as many of them as can be read."""
    labels = [text(name, 20) for name in names]
    places = range(0, len(labels), -(-len(labels) // _MOST_TICKS))
    crowded = len(places) * max(map(len, labels)) > 36
    style = {"rotation": 90 if len(places) > 12 else 40, "ha": "right", "rotation_mode": "anchor"}
    style |= {"va": "center", "fontsize": "small"} if len(places) > 12 else {}
    ax.set_xticks(places, [labels[i] for i in places], **(style if crowded else {}))
    ax.set_xlim(-0.5, len(labels) - 0.5)


def scatter(ax: Any, x: Array, y: Array, count: Array) -> None:
    """Points; or if there are many, their density, on a scale that still shows a single one."""
    if len(x) <= _MOST_POINTS:
        ax.scatter(x, y, 14 if len(x) < 1000 else 6, INK, alpha=0.55, linewidths=0)
        return
    from matplotlib.colors import LinearSegmentedColormap, LogNorm

    (across, x_ends), (up, y_ends) = _cells(x, _CELLS[0]), _cells(y, _CELLS[1])
    counts = np.bincount(up * _CELLS[0] + across, count, np.prod(_CELLS)).reshape(_CELLS[::-1])
    image = ax.imshow(
        np.ma.masked_equal(counts, 0),
        LinearSegmentedColormap.from_list("density", ["#8fb5db", INK, "#0b2440"]),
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
    low, high = x.min(), x.max()
    if high - low <= 1e-9 * abs(high):
        low, high = low - 0.05 * (abs(low) or 1), high + 0.05 * (abs(high) or 1)
    return np.minimum(((x - low) * (count / (high - low))).astype(np.intp), count - 1), (low, high)


def trend(ax: Any, x: Array, y: Array, count: Array) -> None:
    """A local linear smooth, each point of it from the nearest two thirds of the rows.

    It follows the mean, which is what a GLM claims to have right: outliers are not weighed down.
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
    ax.plot(grid, [_local_line(x - at, y, counts) for at in grid], color=ACCENT, linewidth=1.4)


def _local_line(x: Array, y: Array, counts: Array) -> float:
    """The height at x = 0 of a line through these means, weighted by nearness."""
    order = np.argsort(abs(x))
    furthest = np.searchsorted(np.cumsum(counts[order]), counts.sum() * 2 / 3)
    max_abs = 1.001 * abs(x[order[max(furthest, 2)]])
    root = np.sqrt(counts * np.clip(1 - abs(x / max_abs) ** 3, 0, None) ** 3)
    return float(np.linalg.lstsq(np.column_stack([root, root * x / max_abs]), root * y)[0][0])


def reference_line(ax: Any, height: float) -> None:
    ax.axhline(height, color=FAINT, linestyle=":", linewidth=1)
