"""Files as a source of rows."""

import codecs
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import pandas as pd

from pyglm.data.partition import Partition, Types, evened
from pyglm.errors import GLMError, not_installed
from pyglm.io.options import ReadOptions
from pyglm.io.paths import PathLike, found_at
from pyglm.r_names import explaining

if TYPE_CHECKING:
    from pyglm.io.reader import Reader


@dataclass(frozen=True)
class Files(ReadOptions):
    """Files with the same columns, and how to read them. `files` makes one.

    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     ads[["Age", "Purchased"]].to_csv(f"{folder}/ads.csv", index=False)
    ...     source = files(f"{folder}/ads.csv")
    ...     source.columns, [frame.shape for frame in source.frames(["Age"])]
    (['Age', 'Purchased'], [(400, 1)])
    """

    paths: tuple[str, ...]

    @property
    def columns(self) -> list[str]:
        """The names of the first file's columns."""
        return self.opened(self.paths[0]).columns

    def frames(self, columns: Sequence[str] | None = None) -> Iterator[pd.DataFrame]:
        """The rows as pandas frames of bounded size, numbered from 0 across all the files."""
        first = self.opened(self.paths[0])
        parts = replace(self, padded={}).parts(
            first.columns if columns is None else list(columns), first
        )
        return (part.to_pandas() for part in evened(parts, Types()))

    def parts(self, names: Sequence[str], first: "Reader | None" = None) -> Iterator[Partition]:
        """These columns, in batches as they are read. `first` may be the first file, open."""
        start = 0
        for path in self.paths:
            reader, first = first or self.opened(path), None
            reader.options = self
            for columns, n in reader.batches(names):
                yield Partition(columns, pd.RangeIndex(start, start + n), path)
                start += n

    def opened(self, path: str) -> "Reader":
        """A reader of one of the files."""
        try:
            return _reader(path, self)
        except ImportError as error:
            raise not_installed("Reading files", error.name, "files") from None


@explaining
def files(
    path: PathLike | Iterable[PathLike],
    *,
    sep: str | None = None,
    decimal: str | None = None,
    thousands: str | None = None,
    encoding: str = "utf-8",
    skip: int | None = None,
    na: str | float | Iterable[str | float] | None = (),
    text: str | Iterable[str] | bool = (),
    date_format: str | None = None,
    names: Iterable[str] | None = None,
    sheet: str | int = 0,
    tz: str | None = None,
) -> Files:
    """Files to fit or predict on, for when a plain path needs options.

    Args:
        path: A local file, a glob, a folder of Parquet files, or a list of these. Text may be
            `.gz`, `.zst`, `.bz2` or `.xz`. Excel, Stata, SPSS and SAS files are known by suffix.
        sep: The separator of fields, `r"\\s+"` for any run of spaces; by default it is detected.
        decimal: The decimal mark; by default a point, unless it could as well mark thousands.
        thousands: The mark between thousands, if there is one.
        encoding: Any that Python knows, such as `"cp1252"` or `"utf-16"`.
        skip: How many lines lie above the header; by default it is detected.
        na: Words or numbers that mean a missing value, besides the usual ones.
        text: Columns to read as labels, even where they look like numbers or "NA"; True for all.
        date_format: How dates are written, if not year first, such as `"%d/%m/%Y"`; or
            `"serial"` for a spreadsheet's counts of days, in columns with "date" in their names.
        names: The columns' names, for text or a sheet without a header.
        sheet: A workbook's sheet, by name or by position from 0.
        tz: The time zone, such as `"Europe/Paris"`, of times that are written with UTC offsets.

    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     ads.to_csv(f"{folder}/ads.csv", sep=";", decimal=",")
    ...     glm("Purchased ~ Age", files(f"{folder}/ads.csv", decimal=","), binomial()).nobs
    400
    """
    point = "." if decimal is None else decimal
    for name, mark in (("decimal", point), ("thousands", thousands or " ")):
        if not isinstance(mark, str) or len(mark) != 1 or mark.isalnum() or point == thousands:
            raise GLMError(f"{name}={mark!r} must be one mark of its own, such as ','.")
    if skip is not None and not (isinstance(skip, int) and skip >= 0):
        raise GLMError(f"skip={skip!r} must be a number of lines.")
    try:
        encoding = codecs.lookup(encoding).name.removesuffix("-sig")
    except (LookupError, TypeError):
        raise GLMError(f"encoding={encoding!r} is not known. Try 'cp1252' or 'utf-16'.") from None
    try:
        if date_format is not None:
            pd.to_datetime(["1"], format=date_format, errors="coerce")
    except (ValueError, TypeError, re.error) as error:
        raise GLMError(
            f"date_format={date_format!r} is no layout like '%d/%m/%Y': {error}"
        ) from None
    try:
        pd.Timestamp(0, tz=tz)
    except (KeyError, TypeError, ValueError):
        raise GLMError(f"tz={tz!r} is not a time zone, such as 'Europe/Paris'.") from None
    found = [found_at(p) for p in ([path] if isinstance(path, str | os.PathLike) else path)]
    if not found:
        raise GLMError("The list of files is empty.")
    text = text if isinstance(text, bool) else _words(text)
    header = None if names is None else _words(names)
    return Files(
        tuple(name for some in found for name in some),
        sep=sep,
        decimal=decimal,
        thousands=thousands,
        encoding=encoding,
        skip=skip,
        na=_words(na),
        text=text,
        date_format=date_format,
        names=header,
        sheet=sheet,
        tz=tz,
        partitions={name: keys for some in found for name, keys in some.items()},
    )


def _reader(path: str, options: ReadOptions) -> "Reader":
    """The reader for the file's format. Imports are late, since they need the extra `files`."""
    from pyglm.io.plain_text import WORKBOOKS
    from pyglm.io.reader import naming_file

    with naming_file(path):
        with open(path, "rb") as file:
            start = file.read(4)
        if not start:
            raise GLMError("It is empty.")
        suffix = os.path.splitext(path)[1].lower()
        if suffix in (".dta", ".sav", ".zsav", ".por", ".sas7bdat", ".xpt"):
            from pyglm.io.statistical import Statistical

            return Statistical(path, options)
        if start == b"PK\x03\x04" and suffix not in WORKBOOKS:
            raise GLMError(
                "It is a zip archive, or a workbook without its suffix. Unpack or rename it."
            )
        if start == b"PAR1" or path.lower().endswith(".parquet"):
            from pyglm.io.parquet import Parquet

            return Parquet(path, options)
        from pyglm.io.delimited import Delimited

        return Delimited(path, options)


def _words(given: object) -> tuple[str, ...]:
    if isinstance(given, Iterable) and not isinstance(given, str):
        return tuple(map(str, given))
    return () if given is None else (str(given),)
