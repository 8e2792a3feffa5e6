"""Scratch memory on Dask's workers.

Dask starts them with MALLOC_TRIM_THRESHOLD_ set, under which glibc hands every temporary array
back to the system and faults the next one in afresh. That makes a pass several times slower, so
the thresholds (see mallopt(3)) are raised while one of our tasks runs, and then put back.
"""

import ctypes
import os
import platform
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_TRIM, _MMAP = -1, -3
_DEFAULT = 128 * 1024
_lock, _running = threading.Lock(), set[int]()


@contextmanager
def reused_scratch() -> Iterator[None]:
    trim = os.environ.get("MALLOC_TRIM_THRESHOLD_", "")
    if not trim.isdigit() or platform.libc_ver()[0] != "glibc":
        yield
        return
    with _lock:
        _running.add(threading.get_ident())
        _set(2**26, 2**25)
    try:
        yield
    finally:
        with _lock:
            _running.discard(threading.get_ident())
            if not _running:
                _set(int(trim), int(os.environ.get("MALLOC_MMAP_THRESHOLD_", _DEFAULT)))


def _set(trim: int, mmap: int) -> None:
    mallopt = ctypes.CDLL(None).mallopt
    mallopt(_TRIM, trim)
    mallopt(_MMAP, mmap)
