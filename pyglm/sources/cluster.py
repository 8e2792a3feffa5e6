"""Parts that stay on Dask's workers: functions go out to them, and sums come back."""

import pickle
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from copy import deepcopy
from dataclasses import replace
from functools import partial, reduce
from typing import Any, TypeVar
from zlib import crc32

import dask
import numpy as np

from pyglm.arrays import Array
from pyglm.design.block import Block
from pyglm.design.chunk import Chunk
from pyglm.design.rows import Rows, add
from pyglm.errors import GLMError
from pyglm.sources.allocator import reused_scratch
from pyglm.sources.chunked import MemoryRows, spread_positions
from pyglm.sources.parts import Parts, Piece
from pyglm.sources.progress import Progress
from pyglm.sources.store import pickled

T = TypeVar("T")

_FAN_IN = 16  # results that one task adds up
_AT_ONCE = 256  # parts whose results `map` holds at a time


class _Held:
    """A task's result. Dask looks inside tuples, and by its size decides whether to move one."""

    def __init__(self, item: Any, note: Any, mark: int | None) -> None:
        self.item, self.note = item, note
        shell, *views = pickled(item)
        self.size = len(shell) + sum(map(len, views))
        # Of the rows as first read: a part that is lost with its worker is read again.
        self.mark = hash(tuple(map(_digest, views))) if mark is None else mark

    def __sizeof__(self) -> int:
        return self.size

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "item": pickled(self.item)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        # What comes off the network is not aligned, as compiled code needs it to be.
        shell, *arrays = (data.copy() for data in state["item"])
        vars(self).update(state, item=pickle.loads(shell, buffers=arrays))


class DaskParts(Parts):
    """Each item is a delayed result, and the mark that it must bear."""

    def __init__(self, frame: Any, progress: Progress) -> None:
        # Tuning merges Parquet partitions by the share of columns read, so a later read of
        # another column would be cut differently.
        with dask.config.set({"optimization.tune.active": False}):
            self.items, self.progress = [(part, None) for part in frame.to_delayed()], progress

    def tasks(self, function: Callable[..., Any], *beside: Any, call: Any = None) -> list[Any]:
        tasks = []
        for i, (part, mark) in enumerate(self.items):
            others = [
                s.items[i][0] if isinstance(s, Parts) else dask.delayed(s[i], traverse=False)
                for s in beside
            ]
            tasks.append(_task(partial(call or _call, function, mark), part, *others))
        return tasks

    def map(self, function: Callable[..., Any], *beside: Any) -> Iterator[Any]:
        tasks = self.tasks(function, *beside)
        batches = (_compute(tasks[i : i + _AT_ONCE]) for i in range(0, len(tasks), _AT_ONCE))
        return self.progress.track((result for batch in batches for result in batch), len(tasks))

    def reduce(self, function: Callable[[Any], T], combine: Callable[[T, T], T]) -> T:
        """A tree whose shape depends on the number of parts alone, so that every run adds alike."""
        tasks = self.tasks(function)
        while len(tasks) > _FAN_IN:
            runs = (tasks[i : i + _FAN_IN] for i in range(0, len(tasks), _FAN_IN))
            tasks = [_task(partial(_combined, combine), *run) for run in runs]
        return _combined(combine, *self.progress.track(_compute(tasks), len(tasks)))

    def derive(self, function: Callable[..., Any], *beside: Any) -> tuple[Parts, list[Any]]:
        held = dask.persist(*self.tasks(function, *beside, call=_hold), optimize_graph=False)
        marks, notes = zip(*_compute([_task(_label, part) for part in held]), strict=True)
        return self.holding(list(zip(held, marks, strict=True))), list(notes)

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


def _digest(data: Array) -> tuple[int, int]:
    """Quicker than a checksum of it all: the sum notices any value, and the start their order."""
    return int(data[: len(data) // 8 * 8].view(np.uint64).sum()), crc32(data[:4096])


def _rows(piece: Piece, centre: Array) -> Rows:
    return MemoryRows(replace(piece.chunk, centre=centre), threads=1)  # the threads are Dask's


def _sample(share: float, piece: Piece) -> tuple[Piece, int]:
    chunk = Chunk.stack([piece.chunk.take(spread_positions(piece.chunk.n, share))])
    return Piece(chunk), chunk.n


def _task(function: Callable[..., Any], *arguments: Any) -> Any:
    return dask.delayed(function, pure=False)(*arguments)


def _call(function: Callable[..., T], mark: int | None, *arguments: Any) -> T:
    if mark is not None and arguments[0].mark != mark:
        raise GLMError(
            "A partition was lost with its worker, and came out differently when it was computed "
            "again. Keep the frame's source unchanged, or save it as Parquet, and fit again."
        )
    with reused_scratch():
        return function(*(a.item if isinstance(a, _Held) else a for a in arguments))


def _hold(function: Callable[..., Any], mark: int | None, *arguments: Any) -> _Held:
    item, note = _call(function, mark, *arguments)
    return _Held(item, note, mark)


def _label(held: _Held) -> tuple[int, Any]:
    return held.mark, held.note


def _combined(combine: Callable[[T, T], T], first: T, *others: T) -> T:
    return reduce(combine, others, deepcopy(first))  # a task that is run again needs its input


def _compute(tasks: list[Any]) -> Any:
    try:
        return dask.compute(*tasks, optimize_graph=False)
    except CancelledError as error:
        raise GLMError(
            "Dask no longer holds the rows of this fit: its client was closed or restarted, or "
            "scattered data was lost with a worker. Fit again."
        ) from error
