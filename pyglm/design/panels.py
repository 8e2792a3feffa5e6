"""Products of a matrix with a row for each level of an absorbed factor, in panels on threads."""

from collections.abc import Callable
from functools import reduce

import numpy as np

from pyglm.arrays import Array
from pyglm.design import costs
from pyglm.design.rows import add
from pyglm.parallel import ordered_map, serial_blas


def fill(out: Array, panel: Callable[[slice], Array], threads: int | None, least: int = 1) -> Array:
    """Set out[rows] = panel(rows), for panels of about `least` rows or more."""

    def work(rows: slice) -> None:
        out[rows] = panel(rows)

    _total(work, out.shape, least, threads)
    return out


def square(matrix: Array, weights: Array, threads: int | None) -> Array:
    """M'WM, for positive weights."""

    def work(rows: slice) -> Array:
        scaled = matrix[rows] * np.sqrt(weights[rows, None])
        return scaled.T @ scaled  # which NumPy knows to be symmetric: half the work

    return _total(work, matrix.shape, matrix.shape[1], threads)


def _total(
    work: Callable[[slice], Array], shape: tuple[int, int], least: int, threads: int | None
) -> Array:
    """The sum over panels, which depend on the shape alone so that threads change no digit."""
    n, size = shape[0], max(costs.PANEL_VALUES // (shape[1] or 1), least)
    if n <= size:
        return work(slice(0, n))
    count = -(-n // (2 * size)) * 2
    panels = [slice(i * n // count, (i + 1) * n // count) for i in range(count)]
    with serial_blas():
        return reduce(add, ordered_map(np.errstate(all="ignore")(work), panels, threads))
