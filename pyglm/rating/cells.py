"""The cells of a table for one data column: its levels, its bands, or a grid along a curve."""

import re
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import compress, pairwise
from math import inf, nan
from typing import Any, NamedTuple, cast

import numpy as np
import pandas as pd

from pyglm.arrays import Array
from pyglm.data.complete import missing
from pyglm.data.convert import as_variable
from pyglm.data.frame import Frame
from pyglm.data.variables import NA_LEVEL, Factor, Level, Variable, label, numbers, take
from pyglm.effects.bands import Spell, band_numbers, date_name, interval, number_name
from pyglm.effects.groups import MISSING
from pyglm.effects.sample import Sample
from pyglm.effects.slices import ColumnSubset
from pyglm.errors import GLMError
from pyglm.formula.memory import order_key
from pyglm.formula.operators import as_factor
from pyglm.formula.row_wise import agree, comparable
from pyglm.formula.unseen import base_position
from pyglm.rating.expressions import Subexpression, finite_numbers
from pyglm.rating.steps import steps

OTHER = "(other)"
MOST_VALUES = 200  # of a number whose values are all listed
_UNNAMED = ("\x01", "\U0010ffff")  # labels that sort before and after any other
_SAMPLED = 20_000
_CLOSED = np.array(["neither", "right", "left", "both"])


class TableCells(NamedTuple):
    """The last cell is for a missing value; and of labels, perhaps the one before for a new one."""

    values: Any  # a variable, with a value from each cell
    labels: list[str]
    low: Array
    high: Array
    closed: Array
    cuts: Array | None  # between the cells of a number
    base: int = 0
    curve: bool = False  # whether the cells are points of a grid

    def read(self, frame: Frame, name: str) -> Variable:
        """The column; as labels, with dates as dates and long integers exact."""
        return frame.variable(name) if self.cuts is not None else _labels(frame, name)

    def locate(self, values: Variable) -> Array:
        """The cell of each value; on a grid, the nearest point."""
        if self.cuts is not None:
            return band_numbers(self.cuts, numbers(values, "a column"))
        found, last = as_factor(values), len(self.labels) - 1
        places = found.positions(self.values.levels)
        return np.append(np.where(places < 0, last - 1, places), last)[found.codes]

    def cases(self, values: Variable) -> Factor:
        """A factor that is equal where the values are, with no missing code."""
        codes, distinct = pd.factorize(getattr(values, "codes", values), use_na_sentinel=False)
        return Factor(codes, cast(Any, range(len(distinct))))


