"""Columns that arrive as a SciPy sparse matrix."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pyglm.arrays import Array
from pyglm.design import kernels
from pyglm.design.matrices import Matrix


@dataclass(frozen=True)
class Sparse:
    """The products of `Codes`, for a CSR array."""

    matrix: Matrix
    absorbed, compiled = 0, True

    @property
    def width(self) -> int:
        return int(self.matrix.shape[1])

    @property
    def work(self) -> int:
        return 1 + int(self.matrix.nnz) // max(int(self.matrix.shape[0]), 1)

    def take(self, rows: slice | Array) -> "Sparse":
        return Sparse(self.matrix[rows])

    @staticmethod
    def stack(parts: Sequence["Sparse"]) -> "Sparse":
        from scipy.sparse import vstack

        return Sparse(vstack([part.matrix for part in parts], format="csr"))

    def dummies(self) -> Array:
        return self.matrix.toarray().T

    def add_matvec(self, coef: Array, out: Array) -> None:
        out += self.matrix @ coef

    def rmatvec(self, v: Array) -> Array:
        return self.matrix.T @ v

    def gram(self, w: Array, dense: Array) -> tuple[Array, Array, Array]:
        matrix, half = self.matrix.tocsr(), np.zeros((self.width, self.width))
        kernels.sparse_gram(matrix.indptr, matrix.indices, matrix.data, w, half)
        return matrix.T @ (dense * w).T, half + half.T, np.empty(0)
