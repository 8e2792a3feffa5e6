"""The cells of a text file's column, as numbers, logical values, dates or labels.

DuckDB hands them over as text, because its own casts are lenient: in a column that starts with
whole numbers it rounds 1.5 to 2, and it reads "yes", "no" and "F" as truth values.
"""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from unicodedata import normalize

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pandas.tseries.api import guess_datetime_format

from pyglm.arrays import Array
from pyglm.data.partition import MIXED_OFFSETS, Column, compact, labels
from pyglm.data.text import MISSING, tidied
from pyglm.data.variables import PADDED, Factor, logical
from pyglm.errors import GLMError, warn
from pyglm.io.options import ReadOptions
from pyglm.io.reader import without_na

_NO_NUMBER = ("na", "n/a", "#n/a", "n.a.", "null", "none", "missing", ".", "?")
_ZERO_OR_NOT = ("-", "--", "nil", "\N{EN DASH}", "\N{EM DASH}")  # which accounts write for 0
_OFFSET = r":\d\d(?:\.\d+)? ?(?P<offset>Z|[-+]\d\d(?::?\d\d)?)$"
_NUMBER = r"(?i)^[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf|infinity|nan)$"
_DECORATED = "^[-+($€£¥₹ ]*|[-)%$€£¥₹ ]*$"
_SEPARATED = r"^[-+]?(\d*[.,]?\d+([eE][-+]?\d+)?|\d{1,3}([., ']\d{3})+([.,]\d+)?)$"
_THOUSANDS_OR_NOT = r"^[-+]?(0|[1-9]\d?\d?(\.\d{3})?)$"
_LOOKALIKES = {  # what spreadsheets and web pages write for a plain mark
    "\N{MINUS SIGN}": "-",
    "\N{RIGHT SINGLE QUOTATION MARK}": "'",
    "\N{NO-BREAK SPACE}": " ",
    "\N{NARROW NO-BREAK SPACE}": " ",
}
_PLAIN_MARKS = str.maketrans(_LOOKALIKES)
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)"
_DAYS = (
    r"\d{4}[-/]\d\d?[-/]\d\d?",
    r"\d\d?[-/.]\d\d?[-/.](19|20)\d\d",
    r"\d\d?/\d\d?/\d\d",
    r"(\d\d?\.?[ -][^\W\d]{3,9}\.?|[^\W\d]{3,9}\.? \d\d?,)[ -]\d{4}",
    rf"\d\d?[-/ ]?{_MONTH}[-/ ]?(\d\d){{1,2}}",
    rf"{_MONTH}[^\W\d]* \d\d? \d{{4}}",
)
_DATE = rf"(?i)([^\W\d]+,? )?({'|'.join(_DAYS)})(,?[ T:]\d\d?:\d\d.*)?$"  # any weekday and time
_DATE_NAME = re.compile(r"(?i:(?<![a-z])(date|datum|dob|fecha)(time|s)?(?![a-z]))|Date(?![a-z])")
_SERIALS = (3654, 73_050)  # the days from 1910 to 2099, as a spreadsheet counts them


