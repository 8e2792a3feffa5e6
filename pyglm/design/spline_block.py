"""Blocks whose products use the local support of cubic splines, without loading their columns.

A cubic spline is fixed between two knots by its value and slope at each. So the columns of some
splines are H C, where H has four entries a row for each spline and C is a small matrix.
"""

from collections.abc import Iterator
from copy import copy
from functools import cached_property
from typing import NamedTuple

import numpy as np

from pyglm.arrays import Array
from pyglm.design import costs
from pyglm.design.basis import Basis, LazyColumns, Pieces
from pyglm.design.block import Block, Rest
from pyglm.design.codes import Codes
from pyglm.design.columns import Columns
from pyglm.design.matrices import block_diagonal

_MOST_VECTORS = 4  # past which one product with the loaded columns is quicker than one for each


class LocalSplines(NamedTuple):
    """Those of some columns that are splines with few knots, and the others."""

    expansions: list[LazyColumns]
    coding: Array  # C
    places: Array  # of their columns among a block's raw ones
    remaining: Array  # of all the other raw columns
    others: Columns


def local_splines(columns: Columns, rest: Rest | None) -> LocalSplines | None:
    """None if there are no such splines, or too few rows to repay loading numba."""
    few_cells = rest is None or (isinstance(rest, Codes) and rest.width <= costs.LOCAL_SPLINE_CELLS)
    if not (columns.compiled and few_cells):
        return None
    expansions, codings, places, others = [], list[Array](), list[int](), []
    for x, start in zip(columns.arrays, columns.starts, strict=False):
        room = costs.LOCAL_SPLINE_VALUES - sum(map(len, codings))
        if isinstance(x, LazyColumns) and (coding := _coding(x.basis, room)) is not None:
            expansions.append(x)
            codings.append(coding)
            places += range(1 + start, 1 + start + x.basis.width)
        else:
            others.append(x)
    if not expansions:
        return None
    remaining = np.delete(np.arange(1 + columns.width + (rest.width if rest else 0)), places)
    rows = Columns(others, columns.n, columns.rows)
    return LocalSplines(expansions, block_diagonal(codings), np.array(places), remaining, rows)


def _coding(basis: Basis, room: int) -> Array | None:
    """Each column's value and slope at each knot, if it is a cubic spline with few of them."""
    own, *more = basis.margins
    if more or not (isinstance(own, Pieces) and own.cubic and own.table[..., 3].any()):
        return None
    copies = max(basis.levels, 1)
    if 2 * len(own.breaks) > min(6 * own.width, room / copies):
        return None
    return np.kron(np.eye(copies), own.table[:, 1:, :2].reshape(own.width, -1).T)


