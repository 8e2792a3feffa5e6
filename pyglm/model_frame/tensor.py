"""A design that is given as a PyTorch tensor, and stays on its device."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from pyglm.arrays import Array, to_host
from pyglm.backends.device import find_device
from pyglm.backends.tensor import tensor_rows
from pyglm.call import Call
from pyglm.design.design import centre_and_max_abs
from pyglm.errors import GLMError, listing
from pyglm.model_frame.matrix import MatrixModel, constant_column, from_matrix, matrix_design
from pyglm.model_frame.training import Training


class _TensorChecksum(NamedTuple):
    """A checksum: PyTorch's own count of edits misses those made through NumPy or `.data`."""

    tensor: Array
    checksum: tuple[int, int]

    def check(self) -> None:
        if _checksum(self.tensor) != self.checksum:
            raise GLMError(
                "X was edited in place after the fit, and this needs its rows. Fit again."
            )


def _checksum(X: Array) -> tuple[int, int]:
    import torch

    bits = X.view({1: torch.int8, 2: torch.int16, 4: torch.int32, 8: torch.int64}[X.itemsize])
    sums = (bits.sum(axis, dtype=bits.dtype).long() for axis in (0, 1))
    first, second = (int((s * torch.arange(1, 2 * len(s), 2, device=X.device)).sum()) for s in sums)
    return first, second


def from_tensor(call: Call, X: Array, y: Any, add_intercept: bool) -> tuple[MatrixModel, Training]:
    """The response and weights are checked on the host, as for any matrix; X is never copied."""
    import torch

    X = X.detach().to(find_device(call.control.device or X.device))
    X = X[:, None] if X.ndim == 1 else X
    if X.ndim != 2 or X.is_complex() or X.layout != torch.strided:
        raise GLMError(
            f"X must be a dense, real matrix, but it is {X.dtype} of shape {tuple(X.shape)}."
        )
    model, training = from_matrix(call, np.empty((len(X), 0)), to_host(y), add_intercept)
    if training.rows is not None:
        X = X[torch.as_tensor(training.rows, device=X.device)]
    names = tuple(f"x{j + 1}" for j in range(X.shape[1]))
    low, high = (to_host(end.double()) for end in torch.aminmax(X, dim=0))
    if (wrong := ~np.isfinite(high - low)).any():
        raise GLMError(
            f"X is missing or infinite in {listing(np.array(names)[wrong])}. Drop those rows."
        )
    centre, max_abs = centre_and_max_abs(low, high)
    if (abs(centre) <= 2 * max_abs).all():  # centring would gain little, and costs a copy each pass
        centre, max_abs = 0 * centre, abs(centre) + max_abs
    rows = tensor_rows(X, centre, training.design.rows.chunk.values)  # type: ignore[attr-defined]
    design = matrix_design(rows, centre, max_abs, add_intercept)
    constant = None if add_intercept else constant_column(design)
    model = replace(model, columns=names, constant=constant)
    design = replace(design, intercept=add_intercept or constant == 0)
    checksum: Any = _TensorChecksum(X, _checksum(X))
    return model, replace(training, design=design, checksum=checksum)
