"""A block with one row for each row and linear predictor: the "large" model matrix of Yee (2015).

It has the products of any `Block`, so rank and separation are found as for a logistic regression.
For that, its response is 0 where a predictor can go to -inf without lowering the likelihood, 1
where it can go to +inf, and 1/2 where it can do neither. Its columns are never formed.
"""

from collections.abc import Callable, Sequence
from copy import copy
from functools import cached_property, lru_cache
from typing import NamedTuple, Protocol, Self

import numpy as np

from pyglm.arrays import Array, beside, namespace, to_host
from pyglm.design.block import Block
from pyglm.design.vector import Predictor
from pyglm.families.family import Working
from pyglm.families.link import Link
from pyglm.optim.objective import Information

FAR = 700.0  # stands for an infinite linear predictor: exp(FAR) is still finite
_VANISHED = -12.0  # the eta below which a predictor that may vanish is taken to diverge


class RowModel(Protocol):
    """What stacked rows ask of a `VectorFamily`."""

    link: Link

    def response(self, block: Block, count: int) -> Array: ...
    def working(self, y: Array, eta: Array, information: Information) -> Working: ...
    def divergence(self, y: Array, count: int) -> Array: ...
    def uninformative(self, y: Array, count: int) -> Array | None: ...
    def vanished(self, y: Array, eta: Array) -> Array | None: ...


class GramBlocks(NamedTuple):
    """The results of `Block.gram` for pairs of predictors, which `assembled` makes one matrix."""

    tables: Array
    diagonals: Array
    border: Array | None = None  # the Gram matrix's rows for any prepended columns

    def squares(self) -> Array:
        """The blocks as square matrices, with an absorbed factor's columns filled in."""
        tables, diagonals = to_host(self.tables), to_host(self.diagonals)
        count, width, dense = tables.shape
        if dense == width:
            return tables
        full = np.zeros((count, width, width))
        full[:, :, :dense], full[:, :dense] = tables, tables.mT
        full[:, range(dense, width), range(dense, width)] = diagonals
        return full

    def bordered(self, matrix: Array) -> Array:
        if self.border is None:
            return matrix
        border = to_host(self.border)
        return np.block([[border], [border[:, len(border) :].T, matrix]])


@lru_cache(16)
def index_pairs(count: int, min_distance: int = 1) -> tuple[Array, ...]:
    return np.triu_indices(count, min_distance)


def gram_blocks(block: Block, count: int, weight: Callable[[int, int], Array]) -> GramBlocks:
    """Z'WZ for each pair j <= k of so many predictors."""
    parts = [block.gram(weight(j, k)) for j in range(count) for k in range(j, count)]
    return GramBlocks(*map(namespace(block.y).stack, zip(*parts, strict=True)))


def offsets(block: Block, predictors: Sequence[Predictor]) -> Array | None:
    """The block's offset for each predictor. One with two axes is that already."""
    offset = block.offset
    if offset is None or offset.ndim == 2:
        return offset
    xp = namespace(offset)
    return xp.stack(
        [own.offset * offset if own.offset else xp.zeros_like(offset) for own in predictors]
    )


