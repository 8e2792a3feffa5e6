"""The residuals of a fit's own rows."""

from collections.abc import Sequence
from functools import partial

import pandas as pd

from pyglm.errors import GLMError, check_choice, listing
from pyglm.estimation.linear_predictors import LinearPredictors
from pyglm.results import rowwise, vector
from pyglm.results.results import Results


def residuals(fit: Results, kind: str) -> pd.Series | pd.DataFrame:
    if fit.layout.several:
        check_type(
            fit, kind, ("response", "pearson", "deviance"), ("working", "quantile", "partial")
        )
        training = fit.training
        predictors = LinearPredictors(fit.layout.vector(training.design), fit.solution)
        values = training.design.rows.column(partial(vector.residuals, predictors, kind))
        return training.by_row(values, list(fit.model.classes))
    check_choice("type", kind, (*rowwise.RESIDUALS, "quantile", "partial"))
    training, family = fit.training, fit.family
    eta = fit.solution.eta(training.design)
    return training.by_row(
        training.design.rows.column(lambda b: rowwise.residuals(family, kind, b, eta(b)))
    )


def check_type(fit: Results, kind: str, offered: Sequence[str], others: Sequence[str]) -> None:
    """Like `check_choice`, where the `others` are types that other families have."""
    if kind in others and kind not in offered:
        raise GLMError(f"A {fit.family.name} fit has no type={kind!r}. Use {listing(offered)}.")
    check_choice("type", kind, offered)
