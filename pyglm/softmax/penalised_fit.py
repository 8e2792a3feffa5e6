"""A penalised multinomial fit."""

from typing import Any

import pandas as pd

from pyglm.data.variables import label
from pyglm.penalised.fit import PenalisedFit, PenalisedSummary, refused
from pyglm.results import printing
from pyglm.softmax.fit import MultinomialFit

_SHOWN = 60  # rows of coefficients, past which a report lists only the first that are not zero


class PenalisedMultinomialFit(MultinomialFit):
    """It has coefficients for every class. Figures that count parameters, and `se`, are NaN.

    >>> glm("pmin(Visits, 2) ~ Age", ads, multinomial(), penalty=ridge(0.1)).coef.shape
    (2, 3)
    """

    penalty: Any = PenalisedFit.penalty
    df_residual: Any = PenalisedFit.df_residual
    df_loglik: Any = PenalisedFit.df_loglik

    @property
    def nonzero(self) -> list[str]:
        """The columns, besides the intercept, whose coefficient is not zero for some class."""
        used = self.solution.coef.reshape(len(self.classes), -1).any(0)
        return list(self.model.names[used & (self.model.assign > 0)])

    def summary(self, vcov: None = None) -> Any:  # type: ignore[override]
        """The estimates and the deviances.

        >>> fit = glm("pmin(Visits, 2) ~ Age", ads, multinomial(), penalty=ridge(0.1))
        >>> list(fit.summary().coefficients.columns)
        [0, 1, 2]
        """
        if vcov is not None:
            self.vcov()
        return _Summary(self)  # type: ignore[arg-type]

    def __repr__(self) -> str:
        return repr(self.summary()).strip("\n")

    vcov, covariance, unscaled_vcov = refused("vcov"), refused("vcov"), refused("vcov")
    anova, drop1, add1 = refused("anova"), refused("drop1"), refused("add1")
    odds_ratios, vif = refused("odds_ratios"), refused("vif")
    confint, wald_test = refused("confint"), refused("wald_test")


class _Summary(PenalisedSummary):
    @property
    def coefficients(self) -> pd.DataFrame:
        return self.fit.coef

    def _shown(self) -> pd.DataFrame:
        coef = self.fit.coef
        return coef if len(coef) <= _SHOWN else coef[coef.any(axis=1)].iloc[:_SHOWN]

    def _table(self) -> tuple[list[str], dict[str, list[str]]]:
        coef = self._shown()
        return list(coef.index), {label(k): _cells(column) for k, column in coef.items()}


def _cells(column: pd.Series) -> list[str]:
    texts = printing.format_numbers(column, 4)
    return ["." if value == 0 else text for value, text in zip(column, texts, strict=True)]
