"""Proof that the maximum is at infinity.

The likelihood rises for ever along a direction d if Xd moves some rows towards the edge of the
range on which their response sits, and moves no other row at all. Newton's steps themselves tend
to such a direction. We clean one up and check it on every row, so that a large finite estimate is
never mistaken for separation and no linear programme has to hold all the rows.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from math import inf
from typing import NamedTuple

import numpy as np

from pyglm.arrays import Array, namespace
from pyglm.design.block import Block
from pyglm.design.design import Design
from pyglm.design.rows import greatest
from pyglm.design.working import WorkingDesign
from pyglm.estimation.likelihood import Likelihood
from pyglm.estimation.rank import column_sizes, independent, null_part
from pyglm.families import Family
from pyglm.optim.cholesky import cholesky

_STILL = 1e-9  # a row that moves by less than this share of the furthest does not move
_FADED = 1e-9  # of the typical mean's distance from a limit: too near it to bear on other rows


class Direction(NamedTuple):
    """Rows with |X vector| > threshold have an infinite linear predictor, of that sign."""

    vector: Array
    threshold: float


class Misfit(NamedTuple):
    """What separated rows still add, when their responses lie beyond the limits of their means."""

    deviance: float = 0.0
    pearson: float = 0.0


class _Pull(NamedTuple):
    """How far a direction moves each row the way that its response wants."""

    raw: Array
    reachable: tuple[float, float]
    limits: tuple[int, int]
    faded: Callable[[Block], Array] | None = None  # the way that a row has already run off, or 0

    def __call__(self, block: Block) -> Array:
        xp, move = namespace(block.y), block.matvec(self.raw)
        pull = -abs(move)
        at_edges = (block.y <= self.reachable[0], block.y >= self.reachable[1])
        for at_edge, way in zip(at_edges, self.limits, strict=True):
            if way:
                pull = xp.where(at_edge, way * move, pull)
        if self.faded is not None:
            ways = self.faded(block)
            pull = xp.where(ways != 0, ways * move, pull)
        return pull if block.zero_weight is None else xp.where(block.zero_weight, 0.0, pull)

    def extremes(self, block: Block) -> Array:
        pull = self(block)
        return np.array([float(pull.max()), max(-float(pull.min()), 0.0)])

    def leave_out(self, threshold: float, block: Block) -> Block:
        return block.with_values(wt=block.weights * (self(block) <= threshold))


def separate(
    likelihood: Likelihood, coef: Array, guess: Array
) -> tuple[WorkingDesign, Direction, Misfit] | None:
    """A basis for the rows that are not separated, if `guess` is near a separating direction."""
    family, eta = likelihood.family, likelihood.eta(coef)
    working = likelihood.for_separation(coef)
    local = replace(working, changes=())
    faded = partial(_faded, family, eta, likelihood.typical_eta) if family.overshoots else None
    pull = _Pull(working.coding @ guess, family.reachable(), family.limits(), faded)
    gain, harm = working.rows.reduce(pull.extremes, greatest)
    for _ in range(4):
        threshold = 4 * harm + _STILL * gain
        if not gain > 2 * threshold:
            return None
        rest = independent(local.with_rows(working.rows.view(partial(pull.leave_out, threshold))))
        if rest.size == working.size:
            return None
        guess = null_part(rest, guess)
        rough, pull = pull, pull._replace(raw=working.coding @ guess)
        gain, harm = working.rows.reduce(pull.extremes, greatest)
        if gain > 0 and harm <= 0.1 * _STILL * gain:
            differences = partial(_differences, rough, threshold, pull, _STILL * gain)
            if not working.rows.reduce(differences):
                sums = partial(_at_limits, family, eta, pull, _STILL * gain)
                slope, *misfit = working.rows.reduce(sums) if faded else (0.0,)
                if slope < 0:
                    return None
                rest = replace(rest, changes=working.changes + rest.changes)
                return rest, Direction(working.to_model(guess) / gain, _STILL), Misfit(*misfit)
    return None


def beyond_perfect_fits(likelihood: Likelihood, coef: Array) -> Array | None:
    """A guess at the direction: least squares that moves on the rows whose score has vanished."""
    working, family, eta_of = likelihood.working, likelihood.family, likelihood.eta(coef)
    if not any(limits := family.limits()) or likelihood.model_family is not family:
        return None

    def sums(block: Block) -> tuple[tuple[Array, Array], Array]:
        xp, used = namespace(block.y), block.weights > 0
        vanished = used & (abs(family.working(block.y, eta_of(block), None).score) < 1e-10)
        ways = xp.zeros_like(block.y)
        for edge, way in zip(family.reachable(), limits, strict=True):
            ways[vanished & (block.y == edge)] = way
        return block.gram(xp.where(ways != 0, 1.0, 1e7 + 0 * ways) * used), block.rmatvec(ways)

    gram, pull = working.rows.reduce(sums)
    factor = cholesky(working.gram(gram)) if pull.any() else None
    return factor and factor.solve(working.from_raw(pull))


def _faded(family: Family, eta_of: Callable[[Block], Array], typical: float, block: Block) -> Array:
    """Which way each row has run off towards a limit that responses can lie beyond.

    Such rows need not all want the limit, as in a group of mixed signs under a log link.
    """
    mu, usual = family.linkinv(eta_of(block)), float(family.linkinv(np.array([typical]))[0])
    ways = namespace(mu).zeros_like(mu)
    for way, edge, end in zip(family.limits(), family.reachable(), family.mu_range, strict=True):
        if way and edge != end:
            ways[abs(mu - edge) < _FADED * abs(usual - edge)] = way
    return ways


def _at_limits(
    family: Family, eta_of: Callable[[Block], Array], pull: _Pull, past: float, block: Block
) -> tuple[float, float, float]:
    """The likelihood's slope as the rows that move near their limits, and their misfit there."""
    xp, moves = namespace(block.y), pull(block) > past
    y, wt, move = block.y[moves], block.weights[moves], block.matvec(pull.raw)[moves]
    mu = family.linkinv(move * inf)
    ratio = xp.where(y == mu, 0.0, wt * (y - mu) / family.variance(mu))
    slopes = ratio * family.mu_eta(eta_of(block)[moves]) * move
    deviance = xp.where(y == mu, 0.0, family.dev_resids(y, mu, wt))
    slope = slopes.sum() + 1e-13 * abs(slopes).sum()
    return float(slope), float(deviance.sum()), float(ratio @ (y - mu))


