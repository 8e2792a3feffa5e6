"""The best optimum of a likelihood that is not concave.

Where a row's deviance levels off as its mean moves away from its response, the fit can treat the
row as an outlier, and each set of such rows may have its own local optimum. That needs rows of high
leverage. So the model is fitted once, and a multistart search follows only if it has any.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import islice

from pyglm.arrays import Array
from pyglm.estimation.boundary import LogBarrier
from pyglm.estimation.iteration import Iteration
from pyglm.estimation.leverage import has_high_leverage
from pyglm.estimation.likelihood import Likelihood, Point
from pyglm.estimation.multistart import candidate_optima
from pyglm.estimation.outer import estimate_parameter, optimise
from pyglm.estimation.start import feasible_near, first_valid, plain_guesses
from pyglm.estimation.subsample import importance_subsample
from pyglm.families import Family
from pyglm.optim.newton import IllConditioned, newton

_BARRIER_STEPS = 60


def best_optimum(
    begin: Callable[[Likelihood, Point], Iteration],
    likelihood: Likelihood,
    points: Sequence[Point],
    family: Family,
) -> tuple[Iteration, float]:
    """The best of the fits from the first point and from other starts, and its `parameter_se`."""
    first = begin(likelihood, points[0])
    parameter_se = optimise(first, family)
    if (
        family.concave
        or not likelihood.working.size
        or len(first.history) == first.control.max_iter
    ):
        return first, parameter_se
    likelihood = likelihood.under(first.likelihood.family)  # deviances compare at one theta
    starts = [likelihood.at(point.coef, "observed") for point in points[1:]]
    if _may_be_multimodal(first):
        starts += _multistart_points(likelihood, first, points[0].coef)
    candidates = [begin(likelihood, point) for point in starts]
    if first.boundary and (inside := _interior_start(likelihood, first.deviance)):
        candidates.append(begin(likelihood, inside))
        candidates[-1].first_epsilon += 2  # it starts very close to the boundary
    best = first
    for candidate in candidates:
        candidate.ranked = True  # the first fit has settled the rank
        candidate.run()
        best = min(best, candidate, key=_merit)
    if best is not first and family.pending:
        parameter_se = estimate_parameter(best, family, likelihood.family.parameter)
    return best, parameter_se


def _multistart_points(likelihood: Likelihood, first: Iteration, start: Array) -> list[Point]:
    """Local optima of a subsample, screened by their deviance on all rows."""
    incumbent = start  # a fit that diverged has no accurate eta
    if first.converged:  # and rounding may leave a boundary fit infeasible
        end = likelihood.coef_from(first.likelihood, first.coef)
        incumbent = end + 1e-6 * first.boundary * (start - end)
    sample = importance_subsample(likelihood, incumbent)
    guesses = candidate_optima(sample, first.converged) if sample else []
    points = (feasible_near(likelihood, guess, True) for guess in guesses)
    worst = _merit(first) + 0.25 * abs(_merit(first))
    return [point for point in points if point and point.deviance < worst]


def _interior_start(likelihood: Likelihood, deviance: float) -> Point | None:
    """A start near the boundary, reached from the interior by the log-barrier method.

    Where a row's deviance has a cusp at its bound, each active set is a local optimum. The barrier
    keeps constraints from becoming active too early.
    """
    point = first_valid(likelihood, plain_guesses(likelihood, True))
    if point is None:
        return None
    coef, per_row = point.coef, abs(deviance) / likelihood.totals.weight
    with suppress(IllConditioned):
        for strength in (1e-2, 1e-4):
            barrier = likelihood.under(LogBarrier(likelihood.family, strength * per_row))
            iterates = newton(barrier, barrier.at(coef, "observed"), 1e-4)
            for iterate in islice(iterates, _BARRIER_STEPS):
                coef = iterate.point.coef
    return likelihood.at(coef, "observed")


def _merit(iteration: Iteration) -> float:
    """The deviance, with ties to within rounding broken in favour of a converged fit."""
    deviance = iteration.deviance + iteration.separated.deviance
    return deviance - 1e-9 * abs(deviance) * iteration.converged


def _may_be_multimodal(iteration: Iteration) -> bool:
    if (
        iteration.boundary
        or iteration.directions
        or not (iteration.converged and iteration.information)
    ):
        return True
    return has_high_leverage(iteration.likelihood, iteration.coef, iteration.information)
