"""Newton's steps by conjugate gradients, where the Hessian is too large to form.

Each product with the Hessian is one pass over the rows. The preconditioner is each class's own
X'WX: with it a dozen products do what takes hundreds with one matrix for all the classes.
"""

from collections.abc import Callable
from functools import partial
from math import inf
from typing import Any, NamedTuple

import numpy as np

from pyglm.arrays import Array, namespace
from pyglm.design.basis import Basis
from pyglm.design.block import Block
from pyglm.families.family import Information
from pyglm.softmax.likelihood import Softmax, probabilities
from pyglm.softmax.pairs import Pairs
from pyglm.solvers.cholesky import cholesky
from pyglm.solvers.likelihood import Point

_MOST_PRODUCTS = 250  # for one step
_MOST_ENTRIES = 30_000_000  # in the classes' X'WX together, past which only diagonals are used
_STALE = 0.5  # a movement in eta after which the preconditioner is made again

Operator = Callable[[Array], Array]


class HessianFree:
    """A `Softmax` on `Stack.of(columns, contrasts)`, as `newton` needs it."""

    canonical, linear, patience = True, False, 0.0

    def __init__(
        self, likelihood: Softmax, columns: Basis, contrasts: Array, tolerance: float
    ) -> None:
        self.likelihood, self.columns, self.tolerance = likelihood, columns, tolerance
        self.gather = np.linalg.pinv(contrasts - contrasts.mean(0))  # from classes to contrasts
        self.products = 0
        self._made: tuple[Array, Operator] | None = None

    def at(self, coef: Array, information: Information) -> Point:
        return self.likelihood.at(coef, None)._replace(gram=(), information="expected")

    def movement(self, step: Array, coef: Array) -> float:
        return self.likelihood.movement(step, coef)

    def factor(self, point: Point) -> "_Steps":
        coef = point.coef
        if self._made is None or self.movement(coef - self._made[0], coef) > _STALE:
            self._made = coef, self._preconditioner(coef)
        times = partial(self._times, self.likelihood.basis.coding @ coef)
        return _Steps(times, self._made[1], partial(self._accuracy, coef))

    def _accuracy(self, coef: Array, step: Array) -> float:
        """Far from the optimum a rough step will do, and so it will for the very last."""
        size = self.movement(step, coef) or inf
        return max(0.3 * min(size**0.5, 1.0), min(0.1 * self.tolerance / size, 0.3))

    def _times(self, raw: Array, v: Array) -> Array:
        self.products += 1
        stack, ridge = self.likelihood.basis, self.likelihood.ridge
        product: Any = partial(_hessian_times, raw, stack.coding @ v)
        image = stack.from_raw(stack.rows.reduce(product))
        return image if ridge is None else image + ridge * v

    def _preconditioner(self, coef: Array) -> Operator:
        stack, columns, gather = self.likelihood.basis, self.columns, self.gather
        raw, head = stack.coding @ coef, columns.size - len(columns.cells)
        ridge = 0.0 if self.likelihood.ridge is None else self.likelihood.ridge[: columns.size]
        # Enough rows to tell the columns apart, or more if they cost no more than a few products.
        rows = max(4 * head, 20 * stack.rows.n // stack.rows.work)
        least = stack.rows.reduce(partial(_variances, raw)) / rows + 1e-300
        floors = ridge + 0.05 * np.outer(least, columns.column_reach() ** 2) + 1e-300
        sums = stack.rows.reduce(partial(_class_grams, raw, least))
        grams = [columns.gram(s).plus_diagonal(f) for s, f in zip(sums, floors, strict=True)]
        solvers = [
            factor.solve if (factor := cholesky(gram)) else (1 / gram.squares()).__mul__
            for gram in grams
        ]

        def solve(residual: Array) -> Array:
            parts = gather.T @ residual.reshape(len(gather), -1)
            return (gather @ [s(part) for s, part in zip(solvers, parts, strict=True)]).ravel()

        return solve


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


def _hessian_times(raw: Array, v: Array, pairs: Pairs) -> Array:
    p, move = probabilities(raw, pairs)[0], pairs.table(pairs.matvec(v))
    move -= (p * move).sum(0)
    return pairs.balanced_rmatvec(move * pairs.block.weigh(p))


def _class_weights(raw: Array, pairs: Pairs) -> Array:
    p = probabilities(raw, pairs)[0]
    return pairs.block.weigh(p * (1 - p))


def _variances(raw: Array, pairs: Pairs) -> Array:
    return np.array(_class_weights(raw, pairs).sum(1).tolist())


def _class_grams(raw: Array, least: Array, pairs: Pairs) -> tuple[Any, ...]:
    weights = _class_weights(raw, pairs)
    return tuple(_thinned_gram(pairs.block, w, cut) for w, cut in zip(weights, least, strict=True))


def _thinned_gram(block: Block, w: Array, least: float) -> tuple[Array, Array]:
    """About Z'WZ, from the heavy rows and a share of the others that each stand for `least`."""
    if block.rest is not None:
        return block.gram(w)
    xp = namespace(w)
    chance = xp.clip(w / least, None, 1.0)
    count = xp.cumulative_sum(chance) + 0.5
    kept = xp.floor(count) > xp.floor(count - chance)
    scaled = block.dense[:, kept] * xp.sqrt(xp.clip(w[kept], float(least), None))
    return scaled @ scaled.T, w[:0]
