"""The columns of a smooth, as functions of its covariates that are evaluated a block at a time."""

from collections.abc import Sequence
from functools import reduce
from math import factorial, gamma, pi
from typing import NamedTuple

import numpy as np

from pyglm.arrays import Array
from pyglm.design import spline_kernels

_RADIAL_VALUES = 2**16  # distances at once, which stay in the cache


class Pieces(NamedTuple):
    """Piecewise polynomials in one covariate.

    With j the number of `breaks` that are <= x, and t = x - breaks[max(j - 1, 0)], column c is
    sum_r table[c, j, r] t^r. If they are `cyclic`, x is first wrapped into the range of the breaks.
    """

    breaks: Array
    table: Array
    cyclic: bool = False

    @property
    def dimension(self) -> int:
        return 1

    @property
    def width(self) -> int:
        return len(self.table)

    @property
    def cubic(self) -> bool:
        return bool(self.table.shape[2] == 4)

    def wrapped(self, x: Array) -> Array:
        low, high = self.breaks[0], self.breaks[-1]
        return low + np.mod(x - low, high - low) if self.cyclic else x

    def values(self, x: Array, compiled: bool = False, out: Array = None) -> Array:
        """The columns, transposed, at the rows of `x`."""
        x = self.wrapped(x[:, 0])
        out = np.empty((self.width, len(x))) if out is None else out
        if compiled and self.cubic:
            table = self.table.reshape(len(out), -1)
            spline_kernels.cubics(*spline_kernels.located(self.breaks, x), table, out)
            return out
        piece = self.breaks.searchsorted(x, "right")
        t = x - self.breaks.take(piece - 1, mode="clip")
        highest, *lower = self.table.transpose(2, 0, 1)[::-1]
        out[:] = highest.take(piece, 1)
        for coefficients in lower:
            out *= t
            out += coefficients.take(piece, 1)
        return out

    def recombined(self, matrix: Array) -> "Pieces":
        """These columns times a matrix."""
        table = matrix.T @ self.table.reshape(self.width, -1)
        return self._replace(table=table.reshape(-1, *self.table.shape[1:]))


class Radial(NamedTuple):
    """Thin plate splines in several covariates (Wood 2017, section 5.5.1).

    With u = x - shift, column c is sum_i weights[c, i] radial(|u - knots[i]|^2), followed in
    `weights` by the coefficient of each monomial prod(u^powers[j]).
    """

    shift: Array
    knots: Array
    powers: Array
    weights: Array

    @property
    def dimension(self) -> int:
        return len(self.shift)

    @property
    def width(self) -> int:
        return len(self.weights)

    @property
    def order(self) -> int:
        """That of the derivatives in the penalty."""
        return int(self.powers.max()) + 1

    def kernel(self, u: Array, compiled: bool = False) -> Array:
        """The radial function of the distance from each knot to each row of `u`."""
        if compiled and self.dimension == self.order == 2:
            out = np.empty((len(u), len(self.knots)))
            spline_kernels.plane_kernel(self.knots.T.copy(), np.ascontiguousarray(u), out)
            return out.T
        pairs = zip(self.knots.T, u.T, strict=True)
        squares = reduce(np.add, (np.square(np.subtract.outer(*pair)) for pair in pairs))
        return radial(squares, self.order, self.dimension)

    def monomials(self, u: Array) -> Array:
        return (u ** self.powers[:, None]).prod(2)

    def values(self, x: Array, compiled: bool = False, out: Array = None) -> Array:
        """The columns, transposed, at the rows of `x`."""
        count, u = len(self.knots), x - self.shift
        out = np.matmul(self.weights[:, count:], self.monomials(u), out=out)
        step = max(_RADIAL_VALUES // count, 1)
        for rows in (slice(at, at + step) for at in range(0, len(x), step)):
            out[:, rows] += self.weights[:, :count] @ self.kernel(u[rows], compiled)
        return out

    def recombined(self, matrix: Array) -> "Radial":
        """These columns times a matrix."""
        return self._replace(weights=matrix.T @ self.weights)


def radial(squares: Array, m: int, d: int) -> Array:
    """Duchon's (1977) function of squared distances, for derivatives of order m in d dimensions."""
    power, common = squares ** (m - d / 2), 4**m * pi ** (d / 2) * factorial(m - 1)
    if d % 2:
        return power * (gamma(d / 2 - m) / common)
    power *= np.log(np.maximum(squares, 1e-300))
    return power * ((-1) ** (m + 1 + d // 2) / (common * factorial(m - d // 2)))


Margin = Pieces | Radial


class Basis(NamedTuple):
    """The products of one column from each margin, the last varying fastest.

    The margins take the covariates in turn. A further, last one is `by`: a number that multiplies
    every column, or if there are `levels` a code that chooses which copy of them is not zero.
    """

    margins: tuple[Margin, ...]
    centre: Array | None = None  # if given, the first product is dropped and the rest lose this
    by: bool = False
    levels: int = 0
    shares: Array | None = None  # of each copy, in new rows whose code is one past the last level

    @property
    def width(self) -> int:
        """The number of columns, over all levels."""
        products = np.prod([margin.width for margin in self.margins])
        return int(products - (self.centre is not None)) * max(self.levels, 1)

    @property
    def piecewise(self) -> bool:
        return all(isinstance(margin, Pieces) for margin in self.margins)

    def values(self, x: Array, compiled: bool = False, out: Array = None) -> Array:
        """The columns, transposed, at the rows of `x`."""
        out = np.empty((self.width, len(x))) if out is None else out
        if len(self.margins) == 1 and self.centre is None and not self.by:
            return self.margins[0].values(x, compiled, out)
        factors, first = [], 0
        for margin in self.margins:
            factors.append(margin.values(x[:, first : first + margin.dimension], compiled))
            first += margin.dimension
        own = reduce(lambda a, b: (a[:, None] * b).reshape(len(a) * len(b), -1), factors)
        own = own if self.centre is None else own[1:] - self.centre[:, None]
        for level, copy in enumerate(np.split(out, max(self.levels, 1))):
            by = x[:, -1] == level if self.levels else x[:, -1] if self.by else 1.0
            if self.shares is not None:
                by = by + self.shares[level] * (x[:, -1] == self.levels)
            np.multiply(own, by, out=copy)
        return out

    def max_abs(self) -> Array:
        """About the largest |value| of each column of a piecewise basis, before any `by`."""
        at_breaks = (abs(own.table[..., 0]).max(1) for own in self.margins if type(own) is Pieces)
        sizes = reduce(np.kron, at_breaks)
        sizes = sizes if self.centre is None else sizes[1:] + abs(self.centre)
        return np.tile(sizes, max(self.levels, 1))


class LazyColumns:
    """Stands in `Columns` for the matrix of a basis at some rows, but holds only the covariates."""

    ndim, dtype = 2, np.dtype(object)

    def __init__(self, basis: Basis, covariates: Array) -> None:
        self.basis, self.covariates = basis, covariates
        self.shape = len(covariates), basis.width

    def __getitem__(self, rows: slice | Array) -> "LazyColumns":
        return LazyColumns(self.basis, self.covariates[rows])


def stacked(parts: Sequence[Array]) -> Array:
    """The rows of several arrays, or of several expansions in one basis."""
    if isinstance(parts[0], LazyColumns):
        return LazyColumns(parts[0].basis, np.concatenate([part.covariates for part in parts]))
    return np.concatenate(parts)
