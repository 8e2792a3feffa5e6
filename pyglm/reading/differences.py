"""Where to take a finite difference in a column, row by row."""

from collections.abc import Callable

import numpy as np

from pyglm.arrays import Array

Function = Callable[[Array, Array], Array]  # from some rows' positions and values to a matrix


def difference_ends(function: Function, x: Array, step: float) -> tuple[Array, Array] | None:
    """Points below and above each `x` between which the function is all but straight.

    The step shrinks where it bends sharply, as log(x) does near 0. At a jump, or at the edge of
    its domain, the difference is one-sided. None if some row has no finite slope.
    """
    rows = np.arange(len(x))
    centre = function(rows, x)
    noise, floor = 1e-9 * abs(centre).max(0), 1e-10 * abs(x)
    first = np.maximum(step, floor)
    steps = first.copy()
    for _ in range(12):
        below, above = _sides(function, rows, x[rows], centre[rows], steps[rows])
        smooth = abs(above - below) <= 1e-4 * abs(above + below) + noise
        rows = rows[~(smooth & np.isfinite(above + below)).all(1)]
        if not len(rows):
            return x - steps, x + steps
        steps[rows] = np.maximum(steps[rows] / 30, floor[rows])
    far, near = (
        np.nan_to_num(abs(np.array(sides)), nan=np.inf, posinf=np.inf)
        for h in (first[rows], first[rows] / 10)
        for sides in [_sides(function, rows, x[rows], centre[rows], h)]
    )
    usable = (np.isfinite(far) & (near <= 0.11 * far + noise / 1000)).all(2)
    if not usable.any(0).all():
        return None
    low, high = x - steps, x + steps
    low[rows], high[rows] = x[rows] - first[rows] * ~usable[1], x[rows] + first[rows] * usable[1]
    return low, high


def _sides(
    function: Function, rows: Array, x: Array, centre: Array, steps: Array
) -> tuple[Array, Array]:
    return centre - function(rows, x - steps), function(rows, x + steps) - centre
