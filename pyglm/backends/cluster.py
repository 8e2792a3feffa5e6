"""Partitions that stay on Dask's workers: functions are sent to them, and sums returned."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from copy import deepcopy
from dataclasses import replace
from functools import partial, reduce
from itertools import chain
from typing import Any, NamedTuple, TypeVar

import dask
from dask.base import get_scheduler
from dask.delayed import Delayed
from dask.sizeof import sizeof

from pyglm.arrays import Array
from pyglm.backends import worker
from pyglm.backends.chunked import MemoryRows, spread_positions
from pyglm.backends.partitions import EncodedPartition, Partitions
from pyglm.backends.progress import Progress
from pyglm.design.block import Block
from pyglm.design.chunk import Chunk
from pyglm.design.rows import Rows, add
from pyglm.errors import GLMError

T = TypeVar("T")
Group = list[int]  # the positions of the partitions that share a task

_FAN_IN = 32  # results that one task adds up
_MAP_BATCH = 256  # partitions whose results `map` holds at a time
_RETAINED_BYTES = 2**23  # bytes of results that may stay on the workers
_TASK_BYTES = 2**28  # bytes that a task may need in memory, unless one partition is larger
_ROWS_LOST = (
    "Dask no longer holds the rows of this fit: its client was closed or restarted, or scattered "
    "data was lost with a worker. Fit again."
)


class _Handle(NamedTuple):
    result: Delayed  # a partition, or a `Persisted`
    position: int | None = None
    checksum: int | None = None
    size: int = 0
    thread: Any = None  # a thread of the worker that holds it


class DaskPartitions(Partitions):
    def __init__(self, frame: Any, progress: Progress) -> None:
        # Tuning merges Parquet partitions by the share of columns read, so a later read of
        # another column would be cut differently.
        with dask.config.set({"optimization.tune.active": False}):
            self.items, self.progress = list(map(_Handle, frame.to_delayed())), progress
        self.compute = _Runner()

    def _groups(self, batch: range) -> list[Group]:
        """A task costs the scheduler milliseconds, so partitions on one thread share a task."""
        groups: dict[Any, Group] = {}
        sizes = Counter[Any]()
        for i in batch:
            handle = self.items[i]
            thread = handle.thread or i
            sizes[thread] += handle.size
            groups.setdefault((thread, sizes[thread] // _TASK_BYTES), []).append(i)
        return list(groups.values())

    def _tasks(
        self,
        how: Callable[..., object],
        function: Callable[..., Any],
        groups: list[Group],
        *others: Any,
    ) -> list[Any]:
        if getattr(self.compute.client, "status", None) == "closed":
            raise GLMError(_ROWS_LOST)
        tasks = []
        for group in groups:
            inputs: dict[Any, Any] = {}
            calls = [[_argument(side, i, inputs) for side in (self, *others)] for i in group]
            tasks.append(_task(partial(how, function, calls), *inputs.values()))
        return tasks

    def map(self, function: Callable[..., Any], *others: Any) -> Iterator[Any]:
        def results() -> Iterator[Any]:
            for groups in map(self._groups, _batches(range(len(self)), _MAP_BATCH)):
                tasks = self._tasks(worker.call, function, groups, *others)
                yield from _in_order(groups, self.compute(tasks))

        return self.progress.track(results(), len(self))

    def reduce(self, function: Callable[[Any], T], combine: Callable[[T, T], T]) -> T:
        """A tree reduction. Its shape, and so its rounding, depends only on `len(self)`."""
        batches = map(self._groups, _batches(range(len(self)), _FAN_IN))
        level = [(groups, self._tasks(worker.call, function, groups)) for groups in batches]
        while len(level) > 1:
            sums = [_task(partial(_combined, combine, groups), *tasks) for groups, tasks in level]
            level = [([[i] for i in range(len(batch))], batch) for batch in _batches(sums, _FAN_IN)]
        ((groups, tasks),) = level
        return _combined(combine, groups, *self.progress.track(self.compute(tasks), len(tasks)))[0]

    def derive(self, function: Callable[..., Any], *others: Any) -> tuple[Partitions, list[Any]]:
        groups = [b for batch in _batches(range(len(self)), _FAN_IN) for b in self._groups(batch)]
        tasks = self._tasks(worker.persist, function, groups, *others)
        persisted = dask.persist(*tasks, optimize_graph=False)
        reports = self.compute([_task(worker.report, result) for result in persisted])
        handles, turns = [], Counter[Any]()
        for result, (receipts, address, threads) in zip(persisted, reports, strict=True):
            turns[address] += 1
            thread = address and (address, turns[address] % threads)
            handles.append(
                [_Handle(result, j, x.checksum, x.size, thread) for j, x in enumerate(receipts)]
            )
        receipts = _in_order(groups, [report[0] for report in reports])
        return self.holding(_in_order(groups, handles)), [receipt.note for receipt in receipts]

    def rows(self, sizes: Sequence[int], work: int, centre: Array) -> Rows:
        return DaskRows(self.only(i for i, n in enumerate(sizes) if n), sum(sizes), work, centre)


class DaskRows(Rows):
    def __init__(self, partitions: DaskPartitions, n: int, work: int, centre: Array) -> None:
        self.partitions, self.n, self.work, self.centre = partitions, n, work, centre

    def map(self, function: Callable[[Block], T]) -> Iterator[T]:
        centre = self.centre
        for results in self.partitions.map(
            lambda partition: list(_rows(partition, centre).map(function))
        ):
            yield from results

    def reduce(self, function: Callable[[Block], T], combine: Callable[[T, T], T] = add) -> T:
        centre = self.centre
        return self.partitions.reduce(lambda p: _rows(p, centre).reduce(function, combine), combine)

    def sample(self, size: int) -> Rows:
        partitions, sizes = self.partitions.derive(partial(_sample, size / self.n))
        return partitions.rows(sizes, self.work, self.centre)


def _rows(partition: EncodedPartition, centre: Array) -> Rows:
    return MemoryRows(replace(partition.chunk, centre=centre), threads=1)  # the threads are Dask's


def _sample(share: float, partition: EncodedPartition) -> tuple[EncodedPartition, int]:
    chunk = Chunk.stack([partition.chunk.take(spread_positions(partition.chunk.n, share))])
    return EncodedPartition(chunk), chunk.n


def _task(function: Callable[..., Any], *arguments: Any) -> Delayed:
    return dask.delayed(function, pure=False)(*arguments)


def _argument(side: Any, i: int, inputs: dict[Any, Any]) -> Any:
    """The value of a list; or the place of a part among the `inputs`, which gain its result."""
    if not isinstance(side, Partitions):
        return side[i]
    result, position, checksum, *_ = side.items[i]
    inputs[result.key] = result
    return worker.InputPosition(list(inputs).index(result.key), position, checksum)


def _batches(items: Any, size: int) -> list[Any]:
    return [items[i : i + size] for i in range(0, len(items), size)]


def _in_order(groups: list[Group], results: Sequence[list[T]]) -> list[T]:
    found = dict(zip(chain(*groups), chain(*results), strict=True))
    return [found[i] for i in sorted(found)]


def _combined(combine: Callable[[T, T], T], groups: list[Group], *results: list[T]) -> list[T]:
    first, *others = _in_order(groups, results)
    return [reduce(combine, others, deepcopy(first))]  # a task that is rerun needs its input


class _Runner:
    """Computes tasks, and releases their small results in batches.

    A client sends at most one message in 10 ms, so a release after each pass delays the next.
    """

    def __init__(self) -> None:
        self.client: Any = getattr(get_scheduler(), "__self__", None)
        self.futures: list[Any] = []
        self.size = 0

    def __call__(self, tasks: list[Any]) -> Any:
        client = self.client
        try:
            if not hasattr(client, "gather") or worker.current_worker()[0]:  # a task must not block
                return dask.compute(*tasks, optimize_graph=False)
            futures = client.compute(tasks, optimize_graph=False)
            results = client.gather(futures)
        except CancelledError as error:
            raise GLMError(_ROWS_LOST) from error
        self.futures += futures
        self.size += sizeof(results)
        if self.size > _RETAINED_BYTES or len(self.futures) > _MAP_BATCH:
            self.futures, self.size = [], 0
        return results
