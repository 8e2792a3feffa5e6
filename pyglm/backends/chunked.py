"""Rows on this machine, read a chunk at a time and worked on by a pool of threads."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial, reduce
from typing import TypeVar

import numpy as np

from pyglm.arrays import Array
from pyglm.backends.progress import Progress
from pyglm.design.block import Block
from pyglm.design.chunk import Chunk
from pyglm.design.rows import Rows, add
from pyglm.parallel import TINY_VALUES, keep_scratch_memory, ordered_map, serial_blas

S = TypeVar("S")
T = TypeVar("T")
Task = Callable[[], Iterable[Block]]

_KEPT_VALUES = 2_000_000  # rows with no more values than this stay loaded between passes


class ChunkedRows(Rows):
    """The base of a source that can hand over its chunks in turn: a subclass gives `chunks`."""

    def chunks(self) -> Iterable[Chunk]:
        raise NotImplementedError

    def tasks(self) -> Iterable[Task]:
        """Groups of consecutive blocks, which do not depend on the number of threads."""
        keep_scratch_memory()
        for chunk in self.chunks():
            size = chunk.block_rows()
            span = size * min(max(chunk.n // size // 16, 1), 8)
            for start in range(0, chunk.n, span):
                yield partial(_blocks, chunk, start, min(start + span, chunk.n), size)

    def _run(self, work: Callable[[Iterable[Block]], T]) -> Iterator[T]:
        with serial_blas():
            yield from ordered_map(
                lambda task: _without_warnings(work, task()), self.tasks(), self.threads
            )

    def map(self, function: Callable[[Block], T]) -> Iterator[T]:
        for results in self._run(lambda blocks: list(map(function, blocks))):
            yield from results

    def reduce(self, function: Callable[[Block], T], combine: Callable[[T, T], T] = add) -> T:
        return reduce(combine, self._run(lambda blocks: reduce(combine, map(function, blocks))))

    def sample(self, size: int) -> Rows:
        parts = [
            Chunk.stack([chunk.take(spread_positions(chunk.n, size / self.n))])
            for chunk in self.chunks()
        ]
        return MemoryRows(Chunk.stack(parts), self.threads)


class MemoryRows(ChunkedRows):
    """One chunk in memory."""

    def __init__(self, chunk: Chunk, threads: int | None = None) -> None:
        self.chunk, self.threads = chunk, threads
        self.n, self.work = chunk.n, chunk.work
        self.progress: Progress | None = None
        self._loaded: list[Block] = []

    def __reduce__(self) -> tuple[type, tuple[Chunk, int | None]]:
        return MemoryRows, (self.chunk, self.threads)

    def chunks(self) -> Iterable[Chunk]:
        return [self.chunk]

    def tasks(self) -> Iterable[Task]:
        if self.n * self.work > _KEPT_VALUES:
            tasks = list(super().tasks())
            return self.progress.track(tasks, len(tasks)) if self.progress else tasks
        return [partial(list, [block]) for block in self._blocks()]

    def _blocks(self) -> list[Block]:
        if not self._loaded:
            keep_scratch_memory()
            self._loaded = list(_blocks(self.chunk, 0, self.n, self.chunk.block_rows()))
        return self._loaded

    def _run(self, work: Callable[[Iterable[Block]], T]) -> Iterator[T]:
        if self.n * self.work > _KEPT_VALUES or len(self._blocks()) > 1:
            return super()._run(work)
        with serial_blas():
            return iter([_without_warnings(work, self._loaded)])

    def reduce(self, function: Callable[[Block], T], combine: Callable[[T, T], T] = add) -> T:
        if self.n * self.work <= TINY_VALUES:
            return _without_warnings(function, self._blocks()[0])
        if self.n * self.work > _KEPT_VALUES or len(self._blocks()) > 1:
            return super().reduce(function, combine)
        with serial_blas():
            return _without_warnings(function, self._loaded[0])

    def sample(self, size: int) -> Rows:
        return MemoryRows(self.chunk.take(spread_positions(self.n, size / self.n)), self.threads)

    def with_values(self, **values: Array) -> Rows:
        return MemoryRows(replace(self.chunk, values=self.chunk.values | values), self.threads)

    def with_scratch(self, values: int) -> Rows:
        if self.n * (self.work + values) < 100_000:
            return self
        rows = MemoryRows(replace(self.chunk, scratch=values), self.threads)
        rows.progress = self.progress
        return rows


@np.errstate(all="ignore")  # a trial step may overflow; its deviance shows that
def _without_warnings(function: Callable[[S], T], argument: S) -> T:
    return function(argument)


def _blocks(chunk: Chunk, start: int, stop: int, size: int) -> Iterator[Block]:
    for first in range(start, max(stop, 1), size):
        yield chunk.block(first, min(first + size, stop))


def spread_positions(n: int, share: float) -> Array:
    """That share of `n` positions, in runs of eight (a cache line) at jittered even intervals."""
    count = int(n * share) // 8
    if count == 0 or 8 * count >= n:
        return np.arange(min(n, max(8 * count, 1)))
    gap = n // count
    starts = np.arange(count) * n // count + np.random.default_rng(0).integers(0, gap - 7, count)
    return (starts[:, None] + np.arange(8)).ravel()
