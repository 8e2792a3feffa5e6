"""A progress bar for passes over rows, once they have gone on for a while."""

import sys
from collections.abc import Callable, Iterable, Iterator
from importlib.util import find_spec
from time import monotonic
from typing import Any, TypeVar

from pyglm.errors import not_installed

T = TypeVar("T")

_DELAY = 2.0  # seconds


class Progress:
    def __init__(self, wanted: bool | None) -> None:
        if wanted and not find_spec("tqdm"):
            raise not_installed("progress=True", "tqdm", "files")
        self.wanted = wanted
        self._began = self._ended = monotonic()  # of this series of passes, and of the last of them
        self._passes = 0

    def track(
        self,
        items: Iterable[T],
        total: int | None = None,
        title: str | None = None,
        rows: Callable[[T], int] | None = None,
        unit: str = "chunks",
    ) -> Iterator[T]:
        """The items, counted one by one or by their `rows`."""
        if monotonic() - self._ended > _DELAY:
            self._began, self._passes = monotonic(), 0
        self._passes += title is None
        bar, done = None, 0
        try:
            for item in items:
                step = rows(item) if rows else 1
                if bar is None and self._due():
                    bar = self._bar(title, done, total, "rows" if rows else unit)
                if bar is not None:
                    bar.update(step)
                done += step
                yield item
        finally:
            self._ended = monotonic()
            if bar is not None:
                bar.close()

    def _due(self) -> bool:
        if self.wanted is not None:
            return self.wanted
        if monotonic() - self._began < _DELAY or sys.stderr is None:
            return False
        return ("ipykernel" in sys.modules or sys.stderr.isatty()) and bool(find_spec("tqdm"))

    def _bar(self, title: str | None, done: int, total: int | None, unit: str) -> Any:
        from tqdm import tqdm  # type: ignore[import-untyped,unused-ignore]

        title, scaled = title or f"Pass {self._passes}", unit == "rows"
        return tqdm(
            desc=title, initial=done, total=total, unit=f" {unit}", unit_scale=scaled, leave=False
        )
