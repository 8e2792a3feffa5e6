"""X'WX as the columns of X, for working sets too large for a square matrix."""

from functools import partial
from typing import Any

import numpy as np

from pyglm.arrays import Array
from pyglm.optim.active_set import DAMPING
from pyglm.optim.conjugate_gradients import conjugate_gradients

_FALL = 1e-4  # in the squared residual: Newton's next step corrects the rest more cheaply
SLIGHT = 1e-6  # of the diagonal: a ridge that single precision cannot see


class TooSlow(Exception):
    """Conjugate gradients have cost more than forming X'WX would have."""


class ColumnQuadratic:
    """X'WX for `columns`, one to a row, whose diagonal is `squares`.

    If it is `impatient`, a solve that would take long raises `TooSlow`.
    """

    def __init__(
        self,
        columns: Any,
        w: Array,
        squares: Array,
        intercept: bool,
        impatient: bool,
    ) -> None:
        self.columns, self.w, self.impatient = columns, w, impatient
        self.curvatures, self.means = squares, np.empty(0)
        if intercept and squares[0] > 0:
            with_first = columns @ (w * (np.ones(1) @ columns[np.zeros(1, np.intp)]))
            self.means = with_first / with_first[0]
            self.curvatures = np.maximum(squares - self.means * with_first, DAMPING * squares)
            self.curvatures[0] = with_first[0]

    def dot(self, v: Array) -> Array:
        return self.columns @ (self.w * (v @ self.columns))

    def solve(self, face: Array, l2: Array, v: Array) -> Array:
        """On centred columns: an intercept is regressed out first."""
        if not len(self.means):
            return self._solve(face, l2, v, None)
        means = self.means[face[1:]]
        slopes = self._solve(face[1:], l2[1:], v[1:] - v[0] * means, self.w / self.w.sum())
        return np.append(v[0] / self.curvatures[0] - means @ slopes, slopes)

    def _solve(self, face: Array, l2: Array, v: Array, shares: Array | None) -> Array:
        columns, w, diagonal = self.columns[face], self.w, self.curvatures[face] + l2 + 1e-300
        ridge = l2 + DAMPING * diagonal
        weigh = partial(_weigh, w, shares)
        transposed = getattr(columns, "T", None)  # SciPy would make it anew for each product

        def product(x: Array) -> Array:
            eta = x @ columns if transposed is None else transposed @ x
            return columns @ weigh(eta) + ridge * x

        # With more columns than rows, the ridge alone shows an error that leaves eta as it is.
        weakest = (ridge / diagonal)[l2 > 0].min(initial=1.0) if len(face) >= len(w) else 1.0
        fall = min(max(weakest, SLIGHT) ** 2, _FALL)
        most = 50 + len(face) // 4 if self.impatient else 1000
        step, converged = conjugate_gradients(
            product, lambda r: r / diagonal, v, lambda _, left: left * left <= fall, most
        )
        if self.impatient and not converged:
            raise TooSlow
        return step


class RowQuadratic(ColumnQuadratic):
    """For a ridge on more columns than rows: Woodbury's identity solves among the rows instead."""

    def _solve(self, face: Array, l2: Array, v: Array, shares: Array | None) -> Array:
        columns, weigh = self.columns[face], partial(_weigh, self.w, shares)
        ridge = np.where(l2 > 0, l2, DAMPING * self.curvatures[face] + 1e-300)
        spread = columns * (1 / ridge[:, None])
        kernel = columns.T @ spread
        kernel = kernel if type(kernel) is np.ndarray else kernel.toarray()
        system = np.eye(len(kernel)) + np.apply_along_axis(weigh, 0, kernel)
        return (v - columns @ np.linalg.solve(system, weigh(v @ spread))) / ridge


def _weigh(w: Array, shares: Array | None, eta: Array) -> Array:
    """W eta; less its mean first, given each row's share of the weight."""
    return w * (eta if shares is None else eta - eta.dot(shares))
