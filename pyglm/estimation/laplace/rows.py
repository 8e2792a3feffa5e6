"""The passes over the rows that the Laplace approximation needs.

Every family is taken to have K linear predictors. The grouped terms give each row G shares, which
are added to those: one share, as an offset is, or for a multinomial one to each class after the
first. Tables have a row for each predictor or share. The coefficients are those of `Coordinates`.
"""

from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import dataclass
from functools import cached_property, partial, reduce
from itertools import accumulate, combinations_with_replacement
from math import inf
from typing import Any, NamedTuple, TypeVar

import numpy as np

from pyglm.arrays import Array
from pyglm.design import costs
from pyglm.design.block import Block
from pyglm.design.groups import Values
from pyglm.design.matrices import Matrix
from pyglm.design.rows import Rows, add
from pyglm.estimation.laplace.pattern import GroupColumns
from pyglm.families import Family, VectorFamily
from pyglm.families.family import Working
from pyglm.families.kernels import working_rows
from pyglm.families.stacked import GramBlocks
from pyglm.optim.objective import Information
from pyglm.parallel import ordered_map

T = TypeVar("T")

_STEP = 1e-4  # of the central difference that gives a third derivative, in units of eta


class Position(NamedTuple):
    raw: Array  # the raw coefficients by predictors
    effects: Array  # b, in the columns of Z


class GroupedBlock:
    """A block with its rows of Z. One held in memory keeps its last `BlockLikelihood.terms`."""

    def __init__(self, block: Block, columns: GroupColumns, reload: bool = False) -> None:
        self._block, self.columns, self.reload = block, columns, reload
        self.span = slice(0)  # its place among all the rows, if they stay in memory
        self.last: tuple[Position, Array, Working] | None = None
        self.fixed: tuple[Array, Array] | None = None  # raw coefficients, and their share of eta

    @property
    def block(self) -> Block:
        return copy(self._block) if self.reload else self._block

    @cached_property
    def z(self) -> Matrix:
        return self.columns.matrix(self._block.values)

    @cached_property
    def zt(self) -> Matrix:
        return self.z.T

    def shares(self, effects: Array) -> Array:
        """Zb, as a table of shares by rows, and by any further axis of b."""
        return (self.z @ effects).reshape(self.columns.predictors, -1, *effects.shape[1:])

    @cached_property
    def q(self) -> Matrix:
        plain = all(group.ones[0] and group.width == 1 for group in self.columns.groups)
        return self.z if plain else self.columns.products(self._block.values)

    @cached_property
    def qt(self) -> Matrix:
        return self.q.T


class GroupedRows:
    """Rows as `GroupedBlock`s, which are made once if the rows are `in_memory`."""

    def __init__(self, rows: Rows, columns: GroupColumns, in_memory: bool) -> None:
        self.rows, self.columns, self.blocks = rows, columns, list[GroupedBlock]()
        if in_memory:
            reload = rows.n * rows.work > costs.RESIDENT_VALUES
            self.blocks = list(rows.map(partial(GroupedBlock, columns=columns, reload=reload)))
            starts = accumulate((len(own.block.y) for own in self.blocks), initial=0)
            for own, start in zip(self.blocks, starts, strict=False):
                own.span = slice(start, start + len(own.block.y))

    def reduce(self, function: Callable[[GroupedBlock], T]) -> T:
        columns = self.columns
        if not self.blocks:
            return self.rows.reduce(lambda block: function(GroupedBlock(block, columns)))
        if len(self.blocks) == 1:
            return function(self.blocks[0])
        quiet = np.errstate(all="ignore")(function)
        return reduce(add, ordered_map(quiet, self.blocks, self.rows.threads))

    def values(self) -> Values:
        """The levels and slopes of all the rows."""
        parts = [own.block.values for own in self.blocks]
        names = set(parts[0]).intersection(*parts)
        return {name: np.concatenate([part[name] for part in parts]) for name in names}


