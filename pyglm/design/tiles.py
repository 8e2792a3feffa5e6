"""Products of a block's dense columns, in tiles that suit the hardware.

OpenBLAS first copies a large product's operands into a layout of its own, which for a few vectors
takes longer than the multiplying. It leaves small ones where they are, so tiles are twice as quick.
"""

import numpy as np

from pyglm.arrays import Array

_SMALL = 10**6  # multiplications, up to which it copies nothing
_FEW_SUMS = 1200  # likewise the result's entries, if both operands are contiguous along the sums
_FEW_VECTORS = 100


def combinations(coefs: Array, dense: Array) -> Array:
    """coefs @ dense, where `dense` has a column for each row of data."""
    if not _worth_tiling(len(coefs), dense):
        return coefs @ dense
    size = _tile_rows(len(coefs) * len(dense), dense)
    if not dense.flags.c_contiguous and len(dense) >= 32:
        size = min(size, _FEW_SUMS // len(coefs))
    coefs = np.ascontiguousarray(coefs)
    out = np.empty((len(coefs), dense.shape[1]), np.result_type(coefs, dense))
    for part, target in zip(_tiled(dense, size), _tiled(out, size), strict=True):
        np.matmul(coefs, part, out=target)
    return out


def products(dense: Array, vectors: Array) -> Array:
    """dense @ vectors, where `dense` has a column for each row of data."""
    if vectors.ndim == 1 or not _worth_tiling(vectors.shape[1], dense):
        return dense @ vectors
    k, count = len(dense), vectors.shape[1]
    step = min(k, _FEW_SUMS // count) if dense.flags.c_contiguous else k
    size = _tile_rows(count * step, dense)
    (parts, last), (tiles, rest) = _tiled(vectors.T, size), _tiled(dense, size)
    sums = [(parts @ tiles[:, j : j + step].mT).sum(0) for j in range(0, k, step)]
    return (np.concatenate(sums, axis=1) + last @ rest.T).T


def device_gram(dense: Array, w: Array) -> Array:
    """dense W dense'. A few columns make too few tiles to fill a GPU, so the rows are split too."""
    k, m = dense.shape
    parts = max(min(m // 4096, 2**22 // k**2), 1)
    even = m - m % parts
    rows, weighted = dense.T, dense.T * w[:, None]
    batches = weighted[:even].reshape(parts, -1, k).mT @ rows[:even].reshape(parts, -1, k)
    return batches.sum(0) + weighted[even:].T @ rows[even:]


def _worth_tiling(count: int, dense: Array) -> bool:
    return type(dense) is np.ndarray and 1 < count <= _FEW_VECTORS and count * dense.size > _SMALL


def _tile_rows(work: int, dense: Array) -> int:
    return min(max(_SMALL // work // 32 * 32, 32), 512, dense.shape[1])


def _tiled(x: Array, size: int) -> tuple[Array, Array]:
    """Views of the whole tiles, and of what is left."""
    count = x.shape[1] // size
    return x[:, : count * size].reshape(len(x), count, size).swapaxes(0, 1), x[:, count * size :]
