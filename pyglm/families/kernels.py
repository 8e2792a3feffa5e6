"""The commonest families in one compiled sweep, where `Family.working` takes a dozen in NumPy.

A formula here gives a row's deviance, score, expected and observed weight. It need not be finite
where the row is extreme: the whole block is then left to `Family.working`.
"""

from math import inf, isfinite, nan

import numpy as np

from pyglm.arrays import Array
from pyglm.design.block import Block
from pyglm.design.compiled import Loop
from pyglm.design.elementary import exp, in_order, log, log1p
from pyglm.families.binomial import binomial
from pyglm.families.family import Family, Information, Working
from pyglm.families.negative_binomial import negative_binomial
from pyglm.families.numerics import ABOVE_MINUS_ONE, FAR_ETA
from pyglm.families.power_links import Log
from pyglm.families.power_variance import gamma, poisson
from pyglm.families.probability_links import Logit
from pyglm.families.quasi import quasibinomial, quasipoisson

Row = tuple[float, float, float, float]


@in_order
def _logistic(y: float, eta: float, _: float) -> Row:
    odds = exp(-abs(eta))  # of the less likely outcome
    share = 1 / (1 + odds)
    residual, smaller = y - (eta >= 0), odds * share
    deviance = 2 * (log1p(odds) - residual * eta) if y * y == y else nan
    weight = smaller * share
    return deviance, residual + (smaller if eta >= 0 else -smaller), weight, weight


@in_order
def _poisson(y: float, eta: float, _: float) -> Row:
    mu = exp(eta)
    difference = y - mu
    return 2 * (y * log1p(max(difference / mu, ABOVE_MINUS_ONE)) - difference), difference, mu, mu


@in_order
def _gamma(y: float, eta: float, _: float) -> Row:
    ratio = y * exp(-eta)
    return 2 * (ratio - 1 - log(ratio)), ratio - 1, 1.0, ratio


@in_order
def _negative_binomial(y: float, eta: float, alpha: float) -> Row:
    mu = exp(eta)
    ratio, inflation = 1 / (1 + alpha * mu), 1 + alpha * y
    score, scale = (y - mu) * ratio, inflation * ratio
    own = y * log1p(max(score / (mu * scale), ABOVE_MINUS_ONE))
    deviance = 2 * (own - log1p(alpha * score) * (1 / alpha)) if scale > 1e-3 else nan
    return deviance, score, mu * ratio, mu * ratio * scale


_formula = _poisson  # for which each loop below has its own


def _sweep(alpha: float, y: Array, eta: Array, observed: bool, out: tuple[Array, ...]) -> float:
    (deviance, score, weight), total = out, 0.0
    for i in range(len(y)):
        own, score[i], expected, curvature = _formula(y[i], eta[i], alpha)
        deviance[i], weight[i] = own, curvature if observed else expected
        total += own if abs(eta[i]) <= FAR_ETA else nan
    return total


_LOOPS: dict[tuple[type, type], Loop] = {
    (family, link): loop
    for formula, link, families in (
        (_logistic, Logit, (binomial, quasibinomial)),
        (_poisson, Log, (poisson, quasipoisson)),
        (_gamma, Log, (gamma,)),
        (_negative_binomial, Log, (negative_binomial,)),
    )
    for loop in [Loop(_sweep, {"_formula": formula})]
    for family in families
}


def working_rows(family: Family, block: Block, eta: Array, information: Information) -> Working:
    """`family.working` on a block. Compiled, that gains 4x, and a large fit 1.3x to 2x."""
    loop = _LOOPS.get((type(family), type(family.link))) if block.compiled else None
    if loop and type(eta) is np.ndarray and eta.ndim == 1:
        theta, out = family.parameter, tuple(np.empty((3, len(eta))))
        loop = _LOOPS[poisson, Log] if theta == inf else loop
        if isfinite(loop(1 / (theta or inf), block.y, eta, information == "observed", out)):
            return Working(*out)
    return family.working(block.y, eta, information)