@dataclass(frozen=True)
class DataColumn:
    """A column of the data, with all that some models make of it."""

    name: str
    uses: list[Subexpression]
    samples: list[Sample]  # the rows that have it
    examples: ColumnSubset | None  # from the first of them
    complete: bool  # whether the rows of the fits are among them

    @cached_property
    def type(self) -> str:
        """One of "numbers", "dates" and "labels"."""
        if self.examples is not None:
            if isinstance(self.examples.variable(self.name), Factor):
                return "labels"
            return "dates" if self.examples.whole.holds_dates(self.name) else "numbers"
        if saved := self.uses[0].model.column_types.get(self.name):
            return "labels" if saved.kind == "logicals" else saved.kind
        named = (isinstance(x, str) for x in self._constants)
        return "labels" if any(named) or any(use.labels_column for use in self.uses) else "numbers"

    @cached_property
    def original(self) -> Any:
        """One value, of the type that the user's own functions need a date in."""
        if self.type != "dates" or self.examples is None:
            return np.zeros(1, "M8[s]" if self.type == "dates" else float)
        return Frame({"": self.examples.whole.column(self.name)[:1]}).series("").array

    def rows(self, values: Variable) -> ColumnSubset:
        return ColumnSubset(Frame({self.name: self.original}), {self.name: values}, len(values))

    def distinct(self, most: float = MOST_VALUES) -> Array:
        """A number's values in order; or if they are more than `most`, those of a sample."""
        if self.examples is None:
            return np.empty(0)
        x = numbers(self.examples.variable(self.name), self.name)
        found = pd.unique(x[:: len(x) // _SAMPLED + 1])
        found = np.append(found, [np.nanmin(x), np.nanmax(x)]) if len(found) > most + 1 else x
        found = np.sort(pd.unique(found))
        return found[np.isfinite(found)]

    def cells(self, grid: Any = None) -> TableCells:
        given = None if grid is None else _checked(grid, self.name)
        if self.has_levels:
            found = self._levels(given)
        elif given is not None:
            found = self._points(np.unique(numbers(given, f"grid[{self.name!r}]")))
        else:
            found = self._bands_or_points()
        return found._replace(base=self._base(found))

    @property
    def has_levels(self) -> bool:
        ordered = any(order_key(self.name) in use.model.memory.state for use in self.uses)
        return self.type == "labels" or ordered or all(use.labels_column for use in self.uses)

    @property
    def is_curve(self) -> bool:
        found = (steps(use, self.rows, np.empty(0)) for use in self.uses)
        return not self.has_levels and any(x is None for x in found)

    def _levels(self, given: Variable | None) -> TableCells:
        levels = self._known_levels(() if given is None else _used(as_factor(given)))
        names, other = list(map(label, levels)), OTHER
        while other in names:
            other = f"({other})"
        # A row for all the other labels must not take in any that the fit saw.
        listed = levels != (False, True) and (self.complete or not self._needs_rows)
        if listed and all(use.built_in for use in self.uses):
            with suppress(GLMError):  # as in as.numeric(x), which takes no such label
                for use in self.uses:
                    use.evaluate(self.rows(self._factor((*levels, other))))
                levels, names = (*levels, other), [*names, other]
        low, high, closed = map(np.array, zip(*map(_ends, (*levels, MISSING)), strict=True))
        return TableCells(self._factor(levels), [*names, MISSING], low, high, closed, None)

    def _factor(self, levels: tuple[Level, ...]) -> Factor:
        """Each level, and a missing value."""
        text = self.examples and getattr(self.examples.variable(self.name), "text", False)
        return Factor(np.append(np.arange(len(levels)), -1), levels, text=bool(text))

    def _known_levels(self, given: tuple[Level, ...]) -> tuple[Level, ...]:
        """Those of the fits' factors and of the rows, and any that a formula or the user names."""
        if any(use.model.column_types.get(self.name, ("",))[0] == "logicals" for use in self.uses):
            return False, True
        fitted = [x for use in self.uses for x in use.column_levels()]
        others = [use for use in self.uses if not use.labels_column]
        if not (self.samples or given) and (how := self._needs_rows):
            raise self._no_rows(how, "levels")
        used = partial(_used_in, self.name)
        seen = [x for own in self.samples for part in own.map(used, [self.name]) for x in part]
        found = seen + fitted if others else fitted + seen  # x > "b" needs the data's order
        for use in others:
            named = tuple(dict.fromkeys([*use.constants(), OTHER]))
            with suppress(GLMError):
                codes = as_factor(use.evaluate(self.rows(self._factor(named)))).codes
                found += compress(named, codes != codes[-2])
        levels = tuple({label(x): x for x in (*found, *given)}.values())
        return (False, True) if set(map(type, levels)) == {bool} else levels

    @cached_property
    def _needs_rows(self) -> str:
        """Why only rows tell its levels: no factor lists them, and unnamed ones are not alike."""
        others = [use for use in self.uses if not use.labels_column]
        if not all(use.built_in for use in others):
            return "goes through a function of your own"
        if any(use.labels_column and "lump(" not in use.whole.label for use in self.uses):
            return ""
        for use in others:
            with suppress(GLMError):
                first, last, _ = as_factor(use.evaluate(self.rows(self._factor(_UNNAMED)))).codes
                if first == last:
                    continue
            return f"is read by {use.whole.label}"
        return ""

    def _no_rows(self, how: str, what: str) -> GLMError:
        return GLMError(
            f"{self.name!r} {how}, and a saved model holds no rows to tell its {what}. Pass "
            f"newdata=, or grid={{{self.name!r}: [...]}}."
        )

    def _bands_or_points(self) -> TableCells:
        seen = self.distinct()
        self._check_doubles_will_do()
        found = [steps(use, self.rows, seen) for use in self.uses]
        jumps = np.unique(np.concatenate([np.empty(0), *(x for x in found if x is not None)]))
        if all(x is not None for x in found):
            bands = self._bands(jumps)
            if self.examples is None and not all(self._reach_all(bands, use) for use in self.uses):
                raise self._no_rows("has a band that is too narrow to find", "range")
            return bands
        if not len(seen):
            seen = np.unique(finite_numbers([x for use in self.uses for x in use.column_levels()]))
        if not len(seen):
            raise self._no_rows("enters as a curve", "range")
        if any(use.kind and x is None for use, x in zip(self.uses, found, strict=True)):
            return self._points(np.union1d(seen, self.distinct(inf)))
        inside = [self._edge(x)[0] for x in jumps if seen[0] < x < seen[-1]]
        return self._points(np.union1d(_default_grid(seen), inside))

    def _check_doubles_will_do(self) -> None:
        """A table's numbers are doubles, which spell a float32 otherwise and round a long id."""
        x: Array = None if self.examples is None else self.examples.variable(self.name)
        if x is None or x.dtype == float or (x.dtype.kind != "f" and abs(x).max() < 2**53):
            return
        x = pd.unique(x[:: len(x) // _SAMPLED + 1])
        for use in (use for use in self.uses if use.built_in):
            if not agree(
                *(comparable(use.evaluate(self.rows(own))) for own in (x, x.astype(float)))
            ):
                raise GLMError(
                    f"{use.whole.label} takes the {x.dtype} values of {self.name!r} as labels, "
                    "which a table's numbers would not match. Make the column text, and fit again."
                )

    def _reach_all(self, cells: TableCells, use: Subexpression) -> bool:
        """Whether the cells give a factor all its fitted levels."""
        if use.kind is None:
            return True
        found = as_factor(use.evaluate(self.rows(cells.values))).recoded(use.kind.levels)
        return len(found.used()) == len(use.kind.levels)

    def _points(self, grid: Array) -> TableCells:
        ends, names = np.append(grid, nan), [*map(self.spell, grid.tolist()), MISSING]
        closed = np.where(np.isnan(ends), "", "both")
        return TableCells(ends, names, ends, ends, closed, grid[1:] / 2 + grid[:-1] / 2, curve=True)

    def _bands(self, cuts: Array) -> TableCells:
        """Each cut is the greatest number in its band."""
        edges = [(-inf, True), *map(self._edge, cuts), (inf, False)]
        bands = [(low, high, not out, within) for (low, out), (high, within) in pairwise(edges)]
        values = np.append(cuts, [np.nextafter(cuts[-1], inf) if len(cuts) else 0.0, nan])
        names = [self.spell(b[0]) if b[0] == b[1] else interval(*b, self.spell) for b in bands]
        own = self.uses[0].evaluate(self.rows(values))
        if len(self.uses) == 1 and isinstance(own, Factor):  # the user's labels, if it has some
            theirs = [own.levels[i] if i >= 0 else 0 for i in own.codes[:-1]]
            given = [
                x for x in theirs if isinstance(x, str) and x[:1] not in "([" and x != NA_LEVEL
            ]
            if len(set(given)) == len(given):
                names = [x if x in given else name for x, name in zip(theirs, names, strict=True)]
        low, high, has_low, has_high = np.array(bands).T
        closed = np.append(_CLOSED[(2 * has_low + has_high).astype(int)], "")
        low, high = np.append(low, nan), np.append(high, nan)
        return TableCells(values, [*names, MISSING], low, high, closed, cuts)

    @cached_property
    def _constants(self) -> set[Level]:
        return {x for use in self.uses for x in use.constants()}

    def _edge(self, cut: float) -> tuple[float, bool]:
        """Of the two floats at a step, the formula's own or the rounder; and if it is the lower."""
        pair = float(cut), float(np.nextafter(cut, inf))
        edge = min(pair, key=lambda x: (x not in self._constants, len(repr(abs(x)))))
        return edge + 0.0, edge == pair[0]  # with no negative zero

    @property
    def spell(self) -> Spell:
        return date_name if self.type == "dates" else number_name

    def _base(self, cells: TableCells) -> int:
        """A factor's reference level, or else the middle of the cells that every model can take."""
        rows, n = self.rows(cells.values), len(cells.labels)
        valid, reference = np.ones(n, bool), None
        for use in self.uses:
            values = use.evaluate(rows)
            if use.kind and use.whole.label in use.model.kinds:
                values = as_factor(values).recoded(use.kind.levels)
                if reference is None and not cells.curve:
                    reference = values.codes == base_position(use.kind)
            valid &= ~missing(values) | missing(values).all()
        if reference is not None and (valid & reference).any():
            return int((valid & reference).argmax())
        middle = (n - 2) // 2 * cells.curve
        if cells.curve and self.examples is not None:
            x = numbers(self.examples.variable(self.name), self.name)
            x = x[:: len(x) // _SAMPLED + 1]
            middle = cells.locate(np.sort(x)[[np.isfinite(x).sum() // 2]])[0]
        return int(np.where(valid, abs(np.arange(n) - middle), n).argmin())


def _labels(frame: Frame, name: str) -> Variable:
    return frame.labels(name) or frame.variable(name)


def _used(factor: Factor) -> tuple[Level, ...]:
    return factor.in_order(factor.used())


def _used_in(name: str, sample: Sample) -> tuple[Level, ...]:
    return _used(as_factor(take(_labels(sample.frame, name), sample.source.rows)))


def _ends(level: Level) -> tuple[float, float, str]:
    """Of a number, or of a band that was cut before the fit, such as "(18, 25]"."""
    if not isinstance(level, str | bool):
        return float(level), float(level), "both"
    if band := re.fullmatch(r"([(\[])([^,]+),([^,]+)([)\]])", str(level)):
        with suppress(ValueError):
            return float(band[2]), float(band[3]), _CLOSED[2 * (band[1] == "[") + (band[4] == "]")]
    return nan, nan, ""


def _checked(grid: Any, name: str) -> Variable:
    if np.ndim(grid) == 1 and len(grid):
        values = as_variable(pd.Series(grid), name)
        if isinstance(values, Factor) or np.isfinite(values).all():
            return values
    raise GLMError(f"grid[{name!r}] must be a list of finite values, such as range(18, 100).")


def _default_grid(seen: Array) -> Array:
    """Every value if they are few; else round steps, and more near 0 for a skewed amount."""
    low, high = seen[0], seen[-1]
    if (seen == np.rint(seen)).all() and high - low < MOST_VALUES:
        return np.arange(low, high + 1)
    if len(seen) <= MOST_VALUES:
        return seen
    step = round_step(high - low, 100)
    even = [float(f"{x:.14g}") for x in step * np.arange(low // step, high // step + 1)]
    skewed = low >= 0 and np.median(seen) < 20 * step
    ratios = np.geomspace(max(low, step / 1000), 10 * step, 50 * skewed)
    dense = [float(f"{x:.2g}") for x in ratios]
    return np.unique(np.clip([low, *even, *dense, high], low, high))


def round_step(width: float, most: int) -> float:
    """The least of 1, 2 and 5 times a power of ten, of which `most` cover the width."""
    steps = np.array([1, 2, 5, 10]) * 10 ** np.floor(np.log10(width / most))
    return float(steps[np.searchsorted(steps, width / most * (1 - 1e-9))])
