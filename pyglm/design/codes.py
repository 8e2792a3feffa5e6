"""Factors kept as codes: the products of their dummies, without the dummies."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from pyglm.arrays import Array

_COMPILED_FROM = 2**13  # rows


@dataclass(frozen=True)
class Codes:
    """Groups of indicator columns, or cells, with each row in one cell of each group.

    A group is one factor or several crossed, and may be multiplied by a numeric column.
    """

    codes: Array  # groups by rows: the cell of each row, numbered across all groups
    by: Array  # for each group, its row of `multipliers`, or -1
    multipliers: Array
    width: int  # cells in all
    tail: int = 0  # cells of the last group, if it is so large that X'WX must omit its square

    def take(self, rows: slice | Array) -> "Codes":
        codes, multipliers = (np.ascontiguousarray(x[:, rows]) for x in self._row_wise())
        return Codes(codes, self.by, multipliers, self.width, self.tail)

    def _row_wise(self) -> tuple[Array, Array]:
        return self.codes, self.multipliers

    @staticmethod
    def stack(parts: Sequence["Codes"]) -> "Codes":
        codes, multipliers = map(np.hstack, zip(*(part._row_wise() for part in parts), strict=True))
        return replace(parts[0], codes=codes, multipliers=multipliers)

    @property
    def work(self) -> int:
        """About how many values a row holds."""
        return len(self.by)

    def dummies(self) -> Array:
        """The indicator columns themselves, one to a row; for a few rows only."""
        m = self.codes.shape[1]
        out, rows = np.zeros((self.width, m)), np.arange(m)
        for codes, by in zip(self.codes, self.by, strict=True):
            out[codes, rows] = 1.0 if by < 0 else self.multipliers[by]
        return out

    def add_matvec(self, coef: Array, out: Array) -> None:
        """Add Zb to `out`; b may have several columns."""
        if len(out) >= _COMPILED_FROM:
            from pyglm.design import kernels

            columns = np.ascontiguousarray(np.atleast_2d(coef.T))
            for column, target in zip(columns, np.atleast_2d(out.T), strict=True):
                kernels.gather(self.codes, self.by, self.multipliers, column, target)
            return
        for codes, by in zip(self.codes, self.by, strict=True):
            picked = coef.take(codes, axis=0)
            out += picked if by < 0 else (picked.T * self.multipliers[by]).T

    def rmatvec(self, v: Array) -> Array:
        """Z'v; v may have several columns."""
        from pyglm.design import kernels

        out = np.zeros((self.width, *v.shape[1:]))
        if v.ndim == 1:
            kernels.scatter(self.codes, self.by, self.multipliers, np.ascontiguousarray(v), out)
        else:
            self._scatter_columns(np.ones(len(v)), np.ascontiguousarray(v.T), out)
        return out

    def gram(self, w: Array, dense: Array) -> tuple[Array, Array, Array]:
        """Z'WD; Z'WZ without the tail's columns; and the tail's diagonal."""
        from pyglm.design import kernels

        head = self.width - self.tail
        with_dense, square = np.zeros((self.width, len(dense))), np.zeros((self.width, head))
        diagonal = np.zeros(self.width)
        self._scatter_columns(w, dense, with_dense)
        kernels.scatter(self.codes, self.by, self.multipliers**2, w, diagonal)
        for g in range(1, len(self.by)):
            weight = self._times(w, self.by[g])
            for first, last in self._runs(g):
                both = self._times(weight, self.by[first])
                kernels.tabulate(self.codes[first:last], self.codes[g], both, square)
        square[:head] += square[:head].T
        np.fill_diagonal(square[:head], diagonal[:head])
        return with_dense, square, diagonal[head:]

    def _scatter_columns(self, w: Array, dense: Array, out: Array) -> None:
        from pyglm.design import kernels

        for codes, by in zip(self.codes, self.by, strict=True):
            kernels.scatter_columns(codes, self._times(w, by), dense, out)

    def _times(self, v: Array, by: int) -> Array:
        return v if by < 0 else v * self.multipliers[by]

    def _runs(self, stop: int) -> list[tuple[int, int]]:
        """The groups before `stop`, in runs that share a multiplier."""
        starts = [g for g in range(stop) if g == 0 or self.by[g] != self.by[g - 1]]
        return list(zip(starts, [*starts[1:], stop], strict=True))