def _differences(first: _Pull, past: float, second: _Pull, beyond: float, block: Block) -> int:
    """How many rows one direction separates and the other does not."""
    return int(((first(block) > past) != (second(block) > beyond)).sum())


def free_mixture(design: Design, ranked: WorkingDesign, rest: WorkingDesign) -> Array:
    """A random mixture of the directions that move only the separated rows."""
    generic = np.random.default_rng(0).uniform(1, 2, design.size) / column_sizes(design)
    return cleaned(design, null_part(rest, ranked.to_model(ranked.to_working(generic))))


def cleaned(design: Design, vector: Array) -> Array:
    """With zeros for the entries that are only rounding."""
    return np.where(_matters(design, vector, column_sizes(design)), vector, 0.0)


def infinite_signs(design: Design, free: Array, found: Sequence[Direction]) -> Array:
    """+1 or -1 for each coefficient that the unseparated rows leave free to run off, else 0."""
    sizes = column_sizes(design)
    signs = np.zeros(design.size)
    for vector in (*(direction.vector for direction in found), free):
        signs = np.where((signs == 0) & _matters(design, vector, sizes), np.sign(vector), signs)
    return np.where(free != 0, signs, 0.0)


def _matters(design: Design, vector: Array, sizes: Array) -> Array:
    """Which entries are more than rounding."""
    scaled = abs(vector) * sizes
    varies = scaled[design.intercept :]
    matters = scaled > 1e-8 * (varies.max() if varies.any() else 0.0)
    if design.intercept:  # it also holds the rounding of every slope, times that column's centre
        kept = np.where(matters, vector, 0.0)
        own = design.shift @ vector - design.shift[1:] @ kept[1:]
        matters[0] = abs(own) > 1e-8 * varies.max(initial=0.0)
    return matters


def to_limits(design: Design, directions: tuple[Direction, ...]) -> "partial[Array]":
    """The function that makes a block's linear predictor infinite in its separated rows."""
    cuts = [
        (design.raw(d.vector), d.threshold + 1e-14 * abs(design.shift) @ abs(d.vector))
        for d in directions
    ]
    return partial(_to_limits, cuts)


def _to_limits(cuts: list[tuple[Array, float]], block: Block, eta: Array) -> Array:
    limit = eta
    for raw, threshold in reversed(cuts):  # a direction found earlier outruns the later ones
        move = block.matvec(raw)
        limit = namespace(eta).where(abs(move) > threshold, move * inf, limit)
    return namespace(eta).where(eta == -inf, eta, limit)  # no exposure, whatever the rate
