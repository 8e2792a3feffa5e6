"""Ordered work on a thread pool, with BLAS held to one thread meanwhile."""

import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ContextDecorator
from functools import cache
from typing import Any, TypeVar

import numpy as np

S = TypeVar("S")
T = TypeVar("T")

TINY_VALUES = 8_000  # BLAS starts no threads of its own for these
_worker = threading.local()


def cores() -> int:
    """The cores that this process may use."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def ordered_map(
    function: Callable[[S], T], items: Iterable[S], threads: int | None = None
) -> Iterator[T]:
    """Like `map`, on threads. Few tasks wait at a time, so memory is bounded and Ctrl-C prompt."""
    threads = threads or cores()
    if threads == 1 or getattr(_worker, "busy", False):  # a worker must not wait on its own pool
        yield from map(function, items)
        return
    pool = _pool(threads)
    waiting: deque[Future[T]] = deque()
    try:
        for item in items:
            waiting.append(pool.submit(function, item))
            if len(waiting) > 2 * threads:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
    finally:
        for future in waiting:
            future.cancel()


@cache
def _pool(threads: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(threads, "pyglm", initializer=setattr, initargs=(_worker, "busy", 1))


@cache
def keep_scratch_memory() -> None:
    """Stop glibc from returning each block's temporaries to the system and faulting them in again.

    Freeing one large, untouched array raises its threshold for doing so (see mallopt(3)).
    """
    np.empty(30 * 2**20, np.uint8)


class _SerialBlas(ContextDecorator):
    """Counts the fits under way, so that the last to end restores BLAS's threads."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.holders = 0
        self.threads: dict[
            str, tuple[Any, int]
        ] = {}  # each library that is held, and its own count

    def __enter__(self) -> None:
        with self.lock:
            self.holders += 1
            for library in _libraries("scipy.linalg" in sys.modules):  # SciPy brings a second BLAS
                if library.filepath not in self.threads:
                    self.threads[library.filepath] = library, library.get_num_threads()
                    library.set_num_threads(1)

    def __exit__(self, *_: object) -> None:
        with self.lock:
            self.holders = max(self.holders - 1, 0)
            while self.threads and not self.holders:
                library, count = self.threads.popitem()[1]
                library.set_num_threads(count)

    def forget_other_threads(self) -> None:
        self.lock, self.holders = threading.Lock(), 0
        self.__exit__()


@cache
def _libraries(with_scipy: bool) -> list[Any]:
    from threadpoolctl import ThreadpoolController

    return list(ThreadpoolController().select(user_api="blas").lib_controllers)


_blas = _SerialBlas()


def serial_blas() -> _SerialBlas:
    """Hold BLAS to one thread: ours are the parallel ones, and its own would change digits."""
    return _blas


def _after_fork() -> None:
    _pool.cache_clear()  # the child inherits the pools but not their threads
    _blas.forget_other_threads()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
