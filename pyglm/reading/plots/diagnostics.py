"""The diagnostic panels of R's `plot` for a GLM."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from pyglm.arrays import Array, to_host
from pyglm.errors import GLMError, check_choice
from pyglm.reading.plots.canvas import FAINT, INK, panels, reference_line, scatter, text, trend

_MOST_DRAWN = 1_000  # points of a Q-Q plot's body, and spikes of Cook's distance


class _Rows:
    """What the panels show, for the rows that have weight and a finite prediction."""

    def __init__(self, fit: Any, labelled: int) -> None:
        self.fit, self.labelled, training = fit, labelled, fit.training
        weights = training.by_row(training.design.rows.column(lambda b: to_host(b.weights)))
        eta = fit.linear_predictors.to_numpy()
        self.kept = np.flatnonzero((weights.to_numpy() > 0) & np.isfinite(eta))
        self.eta, self.index = eta[self.kept], weights.index

    def _own(self, column: Any) -> Array:
        return column.to_numpy()[self.kept]

    @cached_property
    def pearson(self) -> Array:
        return self._own(self.fit.residuals("pearson"))

    @cached_property
    def influence(self) -> dict[str, Array]:
        table = self.fit.influence()
        return {name: self._own(table[name]) for name in ("hat", "cooks_distance", "rstandard")}

    @cached_property
    def standardised(self) -> Array:
        """Pearson residuals, over their standard deviation."""
        return self.pearson / np.sqrt(self.fit.dispersion * (1 - self.influence["hat"]))

    def draw(self, ax: Any, x: Array, y: Array, extremity: Array) -> None:
        """A scatter with its trend, and the most extreme rows named."""
        rows = np.flatnonzero(np.isfinite(x) & np.isfinite(y) & np.isfinite(extremity))
        if len(rows):
            scatter(ax, x[rows], y[rows])
            trend(ax, x[rows], y[rows])
            worst = rows[_largest(extremity[rows], self.labelled)]
            self.name(ax, worst, x[worst], y[worst])

    def name(self, ax: Any, rows: Array, x: Array, y: Array) -> None:
        """Label these rows by the data's index, but not on top of each other."""
        (left, right), (bottom, top) = ax.get_xlim(), ax.get_ylim()
        taken: list[tuple[float, float]] = []
        for row, *point in sorted(zip(rows, x, y, strict=True), key=lambda named: -named[2]):
            across, up = (point[0] - left) / (right - left), (point[1] - bottom) / (top - bottom)
            height = min([up, *(h - 0.05 for a, h in taken if abs(a - across) < 0.2)])
            taken.append((across, height))
            side = -1 if across > 0.5 else 1
            ax.annotate(
                text(self.index[self.kept[row]], 20),
                point,
                (across + 0.025 * side, height),
                textcoords="axes fraction",
                ha="left" if side > 0 else "right",
                va="center",
                bbox={"color": "white", "alpha": 0.6, "pad": 0},
                fontsize="small",
            )


def _largest(values: Array, count: int) -> Array:
    return (
        np.argpartition(-values, count)[:count] if count < len(values) else np.arange(len(values))
    )


def _residuals(ax: Any, rows: _Rows) -> None:
    reference_line(ax, 0)
    rows.draw(ax, rows.eta, rows.pearson, abs(rows.pearson))
    ax.set(title="Residuals vs Fitted", xlabel="Linear predictor", ylabel="Pearson residual")


