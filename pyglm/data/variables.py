"""The three kinds of variable: a vector of numbers, a factor, and a matrix of numbers."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from pyglm.arrays import Array
from pyglm.data.text import english_order, refuse_numbers_as_text
from pyglm.errors import GLMError, listing

Level: TypeAlias = str | int | float | bool
NA_LEVEL = "<NA>"  # the level that addNA() gives to missing values. "NA" may be a label
PADDED = 2  # a file's whole numbers with leading zeros, which may be codes or amounts


@dataclass(frozen=True)
class Factor:
    codes: Array  # each row's position in `levels`, or -1 if missing
    levels: tuple[Level, ...]
    contrast: object = None  # as the user asked for it
    text: int = False  # whether it is a factor only because it arrived as text; or PADDED
    unsorted: bool = False  # whether its levels are text in order of appearance, not yet sorted
    first: Level | None = None  # the level that the user asked to have first

    def __len__(self) -> int:
        return len(self.codes)

    @property
    def logical(self) -> bool:
        return len(self.levels) == 2 and self.levels[0] is False and self.levels[1] is True

    def positions(self, levels: Sequence[Level]) -> Array:
        """Where each of our levels is among `levels`, by value or else by label; -1 if nowhere."""
        return np.array(self._places(levels), np.intp)

    def _places(self, levels: Sequence[Level]) -> list[int]:
        by_value = {level: i for i, level in enumerate(levels)}
        found = [by_value.get(level, -1) for level in self.levels]
        if -1 in found:
            by_label = by_value | {label(x): i for x, i in by_value.items() if type(x) is not str}
            pairs = zip(found, self.levels, strict=True)
            found = [i if i >= 0 else by_label.get(label(level), -1) for i, level in pairs]
        if -1 in found:  # a number equals a zero-padded code, as 2134 does "02134"
            coded = not all(isinstance(x, str) for x in self.levels)
            by_code = {
                _unpadded(x): i for i, x in enumerate(levels if coded else ()) if isinstance(x, str)
            }
            for j, x in enumerate(self.levels):
                if found[j] < 0 and not isinstance(x, bool):
                    found[j] = by_value.get(
                        _unpadded(x), by_code.get(x, by_value.get(_spelt(x), -1))
                    )
        return found

    def recoded(self, levels: Sequence[Level]) -> "Factor":
        """The same values coded by other levels; missing where they are not among them."""
        levels = tuple(levels)
        codes = self.codes
        if levels != self.levels:
            lookup: Array = np.array([*self._places(levels), -1], code_type(len(levels)))
            codes = lookup.take(codes)
        return Factor(codes, levels, self.contrast, self.text, first=self.first)

    def with_level(self, level: Level, rows: Array) -> "Factor":
        """The factor with this level in the `rows` of a mask. If it is new, it comes last."""
        levels = self.levels if level in self.levels else (*self.levels, level)
        codes: Array = self.codes.astype(code_type(len(levels)))
        codes[rows] = levels.index(level)
        return replace(self, codes=codes, levels=levels)

    def used(self) -> tuple[Level, ...]:
        """The levels that occur, in no order if `unsorted`."""
        k = len(self.levels)
        seen, step = np.zeros(k + 1, bool), len(self) // (50 * k + 1000)
        for stride in sorted({max(step, 1), max(step // 8, 1), 1}, reverse=True):
            seen[self.codes[::stride]] = True
            if seen[:k].all():  # a sample usually has them all
                return self.levels
        return tuple(self.levels[i] for i in np.flatnonzero(seen[:k]))

    def in_order(self, levels: Sequence[Level]) -> tuple[Level, ...]:
        """Some of our levels, in the order that a model should have them."""
        levels = self._sorted(levels)
        first = self.reference()
        return tuple(sorted(levels, key=lambda x: x != first)) if first in levels else levels

    def reference(self) -> Level | None:
        """The level that `first` names. As in R, a number is a position from 1 if it can be."""
        first = self.first
        if first is None:
            return None
        if not isinstance(first, str | bool) and first in range(1, len(self.levels) + 1):
            return self._sorted(self.levels)[int(first) - 1]
        found = int(Factor(self.codes, (first,)).positions(self.levels)[0])
        return None if found < 0 else self.levels[found]

    def _sorted(self, levels: Sequence[Level]) -> tuple[Level, ...]:
        if not self.unsorted:
            return tuple(levels)
        return tuple(sorted(levels, key=lambda x: (x == NA_LEVEL, english_order(str(x)))))

    def take(self, rows: Array | None) -> "Factor":
        return self if rows is None else replace(self, codes=self.codes[rows])


class Multi(NamedTuple):
    """Several numeric columns under one name, such as a spline basis."""

    values: Array
    names: tuple[str, ...]


class ColumnType(NamedTuple):
    """A data column's type in the fit, by which text files are read for prediction."""

    kind: str  # "numbers", "dates", "logicals" or "labels"
    labels: tuple[str, ...] = ()  # those that a file's reader would change, or take for missing


