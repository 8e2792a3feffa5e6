"""The highest peak of a likelihood that may have several.

Where a row's deviance levels off as its mean moves away from it, a fit can give that row up, and
each choice of rows to give up may have a peak of its own. That takes rows with a grip on the fit.
So we climb once, look for such rows, and only if there are any search further.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import islice

from pyglm.arrays import Array
from pyglm.estimation.boundary import Barrier
from pyglm.estimation.guesses import first_valid, plain_guesses
from pyglm.estimation.iteration import Iteration
from pyglm.estimation.leverage import has_high_leverage
from pyglm.estimation.likelihood import Likelihood, Point
from pyglm.estimation.multistart import other_peaks
from pyglm.estimation.outer import estimate_parameter, optimise
from pyglm.estimation.start import near
from pyglm.estimation.subsample import miniature
from pyglm.families import Family
from pyglm.optim.newton import IllConditioned, newton

_BARRED_STEPS = 60


def highest(
    begin: Callable[[Likelihood, Point], Iteration],
    likelihood: Likelihood,
    points: Sequence[Point],
    family: Family,
) -> tuple[Iteration, float]:
    """The fit from the first point, or from another start if that leads higher."""
    first = begin(likelihood, points[0])
    theta_se = optimise(first, family)
    if (
        family.concave
        or not likelihood.working.size
        or len(first.history) == first.control.max_iter
    ):
        return first, theta_se
    likelihood = likelihood.under(first.likelihood.family)  # deviances compare at one theta
    rivals = [likelihood.at(point.coef, "observed") for point in points[1:]]
    if _may_have_rivals(first):
        rivals += _searched(likelihood, first, points[0].coef)
    ascents = [begin(likelihood, point) for point in rivals]
    if first.boundary and (inside := _from_inside(likelihood, first.deviance)):
        ascents.append(begin(likelihood, inside))
        ascents[-1].softest += 2  # it is all but on its walls already
    best = first
    for rival in ascents:
        rival.ranked = True  # the first climb has settled that
        rival.run()
        best = min(best, rival, key=_merit)
    if best is not first and family.pending:
        theta_se = estimate_parameter(best, family, likelihood.family.parameter)
    return best, theta_se


def _searched(likelihood: Likelihood, first: Iteration, start: Array) -> list[Point]:
    """Starts at the peaks of a miniature, but for those that the other rows tell against."""
    home = start  # a climb that ran off has left eta no digits
    if first.converged:  # and one that ended on a wall may be rounded over it
        end = likelihood.working.to_working(first.likelihood.working.to_model(first.coef))
        home = end + 1e-6 * first.boundary * (start - end)
    small = miniature(likelihood, home)
    guesses = other_peaks(small, first.converged) if small else []
    points = (near(likelihood, guess, True) for guess in guesses)
    worst = _merit(first) + 0.25 * abs(_merit(first))
    return [point for point in points if point and point.deviance < worst]


def _from_inside(likelihood: Likelihood, deviance: float) -> Point | None:
    """A start near the walls, reached behind a barrier that lets no row touch one too soon.

    Where a row's deviance has a cusp at the wall, each set of rows that touch is a peak.
    """
    point = first_valid(likelihood, plain_guesses(likelihood, True))
    if point is None:
        return None
    coef, per_row = point.coef, abs(deviance) / likelihood.totals.weight
    with suppress(IllConditioned):
        for strength in (1e-2, 1e-4):
            barred = likelihood.under(Barrier(likelihood.family, strength * per_row))
            for iterate in islice(newton(barred, barred.at(coef, "observed"), 1e-4), _BARRED_STEPS):
                coef = iterate.point.coef
    return likelihood.at(coef, "observed")


def _merit(iteration: Iteration) -> float:
    """Lower is better. Rounding must not let an unfinished climb beat a finished one."""
    deviance = iteration.deviance + iteration.misfit.deviance
    return deviance - 1e-9 * abs(deviance) * iteration.converged


def _may_have_rivals(iteration: Iteration) -> bool:
    if (
        iteration.boundary
        or iteration.directions
        or not (iteration.converged and iteration.information)
    ):
        return True
    return has_high_leverage(iteration.likelihood, iteration.coef, iteration.information)
