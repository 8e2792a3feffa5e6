"""`active_set.minimise` for a dense H, compiled.

U, the Cholesky factor of H + diag(l2) on the active set, is updated as columns enter and leave, and
is kept between calls. For a later H or l2 it serves as a preconditioner in iterative refinement,
and is recomputed when that converges slowly.
"""

import numpy as np

from pyglm.arrays import Array
from pyglm.design.compiled import compiled, inlined
from pyglm.optim.cholesky import DAMPING, DEPENDENT, ROUNDING

Blend = tuple[Array, Array, float]  # H = (1 - t) A + t B
State = tuple[Array, Array, Array, Array, Array]  # coef, gradient, l1, l2, the two rows of bounds

_NOISE = 1e-14  # of the gradient
_TINY = 24  # columns, up to which refactoring is faster than iterative refinement
_STRONG = 0.5  # of the largest scaled KKT violation: columns with less do not enter yet


@compiled
def _forward(U: Array, k: int, z: Array) -> None:
    """z = U'^-1 z"""
    for i in range(k):
        z[i] = own = z[i] / U[i, i]
        row, rest = U[i, i + 1 : k], z[i + 1 : k]
        for j in range(len(row)):
            rest[j] -= own * row[j]


@compiled
def _backward(U: Array, k: int, z: Array) -> None:
    """z = U^-1 z"""
    for i in range(k - 1, -1, -1):
        row, rest, own = U[i, i + 1 : k], z[i + 1 : k], z[i]
        for j in range(len(row)):
            own -= row[j] * rest[j]
        z[i] = own / U[i, i]


@compiled
def _remove(U: Array, active: Array, k: int, place: int) -> None:
    """Delete a column of U, and restore its triangular form by Givens rotations."""
    for i in range(k):
        row = U[i, max(place, i - 1) : k]
        for j in range(len(row) - 1):
            row[j] = row[j + 1]
    for i in range(place, k - 1):
        active[i] = active[i + 1]
        upper, lower = U[i, i : k - 1], U[i + 1, i : k - 1]
        length = np.sqrt(upper[0] * upper[0] + lower[0] * lower[0])
        c, s = upper[0] / length, lower[0] / length
        for j in range(len(upper)):
            upper[j], lower[j] = c * upper[j] + s * lower[j], c * lower[j] - s * upper[j]


@compiled
def _append(H: Blend, l2: Array, U: Array, active: Array, k: int, j: int, z: Array) -> bool:
    """Border U with column j. False if that depends on the others."""
    A, B, t = H
    for i in range(k):
        z[i] = A[j, active[i]] + t * (B[j, active[i]] - A[j, active[i]])
    _forward(U, k, z)
    pivot = square = A[j, j] + t * (B[j, j] - A[j, j]) + l2[j]
    for i in range(k):
        U[i, k] = z[i]
        pivot -= z[i] * z[i]
    # Under a ridge no column depends on the others, so only rounding need be made up for.
    well_conditioned = pivot > (ROUNDING if l2[j] > 0 else DEPENDENT) * square
    if not well_conditioned:
        pivot = (10 * ROUNDING if l2[j] > 0 else DAMPING) * (square if square > 0 else 1.0)
    active[k], U[k, k] = j, np.sqrt(pivot)
    return well_conditioned


@compiled
def _add_column(H: Blend, j: int, amount: float, out: Array) -> None:
    a, b, u, v = H[0][j], H[1][j], amount * (1 - H[2]), amount * H[2]
    for i in range(len(out)):
        out[i] += u * a[i] + v * b[i]


@compiled
def _at_breakpoint(state: State, j: int) -> bool:
    coef, _, l1, _, bounds = state
    return bool((coef[j] == 0 and l1[j] > 0) or not bounds[0, j] < coef[j] < bounds[1, j])


@compiled
def _signs(H: Blend, state: State, least: float, sign: Array, violation: Array) -> bool:
    """Sign the columns with the largest scaled KKT violations above `least`. True if any is."""
    coef, gradient, l1, l2, bounds = state
    best = 0.0
    for j in range(len(coef)):
        side = coef[j] if coef[j] != 0 else gradient[j]
        slope = gradient[j] - l2[j] * coef[j] - (l1[j] if side > 0 else -l1[j])
        excess, square = abs(slope), H[0][j, j] + l2[j]
        room = coef[j] < bounds[1, j] if slope > 0 else coef[j] > bounds[0, j]
        room &= coef[j] != 0 or (slope > 0) == (side > 0)
        wanted = sign[j] == 0 and room and excess > 1e-10 * l1[j] and square > 0
        violation[j] = excess / np.sqrt(square) if wanted else 0.0  # a root, which cannot overflow
        best = violation[j] if violation[j] > best else best
    for j in range(len(coef)):
        if violation[j] > least and violation[j] > _STRONG * best:
            sign[j] = 1.0 if (coef[j] if coef[j] != 0 else gradient[j]) > 0 else -1.0
    return best > least


