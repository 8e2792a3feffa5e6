"""Maximum likelihood for a design and a family: rank, starts, the climb, theta."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import chain
from math import inf

import numpy as np

from pyglm.arrays import Array
from pyglm.control import Control
from pyglm.design.design import Design
from pyglm.errors import GLMError
from pyglm.families import Family, negative_binomial
from pyglm.parallel import serial_blas
from pyglm.solvers.ascent import Ascent
from pyglm.solvers.boundary import Pinned
from pyglm.solvers.climb import conditioned
from pyglm.solvers.convergence import has_converged
from pyglm.solvers.likelihood import Likelihood, Point, quiet
from pyglm.solvers.newton import IllConditioned, newton_step
from pyglm.solvers.peaks import climb, highest
from pyglm.solvers.rank import full_rank, lost_in_rounding, null_mixture
from pyglm.solvers.safe_start import is_stationary, safe_starts
from pyglm.solvers.separation import cleaned, free_mixture, infinite_signs
from pyglm.solvers.solution import Solution
from pyglm.solvers.start import plain_start, sampled_start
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
    totals = totals or Totals.of(design.rows)
    with serial_blas(), quiet():
        likelihood = Likelihood.of(design.basis(), first_family(family), totals)
        fitter = _Fitter(design, family, control, likelihood, np.zeros(design.size, bool))
        solutions = []
        for solution in fitter.attempts(start, warm):
            solutions.append(solution)
            if solution.converged or len(solution.history) == control.max_iter:
                break
    if not solutions:
        raise no_start(family)
    return min(solutions, key=_merit)


def _merit(found: Solution) -> float:
    """Rounding must not let an unfinished fit beat a finished one."""
    return found.deviance - (2 * found.converged + found.flat) * 1e-9 * (found.deviance + 1e-9)


@dataclass
class _Fitter:
    """Rank is settled only once it is in doubt, since a first X'WX that is sound proves it full."""

    design: Design
    family: Family
    control: Control
    likelihood: Likelihood
    aliased: Array
    ranked: bool = False

    def attempts(self, start: Array | None, warm: bool) -> Iterator[Solution]:
        """The fits from one start after another, the quickest first and the safest last."""
        basis, intercept = self.likelihood.basis, self.design.intercept
        if (basis.column_reach() <= basis.noise).any():
            self._settle_rank()

        def given() -> Point | None:
            if start is None:
                return None
            return self.likelihood.at(self.likelihood.basis.down(start), "observed")

        if warm:
            yield from self._from(lambda: [given()], search=False)
        for own in (sampled_start, plain_start):
            yield from self._from(
                lambda own=own: [p := own(self.likelihood, intercept), p and given()]
            )
        self._settle_rank()
        for point in chain([given()], safe_starts(self.likelihood)):
            yield from self._from(lambda point=point: [point])

    def _settle_rank(self) -> None:
        if not self.ranked:
            basis, self.aliased = full_rank(self.design)
            self.likelihood, self.ranked = self.likelihood.on(basis), True

    def _from(
        self, starts: Callable[..., list[Point | None]], search: bool = True
    ) -> Iterator[Solution]:
        """The fit from the best of these starts, if any is valid."""
        points = [point for point in starts() if point and point.deviance < inf]
        if not points:
            return
        likelihood, family = self.likelihood, self.family
        begin = partial(Ascent, control=self.control, ranked=self.ranked)
        try:
            if search and not family.concave:
                ascent, theta_se = highest(begin, likelihood, points, family)
            else:
                best = min(points, key=lambda point: point.deviance)
                ascent, theta_se = climb(begin(likelihood, best), family)
        except IllConditioned:
            if not self.ranked:
                self._settle_rank()
                yield from self._from(starts, search)
            return
        yield solution_of(self.design, likelihood, self.aliased, ascent, theta_se)


def first_family(family: Family) -> Family:
    """The family to climb under at first: the Poisson limit, while theta is unknown."""
    if isinstance(family, negative_binomial) and family.theta is None:
        return family.at(inf)
    return family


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


def _converged_by_observed(likelihood: Likelihood, coef: Array) -> bool:
    """Fisher's weights can underflow in ill-fitting rows, whose observed ones do not."""
    family = likelihood.family
    if family.canonical or not family.unrestricted or getattr(family, "estimated", False):
        return False
    point = likelihood.at(coef, "observed")
    factor = likelihood.factor(point) if point.deviance < inf else None
    if not (factor and factor.sound):
        return False
    return has_converged(newton_step(likelihood, point, factor), point.deviance, 1e-7)


def solution_of(
    design: Design, ranked: Likelihood, aliased: Array, ascent: Ascent, theta_se: float
) -> Solution:
    likelihood, point, information = ascent.likelihood, ascent.point, ascent.information
    basis, family = likelihood.basis, likelihood.family
    covariance = information and information.covariance(basis)
    if ascent.boundary:
        pinned = likelihood.under(
            Pinned(family, likelihood.typical_eta, likelihood.unit, ranked.totals.mean_weight)
        )
        pinned, information = conditioned(pinned, ascent.coef)
        covariance = information and information.covariance(pinned.basis)
    elif information is None:
        point = likelihood.at(point.coef, "expected")
        information = likelihood.factor(point) if point.deviance < inf else None
        covariance = information and information.covariance(basis)
    deviance = ascent.deviance
    if family.truncated:
        eta = likelihood.eta(ascent.coef)
        deviance = basis.rows.reduce(
            lambda b: b.total(family.dev_resids(b.y, family.linkinv(eta(b))))
        )
    found, coef = ascent.directions, basis.up(ascent.coef)
    converged, flat = ascent.converged and _trustworthy(design, ranked, ascent, point, coef), False
    if not ascent.converged and len(ascent.history) < ascent.max_iter:
        converged = _converged_by_observed(likelihood.on(ascent.plain), ascent.plain.down(coef))
    if not converged:
        flat = is_stationary(likelihood.on(ascent.plain), ascent.plain.down(coef))
    free = free_mixture(design, ranked.basis, basis) if found else None
    null = null_mixture(design, ranked.basis, aliased)
    return Solution(
        family=family,
        totals=ranked.totals,
        coef=coef,
        aliased=aliased,
        covariance=covariance,
        deviance=max(float(deviance), 0.0) + ascent.misfit.deviance,
        pearson=float(deviance if family.linear else point.pearson) + ascent.misfit.pearson,
        converged=bool(converged),
        history=tuple(ascent.history),
        boundary=ascent.boundary,
        directions=tuple(found),
        infinite=infinite_signs(design, free, found) if found else None,
        free=free,
        theta_se=theta_se,
        flat=flat,
        null=None if null is None else cleaned(design, null),
    )
