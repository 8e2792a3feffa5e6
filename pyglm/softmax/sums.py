"""From a block of pairs to its deviance, raw score and Hessian."""

from math import inf
from typing import Any

import numpy as np

from pyglm.arrays import Array, namespace, to_host
from pyglm.design.block import Block
from pyglm.families.multinomial import softmax
from pyglm.softmax.pairs import Pairs, shares

_TILE = 256  # rows
_CACHED_VALUES = 60_000
_VECTORS = 16  # in one product, past which more make it no quicker


def probabilities(raw: Array, pairs: Pairs) -> tuple[Array, Array]:
    """The table of probabilities, and each row's share of -log L at unit weight."""
    block = pairs.block
    odds = pairs.matvec(raw, block.offset)
    kept = odds if pairs.left_out is None else namespace(odds).where(pairs.left_out, -inf, odds)
    p, loss = softmax(pairs.table(kept))
    if "share0" in block.values:
        loss -= (shares(block, pairs.classes) * pairs.table(odds)).sum(0)
    return p, loss


def sums(raw: Array, information: bool, pairs: Pairs) -> tuple[float, Array, Any]:
    block = pairs.block
    if block.compiled and _plain(pairs):
        p = np.empty((pairs.classes, len(block.y) if information else _TILE))
        (deviance,), (score,) = _compiled(raw[None], p, block)
    else:
        p, loss = probabilities(raw, pairs)
        gap = shares(block, pairs.classes) - p if "share0" in block.values else -p
        misfit = pairs.balance(block.weigh(gap))  # in which no 1 - p loses its digits
        deviance, score = 2 * block.total(loss), pairs.balanced_rmatvec(misfit)
    return float(deviance), score, pairs.information(p) if information else None


def many_sums(raws: Array, pairs: Pairs) -> tuple[Array, Array]:
    """The deviance and the raw score for each row of coefficients."""
    block, count = pairs.block, pairs.classes - 1
    if not _plain(pairs):
        deviances, scores, _ = zip(*(sums(raw, False, pairs) for raw in raws), strict=True)
        return np.array(deviances), np.array([to_host(score) for score in scores])
    vectors = max(_CACHED_VALUES // (len(block.y) + 1), _VECTORS if block.rest is None else 1)
    step, p = max(min(vectors, 96) // count, 1), np.empty((pairs.classes, _TILE))
    parts = [_compiled(raws[i : i + step], p, block) for i in range(0, len(raws), step)]
    return np.concatenate([part[0] for part in parts]), np.concatenate([part[1] for part in parts])


def _plain(pairs: Pairs) -> bool:
    """Whether the compiled loop can take these."""
    labels = type(pairs.block.y) is np.ndarray and "share0" not in pairs.block.values
    return labels and pairs.left_out is None and pairs.front is None


def _compiled(raws: Array, p: Array, block: Block) -> tuple[Array, Array]:
    """`p` gets the last probabilities, if it has a column for every row."""
    from pyglm.softmax import kernels

    count, m = len(p) - 1, len(block.y)
    etas = np.ascontiguousarray(block.matvec(raws.reshape(len(raws) * count, -1).T).T)
    if block.offset is not None:
        etas += block.offset
    y, wt = (np.require(x, requirements=["C", "W"]) for x in (block.y, block.weights))
    totals, scratch = np.empty((len(raws), m)), np.empty((4, _TILE))
    each = zip(etas.reshape(len(raws), count, m), totals, strict=True)
    losses = [kernels.misfit(eta, y, wt, p, total, scratch) for eta, total in each]
    return 2 * (losses + np.log(totals, out=totals) @ wt), block.rmatvec(etas.T).T.reshape(
        raws.shape
    )
