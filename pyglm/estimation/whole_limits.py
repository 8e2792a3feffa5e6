"""A linear predictor that diverges in every row, as when there are no excess zeros.

Many directions then separate the fitted rows, and they differ for new rows far outside them. The
intercept's is the one that gives the simpler model everywhere.
"""

from dataclasses import replace

import numpy as np

from pyglm.arrays import Array, to_host
from pyglm.design.block import Block
from pyglm.design.vector import VectorDesign
from pyglm.estimation.linear_predictors import LinearPredictors
from pyglm.estimation.separation import Direction
from pyglm.estimation.solution import Solution


def along_intercepts(design: VectorDesign, found: Solution) -> Solution:
    """The solution with that direction for each such predictor that has words for its `limits`."""
    if found.infinite is None or not any(any(own.limits) for own in design.predictors):
        return found
    predictors = LinearPredictors(design, found)

    def exceptions(block: Block) -> Array:
        eta, used = to_host(predictors.link(block)), to_host(block.weights) > 0
        unused = predictors.family.uninformative(predictors.response(block), len(eta))
        used = used if unused is None else used & ~to_host(unused)
        return np.column_stack([((eta != end) & used).sum(1) for end in (-np.inf, np.inf)])

    directions, infinite = list(found.directions), found.infinite.copy()
    for k, side in np.argwhere(design.rows.reduce(exceptions) == 0):
        own = design.predictor == k
        intercept = own & (design.column == 0) & design.base.intercept
        if design.predictors[k].limits[side] and intercept.any():
            rest = [d._replace(vector=d.vector * ~own) for d in directions]
            directions = [Direction((2.0 * side - 1) * intercept, rest[0].threshold)]
            directions += [d for d in rest if d.vector.any()]
            infinite[intercept] = 2 * side - 1
    return replace(found, directions=tuple(directions), infinite=infinite)


def limits_reached(predictor: Array, column: Array, found: Solution) -> dict[int, int]:
    """The side, 0 or 1, of each such predictor, given each coefficient's predictor and column."""
    sides, seen = {}, set[int]()
    for vector, *_ in found.directions:
        moved = np.flatnonzero(vector)
        if len(moved) == 1 and column[j := moved[0]] == 0 and predictor[j] not in seen:
            sides[int(predictor[j])] = int(vector[j] > 0)
        seen.update(predictor[moved].tolist())
    return sides
