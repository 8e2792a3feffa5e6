"""The few loops that NumPy cannot do."""

from typing import Any

import numpy as np

from pyglm.arrays import Array
from pyglm.design.compiled import compiled, inlined, intrinsic
from pyglm.design.simd import axpy, store
from pyglm.design.simd import load as load_four

Three = tuple[float, float, float]


@intrinsic
def _values_at(context: Any, address: Any, like: Any) -> Any:
    from numba.types import CPointer

    def cast(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], context.get_value_type(signature.return_type))

    return CPointer(like.dtype)(address, like), cast


@compiled
def load(layouts: Array, like: Array, rows: Array, start: int, centre: Array, out: Array) -> None:
    """out[j] = column[rows] - centre[j], or from `start` on if `rows` is empty.

    Each layout is (j, address, stride) of a column with the dtype of `like`. Columns come by
    address so that any number of separate arrays pass in one call; a NumPy call for each makes
    threads queue for the interpreter. On two threads, a fit of 100 columns gains 1.5x.
    """
    m = out.shape[1]
    done = m - m % 8 if layouts[0, 2] > 16 and not len(rows) else 0
    for first in range(0, done, 8):  # from long rows, fill one cache line of each column at a time
        for p in range(len(layouts)):
            j, stride = layouts[p, 0], layouts[p, 2]
            source = _values_at(layouts[p, 1] + like.itemsize * stride * (start + first), like)
            target, shift = out[j, first:], centre[j]
            for i in range(8):
                target[i] = source[i * stride] - shift
    tile = m if layouts[0, 2] == 1 else 128  # where neighbouring columns share cache lines
    for first in range(done, m, tile):
        for p in range(len(layouts)):
            j, stride = layouts[p, 0], layouts[p, 2]
            target, shift = out[j, first : first + tile], centre[j]
            skipped = 0 if len(rows) else start + first
            source = _values_at(layouts[p, 1] + like.itemsize * stride * skipped, like)
            if len(rows):
                chosen = rows[start + first :]
                for i in range(len(target)):
                    target[i] = source[chosen[i] * stride] - shift
            elif stride == 1:
                for i in range(len(target)):
                    target[i] = source[i] - shift
            else:
                for i in range(len(target)):
                    target[i] = source[i * stride] - shift


@compiled
def extent(bits: Array, out: Array) -> None:
    """The bits of the least and greatest value of each row of floats, and a checksum.

    Floats order as their bits do once the negative ones are flipped, with NaN at either end.
    Integer comparisons vectorise where those of floats do not.
    """
    flip = 2**63 - 1
    for j in range(bits.shape[0]):
        row, low, high, checksum = bits[j], flip, -flip, 0
        for i in range(len(row)):
            key = row[i] ^ ((row[i] >> 63) & flip)
            low, high = min(low, key), max(high, key)
            checksum += (key ^ (key >> 32)) * (2 * i + 1)
        out[0, j] = low ^ ((low >> 63) & flip)
        out[1, j] = high ^ ((high >> 63) & flip)
        out[2, j] = checksum


@compiled
def gram(dense: Array, w: Array, out: Array) -> None:
    """Set `out` to dense W dense'. It must be zero, and is padded to a multiple of three.

    A 3 by 3 tile of sums stays in AVX2's 16 registers, where BLAS needs the rows scaled and
    repacked first. With under 10 columns this is five times as fast, and with 50, 1.6 times.
    """
    last, m = dense.shape[0] - 1, dense.shape[1]
    for first in range(0, m, 512):
        tile = slice(first, first + 512)
        v = w[tile]
        for a in range(0, last + 1, 3):
            x0, x1, x2 = _three(dense, a, tile)
            for b in range(0, a + 1, 3):
                y0, y1, y2 = _three(dense, b, tile)
                s0 = s1 = s2 = (0.0, 0.0, 0.0)
                for i in range(len(v)):
                    y = (y0[i], y1[i], y2[i])
                    s0 = _axpy(v[i] * x0[i], y, s0)
                    s1, s2 = _axpy(v[i] * x1[i], y, s1), _axpy(v[i] * x2[i], y, s2)
                for j in range(3):
                    out[a, b + j] += s0[j]
                    out[a + 1, b + j] += s1[j]
                    out[a + 2, b + j] += s2[j]
    for a in range(last + 1):
        for b in range(a):
            out[b, a] = out[a, b]


@inlined
def _three(dense: Array, j: int, tile: slice) -> tuple[Array, Array, Array]:
    """Three rows from j, of which the last row stands for any beyond it."""
    last = len(dense) - 1
    return dense[j][tile], dense[min(j + 1, last)][tile], dense[min(j + 2, last)][tile]


@inlined
def _axpy(a: float, x: Three, y: Three) -> Three:
    return y[0] + a * x[0], y[1] + a * x[1], y[2] + a * x[2]


@compiled
def gather(codes: Array, by: Array, multipliers: Array, coef: Array, out: Array) -> None:
    """Add the coefficient of each row's cells to `out`."""
    for g in range(len(by)):
        if by[g] < 0:
            for i in range(len(out)):
                out[i] += coef[codes[g, i]]
        else:
            for i in range(len(out)):
                out[i] += coef[codes[g, i]] * multipliers[by[g], i]


@compiled
def scatter(codes: Array, by: Array, multipliers: Array, v: Array, out: Array) -> None:
    """Add each row's `v` to its cells."""
    for g in range(len(by)):
        if by[g] < 0:
            for i in range(len(v)):
                out[codes[g, i]] += v[i]
        else:
            for i in range(len(v)):
                out[codes[g, i]] += v[i] * multipliers[by[g], i]


@compiled
def tabulate(codes: Array, first: Array, v: Array, out: Array) -> None:
    """Add each row's `v` to out[its code in `first`, its code in each group of `codes`]."""
    for g in range(codes.shape[0]):
        second = codes[g]
        for i in range(len(v)):
            out[first[i], second[i]] += v[i]


@compiled
def scatter_columns(
    codes: tuple[Array, ...], v: Array, dense: Array, extra: Array, out: Array
) -> None:
    """Add each row's v * dense[j] to out[its cells, j], and v * extra to any further columns.

    The columns of `out` go four at a time, in a vector register, so it has a multiple of four.
    """
    k, fours = len(dense), np.uint64(out.shape[1] // 4)
    for j in range(0, out.shape[1], 4):
        x0, x1 = dense[j] if j < k else extra, dense[j + 1] if j + 1 < k else extra
        x2, x3 = dense[j + 2] if j + 2 < k else extra, dense[j + 3] if j + 3 < k else extra
        for i in range(len(v)):
            terms, weight = (x0[i], x1[i], x2[i], x3[i]), v[i]
            for group in codes:
                at = group[i] * fours + np.uint64(j // 4)
                store(out, at, axpy(weight, terms, load_four(out, at)))


@compiled
def sparse_gram(starts: Array, columns: Array, values: Array, w: Array, out: Array) -> None:
    """Add one triangle's worth of Z'WZ to `out`, with half of its diagonal, for Z in CSR form."""
    for i in range(len(w)):
        cells, row = columns[starts[i] : starts[i + 1]], values[starts[i] : starts[i + 1]]
        for a in range(len(row)):
            target, weight = out[cells[a]], w[i] * row[a]
            for b in range(a):
                target[cells[b]] += weight * row[b]
            target[cells[a]] += 0.5 * weight * row[a]
