"""Penalised fits from sums over the rows, wherever those live.

A path forms X'WX at a dozen or so anchors along its way. Every lambda then starts from an
interpolation between two anchors, and steps with a blend of their X'WX. That needs only the
score, so one pass over the rows serves all the lambdas, and about three passes finish them.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from math import inf, isnan, nan

import numpy as np

from pyglm.arrays import Array, beside, namespace, to_host
from pyglm.control import Control
from pyglm.design import matrices
from pyglm.design.basis import Basis, Gram
from pyglm.design.block import Block
from pyglm.families import Family
from pyglm.penalised.proximal import Descent, Expansion, Proximal, optimum
from pyglm.penalised.quadratic import GramQuadratic, minimise
from pyglm.penalised.theta_path import Known, continued
from pyglm.solvers.gradient import gradient_ascent
from pyglm.solvers.likelihood import Likelihood
from pyglm.solvers.solution import Solution

_ANCHOR_TOLERANCE = 0.01  # an anchor need only be near the path
_ANCHOR_CHANGE = 0.15  # in X'WX from one anchor to the next
_ANCHOR_VALUES = 2**27
_LAMBDAS_AT_ONCE = 16
_CACHED_VALUES = 12_000


def moments(basis: Basis) -> tuple[Array, Array, Gram]:
    """Each column's weighted sum and sum of squares about some centre; and X'WX."""
    sums = basis.rows.reduce(lambda block: block.gram(block.weights))
    centred = replace(basis, coding=matrices.stack(np.zeros((1, basis.size)), basis.coding[1:]))
    return centred.from_raw(sums[0][:, 0]), centred.gram(sums).squares(), basis.gram(sums)


class Tall:
    """Solves for a `proximal` whose strengths are those of lambda = 1, from the point `start`."""

    def __init__(self, proximal: Proximal, start: Array, asked: Family, control: Control) -> None:
        self.proximal, self.asked, self.control = proximal, asked, control
        point, quadratic = proximal.expand(start, proximal.latest.get(proximal.family))
        self.start = Expansion(start, point.deviance, point.score, quadratic)
        proximal.latest[proximal.family] = quadratic

    @property
    def score(self) -> Array:
        return self.start.score

    def solve(self, lam: float, guess: Array | None = None) -> Solution:
        proximal = self.proximal.times(lam)
        points = [proximal.point(self.start)]
        if guess is not None:
            points.append(proximal.at(proximal.basis.down(guess), "observed"))
        best = min(points, key=lambda point: point.deviance)
        return optimum(Descent(proximal, best, self.control), proximal.strengths, self.asked)

    def solve_by_gradient(self, method: str, lam: float, guess: Array | None) -> Solution:
        """For ridge alone, which is smooth."""
        whole, strengths = self.proximal, self.proximal.strengths.times(lam)
        smooth = replace(Likelihood.of(whole.basis, whole.family, whole.totals), ridge=strengths.l2)
        guesses = [self.start.coef] + ([] if guess is None else [whole.basis.down(guess)])
        best = min((smooth.at(coef, None) for coef in guesses), key=lambda point: point.deviance)
        return optimum(gradient_ascent(method, smooth, best, self.control), strengths, self.asked)

    def path(self, lambdas: Array, tolerance: float) -> Iterator[Solution]:
        done, guess = 0, None
        if self.asked == self.proximal.family:  # so there is no theta to estimate
            indices, anchors = self._anchors(lambdas)
            if indices[-1] > 0:
                done = indices[-1] + 1
                stretch = _Stretch(self.proximal, lambdas[:done], indices, anchors)
                for lam, solution in zip(lambdas, stretch.solve(tolerance), strict=False):
                    solution = solution or self.solve(lam, guess)
                    guess = solution.coef
                    yield solution
        known: list[Known] = []
        for lam in lambdas[done:]:
            solution = None
            if len(known) == 2 and self.asked != self.proximal.family:
                solution = continued(self.proximal, known[0], known[1], lam, tolerance)
            solution = solution or self.solve(lam, guess)
            self.proximal, guess = replace(self.proximal, family=solution.family), solution.coef
            known = [*known[-1:], (lam, solution)]
            yield solution

    def _anchors(self, lambdas: Array) -> tuple[list[int], list[Expansion]]:
        """Expansions near the path, closer together where X'WX changes faster.

        They end early at the edge of the means' range, at a perfect fit, or when they fill memory.
        """
        indices: list[int] = []
        anchors, stride, index = [self.start], 4.0, 0
        while True:
            proximal = replace(self.proximal.times(lambdas[index]), reuse=False)
            descent = Descent(proximal, proximal.point(anchors[-1]), self.control)
            descent.run(tolerance=_ANCHOR_TOLERANCE)
            if descent.boundary or not descent.converged:
                return indices or [0], anchors[1:]
            anchors.append(descent.point.gram.expansion)
            indices.append(index)
            perfect = anchors[-1].deviance < 1e-3 * self.start.deviance
            full = len(anchors) * self.start.quadratic.upper.size > _ANCHOR_VALUES
            if index == len(lambdas) - 1 or perfect or full:
                return indices, anchors[1:]
            if index:
                stride *= min(_ANCHOR_CHANGE / (_change(*anchors[-2:]) + 1e-9), 2.0)
            stride = max(stride, 2.0)
            index = min(index + round(stride), len(lambdas) - 1)


def _change(a: Expansion, b: Expansion) -> float:
    """About by what share X'WX differs: on its diagonal, or along the way between."""
    way = b.coef - a.coef
    first, second = (np.append(e.quadratic.squares(), way @ e.quadratic.dot(way)) for e in (a, b))
    return float((abs(second - first) / (first + second + 1e-300)).max() * 2)


