"""The exact conditional logit: the likelihood given each stratum's number of cases.

A stratum with m cases contributes exp(sum of their eta) over the sum of that for all subsets of m
rows. The recursion of Gail, Lubin and Rubinstein (1981) adds one row at a time to those subsets.
"""

from dataclasses import replace
from math import inf
from typing import NamedTuple

import numpy as np

from pyglm.arrays import Array, to_host
from pyglm.control import Control
from pyglm.design.block import Block
from pyglm.design.design import Design
from pyglm.design.one_block import OneBlock
from pyglm.design.working import Gram, WorkingDesign
from pyglm.errors import GLMError
from pyglm.estimation.likelihood import quiet
from pyglm.estimation.rank import full_rank
from pyglm.estimation.solution import Solution
from pyglm.estimation.totals import Totals
from pyglm.families import Family
from pyglm.optim.cholesky import Cholesky, modified_cholesky
from pyglm.optim.newton import MOST_STEPS, newton
from pyglm.optim.objective import History, Information, Point
from pyglm.parallel import serial_blas

_AT_ONCE = 2**20  # values of the recursion
_LARGEST = 2**27  # likewise, for a single stratum


class _Strata(NamedTuple):
    """Strata of the same size and number of cases. Tables are rows by strata."""

    x: Array  # with the columns last
    offset: Array
    y: Array
    cases: int

    def sums(self, coef: Array) -> tuple[float, Array, Array]:
        """The deviance, the score and the information."""
        x, eta = self.x, self.x @ coef + self.offset
        if self.cases == 1:  # a softmax
            eta = eta - eta.max(0)
            total = (odds := np.exp(eta)).sum(0)
            centred = x - np.einsum("ig,igp->gp", odds / total, x)
            spread = (centred * np.sqrt(odds / total)[..., None]).reshape(-1, x.shape[2])
            log_total, score, information = np.log(total), centred[self.y].sum(0), spread.T @ spread
        else:
            log_total, mean, information = _subsets(eta, x, self.cases)
            score = x[self.y].sum(0) - mean.sum(0)
        return 2 * float(log_total.sum() - eta[self.y].sum()), score, information


def _subsets(eta: Array, x: Array, m: int) -> tuple[Array, Array, Array]:
    """Over subsets of m rows: the log of the sum of odds, and the mean and covariance of their x.

    Subsets of k of the first j rows are a mixture of those with and without row j. The covariance
    adds up the variance between the two, weighted by the chance of reaching that mixture.
    """
    count, p = x.shape[1:]
    log_total, mean = np.full((m + 1, count), -inf), np.zeros((m + 1, count, p))
    log_total[0], steps = 0.0, []
    for j, (own, row) in enumerate(zip(eta, x, strict=True)):
        high = min(j + 1, m) + 1
        low = max(m - len(eta) + j + 1, 1)  # fewer could no longer reach m
        included = log_total[low - 1 : high - 1] + own
        log_total[low:high] = np.logaddexp(log_total[low:high], included)
        share = np.exp(included - log_total[low:high])
        difference = mean[low - 1 : high - 1] + row - mean[low:high]
        mean[low:high] += share[..., None] * difference
        steps.append((low, high, share, difference))
    chance, covariance = np.zeros((m + 1, count)), np.zeros((p, p))
    chance[m] = 1.0
    for low, high, share, difference in reversed(steps):
        moved = chance[low:high] * share
        spread = (difference * np.sqrt(moved * (1 - share).clip(0))[..., None]).reshape(-1, p)
        covariance += spread.T @ spread
        chance[low:high] -= moved
        chance[low - 1 : high - 1] += moved
    return log_total[m], mean[m], covariance


