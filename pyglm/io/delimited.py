"""A CSV file or the like, read by DuckDB."""

import os
import tempfile
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any

import duckdb
import pyarrow as pa

from pyglm.data.partition import Column
from pyglm.errors import warn
from pyglm.io.cells import Cells
from pyglm.io.dialect import Dialect
from pyglm.io.last_line import looks_cut, rows_above_totals
from pyglm.io.options import ReadOptions
from pyglm.io.plain_text import as_text
from pyglm.io.reader import Reader
from pyglm.parallel import cores

_BATCH = 2**16  # rows
_THREADS = min(cores(), 4)  # each holds buffers of its own
_END = 2**16  # bytes, within which the last line is looked for
_SETTINGS: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "temp_directory": "",
    "threads": _THREADS,
    "enable_external_file_cache": False,  # this and the next would hold the file in memory
    "read_ahead_depth": 0,
}


class Delimited(Reader):
    def __init__(self, path: str, options: ReadOptions) -> None:
        super().__init__(path, options)
        folder = tempfile.TemporaryDirectory(prefix="pyglm", ignore_cleanup_errors=True)
        text = as_text(path, options, self.resources.enter_context(folder))
        database = self.resources.enter_context(duckdb.connect(config=_SETTINGS))
        database.execute("SET enable_progress_bar = false; SET streaming_buffer_size = '16MB'")
        self.end = _last_lines(text.path)
        self.dialect = dialect = Dialect(database, text, options.names)
        self.columns, self.repeated = list(dialect.places), dialect.repeated
        # Where fields end in semicolons, a point often marks thousands.
        self.ambiguous_point = dialect.sep == ";" and not (options.decimal or options.thousands)
        self.decimals: set[int] = set()  # the places of the columns that DuckDB may parse itself
        # Without a limit, DuckDB keeps every buffer that it has read.
        database.execute(f"SET memory_limit = '{64 + _THREADS * (24 + dialect.width // 4)}MB'")

    def _converter(self, name: str, own: str) -> Callable[[pa.Array], Column]:
        place, options = self.dialect.places[own], self.options
        cells = Cells(
            name, own, self.dialect.types[place], self.path, options, self.ambiguous_point
        )
        if self.dialect.types[place] == "DOUBLE" and options.plain and cells.may_be_parsed:
            self.decimals.add(place)
        return cells

    def _batches(self, names: Sequence[str]) -> Iterator[tuple[list[pa.Array], int]]:
        totals = self._check_last_line(names)
        if totals is None:
            batches = self._parsed(names)
        elif self.options.every_line:
            batches = self._without_totals(names)
        else:
            batches = (
                self._rows().project(self._fields(names)).limit(totals).to_arrow_reader(_BATCH)
            )
        return ((batch.columns, len(batch)) for batch in batches)

    def _fields(self, names: Sequence[str]) -> str:
        return ", ".join(f"c{self.dialect.places[n]} AS f{j}" for j, n in enumerate(names)) or "c0"

    def _parsed(self, names: Sequence[str]) -> Iterator[pa.RecordBatch]:
        """DuckDB parses plain decimals, which is quicker, until it meets a cell that is not one."""
        fields, every, done = self._fields(names), self.options.every_line, 0
        try:
            for batch in self._rows(self.decimals, every).project(fields).to_arrow_reader(_BATCH):
                done += len(batch)
                yield batch
            return
        except (duckdb.Error, pa.ArrowException, OSError) as error:
            if "Conversion Error" not in str(error):
                raise
        yield from self._rows((), every).project(fields).limit(2**61, done).to_arrow_reader(_BATCH)

    def _without_totals(self, names: Sequence[str]) -> Iterator[pa.RecordBatch]:
        """Every line, with the row of totals replaced by missing values."""
        rows = self._rows((), True)
        numbered = rows.project(f"row_number() OVER () AS line, {_any_value(rows)} AS used")
        ((last,),) = numbered.filter("used").max("line").fetchall()
        rows = rows.project(self._fields(names))
        yield from rows.limit(last - 1).to_arrow_reader(_BATCH)
        for batch in rows.limit(2**61, last - 1).to_arrow_reader(_BATCH):
            yield pa.table(
                [pa.nulls(len(batch), pa.string())] * batch.num_columns, batch.schema.names
            ).to_batches()[0]

    def _rows(self, decimals: Collection[int] = (), empty: bool = False) -> duckdb.DuckDBPyRelation:
        """Lines of nothing but separators are no rows, unless the `empty` ones are wanted."""
        rows = self.dialect.rows(decimals)
        return rows if empty or self.dialect.width == 1 else rows.filter(_any_value(rows))

    def _check_last_line(self, names: Sequence[str]) -> int | None:
        """The number of rows, if a row of totals follows them."""
        dialect, lines = self.dialect, self.end.splitlines()
        last = next(filter(any, map(dialect.split, reversed(lines))), [])
        if len(last) != dialect.width:
            return None
        top = list(filter(any, dialect.top[1:]))
        if n := rows_above_totals(last, top, self._rows, self.options, self.path):
            fate = "counts as missing" if self.options.every_line else "is left out"
            warn(f"The last row of {self.path} holds the totals of the others, and {fate}.")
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


def _any_value(rows: duckdb.DuckDBPyRelation) -> str:
    return f"({' OR '.join(f'{name} IS NOT NULL' for name in rows.columns)}) IS TRUE"


def _last_lines(path: str) -> str:
    with open(path, "rb") as file:
        file.seek(max(file.seek(0, os.SEEK_END) - _END, 0))
        return file.read().decode(errors="replace")
