"""Preconditioned conjugate gradients (Nocedal and Wright 2006, algorithm 5.3) and residuals."""

from collections.abc import Callable, Iterator

import numpy as np

from pyglm.arrays import Array

Operator = Callable[[Array], Array]


def conjugate_gradients(
    product: Operator,
    precondition: Operator,
    v: Array,
    enough: Callable[[Array, float], bool],
    most: int,
) -> tuple[Array, bool]:
    """The x for which product(x) = v, and whether it was found in at `most` products.

    It stops when enough(x, r) is true, where r is the relative norm of the preconditioned residual.
    """
    x, residual = np.zeros(len(v)), v.copy()
    direction = precondition(residual)
    first = size = float(residual @ direction)
    if first == 0:
        return x, True
    for _ in range(most):
        image = product(direction)
        if not (curvature := direction @ image) > 0:
            return x if x.any() else direction, False
        x += size / curvature * direction
        residual -= size / curvature * image
        scaled, previous = precondition(residual), size
        size = float(residual @ scaled)
        if enough(x, abs(size / first) ** 0.5):
            return x, True
        direction = scaled + size / previous * direction
    return x, False


def conjugate_residuals(
    product: Operator, precondition: Operator, v: Array, enough: Array
) -> Iterator[Array]:
    """Yield ever better x with product(x) = v, column by column (Saad 2003, algorithm 6.20).

    It ends when each r'M^-1 r is `enough`. The matrix may be singular: a part of v outside its
    range, as rounding leaves, is ignored, where it would make conjugate gradients diverge.
    """
    x, residual, scaled = np.zeros(v.shape), v.copy(), precondition(v)
    direction, moved, energy = 0 * x, 0 * x, np.ones(v.shape[1])
    active = (size := _dots(residual, scaled)) > enough
    while active.any():
        image, previous = product(scaled), energy
        energy = _dots(scaled, image)
        active &= energy > 1e-14 * size
        energy[~active] = 1.0
        ratio = np.diag(active * energy / previous)  # quicker than broadcasting along short rows
        direction, moved = scaled + direction @ ratio, image + moved @ ratio
        change = precondition(moved)
        step = np.diag(active * energy / np.where(active, _dots(moved, change), 1.0))
        x += direction @ step
        residual -= moved @ step
        scaled = scaled - change @ step
        active &= (size := _dots(residual, scaled)) > enough
        yield x


def _dots(a: Array, b: Array) -> Array:
    return (a.T @ b).diagonal().copy()
