"""The cells of a text file's column, as numbers, truth values, dates or labels.

DuckDB hands them over as text, because its own casts are lenient: in a column that starts with
whole numbers it rounds 1.5 to 2, and it reads "yes", "no" and "F" as truth values.
"""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any
from unicodedata import normalize

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from pyglm.arrays import Array
from pyglm.data.variables import Factor, logical
from pyglm.errors import GLMError
from pyglm.sources.part import Column, labels

if TYPE_CHECKING:
    from pyglm.sources.files import Files

MISSING = ("NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null", "\\N")
_NO_NUMBER = ("na", "n/a", "#n/a", "n.a.", "null", "none", "nil", "missing", ".", "-", "--", "?")
_NUMBER = r"(?i)^[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf|infinity|nan)$"
_DECORATED = "^[-+($€£ ]*|[-)%$€£ ]*$"
_WORDY_DATE = r"^(\d\d?\.?[ -]\pL{3,9}\.?|\pL{3,9}\.? \d\d?,)[ -]\d{4}$"
_SEPARATED = r"^[-+]?(\d*[.,]?\d+([eE][-+]?\d+)?|\d{1,3}([., ]\d{3})+([.,]\d+)?)$"


class Cells:
    """Converts one column, a batch at a time. Its first values settle its type for the file."""

    def __init__(self, name: str, sniffed: str, path: str, options: "Files") -> None:
        self.name, self.path, self.options = name, path, options
        self.dated = sniffed.startswith(("DATE", "TIMESTAMP"))
        known = MISSING if options.is_text(name) else options.levels.get(name, ())
        as_text = len(known) > 0
        self.missing = ("", *options.na, *(word for word in MISSING if word not in known))
        self.convert: Callable[[Any], Column] | None = self._labels if as_text else None
        self.start = 0  # the rows before this batch
        self.whole = True  # whether all the numbers so far were

    def __call__(self, cells: Any) -> Column:
        if pa.types.is_floating(cells.type):
            self.convert, self.whole = self._numbers, False
            column = cells.to_numpy(zero_copy_only=False)
        else:
            self.convert = self.convert or self._choose(cells)
            column = self.convert(cells) if self.convert else np.full(len(cells), np.nan)
        self.start += len(cells)
        return column

    def _choose(self, cells: Any) -> Callable[[Any], Column] | None:
        words = self._trimmed(cells).drop_null()
        if not len(words):
            return None
        if self.dated or (self.options.date_format and self._parsed(words[:1]).notna().all()):
            return self._dates
        if _matches(words[:2000], _WORDY_DATE).all():
            return self._dates
        if pc.all(pc.is_in(pc.ascii_lower(words[:2000]), pa.array(["true", "false"]))).as_py():
            return self._truths
        words = self._plain(words[:: len(words) // 2000 + 1]).drop_null()
        strays = len(words) - _matches(words, _NUMBER).sum()
        # A stray word or two among numbers is a fault to report, not a reason to make labels.
        few = strays <= max(len(words) // 100, len(words) > 10)
        bare = pc.replace_substring_regex(pc.replace_substring(words, "!", "."), _DECORATED, "")
        return self._numbers if few or _matches(bare, _SEPARATED).all() else self._labels

    def _trimmed(self, cells: Any) -> Any:
        cells = pc.utf8_trim_whitespace(cells)
        return pc.if_else(pc.is_in(cells, pa.array(self.missing)), None, cells)

    def _plain(self, cells: Any) -> Any:
        """Numbers as Python writes them. A point that is no decimal mark is spoilt with "!"."""
        cells = pc.if_else(pc.is_in(pc.ascii_lower(cells), pa.array(_NO_NUMBER)), None, cells)
        cells = pc.replace_substring(cells, "\N{MINUS SIGN}", "-")
        if self.options.thousands:
            cells = pc.replace_substring(cells, self.options.thousands, "")
        if self.options.decimal != ".":
            cells = pc.replace_substring(cells, ".", "!")
            cells = pc.replace_substring(cells, self.options.decimal, ".")
        return cells

    def _numbers(self, cells: Any) -> Array:
        options = self.options
        if options.decimal == "." and not (options.thousands or options.na):
            with suppress(pa.ArrowInvalid):
                return self._cast(cells)
        plain = self._plain(self._trimmed(cells))
        try:
            return self._cast(plain)
        except pa.ArrowInvalid:
            wrong = ~_matches(plain.fill_null("0"), _NUMBER)
        advice = None
        if re.match(_SEPARATED, cells[int(wrong.argmax())].as_py().strip()):
            advice = (
                "Say how its numbers are written: files(..., decimal=',') for 1234,5, "
                "thousands=',' for 1,234.5, decimal=',' and thousands='.' for 1.234,5"
            )
        raise self._refusal(cells, wrong, "a number", advice)

    def _cast(self, cells: Any) -> Array:
        if self.whole:
            with suppress(pa.ArrowInvalid):  # identifiers can be too long for a float
                return pc.cast(cells, pa.int64()).to_numpy(zero_copy_only=False)
        numbers = pc.cast(cells, pa.float64()).to_numpy(zero_copy_only=False)
        self.whole = False
        return numbers

    def _labels(self, cells: Any) -> Factor:
        found = labels(cells)
        words = tuple(normalize("NFC", str(level).strip()) for level in found.levels)
        kept = [word for word in dict.fromkeys(words) if word not in self.missing]
        return replace(replace(found, levels=words).recoded(kept), unsorted=True)

    def _truths(self, cells: Any) -> Factor:
        words = pc.ascii_lower(self._trimmed(cells))
        codes = pc.index_in(words, pa.array(["false", "true", None])).fill_null(3).to_numpy()
        if (codes == 3).any():
            raise self._refusal(cells, codes == 3, "true or false")
        return logical(codes == 1, codes == 2)

    def _parsed(self, words: Any) -> Any:
        layout = self.options.date_format or "ISO8601"
        dates = pd.to_datetime(words.to_pandas(), format=layout, errors="coerce", utc=True)
        return dates.dt.tz_localize(None)

    def _dates(self, cells: Any) -> Column:
        words = self._trimmed(cells)
        dates = self._parsed(words)
        wrong = dates.isna().to_numpy() & words.is_valid().to_numpy(zero_copy_only=False)
        if wrong.any():
            advice = "Say how its dates are written, as in files(..., date_format='%d/%m/%Y')"
            layout = self.options.date_format or "%Y-%m-%d"
            raise self._refusal(cells, wrong, f"a date of the form {layout}", advice)
        return dates.array

    def _refusal(self, cells: Any, wrong: Array, kind: str, advice: str | None = None) -> GLMError:
        row = int(wrong.argmax())
        value = cells[row].as_py()
        advice = advice or f"Write it plainly, or pass files(..., na={value!r}) if it marks a gap"
        return GLMError(
            f"{self.name!r} holds {value!r} in data row {self.start + row + 1:,} of {self.path}, "
            f"which is not {kind}. {advice}, or text=[{self.name!r}] if the column holds labels."
        )


def _matches(words: Any, pattern: str) -> Array:
    return pc.match_substring_regex(words, pattern).to_numpy(zero_copy_only=False)
