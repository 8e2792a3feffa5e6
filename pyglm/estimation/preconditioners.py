"""Preconditioners for Newton-CG: approximate inverses of each class's X'WX, cheapest first.

Each is built from rows of `BlockHessians`, and acts on a table with a row for each class.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from pyglm.arrays import Array
from pyglm.backends.device import solver_on
from pyglm.design.rows import Rows
from pyglm.design.working import Gram, WorkingDesign
from pyglm.estimation.curvature import CachedRows, class_grams, class_moments, score_grams
from pyglm.optim.cholesky import Cholesky, cholesky
from pyglm.optim.conjugate_gradients import Operator
from pyglm.parallel import ordered_map

Maker = Callable[[WorkingDesign, Rows, Array], Operator]

_MOST_ENTRIES = 30_000_000  # in the classes' X'WX together
_COMPONENTS = 63


def cheapest(columns: WorkingDesign, rows: Rows) -> Maker:
    """The builder of a preconditioner that costs only a few Hessian-vector products."""
    if isinstance(rows, CachedRows) and min(columns.size, rows.n) > 3 * _COMPONENTS:
        return Components.of(rows, columns.max_abs).inverting
    return standardising


def standardising(columns: WorkingDesign, rows: Rows, ridge: Array) -> Operator:
    """The Jacobi preconditioner, after centring the columns if the first is constant."""
    sums, squares = class_moments(rows)
    first, coding = columns.coding @ np.eye(1, columns.size)[0], columns.coding
    squares = (coding * coding).T @ squares
    means = np.zeros(squares.shape)
    if first[0] and not first[1:].any():
        sums = first[0] * (coding.T @ sums)
        means[1:] = sums[1:] / (squares[0] + 1e-300)
        squares = np.maximum(squares - means * sums, 1e-6 * squares)
    scales = 1 / (squares.T + ridge + 1e-12 * np.outer(squares[0], columns.column_max_abs() ** 2))
    return partial(_standardised, means.T, scales)


def _standardised(means: Array, scales: Array, v: Array) -> Array:
    out = scales * (v - means * v[:, :1])
    out[:, 0] -= (means * out).sum(1)
    return out


class Components(NamedTuple):
    """A low-rank model of the dense raw columns: scores Y times loadings L, plus noise.

    X'WX is then L (Y'WY) L' plus a diagonal, which the Woodbury identity inverts cheaply.
    """

    axes: Array  # that give the scores: a constant, and the principal components
    loadings: Array
    noise: Array  # its variance

    @classmethod
    def of(cls, rows: CachedRows, max_abs: Array) -> "Components":
        """By two steps of randomised subspace iteration, on a sample of the rows."""
        step = -(-rows.n // (30 * _COMPONENTS))
        x = np.concatenate([block.dense.T[::step] for block in rows.blocks])
        x -= (mean := x.mean(0))
        squares = np.einsum("ij,ij->j", x, x)
        scales = 1 / (squares + 0.05 * len(x) * max_abs**2 + 1e-30)  # rare columns count for little
        scores = np.random.default_rng(0).standard_normal((len(x), _COMPONENTS), np.float32)
        for _ in range(2):
            axes = x.T @ scores * scales.astype(np.float32)[:, None]
            scores = x @ axes
            sizes, rotation = np.linalg.eigh(scores.T @ scores)
            kept = sizes > 1e-4 * abs(sizes[-1])
            rotation = rotation[:, kept] / np.sqrt(sizes[kept])
            axes, scores = axes @ rotation, scores @ rotation
        loadings = (x.T @ scores).astype(np.float64)
        noise = np.maximum(squares - (loadings**2).sum(1), 1e-3 * squares) / len(x)
        axes[0] = -mean @ axes
        axes = np.column_stack([np.eye(len(axes), 1, dtype=np.float32), axes])
        return cls(axes, np.column_stack([mean, loadings]), noise + 1e-6 * mean**2)

    def inverting(self, columns: WorkingDesign, rows: Rows, ridge: Array) -> Operator:
        grams, coding = score_grams(rows, self.axes), columns.coding
        loadings = coding.T @ self.loadings
        noise = (coding * coding).T @ self.noise + 1e-12 * columns.column_max_abs() ** 2
        scales = 1 / (np.outer(grams[:, 0, 0] + 1e-30, noise) + ridge)
        inner = (loadings.T * scales[:, None]) @ loadings
        middle = np.linalg.solve(np.eye(len(grams[0])) + grams @ inner, grams)

        def solve(v: Array) -> Array:
            v = scales * v
            return v - scales * ((middle @ (v @ loadings)[:, :, None])[:, :, 0] @ loadings.T)

        return solve


def factoring(columns: WorkingDesign, rows: Rows, ridge: Array) -> Operator:
    """Each class's Cholesky factor, estimated from a sample of the rows."""
    thresholds, sums = class_grams(rows, _rows_needed(columns))
    floors = ridge + 0.05 * np.outer(
        thresholds, columns.column_max_abs() ** 2
    )  # for unsampled rows

    def solver(k: int) -> Operator:
        return _solver(columns.gram(sums[k]).plus_diagonal(floors[k]), rows)

    solvers = list(
        ordered_map(solver, range(len(sums)), rows.threads if type(rows) is CachedRows else 1)
    )
    return lambda v: np.array([solve(part) for solve, part in zip(solvers, v, strict=True)])


def _solver(gram: Gram, rows: Rows) -> Operator:
    on_device = rows.device is not None and not len(gram.diagonal)
    if on_device and (solve := solver_on(rows.device, gram.dense)):
        return solve
    factor = cholesky(gram)
    if factor is None:
        return partial(np.multiply, 1 / gram.squares())
    if isinstance(rows, CachedRows):
        return partial(_single_solve, factor._replace(root=factor.root.astype(np.float32)))
    return factor.solve


def _single_solve(factor: Cholesky, v: Array) -> Array:
    size = abs(v).max() or 1.0
    return size * factor.solve((v / size).astype(np.float32))


def _rows_needed(columns: WorkingDesign) -> int:
    """Enough rows for full rank, or more if they cost only a few Hessian-vector products."""
    return max(4 * (columns.size - len(columns.cells)), 20 * columns.rows.n // columns.rows.work)


def cost_of_factoring(columns: WorkingDesign, classes: int) -> float:
    """The cost of `factoring`, in Hessian-vector products; infinite if it needs too much memory."""
    dense, rows = columns.size - len(columns.cells), columns.rows
    entries = dense * columns.size
    if classes * entries > _MOST_ENTRIES:
        return np.inf
    work = entries * dense + min(_rows_needed(columns), rows.n) * rows.work**2 / 2
    return 4 + 200 / rows.work + work / (3 * rows.n * rows.work + 30 * entries)
