"""The inverse of an X'WX with several absorbed terms. Only what is asked for is computed."""

from functools import cached_property
from itertools import combinations_with_replacement
from typing import Any

import numpy as np

from pyglm.arrays import Array
from pyglm.capacity import lacks_memory
from pyglm.design.block import Block
from pyglm.design.codes import Codes
from pyglm.design.incidence import kernels
from pyglm.design.working import WorkingDesign
from pyglm.errors import GLMError
from pyglm.optim.projection import Projection
from pyglm.optim.sparse_solver import EXACT


class SparseCovariance:
    """thin thin', plus the inverse of D'WD at the coefficients `columns`; like a `Covariance`."""

    def __init__(self, projection: Projection, working: WorkingDesign) -> None:
        self.projection, self.working, self.solver = projection, working, projection.solver
        size = len(working.to_model(np.zeros(working.size)))
        self.columns = working.places(np.arange(size))[len(projection.dense) :]

    @cached_property
    def thin(self) -> Array:
        self.projection.finish()
        root = np.linalg.inv(np.linalg.cholesky(self.projection.schur)).T
        return self.working.to_model(np.concatenate([root, -self.projection.slopes @ root]))

    def absorbed_dot(self, v: Array) -> Array:
        """The product with the second part."""
        out, own = np.zeros(v.shape), v[self.columns]
        finish = v.ndim == 1 and "thin" not in vars(self)
        if finish:
            out[self.columns] = self.projection.finish(own)
        else:
            out[self.columns] = self.solver.solve(own.reshape(len(own), -1), EXACT).x.reshape(
                own.shape
            )
        return out

    def dot(self, v: Array) -> Array:
        return self.thin @ (self.thin.T @ v) + self.absorbed_dot(v)

    @cached_property
    def _inverse(self) -> Array:
        """Of the Schur complement, with zeros for the cells that are held at zero."""
        from scipy.linalg import lapack

        m, free = self.solver.m, self.solver.free if self.solver.m else np.empty(0, np.intp)
        if shortfall := lacks_memory(m, m, copies=3):
            raise GLMError(
                f"This needs the variances of the levels' effects, for which a matrix of {m:,} "
                f"columns must be inverted, {shortfall}. The other coefficients' errors do not."
            )
        inverse = np.zeros((m, m))
        if len(free):
            matrix = self.solver.schur.toarray().T
            upper = lapack.dpotri(lapack.dpotrf(matrix, overwrite_a=True)[0], overwrite_c=True)[0]
            upper += np.triu(upper, 1).T
            inverse[np.ix_(free, free)] = upper
        return inverse

    def _entries(self, i: Array, j: Array) -> Array:
        """Of the inverse in the orthogonal columns: i of the eliminated term only if j is too."""
        m, solver = self.solver.m, self.solver
        if len(j) == 0 or j[0] < m:
            return self._inverse[i, j]
        if i[0] < m:
            slopes, out = solver.elimination.slopes, np.empty(len(i))
            table = slopes.indptr, slopes.indices, slopes.data, self._inverse
            kernels().entries(*table, (j - m).astype(np.intp), i.astype(np.intp), out)
            return -out
        own = solver.inverse[i] * (i == j)
        if not m:
            return own
        rows = solver.elimination.slopes[i - m].tocoo()
        return own - np.bincount(rows.row, rows.data * self._entries(rows.col, j[rows.row]), len(i))

    @cached_property
    def _within_levels(self) -> dict[tuple[int, int], Array]:
        """The entries between the eliminated term's columns, which many rows share."""
        incidence = self.solver.incidence
        cells = {j: np.r_[incidence.ranges[j]] for j in range(len(incidence.ranges))}
        pairs = combinations_with_replacement(range(incidence.others, len(cells)), 2)
        return {(a, b): self._entries(cells[a], cells[b]) for a, b in pairs}

    def row_variance(self, block: Block) -> Array:
        """The second part's d'Vd, for the absorbed columns d of each row."""
        rest, incidence = block.rest, self.solver.incidence
        assert isinstance(rest, Codes)
        count, total = len(incidence.ranges), np.zeros(rest.codes.shape[1])
        cells = rest.codes[-count:].astype(np.intp) - (rest.width - rest.absorbed)
        x: list[Any] = [1.0 if by < 0 else rest.multipliers[by] for by in rest.by[-count:]]
        for j, i, slopes in self.solver.elimination.regressions:
            x[j] = x[j] - slopes[cells[j] - incidence.ranges[j].start] * x[i]
        for a, b in combinations_with_replacement(range(count), 2):
            if a >= incidence.others:
                entries = self._within_levels[a, b][cells[a] - incidence.ranges[a].start]
            else:
                entries = self._entries(cells[a], cells[b])
            total += (1 if a == b else 2) * x[a] * x[b] * entries
        return total
