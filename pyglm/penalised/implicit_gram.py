"""X'WX applied through the columns of X, for working sets too large to form it."""

from functools import partial

import numpy as np

from pyglm.arrays import Array
from pyglm.design.matrices import Matrix
from pyglm.optim.active_set import DAMPING
from pyglm.optim.conjugate_gradients import conjugate_gradients

_REDUCTION = 1e-4  # of the squared residual: Newton's next step corrects the rest more cheaply
WEAK_RIDGE = 1e-6  # of the diagonal: a ridge that is lost in single precision


class TooSlow(Exception):
    """Conjugate gradients have cost more than forming X'WX would have."""


class ColumnQuadratic:
    """X'WX for `columns` = X', with diagonal `squares`, solved by conjugate gradients.

    If it `may_give_up`, a solve that would take long raises `TooSlow`.
    """

    def __init__(
        self, columns: Matrix, w: Array, squares: Array, intercept: bool, may_give_up: bool
    ) -> None:
        self.columns, self.w, self.may_give_up = columns, w, may_give_up
        self.curvatures, self.means = squares, np.empty(0)
        if intercept and squares[0] > 0:
            with_first = columns @ (w * (np.ones(1) @ columns[np.zeros(1, np.intp)]))
            self.means = with_first / with_first[0]
            self.curvatures = np.maximum(squares - self.means * with_first, DAMPING * squares)
            self.curvatures[0] = with_first[0]

    def dot(self, v: Array) -> Array:
        return self.columns @ (self.w * (v @ self.columns))

    def solve(self, active: Array, l2: Array, v: Array) -> Array:
        """(X'WX + diag(l2))^-1 v on the `active` columns. An intercept is eliminated first."""
        if not len(self.means):
            return self._solve(active, l2, v, None)
        means = self.means[active[1:]]
        slopes = self._solve(active[1:], l2[1:], v[1:] - v[0] * means, self.w / self.w.sum())
        return np.append(v[0] / self.curvatures[0] - means @ slopes, slopes)

    def _solve(self, active: Array, l2: Array, v: Array, shares: Array | None) -> Array:
        columns, w, diagonal = self.columns[active], self.w, self.curvatures[active] + l2 + 1e-300
        ridge = l2 + DAMPING * diagonal
        weigh = partial(_weigh, w, shares)
        transposed = getattr(columns, "T", None)  # SciPy would make it anew for each product

        def product(x: Array) -> Array:
            eta = x @ columns if transposed is None else transposed @ x
            return columns @ weigh(eta) + ridge * x

        # With more columns than rows, the ridge alone shows an error that leaves eta as it is.
        weakest = (ridge / diagonal)[l2 > 0].min(initial=1.0) if len(active) >= len(w) else 1.0
        reduction = min(max(weakest, WEAK_RIDGE) ** 2, _REDUCTION)
        most = 50 + len(active) // 4 if self.may_give_up else 1000
        step, converged = conjugate_gradients(
            product, lambda r: r / diagonal, v, lambda _, left: left * left <= reduction, most
        )
        if self.may_give_up and not converged:
            raise TooSlow
        return step


class RowQuadratic(ColumnQuadratic):
    """For a ridge on more columns than rows: the Woodbury identity gives an n by n system."""

    def _solve(self, active: Array, l2: Array, v: Array, shares: Array | None) -> Array:
        columns, weigh = self.columns[active], partial(_weigh, self.w, shares)
        ridge = np.where(l2 > 0, l2, DAMPING * self.curvatures[active] + 1e-300)
        scaled = columns * (1 / ridge[:, None])
        kernel = columns.T @ scaled
        kernel = kernel if type(kernel) is np.ndarray else kernel.toarray()
        system = np.eye(len(kernel)) + np.apply_along_axis(weigh, 0, kernel)
        return (v - columns @ np.linalg.solve(system, weigh(v @ scaled))) / ridge


def _weigh(w: Array, shares: Array | None, eta: Array) -> Array:
    """W eta, after centring eta if each row's share of the weight is given."""
    return w * (eta if shares is None else eta - eta.dot(shares))
