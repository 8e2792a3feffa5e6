"""Minimising a costly function of a few variables, given its gradient and a rough Hessian.

The rough Hessian serves while steps are long, and BFGS updates correct it once they are short
(Nocedal and Wright 2006, 6.1). Differences of the gradient give the true one (8.1).
"""

from math import inf
from typing import Any, NamedTuple, Protocol

import numpy as np

from pyglm.arrays import Array
from pyglm.optim.objective import History

_LONG_STEP = 0.12  # of the longest allowed: after this the rough Hessian is formed again
_DIFFERENCE = 3e-4  # in standard errors
_FLAT = 1e-8  # an eigenvalue of a Hessian with unit diagonal below which a direction is flat


class Evaluation(NamedTuple):
    x: Array
    value: float  # infinite where the function is not defined
    gradient: Array = None
    error: float = 0.0  # about how far the value may be out
    state: Any = None


class Function(Protocol):
    def at(self, x: Array, near: Evaluation, accuracy: float) -> Evaluation:
        """To within about `accuracy` standard errors in the gradient, starting from `near`."""

    def curvature(self, at: Evaluation) -> Array:
        """A rough Hessian."""

    def step_norm(self, step: Array, at: Evaluation) -> float:
        """1 for the longest step that is worth trying."""

    def extended(self, step: Array, at: Evaluation) -> Array:
        """A Newton step, lengthened in variables whose optimum is at infinity."""


class Minimum(NamedTuple):
    at: Evaluation
    hessian: Array  # positive definite
    converged: bool


def positive(hessian: Array) -> Array:
    """With each eigenvalue made positive (Nocedal and Wright 2006, 3.4), at a unit diagonal."""
    values, vectors, scale = _scaled_eigen(hessian)
    root = scale[:, None] * vectors * np.sqrt(np.maximum(abs(values), _FLAT))
    return root @ root.T


def _scaled_eigen(hessian: Array) -> tuple[Array, Array, Array]:
    scale = np.sqrt(abs(hessian.diagonal()) + 1e-12)
    return *np.linalg.eigh(hessian / scale / scale[:, None]), scale


def minimise(
    function: Function,
    at: Evaluation,
    tolerance: float,
    history: History,
    most: int,
    hessian: Array | None = None,
) -> Minimum:
    """Until the predicted decrease is below the tolerance, or `history` has `most` values."""
    hessian, fresh = positive(function.curvature(at) if hessian is None else hessian), True
    while True:
        try:
            step = -np.linalg.solve(hessian, at.gradient)
        except np.linalg.LinAlgError:  # damped updates have flattened a direction
            step = -np.linalg.solve(hessian := positive(hessian), at.gradient)
        decrement = float(-step @ at.gradient)
        if decrement <= tolerance or len(history) >= most:
            return Minimum(at, hessian, decrement <= tolerance)
        accuracy = 0.01 * min(decrement, decrement**0.5)
        found = _line_search(function, at, function.extended(step, at), max(accuracy, tolerance))
        if found is None and fresh:  # rounding may hide what is left
            return Minimum(at, hessian, decrement <= 1e3 * (tolerance + at.error))
        step = 0 * step if found is None else found.x - at.x
        fresh = found is None or function.step_norm(step, at) > _LONG_STEP
        found = found or function.at(at.x, at, tolerance)
        if found.value == inf:  # rounding prevents that accuracy
            return Minimum(at, hessian, False)
        if fresh:
            hessian = positive(function.curvature(found))
        else:
            hessian = _updated(hessian, step, found.gradient - at.gradient)
        at = found
        history.add(at.value)


def _updated(hessian: Array, step: Array, change: Array) -> Array:
    """Powell's damped BFGS update (Nocedal and Wright 2006, 18.3)."""
    product = hessian @ step
    old, new = step @ product, step @ change
    if new < 0.2 * old:
        change = product + 0.8 * old / (old - new) * (change - product)
    return hessian + np.outer(change, change) / (step @ change) - np.outer(product, product) / old


def _line_search(
    function: Function, at: Evaluation, step: Array, accuracy: float
) -> Evaluation | None:
    """Backtracking. Where the values are too close to compare, the slopes decide."""
    step = step / max(function.step_norm(step, at), 1.0)
    for _ in range(12):
        slope, trial = float(step @ at.gradient), function.at(at.x + step, at, accuracy)
        rise = trial.value - at.value
        if rise <= 1e-4 * slope:
            return trial
        if rise <= at.error + trial.error < inf and step @ trial.gradient < -0.8 * slope:
            return trial
        step = step * min(max(slope / (2 * (slope - rise)), 0.1), 0.5)
    return None


def differenced(
    function: Function, at: Evaluation, rough: Array, known: slice = slice(0)
) -> Array | None:
    """The Hessian but for a `known` block, by forward differences along the axes of a rough one."""
    others = np.delete(np.arange(len(rough)), known)
    values, vectors, scale = _scaled_eigen(rough[np.ix_(others, others)])
    axes = np.zeros((len(others), len(rough)))
    axes[:, others] = (vectors / scale[:, None] / np.sqrt(np.maximum(values, _FLAT))).T
    steps = np.array([_DIFFERENCE * s / max(2 * function.step_norm(s, at), 1.0) for s in axes])
    gradients = [function.at(at.x + step, at, _DIFFERENCE).gradient for step in steps]
    if any(gradient is None for gradient in gradients):
        return None
    rows, hessian = np.linalg.solve(steps[:, others], gradients - at.gradient), 0 * rough
    hessian[others], hessian[:, others] = rows, rows.T
    hessian[np.ix_(others, others)] = (rows[:, others] + rows[:, others].T) / 2
    return hessian


def below_saddle(function: Function, at: Evaluation, hessian: Array) -> Evaluation | None:
    """A lower point along a direction of negative curvature, if there is one."""
    values, vectors, scale = _scaled_eigen(hessian)
    if values[0] > -1e-4:
        return None
    step = vectors[:, 0] / scale
    step *= -np.copysign(0.5, step @ at.gradient) / function.step_norm(step, at)
    for share in (1.0, 0.3, 0.1, 0.02):
        trial = function.at(at.x + share * step, at, 1e-6)
        if trial.value < at.value - 1e-8 - at.error:
            return trial
    return None


def generalised_inverse(hessian: Array, flat: float = _FLAT) -> Array:
    """A root of the inverse, without the directions that are flat."""
    values, vectors, scale = _scaled_eigen(hessian)
    kept = values > flat
    return vectors[:, kept] / scale[:, None] / np.sqrt(values[kept])
