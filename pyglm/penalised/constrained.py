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
from pyglm.errors import GLMError
from pyglm.estimation.holding import padded, shifted
from pyglm.estimation.iwls import iwls, with_covariance
from pyglm.estimation.likelihood import quiet
from pyglm.estimation.rank import column_sizes
from pyglm.estimation.solution import Solution
from pyglm.estimation.start import sampled_start
from pyglm.estimation.totals import Totals
from pyglm.families import Family
from pyglm.optim.active_set import Bounds
from pyglm.parallel import serial_blas
from pyglm.penalised.bounded import FeasiblePoint, descend, likelihood_of, unseparated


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
    search = ActiveSetSearch(design, bounds, family, control, totals or Totals.of(design.rows))
    with serial_blas(), quiet():
        return search.from_near(start if warm else None) or search.from_unbounded(start)


class ActiveSetSearch:
    """A subclass with another `solve` and `improved` puts bounds on another kind of model."""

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

    def improved(self, found: Solution) -> FeasiblePoint:
        """A descent from a fit, which leaves no bound if that meets the KKT conditions."""
        likelihood = likelihood_of(self.design, found.family, self.totals, self.bounds)
        return descend(*unseparated(likelihood, self.bounds, found), found.coef, self.control)

    def negligible(self, found: Solution) -> float:
        """The most that a descent may gain from a fit that counts as converged."""
        return 1e-9 * (abs(found.deviance) + 1e-9)

    def from_near(self, start: Array | None) -> Solution | None:
        """From this start, or a sample's fit if there are many rows; None if neither will do.

        That saves the fit without bounds, and is 1.6 times as fast at a million rows.
        """
        bounds, design = self.bounds, self.design
        if isinstance(design, VectorDesign) or (bounds.lower == bounds.upper)[bounds.finite].all():
            return None
        likelihood = likelihood_of(design, self.family, self.totals, bounds)
        if start is None:
            pilot = self.family.concave and sampled_start(likelihood, design.intercept)
            if not pilot:
                return None
            start = likelihood.working.to_model(pilot.coef)
        return self._settled(descend(likelihood, bounds, start, self.control))

    def from_unbounded(self, start: Array | None) -> Solution:
        """From the fit in which only the fixed coefficients are held."""
        values, fixed = self.bounds.lower, self.bounds.lower == self.bounds.upper
        try:
            found = self._holding(values, fixed, start, False)
        except GLMError:  # the usual start can be invalid beside them, as when thresholds cross
            if not fixed.any():
                raise
            unbounded = self._holding(values, np.zeros_like(fixed), start, False)
            found = self._holding(values, fixed, unbounded.coef)
        return (
            found if np.isnan(self._crossed(found)).all() else self._settled(self.improved(found))
        )

    def _holding(
        self, coef: Array, held: Array, start: Array | None, warm: bool = True
    ) -> Solution:
        """The fit of the other coefficients, with those `held` at their values in `coef`."""
        values, free = np.where(held, coef, 0.0), ~held
        design = shifted(self.design, values).select(np.flatnonzero(free))
        moved = values.any() and not isinstance(design, VectorDesign)
        totals = Totals.of(design.rows) if moved else self.totals
        try:
            found = self.solve(design, free, totals, None if start is None else start[free], warm)
        except GLMError as error:
            if not held.any():
                raise
            raise GLMError(f"{error} If bounds= is the cause, widen the bounds.") from None
        found = padded(found, free)
        return replace(found, coef=found.coef + values, held=held, totals=self.totals)

    def _settled(self, point: FeasiblePoint) -> Solution:
        """Alternate fits and descents. Only rounding should lead back to an active set."""
        history, tried = tuple[float, ...](), dict[bytes, tuple[float, Solution]]()
        while True:
            found = self._feasible_fit(point.coef, point.held)
            found = replace(found, history=(history := history + point.history + found.history))
            same = (found.held == point.held).all() and found.family == point.optimal_for
            if not found.converged or (same and not found.directions):
                return found
            if (key := found.held.tobytes() + found.coef[found.held].tobytes()) in tried:
                gain, found = min(tried.values(), key=lambda pair: pair[0])
                return replace(found, converged=gain <= self.negligible(found))
            point = self.improved(found)
            if (point.coef == found.coef)[found.held].all():
                return found
            tried[key] = point.gain, found

    def _feasible_fit(self, coef: Array, held: Array) -> Solution:
        """While the fit is out of bounds, move towards it and hold the first to reach one."""
        bounds, start, coef, held = self.bounds, coef, self.bounds.clip(coef), held.copy()
        while np.isfinite(ends := self._crossed(found := self._holding(coef, held, start))).any():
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
