"""What the formats share: the checks on columns, and errors that name the file."""

import lzma
import os
import re
import weakref
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from pyglm.data.convert import library
from pyglm.errors import GLMError, suggestion
from pyglm.sources.ahead import ahead
from pyglm.sources.part import Column

if TYPE_CHECKING:
    from pyglm.sources.files import Files

_FAILURES = (pa.ArrowException, OSError, EOFError, UnicodeError, lzma.LZMAError)


class Reader:
    """A file, to be read once. A subclass gives `columns`, `_arrow` and `_converter`."""

    columns: list[str]

    def __init__(self, path: str, options: "Files") -> None:
        self.path, self.options, self._state = path, options, _state(path)
        self.repeated: Collection[str] = ()  # names that several columns bear
        self.resources = ExitStack()
        weakref.finalize(self, self.resources.close)

    def _arrow(self, names: Sequence[str]) -> Iterator[Any]:
        """Arrow's batches of these columns, in this order."""
        raise NotImplementedError

    def _converter(self, name: str, levels: Collection[str]) -> Callable[[Any], Column]:
        """From Arrow's array to our column. `levels` are those that a model knows."""
        raise NotImplementedError

    def batches(
        self, names: Sequence[str], levels: Mapping[str, Collection[str]]
    ) -> Iterator[tuple[dict[str, Column], int]]:
        """These columns, and how many rows they have, a batch at a time."""
        with blaming(self.path), self.resources:
            for name in names:
                if name in self.repeated:
                    raise GLMError(f"Several columns are named {name!r}. Rename or drop the extra.")
                if name not in self.columns:
                    raise GLMError(f"It has no column {name!r}. {suggestion(name, self.columns)}")
            converters = {name: self._converter(name, levels.get(name, ())) for name in names}
            for batch in self.resources.enter_context(closing(ahead(self._arrow(names)))):
                pairs = zip(converters.items(), batch.columns, strict=False)
                yield {name: convert(cells) for (name, convert), cells in pairs}, len(batch)
            if _state(self.path) != self._state:
                raise GLMError(f"{self.path} changed while it was being read. Try again.")


def _state(path: str) -> tuple[int, int]:
    status = os.stat(path)
    return status.st_size, status.st_mtime_ns


@contextmanager
def blaming(path: str) -> Iterator[None]:
    """Whatever goes wrong with a file becomes a GLMError that names it."""
    try:
        yield
    except GLMError as error:
        if path in str(error):
            raise
        raise GLMError(f"{path} cannot be read. {error}") from None
    except Exception as error:
        if not (isinstance(error, _FAILURES) or "duckdb" in library(error)):
            raise
        raise GLMError(f"{path} cannot be read. {_explanation(error)}") from error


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
