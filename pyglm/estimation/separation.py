"""Separation: a certificate that the maximum likelihood estimate is infinite.

The likelihood increases without a maximum along a direction d if Xd moves some rows towards the end
of the range at which their response lies, and is zero in all other rows (Silvapulle 1981; Correia,
Guimaraes and Zylkin 2021). Newton steps tend to such a direction. A step is projected onto the null
space of the other rows and checked on every row, so a large finite estimate is never mistaken for
separation, and no linear programme has to hold all the rows.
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
from pyglm.design.groups import Shares, total_share
from pyglm.design.rows import greatest
from pyglm.design.vector import AnyDesign
from pyglm.design.working import WorkingDesign
from pyglm.estimation.likelihood import Likelihood
from pyglm.estimation.rank import column_sizes, independent, null_part
from pyglm.families import Family
from pyglm.optim.cholesky import cholesky

_NEGLIGIBLE = 1e-9  # a change in eta below this fraction of the largest counts as zero
_AT_LIMIT = 1e-9  # of the typical mean's distance from a limit: a mean this close has reached it


class Direction(NamedTuple):
    """Rows with |X vector| > threshold have an infinite linear predictor, of that sign."""

    vector: Array
    threshold: float
    effects: Shares = ()  # its part in the levels of absorbed terms


class SeparatedSums(NamedTuple):
    """The sums over separated rows: not zero if their responses lie beyond the limiting means."""

    deviance: float = 0.0
    pearson: float = 0.0


class _Margins(NamedTuple):
    """Each row's margin along a direction: |Xd| if that moves it towards its limit, else -|Xd|."""

    raw: Array
    reachable: tuple[float, float]
    limits: tuple[int, int]
    diverged_signs: Callable[[Block], Array] | None = None  # 0 where eta has not diverged

    def __call__(self, block: Block) -> Array:
        xp, move = namespace(block.y), block.matvec(self.raw)
        margins = -abs(move)
        at_edges = (block.y <= self.reachable[0], block.y >= self.reachable[1])
        for at_edge, sign in zip(at_edges, self.limits, strict=True):
            if sign:
                margins = xp.where(at_edge, sign * move, margins)
        if self.diverged_signs is not None:
            signs = self.diverged_signs(block)
            margins = xp.where(signs != 0, signs * move, margins)
        return margins if block.zero_weight is None else xp.where(block.zero_weight, 0.0, margins)

    def extremes(self, block: Block) -> Array:
        margins = self(block)
        return np.array([float(margins.max()), max(-float(margins.min()), 0.0)])

    def leave_out(self, threshold: float, block: Block) -> Block:
        return block.with_values(wt=block.weights * (self(block) <= threshold))


def separate(
    likelihood: Likelihood, coef: Array, guess: Array
) -> tuple[WorkingDesign, Direction, SeparatedSums] | None:
    """Test whether `guess` is near a direction of separation.

    If so, returns a working design for the other rows, the direction, and the separated rows' sums.
    """
    family, eta = likelihood.family, likelihood.eta(coef)
    working = likelihood.for_separation(coef)
    local = replace(working, changes=())
    diverged_signs = (
        partial(_diverged_signs, family, eta, likelihood.typical_eta) if family.overshoots else None
    )
    margins = _Margins(working.coding @ guess, family.reachable(), family.limits(), diverged_signs)
    gain, violation = working.rows.reduce(margins.extremes, greatest)
    for _ in range(4):
        threshold = 4 * violation + _NEGLIGIBLE * gain
        if not gain > 2 * threshold:
            return None
        rest = independent(
            local.with_rows(working.rows.view(partial(margins.leave_out, threshold)))
        )
        if rest.size - rest.redundant == working.size - working.redundant:
            return None
        guess = null_part(rest, guess)
        rough, margins = margins, margins._replace(raw=working.coding @ guess)
        gain, violation = working.rows.reduce(margins.extremes, greatest)
        if gain > 0 and violation <= 0.1 * _NEGLIGIBLE * gain:
            differences = partial(_differences, rough, threshold, margins, _NEGLIGIBLE * gain)
            if not working.rows.reduce(differences):
                sums = partial(_at_limits, family, eta, margins, _NEGLIGIBLE * gain)
                slope, *residual_sums = working.rows.reduce(sums) if diverged_signs else (0.0,)
                if slope < 0:
                    return None
                rest = replace(rest, changes=working.changes + rest.changes)
                return (
                    rest,
                    Direction(working.to_model(guess) / gain, _NEGLIGIBLE),
                    SeparatedSums(*residual_sums),
                )
    return None


