"""How predictions compare with what happened."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from pyglm.effects.actual_expected import actual_expected, lift
from pyglm.effects.metrics import scored_sample
from pyglm.effects.sample import Given
from pyglm.errors import check_level
from pyglm.plots.bins import Residuals, band_label, band_type
from pyglm.plots.canvas import (
    BLUE,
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

    >>> glm("Visits ~ Age", ads, poisson()).plot_lift(bins=5).axes[0].get_title()
    'Lift'
    """
    figure, axis = _rates(lift(fit, newdata, **options), ax)
    axis.set(title="Lift", xlabel="Bins of equal exposure, by predicted rate")
    return figure


def plot_actual_expected(
    fit: Results, by: Given, newdata: object = None, *, ax: AxesLike = None, **options: Any
) -> Figure:
    """The rates in `actual_expected`'s table, whose options it takes, as a matplotlib Figure.

    >>> glm("Visits ~ Age", ads, poisson()).plot_actual_expected("Gender").axes[0].get_xlabel()
    'Gender'
    """
    table = actual_expected(fit, by, newdata, **options)
    figure, axis = _rates(table, ax)
    axis.set(
        title="Actual and expected", xlabel=wrapped(table.index.name or "", inches_across(axis))
    )
    return figure


def _rates(table: pd.DataFrame, ax: AxesLike) -> tuple[Figure, Axes]:
    figure, (axis,) = panels(1, ax, (5.5, 4.2))
    places, overall = np.arange(len(table)), table.actual.sum() / table.exposure.sum()
    size, style = (5, ".-") if len(table) <= 40 else (2.5, "_")
    axis.plot(places, table.expected_rate.to_numpy(), style, color=RED, label="Expected", ms=size)
    axis.plot(places, table.actual_rate.to_numpy(), "o", color=BLUE, label="Actual", ms=size)
    axis.axhline(overall, color=GREY, linestyle=":", linewidth=1, label="Overall")
    depth = name_ticks(axis, table.index)
    if ax is None:
        enlarge(figure, height=depth)
    axis.set_ylabel("Rate")
    axis.legend(edgecolor="none", loc="best")
    return figure, axis
