"""The deviance of the coefficients and the grouped effects, with its derivatives."""

from copy import copy
from functools import lru_cache, partial
from math import inf, isfinite
from typing import NamedTuple

import numpy as np

from pyglm.arrays import Array
from pyglm.estimation.laplace.coordinates import Coordinates
from pyglm.estimation.laplace.elimination import CrossedFactor, LevelFactor, Ordering
from pyglm.estimation.laplace.pattern import GroupGram, Pattern
from pyglm.estimation.laplace.rows import (
    BlockLikelihood,
    GroupedBlock,
    GroupedRows,
    Position,
    dense_gram,
)
from pyglm.families.dispersion import normaliser
from pyglm.optim.objective import Information

_NONE = np.empty(0)


class DevianceSums(NamedTuple):
    """The expansion of the deviance about `coef` and `at.effects`, as far as it was asked for."""

    coef: Array
    at: Position
    deviance: float
    score: Array  # X's
    group_score: Array  # Z's
    group_gram: GroupGram | None = None  # Z'WZ
    gram: Array = None  # X'WX
    cross: Array = None  # Z'WX


class JointLikelihood:
    """Sums over the rows."""

    def __init__(self, rows: GroupedRows, model: BlockLikelihood, coordinates: Coordinates) -> None:
        self.rows, self.model, self.coordinates = rows, model, coordinates
        self.columns, several = rows.columns, len(rows.columns.groups) > 1
        self.pattern = Pattern(rows.columns, rows.values() if several else {})
        self.ordering = Ordering(self.pattern, rows.rows.threads) if several else None
        self.saturated = lru_cache(4)(self._saturated)
        self._raw = _NONE, _NONE

    def under(self, model: BlockLikelihood, coordinates: Coordinates) -> "JointLikelihood":
        other = copy(self)
        other.model, other.coordinates, other._raw = model, coordinates, (_NONE, _NONE)
        return other

    def position(self, coef: Array, effects: Array) -> Position:
        """With the same array for the same coefficients, by which blocks know them again."""
        if not (self._raw[1].size and np.array_equal(coef, self._raw[0])):
            self._raw = coef.copy(), self.coordinates.raw(coef)
        return Position(self._raw[1], effects)

    def sums(
        self, coef: Array, effects: Array, order: int, information: Information = "observed"
    ) -> DevianceSums:
        """See `BlockLikelihood.sums`. The deviance is infinite where there is no likelihood."""
        return self._sums(coef, self.position(coef, effects), order, information)

    def expanded(self, sums: DevianceSums) -> DevianceSums:
        """With X'WX and Z'WX."""
        return sums if sums.gram is not None else self._sums(sums.coef, sums.at, 2, "observed")

    def _sums(
        self, coef: Array, at: Position, order: int, information: Information
    ) -> DevianceSums:
        codings = self.coordinates.codings
        found = self.rows.reduce(partial(self.model.sums, at, codings, order, information))
        deviance, score, group_score, entries, weights, raw_gram, cross = found
        return DevianceSums(
            coef,
            at,
            float(deviance) if isfinite(deviance + score.sum()) else inf,
            self.coordinates.from_raw(score),
            _NONE if group_score is None else group_score,
            None if entries is None else self.pattern.gram(entries, weights),
            raw_gram and dense_gram(raw_gram, codings),
            np.empty((0, len(coef))) if raw_gram and cross is None else cross,
        )

    def moved(self, sums: DevianceSums, coef: Array, effects: Array) -> DevianceSums:
        """The second-order expansion, elsewhere. It needs no pass, and is exact if linear."""
        change, group_change = coef - sums.coef, effects - sums.at.effects
        fall, group_fall = self.product(sums, change, group_change)
        gain = change @ (2 * sums.score - fall) + group_change @ (2 * sums.group_score - group_fall)
        at, scores = Position(_NONE, effects), (sums.score - fall, sums.group_score - group_fall)
        return DevianceSums(coef, at, sums.deviance - gain, *scores, *sums[5:])

    def product(self, sums: DevianceSums, change: Array, effects: Array) -> tuple[Array, Array]:
        """The information times a change in the coefficients and in the effects."""
        if sums.group_gram is None:
            return sums.gram @ change, _NONE
        grouped = sums.cross @ change + self.pattern.dot(sums.group_gram, effects)
        return sums.gram @ change + effects @ sums.cross, grouped

    def factor(self, gram: GroupGram) -> LevelFactor | CrossedFactor:
        return LevelFactor(gram) if self.ordering is None else CrossedFactor(self.ordering, gram)

    def _saturated(self, log_dispersion: float) -> Array:
        """-2 times the saturated log-likelihood, and its two derivatives in log(dispersion)."""
        family = self.model.family
        # Without a likelihood, the extended quasi-likelihood of Nelder and Pregibon (1987).
        power = 0.0 if family.quasi or family.var_power in (None, 1) else family.var_power
        if power in (0, 3) and log_dispersion:
            value, slope, _ = self.saturated(0.0)
            return np.array([value + slope * log_dispersion, slope, 0.0])
        return -2 * self.rows.reduce(partial(_saturated, power, log_dispersion))


def _saturated(power: float, log_dispersion: float, own: GroupedBlock) -> Array:
    """A prior weight divides the dispersion, and a frequency weight repeats the row."""
    block = own.block
    y, counts, log_phi = block.y, block.values.get("freq"), np.array([log_dispersion])
    if block.wt is not None:
        used = block.wt > 0
        y, counts = y[used], None if counts is None else counts[used]
        log_phi = log_phi - np.log(block.wt[used] / (1.0 if counts is None else counts))
    parts = (np.broadcast_to(part, y.shape) for part in normaliser(y, log_phi, power))
    return np.array([part.sum() if counts is None else part @ counts for part in parts])
