"""What a fit with random effects or smooths estimates besides its coefficients."""

from collections.abc import Sequence
from itertools import combinations, product
from typing import NamedTuple

import numpy as np

from pyglm.arrays import Array
from pyglm.design.groups import Group, Values


class VarianceComponent(NamedTuple):
    """Of one grouping factor's random effects."""

    factor: Array  # F, for which their covariance is F F'
    rank: int  # below its width if a variance is 0, or a correlation is 1 or -1
    conditional: Array  # each level's covariance, given the data and the coefficients
    edf: float
    mean_variance: float  # of their share of eta, over the rows

    @property
    def covariance(self) -> Array:
        return self.factor @ self.factor.T

    @property
    def conditional_sd(self) -> Array:
        """Levels by columns."""
        return np.sqrt(self.conditional.diagonal(0, 1, 2).clip(0))

    def row_variances(self, group: Group, values: Values) -> Array:
        """That of each row's share of eta. A new level has the prior's covariance."""
        codes, columns = (
            group.codes(values),
            [1.0 if x is None else x for x in group.columns(values)],
        )
        tables = np.concatenate([self.conditional, self.covariance[None]])
        pairs = product(enumerate(columns), repeat=2)
        return sum(tables[codes, i, j] * x * z for (i, x), (j, z) in pairs)


class VarianceParameter(NamedTuple):
    """A standard deviation of a group's effects, or the correlation of two of its columns."""

    group: int  # -1 for the residuals
    first: int
    second: int


def variance_parameters(groups: Sequence[Group], dispersed: bool) -> list[VarianceParameter]:
    """In lme4's order: for each block of each group, its deviations and then its correlations."""
    found = []
    for group in groups:
        for block in sorted(set(group.blocks)):
            columns = [j for j, own in enumerate(group.blocks) if own == block]
            pairs = [*zip(columns, columns, strict=True), *combinations(columns, 2)]
            found += [VarianceParameter(group.number, *pair) for pair in pairs]
    return found + [VarianceParameter(-1, 0, 0)] * dispersed


class Marginal(NamedTuple):
    reml: bool  # whether the coefficients too were integrated out
    # -2 log marginal likelihood. Where the dispersion is known it lacks the saturated model's.
    criterion: float
    dispersion: float  # as it maximises that likelihood; NaN where it is known
    components: tuple[VarianceComponent, ...] = ()  # in the order of the model's groups
    # The rest is for smooths.
    sp: Array = np.empty(0)  # the smoothing parameters of each in turn
    log_sp_covariance: Array = np.empty((0, 0))  # with zeros for those that were given
    information: Array | None = None  # X'WX, with any grouped effects integrated out
    edf: Array | None = None  # of each coefficient
