"""A smooth in the graph, from the basis that `design.basis` describes."""

import ast
from functools import reduce
from math import prod
from operator import add, mul
from typing import Any

import numpy as np

from pyglm.arrays import Array
from pyglm.design import basis as fitted
from pyglm.export.bases import CellBasis, of_columns, of_pieces, term
from pyglm.export.elementary import divmod_
from pyglm.export.graph import Node, apply, as_node, finite, total
from pyglm.export.variables import Tracer
from pyglm.formula.smooth_calls import by_argument

_MOST_CELLS = 2_000  # of a tensor product, beyond which each margin's columns are computed first


class TracedSmooth:
    def __init__(self, tracer: Tracer, call: ast.Call, basis: fitted.Basis) -> None:
        """If the basis has `shares`, they mix the curves of the levels for a new one."""
        self.centre, self.margins, self.by = basis.centre, list[CellBasis](), list[CellBasis]()
        rest = covariates = [finite(tracer.number(argument)) for argument in call.args]
        for own in basis.margins:
            x, rest = rest[: own.dimension], rest[own.dimension :]
            margin = _pieces(own, *x) if isinstance(own, fitted.Pieces) else _radial(own, x)
            self.margins.insert(0, margin)  # since the last varies fastest
        if len(self.margins) > 1 and prod(own.cells for own in self.margins) > _MOST_CELLS:
            self.margins = [of_columns(own.columns()) for own in self.margins]
        if node := by_argument(call):
            self.by = [_by(tracer, node, tracer.memory.state[tracer.key(call)], basis.shares)]
        self.nan_if_missing = total([*covariates, *(own.nan_if_missing() for own in self.by)])

    def times(self, coef: Array) -> Node:
        if self.centre is None:
            return term([*self.margins, *self.by], coef)
        by_level = coef.reshape(-1, len(self.centre))
        products = term([*self.margins, *self.by], np.insert(by_level, 0, 0.0, axis=1))
        return products - term(self.by, by_level @ self.centre)


def _by(tracer: Tracer, node: ast.expr, state: dict[str, Any], shares: Array | None) -> CellBasis:
    if "levels" not in state:
        return of_columns([finite(tracer.number(node))])
    count, skipped = len(state["levels"]), int(state["ordered"])
    level = tracer.position(tracer.value(node), state["levels"], shares is not None)

    def by_level(coef: Array) -> Array:
        """The first level of an ordered factor has no curve."""
        new = [] if shares is None else [shares @ coef]
        return np.vstack([np.pad(coef, [(skipped, 0), (0, 0)]), *new])

    return CellBasis(count - skipped, [as_node(1.0)], by_level, level, count + (shares is not None))


def _pieces(margin: fitted.Pieces, x: Node) -> CellBasis:
    breaks = margin.breaks
    if margin.cyclic:
        x = breaks[0] + divmod_(x - breaks[0], as_node(breaks[-1] - breaks[0]))[1]
    origin = np.append(breaks[0], breaks)
    return of_pieces(x, breaks, margin.table.transpose(1, 2, 0), origin, np.ones(len(origin)))


def _radial(margin: fitted.Radial, x: list[Node]) -> CellBasis:
    u, m, d = (
        [own - shift for own, shift in zip(x, margin.shift, strict=True)],
        margin.order,
        len(x),
    )

    def squares(knot: Array) -> Node:
        return reduce(add, (apply("pow", own - at, 2.0) for own, at in zip(u, knot, strict=True)))

    def kernel(knot: Array) -> Node:  # with no shared node, for each would be a column in SQL
        power = apply("pow", squares(knot), m - d / 2)
        return power if d % 2 else power * apply("log", squares(knot) + 1e-300)

    monomials = [
        reduce(mul, (own for own, k in zip(u, powers, strict=True) for _ in range(k)), as_node(1.0))
        for powers in margin.powers.astype(int)
    ]
    weights = margin.weights.T.copy()
    weights[: len(margin.knots)] *= fitted.radial(np.exp([1.0]), m, d) / np.exp(m - d / 2)
    return CellBasis(
        margin.width, [*map(kernel, margin.knots), *monomials], lambda coef: weights @ coef
    )
