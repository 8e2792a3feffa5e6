"""scikit-learn's conventions for arrays, weights and offsets."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_array

from pyglm.arrays import Array
from pyglm.data.frame import Frame
from pyglm.errors import GLMError

Offset: TypeAlias = ArrayLike | None  # values, or the name of a column


def sample_weights(given: ArrayLike | None, X: Any, y: Array) -> Array | None:
    """One weight for each row of `y`, which must have the rows of `X`."""
    if (n := X.n if isinstance(X, Frame) else X.shape[0]) != len(y):
        raise GLMError(f"X has {n:,} rows, but y has {len(y):,}.")
    if given is None:
        return None
    given = np.full(len(y), given) if np.isscalar(given) else given
    weights = check_array(given, ensure_2d=False, dtype=np.float64, input_name="sample_weight")
    if weights.shape != y.shape:
        raise GLMError(f"sample_weight has the shape {weights.shape}, but y has {y.shape}.")
    if weights.min() < 0 or not weights.any():
        raise GLMError("No sample weight may be negative, and one at least must be non-zero.")
    return weights


def is_plain(x: Any, ndim: int, kinds: str = "f") -> bool:
    """Whether this is an array that can skip scikit-learn's validation, which is slow."""
    plain = type(x) is np.ndarray and x.ndim == ndim and x.size > 0
    return plain and x.dtype.kind in kinds and x.dtype.itemsize == 8


def by_position(offset: Offset) -> Offset:
    """scikit-learn matches rows by position, never by a pandas index."""
    return offset if offset is None or np.isscalar(offset) else np.asarray(offset)
