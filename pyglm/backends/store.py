"""Objects full of arrays, kept in memory up to a budget and in a temporary file past it."""

import mmap
import pickle
import tempfile
import threading
import weakref
from typing import Any, NamedTuple

import numpy as np

from pyglm.arrays import Array
from pyglm.errors import GLMError

_ALIGNMENT = 64


class Budget:
    """A limit on bytes in memory. An array counts against it until it is freed."""

    def __init__(self, size: float) -> None:
        self._size = size
        self._counted: dict[int, int] = {}
        self._lock = threading.Lock()

    def admit(self, data: Array) -> bool:
        """Whether there is room for these bytes, which are then counted."""
        with self._lock:
            if sum(list(self._counted.values())) + len(data) > self._size:
                return False
            self._counted[id(data)] = len(data)
        weakref.finalize(data, self._counted.pop, id(data), None)
        return True


class Spill:
    """A temporary file without a name, which the system removes however the process ends."""

    def __init__(self) -> None:
        self._file: Any = None
        self._size = 0

    def write(self, data: Array) -> "Span":
        start = self._size + -self._size % _ALIGNMENT
        try:
            self._write(start, memoryview(data))
        except OSError as error:
            raise GLMError(
                f"The rows could not be written to a temporary file in "
                f"{tempfile.tempdir or 'the temporary folder'}: {error.strerror}. Free some "
                "space, set TMPDIR to another disk, or raise Control(memory=)."
            ) from error
        self._size = start + len(data)
        return Span(self, start, start + len(data))

    def _write(self, start: int, data: memoryview) -> None:
        if self._file is None:
            self._file = tempfile.TemporaryFile(buffering=0, prefix="pyglm")  # noqa: SIM115
            weakref.finalize(self, self._file.close)
        self._file.seek(start)
        while len(data):
            data = data[self._file.write(data) :]

    def mapped(self, spans: list["Span"]) -> dict["Span", Array]:
        """Views that read the file only as they are touched, and leave memory when dropped."""
        start, stop = min(span.start for span in spans), max(span.stop for span in spans)
        start -= start % mmap.ALLOCATIONGRANULARITY
        pages = mmap.mmap(self._file.fileno(), stop - start, access=mmap.ACCESS_COPY, offset=start)
        data = np.frombuffer(pages, np.uint8)
        views = {span: data[span.start - start : span.stop - start] for span in spans}
        # Small arrays, such as a layout, outlive their chunk, and would keep all its pages.
        return {span: v.copy() if len(v) < mmap.PAGESIZE else v for span, v in views.items()}


class Spills(threading.local):
    """A file for each thread, since the system lets only one at a time write to a file."""

    def __init__(self) -> None:
        self.own = Spill()


class Span(NamedTuple):
    spill: Spill
    start: int
    stop: int


Known = dict[tuple[int, int], "Array | Span"]  # what is stored already, by its address and size


class Stored:
    """One object, never to be edited. Arrays that are `known` are not stored a second time."""

    def __init__(self, item: Any, budget: Budget, spill: Spill, known: Known) -> None:
        self._places: list[Array | Span] = []
        for data in pickled(item):
            place = known.get(_address(data)) if len(data) else data.copy()
            if place is None:
                place = data if budget.admit(data) else spill.write(data)
            self._places.append(place)

    def load(self, known: Known) -> Any:
        """The object, whose arrays are added to the `known` ones."""
        spans = [place for place in self._places if isinstance(place, Span)]
        views: dict[Span, Array] = {}
        for spill in {span.spill for span in spans}:
            views |= spill.mapped([span for span in spans if span.spill is spill])
        header, *arrays = (views[p] if isinstance(p, Span) else p for p in self._places)
        known.update(zip(map(_address, arrays), self._places[1:], strict=True))
        return pickle.loads(header, buffers=arrays)

    @property
    def in_memory(self) -> bool:
        return not any(isinstance(place, Span) for place in self._places)


def pickled(item: Any) -> list[Array]:
    """The bytes of an object without its arrays, then those of each array, not copied."""
    buffers: list[pickle.PickleBuffer] = []
    header = pickle.dumps(item, protocol=5, buffer_callback=buffers.append)
    return [
        np.frombuffer(data, np.uint8) for data in (memoryview(header), *(b.raw() for b in buffers))
    ]


def _address(data: Array) -> tuple[int, int]:
    return data.ctypes.data, len(data)
