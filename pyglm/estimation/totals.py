"""Summaries of the response, weights and offset, which set the scale of the linear predictor."""

from math import inf, isfinite
from typing import NamedTuple

import numpy as np

from pyglm.arrays import Array, namespace
from pyglm.design.block import Block
from pyglm.design.rows import Rows
from pyglm.errors import GLMError
from pyglm.families import Family


class Totals(NamedTuple):
    nobs: float  # rows of positive weight, each as often as its frequency says
    weight: float
    mean: float
    magnitude: float  # the mean of |y|
    offset: float  # its mean
    weighted: bool
    has_offset: bool
    binary: bool = False  # whether the responses are known to be 0s and 1s, with some of each
    rows: int = 0  # of any weight
    fractions: bool = False  # whether some response is not a whole number
    square: float = inf  # the mean of y^2

    @classmethod
    def of(cls, rows: Rows) -> "Totals":
        nobs, weight, *sums, weighted, has_offset, others, fractions = rows.reduce(_sums)
        y, size, square, offset = (total / (weight or 1.0) for total in sums)
        binary = not others and 0 < y < 1
        flags = weighted > 0, has_offset > 0, binary
        return cls(nobs, weight, y, size, offset, *flags, rows.n, fractions > 0, square)

    @classmethod
    def to_fit(cls, rows: Rows) -> "Totals":
        """The totals of a user's rows, which are refused if none has any weight."""
        totals = cls.of(rows)
        if totals.nobs == 0:
            raise GLMError("No rows are left: every weight is zero.")
        return totals

    @property
    def mean_weight(self) -> float:
        return self.weight / self.rows if self.rows else 1.0

    def typical_eta(self, family: Family) -> float:
        """The linear predictor of a constant mean that is certainly valid."""
        low, high = family.reachable()
        for mu in (self.mean, self.magnitude, low + 0.1, 1.0):
            if low < mu < high and isfinite(eta := float(family.linkfun(np.array([mu]))[0])):
                return eta
        return 0.0

    def unit(self, family: Family) -> float:
        """A change in eta that changes the mean by about as much as its own size."""
        link = family.link
        if link.exponent == 0 or link.mu_range == (0, 1):
            return 1.0
        eta = np.array([self._replace(mean=self.magnitude).typical_eta(family)])
        unit = float(abs(link.linkinv(eta) / link.mu_eta(eta))[0])
        return unit if unit > 0 and isfinite(unit) else 1.0


def _sums(block: Block) -> tuple[float, ...]:
    counts: Array | None = block.values.get("freq")
    if counts is not None:
        nobs = float(
            counts.sum() if block.zero_weight is None else counts[~block.zero_weight].sum()
        )
    else:
        nobs = len(block.y) - (0 if block.zero_weight is None else int(block.zero_weight.sum()))
    weight = len(block.y) if block.wt is None else float(block.wt.sum())
    offset = 0.0 if block.offset is None else block.total(block.offset)
    present = (int(block.wt is not None), int(block.offset is not None))
    y, squares = block.y, block.y * block.y
    others = int(namespace(y).count_nonzero(squares != y))
    fractions = others and any((namespace(y).round(part) != part).any() for part in (y[:64], y))
    moments = block.total(y), block.total(abs(y)), block.total(squares)
    return nobs, weight, *moments, offset, *present, others, fractions
