"""The model with only the offset and any intercepts."""

from math import inf

import numpy as np

from pyglm.arrays import namespace
from pyglm.control import Control
from pyglm.design.block import Block
from pyglm.design.design import Design, narrowed
from pyglm.design.vector import VectorDesign
from pyglm.estimation.iwls import iwls
from pyglm.estimation.solution import Solution
from pyglm.estimation.totals import Totals
from pyglm.estimation.vector import VectorProblem
from pyglm.families import VectorFamily


def vector_null_deviance(
    design: VectorDesign, family: VectorFamily, totals: Totals, intercepts: list[bool]
) -> float:
    """The null deviance of several predictors; `intercepts` says which of them have one."""
    predictors = design.predictors
    if family.symmetric:  # as under a penalty, where no predictor is the reference
        predictors = (predictors[0]._replace(fixed=True), *predictors[1:])
    kept = [
        intercept and not predictor.fixed
        for intercept, predictor in zip(intercepts, predictors, strict=True)
    ]
    base = narrowed(design.base.constant(), np.arange(int(any(kept))))
    null = VectorDesign(base, predictors, tuple(np.arange(int(intercept)) for intercept in kept))
    complete = all(intercepts[family.symmetric : len(intercepts) - predictors[-1].location])
    if complete and not totals.has_offset:
        known = family.null_deviance(VectorProblem.of(null, family, totals, False)[0].statistics())
        if known is not None:
            return known
    return iwls(null, family, Control(), totals=totals).least_deviance


def null_deviance(design: Design, solution: Solution, intercept: bool) -> float:
    """The deviance with only the offset, and the intercept if the model has one."""
    family, totals = solution.family, solution.totals
    if intercept and totals.has_offset:
        return iwls(design.constant(), family, Control(), totals=totals).least_deviance
    if not (intercept or totals.has_offset):
        with np.errstate(all="ignore"):
            null_mean = family.linkinv(np.zeros(1))
        if np.isfinite(null_mean).all() and not family.validmu(null_mean):  # as 0 is for Poisson
            return inf

    def total(block: Block) -> float:
        zeros = namespace(block.y).zeros_like(block.y)
        if totals.has_offset and not family.truncated:  # where a mean may round to its limit
            shares = block.weigh(family.deviance_at(block.y, block.offset))
        else:
            eta = zeros if block.offset is None else block.offset
            mean = zeros + totals.mean if intercept else family.linkinv(eta)
            shares = family.dev_resids(block.y, mean, block.weights)
        return float((shares if block.zero_weight is None else shares[~block.zero_weight]).sum())

    return design.rows.reduce(total)
