"""From a finished iteration to a `Solution`: the covariance, and final checks of convergence."""

from math import inf

from pyglm.arrays import Array
from pyglm.estimation.boundary import ActiveConstraints
from pyglm.estimation.guarded_newton import conditioned
from pyglm.estimation.iteration import Iteration
from pyglm.estimation.likelihood import Likelihood
from pyglm.estimation.rank import lost_in_rounding
from pyglm.estimation.safe_start import is_stationary
from pyglm.estimation.solution import Rank, Solution, solution_at
from pyglm.optim.cholesky import Covariance
from pyglm.optim.convergence import has_converged
from pyglm.optim.newton import newton_step
from pyglm.optim.objective import Point


def finished(iteration: Iteration, rank: Rank, parameter_se: float) -> Solution:
    likelihood, deviance = iteration.likelihood, iteration.deviance
    family = likelihood.family
    point, covariance, saddle = _covariance(iteration)
    if family.truncated:
        eta = likelihood.eta(iteration.coef)
        deviance = likelihood.working.rows.reduce(
            lambda b: b.total(family.dev_resids(b.y, family.linkinv(eta(b))))
        )
    converged = iteration.converged and not saddle and _step_is_reliable(iteration, rank, point)
    flat = False
    if not converged and likelihood.model_family is family:
        original = likelihood.on(iteration.unconditioned)
        coef = original.coef_from(likelihood, iteration.coef)
        stalled = not iteration.converged and len(iteration.history) < iteration.max_iter
        converged = stalled and _converged_by_observed(original, coef)
        flat = not converged and is_stationary(original, coef)
    return solution_at(
        likelihood,
        iteration.coef,
        deviance + iteration.separated.deviance,
        converged,
        iteration.history,
        rank,
        iteration.directions,
        covariance=covariance,
        pearson=float(deviance if family.linear else point.pearson) + iteration.separated.pearson,
        boundary=iteration.boundary,
        parameter_se=parameter_se,
        flat=flat,
    )


def _covariance(iteration: Iteration) -> tuple[Point, Covariance | None, bool]:
    """The last point, the inverse information there, and whether that is indefinite."""
    likelihood, point, factor = iteration.likelihood, iteration.point, iteration.information
    if iteration.boundary:
        scales = likelihood.typical_eta, likelihood.unit, likelihood.totals.mean_weight
        likelihood, factor = conditioned(
            likelihood.under(ActiveConstraints(likelihood.family, *scales)), iteration.coef
        )
    elif factor is None:
        point = likelihood.at(point.coef, "expected")
        factor = likelihood.factor(point) if point.deviance < inf else None
    if factor is None or factor.modified:
        return point, None, factor is not None
    return point, factor.covariance(likelihood.working), False


def _step_is_reliable(iteration: Iteration, rank: Rank, point: Point) -> bool:
    """Whether a short step implies an optimum, rather than divergence hidden by rounding."""
    likelihood, working = iteration.likelihood, iteration.likelihood.working
    # With an intercept this large, a change in eta is lost to rounding.
    intercept = abs(rank.design.shift @ working.to_model(iteration.coef))
    if not (intercept < 1e13 * likelihood.unit or likelihood.linear):
        return intercept < 1e13 * likelihood.totals.unit(likelihood.model_family)
    if working is rank.working or iteration.boundary or point.gram is None:
        return True
    return not lost_in_rounding(working, point.gram)


def _converged_by_observed(likelihood: Likelihood, coef: Array) -> bool:
    """Test with the observed information, as the expected can underflow in ill-fitting rows."""
    family = likelihood.family
    if family.canonical or family.estimated or not family.unrestricted:
        return False
    point = likelihood.at(coef, "observed")
    factor = likelihood.factor(point) if point.deviance < inf else None
    if not (factor and factor.well_conditioned):
        return False
    return has_converged(newton_step(likelihood, point, factor), point.deviance, 1e-7)
