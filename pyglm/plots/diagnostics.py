"""The diagnostic panels of R's `plot` for a GLM."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

import numpy as np

from pyglm.arguments import check_count, one_or_more
from pyglm.arrays import Array
from pyglm.errors import GLMError, check_choice
from pyglm.plots.canvas import (
    BLUE,
    GREY,
    AxesLike,
    dots,
    panels,
    reference_line,
    scatter,
    text,
    trend,
)
from pyglm.plots.residuals import largest, row_diagnostics
from pyglm.results.results import Results

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_MOST_DRAWN = 1_000  # points of a Q-Q plot's body, and spikes of Cook's distance


class _Rows:
    """The columns of `row_diagnostics`, and how to draw them."""

    def __init__(self, fit: Results, labelled: int) -> None:
        table = row_diagnostics(fit, labelled)
        self.rank, self.labelled, self.index = fit.effective_rank, labelled, table.index
        self.eta, self.pearson, self.hat, self.cook, self.rstandard, self.position, self.count = (
            column.to_numpy() for _, column in table.items()
        )
        self.standardised = self.pearson / np.sqrt(fit.dispersion * (1 - self.hat))

    def draw(self, ax: Axes, x: Array, y: Array, extremity: Array) -> None:
        """A scatter with its trend, and the most extreme rows named."""
        rows = np.flatnonzero(np.isfinite(x) & np.isfinite(y) & np.isfinite(extremity))
        if len(rows):
            points = x[rows], y[rows], self.count[rows]
            scatter(ax, *points)
            trend(ax, *points)
            worst = rows[largest(extremity[rows], self.labelled)]
            self.annotate(ax, worst, x[worst], y[worst])

    def annotate(self, ax: Axes, rows: Array, x: Array, y: Array) -> None:
        """Label these rows by the data's index, but not on top of each other."""
        (left, right), (bottom, top) = ax.get_xlim(), ax.get_ylim()
        taken: list[tuple[float, float]] = []
        for row, *point in sorted(zip(rows, x, y, strict=True), key=lambda named: -named[2]):
            across, up = (point[0] - left) / (right - left), (point[1] - bottom) / (top - bottom)
            height = min([up, *(h - 0.05 for a, h in taken if abs(a - across) < 0.2)])
            taken.append((across, height))
            side = -1 if across > 0.5 else 1
            ax.annotate(
                text(self.index[row], 24, lines=1),
                (point[0], point[1]),
                (across + 0.025 * side, height),
                textcoords="axes fraction",
                ha="left" if side > 0 else "right",
                va="center",
                bbox={"color": "white", "alpha": 0.6, "pad": 0},
                fontsize="small",
            )


def _residuals(ax: Axes, rows: _Rows) -> None:
    reference_line(ax, 0)
    rows.draw(ax, rows.eta, rows.pearson, abs(rows.pearson))
    ax.set(title="Residuals vs Fitted", xlabel="Linear predictor", ylabel="Pearson residual")


def _quantiles(ax: Axes, rows: _Rows) -> None:
    from scipy.special import ndtri

    ax.set(title="Q-Q Residuals", xlabel="Half-normal quantile", ylabel="|Std. deviance residual|")
    size = abs(rows.rstandard)
    order = np.argsort(size)[: np.count_nonzero(np.isfinite(size))]
    if not len(order):
        return
    y, ranks = size[order], np.cumsum(rows.count[order])
    n = ranks[-1]
    # The body of a large sample is a solid line, so only its upper tail needs every point.
    body = np.linspace(1, n, _MOST_DRAWN), n + 1 - np.geomspace(1, n, 2 * _MOST_DRAWN)
    drawn = np.unique(np.searchsorted(ranks, np.rint(np.concatenate(body))))
    shift = 3 / 8 if n <= 10 else 1 / 2  # the plotting positions of R's ppoints
    x = ndtri((1 + (ranks[drawn] - shift) / (n + 1 - 2 * shift)) / 2)
    dots(ax, x, y[drawn])
    ends = ndtri([0.625, 0.875]), np.interp(1 + (n - 1) * np.array([0.25, 0.75]), ranks, y)
    ax.axline(*np.transpose(ends), color=GREY, linestyle=":", linewidth=1)
    worst = order[len(order) - min(rows.labelled, 100, len(order)) :]
    rows.annotate(ax, worst, x[len(x) - len(worst) :], size[worst])


