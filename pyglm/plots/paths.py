"""Pictures of a path and of its cross-validation. Lambda falls from left to right."""

from typing import Any

import numpy as np
import pandas as pd

from pyglm.plots.canvas import panels, text


def plot_path(
    coef: pd.DataFrame, nonzero: pd.Series, standardized: bool, labels: int, ax: Any
) -> Any:
    ax = _axes(ax, nonzero)
    coef = coef.loc[coef.index > 0, coef.abs().max() > 0]
    coef = coef.iloc[:, np.argsort(-coef.abs().max().to_numpy(), kind="stable")]
    ax.axhline(0, color="0.3", linewidth=0.6)
    ax.plot(coef.index, coef.iloc[:, labels:], color="0.75", linewidth=0.7)
    lines = ax.plot(coef.index, coef.iloc[:, :labels], linewidth=1.6)
    if lines:
        names = [": ".join(map(str, n)) if isinstance(n, tuple) else n for n in coef.columns]
        place = {"loc": "center left", "bbox_to_anchor": (1, 0.5)}
        ax.legend(lines, [text(name) for name in names[:labels]], frameon=False, **place)
    ax.set_ylabel("Standardised coefficient" if standardized else "Coefficient")
    return ax.figure.figure


def plot_losses(table: pd.DataFrame, choices: dict[str, float], measure: str, ax: Any) -> Any:
    ax = _axes(ax, table["nonzero"])
    table = table[np.isfinite(table["mean"]) & (table.index > 0)]
    mean, se = table["mean"], table["se"]
    ax.fill_between(table.index, mean - se, mean + se, alpha=0.2, linewidth=0, label="± 1 SE")
    ax.plot(table.index, mean, marker=".", markersize=3)
    for (name, lam), style in zip(choices.items(), ("--", ":"), strict=True):
        ax.axvline(lam, color="0.2", linestyle=style, linewidth=1, label=f"{name}: {lam:.3g}")
    ax.legend(frameon=False)
    ax.set_ylabel(f"{measure}, held out")
    return ax.figure.figure


def _axes(ax: Any, nonzero: pd.Series) -> Any:
    """Axes with lambda below, and the number of nonzero slopes above."""
    ax = panels(1, ax, (6.5, 4.2))[1][0]
    ax.set_xscale("log")
    ax.xaxis.set_inverted(True)
    ax.set_xlabel("lambda")
    nonzero = nonzero[nonzero.index > 0]
    marks = nonzero.iloc[
        np.unique(np.linspace(0, len(nonzero) - 1, min(len(nonzero), 8)).astype(int))
    ]
    top = ax.secondary_xaxis("top")
    top.set_xticks(marks.index, marks.to_numpy())
    top.minorticks_off()
    top.set_xlabel("Nonzero coefficients")
    return ax
