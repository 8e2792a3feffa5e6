"""The fit of the unpenalised columns alone, with which every path begins."""

from dataclasses import replace
from math import inf, nan
from typing import cast

import numpy as np

from pyglm.arrays import Array
from pyglm.call import Call
from pyglm.design.design import Design, narrowed
from pyglm.errors import GLMError, listing
from pyglm.estimation.holding import shifted
from pyglm.estimation.null import null_deviance
from pyglm.estimation.solution import Solution
from pyglm.estimation.totals import Totals
from pyglm.families import Family
from pyglm.model_frame.coefficients import AnyModel
from pyglm.optim.active_set import Bounds
from pyglm.penalised.constrained import constrained


def null_fit(
    call: Call, model: AnyModel, design: Design, totals: Totals, free: Array, bounds: Bounds | None
) -> Solution:
    """The optimum at an infinite lambda, where all but the `free` columns are as near 0 as can be.

    Its deviance is infinite if none is free and a linear predictor of zero has no valid mean.
    """
    family, coef, aliased = call.family, np.zeros(design.size), np.zeros(design.size, bool)
    if bounds:
        coef, bounds = bounds.clip(coef) * ~free, bounds.take(free)
        design, bounds = (
            cast(Design, shifted(design, coef)),
            bounds if bounds.finite.any() else None,
        )
        totals = Totals.of(design.rows) if coef.any() else totals
    constant = model.intercept and np.count_nonzero(free) == 1 and not totals.has_offset
    if constant and (null := _constant_mean(family, design, totals, int(free.argmax()))):
        return null
    design = narrowed(design, np.flatnonzero(free))
    if not free.any() and design.rows.reduce(lambda b: int(not family.admits(b.eta(np.zeros(1))))):
        return Solution(family, totals, coef, inf, converged=False)
    null = constrained(design, bounds, family, replace(call.control, trace=False), totals=totals)
    if null.infinite is not None:
        if free.sum() == model.intercept:
            raise GLMError("The response never varies, so there is nothing to fit.")
        raise GLMError(
            f"Separation: the unpenalised {listing(model.names[free][null.infinite != 0])} can fit "
            "some rows perfectly, so no lambda gives finite estimates. Give them a positive "
            "factor, or merge or drop them."
        )
    # Under bounds, a column that repeats others may be needed once they reach theirs.
    coef[free], aliased[free] = null.coef, null.aliased & (bounds is None)
    return replace(null, coef=coef, aliased=aliased, held=None)


def _constant_mean(family: Family, design: Design, totals: Totals, column: int) -> Solution | None:
    """An intercept's fit in closed form; None if it is on a boundary or needs iteration."""
    (low, high), mean = family.reachable(), np.array([totals.mean])
    if not (low < totals.mean < high and design.shift[column] and not family.pending):
        return None
    eta, coef = family.linkfun(mean), np.zeros(design.size)
    coef[column] = eta[0] / design.shift[column]
    null = Solution(family, totals, coef, nan)
    deviance = null_deviance(design, null, intercept=True) if family.admits(eta) else nan
    varies = deviance * family.variance(mean)[0] > totals.weight * (1e-5 * totals.mean) ** 2
    return replace(null, deviance=deviance) if varies else None
