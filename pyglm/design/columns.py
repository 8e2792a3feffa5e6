"""Numeric columns that stay in the caller's arrays, and are loaded a block at a time."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pyglm.arrays import Array
from pyglm.design import costs, kernels, loops
from pyglm.design.basis import LazyColumns
from pyglm.parallel import keep_scratch_memory, ordered_map

_COMPILED_DTYPES = tuple(map(np.dtype, ("f8", "f4", "i8")))
_NO_ROWS = np.empty(0, np.intp)


class Extent(NamedTuple):
    """The least and greatest value of each column; one of them is NaN if any value is."""

    low: Array
    high: Array
    checksum: int = 0


class Columns:
    """Vectors and matrices of equal length and any real dtype, side by side, never copied whole.

    `rows`, if given, are the positions of the rows in use. `LazyColumns` are computed as they load.
    """

    def __init__(
        self, arrays: Sequence[Array], n: int, rows: Array | None = None, compiled: bool = False
    ) -> None:
        self.arrays, self.rows = list(arrays), rows
        self.n = n if rows is None else len(rows)
        self.starts = [0]
        for array in arrays:
            self.starts.append(self.starts[-1] + (1 if array.ndim == 1 else array.shape[1]))
        self.width = self.starts[-1]
        large = self.n * (self.width + 1) >= costs.COMPILED_VALUES
        self.compiled = loops.compiled and (compiled or large)
        self._layouts = self._memory_layouts() if self.compiled else {}
        self._others = [  # which the compiled loop does not load
            span
            for span in zip(self.arrays, self.starts, self.starts[1:], strict=False)
            if not (span[0].dtype in self._layouts and _addressable(span[0]))
        ]

    def __reduce__(self) -> tuple[type, tuple[list[Array], int]]:
        # Addresses mean nothing in another process, and rows not in use need not be sent.
        return Columns, (self.take(slice(None)).arrays, self.n)

    def _memory_layouts(self) -> dict[np.dtype, Array]:
        """By dtype, the (column, address, stride) of each column that `kernels.load` can read."""
        layouts: dict[np.dtype, list[tuple[int, int, int]]] = {}
        for x, start, stop in zip(self.arrays, self.starts, self.starts[1:], strict=False):
            if _addressable(x):
                first, apart, stride = x.ctypes.data, x.strides[-1], x.strides[0] // x.itemsize
                found = [(start + j, first + j * apart, stride) for j in range(stop - start)]
                layouts.setdefault(x.dtype, []).extend(found)
        # One column, such as a response of integers, does not repay compiling for its type.
        return {t: np.array(found, np.int64) for t, found in layouts.items() if len(found) > 1}

    def take(self, rows: slice | Array) -> "Columns":
        """Some of the rows, as arrays of their own (views, for a slice of all rows)."""
        n = len(range(self.n)[rows]) if isinstance(rows, slice) else len(rows)
        chosen = rows if self.rows is None else self.rows[rows]
        return Columns([array[chosen] for array in self.arrays], n)

    def pick(self, rows: Array) -> "Columns":
        """Some of the rows, by position, without copying them."""
        chosen = rows if self.rows is None else self.rows[rows]
        return Columns(self.arrays, len(rows), chosen, self.compiled)

    def load(self, start: int, stop: int, centre: Array, out: Array) -> Array:
        """Fill `out`, a row for each column, with these rows less `centre`."""
        if not 0 <= start <= stop <= self.n or out.shape != (self.width, stop - start):
            raise IndexError(f"rows {start} to {stop} of {self.n} into {out.shape}")
        rows = slice(start, stop) if self.rows is None else self.rows[start:stop]
        if self._layouts and stop > start:
            chosen = _NO_ROWS if self.rows is None else self.rows
            for dtype, found in self._layouts.items():
                kernels.load(found, np.empty(0, dtype), chosen, start, centre, out)
        for x, first, last in self._others:
            if isinstance(x, LazyColumns):  # whose range includes 0, so that its centre is 0
                x.basis.values(x.covariates[rows], self.compiled, out[first:last])
            else:
                np.subtract(x[rows].T, centre[first:last, None], out=out[first:last])
        return out

    def extent(self, threads: int | None = None) -> Extent:
        """The range of each column, and for large columns a checksum, from one read."""
        if not self.compiled:
            values = self.load(0, self.n, np.zeros(self.width), np.empty((self.width, self.n)))
            return Extent(values.min(1, initial=np.inf), values.max(1, initial=-np.inf))
        keep_scratch_memory()
        step = max(min(2**21 // max(self.width, 1), 2**18), 512)
        spans = [(start, min(start + step, self.n)) for start in range(0, self.n, step)]
        found = np.concatenate(list(ordered_map(self._extent_of, spans, threads)))
        ends = found[:, :2].view(np.float64)
        return Extent(ends[:, 0].min(0), ends[:, 1].max(0), hash(tuple(found[:, 2].sum(1))))

    def _extent_of(self, span: tuple[int, int]) -> Array:
        size, zeros = max(2**16 // max(self.width, 1), 512), np.zeros(self.width)
        size *= 1 if self.width < 8 else 4
        starts = range(*span, size)
        found = np.empty((len(starts), 3, self.width), np.int64)
        for start, out in zip(starts, found, strict=True):
            stop = min(start + size, span[1])
            values = self.load(start, stop, zeros, aligned(self.width, stop - start))
            kernels.extent(values.view(np.int64), out)
        return found


def _addressable(x: Array) -> bool:
    return bool(x.dtype in _COMPILED_DTYPES and x.flags.aligned and x.strides[0] % x.itemsize == 0)


def aligned(k: int, m: int) -> Array:
    """An empty k by m array that starts on a cache line, where vector loads run twice as fast."""
    buffer = np.empty(k * m + 8)
    skip = -buffer.ctypes.data % 64 // 8
    return buffer[skip : skip + k * m].reshape(k, m)
