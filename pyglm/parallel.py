"""Ordered work on a thread pool, with BLAS limited to one thread meanwhile."""

import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, ContextDecorator, nullcontext
from functools import cache
from typing import TYPE_CHECKING, TypeVar

import numpy as np

if TYPE_CHECKING:
    from threadpoolctl import LibController, ThreadpoolController

S = TypeVar("S")
T = TypeVar("T")

TINY_VALUES = 8_000  # BLAS starts no threads of its own for these
_worker = threading.local()


@cache
def cores() -> int:
    """The cores that this process may use, given its affinity and any cgroup's quota."""
    from loky import cpu_count

    return int(cpu_count())


def ordered_map(
    function: Callable[[S], T], items: Iterable[S], threads: int | None = None
) -> Iterator[T]:
    """Like `map`, on threads. Few tasks wait at a time, so memory is bounded and Ctrl-C prompt.

    The caller is one of the threads. If it only waited, each result would wake it, and it would
    take the interpreter from those at work.
    """
    threads = threads or cores()
    if threads == 1 or getattr(_worker, "busy", False):  # a worker must not wait on its own pool
        yield from map(function, items)
        return
    pool = _pool(threads - 1)
    waiting: deque[tuple[Future[T], S]] = deque()

    def earliest() -> T:
        for i in range(len(waiting)):
            future, item = waiting[i]
            if future.cancel():  # no other thread has begun it
                waiting[i] = _done_here(function, item), item
            if waiting[0][0].done():
                break
        return waiting.popleft()[0].result()

    try:
        for item in items:
            waiting.append((pool.submit(function, item), item))
            if len(waiting) > 2 * threads:
                yield earliest()
        while waiting:
            yield earliest()
    finally:
        for future, _ in waiting:
            future.cancel()


def _done_here(function: Callable[[S], T], item: S) -> Future[T]:
    future: Future[T] = Future()
    try:
        _start_worker()
        future.set_result(function(item))
    except Exception as error:  # which is raised in its turn
        future.set_exception(error)
    finally:
        _worker.busy = False
        _own_limit.release()
    return future


@cache
def _pool(threads: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(threads, "pyglm", initializer=_start_worker)


def _start_worker() -> None:
    _worker.busy = True
    _own_limit.acquire()


@cache
def keep_scratch_memory() -> None:
    """Stop glibc from returning each block's temporaries to the system and faulting them in again.

    Freeing one large, untouched array raises its threshold for doing so (see mallopt(3)).
    """
    np.empty(30 * 2**20, np.uint8)


class _Limit:
    """A reference-counted limit of BLAS libraries to one thread."""

    per_thread = False

    def __init__(self) -> None:
        self.lock, self.holders = threading.Lock(), 0
        self.counts: dict[str, tuple[LibController, int]] = {}  # with the threads to restore

    def acquire(self) -> None:
        with self.lock:
            self.holders += 1
            for library in _libraries(self.per_thread, "scipy.linalg" in sys.modules):
                if library.filepath not in self.counts:
                    self.counts[library.filepath] = library, library.get_num_threads()
                    _set_threads(library, 1)

    def release(self) -> None:
        with self.lock:
            self.holders = max(self.holders - 1, 0)
            while self.counts and not self.holders:
                _set_threads(*self.counts.popitem()[1])


class _ThreadLimit(_Limit, threading.local):
    per_thread = True


_shared_limit, _own_limit = _Limit(), _ThreadLimit()


def _set_threads(library: "LibController", count: int) -> None:
    # Whichever thread sets OpenBLAS's count owns it, and others' settings are ignored, until a
    # `with` block of threadpoolctl's ends. The fit that restores it may be on another thread.
    with _no_libraries().limit():
        library.set_num_threads(count)


@cache
def _no_libraries() -> "ThreadpoolController":
    return _controller(False).select(user_api="none")


@cache
def _controller(with_scipy: bool) -> "ThreadpoolController":
    """Cached by whether SciPy is loaded, since it brings a second BLAS."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


@cache
def _libraries(per_thread: bool, with_scipy: bool) -> list["LibController"]:
    def is_per_thread(library: "LibController") -> bool:
        openmp = library.internal_api == "openblas" and library.threading_layer == "openmp"
        return library.internal_api == "mkl" or (openmp and os.name != "nt")

    found = _controller(with_scipy).select(user_api="blas").lib_controllers
    return [library for library in found if is_per_thread(library) == per_thread]


class _SerialBlas(ContextDecorator):
    def __enter__(self) -> None:
        _shared_limit.acquire()
        _own_limit.acquire()

    def __exit__(self, *_: object) -> None:
        _own_limit.release()
        _shared_limit.release()


def serial_blas() -> _SerialBlas:
    """Limit BLAS to one thread: its own would compete with ours, and change the rounding."""
    return _SerialBlas()


def serial_blas_for(rows: int, columns: int) -> AbstractContextManager[None]:
    """The same, unless this matrix and its square are tiny: finding the libraries takes 8 ms."""
    return serial_blas() if max(rows, columns) * columns > TINY_VALUES else nullcontext()


def _after_fork() -> None:
    _pool.cache_clear()  # the child inherits the pools but not their threads
    _shared_limit.lock, _shared_limit.holders = threading.Lock(), 0
    _shared_limit.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