@dataclass(frozen=True)
class BlockLikelihood:
    """The likelihood of a block. It holds no rows, so that it can be sent to workers."""

    family: Family
    along: Array  # how much of the offset each predictor gets
    typical: float  # a valid linear predictor
    unit: float  # of the first linear predictor
    limits: Sequence[tuple[Array, float]] = ()  # a vector family's separating directions, raw

    def combined(self, table: Array) -> Array:
        """Derivatives in the predictors, along the first axis, as derivatives in the shares."""
        if self.family.symmetric:
            return table[1:]
        return table if len(table) == 1 else np.tensordot(self.along[None], table, 1)

    def spread(self, shares: Array) -> Array:
        """What the shares, along the first axis, add to each predictor."""
        if self.family.symmetric:
            return np.concatenate([np.zeros_like(shares[:1]), shares])
        return shares if len(self.along) == 1 else np.multiply.outer(self.along, shares[0])

    def eta(self, own: GroupedBlock, block: Block, at: Position) -> Array:
        if own.fixed is None or own.fixed[0] is not at.raw:
            fixed = block.matvec(at.raw).T
            if (offset := block.offset) is not None:  # one from held coefficients is a table
                spread = len(self.along) == 1 or offset.ndim == 2
                fixed += offset if spread else np.outer(self.along, offset)
            own.fixed = at.raw, fixed
        eta = own.fixed[1] + (self.spread(own.shares(at.effects)) if len(at.effects) else 0.0)
        if not isinstance(self.family, VectorFamily):
            if block.zero_weight is not None:
                eta[0, block.zero_weight] = self.typical
        elif self.limits:
            eta = self.family.at_limit(eta, [(block.matvec(raw).T, at) for raw, at in self.limits])
        return eta

    def working(
        self, block: Block, eta: Array, information: Information, checked: bool = True
    ) -> Working:
        """Each row's deviance, scores and K by K information, times its prior weight."""
        family = self.family
        if isinstance(family, VectorFamily):
            parts = family.working(family.response(block, len(eta)), eta, information)
        else:
            deviance, score, weight = working_rows(family, block, eta[0], information)
            deviance = deviance + inf if checked and not family.admits(eta[0]) else deviance
            parts = Working(deviance, score[None], information and weight[None, None])
        if block.wt is None:
            return parts
        unused = False if block.zero_weight is None else block.zero_weight
        return Working(*(x if x is None else np.where(unused, 0.0, x * block.wt) for x in parts))

    def valid(self, eta: Array) -> Array | bool:
        """Which rows have a mean in the family's range. A vector family's deviance shows it."""
        family = self.family
        if isinstance(family, VectorFamily) or family.unrestricted:
            return True
        mu, (low, high) = family.linkinv(eta[0]), family.reachable()
        return (mu > low) & (mu < high) & (family.linkfun(mu) * eta[0] >= 0)

    def terms(self, own: GroupedBlock, block: Block, at: Position) -> tuple[Array, Working]:
        if own.last is None or own.last[0] is not at:
            eta = self.eta(own, block, at)
            own.last = at, eta, self.working(block, eta, "observed")
        return own.last[1:]

    def sums(
        self, at: Position, codings: Array, order: int, information: Information, own: GroupedBlock
    ) -> tuple[Any, ...]:
        """The deviance and scores; from `order` 1 the sums for Z'WZ; at 2 also X'WX and Z'WX."""
        block, grouped = own.block, len(at.effects) > 0
        if information == "observed":
            deviance, score, weight = self.terms(own, block, at)[1]
        else:
            deviance, score, weight = self.working(block, self.eta(own, block, at), information)
        entries = weights = raw_gram = cross = None
        if order and grouped:
            rows = self.combined(weight)
            entries = own.qt @ (w := self.combined(rows.swapaxes(0, 1))).ravel()
            weights = [w] * (len(own.columns.groups) > 1)
        if order > 1:
            pairs = combinations_with_replacement(range(len(score)), 2)
            raw_gram = tuple(
                map(np.stack, zip(*(block.gram(weight[p]) for p in pairs), strict=True))
            )
            cross = _cross(own, block, codings, rows) if grouped else None
        group_score = own.zt @ self.combined(score).ravel() if grouped else None
        return (
            deviance.sum(),
            block.rmatvec(score.T),
            group_score,
            entries,
            weights,
            raw_gram,
            cross,
        )

    def weight_slope(self, block: Block, eta: Array, weight: Array, way: Array) -> Array:
        """The derivative of the information as the predictors move this way."""
        family = self.family
        if family.canonical and not isinstance(family, VectorFamily):
            return weight * family.link.curvature(eta[0])
        step, up, down = self.weights_beside(block, eta, way)
        return (up - down) / (2 * step)

    def weights_beside(self, block: Block, eta: Array, way: Array) -> tuple[float, Array, Array]:
        """A short step, and the information that far on each side."""
        step = _STEP * (self.unit if way[0] else 1.0)
        up, down = (self.working(block, eta + h * way[:, None], "observed") for h in (step, -step))
        return step, up.weight, down.weight

    def logdet_score(
        self, at: Position, covariance: "RowCovariance", own: GroupedBlock
    ) -> tuple[Array, Array | None]:
        """X't and Z't, where t is the derivative of log det H in each row's predictors.

        That is tr(V dW), with V the covariance of the row's predictors under H^-1.
        """
        block = own.block
        eta, (*_, weight) = self.terms(own, block, at)
        slope = partial(self.weight_slope, block, eta, weight)
        if isinstance(self.family, VectorFamily) and (gradient := self.family.trace_gradient):
            t = block.weigh(gradient(eta, covariance.of_predictors(own, block, self.spread)))
        elif covariance.raw_root is None:  # V is a multiple of along along', and dW is symmetric
            t = self.combined(slope(self.along))[0] * covariance.of_groups(own)[0, 0]
        else:
            table = covariance.of_predictors(own, block, self.spread)
            t = np.array([np.einsum("jki,jki->i", slope(way), table) for way in np.eye(len(eta))])
        return block.rmatvec(t.T), own.zt @ self.combined(t).ravel() if len(at.effects) else None

    def cross_product(self, at: Position, effects: Array, own: GroupedBlock) -> Array:
        """X'WZ times a vector."""
        block = own.block
        rows = self.combined(self.terms(own, block, at)[1].weight)
        return block.rmatvec(reduce(np.add, map(np.multiply, rows, own.shares(effects))).T)


