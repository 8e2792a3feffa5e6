"""A CSV file or the like, read by DuckDB."""

import bz2
import gzip
import io
import lzma
import os
import tempfile
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import duckdb
import pyarrow as pa

from pyglm.errors import warn
from pyglm.parallel import cores
from pyglm.sources.formats.cells import Cells
from pyglm.sources.formats.dialect import Dialect
from pyglm.sources.formats.last_line import looks_cut, rows_above_totals
from pyglm.sources.formats.reader import Reader
from pyglm.sources.part import Column

if TYPE_CHECKING:
    from pyglm.sources.files import Files

_BATCH = 2**16  # rows
_THREADS = min(cores(), 4)  # each holds buffers of its own
_TIDIED = 2**23  # bytes, up to which a file may well have been edited by hand
_END = 2**16  # bytes, within which the first line and the last are looked for
_SETTINGS: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "temp_directory": "",
    "threads": _THREADS,
    "enable_external_file_cache": False,  # this and the next would hold the file in memory
    "read_ahead_depth": 0,
}
_OPENERS: dict[str, Any] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": lambda path, _: pa.input_stream(path),  # DuckDB does not notice if one is cut short
}


class Delimited(Reader):
    def __init__(self, path: str, options: "Files") -> None:
        super().__init__(path, options)
        database = self.resources.enter_context(duckdb.connect(config=_SETTINGS))
        database.execute("SET enable_progress_bar = false; SET streaming_buffer_size = '16MB'")
        text = self._as_utf8()
        first, self.end = _ends(text)
        self.dialect = dialect = Dialect(database, text, first, options.sep, options.skip)
        self.columns, self.repeated = list(dialect.places), dialect.repeated
        # Where fields end in semicolons, a point often marks thousands.
        self.doubt = dialect.sep == ";" and not (options.decimal or options.thousands)
        self.decimals: set[int] = set()  # the places of the columns that DuckDB may parse itself
        # Without a limit, DuckDB keeps every buffer that it has read.
        database.execute(f"SET memory_limit = '{64 + _THREADS * (24 + dialect.width // 4)}MB'")

    def _as_utf8(self) -> str:
        """The path of the text as DuckDB can read it: in UTF-8, and packed by gzip at most.

        A copy also has one kind of line end, and no lines of spaces, both of which DuckDB refuses.
        """
        suffix, encoding = os.path.splitext(self.path)[1].lower(), self.options.encoding
        direct = encoding == "utf-8" and (suffix == ".gz" or suffix not in _OPENERS)
        if direct and os.path.getsize(self.path) > _TIDIED:
            return self.path
        copy = tempfile.TemporaryFile("w", encoding="utf-8", newline="")  # noqa: SIM115
        self.resources.enter_context(copy)
        with io.TextIOWrapper(_OPENERS.get(suffix, open)(self.path, "rb"), encoding) as text:
            copy.writelines("\n" if line.isspace() else line for line in text)
        copy.seek(0)
        return copy.name if isinstance(copy.name, str) else f"/dev/fd/{copy.fileno()}"

    def _converter(self, name: str, levels: Collection[str]) -> Callable[[Any], Column]:
        place, options = self.dialect.places[name], self.options
        sniffed, labels = self.dialect.types[place], levels or options.is_text(name)
        if sniffed == "DOUBLE" and options.plain and not (self.doubt or labels):
            self.decimals.add(place)
        return Cells(name, sniffed, levels, self.path, options, self.doubt)

    def _arrow(self, names: Sequence[str]) -> Iterator[Any]:
        """DuckDB parses plain decimals, which is quicker, until it meets a cell that is not one."""
        n, done = self._judge_last_line(names), 0
        fields = ", ".join(f"c{self.dialect.places[name]}" for name in names) or "c0"
        if n is None:
            try:
                for batch in self._rows(self.decimals).project(fields).to_arrow_reader(_BATCH):
                    done += len(batch)
                    yield batch
                return
            except (duckdb.Error, pa.ArrowException, OSError) as error:
                if "Conversion Error" not in str(error):
                    raise
        yield from self._rows().project(fields).limit(n or 2**61, done).to_arrow_reader(_BATCH)

    def _rows(self, decimals: Collection[int] = ()) -> Any:
        """Lines of nothing but separators are no rows."""
        rows = self.dialect.rows(decimals)
        some = " OR ".join(f"{name} IS NOT NULL" for name in rows.columns)
        return rows.filter(f"({some}) IS TRUE") if self.dialect.width > 1 else rows

    def _judge_last_line(self, names: Sequence[str]) -> int | None:
        """The number of rows, if a row of totals follows them."""
        dialect, lines = self.dialect, self.end.splitlines()
        last = next(filter(any, map(dialect.split, reversed(lines))), [])
        if len(last) != dialect.width:
            return None
        top = list(filter(any, dialect.top[1:]))
        if n := rows_above_totals(last, top, self._rows, self.options, self.path):
            warn(f"The last row of {self.path} holds the totals of the others, and is left out.")
            return n
        unended = not self.end.endswith(("\n", "\r", '"'))
        if unended and dialect.width - 1 in map(dialect.places.get, names):
            others = self._rows().project(f"c{dialect.width - 1}").limit(2000).fetchall()[:-1]
            if looks_cut(last[-1], [cell or "" for (cell,) in others]):
                warn(
                    f"{self.path} may be cut short: it stops within a line, at {last[-1]!r}, which "
                    f"is unlike the rest of {self.columns[-1]!r}. If it is whole, end that line."
                )
        return None


def _ends(path: str) -> tuple[str, str]:
    """The first line, and the last few. Those of a packed file are out of reach."""
    packed = path.lower().endswith(".gz")
    with (gzip.open if packed else open)(path, "rb") as file:
        first, end = file.readline(_END), b""
        if not packed:
            file.seek(max(file.seek(0, os.SEEK_END) - _END, 0))
            end = file.read()
        file.seek(0)  # where /dev/fd shares one position among its readers
    return first.decode("utf-8-sig", "replace").strip("\r\n"), end.decode(errors="replace")
