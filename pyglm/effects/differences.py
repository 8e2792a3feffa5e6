"""Where to take a finite difference in a column, row by row."""

from collections.abc import Callable

import numpy as np

from pyglm.arrays import Array

Function = Callable[[Array, Array], Array]  # from rows' positions and values to a column for each


def first_ends(x: Array, step: float) -> tuple[Array, Array]:
    """The points below and above each `x` to try first."""
    steps = np.maximum(step, _floor(x))
    return x - steps, x + steps


def is_straight(low: Array, centre: Array, high: Array) -> bool:
    """Whether a function with these values at `first_ends`, and between them, needs no others."""
    return bool(_straight(centre - low, high - centre, _noise(centre)).all())


def difference_ends(function: Function, x: Array, step: float) -> tuple[Array, Array] | None:
    """Points below and above each `x` between which the function is all but straight.

    The step shrinks where it bends sharply, as log(x) does near 0. At a jump, or at the edge of
    its domain, the difference is one-sided. None if some row has no finite slope.
    """
    rows = np.arange(len(x))
    centre = function(rows, x)
    noise, first = _noise(centre), np.maximum(step, _floor(x))
    steps = first.copy()

    def sides(steps: Array) -> Array:
        at, own = x[rows], centre[:, rows]
        return np.array([own - function(rows, at - steps), function(rows, at + steps) - own])

    for _ in range(12):
        below, above = sides(steps[rows])
        rows = rows[~_straight(below, above, noise).all(0)]
        if not len(rows):
            return x - steps, x + steps
        steps[rows] = np.maximum(steps[rows] / 30, _floor(x[rows]))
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


def _floor(x: Array) -> Array:
    return 1e-10 * abs(x)


def _noise(centre: Array) -> Array:
    return 1e-9 * abs(centre).max(1, keepdims=True)


def _straight(below: Array, above: Array, noise: Array) -> Array:
    rise = abs(above + below)
    return (abs(above - below) <= 1e-4 * rise + noise) & np.isfinite(rise)