class Cells:
    """Converts one column, a batch at a time. Its first values settle its type for the file."""

    def __init__(
        self,
        name: str,
        own: str,
        sniffed: str,
        path: str,
        options: ReadOptions,
        ambiguous_point: bool,
    ) -> None:
        self.name, self.path, self.options = name, path, options
        self.ambiguous_point = ambiguous_point  # whether a point may mark thousands
        self.dated = sniffed.startswith(("DATE", "TIMESTAMP"))
        kind, known = (options.expected or {}).get(name, ("", ()))
        self.verbatim = options.is_text(name) or options.is_text(own)
        known, as_text = MISSING if self.verbatim else known, self.verbatim or kind == "labels"
        self.known, self.spelt = known, {tidied(level): level for level in known}
        self.missing = ("", *options.na, *(word for word in MISSING if word not in known))
        self.convert: Callable[[pa.Array], Column] | None = self._labels if as_text else None
        if kind == "numbers" and not (as_text or self.dated or sniffed == "BOOLEAN"):
            self.convert = self._numbers
        self.may_be_parsed = not (as_text or ambiguous_point)  # as decimals, by DuckDB
        # Each label so far by its case-folded form; None once there is no more to warn of.
        self.spellings: dict[str, str] | None = None if as_text else {}
        self.start = 0  # the rows before this batch
        self.whole = True  # whether all the numbers so far were
        self.serial: bool | None = None if _DATE_NAME.search(name) else False  # until it is seen
        self.layout = None if options.date_format == "serial" else options.date_format

    def __call__(self, cells: pa.Array) -> Column:
        if pa.types.is_floating(cells.type):
            self.convert, self.whole = self._numbers, False
            self.options.padded[self.name] = False
            column = cells.to_numpy(zero_copy_only=False)
        else:
            self.convert = self.convert or self._choose(cells)
            column = self.convert(cells) if self.convert else np.full(len(cells), np.nan)
        self.start += len(cells)
        if self.convert != self._numbers:
            return column
        return self._serial_dates(without_na(column, self.name, self.options))

    def _serial_dates(self, numbers: Array) -> Column:
        """Convert a spreadsheet's serial dates if asked to; otherwise only warn of them."""
        asked = self.options.date_format == "serial"
        if not isinstance(numbers, np.ndarray):
            return numbers
        if self.serial is None and not np.isnan(numbers).all():
            self.serial = _SERIALS[0] <= np.nanmin(numbers) <= np.nanmax(numbers) <= _SERIALS[1]
            if self.serial and not asked:
                warn(
                    f"{self.name!r} holds numbers such as {np.nanmax(numbers):.0f} in {self.path}, "
                    "which look like a spreadsheet's serial dates but are read as plain numbers. "
                    "If they are dates, pass files(..., date_format='serial')."
                )
        if not (self.serial and asked):
            return numbers
        return pd.to_datetime(numbers, unit="D", origin="1899-12-30").round("ms").array

    def _choose(self, cells: pa.Array) -> Callable[[pa.Array], Column] | None:
        words = self._trimmed(cells).drop_null()
        if not len(words):
            return None
        if self.dated or (self.layout and self._parsed(words[:1]).notna().all()):
            return self._dates
        some = words[:2000].unique()[:200].to_pylist()
        if _nearly_all(np.array([bool(re.match(_DATE, word)) for word in some])):
            return self._dates
        if pc.all(pc.is_in(pc.ascii_lower(words[:2000]), pa.array(["true", "false"]))).as_py():
            return self._logical
        words = _plain(words[:: len(words) // 2000 + 1], self.options).drop_null()
        unclear = pc.is_in(pc.ascii_lower(words), pa.array(_ZERO_OR_NOT))
        words = words if pc.all(unclear).as_py() else words.filter(pc.invert(unclear))
        bare = pc.replace_substring_regex(pc.replace_substring(words, "!", "."), _DECORATED, "")
        numeric = _nearly_all(_matches(words, _NUMBER)) or _matches(bare, _SEPARATED).all()
        return self._numbers if numeric else self._labels

    def _trimmed(self, cells: pa.Array) -> pa.Array:
        cells = pc.utf8_trim_whitespace(cells)
        return pc.if_else(pc.is_in(cells, pa.array(self.missing)), None, cells)

    def _numbers(self, cells: pa.Array) -> Column:
        if self.options.plain:
            with suppress(pa.ArrowInvalid):
                return self._integers(cells) if self.whole else self._cast(cells)
        plain = _plain(self._trimmed(cells), self.options)
        try:
            return self._cast(plain)
        except pa.ArrowInvalid:
            wrong = ~_matches(plain.fill_null("0"), _NUMBER)
        advice, cell = None, cells[int(wrong.argmax())].as_py().strip()
        if cell.lower() in _ZERO_OR_NOT:
            advice = f"Write 0 if it means zero, or pass files(..., na={cell!r}) if it is missing"
        elif re.match(_SEPARATED, cell.translate(_PLAIN_MARKS)):
            advice = (
                "Say how its numbers are written: files(..., decimal=',') for 1234,5, "
                "thousands=',' for 1,234.5, decimal=',' and thousands='.' for 1.234,5, "
                "thousands=' ' for 1 234"
            )
        raise self._error(cells, wrong, "a number", advice)

    def _cast(self, cells: pa.Array) -> Column:
        if self.whole:
            with suppress(pa.ArrowInvalid):
                return self._integers(cells)
        numbers = pc.cast(cells, pa.float64()).to_numpy(zero_copy_only=False)
        too_long = self.whole and (abs(numbers) >= 2**63).any()
        if too_long and _matches(cells.drop_null(), r"^[-+]?\d+$").all():
            if self._is_padded(cells):
                return self._labels(cells)
            return pd.array([cell and int(cell) for cell in cells.to_pylist()], object)
        if self.whole and self.ambiguous_point:
            self._check_points(cells)
        self.whole = self.options.padded[self.name] = False
        return numbers

    def _integers(self, cells: pa.Array) -> Column:
        """Exact integers, since identifiers can be too long for a float; or zero-padded codes."""
        integers = pc.cast(cells, pa.int64())
        if self._is_padded(cells):
            return self._labels(cells)
        return compact(integers, self.name) if cells.null_count else integers.to_numpy()

    def _is_padded(self, cells: pa.Array) -> bool:
        """Whether these whole numbers, or earlier ones, include a code such as 007 or 02134.

        Two digits, as in months and hours, make a number. So do new rows for a fitted model.
        """
        if self.options.expected is None and self.name not in self.options.padded:
            codes = pc.and_(pc.starts_with(cells, "0"), pc.greater(pc.binary_length(cells), 2))
            if pc.any(codes).as_py():
                self.options.padded[self.name] = True
        return self.options.padded.get(self.name, False)

    def _check_points(self, cells: pa.Array) -> None:
        """Refuse if every point is followed by three digits, as in 19.000."""
        cells = cells.drop_null()
        if len(cells) and _matches(cells, _THOUSANDS_OR_NOT).all():
            for cell in cells.filter(pc.match_substring(cells, "."))[:1].to_pylist():
                raise GLMError(
                    f"{self.name!r} holds {cell!r} in {self.path}, where the point could mark "
                    "thousands. If so, pass files(..., decimal=',', thousands='.'); if it is a "
                    "decimal point, decimal='.'."
                )

    def _labels(self, cells: pa.Array) -> Factor:
        found = labels(cells)
        words = tuple(self._label(str(level)) for level in found.levels)
        kept = [word for word in dict.fromkeys(words) if word not in self.missing]
        self._warn_of_spellings(kept)
        return replace(
            replace(found, levels=words).recoded(kept),
            unsorted=True,
            text=PADDED if self.convert == self._numbers else True,
        )

    def _warn_of_spellings(self, words: list[str]) -> None:
        """Warn once. Short labels, such as the genotypes Aa and AA, differ by case on purpose."""
        if self.spellings is None:
            return
        for word in words:
            key = normalize("NFKC", word).casefold().rstrip(".")
            if len(key) > 2 and (other := self.spellings.setdefault(key, word)) != word:
                self.spellings = None
                warn(
                    f"{self.name!r} holds both {other!r} and {word!r} in {self.path}, which count "
                    f"as two levels. Spell them alike, or pass files(..., text=[{self.name!r}])."
                )
                return

    def _label(self, cell: str) -> str:
        """Cells that look the same are one label, spelt as the model spells it if there is one."""
        if self.verbatim:
            return cell.strip()
        return cell if cell in self.known else self.spelt.get(word := tidied(cell), word)

    def _logical(self, cells: pa.Array) -> Factor:
        words = pc.ascii_lower(self._trimmed(cells))
        codes = pc.index_in(words, pa.array(["false", "true", None])).fill_null(3).to_numpy()
        if (codes == 3).any():
            raise self._error(cells, codes == 3, "true or false")
        return logical(codes == 1, codes == 2)

    def _parsed(self, words: pa.Array) -> pd.Series:
        layout = self.layout or "ISO8601"
        dates = pd.to_datetime(words.to_pandas(), format=layout, errors="coerce", utc=True)
        first = words.drop_null()[:1]
        if not (len(first) and _matches(first, _OFFSET).all()):
            return dates.dt.tz_localize(None)
        offsets = pc.struct_field(pc.extract_regex(words, _OFFSET), 0).drop_null().unique()
        zone = (
            pd.Timestamp(f"2000-01-01T00:00{offsets[0]}").tz if len(offsets) == 1 else MIXED_OFFSETS
        )
        return dates.dt.tz_convert(self.options.tz or zone)

    def _dates(self, cells: pa.Array) -> Column:
        words = self._trimmed(cells)
        dates = self._parsed(words)
        wrong = dates.isna().to_numpy() & words.is_valid().to_numpy(zero_copy_only=False)
        if wrong.any():
            advice = _date_advice(words[int(wrong.argmax())].as_py())
            layout = self.layout or "%Y-%m-%d"
            raise self._error(cells, wrong, f"a date of the form {layout}", advice)
        return dates.array

    def _error(
        self, cells: pa.Array, wrong: Array, kind: str, advice: str | None = None
    ) -> GLMError:
        row = int(wrong.argmax())
        value = cells[row].as_py()
        advice = advice or f"Write it plainly, or pass files(..., na={value!r}) if it is missing"
        return GLMError(
            f"{self.name!r} holds {value!r} in data row {self.start + row + 1:,} of {self.path}, "
            f"which is not {kind}. {advice}, or text=[{self.name!r}] if the column holds labels."
        )


def numbers_among(cells: pa.Array, options: ReadOptions) -> Array:
    """The cells as floats, with NaN for those that are not numbers."""
    plain = _plain(pc.utf8_trim_whitespace(cells), options)
    plain = pc.if_else(pc.match_substring_regex(plain, _NUMBER), plain, None)
    return pc.cast(plain, pa.float64()).to_numpy(zero_copy_only=False)


def _plain(cells: pa.Array, options: ReadOptions) -> pa.Array:
    """Numbers as Python writes them. A point that is no decimal mark becomes "!", to fail later."""
    cells = pc.if_else(pc.is_in(pc.ascii_lower(cells), pa.array(_NO_NUMBER)), None, cells)
    if not pc.all(pc.string_is_ascii(cells)).as_py():
        for lookalike, mark in _LOOKALIKES.items():
            cells = pc.replace_substring(cells, lookalike, mark)
    if options.thousands:
        cells = _ungrouped(cells, options.thousands.translate(_PLAIN_MARKS))
    if options.decimal not in (None, "."):
        cells = pc.replace_substring(cells, ".", "!")
        cells = pc.replace_substring(cells, options.decimal, ".")
    return cells


def _ungrouped(cells: pa.Array, mark: str) -> pa.Array:
    """Without the marks between thousands. One that is out of place, as in 1,5, stays."""
    m = rf"\x{{{ord(mark):x}}}"
    grouped = rf"^[-+]?[1-9]\d?\d?({m}\d\d\d?)*{m}\d\d\d([^\d{m}]\d*)?$"
    bare = pc.replace_substring(cells, mark, "")
    return pc.if_else(pc.match_substring_regex(cells, grouped), bare, cells)


def _date_advice(cell: str) -> str | None:
    if not any(map(str.isdigit, cell)):
        return None
    # With a numeric month, a guess could swap it with the day.
    layout = guess_datetime_format(cell) if re.search("[a-z]{3}", cell.lower()) else None
    return f"Say how its dates are written, as in files(..., date_format={layout or '%d/%m/%Y'!r})"


def _nearly_all(fits: Array) -> bool:
    """A stray word or two among numbers or dates is a fault to report, not a sign of labels."""
    return len(fits) - int(fits.sum()) <= max(len(fits) // 100, len(fits) > 10)


def _matches(words: pa.Array, pattern: str) -> Array:
    return pc.match_substring_regex(words, pattern).to_numpy(zero_copy_only=False)
