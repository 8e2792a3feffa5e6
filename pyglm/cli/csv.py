"""CSV output, escaped so that a spreadsheet takes no text for a formula."""

from collections.abc import Iterable
from typing import BinaryIO

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from pyglm.parallel import ordered_map

_FORMULA = r"^([\s\p{Z}]*[-+=@\x{FF0B}\x{FF0D}\x{FF1D}\x{FF20}]|[\t\r])"  # full-width signs too
_NUMBER = r"^[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?$"
_NEEDS_QUOTES = r'[",;\t\r\n]|^$|^\s|\s$'


def write_csv(tables: Iterable[pd.DataFrame], file: BinaryIO) -> None:
    """Tables with the same columns, one under another, in UTF-8."""
    for lines in ordered_map(_formatted, enumerate(tables), threads=2):
        while len(lines):  # an unbuffered stream may take only some
            lines = lines[file.write(lines) :]


def _formatted(numbered: tuple[int, pd.DataFrame]) -> pa.Buffer:
    number, table = numbered
    columns = [_cells(column) for _, column in table.items()]
    if number == 0:
        names = _text(pa.array(list(map(str, table.columns))))
        columns = [pa.concat_arrays([names[j : j + 1], cells]) for j, cells in enumerate(columns)]
    return _lines(columns)


def _cells(column: pd.Series) -> pa.Array:
    if column.dtype.kind in "fiub":
        cells = pa.array(column, from_pandas=True).cast(pa.string())
    else:
        codes, distinct = pd.factorize(column)
        cells = _text(pa.array(list(map(str, distinct)), pa.string()))
        cells = cells.take(pa.array(codes, mask=codes < 0))
    return cells.fill_null("NA")  # an empty line would be skipped, and later rows misaligned


def _text(cells: pa.Array) -> pa.Array:
    risky = pc.and_not(_matches(cells, _FORMULA), _matches(cells, _NUMBER))
    cells = pc.if_else(risky, pc.binary_join_element_wise("'", cells, ""), cells)
    quoted = pc.binary_join_element_wise('"', pc.replace_substring(cells, '"', '""'), '"', "")
    return pc.if_else(_matches(cells, _NEEDS_QUOTES), quoted, cells)


def _matches(cells: pa.Array, pattern: str) -> pa.Array:
    return pc.match_substring_regex(cells, pattern)


def _lines(columns: list[pa.Array]) -> pa.Buffer:
    cells = pc.binary_join_element_wise(*columns, ",") if len(columns) > 1 else columns[0]
    rows = pa.concat_arrays([cells, pa.array([""])])  # so that the last line ends too
    whole = pa.ListArray.from_arrays(np.array([0, len(rows)], np.int32), rows)
    return pc.binary_join(whole, "\n")[0].as_buffer()