def _scale(ax: Axes, rows: _Rows) -> None:
    root = np.sqrt(abs(rows.standardised))
    rows.draw(ax, rows.eta, root, root)
    ax.set(title="Scale-Location", xlabel="Linear predictor", ylabel="√|Std. Pearson residual|")
    ax.set_ylim(bottom=0)


def _cook(ax: Axes, rows: _Rows) -> None:
    distance = np.nan_to_num(rows.cook, posinf=0)
    drawn, worst = largest(distance, _MOST_DRAWN), largest(distance, rows.labelled)
    ax.vlines(rows.position[drawn], 0, distance[drawn], BLUE, linewidth=0.8)
    ax.set(title="Cook's distance", xlabel="Row", ylabel="Cook's distance", ylim=(0, None))
    rows.annotate(ax, worst, rows.position[worst], distance[worst])


def _leverage(ax: Axes, rows: _Rows) -> None:
    reference_line(ax, 0)
    rows.draw(ax, rows.hat, rows.standardised, rows.cook)
    ax.set(title="Residuals vs Leverage", xlabel="Leverage", ylabel="Std. Pearson residual")
    ax.locator_params("x", nbins=5)
    ax.ticklabel_format(axis="x", scilimits=(-3, 3))
    right, (bottom, top) = ax.get_xlim()[1], ax.get_ylim()
    hat = np.linspace(0, min(right, 1), 200)[1:]
    for distance, style in ((0.5, "--"), (1, "-.")):
        # Cook's distance is r^2 h / (p (1 - h)), for the standardised residual r.
        contour = np.sqrt(distance * rows.rank * (1 - hat) / hat)
        if contour[-1] < max(top, -bottom):
            x, y = (
                np.concatenate([hat, [np.nan], hat]),
                np.concatenate([contour, [np.nan], -contour]),
            )
            name = f"Cook's distance {distance}"
            ax.plot(x, y, style, color=GREY, linewidth=1, label=name, scalex=False, scaley=False)
            ax.legend(frameon=False, fontsize="small", loc="lower left")


_PANELS: dict[int, Callable[[Axes, _Rows], None]] = {
    1: _residuals,
    2: _quantiles,
    3: _scale,
    4: _cook,
    5: _leverage,
}


def plot(
    fit: Results, which: int | Iterable[int] = (1, 2, 3, 5), *, ax: AxesLike = None, id_n: int = 3
) -> Figure:
    """R's diagnostic panels, as a matplotlib Figure. Many rows are drawn as their density.

    Args:
        which: The panels, by R's numbers: 1, residuals against fitted values; 2, a half-normal
            Q-Q plot; 3, scale and location; 4, Cook's distance; 5, residuals against leverage.
        ax: Axes to draw in, one for each panel.
        id_n: How many extreme rows to label with the data's index.

    >>> len(glm("Visits ~ Age", ads, poisson()).plot().axes)
    4
    """
    numbers = one_or_more(np.asarray(which).tolist())
    for number in numbers or [None]:
        check_choice("which", number, _PANELS)
    check_count("id_n", id_n, 0)
    with np.errstate(divide="ignore", invalid="ignore"):  # a row of leverage 1 is left out
        rows = _Rows(fit, id_n)
        if not len(rows.eta):
            raise GLMError("Every row is fitted perfectly (separation), so there are no residuals.")
        figure, axes = panels(len(numbers), ax, (4.6, 3.6))
        for number, axis in zip(numbers, axes, strict=True):
            _PANELS[number](axis, rows)
    return figure
