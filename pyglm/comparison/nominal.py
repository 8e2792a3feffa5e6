"""Tests of proportional odds, as `ordinal::nominal_test`."""

from dataclasses import replace
from math import nan

import numpy as np

from pyglm.arrays import Array
from pyglm.comparison import significance
from pyglm.comparison.scope import described, scope_of
from pyglm.comparison.table import DevianceTable
from pyglm.design.vector import VectorDesign
from pyglm.errors import GLMError, listing, warn
from pyglm.estimation.iwls import iwls
from pyglm.estimation.linear_predictors import count_invalid
from pyglm.refusals import check_offered
from pyglm.results.results import Results

_TITLES = {"df": "Df", "loglik": "logLik", "aic": "AIC", "statistic": "LRT", "p_value": "Pr(>Chi)"}


def nominal_test(fit: Results) -> DevianceTable:
    """Test, term by term, that an ordinal model's slopes are the same at every threshold.

    Each row is the likelihood ratio test of adding that term to `nominal=`. It is NaN, with a
    warning, if the thresholds of the larger model cross, or if that model does not converge.

    >>> list(glm("pmin(Visits, 2) ~ Age + Gender", ads, ordinal()).nominal_test().index)
    ['<none>', 'Age', 'Gender']
    """
    if not fit.family.ordered:
        raise GLMError(f"nominal_test() is for ordinal() fits, and this one is {fit.family.name}.")
    check_offered(fit.call, "likelihood ratio")
    model, nominal = fit.model, fit.layout.columns[0]
    numbers = [i for i in range(1, len(model.term_labels) + 1) if i not in model.assign[nominal]]
    labels = [model.term_labels[i - 1] for i in numbers]
    larger = [_freed(fit, np.union1d(nominal, _with_margins(fit, i))) for i in numbers]
    deviance, rank = np.array([(fit.solution.least_deviance, fit.rank), *larger]).T
    if failed := [name for name, own in zip(labels, deviance[1:], strict=True) if np.isnan(own)]:
        warn(
            f"There is no test of {listing(failed)}: with its own slope at each threshold, the "
            "thresholds cross or the fit does not converge. Merge rare classes or levels."
        )
    loglik, df = fit.loglik + (fit.deviance - deviance) / 2, rank[1:] - rank[0]
    columns = significance.below_blank({"df": df}) | {"loglik": loglik, "aic": 2 * (rank - loglik)}
    tests = significance.tested((deviance[0] - deviance[1:]).clip(0), df, 1.0)
    columns |= significance.below_blank(tests)
    heading = f"Tests of nominal effects\n\nModel:\n{described(model)}"
    return DevianceTable.of(["<none>", *labels], columns, heading, _TITLES)


def _with_margins(fit: Results, number: int) -> Array:
    """The columns of a term and of its margins, without which its coding would matter."""
    terms = list(scope_of(fit.model))
    inside = [i for i, term in enumerate(terms, 1) if term <= terms[number - 1]]
    return np.flatnonzero(np.isin(fit.model.assign, inside))


def _freed(fit: Results, nominal: Array) -> tuple[float, int]:
    """The deviance and rank of the model whose thresholds have these columns."""
    *thresholds, location = fit.layout.predictors
    design = VectorDesign(
        fit.training.design,
        (*(own._replace(constant=False) for own in thresholds), location),
        (*[nominal] * len(thresholds), np.setdiff1d(fit.layout.columns[-1], nominal)),
    )
    control = replace(fit.call.control, trace=False)
    found = iwls(design, fit.family, control, totals=fit.solution.totals)
    return nan if count_invalid(design, found) else found.least_deviance, found.rank
