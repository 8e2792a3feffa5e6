"""The quadratic form x'Vx of each row, at a cost that does not grow with a factor's levels."""

from itertools import combinations
from typing import NamedTuple

import numpy as np

from pyglm.arrays import Array
from pyglm.design import costs
from pyglm.design.block import Block
from pyglm.design.codes import Codes
from pyglm.design.spline_block import LocalRows, SplineBlock

_WORST_CANCELLATION = 1e5


class _Split(NamedTuple):
    """V = leading' leading + remainder, where `remainder` does not involve the dense columns."""

    leading: Array  # as many rows as there are dense columns
    remainder: Array  # cells by cells, without the absorbed columns
    diagonal: Array  # of `remainder`


class RowVariance:
    """The function from a block to |root' z|^2 + extra'z for each of its raw rows z.

    Sums of squares keep the digits that forming V would lose when it is ill conditioned.
    `extra` is a further variance for each indicator column, or None. `n` is the number of rows.
    """

    def __init__(self, root: Array, extra: Array | None, n: int) -> None:
        self.root, self.extra, self._n = root, extra, n
        self._worth_splitting = costs.lookup_is_quicker(n, root.size)
        self._split: _Split | None = None
        self._local: tuple[Array, Array, RowVariance] | None = None

    def __call__(self, block: Block) -> Array:
        total = None
        if isinstance(block, SplineBlock):
            total = self._by_pieces(block.local)
        if total is None and type(block.dense) is np.ndarray:
            if block.rest is None:
                total = _squares(self.root.T @ block.dense)
            elif self._worth_splitting and isinstance(block.rest, Codes):
                total = self._by_lookup(block.dense, block.rest)
        if total is None:
            total = self._by_panels(block)
        return total if self.extra is None else total + block.matvec(self.extra)

    def _by_pieces(self, rows: LocalRows) -> Array | None:
        """With one 4 by 4 block of V for each pair of splines; None if these cancel too much."""
        if self._local is None:
            splines = rows.splines
            root, others = splines.coding @ self.root[splines.places], self.root[splines.remaining]
            thin = np.linalg.qr(others.T).R.T
            self._local = root @ root.T, others @ root.T, RowVariance(thin, None, self._n)
        among, across, of_others = self._local
        squares, products = rows.quadratic(among, across)
        squares += of_others(rows.others)
        total = squares + 2 * products
        return None if (squares > _WORST_CANCELLATION * total).any() else total

    def _by_panels(self, block: Block) -> Array:
        total, step = 0.0, costs.VECTORS_AT_ONCE
        for first in range(0, max(self.root.shape[1], 1), step):
            part = block.matvec(np.ascontiguousarray(self.root[:, first : first + step]))
            total = total + (part * part).sum(1)
        return total

    def _by_lookup(self, dense: Array, rest: Codes) -> Array | None:
        """With one entry of V for each pair of a row's cells; None if these cancel too much."""
        k = len(dense)
        if self._split is None:
            self._split = _split(self.root, k, rest.width - rest.absorbed)
        leading, remainder, diagonal = self._split
        groups = list(zip(rest.codes.astype(np.intp), rest.by, strict=True))

        def scaled(values: Array, *groups_by: int) -> Array:
            for by in groups_by:
                if by >= 0:
                    values *= rest.multipliers[by]
            return values

        part, squares, products = leading[:, :k] @ dense, 0.0, 0.0
        for cells, by in groups:
            part += scaled(leading[:, k:].take(cells, axis=1, mode="clip"), by)
            squares = squares + scaled(diagonal.take(cells), by, by)
        for (first, by), (second, other) in combinations(groups, 2):
            products = products + scaled(
                remainder.take(second * remainder.shape[1] + first), by, other
            )
        total = _squares(part) + squares + 2 * products
        return None if len(groups) > 1 and (squares > _WORST_CANCELLATION * total).any() else total


def _squares(part: Array) -> Array:
    return np.einsum("ij,ij->j", part, part)


def _split(root: Array, k: int, kept: int) -> _Split:
    """Rotate the root so that the `k` dense columns load only on its first `k` columns."""
    rotation = np.linalg.qr(root[:k].T)[0]
    leading = root @ rotation
    residual = root[k:] - leading[k:] @ rotation.T
    return _Split(
        np.ascontiguousarray(leading.T), residual @ residual[:kept].T, _squares(residual.T)
    )