@compiled
def _update_factor(
    H: Blend, state: State, U: Array, active: Array, k: int, scratch: Array, swap: bool
) -> tuple[int, bool]:
    """Update U to the signed columns. Returns its size, and if it is regular.

    A column that depends on the active ones enters only if `swap`, and alone, to replace one.
    """
    l2, sign, inside, z = state[3], scratch[0], scratch[1], scratch[2]
    for j in range(len(sign)):
        inside[j] = 0.0
    for place in range(k - 1, -1, -1):
        inside[active[place]] = 1.0
        if sign[active[place]] == 0:
            _remove(U, active, k, place)
            k -= 1
    well_conditioned = True
    for j in range(len(sign)):
        if not inside[j] and sign[j] != 0 and not _at_breakpoint(state, j):
            well_conditioned &= _append(H, l2, U, active, k, j, z)
            k += 1
    room = True
    for j in range(len(sign)):
        if not inside[j] and sign[j] != 0 and _at_breakpoint(state, j):
            fits = room and _append(H, l2, U, active, k, j, z)
            if fits or swap:
                k += 1
            else:
                sign[j] = 0.0
            room, swap = fits, False
    return k, well_conditioned and room


@compiled
def _move(
    H: Blend, state: State, active: Array, scratch: Array, decrement: float
) -> tuple[float, float]:
    """Step to the minimum along the search direction, or to a breakpoint if that is nearer.

    Returns the step lengths of that minimum and of the first breakpoint.
    """
    (coef, gradient, l1, l2, bounds), sign, change, step = state, scratch[0], scratch[1], scratch[2]
    nearest, first, stop = np.inf, 0, 0.0
    for i in range(len(active)):
        j = active[i]
        end = bounds[1, j] if step[i] > 0 else bounds[0, j]
        end = 0.0 if l1[j] > 0 and end * sign[j] < 0 else end
        if step[i] != 0 and (end - coef[j]) / step[i] < nearest:
            nearest, first, stop = (end - coef[j]) / step[i], j, end
    if nearest <= 0:
        coef[first], sign[first] = stop, 0.0
        return 1.0, 0.0
    for j in range(len(coef)):
        change[j] = 0.0
    for i in range(len(active)):
        _add_column(H, active[i], step[i], change)
    curvature = 0.0
    for i in range(len(active)):
        curvature += step[i] * (change[active[i]] + l2[active[i]] * step[i])
    best = decrement / curvature if decrement < 2 * curvature else 2.0
    share = nearest if nearest < best else best
    for i in range(len(active)):
        coef[active[i]] += share * step[i]
    for j in range(len(coef)):
        gradient[j] -= share * change[j]
    if nearest <= best:
        coef[first], sign[first] = stop, 0.0
    return best, nearest


@inlined  # or it would be optimised twice
def _minimise(
    H: Blend,
    state: State,
    U: Array,
    active: Array,
    k: int,
    slow: int,
    scratch: Array,
    reduction: float,
) -> tuple[int, int, bool]:
    """Step until the Newton decrement shrinks by `reduction`.

    Returns U's size, how many steps have been `slow` since it was computed, and if that succeeded.
    """
    (coef, gradient, l1, l2, _), sign, step = state, scratch[0], scratch[2]
    for j in range(len(coef)):
        sign[j] = 0.0 if _at_breakpoint(state, j) else 1.0 if coef[j] > 0 else -1.0
    k = k if k > _TINY else 0
    # Columns enter only after a full step, which removes most KKT violations.
    fresh, settled, waiting, enough, last = k == 0, False, True, 0.0, np.inf
    for _ in range(100 + 20 * len(coef)):
        entering = not waiting and _signs(H, state, np.sqrt(enough), sign, step)
        if settled and not entering:
            return k, slow, True
        before = k
        k, well_conditioned = _update_factor(H, state, U, active, k, scratch, settled and fresh)
        if not (well_conditioned or fresh):
            k, fresh, settled = 0, True, False
            continue
        decrement, noise = 0.0, 0.0
        for i in range(k):
            j = active[i]
            step[i] = gradient[j] - l1[j] * sign[j] - l2[j] * coef[j]
            noise += _NOISE * abs(gradient[j]) / U[i, i]
        _forward(U, k, step)
        for i in range(k):
            decrement += step[i] * step[i]
        rate, last = decrement / last if k == before else 0.0, decrement
        settled, waiting = not decrement > enough + noise * noise or (fresh and rate > 0.25), False
        if not settled:
            _backward(U, k, step)
            best, nearest = _move(H, state, active[:k], scratch, decrement)
            waiting = nearest <= best
            enough += reduction * decrement * (nearest if waiting else best)
            last = np.inf if waiting else last
            slow = 0 if fresh else slow + (rate > 0.01 or abs(best - 1) > 0.2)
            if slow > k // _TINY:  # these steps have cost as much as a new factor
                k, fresh = 0, True
    return k, slow, False


@compiled
def minimise_each(
    grams: Array,
    places: Array,
    problems: Array,
    bounds: Array,
    chained: bool,
    reduction: float,
    U: Array,
    active: Array,
    k: int,
    scratch: Array,
    finished: Array,
) -> int:
    """Solve problems whose H is interpolated at `places` among `grams`. Returns U's size.

    `problems` holds the coef, gradient, l1 and l2 of each. If `chained`, each is started at the
    solution of the one before.
    """
    slow = 0
    for i in range(len(places)):
        a = int(places[i])
        H = grams[a], grams[a + (places[i] > a)], places[i] - a
        coef, gradient = problems[0, i], problems[1, i]
        for j in range(len(coef) if chained and i else 0):
            if problems[0, i - 1, j] != coef[j]:
                _add_column(H, j, coef[j] - problems[0, i - 1, j], gradient)
                coef[j] = problems[0, i - 1, j]
        state = coef, gradient, problems[2, i], problems[3, i], bounds
        k, slow, finished[i] = _minimise(H, state, U, active, k, slow, scratch, reduction)
    return k
