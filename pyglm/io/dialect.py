"""The layout of a text file: DuckDB's detection, corrected for titles and R's row names.

Paths and options are passed as values and columns go by number, so no user's text becomes SQL.
"""

import csv
import glob
import re
from collections import Counter
from collections.abc import Container, Sequence
from typing import Any

import duckdb

from pyglm.data.text import MISSING, is_number
from pyglm.errors import GLMError, listing
from pyglm.io.plain_text import REPEATED_ROW_NAMES, Text

_BUFFER = 2**22  # bytes
_HEAD_LINES = 30  # lines, among which the header is looked for


class Dialect:
    """`names` and `types` have an entry for each field of a line. Only `places` are columns."""

    def __init__(
        self, database: duckdb.DuckDBPyConnection, text: Text, names: Sequence[str] | None
    ) -> None:
        self.database, self.path, (_, sep, skip) = database, glob.escape(text.path), text
        self.sep, escape, self.skip, fields, _ = self._sniff(sep=sep, skip=skip, header=not names)
        self.escape, self.width = escape if escape == "\\" else '"', len(fields)
        with open(text.path, encoding="utf-8-sig", errors="replace") as file:
            lines = [file.readline(2**20).strip("\r\n") for _ in range(2 * _HEAD_LINES)]
        above = list(names) if names else None
        if above is None and skip is None:
            above = self._header_above_row_names(lines[0])
        self.has_header = above is None
        if above is None and (titles := self._lines_above_header(skip is None)):
            self.skip += titles
            fields = self._sniff(sep=self.sep, skip=self.skip, header=True)[3]
        if names and len(names) != self.width:
            raise GLMError(f"names= has {len(names)} names, but its rows have {self.width} fields.")
        self.types = [field["type"] for field in fields]
        self._name([field["name"] for field in fields], above)
        if above and not names and len({row[0] for row in self.top}) < len(self.top):
            raise GLMError(REPEATED_ROW_NAMES)
        if skip is None:
            self._check_top(lines[: self.skip], names is None)

    def _check_top(self, skipped: list[str], header: bool) -> None:
        """Neither the lines that are skipped nor the header may be rows of data."""
        if self.skip > _HEAD_LINES or not self._is_title(skipped, header):
            raise GLMError(
                f"Its first {self.skip:,} lines look like data, but have other fields than the "
                "rest. Make them alike, or pass files(..., skip=) if they are to be left out."
            )
        names = list(self.places)
        if header and all(map(is_number, names)) and names != list(map(str, range(len(names)))):
            raise GLMError(
                f"Its first row, {listing(names)}, holds numbers and no header. Name the columns "
                f"with files(..., names=[...]), or if these are their names, pass skip={self.skip}."
            )

    def _is_title(self, lines: list[str], header: bool) -> bool:
        """Whether these lines are a title, or notes such as "Rows,4", and not a table."""
        cells = [list(filter(None, map(str.strip, self.split(line)))) for line in lines]
        rows = [row for row in cells if len(row) > 1]
        if len(rows) <= header:
            return True
        keys = {row[0] for row in rows if not is_number(row[0])}
        first, names = set(rows[0]), set(self.places)
        if len(keys) < len(rows) or first <= names or names <= first:
            return False
        brief = header and len(rows) == 2 and not any(map(is_number, rows[1]))
        return brief or not cells[-1]  # longer notes must end in a blank line

    def rows(self, decimals: Container[int] = (), **changes: Any) -> duckdb.DuckDBPyRelation:
        """DuckDB's lazy relation: text, but for the fields whose places are among `decimals`."""
        types = {f"c{j}": "DOUBLE" if j in decimals else "VARCHAR" for j in range(self.width)}
        return self.database.read_csv(
            self.path,
            columns=types,
            sep=self.sep,
            quotechar='"',
            escapechar=self.escape,
            comment="",
            auto_detect=False,
            hive_partitioning=False,
            buffer_size=_BUFFER,
            **{"header": self.has_header, "skiprows": self.skip} | changes,
        )

    def split(self, line: str) -> list[str]:
        """A line's fields; none if the separator is too long, or a field is, for Python's csv."""
        try:
            return next(csv.reader([line], delimiter=self.sep))
        except (csv.Error, TypeError):
            return []

    def _sniff(self, **given: Any) -> Any:
        # Left to itself the sniffer takes rows that start with # for comments, and drops them.
        given |= {"quote": '"', "comment": "", "nullstr": ["", *MISSING], "buffer_size": _BUFFER}
        given = {name: value for name, value in given.items() if value is not None}
        named = "".join(f", {name} = ?" for name in given)
        query = f"SELECT Delimiter, Escape, SkipRows, Columns, HasHeader FROM sniff_csv(?{named})"
        return self.database.execute(query, [self.path, *given.values()]).fetchall()[0]

    def _header_above_row_names(self, first: str) -> list[str] | None:
        """R's write.table gives its row names no name, so the sniffer skips its header."""
        names = self.split(first)
        if self.skip != 1 or len(names) != self.width - 1:
            return None
        prose = self.width == 2 or any(name != name.strip() for name in names)
        if (prose and not first.startswith('"')) or self._sniff(sep=self.sep, skip=1)[4]:
            return None
        if not first.startswith('"'):  # as R's is, unless it was told otherwise
            raise GLMError(
                f"Its header has {len(names)} names, but its rows have {self.width} fields. "
                "Name the extra field. If it is R's row names, write with row.names = FALSE."
            )
        return ["", *names]

    def _lines_above_header(self, titles: bool) -> int:
        """Count blank lines, and `titles` padded with separators, which DuckDB takes as header."""
        self.top = self._top(0)
        rows = self.top
        for count in range(_HEAD_LINES):
            filled = [sum(cell is not None for cell in row) for row in rows]
            below = self._top(count + 1)
            padded = titles and rows and rows[0][-1] is None and 2 * filled[0] <= max(filled)
            if not rows or not (padded or rows == below):
                self.top = rows
                return count
            rows = below
        return 0

    def _top(self, skip: int) -> list[Any]:
        return list(
            self.rows(header=False, skiprows=self.skip + skip).limit(_HEAD_LINES).fetchall()
        )

    def _name(self, sniffed: list[str], above: list[str] | None) -> None:
        """DuckDB names a field that has no name of its own, but takes X for a repeat of x."""
        if above is not None:
            self.top = [above, *self._top(0)]
        header = [(cell or "").strip() for cell in self.top[0]] if self.top else sniffed
        counts = Counter(header)
        self.repeated = {name for name in counts if name and counts[name] > 1}
        self.places: dict[str, int] = {}
        for j, (own, name) in enumerate(zip(header, sniffed, strict=True)):
            # A first field without a name is pandas' index, or R's row names.
            if own or (j > 0 and any(row[j] for row in self.top)):
                self.places[own if own and counts[own] == 1 else name] = j
        if self.width == 1 and re.search(r"[,;\t|]", header[0]):
            raise GLMError(
                f"Its lines do not split into the fields of its header, {header[0]!r:.80}. "
                "Is it cut short, or has a line a field too many? If not, pass files(..., sep=)."
            )
