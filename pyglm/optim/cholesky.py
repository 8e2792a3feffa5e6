"""The Cholesky factorisation of X'WX, with an absorbed factor's diagonal block eliminated first."""

from dataclasses import replace
from functools import cache
from typing import NamedTuple, cast

import numpy as np

from pyglm.arrays import Array, largest
from pyglm.design import costs, panels
from pyglm.design.rows import Rows
from pyglm.design.working import Gram, WorkingDesign
from pyglm.optim.covariance import Covariance as Covariance
from pyglm.optim.objective import Solver
from pyglm.optim.projection import Projection
from pyglm.optim.sparse_covariance import SparseCovariance
from pyglm.optim.tiled import upper_inverse
from pyglm.parallel import serial_blas

_WORST_INFLATION = 1e6  # a variance inflation factor past which standard errors lose digits
# For factors that are updated a column at a time.
DEPENDENT = 1e-11  # of its diagonal: a column with a smaller pivot depends on the others
DAMPING = 1e-8  # likewise, the pivot that such a column is given instead
ROUNDING = 2e-15  # likewise, the rounding error of a pivot


class Cholesky(NamedTuple):
    """The Schur complement of X'WX has the inverse root root'."""

    root: Array  # upper triangular
    cross: Array  # this and the diagonal are those of X'WX
    diagonal: Array
    inflation: float  # the largest variance inflation factor
    modified: bool = False  # whether the diagonal was raised to make it positive definite
    projection: Projection | None = None  # on several absorbed factors, in place of `diagonal`

    @property
    def well_conditioned(self) -> bool:
        return self.inflation < _WORST_INFLATION

    @property
    def slopes(self) -> Array:
        """The coefficients of each dense column's regression on the absorbed factor."""
        return self.projection.slopes if self.projection else self.cross / self.diagonal[:, None]

    def solve(self, v: Array) -> Array:
        if not len(self.diagonal):
            return self.root.dot(v.dot(self.root))
        dense, absorbed = np.split(v, [len(self.root)])
        if self.projection:
            dense = self.root @ ((dense - absorbed @ self.slopes) @ self.root)
            return np.concatenate([dense, self.projection.solve(absorbed) - self.slopes @ dense])
        dense = self.root @ ((dense - (absorbed / self.diagonal) @ self.cross) @ self.root)
        return np.concatenate([dense, (absorbed - self.cross @ dense) / self.diagonal])

    def logdet(self) -> float:
        """log det X'WX."""
        return float(np.log(self.diagonal).sum() - 2 * np.log(abs(self.root.diagonal())).sum())

    def covariance(self, working: WorkingDesign) -> Covariance:
        """The inverse, for the design's own columns."""
        if not len(self.diagonal):
            root = working.to_model(self.root)
            return Covariance(root, np.zeros(len(root)))
        if projection := self.projection:
            return cast(Covariance, SparseCovariance(projection, replace(working, rows=Rows())))

        def panel(columns: slice) -> Array:
            dense = self.root[:, columns]
            # `root` is upper triangular, so its later rows are zero in these columns.
            absorbed = self.cross[:, : columns.stop] @ dense[: columns.stop]
            return working.to_model(np.concatenate([dense, absorbed / -self.diagonal[:, None]])).T

        extra = working.to_model(np.concatenate([np.zeros(len(self.root)), 1 / self.diagonal]))
        root = np.empty((len(extra), len(self.root)))
        panels.fill(root.T, panel, working.rows.threads, least=128)
        return Covariance(root, extra)


class Constrained(NamedTuple):
    """Newton steps that leave C'b unchanged (Nocedal and Wright 2006, 16.2)."""

    factor: Solver
    C: Array
    gain: Array  # H^-1 C (C' H^-1 C)^-1

    @classmethod
    def of(cls, factor: Solver, C: Array) -> "Constrained":
        along = np.column_stack([factor.solve(column) for column in C.T])
        return cls(factor, C, np.linalg.solve(C.T @ along, along.T).T)

    def step_to(self, change: Array) -> Array:
        """The step that changes C'b by this much, at the least cost in deviance."""
        return self.gain @ change

    def solve(self, v: Array) -> Array:
        step = self.factor.solve(v - self.C @ (v @ self.gain))
        return step - self.gain @ (step @ self.C)


