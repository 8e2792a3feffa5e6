"""Products of a matrix that has a row for each level of a large factor, in panels on threads."""

from collections.abc import Callable
from functools import reduce

import numpy as np

from pyglm.arrays import Array
from pyglm.design.rows import add
from pyglm.parallel import ordered_map, serial_blas

_PANEL_VALUES = 2**17


def fill(out: Array, panel: Callable[[slice], Array], threads: int | None, least: int = 1) -> Array:
    """`out`, with each run of `least` rows or so set to what `panel` gives for it."""

    def work(rows: slice) -> None:
        out[rows] = panel(rows)

    _total(work, out.shape, least, threads)
    return out


def square(tall: Array, weights: Array, threads: int | None) -> Array:
    """tall' W tall, for positive weights."""

    def work(rows: slice) -> Array:
        scaled = tall[rows] * np.sqrt(weights[rows, None])
        return scaled.T @ scaled  # which NumPy knows to be symmetric: half the work

    return _total(work, tall.shape, tall.shape[1], threads)


def _total(
    work: Callable[[slice], Array], shape: tuple[int, int], least: int, threads: int | None
) -> Array:
    """The sum over panels, which depend on the shape alone so that threads change no digit."""
    n, size = shape[0], max(_PANEL_VALUES // (shape[1] or 1), least)
    if n <= size:
        return work(slice(0, n))
    count = -(-n // (2 * size)) * 2
    panels = [slice(i * n // count, (i + 1) * n // count) for i in range(count)]
    with serial_blas():
        return reduce(add, ordered_map(np.errstate(all="ignore")(work), panels, threads))