class _Stretch:
    """Many lambdas, solved side by side: a row of each array for each."""

    def __init__(
        self, proximal: Proximal, lambdas: Array, indices: list[int], anchors: list[Expansion]
    ) -> None:
        self.proximal, self.anchors = proximal, anchors
        self.strengths = proximal.strengths.times(lambdas)
        self.places = np.interp(-lambdas, -lambdas[indices], np.arange(len(indices)))
        self.uppers = np.array([anchor.quadratic.upper for anchor in anchors])
        self.diagonals = np.array([anchor.quadratic.diagonal for anchor in anchors])

    def solve(self, tolerance: float) -> list[Solution | None]:
        """None for a lambda whose steps do not shrink fast: it needs an X'WX of its own."""
        left = np.arange(len(self.places))
        optima, minima = np.zeros(self.strengths.l1.shape), np.full(len(left), nan)
        coefs, previous = self._stepped(left, *self._interpolated())[0], None
        reach = self.proximal.basis.column_reach() / self.proximal.unit
        while len(left):
            deviances, scores = self._sums(coefs)
            valid = np.isfinite(deviances + scores.sum(1))
            scores[~valid] = 0.0
            new, gradients = self._stepped(left, coefs, scores)
            deviances -= ((new - coefs) * (scores + gradients)).sum(1)
            sizes = (abs(new - coefs) * reach).max(1)
            rates = np.full(len(left), 0.2) if previous is None else sizes / previous
            done = valid & (sizes * np.clip(2 * rates, 0.05, 1.0) <= tolerance)
            optima[left[done]], minima[left[done]] = new[done], deviances[done]
            going = valid & ~done & (rates < 0.5)
            left, coefs, previous = left[going], new[going], sizes[going]
        return self._solutions(optima, minima)

    def _interpolated(self) -> tuple[Array, Array]:
        """Points on the lines between the anchors, and the score there by Hermite's cubic."""
        coefs = np.array([anchor.coef for anchor in self.anchors])
        scores = np.array([anchor.score for anchor in self.anchors])
        ways = np.diff(coefs, axis=0)
        leaving, arriving = (
            np.array([a.quadratic.dot(way) for a, way in zip(ends, ways, strict=True)])
            for ends in (self.anchors[:-1], self.anchors[1:])
        )
        a = np.minimum(self.places.astype(int), len(ways) - 1)
        t = (self.places - a)[:, None]
        level = scores[a] + t * t * (3 - 2 * t) * (scores[a + 1] - scores[a])
        return coefs[a] + t * ways[a], level + t * (1 - t) * (
            t * arriving[a] - (1 - t) * leaving[a]
        )

    def _stepped(self, which: Array, coefs: Array, scores: Array) -> tuple[Array, Array]:
        from pyglm.penalised import kernels

        coefs, scores, places = coefs.copy(), scores.copy(), self.places[which]
        (l1, l2), converged = self.strengths.take(which), np.empty(len(which), bool)
        blends = self.uppers, self.diagonals, places, self.proximal.intercept
        sweeps = self.anchors[0].quadratic.sweeps
        kernels.sweep_blends(*blends, coefs, scores, l1, l2, sweeps, converged)
        for i in np.flatnonzero(~converged):
            minimise(self._blend(places[i]), coefs[i], scores[i], l1[i], l2[i])
        return coefs, scores

    def _blend(self, place: float) -> GramQuadratic:
        a = min(int(place), len(self.uppers) - 2)
        upper, diagonal = (
            x[a] + (place - a) * (x[a + 1] - x[a]) for x in (self.uppers, self.diagonals)
        )
        q = len(upper)
        return GramQuadratic(Gram(upper[:, :q], upper[:, q:].T, diagonal), self.proximal.intercept)

    def _sums(self, coefs: Array) -> tuple[Array, Array]:
        proximal = self.proximal
        raws = np.ascontiguousarray((proximal.basis.coding @ coefs.T).T)
        sums = partial(_many_sums, proximal.family, raws, proximal.typical_eta)
        deviances, scores = proximal.basis.rows.reduce(sums)
        return deviances, np.ascontiguousarray(proximal.basis.from_raw(scores.T).T)

    def _solutions(self, optima: Array, deviances: Array) -> list[Solution | None]:
        family, totals = self.proximal.family, self.proximal.totals
        coefs = np.ascontiguousarray(self.proximal.basis.up(optima.T).T)
        aliased = np.zeros(coefs.shape[1], bool)
        return [
            None if isnan(d) else Solution(family, totals, coef, aliased, None, d, nan, True, ())
            for coef, d in zip(coefs, deviances.clip(0).tolist(), strict=True)
        ]


