"""CSV and Parquet files as a source of rows."""

import codecs
import glob
import os
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import pandas as pd

from pyglm.errors import GLMError
from pyglm.sources.part import Part, Types, evened

if TYPE_CHECKING:
    from pyglm.sources.formats.reader import Reader

Path = str | os.PathLike[str]


@dataclass(frozen=True)
class Files:
    """Files with the same columns, and how to read them. `files` makes one.

    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     ads[["Age", "Purchased"]].to_csv(f"{folder}/ads.csv", index=False)
    ...     source = files(f"{folder}/ads.csv")
    ...     source.columns, [frame.shape for frame in source.frames(["Age"])]
    (['Age', 'Purchased'], [(400, 1)])
    """

    paths: tuple[str, ...]
    sep: str | None = None
    decimal: str | None = None
    thousands: str | None = None
    encoding: str = "utf-8"
    skip: int | None = None
    na: tuple[str, ...] = ()
    text: tuple[str, ...] | bool = ()
    date_format: str | None = None
    named: frozenset[str] = frozenset()  # the paths that no folder or pattern stood for

    @property
    def columns(self) -> list[str]:
        """The names of the first file's columns."""
        return self.opened(self.paths[0]).columns

    def frames(self, columns: Sequence[str] | None = None) -> Iterator[pd.DataFrame]:
        """The rows as pandas frames of bounded size, numbered from 0 across all the files."""
        first = self.opened(self.paths[0])
        parts = self.parts(first.columns if columns is None else list(columns), {}, first)
        return (part.to_pandas() for part in evened(parts, Types()))

    def parts(
        self, names: Sequence[str], levels: Mapping[str, Collection[str]], first: "Reader | None"
    ) -> Iterator[Part]:
        """These columns, in batches as they are read. Those with `levels` hold labels.

        `first` is a reader of the first file, if one is open already.
        """
        start = 0
        for path in self.paths:
            reader, first = first or self.opened(path), None
            for columns, n in reader.batches(names, levels):
                yield Part(columns, pd.RangeIndex(start, start + n), path)
                start += n

    @property
    def plain(self) -> bool:
        """Whether numbers are written as Python writes them."""
        return self.decimal in (None, ".") and not (self.thousands or self.na)

    def is_text(self, name: str) -> bool:
        """Whether the column was asked for as labels."""
        return self.text is True or name in (self.text or ())

    def partitioned(self, path: str) -> bool:
        """Whether the file's folders, if named like year=2024, count as columns."""
        return path not in self.named

    def opened(self, path: str) -> "Reader":
        """A reader of one of the files."""
        try:
            from pyglm.sources.formats import opened

            return opened(path, self)
        except ImportError as error:
            raise GLMError(
                f"Reading files needs {error.name}: pip install 'pyglm-stats[files]'."
            ) from None


def files(
    path: Path | Iterable[Path],
    *,
    sep: str | None = None,
    decimal: str | None = None,
    thousands: str | None = None,
    encoding: str = "utf-8",
    skip: int | None = None,
    na: Any = (),
    text: str | Iterable[str] | bool = (),
    date_format: str | None = None,
) -> Files:
    """CSV or Parquet files to fit or predict on, for when a plain path needs options.

    Args:
        path: A local file, a glob, a folder of Parquet files, or a list of these. CSV may be
            packed as `.gz`, `.zst`, `.bz2` or `.xz`.
        sep: The separator of fields; by default it is detected.
        decimal: The decimal mark; by default a point, unless it could as well mark thousands.
        thousands: The mark between thousands, if there is one.
        encoding: Any that Python knows, such as `"cp1252"` or `"utf-16"`.
        skip: How many lines lie above the header; by default it is detected.
        na: Spellings of a missing value, besides the usual ones.
        text: Columns to read as labels, even where they look like numbers or "NA"; True for all.
        date_format: How dates are written, if not year first, such as `"%d/%m/%Y"`; or
            `"serial"` for a spreadsheet's counts of days, in columns with "date" in their names.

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
    given = [_absolute(p) for p in ([path] if isinstance(path, str | os.PathLike) else path)]
    if not given:
        raise GLMError("The list of files is empty.")
    paths = tuple(found for pattern in given for found in _matches(pattern))
    text = text if isinstance(text, bool) else _words(text)
    options = sep, decimal, thousands, encoding, skip, _words(na), text, date_format
    return Files(paths, *options, frozenset(given))


def _words(given: Any) -> tuple[str, ...]:
    several = isinstance(given, Iterable) and not isinstance(given, str)
    return tuple(map(str, given if several else [] if given is None else [given]))


def _absolute(path: Path) -> str:
    if not isinstance(path, str | os.PathLike):
        raise GLMError(f"A file is given by its path, not by a {type(path).__name__}.")
    if re.match(r"\w{2,}://", os.fspath(path)):
        raise GLMError(f"{path} is not a local file. Download it, or read it with Dask.")
    return os.path.abspath(os.path.expanduser(path))


def _matches(pattern: str) -> list[str]:
    """The files that a path stands for, with part2 before part10."""
    if os.path.isfile(pattern):
        return [pattern]
    folder = os.path.isdir(pattern)
    search = os.path.join(glob.escape(pattern), "**", "*.parquet") if folder else pattern
    found = list(filter(os.path.isfile, glob.glob(search, recursive=True)))
    if not found and folder:
        raise GLMError(f"The folder {pattern} has no Parquet files. For CSV, add /*.csv.")
    if not found and os.path.exists(pattern):
        raise GLMError(f"{pattern} is not a regular file. Save its rows in one.")
    if not found:
        raise GLMError(f"There is no file {pattern}.")
    return sorted(found, key=lambda path: (re.sub(r"\d+", lambda m: m[0].zfill(20), path), path))
