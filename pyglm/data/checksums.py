"""Protection against later edits to columns that are not copied.

Under pandas 3 an edit to a frame never reaches a shallow copy. Under pandas 2, and for NumPy
arrays and tensors, it does.
"""

from typing import Any
from zlib import crc32

import numpy as np
import pandas as pd

from pyglm.errors import GLMError

_COPIED_VALUES = 500_000
_WIDTH = 1024


def edited() -> GLMError:
    return GLMError(
        "The data was edited in place after the fit, and this result needs the rows as "
        "they were. Large data is not copied: fit again, or fit to a copy."
    )


def is_exposed(data: object) -> bool:
    """Whether the owner's edits would reach this shallow copy of a table."""
    if isinstance(data, pd.DataFrame):
        return pd.__version__ < "3" and pd.options.mode.copy_on_write is not True
    return isinstance(data, dict)


def small_copy(data: Any, n: int) -> Any:
    """A copy of an exposed table's values; None if the table is large."""
    if n * len(data.keys()) > _COPIED_VALUES:
        return None
    if isinstance(data, pd.DataFrame):
        return data.copy()
    editable = np.ndarray | pd.Series | pd.api.extensions.ExtensionArray | list
    return {k: v.copy() if isinstance(v, editable) else v for k, v in data.items()}


def checksum(column: object) -> object:
    """A value that changes with the column's contents and their order."""
    values = getattr(column, "array", column)
    if isinstance(values, pd.arrays.ArrowExtensionArray):  # an edit replaces Arrow's buffers
        return [b and b.address for c in values.__arrow_array__().chunks for b in c.buffers()]
    if isinstance(values, pd.Categorical):
        return checksum(values.codes)
    if isinstance(values, list):
        return hash(tuple(map(id, values)))
    if isinstance(values, pd.arrays.DatetimeArray | pd.arrays.PeriodArray):
        values = values.asi8
    elif isinstance(values, pd.api.extensions.ExtensionArray):
        masked = values.dtype.kind in "iufb" and not isinstance(
            values, pd.arrays.NumpyExtensionArray
        )
        values = values.to_numpy(float, na_value=np.nan) if masked else np.asarray(values)
    if not isinstance(values, np.ndarray):
        return None
    data = np.frombuffer(
        values.tobytes() if values.dtype.kind in "OMm" else np.ascontiguousarray(values), np.uint8
    )
    aligned = len(data) - len(data) % (8 * _WIDTH)
    table = data[:aligned].view(np.uint64).reshape(-1, _WIDTH)
    return crc32(table.sum(0)), crc32(table.sum(1)), crc32(data[aligned:].data)
