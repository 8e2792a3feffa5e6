"""The inverse of X'WX, as a root and a diagonal."""

from typing import Any, NamedTuple

import numpy as np

from pyglm.arrays import Array


class Covariance(NamedTuple):
    """The matrix root root' + diag(extra), which need never be formed for an absorbed factor."""

    root: Array
    extra: Array

    def diagonal(self) -> Array:
        return np.vecdot(self.root, self.root) + self.extra

    def dense_root(self, chosen: Array | slice = slice(None)) -> Array:
        """An R with R R' the covariance of the chosen coefficients. Using R avoids cancellation."""
        extra = self.extra[chosen]
        own = np.equal.outer(np.arange(len(extra)), np.flatnonzero(extra)) * np.sqrt(extra)[:, None]
        return np.hstack([self.root[chosen], own])

    def matrix(self) -> Array:
        matrix = self.root @ self.root.T
        matrix[np.diag_indices(len(matrix))] += self.extra
        return matrix

    def variances(self, combinations: Any) -> Array:
        """Of each row of a dense or sparse matrix times the coefficients."""
        return ((combinations @ self.root) ** 2).sum(1) + combinations**2 @ self.extra

    def scaled(self, dispersion: float) -> "Covariance":
        return Covariance(self.root * np.sqrt(dispersion), self.extra * dispersion)

    def portable(self) -> "Covariance | None":
        """In the form that is saved."""
        return self

    def dot(self, v: Array) -> Array:
        return self.root @ (self.root.T @ v) + (self.extra * v.T).T
