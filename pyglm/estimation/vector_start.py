"""Starting values for several linear predictors, and the choice between Newton and Newton-CG."""

from pyglm.arrays import Array
from pyglm.control import Control
from pyglm.design import costs
from pyglm.estimation.hessian_free import HessianFree
from pyglm.estimation.quasi_newton import QuasiNewton
from pyglm.estimation.start import weak_ridge
from pyglm.estimation.vector import VectorProblem
from pyglm.optim.newton import descend, rough_optimum
from pyglm.optim.objective import Objective, Point

_MOST_ROUGH_STEPS = 30


def forms_hessian(problem: VectorProblem) -> bool:
    return problem.size <= costs.HESSIAN_COEFFICIENTS or not (
        problem.shared and problem.family.row_hessians
    )


def objective_of(problem: VectorProblem, tolerance: float) -> Objective:
    return problem.likelihood() if forms_hessian(problem) else HessianFree(problem, tolerance)


def first_point(
    problem: VectorProblem, objective: Objective, control: Control, given: Array | None = None
) -> tuple[Point, list[float]]:
    """The start for Newton's method, and the deviances of any quasi-Newton steps that led to it.

    Those steps are many, so they are skipped if the user has limited the iterations.
    """
    rows = problem.columns.rows
    size = min(
        max(rows.n // costs.VECTOR_PILOT_SHARE, 6 * problem.size), rows.largest_sample // rows.work
    )
    if (
        not (forms_hessian(problem) and _is_costly(problem))
        or 2 * size > rows.n
        or control.max_iter
    ):
        return _best_guess(problem, objective, given), []
    likelihood = problem.likelihood()
    rough = QuasiNewton(likelihood, likelihood.working.rows.sample(size))
    tolerance = min(2 * control.tolerance, 0.5)  # the last step leaves a fifth of itself or less
    point = _best_guess(problem, rough, given)
    found = descend(
        rough, point, tolerance, _MOST_ROUGH_STEPS, control.trace, stop_if_diverging=True
    )
    return objective.at(found.coef, "expected"), found.history


def _is_costly(problem: VectorProblem) -> bool:
    """Whether the Hessian costs as much as several passes, and more than their fixed overhead."""
    rows, count = problem.columns.rows, len(problem.predictors)
    work = min(rows.work, problem.columns.size)
    products = count * (count - 1) * work**2 / 4
    one_pass = 75 * count + work * (25 + 3 * count)  # in multiplications for each row
    if problem.predictors[-1].location:  # the predictors share one X'WX
        return False
    return problem.family.concave and products > 2 * one_pass and products * rows.n > 10**7


def _best_guess(problem: VectorProblem, objective: Objective, guess: Array | None) -> Point:
    """Constant predictors; or, if that is better, a `guess` or a rough fit to a sample."""
    rows, statistics = problem.columns.rows, problem.statistics()
    plain = problem.constant(statistics)
    size = min(rows.n // costs.VECTOR_PILOT_SHARE, rows.largest_sample // rows.work)
    enough = problem.ridge is not None or size >= 30 * problem.size
    if (
        guess is None
        and rows.n >= costs.VECTOR_PILOT_ROWS
        and enough
        and problem.joint is None
        and problem.size > len(problem.designs)
    ):
        guess = _pilot(problem.on(rows.sample(size)), plain)
    if guess is not None:
        point, null = objective.at(guess, "expected"), problem.family.null_deviance(statistics)
        if point.deviance < (null or 0.0) or point.deviance < objective.at(plain, None).deviance:
            return point
    return objective.at(plain, "expected")


def _pilot(sample: VectorProblem, coef: Array) -> Array | None:
    if sample.shared:
        ridge = weak_ridge(sample.columns, sample.totals, 0.5, False)
        sample = sample._replace(ridge=ridge if sample.ridge is None else ridge + sample.ridge)
    objective = objective_of(sample, 1e-3)
    found = rough_optimum(objective, objective.at(coef, "expected"))
    return found and found[0]
