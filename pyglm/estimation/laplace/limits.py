"""Predictors that may vanish, such as a zero part, beside random effects or smooths.

Whether the plain fit takes one to its limit does not say whether the full model does: without its
groups, a negative binomial can explain zeros that with them are in excess.
"""

from dataclasses import replace

import numpy as np

from pyglm.arrays import Array
from pyglm.design.block import Block
from pyglm.design.vector import AnyDesign, VectorDesign
from pyglm.estimation.laplace.coordinates import Split
from pyglm.estimation.linear_predictors import LinearPredictors
from pyglm.estimation.rank import column_sizes
from pyglm.estimation.separation import Direction
from pyglm.estimation.solution import Solution
from pyglm.estimation.whole_limits import limits_reached
from pyglm.optim.cholesky import Covariance

_START, _VANISHED = 2.5, 12.0  # how far out such a predictor starts, and counts as infinite


def released(design: AnyDesign, plain: Solution) -> Solution:
    """The plain fit, with each predictor that is infinite in every row free and finite instead."""
    if not (isinstance(design, VectorDesign) and plain.directions and plain.covariance):
        return plain
    sides = limits_reached(design.predictor, design.column, plain)
    sides = {k: side for k, side in sides.items() if design.predictors[k].limits[side]}
    own = np.isin(design.predictor, list(sides))
    coef, free = plain.coef * ~own, np.flatnonzero(own & ~plain.aliased)
    for k, side in sides.items():
        coef[(design.predictor == k) & (design.column == 0)] = (2 * side - 1) * _START
    units = np.eye(design.size)[:, free] / column_sizes(design.base)[design.column[free]]
    root = np.hstack([_without(plain.covariance, own), units])
    return _with(plain, own, [], coef=coef, covariance=Covariance(root, 0 * coef))


def _vanished(design: VectorDesign, found: Solution) -> dict[int, int]:
    """The side, 0 or 1, of each predictor that has all but reached a limit in every row."""
    predictors = LinearPredictors(design, found)

    def short(block: Block) -> Array:
        eta = predictors.finite(block)[:, block.weights > 0]
        return np.column_stack([(eta > -_VANISHED).sum(1), (eta < _VANISHED).sum(1)])

    reached = np.argwhere(design.rows.reduce(short) == 0).tolist() if design.base.intercept else []
    # Theta tends to 0 only together with the count's intercept, and so cannot be held there.
    alone = [(k, side) for k, side in reached if side or design.predictors[k].name != "dispersion"]
    return {k: side for k, side in alone if design.predictors[k].limits[side]}


def at_limits(split: Split, plain: Solution, found: Solution) -> Solution | None:
    """The plain fit, with the predictors that vanish in the `found` one held at their limits."""
    whole, design = split.design, split.unpenalised
    if not (isinstance(whole, VectorDesign) and isinstance(design, VectorDesign)):
        return None
    if plain.covariance is None or not (sides := _vanished(whole, found)):
        return None
    own, intercepts = np.isin(design.predictor, list(sides)), design.column == 0
    directions = [
        Direction((2.0 * side - 1) * (intercepts & (design.predictor == k)), 0.5)
        for k, side in sides.items()
    ]
    covariance = Covariance(_without(plain.covariance, own), 0 * plain.coef)
    return _with(plain, own, directions, coef=plain.coef * ~own, covariance=covariance)


def _without(covariance: Covariance, own: Array) -> Array:
    """A root of full rank for the other coefficients."""
    root = covariance.dense_root() * ~own[:, None]
    lengths = np.linalg.norm(root, axis=1)
    _, values, right = np.linalg.svd(root[lengths > 0] / lengths[lengths > 0, None], False)
    return root @ right[values > 1e-10].T


def _with(plain: Solution, own: Array, first: list[Direction], **changes: object) -> Solution:
    """With other directions for the coefficients that are `own`."""
    rest = (d._replace(vector=d.vector * ~own) for d in plain.directions)
    directions = (*first, *(d for d in rest if d.vector.any()))
    infinite, free = (0.0 * own if x is None else x * ~own for x in (plain.infinite, plain.free))
    if first:  # nothing is known of such a predictor's other coefficients
        signs = sum(d.vector for d in first)
        infinite, free = infinite + signs + (own & (signs == 0)), free + own
    marks = {"infinite": infinite, "free": free} if directions else {"infinite": None, "free": None}
    return replace(plain, directions=directions, **marks, **changes)  # type: ignore[arg-type]
