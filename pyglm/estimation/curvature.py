"""The Hessian at some coefficients, as sums over rows that never form it.

It only steers the steps: the score, which decides where they end, is always exact. So dense rows
in memory are kept loaded in single precision, which makes a product five times as quick.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial, reduce
from typing import Any, NamedTuple, TypeVar

import numpy as np

from pyglm.arrays import Array, namespace, to_host
from pyglm.backends.chunked import MemoryRows
from pyglm.design.block import Block
from pyglm.design.rows import Rows, add
from pyglm.design.sparse import Sparse
from pyglm.design.working import WorkingDesign
from pyglm.estimation.totals import Totals
from pyglm.families import VectorFamily
from pyglm.parallel import ordered_map

T = TypeVar("T")

_MOST_KEPT = 2**27  # values, of four bytes each
_SINGLE_RANGE = 1e6  # of sizes whose products single precision holds with room to spare


class Kept(Rows):
    """Blocks that stay loaded."""

    def __init__(self, like: Rows, blocks: list[Any], threads: int | None) -> None:
        self.n, self.work, self.blocks, self.threads = like.n, like.work, blocks, threads

    def map(self, function: Callable[[Block], T]) -> Iterator[T]:
        return ordered_map(np.errstate(all="ignore")(function), self.blocks, self.threads)

    def reduce(self, function: Callable[[Block], T], combine: Callable[[T, T], T] = add) -> T:
        return reduce(combine, self.map(function))

    def view(self, change: Callable[[Block], Any]) -> "Kept":
        return Kept(self, list(self.map(change)), self.threads)


def quick_rows(columns: WorkingDesign, totals: Totals) -> Rows:
    """The rows in single precision where that is safe and there is room; else as they are."""
    rows = source = columns.rows
    while not isinstance(source, MemoryRows) and hasattr(source, "rows"):
        source = source.rows
    sizes = np.append(columns.max_abs[columns.max_abs > 0], totals.weight / totals.nobs)
    if (
        not isinstance(source, MemoryRows)
        or source.chunk.rest is not None
        or type(source.chunk.centre) is not np.ndarray
        or rows.n * rows.work > _MOST_KEPT
        or abs(np.log(sizes)).max() > np.log(_SINGLE_RANGE)
    ):
        return rows
    return Kept(rows, list(rows.map(_single)), source.threads)


def _single(block: Block) -> Block:
    """Each row is contiguous, as some are to be picked out."""
    values = {name: x.astype(np.float32) for name, x in block.values.items()}
    return Block(block.dense.astype(np.float32, order="F"), None, values)


class Fitted(NamedTuple):
    """A block, with its family's `row_hessians`."""

    block: Block
    hessians: Any


def fitted(family: VectorFamily, raw: Array, block: Block) -> Fitted:
    return Fitted(block, family.row_hessians.at(block, _like(raw, block)))


def _like(raw: Array, block: Block) -> Array:
    return raw.astype(block.y.dtype, copy=False) if type(block.y) is np.ndarray else raw


def hessian_times(rows: Rows, raw: Array) -> Array:
    """The raw Hessian times `raw`, over rows that are `Fitted`: a column for each class."""
    size = abs(raw).max() or 1.0
    product: Any = partial(_times, raw / size)
    return size * to_host(rows.reduce(product)).astype(np.float64)


def _times(raw: Array, rows: Fitted) -> Array:
    block, hessians = rows
    return block.rmatvec(block.weigh(hessians.times(block, _like(raw, block))).T)


def class_grams(rows: Rows, count: int) -> tuple[Array, tuple[Any, ...]]:
    """The weight that one row stands for and Z'WZ, for each class, from about `count` rows."""
    variances: Any = _variances
    least = to_host(rows.reduce(variances)).astype(np.float64) / count + 1e-30
    grams: Any = partial(_grams, least.tolist())
    return least, rows.reduce(grams)


def _variances(rows: Fitted) -> Array:
    return rows.hessians.diagonal @ rows.block.weights


def _grams(least: list[float], rows: Fitted) -> tuple[Any, ...]:
    block, hessians = rows
    return tuple(map(partial(_thinned_gram, block), block.weigh(hessians.diagonal), least))


def _thinned_gram(block: Block, w: Array, least: float) -> tuple[Array, Array]:
    """About Z'WZ, from the heavy rows and a share of the others that each stand for `least`."""
    if block.rest is not None:
        return block.gram(w)
    xp = namespace(w)
    chance = xp.clip(w / least, None, 1.0)
    count = chance.cumsum(0) + 0.5
    kept = xp.floor(count) > xp.floor(count - chance)
    scaled = block.dense.T[kept] * xp.sqrt(xp.clip(w[kept], least, None))[:, None]
    return scaled.T @ scaled, w[:0]


def score_grams(rows: Rows, axes: Array) -> Array:
    """Y'WY for each class, where Y = Z axes."""
    grams: Any = partial(_score_grams, axes)
    return rows.reduce(grams)


def _score_grams(axes: Array, rows: Fitted) -> Array:
    block, hessians = rows
    y = block.matvec(axes).T
    return np.array([(y * w) @ y.T for w in block.weigh(hessians.diagonal)], np.float64)


def class_moments(rows: Rows) -> tuple[Array, Array]:
    """Z'w and the diagonal of Z'WZ: a column of each for each class."""
    moments: Any = _moments
    sums, squares = (to_host(part).astype(np.float64) for part in rows.reduce(moments))
    return sums, squares


def _moments(rows: Fitted) -> tuple[Array, Array]:
    block, hessians = rows
    rest: Any = block.rest
    if isinstance(rest, Sparse):
        rest = Sparse(rest.matrix.power(2))
    elif rest is not None:
        rest = replace(rest, multipliers=rest.multipliers**2)
    w = block.weigh(hessians.diagonal).T
    return block.rmatvec(w), Block(block.dense**2, rest, {}).rmatvec(w)
