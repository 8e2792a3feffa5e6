"""The scores of the raw columns, summed within each cluster."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, cast

import numpy as np

from pyglm.arrays import Array, to_host
from pyglm.design import kernels, loops
from pyglm.design.block import Block
from pyglm.design.design import Design
from pyglm.design.sparse import Sparse

_SMALL_TABLE = 2**17  # entries: each block can afford a table of its own
_DENSE_TABLE = 2**23  # past this the factors' part is kept sparse
_PENDING = 2**22  # entries that wait to be merged into the sparse part
_AT_ONCE = 8192  # clusters


class _BlockScores(NamedTuple):
    """A block's rows, on their way to a table."""

    group: Array
    score: Array
    dense: Array
    entries: tuple[Array, Array, Array] | None  # the cluster, cell and value of the other scores
    used: Array  # the cluster of each row that has weight
    compiled: bool


class ClusterScores(NamedTuple):
    dense: Array  # clusters by the dense columns
    rest: Any  # and by the others, if there are any
    used: int  # how many clusters have weight

    def times(self, raw: Array, some: slice = slice(None)) -> Array:
        k = self.dense.shape[1]
        product = self.dense[some] @ raw[:k]
        return product if self.rest is None else product + self.rest[some] @ raw[k:]

    def batches(self) -> list[slice]:
        """Few enough clusters at a time for `times` to stay small."""
        return [slice(at, at + _AT_ONCE) for at in range(0, len(self.dense), _AT_ONCE)]


def cluster_scores(design: Design, groups: int, score: Callable[[Block], Array]) -> ClusterScores:
    """For the rows of `Training.grouped`, given the score of one observation of each."""
    rows, width = design.rows, len(design.max_abs)

    def of_block(block: Block) -> _BlockScores:
        each, freq = score(block), block.values.get("freq")
        return _block_scores(block, to_host(each if freq is None else each * freq))

    if groups * width <= _SMALL_TABLE:
        dense, rest, used = rows.reduce(lambda block: _tabulate([of_block(block)], groups, width))
    else:
        dense, rest, used = _tabulate(rows.map(of_block), groups, width)
    return ClusterScores(dense, rest, int(np.count_nonzero(used)))


def _block_scores(block: Block, score: Array) -> _BlockScores:
    group = to_host(block.values["group"]).astype(np.intp)
    entries = None if block.rest is None else _entries(block.rest, group, score)
    used = group if block.zero_weight is None else group[~to_host(block.zero_weight)]
    return _BlockScores(group, score, to_host(block.dense), entries, used, block.compiled)


def _entries(rest: Any, group: Array, score: Array) -> tuple[Array, Array, Array]:
    if isinstance(rest, Sparse):
        matrix = rest.matrix.tocoo()
        return group[matrix.row], matrix.col, score[matrix.row] * matrix.data
    values = [score if by < 0 else score * to_host(rest.multipliers[by]) for by in rest.by]
    return np.tile(group, len(values)), to_host(rest.codes).ravel(), np.concatenate(values)


def _tabulate(blocks: Iterable[_BlockScores], groups: int, width: int) -> tuple[Array, Any, Array]:
    dense, rest, used = None, None, np.zeros(groups, bool)
    for scores in blocks:
        k = len(scores.dense)
        if dense is None:
            dense = np.zeros((groups, k + -k % 4))  # as `scatter_columns` needs
            rest = scores.entries and _Table(groups, width - k)
        _add_dense(dense, scores)
        if rest and scores.entries:
            rest.add(*scores.entries)
        used[scores.used] = True
    return cast(Array, dense)[:, :k], rest and rest.total(), used


def _add_dense(table: Array, scores: _BlockScores) -> None:
    sums = kernels if scores.compiled else loops
    sums.scatter_columns((scores.group,), scores.score, scores.dense, scores.score, table)


class _Table:
    """Sums by cluster and cell, sparse if there are many of both."""

    def __init__(self, groups: int, cells: int) -> None:
        self.shape = groups, cells
        self.sums: Any = np.zeros(self.shape) if groups * cells <= _DENSE_TABLE else 0
        self.pending: list[tuple[Array, Array, Array]] = []

    def add(self, group: Array, cell: Array, value: Array) -> None:
        if type(self.sums) is np.ndarray:
            np.add.at(self.sums.reshape(-1), group * self.shape[1] + cell, value)
            return
        self.pending.append((group, cell, value))
        if len(self.pending) * len(value) > _PENDING:
            self.total()

    def total(self) -> Any:
        if self.pending:
            from scipy.sparse import csr_array

            group, cell, value = map(np.concatenate, zip(*self.pending, strict=True))
            self.sums, self.pending = self.sums + csr_array((value, (group, cell)), self.shape), []
        return self.sums
