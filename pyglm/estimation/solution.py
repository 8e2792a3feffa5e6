"""The result of a fit."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import nan
from typing import Any, NamedTuple

import numpy as np

from pyglm.arrays import Array
from pyglm.design.block import Block
from pyglm.design.design import Design
from pyglm.design.groups import Shares
from pyglm.design.quadratic import RowVariance
from pyglm.design.working import WorkingDesign
from pyglm.estimation.boundary import onto_boundary
from pyglm.estimation.likelihood import Likelihood
from pyglm.estimation.marginal import Marginal
from pyglm.estimation.rank import null_mixture
from pyglm.estimation.separation import Direction, cleaned, free_mixture, infinite_signs, to_limits
from pyglm.estimation.totals import Totals
from pyglm.families import Family
from pyglm.optim.cholesky import Covariance
from pyglm.optim.sparse_covariance import SparseCovariance


class Absorption(NamedTuple):
    """What a fit knows of its absorbed terms, besides their effects."""

    rank: int  # of their columns, less the intercept's
    separated: float  # observations that are fitted in the limit
    null: Shares = ()  # their part of the solution's `null`
    # For robust covariances, and not saved: see `estimation.absorbed_solution`.
    partialled: Array | None = None
    counts: tuple[Array, ...] | None = None  # by level, of unseparated observations, if known


@dataclass(frozen=True)
class Solution:
    """An optimum, in the design's columns. It holds no rows."""

    family: Family  # with theta filled in, if it was estimated
    totals: Totals
    coef: Array  # always finite: 0 where aliased, and under separation the finite part
    deviance: float
    converged: bool = True
    history: tuple[float, ...] = ()
    aliased: Array = None  # by default none is
    covariance: Covariance | None = None  # at unit dispersion, where there is a valid one
    pearson: float = nan  # the sum of squared Pearson residuals, where the dispersion is estimated
    boundary: bool = False
    directions: tuple[Direction, ...] = ()
    infinite: Array | None = None  # under separation, the sign of each infinite coefficient
    parameter_se: float = nan  # of the family's extra parameter, if that was estimated
    null: Array | None = None  # if any column is aliased: x @ null != 0 where x is not estimable
    free: Array | None = None  # likewise, where the unseparated rows do not determine x @ coef
    flat: bool = False  # whether, though not converged, the score is zero to rounding
    effects: tuple[Array, ...] = ()  # of each grouped term: a table of levels by columns
    marginal: Marginal | None = None  # with random effects or smooths
    absorption: Absorption | None = None
    held: Array = None  # which coefficients are at a bound, and so not estimated; by default none

    def __post_init__(self) -> None:
        if self.aliased is None:
            vars(self)["aliased"] = np.zeros(self.coef.size, bool)
        if self.held is None or not self.held.any():  # `replace` may have changed the columns
            vars(self)["held"] = np.zeros(self.coef.size, bool)

    @property
    def least_deviance(self) -> float:
        """The deviance, if it is known to be the minimum; else NaN."""
        return self.deviance if self.converged or self.flat else nan

    @property
    def rank(self) -> int:
        absorbed = self.absorption.rank if self.absorption else 0
        return len(self.coef) - int(np.count_nonzero(self.aliased | self.held)) + absorbed

    def eta(self, design: Design) -> Callable[[Block], Array]:
        """The function from a block of `design` to its linear predictor, infinite if separated."""
        raw = design.raw(self.coef)
        if not (self.directions or self.boundary):
            return lambda block: block.eta(raw)
        limit = to_limits(design, self.directions)
        family, totals, boundary = self.family, self.totals, self.boundary

        def eta(block: Block) -> Array:
            plain = block.eta(raw)
            return limit(block, onto_boundary(family, totals, plain) if boundary else plain)

        return eta

    def eta_variance(self, design: Design) -> Callable[[Block], Array]:
        """The function from a block to the variance of its linear predictor, at unit dispersion."""
        assert self.covariance is not None
        return row_variance(design, self.covariance)


class Rank(NamedTuple):
    """A design, a working design of full rank for it, and the aliased columns."""

    design: Design
    working: WorkingDesign
    aliased: Array
    null: Array | None = None  # where `working` only drops those, and so does not tell it


def solution_at(
    likelihood: Likelihood,
    coef: Array,
    deviance: float,
    converged: bool,
    history: Sequence[float],
    rank: Rank | None = None,
    directions: Sequence[Direction] = (),
    **others: Any,
) -> Solution:
    """The solution for coefficients in a likelihood's working design."""
    working = likelihood.working
    if working.penalty is not None:
        deviance -= float(np.square(working.penalty @ coef).sum())
    if rank is not None:
        null = null_mixture(*rank[:3]) if rank.null is None else rank.null
        others |= {
            "aliased": rank.aliased,
            "null": None if null is None else cleaned(rank.design, null),
        }
    if rank is not None and directions:
        free = free_mixture(rank.design, rank.working, working)
        others |= {"free": free, "infinite": infinite_signs(rank.design, free, directions)}
    return Solution(
        likelihood.model_family,
        likelihood.totals,
        working.to_model(coef),
        max(float(deviance), 0.0) if likelihood.model_family.saturates else float(deviance),
        bool(converged),
        tuple(history),
        directions=tuple(directions),
        **others,
    )


def row_variance(design: Design, covariance: Covariance) -> Callable[[Block], Array]:
    """The function from a block to x'Vx for each of its rows."""
    if isinstance(covariance, SparseCovariance) and covariance.reads(design):
        thin = RowVariance(design.raw(covariance.thin), None, 0)
        return lambda block: thin(block) + covariance.row_variance(block)
    extra = design.raw_squares(covariance.extra) if covariance.extra.any() else None
    return RowVariance(design.raw(covariance.root), extra, design.rows.n)
