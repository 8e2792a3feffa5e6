"""A block as pairs of a row and a class, on which the multinomial looks like any other model.

A pair's linear predictor is the log odds of its class against the row's own. Its response is 0,
for these odds should be small, or one half if the row has a count in that class too. So the
multinomial is separated just where a logistic regression on the pairs would be, and the engine's
tests of rank and separation apply as they are. The pairs' columns are never formed.
"""

from collections.abc import Callable
from copy import copy
from functools import cached_property

import numpy as np

from pyglm.arrays import Array, beside, namespace
from pyglm.design.block import Block
from pyglm.softmax.contests import Contests, contests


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


class Pairs:
    """The products of a `Block`, for its pairs in order of class.

    The raw columns are any that `with_columns` put in front, then the block's own for each class
    after the first. A pair of weight zero has been left out: its class has probability zero.
    """

    def __init__(self, classes: int, block: Block) -> None:
        self.classes, self.block = classes, block
        self.left_out: Array | None = None
        self.front: Array | None = None

    @cached_property
    def own(self) -> Array:
        """The position of each row's pair with its own class."""
        y = self.block.y
        xp = namespace(y)
        return xp.astype(y, xp.int64) * len(y) + xp.arange(len(y), device=y.device)

    def table(self, v: Array) -> Array:
        """A value for each pair, as classes by rows."""
        return v.reshape(self.classes, -1)

    @cached_property
    def y(self) -> Array:
        return 0.5 * namespace(self.block.y).sign(shares(self.block, self.classes)).reshape(-1)

    @property
    def idle(self) -> Array | None:
        if self.block.idle is None:
            return self.left_out
        idle = namespace(self.block.y).tile(self.block.idle, (self.classes,))
        return idle if self.left_out is None else idle | self.left_out

    @property
    def weights(self) -> Array:
        xp, idle = namespace(self.block.y), self.idle
        return xp.ones_like(self.y) if idle is None else xp.astype(~idle, self.y.dtype)

    def with_values(self, wt: Array) -> "Pairs":
        pairs = copy(self)
        pairs.left_out = wt == 0
        pairs.left_out[self.own] = False
        return pairs

    def with_columns(self, columns: Array) -> "Pairs":
        pairs = copy(self)
        xp = namespace(columns)
        pairs.front = columns if self.front is None else xp.concat([columns, self.front])
        return pairs

    def packed(self) -> Block:
        """A plain block that carries along, row by row, all that `unpacked` needs."""
        extras = {} if self.left_out is None else {"left_out": self.table(self.left_out).T}
        for j, column in enumerate(() if self.front is None else self.front):
            extras[f"front{j}"] = self.table(column).T
        return self.block.with_values(**extras)

    @classmethod
    def unpacked(cls, classes: int, block: Block) -> "Pairs":
        pairs, values = cls(classes, block), block.values
        if "left_out" in values:
            pairs.left_out = values["left_out"].T.reshape(-1)
        if front := [x.T.reshape(-1) for name, x in values.items() if name.startswith("front")]:
            pairs.front = namespace(block.y).stack(front)
        return pairs

    def matvec(self, raw: Array, offset: Array | None = None) -> Array:
        """Zb, with the rows' `offset` added to each class after the first."""
        if raw.ndim == 2:
            return namespace(self.block.y).stack([self.matvec(b) for b in raw.T]).T
        r = 0 if self.front is None else len(self.front)
        eta = by_class(self.block, np.ascontiguousarray(raw[r:].reshape(self.classes - 1, -1).T))
        if offset is not None:
            eta[1:] += offset
        eta -= eta.reshape(-1)[self.own]
        return eta.reshape(-1) + beside(raw[:r], eta) @ self.front if r else eta.reshape(-1)

    def rmatvec(self, v: Array) -> Array:
        """Z'v."""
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

    def gram(self, w: Array) -> Contests:
        """Z'WZ."""
        w = self.table(w)
        own = namespace(w).zeros_like(w)
        own.reshape(-1)[self.own] = 1.0
        sums = contests(self.block, (w, own), (own, w))
        return self._bordered(sums, lambda v: self.balance(w * v))

    def information(self, p: Array) -> Contests:
        """Z'(diag(p) - pp')Z with the rows' weights, for a table of probabilities."""
        weighted = self.block.weigh(p)
        sums = contests(self.block, (weighted, p))
        return self._bordered(sums, lambda v: weighted * (v - (p * v).sum(0)))

    def _bordered(self, sums: Contests, times: Callable[[Array], Array]) -> Contests:
        """With the rows of any columns in front, which need W `times` a table."""
        if self.front is None:
            return sums
        rows = [self.balanced_rmatvec(times(self.table(z))) for z in self.front]
        return sums._replace(border=namespace(self.front).stack(rows))