def candidate_direction(likelihood: Likelihood, coef: Array) -> Array | None:
    """A direction, by least squares, that moves only the rows whose score has vanished."""
    working, family, eta_of = likelihood.working, likelihood.family, likelihood.eta(coef)
    if not any(limits := family.limits()) or likelihood.model_family is not family:
        return None

    def sums(block: Block) -> tuple[tuple[Array, Array], Array]:
        xp, used = namespace(block.y), block.weights > 0
        vanished = used & (abs(family.working(block.y, eta_of(block), None).score) < 1e-10)
        signs = xp.zeros_like(block.y)
        for edge, sign in zip(family.reachable(), limits, strict=True):
            signs[vanished & (block.y == edge)] = sign
        return block.gram(xp.where(signs != 0, 1.0, 1e7 + 0 * signs) * used), block.rmatvec(signs)

    gram, target = working.rows.reduce(sums)
    factor = cholesky(working.gram(gram)) if target.any() else None
    return factor and factor.solve(working.from_raw(target))


def _diverged_signs(
    family: Family, eta_of: Callable[[Block], Array], typical: float, block: Block
) -> Array:
    """The sign of each eta that has diverged towards a limit that responses can lie beyond.

    Not all such rows need fit best at the limit, as in a group of mixed signs under a log link.
    """
    mu, usual = family.linkinv(eta_of(block)), float(family.linkinv(np.array([typical]))[0])
    signs = namespace(mu).zeros_like(mu)
    for sign, edge, end in zip(family.limits(), family.reachable(), family.mu_range, strict=True):
        if sign and edge != end:
            signs[abs(mu - edge) < _AT_LIMIT * abs(usual - edge)] = sign
    return signs


def _at_limits(
    family: Family, eta_of: Callable[[Block], Array], margins: _Margins, past: float, block: Block
) -> tuple[float, float, float]:
    """The directional score of the rows that diverge, and their deviance and Pearson sums there."""
    xp, moves = namespace(block.y), margins(block) > past
    y, wt, move = block.y[moves], block.weights[moves], block.matvec(margins.raw)[moves]
    mu = family.linkinv(move * inf)
    ratio = xp.where(y == mu, 0.0, wt * (y - mu) / family.variance(mu))
    slopes = ratio * family.mu_eta(eta_of(block)[moves]) * move
    deviance = xp.where(y == mu, 0.0, family.dev_resids(y, mu, wt))
    slope = slopes.sum() + 1e-13 * abs(slopes).sum()
    return float(slope), float(deviance.sum()), float(ratio @ (y - mu))


def _differences(
    first: _Margins, past: float, second: _Margins, beyond: float, block: Block
) -> int:
    """How many rows one direction separates and the other does not."""
    return int(((first(block) > past) != (second(block) > beyond)).sum())


def free_mixture(design: Design, ranked: WorkingDesign, rest: WorkingDesign) -> Array:
    """A random mixture of the directions that move only the separated rows."""
    generic = np.random.default_rng(0).uniform(1, 2, design.size) / column_sizes(design)
    return cleaned(design, null_part(rest, ranked.to_model(ranked.to_working(generic))))


def cleaned(design: Design, vector: Array) -> Array:
    """The vector with zeros for the entries that are only rounding error."""
    return np.where(_matters(design, vector, column_sizes(design)), vector, 0.0)


def infinite_signs(design: Design, free: Array, found: Sequence[Direction]) -> Array:
    """The sign of each coefficient that the unseparated rows leave undetermined, else 0."""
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


def raw_directions(design: AnyDesign, directions: Sequence[Direction]) -> list[tuple[Array, float]]:
    """The directions in the raw columns, with thresholds widened for rounding."""
    return [
        (design.raw(vector), threshold + 1e-14 * abs(design.shift) @ abs(vector))
        for vector, threshold, _ in directions
    ]


def diverged(eta: Array, moves: Sequence[tuple[Array, float]]) -> Array:
    """eta, made infinite where |Xd| > threshold for any of these pairs (Xd, threshold)."""
    for move, threshold in reversed(moves):  # a direction found earlier dominates later ones
        eta = namespace(eta).where(abs(move) > threshold, move * inf, eta)
    return eta


def to_limits(design: Design, directions: tuple[Direction, ...]) -> "partial[Array]":
    """The function that makes a block's linear predictor infinite in its separated rows."""
    return partial(_to_limits, raw_directions(design, directions), [d.effects for d in directions])


def _to_limits(
    directions: list[tuple[Array, float]], effects: list[Shares], block: Block, eta: Array
) -> Array:
    moves = [
        (block.matvec(raw) + total_share(own, block.values), threshold)
        for (raw, threshold), own in zip(directions, effects, strict=True)
    ]
    limit = diverged(eta, moves)
    return namespace(eta).where(eta == -inf, eta, limit)  # no exposure, whatever the rate
