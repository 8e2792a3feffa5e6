"""One fit with `penalty=`."""

from dataclasses import replace

import numpy as np

from pyglm.arrays import Array
from pyglm.call import Call
from pyglm.capacity import lacks_memory
from pyglm.design import matrices
from pyglm.errors import GLMError
from pyglm.penalised.fit import PenalisedFit
from pyglm.penalised.penalty import check_penalty
from pyglm.penalised.problem import Problem
from pyglm.results.results import AnyModel
from pyglm.solvers.iwls import iwls
from pyglm.solvers.solution import Solution
from pyglm.solvers.totals import Totals
from pyglm.training.training import Training
from pyglm.trouble import warn_of_trouble


def estimate(
    call: Call, model: AnyModel, training: Training, start: Array | None, totals: Totals
) -> PenalisedFit:
    penalty = check_penalty(call.penalty)
    if call.method == "firth" or (call.method != "iwls" and penalty.l1_ratio > 0):
        raise GLMError(
            f"method={call.method!r} cannot fit {penalty!r}: 'gd', 'sgd' and 'lbfgs' take ridge "
            "alone, and 'firth' is a penalty of its own. Leave method= out."
        )
    if penalty.lam == 0:
        solution = _unpenalised(call, model, training, totals)
    else:
        solution = Problem(call, model, training.design, totals).solve_one(penalty.lam, start)
    fit = PenalisedFit(call, model, solution, training)
    warn_of_trouble(fit)
    return fit


def _unpenalised(call: Call, model: AnyModel, training: Training, totals: Totals) -> Solution:
    """At lambda = 0 nothing stands against aliasing and separation, so IWLS must look for them."""
    design, kept = training.design, np.isfinite(call.penalty.column_factors(model))
    if not kept.all():
        design = replace(design, shift=design.shift * kept, tail=None)
        design = replace(design, coding=matrices.scale_columns(design.coding, kept))
    head = design.size - (0 if design.tail is None else len(design.tail.columns))
    if shortfall := lacks_memory(design.size, head):
        raise GLMError(f"lam=0 leaves {design.size:,} columns unpenalised, {shortfall}. Raise it.")
    solution = iwls(design, call.family, call.control, totals=totals)
    return replace(solution, covariance=None, aliased=solution.aliased & kept)