class LocalRows:
    """H for some rows, and a block of their `others`: the columns that are not these splines."""

    def __init__(self, splines: LocalSplines, rows: slice, others: Block) -> None:
        from pyglm.design import spline_kernels

        self.splines, self.rows, self.others = splines, rows, others
        self.size, self._kernels = len(splines.coding), spline_kernels

    @cached_property
    def entries(self) -> tuple[Array, Array]:
        """For each spline and row, the first of its four columns of H, and their values."""
        expansions, chosen = self.splines.expansions, self.splines.others.rows
        shape, first = (len(expansions), self.rows.stop - self.rows.start), 0
        starts, values = np.empty(shape, np.uint32), np.empty((*shape, 4))
        for expansion, start, value in zip(expansions, starts, values, strict=True):
            basis, own = expansion.basis, expansion.basis.margins[0]
            assert isinstance(own, Pieces)
            x = expansion.covariates[self.rows if chosen is None else chosen[self.rows]]
            located = self._kernels.located(own.breaks, own.wrapped(x[:, 0]))
            self._kernels.hermite(*located, 1 / np.diff(own.breaks), start, value)
            start += first
            if basis.levels:
                start += (2 * len(own.breaks) * np.maximum(x[:, -1], 0)).astype(np.uint32)
                value[x[:, -1] < 0] = 0.0
            elif basis.by:
                value *= x[:, -1:]
            first += 2 * len(own.breaks) * max(basis.levels, 1)
        return starts, values

    def _by_others(self) -> Iterator[tuple[Array, Array]]:
        """For each other dense column and group of cells: `starts` in a table of them by H's."""
        starts, dense, rest = self.entries[0], self.others.dense, self.others.rest
        for j, column in enumerate(dense):
            yield starts + np.uint32(j * self.size), column
        if isinstance(rest, Codes):
            for codes, by in zip(rest.codes, rest.by, strict=True):
                rows = (codes.astype(np.uint32) + len(dense)) * self.size
                yield starts + rows, dense[0] if by < 0 else rest.multipliers[by]

    def add_matvec(self, coef: Array, out: Array) -> None:
        self._kernels.gather(*self.entries, self.splines.coding @ coef, out)

    def rmatvec(self, v: Array) -> Array:
        sums = np.zeros(self.size)
        self._kernels.scatter(*self.entries, np.ascontiguousarray(v, np.float64), sums)
        return sums @ self.splines.coding

    def gram(self, w: Array) -> tuple[Array, Array]:
        """The weighted products of the splines with themselves, and of the others with them."""
        size, coding, w = self.size, self.splines.coding, np.ascontiguousarray(w, np.float64)
        lower, across = np.zeros((size, size)), np.zeros((len(self.splines.remaining), size))
        self._kernels.gram(*self.entries, w, lower)
        for starts, x in self._by_others():
            self._kernels.scatter(starts, self.entries[1], w * x, across.ravel())
        among = np.where(np.tri(size, dtype=bool), lower, lower.T)
        return coding.T @ among @ coding, across @ coding

    def quadratic(self, among: Array, across: Array) -> tuple[Array, Array]:
        """Of h' among h / 2 + z' across h: twice the terms within one spline, and the rest."""
        squares, products = np.zeros((2, self.rows.stop - self.rows.start))
        scratch = np.empty((self._kernels.TILE, 4))
        self._kernels.quadratic(*self.entries, among, squares, products, scratch)
        for starts, x in self._by_others():
            own = np.zeros(len(x))
            self._kernels.gather(starts, self.entries[1], across.ravel(), own)
            products += own * x
        return squares, products


class SplineBlock(Block):
    """With four smooths of 15 knots, a pass for X'WX is 2x as fast as from loaded columns."""

    def __init__(self, block: Block, splines: LocalSplines, rows: slice, others: Block) -> None:
        super().__init__(block._dense, block.rest, block.values, True)
        self._unloaded = splines, rows, others
        self._places, self._remaining = splines.places, splines.remaining

    @cached_property
    def local(self) -> LocalRows:
        splines, rows, others = self._unloaded
        return LocalRows(splines, rows, copy(others))  # a copy of this block loads its own

    def with_columns(self, columns: Array) -> Block:
        return Block(self.dense, self.rest, self.values, True).with_columns(columns)

    def matvec(self, raw: Array) -> Array:
        if raw.ndim > 1:
            few = 0 < raw.shape[1] <= _MOST_VECTORS
            return np.array(list(map(self.matvec, raw.T))).T if few else super().matvec(raw)
        out = self.local.others.matvec(raw[self._remaining])
        self.local.add_matvec(raw[self._places], out)
        return out

    def rmatvec(self, v: Array) -> Array:
        if v.ndim > 1:
            few = 0 < v.shape[1] <= _MOST_VECTORS
            return np.array(list(map(self.rmatvec, v.T))).T if few else super().rmatvec(v)
        out = np.empty(len(self._places) + len(self._remaining))
        out[self._places] = self.local.rmatvec(v)
        out[self._remaining] = self.local.others.rmatvec(v)
        return out

    def gram(self, w: Array) -> tuple[Array, Array]:
        (others, diagonal), (among, across) = self.local.others.gram(w), self.local.gram(w)
        own, remaining, kept = self._places, self._remaining, self._remaining[: others.shape[1]]
        table = np.empty((len(own) + len(remaining), len(own) + len(kept)))
        table[np.ix_(own, own)], table[np.ix_(remaining, kept)] = among, others
        table[np.ix_(remaining, own)], table[np.ix_(own, kept)] = across, across[: len(kept)].T
        return table, diagonal
