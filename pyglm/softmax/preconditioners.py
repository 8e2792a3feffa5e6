"""Stand-ins for the inverse of each class's own X'WX: a cheap one and a good one."""

from collections.abc import Callable
from functools import partial

import numpy as np

from pyglm.arrays import Array
from pyglm.design.basis import Basis, Gram
from pyglm.design.rows import Rows
from pyglm.softmax.curvature import Kept, class_grams, class_moments
from pyglm.solvers.cholesky import Cholesky, cholesky
from pyglm.sources.device import solver_on

Operator = Callable[[Array], Array]

_MOST_ENTRIES = 30_000_000  # in the classes' X'WX together


def standardising(columns: Basis, rows: Rows, ridge: Array) -> list[Operator]:
    """Each column scaled, and centred if the first is constant. The rows are `Fitted`."""
    sums, squares = class_moments(rows)
    first, coding = columns.coding @ np.eye(1, columns.size)[0], columns.coding
    squares = (coding * coding).T @ squares
    means = np.zeros(squares.shape)
    if first[0] and not first[1:].any():
        sums = first[0] * (coding.T @ sums)
        means[1:] = sums[1:] / (squares[0] + 1e-300)
        squares = np.maximum(squares - means * sums, 1e-6 * squares)
    scales = 1 / (squares.T + ridge + 1e-12 * np.outer(squares[0], columns.column_reach() ** 2))
    return [partial(_standardised, *parts) for parts in zip(means.T, scales, strict=True)]


def _standardised(means: Array, scales: Array, v: Array) -> Array:
    out = scales * (v - means * v[0])
    out[0] -= means @ out
    return out


def factoring(columns: Basis, rows: Rows, ridge: Array) -> list[Operator]:
    """Cholesky factors, from a share of the rows."""
    least, sums = class_grams(rows, _rows_needed(columns))
    floors = ridge + 0.05 * np.outer(least, columns.column_reach() ** 2)  # for what was missed
    grams = (columns.gram(s).plus_diagonal(floor) for s, floor in zip(sums, floors, strict=True))
    return [_solver(gram, rows) for gram in grams]


def _solver(gram: Gram, rows: Rows) -> Operator:
    on_device = rows.device is not None and not len(gram.diagonal)
    if on_device and (solve := solver_on(rows.device, gram.head)):
        return solve
    factor = cholesky(gram)
    if factor is None:
        return partial(np.multiply, 1 / gram.squares())
    if isinstance(rows, Kept):
        return partial(_single_solve, factor._replace(root=factor.root.astype(np.float32)))
    return factor.solve


def _single_solve(factor: Cholesky, v: Array) -> Array:
    size = abs(v).max() or 1.0
    return size * factor.solve((v / size).astype(np.float32))


def _rows_needed(columns: Basis) -> int:
    """Enough to tell the columns apart, or more if they cost no more than a few products."""
    return max(4 * (columns.size - len(columns.cells)), 20 * columns.rows.n // columns.rows.work)


def cost_of_factoring(columns: Basis, classes: int) -> float:
    """In products with the Hessian; infinite if there is no room for the factors."""
    head, rows = columns.size - len(columns.cells), columns.rows
    entries = head * columns.size
    if classes * entries > _MOST_ENTRIES:
        return np.inf
    work = entries * head + min(_rows_needed(columns), rows.n) * rows.work**2 / 2
    return 4 + work / (3 * rows.n * rows.work + 30 * entries)
