"""The rows that a fit was made on."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from pyglm.arrays import Array
from pyglm.backends.chunked import MemoryRows
from pyglm.data.complete import Checksum, where
from pyglm.data.frame import Frame
from pyglm.data.variables import Factor, crossed
from pyglm.design.design import Design
from pyglm.design.groups import Values
from pyglm.design.rows import Rows
from pyglm.errors import GLMError
from pyglm.formula.operators import as_factor

Axes: TypeAlias = pd.Index | Sequence[object] | None


@dataclass(frozen=True)
class Training:
    design: Design
    frame: Frame | None  # the table, where it is in memory
    rows: Array | None = None  # the positions in it of the design's rows; None for all
    chosen: Array | None = None  # those that `subset` chose, complete or not; None for all
    omitted: int = 0  # rows left out for a missing value
    exclude: bool = False  # whether row-wise results are padded with NaN for those
    checksum: Checksum | None = None

    def check(self) -> None:
        """Raise if columns that share the caller's memory have been edited since the fit."""
        if self.checksum is not None:
            self.checksum.check()

    @property
    def source(self) -> Any:
        """What to pass as `data` to fit another formula to the same table."""
        return self.frame

    def grouped(self, columns: Sequence[Any]) -> tuple[Rows, int]:
        """The design's rows with a value "group", from 0, for these columns crossed; and how many.

        A column is a name in the table, or values for all its rows or for those in use.
        """
        frame = self.frame
        assert frame is not None
        codes, count = crossed([group_labels(frame, self.rows, column) for column in columns])
        return self.with_values(group=codes), count

    def with_values(self, **values: Array) -> Rows:
        """The design's rows, with more values for each."""
        return self.design.rows.with_values(**values)

    def with_derived(self, derive: Callable[[Values], Values]) -> "Training":
        """With more values for each row, which are computed from those that it has."""
        rows = self.design.rows
        if isinstance(rows, MemoryRows):
            rows = rows.with_values(**derive(rows.chunk.values))
        else:
            rows = rows.view(lambda block: block.with_values(**derive(block.values)))
        return replace(self, design=self.design.with_rows(rows))

    @property
    def portable(self) -> bool:
        """Whether the rows are in this process's memory, and so can be pickled."""
        return True

    @property
    def transient(self) -> bool:
        """Whether the rows can vanish while the fit lives, as they do with Dask's client."""
        return False

    def runs(self) -> Iterator["Training"]:
        """These rows, one partition at a time."""
        yield self

    def by_row(
        self, values: Array, columns: Axes = None, name: str | None = None
    ) -> pd.Series | pd.DataFrame:
        """A result for each row of the design, as a Series or DataFrame by the data's index."""
        index = pd.RangeIndex(len(values)) if self.frame is None else self.frame.index
        if self.exclude and self.omitted:
            values = padded(values, self.rows, len(index))
            if self.chosen is not None:
                values, index = values[self.chosen], index[self.chosen]
        elif self.rows is not None:
            index = index[self.rows]
        return labelled(values, index, columns, name)

    def __copy__(self) -> "Training":
        other = object.__new__(type(self))
        vars(other).update(vars(self))
        return other

    def __reduce__(self) -> tuple[type, tuple[Any, ...]]:
        self.check()  # after which the copy owns its rows, and needs no checksum
        return type(self), tuple(vars(replace(self, checksum=None)).values())


def group_labels(frame: Frame, rows: Array | None, column: Any) -> Factor:
    """A column of labels, on the rows in use."""
    name = column if isinstance(column, str) else "the groups"
    if isinstance(column, str):
        factor = as_factor(frame.labels(column) or frame.variable(column)).take(rows)
    elif rows is not None and len(column) == len(rows) != frame.n:
        factor = as_factor(Frame({"": rows}, frame.index[rows]).aligned(column, name, exact=True))
    else:
        factor = as_factor(frame.aligned(column, name, exact=True)).take(rows)
    if factor.codes.min(initial=0) < 0:
        raise GLMError(f"{name!r} is missing {where(factor.codes < 0, frame, rows)}.")
    return factor


def padded(values: Array, rows: Array | None, n: int) -> Array:
    """The values in their rows among `n`, with the others missing."""
    if rows is None:
        return values
    numeric = values.dtype.kind == "f"
    out = np.full((n, *values.shape[1:]), np.nan if numeric else None, float if numeric else object)
    out[rows] = values
    return out


def labelled(
    values: Array, index: Axes, columns: Axes = None, name: str | None = None
) -> pd.Series | pd.DataFrame:
    index = index.view() if isinstance(index, pd.Index) else index  # so its name is not shared
    if values.ndim == 1:
        return pd.Series(values, index, name=name, copy=False)
    return pd.DataFrame(values, index, columns, copy=False)
