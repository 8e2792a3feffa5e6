"""The weighted total of a model's mean over some rows, and its gradient in the coefficients.

A total is one array: along its last axis, the sum itself and then the gradient. So a difference of
totals is an effect, with all that the delta method needs.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.polynomial import chebyshev

from pyglm.arrays import Array, namespace, to_host
from pyglm.design import matrices
from pyglm.design.block import Block
from pyglm.design.design import Design
from pyglm.design.groups import Group
from pyglm.estimation.linear_predictors import LinearPredictors
from pyglm.estimation.solution import Solution
from pyglm.model_frame.coefficients import CoefficientLayout

STEP = 1e-5  # of a central difference, relative to the column's scale
_NODES = (18, 54)  # of the Chebyshev interpolants to try


class Totaller:
    """Computes totals. A subclass defines `total`, and may override the others to be faster."""

    def total(self, design: Design) -> Array:
        """The total over the design's rows, each times `block.wt` (which may be None)."""
        raise NotImplementedError

    def fixed(self, design: Design, columns: Array, settings: Array) -> Array:
        """The totals with some of X's columns fixed, in every row, at each of the `settings`."""
        return np.array([self.total(with_columns_set(design, columns, row)) for row in settings])

    def scaled(self, design: Design, sources: Array, scales: Array) -> Array:
        """The totals with X's `sources` for columns, times each row of `scales` in turn."""
        shift, coding = design.shift[sources], design.coding[:, sources]
        codings = ((shift * row, matrices.scale_columns(coding, row)) for row in scales)
        return np.array([self.total(replace(design, shift=s, coding=c)) for s, c in codings])

    def slopes(self, design: Design, columns: Array) -> Array:
        """The total's derivative in each of these columns of X."""
        max_abs, found = matrices.column_max_abs(design.coding, design.max_abs[1:]), []
        for column in columns:
            step = STEP * (max_abs[column] or 1.0)
            move = step * (np.arange(design.size) == column)
            up, down = (self.total(replace(design, shift=design.shift + m)) for m in (move, -move))
            found.append((up - down) / (2 * step))
        return np.array(found)


def _ones(block: Block) -> Array:
    """New rows have no response to take the length from."""
    return block.dense[0] if block.y is None else namespace(block.y).ones_like(block.y)


def row_weights(block: Block) -> Array:
    """`block.weights`, also for new rows."""
    return _ones(block) if block.wt is None else block.wt


def row_counts(block: Block) -> Array:
    """How many observations each row stands for: its frequency weight, or 1."""
    return block.values.get("freq", _ones(block))


def row_offsets(block: Block) -> Array:
    return block.values["offset"] if "offset" in block.values else 0 * _ones(block)


def with_columns_set(design: Design, columns: Array, setting: Array | float) -> Design:
    """The design in which these columns of X have the same values in every row."""
    shift, free = design.shift.copy(), np.ones(design.size)
    shift[columns], free[columns] = setting, 0.0
    return replace(design, shift=shift, coding=matrices.scale_columns(design.coding, free))


class VectorTotaller(Totaller):
    """For a model with several linear predictors: a total for each of its means."""

    def __init__(self, layout: CoefficientLayout, solution: Solution) -> None:
        self.layout, self.solution = layout, solution

    def total(self, design: Design) -> Array:
        stacked = self.layout.vector(design)
        totals, sums = design.rows.reduce(
            partial(_vector_sums, LinearPredictors(stacked, self.solution))
        )
        return np.column_stack([totals, [stacked.from_raw(raw) for raw in sums]])


def _vector_sums(predictors: LinearPredictors, block: Block) -> tuple[Array, Array]:
    family, eta = predictors.family, predictors.limiting(block)
    mu = family.mean(eta)
    gradients = (block.weigh(family.mean_gradient(eta, mu, which)) for which in range(len(mu)))
    return to_host(block.weigh(mu).sum(1)), np.array(
        [to_host(block.rmatvec(g.T)) for g in gradients]
    )


