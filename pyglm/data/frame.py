"""A table of any library, read a column at a time."""

from collections import Counter
from collections.abc import Container, Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from pyglm.data import checksums
from pyglm.data.convert import (
    as_levels,
    as_variable,
    exact_integers,
    holds_dates,
    integer_labels,
    library,
    widened,
)
from pyglm.data.variables import Factor, Multi, Variable
from pyglm.errors import GLMError, suggestion
from pyglm.parallel import ordered_map

_THREADED_ROWS = 50_000
_COPIED_BYTES = 4 * 2**20  # columns are copied up to this total; past it they share memory


class Frame:
    """A pandas or polars frame, an Arrow table, records or a dict of columns."""

    _repeated: Container[str] = ()  # names that several columns have
    _floats: frozenset[str] = frozenset()  # of the columns read, those of that type
    _thinned = False  # whether pickling dropped the unused columns
    _checksums: dict[str, object] | None = None  # of the columns, once a fit keeps the table

    def __init__(self, data: Any, index: pd.Index | None = None) -> None:
        self.data, self._index = _snapshot(data), index
        self.variables: dict[str, Variable] = {}  # the columns read so far
        self.used: set[str] = set()  # those that the user's own functions read
        self.borrows = False  # whether any variable shares the caller's memory
        self._copy_budget = _COPIED_BYTES
        if isinstance(self.data, dict):
            self.keys = {str(key): key for key in self.data}
            self.n, found = _common_rows(self.data)
            self._index = found if index is None else index
            return
        arrow = library(self.data) == "pyarrow"
        names = self.data.column_names if arrow else self.data.columns
        names = names.tolist() if hasattr(names, "tolist") else names
        self.keys = {str(key): key for key in names}
        if len(self.keys) < len(names):
            self._repeated = {name for name, n in Counter(map(str, names)).items() if n > 1}
        self.n = len(self.data)
        if isinstance(self.data, pd.DataFrame):
            self._index = self.data.index

    @property
    def index(self) -> pd.Index:
        return pd.RangeIndex(self.n) if self._index is None else self._index

    def __contains__(self, name: object) -> bool:
        return name in self.keys

    def column(self, name: str) -> Any:
        """The column in its original type."""
        column = self.data[self._key(name)]
        if self._checksums and checksums.checksum(column) != self._checksums[name]:
            raise checksums.edited()
        return column

    def protect(self) -> None:
        """Guard against later edits by the caller: copy a small table, checksum a large one."""
        if self._checksums is not None:
            return
        self._checksums = {}
        if not checksums.is_exposed(self.data):
            return
        if (own := checksums.small_copy(self.data, self.n)) is not None:
            self.data = own
        else:
            self._checksums = {str(key): checksums.checksum(x) for key, x in self.data.items()}

    def _key(self, name: str) -> Any:
        if name not in self.keys:
            raise self.no_column(name)
        if name in self._repeated:
            raise GLMError(f"Several columns are named {name!r}. Rename or drop the extra.")
        return self.keys[name]

    def no_column(self, name: str) -> GLMError:
        hint = suggestion(name, self.keys)
        if self._thinned:
            hint += (
                " A pickled fit keeps only the columns that it used: for others, pass the values,"
                " or call update(data=...)."
            )
        elif self._checksums is not None:
            hint += (
                " A fit keeps its table as it was: for a column added since, call update(data=...)."
            )
        return GLMError(f"There is no column {name!r}. {hint}")

    def variable(self, name: str) -> Variable:
        if name not in self.variables:
            column = self.column(name)
            self.variables[name] = self.kept(as_variable(column, name))
            if getattr(getattr(column, "dtype", None), "kind", "") == "f":
                self._floats |= {name}
        elif self._checksums and self.borrows:
            self.column(name)
        return self.variables[name]

    def holds_dates(self, name: str) -> bool:
        return name not in self._floats and holds_dates(self.column(name))

    def read_text(self, expressions: Iterable[str], threads: int | None) -> None:
        """Factorise the text columns among these in parallel: hashing is much of a large fit."""
        if self.n < _THREADED_ROWS:
            return
        unread = (name for name in expressions if name in self.keys and name not in self.variables)
        stored = {name: getattr(self.column(name), "array", None) for name in unread}
        text = [name for name in stored if isinstance(stored[name], pd.arrays.ArrowStringArray)]
        found = ordered_map(lambda name: as_variable(stored[name], name), text, threads)
        self.variables |= zip(text, found, strict=True)

    def long_integers(self, name: str) -> Factor | None:
        """A column as a factor of its exact values, if they are whole and floats round them."""
        variable = self.variable(name)
        if isinstance(variable, np.ndarray) and variable.dtype.kind == "f":
            integers = exact_integers(self.column(name), variable)
            return None if integers is None else integer_labels(integers)
        return None

    def labels(self, name: str) -> Factor | None:
        """Dates or long integers, which floats would mislabel, as a factor; else None."""
        return self.dates(name) or self.long_integers(name)

    def dates(self, name: str) -> Factor | None:
        """A column of dates as a factor of their labels; None for any other column."""
        days = self.variable(name)
        if not isinstance(days, np.ndarray) or not holds_dates(self.column(name)):
            return None
        codes, distinct = pd.factorize(days, sort=True)
        examples = np.zeros(len(distinct) + 1, np.intp)
        examples[codes] = np.arange(len(codes))
        return Factor(codes, as_levels(self.series(name).iloc[examples[:-1]]))

    def series(self, name: str) -> Any:
        """A pandas copy of the column, for the user's own functions."""
        column = self.column(name)
        self.used.add(name)
        if library(column) in ("polars", "pyarrow"):
            column = column.to_pandas().array
        if np.ndim(column) != 1:
            return np.array(column)
        values = getattr(column, "array", column)
        return widened(pd.Series(values, self.index, name=name, copy=True))

    def aligned(self, values: Any, name: str, exact: bool = False) -> Variable:
        """Values from outside the table, matched to its rows. `exact` keeps long integers."""
        if isinstance(values, pd.Series | pd.DataFrame) and not values.index.equals(self.index):
            values = self._reindexed(values, name)
        variable = as_variable(values, name)
        if exact and (integers := exact_integers(values, variable)) is not None:
            variable = integer_labels(integers)
        rows = len(variable.values if isinstance(variable, Multi) else variable)
        if rows != self.n:
            raise GLMError(f"{name!r} has {rows:,} values, but the data has {self.n:,} rows.")
        return self.kept(variable)

    def _reindexed(self, values: pd.Series, name: str) -> pd.Series:
        index = self._index
        if index is not None and values.index.is_unique and index.isin(values.index).all():
            return values.reindex(index)
        raise GLMError(
            f"The index of {name!r} does not match the data's rows. Make it a column of the "
            "data, or pass .to_numpy() to match by position."
        )

    def kept(self, variable: Variable) -> Variable:
        """The variable, copied if that is cheap, so that later edits cannot reach it."""
        if isinstance(variable, Multi):
            return Multi(self.kept(variable.values), variable.names)
        if isinstance(variable, np.ndarray):
            if variable.nbytes <= self._copy_budget:
                self._copy_budget -= variable.nbytes
                return variable.copy("K")
            self.borrows = True
        return variable

    def __getstate__(self) -> dict[str, Any]:
        # Keep only the columns that were read: the others may be private, large or unpicklable.
        read = {
            name: self.column(name)
            for name in self.keys
            if name in self.variables or name in self.used
        }
        keys, thinned = {name: name for name in read}, self._thinned or len(read) < len(self.keys)
        return {**vars(self), "data": read, "keys": keys, "_thinned": thinned, "_checksums": {}}


