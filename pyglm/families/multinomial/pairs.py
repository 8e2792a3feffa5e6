"""A block as pairs of a row and a class, on which the multinomial looks like any other model.

A pair's linear predictor is the log odds of its class against the row's own. Its response is 0,
for these odds should be small, or one half if the row has a count in that class too. So the
multinomial is separated just where a logistic regression on the pairs would be, and the engine's
tests of rank and separation apply as they are. The pairs' columns are never formed.
"""

from functools import cached_property
from math import inf
from typing import NamedTuple

import numpy as np

from pyglm.arrays import Array, beside, namespace, to_host
from pyglm.design.block import Block
from pyglm.families.multinomial.hessian_blocks import assembled, pairwise_gram
from pyglm.families.stacked import GramBlocks, Stacked

_TILE = 256  # rows
_CACHED_VALUES = 60_000
_VECTORS = 16  # in one product, past which more make it no quicker


def by_class(block: Block, raw: Array) -> Array:
    """Zb for each column b of `raw`, one to a row, under a row of zeros for the first class."""
    moves = block.matvec(raw).T
    xp = namespace(moves)
    out = xp.empty((1 + len(moves), moves.shape[1]), dtype=moves.dtype, device=moves.device)
    out[0], out[1:] = 0.0, moves
    return out


def shares(block: Block, classes: int) -> Array:
    """Each class's share of each row's response: classes by rows."""
    xp = namespace(block.y)
    if "share0" in block.values:
        return xp.stack([block.values[f"share{k}"] for k in range(classes)])
    return xp.astype(block.y == beside(np.arange(classes)[:, None], block.y), block.y.dtype)


def softmax(eta: Array) -> tuple[Array, Array]:
    """The probabilities and log(sum(exp(eta))), over the first axis. Nothing overflows."""
    xp = namespace(eta)
    top = xp.max(eta, axis=0)
    odds = xp.exp(eta - top)
    total = odds.sum(0)
    odds /= total
    return odds, top + xp.log(total)


