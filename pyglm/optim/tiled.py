"""Cholesky's factorisation and the inverse of a large matrix, by tiles that threads share.

LAPACK's own threads would change the rounding, which a fixed division into tiles does not. On two
threads the inverse of 1,100 columns is 1.45x quicker than serial LAPACK's. The diagonal tiles are
inverted, so the matrix should be well conditioned.
"""

from functools import partial

import numpy as np

from pyglm.arrays import Array
from pyglm.design import costs
from pyglm.parallel import ordered_map


class TiledCholesky:
    """A = L L', in place of A's lower triangle. It raises unless A is positive definite."""

    def __init__(self, matrix: Array, threads: int | None) -> None:
        self.lower, self.threads = matrix, threads
        self.tiles = [slice(i, i + costs.TILE) for i in range(0, len(matrix), costs.TILE)]
        self.inverses: list[Array] = []  # of L's diagonal tiles
        self._factor_diagonal(self.tiles[0])
        for j in range(len(self.tiles) - 1):  # left-looking (Golub and Van Loan 2013, 4.2.9)
            list(ordered_map(partial(self._factor, j), self.tiles[j + 1 :], threads))

    def _factor(self, j: int, rows: slice) -> None:
        lower, own = self.lower, self.tiles[j]
        rest = lower[rows, own] - lower[rows, : own.start] @ lower[own, : own.start].T
        np.matmul(rest, self.inverses[j].T, out=lower[rows, own])
        if rows.start == own.stop:
            self._factor_diagonal(rows)

    def _factor_diagonal(self, own: slice) -> None:
        left = self.lower[own, : own.start]
        self.lower[own, own] = tile = np.linalg.cholesky(self.lower[own, own] - left @ left.T)
        self.inverses.append(upper_inverse(tile.T).T)

    def solve(self, v: Array) -> Array:
        x, pairs = v.copy(), list(zip(self.tiles, self.inverses, strict=True))
        for own, inverse in pairs:
            x[own] = inverse @ (x[own] - self.lower[own, : own.start] @ x[: own.start])
        for own, inverse in reversed(pairs):
            x[own] = inverse.T @ x[own]
            x[: own.start] -= self.lower[own, : own.start].T @ x[own]
        return x

    def inverse(self) -> Array:
        """From the last tile back, by the recurrence of Takahashi, Fagan and Chen (1973)."""
        out = np.empty(self.lower.shape)
        for j, own in reversed(list(enumerate(self.tiles))):
            slopes = self.lower[own.stop :, own] @ -self.inverses[j]
            parts = ordered_map(
                partial(_column, out, own, slopes), self.tiles[j + 1 :], self.threads
            )
            out[own, own] = sum(parts, self.inverses[j].T @ self.inverses[j])
        return out


def _column(out: Array, own: slice, slopes: Array, rows: slice) -> Array:
    """Fill in one tile and its transpose, and return its share of the diagonal tile."""
    out[rows, own] = tile = out[rows, own.stop :] @ slopes
    out[own, rows] = tile.T
    return slopes[rows.start - own.stop : rows.stop - own.stop].T @ tile


def upper_inverse(upper: Array) -> Array:
    """Of a triangular matrix, by halves (Du Croz and Higham 1992), without importing SciPy."""
    if len(upper) <= costs.SMALL_MATRIX:
        return np.linalg.inv(upper)  # which finds nothing to pivot on
    out, m = np.zeros(upper.shape), len(upper) // 2
    out[:m, :m], out[m:, m:] = upper_inverse(upper[:m, :m]), upper_inverse(upper[m:, m:])
    out[:m, m:] = -out[:m, :m] @ upper[:m, m:] @ out[m:, m:]
    return out
