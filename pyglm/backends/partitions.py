"""One object for each partition of a large table, with functions mapped over them in place."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from copy import copy
from dataclasses import replace
from typing import Any, NamedTuple, Self

from pyglm.arrays import Array
from pyglm.backends.chunked import ChunkedRows
from pyglm.backends.progress import Progress
from pyglm.backends.store import Budget, Known, Spills, Stored
from pyglm.control import Control
from pyglm.design.chunk import Chunk
from pyglm.design.rows import Rows
from pyglm.parallel import cores, ordered_map

_MOST_THREADS = 4  # each holds a whole partition, and its temporaries
_WRITERS = 2  # which keep up with any reader


class EncodedPartition(NamedTuple):
    """An encoded partition. The chunk's centre is set once all partitions have been seen."""

    chunk: Chunk
    rows: Array | None = None  # the positions in the partition of the chunk's rows; None for all
    chosen: Array | None = None  # those that `subset` chose; None for all


class Partitions:
    """A function is called with each object, and the matching one from each of `others`.

    Those are further `Partitions`, or plain lists.
    """

    items: list[Any]  # handles
    progress: Progress

    def __len__(self) -> int:
        return len(self.items)

    def map(self, function: Callable[..., Any], *others: Any) -> Iterator[Any]:
        """The results, in order. They come here, so they should be small."""
        raise NotImplementedError

    def derive(self, function: Callable[..., Any], *others: Any) -> tuple["Partitions", list[Any]]:
        """Map a function that returns pairs: the firsts as new partitions, the seconds here."""
        raise NotImplementedError

    def rows(self, sizes: Sequence[int], work: int, centre: Array) -> Rows:
        """The rows of these partitions, which are `EncodedPartition`s of those sizes."""
        raise NotImplementedError

    def only(self, positions: Iterable[int]) -> Self:
        return self.holding([self.items[i] for i in positions])

    def holding(self, items: list[Any]) -> Self:
        other = copy(self)
        other.items = items
        return other

    @property
    def in_memory(self) -> bool:
        """Whether all of it is in this process's memory."""
        return False


class LocalPartitions(Partitions):
    """Partitions on this machine."""

    def __init__(self, items: Iterable[Any], control: Control, progress: Progress) -> None:
        self.budget, self.threads, self.progress = Budget(control.memory), control.threads, progress
        spills, writers = Spills(), min(self.threads or cores(), _WRITERS)
        self.items = list(
            ordered_map(lambda item: Stored(item, self.budget, spills.own, {}), items, writers)
        )

    def __iter__(self) -> Iterator[Any]:
        return (stored.load({}) for stored in self.items)

    def map(self, function: Callable[..., Any], *others: Any) -> Iterator[Any]:
        return self._run(lambda arguments, _: function(*arguments), others)

    def derive(self, function: Callable[..., Any], *others: Any) -> tuple[Partitions, list[Any]]:
        spills = Spills()

        def keep(arguments: list[Any], known: Known) -> tuple[Stored, Any]:
            item, note = function(*arguments)
            return Stored(item, self.budget, spills.own, known), note

        items, notes = zip(*self._run(keep, others), strict=True)
        return self.holding(list(items)), list(notes)

    def _run(self, work: Callable[[list[Any], Known], Any], others: Sequence[Any]) -> Iterator[Any]:
        def run(i: int) -> Any:
            known: Known = {}
            sides = (self, *others)
            return work(
                [s.items[i].load(known) if isinstance(s, Partitions) else s[i] for s in sides],
                known,
            )

        threads = min(self.threads or cores(), _MOST_THREADS)
        return self.progress.track(ordered_map(run, range(len(self)), threads), len(self))

    def rows(self, sizes: Sequence[int], work: int, centre: Array) -> Rows:
        return StoredRows(self.only(i for i, n in enumerate(sizes) if n), sum(sizes), work, centre)

    @property
    def in_memory(self) -> bool:
        return all(stored.in_memory for stored in self.items)


class StoredRows(ChunkedRows):
    def __init__(self, partitions: LocalPartitions, n: int, work: int, centre: Array) -> None:
        self.partitions, self.n, self.work, self.centre = partitions, n, work, centre
        self.threads = partitions.threads

    def chunks(self) -> Iterable[Chunk]:
        for partition in self.partitions.progress.track(self.partitions, len(self.partitions)):
            yield replace(partition.chunk, centre=self.centre)
