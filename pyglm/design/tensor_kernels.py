"""The loops of `kernels` over factor codes, for tensors on a device."""

from pyglm.arrays import Array
from pyglm.design.loops import times


def gather(codes: Array, by: Array, multipliers: Array, coef: Array, out: Array) -> None:
    for cells, row in zip(codes, by, strict=True):
        out += times(coef[cells], multipliers, row)


def scatter(codes: Array, by: Array, multipliers: Array, v: Array, out: Array) -> None:
    for cells, row in zip(codes, by, strict=True):
        out.index_add_(0, cells, times(v, multipliers, row))


def tabulate(codes: Array, first: Array, v: Array, out: Array) -> None:
    for second in codes:
        out.view(-1).index_add_(0, first * out.shape[1] + second, v)


def scatter_columns(codes: Array, v: Array, dense: Array, out: Array) -> None:
    out.index_add_(0, codes, (dense * v).T)


def gram(dense: Array, w: Array) -> Array:
    """dense W dense'. A few columns make too few tiles to fill a GPU, so the rows are split too."""
    k, m = dense.shape
    parts = max(min(m // 4096, 2**22 // k**2), 1)
    even = m - m % parts
    rows, weighted = dense.T, dense.T * w[:, None]
    batches = weighted[:even].reshape(parts, -1, k).mT @ rows[:even].reshape(parts, -1, k)
    return batches.sum(0) + weighted[even:].T @ rows[even:]
