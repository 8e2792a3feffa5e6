"""Consecutive rows of a large table, stored compactly whatever library they came from."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta, timezone
from functools import cached_property
from itertools import chain
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from pyglm.arrays import Array
from pyglm.data.convert import arrow_labels, as_pandas, as_variable, exact_integers, library
from pyglm.data.frame import Frame
from pyglm.data.variables import Factor, Multi, Variable, code_type
from pyglm.errors import GLMError, listing

# An array of numbers, a Factor, or a pandas array of dates or of long integers.
Column: TypeAlias = Any

MIXED_OFFSETS = timezone(timedelta(seconds=0), "several offsets")  # the clock times are then lost
MOST_ROWS = 2**18  # in a partition
_MOST_VALUES = 2**22


@dataclass(frozen=True)
class Partition:
    columns: dict[str, Column]
    index: pd.Index
    origin: str = ""  # the file that it came from, for messages

    @classmethod
    def of(cls, frame: Frame, names: Iterable[str]) -> "Partition":
        """These columns of a frame. Those of an empty frame have no type."""
        columns = {k: compact(frame.column(k), k) if frame.n else np.empty(0) for k in names}
        return cls(columns, frame.index)

    @property
    def n(self) -> int:
        return len(self.index)

    def frame(self) -> Frame:
        return PartitionFrame(self.columns, self.index)

    def to_pandas(self) -> pd.DataFrame:
        return pd.DataFrame({k: as_pandas(v) for k, v in self.columns.items()}, self.index)

    def take(self, rows: slice | Array) -> "Partition":
        columns = {name: _take(column, rows) for name, column in self.columns.items()}
        return Partition(columns, self.index[rows], self.origin)

    @cached_property
    def examples(self) -> dict[str, Column]:
        """A value of each column that has any, to show its type."""
        present = {name: _first_value(column) for name, column in self.columns.items()}
        return {name: value for name, value in present.items() if len(value)}

    def filled(self, examples: dict[str, Column]) -> "Partition":
        """Give each column that is entirely missing, and so has no type, its example's type."""
        blank = examples.keys() & self.columns.keys() - self.examples.keys()
        return replace(
            self, columns=self.columns | {k: _all_missing(examples[k], self.n) for k in blank}
        )

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "examples"}


class PartitionFrame(Frame):
    """A frame of compact columns."""

    def __init__(self, columns: dict[str, Column], index: pd.Index) -> None:
        super().__init__(columns, index)
        self.n = len(index)

    def compact(self, name: str) -> Column:
        return super().column(name)

    def protect(self) -> None:
        """Nothing to do: the caller cannot edit these columns."""

    def read_text(self, expressions: Iterable[str], threads: int | None) -> None:
        """Nothing to do: text is already factorised, and a trip through pandas would retype it."""

    def column(self, name: str) -> pd.Series:
        return pd.Series(as_pandas(self.compact(name)), self.index, name=name, copy=False)

    def series(self, name: str) -> pd.Series:
        if str(getattr(getattr(self.compact(name), "dtype", None), "tz", "")) == str(MIXED_OFFSETS):
            raise GLMError(
                f"{name!r} has times with several UTC offsets, as summer time gives. Name their "
                "zone, as in files(..., tz='Europe/Paris')."
            )
        return super().series(name)

    def variable(self, name: str) -> Variable:
        if name not in self.variables:
            self.variables[name] = as_variable(self.compact(name), name)
        return self.variables[name]


class MixedTypesError(GLMError):
    """A column has different types in two partitions."""


class Types:
    """The type of each column, which every partition must share."""

    def __init__(self) -> None:
        self.examples: dict[str, Column] = {}

    def admit(self, examples: dict[str, Column], place: str) -> None:
        for name, value in examples.items():
            known = self.examples.setdefault(name, value)
            if _kind(known) != _kind(value):
                raise MixedTypesError(
                    f"{name!r} holds {_kind(known)}, such as {listing(as_pandas(known))}, but "
                    f"{_kind(value)} {place}, such as {listing(as_pandas(value))}. Give it one "
                    f"type throughout; for files, files(..., text=[{name!r}]) reads it as labels."
                )


def compact(values: Any, name: str) -> Column:
    """A column of any library as a `Column`."""
    if library(values) == "polars" and values.dtype.is_temporal():
        values = values.to_pandas()
    if library(values) == "pyarrow":
        if "string" in str(values.type) and not hasattr(values.type, "value_type"):
            return labels(values)
        long = "int64" in str(values.type) and values.null_count
        values = values.to_pandas(
            date_as_object=False, types_mapper=pd.ArrowDtype if long else None
        )
    dtype = getattr(values, "dtype", None)
    if getattr(dtype, "kind", None) in ("M", "m") or isinstance(dtype, pd.PeriodDtype):
        return pd.Series(values).array
    variable = as_variable(values, name)
    if isinstance(variable, Multi):
        raise GLMError(f"{name!r} has {len(variable.names)} columns. Split it into plain ones.")
    integers = exact_integers(values, variable)
    return variable if integers is None else pd.array(integers, object)


