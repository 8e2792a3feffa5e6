"""Compiled loops for piecewise cubics and thin plates."""

from math import pi
from typing import Any

import numpy as np

from pyglm.arrays import Array
from pyglm.design.compiled import compiled, intrinsic
from pyglm.design.elementary import log

TILE = 512


def located(breaks: Array, x: Array) -> tuple[Array, Array]:
    """The piece that each value is in, and its distance from that piece's origin."""
    piece, t = np.zeros(len(x), np.uint32), np.array(x)
    padded = np.full(2 ** len(breaks).bit_length(), np.inf)
    padded[0], padded[1 : len(breaks) + 1] = breaks[0], breaks
    _locate(padded, piece, t)
    return piece, t


@compiled
def _locate(origins: Array, piece: Array, t: Array) -> None:
    """Binary search without branches, one step at a time for many rows."""
    for first in range(0, len(t), TILE):
        found, x = piece[first : first + TILE], t[first : first + TILE]
        step = np.uint32(len(origins) // 2)
        while step:
            for i in range(len(x)):
                found[i] += step * (origins[found[i] + step] <= x[i])
            step = np.uint32(step // 2)
        for i in range(len(x)):
            x[i] -= origins[found[i]]


@compiled
def cubics(piece: Array, t: Array, table: Array, out: Array) -> None:
    """out[c, i] = sum_r table[c, 4 piece[i] + r] t[i]^r."""
    for first in range(0, len(t), TILE):
        found, x = piece[first : first + TILE], t[first : first + TILE]
        for c in range(len(table)):
            own, target = table[c], out[c, first : first + TILE]
            for i in range(len(x)):
                at, u = np.uint64(4) * found[i], x[i]
                high = own[at + np.uint64(2)] + u * own[at + np.uint64(3)]
                target[i] = own[at] + u * (own[at + np.uint64(1)] + u * high)


@compiled
def hermite(piece: Array, t: Array, inverses: Array, starts: Array, values: Array) -> None:
    """Each row's weights on the value and slope at two knots, and where the first of them is.

    `inverses` are 1 / the pieces' widths. Beyond the knots these give the tangent at the nearest.
    """
    count = len(inverses)
    for i in range(len(t)):
        j, x, out = int(piece[i]) - 1, t[i], values[i]
        if j < 0:
            out[0], out[1], out[2], out[3] = 1.0, x, 0.0, 0.0
        elif j >= count:
            out[0], out[1], out[2], out[3] = 0.0, 0.0, 1.0, x
        else:
            u = x * inverses[j]
            rise = u * u * (3 - 2 * u)
            out[0], out[1], out[2], out[3] = 1 - rise, x * (1 - u) ** 2, rise, x * u * (u - 1)
        starts[i] = 2 * min(max(j, 0), count - 1)


# Below, row i of a matrix H has values[s, i] in the four columns from starts[s, i], for each s.


@intrinsic
def _add_four(context: Any, target: Any, at: Any, scale: Any, source: Any, start: Any) -> Any:
    """target[at : at + 4] += scale * source[start : start + 4], as one vector operation."""
    from llvmlite import ir
    from numba import types

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        four = ir.VectorType(ir.DoubleType(), 4)

        def address(k: int) -> Any:
            array = context.make_array(signature.args[k])(context, builder, arguments[k])
            return builder.bitcast(builder.gep(array.data, [arguments[k + 1]]), four.as_pointer())

        scales = four(ir.Undefined)
        for lane in range(4):
            scales = builder.insert_element(scales, arguments[2], ir.IntType(32)(lane))
        old, new = (builder.load(address(k), align=8) for k in (0, 3))
        product = builder.fmul(scales, new, flags=["contract"])
        builder.store(builder.fadd(old, product, flags=["contract"]), address(0), align=8)

    return types.void(target, types.intp, types.float64, source, types.intp), build


@compiled
def gather(starts: Array, values: Array, coef: Array, out: Array) -> None:
    """Add H coef to `out`."""
    for s in range(len(starts)):
        for i in range(len(out)):
            own, v = coef[starts[s, i] :], values[s, i]
            out[i] += own[0] * v[0] + own[1] * v[1] + own[2] * v[2] + own[3] * v[3]


@compiled
def scatter(starts: Array, values: Array, v: Array, out: Array) -> None:
    """Add H'v to `out`."""
    n = len(v)
    for i in range(n):
        for s in range(len(starts)):
            _add_four(out, starts[s, i], v[i], values, 4 * (s * n + i))


@compiled
def gram(starts: Array, values: Array, w: Array, out: Array) -> None:
    """Add at least the lower triangle of H'WH to `out`."""
    size = len(out)
    for first in range(0, len(w), TILE):
        rows = slice(first, first + TILE)
        for a in range(len(starts)):
            for b in range(a + 1):
                u, v, down, across = (
                    values[a, rows],
                    values[b, rows],
                    starts[a, rows],
                    starts[b, rows],
                )
                for i, weight in enumerate(w[rows]):
                    at = down[i] * size + across[i]
                    for r in range(4):
                        _add_four(out, at + r * size, weight * u[i, r], v, 4 * i)


@compiled
def quadratic(
    starts: Array, values: Array, matrix: Array, own: Array, cross: Array, sums: Array
) -> None:
    """Add the terms of h' matrix h to `own` if they have one s, and half the others to `cross`.

    `sums` is scratch space, of TILE by 4.
    """
    size = len(matrix)
    for first in range(0, len(own), TILE):
        rows = slice(first, first + TILE)
        for b in range(len(starts)):
            v, across = values[b, rows], starts[b, rows]
            for out, since, until in ((own[rows], b, b + 1), (cross[rows], 0, b)):
                sums[:] = 0.0
                for a in range(since, until):
                    u, down = values[a, rows], starts[a, rows]
                    for i in range(len(out)):
                        at = down[i] * size + across[i]
                        for r in range(4):
                            _add_four(sums, 4 * i, u[i, r], matrix, at + r * size)
                for i in range(len(out)):
                    for r in range(4):
                        out[i] += sums[i, r] * v[i, r]


@compiled
def plane_kernel(knots: Array, u: Array, out: Array) -> None:
    """out[i, j] = r^2 log(r) / (8 pi), where r = |u[i] - knots[:, j]|. A fit gains 1.8x."""
    for i in range(len(u)):
        row, first, second = out[i], knots[0], knots[1]
        for j in range(len(row)):
            square = (u[i, 0] - first[j]) ** 2 + (u[i, 1] - second[j]) ** 2
            row[j] = square * log(square + 1e-300) * (1 / (16 * pi))
