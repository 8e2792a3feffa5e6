"""Where to take a finite difference in a column, row by row."""

from collections.abc import Callable

import numpy as np

from pyglm.arrays import Array

Function = Callable[[Array, Array], Array]  # from rows' positions and values to a column for each


def initial_points(x: Array, step: float) -> tuple[Array, Array]:
    """The points below and above each `x` to try first."""
    steps = np.maximum(step, _least_step(x))
    return x - steps, x + steps


def is_linear(low: Array, centre: Array, high: Array) -> bool:
    """Whether a function is linear, judged by its values at `initial_points` and between them."""
    return bool(_linear(centre - low, high - centre, _rounding_error(centre)).all())


def difference_points(function: Function, x: Array, step: float) -> tuple[Array, Array] | None:
    """Points below and above each `x` between which the function is nearly linear.

    The step shrinks where the curvature is high, as for log(x) near 0. At a jump, or at the edge of
    its domain, the difference is one-sided. None if some row has no finite slope.
    """
    rows = np.arange(len(x))
    centre = function(rows, x)
    noise, first = _rounding_error(centre), np.maximum(step, _least_step(x))
    steps = first.copy()

    def sides(steps: Array) -> Array:
        at, own = x[rows], centre[:, rows]
        return np.array([own - function(rows, at - steps), function(rows, at + steps) - own])

    for _ in range(12):
        below, above = sides(steps[rows])
        rows = rows[~_linear(below, above, noise).all(0)]
        if not len(rows):
            return x - steps, x + steps
        steps[rows] = np.maximum(steps[rows] / 30, _least_step(x[rows]))
    far, near = (
        np.nan_to_num(abs(sides(first[rows] / shrunk)), nan=np.inf, posinf=np.inf)
        for shrunk in (1, 10)
    )
    usable = (np.isfinite(far) & (near <= 0.11 * far + noise / 1000)).all(1)
    if not usable.any(0).all():
        return None
    low, high = x - steps, x + steps
    low[rows], high[rows] = x[rows] - first[rows] * ~usable[1], x[rows] + first[rows] * usable[1]
    return low, high


def _least_step(x: Array) -> Array:
    return 1e-10 * abs(x)


def _rounding_error(centre: Array) -> Array:
    return 1e-9 * abs(centre).max(1, keepdims=True)


def _linear(below: Array, above: Array, noise: Array) -> Array:
    rise = abs(above + below)
    return (abs(above - below) <= 1e-4 * rise + noise) & np.isfinite(rise)
