"""The next point of a negative binomial path, from the trend of the last two.

Theta and the coefficients are all but orthogonal, so from so near a start a few Newton steps in
each by turns do the work of a whole search for theta.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from math import exp, inf, nan

from pyglm.arrays import Array
from pyglm.design.block import Block
from pyglm.estimation.solution import Solution
from pyglm.families import Family
from pyglm.penalised.proximal import Proximal

_TURNS = 8
_NEAR = 0.2  # the longest step, in the linear predictor or in log(theta), taken on trust

Known = tuple[float, Solution]  # a lambda and its optimum


def continued(
    proximal: Proximal, older: Known, newer: Known, lam: float, tolerance: float
) -> Solution | None:
    """The optimum at `lam`, for the `proximal` of lambda = 1; None if it needs the whole search."""
    family, before = newer[1].family, older[1].family
    thetas = before.parameter or inf, family.parameter or inf
    if inf in thetas or not family.unrestricted or not older[0] > newer[0] >= lam > 0:
        return None
    working, prefetched = proximal.working, min((newer[0] - lam) / (older[0] - newer[0]), 1.0)
    coef = working.to_working(newer[1].coef + prefetched * (newer[1].coef - older[1].coef))
    theta = thetas[1] * (thetas[1] / thetas[0]) ** prefetched
    proximal, max_abs = proximal.times(lam), working.column_max_abs() / proximal.unit
    for _ in range(_TURNS):
        family = family.at(theta)
        point = replace(proximal, family=family).at(coef, "observed")
        if point.deviance == inf:
            return None
        step = proximal.factor(point)
        coef, size = coef + step.step, float((abs(step.step) * max_abs).max())
        sums = partial(_sums, family, proximal.eta(coef))
        deviance, first, second = working.rows.reduce(sums)
        curvature = first + theta * second
        move = -first / curvature if curvature < 0 else inf
        if not (size < _NEAR and abs(move) < _NEAR):
            return None
        if max(size, abs(move)) <= tolerance:
            se = (-second) ** -0.5 if second < 0 else nan
            found = {"coef": working.to_model(coef), "deviance": deviance, "parameter_se": se}
            return replace(newer[1], family=family, converged=True, history=(), **found)
        theta *= exp(move)
    return None


def _sums(family: Family, eta: Callable[[Block], Array], block: Block) -> tuple[float, ...]:
    """The deviance, and the first two derivatives of the log-likelihood in theta."""
    own = eta(block)
    rows = (
        family.dev_resids(block.y, family.linkinv(own)),
        *family.parameter_derivatives(block.y, own),
    )
    return tuple(map(block.total, rows))
