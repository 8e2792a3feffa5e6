"""The integral over the effects: by Laplace's method, or by adaptive Gauss-Hermite quadrature.

For one grouping factor the integral is a product over its levels. The nodes of each are centred at
its mode and scaled by its curvature (Liu and Pierce 1994; Pinheiro and Bates 1995).
"""

from functools import cache, partial
from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.polynomial.hermite_e import hermegauss

from pyglm.arrays import Array
from pyglm.estimation.laplace.mode import Mode
from pyglm.estimation.laplace.pattern import GroupGram
from pyglm.estimation.laplace.rows import BlockLikelihood, GroupedBlock, Position
from pyglm.families.family import Working

MOST_POINTS = 2_000  # of the product rule, for one level


class Integral(NamedTuple):
    """-2 times its log, with the derivatives that hold the mode and H fixed, and those in them."""

    value: float
    coef: Array
    factors: list[Array]
    dispersion: float  # in its log
    slope: Array  # in the mode
    inverse: GroupGram  # in the entries of H


def laplace(mode: Mode) -> Integral:
    problem, point, sums = mode.problem, mode.point, mode.sums
    phi, tables = problem.prior.dispersion, problem.joint.columns.tables
    least = (point.deviance - mode.step @ point.score) / phi
    pairs = zip(tables(sums.group_score), tables(point.coef[problem.integrated :]), strict=True)
    return Integral(
        least + mode.hessian.logdet,
        -2 / phi * sums.score,
        [-2 / phi * score @ u.T for score, u in pairs],
        -least,
        -2 / phi * point.score,
        mode.hessian.group_inverse,
    )


@cache
def _rule(nodes: int, width: int) -> tuple[Array, Array]:
    """The points, and the logs of their weights over the standard normal kernel."""
    z, weights = hermegauss(nodes)
    places = np.array(list(product(range(nodes), repeat=width)))
    return z[places], (np.log(weights / weights.sum()) + z**2 / 2)[places].sum(1)


def adaptive(mode: Mode, nodes: int) -> Integral:
    """Arrays here are points by levels by columns."""
    joint, ((factor,), _, phi) = mode.problem.joint, mode.problem.prior
    z, log_weights = _rule(nodes, len(factor))
    root = np.linalg.cholesky(np.moveaxis(mode.hessian.group_inverse.own[0], 2, 0))
    shifts = np.einsum("lab,kb->kla", root, z) * phi**0.5
    u = mode.point.coef.reshape(len(factor), -1).T + shifts
    points = [Position(mode.sums.at.raw, (factor @ own.T).ravel()) for own in u]
    deviances, scores = joint.rows.reduce(partial(_by_level, joint.model, points))
    scaled = (deviances + np.square(u).sum(2)) / phi
    logs = log_weights[:, None] - scaled / 2
    totals = np.logaddexp.reduce(logs, 0)
    posterior = np.exp(logs - totals)
    scores = scores.reshape(len(z), len(factor), -1).mT * posterior[:, :, None]
    slopes = 2 / phi * (u * posterior[:, :, None] - scores @ factor)
    raw = joint.rows.reduce(partial(_expected_score, joint.model, points, posterior))
    return Integral(
        mode.hessian.logdet - 2 * totals.sum() + slopes.sum(0).T.ravel() @ mode.step,
        -2 / phi * joint.coordinates.from_raw(raw),
        [-2 / phi * np.einsum("kla,klb->ab", scores, u)],
        np.sum(slopes * shifts) / 2 - np.sum(posterior * scaled, where=posterior > 0),
        slopes.sum(0).T.ravel(),
        GroupGram([_in_hessian(root, np.einsum("kla,kb->lab", slopes, z) * phi**0.5)], []),
    )


def _in_hessian(root: Array, slope: Array) -> Array:
    """The derivative in H, from the `slope` in the Cholesky factor of its inverse (Murray 2016)."""
    inner = np.tril(root.mT @ slope) * (1 - np.eye(root.shape[1]) / 2)
    inner = np.eye(root.shape[1]) - (inner + inner.mT) / 2
    return np.ascontiguousarray(np.moveaxis(root @ inner @ root.mT, 0, 2))


def _at_point(model: BlockLikelihood, at: Position, own: GroupedBlock) -> Working:
    """A row whose mean is not valid there has no likelihood."""
    block = own.block
    eta = model.eta(own, block, at)
    deviance, score, _ = model.working(block, eta, None, checked=False)
    valid = np.isfinite(deviance + score.sum(0)) & model.valid(eta)
    return Working(np.where(valid, deviance, np.inf), np.where(valid, score, 0.0), None)


def _by_level(
    model: BlockLikelihood, points: list[Position], own: GroupedBlock
) -> tuple[Array, Array]:
    (group,), deviances, scores = own.columns.groups, [], []
    for deviance, score, _ in (_at_point(model, at, own) for at in points):
        deviances.append(np.bincount(group.codes(own.block.values), deviance, group.levels))
        scores.append(own.zt @ model.combined(score).ravel())
    return np.array(deviances), np.array(scores)


def _expected_score(
    model: BlockLikelihood, points: list[Position], posterior: Array, own: GroupedBlock
) -> Array:
    codes = own.columns.groups[0].codes(own.block.values)
    pairs = zip(points, posterior, strict=True)
    total = sum(_at_point(model, at, own).score * share.take(codes) for at, share in pairs)
    return own.block.rmatvec(np.transpose(total))
