"""The rows of a fit as it used them: R's `model.matrix`, `fit$y` and `weights`."""

import pandas as pd

from pyglm.arrays import Array, namespace
from pyglm.capacity import check_table
from pyglm.design.block import Block
from pyglm.results.predict import class_labels
from pyglm.results.residuals import check_type
from pyglm.results.results import Results
from pyglm.results.rowwise import unit_weights


def model_matrix(fit: Results) -> pd.DataFrame:
    """The model matrix of the rows in use, which the fit itself never built.

    >>> list(glm("Purchased ~ Age + Gender", ads, binomial()).model_matrix().columns)
    ['(Intercept)', 'Age', 'GenderMale']
    """
    training = fit.training
    check_table("model_matrix()", training.design.rows.n, training.design.size, "Use fewer rows.")
    return training.by_row(training.design.matrix(), fit.model.names)


def response(fit: Results) -> pd.Series:
    """The response as it was fitted: for a binomial, proportions; for a multinomial, classes."""
    training = fit.training
    y = training.by_row(training.design.rows.column(lambda block: block.y))
    return class_labels(fit.model.classes, y) if fit.family.categorical else y


def weights(fit: Results, type: str = "prior") -> pd.Series:
    """The `"prior"` weights, with any binomial trials; or the `"working"` weights at the optimum.

    >>> float(glm("Purchased ~ Age", ads, binomial()).weights().sum())
    400.0
    """
    check_type(fit, type, ("prior",) if fit.layout.several else ("prior", "working"), ("working",))
    training = fit.training
    if type == "prior":
        return training.by_row(training.design.rows.column(unit_weights))
    eta_of, family = fit.solution.eta(training.design), fit.family

    def working(block: Block) -> Array:
        eta, wt = eta_of(block), unit_weights(block)
        xp, information = namespace(eta), family.working(block.y, eta, "expected").weight
        return xp.where(xp.isfinite(eta) & (wt > 0), wt * information, 0.0)

    return training.by_row(training.design.rows.column(working))
