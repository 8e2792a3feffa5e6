"""A block as pairs of a row and a cut, threshold - Xb, between two neighbouring classes.

A cut's response is 1 if the row's class is just below it, and 0 if that is just above. It is 1/2
if the row has counts in both, and it has no weight if in neither. So the model is separated just
where a logistic regression on the cuts would be, and has the same rank.
"""

from collections.abc import Callable, Sequence
from functools import cached_property
from math import inf

import numpy as np

from pyglm.arrays import Array, beside, namespace, to_host
from pyglm.design.vector import Predictor
from pyglm.families.multinomial.pairs import shares
from pyglm.families.ordinal.intervals import by_cut, interval
from pyglm.families.stacked import GramBlocks, Stacked


class Cuts(Stacked):
    """The raw columns are the block's own for each threshold, and then for the location.

    Without nominal terms, a threshold has only the column of ones.
    """

    @staticmethod
    def raw_columns(predictors: Sequence[Predictor], width: int) -> Array:
        cuts = len(predictors) - 1
        if not predictors[0].constant:
            return np.arange((cuts + 1) * width)
        return np.concatenate([width * np.arange(cuts), width * cuts + np.arange(width)])

    @staticmethod
    def assembled(sums: GramBlocks, count: int) -> Array:
        """From the location's block alone, if the border has the thresholds; else see `_gram`."""
        tables = sums.squares()
        if len(tables) == 1:
            return sums.bordered(tables[0])
        cuts, width, each = count - 1, tables.shape[1], np.arange(count - 1)
        own, gaps = tables[1 : 1 + cuts], tables[1 + cuts :]
        blocks = np.zeros((count, width, count, width))
        blocks[cuts, :, cuts], blocks[each, :, each] = tables[0], own
        blocks[each, :, cuts] = blocks[cuts, :, each] = -own
        for j, gap in enumerate(gaps):
            blocks[j : j + 2, :, j : j + 2] += (
                gap[:, None] * np.array([[1, -1], [-1, 1]])[:, None, :, None]
            )
        return sums.bordered(blocks.reshape(count * width, count * width))

    @property
    def _parallel(self) -> bool:
        return self.predictors[0].constant

    def table(self, v: Array) -> Array:
        return v.reshape(self.count - 1, -1)

    @cached_property
    def _seen(self) -> Array:
        """Whether each class has weight in each row."""
        return self.block.weigh(shares(self.block, self.count)) > 0

    @cached_property
    def y(self) -> Array:
        seen = namespace(self.block.y).astype(self._seen, self.block.y.dtype)
        return (1 + seen[:-1] - seen[1:]).reshape(-1) / 2

    @property
    def zero_weight(self) -> Array:
        unused = ~(self._seen[:-1] | self._seen[1:]).reshape(-1)
        return unused if self.left_out is None else unused | self.left_out

    def matvec(self, raw: Array, offset: Array | None = None) -> Array:
        xp, r = namespace(self.block.y), 0 if self.front is None else len(self.front)
        if raw.ndim == 2:
            return xp.stack([self.matvec(b) for b in raw.T]).T
        own, cuts = raw[r:], self.count - 1
        if self._parallel:
            eta = beside(own[:cuts, None], self.block.y) - self.block.matvec(own[cuts:])
        else:
            table = own.reshape(self.count, -1)
            eta = self.block.matvec(np.ascontiguousarray((table[:-1] - table[-1]).T)).T
        if offset is not None:  # the model's, or a table for the predictors
            eta = eta - offset if offset.ndim == 1 else eta + offset[:-1]
        return eta.reshape(-1) + beside(raw[:r], eta) @ self.front if r else eta.reshape(-1)

    def rmatvec(self, v: Array) -> Array:
        xp, v = namespace(v), self.table(v)
        thresholds = v.sum(1) if self._parallel else self.block.rmatvec(v.T).T.reshape(-1)
        front = [] if self.front is None else [self.front @ v.reshape(-1)]
        return xp.concat([*front, thresholds, -self.block.rmatvec(v.sum(0))])

    def gram(self, w: Array) -> GramBlocks:
        w = self.table(w)
        return self._gram(w, 0 * w[1:])

    def _gram(self, weight: Array, gap: Array) -> GramBlocks:
        """Z'WZ, for a tridiagonal W with row sums `weight`, and -`gap` beside its diagonal."""
        xp = namespace(weight)
        weights = [weight.sum(0)] if self._parallel else [weight.sum(0), *weight, *gap]
        sums = GramBlocks(*map(xp.stack, zip(*map(self.block.gram, weights), strict=True)))
        sums = self._bordered(sums, _tridiagonal(weight, gap))
        if not self._parallel:
            return sums
        rows = self._threshold_rows(weight, to_host(gap.sum(1)))
        if sums.border is not None:
            r = len(sums.border)
            rows = xp.concat([sums.border[:, r : r + len(rows)].T, rows], axis=1)
            rows = xp.concat([sums.border, rows])
        return sums._replace(border=rows)

    def _threshold_rows(self, weight: Array, gaps: Array) -> Array:
        """Their rows of Z'WZ without nominal terms, given the totals of `gap`."""
        cross, differences = self.block.rmatvec(weight.T).T, np.diff(np.eye(len(weight)), axis=0)
        square = np.diag(to_host(cross[:, 0])) + differences.T * gaps @ differences
        return namespace(weight).concat([beside(square, cross), -cross], axis=1)

    def sums(self, raw: Array, information: bool) -> tuple[float, Array, GramBlocks | None]:
        block, xp = self.block, namespace(self.block.y)
        labels = type(block.y) is np.ndarray and "share0" not in block.values
        if labels and self._parallel and self.left_out is None and self.front is None:
            return self._sums_of_labels(raw, information)
        cuts = self.matvec(raw, block.offset)
        if self.left_out is not None:
            cuts = xp.where(self.left_out, xp.where(self.y > 0.5, inf, -inf), cuts)
        counts = block.weigh(shares(block, self.count))
        deviance, score, *weights = by_cut(self.family.link, counts, self.table(cuts), information)
        gram = self._gram(*weights) if information else None
        return float(deviance.sum()), self.rmatvec(score), gram

    def _sums_of_labels(
        self, raw: Array, information: bool
    ) -> tuple[float, Array, GramBlocks | None]:
        """The same from only the two cuts around each row's class."""
        block, count, rows = self.block, self.count, np.arange(len(self.block.y))
        y = np.maximum(block.y.astype(np.intp), 0)
        thresholds = np.concatenate([[-inf], raw[: count - 1], [inf]])
        location, offset = block.matvec(raw[count - 1 :]), block.offset
        lower, upper = thresholds[y] - location, thresholds[1:][y] - location
        if offset is not None:
            lower += -offset if offset.ndim == 1 else offset[y - 1, rows]
            upper += -offset if offset.ndim == 1 else offset[y, rows]
        if block.zero_weight is not None:
            lower[block.zero_weight], upper[block.zero_weight] = -inf, inf
        found = interval(self.family.link, lower, upper, information)
        a, b = block.weigh(found.upper), block.weigh(found.lower)
        by_threshold = np.bincount(y, a, count)[:-1] - np.bincount(y, b, count)[1:]
        deviance, score = (
            -2 * block.total(found.log_p),
            np.append(by_threshold, block.rmatvec(b - a)),
        )
        if not information:
            return deviance, score, None
        above, below = block.weigh(found.upper_weight), block.weigh(found.lower_weight)
        weight, places = np.zeros((count + 1) * len(y)), y * len(y) + rows
        weight[places], weight[len(y) :][places] = below, above
        gaps = np.bincount(y, block.weigh(found.gap), count)[1:-1]
        border = self._threshold_rows(weight.reshape(count + 1, -1)[1:-1], gaps)
        table, diagonal = block.gram(above + below)
        return deviance, score, GramBlocks(table[None], diagonal[None], border)


def _tridiagonal(weight: Array, gap: Array) -> Callable[[Array], Array]:
    def times(v: Array) -> Array:
        product, pull = weight * v, gap * (v[1:] - v[:-1])
        product[1:] += pull
        product[:-1] -= pull
        return product

    return times
