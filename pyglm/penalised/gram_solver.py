"""Penalised fits from X'WX and other sums over the rows, which need not be in memory.

A path forms X'WX at a dozen or so interpolation nodes, and solves all the lambdas between them as
one `PathBatch`.
"""

from collections.abc import Iterator
from dataclasses import replace
from math import inf, isnan

import numpy as np

from pyglm.arrays import Array, largest
from pyglm.control import Control
from pyglm.design import costs
from pyglm.estimation.gradient import gradient_iteration
from pyglm.estimation.likelihood import Likelihood
from pyglm.estimation.solution import Solution
from pyglm.families import Family
from pyglm.optim.active_set import ActiveFactor, minimise
from pyglm.penalised.path_batch import PathBatch
from pyglm.penalised.proximal import Expansion, PenalisedIteration, Proximal, optimum
from pyglm.penalised.theta_path import PathPoint, continued

_NODE_TOLERANCE = 0.01  # a node need only be near the path
_NODE_CHANGE = 0.15  # relative, in X'WX from one node to the next


class GramSolver:
    """Minimises a `proximal`, given at lambda = 1, at any lambda from the point `start`."""

    def __init__(self, proximal: Proximal, start: Array, asked: Family, control: Control) -> None:
        self.proximal, self.asked, self.control = proximal, asked, control
        point, quadratic = proximal.expand(start, proximal.last_gram.get(proximal.family))
        self.start = Expansion(start, point.deviance, point.score, quadratic)
        proximal.last_gram[proximal.family] = quadratic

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
        base, strengths = self.proximal, self.proximal.strengths.times(lam)
        smooth = replace(Likelihood.of(base.working, base.family, base.totals), ridge=strengths.l2)
        guesses = [self.start.coef] + ([] if guess is None else [base.working.to_working(guess)])
        best = min((smooth.at(coef, None) for coef in guesses), key=lambda point: point.deviance)
        return optimum(
            gradient_iteration(method, smooth, best, self.control), strengths, self.asked
        )

    def path(self, lambdas: Array, tolerance: float) -> Iterator[Solution]:
        self.proximal, guess = (
            replace(self.proximal, active_factor=ActiveFactor(for_path=True)),
            None,
        )
        fixed = self.asked == self.proximal.family  # so there is no theta to estimate
        found = self._batch(lambdas, tolerance) if fixed else []
        for lam, solution in zip(lambdas, found, strict=False):
            solution = solution or self.solve(lam, guess)
            guess = solution.coef
            yield solution
        recent: list[PathPoint] = []
        for lam in lambdas[len(found) :]:
            solution = None
            if len(recent) == 2 and not fixed:
                solution = continued(self.proximal, recent[0], recent[1], lam, tolerance)
            solution = solution or self.solve(lam, guess)
            self.proximal, guess = replace(self.proximal, family=solution.family), solution.coef
            recent = [*recent[-1:], (lam, solution)]
            yield solution

    def _batch(self, lambdas: Array, tolerance: float) -> list[Solution | None]:
        """The optima up to the last node; None for those that must be solved alone."""
        positions, nodes = np.zeros(len(lambdas)), [self.start]
        if not self.proximal.linear:
            indices, nodes = self._nodes(lambdas)
            if len(indices) < 2:
                return []
            lambdas = lambdas[: indices[-1] + 1]
            positions = np.interp(-lambdas, -lambdas[indices], np.arange(len(indices)))
        optima, deviances = PathBatch(self.proximal, lambdas, positions, nodes).solve(tolerance)
        family, totals = self.proximal.family, self.proximal.totals
        coefs = np.ascontiguousarray(self.proximal.working.to_model(optima.T).T)
        return [
            None if isnan(d) else Solution(family, totals, coef, d)
            for coef, d in zip(coefs, deviances.clip(0).tolist(), strict=True)
        ]

    def _nodes(self, lambdas: Array) -> tuple[list[int], list[Expansion]]:
        """Expansions near the path and their lambdas' indices, closer where X'WX changes faster.

        They end early at the boundary of the valid means, at a perfect fit, or at a memory limit.
        """
        indices: list[int] = []
        nodes, stride, index = [self.start], 4.0, 0
        while found := self._next_node(nodes[-1], lambdas[index]):
            nodes.append(found[0])
            indices.append(index)
            perfect = nodes[-1].deviance < 1e-3 * self.start.deviance
            full = len(nodes) * self.start.quadratic.upper.size > costs.NODE_VALUES
            if index == len(lambdas) - 1 or perfect or full:
                break
            if index:
                stride = max(stride * min(_NODE_CHANGE / (found[1] + 1e-9), 2.0), 2.0)
            index = min(index + round(stride), len(lambdas) - 1)
        return indices, nodes[1:]

    def _next_node(self, last: Expansion, lam: float) -> tuple[Expansion, float] | None:
        """The next node and the change in X'WX. One Newton step will do if that is small."""
        base, coef = self.proximal, last.coef.copy()
        options = *base.strengths.times(lam), base.active_factor, base.bounds
        minimise(last.quadratic, coef, last.score.copy(), *options)
        coef = base.clip(coef)
        point, quadratic = base.expand(coef, None)
        nearest = last
        if point.deviance < inf:
            node = Expansion(coef, point.deviance, point.score, quadratic)
            change = _relative_change(last, node)
            if change < 2 * _NODE_CHANGE:
                return node, change
            nearest = node if change < 1 else last
        proximal = replace(base.times(lam), reuse=False)
        iteration = PenalisedIteration(proximal, proximal.point(nearest), self.control)
        iteration.run(tolerance=_NODE_TOLERANCE)
        if iteration.boundary or not iteration.converged:
            return None
        node = iteration.point.gram.expansion
        return node, _relative_change(last, node)


def _relative_change(a: Expansion, b: Expansion) -> float:
    """The relative change in X'WX: on its diagonal, or in the direction from `a` to `b`."""
    chord = b.coef - a.coef
    first, second = a.quadratic.squares(), b.quadratic.squares()
    before, after = chord.dot(a.quadratic.dot(chord)), chord.dot(b.quadratic.dot(chord))
    diagonal = largest(abs(second - first) / (first + second + 1e-300))
    return 2 * max(diagonal, abs(after - before) / (after + before + 1e-300))
