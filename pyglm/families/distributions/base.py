"""The distribution of each row's response under a fit: its tail areas, and draws from it."""

from typing import NamedTuple

import numpy as np

from pyglm.arrays import Array
from pyglm.families import Family

Random = np.random.Generator


class TailAreas(NamedTuple):
    """P(Y < y) and P(Y > y), each accurate where it is small, and P(Y = y)."""

    below: Array
    above: Array
    at: Array = 0.0


class Distribution:
    """A family's distribution at each row's mean and prior weight."""

    def __init__(self, family: Family, mu: Array, wt: Array, dispersion: float) -> None:
        self.family, self.mu, self.wt, self.phi = family, mu, wt, dispersion / wt

    def tails(self, y: Array) -> TailAreas:
        raise NotImplementedError

    def draw(self, random: Random, n: int) -> Array:
        """A row for each of `n` draws."""
        raise NotImplementedError


def normal_score(tails: TailAreas, share: Array) -> Array:
    """The normal quantile of P(Y < y) + share P(Y = y), from whichever tail is smaller."""
    from scipy.special import ndtri

    lower, upper = tails.below + share * tails.at, tails.above + (1 - share) * tails.at
    return np.where(lower < upper, 1, -1) * ndtri(np.maximum(np.minimum(lower, upper), 0.0))
