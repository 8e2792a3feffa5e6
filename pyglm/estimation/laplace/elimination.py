"""Factoring a matrix with the pattern of Z'WZ, and the entries of its inverse on that pattern.

The largest term's block D is block diagonal, and is eliminated first. The Schur complement
S = E - C'D^-1 C of the others is dense within each connected component, and zero between them. So
nested terms cost time in proportion to their levels, and crossed ones the smaller's cube.
"""

from functools import cached_property
from itertools import groupby

import numpy as np

from pyglm.arrays import Array
from pyglm.capacity import lacks_memory
from pyglm.design import costs
from pyglm.design.matrices import with_data
from pyglm.errors import GLMError
from pyglm.estimation.laplace.pattern import GroupGram, Pattern, by_level
from pyglm.optim.schur_kernels import sampled_product, subtract_products
from pyglm.optim.tiled import TiledCholesky

_LARGEST_COMPONENT = 25_000  # columns: each step of the outer loop would take many minutes


class Ordering:
    """The symbolic factorisation: where each entry of C and of S is kept."""

    def __init__(self, pattern: Pattern, threads: int | None) -> None:
        from scipy.sparse import csr_array

        self.pattern, self.threads, columns = pattern, threads, pattern.columns
        group, self.split = columns.groups[0], columns.starts[1]
        self.count = len(columns.groups) - 1  # of the crossings in C, which come first
        crossed, size = pattern.crossed_places(), columns.size - self.split
        level, column = (
            np.concatenate([p[k, 0] for p in crossed[: self.count]], None) for k in (0, 1)
        )
        squares = np.square(np.bincount(level)).sum() * group.width
        self.dense = costs.dense_complement_is_quicker(self.split, size, squares)
        labels = np.zeros(size, np.intp) if self.dense else _components(level, column, self.split)
        self._place_components(labels)
        column = self.position[column - self.split]
        keys = level * size + column
        self.order = slice(None) if (np.diff(keys) > 0).all() else np.argsort(keys)
        self.level, self.column = level[self.order], column[self.order]
        self.first = np.searchsorted(self.level, np.arange(group.levels + 1))
        self.rows = self._rows[self.column]
        self.places = self._places[self.column].astype(np.uint32)
        starts = np.append(np.add.outer(len(level) * np.arange(group.width), self.first[:-1]), 0)
        starts[-1] = len(level) * group.width
        indices = np.tile(self.column, group.width)
        self.cross = csr_array((np.zeros(len(indices)), indices, starts), (self.split, size))
        self.transposed = self.cross.T
        own = map(columns.places, range(1, self.count + 1))
        self.own = [self._entries(p[:, None], p) for p in own]
        self.crossed = [self._entries(*p) for p in crossed[self.count :]]

    def _place_components(self, labels: Array) -> None:
        """Order the columns so that the components of each size are one stack of matrices."""
        sizes = np.bincount(labels)
        largest, self.entries = sizes.max(), int(np.square(sizes).sum())
        shortfall = lacks_memory(self.entries, 1, copies=4)
        if shortfall or largest > _LARGEST_COMPONENT:
            raise GLMError(
                f"Besides the largest grouping factor, {largest:,} effects are crossed, "
                f"{shortfall or f'and {_LARGEST_COMPONENT:,} are the most'}. Group the levels of "
                "the second largest factor, or absorb both, as in y ~ x | f1 + f2."
            )
        self.sorted = np.lexsort((labels, sizes[labels]))
        self.position = np.argsort(self.sorted)
        widths = sizes[labels[self.sorted]]
        self._rows = np.cumsum(widths) - widths
        self._places = (np.arange(len(widths)) - np.searchsorted(widths, widths)) % widths
        self.stacks = [(len(list(same)), k) for k, same in groupby(np.sort(sizes[sizes > 0]))]

    def _entries(self, rows: Array, columns: Array) -> Array:
        i, j = self.position[rows - self.split], self.position[columns - self.split]
        return self._rows[np.maximum(i, j)] + self._places[np.minimum(i, j)]

    def stacked(self, flat: Array) -> list[Array]:
        ends = np.cumsum([count * k * k for count, k in self.stacks])
        parts = zip(np.split(flat, ends[:-1]), self.stacks, strict=True)
        return [part.reshape(count, k, k) for part, (count, k) in parts]


