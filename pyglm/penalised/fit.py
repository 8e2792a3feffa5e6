"""A penalised fit: it predicts as any other, and refuses the inference that would be invalid."""

from dataclasses import dataclass
from math import nan
from textwrap import fill
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from pyglm.data.variables import label
from pyglm.errors import GLMError
from pyglm.fit import Fit
from pyglm.penalised.penalty import Penalty
from pyglm.results import printing
from pyglm.results.results import Results
from pyglm.results.summary import fit_notes

_SHOWN = 60  # coefficients, past which a report lists only the nonzero ones, and at most twice this


def refused(name: str) -> Any:
    def refuse(self: Results, *args: Any, **kwargs: Any) -> NoReturn:
        raise GLMError(
            f"{name}() would be invalid for a penalised fit: its estimates are shrunk and "
            "selected, so the usual standard errors and tests do not hold. Fit without penalty= "
            "for those, or compare penalties with cv_glm."
        )

    refuse.__name__, refuse.__doc__ = name, "Refused: it would be invalid under a penalty."
    return refuse


class Penalised(Results):
    """What a penalty changes in a fit of any family."""

    @property
    def penalty(self) -> Penalty:
        """The penalty."""
        return self.call.penalty

    @property
    def nonzero(self) -> list[str]:
        """The columns, besides the intercept, with a coefficient that is not zero."""
        assign = self.model.assign
        used = self.solution.coef.reshape(-1, len(assign) or 1).any(0)
        return list(self.model.names[used & (assign > 0)])

    @property
    def df_residual(self) -> float:
        """NaN: shrunk coefficients use up less than one degree of freedom each."""
        return nan

    @property
    def df_loglik(self) -> Any:
        """NaN likewise, and so are `aic` and `bic`."""
        return nan

    def summary(self, dispersion: None = None, vcov: None = None) -> Any:  # type: ignore[override]
        """The estimates and the deviances.

        >>> fit = glm("Purchased ~ Age", ads, binomial(), penalty=ridge(0.1))
        >>> list(fit.summary().coefficients.columns)
        ['Estimate']
        """
        if dispersion is not None or vcov is not None:
            self.vcov()
        return PenalisedSummary(self)

    def __repr__(self) -> str:
        return repr(self.summary()).strip("\n")

    vcov, covariance, unscaled_vcov = refused("vcov"), refused("vcov"), refused("vcov")
    anova, drop1, add1 = refused("anova"), refused("drop1"), refused("add1")
    confint, wald_test, vif = refused("confint"), refused("wald_test"), refused("vif")


class PenalisedFit(Penalised, Fit):
    """What `glm` returns with a `penalty`. Figures that count parameters, and `se`, are NaN.

    >>> fit = glm("Purchased ~ Age + Gender", ads, binomial(), penalty=lasso(0.05))
    >>> fit.nonzero
    ['Age']
    """

    def simulate(self, *args: Any, **kwargs: Any) -> Any:
        """As for any fit, if the family's dispersion is known."""
        self._need_dispersion("simulate()")
        return super().simulate(*args, **kwargs)

    def residuals(self, type: str = "deviance", *, seed: Any = None) -> pd.Series:
        """As for any fit; quantile residuals only if the family's dispersion is known."""
        if type == "quantile":
            self._need_dispersion("A quantile residual")
        return super().residuals(type, seed=seed)

    def _need_dispersion(self, purpose: str) -> None:
        if self.family.dispersion is None:
            raise GLMError(
                f"{purpose} needs the {self.family.name} family's dispersion, which a penalised "
                "fit does not estimate. Fit without penalty=."
            )

    influence, dfbetas, plot = refused("influence"), refused("dfbetas"), refused("plot")
    overdispersion_test = refused("overdispersion_test")


@dataclass(frozen=True, repr=False)
class PenalisedSummary:
    """The report of a penalised fit, as text and as HTML."""

    fit: Penalised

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
        hidden = len(fit.model.names) - len(self._shown())
        null, residual = printing.format_numbers([fit.null_deviance, fit.deviance], 5)
        lines = [f"({hidden:,} more are in fit.coef)"] * (hidden > 0)
        lines += ["", f"    Null deviance: {null}  on {fit.nobs:.10g} observations"]
        lines.append(f"Residual deviance: {residual}")
        if fit.omitted:
            rows = f"{fit.omitted} observation{'s' * (fit.omitted > 1)}"
            lines.append(f"  ({rows} deleted due to missingness)")
        if getattr(fit.family, "estimated", False):
            lines.append(f"Theta: {fit.theta:.5g}")
        note = "There are no standard errors or p-values: they do not hold under a penalty."
        return "\n".join([*lines, "", note, *(fill(note, 100) for note in fit_notes(fit))])


def _cells(column: pd.Series) -> list[str]:
    texts = printing.format_numbers(column, 4)
    return ["." if value == 0 else text for value, text in zip(column, texts, strict=True)]
