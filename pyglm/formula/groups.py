"""The absorbed and random terms of a fitted formula: their levels, columns and effects."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from math import prod

import numpy as np
import pandas as pd

from pyglm.arrays import Array
from pyglm.data.complete import Cases, where
from pyglm.data.frame import Frame
from pyglm.data.variables import Factor, Level, Variable, label, logical
from pyglm.design.block import Block
from pyglm.design.groups import Group, Values, total_effects
from pyglm.design.rows import Rows
from pyglm.errors import GLMError
from pyglm.formula.coding import Categorical, Kind
from pyglm.formula.contrasts import dummies
from pyglm.formula.expression import Expression
from pyglm.formula.kinds import as_fitted, infer_kind
from pyglm.formula.operators import as_factor
from pyglm.formula.scope import Scope
from pyglm.formula.structure import Structure, structure_of
from pyglm.formula.terms import GroupTerm, Terms
from pyglm.formula.unseen import WAYS_OUT

_TABLE_CELLS = 4  # for each row: up to this, a table of all combinations is quicker than a search


@dataclass(frozen=True, eq=False)
class Grouping:
    """All the random terms, or all the absorbed ones, that have the same grouping factors."""

    number: int  # among the model's
    terms: tuple[GroupTerm, ...]
    levels: tuple[tuple[Level, ...], ...]  # of each factor
    cells: Array  # the combinations that occur, ascending, as by `np.ravel_multi_index`
    kinds: dict[str, Kind]  # of the variables in slopes
    prefixes: tuple[str, ...] = ("",)  # of the linear predictors that have effects of their own
    effects: Array = None  # once fitted, a table of cells by `names`
    average: Array = None  # and if absorbed, their weighted average

    @property
    def name(self) -> str:
        return self.terms[0].name

    @property
    def random(self) -> bool:
        return self.terms[0].random

    @property
    def factors(self) -> tuple[Expression, ...]:
        return self.terms[0].factors

    @property
    def structures(self) -> list[Structure]:
        """The columns of each term."""
        return [structure_of(term.columns, self.kinds) for term in self.terms]

    @property
    def names(self) -> list[str]:
        """Those of a level's effects."""
        columns = [name for structure in self.structures for name in structure.names]
        return [prefix + name for prefix in self.prefixes for name in columns]

    @cached_property
    def group(self) -> Group:
        """All that a solver needs to know."""
        blocks = list[int]()
        for term, structure in zip(self.terms, self.structures, strict=True):
            first = len(blocks)
            blocks += [first + j * (not term.correlated) for j in range(len(structure.assign))]
        ones = tuple(bool(term == 0) for own in self.structures for term in own.assign)
        # Correlated across the classes, so that the choice of reference class changes nothing.
        count = len(self.prefixes)
        return Group(self.number, len(self.cells), ones, tuple(blocks) * count * self.random, count)

    def cell_levels(self) -> list[Array]:
        """For each factor, its level in each cell."""
        places = np.unravel_index(self.cells, list(map(len, self.levels)))
        return [np.array(own, object)[at] for own, at in zip(self.levels, places, strict=True)]

    def index(self) -> pd.Index:
        """The label of each cell; as in R, those of crossed factors are joined by colons."""
        if len(self.levels) == 1:
            return pd.Index(self.levels[0], name=self.name)
        cells = zip(*self.cell_levels(), strict=True)
        return pd.Index([":".join(map(label, cell)) for cell in cells], name=self.name)

    def codes(self, factors: Sequence[Factor]) -> Array:
        """Each row's cell, or -1 if the fit did not see it."""
        codes = [f.recoded(own).codes for f, own in zip(factors, self.levels, strict=True)]
        if len(codes) == 1:
            return codes[0].astype(np.int32, copy=False)
        keys, size = _keys(codes, self.levels), prod(map(len, self.levels))
        if size <= _TABLE_CELLS * len(keys):
            table = np.full(size + 1, -1, np.int32)
            table[self.cells] = np.arange(len(self.cells))
            return table.take(keys)
        return pd.Index(self.cells).get_indexer(keys).astype(np.int32)

    def values(self, cases: Cases, shares: Values | None = None) -> Values:
        """The level and the slopes' columns of each row in use. See `Structure` for `shares`."""
        shares = {name: own for name, own in (shares or {}).items() if name in self.kinds}
        levels = {
            name: (
                cases.take(name) if name in shares else cases.take(name).recoded(kind.levels)
            ).codes
            for name, kind in self.kinds.items()
            if isinstance(kind, Categorical)
        }
        columns: list[Array | None] = []
        for own in self.structures:
            columns += [None] * own.intercept
            if own.coded:
                matrix = own.design(cases, levels, {}, 1, shares).matrix()
                columns += list(np.ascontiguousarray(matrix.T[int(own.intercept) :]))
        return self.group.stored(self.codes([cases.take(f.label) for f in self.factors]), columns)

    def evaluate(self, scope: Scope, unseen: str) -> dict[str, Variable]:
        """The variables of new data. A new level of an absorbed factor follows `unseen`."""
        frame = scope.frame
        slopes = {
            v.label: as_fitted(scope.evaluate(v), self.kinds[v.label], v.label, frame, unseen)
            for term in self.terms
            for v in term.columns.variables
        }
        try:
            factors = {v.label: as_factor(scope.evaluate(v)) for v in self.factors}
        except GLMError as error:
            advice = " To predict without the random effects, pass random=False." * self.random
            raise GLMError(f"{error}{advice}") from None
        if self.random or unseen in ("base", "average"):
            return slopes | factors
        return slopes | factors | {f"| {self.name}": self._seen(factors, frame, unseen)}

    def _seen(self, found: dict[str, Factor], frame: Frame, unseen: str) -> Factor:
        """A variable that is missing where the fit did not see the cell, unless that is refused."""
        new = self.codes(list(found.values())) < 0
        if unseen == "error" and new.any():
            for factor, own, by in zip(found.values(), self.levels, self.terms[0].by, strict=True):
                as_fitted(factor, Categorical(own, dummies(own[:1])), by.label, frame, unseen)
            if (wrong := new & np.all([f.codes >= 0 for f in found.values()], axis=0)).any():
                raise GLMError(
                    f"{self.name!r} has a combination of levels {where(wrong, frame, None)} that "
                    f"the fit did not see. {WAYS_OUT}"
                )
        return logical(new, new)

    def fitted(self, effects: Array, rows: Rows) -> "Grouping":
        """With these effects and, if they are absorbed, the mean of the finite ones over rows."""
        if self.random:
            return replace(self, effects=effects)
        finite = np.isfinite(effects).all(1)
        table = np.vstack([finite, np.where(finite, effects.T, 0.0)])
        sums = rows.reduce(partial(_weighted_sums, self.group, table))
        return replace(self, effects=effects, average=sums[1:] / (sums[0] or np.nan))

    def new_effects(self, unseen: str) -> Array:
        """The row of effects that a new cell gets under unseen="base" or "average"."""
        if self.random:
            return np.zeros(self.group.width)
        return self.effects[0] if unseen == "base" else self.average


