"""A variable's columns as polynomials within cells, and a term as a product of such variables.

A factor has a cell for each level, a spline one for each piece, and a number only one. Folding the
coefficients into the cells leaves a lookup for each power, however many columns the term has.
"""

from collections.abc import Callable, Sequence
from math import prod
from typing import NamedTuple

import numpy as np

from pyglm.arrays import Array
from pyglm.export.graph import Node, as_node, band, taker, total


class CellBasis(NamedTuple):
    """Column j is the sum over m of powers[m] expand(I)[position, m, j]."""

    width: int
    powers: Sequence[Node]
    # From a table of columns by anything to one of cells by powers by that, in any shape.
    expand: Callable[[Array], Array] = lambda table: table
    position: Node = as_node(0.0)
    cells: int = 1

    def columns(self) -> list[Node]:
        return [term([self], unit) for unit in np.eye(self.width)]

    def nan_if_missing(self) -> Node:
        """A finite number that is missing where the variable is."""
        return total([self.position, *self.powers])


def of_columns(columns: Sequence[Node]) -> CellBasis:
    return CellBasis(len(columns), columns)


def of_pieces(x: Node, breaks: Array, table: Array, origin: Array, unit: Array) -> CellBasis:
    """table[piece, m, j] multiplies ((x - origin[piece]) / unit[piece])^m in column j.

    A piece runs from one break up to the next, and the first and last have no outer end.
    """
    position = band(x, "lt", breaks)
    take = taker(position, len(table))
    local = (x - take(origin)) * (1 / unit[0] if np.ptp(unit) == 0 else take(1 / unit))
    powers = [as_node(1.0)]
    for _ in range(table.shape[1] - 1):
        powers.append(powers[-1] * local)
    return CellBasis(table.shape[2], powers, lambda coef: table @ coef, position, len(table))


def interpolant(
    function: Callable[[Array], Array], x: Node, knots: Array, degree: int, linear: bool = False
) -> CellBasis:
    """The polynomials between knots that equal the function's columns at Chebyshev points.

    They are the function itself if it is a spline. Beyond the knots the end pieces go on, or else
    the function is `linear`.
    """
    knots = np.unique(knots)
    if linear:
        knots = np.concatenate([[2 * knots[0] - knots[-1]], knots, [2 * knots[-1] - knots[0]]])
    origin, unit = (knots[1:] + knots[:-1]) / 2, np.diff(knots) / 2
    points = origin[:, None] + unit[:, None] * np.polynomial.chebyshev.chebpts1(degree + 1)
    local = (points - origin[:, None]) / unit[:, None]  # as the points were rounded
    values = function(points.ravel()).reshape(*points.shape, -1)
    table = np.linalg.solve(local[:, :, None] ** np.arange(degree + 1), values)
    if linear:
        table[[0, -1], 2:] = 0.0
    return of_pieces(x, knots[1:-1], table, origin, unit)


def term(bases: Sequence[CellBasis], coef: Array) -> Node:
    """The products of the bases' columns, the first's varying fastest, times their coefficients."""
    table, position, products = coef.reshape(1, 1, -1), as_node(0.0), [as_node(1.0)]
    for basis in bases:
        shape = basis.cells, len(basis.powers), *table.shape[:2], -1
        table = basis.expand(table.reshape(-1, basis.width).T).reshape(shape)
        table = table.transpose(2, 0, 3, 1, 4).reshape(prod(shape[0:3:2]), prod(shape[1:4:2]), -1)
        position = position * basis.cells + basis.position
        products = [a * b for a in products for b in basis.powers]
    take = taker(position, len(table))
    return total(take(table[:, m, 0]) * product for m, product in enumerate(products))
