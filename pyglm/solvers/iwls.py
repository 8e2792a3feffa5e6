"""Maximum likelihood for a design and a family: rank, starts, the climb, theta."""

from functools import partial
from math import inf

import numpy as np

from pyglm.arrays import Array
from pyglm.control import Control
from pyglm.design.design import Design
from pyglm.errors import GLMError
from pyglm.families import Family, negative_binomial
from pyglm.parallel import TINY_VALUES, serial_blas
from pyglm.solvers.ascent import Ascent
from pyglm.solvers.likelihood import Likelihood, Point, quiet
from pyglm.solvers.newton import IllConditioned
from pyglm.solvers.peaks import climb, highest
from pyglm.solvers.rank import full_rank, lost_in_rounding, null_mixture
from pyglm.solvers.separation import infinite_signs
from pyglm.solvers.solution import Solution
from pyglm.solvers.start import starting_point
from pyglm.solvers.totals import Totals


def iwls(
    design: Design,
    family: Family,
    control: Control,
    start: Array | None = None,
    *,
    warm: bool = False,
    totals: Totals | None = None,
) -> Solution:
    """Fit a GLM.

    A `start` is used only if it is better than our own, so a bad one does no harm. A `warm` one,
    from a neighbouring fit, is tried without looking for another.
    """
    if design.size < 32 and design.rows.n * design.size <= TINY_VALUES:
        return _fit(design, family, control, start, warm, totals or Totals.of(design.rows))
    with serial_blas():
        return _fit(design, family, control, start, warm, totals or Totals.of(design.rows))


@quiet()
def _fit(
    design: Design,
    family: Family,
    control: Control,
    start: Array | None,
    warm: bool,
    totals: Totals,
) -> Solution:
    likelihood = Likelihood.of(design.basis(), first_family(family), totals)
    aliased = np.zeros(design.size, bool)
    ranked = bool(np.count_nonzero(likelihood.basis.column_reach() <= likelihood.basis.noise))
    while True:
        if ranked:
            basis, aliased = full_rank(design)
            likelihood = likelihood.on(basis)
        try:
            points = _points(likelihood, design.intercept, start, warm, ranked)
            if warm or family.concave:
                ascent, theta_se = climb(Ascent(likelihood, points[0], control, ranked), family)
            else:
                begin = partial(Ascent, control=control, ranked=ranked)
                ascent, theta_se = highest(begin, likelihood, points, family)
        except IllConditioned:
            if ranked:
                raise no_start(family) from None
            ranked = True
            continue
        if ascent.converged or not warm:
            return solution_of(design, likelihood, aliased, ascent, theta_se)
        start, warm = None, False


def first_family(family: Family) -> Family:
    """The family to climb under at first: the Poisson limit, while theta is unknown."""
    if isinstance(family, negative_binomial) and family.theta is None:
        return family.at(inf)
    return family


def _points(
    likelihood: Likelihood, intercept: bool, start: Array | None, warm: bool, ranked: bool
) -> list[Point]:
    given = [] if start is None else [likelihood.at(likelihood.basis.down(start), "observed")]
    given = [point for point in given if point.deviance < inf]
    if warm and given:
        return given
    own = starting_point(likelihood, intercept)
    points = [own, *given] if own else given
    if not points:
        raise no_start(likelihood.family) if ranked else IllConditioned(Point(start, inf))
    return [min(points, key=lambda point: point.deviance)] if likelihood.family.concave else points


def no_start(family: Family) -> GLMError:
    return GLMError(
        f"No coefficients were found that give every row a valid mean under {family!r}. "
        "Check that any offset is on the link's scale, as log(exposure) is. Else add an intercept, "
        "or choose a link such as the family's default."
    )


def _trustworthy(
    design: Design, ranked: Likelihood, ascent: Ascent, point: Point, coef: Array
) -> bool:
    """Whether a short step means the optimum, and not that rounding hides a fit running off."""
    likelihood = ascent.likelihood
    # An intercept this large has left eta no digits to show that it still moves.
    if not (abs(design.shift @ coef) < 1e13 * likelihood.unit or likelihood.linear):
        return False
    if likelihood.basis is ranked.basis or ascent.boundary or point.gram is None:
        return True
    return not lost_in_rounding(likelihood.basis, point.gram)


def solution_of(
    design: Design, ranked: Likelihood, aliased: Array, ascent: Ascent, theta_se: float
) -> Solution:
    likelihood, point, information = ascent.likelihood, ascent.point, ascent.information
    basis, family = likelihood.basis, likelihood.family
    if information is None:
        point = likelihood.at(point.coef, "expected")
        information = likelihood.factor(point) if point.deviance < inf else None
    deviance = ascent.deviance
    if family.truncated:
        eta = likelihood.eta(ascent.coef)
        deviance = basis.rows.reduce(
            lambda b: b.total(family.dev_resids(b.y, family.linkinv(eta(b))))
        )
    found, coef = ascent.directions, basis.up(ascent.coef)
    return Solution(
        family=family,
        totals=ranked.totals,
        coef=coef,
        aliased=aliased,
        covariance=information and information.covariance(basis),
        deviance=max(float(deviance), 0.0) + ascent.misfit.deviance,
        pearson=float(deviance if family.linear else point.pearson) + ascent.misfit.pearson,
        converged=bool(ascent.converged) and _trustworthy(design, ranked, ascent, point, coef),
        history=tuple(ascent.history),
        boundary=ascent.boundary,
        directions=tuple(found),
        infinite=infinite_signs(design, ranked.basis, basis, found) if found else None,
        theta_se=theta_se,
        null=null_mixture(design, ranked.basis, aliased),
    )