def schur(gram: Gram, threads: int | None = 1) -> Array:
    """The Schur complement of the absorbed factor's diagonal block."""
    if not len(gram.diagonal):
        return gram.dense
    return gram.dense - panels.square(gram.cross, 1 / gram.diagonal, threads)


def eliminated(gram: Gram, threads: int | None = 1) -> tuple[Array, Array]:
    """The dense columns' X'WX with the absorbed factors projected out, and their slopes on those.

    The dense columns' score becomes score[:q] - score[q:] @ slopes.
    """
    if gram.sparse is None:
        return schur(gram, threads), gram.cross / gram.diagonal[:, None]
    projection = Projection(gram, threads).refine(0.0)
    return projection.schur, projection.slopes


def cholesky(
    gram: Gram, threads: int | None = 1, score: Array | None = None, unit: float = 0.0
) -> Cholesky | None:
    """None unless X'WX is positive definite.

    Several absorbed factors are solved for by iteration, and for a `score` at the same time. Given
    a `unit` of eta, that is only as exact as a Newton step needs.
    """
    if len(gram.diagonal) and not gram.diagonal.min() > 0:
        return None
    if gram.sparse is None:
        return _factored(gram, schur(gram, threads))
    if not gram.sparse.w.min() >= 0:
        return None
    projection = Projection(gram, threads, score)
    if not np.isfinite(projection.solver.inverse).all():  # weights have underflowed
        return None
    if not gram.sparse.singular and len(projection.solver.redundant()):
        return None
    memory, forcing = projection.solver.memory, projection.forcing(unit) if unit else 0.0
    inflation = memory.get("inflation", 1e3)
    while True:  # the slopes' error must be small beside what the factors leave of each column
        tolerance = max(forcing, 3e-3 * bool(forcing)) * inflation**-0.5
        factor = _factored(gram, projection.refine(min(tolerance, forcing), forcing).schur)
        if not (factor and projection.converged):
            return None
        if factor.inflation <= 4 * inflation:
            memory["inflation"] = factor.inflation
            return factor._replace(projection=projection)
        inflation = factor.inflation


def _factored(gram: Gram, complement: Array) -> Cholesky | None:
    try:
        root = _inverse_root(complement)
    except np.linalg.LinAlgError:
        return None
    inflation = largest(np.vecdot(root, root) * gram.dense.diagonal()) if len(root) else 1.0
    return Cholesky(root, gram.cross, gram.diagonal, inflation) if inflation < 1e15 else None


def modified_cholesky(gram: Gram) -> Cholesky | None:
    """Of an indefinite matrix plus a multiple of its diagonal (Nocedal and Wright 2006, 3.4)."""
    for share in (0.0, *(10.0**k for k in range(-8, 4))):
        factor = cholesky(gram.plus_diagonal(share * abs(gram.squares()) + 1e-300))
        if factor is not None:
            return factor._replace(inflation=1.0, modified=True) if share else factor
    return None


def _inverse_root(matrix: Array) -> Array:
    q = len(matrix)
    if q < costs.SMALL_MATRIX:
        # NumPy has no triangular inverse, but the factor of [[A, I], [I, inf]] holds that of A's.
        bordered = _border(q).copy()
        bordered[:q, :q] = matrix
        return np.linalg.cholesky(bordered)[q:, :q].copy()
    if q < costs.LAPACK_COLUMNS:
        with serial_blas():
            return upper_inverse(np.linalg.cholesky(matrix).T)
    from scipy.linalg import lapack

    with serial_blas():
        upper, failed = lapack.dpotrf(matrix.T)
        if failed:
            raise np.linalg.LinAlgError
        return lapack.dtrtri(upper, overwrite_c=True)[0]


@cache
def _border(q: int) -> Array:
    return np.eye(2 * q, k=-q) + np.diag(np.full(2 * q, np.inf))
