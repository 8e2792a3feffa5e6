"""The part of a model that no penalty touches: where every path begins."""

from dataclasses import replace
from math import inf, nan

import numpy as np

from pyglm.arrays import Array, namespace
from pyglm.call import Call
from pyglm.design import matrices
from pyglm.design.block import Block
from pyglm.design.design import Design
from pyglm.errors import GLMError, listing
from pyglm.families import Family
from pyglm.results.results import AnyModel
from pyglm.results.rowwise import null_deviance
from pyglm.solvers.iwls import first_family, iwls
from pyglm.solvers.solution import Solution
from pyglm.solvers.totals import Totals

_FEW = 32


def null_fit(call: Call, model: AnyModel, design: Design, totals: Totals, free: Array) -> Solution:
    """The optimum at an infinite lambda, where only the `free` columns count.

    Its deviance is infinite if none is free and a linear predictor of zero has no valid mean.
    """
    family, coef, aliased = call.family, np.zeros(design.size), np.zeros(design.size, bool)
    constant = model.intercept and np.count_nonzero(free) == 1 and not totals.has_offset
    if constant and (null := _constant_mean(family, design, totals, int(free.argmax()))):
        return null
    design = narrowed(design, np.flatnonzero(free))
    if not free.any() and design.rows.reduce(lambda b: int(not family.admits(b.eta(np.zeros(1))))):
        return Solution(family, totals, coef, aliased, None, inf, inf, False, ())
    null = iwls(design, family, replace(call.control, trace=False), totals=totals)
    if null.infinite is not None:
        if free.sum() == model.intercept:
            raise GLMError("The response never varies, so there is nothing to fit.")
        raise GLMError(
            f"Separation: the unpenalised {listing(model.names[free][null.infinite != 0])} can fit "
            "some rows perfectly, so no lambda gives finite estimates. Give them a positive "
            "factor, or merge or drop them."
        )
    coef[free], aliased[free] = null.coef, null.aliased
    return replace(null, coef=coef, aliased=aliased)


def _constant_mean(family: Family, design: Design, totals: Totals, column: int) -> Solution | None:
    """The fit of an intercept alone, unless it needs care: every mean is the response's."""
    (low, high), mean = family.reachable(), np.array([totals.mean])
    if not (low < totals.mean < high and design.shift[column] and first_family(family) is family):
        return None
    eta, coef = family.linkfun(mean), np.zeros(design.size)
    coef[column] = eta[0] / design.shift[column]
    null = Solution(family, totals, coef, np.zeros(design.size, bool), None, nan, nan, True, ())
    deviance = null_deviance(design, null, intercept=True) if family.admits(eta) else nan
    varies = deviance * family.variance(mean)[0] > totals.weight * (1e-5 * totals.mean) ** 2
    return replace(null, deviance=deviance) if varies else None


def narrowed(design: Design, columns: Array) -> Design:
    """The design of some columns, on rows whose X'WX costs no more than theirs.

    `select` alone would leave the sums over all the raw columns, which may be thousands.
    """
    design = design.select(columns)
    if design.size > _FEW and len(design.reach) < 4 * design.size:
        return design
    reach = matrices.column_reach(design.coding, design.reach[1:]) if design.size else np.empty(0)
    coding = np.eye(design.size)[reach > 0]
    raw = replace(design, shift=np.zeros(design.size)).raw(coding.T)

    def narrow(block: Block) -> Block:
        xp = namespace(block.y)
        ones = xp.ones_like(block.y)[None]
        dense = xp.concat([ones, block.matvec(raw).T]) if len(coding) else ones
        return Block(dense, None, block.values)

    reach = np.concatenate([[1.0], reach[reach > 0]])
    return Design(design.rows.view(narrow), design.shift, coding, reach, design.intercept)
