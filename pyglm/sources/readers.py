"""One CSV or Parquet file, read by DuckDB.

Paths and options are passed as values and columns go by number, so no user's text becomes SQL.
"""

import bz2
import glob
import gzip
import io
import lzma
import os
import re
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import TYPE_CHECKING, Any

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq

from pyglm.data.variables import Factor
from pyglm.errors import GLMError, suggestion
from pyglm.parallel import cores
from pyglm.sources.ahead import ahead
from pyglm.sources.cells import MISSING, Cells
from pyglm.sources.part import Column, compact

if TYPE_CHECKING:
    from pyglm.sources.files import Files

_BATCH = 2**16  # rows
_THREADS = min(cores(), 4)  # each holds buffers of its own
_MOST_TITLES = 30  # lines
_TIDIED = 2**23  # bytes, up to which a file may well have been edited by hand
_SETTINGS = (
    "enable_progress_bar = false",
    "enable_external_file_cache = false",  # this and the next would hold the file in memory
    "read_ahead_depth = 0",
)
_OPENERS: dict[str, Any] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": lambda path, _: pa.input_stream(path),  # DuckDB does not notice if one is cut short
}
_FAILURES = (duckdb.Error, pa.ArrowException, OSError, EOFError, UnicodeError, lzma.LZMAError)


class Reader:
    """The base of a format: a subclass gives `rows`, `columns` and `_converter`."""

    rows: Any  # DuckDB's lazy relation
    columns: list[str]

    def __init__(self, database: Any, path: str, options: "Files") -> None:
        self.database, self.path, self.options = database, path, options

    def _converter(self, name: str) -> Callable[[Any], Column]:
        raise NotImplementedError

    def batches(self, names: Sequence[str]) -> Iterator[tuple[dict[str, Column], int]]:
        """These columns, and how many rows they have, a batch at a time."""
        for name in set(names) - set(self.columns):
            raise GLMError(f"It has no column {name!r}. {suggestion(name, self.columns)}")
        converters = {name: self._converter(name) for name in names}
        for batch in ahead(self._arrow(names)):
            pairs = zip(converters.items(), batch.columns, strict=False)
            yield {name: convert(cells) for (name, convert), cells in pairs}, len(batch)

    def _arrow(self, names: Sequence[str]) -> Iterator[Any]:
        return self._projected(self.rows, names)

    def _projected(self, rows: Any, names: Sequence[str]) -> Iterator[Any]:
        rows = rows.project(", ".join(f"#{self.columns.index(name) + 1}" for name in names) or "#1")
        renamed = hasattr(type(rows), "to_arrow_reader")
        yield from (rows.to_arrow_reader if renamed else rows.fetch_arrow_reader)(_BATCH)


class Parquet(Reader):
    def __init__(self, database: Any, path: str, options: "Files") -> None:
        super().__init__(database, path, options)
        partitioned = options.partitioned(path)
        self.rows = database.read_parquet(glob.escape(path), hive_partitioning=partitioned)
        # DuckDB renames X beside x, and does not pass on durations or categories.
        self.schema = pq.read_schema(path)
        self.columns = self.schema.names + self.rows.columns[len(self.schema) :]

    def _converter(self, name: str) -> Callable[[Any], Column]:
        if self.options.is_text(name):
            return lambda cells: compact(cells.cast(pa.string()), name)
        if self.schema.names.count(name) > 1:
            raise _repeated(name)
        field = self.schema.field(name) if name in self.schema.names else pa.field(name, pa.null())
        if pa.types.is_duration(field.type):
            return lambda cells: compact(cells.cast(field.type), name)
        if declared := self._categories(field):
            return lambda cells: _in_order(compact(cells, name), declared)
        if self._was_categorical(name):  # of numbers, whose order the file does not keep
            return lambda cells: compact(cells.to_pandas().astype("category"), name)
        return lambda cells: compact(cells, name)

    def _was_categorical(self, name: str) -> bool:
        saved = (self.schema.pandas_metadata or {}).get("columns", ())
        own = name in self.schema.names
        return own and any(c["name"] == name and c["pandas_type"] == "categorical" for c in saved)

    def _categories(self, field: Any) -> list[str]:
        """The levels of a factor, in order. That of a polars Categorical means nothing."""
        unordered = any(key.startswith(b"_PL_CATEGORICAL") for key in field.metadata or ())
        if unordered or not pa.types.is_dictionary(field.type):
            return []
        with pq.ParquetFile(self.path) as file:
            first = next(file.iter_batches(1, columns=[field.name]), None)
        return [] if first is None else list(first[0].dictionary.to_pylist())


