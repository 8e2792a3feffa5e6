"""The highest peak of a likelihood that may have several.

Where a row's deviance levels off as its mean moves away from it, a fit can give that row up, and
each choice of rows to give up may have a peak of its own. That takes rows with a grip on the fit.
So we climb once, look for such rows, and only if there are any search further.
"""

from collections.abc import Callable, Sequence
from functools import partial
from math import nan

import numpy as np

from pyglm.arrays import Array, namespace
from pyglm.design.block import Block
from pyglm.design.rows import greatest
from pyglm.families import Family, negative_binomial
from pyglm.solvers.ascent import Ascent
from pyglm.solvers.likelihood import Likelihood, Point
from pyglm.solvers.miniature import leverage_of, miniature
from pyglm.solvers.multistart import other_peaks
from pyglm.solvers.start import near
from pyglm.solvers.theta import estimate_theta

_FAR = 7.0  # times the mean variance of eta
_GRIP = 0.5  # a row's share of all that is known about its own eta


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
    if family.concave or len(first.history) == first.control.max_iter:
        return first, theta_se
    likelihood = likelihood.under(first.likelihood.family)  # deviances compare at one theta
    guesses, best = [point.coef for point in points[1:]], first
    if _may_have_rivals(first):
        home = likelihood.basis.down(first.likelihood.basis.up(first.coef))
        guesses += (
            other_peaks(small, first.converged) if (small := miniature(likelihood, home)) else []
        )
    for guess in guesses:
        if point := near(likelihood, guess, True):
            rival = begin(likelihood, point)
            rival.run()
            best = min(best, rival, key=_merit)
    if best is not first and isinstance(family, negative_binomial) and family.theta is None:
        theta_se = estimate_theta(best, family, getattr(likelihood.family, "theta", None))
    return best, theta_se


def _merit(ascent: Ascent) -> float:
    """Lower is better. Rounding must not let an unfinished climb beat a finished one."""
    deviance = ascent.deviance + ascent.misfit.deviance
    return deviance - 1e-9 * abs(deviance) * ascent.converged


def _may_have_rivals(ascent: Ascent) -> bool:
    """Whether the climb ended oddly, or some row lies far out or has a grip on the fit."""
    likelihood, information = ascent.likelihood, ascent.information
    if ascent.boundary or ascent.directions or not (ascent.converged and information):
        return likelihood.basis.size > 0
    variance = leverage_of(likelihood.basis, information)
    signs = partial(_signs, likelihood.family, likelihood.eta(ascent.coef), variance)
    weight, (far, grip) = likelihood.basis.rows.reduce(
        signs, lambda a, b: (a[0] + b[0], greatest(a[1], b[1]))
    )
    return not (far * weight <= _FAR * likelihood.basis.size and grip <= _GRIP)


def _signs(
    family: Family,
    eta_of: Callable[[Block], Array],
    variance_of: Callable[[Block], Array],
    block: Block,
) -> tuple[float, Array]:
    """The total working weight, and the greatest variance of eta and grip.

    A row that the fit has given up has little weight. Its grip is that of the parabola through
    its deviance here and its own response.
    """
    xp, eta, variance = namespace(block.y), eta_of(block), variance_of(block)
    deviance, _, weight = family.working(block.y, eta, "expected")
    gap = family.linkfun(family.start(block.y, block.weights)) - eta
    pull = xp.where(deviance > 1e-3 / variance, deviance / gap**2, 0.0)
    grip = block.weigh(xp.where(pull > weight, pull, weight) * variance)
    used = variance if block.idle is None else variance * ~block.idle
    return block.total(weight), np.array([float(used.max()), float(grip.max())])
