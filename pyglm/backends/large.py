"""A table that may not fit in memory: files, an iterator of frames, or a Dask frame."""

import os
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from itertools import accumulate, chain, pairwise
from typing import TYPE_CHECKING, Any
from zlib import crc32

import pandas as pd

from pyglm.backends.partitions import LocalPartitions, Partitions
from pyglm.backends.progress import Progress
from pyglm.control import Control
from pyglm.data.convert import library
from pyglm.data.frame import Frame
from pyglm.data.partition import (
    Column,
    MixedTypesError,
    Partition,
    PartitionFrame,
    Types,
    evened,
    joined,
)
from pyglm.data.text import spelling_of
from pyglm.data.variables import ColumnType
from pyglm.errors import GLMError, suggestion
from pyglm.io.files import Files, files
from pyglm.io.prefetch import prefetched

if TYPE_CHECKING:
    from pyglm.io.reader import Reader


class LargeTable:
    """Columns are read when first asked for, and kept. A subclass gives `columns` and `stream`."""

    columns: list[str]

    def __init__(self, control: Control) -> None:
        self.control, self.progress = control, Progress(control.progress)
        self.sizes: list[int] = []  # the rows of each partition, once they have been read
        self.loaded: list[str] = []
        self._parts: Partitions | None = None

    def stream(self, names: Sequence[str], types: Types) -> Iterator[Partition]:
        """These columns, read afresh and not kept."""
        raise NotImplementedError

    def _read(self, names: Sequence[str], types: Types) -> tuple[Partitions, list[tuple[int, int]]]:
        """The partitions, with each one's number of rows, and of columns not entirely missing."""
        shapes = []

        def noted(part: Partition) -> Partition:
            shapes.append((part.n, len(part.examples)))
            return part

        parts = self.progress.track(self.stream(names, types), None, "Reading", lambda p: p.n)
        return LocalPartitions(map(noted, parts), self.control, self.progress), shapes

    def adopt(self, names: Collection[str]) -> None:
        """Take these spellings of the columns' names, where letter case does not matter."""

    def check(self, names: Iterable[str]) -> None:
        self.adopt(names := list(names))
        for name in set(names) - set(self.columns):
            raise GLMError(f"There is no column {name!r}. {suggestion(name, self.columns)}")

    def parts(self, names: Iterable[str] = ()) -> Partitions:
        """Partitions that hold at least these columns, and none of which is empty."""
        wanted = list(dict.fromkeys([*self.loaded, *names]))
        self.check(wanted)
        if self._parts is None or wanted != self.loaded:
            types = Types()
            parts, shapes = self._read(wanted, types)
            parts = parts.only(i for i, (n, _) in enumerate(shapes) if n)
            if any(n and typed < len(types.examples) for n, typed in shapes):
                examples = types.examples
                parts = parts.derive(lambda part: (part.filled(examples), None))[0]
            self._check_unchanged(parts)
            self._parts, self.loaded, self.sizes = parts, wanted, [n for n, _ in shapes if n]
        return self._parts

    def _check_unchanged(self, parts: Partitions) -> None:
        checksum = partial(_checksum, self.loaded)
        if self._parts is not None and list(self._parts.map(checksum)) != list(parts.map(checksum)):
            raise GLMError(
                "This needs columns that the fit did not read, but the data has changed since, or "
                "it was an iterator that can be read only once. Fit again, to data that stays the "
                "same: a path, a function that returns a new iterator at each call, or a Dask "
                "frame after .persist(), as a shuffle orders its rows anew each time."
            )

    def divided(self, columns: dict[str, Column]) -> list[dict[str, Column]]:
        """Columns with a value for each row, split as the partitions are."""
        whole = Partition(columns, pd.RangeIndex(sum(self.sizes)))
        ends = pairwise(accumulate(self.sizes, initial=0))
        return [whole.take(slice(*bounds)).columns for bounds in ends]


class FileTable(LargeTable):
    def __init__(self, source: Files, control: Control) -> None:
        super().__init__(control)
        self.source, first = replace(source, padded={}), source.opened(source.paths[0])
        self.columns = first.columns
        self._spelt = list(first.columns)
        self._first: Reader | None = first

    def read_as(self, types: Mapping[str, ColumnType], every_line: bool = False) -> None:
        """These are new rows for a model whose columns had these types."""
        self.source = replace(self.source, expected=types, every_line=every_line, padded={})
        self.adopt(types)

    def adopt(self, names: Collection[str]) -> None:
        for name in (name for name in names if name not in self.columns):
            own = spelling_of(name, self._spelt)
            if own in self.columns and own not in names and own not in self.loaded:
                self.columns = [name if column == own else column for column in self.columns]
            elif own:
                self.columns = [*self.columns, name]

    def stream(self, names: Sequence[str], types: Types) -> Iterator[Partition]:
        first, self._first = self._first, None
        return evened(prefetched(self.source.parts(names, first)), types)

    def _read(self, names: Sequence[str], types: Types) -> tuple[Partitions, list[tuple[int, int]]]:
        """Read again if a late row shows that earlier whole numbers were codes, or the reverse."""
        padded = dict(self.source.padded)
        try:
            return super()._read(names, types)
        except MixedTypesError:
            if padded == self.source.padded:
                raise
        types.examples.clear()
        return self._read(names, types)