class Pairs(Stacked):
    """The raw columns are the block's own for each class after the first."""

    assembled = staticmethod(assembled)  # type: ignore[assignment]

    @staticmethod
    def reduced(contrasts: Array) -> Array:
        return contrasts[1:] - contrasts[0]

    @cached_property
    def own(self) -> Array:
        """The position of each row's pair with its own class."""
        y = self.block.y
        xp = namespace(y)
        return xp.astype(y, xp.int64) * len(y) + xp.arange(len(y), device=y.device)

    @cached_property
    def y(self) -> Array:
        return 0.5 * namespace(self.block.y).sign(shares(self.block, self.count)).reshape(-1)

    @property
    def offset(self) -> Array | None:
        """That of each class after the first, against the first."""
        offset = self.block.offset
        return offset if offset is None or offset.ndim == 1 else self.reduced(offset)

    def with_values(self, wt: Array) -> "Pairs":
        pairs = super().with_values(wt)
        assert pairs.left_out is not None
        pairs.left_out[self.own] = False
        return pairs

    def _matvec(self, raw: Array, offset: Array | None) -> Array:
        eta = by_class(self.block, np.ascontiguousarray(raw))
        if offset is not None:
            eta[1:] += offset
        eta -= eta.reshape(-1)[self.own]
        return eta

    def rmatvec(self, v: Array) -> Array:
        return self.balanced_rmatvec(self.balance(self.table(v * 1.0)))

    def balance(self, v: Array) -> Array:
        """Set each row's own class in the table `v` so that the row adds up to zero."""
        v.reshape(-1)[self.own] = 0.0
        v.reshape(-1)[self.own] = -v.sum(0)
        return v

    def balanced_rmatvec(self, v: Array) -> Array:
        """Z'v, for a table whose classes add up to zero in each row."""
        sums = self.block.rmatvec(v[1:].T).T.reshape(-1)
        if self.front is None:
            return sums
        return namespace(v).concat([self.front @ v.reshape(-1), sums])

    def gram(self, w: Array) -> GramBlocks:
        w = self.table(w)
        own = namespace(w).zeros_like(w)
        own.reshape(-1)[self.own] = 1.0
        return self._bordered(pairwise_gram(self.block, (w, own), (own, w)), lambda v: w * v)

    def information(self, p: Array) -> GramBlocks:
        """Z'(diag(p) - pp')Z with the rows' weights, for a table of probabilities."""
        weighted = self.block.weigh(p)
        sums = pairwise_gram(self.block, (weighted, p))
        return self._bordered(sums, lambda v: weighted * (v - (p * v).sum(0)))

    def probabilities(self, raw: Array) -> tuple[Array, Array]:
        """The table of probabilities, and each row's share of -log L at unit weight."""
        odds = self.matvec(raw, self.offset)
        kept = odds if self.left_out is None else namespace(odds).where(self.left_out, -inf, odds)
        p, loss = softmax(self.table(kept))
        if "share0" in self.block.values:
            loss -= (shares(self.block, self.count) * self.table(odds)).sum(0)
        return p, loss

    def sums(self, raw: Array, information: bool) -> tuple[float, Array, GramBlocks | None]:
        block = self.block
        if block.compiled and self._plain:
            p = np.empty((self.count, len(block.y) if information else _TILE))
            (deviance,), (score,) = self._compiled(raw[None], p)
        else:
            p, loss = self.probabilities(raw)
            difference = shares(block, self.count) - p if "share0" in block.values else -p
            residuals = self.balance(block.weigh(difference))  # avoids the cancellation in 1 - p
            deviance, score = 2 * block.total(loss), self.balanced_rmatvec(residuals)
        return float(deviance), score, self.information(p) if information else None

    def many_sums(self, raws: Array) -> tuple[Array, Array]:
        """The deviance and the raw score for each row of coefficients."""
        block = self.block
        if not self._plain:
            deviances, scores, _ = zip(*(self.sums(raw, False) for raw in raws), strict=True)
            return np.array(deviances), np.array([to_host(score) for score in scores])
        vectors = max(_CACHED_VALUES // (len(block.y) + 1), _VECTORS if block.rest is None else 1)
        step, p = max(min(vectors, 96) // (self.count - 1), 1), np.empty((self.count, _TILE))
        parts = [self._compiled(raws[i : i + step], p) for i in range(0, len(raws), step)]
        return np.concatenate([part[0] for part in parts]), np.concatenate(
            [part[1] for part in parts]
        )

    @property
    def _plain(self) -> bool:
        """Whether the compiled kernel applies: plain labels, and no rows or columns changed."""
        labels = type(self.block.y) is np.ndarray and "share0" not in self.block.values
        return labels and self.left_out is None and self.front is None

    def _compiled(self, raws: Array, p: Array) -> tuple[Array, Array]:
        """`p` gets the last probabilities, if it has a column for every row."""
        from pyglm.families.multinomial import kernels

        block, count, m = self.block, self.count - 1, len(self.block.y)
        etas = np.ascontiguousarray(block.matvec(raws.reshape(len(raws) * count, -1).T).T)
        tables = etas.reshape(len(raws), count, m)
        if block.offset is not None:
            tables += self.offset
        y, wt = (np.require(x, requirements=["C", "W"]) for x in (block.y, block.weights))
        totals, scratch = np.empty((len(raws), m)), np.empty((4, _TILE))
        each = zip(tables, totals, strict=True)
        losses = [kernels.softmax_residuals(eta, y, wt, p, total, scratch) for eta, total in each]
        scores = block.rmatvec(etas.T).T.reshape(raws.shape)
        return 2 * (losses + np.log(totals, out=totals) @ wt), scores


class SoftmaxHessians(NamedTuple):
    """diag(p) - pp' for each row, which is never formed."""

    p: Array

    @classmethod
    def at(cls, block: Block, raw: Array) -> "SoftmaxHessians":
        eta = by_class(block, raw)
        if (offset := block.offset) is not None:
            eta[1:] += offset if offset.ndim == 1 else Pairs.reduced(offset)
        p = softmax(eta)[0]
        return cls(p * (p > 1e-20))  # subnormal numbers are very slow

    @property
    def diagonal(self) -> Array:
        return self.p * (1 - self.p)

    def times(self, block: Block, raw: Array) -> Array:
        """Their products with Z raw, for each class after the first."""
        move = by_class(block, raw)
        move -= (self.p * move).sum(0)
        return (move * self.p)[1:]
