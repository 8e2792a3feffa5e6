"""Predictions from a numeric matrix, without the checks and labels of `Fit.predict`."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.utils.validation import assert_all_finite

from pyglm.arrays import Array
from pyglm.parallel import keep_scratch_memory, ordered_map, serial_blas

_BLOCK_VALUES = 2**16  # of the linear predictors, which then stay in cache


def by_blocks(
    X: Any, slopes: Array, intercepts: Array, result: Callable[[Array], Array], threads: int | None
) -> Array:
    """The `result` of the linear predictors. Missing and infinite values are refused."""

    def of(rows: Any) -> Array:
        with np.errstate(invalid="ignore"):
            eta = rows @ slopes.T
            if not np.isfinite(eta.sum()):  # else X is finite, without a second read of it
                assert_all_finite(rows, input_name="X")
        return result(np.add(eta, intercepts, out=eta))

    n, size = X.shape[0], max(_BLOCK_VALUES // len(slopes), 1)
    if n <= 2 * size or not isinstance(X, np.ndarray):
        return of(X)
    keep_scratch_memory()
    first = of(X[:1])
    out = np.empty((n, *first.shape[1:]), first.dtype, "F")

    def fill(start: int) -> None:
        out[start : start + size] = of(X[start : start + size])

    with serial_blas():
        list(ordered_map(fill, range(0, n, size), threads))
    return out