def _cross(own: GroupedBlock, block: Block, codings: Array, weights: Array) -> Array:
    cross, step = np.zeros((own.columns.size, codings.shape[2])), costs.VECTORS_AT_ONCE
    for coding, w in zip(codings.swapaxes(0, 1), weights.swapaxes(0, 1), strict=True):
        used = np.flatnonzero(coding.any(0))
        for panel in (used[first : first + step] for first in range(0, len(used), step)):
            x = np.multiply(block.matvec(coding[:, panel]), w[..., None], order="C")
            cross[:, panel] += own.zt @ x.reshape(-1, len(panel))
    return cross


def dense_gram(raw_gram: tuple[Array, Array], codings: Array) -> Array:
    """X'WX, from the raw columns' for each pair of predictors."""
    pairs = combinations_with_replacement(range(codings.shape[1]), 2)
    half = np.zeros((codings.shape[2],) * 2)
    for (j, k), square in zip(pairs, GramBlocks(*raw_gram).squares(), strict=True):
        half += codings[:, j].T @ square @ codings[:, k] / (1 + (j == k))
    return half + half.T


class RowCovariance(NamedTuple):
    """Each row's covariance of eta, from that of b given the coefficients and from theirs."""

    entries: Array | None  # of the first, as Q takes them
    crossed: Array | None  # the share of its other entries, for all the rows
    raw_root: Array | None  # of the second, raw by predictors by coefficients
    group_root: Array | None  # how far b moves against each of those
    variance: Callable[[Block], Array] | None  # in place of the others, for X alone

    def of_groups(self, own: GroupedBlock) -> Array:
        """That of the shares: G by G by rows. Only its symmetric part has a meaning."""
        shape = own.columns.predictors, own.columns.predictors, -1
        total = (own.q @ self.entries).reshape(shape)
        return total if self.crossed is None else total + self.crossed.reshape(shape)[..., own.span]

    def of_predictors(
        self, own: GroupedBlock, block: Block, spread: Callable[[Array], Array]
    ) -> Array:
        if self.variance is not None:
            return self.variance(block)[None, None]
        grouped, step = self.entries is not None, costs.VECTORS_AT_ONCE
        table = spread(spread(self.of_groups(own)).swapaxes(0, 1)) if grouped else 0.0
        if self.raw_root is None:
            return table
        for first in range(0, self.raw_root.shape[2], step):
            panel = self.raw_root[:, :, first : first + step]
            x = block.matvec(panel.reshape(len(panel), -1)).T.reshape(*panel.shape[1:], -1)
            if self.group_root is not None:
                x -= spread(own.shares(self.group_root[:, first : first + step])).mT
            table = table + np.einsum("jri,kri->jki", x, x)
        return table
