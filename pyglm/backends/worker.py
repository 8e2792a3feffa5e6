"""What runs on Dask's workers: a function on several parts, whose results stay or go back."""

import pickle
import sys
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from typing import Any, NamedTuple
from zlib import crc32

import numpy as np

from pyglm.arrays import Array
from pyglm.backends.allocator import reused_scratch
from pyglm.backends.store import pickled
from pyglm.errors import GLMError


class Place(NamedTuple):
    """Where an object is among the inputs of a task."""

    input: int
    position: int | None  # in a `Held`; None for a partition itself
    mark: int | None


class Label(NamedTuple):
    """What the client learns of an object that stays."""

    note: Any
    size: int  # bytes
    mark: int  # of the rows as first read: a part that is lost with its worker is read again


class Held:
    """A task's results. Dask looks inside lists, and by its size decides whether to move one."""

    def __init__(self, items: list[Any], labels: list[Label]) -> None:
        self.items, self.labels, self.worker = items, labels, here()

    def __sizeof__(self) -> int:
        return sum(label.size for label in self.labels)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "items": pickled(self.items)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        # What comes off the network is not aligned, as compiled code needs it to be.
        shell, *arrays = (data.copy() for data in state["items"])
        vars(self).update(state, items=pickle.loads(shell, buffers=arrays))


def call(function: Callable[..., Any], calls: Sequence[Sequence[Any]], *inputs: Any) -> list[Any]:
    """The function's result for each list of arguments, where a `Place` stands for its object."""
    with reused_scratch() if _has_own_process() else nullcontext():
        return [function(*(_found(a, inputs) for a in arguments)) for arguments in calls]


def hold(function: Callable[..., Any], calls: Sequence[Sequence[Any]], *inputs: Any) -> Held:
    """Like `call`, for a function that gives an object and a note on it."""
    held = Held([], [])
    for (item, note), (first, *_) in zip(call(function, calls, *inputs), calls, strict=True):
        shell, *views = pickled(item)
        mark = hash(tuple(map(_digest, views))) if first.mark is None else first.mark
        held.items.append(item)
        held.labels.append(Label(note, len(shell) + sum(map(len, views)), mark))
    return held


def report(held: Held) -> tuple[list[Label], str | None, int]:
    """The labels, with the worker that made them and how many threads it has."""
    return held.labels, *held.worker


def _found(argument: Any, inputs: Sequence[Any]) -> Any:
    if not isinstance(argument, Place):
        return argument
    held, position = inputs[argument.input], argument.position
    if position is None:
        return held
    if held.labels[position].mark != argument.mark:
        raise GLMError(
            "A partition was lost with its worker, and came out differently when it was computed "
            "again. Keep the frame's source unchanged, or save it as Parquet, and fit again."
        )
    return held.items[position]


def _digest(data: Array) -> tuple[int, int]:
    """Quicker than a checksum of it all: the sum notices any value, and the start their order."""
    return int(data[: len(data) // 8 * 8].view(np.uint64).sum()), crc32(data[:4096])


def here() -> tuple[str | None, int]:
    """The address of the worker that this runs on, if any, and its number of threads."""
    try:
        worker = sys.modules["distributed"].get_worker()
        return worker.address, worker.state.nthreads
    except (KeyError, ValueError):  # the task runs on the caller's own threads
        return None, 1


def _has_own_process() -> bool:
    """Whether this is a worker that Dask started, and not a thread of the caller's."""
    return here()[0] is not None and sys.modules["distributed"].get_worker().nanny is not None
