"""A slice of the rows of a model matrix, and its products with many coefficient vectors at once.

Coefficients are tables of lambdas by linear predictors by columns, and the rows' values likewise.
"""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from pyglm.arrays import Array
from pyglm.design import costs
from pyglm.design.block import Block
from pyglm.design.matrices import Matrix, with_data
from pyglm.families import Family
from pyglm.families.kernels import working_rows
from pyglm.families.multinomial.pairs import shares
from pyglm.penalised.materialised import Materialised
from pyglm.penalised.sparse_products import product

_DENSE = 0.1  # the share of nonzero values from which dense products are quicker


class RowTerms(NamedTuple):
    deviances: Array
    scores: Array
    weights: Array  # in single precision
    probabilities: Array | None = None  # of classes: a row's Hessian is diag(weights) (I - 1p')


Terms = Callable[[Block, Array], RowTerms]  # from the linear predictors, which it overwrites


def family_terms(family: Family, block: Block, etas: Array) -> RowTerms:
    deviances, weights = np.empty(len(etas)), np.empty(etas.shape, np.float32)
    step, wt = max(costs.FAMILY_VALUES // len(block.y), 1), block.weights
    y = np.tile(block.y, min(step, len(etas)))
    if block.offset is not None:
        etas += block.offset
    for first in range(0, len(etas), step):
        group, eta = slice(first, first + step), etas[first : first + step]
        tiled = Block(y[:0], None, {"y": y[: eta.size]}, compiled=True)
        found = working_rows(family, tiled, eta.ravel(), "observed")
        deviance, score, weight = (x.reshape(eta.shape) for x in found)
        deviances[group] = deviance[:, 0] @ wt
        weights[group], eta[:] = block.weigh(weight), block.weigh(score)
    return RowTerms(deviances, etas, weights)


def softmax_terms(block: Block, etas: Array) -> RowTerms:
    y, wt = shares(block, etas.shape[1]), block.weights
    deviances, p = np.empty(len(etas)), np.empty(etas.shape, np.float32)
    if block.offset is not None:
        etas[:, 1:] += block.offset
    for i, eta in enumerate(etas):
        eta -= eta.max(0)
        odds = np.exp(eta)
        total = odds.sum(0)
        deviances[i] = 2 * (np.log(total) - np.einsum("ki,ki->i", y, eta)) @ wt
        odds /= total
        p[i] = np.maximum(odds, 1e-15)  # subnormal numbers are very slow
        eta[:] = block.weigh(y - odds)
    return RowTerms(deviances, etas, p * wt.astype(np.float32), p)


class Slice:
    """The `exact` columns, and the same in `single` precision, scaled to a largest value of 1."""

    def __init__(self, block: Block, exact: Matrix, single: Matrix) -> None:
        self.block, self.exact, self.single = block, exact, single

    @classmethod
    def all_of(cls, matrix: Materialised, max_abs: Array) -> list["Slice"]:
        """Enough for the cache and for threads, but few beside the work of adding their sums."""
        columns, n, slices = matrix.columns, matrix.n, []
        count = max(min(n // costs.SLICE_ROWS[0], 8), n // costs.SLICE_ROWS[1])
        count = max(min(count, columns.size // (20 * matrix.work)), 1)
        columns = columns if matrix.dense else columns.tocsc()
        for k in range(count):
            rows = slice(k * n // count, (k + 1) * n // count)
            exact, values = (
                columns[:, rows],
                {key: x[rows] for key, x in matrix.block.values.items()},
            )
            if matrix.dense:
                single = np.empty(exact.shape, np.float32)
                np.multiply(exact, 1 / max_abs[:, None], single, casting="same_kind")
            else:
                single = with_data(exact, (exact.data / max_abs[exact.indices]).astype("f"))
            slices.append(cls(Block(np.empty(0), None, values), exact, single))
        return slices

    def take(self, chosen: Array) -> "Slice":
        exact, single = self.exact, self.single
        if not chosen.all():
            exact, single = exact[chosen], single[chosen]
        if type(exact) is not np.ndarray and exact.nnz > _DENSE * exact.shape[0] * exact.shape[1]:
            exact, single = exact.toarray(), single.toarray()
        return Slice(self.block, exact, single)

    @cached_property
    def squares(self) -> Matrix:
        single = self.single
        return single**2 if type(single) is np.ndarray else with_data(single, single.data**2)

    @cached_property
    def _transposed(self) -> Array:
        """With so few vectors, BLAS is 1.4 times as fast on both of its products by rows."""
        return np.ascontiguousarray(self.single.T)

    def terms(self, of: Terms, coefs: Array) -> RowTerms:
        return of(self.block, _times(coefs, self.exact))

    def rough_scores(self, terms: RowTerms) -> Array:
        """X'v for the scaled columns, and in a last column a bound on its rounding error."""
        sums = abs(terms.scores).sum(2, keepdims=True) + 1e-300
        scores = _times_transpose((terms.scores / sums).astype(np.float32), self.single)
        return np.concatenate([scores * sums, 1e-5 * sums], axis=2)

    def derivatives(self, terms: RowTerms) -> Array:
        """The score, and the diagonal of the Hessian of the scaled columns."""
        _, scores, w, p = terms
        diagonal = _times_transpose(w if p is None else w * (1 - p), self.squares)
        return np.array([_times_transpose(scores, self.exact), diagonal])

    def product(self, moves: Array, terms: RowTerms) -> Array:
        """The Hessian of the scaled columns, times `moves`."""
        if moves.shape[1] == 1 and type(self.single) is np.ndarray:
            etas = (self._transposed @ moves[:, 0].T) * terms.weights[:, 0].T
            return (self.single @ etas).T[:, None]
        etas = _times(moves, self.single)
        if terms.probabilities is not None:
            etas -= np.einsum("lki,lki->li", terms.probabilities, etas)[:, None]
        etas *= terms.weights
        return _times_transpose(etas, self.single)


def _times(tables: Array, columns: Matrix) -> Array:
    vectors = tables.reshape(len(tables) * tables.shape[1], tables.shape[2])
    out = vectors @ columns if type(columns) is np.ndarray else product(columns, vectors, False)
    return out.reshape(*tables.shape[:2], columns.shape[1])


def _times_transpose(tables: Array, columns: Matrix) -> Array:
    vectors = tables.reshape(-1, tables.shape[2])
    out = (
        (columns @ vectors.T).T if type(columns) is np.ndarray else product(columns, vectors, True)
    )
    return out.reshape(*tables.shape[:2], columns.shape[0])
