"""The deviance and score at many coefficient vectors, from one pass over a block."""

from math import inf

import numpy as np

from pyglm.arrays import Array, namespace, to_host
from pyglm.design import costs
from pyglm.design.block import Block
from pyglm.families import Family
from pyglm.families.kernels import working_rows


def many_sums(family: Family, raws: Array, typical: float, block: Block) -> tuple[Array, Array]:
    """The deviance and the raw score for each row of coefficients."""
    xp, m = namespace(block.y), len(block.y)
    stacked = max(costs.FAMILY_VALUES // max(m, 1), 1)  # lambdas in one call of the family
    y = xp.tile(block.y, (min(stacked, len(raws)),))
    deviances, scores = np.empty(len(raws)), np.empty(raws.shape)
    at_once = max(stacked, costs.LAMBDAS_AT_ONCE if block.rest is None else 1)
    for first in range(0, len(raws), at_once):
        group = slice(first, first + at_once)
        etas = _etas(block, raws[group], typical)
        for start in range(0, len(etas), stacked):
            eta = etas[start : start + stacked]
            flat = xp.reshape(eta, (-1,))
            tiled = Block(y[:0], None, {"y": y[: len(flat)]}, block.compiled)
            deviance, score, _ = working_rows(family, tiled, flat, None)
            totals = to_host(block.weigh(xp.reshape(deviance, eta.shape)).sum(1))
            if not family.admits(flat):
                totals[[not family.admits(row) for row in eta]] = inf
            deviances[group][start : start + stacked] = totals
            eta[...] = block.weigh(xp.reshape(score, eta.shape))
        scores[group] = to_host(block.rmatvec(etas[0] if len(etas) == 1 else etas.T)).T
    return deviances, scores


def _etas(block: Block, raws: Array, typical: float) -> Array:
    """The linear predictor for each vector, with a `typical` value in rows of zero weight."""
    etas = block.matvec(raws[0])[None] if len(raws) == 1 else block.matvec(raws.T).T
    if block.offset is not None:
        etas += block.offset
    if block.zero_weight is not None:
        etas[:, block.zero_weight] = typical
    return etas
