"""The small matrices between raw columns and coefficients: dense if tiny, else SciPy's CSR."""

from typing import Any, TypeAlias

import numpy as np

from pyglm.arrays import Array

Matrix: TypeAlias = Any

_DENSE_UP_TO = 40_000  # entries


def from_entries(rows: Array, columns: Array, values: Array, shape: tuple[int, int]) -> Matrix:
    if shape[0] * shape[1] <= _DENSE_UP_TO:
        matrix = np.zeros(shape)
        matrix[rows, columns] = values
        return matrix
    from scipy.sparse import csr_array

    return csr_array((values, (rows, columns)), shape=shape)


def identity(p: int) -> Matrix:
    return from_entries(np.arange(p), np.arange(p), np.ones(p), (p, p))


def stack(top: Array, matrix: Matrix) -> Matrix:
    """`matrix` under some dense rows."""
    if type(matrix) is np.ndarray:
        return np.concatenate([top, matrix])
    from scipy.sparse import csr_array, vstack

    return vstack([csr_array(top), matrix], format="csr")


def scale_columns(matrix: Matrix, factors: Array) -> Matrix:
    return matrix * factors if type(matrix) is np.ndarray else matrix.multiply(factors).tocsr()


def column_reach(matrix: Matrix, reach: Array) -> Array:
    """The largest |entry| * reach[row] in each column."""
    if type(matrix) is np.ndarray:
        return (abs(matrix) * reach[:, None]).max(0, initial=0.0)
    return abs(matrix).multiply(reach[:, None]).max(0).toarray().ravel()
