"""The problem of `active_set.minimise`, many at once, from products with their Hessians alone.

While coefficients enter or leave, a step is a proximal gradient step of Barzilai and Borwein's
length (Wright, Nowak and Figueiredo 2009). Otherwise it is a step of conjugate gradients, which
saves up to half of the products. Each array has a row for each problem.

Steps are scaled by a metric M, which is the diagonal of H less uu' within each group of columns.
Its proximal map needs one root for each group (Becker and Fadili 2012).
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from pyglm.arrays import Array
from pyglm.design.compiled import compiled
from pyglm.optim.active_set import Bounds

_LONGEST = 1e4  # times the step that the diagonal of H suggests
_MOST_ROOT_STEPS = 30
_SPARE = 1e-4  # a further reduction, which one problem may make while it waits for the others

# A problem's vectors. The slope is the gradient with the ridge's; the scale, 1 / the diagonal; and
# the aim, the end of a proximal gradient step.
_COEF, _SLOPE, _L1, _L2, _SCALE, _U, _DIRECTION, _AIM = range(8)
# Its numbers. A residual is the squared, scaled subgradient; the last is 0 after a proximal step.
_REDUCTION, _ENOUGH, _NORM, _LAST, _SOLVED = range(5)


class Metric(NamedTuple):
    diagonal: Array
    u: Array
    starts: Array  # of the groups, and the end of the last


class Minima(NamedTuple):
    coef: Array
    gradient: Array
    solved: Array
    products: int


def minimise_together(
    product: Callable[[Array], Array],
    metric: Metric,
    problems: tuple[Array, Array, Array, Array],
    bounds: Bounds,
    reduction: Array,
    negligible: float,
    most: int,
) -> Minima:
    """`problems` holds the coef, gradient, l1 and l2 of each; `product` is in single precision.

    One is solved when its residual has shrunk by its `reduction`, or would move no coefficient by
    more than a `negligible` amount.
    """
    (coef, gradient, l1, l2), (diagonal, u, starts) = problems, metric
    scale = 1 / np.where(diagonal + l2 > 0, diagonal + l2, np.inf)
    vectors = np.stack([coef, gradient - l2 * coef, l1, l2, scale, u, 0 * coef, coef], axis=1)
    numbers, ends, count = np.zeros((len(coef), 5)), np.array(bounds), 0
    numbers[:, _REDUCTION] = reduction
    numbers[:, _ENOUGH] = negligible**2 / scale.max(1, initial=1e-300)
    moves = np.zeros(coef.shape, np.float32)
    while _advance(vectors, numbers, ends, starts, moves, count) and count < most:
        moves[:], count = product(moves), count + 1
    coef = bounds.clip(vectors[:, _COEF])
    return Minima(coef, vectors[:, _SLOPE] + l2 * coef, numbers[:, _SOLVED] > 0, count)


@compiled
def _step(own: Array, starts: Array, image: Array, norm: float, last: float) -> tuple[float, int]:
    """Move along the direction, whose product with H is `norm * image`.

    Returns the length for the next proximal gradient step, and how many coefficients changed sign.
    """
    coef, slope, l1, l2, direction = own[_COEF], own[_SLOPE], own[_L1], own[_L2], own[_DIRECTION]
    scale, aim, curvature, square, crossed = own[_SCALE], own[_AIM], 0.0, 0.0, 0
    for j in range(len(coef)):
        curvature += direction[j] * (norm * image[j] + l2[j] * direction[j])
        square += direction[j] * direction[j] / (scale[j] + 1e-300)
    for group in range(len(starts) - 1):
        along, u = 0.0, own[_U]
        for j in range(np.uintp(starts[group]), np.uintp(starts[group + 1])):
            along += u[j] * direction[j]
        square -= along * along
    length = (last if last > 0 else square) / curvature
    length = length if 0 < length < _LONGEST else _LONGEST
    share = length if last > 0 else 1.0
    for j in range(len(coef)):
        moved = coef[j] + share * direction[j] if last > 0 else aim[j]
        crossed += (moved * coef[j] < 0) & (l1[j] > 0)
        coef[j] = moved
        slope[j] -= share * (norm * image[j] + l2[j] * direction[j])
    return length, crossed


@compiled
def _aim_group(
    own: Array, bounds: Array, first: int, stop: int, length: float, along: float
) -> tuple[float, int, float, float]:
    """Set a group's aim, if u'(aim - coef) is to be `along`.

    Returns the step's squared length by the diagonal, how many coefficients would enter or leave,
    what u'(aim - coef) then is, and its derivative in `along`.
    """
    coef, slope, l1, scale, aim = own[_COEF], own[_SLOPE], own[_L1], own[_SCALE], own[_AIM]
    u, square, changes, found, derivative = own[_U], 0.0, 0, 0.0, 0.0
    for j in range(np.uintp(first), np.uintp(stop)):
        free = coef[j] + scale[j] * (length * slope[j] + along * u[j])
        shrink, lower, upper = length * scale[j] * l1[j], bounds[0, j], bounds[1, j]
        free -= shrink if free > shrink else -shrink if free < -shrink else free
        aim[j] = end = lower if free < lower else upper if free > upper else free
        inside = (lower < coef[j]) & (coef[j] < upper) & (end == free)
        changes += (end != coef[j]) & ~(inside & ((end * coef[j] > 0) | (l1[j] == 0)))
        square += (end - coef[j]) * (end - coef[j]) / (scale[j] + 1e-300)
        found += u[j] * (end - coef[j])
        derivative += u[j] * u[j] * scale[j] * ((end == free) & ((end != 0) | (l1[j] == 0)))
    return square, changes, found, derivative


@compiled
def _aim(own: Array, bounds: Array, starts: Array, length: float) -> tuple[float, int]:
    """Set the aim. Returns the residual, and how many coefficients would enter or leave."""
    residual, total = 0.0, 0
    for group in range(len(starts) - 1):
        first, stop, along, low, high = starts[group], starts[group + 1], 0.0, -np.inf, np.inf
        for _ in range(_MOST_ROOT_STEPS):  # Newton's, or bisection
            square, changes, found, derivative = _aim_group(own, bounds, first, stop, length, along)
            if (found - along) ** 2 <= 1e-6 * (1 - derivative) * (square - found * found):
                break
            low, high = (along, high) if found > along else (low, along)
            along += (found - along) / (1 - derivative)
            along = along if low < along < high else (low + high) / 2
        residual, total = residual + square - found * found, total + changes
    return residual / (length * length), total


@compiled
def _advance(
    vectors: Array, numbers: Array, bounds: Array, starts: Array, moves: Array, count: int
) -> int:
    """Take each step whose product is in `moves`, and put the next there. Counts the unsolved."""
    unsolved = 0
    for i in range(len(vectors)):
        own, state, move, length, crossed = vectors[i], numbers[i], moves[i], 1.0, 0
        if state[_NORM] > 0:
            length, crossed = _step(own, starts, move, state[_NORM], state[_LAST])
        elif count:
            for j in range(len(move)):  # or repeated products would overflow
                move[j] = 0.0
            continue
        residual, changes = _aim(own, bounds, starts, length)
        state[_ENOUGH] += 0.0 if count else state[_REDUCTION] * residual
        state[_SOLVED] = solved = residual <= state[_ENOUGH] * (_SPARE if changes else 1.0)
        unsolved += not solved
        kept = residual / state[_LAST] if state[_LAST] > 0 and not (crossed or changes) else 0.0
        coef, direction, aim = own[_COEF], own[_DIRECTION], own[_AIM]
        norm, share = 1e-300, 1.0 if changes else 1 / length
        for j in range(len(coef)):
            direction[j] = share * (aim[j] - coef[j]) + kept * direction[j]
            norm += abs(direction[j])
        for j in range(len(coef)):
            move[j] = direction[j] * (1 / norm)  # within the range of single precision
        state[_NORM] = norm if residual > _SPARE * state[_ENOUGH] else 0.0
        state[_LAST] = 0.0 if changes else residual
    return unsolved
