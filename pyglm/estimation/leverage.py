"""How much of a fit each row holds, and whether any holds enough to make another peak."""

from dataclasses import replace

import numpy as np

from pyglm.arrays import Array, beside, namespace, to_host
from pyglm.design.block import Block
from pyglm.design.quadratic import RowVariance
from pyglm.design.working import WorkingDesign
from pyglm.estimation.likelihood import Likelihood
from pyglm.families import Family
from pyglm.optim.cholesky import Cholesky

_GRIP = 0.5  # the leverage of one row, or of all the heavy or all the far ones together
_HEAVY = 30.0  # times the mean leverage
_FAR = 5.0  # normal columns put about 1 row in 300 this far out


def leverage_of(working: WorkingDesign, factor: Cholesky) -> RowVariance:
    """The function from a block to x'(X'WX)^-1 x: a row's leverage, but for its own weight."""
    root, extra = factor.covariance(replace(working, changes=()))
    raw_extra = working.coding @ extra if extra.any() else None
    return RowVariance(working.coding @ root, raw_extra, working.rows.n)


def has_high_leverage(likelihood: Likelihood, coef: Array, information: Cholesky) -> bool:
    """Whether one row, or a few that weigh much or lie far out, hold some direction of the fit."""
    working, family, eta_of = likelihood.working, likelihood.family, likelihood.eta(coef)
    variance, size = leverage_of(working, information), working.size
    root = _whitening(*working.rows.reduce(_moments), likelihood.totals.weight)
    heavy = _HEAVY * size / working.rows.n
    far = (len(root) + _FAR * len(root) ** 0.5) / likelihood.totals.weight

    def grips(block: Block) -> Array:
        eta = eta_of(block)
        leverage = block.weigh(_potential_weight(family, block, eta) * variance(block))
        distance = ((beside(root, eta) @ block.dense) ** 2).sum(0)  # in the numeric columns alone
        alone = float(leverage.max()) > _GRIP or _few_points(eta, size)
        together = float(leverage[leverage > heavy].sum()), block.total(distance * (distance > far))
        return np.array([alone, *together])

    return bool(working.rows.reduce(grips).max() > _GRIP)


def _potential_weight(family: Family, block: Block, eta: Array) -> Array:
    """Each row's working weight. For one that is being given up, what it would have if it were not.

    That is the curvature of the parabola through its deviance here and its own response.
    """
    deviance, _, weight = family.working(block.y, eta, "expected")
    given_up = family.working(block.y, eta, "observed").weight < 0
    gap = family.linkfun(family.start(block.y, block.weights)) - eta
    return namespace(eta).where(given_up, deviance / gap**2, weight)


def _few_points(eta: Array, columns: int) -> bool:
    """Whether the rows repeat a few points, each of which then has the grip of all its rows."""
    some = np.sort(to_host(eta[:: max(len(eta) // 500, 1) | 1]))
    points = 1 + np.count_nonzero(some[1:] != some[:-1])
    return bool(columns < points <= min(15 * columns, len(some) // 2))


def _moments(block: Block) -> tuple[Array, Array]:
    weighted = block.weigh(block.dense)
    return to_host(weighted @ block.dense.T), to_host(weighted.sum(1))


def _whitening(moments: Array, sums: Array, weight: float) -> Array:
    """The matrix that makes the dense columns orthonormal, and leaves out the indicators.

    A rare level lies far out too, but has a coefficient of its own.
    """
    squares = moments.diagonal()
    kept = (abs(squares - sums) > 1e-9 * squares) | (squares > (1 - 1e-9) * weight)
    inner = moments[kept][:, kept] + np.diag(1e-12 * squares[kept])
    root = np.zeros((len(inner), len(sums)))
    root[:, kept] = np.linalg.inv(np.linalg.cholesky(inner))
    return root
