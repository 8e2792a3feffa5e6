"""Coding matrices, from coefficients to raw columns: dense if small, else SciPy's CSR."""

from collections.abc import Sequence
from copy import copy
from typing import Any, TypeAlias

import numpy as np

from pyglm.arrays import Array
from pyglm.design import costs

Matrix: TypeAlias = Any  # a NumPy array or a SciPy sparse array


def from_entries(rows: Array, columns: Array, values: Array, shape: tuple[int, int]) -> Matrix:
    if shape[0] * shape[1] <= max(costs.DENSE_CODING_ENTRIES, 5 * len(values)):
        matrix = np.zeros(shape)
        matrix[rows, columns] = values
        return matrix
    from scipy.sparse import csr_array

    return csr_array((values, (rows, columns)), shape=shape)


def entries(matrix: Matrix) -> tuple[Array, Array, Array]:
    """The arguments of `from_entries`."""
    i, j = matrix.nonzero()
    return i, j, matrix[i, j] if len(i) else np.empty(0)


def identity(p: int) -> Matrix:
    return from_entries(np.arange(p), np.arange(p), np.ones(p), (p, p))


def stack(top: Array, matrix: Matrix) -> Matrix:
    """`matrix` under some dense rows."""
    if type(matrix) is np.ndarray:
        return np.concatenate([top, matrix])
    from scipy.sparse import csr_array, vstack

    return vstack([csr_array(top), matrix], format="csr")


def side_by_side(small: Array, parts: Sequence[Matrix]) -> Matrix:
    """[kron(small[:, 0], parts[0]), kron(small[:, 1], parts[1]), ...], for equal heights."""
    height, first, found = parts[0].shape[0], 0, {}
    triples = []
    for weights, part in zip(small.T, parts, strict=True):
        if id(part) not in found:
            found[id(part)] = entries(part)
        (i, j, values), blocks = found[id(part)], np.flatnonzero(weights)
        rows, columns = np.add.outer(blocks * height, i), np.tile(first + j, len(blocks))
        triples.append((rows.ravel(), columns, np.outer(weights[blocks], values).ravel()))
        first += part.shape[1]
    rows, columns, values = map(np.concatenate, zip(*triples, strict=True))
    return from_entries(rows, columns, values, (len(small) * height, first))


def block_diagonal(blocks: Sequence[Array]) -> Array:
    """A dense matrix with these down its diagonal."""
    out, (i, j) = np.zeros([sum(block.shape[k] for block in blocks) for k in (0, 1)]), (0, 0)
    for block in blocks:
        out[i : (i := i + len(block)), j : (j := j + block.shape[1])] = block
    return out


def like(matrix: Matrix, values: Array) -> Matrix:
    """Dense values, stored as `matrix` is."""
    return values if type(matrix) is np.ndarray else type(matrix)(values)


def dense(matrix: Matrix) -> Array:
    return matrix if type(matrix) is np.ndarray else matrix.toarray()


def scale_columns(matrix: Matrix, factors: Array) -> Matrix:
    return matrix * factors if type(matrix) is np.ndarray else matrix.multiply(factors).tocsr()


def column_max_abs(matrix: Matrix, max_abs: Array) -> Array:
    """The largest |entry| * max_abs[row] in each column."""
    if type(matrix) is np.ndarray:
        return (abs(matrix) * max_abs[:, None]).max(0, initial=0.0)
    return abs(matrix).multiply(max_abs[:, None]).max(0).toarray().ravel()


def with_data(matrix: Matrix, data: Array) -> Matrix:
    """A sparse matrix with other entries, without SciPy's checks of its indices."""
    matrix = copy(matrix)
    matrix.data = data
    return matrix
