"""Newton's method within bounds, to find which of them bind at the optimum of a likelihood."""

from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import chain
from math import inf
from typing import NamedTuple

import numpy as np

from pyglm.arrays import Array
from pyglm.control import Control
from pyglm.design.block import Block
from pyglm.design.vector import AnyDesign, VectorDesign
from pyglm.estimation.likelihood import Likelihood, Point
from pyglm.estimation.outer import first_family
from pyglm.estimation.separation import separate
from pyglm.estimation.solution import Solution
from pyglm.estimation.start import first_valid, plain_guesses
from pyglm.estimation.totals import Totals
from pyglm.estimation.vector import VectorLikelihood, VectorProblem
from pyglm.families import Family, VectorFamily
from pyglm.optim.active_set import Bounds, minimise
from pyglm.penalised.convexified import convexified
from pyglm.penalised.proximal import PenalisedIteration, Proximal, Strengths, working_bounds


class FeasiblePoint(NamedTuple):
    """A point within the bounds, in the design's columns, and which of them are at one."""

    coef: Array
    held: Array
    history: tuple[float, ...] = ()
    converged: bool = False
    gain: float = 0.0  # the decrease in deviance from the start


def likelihood_of(design: AnyDesign, family: Family, totals: Totals, bounds: Bounds) -> Likelihood:
    """One in which each bounded coefficient is a working one. Centring changes the intercept."""
    if isinstance(design, VectorDesign):
        assert isinstance(family, VectorFamily)
        return VectorProblem.of(design, family, totals, False)[0].likelihood()
    centred = design.intercept and not bounds.finite[0]
    return Likelihood.of(replace(design, intercept=centred).working(), first_family(family), totals)


def descend(
    likelihood: Likelihood, bounds: Bounds, start: Array, control: Control
) -> FeasiblePoint:
    """Iterate from `start`, which may be out of bounds, to the optimum or until it is infinite."""
    working, none = likelihood.working, np.zeros(likelihood.working.size)
    options = Strengths(none, none), working_bounds(working, bounds)
    if isinstance(likelihood, VectorLikelihood):
        proximal: Proximal = convexified(likelihood, *options)
    else:
        proximal = Proximal.around(likelihood, *options)
    point = _first_point(proximal, working.to_working(start))
    if point is None:
        return FeasiblePoint(coef := bounds.clip(start), bounds.reached(coef))
    iteration = _UntilSeparated(proximal, point, control, likelihood)
    with suppress(_Separated):
        iteration.run()
    coef = bounds.snapped(working.to_model(iteration.coef))
    history, gain = tuple(iteration.history), point.deviance - iteration.deviance
    return FeasiblePoint(coef, bounds.reached(coef), history, iteration.converged, gain)


def descend_again(
    likelihood: Likelihood, bounds: Bounds, found: Solution, control: Control
) -> FeasiblePoint:
    """From the optimum for one active set. It stays there if that meets the KKT conditions.

    Separated rows have no score, and the coefficients that they send to infinity cannot bind.
    """
    working, coef = likelihood.working, likelihood.working.to_working(found.coef)
    if found.directions:
        working = likelihood.for_separation(coef)
    for vector, threshold in found.directions:
        raw = working.coding @ working.to_working(vector)
        working = working.with_rows(working.rows.view(partial(_unmoved, raw, threshold)))
        sizes = abs(working.to_working(vector)) * working.column_max_abs()
        moves = working.to_model(1.0 * (sizes > 1e-8)) != 0
        bounds = bounds.replaced(moves & (found.infinite != 0), -inf, inf)
    return descend(likelihood.on(working), bounds, found.coef, control)


def _unmoved(raw: Array, threshold: float, block: Block) -> Block:
    return block.with_values(wt=block.weights * (abs(block.matvec(raw)) <= threshold))


def _first_point(proximal: Proximal, start: Array) -> Point | None:
    """A start that is out of bounds moves to the bounded minimum of the expansion about it."""
    assert proximal.bounds is not None
    coef = proximal.bounds.clip(start)
    if (coef != start).any():
        point, quadratic = proximal.expand(start, None)
        if point.deviance < inf:
            gradient = point.score - quadratic.dot(coef - start)
            minimise(quadratic, coef, gradient, *proximal.strengths, None, proximal.bounds)
    several = isinstance(proximal.model_family, VectorFamily)
    return first_valid(proximal, chain([coef], () if several else plain_guesses(proximal, True)))


class _Separated(Exception):
    """The steps are those of a divergence, whose limit is left to the fit of the free columns."""


class _UntilSeparated(PenalisedIteration):
    def __init__(
        self, proximal: Proximal, point: Point, control: Control, plain: Likelihood
    ) -> None:
        super().__init__(proximal, point, control)
        self.plain = plain

    def _separate(self, guess: Array) -> bool:
        if any(self.plain.family.limits()) and separate(self.plain, self.coef, guess):
            raise _Separated
        return False
