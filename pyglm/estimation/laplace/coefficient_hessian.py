"""The criterion's exact Hessian in the coefficients, for one grouping factor, from one pass.

Differences of the gradient take three passes for each coefficient: this is 1.3x quicker for a
fit with 7 coefficients, and 2.2x with 60. With X~ = X - ZF H^-1 F'Z'WX, which is how eta moves
as the mode follows the coefficients, the Hessian of log det H is

    X~' diag(w'' h - w' ZF v) X~ - [tr(H^-1 D_a H^-1 D_b)],  D_a = F'Z' diag(w' x~_a) ZF,

where h is each row's variance under H^-1, and v = H^-1 F'Z'(w' h).
"""

from functools import partial

import numpy as np

from pyglm.arrays import Array
from pyglm.estimation.laplace.mode import Mode
from pyglm.estimation.laplace.rows import BlockLikelihood, GroupedBlock, Position


def coefficient_hessian(mode: Mode, gram: Array, cross: Array, adjoint: Array) -> Array:
    """In the first coefficients, which have these X'WX and Z'WX and move the first predictor."""
    problem, hessian = mode.problem, mode.hessian
    joint, factors, phi = problem.joint, problem.prior.factors, problem.prior.dispersion
    cross = joint.columns.times(factors, cross, transposed=True)
    slopes = hessian.solve(cross)
    (variance,) = joint.pattern.transformed(hessian.group_inverse, [factors[0].T]).own
    coding = joint.coordinates.codings[:, 0, : len(gram)]
    moves = (joint.columns.times(factors, v) for v in (slopes, adjoint))
    by_rows, changes = joint.rows.reduce(
        partial(_sums, joint.model, mode.sums.at, coding, variance.ravel(), *moves)
    )
    products = np.einsum("abl,bclj->aclj", variance, changes.reshape(*variance.shape, -1))
    traces = products.reshape(-1, len(gram)).T @ products.swapaxes(0, 1).reshape(-1, len(gram))
    return 2 / phi * (gram - cross.T @ slopes) + by_rows - traces


def _sums(
    model: BlockLikelihood,
    at: Position,
    coding: Array,
    variance: Array,
    slopes: Array,
    adjoint: Array,
    own: GroupedBlock,
) -> tuple[Array, Array]:
    block = own.block
    eta, (*_, weight) = model.terms(own, block, at)
    step, up, down = model.weights_beside(block, eta, model.along)
    first, second = (up - down)[0, 0] / (2 * step), (up + down - 2 * weight)[0, 0] / step**2
    x = own.z @ slopes
    np.subtract(block.matvec(coding), x, out=x)
    by_row = second * (own.q @ variance) - first * (own.z @ adjoint)
    return x.T @ (x * by_row[:, None]), own.qt @ (x * first[:, None])
