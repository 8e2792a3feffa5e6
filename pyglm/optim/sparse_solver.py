"""Solving with the sparse block of several absorbed terms, which may be singular.

A well-connected panel takes a few iterations on the Schur complement S, which need not be formed.
A poorly connected one would take thousands, but its S is very sparse and is cheap to factor. So
each method runs for about as long as the next would take to set up, and then gives way to it.
"""

from collections.abc import Callable
from functools import cached_property, partial
from math import inf
from typing import Any, NamedTuple

import numpy as np

from pyglm.arrays import Array
from pyglm.capacity import lacks_memory
from pyglm.design import costs
from pyglm.design.incidence import SparseBlock
from pyglm.design.redundancy import component_labels, redundant_cells
from pyglm.optim.conjugate_gradients import Operator, conjugate_residuals
from pyglm.optim.elimination import Elimination

EXACT = 1e-11  # the relative residual of a final solve
_FIRST_ITERATIONS, _REFINEMENTS, _MOST_ITERATIONS = 10, 20, 20_000
DAMPING = 1e-13  # of the diagonal, which is about the rounding error of S
_MOST_PROBES = 256
_ROWS, _MATRIX, _FACTOR = "rows", "matrix", "factor"  # what the iteration uses for S


class Solved(NamedTuple):
    x: Array
    explained: Array  # v'x, corrected so that its error is of second order in that of x
    converged: bool


