"""What needs the marginal likelihood about its optimum: profiles, and Satterthwaite's method."""

from collections.abc import Callable
from contextlib import suppress
from math import inf, isnan, nan
from typing import NamedTuple

import numpy as np

from pyglm.arrays import Array
from pyglm.estimation.laplace.criterion import Criterion
from pyglm.estimation.laplace.mode import Prior
from pyglm.estimation.laplace.problem import MarginalProblem
from pyglm.estimation.marginal import Marginal, VarianceParameter
from pyglm.optim.newton import MOST_STEPS
from pyglm.optim.objective import History
from pyglm.optim.quasi_newton import Evaluation, differenced, generalised_inverse, minimise

Quantity = Callable[[Array], float]  # of the outer loop's variables

_STEP = 1e-4  # of a difference, in standard errors
_CONFOUNDED = 1e-3  # an eigenvalue of the variances' information, scaled to a unit diagonal
_STIFFNESS = 10.0  # of the penalty that holds a quantity, against its own information
_MOST_POINTS = 30  # of a profile, on each side


class Optimum:
    """That of a fit, found again from its estimates, with a root of the variables' covariance."""

    def __init__(self, problem: MarginalProblem, marginal: Marginal) -> None:
        self.problem, phi = problem, 1.0 if isnan(marginal.dispersion) else marginal.dispersion
        own = (marginal.components[group.number] for group in problem.joint.columns.groups)
        self.criterion = problem.first(Prior([c.factor / phi**0.5 for c in own], marginal.sp, phi))
        found = problem.optimum(self.criterion)
        self.at, hessian = found.at, found.hessian
        if problem.spec.reml or problem.family.linear:
            hessian = differenced(self.criterion, self.at, hessian)
        self.information = (found.hessian if hessian is None else hessian) / 2
        self.spread = generalised_inverse(self.information)

    def covariance_changes(self) -> Array:
        """How a linear model's covariance changes along each principal axis of the variances'."""
        problem, sums = self.problem, self.criterion.expansion

        def covariance(x: Array) -> Array:
            prior = self.criterion.parameters.prior(x)
            root = problem.coordinates.basis @ problem.hessian(prior, sums).root
            return prior.dispersion * root @ root.T

        # The coefficients are profiled out; and so is any mixture of variances that is confounded.
        x, own, coef = (
            self.at.x,
            slice(self.criterion.parameters.coef.start),
            self.criterion.parameters.coef,
        )
        cross = self.information[coef, own]
        profiled = self.information[own, own] - cross.T @ np.linalg.solve(
            self.information[coef, coef], cross
        )
        ways = np.pad(generalised_inverse(profiled, _CONFOUNDED).T, [(0, 0), (0, len(cross))])
        return np.array([covariance(x + h) - covariance(x - h) for h in _STEP * ways]) / (2 * _STEP)

    def coefficient_interval(self, column: int, z: float) -> Array:
        coordinates, span = self.problem.joint.coordinates, self.criterion.parameters.coef
        row, origin = coordinates.basis[column], coordinates.origin[column]
        return origin + np.array(
            [self._end(lambda x: row @ x[span], w * z, w * inf) for w in (-1, 1)]
        )

    def variance_interval(self, parameter: VarianceParameter, z: float) -> Array:
        """Of a standard deviation or a correlation."""
        number, i, j = parameter
        if i == j:
            variance = self._quantity(parameter)
            return np.sqrt([self._end(variance, -z, 0.0), self._end(variance, z, inf)])
        own = (self._quantity(VarianceParameter(number, k, k)) for k in (i, j))
        if any(self._end(variance, -z, 0.0) == 0 for variance in own):
            return np.array([-1.0, 1.0])  # without a variance, every correlation fits alike
        return np.array([self._end(self._quantity(parameter), w * z, w) for w in (-1.0, 1.0)])

    def _quantity(self, parameter: VarianceParameter) -> Quantity:
        numbers, (number, i, j) = [g.number for g in self.problem.joint.columns.groups], parameter

        def quantity(x: Array) -> float:
            factors, _, phi = self.criterion.parameters.prior(x)
            if number < 0:
                return phi
            first, second = factors[numbers.index(number)][[i, j]]
            if i == j:
                return float(phi * first @ first)
            return float(first @ second / np.sqrt((first @ first) * (second @ second)))

        return quantity

    def _end(self, quantity: Quantity, z: float, bound: float) -> float:
        """Where the signed root of the likelihood ratio statistic is z; or else the bound.

        Each minimum with a quadratic penalty on the quantity is a point of its profile, and the
        penalty's slope is the profile's. Newton's method on the root then moves the target.
        """
        here, ways = quantity(self.at.x), self.spread.T
        moves = np.array(
            [quantity(self.at.x + way * h) - here for way in ways for h in (0.5, -0.5)]
        )
        if not (se := float(np.sqrt(2 * moves @ moves))) > 0:
            return nan
        if abs(here - bound) < 1e-6 * se:
            return bound
        at, inside, outside = self._off_boundary(self.at), here, bound
        wanted, pull = here + z * se, 2 * z / se
        for _ in range(_MOST_POINTS):
            # Stiffer as the bracket narrows: near 0 a profile can be linear in a variance's root.
            wanted = max(wanted, bound) if z < 0 else min(wanted, bound)
            weight = _STIFFNESS * (z / (min(abs(wanted - here), abs(outside - inside)) or se)) ** 2
            held = _QuadraticPenalty(self.criterion, quantity, wanted + pull / (2 * weight), weight)
            at = held.minimum(at)
            if (inner := self._off_boundary(at)) is not at:
                at = min(at, held.minimum(inner), key=held.value)
            found, root = quantity(at.x), max(at.value - self.at.value, 0.0) ** 0.5
            slope, short = 2 * weight * (held.target - found), root < abs(z)
            if short and (abs(found - bound) < 1e-6 * se or abs(found - here) > 1e8 * se):
                return bound
            wanted = found + (abs(z) - root) * 2 * root / slope if slope * z > 0 and root else nan
            if abs(root - abs(z)) < 1e-3 and not isnan(wanted):
                return max(wanted, bound) if z < 0 else min(wanted, bound)
            inside, outside = (found, outside) if short else (inside, found)
            farthest = 4 * (inside + z * se) - 3 * here if outside == bound else outside
            if not min(inside, farthest) < wanted < max(inside, farthest):
                wanted = farthest if outside == bound else (inside + outside) / 2
            pull = slope * min(abs(z) / (root + 1e-9), 3.0) if slope * z > 0 else 0.0
        return nan

    def _off_boundary(self, at: Evaluation) -> Evaluation:
        """At a variance of 0 or a correlation of 1 the gradient vanishes, whatever the penalty."""
        x, parameters = at.x.copy(), self.criterion.parameters
        for mask, span in zip(parameters.masks, parameters.terms, strict=True):
            x[span][np.equal(*np.nonzero(mask)) & (abs(x[span]) < 0.1)] = 0.5
        moved = at if (x == at.x).all() else self.criterion.at(x, at, 1e-4)
        return moved if moved.value < inf else at


