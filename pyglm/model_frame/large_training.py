"""The training rows of a fit to a partitioned table."""

from collections.abc import Callable, Iterator, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import accumulate, pairwise
from operator import attrgetter
from typing import Any

import numpy as np
import pandas as pd

from pyglm.arrays import Array
from pyglm.backends.chunked import MemoryRows
from pyglm.backends.large import Gathered
from pyglm.backends.partitions import EncodedPartition, LocalPartitions, Partitions
from pyglm.data.partition import Partition, PartitionFrame
from pyglm.data.variables import Factor, Level, combinations
from pyglm.design.chunk import Chunk
from pyglm.design.groups import Values
from pyglm.design.rows import Rows
from pyglm.model_frame.training import Training, group_labels


@dataclass(frozen=True, kw_only=True)
class LargeTraining(Training):
    """Whatever has an entry for each row, such as `rows`, is gathered only if it is asked for."""

    frame: Gathered
    pieces: Partitions
    sizes: Sequence[int]  # the rows in use of each partition
    centre: Array

    def __post_init__(self) -> None:
        del vars(self)["rows"], vars(self)["chosen"]  # in favour of the properties below

    @cached_property  # type: ignore[misc]
    def rows(self) -> Array | None:
        return self._positions("rows")

    @cached_property  # type: ignore[misc]
    def chosen(self) -> Array | None:
        return self._positions("chosen")

    def _positions(self, field: str) -> Array | None:
        found, sizes = list(self.pieces.map(attrgetter(field))), self.frame.table.sizes
        if all(rows is None for rows in found):
            return None
        spans = zip(found, sizes, np.cumsum([0, *sizes]), strict=False)
        return np.concatenate(
            [at + (np.arange(n) if rows is None else rows) for rows, n, at in spans]
        )

    @property
    def portable(self) -> bool:
        return self.pieces.in_memory

    @property
    def transient(self) -> bool:
        return not isinstance(self.pieces, LocalPartitions)

    def runs(self) -> Iterator[Training]:
        parts, work = self.frame.table.parts(), self.design.rows.work
        for i, n in enumerate(self.sizes):
            encoded = self.pieces.only([i])
            ((index, rows, chosen),) = encoded.map(_labels, parts.only([i]))
            if n:
                own_rows = encoded.rows([n], work, self.centre)
            else:
                own_rows = MemoryRows(*encoded.map(attrgetter("chunk")))
            omitted = len(index if chosen is None else chosen) - n
            frame = PartitionFrame({}, index)
            yield Training(
                self.design.with_rows(own_rows), frame, rows, chosen, omitted, self.exclude
            )

    def grouped(self, columns: Sequence[Any]) -> tuple[Rows, int]:
        """For named columns, each partition finds its groups and returns only their labels."""
        if not all(isinstance(column, str) for column in columns):
            return super().grouped(columns)
        parts, numbers = self.frame.table.parts(columns), dict[Level, int]()
        lookups = [
            np.array([numbers.setdefault(key, len(numbers)) for key in keys], np.uint32)
            for keys in self.pieces.map(lambda *both: _local_groups(columns, *both).levels, parts)
        ]
        return self._derived(partial(_with_groups, columns), parts, lookups), len(numbers)

    def with_values(self, **values: Array) -> Rows:
        spans = pairwise(accumulate(self.sizes, initial=0))
        return self._derived(
            _with_values, [{k: v[a:b] for k, v in values.items()} for a, b in spans]
        )

    def with_derived(self, derive: Callable[[Values], Values]) -> Training:
        pieces = self.pieces.derive(lambda own: (_with_values(own, derive(own.chunk.values)), None))
        other, rows = copy(self), pieces[0].rows(self.sizes, self.design.rows.work, self.centre)
        vars(other).update(pieces=pieces[0], design=self.design.with_rows(rows))
        return other

    def _derived(self, change: Callable[..., EncodedPartition], *beside: Any) -> Rows:
        pieces = self.pieces.derive(lambda *given: (change(*given), None), *beside)[0]
        return pieces.rows(self.sizes, self.design.rows.work, self.centre)

    def __reduce__(self) -> tuple[Any, tuple[Any, ...]]:
        """A pickled copy is an ordinary `Training` in memory."""
        for name in self.frame.table.loaded:
            self.frame.compact(name)
        chunk = Chunk.stack(list(self.pieces.map(attrgetter("chunk"))))
        design = self.design.with_rows(MemoryRows(replace(chunk, centre=self.centre)))
        return Training, (design, self.frame, self.rows, self.chosen, self.omitted, self.exclude)


def _labels(
    encoded: EncodedPartition, part: Partition
) -> tuple[pd.Index, Array | None, Array | None]:
    return part.index, encoded.rows, encoded.chosen


def _local_groups(names: Sequence[str], encoded: EncodedPartition, part: Partition) -> Factor:
    return combinations([group_labels(part.frame(), encoded.rows, name) for name in names])


def _with_groups(
    names: Sequence[str], encoded: EncodedPartition, part: Partition, lookup: Array
) -> EncodedPartition:
    return _with_values(encoded, {"group": lookup[_local_groups(names, encoded, part).codes]})


def _with_values(encoded: EncodedPartition, values: dict[str, Array]) -> EncodedPartition:
    return encoded._replace(chunk=replace(encoded.chunk, values=encoded.chunk.values | values))
