"""A file of Stata, SPSS or SAS, read whole. Values with labels become factors."""

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import pandas as pd
import pyreadstat

from pyglm.data.convert import as_levels, as_pandas
from pyglm.data.partition import Column, compact
from pyglm.data.variables import Factor, label
from pyglm.errors import GLMError
from pyglm.io.options import ReadOptions
from pyglm.io.reader import Reader, without_na

_READERS = {".sav": "sav", ".zsav": "sav", ".por": "por", ".sas7bdat": "sas7bdat", ".xpt": "xport"}


class Statistical(Reader):
    def __init__(self, path: str, options: ReadOptions) -> None:
        super().__init__(path, options)
        try:
            self.table, self.value_labels = _read(path, options.encoding)
        except Exception as error:  # of many kinds, from a damaged file
            raise GLMError(f"Is it cut short, or of another format? {error!s:.200}") from error
        self.columns = list(self.table.columns)

    def _batches(self, names: Sequence[str]) -> Iterator[tuple[list[pd.Series], int]]:
        yield [self.table[name] for name in names], len(self.table)

    def _converter(self, name: str, own: str) -> Callable[[pd.Series], Column]:
        options = replace(self.options, na=("", *self.options.na))  # their missing text is empty
        return partial(_column, name, self.value_labels.get(own, {}), options)


def _read(path: str, encoding: str) -> tuple[pd.DataFrame, dict[str, dict[float, str]]]:
    """The stored values, and each column's value labels."""
    kind = _READERS.get(os.path.splitext(path)[1].lower())
    given = {} if encoding == "utf-8" else {"encoding": encoding}
    if kind is None:  # pandas knows more of Stata's date formats
        table = pd.read_stata(path, convert_categoricals=False)
        metadata = pyreadstat.read_dta(path, metadataonly=True, encoding=given.get("encoding"))[1]
    else:
        read = getattr(pyreadstat, f"read_{kind}")
        table, metadata = read(path, dates_as_pandas_datetime=True, **given)
    return table, metadata.variable_value_labels


def _column(name: str, labels: dict[Any, str], options: ReadOptions, values: pd.Series) -> Column:
    """A factor if a labelled value occurs and is not missing; else the values as stored."""
    if missing := [value for value, text in labels.items() if text and text in options.na]:
        values = values.mask(values.isin(missing))
    column = without_na(compact(values, name), name, options)
    if not labels:
        return column
    codes, distinct = pd.factorize(as_pandas(column), sort=True)
    found = as_levels(distinct.tolist())
    labelled = [value in labels for value in found]
    if not any(labelled):
        return column
    levels = tuple(labels.get(value) or label(value) for value in found)
    return Factor(codes, levels, text=not all(labelled)).recoded(list(dict.fromkeys(levels)))
