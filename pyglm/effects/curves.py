"""Predictions along one data column, with the others held at typical values."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from pyglm.arrays import Array
from pyglm.data.complete import missing
from pyglm.data.variables import Factor, Level, Variable, take
from pyglm.effects.sample import Sample
from pyglm.effects.slices import ColumnSubset, columns_read, is_indicator, most_levels
from pyglm.errors import GLMError, suggestion
from pyglm.formula.model import NO_OFFSET, Model
from pyglm.formula.operators import as_factor
from pyglm.model_frame.recover import recovered
from pyglm.results.predict import predict
from pyglm.results.results import Results

_GRID = 200
_SAMPLED_ROWS = 50_000
_MOST_CURVES = 6


class Spread(NamedTuple):
    """The values that a column takes."""

    grid: Any  # each level, or even steps over the range
    typical: Any  # the commonest level, or the median, as a variable of one row
    levels: tuple[Level, ...] | None
    rug: Array  # some of a number's values


@dataclass
class Curves:
    fit: Results
    sample: Sample

    def __post_init__(self) -> None:
        model, frame = self.fit.model, self.sample.frame
        self.reads: dict[str, list[str]] = {name: [name] for name in model.term_labels}
        self.terms = [[name] for name in model.term_labels]
        if isinstance(model, Model):
            used = (*model.terms.variables, *self.sample.offsets)
            self.reads = {v.label: columns_read(v, model, frame) for v in used}
            self.terms = [
                [name for v in term for name in self.reads[v.label]] for term in model.terms.terms
            ]
        self.columns = list(dict.fromkeys(name for term in self.terms for name in term))
        names = dict.fromkeys(name for names in self.reads.values() for name in names)
        in_table = [name for name in names if isinstance(model, Model) and name in frame]
        self.examples = self.sample.examples(in_table, model)
        values = {name: self._from_design(name) for name in names if name not in in_table}
        self.spreads = {
            n: self._spread(n, x) for n, x in (values | self.examples.variables).items()
        }

    def _from_design(self, name: str) -> Variable:
        """A column of a matrix, or a variable that came from outside the data."""
        found, rows = recovered(self.fit.model, self.sample.design, name), self.sample.design.rows
        if found is None:  # but one that is only in an offset need not be read
            self.sample.check([name] * (name in self.columns))
            return np.ones(1)
        read, levels = found
        x = rows.sample(min(_SAMPLED_ROWS, rows.largest_sample // rows.work)).column(read)
        # With each level once more, since a sample can miss the rare ones.
        return x if levels is None else Factor(np.append(x, range(len(levels))), levels)

    def _spread(self, name: str, x: Any) -> Spread:
        if not isinstance(x, Factor | np.ndarray):
            raise GLMError(f"{name!r} is a matrix, which has no one curve. Fit to its columns.")
        gaps = missing(x)
        x = take(x, np.flatnonzero(~gaps)) if gaps.any() and not gaps.all() else x
        if isinstance(x, Factor) or self._is_discrete(name, x):
            factor = as_factor(x)
            levels = factor.in_order(factor.used())
            common = np.bincount(factor.recoded(levels).codes).argmax()
            if isinstance(x, Factor):
                grid = Factor(np.arange(len(levels)), levels, text=x.text).recoded(x.levels)
                if gaps.any():  # which the formula gives a meaning, or these rows would be left out
                    grid, levels = replace(grid, codes=np.append(grid.codes, -1)), (*levels, "NA")
                return Spread(grid, grid.take(np.array([common])), levels, np.empty(0))
            return Spread(
                np.array(levels, x.dtype), np.array([levels[common]], x.dtype), levels, x[:0]
            )
        some = np.sort(x[:: len(x) // _SAMPLED_ROWS + 1])
        rug = some[np.linspace(0, len(some) - 1, min(len(some), 500)).astype(int)]
        return Spread(np.linspace(x.min(), x.max(), _GRID), some[[len(some) // 2]], None, rug)

    def _is_discrete(self, name: str, x: Array) -> bool:
        """Whether a number is only 0 or 1, or has no more values than a factor made from it."""
        most = most_levels(self.fit.model, name, self.sample.frame)
        return is_indicator(x) or (most > 0 and len(np.unique(x)) <= most)

    def check(self, name: Any) -> None:
        if name not in self.columns:
            raise GLMError(f"The terms use no column {name!r}. {suggestion(name, self.columns)}")

    def partner(self, name: str) -> str | None:
        """The first small factor that the column interacts with."""
        for term in (term for term in self.terms if name in term):
            for other in term:
                if other != name and 0 < len(self.spreads[other].levels or ()) <= _MOST_CURVES:
                    return other
        return None

    def settings(self, name: str) -> list[tuple[Level, Variable]]:
        """Where to hold a second column for each curve: its levels, or its quartiles."""
        spread = self.spreads[name]
        if spread.levels is None:
            quartiles = np.unique(np.quantile(spread.rug, [0.25, 0.5, 0.75], method="nearest"))
            return [(float(f"{x:.4g}"), np.array([x])) for x in quartiles]
        if len(spread.levels) > 10:
            raise GLMError(
                f"by={name!r} has {len(spread.levels):,} levels; 10 curves are the most."
            )
        return [(x, take(spread.grid, np.array([i]))) for i, x in enumerate(spread.levels)]

    def along(self, name: str, held: dict[str, Variable], type: str, level: float) -> Any:
        """`predict` with its interval along the column's grid, at an offset of zero."""
        model, grid = self.fit.model, self.spreads[name].grid
        fixed = {other: spread.typical for other, spread in self.spreads.items()} | held
        values = {other: take(x, np.zeros(len(grid), int)) for other, x in fixed.items()}
        values[name] = grid
        rows: Any = values
        if isinstance(model, Model):
            rows = ColumnSubset(self.examples.whole, values, len(grid))
        else:
            rows = {c: values.get(c, np.full(len(grid), self._constant())) for c in model.columns}
            rows = rows if model.named else np.column_stack(list(rows.values()))
        banded = self.fit.solution.covariance is not None
        found = predict(
            self.fit, rows, type, se_fit=banded, level=level, offset=NO_OFFSET, unseen="nan"
        )
        return found if banded else found.to_frame("fit").assign(lower=np.nan, upper=np.nan)

    def _constant(self) -> float:
        """The value of a matrix's own intercept column."""
        return float(self.fit.column_means[self.fit.model.assign == 0].sum())