class MeanTotaller(Totaller):
    """For a model with one linear predictor. Gradients go on to the effects of `absorbed` terms."""

    def __init__(self, solution: Solution, absorbed: Sequence[Group] = ()) -> None:
        self.absorbed, self.effects = absorbed, sum(own.levels * own.width for own in absorbed)
        self.solution, self.valid = solution, solution.totals.typical_eta(solution.family)

    def total(self, design: Design) -> Array:
        return self._shifted(design, np.zeros(1))[0][0]

    def fixed(self, design: Design, columns: Array, settings: Array) -> Array:
        shifts = settings @ self.solution.coef[columns]
        # Settings that separate the same rows differ only by a shift in eta.
        moves = [settings @ d.vector[columns] / d.threshold for d in self.solution.directions]
        keys = np.rint(100 * np.column_stack([0 * shifts, *moves])) + 0.0
        kinds = np.unique(keys, return_inverse=True, axis=0)[1].ravel() if moves else keys[:, 0]
        totals = np.empty((len(settings), 1 + design.size + self.effects))
        for group in np.unique(kinds):
            rows = np.flatnonzero(kinds == group)
            first = with_columns_set(design, columns, settings[rows[0]])
            totals[rows], slopes = self._interpolated(first, shifts[rows] - shifts[rows[0]])
            totals[np.ix_(rows, 1 + columns)] = slopes[:, None] * settings[rows]
        return totals

    def scaled(self, design: Design, sources: Array, scales: Array) -> Array:
        solution = self.solution
        if solution.directions or solution.boundary:
            return super().scaled(design, sources, scales)
        raws = [design.raw(np.bincount(sources, row * solution.coef)) for row in scales]
        totals = self._totals(design, lambda block: map(block.eta, raws))[0]
        effects = totals[:, 1 + design.size :]
        return np.column_stack([totals[:, 0], totals[:, 1 + sources] * scales, effects])

    def slopes(self, design: Design, columns: Array) -> Array:
        eta_of, link, valid = self.solution.eta(design), self.solution.family.link, self.valid

        def sums(block: Block) -> tuple[float, Array]:
            eta = _valid_eta(block, eta_of(block), valid)
            first = _zero_at_limits(eta, link.mu_eta(eta))
            second = _zero_at_limits(eta, first * link.curvature(_zero_at_limits(eta, eta)))
            return block.total(first), self._sums(block, block.weigh(second))

        slope, curvature = design.rows.reduce(sums)
        totals = np.outer(
            self.solution.coef[columns], np.append(slope, _from_raw(design, curvature))
        )
        totals[np.arange(len(columns)), 1 + columns] += slope
        return totals

    def _sums(self, block: Block, v: Array) -> Array:
        effects = (group.sums(v, block.values).ravel() for group in self.absorbed)
        return np.concatenate([to_host(block.rmatvec(v)), *effects])

    def _shifted(self, design: Design, shifts: Array) -> tuple[Array, Array]:
        """The totals with each shift added to eta, and their derivatives in it, from one pass."""
        eta_of = self.solution.eta(design)

        def etas(block: Block) -> Iterator[Array]:
            eta = eta_of(block)
            return (eta + shift for shift in shifts.tolist())

        return self._totals(design, etas)

    def _totals(
        self, design: Design, etas: Callable[[Block], Iterator[Array]]
    ) -> tuple[Array, Array]:
        """The totals at each linear predictor that `etas` yields, and their derivatives in eta."""
        link, valid = self.solution.family.link, self.valid
        separated = bool(self.solution.directions)

        def sums(block: Block) -> Array:
            found = []
            for eta in etas(block):
                mu, slope = link.mean(_valid_eta(block, eta, valid))
                slope = block.weigh(_zero_at_limits(eta, slope) if separated else slope)
                found.append(np.append(block.total(mu), self._sums(block, slope)))
            return np.array(found)

        found = design.rows.reduce(sums)
        return np.column_stack([found[:, 0], _from_raw(design, found[:, 1:].T).T]), found[:, 1]

    def _interpolated(self, design: Design, shifts: Array) -> tuple[Array, Array]:
        """`_shifted` by Chebyshev interpolation in the shift, where that is exact to rounding."""
        middle, half = (shifts.max() + shifts.min()) / 2, np.ptp(shifts) / 2
        if self.solution.family.link.exponent == 0:  # under the log link a shift is a factor
            (total,), (slope,) = self._shifted(design, middle[None])
            return np.outer(np.exp(shifts - middle), total), np.exp(shifts - middle) * slope
        for count in (count for count in _NODES if count < len(shifts) and half > 0):
            nodes = chebyshev.chebpts1(count)
            totals, slopes = self._shifted(design, middle + half * nodes)
            values = np.column_stack([slopes, totals])
            series = np.linalg.solve(chebyshev.chebvander(nodes, count - 1), values)
            if (abs(series[-2:, :2]) < 1e-12 * abs(values[:, :2]).min(0)).all():
                values = chebyshev.chebvander((shifts - middle) / half, count - 1) @ series
                return values[:, 1:], values[:, 0]
        return self._shifted(design, shifts)


def _from_raw(design: Design, sums: Array) -> Array:
    raw, effects = np.split(sums, [len(design.max_abs)])
    return np.concatenate([design.from_raw(raw), effects])


def _zero_at_limits(eta: Array, values: Array) -> Array:
    """Zero in the separated rows, whose means no longer move."""
    xp = namespace(eta)
    return xp.where(xp.isinf(eta), 0.0, values)


def _valid_eta(block: Block, eta: Array, valid: float) -> Array:
    """eta with a valid value in the rows of weight zero, whose own may have no mean."""
    return eta if block.zero_weight is None else namespace(eta).where(block.zero_weight, valid, eta)
