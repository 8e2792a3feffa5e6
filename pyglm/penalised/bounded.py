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
from pyglm.design.groups import Shares, total_share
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
from pyglm.penalised.proximal import (
    PenalisedIteration,
    Proximal,
    Strengths,
    working_bounds,
    working_places,
)


class FeasiblePoint(NamedTuple):
    """Coefficients of the design's columns, and which of them are at a bound."""

    coef: Array
    held: Array
    gain: float = 0.0  # the decrease in deviance on the way here
    history: tuple[float, ...] = ()
    optimal_for: Family | None = None  # with theta as it was, if the iteration converged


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
    """Iterate from `start`, which may be out of bounds, to the optimum or until it diverges."""
    working, proximal = likelihood.working, _proximal(likelihood, bounds)
    coef = working.to_working(start)
    if (proximal.clip(coef) != coef).any():
        coef = _proximal_step(proximal, coef)[0]
    others = () if isinstance(likelihood, VectorLikelihood) else plain_guesses(proximal, True)
    if (point := first_valid(proximal, chain([coef], others))) is None:
        return FeasiblePoint(bounds.clip(start), bounds.reached(start))
    iteration = _UntilSeparated(proximal, point, control, likelihood)
    with suppress(_Separated):
        iteration.run()
    coef, gain = (
        bounds.snapped(working.to_model(iteration.coef)),
        point.deviance - iteration.deviance,
    )
    family = likelihood.model_family if iteration.converged else None
    return FeasiblePoint(coef, bounds.reached(coef), gain, tuple(iteration.history), family)


def step_from(
    likelihood: Likelihood, bounds: Bounds, found: Solution, score: Array | None
) -> FeasiblePoint:
    """One step from a fit that is optimal in its free coefficients, by another criterion perhaps.

    A `score` of the design's columns replaces the likelihood's for those that are held.
    """
    likelihood, bounds = unseparated(likelihood, bounds, found)
    working = likelihood.working
    proximal, start = _proximal(likelihood, bounds), working.to_working(found.coef)
    places, scales = working_places(working, found.held)
    coef, gain = _proximal_step(
        proximal, start, places, None if score is None else score[found.held] * scales
    )
    coef = bounds.snapped(working.to_model(coef))
    return FeasiblePoint(coef, bounds.reached(coef), gain)


def unseparated(
    likelihood: Likelihood, bounds: Bounds, found: Solution
) -> tuple[Likelihood, Bounds]:
    """Without the separated rows, which have no score, and the bounds that they leave behind."""
    working = likelihood.working
    if found.directions:
        working = likelihood.for_separation(working.to_working(found.coef))
    for vector, threshold, shares in found.directions:
        direction = working.to_working(vector)
        rows = working.rows.view(partial(_unmoved, working.coding @ direction, shares, threshold))
        moves = working.to_model(1.0 * (abs(direction) * working.column_max_abs() > 1e-8)) != 0
        working = working.with_rows(rows)
        bounds = bounds.replaced(moves & (found.infinite != 0), -inf, inf)
    return likelihood.on(working), bounds


def _unmoved(raw: Array, shares: Shares, threshold: float, block: Block) -> Block:
    move = block.matvec(raw) + (total_share(shares, block.values) if shares else 0.0)
    return block.with_values(wt=block.weights * (abs(move) <= threshold))


def _proximal(likelihood: Likelihood, bounds: Bounds) -> Proximal:
    none = np.zeros(likelihood.working.size)
    options = Strengths(none, none), working_bounds(likelihood.working, bounds)
    if isinstance(likelihood, VectorLikelihood):
        return convexified(likelihood, *options)
    return Proximal.around(likelihood, *options)


def _proximal_step(
    proximal: Proximal, start: Array, held: Array | slice = slice(None), score: Array | None = None
) -> tuple[Array, float]:
    """The bounded minimum of the expansion about any point, and the decrease in deviance.

    Its gradient is the `score`, by default the likelihood's own, at `held`, and elsewhere 0.
    """
    coef, (point, quadratic) = proximal.clip(start), proximal.expand(start, None)
    if point.deviance == inf:
        return coef, 0.0
    slope = np.zeros(len(coef))
    slope[held] = point.score[held] if score is None else score
    gradient = slope - quadratic.dot(coef - start)
    minimise(quadratic, coef, gradient, *proximal.strengths, None, proximal.bounds)
    return coef, float((coef - start) @ (slope + gradient))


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