class _Objective:
    canonical, linear, reuse_threshold = True, False, 0.0

    def __init__(self, working: WorkingDesign, block: Block, sizes: Array) -> None:
        """The block's rows are in order of stratum, and each stratum has cases and controls."""
        self.working, self.batches = working, list[_Strata]()
        x = working.rows.reduce(lambda rows: rows.matvec(working.coding @ np.eye(working.size)))
        starts = np.cumsum(sizes) - sizes
        cases = np.add.reduceat(block.y, starts).astype(np.intp)
        for key in np.unique(sizes * (sizes.max() + 1) + cases):
            size, m = divmod(int(key), int(sizes.max()) + 1)
            sign, fewer = (1, m) if 2 * m <= size else (-1, size - m)  # by symmetry
            if (work := size * fewer * (working.size + 1)) > _LARGEST:
                raise GLMError(
                    f"A stratum has {m:,} cases in {size:,} rows, too many for the exact "
                    "likelihood. With strata this large, a factor in place of strata() is as good."
                )
            own = starts[(sizes == size) & (cases == m)]
            for some in np.array_split(own, min(len(own) * work // _AT_ONCE + 1, len(own))):
                rows = np.arange(size)[:, None] + some
                y = block.y[rows] == (sign > 0)
                self.batches.append(
                    _Strata(sign * x[rows], sign * block.values["offset"][rows], y, fewer)
                )

    def at(self, coef: Array, information: Information) -> Point:
        deviance, score, gram = map(sum, zip(*(b.sums(coef) for b in self.batches), strict=True))
        dense: Array = gram
        return Point(coef, deviance, score, Gram(dense, dense[:0], np.empty(0)), "expected")

    def factor(self, point: Point) -> Cholesky | None:
        factor = modified_cholesky(point.gram)  # under separation it tends to be singular
        return factor and factor._replace(inflation=1.0)

    def step_norm(self, step: Array, coef: Array) -> float:
        return self.working.step_norm(step, coef, 1.0)


@serial_blas()
@quiet()
def conditional_logit(design: Design, family: Family, control: Control, totals: Totals) -> Solution:
    """For rows with their stratum as the value "group". What is constant within each is aliased."""
    centred, block, sizes = _within_strata(design)
    working, aliased = full_rank(centred)
    if not working.size:
        deviance = _without_columns(centred, block, sizes)
        return Solution(family, totals, np.zeros(design.size), deviance, aliased=aliased)
    objective, history = _Objective(working, block, sizes), History(control.trace)
    point, infinite = objective.at(np.zeros(working.size), "expected"), None
    for iterate in newton(objective, point, control.tolerance):
        point, step, converged = iterate.point, iterate.step, iterate.converged
        history.add(point.deviance)
        # Long steps that gain nothing mean that the supremum is at infinity.
        if iterate.size > 0.01 and iterate.decrement < 1e-11 * (1 + point.deviance):
            moves = working.to_model(step) * centred.max_abs[1:]
            infinite = np.sign(moves) * (abs(moves) > 1e-4 * abs(moves).max())
        if converged or infinite is not None or len(history) == (control.max_iter or MOST_STEPS):
            break
    factor = objective.factor(point)
    return Solution(
        family,
        totals,
        working.to_model(point.coef + step * converged),
        max(point.deviance, 0.0),
        converged or infinite is not None,
        tuple(history),
        aliased,
        covariance=factor and factor.covariance(working),
        infinite=infinite,
    )


def _without_columns(centred: Design, block: Block, sizes: Array) -> float:
    """The deviance of the offset alone."""
    zero = replace(centred, shift=np.zeros(1), coding=np.zeros((centred.size, 1))).working()
    return _Objective(zero, block, sizes).at(np.zeros(1), None).deviance


def _within_strata(design: Design) -> tuple[Design, Block, Array]:
    """The strata that have both outcomes, in order, with each row less its stratum's first."""

    def values(block: Block) -> Array:
        offset = 0 * block.y if block.offset is None else block.offset
        return np.column_stack(
            [to_host(v) for v in (block.y, offset, block.values["group"], block.weights)]
        )

    y, offset, group, weights = design.rows.column(values).T
    if (weights != 1).any() or (y * y != y).any():
        raise GLMError("strata() needs a row for each case and control: a 0 or 1, with no weights.")
    group = group.astype(np.intp)
    sizes, cases = np.bincount(group), np.bincount(group, y)
    informative = (cases > 0) & (cases < sizes)
    if not informative.any():
        raise GLMError("No stratum has both a case and a control. Check the column in strata().")
    order = np.flatnonzero(informative[group])
    order, sizes = order[np.argsort(group[order], kind="stable")], sizes[informative]
    x = design.matrix()[order]
    noise = 1e-13 * abs(x).max(0)
    x -= np.repeat(x[np.cumsum(sizes) - sizes], sizes, axis=0)
    x[:, abs(x).max(0) <= noise] = 0.0
    block = Block(np.vstack([np.ones(len(x)), x.T]), None, {"y": y[order], "offset": offset[order]})
    max_abs, p = abs(block.dense).max(1), design.size
    return Design(OneBlock(block, p + 1), np.zeros(p), np.eye(p), max_abs, False), block, sizes
