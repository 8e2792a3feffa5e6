"""A likelihood cut down to a few hundred rows and a few columns, so that searching it is cheap.

It keeps what makes peaks: rows that lie far out or fit badly, and the directions that move them.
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
_PULLS = 8  # of those, where there are too many to keep all


class Subsample(NamedTuple):
    """Rows whose linear predictor is eta + X b at the coefficients home + directions b."""

    family: Family
    y: Array
    wt: Array
    eta: Array
    X: Array  # with orthonormal columns
    typical_eta: float
    home: Array
    directions: Array
    whole: bool  # whether nothing was cut

    def coef(self, b: Array) -> Array:
        return self.home + self.directions @ b


def miniature(likelihood: Likelihood, home: Array) -> Subsample | None:
    """The likelihood about the coefficients `home`; None if they are invalid."""
    working, rows, eta = likelihood.working, likelihood.working.rows, likelihood.eta(home)
    deviance, squares = likelihood.at(home, None).deviance, likelihood.under(gaussian())
    plain = squares.at(0 * home, "expected")
    if not deviance < inf or not (factor := squares.factor(plain)):
        return None
    directions = _own_columns(working.column_max_abs(), plain.gram.squares())
    own = working.coding @ directions / max(directions.shape[1], 1) ** 0.5
    leverage, family = leverage_of(working, factor), likelihood.family
    weight, size = likelihood.totals.weight, working.size

    def interest(block: Block) -> Array:
        """Each row's shares of the weight, leverage, squares of those columns and deviance."""
        misfit = abs(family.deviance_at(block.y, eta(block))) / (abs(deviance) or inf)
        outlying = leverage(block) / size + (block.matvec(own) ** 2).sum(1)
        return block.weigh(1 / weight + outlying + misfit)

    if working.size > _COLUMNS:
        pulls = working.from_raw(rows.reduce(partial(_pulls, eta, interest)))
        moves = np.column_stack([factor.solve(pull) for pull in pulls.T])
        sizes = np.sqrt(abs((moves * pulls).sum(0))) + 1e-300
        directions = np.column_stack([directions, moves / sizes])
    table = rows.reduce(partial(_drawn, eta, interest, working.coding @ directions), _merged)
    if len(table) > _ROWS:  # each row stands for those like it that were not drawn
        table[:, 2] *= np.maximum(table[_ROWS, 0] / table[:, 1], 1.0)
    wt, y, at_home = table[:_ROWS, 2:5].T.copy()
    X, sizes, turn = np.linalg.svd(table[:_ROWS, 5:], full_matrices=False)
    kept = sizes > 1e-9 * sizes[0]
    directions = directions @ turn[kept].T / sizes[kept]
    whole, typical = len(table) <= _ROWS and working.size <= _COLUMNS, likelihood.typical_eta
    return Subsample(family, y, wt, at_home, X[:, kept], typical, home, directions, whole)


def _own_columns(max_abs: Array, squares: Array) -> Array:
    """Every column if there are few, else the numeric ones that reach furthest; at unit length."""
    chosen = np.argsort(-(max_abs**2) / squares)
    if len(chosen) > _COLUMNS:
        chosen = chosen[max_abs[chosen] != 1][: _COLUMNS - _PULLS]
    directions = np.zeros((len(max_abs), len(chosen)))
    directions[chosen, np.arange(len(chosen))] = squares[chosen] ** -0.5
    return directions


def _random(eta: Array) -> np.random.Generator:
    """Draws that differ between blocks, and do not depend on which thread has the block."""
    return np.random.default_rng(abs(hash(round(float(eta.sum()), 3))))


def _pulls(
    eta_of: Callable[[Block], Array], interest: Callable[[Block], Array], block: Block
) -> Array:
    """X'v for v that shift and scale eta, and for random v that favour the interesting rows."""
    eta = eta_of(block)
    signs = _random(eta).integers(0, 2, (_PULLS, len(eta)), np.int8) - 0.5
    v = beside(signs, eta) * interest(block) ** 3
    v[0], v[1] = block.weights, block.weigh(eta if block.offset is None else eta - block.offset)
    return block.rmatvec(v.T)


def _drawn(
    eta_of: Callable[[Block], Array], interest: Callable[[Block], Array], raw: Array, block: Block
) -> Array:
    """The block's rows of highest priority: that, their interest, weight, y, eta and columns."""
    eta, shares = eta_of(block), to_host(interest(block))
    priority = shares / (1 - _random(eta).random(len(eta)))
    top = np.argpartition(-priority, min(_ROWS, len(eta) - 1))[: _ROWS + 1]
    top = top[priority[top] > 0]
    columns = (priority, shares, block.weights, block.y, eta, block.matvec(raw))
    return _merged(np.column_stack([to_host(column)[top] for column in columns]))


def _merged(*tables: Array) -> Array:
    table = np.concatenate(tables)
    return table[np.argsort(-table[:, 0])[: _ROWS + 1]]
