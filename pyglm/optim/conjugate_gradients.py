"""Preconditioned conjugate gradients (Nocedal and Wright 2006, algorithm 5.3)."""

from collections.abc import Callable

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
