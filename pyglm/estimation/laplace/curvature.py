"""A rough Hessian of the criterion, which holds the weights fixed and needs no pass.

For variances it is the average information (Gilmour, Thompson and Cullis 1995), for smoothing
parameters that of a linear model (Wood 2011), and for coefficients their information.
"""

from collections.abc import Sequence
from math import log

import numpy as np

from pyglm.arrays import Array
from pyglm.estimation.laplace.likelihood import DevianceSums
from pyglm.estimation.laplace.mode import Mode
from pyglm.estimation.laplace.parameters import Parameters


def rough_hessian(
    parameters: Parameters,
    expansion: DevianceSums,
    x: Array,
    mode: Mode,
    direct: Array,
    slopes: list[Array],
) -> Array:
    problem, hessian = mode.problem, np.zeros((len(x), len(x)))
    phi, both = problem.prior.dispersion, slice(0, parameters.sp.stop)
    score_changes = np.zeros((len(mode.step), both.stop))  # how each parameter moves the score
    entries = slice(0, parameters.sp.start)
    if entries.stop:
        hessian[entries, entries], score_changes[:, entries] = _of_factors(parameters, mode)
    if parameters.free.any():
        hessian[parameters.sp, parameters.sp] = _of_smoothing(
            parameters, mode, score_changes[:, parameters.sp]
        )
    if both.stop:
        through_mode = score_changes.T @ mode.hessian.solve(score_changes) / phi
        through_mode[parameters.sp, parameters.sp] *= 2
        hessian[both, both] -= through_mode
    _add_chain_rule(parameters, x, slopes, hessian)
    if parameters.dispersed:
        k = parameters.dispersion.start
        hessian[k], hessian[:, k] = -direct, -direct
        hessian[k, k] = mode.point.deviance / phi + problem.joint.saturated(log(phi))[2]
    if m := len(x[parameters.coef]):
        sums = expansion if mode.sums.gram is None else mode.sums
        hessian[parameters.coef, parameters.coef] = 2 * outer_information(mode, sums, m) / phi
    return hessian


def outer_information(mode: Mode, sums: DevianceSums, count: int) -> Array:
    """That of the last coefficients, with the inner problem's variables eliminated."""
    problem = mode.problem
    if sums is not mode.sums:  # the difference cancels, so all its parts must share their weights
        mode = mode._replace(hessian=problem.factor(mode.point._replace(gram=sums)) or mode.hessian)
    cross = problem.inner(sums.gram[:, -count:], sums.cross[:, -count:])
    return sums.gram[-count:, -count:] - cross.T @ mode.hessian.solve(cross)


def _of_factors(parameters: Parameters, mode: Mode) -> tuple[Array, Array]:
    """With d = (dV / dx) Z's for each entry x: d'Z'WZd / phi, and the inner problem's A'WZd."""
    problem, sums = mode.problem, mode.sums
    columns, moves = problem.joint.columns, np.zeros((len(sums.group_score), parameters.sp.start))
    tables = columns.tables(moves), columns.tables(sums.group_score), problem.prior.factors
    own = parameters.axes, parameters.masks, parameters.terms
    for table, score, factor, axes, mask, span in zip(*tables, *own, strict=True):
        for j, (a, b) in enumerate(np.argwhere(mask), span.start):
            half = np.outer(axes[:, a], factor[:, b])
            table[:, :, j] = (half + half.T) @ score
    assert sums.group_gram is not None
    product = problem.joint.pattern.dot(sums.group_gram, moves)
    dense = sums.cross.T @ moves if problem.integrated else moves[:0]
    return moves.T @ product / problem.prior.dispersion, problem.inner(dense, product)


def _of_smoothing(parameters: Parameters, mode: Mode, score_changes: Array) -> Array:
    """All but the term through the mode, for which it fills in `score_changes`."""
    prior = mode.problem.prior
    parts = prior.sp[:, None] * mode.problem.joint.coordinates.weights
    total, parts = parts.sum(0), parts[parameters.free]
    k, shares = len(total), parts / (total + (total == 0))
    coef, covariance = mode.point.coef[:k], mode.hessian.covariance[:k, :k]
    score_changes[:k] = (parts * coef).T
    diagonal = parts @ (coef**2 / prior.dispersion + covariance.diagonal()) - shares.sum(1)
    return np.diag(diagonal) + shares @ shares.T - parts @ covariance**2 @ parts.T


def _add_chain_rule(
    parameters: Parameters, x: Array, slopes: Sequence[Array], hessian: Array
) -> None:
    """L L' is not linear in L, so the gradient in the covariance adds to the Hessian in L."""
    own = parameters.triangles(x), parameters.axes, parameters.masks, parameters.terms
    for lower, axes, mask, span, slope in zip(*own, slopes, strict=True):
        twice = (axes.T @ slope) * (mask | mask.T) @ np.linalg.pinv(lower, 1e-10)
        values, vectors = np.linalg.eigh((twice + twice.T) / 2)
        twice, (rows, columns) = vectors * values.clip(0) @ vectors.T, np.nonzero(mask)
        hessian[span, span] += twice[np.ix_(rows, rows)] * np.equal.outer(columns, columns)