def _in_order(found: Factor, declared: list[str]) -> Factor:
    known = found.recoded(list(dict.fromkeys([*declared, *found.levels])))
    return Factor(known.codes, known.levels)


def _repeated(name: str) -> GLMError:
    return GLMError(f"Several columns are named {name!r}. Rename or drop the extra.")


class Csv(Reader):
    def __init__(self, database: Any, path: str, options: "Files", shown: str) -> None:
        super().__init__(database, path, options)
        self.shown = shown
        # Left to itself the sniffer takes rows that start with # for comments, and drops them.
        given: dict[str, Any] = {"quote": '"', "comment": "", "header": True}
        given |= {k: v for k, v in (("sep", options.sep), ("skip", options.skip)) if v is not None}
        sep, escape, skip, columns = self._sniff(given)
        self.arguments: dict[str, Any] = given | {
            "sep": sep,
            "skip": skip,
            "escape": escape if escape == "\\" else '"',
            "columns": {f"c{j}": "VARCHAR" for j in range(len(columns))},
            "auto_detect": False,
            "buffer_size": 2**22,
        }
        if titles := self._lines_above_header(options.skip is None):
            self.arguments["skip"] += titles
            columns = self._sniff(given | {"sep": sep, "skip": skip + titles})[-1]
        self.columns = self._names([column["name"] for column in columns])
        self.types = dict(zip(self.columns, (column["type"] for column in columns), strict=True))
        if len(columns) == 1 and re.search(r"[,;\t|]", self.columns[0]):
            raise GLMError(
                f"Its lines do not split into the fields of its header, {self.columns[0]!r:.80}. "
                "Is it cut short, or has a line a field too many? If not, pass files(..., sep=)."
            )
        # Where fields end in semicolons, a point often marks thousands.
        self.doubt = sep == ";" and not (options.decimal or options.thousands)
        self.rows = self._filled(self._read())
        # Without a limit, DuckDB keeps every buffer that it has read.
        database.execute(f"SET memory_limit = '{48 + _THREADS * (24 + len(columns) // 4)}MB'")

    def _names(self, sniffed: list[str]) -> list[str]:
        """DuckDB numbers a repeated name, but takes X for a repeat of x."""
        self.header = sniffed
        if any(re.search(r"_\d+$", name) for name in sniffed):
            self.header = [(cell or "").strip() for cell in self._top(0)[0]]
        pairs = zip(self.header, sniffed, strict=True)
        return [own if own and self.header.count(own) == 1 else name for own, name in pairs]

    def _filled(self, rows: Any) -> Any:
        """Lines of nothing but separators are no rows."""
        some = " OR ".join(f"{name} IS NOT NULL" for name in rows.columns)
        return rows.filter(f"({some}) IS TRUE") if len(self.columns) > 1 else rows

    def _arrow(self, names: Sequence[str]) -> Iterator[Any]:
        """DuckDB parses plain decimals, which is quicker, until it meets a cell that is not one."""
        options, done = self.options, 0
        plain = options.plain and not self.doubt
        decimals = [name for name in names if plain and self.types[name] == "DOUBLE"]
        decimals = [n for n in decimals if not options.is_text(n) and n not in options.levels]
        types = self.arguments["columns"] | {
            f"c{self.columns.index(n)}": "DOUBLE" for n in decimals
        }
        try:
            for batch in self._projected(self._filled(self._read(columns=types)), names):
                done += len(batch)
                yield batch
        except (duckdb.Error, pa.ArrowException, OSError) as error:
            if "Conversion Error" not in str(error):
                raise
            yield from self._projected(self.rows.limit(2**61, done), names)

    def _read(self, **changes: Any) -> Any:
        arguments = self.arguments | changes
        arguments["skiprows"], arguments["quotechar"] = (
            arguments.pop("skip"),
            arguments.pop("quote"),
        )
        arguments["escapechar"] = arguments.pop("escape")
        return self.database.read_csv(glob.escape(self.path), hive_partitioning=False, **arguments)

    def _sniff(self, given: dict[str, Any]) -> Any:
        named = "".join(f", {name} = ?" for name in given)
        query = f"SELECT Delimiter, Escape, SkipRows, Columns FROM sniff_csv(?, nullstr = ?{named})"
        values = [glob.escape(self.path), ["", *MISSING], *given.values()]
        return self.database.execute(query, values).fetchall()[0]

    def _lines_above_header(self, titles: bool) -> int:
        """Blank ones, and `titles` padded with separators, which the sniffer takes for a header."""
        rows = self._top(0)
        for count in range(_MOST_TITLES):
            filled, below = (
                [sum(cell is not None for cell in row) for row in rows],
                self._top(count + 1),
            )
            padded = titles and rows and rows[0][-1] is None and 2 * filled[0] <= max(filled)
            if not rows or not (padded or rows == below):
                return count
            rows = below
        return 0

    def _top(self, skip: int) -> list[Any]:
        lines = self._read(header=False, skip=self.arguments["skip"] + skip)
        return list(lines.limit(_MOST_TITLES).fetchall())

    def _converter(self, name: str) -> Callable[[Any], Column]:
        if self.header.count(name) > 1:
            raise _repeated(name)
        return Cells(name, self.types[name], self.shown, self.options, self.doubt)


