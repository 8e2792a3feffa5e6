"""Where a block holds the levels and slopes of grouped terms, which are not columns of X."""

from collections.abc import Sequence
from copy import copy
from typing import NamedTuple

import numpy as np

from pyglm.arrays import Array
from pyglm.design.block import EFFECTS, LEVEL, Block

Values = dict[str, Array]
SLOPE = "slope "  # how the keys of the slopes' columns begin


class Group(NamedTuple):
    """A grouping factor, each level of which has its own coefficients for some columns."""

    number: int  # among the model's
    levels: int
    ones: tuple[bool, ...]  # for each column, whether it is an intercept, which is not stored
    blocks: tuple[int, ...]  # each effect's block of the covariance matrix; empty if absorbed
    predictors: int = 1  # how many have effects of their own, as a multinomial's classes do

    @property
    def width(self) -> int:
        """How many effects a level has: one for each column, for each predictor in turn."""
        return len(self.ones) * self.predictors

    @property
    def random(self) -> bool:
        return bool(self.blocks)

    def stored(self, codes: Array, columns: Sequence[Array | None]) -> Values:
        """The values that rows with these levels and columns carry."""
        slopes = {f"{SLOPE}{self.number}.{j}": x for j, x in enumerate(columns) if x is not None}
        return {f"{LEVEL}{self.number}": codes, **slopes}

    def codes(self, values: Values) -> Array:
        """Each row's level, from 0; -1 for one that the fit did not see."""
        return values[f"{LEVEL}{self.number}"]

    def columns(self, values: Values) -> list[Array | None]:
        """None stands for a column of ones."""
        return [values.get(f"{SLOPE}{self.number}.{j}") for j in range(len(self.ones))]

    def share(self, effects: Array, values: Values) -> Array:
        """Zb, for a table b of levels by effects; a column for each of several predictors.

        A new level has the effect 0.
        """
        if self.predictors > 1:
            one, tables = self._replace(predictors=1), np.hsplit(effects, self.predictors)
            return np.column_stack([one.share(table, values) for table in tables])
        codes, total = self.codes(values), 0.0
        for effect, x in zip(effects.T, self.columns(values), strict=True):
            own = np.append(effect, 0.0).take(codes)
            total = total + (own if x is None else own * x)
        return total

    def sums(self, v: Array, values: Values) -> Array:
        """Z'v, as such a table, without the rows of new levels."""
        places = self.codes(values).astype(np.intp) + 1
        weights = (v if x is None else v * x for x in self.columns(values))
        return np.column_stack([np.bincount(places, w, self.levels + 1)[1:] for w in weights])


Shares = tuple[tuple[Group, Array], ...]  # some terms, each with a table of levels by columns


def total_share(shares: Shares, values: Values) -> Array:
    """Their Zb; or 0, for rows that have no levels."""
    present = (own for own in shares if f"{LEVEL}{own[0].number}" in values)
    return sum(group.share(table, values) for group, table in present)


def total_effects(groups: Sequence[Group], effects: Sequence[Array], values: Values) -> Values:
    """The value that a `Block` adds to its offset: the terms' share of the linear predictor."""
    with np.errstate(invalid="ignore"):  # of infinite effects
        return {EFFECTS: sum(g.share(b, values) for g, b in zip(groups, effects, strict=True))}


def no_effects(values: Values) -> Values:
    return {EFFECTS: np.zeros(len(values["y"]))}


def without_effects(block: Block) -> Block:
    """The block as it was before a fit, for another."""
    if EFFECTS not in block.values:
        return block
    block = copy(block)
    block.values = {name: x for name, x in block.values.items() if name != EFFECTS}
    return block.with_values()
