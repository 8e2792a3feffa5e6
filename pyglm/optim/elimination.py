"""The sparse block D'WD = [[A, C'], [C, B]] of several absorbed terms, with the last eliminated.

Each term's columns are first made orthogonal within its levels, so that B is diagonal. What is left
is the Schur complement S = A - C' B^-1 C.
"""

from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from pyglm.arrays import Array
from pyglm.design import costs
from pyglm.design.incidence import SparseBlock, kernels
from pyglm.optim.schur_kernels import subtract_products
from pyglm.parallel import ordered_map

_DEPENDENT = 1e-14  # of a slope's sum of squares in a level: with less left, it is dropped there


class Elimination:
    """Vectors have a row for each cell, and are in the orthogonal columns unless said otherwise."""

    def __init__(self, block: SparseBlock, threads: int | None) -> None:
        self.incidence, self.w, self.threads = block.incidence, block.w, threads
        self.columns, self.squares = list(self.incidence.columns), np.zeros(len(block.diagonal))
        self.squares[block.cells] = block.diagonal[block.cells]
        self.regressions: list[tuple[int, int, Array]] = []  # of one column on another, by level
        ends = accumulate((shape.width for shape in self.incidence.shapes), initial=0)
        for first, stop in pairwise(ends):
            for j in range(first + 1, stop):
                self._orthogonalise(j, range(first, j))
        self.inverse = np.divide(1, self.squares, out=0 * self.squares, where=self.squares > 0)
        own = self.columns[: self.incidence.others]
        plain = all(x is None for x in own)
        self.scales = None if plain else np.stack([self._values(j) for j in range(len(own))])

    def _values(self, column: int) -> Array:
        return np.ones(len(self.w)) if (x := self.columns[column]) is None else x

    def _orthogonalise(self, j: int, earlier: range) -> None:
        """Modified Gram-Schmidt, in all levels at once."""
        ranges, x = self.incidence.ranges, self._values(j)
        level, squares = self.incidence.cells(j).astype(np.intp), self.squares[ranges[j]]
        level -= ranges[j].start
        for i in earlier:
            other, own = self._values(i), self.squares[ranges[i]]
            slopes = np.bincount(level, self.w * other * x, len(own)) / np.where(own, own, np.inf)
            x = x - slopes.take(level) * other
            self.regressions.append((j, i, slopes))
        left = np.bincount(level, self.w * x * x, len(squares))
        self.columns[j] = x
        squares[:] = np.where((squares > 0) & (left > _DEPENDENT * squares), left, 0.0)

    def rotate_sums(self, sums: Array) -> None:
        """Turn D'v for the original columns into that for the orthogonal ones."""
        ranges = self.incidence.ranges
        for j, i, slopes in self.regressions:
            sums[ranges[j]] -= slopes[:, None] * sums[ranges[i]]

    def rotate_back(self, coef: Array) -> None:
        """Turn coefficients of the orthogonal columns into those of the original ones."""
        ranges = self.incidence.ranges
        for j, i, slopes in reversed(self.regressions):
            coef[ranges[i]] -= slopes[:, None] * coef[ranges[j]]

    def apply(self, x: Array, v: Array | None = None) -> tuple[Array, Array]:
        """For four vectors, t = B^-1 (v - Cx) and Ax + C't; which without v is Sx."""
        incidence, m = self.incidence, self.incidence.remaining
        t = np.zeros((incidence.size - m, 4)) if v is None else -v
        if not m:
            return -t * self.inverse[:, None], x

        def part(levels: tuple[int, int]) -> Array:
            out, starts = np.zeros(x.shape), incidence.starts[levels[0] : levels[1] + 1]
            for j in range(incidence.others, len(self.columns)):
                first, last = (incidence.ranges[j].start + level for level in levels)
                rows = incidence.codes, self.scales, self.columns[j], self.w
                inverse, own = self.inverse[first:last], float(j == incidence.others)
                kernels().eliminate(starts, *rows, inverse, own, x, t[first - m : last - m], out)
            return out

        parts = self._parts
        return t, sum(ordered_map(part, parts, self.threads if len(parts) > 1 else 1))

    @cached_property
    def _parts(self) -> list[tuple[int, int]]:
        """Ranges of levels for the threads, which depend on the rows alone."""
        n, starts = len(self.w), self.incidence.starts
        count = min(n // max(costs.THREAD_ROWS, 20 * self.incidence.remaining), 32)
        count = max(count + count % 2 * (count > 1), 1)
        ends = np.searchsorted(starts, np.arange(count) * n // count).tolist()
        return list(pairwise([*ends, len(starts) - 1]))

    def _matrix(self, columns: range) -> Any:
        """Those columns of D, with all the cells of their side of the block."""
        from scipy.sparse import csr_array

        incidence, n = self.incidence, len(self.w)
        first, last = incidence.ranges[columns[0]].start, incidence.ranges[columns[-1]].stop
        cells = np.stack([incidence.cells(j) for j in columns], 1).ravel() - first
        values = np.stack([self._values(j) for j in columns], 1).ravel()
        index = np.int32 if len(cells) < 2**31 else np.int64
        starts = np.arange(n + 1, dtype=index) * len(columns)
        return csr_array((values, cells.astype(index), starts), (n, last - first))

    @cached_property
    def blocks(self) -> tuple[Any, Any]:
        """A and C, as sparse matrices."""
        others = self._matrix(range(self.incidence.others))
        weighted = others.copy()
        weighted.data *= self.w.repeat(self.incidence.others)
        last = self._matrix(range(self.incidence.others, len(self.columns)))
        # Converting the transpose leaves each row's columns in order.
        return others.T.tocsr() @ weighted, (weighted.T.tocsr() @ last).T.tocsr()

    @cached_property
    def slopes(self) -> Any:
        """B^-1 C."""
        return self.blocks[1].multiply(self.inverse[self.incidence.remaining :, None]).tocsr()

    def schur(self, cells: Array) -> Any:
        """S as a sparse matrix, for some of the remaining cells."""
        own, cross = self.blocks
        return (own - cross.T.tocsr() @ self.slopes)[cells][:, cells]

    def lower_schur(self) -> Array:
        """A dense matrix with S in its lower triangle: 5x quicker than by sparse products."""
        (own, cross), m = self.blocks, self.incidence.remaining
        out, places = own.toarray(), cross.indices.astype(np.uint32)
        slopes = cross.data * self.inverse[m:].repeat(np.diff(cross.indptr))
        entries = cross.indptr.astype(np.intp), places.astype(np.intp) * m, places
        subtract_products(*entries, slopes, cross.data, out.ravel())
        return out