@contextmanager
def opened(path: str, options: "Files") -> Iterator[Reader]:
    """A reader of a file. Whatever goes wrong with it becomes a GLMError that names the file."""
    settings = {
        "autoinstall_known_extensions": False,
        "autoload_known_extensions": False,
        "temp_directory": "",
        "threads": _THREADS,
    }
    try:
        with ExitStack() as stack:
            database = stack.enter_context(duckdb.connect(config=settings))  # type: ignore[arg-type]
            for setting in _SETTINGS:
                with suppress(duckdb.CatalogException):  # not every version has each
                    database.execute(f"SET {setting}")
            if _is_parquet(path):
                yield Parquet(database, path, options)
            else:
                yield Csv(database, _as_utf8(path, options.encoding, stack), options, path)
    except _FAILURES as error:
        raise GLMError(f"{path} cannot be read. {_explanation(error)}") from error
    except GLMError as error:
        if path in str(error):
            raise
        raise GLMError(f"{path} cannot be read. {error}") from None


def _is_parquet(path: str) -> bool:
    with open(path, "rb") as file:
        start = file.read(4)
    if not start:
        raise GLMError("It is empty.")
    if start == b"PK\x03\x04":
        raise GLMError("It is a workbook or a zip archive. Save or unpack it as CSV.")
    return start == b"PAR1" or path.lower().endswith(".parquet")


def _as_utf8(path: str, encoding: str, stack: ExitStack) -> str:
    """The path of the text as DuckDB can read it: in UTF-8, and packed by gzip at most.

    A copy also has one kind of line end, and no lines of spaces, both of which DuckDB refuses.
    """
    suffix = os.path.splitext(path)[1].lower()
    direct = encoding == "utf-8" and (suffix == ".gz" or suffix not in _OPENERS)
    if direct and os.path.getsize(path) > _TIDIED:
        return path
    copy = stack.enter_context(tempfile.TemporaryFile("w", encoding="utf-8", newline=""))  # noqa: SIM115
    with io.TextIOWrapper(_OPENERS.get(suffix, open)(path, "rb"), encoding) as text:
        copy.writelines("\n" if line.isspace() else line for line in text)
    copy.seek(0)
    return copy.name if isinstance(copy.name, str) else f"/dev/fd/{copy.fileno()}"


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
