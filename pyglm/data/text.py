"""Text columns: the order of their levels, and numbers that only look like text."""

import re
import unicodedata
from collections.abc import Sequence
from functools import lru_cache

from pyglm.errors import GLMError, listing

_PUNCTUATION = "\t\n _-,;:!?.'\"()[]{}@*/\\&#%`^+<=>|~$"
_BEFORE_DIGITS = {ord(mark): rank for rank, mark in enumerate(_PUNCTUATION)}
_LETTERS = _BEFORE_DIGITS | str.maketrans({"ø": "o", "æ": "ae", "œ": "oe", "ł": "l", "đ": "d"})


@lru_cache(1024)
def english_order(text: str) -> tuple[str, str, str]:
    """A sort key by letter, then accent, then case, as in an English locale."""
    letters = accented = text.casefold()
    if not text.isascii():
        accented = unicodedata.normalize("NFKD", accented)
        letters = "".join(c for c in accented if not unicodedata.combining(c))
    return letters.translate(_LETTERS), accented, text.swapcase()


MISSING = ("NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null", "\\N")  # in a file
_NO_BREAK = re.compile("[\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}]")


def tidied(label: str) -> str:
    """The label stripped and in Unicode form NFC, with no-break spaces as plain ones."""
    label = label.strip()
    return label if label.isascii() else _NO_BREAK.sub(" ", unicodedata.normalize("NFC", label))


def exact_spellings(labels: Sequence[str]) -> tuple[str, ...]:
    """The labels that a file's reader would change, and those that it would change them into."""
    unusual = [label for label in labels if label in MISSING or tidied(label) != label]
    return tuple(dict.fromkeys([*unusual, *sorted(set(map(tidied, unusual)) & set(labels))]))


_MISSING_MARKS = {"", "?", "??", ".", "-", "--", "*", "na", "n/a", "#n/a", "nan", "null", "none"}
_DECORATION = str.maketrans(
    "", "", ",.'%$€£ \N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{MINUS SIGN}"
)
_MANY_LEVELS = 20
is_number = re.compile(r"\s*[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?\s*").fullmatch


@lru_cache(1024)
def _looks_numeric(word: str) -> bool:
    return bool(is_number(word.translate(_DECORATION)))


def refuse_numbers_as_text(
    levels: Sequence[object], n: int, name: str, strict: bool = False
) -> None:
    """Raise if a factor looks like numbers with a missing-value mark or decimal commas."""
    sample = [str(level) for level in levels[:: len(levels) // 200 + 1]]
    if 4 * sum(map(_looks_numeric, sample)) < len(sample):
        return
    words = [str(level) for level in levels]
    unparsed = [word for word in words if not is_number(word)]
    non_numbers = [word for word in unparsed if not _looks_numeric(word)]
    count = len(words) - len(non_numbers)
    if count < max(2, len(non_numbers)):
        return
    many = count > _MANY_LEVELS and count >= 4 * len(non_numbers)
    marked = bool(non_numbers) and all(
        word.strip().lower() in _MISSING_MARKS for word in non_numbers
    )
    commas = sum("," in word for word in unparsed) > len(non_numbers) + 1
    if unparsed:
        is_numeric = many or (count > 2 and (marked or commas))
    else:  # whole numbers that repeat, such as postcodes, are labels
        is_numeric = many and (count > n / 5 or any("." in word for word in words))
    if is_numeric or strict:
        cause = (
            f"because of {listing(non_numbers or unparsed)}"
            if unparsed
            else f"such as {listing(words, 3)}"
        )
        raise GLMError(
            f"{name!r} holds numbers that arrived as text, {cause}. For a file, pass "
            "files(..., na=) or files(..., decimal=','); for a frame, convert it with "
            f"pd.to_numeric(..., errors='coerce'). If these are labels, write factor({name})."
        )


def spelling_of(name: str, columns: Sequence[str]) -> str | None:
    """The column of this name, or else the only one that has it in another letter case."""
    alike = [column for column in columns if column.casefold() == name.casefold()]
    return name if name in alike else alike[0] if len(alike) == 1 else None
