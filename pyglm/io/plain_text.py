"""A text file or a workbook's sheet as DuckDB can read it: UTF-8, with one mark between fields."""

import bz2
import gzip
import io
import lzma
import os
import re
from itertools import islice
from typing import Any, NamedTuple, TextIO

import pandas as pd
import pyarrow as pa

from pyglm.errors import GLMError, not_installed
from pyglm.io.options import ReadOptions

WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_TIDIED = 2**23  # bytes, up to which a file may well have been edited by hand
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
    """The file itself if it will do, or else a copy in the folder."""
    suffix, copy = os.path.splitext(path)[1].lower(), os.path.join(folder, "text.csv")
    if suffix in WORKBOOKS:
        _sheet(path, options.sheet).to_csv(copy, header=False, index=False, lineterminator="\n")
        return Text(copy, ",", options.skip)
    with _opened(path, options) as text:
        spaced = _is_spaced(list(islice(text, options.skip, (options.skip or 0) + 30)), options.sep)
    large = os.path.getsize(path) > _TIDIED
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
    """With one kind of line end."""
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


def _is_spaced(lines: list[str], sep: str | None) -> bool:
    """Whether runs of spaces divide the fields, as in R's `read.table`."""
    bare = [_QUOTED.sub("x", line).rstrip() for line in lines if line.strip()]
    if sep is not None:
        return sep == r"\s+" or (sep == " " and any(line.startswith(" ") for line in bare))
    unmarked = not any(re.search(r"[,;|\t]", line) for line in bare)
    return unmarked and len(bare) > 1 and all(len(line.split()) > 1 for line in bare[1:])


def _copy_spaced(text: TextIO, skip: int | None, out: TextIO, header: bool) -> None:
    """As in R, a header with a name too few leaves out the row names."""
    options = {"skiprows": skip, "header": 0 if header else None, "dtype": str, "na_filter": False}
    fault = (
        "Its lines do not split at spaces into the same number of fields. Pass files(..., skip=) "
        "for lines above the header, or sep=' ' if two spaces enclose a missing value. "
    )
    try:
        for number, rows in enumerate(pd.read_csv(text, sep=r"\s+", chunksize=2**16, **options)):
            short = (rows.iloc[:, -1] == "").to_numpy()
            if short.any() or rows.index.nlevels > 1:
                raise GLMError(f"{fault}See data row {number * 2**16 + short.argmax() + 1:,}.")
            rows.to_csv(out, header=header and not number, index=False, lineterminator="\n")
    except pd.errors.ParserError as error:
        raise GLMError(fault + str(error).strip().rpartition(": ")[2]) from None
