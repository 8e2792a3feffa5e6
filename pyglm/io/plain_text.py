"""A text file or a workbook's sheet as DuckDB can read it: UTF-8, with one mark between fields."""

import bz2
import gzip
import io
import lzma
import os
import re
from itertools import islice
from typing import Any, NamedTuple, TextIO

import numpy as np
import pandas as pd
import pyarrow as pa

from pyglm.data.text import MISSING, is_number
from pyglm.errors import GLMError, not_installed
from pyglm.io.options import ReadOptions

WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
REPEATED_ROW_NAMES = (
    "Its header is one name short, but its first field has repeated values, so it cannot be row "
    "names. Name every field in the header."
)
_COPIED_BYTES = 2**23  # up to which a file may be hand-edited, so its line ends are normalised
_SPACES = re.compile(r"(?m)^ +$")
_QUOTED = re.compile(r'"[^"]*"')
# Each checks its format's checksum.
_OPENERS: dict[str, Any] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": lambda path, _: pa.input_stream(path),
}


class Text(NamedTuple):
    path: str
    sep: str | None
    skip: int | None


def as_text(path: str, options: ReadOptions, folder: str) -> Text:
    """The file itself if DuckDB can read it directly, or else a converted copy in the folder."""
    suffix, copy = os.path.splitext(path)[1].lower(), os.path.join(folder, "text.csv")
    if suffix in WORKBOOKS:
        _sheet(path, options.sheet).to_csv(copy, header=False, index=False, lineterminator="\n")
        return Text(copy, ",", options.skip)
    with _opened(path, options) as text:
        top = list(islice(text, options.skip, (options.skip or 0) + 30))
    spaced = _is_spaced(top, options, bool(re.search(r"(?i)\.csv(\.\w+)?$", path)))
    large = os.path.getsize(path) > _COPIED_BYTES
    if large and not spaced and options.encoding == "utf-8" and suffix not in _OPENERS:
        return Text(path, options.sep, options.skip)
    with _opened(path, options) as text, open(copy, "w", encoding="utf-8", newline="") as out:
        if spaced:
            _copy_spaced(text, options.skip, out, options.names is None)
            return Text(copy, ",", None if options.skip is None else 0)
        while lines := text.read(2**22) + text.readline():  # DuckDB refuses lines of spaces
            out.write(_SPACES.sub("", lines) if " \n" in lines or lines.endswith(" ") else lines)
    return Text(copy, options.sep, options.skip)


def _opened(path: str, options: ReadOptions) -> TextIO:
    """Decompressed and decoded, with universal newlines."""
    opener = _OPENERS.get(os.path.splitext(path)[1].lower(), open)
    encoding = "utf-8-sig" if options.encoding == "utf-8" else options.encoding
    return io.TextIOWrapper(opener(path, "rb"), encoding)


def _sheet(path: str, sheet: str | int) -> pd.DataFrame:
    try:
        return pd.read_excel(
            path, sheet, header=None, dtype=object, na_filter=False, engine="calamine"
        )
    except ImportError:
        raise not_installed("Reading workbooks", "python-calamine", "files") from None
    except Exception as error:  # of many kinds, from a damaged file or a sheet that is not there
        raise GLMError(f"Is it damaged, or is sheet={sheet!r} wrong? {error!s:.200}") from error


def _is_spaced(lines: list[str], options: ReadOptions, named_csv: bool) -> bool:
    """Whether runs of spaces divide the fields, as in R's `read.table`.

    A single column of phrases looks much the same. So the header must have several names, and in a
    file named .csv each field must be a number or quoted.
    """
    bare = [_QUOTED.sub("0", line).rstrip() for line in lines if line.strip()]
    if (sep := options.sep) is not None:
        return sep == r"\s+" or (sep == " " and any(line.startswith(" ") for line in bare))
    if "," in (options.decimal, options.thousands):
        bare = [re.sub(r"(?<=\d),(?=\d)", "", line) for line in bare]
    if len(bare) < 2 or any(re.search(r"[,;|\t]", line) for line in bare):
        return False
    header, *rows = map(str.split, bare)
    if named_csv and not all(is_number(x) or x in MISSING for row in rows for x in row):
        return False
    has_row_names = all(line.startswith('"') for line in lines if line.strip())  # as R writes them
    return (len(header) > 1 or has_row_names) and min(map(len, rows)) > 1


def _copy_spaced(text: TextIO, skip: int | None, out: TextIO, header: bool) -> None:
    """As in R, a header with a name too few leaves out the row names."""
    options = {"skiprows": skip, "header": 0 if header else None, "dtype": str, "na_filter": False}
    fault = (
        "Its lines do not split at spaces into the same number of fields. Pass files(..., skip=) "
        "for lines above the header, or sep=' ' if two spaces enclose a missing value. "
    )
    row_names = [np.empty(0, np.uint64)]  # their hashes
    try:
        for number, rows in enumerate(pd.read_csv(text, sep=r"\s+", chunksize=2**16, **options)):
            short = (rows.iloc[:, -1] == "").to_numpy()
            if short.any() or rows.index.nlevels > 1:
                raise GLMError(f"{fault}See data row {number * 2**16 + short.argmax() + 1:,}.")
            if not isinstance(rows.index, pd.RangeIndex):
                row_names.append(pd.util.hash_array(rows.index.astype(str).to_numpy(object)))
            rows.to_csv(out, header=header and not number, index=False, lineterminator="\n")
    except pd.errors.ParserError as error:
        raise GLMError(fault + str(error).strip().rpartition(": ")[2]) from None
    if not pd.Index(np.concatenate(row_names)).is_unique:
        raise GLMError(REPEATED_ROW_NAMES)