class _QuadraticPenalty(NamedTuple):
    """The criterion plus weight (quantity - target)^2."""

    criterion: Criterion
    quantity: Quantity
    target: float
    weight: float

    def minimum(self, start: Evaluation) -> Evaluation:
        """From and to evaluations of the criterion alone."""
        with suppress(np.linalg.LinAlgError):
            return minimise(self, self._penalised(start), 1e-7, History(), MOST_STEPS).at.state
        return start

    def value(self, at: Evaluation) -> float:
        return at.value + self.weight * (self.quantity(at.x) - self.target) ** 2

    def _slope(self, x: Array) -> Array:
        steps = 1e-6 * np.eye(len(x))
        return np.array([self.quantity(x + h) - self.quantity(x - h) for h in steps]) / 2e-6

    def _penalised(self, at: Evaluation) -> Evaluation:
        if at.value == inf:
            return at
        gap = self.quantity(at.x) - self.target
        gradient = at.gradient + 2 * self.weight * gap * self._slope(at.x)
        return Evaluation(at.x, self.value(at), gradient, at.error, at)

    def at(self, x: Array, near: Evaluation, accuracy: float) -> Evaluation:
        return self._penalised(self.criterion.at(x, near.state, accuracy))

    def curvature(self, at: Evaluation) -> Array:
        slope = self._slope(at.x)
        return self.criterion.curvature(at.state) + 2 * self.weight * np.outer(slope, slope)

    def step_norm(self, step: Array, at: Evaluation) -> float:
        return self.criterion.step_norm(step, at)

    def extended(self, step: Array, at: Evaluation) -> Array:
        return step