def _many_sums(family: Family, raws: Array, typical: float, block: Block) -> tuple[Array, Array]:
    """The deviance and the raw score for each row of coefficients."""
    xp, m = namespace(block.y), len(block.y)
    run = max(_CACHED_VALUES // max(m, 1), 1)  # lambdas whose rows are worked on as one vector
    y = xp.tile(block.y, (min(run, len(raws)),))
    deviances, scores = np.empty(len(raws)), np.empty(raws.shape)
    at_once = max(run, _LAMBDAS_AT_ONCE if block.rest is None else 1)
    for first in range(0, len(raws), at_once):
        group = slice(first, first + at_once)
        etas = _etas(block, raws[group], typical)
        for start in range(0, len(etas), run):
            eta = etas[start : start + run]
            flat = xp.reshape(eta, (-1,))
            deviance, score, _ = family.working(y[: len(flat)], flat, None)
            totals = to_host(block.weigh(xp.reshape(deviance, eta.shape)).sum(1))
            if not family.admits(flat):
                totals[[not family.admits(row) for row in eta]] = inf
            deviances[group][start : start + run] = totals
            eta[...] = block.weigh(xp.reshape(score, eta.shape))
        scores[group] = to_host(block.rmatvec(etas[0] if len(etas) == 1 else etas.T)).T
    return deviances, scores


def _etas(block: Block, raws: Array, typical: float) -> Array:
    """The linear predictors, one to a row; harmless where there is no weight."""
    if len(raws) == 1:
        etas = block.matvec(raws[0])[None]
    elif block.rest is None:
        etas = beside(raws, block.dense) @ block.dense
    else:
        etas = block.matvec(np.ascontiguousarray(raws.T)).T
    if block.offset is not None:
        etas += block.offset
    if block.idle is not None:
        etas[:, block.idle] = typical
    return etas
