"""Factors stored as integer codes, with the products of their indicator columns."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from types import ModuleType

import numpy as np

from pyglm.arrays import Array, contiguous, is_tensor, namespace
from pyglm.design import costs, kernels, loops
from pyglm.design.incidence import Entries, Shape, WeightedRows


@dataclass(frozen=True)
class Codes:
    """Groups of indicator columns, or cells, with each row in one cell of each group.

    A group is one factor or several crossed, and may be multiplied by a numeric column.
    """

    codes: Array  # groups by rows: the cell of each row, numbered across all groups
    by: Array  # for each group, its row of `multipliers`, or -1
    multipliers: Array
    width: int  # cells in all
    absorbed: int = 0  # cells of the last group, if it is absorbed: its block of X'WX is diagonal
    shapes: tuple[Shape, ...] = ()  # if several groups are absorbed, their terms: it is sparse
    compiled: bool = True  # unless there is too little work to repay loading the compiled loops

    def take(self, rows: slice | Array) -> "Codes":
        codes, multipliers = contiguous(self.codes[:, rows]), contiguous(self.multipliers[:, rows])
        sizes = self.width, self.absorbed, self.shapes
        return Codes(codes, self.by, multipliers, *sizes, self.compiled)

    @staticmethod
    def stack(parts: Sequence["Codes"]) -> "Codes":
        join = partial(namespace(parts[0].codes).concat, axis=1)
        codes, multipliers = join([p.codes for p in parts]), join([p.multipliers for p in parts])
        return replace(parts[0], codes=codes, multipliers=multipliers)

    @property
    def _loops(self) -> ModuleType:
        return kernels if self.compiled and loops.compiled and not is_tensor(self.codes) else loops

    def _zeros(self, *shape: int) -> Array:
        like = self.multipliers
        return namespace(like).zeros(shape, dtype=like.dtype, device=like.device)

    @property
    def work(self) -> int:
        """About how many values a row holds."""
        return len(self.by)

    def dummies(self) -> Array:
        """The indicator columns themselves, transposed; for a few rows only."""
        m = self.codes.shape[1]
        out, rows = np.zeros((self.width, m)), np.arange(m)
        for codes, by in zip(self.codes, self.by, strict=True):
            out[codes, rows] = 1.0 if by < 0 else self.multipliers[by]
        return out

    def add_matvec(self, coef: Array, out: Array) -> None:
        """Add Zb to `out`; b may have several columns."""
        if len(out) < costs.COMPILED_GATHER_ROWS or self._loops is loops:
            loops.gather(self.codes, self.by, self.multipliers, coef, out)
            return
        pairs = (
            zip(map(contiguous, coef.T), out.T, strict=True)
            if coef.ndim > 1
            else [(contiguous(coef), out)]
        )
        for column, target in pairs:
            self._loops.gather(self.codes, self.by, self.multipliers, column, target)

    def rmatvec(self, v: Array) -> Array:
        """Z'v; v may have several columns."""
        if v.ndim > 1:
            return self._scattered(1 + self._zeros(len(v)), contiguous(v.T), v.shape[1])
        out = self._zeros(self.width)
        self._loops.scatter(self.codes, self.by, self.multipliers, contiguous(v), out)
        return out

    def gram(self, w: Array, dense: Array) -> tuple[Array, Array, Array]:
        """Z'WD for the dense columns D; Z'WZ without the absorbed columns; and their own block."""
        kept = self.width - self.absorbed
        # The diagonal of plain indicators is their product with a column of ones.
        ones = self.by.max(initial=-1) < 0 < len(dense) and not (
            is_tensor(w) or (dense[0] != 1).any()
        )
        sums, square = (
            self._scattered(w, dense, len(dense) + (not ones)),
            self._zeros(self.width, kept),
        )
        with_dense, diagonal = sums[:, : len(dense)], sums[:, 0 if ones else -1]
        plain = len(self.by) - sum(shape.width for shape in self.shapes)
        for g in range(1, len(self.by) if plain else 0):
            weight = self._times(w, self.by[g])
            for first, last in self._by_multiplier(min(g, plain)):
                both = self._times(weight, self.by[first])
                self._loops.tabulate(self.codes[first:last], self.codes[g], both, square)
        square[:kept] = square[:kept] + square[:kept].T
        square.reshape(-1)[: kept * kept : kept + 1] = diagonal[:kept]
        if not self.shapes:
            return with_dense, square, diagonal[kept:]
        entries = Entries(self.codes[plain:], self.by[plain:], self.multipliers, kept, self.shapes)
        return with_dense, square, WeightedRows([entries], [w], diagonal[kept:])

    def _scattered(self, w: Array, dense: Array, count: int) -> Array:
        """The first `count` columns of [Z'WD, diag(Z'WZ)]."""
        out = self._zeros(self.width, count if self._loops is loops else count + -count % 4)
        ones = namespace(w).ones_like(w)
        for first, last in self._by_multiplier(len(self.by)):
            by, groups = self.by[first], self.codes[first:last]
            v, multiplier = self._times(w, by), ones if by < 0 else self.multipliers[by]
            for g in range(0, len(groups), 4):  # each number of groups is compiled separately
                self._loops.scatter_columns(tuple(groups[g : g + 4]), v, dense, multiplier, out)
        return out[:, :count]

    def _times(self, v: Array, by: int) -> Array:
        return loops.times(v, self.multipliers, by)

    def _by_multiplier(self, stop: int) -> list[tuple[int, int]]:
        """The ranges of consecutive groups before `stop` that share a multiplier."""
        starts = [g for g in range(stop) if g == 0 or self.by[g] != self.by[g - 1]]
        return list(zip(starts, [*starts[1:], stop], strict=False))