class FrameTable(LargeTable):
    def __init__(self, frames: Callable[[], Any], control: Control) -> None:
        super().__init__(control)
        self.frames = frames
        started = self._start()
        first = next(started, None)
        if first is None:
            raise GLMError(
                "The data gave no frames. An iterator can be read only once: pass a function that "
                "returns a new one at each call."
            )
        self.columns = list(first.keys)
        self._started: Iterator[Frame] | None = chain([first], started)

    def _start(self) -> Iterator[Frame]:
        found = self.frames()
        if not isinstance(found, Iterable) or isinstance(found, str | dict) or _is_table(found):
            raise GLMError(
                f"A function passed as data must return an iterator of frames, not a "
                f"{type(found).__name__}."
            )
        return map(Frame, found)

    def stream(self, names: Sequence[str], types: Types) -> Iterator[Partition]:
        frames, self._started = self._started or self._start(), None
        return evened(_numbered(frames, names), types)


class DaskTable(LargeTable):
    def __init__(self, frame: Any, control: Control) -> None:
        super().__init__(control)
        self.frame, self._keys = frame.copy(), {str(key): key for key in frame.columns}
        self.columns = list(self._keys)

    def stream(self, names: Sequence[str], types: Types) -> Iterator[Partition]:
        parts = self.parts(names)
        return (part for i in range(len(parts)) for part in parts.only([i]).map(lambda p: p))

    def _read(self, names: Sequence[str], types: Types) -> tuple[Partitions, list[tuple[int, int]]]:
        from pyglm.backends.cluster import DaskPartitions

        partitions = DaskPartitions(self.frame[[self._keys[name] for name in names]], self.progress)
        parts, notes = partitions.derive(partial(_from_partition, names))
        for number, (_, examples) in enumerate(notes):
            types.admit(examples, f"in partition {number}")
        return parts, [(n, len(examples)) for n, examples in notes]


class Gathered(PartitionFrame):
    """A large table as a frame. Whole columns come into memory, but only as they are asked for."""

    def __init__(self, table: LargeTable) -> None:
        super().__init__({}, pd.RangeIndex(sum(table.sizes)))
        self.table, self.keys = table, {name: name for name in table.columns}

    @cached_property
    def index(self) -> pd.Index:
        indexes = list(self.table.parts().map(lambda part: part.index))
        return indexes[0].append(indexes[1:]) if indexes else pd.RangeIndex(0)

    def aligned(self, values: Any, name: str, exact: bool = False) -> Any:
        self._index = self.index
        return super().aligned(values.compute() if is_dask(values) else values, name, exact)

    def compact(self, name: str) -> Column:
        if name not in self.data:
            parts = self.table.parts([name])
            found = list(parts.map(lambda part: Partition({name: part.columns[name]}, part.index)))
            self.data[name] = joined(found).columns[name] if found else self.index.to_numpy(float)
        return self.data[name]

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle only the columns that were used."""
        return (
            PartitionFrame,
            (self.data, self.index),
            {"_thinned": len(self.data) < len(self.keys)},
        )


def large_table(data: Any, control: Control) -> LargeTable | None:
    """The data as a large table; None if it is a table in memory."""
    if isinstance(data, Gathered):
        return data.table
    if isinstance(data, Frame | pd.DataFrame | dict):
        return None
    if is_dask(data) and hasattr(data, "columns"):
        return DaskTable(data, control)
    several = isinstance(data, list | tuple) and len(data) > 0
    if isinstance(data[0] if several else data, str | os.PathLike):
        data = files(data)
    if isinstance(data, Files):
        return FileTable(data, control)
    if callable(data):
        return FrameTable(data, control)
    once = isinstance(data, Iterator) or hasattr(data, "read_next_batch")
    if (once and not hasattr(data, "readline")) or (several and _is_table(data[0])):
        return FrameTable(lambda: data, control)
    return None


def is_dask(data: object) -> bool:
    return library(data) in ("dask", "dask_expr")


def _is_table(data: object) -> bool:
    return hasattr(data, "columns")


def _numbered(frames: Iterator[Frame], names: Sequence[str]) -> Iterator[Partition]:
    """Frames that only count their rows from 0 are counted on across the whole source."""
    start = 0
    for frame in frames:
        try:
            part = Partition.of(frame, names) if frame.n else None
        except GLMError as error:
            raise GLMError(f"In the chunk from row {start:,}: {error}") from None
        if part is not None:
            counts = isinstance(part.index, pd.RangeIndex) and part.index.equals(
                pd.RangeIndex(part.n)
            )
            part = replace(part, index=part.index + start) if counts else part
            yield joined([part])  # a copy: the source may fill the same arrays again
        start += frame.n


def _from_partition(names: Sequence[str], partition: Any) -> tuple[Partition, Any]:
    part = Partition.of(Frame(partition), names)
    return part, (part.n, part.examples)


def _checksum(names: Sequence[str], part: Partition) -> tuple[int, int]:
    frame = Partition({name: part.columns[name] for name in names}, part.index).to_pandas()
    return part.n, crc32(pd.util.hash_pandas_object(frame).to_numpy())
