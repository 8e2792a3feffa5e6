"""An importance subsample of a few hundred rows and a few directions, which is cheap to search.

It favours what creates local optima: outlying or ill-fitting rows, and the directions that move
them. Rows are drawn by priority sampling (Duffield, Lund and Thorup 2007).
"""

from collections.abc import Callable
from functools import partial
from math import inf
from typing import NamedTuple

import numpy as np

from pyglm.arrays import Array, beside, to_host
from pyglm.design.block import Block
from pyglm.estimation.leverage import leverage_of
from pyglm.estimation.likelihood import Likelihood
from pyglm.families import Family, gaussian

_ROWS = 500
_COLUMNS = 16
_PROJECTIONS = 8  # of those are random directions, if not all columns can be kept


class Subsample(NamedTuple):
    """Rows whose linear predictor is eta + X b at the coefficients incumbent + directions b."""

    family: Family
    y: Array
    wt: Array
    eta: Array
    X: Array  # with orthonormal columns
    typical_eta: float
    incumbent: Array
    directions: Array
    whole: bool  # whether every row and column was kept

    def coef(self, b: Array) -> Array:
        return self.incumbent + self.directions @ b


def importance_subsample(likelihood: Likelihood, incumbent: Array) -> Subsample | None:
    """A subsample of the likelihood around the `incumbent`; None if that is invalid."""
    working, rows, eta = likelihood.working, likelihood.working.rows, likelihood.eta(incumbent)
    deviance, squares = likelihood.at(incumbent, None).deviance, likelihood.under(gaussian())
    plain = squares.at(0 * incumbent, "expected")
    if not deviance < inf or not (factor := squares.factor(plain)):
        return None
    directions = _extreme_columns(working.column_max_abs(), plain.gram.squares())
    chosen = working.coding @ directions / max(directions.shape[1], 1) ** 0.5
    leverage, family = leverage_of(working, factor), likelihood.family
    weight, size = likelihood.totals.weight, working.size

    def importance(block: Block) -> Array:
        """Each row's shares of the weight, leverage, chosen columns' squares and deviance."""
        deviance_share = abs(family.deviance_at(block.y, eta(block))) / (abs(deviance) or inf)
        outlying = leverage(block) / size + (block.matvec(chosen) ** 2).sum(1)
        return block.weigh(1 / weight + outlying + deviance_share)

    if working.size > _COLUMNS:
        projections = working.from_raw(rows.reduce(partial(_projections, eta, importance)))
        moves = np.column_stack([factor.solve(projection) for projection in projections.T])
        sizes = np.sqrt(abs((moves * projections).sum(0))) + 1e-300
        directions = np.column_stack([directions, moves / sizes])
    table = rows.reduce(partial(_drawn, eta, importance, working.coding @ directions), _merged)
    if len(table) > _ROWS:  # inverse probability weights
        table[:, 2] *= np.maximum(table[_ROWS, 0] / table[:, 1], 1.0)
    wt, y, eta_kept = table[:_ROWS, 2:5].T.copy()
    X, sizes, rotation = np.linalg.svd(table[:_ROWS, 5:], full_matrices=False)
    kept = sizes > 1e-9 * sizes[0]
    directions = directions @ rotation[kept].T / sizes[kept]
    whole, typical = len(table) <= _ROWS and working.size <= _COLUMNS, likelihood.typical_eta
    return Subsample(family, y, wt, eta_kept, X[:, kept], typical, incumbent, directions, whole)


def _extreme_columns(max_abs: Array, squares: Array) -> Array:
    """All columns if few, else the numeric ones with the most extreme values; at unit length."""
    chosen = np.argsort(-(max_abs**2) / squares)
    if len(chosen) > _COLUMNS:
        chosen = chosen[max_abs[chosen] != 1][: _COLUMNS - _PROJECTIONS]
    directions = np.zeros((len(max_abs), len(chosen)))
    directions[chosen, np.arange(len(chosen))] = squares[chosen] ** -0.5
    return directions


def _random(eta: Array) -> np.random.Generator:
    """Draws that differ between blocks, and do not depend on which thread has the block."""
    return np.random.default_rng(abs(hash(round(float(eta.sum()), 3))))


def _projections(
    eta_of: Callable[[Block], Array], importance: Callable[[Block], Array], block: Block
) -> Array:
    """X'v for v that shift and scale eta, and for random v that favour the important rows."""
    eta = eta_of(block)
    signs = _random(eta).integers(0, 2, (_PROJECTIONS, len(eta)), np.int8) - 0.5
    v = beside(signs, eta) * importance(block) ** 3
    v[0], v[1] = block.weights, block.weigh(eta if block.offset is None else eta - block.offset)
    return block.rmatvec(v.T)


def _drawn(
    eta_of: Callable[[Block], Array], importance: Callable[[Block], Array], raw: Array, block: Block
) -> Array:
    """The block's rows of highest priority, as (priority, importance, weight, y, eta, columns)."""
    eta, shares = eta_of(block), to_host(importance(block))
    priority = shares / (1 - _random(eta).random(len(eta)))
    top = np.argpartition(-priority, min(_ROWS, len(eta) - 1))[: _ROWS + 1]
    top = top[priority[top] > 0]
    columns = (priority, shares, block.weights, block.y, eta, block.matvec(raw))
    return _merged(np.column_stack([to_host(column)[top] for column in columns]))


def _merged(*tables: Array) -> Array:
    table = np.concatenate(tables)
    return table[np.argsort(-table[:, 0])[: _ROWS + 1]]
