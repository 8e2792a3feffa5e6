"""Newton's steps by conjugate gradients, where the Hessian is too large to form.

Each product with the Hessian is one pass over the rows. The preconditioner is each class's own
X'WX: with it a dozen products do what takes hundreds with one matrix for all the classes.
"""

from collections.abc import Callable
from functools import partial
from math import inf
from typing import NamedTuple

import numpy as np

from pyglm.arrays import Array
from pyglm.design.basis import Basis, Gram
from pyglm.design.rows import Rows
from pyglm.families.family import Information
from pyglm.softmax.curvature import class_grams, class_squares, fitted, hessian_times, quick_rows
from pyglm.softmax.likelihood import Softmax
from pyglm.solvers.cholesky import cholesky
from pyglm.solvers.likelihood import Point

_MOST_PRODUCTS = 250  # for one step
_MOST_ENTRIES = 30_000_000  # in the classes' X'WX together, past which only diagonals are used
_STALE = 1.0  # a movement in eta after which the preconditioner is made again

Operator = Callable[[Array], Array]


class HessianFree:
    """A `Softmax` on `Stack.of(columns, contrasts)`, as `newton` needs it."""

    canonical, linear, patience = True, False, 0.0

    def __init__(
        self, likelihood: Softmax, columns: Basis, contrasts: Array, tolerance: float
    ) -> None:
        self.likelihood, self.columns, self.tolerance = likelihood, columns, tolerance
        self.gather = np.linalg.pinv(contrasts - contrasts.mean(0))  # from classes to contrasts
        self.rows, self.products = quick_rows(columns, likelihood.totals), 0
        self._made: tuple[Array, Operator] | None = None

    def at(self, coef: Array, information: Information) -> Point:
        return self.likelihood.at(coef, None)._replace(gram=(), information="expected")

    def movement(self, step: Array, coef: Array) -> float:
        return self.likelihood.movement(step, coef)

    def factor(self, point: Point) -> "_Steps":
        coef = point.coef
        rows = self.rows.view(partial(fitted, self._raw(coef)))  # type: ignore[arg-type]
        if self._made is None or self.movement(coef - self._made[0], coef) > _STALE:
            self._made = coef, partial(self._by_class, self._class_solvers(rows))
        return _Steps(partial(self._times, rows), self._made[1], partial(self._accuracy, coef))

    def _raw(self, coef: Array) -> Array:
        return (self.likelihood.basis.coding @ coef).reshape(len(self.gather), -1).T

    def _accuracy(self, coef: Array, step: Array) -> float:
        """Far from the optimum a rough step will do, and so it will for the very last."""
        size = self.movement(step, coef) or inf
        return max(0.3 * min(size**0.5, 1.0), min(0.1 * self.tolerance / size, 0.3))

    def _times(self, rows: Rows, v: Array) -> Array:
        self.products += 1
        stack, ridge = self.likelihood.basis, self.likelihood.ridge
        image = stack.from_raw(hessian_times(rows, self._raw(v)).T.ravel())
        return image if ridge is None else image + ridge * v

    def _by_class(self, solvers: list[Operator], residual: Array) -> Array:
        parts = self.gather.T @ residual.reshape(len(self.gather), -1)
        solved = [solve(part) for solve, part in zip(solvers, parts, strict=True)]
        return (self.gather @ solved).ravel()

    def _class_solvers(self, rows: Rows) -> list[Operator]:
        columns, ridge = self.columns, self.likelihood.ridge
        ridge = 1e-300 + (0.0 if ridge is None else ridge[: columns.size])
        head = columns.size - len(columns.cells)
        if self.gather.shape[1] * head * columns.size > _MOST_ENTRIES:
            squares = (columns.coding * columns.coding).T @ class_squares(rows)
            return [partial(np.multiply, 1 / (ridge + s + 1e-12 * s.max())) for s in squares.T]
        # Enough rows to tell the columns apart, or more if they cost no more than a few products.
        least, sums = class_grams(rows, max(4 * head, 20 * rows.n // rows.work))
        floors = ridge + 0.05 * np.outer(least, columns.column_reach() ** 2)  # for what was missed
        return [
            _solver(columns.gram(s).plus_diagonal(f)) for s, f in zip(sums, floors, strict=True)
        ]


def _solver(gram: Gram) -> Operator:
    factor = cholesky(gram)
    return factor.solve if factor else partial(np.multiply, 1 / gram.squares())


class _Steps(NamedTuple):
    """Preconditioned conjugate gradients, in the place of a Cholesky factor."""

    times: Operator
    precondition: Operator
    accuracy: Callable[[Array], float]  # the share of the residual that a step may leave
    sound: bool = True

    def solve(self, score: Array) -> Array:
        step, residual = np.zeros(len(score)), score.copy()
        direction = self.precondition(residual)
        first = size = residual @ direction
        for _ in range(_MOST_PRODUCTS):
            image = self.times(direction)
            if not (curvature := direction @ image) > 0:
                return step if step.any() else direction
            step += size / curvature * direction
            residual -= size / curvature * image
            smoothed, previous = self.precondition(residual), size
            size = residual @ smoothed
            if size <= first * self.accuracy(step) ** 2:
                break
            direction = smoothed + size / previous * direction
        return step
