"""Starting values for the outer loop, by penalised quasi-likelihood (Breslow and Clayton 1993).

A Newton step in the coefficients and the effects together alternates with the multiplicative update
of Fellner (1986) and Schall (1991), as Wood and Fasiolo (2017) extend it to smooths.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np

from pyglm.arrays import Array
from pyglm.errors import GLMError
from pyglm.estimation.laplace.criterion import penalised_edf
from pyglm.estimation.laplace.likelihood import DevianceSums, JointLikelihood
from pyglm.estimation.laplace.mode import Mode, ModeProblem, Prior
from pyglm.estimation.laplace.parameters import block_columns, same_block
from pyglm.estimation.laplace.rows import GroupedBlock, GroupedRows

_ROUNDS = 5
_LARGEST_CHANGE = 30.0  # of a variance in one round
_FLAT = 1e3  # the prior deviation of absorbed effects, against a typical one's


def column_scales(rows: GroupedRows) -> list[Array]:
    """For each term, a matrix R for which |R b| is the root mean square of what b adds to eta."""
    if not rows.columns.groups:
        return []
    scales, sums = [], rows.reduce(partial(_squares, True))
    if not sums[-1]:  # complete separation, which leaves every variance at zero
        sums = rows.reduce(partial(_squares, False))
    for group, table in zip(rows.columns.groups, rows.columns.level_blocks(sums), strict=True):
        moments = table.sum(2) / sums[-1] * (same_block(group) if group.random else 1.0)
        try:
            root = np.linalg.cholesky(moments).T
        except np.linalg.LinAlgError:
            root = 0 * moments
        if not (root.diagonal() ** 2 > 1e-13 * moments.diagonal()).all():
            raise GLMError(
                "The slopes of a grouped term are constant, or are combinations of each other, so "
                "their variances cannot be told apart. Leave one out. Rows with no weight do not "
                "count, nor do separated ones: merge a level that has no events with another."
            )
        scales.append(root)
    return scales


def _squares(with_weight: bool, own: GroupedBlock) -> Array:
    """And last, the count of the rows."""
    block = own.block
    used = 1.0 * (block.weights > 0) if with_weight else np.ones(len(block.y))
    used *= block.values.get("freq", 1.0)
    return np.append(own.qt @ np.outer(np.eye(own.columns.predictors), used).ravel(), used.sum())


def first_prior(
    joint: JointLikelihood,
    scales: Sequence[Array],
    sums: DevianceSums,
    typical: float,
    dispersion: float,
) -> Prior:
    """Effects of a `typical` size, and penalties that halve a middling coefficient."""
    factors = [
        np.linalg.inv(scale) * typical * (group.width**-0.5 if group.random else _FLAT)
        for group, scale in zip(joint.columns.groups, scales, strict=True)
    ]
    sp, weights = joint.coordinates.sp.copy(), joint.coordinates.weights
    information = abs(sums.gram.diagonal()[: weights.shape[1]])
    for j in np.flatnonzero(np.isnan(sp)):
        middling = np.median(information[weights[j] > 0] / weights[j][weights[j] > 0])
        sp[j] = middling if middling > 1e-100 else 1.0  # else all its rows are separated
    return Prior(factors, sp, dispersion)


def rough_mode(
    joint: JointLikelihood,
    scales: Sequence[Array],
    prior: Prior,
    sums: DevianceSums,
    tolerance: float,
) -> Mode | None:
    """The mode in all but the auxiliary coefficients, from an expansion with X'WX."""
    m = joint.coordinates.size - joint.coordinates.auxiliary
    expansion = sums if joint.model.family.linear else None
    problem = ModeProblem(joint, prior, sums.coef, m, scales, expansion)
    problem.order, problem.reuse_threshold = 2, 0.0
    return problem.solve([problem.point(problem.vector(sums), sums, "expected")], tolerance)


def improved(
    joint: JointLikelihood,
    scales: Sequence[Array],
    prior: Prior,
    sums: DevianceSums,
    nobs: float | None,
) -> tuple[Prior, Mode | None]:
    """A better prior, and a mode near its own. With `nobs` the dispersion is estimated."""
    mode = None
    for _ in range(_ROUNDS):
        if (found := rough_mode(joint, scales, prior, sums, 0.5)) is None:
            break
        mode, sums, (prior, change) = found, found.sums, _updated(found, nobs)
        if change < 1.3:
            break
    return prior, mode


def _updated(mode: Mode, nobs: float | None) -> tuple[Prior, float]:
    """Each variance times its sum of squares over its edf; and the largest of those ratios."""
    problem, coef = mode.problem, mode.coef
    joint, (factors, sp, phi) = problem.joint, problem.prior
    weights, free = joint.coordinates.weights, np.isnan(joint.coordinates.sp)
    reliabilities = mode.reliabilities(rough=True)
    squares = sp * (weights @ coef[: weights.shape[1]] ** 2)
    edf, ratios = penalised_edf(mode), [np.ones(1)]
    if nobs is not None:
        used = sum(map(np.trace, reliabilities)) + edf.sum() + (problem.penalty == 0).sum()
        least = mode.point.deviance - mode.step @ mode.point.score
        residual = max(least - squares.sum() - mode.u @ mode.u, 1e-6 * least)
        phi = residual / max(nobs - used, 0.5)
    ratios.append(_bounded(squares[free] / phi / np.maximum(edf[free], 1e-12)))
    sp, factors = sp.copy(), [factor.copy() for factor in factors]
    sp[free] /= ratios[-1]
    terms = joint.columns.groups, factors, joint.columns.tables(mode.u), reliabilities
    for group, factor, u, reliability in zip(*terms, strict=True):
        for columns in block_columns(group):
            values, vectors = np.linalg.eigh(reliability[np.ix_(columns, columns)])
            whitened = vectors / np.sqrt(values.clip(1e-12) * phi) @ vectors.T @ u[columns]
            values, vectors = np.linalg.eigh(whitened @ whitened.T)
            ratios.append(_bounded(values))
            factor[:, columns] = factor[:, columns] @ (vectors * np.sqrt(ratios[-1]) @ vectors.T)
    return Prior(factors, sp, phi), float(np.exp(abs(np.log(np.concatenate(ratios))).max()))


def _bounded(ratios: Array) -> Array:
    return ratios.clip(1 / _LARGEST_CHANGE**0.5, _LARGEST_CHANGE)
