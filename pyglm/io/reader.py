"""What the formats share: the checks on columns, and errors that name the file."""

import lzma
import os
import re
import weakref
import zlib
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from pyglm.data.convert import library
from pyglm.data.partition import Column, compact
from pyglm.data.text import spelling_of
from pyglm.data.variables import Factor, label
from pyglm.errors import GLMError, suggestion
from pyglm.io.options import ReadOptions
from pyglm.io.prefetch import prefetched

_FAILURES = (pa.ArrowException, OSError, EOFError, UnicodeError, lzma.LZMAError, zlib.error)


class Reader:
    """A file, to be read once. A subclass gives `columns`, `_batches` and `_converter`."""

    columns: list[str]

    def __init__(self, path: str, options: ReadOptions) -> None:
        self.path, self.options, self._state = path, options, _state(path)
        self.repeated: Collection[str] = ()  # names that several columns bear
        self.resources = ExitStack()
        weakref.finalize(self, self.resources.close)

    def _batches(self, names: Sequence[str]) -> Iterator[tuple[list[Any], int]]:
        """These columns, in this order, as the format's library has them; and their length."""
        raise NotImplementedError

    def _converter(self, name: str, own: str) -> Callable[[Any], Column]:
        """The conversion of a batch's column, which the user calls `name` and the file `own`."""
        raise NotImplementedError

    def batches(self, names: Sequence[str]) -> Iterator[tuple[dict[str, Column], int]]:
        """These columns, and how many rows they have, a batch at a time."""
        with naming_file(self.path), self.resources:
            own = [spelling_of(name, self.columns) or name for name in names]
            for name in own:
                if name in self.repeated:
                    raise GLMError(f"Several columns are named {name!r}. Rename or drop the extra.")
                if name not in self.columns:
                    raise GLMError(f"It has no column {name!r}. {suggestion(name, self.columns)}")
            converters = list(map(self._converter, names, own))
            for columns, n in self.resources.enter_context(closing(prefetched(self._batches(own)))):
                rows = zip(names, converters, columns, strict=False)
                yield {name: convert(cells) for name, convert, cells in rows}, n
            if _state(self.path) != self._state:
                raise GLMError(f"{self.path} changed while it was being read. Try again.")


def without_na(column: Column, name: str, options: ReadOptions) -> Column:
    """The column, with the numbers and labels in `options.na` made missing."""
    if isinstance(column, Factor) and options.na:
        kept = [level for level in column.levels if label(level) not in options.na]
        return column if column.logical else replace(column.recoded(kept), unsorted=column.unsorted)
    if not (numbers := options.na_numbers) or column.dtype.kind not in "fiuO":
        return column
    if column.dtype.kind == "f":
        return np.where(np.isin(column, np.array(numbers, column.dtype)), np.nan, column)
    values = pd.Series(column)
    missing = values.isin(numbers)
    return compact(values.convert_dtypes().mask(missing), name) if missing.any() else column


def _state(path: str) -> tuple[int, int]:
    status = os.stat(path)
    return status.st_size, status.st_mtime_ns


@contextmanager
def naming_file(path: str) -> Iterator[None]:
    """Whatever goes wrong with a file becomes a GLMError that names it."""
    try:
        yield
    except GLMError as error:
        if path in str(error):
            raise
        raise GLMError(f"{path} cannot be read. {error}") from None
    except Exception as error:
        if not (isinstance(error, _FAILURES) or "duckdb" in library(error)):
            raise
        raise GLMError(f"{path} cannot be read. {_explanation(error)}") from error


def _explanation(error: Exception) -> str:
    """The cause, without DuckDB's advice on options that are not ours."""
    text = str(error)
    line = re.search(r"on Line: (\d+)", text)
    if isinstance(error, UnicodeError) or "Invalid unicode" in text:
        return (
            f"It is in another encoding{f' (see line {line[1]})' if line else ''}. Name the one it "
            "is in, as in files(..., encoding='cp1252') or encoding='utf-16'."
        )
    if "Error when sniffing" in text:
        return (
            "Its lines do not split into the same fields, or they end in different ways. Is it "
            "cut short, or is a quote left open? If not, pass files(..., sep=, skip=, encoding=)."
        )
    cause = re.split(r"\n\s*(?:Possible|LINE \d)", text)[0]
    cause = "; ".join(filter(None, cause.splitlines()))[:300]
    return cause if getattr(error, "errno", None) else f"Is it cut short or damaged? {cause}"
