"""A block as pairs of a row and a class, on which the multinomial looks like any other model.

A pair's linear predictor is the log odds of its class against the row's own. Its response is 0,
for these odds should be small, or one half if the row has a count in that class too. So the
multinomial is separated just where a logistic regression on the pairs would be, and the engine's
tests of rank and separation apply as they are. The pairs' columns are never formed.
"""

from copy import copy
from functools import cached_property
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from pyglm.arrays import Array, beside, namespace, to_host
from pyglm.design.block import Block

_BATCHED_VALUES = 400_000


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
        xp, m = namespace(block.y), len(block.y)
        self.own = xp.astype(block.y, xp.int64) * m + xp.arange(m, device=block.y.device)

    def table(self, v: Array) -> Array:
        """A value for each pair, as classes by rows."""
        return v.reshape(self.classes, -1)

    @cached_property
    def y(self) -> Array:
        return 0.5 * namespace(self.own).sign(shares(self.block, self.classes)).reshape(-1)

    @property
    def idle(self) -> Array | None:
        if self.block.idle is None:
            return self.left_out
        idle = namespace(self.own).tile(self.block.idle, (self.classes,))
        return idle if self.left_out is None else idle | self.left_out

    @property
    def weights(self) -> Array:
        xp, idle = namespace(self.own), self.idle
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
            return namespace(self.own).stack([self.matvec(b) for b in raw.T]).T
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

    def gram(self, w: Array) -> "Contests":
        """Z'WZ."""
        xp, w = namespace(w), self.table(w)
        own = xp.zeros_like(w)
        own.reshape(-1)[self.own] = 1.0
        return self.contests(
            lambda j, k: w[j] * own[k] + w[k] * own[j], lambda v: self.balance(w * v)
        )

    def information(self, p: Array) -> "Contests":
        """Z'(diag(p) - pp')Z with the rows' weights, for a table of probabilities."""
        weighted = self.block.weigh(p)
        return self.contests(
            lambda j, k: weighted[j] * p[k], lambda v: weighted * (v - (p * v).sum(0))
        )

    def contests(self, weight: Any, times: Any = None) -> "Contests":
        """Z'WZ, from the `weight` between two classes; columns in front need W `times` a table."""
        xp, block = namespace(self.own), self.block
        border = None
        if self.front is not None:
            border = xp.stack([self.balanced_rmatvec(times(self.table(z))) for z in self.front])
        couples = list(combinations(range(self.classes), 2))
        if block.rest is None and (len(block.dense) < len(couples) or self._small(len(couples))):
            grams = _dense_grams(block.dense, weight, couples)
            return Contests(grams, grams[:, 0, :0], border)
        tables, diagonals = zip(*(block.gram(weight(j, k)) for j, k in couples), strict=True)
        return Contests(xp.stack(tables), xp.stack(diagonals), border)

    def _small(self, couples: int) -> bool:
        k, m = self.block.dense.shape
        return bool(k * m * couples < _BATCHED_VALUES and not self.block.compiled)


def _dense_grams(dense: Array, weight: Any, couples: list[tuple[int, int]]) -> Array:
    """Z'WZ for many W at once: the weights times the products of each two columns."""
    xp, (k, m) = namespace(dense), dense.shape
    first, second = np.array(couples).T
    out = xp.zeros((len(couples), k, k), dtype=dense.dtype, device=dense.device)
    step = max(8 * _BATCHED_VALUES // m, 1)
    for start in range(0, len(couples), step):
        some = slice(start, start + step)
        weights = weight(first[some], second[some])
        for j in range(k):
            out[some, j, j:] = out[some, j:, j] = weights @ (dense[j:] * dense[j]).T
    return out


class Contests(NamedTuple):
    """Z'WZ of the pairs, as a sum over couples of classes, in which nothing cancels."""

    tables: Array  # the results of `Block.gram` for each couple
    diagonals: Array
    border: Array | None  # the rows of any columns in front


def assembled(sums: tuple[Array, Array, Array | None], classes: int) -> Array:
    """The matrix that some `Contests` stand for."""
    tables, diagonals, border = map(to_host, sums)
    width, h = tables.shape[1:]
    r = 0 if border is None else len(border)
    matrix = np.zeros((r + (classes - 1) * width,) * 2)
    if border is not None:
        matrix[:r], matrix[:, :r] = border, border.T
    spans = [slice(r + (k - 1) * width, r + k * width) for k in range(classes)]
    for (j, k), gram, diagonal in zip(
        combinations(range(classes), 2), tables, diagonals, strict=True
    ):
        if h < width:
            gram = np.block([[gram[:h], gram[h:].T], [gram[h:], np.diag(diagonal)]])
        matrix[spans[k], spans[k]] += gram
        if j:
            matrix[spans[j], spans[j]] += gram
            matrix[spans[j], spans[k]] = matrix[spans[k], spans[j]] = -gram
    return matrix
