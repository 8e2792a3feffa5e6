"""How predictions compare with what happened."""

from typing import Any

import numpy as np

from pyglm.effects.actual_expected import actual_expected, lift
from pyglm.errors import check_level
from pyglm.plots.canvas import ACCENT, FAINT, INK, name_ticks, panels, text
from pyglm.results.p_values import critical_value
from pyglm.results.results import Results


def plot_calibration(
    fit: Results, newdata: Any = None, *, level: float = 0.95, ax: Any = None, **options: Any
) -> Any:
    """Observed against predicted rates in the bins of `lift`, whose options it takes.

    The band around the diagonal is where a bin should fall, with probability `level`, if the
    predictions are true. It returns the matplotlib Figure.

    >>> glm("Purchased ~ Age", ads, binomial()).plot_calibration(bins=5).axes[0].get_xlabel()
    'Predicted'
    """
    check_level(level)
    table = lift(fit, newdata, **options)
    figure, (axis,) = panels(1, ax, (4.6, 4.2))
    x = table.expected_rate.to_numpy()
    width = critical_value(level, fit.df_wald) * np.nan_to_num(table.se.to_numpy() * abs(x))
    low, high = np.clip([x - width, x + width], *fit.family.mu_range)
    name = f"{100 * level:g}% range if calibrated"
    axis.fill_between(x, low, high, color=FAINT, alpha=0.2, linewidth=0, label=name)
    axis.plot(x, x, ":", color=FAINT, linewidth=1)
    axis.plot(x, table.actual_rate.to_numpy(), "o", color=INK)
    axis.set(title="Calibration", xlabel="Predicted", ylabel="Observed")
    axis.legend(frameon=False, loc="upper left")
    return figure


def plot_lift(fit: Results, newdata: Any = None, *, ax: Any = None, **options: Any) -> Any:
    """The actual and expected rate in each bin of `lift`, whose options it takes, as a Figure.

    >>> glm("Visits ~ Age", ads, poisson()).plot_lift(bins=5).axes[0].get_title()
    'Lift'
    """
    figure, axis = _rates(lift(fit, newdata, **options), ax)
    axis.set(title="Lift", xlabel="Bins of equal exposure, by predicted rate")
    return figure


def plot_actual_expected(
    fit: Results, by: Any, newdata: Any = None, *, ax: Any = None, **options: Any
) -> Any:
    """The rates in `actual_expected`'s table, whose options it takes, as a matplotlib Figure.

    >>> glm("Visits ~ Age", ads, poisson()).plot_actual_expected("Gender").axes[0].get_xlabel()
    'Gender'
    """
    table = actual_expected(fit, by, newdata, **options)
    figure, axis = _rates(table, ax)
    axis.set(title="Actual and expected", xlabel=text(table.index.name or ""))
    return figure


def _rates(table: Any, ax: Any) -> tuple[Any, Any]:
    figure, (axis,) = panels(1, ax, (5.5, 4.2))
    places, overall = np.arange(len(table)), table.actual.sum() / table.exposure.sum()
    size, style = (5, ".-") if len(table) <= 40 else (2.5, "_")
    axis.plot(
        places, table.expected_rate.to_numpy(), style, color=ACCENT, label="Expected", ms=size
    )
    axis.plot(places, table.actual_rate.to_numpy(), "o", color=INK, label="Actual", ms=size)
    axis.axhline(overall, color=FAINT, linestyle=":", linewidth=1, label="Overall")
    name_ticks(axis, table.index)
    axis.set_ylabel("Rate")
    axis.legend(edgecolor="none", loc="best")
    return figure, axis
