"""Plots of a penalised path and of its cross-validation. Lambda falls from left to right."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from pyglm.plots.canvas import AxesLike, panels, side_legend, text

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


def plot_path(
    coef: pd.DataFrame, nonzero: pd.Series, standardized: bool, labels: int, ax: AxesLike
) -> Figure:
    """Each coefficient against lambda, with a legend for so many of the largest."""
    figure, axis = _axes(ax, nonzero)
    coef = coef.loc[coef.index > 0, coef.abs().max() > 0]
    coef = coef.iloc[:, np.argsort(-coef.abs().max().to_numpy(), kind="stable")]
    axis.axhline(0, color="0.3", linewidth=0.6)
    axis.plot(coef.index, coef.iloc[:, labels:], color="0.75", linewidth=0.7)
    lines = axis.plot(coef.index, coef.iloc[:, :labels], linewidth=1.6)
    if lines:
        names = [": ".join(map(str, n)) if isinstance(n, tuple) else n for n in coef.columns]
        side_legend(figure, axis, lines, [text(name, 44) for name in names[:labels]], ax is None)
    axis.set_ylabel("Standardised coefficient" if standardized else "Coefficient")
    return figure


def plot_losses(
    table: pd.DataFrame, choices: dict[str, float], measure: str, ax: AxesLike
) -> Figure:
    """The held-out loss against lambda, with a line at each of the `choices`."""
    figure, axis = _axes(ax, table["nonzero"])
    table = table[np.isfinite(table["mean"]) & (table.index > 0)]
    mean, se = table["mean"], table["se"]
    axis.fill_between(table.index, mean - se, mean + se, alpha=0.2, linewidth=0, label="± 1 SE")
    axis.plot(table.index, mean, marker=".", markersize=3)
    for (name, lam), style in zip(choices.items(), ("--", ":"), strict=True):
        axis.axvline(lam, color="0.2", linestyle=style, linewidth=1, label=f"{name}: {lam:.3g}")
    axis.legend(frameon=False)
    axis.set_ylabel(f"{measure}, held out")
    return figure


def _axes(ax: AxesLike, nonzero: pd.Series) -> tuple[Figure, Axes]:
    """Axes with lambda below, and the number of nonzero slopes above."""
    figure, (axis,) = panels(1, ax, (5.8, 4.2))
    axis.set_xscale("log")
    axis.xaxis.set_inverted(True)
    axis.set_xlabel("lambda")
    nonzero = nonzero[nonzero.index > 0]
    marks = nonzero.iloc[
        np.unique(np.linspace(0, len(nonzero) - 1, min(len(nonzero), 8)).astype(int))
    ]
    top = axis.secondary_xaxis("top")
    top.set_xticks(marks.index, marks.to_numpy())
    top.minorticks_off()
    top.set_xlabel("Nonzero coefficients")
    return figure, axis
