"""The linear predictors of a multi-predictor solution, on any rows."""

from collections.abc import Iterator

import numpy as np

from pyglm.arrays import Array, to_host
from pyglm.design.block import Block
from pyglm.design.vector import VectorDesign
from pyglm.estimation.separation import diverged, raw_directions
from pyglm.estimation.solution import Solution
from pyglm.families import VectorFamily
from pyglm.families.stacked import offsets
from pyglm.families.vector import trials_of


class LinearPredictors:
    """Functions from a block of `design` to a table of predictors by rows. It holds no rows."""

    def __init__(self, design: VectorDesign, solution: Solution) -> None:
        assert isinstance(solution.family, VectorFamily)
        self.family, self.predictors = solution.family, design.predictors
        self.raw = design.raw(solution.coef)
        self.directions = raw_directions(design, solution.directions)

    def finite(self, block: Block) -> Array:
        """The linear predictors or, under separation, their finite part."""
        eta, offset = block.matvec(self.raw).T, offsets(block, self.predictors)
        return eta if offset is None else eta + offset

    def link(self, block: Block) -> Array:
        """The linear predictors, infinite where they diverge."""
        return diverged(self.finite(block), self._moves(block))

    def limiting(self, block: Block) -> Array:
        """The linear predictors in the form from which the family computes limiting means."""
        eta = self.family.at_limit(self.finite(block), self._moves(block))
        if self.family.mean_needs_trials and "trials" in block.values:
            return self.family.with_trials(eta, 1.0 * block.values["trials"])
        return eta

    def distribution(self, block: Block) -> Array:
        """`limiting`, with any trials that the family's variance and distribution depend on."""
        eta = self.limiting(block)[: len(self.predictors)]
        return self.family.with_trials(eta, trials_of(block))

    def response(self, block: Block) -> Array:
        return self.family.response(block, len(self.predictors))

    def _moves(self, block: Block) -> list[tuple[Array, float]]:
        return [(block.matvec(raw).T, threshold) for raw, threshold in self.directions]


def count_invalid(design: VectorDesign, solution: Solution) -> int:
    """How many rows of positive weight have predictors that give no distribution."""
    eta = LinearPredictors(design, solution)
    if not eta.family.invalid_reason or design.predictors[0].constant:
        return 0

    def count(block: Block) -> int:
        invalid = eta.family.invalid(eta.limiting(block))
        return int((invalid if block.zero_weight is None else invalid & ~block.zero_weight).sum())

    return design.rows.reduce(count)


def deviations(root: Array, block: Block) -> Iterator[Array]:
    """Arrays of predictors by rows by r, whose products add up to the covariance of each row's eta.

    `root` is a root of the coefficients' covariance, as `VectorDesign.raw` gives it.
    """
    width, count, r = root.shape
    step = max(2**21 // (len(block.dense[0]) * count + 1), 1)
    for first in range(0, r, step):
        part = to_host(
            block.matvec(np.ascontiguousarray(root[:, :, first : first + step]).reshape(width, -1))
        )
        yield part.reshape(len(part), count, min(step, r - first)).transpose(1, 0, 2)
