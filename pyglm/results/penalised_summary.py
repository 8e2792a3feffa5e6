"""The report of a penalised fit, which has no standard errors."""

from dataclasses import dataclass
from textwrap import fill
from typing import Any

import numpy as np
import pandas as pd

from pyglm.data.variables import label
from pyglm.results import printing
from pyglm.results.results import Results
from pyglm.results.summary import fit_notes

_SHOWN = 60  # coefficients, past which a report lists only the nonzero ones, and at most twice this


@dataclass(frozen=True, repr=False)
class PenalisedSummary:
    """The report of a penalised fit, as text and as HTML."""

    fit: Results

    def __getattr__(self, name: str) -> Any:
        shared = ("call", "family", "penalty", "nonzero", "deviance", "null_deviance", "theta")
        if name not in (*shared, "aliased", "iterations", "converged"):
            raise AttributeError(f"The summary of a penalised fit has no field {name!r}.")
        return getattr(self.fit, name)

    @property
    def coefficients(self) -> pd.DataFrame:
        coef: Any = self.fit.coef  # a table already, if there are several classes
        return coef.to_frame("Estimate") if coef.ndim == 1 else coef

    def __repr__(self) -> str:
        return "\n".join([self._heading(), printing.text_table(*self._table()), self._footing()])

    def _repr_html_(self) -> str:
        parts = printing.html_text(self._heading()), printing.html_table(*self._table())
        return f"<div>{''.join(parts)}{printing.html_text(self._footing())}</div>"

    def _shown(self) -> pd.DataFrame:
        coef = self.coefficients
        return coef if len(coef) <= _SHOWN else coef[(coef != 0).any(axis=1)].iloc[: 2 * _SHOWN]

    def _heading(self) -> str:
        fit = self.fit
        counts = f"{len(fit.nonzero):,} of {np.count_nonzero(fit.model.assign):,} slopes nonzero"
        call = fill(str(fit.call), 100, subsequent_indent="    ")
        return f"\nCall:\n{call}\n\nCoefficients ({counts}):"

    def _table(self) -> tuple[list[str], dict[str, list[str]]]:
        coef = self._shown()
        return list(coef.index), {label(name): _cells(column) for name, column in coef.items()}

    def _footing(self) -> str:
        fit = self.fit
        hidden = len(self.coefficients) - len(self._shown())
        null, residual = printing.format_numbers([fit.null_deviance, fit.deviance], 5)
        lines = [f"({hidden:,} more are in fit.coef)"] * (hidden > 0)
        lines += ["", f"    Null deviance: {null}  on {fit.nobs:.10g} observations"]
        lines.append(f"Residual deviance: {residual}")
        if fit.omitted:
            rows = f"{fit.omitted} observation{'s' * (fit.omitted > 1)}"
            lines.append(f"  ({rows} deleted due to missingness)")
        if fit.family.estimated:
            lines.append(f"Theta: {fit.theta:.5g}")
        note = "There are no standard errors or p-values: they do not hold under a penalty."
        return "\n".join([*lines, "", note, *(fill(note, 100) for note in fit_notes(fit))])


def _cells(column: pd.Series) -> list[str]:
    texts = printing.format_numbers(column, 4)
    return ["." if value == 0 else text for value, text in zip(column, texts, strict=True)]
