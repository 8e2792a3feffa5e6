"""How predictions compare with what happened."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from pyglm.arrays import Array
from pyglm.effects.actual_expected import actual_expected, cell_names, error_bars
from pyglm.effects.lift import double_lift, lift, lorenz
from pyglm.effects.observed import scored_sample
from pyglm.effects.sample import Given
from pyglm.errors import check_level
from pyglm.plots.bins import Residuals, band_label, band_type
from pyglm.plots.canvas import (
    BLUE,
    COLOURS,
    GREY,
    RED,
    AxesLike,
    enlarge,
    inches_across,
    name_ticks,
    panels,
    wrapped,
)
from pyglm.results.p_values import critical_value
from pyglm.results.results import Results

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


def plot_calibration(
    fit: Results,
    newdata: object = None,
    *,
    bins: int = 10,
    vcov: str | None = None,
    level: float = 0.95,
    ax: AxesLike = None,
    **options: Any,
) -> Figure:
    """Observed against predicted rates in the bins of `lift`, whose options it takes.

    The band around the diagonal is where a bin should fall, with probability `level`, if the
    predictions are true. `vcov` is as in `plot_binned_residuals`. It returns the matplotlib Figure.

    >>> glm("Purchased ~ Age", ads, binomial()).plot_calibration(bins=5).axes[0].get_xlabel()
    'Predicted'
    """
    check_level(level)
    table, kind = lift(fit, newdata, bins=bins, **options), band_type(fit, vcov)
    x = table.expected_rate.to_numpy()
    se = table.se.to_numpy() * abs(x)
    if kind != "model":
        rows = Residuals.of(fit, scored_sample(fit, newdata, **options))
        rate = np.divide(
            rows.mean, rows.exposure, np.zeros(len(rows.mean)), where=rows.exposure > 0
        )
        bin_of_row = np.empty(len(rate), np.intp)
        bin_of_row[np.argsort(rate)] = np.repeat(np.arange(len(table)), table.rows)
        se = rows.standard_errors(bin_of_row, kind)
    figure, (axis,) = panels(1, ax, (4.6, 4.2))
    width = critical_value(level, fit.df_wald) * np.nan_to_num(se)
    low, high = np.clip([x - width, x + width], *fit.family.mu_range)
    name = band_label(level, kind)
    axis.fill_between(x, low, high, color=GREY, alpha=0.2, linewidth=0, label=name)
    axis.plot(x, x, ":", color=GREY, linewidth=1)
    axis.plot(x, table.actual_rate.to_numpy(), "o", color=BLUE)
    axis.set(title="Calibration", xlabel="Predicted", ylabel="Observed")
    axis.legend(frameon=False, loc="upper left")
    return figure


def plot_lift(
    fit: Results, newdata: object = None, *, ax: AxesLike = None, **options: Any
) -> Figure:
    """The actual and expected rate in each bin of `lift`, whose options it takes, as a Figure.

    It is drawn as in `plot_actual_expected`, and takes its `level`.

    >>> glm("Visits ~ Age", ads, poisson()).plot_lift(bins=5).axes[0].get_title()
    'Lift'
    """
    figure, axis = _rates(fit, partial(lift, fit, newdata), ax, **options)
    axis.set(title="Lift", xlabel="Bins by predicted rate")
    return figure


def plot_double_lift(
    fit: Results,
    other: Results | Given,
    newdata: object = None,
    *,
    ax: AxesLike = None,
    **options: Any,
) -> Figure:
    """The rates in the table of `double_lift`, whose options it takes, as a Figure.

    It is drawn as in `plot_actual_expected`, and takes its `level`.

    >>> fit = glm("Visits ~ Age", ads, poisson())
    >>> fit.plot_double_lift(fit.update(". ~ Gender")).axes[0].get_title()
    'Double lift'
    """
    figure, axis = _rates(fit, partial(double_lift, fit, other, newdata), ax, **options)
    axis.set(title="Double lift", xlabel="Bins by this model's prediction over the other's")
    return figure


def plot_actual_expected(
    fit: Results,
    by: Given | list[Given],
    newdata: object = None,
    *,
    level: float = 0.95,
    ax: AxesLike = None,
    **options: Any,
) -> Figure:
    """The rates in `actual_expected`'s table, whose options it takes, as a matplotlib Figure.

    If the predictions are true, an error bar reaches the expected rate with probability `level`.
    The grey bars are in proportion to exposure.

    >>> glm("Visits ~ Age", ads, poisson()).plot_actual_expected("Gender").axes[0].get_xlabel()
    'Gender'
    """
    figure, axis = _rates(fit, partial(actual_expected, fit, by, newdata), ax, level, **options)
    axis.set_title("Actual and expected")
    return figure


def _rates(
    fit: Results,
    tabulate: Callable[..., pd.DataFrame],
    ax: AxesLike,
    level: float = 0.95,
    **options: Any,
) -> tuple[Figure, Axes]:
    check_level(level)
    table = tabulate(**options)
    figure, (axis,) = panels(1, ax, (5.5, 4.2))
    places, overall = np.arange(len(table)), table.actual.sum() / table.exposure.sum()
    size, style = (5, ".-") if len(table) <= 40 else (2.5, "_")
    # A line joins the bands of the last variable, within those of the others.
    outer = [cell[:-1] if table.index.nlevels > 1 else () for cell in table.index]
    gaps = [i for i in places[1:] if outer[i] != outer[i - 1]]
    x = np.insert(places.astype(float), gaps, np.nan)

    def line(column: str, colour: str, name: str) -> None:
        rates = np.insert(table[column].to_numpy(), gaps, np.nan)
        axis.plot(x, rates, style, color=colour, label=name, ms=size)

    line("expected_rate", RED, "Expected")
    axis.plot(places, table.actual_rate.to_numpy(), "o", color=BLUE, label="Actual", ms=size)
    if "other_rate" in table:
        line("other_rate", COLOURS[2], "Other model")
    axis.vlines(places, *error_bars(fit, table, level), color=BLUE, linewidth=size / 5)
    axis.axhline(overall, color=GREY, linestyle=":", linewidth=1, label="Overall")
    _exposure_bars(axis, table.exposure.to_numpy())
    depth = name_ticks(axis, cell_names(table.index))
    if ax is None:
        enlarge(figure, height=depth)
    name = ", ".join(str(name) for name in table.index.names if name)
    axis.set(xlabel=wrapped(name, inches_across(axis)), ylabel="Rate")
    axis.legend(edgecolor="none", loc="best", fontsize="small")
    return figure, axis


def _exposure_bars(axis: Axes, exposure: Array) -> None:
    """In the lowest fifth of the axes, which the rates are moved out of."""
    low, high = axis.get_ylim()
    axis.set_ylim(low - (high - low) / 4, high)
    corners = np.add.outer(np.arange(len(exposure)), [-0.4, -0.4, 0.4, 0.4]).ravel()
    heights = np.outer(exposure / exposure.max(), [0, 0.18, 0.18, 0]).ravel()
    style: dict[str, Any] = {"color": GREY, "alpha": 0.3, "linewidth": 0, "label": "Exposure"}
    axis.fill_between(corners, heights, transform=axis.get_xaxis_transform(), **style)


def plot_lorenz(
    fit: Results, newdata: object = None, *, ax: AxesLike = None, **options: Any
) -> Figure:
    """The curves of `lorenz`, whose options it takes, as a matplotlib Figure.

    >>> glm("Visits ~ Age", ads, poisson()).plot_lorenz().axes[0].get_title()
    'Lorenz curve'
    """
    table = lorenz(fit, newdata, **{"points": 500, **options})
    figure, (axis,) = panels(1, ax, (4.6, 4.5))
    exposure, actual, expected = table.to_numpy().T
    axis.plot(exposure, actual, color=BLUE, label=f"Actual: raw Gini = {table.attrs['gini']:.3f}")
    axis.plot(exposure, expected, color=RED, linewidth=1, label="Expected")
    axis.plot([0, 1], [0, 1], ":", color=GREY, linewidth=1)
    axis.set(title="Lorenz curve", ylabel="Share of the response")
    axis.set_xlabel("Share of exposure, from the lowest predicted rate")
    axis.legend(frameon=False, loc="upper left")
    return figure
