"""Z, the columns of the grouped terms, and the entries of Z'WZ that can be other than zero.

A vector in the columns of Z holds a table for each term in turn, of its columns by its levels.
Where several predictors have effects of their own, Z has all the rows for each of them in turn,
and a matrix of products has them for each pair.
"""

from collections.abc import Sequence
from itertools import accumulate, combinations, pairwise
from math import prod
from typing import NamedTuple

import numpy as np

from pyglm.arrays import Array
from pyglm.design.groups import Group, Values
from pyglm.design.matrices import Matrix, with_data


class GroupColumns:
    """The terms, the one with the most columns first."""

    def __init__(self, groups: Sequence[Group]) -> None:
        self.groups = sorted(groups, key=lambda group: -group.levels * group.width)
        self.starts = list(accumulate((g.levels * g.width for g in self.groups), initial=0))
        self.size, self.predictors = self.starts[-1], groups[0].predictors if groups else 1
        self.entries = list(accumulate((g.levels * g.width**2 for g in self.groups), initial=0))

    def tables(self, v: Array) -> list[Array]:
        """Views of columns by levels, and by any further axis of `v`."""
        spans = zip(self.groups, pairwise(self.starts), strict=True)
        return [v[a:b].reshape(g.width, g.levels, *v.shape[1:]) for g, (a, b) in spans]

    def times(self, factors: Sequence[Array], v: Array, transposed: bool = False) -> Array:
        """The product with a block-diagonal matrix, which repeats a factor for each level."""
        out = np.empty(v.shape)
        for factor, (a, b) in zip(factors, pairwise(self.starts), strict=True):
            shape = len(factor), (b - a) // len(factor) * int(np.prod(v.shape[1:]))
            np.dot(
                factor.T if transposed else factor, v[a:b].reshape(shape), out[a:b].reshape(shape)
            )
        return out

    def places(self, term: int) -> Array:
        return self.tables(np.arange(self.size))[term]

    def matrix(self, values: Values) -> Matrix:
        """Z, for the rows that carry these values."""
        return _by_row(
            [_Columns(g.codes(values), g.levels, g.columns(values), _order(g)) for g in self.groups]
        )

    def products(self, values: Values) -> Matrix:
        """The matrix Q for which Q'w is the blocks of Z'WZ that belong to one level each."""
        return _by_row([_products(g.codes(values), g.levels, g, g, values) for g in self.groups])

    def level_blocks(self, entries: Array) -> list[Array]:
        """Q'w as a table for each term, of columns by columns by levels."""
        spans = zip(self.groups, pairwise(self.entries), strict=True)
        return [entries[a:b].reshape(g.width, g.width, -1) for g, (a, b) in spans]


class _Columns(NamedTuple):
    """Values that each row adds to the cells of its code, in a table of cells by codes."""

    codes: Array
    levels: int  # how many codes there can be
    values: Sequence[Array | None]
    cells: Array  # of each value, for each copy of the rows


def _order(group: Group) -> Array:
    return np.arange(group.width).reshape(group.predictors, -1)


def _products(codes: Array, levels: int, first: Group, second: Group, values: Values) -> _Columns:
    pairs = ((x, z) for x in first.columns(values) for z in second.columns(values))
    products = [z if x is None else x if z is None else x * z for x, z in pairs]
    cells = np.add.outer(_order(first) * second.width, _order(second)).swapaxes(1, 2)
    return _Columns(codes, levels, products, cells.reshape(-1, len(products)))


def _by_row(parts: Sequence[_Columns]) -> Matrix:
    """These columns as one sparse matrix."""
    from scipy.sparse import csr_array

    shape = len(parts[0].cells), len(parts[0].codes), sum(len(own.values) for own in parts)
    size = sum(own.levels * own.cells.size for own in parts)
    kind = np.int32 if max(size, prod(shape)) < 2**31 else np.int64
    places, data, j, first = np.empty(shape, kind), np.empty(shape), 0, 0
    for codes, levels, values, cells in parts:
        for x, starts in zip(values, (first + levels * cells.T).astype(kind), strict=True):
            np.add(codes, starts[:, None], out=places[..., j], casting="unsafe")
            data[..., j], j = 1.0 if x is None else x, j + 1
        first += levels * cells.size
    starts = np.arange(0, places.size + 1, shape[2], dtype=kind)
    return csr_array((data.ravel(), places.ravel(), starts), shape=(len(starts) - 1, size))


class Crossing(NamedTuple):
    """The pairs of levels of two terms that occur together."""

    first: int
    second: int
    levels: tuple[Array, Array]


