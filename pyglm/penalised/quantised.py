"""Dense columns quantised to 16 bits, which makes wide fits 1.3 to 2.7 times as fast.

They serve only for search directions and for screening: convergence is judged by the score of the
exact columns.
"""

import numpy as np

from pyglm.arrays import Array
from pyglm.design.columns import aligned
from pyglm.design.compiled import compiled
from pyglm.parallel import ordered_map

_LEVELS = 32767
_SUMMED_ROWS = 2048  # so few that rounding in single precision stays under half a unit
single = np.float32


class Quantised:
    """A matrix whose k-th row is `values[chosen[k]] * units[k]`."""

    __array_ufunc__ = None  # so that NumPy leaves `v @ quantised` to us

    def __init__(self, values: Array, chosen: Array, units: Array) -> None:
        self.values, self.chosen, self.units = values, chosen, units
        n = values.shape[1]
        self.scratch = aligned(1, n).view(single)[0, :n]

    @classmethod
    def of(cls, columns: Array, threads: int | None = None) -> "Quantised":
        values, units = np.empty(columns.shape, np.int16), np.empty(len(columns))
        step = max(2**18 // columns.shape[1], 1)  # rows that stay in the cache meanwhile

        def fill(first: int) -> None:
            rows = slice(first, first + step)
            units[rows] = np.maximum(columns[rows].max(1), -columns[rows].min(1)) / _LEVELS + 1e-300
            scaled = columns[rows] * (1 / units[rows, None])
            np.rint(scaled, out=values[rows], casting="unsafe")

        list(ordered_map(fill, range(0, len(columns), step), threads if len(columns) > step else 1))
        return cls(values, np.arange(len(units)), units)

    def __getitem__(self, rows: Array) -> "Quantised":
        return Quantised(self.values, self.chosen[rows], self.units[rows])

    def __matmul__(self, v: Array) -> Array:
        out = np.zeros(len(self.units))
        _dots(self.values, self.chosen, self.units, v, self.scratch, out)
        return out

    def __rmatmul__(self, coef: Array) -> Array:
        out = np.empty(len(self.scratch))
        _combine(self.values, self.chosen, self.units, coef, self.scratch, out)
        return out

    def toarray(self) -> Array:
        return self.values[self.chosen] * self.units[:, None]

    def squares(self, w: Array) -> Array:
        """Each row's weighted sum of squares."""
        out, size = np.empty(len(self.units)), w.max() or 1.0
        _squares(self.values, self.chosen, (w / size).astype(single), out)
        return out * size * self.units**2


@compiled
def _squares(values: Array, chosen: Array, w: Array, out: Array) -> None:
    for k in range(len(chosen)):
        total = single(0)
        for i in range(len(w)):
            total += single(values[chosen[k], i]) * single(values[chosen[k], i]) * w[i]
        out[k] = total


@compiled
def _dots(values: Array, chosen: Array, units: Array, v: Array, unit_v: Array, out: Array) -> None:
    """Add the matrix times `v` to `out`, four rows at a time, scaling `v` for single precision."""
    size, last = 1e-300, len(chosen) - 1
    for i in range(len(v)):
        size += abs(v[i])
    scale = 1 / size
    for i in range(len(v)):
        unit_v[i] = v[i] * scale
    for first in range(0, len(v), _SUMMED_ROWS):
        rows = slice(first, first + _SUMMED_ROWS)
        part = unit_v[rows]
        for k in range(0, last + 1, 4):
            kb, kc, kd = min(k + 1, last), min(k + 2, last), min(k + 3, last)
            a, b = values[chosen[k]][rows], values[chosen[kb]][rows]
            c, d = values[chosen[kc]][rows], values[chosen[kd]][rows]
            sa = sb = sc = sd = single(0)
            for i in range(len(part)):
                sa, sb = sa + single(a[i]) * part[i], sb + single(b[i]) * part[i]
                sc, sd = sc + single(c[i]) * part[i], sd + single(d[i]) * part[i]
            out[k], out[kb], out[kc], out[kd] = (
                out[k] + sa,
                out[kb] + sb,
                out[kc] + sc,
                out[kd] + sd,
            )  # in one assignment, as the last four may repeat a row
    for k in range(len(out)):
        out[k] *= units[k] * size


@compiled
def _combine(
    values: Array, chosen: Array, units: Array, coef: Array, total: Array, out: Array
) -> None:
    """Set `out` to `coef` times the matrix, four rows at a time, and any others singly."""
    size, whole = 1e-300, len(chosen) // 4 * 4
    for k in range(len(chosen)):
        size += abs(coef[k] * units[k])
    for i in range(len(total)):
        total[i] = 0
    for k in range(0, whole, 4):
        a, b = values[chosen[k]], values[chosen[k + 1]]
        c, d = values[chosen[k + 2]], values[chosen[k + 3]]
        ta, tb = single(coef[k] * units[k] / size), single(coef[k + 1] * units[k + 1] / size)
        tc = single(coef[k + 2] * units[k + 2] / size)
        td = single(coef[k + 3] * units[k + 3] / size)
        for i in range(len(total)):
            total[i] += (
                ta * single(a[i]) + tb * single(b[i]) + tc * single(c[i]) + td * single(d[i])
            )
    for i in range(len(total)):
        out[i] = total[i] * size
    for k in range(whole, len(chosen)):
        for i in range(len(out)):
            out[i] += coef[k] * units[k] * values[chosen[k], i]
