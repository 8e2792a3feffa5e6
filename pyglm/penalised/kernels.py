"""Coordinate descent. Import this lazily: it needs numba.

Each loop moves `coef` towards the minimum of d'Hd / 2 - gradient'd plus the penalty at coef + d.
Where the first column is an intercept, every move takes it along to its best value. That is
descent on centred columns, without the fill-in that centring would bring to sparse ones.
"""

import numba
import numpy as np

from pyglm.arrays import Array
from pyglm.design.kernels import compiled

_FALL = 1e-12  # of a sweep's largest gain since the first sweep, at which the descent is over
_ROUNDING = 1e-29  # likewise, against the coefficients' own size


@numba.njit(inline="always")
def _best(coef: float, gradient: float, curvature: float, l1: float, l2: float) -> float:
    """The minimum along one coordinate: the soft threshold."""
    pull = curvature * coef + gradient
    if abs(pull) <= l1 or curvature + l2 <= 0:
        return 0.0
    return (pull - np.copysign(l1, pull)) / (curvature + l2)


@compiled
def sweep_gram(
    upper: Array,
    diagonal: Array,
    intercept: bool,
    coef: Array,
    gradient: Array,
    l1: Array,
    l2: Array,
    sweeps: int,
) -> bool:
    """Sweep with H given as its `upper` rows and the tail's `diagonal`. True once converged."""
    q, p = upper.shape
    intercept = intercept and upper[0, 0] > 0
    first, converged = 0.0, False
    for _ in range(sweeps):
        gain, size = 0.0, 0.0
        for j in range(1 if intercept else 0, p):
            square = upper[j, j] if j < q else diagonal[j - q]
            slope, curvature = gradient[j], square
            if intercept:
                mean = upper[0, j] / upper[0, 0]
                slope -= mean * gradient[0]
                curvature = max(square - mean * upper[0, j], 1e-12 * square)
            new = _best(coef[j], slope, curvature, l1[j], l2[j])
            move, coef[j] = new - coef[j], new
            size = max(size, curvature * new * new)
            if move == 0:
                continue
            gain = max(gain, curvature * move * move)
            if j < q:
                row = upper[j]
                for k in range(p):
                    gradient[k] -= move * row[k]
            else:
                gradient[j] -= move * square
                for k in range(q):
                    gradient[k] -= move * upper[k, j]
        first = max(first, gain)
        if gain <= _FALL * first + _ROUNDING * size:
            converged = True
            break
    if intercept:
        move = gradient[0] / upper[0, 0]
        coef[0] += move
        for k in range(p):
            gradient[k] -= move * upper[0, k]
    return converged


@compiled
def sweep_blends(
    uppers: Array,
    diagonals: Array,
    places: Array,
    intercept: bool,
    coefs: Array,
    gradients: Array,
    l1: Array,
    l2: Array,
    sweeps: int,
    converged: Array,
) -> None:
    """`sweep_gram` for each row of `coefs`, with an H at a fractional place among those given."""
    _, q, p = uppers.shape
    upper, diagonal = np.empty((q, p)), np.empty(p - q)
    for i in range(len(places)):
        a = min(int(places[i]), len(uppers) - 2)
        t = places[i] - a
        for j in range(q):
            for k in range(p):
                upper[j, k] = (1 - t) * uppers[a, j, k] + t * uppers[a + 1, j, k]
        for j in range(p - q):
            diagonal[j] = (1 - t) * diagonals[a, j] + t * diagonals[a + 1, j]
        converged[i] = sweep_gram(
            upper, diagonal, intercept, coefs[i], gradients[i], l1[i], l2[i], sweeps
        )


@compiled
def sweep_columns(
    data: Array,
    indices: Array,
    starts: Array,
    w: Array,
    means: Array,
    curvatures: Array,
    coef: Array,
    gradient: Array,
    l1: Array,
    l2: Array,
    sweeps: int,
    moved: Array,
) -> bool:
    """Sweep with H = X'WX, where X's columns are compressed, or dense if `indices` is empty.

    `means` is empty without an intercept. `gradient` is left as it was: `moved` gains W X d.
    """
    intercept, dense = len(means) > 0, len(indices) == 0
    first, converged, spare = 0.0, False, gradient[0]  # the intercept's gradient
    for _ in range(sweeps):
        gain, size = 0.0, 0.0
        for j in range(1 if intercept else 0, len(coef)):
            x, rows = data[starts[j] : starts[j + 1]], indices[starts[j] : starts[j + 1]]
            slope = gradient[j] - (means[j] * spare if intercept else 0.0)
            if dense:
                for i in range(len(x)):
                    slope -= x[i] * moved[i]
            else:
                for i in range(len(x)):
                    slope -= x[i] * moved[rows[i]]
            new = _best(coef[j], slope, curvatures[j], l1[j], l2[j])
            move, coef[j] = new - coef[j], new
            size = max(size, curvatures[j] * new * new)
            if move == 0:
                continue
            gain = max(gain, curvatures[j] * move * move)
            if intercept:
                spare -= move * means[j] * curvatures[0]
            if dense:
                for i in range(len(x)):
                    moved[i] += move * x[i] * w[i]
            else:
                for i in range(len(x)):
                    moved[rows[i]] += move * x[i] * w[rows[i]]
        first = max(first, gain)
        if gain <= _FALL * first + _ROUNDING * size:
            converged = True
            break
    return converged


@compiled
def whiten(
    columns: Array, chosen: Array, means: Array, scales: Array, root: Array, out: Array
) -> None:
    """out[k] = (columns[chosen[k]] - means[k]) * scales[k] * root, in one pass."""
    for k in range(len(chosen)):
        x, target, mean, scale = columns[chosen[k]], out[k], means[k], scales[k]
        for i in range(len(x)):
            target[i] = (x[i] - mean) * scale * root[i]


@compiled
def quantise(columns: Array, units: Array, out: Array) -> None:
    """Each column as whole numbers of its unit."""
    for j in range(len(units)):
        x, target, scale = columns[j], out[j], 1 / units[j]
        for i in range(len(x)):
            target[i] = np.rint(x[i] * scale)


@compiled
def rough_dot(columns: Array, v: Array, out: Array) -> None:
    """Columns of small integers times a vector in single precision."""
    for j in range(len(out)):
        out[j] = 0.0
        for first in range(0, len(v), 256):  # short runs, so that rounding cannot pile up
            x, run, total = columns[j, first : first + 256], v[first : first + 256], np.float32(0)
            for i in range(len(x)):
                total += np.float32(x[i]) * run[i]
            out[j] += total
