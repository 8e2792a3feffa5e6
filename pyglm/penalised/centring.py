"""Sparse columns less their projections on the first, without forming them."""

from typing import NamedTuple

import numpy as np

from pyglm.arrays import Array
from pyglm.design.matrices import Matrix
from pyglm.optim.spectral import Metric
from pyglm.penalised.materialised import Materialised

_COVERED = (0.7, 0.9999)  # shares of the first column: the least for a group, and the most


class ImplicitCentring(NamedTuple):
    """For the scaled columns. It halves the products that a step needs."""

    slopes: Array
    reverse: Array  # the slope of the first column on each
    groups: Array  # the same number for the dummies of one factor; 0 for other columns

    @classmethod
    def of(cls, matrix: Materialised, max_abs: Array) -> "ImplicitCentring":
        w, first = matrix.block.weights, matrix.columns[:1].toarray()[0]
        cross, scale = matrix.columns @ (w * first), max_abs[0] / max_abs
        slopes, reverse = np.append(0.0, cross[1:] / cross[0]), cross / (matrix.squares(w) + 1e-300)
        runs = _disjoint_runs(matrix.columns)
        covered = np.bincount(runs, slopes * reverse)[runs] > _COVERED[0]
        return cls(
            slopes * scale, reverse / scale, runs * (covered & (np.bincount(runs)[runs] > 1))
        )

    def moves(self, centred: Array) -> Array:
        """A change in the centred columns' coefficients, as one in the columns' own."""
        moves = centred.copy()
        moves[..., 0] -= centred @ self.slopes
        return moves

    def sums(self, sums: Array) -> Array:
        """X'v for the centred columns, from that for the columns themselves."""
        return sums - sums[..., :1] * self.slopes

    def metric(self, squares: Array) -> Metric:
        """From the diagonal of X'WX, by lambdas and predictors, before centring.

        A factor's centred dummies nearly add up to zero, which the diagonal alone does not show.
        Allowing for that makes a path on 15 factors 2.5x as fast.
        """
        grouped, count = self.groups > 0, squares[0].size
        u = grouped * self.reverse * squares / np.sqrt(squares[..., :1] + 1e-300)
        left = np.where(grouped, 1.0, np.maximum(1 - self.slopes * self.reverse, 1e-6))
        u, diagonal = u.reshape(-1, count), (squares * left).reshape(-1, count)
        firsts = np.tile(np.diff(self.groups, prepend=-1), squares.shape[1])
        starts = np.append(np.flatnonzero(firsts), count)
        covered = np.add.reduceat(u * u / (diagonal + 1e-300), starts[:-1], axis=1)
        u *= np.sqrt(_COVERED[1] / covered.clip(_COVERED[1])).repeat(np.diff(starts), axis=1)
        return Metric(diagonal, u, starts)


def _disjoint_runs(columns: Matrix) -> Array:
    """Number the runs of consecutive columns in which no row has two values."""
    by_row, size = columns.tocsc(), columns.shape[0]
    by_row.sort_indices()
    before = np.roll(by_row.indices, 1)
    before[by_row.indptr[:-1][np.diff(by_row.indptr) > 0]] = -1
    latest = np.full(size, -1, before.dtype)  # the last earlier column that shares a row
    np.maximum.at(latest, by_row.indices, before)
    first, starts = 0, np.zeros(size, np.intp)
    for j, shared in enumerate(latest.tolist()):
        if shared >= first:
            first, starts[j] = j, 1
    return np.cumsum(starts)
