"""The loops over factor codes: compiled, or in NumPy for a process that cannot repay numba."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from pyglm.arrays import Array

compiled = True


@contextmanager
def uncompiled() -> Iterator[None]:
    """Loading numba takes half a second, in which NumPy fits a few million rows.

    This holds for all threads, so it is only for the owner of the process.
    """
    global compiled
    before, compiled = compiled, False
    try:
        yield
    finally:
        compiled = before


def times(v: Array, multipliers: Array, by: int) -> Array:
    return v if by < 0 else v * multipliers[by]


def scatter(codes: Array, by: Array, multipliers: Array, v: Array, out: Array) -> None:
    for cells, row in zip(codes, by, strict=True):
        out += np.bincount(cells, times(v, multipliers, row), len(out))


def tabulate(codes: Array, first: Array, v: Array, out: Array) -> None:
    starts = first.astype(np.intp) * out.shape[1]
    for second in codes:
        out += np.bincount(starts + second, v, out.size).reshape(out.shape)


def scatter_columns(codes: Array, v: Array, dense: Array, out: Array) -> None:
    cells = codes.astype(np.intp)
    for column, target in zip(dense, out.T, strict=True):
        target += np.bincount(cells, v * column, len(out))