def _snapshot(data: Any) -> Any:
    """The table's columns as they are now, without copying their values."""
    if isinstance(data, pd.DataFrame):
        return data.copy(deep=False)
    if isinstance(data, Mapping):
        scalars = {key for key, value in data.items() if pd.api.types.is_scalar(value)}
        sized = (v for k, v in data.items() if k not in scalars and hasattr(v, "__len__"))
        n = len(next(sized, [0]))
        return {k: [v] * n if k in scalars else v for k, v in data.items()}
    if isinstance(data, list) and data and all(isinstance(row, Mapping) for row in data):
        return _from_records(data)
    if isinstance(data, np.ndarray) and data.dtype.names:
        return {name: data[name] for name in data.dtype.names}
    if library(data) == "polars" and hasattr(data, "lazy"):
        return data.clone() if hasattr(data, "height") else data.collect()
    if library(data) == "pyarrow" and hasattr(data, "column_names"):
        return data
    raise GLMError(
        f"The data is a {type(data).__name__}. Pass a pandas or polars frame, an Arrow table or a "
        "dict of columns; for a matrix use glm_fit(X, y)."
    )


def _from_records(rows: list[Mapping[Any, Any]]) -> pd.DataFrame:
    table = pd.DataFrame(rows)
    for name, column in table.select_dtypes(float).items():
        if (column.abs() >= 2**53).any():  # one None makes pandas round long integers to floats
            table[name] = pd.Series([row.get(name) for row in rows], dtype=object)
    return table


def _common_rows(columns: dict[Any, Any]) -> tuple[int, pd.Index | None]:
    """The length of a dict's columns, and the index of those that have one."""
    lengths = {name: len(column) for name, column in columns.items() if hasattr(column, "__len__")}
    if len(set(lengths.values())) > 1:
        raise GLMError(f"The columns differ in length: {lengths}.")
    indexes = {name: c.index for name, c in columns.items() if isinstance(c, pd.Series)}
    first = next(iter(indexes.values()), None)
    for name, index in indexes.items():
        if not index.equals(first):
            raise GLMError(f"The index of {name!r} differs from the others'. Join them in a frame.")
    return next(iter(lengths.values()), 0), first
