"""The measures of prediction error that cross-validation offers."""

from collections.abc import Callable, Sequence
from functools import partial
from math import inf

import numpy as np

from pyglm.arrays import Array, namespace, to_host
from pyglm.design import costs
from pyglm.design.block import Block
from pyglm.design.design import Design
from pyglm.design.vector import VectorDesign
from pyglm.errors import GLMError, check_choice
from pyglm.estimation.linear_predictors import LinearPredictors
from pyglm.estimation.solution import Solution
from pyglm.families.family import Family, Observations

MEASURES = {
    "deviance": "Deviance",
    "mse": "Mean squared error",
    "mae": "Mean absolute error",
    "class": "Misclassification rate",
    "auc": "AUC",
}
_RANKED_VALUES = 2**24  # linear predictors in memory at a time, unless one lambda has more
_TIE = 1e-13  # BLAS may round the linear predictors of equal rows differently


def check_measure(measure: str, family: Family) -> None:
    check_choice("measure", measure, MEASURES)
    if measure == "auc" and (family.categorical or not family.takes_labels):
        raise GLMError(f"measure='auc' needs a binomial fit, not {family.name}. Use 'deviance'.")
    if measure == "class" and not family.takes_labels:
        raise GLMError(f"measure='class' needs a binomial or multinomial fit, not {family.name}.")


def of(design: Design, solutions: Sequence[Solution], measure: str) -> Callable[[Block], Array]:
    """The function from a block to each solution's weighted loss on it."""
    raws = design.raw(np.array([solution.coef for solution in solutions]).T)
    families = [solution.family for solution in solutions]

    def losses(block: Block) -> Array:
        used = block.weights > 0
        totals, y, wt = np.zeros(len(families)), block.y[used], block.weights[used]
        for first in range(0, len(families) if len(y) else 0, costs.VECTORS_AT_ONCE):
            for i, eta in enumerate(
                _etas(raws[:, first : first + costs.VECTORS_AT_ONCE], block), first
            ):
                totals[i] = float(_loss(families[i], measure, y, eta) @ wt)
        return np.where(np.isnan(totals), inf, totals)

    return losses


def _etas(raws: Array, block: Block) -> Array:
    """The linear predictor for each column of `raws`, in the rows of positive weight."""
    used = block.weights > 0
    etas = block.matvec(np.ascontiguousarray(raws))[used].T
    return etas if block.offset is None else etas + block.offset[used]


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


def aucs(design: Design, solutions: Sequence[Solution]) -> Array:
    """Each binomial solution's AUC on the design's rows, which must hold both classes.

    Ranks are no sum over blocks, so the linear predictors are gathered, a few lambdas at a time.
    """
    successes, failures = np.concatenate(list(design.rows.map(_class_weights)), axis=1)
    raws = design.raw(np.array([solution.coef for solution in solutions]).T)
    step = min(max(_RANKED_VALUES // len(successes), 1), costs.VECTORS_AT_ONCE)
    linkinv, areas = solutions[0].family.linkinv, []
    for first in range(0, len(solutions), step):
        parts = design.rows.map(partial(_etas, raws[:, first : first + step]))
        for eta in np.concatenate([to_host(part) for part in parts], axis=1):
            # Rank by eta, since probabilities round to 0 or 1. A link may be decreasing.
            low, high = linkinv(np.array([eta.min(), eta.max()]))
            areas.append(_auc(-eta if low > high else eta, successes, failures))
    return np.array(areas)


def _class_weights(block: Block) -> Array:
    """The weights of success and of failure, in the rows of positive weight."""
    y, wt = to_host(block.y), to_host(block.weights)
    return np.array([wt * y, wt * (1 - y)])[:, wt > 0]


def _auc(eta: Array, successes: Array, failures: Array) -> float:
    """The weighted Mann-Whitney statistic: P(a success has the greater eta) + P(a tie) / 2."""
    order = np.argsort(eta)
    eta = eta[order]
    distinct = np.flatnonzero(np.diff(eta, prepend=-inf) > _TIE * (1 + abs(eta)))
    successes, failures = (np.add.reduceat(w[order], distinct) for w in (successes, failures))
    below = np.cumsum(failures) - failures / 2
    return float((successes / successes.sum()) @ below / failures.sum())


def of_several(
    design: VectorDesign, solutions: Sequence[Solution], measure: str
) -> Callable[[Block], Array]:
    """Likewise for several linear predictors."""
    return partial(_of_several, [LinearPredictors(design, found) for found in solutions], measure)


def _of_several(each: list[LinearPredictors], measure: str, block: Block) -> Array:
    xp, totals = namespace(block.y), []
    for predictors in each:
        family, eta = predictors.family, predictors.limiting(block)
        y = family.response(block, len(eta))
        if measure == "deviance":
            loss = xp.where(block.weights > 0, family.working(y, eta, None).deviance, 0.0)
        elif measure == "class":
            predicted = family.response(
                Block(eta, None, {"y": 1.0 * family.mean(eta).argmax(0)}), len(eta)
            )
            loss = 1 - (family.observed(y) * family.observed(predicted)).sum(0)
        else:
            loss = (
                abs(family.observed(y) - family.mean(eta)) ** (2 if measure == "mse" else 1)
            ).sum(0)
        totals.append(block.total(loss))
    return np.array(totals)
