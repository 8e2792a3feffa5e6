"""Models compared by AIC and BIC."""

from math import isfinite

import numpy as np
import pandas as pd

from pyglm.comparison.same_rows import check_same_rows, check_same_strata
from pyglm.errors import GLMError, warn
from pyglm.results.mixed import is_restricted
from pyglm.results.results import Results
from pyglm.tables.titles import Fits, titled


def compare(fits: Fits) -> pd.DataFrame:
    """A row for each fit: its AIC and BIC, their excess over the least, and their weights.

    A weight is exp(-excess / 2), as a share of the sum (Burnham and Anderson 2002, 2.9). The fits
    need not be nested, but must share their rows, response and weights.

    Args:
        fits: A list of fits, or a dict of them by title.

    >>> fits = {f: glm("Visits ~ Age", ads, f) for f in ("poisson", "negative_binomial")}
    >>> compare(fits)["aic_weight"].round(2).to_dict()
    {'poisson': 0.0, 'negative_binomial': 1.0}
    """
    named = titled(fits, "compare()")
    _check_comparable(named)
    rows = [(fit.df_loglik, fit.loglik, fit.aic, fit.bic) for fit in named.values()]
    df, loglik, aic, bic = np.array(rows, float).T
    table = {"df": df, "loglik": loglik}
    for name, values in (("aic", aic), ("bic", bic)):
        excess = values - values.min()
        odds = np.exp(-excess / 2)
        table |= {name: values, f"delta_{name}": excess, f"{name}_weight": odds / odds.sum()}
    return pd.DataFrame(table, list(named))


def _check_comparable(named: dict[str, Results]) -> None:
    for title, fit in named.items():
        if not isfinite(fit.aic):
            raise GLMError(
                f"{title!r} has no finite AIC, which needs a full likelihood and no penalty. "
                "Compare quasi-likelihood, survey and GEE fits by anova(), and penalties by cv_glm."
            )
    fits = list(named.values())
    check_same_strata(fits)
    alike = all(map(is_restricted, fits)) and len({tuple(fit.model.names) for fit in fits}) == 1
    if any(map(is_restricted, fits)) and not alike:
        raise GLMError(
            "REML criteria can be compared only between fits with the same fixed effects. Fit "
            "them all with reml=False."
        )
    precisions = {bool(fit.family.normal) for fit in fits if fit.call.weights is not None}
    if len(precisions) > 1:
        raise GLMError(
            "As in R, a gaussian likelihood takes weights= as precisions and other families take "
            "them as repeats, so their AICs cannot be compared. Use freq_weights=, or metrics()."
        )
    if all(fit.has_rows for fit in fits):
        check_same_rows(fits)
    else:
        _check_same_totals(fits)
    if len({bool(fit.family.discrete or fit.family.categorical) for fit in fits}) > 1:
        warn(
            "Some of these likelihoods are probabilities and some are densities, which depend on "
            "the response's units. Their AICs cannot be compared."
        )


def _check_same_totals(fits: list[Results]) -> None:
    """All that a loaded model knows of its rows."""
    first, *others = (fit.solution.totals for fit in fits)
    for number, own in enumerate(others, 2):
        pairs = (first.nobs, own.nobs), (first.weight, own.weight), (first.mean, own.mean)
        if any(abs(a - b) > 1e-10 * (abs(a) + first.magnitude) for a, b in pairs):
            raise GLMError(
                f"Models 1 and {number} were fitted to different rows, responses or weights. "
                "Fit every model to the same rows."
            )