def _quantiles(ax: Any, rows: _Rows) -> None:
    from scipy.special import ndtri

    ax.set(title="Q-Q Residuals", xlabel="Half-normal quantile", ylabel="|Std. deviance residual|")
    size = abs(rows.influence["rstandard"])
    known = np.flatnonzero(np.isfinite(size))
    y, n = np.sort(size[known]), len(known)
    if not n:
        return
    # The body of a large sample is a solid line, so only its upper tail needs every point.
    body = np.linspace(0, n - 1, _MOST_DRAWN), n - np.geomspace(1, n, 2 * _MOST_DRAWN)
    ranks = np.unique(np.rint(np.concatenate(body)).astype(int))
    shift = 3 / 8 if n <= 10 else 1 / 2
    x = ndtri((1 + (ranks + 1 - shift) / (n + 1 - 2 * shift)) / 2)
    ax.scatter(x, y[ranks], 14 if n < 1000 else 6, INK, alpha=0.55, linewidths=0)
    ends = ndtri([0.625, 0.875]), np.quantile(y, [0.25, 0.75])
    ax.axline(*np.transpose(ends), color=FAINT, linestyle=":", linewidth=1)
    worst = known[_largest(size[known], min(rows.labelled, 100))]
    worst = worst[np.argsort(size[worst])]
    rows.name(ax, worst, x[len(x) - len(worst) :], size[worst])


def _scale(ax: Any, rows: _Rows) -> None:
    root = np.sqrt(abs(rows.standardised))
    rows.draw(ax, rows.eta, root, root)
    ax.set(title="Scale-Location", xlabel="Linear predictor", ylabel="√|Std. Pearson residual|")
    ax.set_ylim(bottom=0)


def _cook(ax: Any, rows: _Rows) -> None:
    distance = np.nan_to_num(rows.influence["cooks_distance"], posinf=0)
    drawn, worst = _largest(distance, _MOST_DRAWN), _largest(distance, rows.labelled)
    ax.vlines(rows.kept[drawn], 0, distance[drawn], INK, linewidth=0.8)
    ax.set(title="Cook's distance", xlabel="Row", ylabel="Cook's distance", ylim=(0, None))
    rows.name(ax, worst, rows.kept[worst], distance[worst])


def _leverage(ax: Any, rows: _Rows) -> None:
    reference_line(ax, 0)
    rows.draw(ax, rows.influence["hat"], rows.standardised, rows.influence["cooks_distance"])
    ax.set(title="Residuals vs Leverage", xlabel="Leverage", ylabel="Std. Pearson residual")
    ax.locator_params("x", nbins=5)
    right, (bottom, top) = ax.get_xlim()[1], ax.get_ylim()
    hat = np.linspace(0, min(right, 1), 200)[1:]
    for distance, style in ((0.5, "--"), (1, "-.")):
        edge = np.sqrt(distance * rows.fit.rank * (1 - hat) / hat)
        if edge[-1] < max(top, -bottom):
            x, y = np.concatenate([hat, [np.nan], hat]), np.concatenate([edge, [np.nan], -edge])
            name = f"Cook's distance {distance}"
            ax.plot(x, y, style, color=FAINT, linewidth=1, label=name, scalex=False, scaley=False)
            ax.legend(frameon=False, fontsize="small", loc="lower left")


_PANELS: dict[int, Callable[[Any, _Rows], None]] = {
    1: _residuals,
    2: _quantiles,
    3: _scale,
    4: _cook,
    5: _leverage,
}


def plot(fit: Any, which: Any = (1, 2, 3, 5), *, ax: Any = None, id_n: int = 3) -> Any:
    """R's diagnostic panels, as a matplotlib Figure. Many rows are drawn as their density.

    Args:
        which: The panels, by R's numbers: 1, residuals against fitted values; 2, a half-normal
            Q-Q plot; 3, scale and location; 4, Cook's distance; 5, residuals against leverage.
        ax: Axes to draw in, one for each panel.
        id_n: How many extreme rows to label with the data's index.

    >>> len(glm("Visits ~ Age", ads, poisson()).plot().axes)
    4
    """
    numbers = np.ravel(which).tolist()
    for number in numbers or [None]:
        check_choice("which", number, _PANELS)
    rows = _Rows(fit, max(int(id_n), 0))
    if not len(rows.kept):
        raise GLMError("Every row is fitted perfectly (separation), so there are no residuals.")
    figure, axes = panels(len(numbers), ax, (4.6, 3.6))
    with np.errstate(divide="ignore", invalid="ignore"):  # a row of leverage 1 is left out
        for number, axis in zip(numbers, axes, strict=True):
            _PANELS[number](axis, rows)
    return figure
