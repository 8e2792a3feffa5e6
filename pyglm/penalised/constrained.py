"""Maximum likelihood within bounds, by a primal active-set method.

Newton's method within the bounds says which of them bind. Those coefficients move to the offset,
and the others get an ordinary fit. That finds any aliasing or separation among them, and gives a
covariance that is conditional on the active set. The two steps alternate until the KKT conditions
hold, which they usually do at once (Nocedal and Wright 2006, 16.5 and 16.7).
"""

from dataclasses import replace
from functools import cached_property
from math import inf, nan

import numpy as np

from pyglm.arrays import Array
from pyglm.control import Control
from pyglm.design.vector import AnyDesign, VectorDesign
from pyglm.design.working import ROUNDING
from pyglm.estimation.holding import padded, shifted
from pyglm.estimation.iwls import iwls, with_covariance
from pyglm.estimation.likelihood import Likelihood, quiet
from pyglm.estimation.rank import column_sizes
from pyglm.estimation.solution import Solution
from pyglm.estimation.start import sampled_start
from pyglm.estimation.totals import Totals
from pyglm.families import Family
from pyglm.optim.active_set import Bounds
from pyglm.parallel import serial_blas
from pyglm.penalised.bounded import FeasiblePoint, descend, descend_again, likelihood_of


def constrained(
    design: AnyDesign,
    bounds: Bounds | None,
    family: Family,
    control: Control,
    start: Array | None = None,
    *,
    warm: bool = False,
    totals: Totals | None = None,
) -> Solution:
    """As `iwls`, with each coefficient within its bounds, if there are any."""
    if bounds is None:
        return iwls(design, family, control, start, warm=warm, totals=totals)
    with serial_blas(), quiet():
        search = ActiveSetSearch(design, bounds, family, control, totals or Totals.of(design.rows))
        return search.optimum(start, warm)


class ActiveSetSearch:
    """A subclass with another `solve` and `likelihood_at` puts bounds on another kind of model."""

    def __init__(
        self, design: AnyDesign, bounds: Bounds, family: Family, control: Control, totals: Totals
    ) -> None:
        self.design, self.bounds, self.family = design, bounds, family
        self.control, self.totals = control, totals

    def solve(
        self, design: AnyDesign, free: Array, totals: Totals, start: Array | None, warm: bool
    ) -> Solution:
        """The unbounded fit of a design that has only the `free` columns."""
        found = iwls(design, self.family, self.control, start, warm=warm, totals=totals)
        return with_covariance(design, found)

    def likelihood_at(self, found: Solution) -> Likelihood:
        """That of all the coefficients, with any other parameters at their estimates."""
        return likelihood_of(self.design, found.family, self.totals, self.bounds)

    def optimum(self, start: Array | None, warm: bool) -> Solution:
        bounds, design = self.bounds, self.design
        fixed = bounds.lower == bounds.upper
        if (bounds.finite & ~fixed).any() and not isinstance(design, VectorDesign):
            likelihood = likelihood_of(design, self.family, self.totals, bounds)
            # A start from a sample saves the fit without bounds: 1.6x at a million rows.
            if not warm and self.family.concave:
                pilot = sampled_start(likelihood, design.intercept)
                start, warm = (
                    (likelihood.working.to_model(pilot.coef), True) if pilot else (start, warm)
                )
            if warm:
                descent = descend(likelihood, bounds, start, self.control)
                return self.settle(descent, likelihood.family)
        found = self.holding(bounds.lower, fixed, start, warm)
        if np.isnan(self._crossed(found)).all():
            return found
        likelihood = self.likelihood_at(found)
        return self.settle(descend(likelihood, bounds, found.coef, self.control), found.family)

    def holding(self, coef: Array, held: Array, start: Array | None, warm: bool = True) -> Solution:
        """The fit of the other coefficients, with those `held` at their values in `coef`."""
        values, free = np.where(held, coef, 0.0), ~held
        design = shifted(self.design, values).select(np.flatnonzero(free))
        moved = values.any() and not isinstance(design, VectorDesign)
        totals = Totals.of(design.rows) if moved else self.totals
        found = padded(
            self.solve(design, free, totals, None if start is None else start[free], warm), free
        )
        return replace(found, coef=found.coef + values, held=held, totals=self.totals)

    def settle(self, descent: FeasiblePoint, family: Family | None) -> Solution:
        """Alternate fits and descents, from one that was made under this family."""
        history, tried = tuple[float, ...](), dict[bytes, Solution]()
        while True:
            found = self._feasible_fit(descent.coef, descent.held)
            found = replace(found, history=(history := history + descent.history + found.history))
            same = (found.held == descent.held).all() and found.family == family
            if not found.converged or (same and descent.converged and not found.directions):
                return found
            if (key := found.held.tobytes() + found.coef[found.held].tobytes()) in tried:
                # Only rounding should lead back to an active set.
                best = min(tried.values(), key=lambda solution: solution.deviance)
                return replace(best, converged=descent.gain <= 1e-9 * (abs(best.deviance) + 1e-9))
            tried[key], family = found, found.family
            descent = descend_again(self.likelihood_at(found), self.bounds, found, self.control)
            if (descent.coef == found.coef)[found.held].all():
                return found

    def _feasible_fit(self, coef: Array, held: Array) -> Solution:
        """While the fit is out of bounds, move towards it and hold the first to reach one."""
        bounds, start, coef, held = self.bounds, coef, self.bounds.clip(coef), held.copy()
        while np.isfinite(ends := self._crossed(found := self.holding(coef, held, start))).any():
            # A coefficient that diverges moves much further than the finite ones.
            step = found.coef + 100 * sum(d.vector for d in found.directions) - coef
            shares = np.nan_to_num(abs((ends - coef) / step)).clip(0, 1)
            first = np.where(np.isfinite(ends), shares, inf).argmin()
            start = coef = bounds.clip(coef + (0.0 if found.directions else shares[first]) * step)
            coef[first], held[first] = ends[first], True
        return found

    def _crossed(self, found: Solution) -> Array:
        """The bound that each free coefficient has passed, or reached but for rounding; or NaN."""
        coef, (lower, upper) = found.coef, self.bounds
        if found.infinite is not None:
            coef = np.where(found.infinite != 0, found.infinite * inf, coef)
        margin = self.rounding * ~found.aliased
        ends = np.where(coef - lower < margin, lower, np.where(upper - coef < margin, upper, nan))
        return np.where(found.held, nan, ends)

    @cached_property
    def rounding(self) -> Array:
        """The error in each coefficient, as in the step between two levels that are tied."""
        design = self.design
        if isinstance(design, VectorDesign):
            return np.zeros(design.size)
        return ROUNDING * self.totals.unit(self.family) / column_sizes(design)
