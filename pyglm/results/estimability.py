"""Which combinations of the coefficients the data determine, whatever the coding.

c'b is estimable if c is orthogonal to the null space of X (Searle 1971, 5.4). One random vector of
that space tests it. Under separation the same test, on the rows that are not separated, says
whether c'b is finite.
"""

from typing import Any

import numpy as np

from pyglm.arrays import Array
from pyglm.design.block import Block
from pyglm.design.groups import total_share
from pyglm.design.vector import AnyDesign
from pyglm.estimation.solution import Solution

_ROUNDING = 1e-7


def _moves(combinations: Any, vector: Array, noise: Array | float = 0.0) -> Array:
    """The sign of c'vector for each row c of a dense or sparse matrix; 0 if it is rounding."""
    product = combinations @ vector
    limit = _ROUNDING * (abs(combinations) @ abs(vector) + noise)
    return np.where(abs(product) > limit, np.sign(product), 0.0)


def not_estimable(solution: Solution, combinations: Any, noise: Array | float = 0.0) -> Array:
    """Which depend on the value that an aliased column is given. `noise` bounds their errors."""
    if solution.null is None:
        return abs(combinations[:, : len(solution.coef)]) @ solution.aliased > 0
    effects = solution.absorption.null if solution.absorption else ()
    null = np.concatenate([solution.null, *(table.ravel() for _, table in effects)])
    return _moves(combinations, null[: combinations.shape[1]], noise) != 0


def estimates(solution: Solution, combinations: Any) -> Array:
    """c'b for each row: infinite if it diverges, and NaN if the data do not determine it."""
    values = combinations @ solution.coef
    if solution.infinite is not None:
        if solution.free is None:
            diverges = abs(combinations) @ abs(solution.infinite) > 0
        else:
            diverges = _moves(combinations, solution.free) != 0
        limit = np.full(len(values), np.nan)
        for direction in reversed(solution.directions):  # an earlier one outruns the later
            way = _moves(combinations, direction.vector * abs(solution.infinite))
            limit = np.where(way != 0, np.copysign(np.inf, way), limit)
        values = np.where(diverges, limit, values)
    return np.where(not_estimable(solution, combinations), np.nan, values)


def count_not_estimable(solution: Solution, design: AnyDesign) -> int:
    """The same test on the rows of a design, in its centred columns."""
    null = solution.null
    if null is None:
        return 0
    raw = design.raw(null).reshape(len(design.max_abs), -1)  # a column for each linear predictor
    limit = 10 * _ROUNDING * max(1.0, (abs(raw).T * design.max_abs)[:, 1:].max(initial=0.0))
    limit += 1e-12 * abs(design.shift) @ abs(null)
    shares = solution.absorption.null if solution.absorption else ()

    def count(block: Block) -> int:
        moves = block.matvec(raw).T + total_share(shares, block.values)
        finite = np.isfinite(block.offset) if shares and block.offset is not None else True
        return int(((abs(moves) > limit).any(0) & finite).sum())

    return design.rows.reduce(count)