class GroupGram(NamedTuple):
    """A symmetric matrix on the pattern, as tables of columns by columns by levels or pairs."""

    own: list[Array]
    crossed: list[Array]


class Pattern:
    """Where Z'WZ has entries. With several terms it takes the `values` of all the rows."""

    def __init__(self, columns: GroupColumns, values: Values) -> None:
        self.columns, self.crossings, parts = columns, list[Crossing](), []
        for (i, first), (j, second) in combinations(enumerate(columns.groups), 2):
            keys = first.codes(values).astype(np.int64) * second.levels + second.codes(values)
            pairs, codes = _distinct(keys, first.levels * second.levels)
            self.crossings.append(Crossing(i, j, np.divmod(pairs, second.levels)))
            parts.append(_products(codes, len(pairs), first, second, values))
        if parts:
            from scipy.sparse import coo_array

            self.products = _by_row(parts)
            self._transposed = self.products.T
            places = [
                np.concatenate(side, None) for side in zip(*self.crossed_places(), strict=True)
            ]
            self._upper = coo_array((np.zeros(len(places[0])), places), (columns.size,) * 2)
            self._lower = self._upper.T

    def crossed_places(self) -> list[Array]:
        """For each crossing, the row and the column of Z'WZ of each of its entries."""
        places = self.columns.places
        return [
            np.array(np.broadcast_arrays(places(i)[:, None, first], places(j)[:, second]))
            for i, j, (first, second) in self.crossings
        ]

    def gram(self, entries: Array, weights: list[Array]) -> GroupGram:
        """Z'WZ from Q'w, and with several terms from the weights of all the rows too."""
        own = self.columns.level_blocks(entries)
        if not self.crossings:
            return GroupGram(own, [])
        crossed, tables = self._transposed @ np.concatenate(weights, -1).ravel(), []
        for i, j, (first, _) in self.crossings:
            size = len(own[i]) * len(own[j]) * len(first)
            tables.append(crossed[:size].reshape(len(own[i]), len(own[j]), -1))
            crossed = crossed[size:]
        return GroupGram(own, tables)

    def transformed(self, gram: GroupGram, factors: Sequence[Array]) -> GroupGram:
        """F'GF, where F is block diagonal."""
        own = [_sandwich(f, table, f) for f, table in zip(factors, gram.own, strict=True)]
        pairs = zip(self.crossings, gram.crossed, strict=True)
        return GroupGram(own, [_sandwich(factors[i], t, factors[j]) for (i, j, _), t in pairs])

    def dot(self, gram: GroupGram, v: Array) -> Array:
        pairs = zip(gram.own, self.columns.tables(v), strict=True)
        out = np.concatenate([by_level(own, x).reshape(-1, *v.shape[1:]) for own, x in pairs])
        if self.crossings:
            data = np.concatenate(gram.crossed, None)
            out += with_data(self._upper, data) @ v + with_data(self._lower, data) @ v
        return out

    def traces(self, gram: GroupGram, factors: Sequence[Array], other: GroupGram) -> list[Array]:
        """For each term, the sum over its levels of the diagonal blocks of G F `other`."""

        def summed(left: Array, factor: Array, right: Array) -> Array:
            inner = left.reshape(-1, left.shape[2]) @ right.reshape(-1, left.shape[2]).T
            return np.einsum("abdc,bc->ad", inner.reshape(left.shape[:2] * 2), factor)

        sums = list(map(summed, gram.own, factors, other.own))
        for (i, j, _), left, right in zip(self.crossings, gram.crossed, other.crossed, strict=True):
            sums[i] += summed(left, factors[j], right)
            sums[j] += summed(left.swapaxes(0, 1), factors[i], right.swapaxes(0, 1))
        return sums


def by_level(blocks: Array, x: Array) -> Array:
    """Each level's block times its vector."""
    return np.einsum("abl,bl...->al...", blocks, x)


def _sandwich(left: Array, table: Array, right: Array) -> Array:
    if left.size == right.size == 1:
        return table * (left[0, 0] * right[0, 0])
    return right.T @ (left.T @ table.reshape(len(left), -1)).reshape(table.shape)


def _distinct(keys: Array, size: int) -> tuple[Array, Array]:
    """The keys that occur, ascending, and each one's place among them."""
    if size > 30 * len(keys):
        return np.unique(keys, return_inverse=True)
    seen = np.zeros(size, bool)
    seen[keys] = True
    found, places = np.flatnonzero(seen), np.empty(size, np.int32)
    places[found] = np.arange(len(found))
    return found, places[keys]