def labels(text: Any) -> Factor:
    """Arrow's strings as a factor, in as few bytes as will do."""
    found = arrow_labels(text)
    return replace(found, codes=found.codes.astype(code_type(len(found.levels))))


def joined(parts: Sequence[Partition]) -> Partition:
    """The rows of partitions whose types agree, copied into one."""
    examples = {name: value for part in parts for name, value in part.examples.items()}
    untyped = dict.fromkeys(parts[0].columns, np.empty(0))
    parts = [part.filled(untyped | examples) for part in parts]
    columns = {name: _joined([part.columns[name] for part in parts]) for name in parts[0].columns}
    return Partition(columns, parts[0].index.append([part.index for part in parts[1:]]))


def part_rows(columns: int) -> int:
    return min(MOST_ROWS, max(_MOST_VALUES // max(columns, 1), 1))


def evened(parts: Iterable[Partition], types: Types) -> Iterator[Partition]:
    """Repartition to equal sizes, so that results do not depend on how the rows arrived."""
    waiting: list[Partition] = []
    count = start = 0
    for part in parts:
        place = f"in {part.origin}" if part.origin else f"in the chunk from row {start:,}"
        types.admit(part.examples, place)
        size = part_rows(len(part.columns))
        first, start = 0, start + part.n
        while count + part.n - first >= size:
            stop = first + size - count
            yield joined([*waiting, part.take(slice(first, stop))])
            waiting, count, first = [], 0, stop
        if first < part.n or not start:
            waiting.append(part.take(slice(first, None)))
            count += part.n - first
    if count or (waiting and not start):
        yield joined(waiting)


def _joined(columns: list[Column]) -> Column:
    if _kind(columns[0]) == "numbers":
        if len({column.dtype for column in columns}) > 1 and any(map(_is_long, columns)):
            whole = np.concatenate([np.asarray(column, object) for column in columns])
            return compact(whole, "")
        return (
            np.concatenate(columns)
            if isinstance(columns[0], np.ndarray)
            else pd.array(np.concatenate(columns), object)
        )
    if not isinstance(columns[0], Factor):
        dates = pd.concat(map(pd.Series, columns))
        return (
            pd.to_datetime(dates, utc=True).dt.tz_convert(MIXED_OFFSETS)
            if dates.dtype == object
            else dates
        ).array
    levels = tuple(dict.fromkeys(chain.from_iterable(column.levels for column in columns)))
    text = next((column for column in columns if column.unsorted), None)
    if text is None:  # categories keep the order of a chunk that declares them all
        full = [column.levels for column in columns if len(column.levels) == len(levels)]
        levels = full[0] if full else tuple(sorted(levels, key=lambda x: (isinstance(x, str), x)))
    codes: Array = np.concatenate(
        [column.recoded(levels).codes for column in columns], dtype=code_type(len(levels))
    )
    return replace(columns[0] if text is None else text, codes=codes, levels=levels)


def _is_long(numbers: Column) -> bool:
    if not isinstance(numbers, np.ndarray):
        return True
    return numbers.dtype.kind in "iu" and bool((abs(numbers) >= 2**53).any())


def _take(column: Column, rows: slice | Array) -> Column:
    return replace(column, codes=column.codes[rows]) if isinstance(column, Factor) else column[rows]


def _first_value(column: Column) -> Column:
    values = column.codes if isinstance(column, Factor) else column
    for some in (values[:16], values):
        rows = np.flatnonzero(some >= 0 if isinstance(column, Factor) else ~pd.isna(some))[:1]
        if len(rows):
            break
    if len(rows) and isinstance(column, Factor) and column.unsorted:  # its levels may be many
        return replace(column, codes=np.zeros(1, np.int8), levels=(column.levels[values[rows[0]]],))
    return _take(column, rows)


def _all_missing(example: Column, n: int) -> Column:
    if isinstance(example, Factor):
        return replace(example, codes=np.full(n, -1, np.int8))
    if isinstance(example, np.ndarray):
        return np.full(n, np.nan)
    return example.take(np.full(n, -1), allow_fill=True)


def _kind(column: Column) -> str:
    if isinstance(column, Factor):
        return "truth values" if column.logical else "labels"
    if isinstance(column.dtype, pd.PeriodDtype):
        return "periods"
    return {"M": "dates", "m": "durations"}.get(column.dtype.kind, "numbers")
