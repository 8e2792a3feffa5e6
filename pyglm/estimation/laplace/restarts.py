"""Further starts, for a criterion with more than one local minimum."""

from collections.abc import Iterator
from math import inf

import numpy as np

from pyglm.arrays import Array
from pyglm.estimation.laplace.criterion import Criterion
from pyglm.estimation.laplace.mode import Mode
from pyglm.estimation.laplace.problem import MarginalProblem, near_boundary
from pyglm.optim.objective import History
from pyglm.optim.quasi_newton import Evaluation, Minimum, minimise

_GRID = np.arange(-60.0, 60.0, 0.5)  # changes in the log of a penalty, which may be near infinity
_MOST_STEPS = 40
_MARGIN = 3.0  # by which a start may be worse than the optimum: the other parameters are held


def best_optimum(problem: MarginalProblem, criterion: Criterion) -> tuple[Criterion, Minimum]:
    """The least of the local minima that are found, with the criterion whose variables it has."""
    best = problem.optimum(criterion)
    if near_boundary(best.at.state.mode):
        criterion, best = _from_large_variances(problem, criterion, best)
    while problem.spec.smooths:
        points = (criterion.at(x, best.at, 1.0) for x in _other_smoothness(criterion, best.at))
        found = (problem.optimum(criterion, at) for at in points if at.value < inf)
        if (better := next((other for other in found if _beats(other, best)), None)) is None:
            break
        best = better
    return criterion, best


def _beats(other: Minimum, best: Minimum) -> bool:
    return other.converged and other.at.value < best.at.value - 1e-5


def _from_large_variances(
    problem: MarginalProblem, criterion: Criterion, best: Minimum
) -> tuple[Criterion, Minimum]:
    """With rare events, an optimum on the boundary can hide a better one far inside."""
    factors = [np.linalg.inv(scale) * 2 * problem.typical for scale in problem.scales]
    other = problem.first(best.at.state.mode.problem.prior._replace(factors=factors))
    if (at := other.first(1.0)).value < inf:
        rough = minimise(other, at, 1e-3, History(), _MOST_STEPS)
        if _beats(rough, best) and _beats(found := problem.optimum(other, rough.at), best):
            return other, found
    return criterion, best


def _other_smoothness(criterion: Criterion, at: Evaluation) -> Iterator[Array]:
    """The other local minima in each smooth's penalty, with the weights and the rest held.

    A smooth can have one where it is nearly straight, and one where it follows a fine detail.
    """
    parameters, mode, here = criterion.parameters, at.state.mode, len(_GRID) // 2
    support = criterion.joint.coordinates.weights > 0
    for own in np.unique(support @ support.T, axis=0):  # the parameters of each smooth
        if not parameters.free[own].all():
            continue
        values = _profile(mode, np.flatnonzero(support[own].any(0)))
        slopes = np.sign(np.round(np.diff(values), 6)) + 0.5  # level ground counts as rising
        for k in map(int, np.flatnonzero((slopes[:-1] < 0) & (slopes[1:] > 0)) + 1):
            between = values[min(k, here) : max(k, here) + 1]
            apart = between.max() > between[[0, -1]].max() + 1e-4 or values[k] < values[here] - 0.1
            if values[k] < values[here] + _MARGIN and apart:
                x = at.x.copy()
                x[parameters.sp][own[parameters.free]] += _GRID[k]
                yield x


def _profile(mode: Mode, columns: Array) -> Array:
    """The criterion on the grid: sum log(1 + a / t) - b^2 / (a + t) / phi over eigenvalues a."""
    problem, information = mode.problem, mode.hessian.information
    others = np.delete(np.arange(len(information)), columns)
    scale = problem.penalty[columns] ** -0.5
    cross = information[np.ix_(others, columns)]
    rest = information[np.ix_(others, others)] + np.diag(problem.penalty[others])
    own = information[np.ix_(columns, columns)] - cross.T @ np.linalg.solve(rest, cross)
    values, vectors = np.linalg.eigh(own * scale * scale[:, None])
    values = values.clip(0)
    scores, t = (1 + values) * (mode.coef[columns] / scale @ vectors), np.exp(_GRID)[:, None]
    return (np.log1p(values / t) - scores**2 / (values + t) / problem.prior.dispersion).sum(1)
