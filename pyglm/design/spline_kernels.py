"""Compiled loops for piecewise cubics."""

import numpy as np

from pyglm.arrays import Array
from pyglm.design.kernels import compiled

_TILE = 512


def located(breaks: Array, x: Array) -> tuple[Array, Array]:
    """The piece that each value is in, and its distance from that piece's origin."""
    piece, t = np.zeros(len(x), np.uint32), np.array(x)
    padded = np.full(2 ** len(breaks).bit_length(), np.inf)
    padded[0], padded[1 : len(breaks) + 1] = breaks[0], breaks
    _locate(padded, piece, t)
    return piece, t


@compiled
def _locate(origins: Array, piece: Array, t: Array) -> None:
    """Binary search without branches, one step at a time for many rows: 8x `searchsorted`."""
    for first in range(0, len(t), _TILE):
        found, x = piece[first : first + _TILE], t[first : first + _TILE]
        step = np.uint32(len(origins) // 2)
        while step:
            for i in range(len(x)):
                found[i] += step * (origins[found[i] + step] <= x[i])
            step = np.uint32(step // 2)
        for i in range(len(x)):
            x[i] -= origins[found[i]]


@compiled
def cubics(piece: Array, t: Array, table: Array, out: Array) -> None:
    """out[c, i] = sum_r table[c, piece[i], r] t[i]^r."""
    for first in range(0, len(t), _TILE):
        found, x = piece[first : first + _TILE], t[first : first + _TILE]
        for c in range(len(table)):
            own, target = table[c].ravel(), out[c, first : first + _TILE]
            for i in range(len(x)):
                at, u = np.uint64(4) * found[i], x[i]
                high = own[at + np.uint64(2)] + u * own[at + np.uint64(3)]
                target[i] = own[at] + u * (own[at + np.uint64(1)] + u * high)
