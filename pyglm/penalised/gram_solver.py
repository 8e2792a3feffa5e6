"""Penalised fits from sums over the rows, wherever those live.

A path forms X'WX at a dozen or so anchors along its way, and solves the lambdas between them as
one `PathBatch`.
"""

from collections.abc import Iterator
from dataclasses import replace
from math import inf, isnan

import numpy as np

from pyglm.arrays import Array, largest
from pyglm.control import Control
from pyglm.estimation.gradient import gradient_iteration
from pyglm.estimation.likelihood import Likelihood
from pyglm.estimation.solution import Solution
from pyglm.families import Family
from pyglm.optim.active_set import ActiveFactor, minimise
from pyglm.penalised.path_batch import PathBatch
from pyglm.penalised.proximal import Expansion, PenalisedIteration, Proximal, optimum
from pyglm.penalised.theta_path import Known, continued

_ANCHOR_TOLERANCE = 0.01  # an anchor need only be near the path
_ANCHOR_CHANGE = 0.15  # in X'WX from one anchor to the next
_ANCHOR_VALUES = 2**27


class GramSolver:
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
            points.append(proximal.at(proximal.working.to_working(guess), "observed"))
        best = min(points, key=lambda point: point.deviance)
        return optimum(
            PenalisedIteration(proximal, best, self.control), proximal.strengths, self.asked
        )

    def solve_by_gradient(self, method: str, lam: float, guess: Array | None) -> Solution:
        """For ridge alone, which is smooth."""
        whole, strengths = self.proximal, self.proximal.strengths.times(lam)
        smooth = replace(
            Likelihood.of(whole.working, whole.family, whole.totals), ridge=strengths.l2
        )
        guesses = [self.start.coef] + ([] if guess is None else [whole.working.to_working(guess)])
        best = min((smooth.at(coef, None) for coef in guesses), key=lambda point: point.deviance)
        return optimum(
            gradient_iteration(method, smooth, best, self.control), strengths, self.asked
        )

    def path(self, lambdas: Array, tolerance: float) -> Iterator[Solution]:
        self.proximal, guess = replace(self.proximal, kept=ActiveFactor(for_path=True)), None
        fixed = self.asked == self.proximal.family  # so there is no theta to estimate
        found = self._side_by_side(lambdas, tolerance) if fixed else []
        for lam, solution in zip(lambdas, found, strict=False):
            solution = solution or self.solve(lam, guess)
            guess = solution.coef
            yield solution
        known: list[Known] = []
        for lam in lambdas[len(found) :]:
            solution = None
            if len(known) == 2 and not fixed:
                solution = continued(self.proximal, known[0], known[1], lam, tolerance)
            solution = solution or self.solve(lam, guess)
            self.proximal, guess = replace(self.proximal, family=solution.family), solution.coef
            known = [*known[-1:], (lam, solution)]
            yield solution

    def _side_by_side(self, lambdas: Array, tolerance: float) -> list[Solution | None]:
        """The optima as far as the anchors reach; None for those that must be solved alone."""
        places, anchors = np.zeros(len(lambdas)), [self.start]
        if not self.proximal.linear:
            indices, anchors = self._anchors(lambdas)
            if len(indices) < 2:
                return []
            lambdas = lambdas[: indices[-1] + 1]
            places = np.interp(-lambdas, -lambdas[indices], np.arange(len(indices)))
        optima, deviances = PathBatch(self.proximal, lambdas, places, anchors).solve(tolerance)
        family, totals = self.proximal.family, self.proximal.totals
        coefs = np.ascontiguousarray(self.proximal.working.to_model(optima.T).T)
        return [
            None if isnan(d) else Solution(family, totals, coef, d)
            for coef, d in zip(coefs, deviances.clip(0).tolist(), strict=True)
        ]

    def _anchors(self, lambdas: Array) -> tuple[list[int], list[Expansion]]:
        """Expansions near the path, closer together where X'WX changes faster.

        They end early at the edge of the means' range, at a perfect fit, or when they fill memory.
        """
        indices: list[int] = []
        anchors, stride, index = [self.start], 4.0, 0
        while found := self._anchor(anchors[-1], lambdas[index]):
            anchors.append(found[0])
            indices.append(index)
            perfect = anchors[-1].deviance < 1e-3 * self.start.deviance
            full = len(anchors) * self.start.quadratic.upper.size > _ANCHOR_VALUES
            if index == len(lambdas) - 1 or perfect or full:
                break
            if index:
                stride = max(stride * min(_ANCHOR_CHANGE / (found[1] + 1e-9), 2.0), 2.0)
            index = min(index + round(stride), len(lambdas) - 1)
        return indices, anchors[1:]

    def _anchor(self, last: Expansion, lam: float) -> tuple[Expansion, float] | None:
        """The next anchor, and how much X'WX has changed. If little, one step is near enough."""
        whole, coef = self.proximal, last.coef.copy()
        minimise(last.quadratic, coef, last.score.copy(), *whole.strengths.times(lam), whole.kept)
        point, quadratic = whole.expand(coef, None)
        nearest = last
        if point.deviance < inf:
            anchor = Expansion(coef, point.deviance, point.score, quadratic)
            change = _change(last, anchor)
            if change < 2 * _ANCHOR_CHANGE:
                return anchor, change
            nearest = anchor if change < 1 else last
        proximal = replace(whole.times(lam), reuse=False)
        descent = PenalisedIteration(proximal, proximal.point(nearest), self.control)
        descent.run(tolerance=_ANCHOR_TOLERANCE)
        if descent.boundary or not descent.converged:
            return None
        anchor = descent.point.gram.expansion
        return anchor, _change(last, anchor)


def _change(a: Expansion, b: Expansion) -> float:
    """About by what share X'WX differs: on its diagonal, or along the way between."""
    way = b.coef - a.coef
    first, second = a.quadratic.squares(), b.quadratic.squares()
    leaving, arriving = way.dot(a.quadratic.dot(way)), way.dot(b.quadratic.dot(way))
    diagonal = largest(abs(second - first) / (first + second + 1e-300))
    return 2 * max(diagonal, abs(arriving - leaving) / (arriving + leaving + 1e-300))
