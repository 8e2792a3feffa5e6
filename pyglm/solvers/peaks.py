"""The highest peak of a likelihood that may have several.

Where a row's deviance levels off as its mean moves away from it, a fit can give that row up, and
each choice of rows to give up may have a peak of its own. That takes rows with a grip on the fit.
So we climb once, look for such rows, and only if there are any search further.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import islice
from math import nan

from pyglm.arrays import Array
from pyglm.families import Family, negative_binomial
from pyglm.solvers.ascent import Ascent
from pyglm.solvers.boundary import Barrier
from pyglm.solvers.guesses import first_valid, plain_guesses
from pyglm.solvers.leverage import is_gripped
from pyglm.solvers.likelihood import Likelihood, Point
from pyglm.solvers.miniature import miniature
from pyglm.solvers.multistart import other_peaks
from pyglm.solvers.newton import IllConditioned, newton
from pyglm.solvers.start import near
from pyglm.solvers.theta import estimate_theta

_BARRED_STEPS = 60


def climb(ascent: Ascent, family: Family) -> tuple[Ascent, float]:
    """The finished ascent, and theta's standard error if it was estimated."""
    if isinstance(family, negative_binomial) and family.theta is None:
        return ascent, estimate_theta(ascent, family)
    ascent.run()
    return ascent, nan


def highest(
    begin: Callable[[Likelihood, Point], Ascent],
    likelihood: Likelihood,
    points: Sequence[Point],
    family: Family,
) -> tuple[Ascent, float]:
    """Like `climb` from the first point, or from another start if that leads higher."""
    first, theta_se = climb(begin(likelihood, points[0]), family)
    if family.concave or not likelihood.basis.size or len(first.history) == first.control.max_iter:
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
    if best is not first and isinstance(family, negative_binomial) and family.theta is None:
        theta_se = estimate_theta(best, family, getattr(likelihood.family, "theta", None))
    return best, theta_se


def _searched(likelihood: Likelihood, first: Ascent, start: Array) -> list[Point]:
    """Starts at the peaks of a miniature, but for those that the other rows tell against."""
    home = start  # a climb that ran off has left eta no digits
    if first.converged:  # and one that ended on a wall may be rounded over it
        end = likelihood.basis.down(first.likelihood.basis.up(first.coef))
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


def _merit(ascent: Ascent) -> float:
    """Lower is better. Rounding must not let an unfinished climb beat a finished one."""
    deviance = ascent.deviance + ascent.misfit.deviance
    return deviance - 1e-9 * abs(deviance) * ascent.converged


def _may_have_rivals(ascent: Ascent) -> bool:
    if ascent.boundary or ascent.directions or not (ascent.converged and ascent.information):
        return True
    return is_gripped(ascent.likelihood, ascent.coef, ascent.information)