class SparseSolver:
    """A generalised inverse of D'WD."""

    def __init__(self, block: SparseBlock, threads: int | None) -> None:
        self.block, self.cells, self.incidence = block, block.cells, block.incidence
        self.elimination, self.m = Elimination(block, threads), block.incidence.remaining
        self.inverse, self.memory = self.elimination.inverse, block.incidence.memory

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_factor"}

    def solve(self, v: Array, tolerance: Array, start: Array | None = None) -> Solved:
        """For the columns of v, each to its relative residual, from an earlier solution if any."""
        count, m, elimination = v.shape[1], self.m, self.elimination
        sums, x = np.zeros((2, self.incidence.size, -(-count // 4) * 4))
        sums[:, :count] = self._of_all(v)
        elimination.rotate_sums(sums)
        if start is not None and not elimination.regressions:
            x[:, :count] = self._of_all(start)
        enough = self.inverse @ sums**2
        enough[:count] *= tolerance**2
        residual, converged = np.empty((m, x.shape[1])), True
        for four in (slice(j, j + 4) for j in range(0, count, 4)):
            own, guess = np.ascontiguousarray(sums[:, four]), x[:m, four].copy()
            last, fitted = elimination.apply(guess, own[m:])
            change, done = self._reduced(own[:m] - fitted, enough[four])
            if change.any():
                last, fitted = elimination.apply(guess := guess + change, own[m:])
            x[:m, four], x[m:, four] = guess, last
            residual[:, four], converged = own[:m] - fitted, converged and done
        explained = (sums.T @ x + x[:m].T @ residual)[:count, :count]
        elimination.rotate_back(x)
        return Solved(x.take(self.cells, 0)[:, :count], (explained + explained.T) / 2, converged)

    def _of_all(self, v: Array) -> Array:
        """With rows of zeros for the cells that are left out."""
        places = np.full(self.incidence.size, len(v))
        places[self.cells] = np.arange(len(v))
        return np.vstack([v, np.zeros(v.shape[1])]).take(places, 0)

    def _reduced(self, v: Array, enough: Array) -> tuple[Array, bool]:
        """The solution of Sx = v, and whether it was reached."""
        x = np.zeros(v.shape)
        while True:
            method = self.memory.setdefault("method", _ROWS)
            cells, product, precondition = self._operators(method)
            steps = conjugate_residuals(product, precondition, v[cells], enough)
            for count, step in enumerate(steps):
                x[cells] = step
                if count == (_REFINEMENTS if method == _FACTOR else _MOST_ITERATIONS):
                    return x, False
                if count >= _FIRST_ITERATIONS and (better := self._better(method, count)):
                    self.memory["method"], x = better, 0 * x
                    break
            else:
                return x, True

    def _operators(self, method: str) -> tuple[Array | slice, Operator, Operator]:
        """The cells that a method solves for, its product and its preconditioner."""
        if method == _ROWS:
            jacobi = partial(np.multiply, self.inverse[: self.m, None].repeat(4, 1))
            return slice(None), lambda x: self.elimination.apply(x)[1], jacobi
        jacobi = partial(np.multiply, 1 / self.schur.diagonal()[:, None].repeat(4, 1))
        return self.free, self.schur.dot, self._factor.solve if method == _FACTOR else jacobi

    def _better(self, method: str, count: int) -> str | None:
        """The method to give way to, if so many iterations would have paid for it."""
        work = len(self.block.w) * len(self.incidence.columns)  # of an iteration on the rows
        products = self.incidence.squared_degrees
        if method == _FACTOR or (method == _ROWS and count * work < costs.forming(products, work)):
            return None
        if "sizes" not in self.memory:
            vast = lacks_memory(int(min(products, self.m**2)), 1)
            self.memory["sizes"] = (inf, inf) if vast else (self.schur.nnz, _flops(self.schur))
        entries, flops = self.memory["sizes"]
        if method == _ROWS and entries < work:
            return _MATRIX
        spent = count * min(work, entries) - costs.forming(products, work) * (method == _ROWS)
        return _FACTOR if spent >= costs.FACTORING * flops else None

    @cached_property
    def free(self) -> Array:
        """Remaining cells whose S is not singular, so that the others can be held at zero."""
        live = np.flatnonzero(self.inverse)
        redundant, _ = self._redundant(np.roll(live, np.count_nonzero(live >= self.m)))
        return np.setdiff1d(live[live < self.m], redundant, assume_unique=True)

    @cached_property
    def schur(self) -> Any:
        from scipy.sparse import diags_array

        damping = diags_array(DAMPING * self.elimination.squares[self.free])
        return (self.elimination.schur(self.free) + damping).tocsr()

    @cached_property
    def _factor(self) -> Any:
        from scipy.sparse.linalg import splu

        options = {"SymmetricMode": True}
        return splu(self.schur.T, "MMD_AT_PLUS_A", diag_pivot_thresh=0.0, options=options)

    def _remembered(self, name: str, find: Callable[[Array, Array], Any], cells: Array) -> Any:
        """What depends only on some cells and on which rows have weight."""
        used = self.block.w > 0
        key = cells.tobytes(), np.packbits(used).tobytes()
        if self.memory.get(name, [None])[0] != key:
            self.memory[name] = key, find(used, cells)
        return self.memory[name][1]

    def _redundant(self, cells: Array) -> tuple[Array, bool]:
        return self._remembered("redundant", partial(redundant_cells, self.incidence), cells)

    def redundant(self) -> Array:
        """The positions of cells without which the others span the same space, with full rank."""
        live = self.inverse[self.cells] > 0
        cells, complete = self._redundant(self.cells[live])
        live &= ~np.isin(self.cells, cells, kind="table")
        if self.m and not (complete or self._has_nullity(len(cells))):
            more = self._remembered("probed", self._probed, self.cells[live])
            live[np.flatnonzero(live)[more]] = False
        return np.flatnonzero(~live)

    def _has_nullity(self, known: int) -> bool:
        """Whether four random vectors show that S has no more null vectors than are known.

        No cell is held at zero, so this converges much sooner than `_probed`.
        """
        if known > 2:
            return False
        scale = np.sqrt(self.inverse[: self.m, None])
        x = scale * np.random.default_rng(0).normal(size=(self.m, 4))
        null = x - self._reduced(self.elimination.apply(x)[1], np.full(4, 1e-12))[0]
        return np.linalg.matrix_rank(null / np.where(scale, scale, 1.0), 1e-2) <= known

    def _probed(self, used: Array, cells: Array) -> Array:
        """Those that the rows' pattern does not show, from the null parts of random vectors."""
        from scipy.linalg import qr

        rest = SparseSolver(self.block._replace(cells=cells), self.elimination.threads)
        scale, random = self.block.diagonal[cells, None] ** -0.5, np.random.default_rng(0)
        null, rank = np.empty((len(cells), 0)), 0
        while rank > null.shape[1] - 2 and null.shape[1] < _MOST_PROBES:
            x = scale * random.normal(size=(len(cells), max(null.shape[1], 4)))
            null = np.hstack([null, (x - rest.solve(rest.product(x), EXACT).x) / scale])
            rank = int(np.count_nonzero(np.linalg.svd(null, compute_uv=False) > 1e-2))
        return qr(null.T, mode="r", pivoting=True)[1][:rank]

    def null_mixture(self) -> Array:
        """A random null vector, from pairs of factors that are not connected and lost slopes."""
        incidence, random = self.incidence, np.random.default_rng(0)
        null, last = np.zeros((incidence.size, 1)), incidence.others
        lost = self.cells[self.inverse[self.cells] == 0]
        null[lost, 0] = random.uniform(1, 2, len(lost))
        self.elimination.rotate_back(null)
        null /= abs(null).max() or 1.0
        plain = [j for j, x in enumerate(incidence.columns) if x is None]
        pairs = [(j, plain[-1]) for j in plain[:-1] if j < last]
        for pair in () if len(pairs) == 1 == len(self.redundant()) - len(lost) else pairs:
            ends = [incidence.cells(j) for j in pair]
            labels = component_labels(ends[0], ends[1], self.block.w > 0, incidence.size)
            draws = random.uniform(1, 2, incidence.size)[labels]
            own = incidence.ranges[pair[0]]
            if len(np.unique(labels[own][self.inverse[own] > 0])) > 1:
                for j, sign in zip(pair, (1, -1), strict=True):
                    null[incidence.ranges[j], 0] += sign * draws[incidence.ranges[j]]
        return null[self.cells, 0]

    def product(self, x: Array) -> Array:
        """D'WD x."""
        incidence, out = self.incidence, self._of_all(x)
        columns = [
            (incidence.cells(j), 1.0 if own is None else own)
            for j, own in enumerate(incidence.columns)
        ]
        for vector in out.T:
            moved = self.block.w * sum(vector.take(cells) * own for cells, own in columns)
            vector[:] = sum(np.bincount(cells, moved * own, len(out)) for cells, own in columns)
        return out[self.cells]


def _flops(matrix: Any) -> float:
    """Those of factoring a matrix, at most, from its envelope (George and Liu 1981)."""
    from scipy.sparse.csgraph import reverse_cuthill_mckee

    size, degrees = matrix.shape[0], np.diff(matrix.indptr)
    sparse = np.flatnonzero(degrees <= 10 * size**0.5)  # the others are best eliminated last
    if not len(sparse):
        widths = np.arange(size, dtype=np.float64)
    else:
        inner = matrix[sparse][:, sparse]
        place = np.argsort(reverse_cuthill_mckee(inner, symmetric_mode=True))
        widths = place - np.minimum.reduceat(place[inner.indices], inner.indptr[:-1])
        widths = np.concatenate([widths, np.zeros(size - len(sparse))]) + size - len(sparse)
    return inf if lacks_memory(int(widths.sum()), 1) else float(widths @ (1.0 * widths))
