"""The outer loop, for a positive parameter that is not a coefficient, such as theta.

It solves the profile score equation in the log of the parameter, refitting the coefficients at each
trial value. The family supplies the derivatives, and the limit at infinity from which the search
starts.
"""

from collections.abc import Callable
from math import exp, inf, log, nan

import numpy as np

from pyglm.arrays import Array
from pyglm.design.block import Block
from pyglm.estimation.iteration import Iteration
from pyglm.families.family import Family, Observations
from pyglm.optim.root import Root

_Terms = Callable[[Array, Array], tuple[Array, Array]]  # of y and eta

_LARGEST = 1e12  # times the mean: indistinguishable from infinity


def estimate_parameter(iteration: Iteration, family: Family, value: float | None = None) -> float:
    """Find the joint optimum, by default from the limit. Returns the parameter's standard error."""
    value = value or _first_value(iteration, family)
    if value == inf:
        return nan
    root, tolerance = Root(log(value)), iteration.control.tolerance
    step = 1.0
    for _ in range(iteration.max_iter):
        value = exp(root.x)
        exact = abs(step) < 1e-5
        iteration.run(family.at(value), tolerance if exact else max(1e-3 * abs(step), tolerance))
        first, second = _sum(iteration, iteration.likelihood.family.parameter_derivatives)
        step = root.advance(value * first, value * first + value**2 * second)
        if not iteration.converged:
            return nan
        if exact and abs(step) < (1e-6 if iteration.boundary else tolerance):
            return (-second) ** -0.5 if second < 0 else nan
        if value > _LARGEST * (1 + iteration.likelihood.totals.mean):
            iteration.run(family.at(inf))
            return nan
    iteration.converged = False
    return nan


def _first_value(iteration: Iteration, family: Family) -> float:
    """The moment estimate, from a rough fit with the parameter at infinity."""
    iteration.run(tolerance=1e-3)
    excess, scale = _sum(iteration, iteration.likelihood.family.parameter_moments)
    if excess < 1e-3 * scale:  # a rough fit cannot decide the sign
        iteration.run(family.at(inf))
        excess, scale = _sum(iteration, iteration.likelihood.family.parameter_moments)
    return min(max(scale / excess, 1e-2), 1e6) if excess > 0 else _best_on_grid(iteration, family)


def _best_on_grid(iteration: Iteration, family: Family) -> float:
    """Search a grid: infinity is a local maximum, but a few large counts can hide a higher one."""
    candidates = [family.at(value) for value in family.parameter_grid]
    eta_of = iteration.likelihood.eta(iteration.coef)

    def logliks(block: Block) -> Array:
        rows = Observations(block.y, eta_of(block), block.weights)
        return np.array([float(candidate.loglik(rows, 1.0).sum()) for candidate in candidates])

    best = int(np.nan_to_num(iteration.likelihood.working.rows.reduce(logliks), nan=-inf).argmax())
    return candidates[best].parameter or inf


def _sum(iteration: Iteration, terms: _Terms) -> tuple[float, float]:
    eta = iteration.likelihood.eta(iteration.coef)

    def sums(block: Block) -> tuple[float, float]:
        first, second = terms(block.y, eta(block))
        return block.total(first), block.total(second)

    return iteration.likelihood.working.rows.reduce(sums)


def optimise(iteration: Iteration, family: Family, tolerance: float | None = None) -> float:
    """Run the fit, with the outer loop if the family needs it. Returns `parameter_se`."""
    if family.pending:
        return estimate_parameter(iteration, family)
    iteration.run(tolerance=tolerance)
    return nan


def first_family(family: Family) -> Family:
    """The family that a fit starts under."""
    return family.at(inf) if family.pending else family
