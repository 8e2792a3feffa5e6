"""What a solver hands back."""

from collections.abc import Callable
from dataclasses import dataclass
from math import nan

import numpy as np

from pyglm.arrays import Array
from pyglm.design.block import Block
from pyglm.design.design import Design
from pyglm.design.quadratic import RowVariance
from pyglm.families import Family
from pyglm.solvers.boundary import onto_walls
from pyglm.solvers.cholesky import Covariance
from pyglm.solvers.separation import Direction, to_limits
from pyglm.solvers.totals import Totals


@dataclass(frozen=True)
class Solution:
    """An optimum, in the design's columns. It holds no rows."""

    family: Family  # with theta filled in, if it was estimated
    totals: Totals
    coef: Array  # always finite: 0 where aliased, and under separation the finite part
    aliased: Array
    covariance: Covariance | None  # at unit dispersion; None where there is no valid one
    deviance: float
    pearson: float  # the sum of squared Pearson residuals, where the dispersion is estimated
    converged: bool
    history: tuple[float, ...]
    boundary: bool = False
    directions: tuple[Direction, ...] = ()
    infinite: Array | None = None  # under separation, the sign of each coefficient that runs off
    theta_se: float = nan
    null: Array | None = None  # if any column is aliased: x @ null != 0 where x is not estimable

    free: Array | None = (
        None  # likewise, where the unseparated rows alone do not determine x @ coef
    )
    flat: bool = False  # whether, though not converged, the score is zero to rounding

    @property
    def least_deviance(self) -> float:
        """The deviance, if it is known to be the minimum; else NaN."""
        return self.deviance if self.converged or self.flat else nan

    @property
    def rank(self) -> int:
        return len(self.coef) - int(np.count_nonzero(self.aliased))

    def eta(self, design: Design) -> Callable[[Block], Array]:
        """The function from a block of `design` to its linear predictor, infinite if separated."""
        raw = design.raw(self.coef)
        if not (self.directions or self.boundary):
            return lambda block: block.eta(raw)
        limit = to_limits(design, self.directions)
        family, totals, boundary = self.family, self.totals, self.boundary

        def eta(block: Block) -> Array:
            plain = block.eta(raw)
            return limit(block, onto_walls(family, totals, plain) if boundary else plain)

        return eta

    def eta_variance(self, design: Design) -> Callable[[Block], Array]:
        """Likewise for the variance of the linear predictor, at unit dispersion."""
        assert self.covariance is not None
        return row_variance(design, self.covariance)


def row_variance(design: Design, covariance: Covariance) -> Callable[[Block], Array]:
    """The function from a block to x'Vx for each of its rows."""
    extra = design.raw(covariance.extra) if covariance.extra.any() else None
    return RowVariance(design.raw(covariance.root), extra, design.rows.n)
