"""The inverse of an X'WX with several absorbed terms. Only what is asked for is computed."""

from collections.abc import Callable, Iterator
from copy import copy
from itertools import combinations_with_replacement
from typing import Any

import numpy as np

from pyglm.arrays import Array
from pyglm.capacity import lacks_memory
from pyglm.design import costs, matrices
from pyglm.design.block import Block
from pyglm.design.codes import Codes
from pyglm.design.design import Design
from pyglm.design.incidence import kernels
from pyglm.design.working import WorkingDesign
from pyglm.errors import GLMError, warn
from pyglm.optim.covariance import Covariance
from pyglm.optim.projection import Projection
from pyglm.optim.sparse_solver import DAMPING, EXACT
from pyglm.optim.tiled import TiledCholesky
from pyglm.parallel import ordered_map, serial_blas

_SAVED_VALUES = 50_000_000  # past which a saved model goes without its covariance
_SOLVED_ROWS = 200  # combinations, up to which solving for each beats inverting


class SparseCovariance:
    """thin thin', plus the inverse of D'WD at the coefficients `columns`, as a `Covariance`."""

    def __init__(self, projection: Projection, working: WorkingDesign) -> None:
        self.projection, self.working, self.solver = projection, working, projection.solver
        self.size, self.scale = len(working.to_model(np.zeros(working.size))), 1.0
        self.columns = working.places(np.arange(self.size))[len(projection.dense) :]
        self._found: dict[str, Any] = {}  # at unit scale, and so shared with `scaled` copies

    def scaled(self, dispersion: float) -> "SparseCovariance":
        other = copy(self)
        other.scale *= dispersion
        return other

    def _once(self, find: Callable[[], Any]) -> Any:
        if find.__name__ not in self._found:
            self._found[find.__name__] = find()
        return self._found[find.__name__]

    @property
    def thin(self) -> Array:
        return self._once(self._thin) * self.scale**0.5

    def _thin(self) -> Array:
        self.projection.finish()
        root = np.linalg.inv(np.linalg.cholesky(self.projection.schur)).T
        return self.working.to_model(np.concatenate([root, -self.projection.slopes @ root]))

    def absorbed_dot(self, v: Array) -> Array:
        """The product with the second part."""
        out, own = np.zeros(v.shape), v[self.columns]
        if v.ndim == 1 and not self._found:
            out[self.columns] = self.projection.finish(own)
        elif own.any():
            solved = self.solver.solve(own.reshape(len(own), -1), EXACT)
            out[self.columns] = solved.x.reshape(own.shape)
        return self.scale * out

    def dot(self, v: Array) -> Array:
        thin = self.thin
        return thin @ (thin.T @ v) + self.absorbed_dot(v)

    def variances(self, combinations: Any) -> Array:
        own = combinations[:, self.columns]
        if abs(own).sum() and combinations.shape[0] > _SOLVED_ROWS:
            return ((combinations @ self.root) ** 2).sum(1) + combinations**2 @ self.extra
        total = ((combinations @ self.thin) ** 2).sum(1)
        if abs(own).sum():
            explained = self.solver.solve(matrices.dense(own).T, EXACT**0.5).explained
            total += self.scale * explained.diagonal()
        return total

    def diagonal(self) -> Array:
        """With NaN for the levels, and a warning, if there is no memory for their variances."""
        total, m = np.vecdot(thin := self.thin, thin), self.solver.m
        try:
            own = np.concatenate([self._inverse.diagonal(), *self._within_levels.values()])
        except GLMError:
            warn(f"The levels' standard errors need the inverse of {m:,} columns, and are NaN.")
            own = np.full(self.solver.incidence.size, np.nan)
        total[self.columns] += self.scale * own[self.solver.cells]
        return total

    @property
    def extra(self) -> Array:
        extra, cells = np.zeros(self.size), self.solver.cells
        extra[self.columns] = self.scale * self.solver.inverse[cells] * (cells >= self.solver.m)
        return extra

    @property
    def root(self) -> Array:
        return self._once(self._root) * self.scale**0.5

    def _root(self) -> Array:
        from scipy.linalg import cholesky

        solver, thin = self.solver, self._once(self._thin)
        if shortfall := lacks_memory(self.size, solver.m + thin.shape[1], copies=4):
            raise GLMError(
                f"This needs the covariances of {self.size:,} coefficients, {shortfall}. Absorb "
                "the large factors, as in y ~ x | f + g."
            )
        first = np.zeros((solver.m, len(solver.free)))
        first[solver.free] = cholesky(self._inverse[np.ix_(solver.free, solver.free)], lower=True)
        own = np.zeros((self.size, len(solver.free)))
        own[self.columns] = np.concatenate([first, solver.elimination.slopes @ -first])[
            solver.cells
        ]
        return np.hstack([thin, own])

    def __iter__(self) -> Iterator[Array]:
        return iter((self.root, self.extra))

    def dense_root(self, chosen: Array | slice = slice(None)) -> Array:
        if not np.isin(np.arange(self.size)[chosen], self.columns).any():
            return self.thin[chosen]
        return self._formed().dense_root(chosen)

    def matrix(self) -> Array:
        return self._formed().matrix()

    def portable(self) -> Covariance | None:
        return self._formed() if self.size * self.solver.m <= _SAVED_VALUES else None

    def _formed(self) -> Covariance:
        return Covariance(self.root, self.extra)

    @property
    def _inverse(self) -> Array:
        return self._once(self._inverted)

    def _inverted(self) -> Array:
        """The Schur complement's inverse, with zeros for the cells that are held at zero."""
        solver, m = self.solver, self.solver.m
        if shortfall := lacks_memory(m, m, copies=3):
            raise GLMError(
                f"This needs the variances of the levels' effects, for which a matrix of {m:,} "
                f"columns must be inverted, {shortfall}."
            )
        if not m:
            return np.zeros((0, 0))
        matrix, held = solver.elimination.lower_schur(), np.delete(np.arange(m), solver.free)
        matrix.flat[:: m + 1] += DAMPING * solver.elimination.squares[:m]
        matrix[held], matrix[:, held], matrix[held, held] = 0.0, 0.0, 1.0
        with serial_blas():
            inverse = TiledCholesky(matrix, solver.elimination.threads).inverse()
        inverse[held, held] = 0.0
        return inverse

    def _entries(self, i: Array, j: Array) -> Array:
        """Of the inverse in the orthogonal columns: i of the eliminated term only if j is too."""
        m, solver = self.solver.m, self.solver
        if len(j) == 0 or j[0] < m:
            return self._inverse[i, j]
        if i[0] < m:
            return -self._slopes_times_inverse((j - m).astype(np.intp), i.astype(np.intp))
        own = solver.inverse[i] * (i == j)
        if not m:
            return own
        rows = solver.elimination.slopes[i - m].tocoo()
        return own - np.bincount(rows.row, rows.data * self._entries(rows.col, j[rows.row]), len(i))

    def _slopes_times_inverse(self, i: Array, j: Array) -> Array:
        """Some entries of that product."""
        slopes, threads = self.solver.elimination.slopes, self.solver.elimination.threads
        table = slopes.indptr.astype(np.intp), slopes.indices.astype(np.uint32), slopes.data
        out, inverse = np.empty(len(i)), self._inverse

        def fill(first: int) -> None:
            own = slice(first, first + costs.THREAD_ROWS)
            kernels().entries(*table, inverse, i[own], j[own], out[own])

        list(ordered_map(fill, range(0, len(i), costs.THREAD_ROWS), threads))
        return out

    @property
    def _within_levels(self) -> Any:
        return self._once(self._of_last_term)

    def _of_last_term(self) -> dict[tuple[int, int], Array]:
        """The entries between the eliminated term's columns, which many rows share."""
        incidence = self.solver.incidence
        cells = {j: np.r_[incidence.ranges[j]] for j in range(len(incidence.ranges))}
        pairs = combinations_with_replacement(range(incidence.others, len(cells)), 2)
        return {(a, b): self._entries(cells[a], cells[b]) for a, b in pairs}

    def reads(self, design: Design) -> bool:
        """Whether the design's blocks have the cells where the fit's had them."""
        own = design.absorbed if design.sparse else design.several
        last = design.coding.shape[0] - self.solver.incidence.size  # the first absorbed cell
        if own is None or last < 0:
            return False
        at = design.coding[last:, own.columns].nonzero()  # an averaged level adds a cell
        return len(at[0]) == len(own.cells) and np.array_equal(at[0], own.cells[at[1]])

    def row_variance(self, block: Block) -> Array:
        """The second part's d'Vd, for the absorbed columns d of each row."""
        rest, incidence = block.rest, self.solver.incidence
        assert isinstance(rest, Codes)
        count, total = len(incidence.ranges), np.zeros(rest.codes.shape[1])
        cells = rest.codes[-count:].astype(np.intp) - (rest.width - incidence.size)
        x: list[Any] = [1.0 if by < 0 else rest.multipliers[by] for by in rest.by[-count:]]
        for j, i, slopes in self.solver.elimination.regressions:
            x[j] = x[j] - slopes[cells[j] - incidence.ranges[j].start] * x[i]
        for a, b in combinations_with_replacement(range(count), 2):
            if a >= incidence.others:
                entries = self._within_levels[a, b][cells[a] - incidence.ranges[a].start]
            else:
                entries = self._entries(cells[a], cells[b])
            total += (1 if a == b else 2) * x[a] * x[b] * entries
        return self.scale * total