def _weighted_sums(group: Group, table: Array, block: Block) -> Array:
    codes = group.codes(block.values).astype(np.intp)
    return np.array([block.total(row.take(codes)) for row in table])


def _keys(codes: Sequence[Array], levels: Sequence[Sequence[Level]]) -> Array:
    """Each row's place in the cross-classification, or -1 if a code is."""
    keys = codes[0].astype(np.int64)
    for own, known in zip(codes[1:], levels[1:], strict=True):
        keys *= len(known)
        keys += own
    for own in (own for own in codes if own.min(initial=0) < 0):
        keys[own < 0] = -1
    return keys


def by_factors(terms: Terms) -> list[tuple[GroupTerm, ...]]:
    """The grouped terms, gathered by their factors."""
    found: dict[object, list[GroupTerm]] = {}
    for term in terms.groups:
        found.setdefault((frozenset(term.by), term.random), []).append(term)
    return list(map(tuple, found.values()))


def infer_groups(
    terms: Terms, cases: Cases, n: int, prefixes: tuple[str, ...]
) -> tuple[Grouping, ...]:
    """The groupings, with the levels that occur among the cases, which stand for `n` rows."""
    found = (_infer(i, own, cases, n) for i, own in enumerate(by_factors(terms)))
    return tuple(replace(own, prefixes=prefixes) if own.random else own for own in found)


def _infer(number: int, terms: tuple[GroupTerm, ...], cases: Cases, n: int) -> Grouping:
    factors = [cases.take(variable.label) for variable in terms[0].factors]
    levels = tuple(factor.in_order(factor.used()) for factor in factors)
    size, name = prod(map(len, levels)), terms[0].name
    if size >= 2**63:
        raise GLMError(f"{name!r} crosses too many levels. Make its combinations one column.")
    cells = np.arange(len(levels[0]))
    if len(factors) > 1:
        keys = _keys([f.recoded(own).codes for f, own in zip(factors, levels, strict=True)], levels)
        few = size <= _TABLE_CELLS * len(keys)
        cells = np.flatnonzero(np.bincount(keys)) if few else np.sort(pd.unique(keys))
    if terms[0].random and len(cells) < 2:
        raise GLMError(
            f"The grouping factor {name!r} has one level in the rows used, and a variance needs "
            "several. Leave that term out."
        )
    slopes = [variable.label for term in terms for variable in term.columns.variables]
    kinds = {slope: infer_kind(cases.take(slope), slope, n) for slope in slopes}
    return Grouping(number, terms, levels, cells, kinds)


def group_values(
    groups: Sequence[Grouping], cases: Cases, unseen: str = "nan", shares: Values | None = None
) -> Values:
    """What the rows carry for these terms: levels and slopes, and once fitted their effects."""
    values = {name: x for grouping in groups for name, x in grouping.values(cases, shares).items()}
    if unseen not in ("base", "average"):
        return values | fitted_effects(groups, values)
    for group in (own.group for own in groups if unseen == "base" and not own.random):
        values |= group.stored(group.codes(values).clip(0), ())  # so they get its standard error
    # New cells get one more row of effects.
    effects = [np.vstack([own.effects, own.new_effects(unseen)]) for own in groups]
    known = dict(values)
    for group in (own.group for own in groups):
        known |= group.stored(group.codes(values) % (group.levels + 1), ())
    return values | total_effects([own.group for own in groups], effects, known)


def fitted_effects(groups: Sequence[Grouping], values: Values) -> Values:
    if not groups or groups[0].effects is None:
        return {}
    return total_effects([own.group for own in groups], [own.effects for own in groups], values)
