"""The tasks that run on Dask's workers. Each applies a function to several partitions."""

import ctypes
import os
import pickle
import platform
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple
from zlib import crc32

import numpy as np

from pyglm.arrays import Array
from pyglm.backends.store import pickled
from pyglm.errors import GLMError

_TRIM, _MMAP = -1, -3
_DEFAULT = 128 * 1024
_lock, _running = threading.Lock(), set[int]()


class InputPosition(NamedTuple):
    """Where an object is among the inputs of a task."""

    input: int
    position: int | None  # in a `Persisted`; None for a partition itself
    checksum: int | None


class Receipt(NamedTuple):
    """What the client is told about an object that stays on a worker."""

    note: Any
    size: int  # bytes
    checksum: int  # of the rows as first read, to compare when a lost partition is recomputed


class Persisted:
    """A task's results. Not a list, which Dask would look inside; its size guides the scheduler."""

    def __init__(self, items: list[Any], receipts: list[Receipt]) -> None:
        self.items, self.receipts, self.worker = items, receipts, current_worker()

    def __sizeof__(self) -> int:
        return sum(receipt.size for receipt in self.receipts)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "items": pickled(self.items)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        # What comes off the network is not aligned, as compiled code needs it to be.
        header, *arrays = (data.copy() for data in state["items"])
        vars(self).update(state, items=pickle.loads(header, buffers=arrays))


def call(function: Callable[..., Any], calls: Sequence[Sequence[Any]], *inputs: Any) -> list[Any]:
    """The function's result for each list of arguments, with each `Reference` resolved."""
    with _reused_scratch():
        return [function(*(_found(a, inputs) for a in arguments)) for arguments in calls]


def persist(
    function: Callable[..., Any], calls: Sequence[Sequence[Any]], *inputs: Any
) -> Persisted:
    """Like `call`, for a function that gives an object and a note on it."""
    persisted = Persisted([], [])
    for (item, note), (first, *_) in zip(call(function, calls, *inputs), calls, strict=True):
        header, *views = pickled(item)
        checksum = hash(tuple(map(_digest, views))) if first.checksum is None else first.checksum
        persisted.items.append(item)
        persisted.receipts.append(Receipt(note, len(header) + sum(map(len, views)), checksum))
    return persisted


def report(persisted: Persisted) -> tuple[list[Receipt], str | None, int]:
    """The receipts, with the worker that made them and how many threads it has."""
    return persisted.receipts, *persisted.worker


def _found(argument: Any, inputs: Sequence[Any]) -> Any:
    if not isinstance(argument, InputPosition):
        return argument
    persisted, position = inputs[argument.input], argument.position
    if position is None:
        return persisted
    if persisted.receipts[position].checksum != argument.checksum:
        raise GLMError(
            "A partition was lost with its worker, and came out differently when it was computed "
            "again. Keep the frame's source unchanged, or save it as Parquet, and fit again."
        )
    return persisted.items[position]


def _digest(data: Array) -> tuple[int, int]:
    """Quicker than a checksum of it all: the sum notices any value, and the start their order."""
    return int(data[: len(data) // 8 * 8].view(np.uint64).sum()), crc32(data[:4096])


def current_worker() -> tuple[str | None, int]:
    """The address of the worker that this runs on, if any, and its number of threads."""
    try:
        worker = sys.modules["distributed"].get_worker()
        return worker.address, worker.state.nthreads
    except (KeyError, ValueError):  # the task runs on the caller's own threads
        return None, 1


def _has_own_process() -> bool:
    """Whether this is a worker that Dask started, and not a thread of the caller's."""
    return (
        current_worker()[0] is not None
        and sys.modules["distributed"].get_worker().nanny is not None
    )


@contextmanager
def _reused_scratch() -> Iterator[None]:
    """Raise glibc's trim and mmap thresholds (see mallopt(3)) while one of our tasks runs.

    Dask starts workers with MALLOC_TRIM_THRESHOLD_ set, under which every temporary array goes back
    to the system and the next is faulted in afresh. That makes a pass several times slower.
    """
    trim = os.environ.get("MALLOC_TRIM_THRESHOLD_", "")
    if not (trim.isdigit() and _has_own_process()) or platform.libc_ver()[0] != "glibc":
        yield
        return
    with _lock:
        _running.add(threading.get_ident())
        _set_thresholds(2**26, 2**25)
    try:
        yield
    finally:
        with _lock:
            _running.discard(threading.get_ident())
            if not _running:
                _set_thresholds(int(trim), int(os.environ.get("MALLOC_MMAP_THRESHOLD_", _DEFAULT)))


def _set_thresholds(trim: int, mmap: int) -> None:
    mallopt = ctypes.CDLL(None).mallopt
    mallopt(_TRIM, trim)
    mallopt(_MMAP, mmap)
