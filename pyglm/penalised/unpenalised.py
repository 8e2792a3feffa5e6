"""The part of a model that no penalty touches: where every path begins."""

from dataclasses import replace
from math import inf

import numpy as np

from pyglm.arrays import Array, namespace
from pyglm.call import Call
from pyglm.design import matrices
from pyglm.design.block import Block
from pyglm.design.design import Design
from pyglm.errors import GLMError, listing
from pyglm.results.results import AnyModel
from pyglm.solvers.iwls import iwls
from pyglm.solvers.solution import Solution
from pyglm.solvers.totals import Totals

_FEW = 32


def null_fit(call: Call, model: AnyModel, design: Design, totals: Totals, free: Array) -> Solution:
    """The optimum at an infinite lambda, where only the `free` columns count.

    Its deviance is infinite if none is free and a linear predictor of zero has no valid mean.
    """
    family, coef, aliased = call.family, np.zeros(design.size), np.zeros(design.size, bool)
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
