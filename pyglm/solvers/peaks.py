"""The highest peak of a likelihood that may have several.

Where a row's deviance levels off as its mean moves away from it, a fit can give that row up, and
each choice of rows to give up may have a peak of its own. That takes rows with a grip on the fit.
So we climb once, look for such rows, and only if there are any search further.
"""

from collections.abc import Callable, Sequence
from functools import partial
from math import nan

import numpy as np

from pyglm.arrays import Array, beside, namespace, to_host
from pyglm.design.block import Block
from pyglm.design.quadratic import RowVariance
from pyglm.families import Family, negative_binomial
from pyglm.solvers.ascent import Ascent
from pyglm.solvers.likelihood import Likelihood, Point
from pyglm.solvers.miniature import leverage_of, miniature
from pyglm.solvers.multistart import other_peaks
from pyglm.solvers.start import near
from pyglm.solvers.theta import estimate_theta

_FAR = 4.0  # times the mean leverage in the numeric columns
_GRIP = 0.5  # the leverage of one row, or of all the far ones together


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
    rows, variance = likelihood.basis.rows, leverage_of(likelihood.basis, information)
    grips = partial(_grips, likelihood.family, likelihood.eta(ascent.coef), variance)
    root, weight = _whitening(rows.reduce(_moments)), likelihood.totals.weight

    def signs(block: Block) -> tuple[int, float]:
        leverage = ((beside(root, block.dense) @ block.dense) ** 2).sum(0)
        far = leverage > _FAR * len(root) / weight
        return int((grips(block) > _GRIP).any()), block.total(leverage * far)

    gripping, far_leverage = rows.reduce(signs)
    return gripping > 0 or far_leverage > _GRIP


def _grips(
    family: Family, eta_of: Callable[[Block], Array], variance: RowVariance, block: Block
) -> Array:
    """Each row's leverage. For one that is being given up, what it would have if it were not.

    That is the curvature of the parabola through its deviance here and its own response.
    """
    eta = eta_of(block)
    deviance, _, weight = family.working(block.y, eta, "expected")
    given_up = family.working(block.y, eta, "observed").weight < 0
    gap = family.linkfun(family.start(block.y, block.weights)) - eta
    return block.weigh(namespace(eta).where(given_up, deviance / gap**2, weight) * variance(block))


def _moments(block: Block) -> Array:
    return to_host(block.weigh(block.dense) @ block.dense.T)


def _whitening(moments: Array) -> Array:
    """The matrix that makes columns of these moments orthonormal, as far as they are distinct."""
    return np.linalg.inv(np.linalg.cholesky(moments + np.diag(1e-12 * moments.diagonal() + 1e-300)))
