"""Leverage, and whether any rows have enough of it to create another local optimum."""

from dataclasses import replace

import numpy as np

from pyglm.arrays import Array, beside, namespace, to_host
from pyglm.design.block import Block
from pyglm.design.quadratic import RowVariance
from pyglm.design.working import WorkingDesign
from pyglm.estimation.likelihood import Likelihood
from pyglm.families import Family
from pyglm.optim.cholesky import Cholesky
from pyglm.optim.sparse_covariance import SparseCovariance

_HIGH_LEVERAGE = 0.5  # of one row, or summed over all the heavy or all the outlying rows
_HEAVY = 30.0  # times the mean leverage
_OUTLYING = 5.0  # for normal columns, about 1 row in 300 is this outlying


def leverage_of(working: WorkingDesign, factor: Cholesky) -> RowVariance:
    """The function from a block to x'(X'WX)^-1 x: each row's leverage divided by its weight."""
    covariance = factor.covariance(replace(working, changes=()))
    if isinstance(covariance, SparseCovariance):  # roughly, as if the factors were orthogonal
        extra = np.concatenate([np.zeros(len(factor.root)), 1 / factor.diagonal])
        return RowVariance(working.coding @ covariance.thin, working.coding @ extra, 0)
    root, extra = covariance
    raw_extra = working.coding @ extra if extra.any() else None
    return RowVariance(working.coding @ root, raw_extra, working.rows.n)


def has_high_leverage(likelihood: Likelihood, coef: Array, information: Cholesky) -> bool:
    """Whether one row, or a few heavy or outlying ones, dominate some direction of the fit."""
    working, family, eta_of = likelihood.working, likelihood.family, likelihood.eta(coef)
    variance, size = leverage_of(working, information), working.size
    root = _whitening(*working.rows.reduce(_moments), likelihood.totals.weight)
    heavy = _HEAVY * size / working.rows.n
    outlying = (len(root) + _OUTLYING * len(root) ** 0.5) / likelihood.totals.weight

    def leverages(block: Block) -> Array:
        eta = eta_of(block)
        leverage = block.weigh(_potential_weight(family, block, eta) * variance(block))
        distance = ((beside(root, eta) @ block.dense) ** 2).sum(0)  # in the numeric columns alone
        alone = float(leverage.max()) > _HIGH_LEVERAGE or _few_points(eta, size)
        of_heavy = float(leverage[leverage > heavy].sum())
        return np.array([alone, of_heavy, block.total(distance * (distance > outlying))])

    return bool(working.rows.reduce(leverages).max() > _HIGH_LEVERAGE)


def _potential_weight(family: Family, block: Block, eta: Array) -> Array:
    """Each row's working weight or, where its deviance is concave, the secant curvature.

    The fit treats such a row as an outlier, so its working weight understates its potential
    leverage. The secant curvature is deviance / (link(y) - eta)^2.
    """
    deviance, _, weight = family.working(block.y, eta, "expected")
    concave = family.working(block.y, eta, "observed").weight < 0
    gap = family.linkfun(family.start(block.y, block.weights)) - eta
    return namespace(eta).where(concave, deviance / gap**2, weight)


def _few_points(eta: Array, columns: int) -> bool:
    """Whether the rows repeat a few design points, each with the leverage of all its rows."""
    some = np.sort(to_host(eta[:: max(len(eta) // 500, 1) | 1]))
    points = 1 + np.count_nonzero(some[1:] != some[:-1])
    return bool(columns < points <= min(15 * columns, len(some) // 2))


def _moments(block: Block) -> tuple[Array, Array]:
    weighted = block.weigh(block.dense)
    return to_host(weighted @ block.dense.T), to_host(weighted.sum(1))


def _whitening(moments: Array, sums: Array, weight: float) -> Array:
    """The matrix that makes the dense columns orthonormal, leaving out indicators.

    A rare level is outlying too, but has a coefficient of its own.
    """
    squares = moments.diagonal()
    kept = (abs(squares - sums) > 1e-9 * squares) | (squares > (1 - 1e-9) * weight)
    inner = moments[kept][:, kept] + np.diag(1e-12 * squares[kept])
    root = np.zeros((len(inner), len(sums)))
    root[:, kept] = np.linalg.inv(np.linalg.cholesky(inner))
    return root
