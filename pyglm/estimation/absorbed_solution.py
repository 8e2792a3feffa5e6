"""From a solution in the cells and the model's columns to one in the latter, with effects."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pyglm.arrays import Array
from pyglm.design.absorption import Extended
from pyglm.design.groups import Shares
from pyglm.estimation.separation import Direction
from pyglm.estimation.solution import Absorption, Solution
from pyglm.optim.cholesky import Covariance
from pyglm.optim.sparse_covariance import SparseCovariance

_ROUNDING = 1e-13  # left in a null vector's intercept, it would make that look inestimable


def reported(
    whole: Extended, found: Solution, means: Array, limits: Array, absorption: Absorption
) -> Solution:
    """`means` are those of the cells' columns, and `limits` has the signs of infinite effects."""
    split, cells = _Centring(whole, means), whole.cells
    coef, effects = split(found.coef)
    tables, directions = [table for _, table in effects], []
    if limits.any():
        signs = cells.shares(limits)
        directions.append(Direction(0 * coef, 0.5, signs))
        for table, (_, own) in zip(tables, signs, strict=True):
            table[own != 0] = own[own != 0] * np.inf
    for vector, threshold, _ in found.directions:
        own, shares = split(vector)
        for group, table in shares:  # a new level must move as most do, and not as their mean
            for j in np.flatnonzero(group.ones):
                typical = np.quantile(table[:, j], 0.5, method="lower")
                table[:, j], own[0] = table[:, j] - typical, own[0] + typical
        directions.append(Direction(own, threshold, shares))
    covariance, partialled = split.covariance(found.covariance)
    null, null_effects = (None, ()) if (mixture := _null(found)) is None else split(mixture)
    return replace(
        found,
        coef=coef,
        effects=tuple(tables),
        absorption=absorption._replace(null=null_effects, partialled=partialled),
        aliased=whole.of_model(found.aliased),
        held=whole.of_model(found.held),
        covariance=covariance,
        directions=tuple(directions),
        infinite=whole.of_model(found.infinite)
        if found.directions
        else 0 * coef
        if directions
        else None,
        null=null,
        free=split(found.free)[0] if found.directions else 0 * coef if directions else None,
    )


def _null(found: Solution) -> Array | None:
    """A random mixture of changes in the coefficients that move no row, if a new row could tell."""
    null = np.zeros(len(found.coef)) if found.null is None else found.null.copy()
    if isinstance(covariance := found.covariance, SparseCovariance) and not found.directions:
        null[covariance.columns] += covariance.solver.null_mixture()
    return null if null.any() else None


class _Centring(NamedTuple):
    """The linear map to the model's coefficients and the terms' centred effects."""

    whole: Extended
    means: Array

    def __call__(self, vector: Array) -> tuple[Array, Shares]:
        coef, given = self.whole.of_model(vector), self.whole.of_cells(vector)
        cells, centred = self.whole.cells, given.copy()
        if intercepts := cells.intercepts:
            parts = np.concatenate([self.means * given, -self.whole.centres * coef])
            coef[0] = parts.sum() * (abs(parts.sum()) > _ROUNDING * abs(parts).sum())
            for column in cells.columns:
                ones = intercepts.get(column.group.number) or next(iter(intercepts.values()))
                centred[ones.cells] -= self.means[column.cells] @ given[column.cells]
        return coef, cells.shares(centred)

    def covariance(self, full: Covariance | None) -> tuple[Covariance | None, Array | None]:
        """V, and the raw coefficients of the columns U for which a row's influence is V u score.

        But for the intercept's part, U is the model's columns with the terms projected out.
        """
        if full is None:
            return None, None
        whole, sparse = self.whole, full if isinstance(full, SparseCovariance) else None
        level = np.concatenate([self.means[whole.live], np.zeros(len(whole.own))])
        rest = []  # the level of the effects is all that is needed of the rest of `full`
        if whole.cells.intercepts:
            own = sparse.absorbed_dot(level) if sparse else full.extra * level
            rest.append(own / (np.sqrt(level @ own) or 1.0))
        thin = np.column_stack([sparse.thin if sparse else full.root, *rest])
        root = whole.of_model(thin)
        if whole.cells.intercepts:
            root[0] = level @ thin - whole.centres @ root
        axes, upper = np.linalg.qr(root.T)
        scale = np.sqrt(np.vecdot(root, root))
        scale[scale == 0] = np.inf
        inverse = np.linalg.pinv(upper.T / scale[:, None], 1e-14) / scale
        return Covariance(upper.T, np.zeros(len(root))), whole.raw(thin @ (axes @ inverse))
