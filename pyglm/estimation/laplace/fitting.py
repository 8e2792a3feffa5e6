"""The fit of a model with penalised terms: which starts and which limits are tried."""

from contextlib import suppress
from dataclasses import replace
from math import inf

import numpy as np

from pyglm.control import Control
from pyglm.design.vector import AnyDesign, VectorDesign
from pyglm.errors import GLMError
from pyglm.estimation.laplace.criterion import Criterion
from pyglm.estimation.laplace.limits import at_limits
from pyglm.estimation.laplace.problem import INESTIMABLE, MarginalProblem, Specification, started
from pyglm.estimation.laplace.restarts import best_optimum
from pyglm.estimation.laplace.solution import solution_at
from pyglm.estimation.laplace.start import rough_mode
from pyglm.estimation.likelihood import quiet
from pyglm.estimation.solution import Solution
from pyglm.estimation.totals import Totals
from pyglm.estimation.whole_limits import limits_reached
from pyglm.families import Family
from pyglm.optim.objective import History
from pyglm.parallel import serial_blas

_LIMIT_MARGIN = 1e-3  # by which a limit may be worse than an optimum
_ROUGH_MARGIN = 10.0  # the same where only deviances compare, or the fit has not converged
_LARGE_THETA = 1e4  # times the mean


def marginal_fit(
    design: AnyDesign, family: Family, control: Control, totals: Totals, spec: Specification
) -> Solution:
    """Maximise the marginal likelihood of a model with random effects, smooths or both."""
    with serial_blas(), quiet():
        problem, criterion = started(design, family, control, totals, spec)
        try:
            found = _or_limit(problem, _fitted(problem, criterion))
        except GLMError:  # a predictor that has vanished by the start leaves no mode
            if (limit := _limit(problem, _at_start(problem, criterion))) is None:
                raise
            found = limit
    if not (family.pending and (found.family.parameter or 0) > _LARGE_THETA * (1 + totals.mean)):
        return found
    return marginal_fit(design, family.at(inf), control, totals, spec)


def _fitted(problem: MarginalProblem, criterion: Criterion) -> Solution:
    """From that start or, failing that, from nearly straight smooths.

    The likelihood of a dispersion has no maximum, so a wiggly start for one can diverge.
    """
    start, free = criterion.parameters.start, criterion.parameters.free
    if not free.any():
        return _from(problem, criterion)
    found = None
    with suppress(GLMError):
        if (found := _from(problem, criterion)).converged or problem.control.max_iter:
            return found  # a second start would exceed the caller's limit on steps
    problem.history = History(problem.control.trace)
    try:
        other = _from(problem, problem.first(start, stiff=True))
    except GLMError:
        if found is None:
            raise
        return found
    return other if other.converged or found is None else found


def _from(problem: MarginalProblem, criterion: Criterion) -> Solution:
    try:
        return solution_at(problem, *best_optimum(problem, criterion))
    except np.linalg.LinAlgError:  # a Hessian that has overflowed
        raise GLMError(INESTIMABLE) from None


def _limit(problem: MarginalProblem, near: Solution) -> Solution | None:
    """The fit with the predictors held at their limits that vanish in another, if any do."""
    if (plain := at_limits(problem.split, problem.plain, near)) is None:
        return None
    design, spec = problem.design, problem.spec
    assert isinstance(design, VectorDesign)
    held = list(limits_reached(design.predictor, design.column, problem.split.widened(plain)))
    smooths = [  # nothing is left to estimate their smoothness from
        own._replace(sp=np.ones(len(own.sp)))
        if np.isin(design.predictor[own.columns], held).all()
        else own
        for own in spec.smooths
    ]
    given = problem.family, problem.control, problem.totals, spec._replace(smooths=smooths), plain
    problem = MarginalProblem(design, *given)
    return _fitted(problem, problem.first())


def _or_limit(problem: MarginalProblem, found: Solution) -> Solution:
    """That limit, unless it is worse: huge counts can have a huge theta that is not infinite."""

    def value(fit: Solution) -> float:  # REML's criterion changes with the number of coefficients
        return fit.deviance if problem.spec.reml or not fit.marginal else fit.marginal.criterion

    with suppress(GLMError):
        if (limit := _limit(problem, found)) is not None:
            margin = _ROUGH_MARGIN if problem.spec.reml or not found.converged else _LIMIT_MARGIN
            return limit if value(limit) < value(found) + margin else found
    return found


def _at_start(problem: MarginalProblem, criterion: Criterion) -> Solution:
    """With the coefficients that a search for the mode reaches under the starting variances."""
    joint = problem.joint
    sums = joint.sums(criterion.expansion.coef, criterion.expansion.at.effects, 2)
    mode = rough_mode(joint, problem.scales, criterion.parameters.start, sums, 1e-6)
    coef = joint.coordinates.origin + joint.coordinates.basis @ (mode or sums).coef
    return replace(problem.split.widened(problem.plain), coef=coef)
