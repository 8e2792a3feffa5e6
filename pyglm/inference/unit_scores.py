"""The scores of a fit's coefficients, summed within units such as clusters."""

from collections.abc import Callable
from functools import partial

import numpy as np

from pyglm.arrays import Array
from pyglm.capacity import check_table
from pyglm.design.block import Block
from pyglm.design.rows import Rows
from pyglm.families.family import Working
from pyglm.inference.cluster_scores import cluster_scores
from pyglm.inference.contributions import contributions
from pyglm.inference.vector import Scores
from pyglm.results.results import Results


class UnitScores:
    """S, with a row for each unit. The `rows` have their unit, from 0, as the value "group"."""

    def __init__(self, fit: Results, rows: Rows, units: int, purpose: str) -> None:
        design, self.root = (
            fit.training.design.with_rows(rows),
            fit.inverse_information(purpose).dense_root(),
        )
        self.design, self.units, self.purpose = fit.layout.vector(design), units, purpose
        if fit.layout.several:
            scores = Scores.of(fit, design, purpose)
            each = {k: partial(_of_predictor, scores, k) for k in scores.free}
        else:
            each = {0: partial(_of_mean, contributions(design, fit.solution))}
        self.sums = {k: cluster_scores(design, units, score) for k, score in each.items()}

    @property
    def used(self) -> int:
        """How many units have weight."""
        return next(iter(self.sums.values())).used

    def times(self, matrix: Array, some: slice = slice(None)) -> Array:
        """S matrix, for some of the units."""
        raw = self.design.raw(matrix)
        return sum(own.times(raw[:, k], some) for k, own in self.sums.items())

    def whitened(self) -> Array:
        """S R, where R R' is the inverse information."""
        check_table(self.purpose, self.units, self.root.shape[1], "Use fewer terms.")
        return self.times(self.root)

    def sandwich(self, whitened_meat: Array) -> Array:
        return self.root @ whitened_meat @ self.root.T

    def outer_products(self) -> Array:
        """The sandwich whose meat is S'S."""
        parts = (self.times(self.root, some) for some in next(iter(self.sums.values())).batches())
        return self.sandwich(
            sum((part.T @ part for part in parts), np.zeros((self.root.shape[1],) * 2))
        )


def _of_predictor(scores: Scores, k: int, block: Block) -> Array:
    return scores.plain(block)[k]


def _of_mean(working: Callable[[Block], Working], block: Block) -> Array:
    return working(block).score
