"""The penalised least squares of one Newton step.

Coordinate descent finds which coefficients are nonzero, but crawls on correlated columns. Given
those coefficients and their signs (a face), the minimum is a linear solve. `minimise` alternates.
"""

from collections.abc import Callable
from typing import Any, Protocol

import numpy as np

from pyglm.arrays import Array
from pyglm.design.basis import Gram
from pyglm.solvers.cholesky import schur

_ROUNDS = 100
_DAMPING = 1e-8  # of the diagonal, where a face's columns depend on each other
_ALWAYS_DIRECT, _MOST_DIRECT = 60, 2000  # columns of a face whose X'WX is formed
_SOLVE_WORK = 300_000  # the multiplications that take as long as calling for a small solve


class Quadratic(Protocol):
    """X'WX, in whatever form."""

    def dot(self, v: Array) -> Array: ...

    def sweep(self, coef: Array, gradient: Array, l1: Array, l2: Array) -> bool:
        """Some coordinate descent, in place. True if that reached the minimum."""

    def solve(self, face: Array, l2: Array, v: Array) -> Array:
        """(X'WX + diag(l2))^-1 v, all on the columns at the positions `face`."""


def minimise(quadratic: Quadratic, coef: Array, gradient: Array, l1: Array, l2: Array) -> None:
    """Move `coef` by the d that minimises d'Hd / 2 - gradient'd plus the penalty at coef + d.

    The penalty is sum(l1 |b| + l2 b^2 / 2). `gradient` follows, to gradient - Hd.
    """
    for _ in range(_ROUNDS):
        if quadratic.sweep(coef, gradient, l1, l2):
            return
        while not _across_face(quadratic, coef, gradient, l1, l2):
            pass
        if not ((coef == 0) & (l1 > 0) & (abs(gradient) > l1 * (1 + 1e-10))).any():
            return


def _across_face(quadratic: Quadratic, coef: Array, gradient: Array, l1: Array, l2: Array) -> bool:
    """Head for the minimum with these signs. False if some coefficients fell to zero on the way."""
    face, sign = np.flatnonzero((coef != 0) | (l1 == 0)), np.sign(coef) * (l1 > 0)
    if not len(face):
        return True
    slope, step = gradient - l1 * sign - l2 * coef, np.zeros(len(coef))
    step[face] = quadratic.solve(face, l2[face], slope[face])
    crossing = np.flatnonzero((coef + step) * sign < 0)
    reaches = -coef[crossing] / step[crossing]
    nearest = reaches.min(initial=1.0)
    # Going on past the first zero often drops many at once; stopping there is sure to descend.
    for share in [*(s for s in (1.0, 0.3, 0.1) if s > nearest), nearest]:
        move, stopped = share * step, crossing[reaches <= share]
        move[stopped] = -coef[stopped]
        change = quadratic.dot(move)
        if move @ (change + l2 * move) < 2 * (move @ slope):
            break
    coef += move
    gradient -= change
    return not len(crossing)


class GramQuadratic:
    """X'WX as a matrix: its `upper` rows, and the `diagonal` of a large factor."""

    def __init__(self, gram: Gram, intercept: bool) -> None:
        self.upper = np.hstack([gram.head, gram.cross.T])
        self.diagonal, self.intercept = np.ascontiguousarray(gram.diagonal), intercept

    @property
    def sweeps(self) -> int:
        """As many as take the time of a solve."""
        q, p = self.upper.shape
        return 2 + q // 50 + _SOLVE_WORK // ((q + 10) * (p + 1))

    def squares(self) -> Array:
        return np.concatenate([self.upper.diagonal(), self.diagonal])

    def dot(self, v: Array) -> Array:
        q = len(self.upper)
        if q == len(v):
            return self.upper @ v
        return np.concatenate([self.upper @ v, v[:q] @ self.upper[:, q:] + self.diagonal * v[q:]])

    def sweep(self, coef: Array, gradient: Array, l1: Array, l2: Array) -> bool:
        from pyglm.penalised import kernels

        matrix = self.upper, self.diagonal, self.intercept
        return bool(kernels.sweep_gram(*matrix, coef, gradient, l1, l2, self.sweeps))

    def solve(self, face: Array, l2: Array, v: Array) -> Array:
        from scipy.linalg import lapack

        q = int(np.searchsorted(face, len(self.upper)))
        rows = self.upper[face[:q]].take(face, axis=1)
        diagonal = self.diagonal[face[q:] - len(self.upper)]
        gram = Gram(rows[:, :q], rows[:, q:].T, diagonal)
        squares = gram.squares() + l2
        squares[squares <= 0] = 1.0
        for damping in (0.0, _DAMPING, 1.0):
            damped = gram.plus_diagonal(l2 + damping * squares + 1e-300)
            rest, slopes = schur(damped), damped.cross / damped.diagonal[:, None]
            root, failed = lapack.dpotrf(rest.T, clean=False, overwrite_a=True)
            if not failed and (root.diagonal() ** 2 > 1e-11 * squares[:q]).all():
                break
        head = lapack.dpotrs(root, v[:q] - v[q:] @ slopes)[0] if q else v[:0]
        return np.concatenate([head, v[q:] / damped.diagonal - slopes @ head])