class Stacked:
    """The raw columns are any from `with_columns`, then the block's for each predictor.

    A row of weight zero has been left out: its predictor is at its limit.
    """

    unit: float | None = None  # of the first predictor, if its link leaves it the response's units

    def __init__(self, family: RowModel, predictors: Sequence[Predictor], block: Block) -> None:
        self.family, self.predictors, self.block = family, predictors, block
        self.count = len(predictors)
        self.left_out: Array | None = None
        self.front: Array | None = None

    @staticmethod
    def reduced(contrasts: Array) -> Array:
        """Changes to every predictor, as changes to those that have raw columns."""
        return contrasts

    @staticmethod
    def raw_columns(predictors: Sequence[Predictor], width: int) -> Array | None:
        """Which of the raw columns of all the predictors are kept, if not all."""
        return None

    @staticmethod
    def assembled(sums: GramBlocks, count: int) -> Array:
        tables, (first, second) = sums.squares(), index_pairs(count, 0)
        width = tables.shape[1]
        blocks = np.empty((count, width, count, width))
        blocks[first, :, second] = blocks[second, :, first] = tables
        return sums.bordered(blocks.reshape(count * width, count * width))

    def table(self, v: Array) -> Array:
        return v.reshape(self.count, -1)

    @cached_property
    def y(self) -> Array:
        response = self.family.response(self.block, self.count)
        return (self.family.divergence(response, self.count).reshape(-1) + 1) / 2

    @property
    def zero_weight(self) -> Array | None:
        unused = self._unused
        if unused is None or self.left_out is None:
            return self.left_out if unused is None else unused
        return unused | self.left_out

    @cached_property
    def _unused(self) -> Array | None:
        """The rows without prior weight, or whose likelihood does not depend on their predictor."""
        block, count = self.block, self.count
        table = self.family.uninformative(self.family.response(block, count), count)
        if block.zero_weight is None:
            return None if table is None else table.reshape(-1)
        rows = namespace(block.y).tile(block.zero_weight, (count,))
        return rows if table is None else rows | table.reshape(-1)

    @property
    def weights(self) -> Array:
        xp, zero_weight = namespace(self.block.y), self.zero_weight
        return (
            xp.ones_like(self.y) if zero_weight is None else xp.astype(~zero_weight, self.y.dtype)
        )

    def with_values(self, wt: Array) -> Self:
        other = copy(self)
        other.left_out = wt == 0
        return other

    def vanishing(self, raw: Array) -> Self:
        """A copy with response 0 where a predictor that may vanish is far below zero at `raw`."""
        other, xp = copy(self), namespace(self.y)
        eta = self.matvec(raw, offsets(self.block, self.predictors))
        if self.left_out is not None:
            eta = xp.where(self.left_out, FAR * (2 * self.y - 1), eta)
        signs = self.family.vanished(self.family.response(self.block, self.count), self.table(eta))
        if signs is not None:
            signs = signs.reshape(-1) * self.weights
            other.y = xp.where(signs == 0, self.y, (signs + 1) / 2)
            return other
        can_vanish = beside(np.array([[float(own.vanishes)] for own in self.predictors]), self.y)
        low = (can_vanish * self.table(self.matvec(raw))).reshape(-1) < _VANISHED
        other.y = xp.where(low if self.left_out is None else low & ~self.left_out, 0.0, self.y)
        return other

    def with_columns(self, columns: Array) -> Self:
        other, xp = copy(self), namespace(columns)
        other.front = columns if self.front is None else xp.concat([columns, self.front])
        return other

    def packed(self) -> Block:
        """A plain block whose row values hold all that `unpacked` needs."""
        extras = {} if self.left_out is None else {"left_out": self.table(self.left_out).T}
        for j, column in enumerate(() if self.front is None else self.front):
            extras[f"front{j}"] = self.table(column).T
        return self.block.with_values(**extras)

    def unpacked(self) -> Self:
        values = self.block.values
        if "left_out" in values:
            self.left_out = values["left_out"].T.reshape(-1)
        if front := [x.T.reshape(-1) for name, x in values.items() if name.startswith("front")]:
            self.front = namespace(self.block.y).stack(front)
        return self

    def matvec(self, raw: Array, offset: Array | None = None) -> Array:
        """Zb, plus a table of offsets."""
        if raw.ndim == 2:
            return namespace(self.block.y).stack([self.matvec(b) for b in raw.T]).T
        r = 0 if self.front is None else len(self.front)
        eta = self._matvec(raw[r:].reshape(-1, len(self.block.dense) + self._cells).T, offset)
        return eta.reshape(-1) + beside(raw[:r], eta) @ self.front if r else eta.reshape(-1)

    @property
    def _cells(self) -> int:
        return 0 if self.block.rest is None else self.block.rest.width

    def _matvec(self, raw: Array, offset: Array | None) -> Array:
        eta = self.block.matvec(np.ascontiguousarray(raw)).T
        return eta if offset is None else eta + offset

    def rmatvec(self, v: Array) -> Array:
        """Z'v."""
        sums = self.block.rmatvec(self.table(v).T).T.reshape(-1)
        return (
            sums if self.front is None else namespace(v).concat([self.front @ v.reshape(-1), sums])
        )

    def gram(self, w: Array) -> GramBlocks:
        """Z'WZ for a diagonal W."""
        w = self.table(w)
        return self._bordered(
            gram_blocks(self.block, self.count, lambda j, k: w[j] * (j == k)), lambda v: w * v
        )

    def _bordered(self, sums: GramBlocks, times: Callable[[Array], Array]) -> GramBlocks:
        """Add the rows for any prepended columns. `times` multiplies a table by W."""
        if self.front is None:
            return sums
        rows = [self.rmatvec(times(self.table(z))) for z in self.front]
        return sums._replace(border=namespace(self.front).stack(rows))

    def sums(self, raw: Array, information: bool) -> tuple[float, Array, GramBlocks | None]:
        """The deviance, the raw score and, if it is asked for, the raw information."""
        block, family, xp = self.block, self.family, namespace(self.block.y)
        offset, units = offsets(block, self.predictors), None
        if self.unit is not None:
            units = beside(np.array([[self.unit]] + [[1.0]] * (self.count - 1)), block.y)
            eta = self.table(self.matvec(raw)) * units
            eta = (eta if offset is None else eta + offset).reshape(-1)
        else:
            eta = self.matvec(raw, offset)
        if (zero_weight := self.zero_weight) is not None:
            eta = xp.where(zero_weight, FAR * (2 * self.y - 1), eta)
        y = family.response(block, self.count)
        deviance, score, weight = family.working(
            y, self.table(eta), "observed" if information else None
        )
        if units is not None:  # under such a link, a row without weight may have no valid mean
            used = block.weights > 0
            deviance, score = xp.where(used, deviance, 0.0), xp.where(used, score * units, 0.0)
            weight = xp.where(used, weight * units * units[:, None], 0.0) if information else None
        total, score = block.total(deviance), self.rmatvec(block.weigh(score))
        if not information:
            return total, score, None
        weight = block.weigh(weight)
        sums = gram_blocks(block, self.count, lambda j, k: weight[j, k])
        return total, score, self._bordered(sums, lambda v: (weight * v).sum(1))
