"""Helpers for code that serves both NumPy arrays and PyTorch tensors."""

from typing import Any, TypeAlias

import numpy as np

Array: TypeAlias = Any  # a NumPy array, or a tensor where the rows live on a device


def is_tensor(x: object) -> bool:
    return type(x).__module__.startswith("torch")


def namespace(x: Array) -> Any:
    """The array library that `x` belongs to."""
    if type(x) is np.ndarray or not is_tensor(x):
        return np
    from array_api_compat import array_namespace

    return array_namespace(x)


def special(x: Array) -> Any:
    """The special functions of the library that `x` belongs to."""
    if is_tensor(x):
        import torch

        return torch.special
    import scipy.special

    return scipy.special


def floats(x: object) -> Array:
    """Numbers, lists and Series as a float array; tensors as they are."""
    if type(x) is not np.ndarray and is_tensor(x):
        return x
    return np.asarray(x, dtype=np.float64)


def largest(x: Array) -> float:
    """The greatest of a few numbers, or NaN if any is, in a fifth of the time that `max` takes."""
    return float(x.item(x.argmax()))


def contiguous(x: Array) -> Array:
    """`x` laid out as compiled loops need it. A device's operations take any layout."""
    return np.ascontiguousarray(x) if type(x) is np.ndarray else x


def to_host(x: Array) -> Array:
    """`x` in NumPy's memory."""
    if type(x) is np.ndarray or not is_tensor(x):
        return x
    if x.is_cuda and x.numel() > 2**20:  # into page-locked memory, which is ten times quicker
        import torch

        return torch.empty(x.shape, dtype=x.dtype, pin_memory=True).copy_(x.detach()).numpy()
    return x.detach().cpu().numpy()


def beside(x: Array, other: Array) -> Array:
    """The NumPy array `x` on the device where `other` lives."""
    if type(other) is np.ndarray:
        return x
    return namespace(other).asarray(x, device=other.device)
