"""What can be wrong with a text file's last line: it holds totals, or it is cut short."""

import re
from collections import Counter
from collections.abc import Callable, Sequence

import duckdb
import numpy as np
import pyarrow as pa

from pyglm.arrays import Array
from pyglm.errors import warn
from pyglm.io.cells import numbers_among
from pyglm.io.options import ReadOptions

_TOTAL = re.compile(r"(?i)\W*(\w+ )?(total(s|e|es|t)?|totaal|sum(me|a|ma)?|somme|gesamt\w*|all)\b")
_FEW_ADDENDS = 4  # values, so few that a row of data may happen to be their sum
_MIN_ADDENDS = 10  # values that must add up, where no label says that they do


def rows_above_totals(
    last: list[str],
    top: list[Sequence[str | None]],
    rows: Callable[[], duckdb.DuckDBPyRelation],
    options: ReadOptions,
    path: str,
) -> int | None:
    """How many rows come before the last, if that holds their sums.

    With a label such as "Total" one long column must add up, since others may hold means. Else
    all must. The `top` rows spare most files the pass that adding takes.
    """
    words = [cell.strip() for cell in last]
    labelled = any(
        _TOTAL.match(word) and all(row[j] != last[j] for row in top[:-1])
        for j, word in enumerate(words)
    )
    cells = pa.array([cell for row in (words, *top[:-1]) for cell in row], pa.string())
    numbers = numbers_among(cells, options).reshape(-1, len(last))
    places = np.flatnonzero(np.isfinite(numbers[0]))
    totals, some = numbers[0, places], np.nan_to_num(numbers[1:, places])
    rising = (some >= 0).all(0) & some.any(0)
    if not (labelled or (rising.any() and (totals >= 0.99 * some.sum(0))[rising].all())):
        return None
    n, sums, counts = _sums(rows(), places, options)
    rest, addends = sums - totals, counts - (totals != 0)
    # Each cell that was saved as it was shown may be off by half of its last digit.
    slack = np.array([_unit(words[j], options) for j in places]) * np.sqrt(n)
    slack = np.minimum(slack, 1e-3 * abs(totals)) + 1e-9 * abs(totals)
    adds_up = abs(rest - totals) <= slack
    most = addends[adds_up].max(initial=0)
    if not labelled:
        return (
            n - 1
            if adds_up.all() and addends.sum() >= _MIN_ADDENDS and most > _FEW_ADDENDS
            else None
        )
    if most > _FEW_ADDENDS or (most > 1 and adds_up.all() and len(places) > 1):
        return n - 1
    if most > 1:
        warn(f"The last row of {path} may hold totals, but is used as data. If it does, delete it.")
    return None


def _sums(
    rows: duckdb.DuckDBPyRelation, places: Array, options: ReadOptions
) -> tuple[int, Array, Array]:
    """The number of rows, the sum of each of these columns, and how many values made it."""
    n, sums, counts = 0, np.zeros(len(places)), np.zeros(len(places))
    for batch in rows.to_arrow_reader(2**16):
        n += len(batch)
        for i, j in enumerate(places):
            values = np.nan_to_num(numbers_among(batch[int(j)], options))
            sums[i] += values.sum()
            counts[i] += np.count_nonzero(values)
    return n, sums, counts


def _unit(word: str, options: ReadOptions) -> float:
    """The place value of a number's last digit."""
    return 10.0 ** -len(word.partition(options.decimal or ".")[2])


def looks_cut(cell: str, others: Sequence[str]) -> bool:
    """Whether a cell is the start of a usual one, in a column that hardly ever has odd ones."""
    shapes, own = Counter(map(_shape, others)), _shape(cell)
    odd = sum(count == 1 for count in shapes.values())
    regular = len(others) >= 20 and odd <= len(others) // 100
    return regular and own not in shapes and any(shape.startswith(own) for shape in shapes)


def _shape(cell: str) -> str:
    """The cell's pattern: each digit becomes 0, and a leading integer a single 0."""
    return re.sub(r"\d", "0", re.sub(r"^[-+]?\d+", "0", cell.strip()))
