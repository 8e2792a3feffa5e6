"""Array versions of the loops in `kernels`: for tensors, or to avoid loading numba."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from pyglm.arrays import Array, is_tensor

compiled = os.environ.get("NUMBA_DISABLE_JIT", "0") in ("0", "")


@contextmanager
def uncompiled() -> Iterator[None]:
    """Use NumPy alone: loading numba takes half a second, in which it fits a few million rows.

    The switch is global to the process, so only an application should use it.
    """
    global compiled
    before, compiled = compiled, False
    try:
        yield
    finally:
        compiled = before


def times(v: Array, multipliers: Array, by: int) -> Array:
    """`v`, which may have several columns, times a group's multiplier if it has one."""
    return v if by < 0 else v * multipliers[by].reshape((-1, 1)[: v.ndim])


def gather(codes: Array, by: Array, multipliers: Array, coef: Array, out: Array) -> None:
    for cells, row in zip(codes, by, strict=True):
        out += times(coef[cells] if is_tensor(coef) else coef.take(cells, 0), multipliers, row)


def scatter(codes: Array, by: Array, multipliers: Array, v: Array, out: Array) -> None:
    for cells, row in zip(codes, by, strict=True):
        _add_at(out, cells, times(v, multipliers, row))


def tabulate(codes: Array, first: Array, v: Array, out: Array) -> None:
    starts = _positions(first) * out.shape[1]
    for second in codes:
        _add_at(out.reshape(-1), starts + second, v)


def scatter_columns(
    codes: tuple[Array, ...], v: Array, dense: Array, extra: Array, out: Array
) -> None:
    k, terms = len(dense), (dense * v).T
    for positions in map(_positions, codes):
        _add_at(out[:, :k], positions, terms)
        if k < out.shape[1]:
            _add_at(out[:, k], positions, extra * v)


def _positions(codes: Array) -> Array:
    return codes if is_tensor(codes) else codes.astype(np.intp)


def _add_at(out: Array, positions: Array, v: Array) -> None:
    if is_tensor(out):
        out.index_add_(0, positions, v)
        return
    for target, column in zip(out.T, v.T, strict=True) if v.ndim > 1 else [(out, v)]:
        target += np.bincount(positions, column, len(out))


def device_gram(dense: Array, w: Array) -> Array:
    """dense W dense'. A few columns make too few tiles to fill a GPU, so the rows are split too."""
    k, m = dense.shape
    parts = max(min(m // 4096, 2**22 // k**2), 1)
    even = m - m % parts
    rows, weighted = dense.T, dense.T * w[:, None]
    batches = weighted[:even].reshape(parts, -1, k).mT @ rows[:even].reshape(parts, -1, k)
    return batches.sum(0) + weighted[even:].T @ rows[even:]
