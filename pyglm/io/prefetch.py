"""Reading ahead, so that parsing, converting and storing overlap."""

from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

T = TypeVar("T")

_END: Any = object()


def prefetched(items: Iterator[T]) -> Generator[T, None, None]:
    """The items, with the next one being made on another thread while this one is used."""
    with ThreadPoolExecutor(1, "pyglm-reader") as thread:
        coming = thread.submit(next, items, _END)
        while (item := coming.result()) is not _END:
            coming = thread.submit(next, items, _END)
            yield item
