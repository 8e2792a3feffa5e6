"""How far predictions miss rows that were held out."""

from collections.abc import Callable, Sequence
from math import inf

import numpy as np

from pyglm.arrays import Array, namespace
from pyglm.design.block import Block
from pyglm.design.design import Design
from pyglm.errors import GLMError
from pyglm.estimation.solution import Solution
from pyglm.families.family import Family, Observations

MEASURES = {
    "deviance": "Deviance",
    "mse": "Mean squared error",
    "mae": "Mean absolute error",
    "class": "Misclassification rate",
}


def check_measure(measure: str, family: Family) -> None:
    if measure == "class" and not family.takes_labels:
        raise GLMError(f"measure='class' needs a binomial or multinomial fit, not {family.name}.")


def of(design: Design, solutions: Sequence[Solution], measure: str) -> Callable[[Block], Array]:
    """The function from a block to each solution's weighted loss on it."""
    raws = design.raw(np.array([solution.coef for solution in solutions]).T)
    families = [solution.family for solution in solutions]

    def losses(block: Block) -> Array:
        used = block.weights > 0
        totals, y, wt = np.zeros(len(families)), block.y[used], block.weights[used]
        for first in range(0, len(families) if len(y) else 0, 32):
            etas = block.matvec(np.ascontiguousarray(raws[:, first : first + 32]))[used].T
            etas = etas if block.offset is None else etas + block.offset[used]
            for i, eta in enumerate(etas, first):
                totals[i] = float(_loss(families[i], measure, y, eta) @ wt)
        return np.where(np.isnan(totals), inf, totals)

    return losses


def _loss(family: Family, measure: str, y: Array, eta: Array) -> Array:
    xp = namespace(eta)
    if measure != "deviance":
        mu = family.linkinv(eta)
        if measure == "class":
            return xp.where(mu > 0.5, 1 - y, y)
        return (y - mu) ** 2 if measure == "mse" else abs(y - mu)
    if not family.admits(eta):
        return xp.full_like(y, inf)
    if family.estimated:  # deviances under different thetas do not compare
        return -2 * family.loglik(Observations(y, eta, xp.ones_like(y)), 1.0)
    return family.deviance_at(y, eta)