def _components(level: Array, column: Array, split: int) -> Array:
    """The connected component of each column after `split`, joined through the first term."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    graph = coo_array((np.ones(len(level), bool), (level, column)), (column.max() + 1,) * 2)
    return connected_components(graph, directed=False)[1][split:]


class LevelFactor:
    """Of one term, whose matrix is block diagonal. It raises unless that is positive definite."""

    def __init__(self, gram: GroupGram) -> None:
        self.blocks, self.logdet = _inverted(gram.own[0])

    def solve(self, v: Array) -> Array:
        return by_level(self.blocks, v.reshape(*self.blocks.shape[1:], *v.shape[1:])).reshape(
            v.shape
        )

    def inverse(self) -> GroupGram:
        return GroupGram([self.blocks], [])


class CrossedFactor:
    """Of several terms."""

    def __init__(self, ordering: Ordering, gram: GroupGram) -> None:
        self.ordering, self.gram, self.first = ordering, gram, LevelFactor(gram)
        width, count = len(gram.own[0]), ordering.count
        tables = [table.reshape(width, -1) for table in gram.crossed[:count]]
        cross = np.ascontiguousarray(np.concatenate(tables, 1)[:, ordering.order])
        self.slopes = by_level(self.first.blocks.take(ordering.level, 2), cross)  # D^-1 C
        self.matrix = with_data(ordering.cross, self.slopes.ravel())
        self.transposed = with_data(ordering.transposed, self.slopes.ravel())
        self.complement = np.zeros(ordering.entries)
        rest = zip(
            ordering.own + ordering.crossed, gram.own[1:] + gram.crossed[count:], strict=True
        )
        for entries, table in rest:
            self.complement[entries] = table
        if ordering.dense:
            dense = with_data(ordering.cross, cross.ravel()).toarray()
            self.complement -= (self._dense.T @ dense).ravel()
        else:
            for pair in zip(self.slopes, cross, strict=True):
                subtract_products(
                    ordering.first, ordering.rows, ordering.places, *pair, self.complement
                )
        self.stacks = [_Stack(own, ordering.threads) for own in ordering.stacked(self.complement)]
        self.logdet = self.first.logdet + sum(stack.logdet for stack in self.stacks)

    @cached_property
    def _dense(self) -> Array:
        return self.matrix.toarray()

    def solve(self, v: Array) -> Array:
        ordering = self.ordering
        first, rest = v[: ordering.split], v[ordering.split :][ordering.sorted]
        rest, start = rest - self.transposed @ first, 0
        for stack, (count, k) in zip(self.stacks, ordering.stacks, strict=True):
            own = rest[start : (start := start + count * k)]
            own[:] = stack.solve(own.reshape(count, k, -1)).reshape(own.shape)
        return np.concatenate(
            [self.first.solve(first) - self.matrix @ rest, rest[ordering.position]]
        )

    def inverse(self) -> GroupGram:
        """With K = D^-1 C, its blocks are S^-1, -K S^-1 and D^-1 + K S^-1 K'."""
        ordering, count = self.ordering, self.ordering.count
        inverses = [own for stack in self.stacks for own in stack.inverses()]
        inverse = inverses[0].ravel() if len(inverses) == 1 else np.concatenate(inverses, None)
        product = self._sampled(inverse)
        own = self.first.blocks + np.add.reduceat(
            product[:, None] * self.slopes, ordering.first[:-1], 2
        )
        cross, tables = np.empty(product.shape), []
        cross[:, ordering.order] = -product
        for table in self.gram.crossed[:count]:
            tables.append(cross[:, : table[0].size].reshape(table.shape))
            cross = cross[:, table[0].size :]
        return GroupGram(
            [own, *map(inverse.take, ordering.own)], [*tables, *map(inverse.take, ordering.crossed)]
        )

    def _sampled(self, inverse: Array) -> Array:
        """K S^-1, where K has entries."""
        ordering = self.ordering
        if ordering.dense:
            size = len(ordering.sorted)
            product = (self._dense @ inverse.reshape(size, size)).reshape(len(self.slopes), -1)
            return product.take(ordering.level * size + ordering.column, 1)
        product = np.zeros(self.slopes.shape)
        for left, out in zip(self.slopes, product, strict=True):
            sampled_product(ordering.first, ordering.rows, ordering.places, left, inverse, out)
        return product


class _Stack:
    """The Cholesky factors of matrices of one size, from their lower triangles."""

    def __init__(self, stack: Array, threads: int | None) -> None:
        self.tiled = []
        if stack.shape[1] >= costs.SMALL_MATRIX:
            self.tiled = [TiledCholesky(matrix, threads) for matrix in stack]
        self.lower = stack if self.tiled else np.linalg.cholesky(stack)
        self.logdet = 2 * float(np.log(self.lower.diagonal(0, 1, 2)).sum())

    @cached_property
    def _small_inverse(self) -> Array:
        root = np.linalg.inv(self.lower)
        return root.mT @ root

    def solve(self, v: Array) -> Array:
        if not self.tiled:
            return self._small_inverse @ v
        return np.array([own.solve(b) for own, b in zip(self.tiled, v, strict=True)])

    def inverses(self) -> list[Array]:
        return [own.inverse() for own in self.tiled] or [self._small_inverse]


def _inverted(blocks: Array) -> tuple[Array, float]:
    """The inverse of each level's block and their log determinant, by Gauss-Jordan elimination."""
    blocks, logdet = blocks.copy(), 0.0
    for k in range(len(blocks)):
        pivot = blocks[k, k].copy()
        if not pivot.min() > 0:
            raise np.linalg.LinAlgError
        logdet += float(np.log(pivot).sum())
        blocks[k, k] = 1.0
        blocks[k] /= pivot
        for i in (i for i in range(len(blocks)) if i != k):
            multiple = blocks[i, k].copy()
            blocks[i, k] = 0.0
            blocks[i] -= multiple * blocks[k]
    return blocks, logdet
