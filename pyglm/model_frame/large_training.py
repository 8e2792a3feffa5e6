"""The rows of a fit that was made on a table in parts."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import accumulate, pairwise
from operator import attrgetter
from typing import Any

import numpy as np

from pyglm.arrays import Array
from pyglm.backends.chunked import MemoryRows
from pyglm.backends.large import Gathered
from pyglm.backends.partitions import EncodedPartition, LocalPartitions, Partitions
from pyglm.data.partition import Partition, PartitionFrame
from pyglm.data.variables import crossed
from pyglm.design.chunk import Chunk
from pyglm.design.rows import Rows
from pyglm.model_frame.training import Training, group_labels


@dataclass(frozen=True, kw_only=True)
class LargeTraining(Training):
    """Whatever has an entry for each row, such as `rows`, is gathered only if it is asked for."""

    frame: Gathered
    pieces: Partitions
    sizes: Sequence[int]  # the rows in use of each piece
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
        runs = zip(found, sizes, np.cumsum([0, *sizes]), strict=False)
        return np.concatenate(
            [at + (np.arange(n) if rows is None else rows) for rows, n, at in runs]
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
            piece = self.pieces.only([i])
            ((index, rows, chosen),) = piece.map(_labels, parts.only([i]))
            if n:
                run = piece.rows([n], work, self.centre)
            else:
                run = MemoryRows(*piece.map(attrgetter("chunk")))
            omitted = len(index if chosen is None else chosen) - n
            frame = PartitionFrame({}, index)
            yield Training(self.design.with_rows(run), frame, rows, chosen, omitted, self.exclude)

    def grouped(self, columns: Sequence[Any]) -> tuple[Rows, int]:
        """For named columns, each part finds its own groups, and only their labels come here."""
        if not all(isinstance(column, str) for column in columns):
            return super().grouped(columns)
        parts, numbers = self.frame.table.parts(columns), dict[Any, int]()
        lookups = [
            np.array([numbers.setdefault(key, len(numbers)) for key in keys], np.uint32)
            for keys in self.pieces.map(lambda *both: _own_groups(columns, *both)[1], parts)
        ]
        return self._derived(partial(_with_groups, columns), parts, lookups), len(numbers)

    def with_values(self, **values: Array) -> Rows:
        runs = pairwise(accumulate(self.sizes, initial=0))
        return self._derived(
            _with_values, [{k: v[a:b] for k, v in values.items()} for a, b in runs]
        )

    def _derived(self, change: Callable[..., EncodedPartition], *beside: Any) -> Rows:
        pieces = self.pieces.derive(lambda *given: (change(*given), None), *beside)[0]
        return pieces.rows(self.sizes, self.design.rows.work, self.centre)

    def __reduce__(self) -> tuple[Any, tuple[Any, ...]]:
        """A copy is an ordinary fit in memory."""
        for name in self.frame.table.loaded:
            self.frame.compact(name)
        chunk = Chunk.stack(list(self.pieces.map(attrgetter("chunk"))))
        design = self.design.with_rows(MemoryRows(replace(chunk, centre=self.centre)))
        return Training, (design, self.frame, self.rows, self.chosen, self.omitted, self.exclude)


def _labels(piece: EncodedPartition, part: Partition) -> tuple[Any, Array | None, Array | None]:
    return part.index, piece.rows, piece.chosen


def _own_groups(
    names: Sequence[str], piece: EncodedPartition, part: Partition
) -> tuple[Array, list[Any]]:
    factors = [group_labels(part.frame(), piece.rows, name) for name in names]
    codes, count = crossed(factors)
    example = np.empty(count, np.intp)
    example[codes] = np.arange(len(codes))
    keys = (np.array(f.levels, object)[f.codes[example]] for f in factors)
    return codes, list(zip(*keys, strict=True))


def _with_groups(
    names: Sequence[str], piece: EncodedPartition, part: Partition, lookup: Array
) -> EncodedPartition:
    return _with_values(piece, {"group": lookup[_own_groups(names, piece, part)[0]]})


def _with_values(piece: EncodedPartition, values: dict[str, Array]) -> EncodedPartition:
    return EncodedPartition(replace(piece.chunk, values=piece.chunk.values | values))
