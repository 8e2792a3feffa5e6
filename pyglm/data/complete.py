"""Complete cases, and the range of each numeric variable on them."""

from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np

from pyglm.arrays import Array
from pyglm.data.checksums import edited
from pyglm.data.frame import Frame
from pyglm.data.variables import Factor, Multi, Variable, take
from pyglm.design.columns import Columns, Extent
from pyglm.errors import GLMError


class Checksum(NamedTuple):
    """A checksum of columns that share the caller's memory, to detect later edits."""

    columns: Columns
    checksum: int | None  # None if every column was copied

    def check(self) -> None:
        if self.checksum is not None and _checksum(self.columns) != self.checksum:
            raise edited()


def _checksum(columns: Columns, extent: Extent | None = None) -> int:
    if columns.compiled:
        return (extent or columns.extent()).checksum
    return hash(tuple(array.tobytes() for array in columns.take(slice(None)).arrays))


class Cases(NamedTuple):
    """Variables at full length, and the positions of the rows in use (None for all)."""

    variables: dict[str, Variable]
    rows: Array | None
    n: int
    ranges: dict[str, tuple[Array, Array]]  # least and greatest of each column of each variable
    checksum: Checksum

    def take(self, name: str) -> Any:
        """A variable on the rows in use."""
        return take(self.variables[name], self.rows)


def complete_cases(
    variables: dict[str, Variable],
    frame: Frame,
    rows: Array | None = None,
    fail: bool = False,
    threads: int | None = None,
    offsets: Collection[str] = (),
) -> Cases:
    """Leave out the rows with a missing value, or `fail` on them.

    Infinite values are refused, except -inf, the log of zero exposure, in these `offsets`.
    """
    arrays = {
        name: variable.values if isinstance(variable, Multi) else variable
        for name, variable in variables.items()
        if not isinstance(variable, Factor)
    }
    columns = Columns(list(arrays.values()), frame.n, rows)
    extent = columns.extent(threads)
    incomplete = [name for name, v in variables.items() if _has_missing_level(v)]
    if incomplete or not np.isfinite(extent[:2]).all():
        ranges = _ranges(arrays, columns, extent)
        incomplete += [name for name, ends in ranges.items() if np.isnan(ends).any()]
        if incomplete:
            rows = _without_missing(
                {name: variables[name] for name in incomplete}, frame, rows, fail
            )
            columns = Columns(columns.arrays, frame.n, rows)
            extent = columns.extent(threads)
        for name, ends in _ranges(arrays, columns, extent).items() if columns.n else ():
            if np.isinf(ends).any() and not (name in offsets and ends[1][0] < np.inf):
                _refuse_infinite(name, variables[name], frame, rows)
    ranges = _ranges(arrays, columns, extent)
    checksum = Checksum(columns, _checksum(columns, extent) if frame.borrows else None)
    return Cases(variables, rows, columns.n, ranges, checksum)


def _has_missing_level(variable: Variable) -> bool:
    return isinstance(variable, Factor) and bool(variable.codes.min(initial=0) < 0)


def _ranges(
    arrays: dict[str, Array], columns: Columns, extent: Extent
) -> dict[str, tuple[Array, Array]]:
    if columns.n == 0:
        extent = Extent(*np.zeros((2, columns.width)))
    spans = zip(arrays, columns.starts, columns.starts[1:], strict=False)
    return {name: (extent.low[a:b], extent.high[a:b]) for name, a, b in spans}


def missing(variable: Variable) -> Array:
    """Whether each row has a missing value."""
    if isinstance(variable, Factor):
        return variable.codes < 0
    return np.isnan(variable.values).any(1) if isinstance(variable, Multi) else np.isnan(variable)


def _without_missing(
    variables: dict[str, Variable], frame: Frame, rows: Array | None, fail: bool
) -> Array | None:
    absent = np.zeros(frame.n if rows is None else len(rows), bool)
    for name, variable in variables.items():
        found = missing(variable) if rows is None else missing(variable)[rows]
        if fail and found.any():
            raise GLMError(
                f"{_column(name, variable, np.isnan)!r} is missing {where(found, frame, rows)}. "
                "Fill in the missing values, or leave those rows out with na_action='omit'."
            )
        absent |= found
    if not absent.any():
        return rows
    return np.flatnonzero(~absent) if rows is None else rows[~absent]


def _refuse_infinite(name: str, variable: Array | Multi, frame: Frame, rows: Array | None) -> None:
    values = variable.values if isinstance(variable, Multi) else variable[:, None]
    found = np.isinf(values if rows is None else values[rows]).any(1)
    hint = "The log of 0 is -inf. " if "log" in name else ""
    raise GLMError(
        f"{_column(name, variable, np.isinf)!r} is infinite {where(found, frame, rows)}. "
        f"{hint}Correct those rows, or leave them out with subset=."
    )


def _column(name: str, variable: Variable, test: np.ufunc) -> str:
    if not isinstance(variable, Multi):
        return name
    return name + variable.names[int(test(variable.values).any(0).argmax())]


def where(found: Array, frame: Frame, rows: Array | None) -> str:
    """For a message: how many rows `found` marks, and the label of the first."""
    first, count = int(found.argmax()), int(found.sum())
    row = frame.index[first if rows is None else rows[first]]
    return f"in row {row}" if count == 1 else f"in {count:,} rows, first in row {row}"
