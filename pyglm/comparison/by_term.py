"""Analysis of deviance within one fit: sequential, and `car`'s types II and III."""

from math import nan

import numpy as np

from pyglm.comparison.refits import submodels
from pyglm.comparison.scope import (
    columns_of,
    response_of,
    scope_of,
)
from pyglm.comparison.significance import (
    anova_titles,
    below_blank,
    changes,
    design_df,
    satterthwaite_table,
    tested,
    tested_as_anova,
    warn_of_needless_f,
    with_design_titles,
)
from pyglm.comparison.table import DevianceTable
from pyglm.results.results import Results

RESIDUAL_TITLES = {"resid_df": "Resid. Df", "resid_deviance": "Resid. Dev"}
CHANGE_TITLES = {"df": "Df", "deviance": "Deviance"}
_CAR_TITLES = {
    "LRT": {"statistic": "LR Chisq", "df": "Df", "p_value": "Pr(>Chisq)"},
    "Rao": {"statistic": "Rao Chisq", "df": "Df", "p_value": "Pr(>Chisq)"},
    "Wald": {"df": "Df", "statistic": "Chisq", "p_value": "Pr(>Chisq)"},
    "F": {"deviance": "Sum Sq", "df": "Df", "statistic": "F value", "p_value": "Pr(>F)"},
}


def sequential(fit: Results, test: str) -> DevianceTable:
    """Each term, after those to its left."""
    warn_of_needless_f(fit, test)
    labels = fit.model.term_labels
    models = [columns_of(fit.model, range(i + 1)) for i in range(len(labels) + 1)]
    pairs = list(zip([models[0], *models], models, strict=False))  # the first gives the NULL row
    if fit.call.mixed and test == "F":
        return satterthwaite_table(fit, labels, pairs[1:])
    found = changes(submodels(fit), pairs, test)
    df, chisq = found.df[1:], found.chisq[1:]
    columns = below_blank({"df": df, "deviance": found.deviance[1:]})
    columns["resid_df"] = fit.df_residual + fit.rank - found.large[:, 1]
    columns["resid_deviance"] = found.large[:, 0]
    rao = {"rao": chisq} if test == "Rao" else {}
    columns |= below_blank(rao | tested_as_anova(fit, test, chisq, df))
    heading = (
        f"Analysis of Deviance Table\n\nModel: {fit.family.title}, link: {fit.family.link.name}"
        f"\n\nResponse: {response_of(fit.model)}\n\nTerms added sequentially (first to last)\n\n"
    )
    titles = with_design_titles(fit, CHANGE_TITLES | RESIDUAL_TITLES | anova_titles(test))
    return DevianceTable.of(["NULL", *labels], columns, heading, titles)


def marginal(fit: Results, kind: int, test: str) -> DevianceTable:
    """Each term, after all the others (type III) or all that do not contain it (type II)."""
    model, nested = fit.model, submodels(fit)
    terms = dict(enumerate(scope_of(model), 1))
    labels, numbers = list(model.term_labels), list(terms)
    if kind == 3 and test == "Wald" and model.intercept and not fit.layout.conditional:
        labels, numbers = ["(Intercept)", *labels], [0, *numbers]
    pairs = []
    for number in numbers:
        kept = {0} | {i for i in terms if kind == 3 or not terms[number] < terms[i]}
        pairs.append((columns_of(model, kept - {number}), columns_of(model, kept)))
    if fit.call.mixed and test == "F":
        return satterthwaite_table(fit, labels, pairs)
    found = changes(nested, pairs, test)
    columns = {"df": found.df, "deviance": found.deviance}
    heading = f"Analysis of Deviance Table (Type {'I' * kind} tests)\n\n"
    heading += f"Response: {response_of(model)}"
    if test != "F":
        columns |= tested(found.chisq, found.df, fit.dispersion, design_df(fit))
        return DevianceTable.of(
            labels, columns, heading, with_design_titles(fit, _CAR_TITLES[test])
        )
    pearson, df_residual = nested.pearson(), fit.df_residual
    scale = pearson / df_residual if df_residual > 0 else nan
    columns |= tested(found.chisq, found.df, scale, df_residual)
    last = (df_residual, pearson, nan, nan)
    columns = {name: np.append(columns[name], x) for name, x in zip(columns, last, strict=True)}
    heading += "\nError estimate based on Pearson residuals \n"
    return DevianceTable.of([*labels, "Residuals"], columns, heading, _CAR_TITLES[test])