Variable: TypeAlias = Array | Factor | Multi
Operand: TypeAlias = Variable | Level | list[Level]  # in a formula: a variable, or constants


def take(variable: Variable, rows: Array | slice | None) -> Any:
    """A variable on some rows, or on all for None."""
    if rows is None:
        return variable
    if isinstance(variable, Factor):
        return variable.take(rows)
    if isinstance(variable, Multi):
        return Multi(variable.values[rows], variable.names)
    return variable[rows]


def crossed(factors: Sequence[Factor]) -> tuple[Array, int]:
    """Each row's code, from 0, among the combinations of levels that occur; and their count."""
    codes = np.zeros(len(factors[0]), np.intp)
    for factor in factors:
        codes, distinct = pd.factorize(codes * len(factor.levels) + factor.codes)
    return codes, len(distinct)


def combinations(factors: Sequence[Factor]) -> Factor:
    """The crossed factors as one, whose levels are the tuples of theirs that occur."""
    codes, count = crossed(factors)
    example = np.empty(count, np.intp)
    example[codes] = np.arange(len(codes))
    keys: Any = zip(*(np.array(f.levels, object)[f.codes[example]] for f in factors), strict=True)
    return Factor(codes, tuple(keys))


def _unpadded(level: Level) -> Level:
    is_code = isinstance(level, str) and level[:1] == "0" and level.isdecimal()
    return int(level) if is_code and len(str(level)) < 40 else level


def _spelt(level: Level) -> Level:
    """The number or the logical for which Python writes this text, as in 1.0 or True."""
    if isinstance(level, str) and level.endswith(".0") and level[:-2].lstrip("-").isdecimal():
        return float(level)
    return {"True": True, "False": False}.get(str(level), level)


def code_type(levels: int) -> type:
    return np.int8 if levels < 2**7 else np.int16 if levels < 2**15 else np.int32


def logical(truth: Array, missing: Array | None = None) -> Factor:
    codes = np.array(truth, np.int8)
    if missing is not None:
        codes[missing] = -1
    return Factor(codes, (False, True))


def refuse_padded(factor: Factor, name: str) -> None:
    if factor.text == PADDED:
        example = next((level for level in factor.levels if str(level)[0] == "0"), factor.levels[0])
        raise GLMError(
            f"{name!r} holds whole numbers with leading zeros, such as {example!r}. If they are "
            f"codes, write factor({name}); if they are amounts, as.numeric({name})."
        )


def numbers(value: object, name: str) -> Array:
    """A variable or a constant as floats; TRUE counts as 1."""
    if isinstance(value, Factor):
        if not value.logical:
            refuse_padded(value, name)
            if value.text:
                refuse_numbers_as_text(value.levels, len(value), name, strict=True)
            raise GLMError(
                f"{name!r} must be numeric, but it holds the labels {listing(value.levels)}."
            )
        return np.array([0.0, 1.0, np.nan]).take(value.codes)
    if isinstance(value, str):
        raise GLMError(f"{name!r} must be numeric, but it is the text {value!r}.")
    return np.asarray(value.values if isinstance(value, Multi) else value, np.float64)


def label(level: Level) -> str:
    """A level or a number as R prints it."""
    if type(level) is str:
        return level
    if isinstance(level, bool):
        return "TRUE" if level else "FALSE"
    if not isinstance(level, float):
        return str(level)
    if 1e-3 <= abs(level) < 99_999:  # never shorter in scientific notation
        return f"{level:.15g}"
    if not np.isfinite(level):
        return "NaN" if np.isnan(level) else "Inf" if level > 0 else "-Inf"
    rounded = float(f"{level:.15g}") + 0.0
    fixed = np.format_float_positional(rounded, trim="-")
    scientific = np.format_float_scientific(rounded, trim="-")
    return fixed if len(fixed) <= len(scientific) else scientific
