"""A file of Stata, SPSS or SAS, read whole. Values with labels become factors."""

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import pandas as pd

from pyglm.data.partition import Column, compact
from pyglm.data.variables import Factor, label
from pyglm.errors import GLMError
from pyglm.io.options import ReadOptions
from pyglm.io.reader import Reader

_READERS = {".sav": "sav", ".zsav": "sav", ".por": "por", ".sas7bdat": "sas7bdat", ".xpt": "xport"}


class Statistical(Reader):
    def __init__(self, path: str, options: ReadOptions) -> None:
        super().__init__(path, options)
        try:
            self.table = _read(path, None if options.encoding == "utf-8" else options.encoding)
        except ImportError:
            raise
        except Exception as error:  # of many kinds, from a damaged file
            raise GLMError(f"Is it cut short, or of another format? {error!s:.200}") from error
        self.columns = list(self.table.columns)

    def _batches(self, names: Sequence[str]) -> Iterator[tuple[list[Any], int]]:
        yield [self.table[name] for name in names], len(self.table)

    def _converter(self, name: str, own: str) -> Callable[[Any], Column]:
        return partial(_column, name)


def _read(path: str, encoding: str | None) -> pd.DataFrame:
    kind = _READERS.get(os.path.splitext(path)[1].lower())
    if kind is None:
        return pd.read_stata(path)
    import pyreadstat

    options: dict[str, Any] = {"dates_as_pandas_datetime": True}
    if kind in ("sav", "por"):
        options |= {"apply_value_formats": True, "formats_as_ordered_category": True}
    if encoding:
        options["encoding"] = encoding
    return getattr(pyreadstat, f"read_{kind}")(path, **options)[0]


def _column(name: str, values: pd.Series) -> Column:
    column = compact(values, name)
    if not isinstance(column, Factor):
        return column
    if len({isinstance(level, str) for level in column.levels}) > 1:  # numbers, some with labels
        column = replace(column, levels=tuple(map(label, column.levels)), text=True)
    kept = [level for level in column.levels if level != ""]  # their missing text
    return replace(column.recoded(kept), unsorted=column.unsorted)
