"""Cubic regression splines and P-splines with their penalties (Wood 2017, section 5.3)."""

from collections.abc import Sequence
from math import comb, factorial
from typing import NamedTuple

import numpy as np

from pyglm.arrays import Array
from pyglm.design.basis import Margin, Pieces
from pyglm.errors import GLMError
from pyglm.formula.column_statistics import ColumnStatistics


class Penalised(NamedTuple):
    """Functions, and the penalty |root b|^2 on their coefficients b."""

    functions: Margin
    root: Array  # with independent rows
    constant: Array | None  # the coefficients of the function 1, unless a constraint removed it
    at_knots: Array = None  # their values, a row for each knot, if they may be collinear

    def recombined(self, matrix: Array, constant: Array | None = None) -> "Penalised":
        values = None if self.at_knots is None else self.at_knots @ matrix
        return Penalised(self.functions.recombined(matrix), self.root @ matrix, constant, values)


def cubic_spline(
    x: ColumnStatistics, k: int, knots: Sequence[float] | None, cyclic: bool
) -> Penalised:
    """A natural or cyclic cubic spline by its values at the knots, with penalty int f''^2.

    Its second derivatives g at the knots solve B g = D b (Green and Silverman 1994, section 2.1).
    """
    breaks = np.array(knots if knots and len(knots) == k else _even_in_rank(x, k, knots), float)
    check_units(breaks, 3)
    h, values = np.diff(breaks), np.eye(k - cyclic)[np.arange(k) % (k - cyclic)]
    left, right = values[:-1], values[1:]
    slopes = (right - left) / h[:, None]
    free = slice(None) if cyclic else slice(1, -1)  # a natural spline has g = 0 at its ends
    starts, ends = left[:, free], right[:, free]
    D = (starts - ends).T @ slopes
    B = (starts.T * h @ (2 * starts + ends) + ends.T * h @ (starts + 2 * ends)) / 6
    root = np.linalg.solve(np.linalg.cholesky(B), D)
    g, h = values[:, free] @ np.linalg.solve(B, D), h[:, None]
    powers = left, slopes - h * (2 * g[:-1] + g[1:]) / 6, g[:-1] / 2, (g[1:] - g[:-1]) / (6 * h)
    if cyclic:  # the rows of D add up to zero
        root = np.linalg.qr(root).R[:-1]
    return Penalised(_linear_beyond(breaks, np.array(powers).T, cyclic), root, np.ones(k - cyclic))


def _even_in_rank(x: ColumnStatistics, k: int, ends: Sequence[float] | None) -> Array:
    """Quantiles of the distinct values, with any end points counted among them."""
    n, at_ranks = x.order_statistics(None, True)
    least, greatest = at_ranks(np.array([0, n - 1]))
    low, high = _checked_ends(ends, least, greatest)
    before = int(low < least)
    check_distinct(count := before + n + int(high > greatest), k)
    places = np.linspace(0, count - 1, k)
    below = places.astype(np.intp)
    ranks = np.append(below, below + 1) - before
    found = np.where(ranks < 0, low, np.where(ranks >= n, high, at_ranks(ranks.clip(0, n - 1))))
    return found[:k] + (found[k:] - found[:k]) * (places - below)


def check_distinct(count: int, k: int) -> None:
    if count < k:
        way_out = f"Give k={count} or less" if count > 2 else "Enter it without a smooth"
        raise GLMError(f"k={k} needs as many distinct values, but there are {count}. {way_out}.")


def check_units(breaks: Array, degree: int) -> None:
    """Refuse a range whose power would overflow or underflow when squared."""
    if abs(np.log10(span := np.ptp(breaks))) * degree > 140:
        raise GLMError(f"A range of {span:.0e} is too extreme for a smooth. Change the units.")


def _checked_ends(ends: Sequence[float] | None, low: float, high: float) -> Sequence[float]:
    if ends and len(ends) != 2:
        raise GLMError(
            f"knots= has {len(ends)} numbers. Give the two end points, or for bs='cr' or 'cc' "
            "all k knots."
        )
    if ends and not ends[0] <= low <= high <= ends[1]:
        raise GLMError(f"knots={list(ends)} must include the data, from {low:g} to {high:g}.")
    return ends or (low, high)


def p_spline(
    x: ColumnStatistics, k: int, knots: Sequence[float] | None, degree: int, differences: int
) -> Penalised:
    """B-splines on even knots, with a penalty on differences (Eilers and Marx 1996)."""
    low, high = _checked_ends(knots, *x.range())
    if low == high:
        check_distinct(1, k)
    margin, count = (high - low) / 1000, k - degree
    breaks = np.linspace(low - margin, high + margin, count + 1)
    check_units(breaks, degree)
    piece = _uniform_b_splines(degree) / (breaks[1] - breaks[0]) ** np.arange(degree + 1)
    table = np.zeros((k, count, max(degree + 1, 4)))
    for j in range(count):
        table[j : j + degree + 1, j, : degree + 1] = piece
    root = np.diff(np.eye(k), differences, axis=0)
    return Penalised(_linear_beyond(breaks, table), root, np.ones(k))


def _uniform_b_splines(p: int) -> Array:
    """The coefficients of the p + 1 B-splines of degree p on [0, 1), from truncated powers."""

    def coefficient(i: int, r: int) -> float:
        terms = ((-1) ** s * comb(p + 1, s) * (p - i - s) ** (p - r) for s in range(p - i + 1))
        return comb(p, r) * sum(terms) / factorial(p)

    return np.array([[coefficient(i, r) for r in range(p + 1)] for i in range(p + 1)])


def _linear_beyond(breaks: Array, inner: Array, cyclic: bool = False) -> Pieces:
    """The pieces between the breaks, continued by their tangents at both ends."""
    table = np.zeros((len(inner), len(breaks) + 1, inner.shape[2]))
    table[:, 1:-1], table[:, 0, :2] = inner, inner[:, 0, :2]
    h, powers = breaks[-1] - breaks[-2], np.arange(inner.shape[2])
    table[:, -1, 0] = inner[:, -1] @ h**powers
    table[:, -1, 1] = inner[:, -1] @ (powers * h ** (powers - 1.0))
    return Pieces(breaks, table, cyclic)
