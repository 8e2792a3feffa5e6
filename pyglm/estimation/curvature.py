"""Hessian-vector products and diagonal blocks of a multi-predictor Hessian that is never formed.

The Hessian affects only the search direction: the score, which determines the optimum, is always
exact. So dense rows in memory are cached in single precision, which makes a product five times as
fast.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial, reduce
from typing import NamedTuple, Protocol, TypeVar, cast

import numpy as np

from pyglm.arrays import Array, namespace, to_host
from pyglm.backends.chunked import MemoryRows
from pyglm.design.block import Block
from pyglm.design.codes import Codes
from pyglm.design.rows import Rows, add
from pyglm.design.sparse import Sparse
from pyglm.design.working import WorkingDesign
from pyglm.estimation.totals import Totals
from pyglm.families import VectorFamily
from pyglm.parallel import ordered_map

T = TypeVar("T")

_MAX_CACHED = 2**27  # values, of four bytes each
_SINGLE_RANGE = 1e6  # magnitudes whose products are safe in single precision


class CachedRows(Rows):
    """Blocks that are cached in memory."""

    def __init__(self, like: Rows, blocks: list[Block], threads: int | None) -> None:
        self.n, self.work, self.blocks, self.threads = like.n, like.work, blocks, threads

    def map(self, function: Callable[[Block], T]) -> Iterator[T]:
        return ordered_map(np.errstate(all="ignore")(function), self.blocks, self.threads)

    def reduce(self, function: Callable[[Block], T], combine: Callable[[T, T], T] = add) -> T:
        return reduce(combine, self.map(function))

    def view(self, change: Callable[[Block], Block]) -> "CachedRows":
        return CachedRows(self, list(self.map(change)), self.threads)


def cached_rows(columns: WorkingDesign, totals: Totals) -> Rows:
    """The rows cached in single precision, if their scale and number allow; else unchanged."""
    rows = source = columns.rows
    while not isinstance(source, MemoryRows) and hasattr(source, "rows"):
        source = source.rows
    sizes = np.append(columns.max_abs[columns.max_abs > 0], totals.weight / totals.nobs)
    if (
        not isinstance(source, MemoryRows)
        or source.chunk.rest is not None
        or type(source.chunk.centre) is not np.ndarray
        or rows.n * rows.work > _MAX_CACHED
        or abs(np.log(sizes)).max() > np.log(_SINGLE_RANGE)
    ):
        return rows
    return CachedRows(rows, list(rows.map(_single)), source.threads)


def _single(block: Block) -> Block:
    """Stored by rows, since `_thinned_gram` selects rows."""
    values = {name: x.astype(np.float32) for name, x in block.values.items()}
    return Block(block.dense.astype(np.float32, order="F"), None, values)


class RowHessians(Protocol):
    """Each row's Hessian with respect to its linear predictors."""

    @property
    def diagonal(self) -> Array: ...

    def times(self, block: Block, raw: Array) -> Array: ...


class BlockHessians(NamedTuple):
    """A block and its rows' Hessians at some coefficients."""

    block: Block
    hessians: RowHessians


def _sum(rows: Rows, function: Callable[[BlockHessians], T]) -> T:
    """The sum over `rows` that yield `BlockHessians` in place of blocks."""
    return rows.reduce(cast(Callable[[Block], T], function))


def with_hessians(family: VectorFamily, raw: Array, block: Block) -> BlockHessians:
    return BlockHessians(block, family.row_hessians.at(block, _like(raw, block)))


def _like(raw: Array, block: Block) -> Array:
    return raw.astype(block.y.dtype, copy=False) if type(block.y) is np.ndarray else raw


def hessian_times(rows: Rows, raw: Array) -> Array:
    """The Hessian in the raw columns times `raw`, which has a column for each class."""
    size = abs(raw).max() or 1.0
    return size * to_host(_sum(rows, partial(_times, raw / size))).astype(np.float64)


def _times(raw: Array, rows: BlockHessians) -> Array:
    block, hessians = rows
    return block.rmatvec(block.weigh(hessians.times(block, _like(raw, block))).T)


def class_grams(rows: Rows, count: int) -> tuple[Array, tuple[tuple[Array, Array], ...]]:
    """For each class, the sampling threshold and an estimate of Z'WZ from about `count` rows."""
    threshold = to_host(_sum(rows, _variances)).astype(np.float64) / count + 1e-30
    return threshold, _sum(rows, partial(_grams, threshold.tolist()))


def _variances(rows: BlockHessians) -> Array:
    return rows.hessians.diagonal @ rows.block.weights


def _grams(threshold: list[float], rows: BlockHessians) -> tuple[tuple[Array, Array], ...]:
    block, hessians = rows
    return tuple(map(partial(_thinned_gram, block), block.weigh(hessians.diagonal), threshold))


def _thinned_gram(block: Block, w: Array, threshold: float) -> tuple[Array, Array]:
    """Estimate Z'WZ by systematic sampling, with inclusion probabilities min(w / threshold, 1)."""
    if block.rest is not None:
        return block.gram(w)
    xp = namespace(w)
    probability = xp.clip(w / threshold, None, 1.0)
    count = probability.cumsum(0) + 0.5
    kept = xp.floor(count) > xp.floor(count - probability)
    scaled = block.dense.T[kept] * xp.sqrt(xp.clip(w[kept], threshold, None))[:, None]
    return scaled.T @ scaled, w[:0]


def score_grams(rows: Rows, axes: Array) -> Array:
    """Y'WY for each class, where Y = Z axes are principal component scores."""
    return _sum(rows, partial(_score_grams, axes))


def _score_grams(axes: Array, rows: BlockHessians) -> Array:
    block, hessians = rows
    y = block.matvec(axes).T
    return np.array([(y * w) @ y.T for w in block.weigh(hessians.diagonal)], np.float64)


def class_moments(rows: Rows) -> tuple[Array, Array]:
    """Z'w and the diagonal of Z'WZ: a column of each for each class."""
    sums, squares = (to_host(part).astype(np.float64) for part in _sum(rows, _moments))
    return sums, squares


def _moments(rows: BlockHessians) -> tuple[Array, Array]:
    block, hessians = rows
    rest = block.rest
    if isinstance(rest, Sparse):
        rest = Sparse(rest.matrix.power(2))
    elif rest is not None:
        assert isinstance(rest, Codes)
        rest = replace(rest, multipliers=rest.multipliers**2)
    w = block.weigh(hessians.diagonal).T
    return block.rmatvec(w), Block(block.dense**2, rest, {}).rmatvec(w)
