"""Parts that stay on Dask's workers: functions go out to them, and sums come back."""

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
Bundle = list[int]  # the positions of the parts that share a task

_FAN_IN = 32  # results that one task adds up
_AT_ONCE = 256  # parts whose results `map` holds at a time
_LINGERING = 2**23  # bytes of results that may stay on the workers
_BUNDLED = 2**28  # bytes that a task may need in memory, unless one part is larger
_GONE = (
    "Dask no longer holds the rows of this fit: its client was closed or restarted, or scattered "
    "data was lost with a worker. Fit again."
)


class _Handle(NamedTuple):
    result: Any  # delayed: a partition, or a `Held`
    position: int | None = None
    mark: int | None = None
    size: int = 0
    home: Any = None  # a thread of the worker that holds it


class DaskPartitions(Partitions):
    def __init__(self, frame: Any, progress: Progress) -> None:
        # Tuning merges Parquet partitions by the share of columns read, so a later read of
        # another column would be cut differently.
        with dask.config.set({"optimization.tune.active": False}):
            self.items, self.progress = list(map(_Handle, frame.to_delayed())), progress
        self.compute = _Runner()

    def _bundles(self, run: range) -> list[Bundle]:
        """A task costs the scheduler milliseconds, so parts that lie together share one."""
        bundles: dict[Any, Bundle] = {}
        sizes = Counter[Any]()
        for i in run:
            handle = self.items[i]
            home = handle.home or i
            sizes[home] += handle.size
            bundles.setdefault((home, sizes[home] // _BUNDLED), []).append(i)
        return list(bundles.values())

    def _tasks(
        self, how: Any, function: Callable[..., Any], bundles: list[Bundle], *beside: Any
    ) -> list[Any]:
        if getattr(self.compute.client, "status", None) == "closed":
            raise GLMError(_GONE)
        tasks = []
        for bundle in bundles:
            inputs: dict[Any, Any] = {}
            calls = [[_argument(side, i, inputs) for side in (self, *beside)] for i in bundle]
            tasks.append(_task(partial(how, function, calls), *inputs.values()))
        return tasks

    def map(self, function: Callable[..., Any], *beside: Any) -> Iterator[Any]:
        def results() -> Iterator[Any]:
            for bundles in map(self._bundles, _runs(range(len(self)), _AT_ONCE)):
                tasks = self._tasks(worker.call, function, bundles, *beside)
                yield from _in_order(bundles, self.compute(tasks))

        return self.progress.track(results(), len(self))

    def reduce(self, function: Callable[[Any], T], combine: Callable[[T, T], T]) -> T:
        """A tree whose shape depends on the number of parts alone, so that every run adds alike."""
        runs = map(self._bundles, _runs(range(len(self)), _FAN_IN))
        level = [(bundles, self._tasks(worker.call, function, bundles)) for bundles in runs]
        while len(level) > 1:
            sums = [_task(partial(_combined, combine, bundles), *tasks) for bundles, tasks in level]
            level = [([[i] for i in range(len(run))], run) for run in _runs(sums, _FAN_IN)]
        ((bundles, tasks),) = level
        return _combined(combine, bundles, *self.progress.track(self.compute(tasks), len(tasks)))[0]

    def derive(self, function: Callable[..., Any], *beside: Any) -> tuple[Partitions, list[Any]]:
        bundles = [b for run in _runs(range(len(self)), _FAN_IN) for b in self._bundles(run)]
        tasks = self._tasks(worker.hold, function, bundles, *beside)
        held = dask.persist(*tasks, optimize_graph=False)
        reports = self.compute([_task(worker.report, result) for result in held])
        handles, turns = [], Counter[Any]()
        for result, (labels, address, threads) in zip(held, reports, strict=True):
            turns[address] += 1
            home = address and (address, turns[address] % threads)
            handles.append([_Handle(result, j, x.mark, x.size, home) for j, x in enumerate(labels)])
        labels = _in_order(bundles, [report[0] for report in reports])
        return self.holding(_in_order(bundles, handles)), [label.note for label in labels]

    def rows(self, sizes: Sequence[int], work: int, centre: Array) -> Rows:
        return DaskRows(self.only(i for i, n in enumerate(sizes) if n), sum(sizes), work, centre)


class DaskRows(Rows):
    def __init__(self, pieces: Any, n: int, work: int, centre: Array) -> None:
        self.pieces, self.n, self.work, self.centre = pieces, n, work, centre

    def map(self, function: Callable[[Block], T]) -> Iterator[T]:
        centre = self.centre
        for results in self.pieces.map(lambda piece: list(_rows(piece, centre).map(function))):
            yield from results

    def reduce(self, function: Callable[[Block], T], combine: Callable[[T, T], T] = add) -> T:
        centre = self.centre
        return self.pieces.reduce(lambda p: _rows(p, centre).reduce(function, combine), combine)

    def sample(self, size: int) -> Rows:
        pieces, sizes = self.pieces.derive(partial(_sample, size / self.n))
        return pieces.rows(sizes, self.work, self.centre)


def _rows(piece: EncodedPartition, centre: Array) -> Rows:
    return MemoryRows(replace(piece.chunk, centre=centre), threads=1)  # the threads are Dask's


def _sample(share: float, piece: EncodedPartition) -> tuple[EncodedPartition, int]:
    chunk = Chunk.stack([piece.chunk.take(spread_positions(piece.chunk.n, share))])
    return EncodedPartition(chunk), chunk.n


def _task(function: Callable[..., Any], *arguments: Any) -> Any:
    return dask.delayed(function, pure=False)(*arguments)


def _argument(side: Any, i: int, inputs: dict[Any, Any]) -> Any:
    """The value of a list; or the place of a part among the `inputs`, which gain its result."""
    if not isinstance(side, Partitions):
        return side[i]
    result, position, mark, *_ = side.items[i]
    inputs[result.key] = result
    return worker.Place(list(inputs).index(result.key), position, mark)


def _runs(items: Any, size: int) -> list[Any]:
    return [items[i : i + size] for i in range(0, len(items), size)]


def _in_order(bundles: list[Bundle], results: Sequence[list[T]]) -> list[T]:
    found = dict(zip(chain(*bundles), chain(*results), strict=True))
    return [found[i] for i in sorted(found)]


def _combined(combine: Callable[[T, T], T], bundles: list[Bundle], *results: list[T]) -> list[T]:
    first, *others = _in_order(bundles, results)
    return [reduce(combine, others, deepcopy(first))]  # a task that is run again needs its input


class _Runner:
    """Computes tasks, and is slow to let go of small results.

    A client sends at most one message in 10 ms, so a release after each pass delays the next.
    """

    def __init__(self) -> None:
        self.client: Any = getattr(get_scheduler(), "__self__", None)
        self.futures: list[Any] = []
        self.size = 0

    def __call__(self, tasks: list[Any]) -> Any:
        client = self.client
        try:
            if not hasattr(client, "gather") or worker.here()[0]:  # a task must not block
                return dask.compute(*tasks, optimize_graph=False)
            futures = client.compute(tasks, optimize_graph=False)
            results = client.gather(futures)
        except CancelledError as error:
            raise GLMError(_GONE) from error
        self.futures += futures
        self.size += sizeof(results)
        if self.size > _LINGERING or len(self.futures) > _AT_ONCE:
            self.futures, self.size = [], 0
        return results
