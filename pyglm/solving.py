"""From a call and its rows to a solution: which solver runs."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from pyglm.arrays import Array
from pyglm.call import Call
from pyglm.capacity import lacks_memory
from pyglm.control import Control
from pyglm.design import matrices
from pyglm.design.design import Design
from pyglm.design.groups import without_effects
from pyglm.errors import GLMError, listing
from pyglm.estimation.absorbed import absorb, absorb_beside_smooths
from pyglm.estimation.conditional import conditional_logit
from pyglm.estimation.firth import firth
from pyglm.estimation.iwls import iwls
from pyglm.estimation.laplace.fitting import marginal_fit
from pyglm.estimation.laplace.problem import Specification
from pyglm.estimation.solution import Solution
from pyglm.estimation.totals import Totals
from pyglm.families import Family, VectorFamily
from pyglm.model_frame.bounds import bounds_of
from pyglm.model_frame.coefficients import AnyModel, CoefficientLayout
from pyglm.model_frame.placement import check_scales, placed
from pyglm.model_frame.specification import specification
from pyglm.model_frame.training import Training
from pyglm.penalised.constrained import constrained
from pyglm.penalised.constrained_marginal import within_bounds
from pyglm.penalised.problem import Problem
from pyglm.penalised.symmetric import SymmetricProblem
from pyglm.penalised.vector import SeveralProblem
from pyglm.refusals import check_offered


def solve(
    call: Call, layout: CoefficientLayout, training: Training, warm: Array | None = None
) -> Solution:
    """`warm` is the coefficients of a neighbouring fit, to be tried first."""
    check_offered(call := call.with_smooths(layout.model.smooths))
    check_scales(layout.model, training)
    design = placed(training, call.control).design
    given = design
    if layout.model.groups:
        design = design.with_rows(design.rows.view(without_effects))
    totals = Totals.to_fit(design.rows)
    start = warm if warm is not None or call.start is None else _start(call, layout)
    bounds = bounds_of(call, layout)
    if call.groups or call.smooth:
        spec = Specification([grouping.group for grouping in layout.model.groups])
        spec = specification(call, layout, training) if call.mixed or call.smooth else spec
        solver, own = (_absorbed, given) if call.absorbs else (marginal_fit, layout.design(design))
        return within_bounds(solver, bounds)(own, call.family, call.control, totals, spec)
    if call.strata:
        design = training.design.with_rows(training.grouped(call.strata)[0])
        return conditional_logit(design, call.family, call.control, totals)
    if call.penalty is not None:
        if call.penalty.lam == 0 and not layout.several:
            return _at_zero(call, layout, design, totals)
        return penalised_problem(call, layout.model, design, totals).solve_one(
            call.penalty.lam, start
        )
    if call.method == "firth":
        return firth(design, call.family, call.control, start, totals=totals)
    fitted = layout.design(design), call.family, call.control, start
    if bounds:
        return constrained(fitted[0], bounds, *fitted[1:], warm=warm is not None, totals=totals)
    return iwls(*fitted, warm=warm is not None, totals=totals, method=call.method)


def _absorbed(
    design: Any, family: Family, control: Control, totals: Totals, spec: Specification
) -> Solution:
    if spec.smooths:
        return absorb_beside_smooths(design, family, control, totals, spec)
    return absorb(spec.groups, design, family, control, totals)


def penalised_problem(
    call: Call, model: AnyModel, design: Design, totals: Totals | None = None
) -> Problem:
    check_offered(call.with_smooths(model.smooths))
    kind = SeveralProblem if isinstance(call.family, VectorFamily) else Problem
    kind = SymmetricProblem if call.family.symmetric else kind
    return kind(call, model, design, totals)


def _at_zero(call: Call, layout: CoefficientLayout, design: Design, totals: Totals) -> Solution:
    """At lambda = 0 the estimates can be aliased or infinite, which only IWLS detects."""
    assert call.penalty is not None
    kept = np.isfinite(call.penalty.column_factors(layout.model))
    if not kept.all():
        design = replace(design, shift=design.shift * kept, absorbed=None)
        design = replace(design, coding=matrices.scale_columns(design.coding, kept))
    dense = design.size - (0 if design.absorbed is None else len(design.absorbed.columns))
    if shortfall := lacks_memory(design.size, dense):
        raise GLMError(f"lam=0 leaves {design.size:,} columns unpenalised, {shortfall}. Raise it.")
    solution = constrained(
        design, bounds_of(call, layout), call.family, call.control, totals=totals
    )
    return replace(solution, covariance=None, aliased=solution.aliased & kept)


def _start(call: Call, layout: CoefficientLayout) -> Array:
    """`start=`, which has the shape of the fit's `coef`, as a vector."""
    start, tabled = call.start, call.family.symmetric
    names = layout.model.names if tabled else layout.names[layout.reported]
    if isinstance(start, dict | pd.Series) and set(start.keys()) == set(names):
        start = [start[name] for name in names]
    elif isinstance(start, pd.DataFrame) and set(start.index) == set(names):
        start = start.loc[names]
    values, count = np.atleast_1d(np.asarray(start)), layout.size // max(len(names), 1)
    if values.shape != (len(names), count)[: 1 + tabled] or values.dtype.kind not in "fiu":
        wanted = f"{len(names)} numbers, one for"
        if tabled:
            wanted = f"a table like coef: {count} column(s) of numbers, with a row for"
        raise GLMError(f"start= needs {wanted} each of {listing(names, 10)}.")
    values = np.where(np.isfinite(values), values, 0.0).T.ravel()  # an aliased estimate is NaN
    return layout.padded(values)
