"""Tests of the terms of a model with smooths, as mgcv's `anova`."""

from math import inf

import numpy as np

from pyglm.comparison.nested import wald_between
from pyglm.comparison.scope import columns_of, response_of, scope_of
from pyglm.comparison.table import DevianceTable
from pyglm.results.results import Results
from pyglm.results.smooth_tests import smooth_table


def wald_tests(fit: Results, kind: int, numbers: list[int] | None = None) -> DevianceTable:
    """Each term, or those with these numbers, after all the others; by Wood's test for a smooth.

    Of type 2, a term is tested after those that do not contain it.
    """
    from scipy.special import chdtrc, fdtrc

    model, df_residual = fit.model, fit.df_wald
    terms, smooths, rows = dict(enumerate(scope_of(model), 1)), smooth_table(fit), []
    owners = np.array([own.term for _, own in fit.layout.smooths])
    for number, label in enumerate(model.term_labels, 1):
        if numbers is not None and number not in numbers:
            continue
        if number in owners:
            rows += smooths[owners == number].itertuples()
            continue
        kept = {0} | {i for i in terms if kind != 2 or not terms[number] < terms[i]}
        masks = (fit.layout.within(columns_of(model, own)) for own in (kept - {number}, kept))
        chisq, df = wald_between(fit.solution, *masks)
        chisq = chisq / fit.dispersion if df else np.nan
        if df_residual < inf:
            rows.append((label, df, df, (f := chisq / max(df, 1)), fdtrc(df, df_residual, f)))
        else:
            rows.append((label, df, df, chisq, chdtrc(df, chisq)))
    names, *columns = np.array(rows, object).reshape(-1, 5).T
    statistic, tail = ("F", "Pr(>F)") if df_residual < inf else ("Chisq", "Pr(>Chisq)")
    titles = {"edf": "edf", "df": "Ref.df", "statistic": statistic, "p_value": tail}
    heading = f"Wald tests (Type {'II' if kind == 2 else 'III'})\n\nResponse: {response_of(model)}"
    return DevianceTable.of(list(names), dict(zip(titles, columns, strict=True)), heading, titles)
