"""The variables of the outer loop, as one unconstrained vector."""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from math import exp, log

import numpy as np

from pyglm.arrays import Array
from pyglm.design.groups import Group
from pyglm.estimation.laplace.mode import Prior

_LEAST_SCALE = 1e-2  # of a covariance's axis, against its largest or against one unit


def same_block(group: Group) -> Array:
    """Which entries of a term's covariance are free. An absorbed term has none."""
    blocks = group.blocks or np.full(group.width, np.nan)
    return np.equal.outer(blocks, blocks)


def block_columns(group: Group) -> list[Array]:
    return [np.flatnonzero(np.equal(group.blocks, block)) for block in sorted(set(group.blocks))]


def principal_axes(group: Group, factor: Array, scale: Array) -> tuple[Array, Array]:
    """A and s, descending in each block, such that A diag(s) is a factor and scale A orthogonal."""
    axes, lengths = factor.copy(), np.ones(group.width)
    for columns in block_columns(group):
        block = np.ix_(columns, columns)
        left, lengths[columns], _ = np.linalg.svd(scale[block] @ factor[block])
        axes[block] = np.linalg.solve(scale[block], left)
    return axes, lengths


class Parameters:
    """In turn: each term's L, the logs of the free sp and of the dispersion, and coefficients.

    A term's factor is A L, with L lower triangular and A the principal axes of the start. So the
    units of the slopes do not matter, and a variance of zero is an ordinary point.
    """

    def __init__(
        self,
        groups: Sequence[Group],
        scales: Sequence[Array],
        start: Prior,
        given: Array,
        dispersed: bool,
        outer: Array,
        typical: float,
    ) -> None:
        self.start, self.free, self.dispersed = start, np.isnan(given), dispersed
        self.masks = [np.tril(same_block(group)) for group in groups]
        self.axes, self.lower = [], []
        for own in zip(groups, start.factors, scales, strict=True):
            axes, lengths = principal_axes(*own)
            floored = np.maximum(lengths, _LEAST_SCALE * max(lengths.max(), typical))
            self.axes.append(axes * floored if own[0].random else axes)
            self.lower.append(np.diag(lengths / floored if own[0].random else lengths))
        sizes = [*(mask.sum() for mask in self.masks), self.free.sum(), dispersed, len(outer)]
        spans = [slice(a, b) for a, b in pairwise(accumulate(map(int, sizes), initial=0))]
        *self.terms, self.sp, self.dispersion, self.coef = spans
        logs = np.log(start.sp[self.free]), [log(start.dispersion)] * dispersed
        entries = (lower[mask] for lower, mask in zip(self.lower, self.masks, strict=True))
        self.first = np.concatenate([*entries, *logs, outer])

    def triangles(self, x: Array) -> list[Array]:
        found = [lower.copy() for lower in self.lower]
        for lower, mask, span in zip(found, self.masks, self.terms, strict=True):
            lower[mask] = x[span]
        return found

    def prior(self, x: Array) -> Prior:
        sp = self.start.sp.copy()
        sp[self.free] = np.exp(x[self.sp])
        dispersion = exp(x[self.dispersion][0]) if self.dispersed else self.start.dispersion
        return Prior(list(map(np.dot, self.axes, self.triangles(x))), sp, dispersion)

    def gradient(
        self, factors: Sequence[Array], sp: Array, dispersion: float, coef: Array
    ) -> Array:
        """From the derivatives in each factor, the logs, and the outer coefficients."""
        entries = (
            (a.T @ g)[mask] for a, g, mask in zip(self.axes, factors, self.masks, strict=True)
        )
        return np.concatenate([*entries, sp[self.free], [dispersion] * self.dispersed, coef])
