"""A factor's coding as a matrix, with a row for each level and a column for each coefficient."""

import numpy as np

from pyglm.arrays import Array
from pyglm.design.matrices import Matrix, from_entries
from pyglm.formula.contrasts import Contrast


def compact_coding(coding: Contrast, levels: int) -> Matrix:
    """Sparse for the dummies of many levels."""
    if coding.matrix is not None:
        return np.array(coding.matrix)
    kept = np.delete(np.arange(levels), [] if coding.reference is None else coding.reference)
    return from_entries(kept, np.arange(len(kept)), np.ones(len(kept)), (levels, len(kept)))


def coding_matrix(coding: Contrast, levels: int) -> Array:
    matrix = compact_coding(coding, levels)
    return matrix if type(matrix) is np.ndarray else matrix.toarray()