class ColumnQuadratic:
    """X'WX as the `columns` of X, one to a row, dense or CSR. No square matrix is formed."""

    def __init__(self, columns: Any, w: Array, intercept: bool) -> None:
        self.columns, self.w = columns, w
        self.curvatures, self.means = sums_of_squares(columns, w), np.empty(0)
        if intercept and self.curvatures[0] > 0:
            squares = self.curvatures
            with_first = columns @ (w * (np.eye(1, len(squares))[0] @ columns))
            self.means = with_first / squares[0]
            self.curvatures = np.maximum(squares - self.means * with_first, 1e-12 * squares)
            self.curvatures[0] = squares[0]

    def dot(self, v: Array) -> Array:
        return self.columns @ (self.w * (v @ self.columns))

    def sweep(self, coef: Array, gradient: Array, l1: Array, l2: Array) -> bool:
        from pyglm.penalised import kernels

        if not l1.any():  # ridge has no zeros to find
            return False
        moved, layout = np.zeros(len(self.w)), _compressed(self.columns)
        sums = self.w, self.means, self.curvatures
        converged = kernels.sweep_columns(*layout, *sums, coef, gradient, l1, l2, 3, moved)
        gradient -= self.columns @ moved
        if len(self.means):
            coef[0] += gradient[0] / self.curvatures[0]
            gradient -= gradient[0] * self.means
        return bool(converged)

    def solve(self, face: Array, l2: Array, v: Array) -> Array:
        """On centred columns of unit size: by conjugate gradients, or directly if that pays."""
        means = self.means[face] if len(self.means) else np.zeros(len(face))
        scales = (self.curvatures[face] + l2 + 1e-300) ** -0.5
        if len(face) <= _ALWAYS_DIRECT:
            return self._directly(face, l2, v)
        ridge, product = l2 * scales**2 + _DAMPING, self._product(face, means, scales)
        most = len(face) // 2 if len(face) <= _MOST_DIRECT else 1000
        step, converged = _conjugate_gradients(product, ridge, scales * (v - means * v[0]), most)
        if not converged and len(face) <= _MOST_DIRECT:
            return self._directly(face, l2, v)
        step *= scales
        if len(self.means):
            step[0] = v[0] / self.curvatures[0] - means[1:] @ step[1:]
        return step

    def _directly(self, face: Array, l2: Array, v: Array) -> Array:
        scaled = self.columns[face] * np.sqrt(self.w)
        square = scaled @ scaled.T
        square = square if type(square) is np.ndarray else square.toarray()
        whole = GramQuadratic(Gram(square, square[:0], v[:0]), intercept=False)
        return whole.solve(np.arange(len(face)), l2, v)

    def _product(self, face: Array, means: Array, scales: Array) -> Callable[[Array], Array]:
        from pyglm.penalised import kernels

        if type(self.columns) is np.ndarray:
            # Single precision halves the time. The score stays exact, so no digit is lost.
            white = np.empty((len(face), len(self.w)), np.float32)
            kernels.whiten(self.columns, face, means, scales, np.sqrt(self.w), white)
            return lambda v: white @ (v.astype(np.float32) @ white)
        columns = self.columns[face]
        transposed, shifts = columns.T, means * scales

        def product(v: Array) -> Array:
            weighted = self.w * (transposed @ (scales * v) - shifts @ v)
            return scales * (columns @ weighted) - shifts * weighted.sum()

        return product


def _conjugate_gradients(
    product: Callable[[Array], Array], ridge: Array, v: Array, most: int
) -> tuple[Array, bool]:
    """The x for which product(x) + ridge x = v; and whether two digits were reached.

    Newton's next step corrects the rest, more cheaply than more products would.
    """
    norm = np.linalg.norm(v) or 1.0
    x, residual = np.zeros(len(v)), v / norm
    direction, size = residual.copy(), residual @ residual
    for _ in range(most):
        if size <= 1e-4:
            break
        change = product(direction) + ridge * direction
        curvature = direction @ change
        if not curvature > 0:
            break
        x += (size / curvature) * direction
        residual -= (size / curvature) * change
        last, size = size, residual @ residual
        direction = residual + (size / last) * direction
    return x * norm, bool(size <= 1e-4)


def sums_of_squares(columns: Any, w: Array) -> Array:
    if type(columns) is np.ndarray:
        return np.einsum("ji,ji,i->j", columns, columns, w)
    return columns.power(2) @ w


def _compressed(columns: Any) -> tuple[Array, Array, Array]:
    if type(columns) is np.ndarray:
        k, n = columns.shape
        return columns.ravel(), np.empty(0, np.int32), np.arange(k + 1) * n
    return columns.data, columns.indices, columns.indptr.astype(np.int64)
