"""Many lambdas solved together, by interpolation between a few nodes near their path.

Each lambda starts between two nodes, and takes Newton steps with X'WX interpolated between theirs.
A step then needs only the score, so one pass over the rows serves all the lambdas, and two or three
passes finish them. This is 2 to 4 times as fast as solving each lambda in turn.
"""

from math import nan

import numpy as np

from pyglm.arrays import Array
from pyglm.design.working import Gram
from pyglm.optim.active_set import GramQuadratic, minimise
from pyglm.penalised.proximal import Expansion, Proximal

# The share of a subproblem's possible reduction that may be left: with an interpolated X'WX, and
# with the exact one.
_ACCURACY, _EXACT_ACCURACY = 1e-6, 1e-18


class PathBatch:
    """Each array has a row for each lambda. `positions` are their fractional indices in `nodes`."""

    def __init__(
        self, proximal: Proximal, lambdas: Array, positions: Array, nodes: list[Expansion]
    ) -> None:
        self.proximal, self.positions, self.nodes = proximal, positions, nodes
        self.strengths = proximal.strengths.times(lambdas)
        self.max_abs = proximal.working.column_max_abs() / proximal.unit
        uppers = [node.quadratic.upper for node in nodes]
        self.uppers = np.array(uppers) if len(nodes) > 1 else uppers[0][None]
        self.diagonals = np.array([node.quadratic.diagonal for node in nodes])

    def solve(self, tolerance: float) -> tuple[Array, Array]:
        """The optima and their deviances; NaN where a lambda needs an X'WX of its own."""
        everything = np.arange(len(self.positions))
        if not self.proximal.linear:
            coefs = self._stepped(everything, *self._interpolated(), chained=True)[0]
            return self._refined(everything, coefs, tolerance)
        # The deviance is exactly quadratic. Check rounding at the last lambda, where it is worst.
        start, ones = self.nodes[0], np.ones((len(everything), 1))
        coefs, reductions = self._stepped(everything, ones * start.coef, ones * start.score, True)
        deviances = start.deviance - reductions
        last, deviance = self._refined(everything[-1:], coefs[-1:], tolerance)
        error = (abs(last - coefs[-1]) * self.max_abs).max()
        if error < 0.1 * tolerance and abs(deviances[-1] - deviance[0]) < 1e-11 * deviance[0]:
            return coefs, deviances
        return self._refined(everything, coefs, tolerance)

    def _refined(self, which: Array, coefs: Array, tolerance: float) -> tuple[Array, Array]:
        """Alternate passes and steps, dropping a lambda once its steps no longer halve."""
        optima, minima = np.zeros(coefs.shape), np.full(len(coefs), nan)
        pending, previous = np.arange(len(coefs)), None
        while len(pending):
            deviances, scores = self.proximal.sums(coefs)
            valid = np.isfinite(deviances + scores.sum(1))
            scores[~valid] = 0.0
            new, reductions = self._stepped(which[pending], coefs, scores, chained=False)
            valid &= np.isfinite(reductions)
            sizes = (abs(new - coefs) * self.max_abs).max(1)
            rates = np.full(len(pending), 0.1) if previous is None else sizes / previous
            done = valid & (sizes * (4 * rates).clip(0.1, 1.0) <= tolerance)
            optima[pending[done]], minima[pending[done]] = new[done], (deviances - reductions)[done]
            improving = valid & ~done & (rates < 0.5)
            pending, coefs, previous = pending[improving], new[improving], sizes[improving]
        return optima, minima

    def _interpolated(self) -> tuple[Array, Array]:
        """Coefficients by linear interpolation, and the score there by a Hermite cubic."""
        coefs = np.array([node.coef for node in self.nodes])
        scores = np.array([node.score for node in self.nodes])
        chords = coefs[1:] - coefs[:-1]
        start_slopes, end_slopes = (
            np.array([a.quadratic.dot(chord) for a, chord in zip(ends, chords, strict=True)])
            for ends in (self.nodes[:-1], self.nodes[1:])
        )
        a = np.minimum(self.positions.astype(int), len(chords) - 1)
        t = (self.positions - a)[:, None]
        from_values = scores[a] + t * t * (3 - 2 * t) * (scores[a + 1] - scores[a])
        from_slopes = t * (1 - t) * (t * end_slopes[a] - (1 - t) * start_slopes[a])
        return self.proximal.clip(coefs[a] + t * chords[a]), from_values + from_slopes

    def _stepped(
        self, which: Array, coefs: Array, scores: Array, chained: bool
    ) -> tuple[Array, Array]:
        """Proximal Newton steps and their predicted reductions in deviance; NaN on failure.

        If `chained`, each subproblem is warm-started at the solution of the one before.
        """
        problems, positions = (
            np.array([coefs, scores, *self.strengths.take(which)]),
            self.positions[which],
        )
        factor, accuracy = (
            self.proximal.active_factor,
            _EXACT_ACCURACY if self.proximal.linear else _ACCURACY,
        )
        bounds = self.proximal.bounds
        if factor and factor.serves(self.nodes[0].quadratic, problems[2, 0]):
            finished = factor.minimise_each(
                self.uppers, positions, problems, bounds, chained, accuracy
            )
        else:
            finished = np.empty(len(which), bool)
            for i, (coef, gradient, l1, l2) in enumerate(problems.swapaxes(0, 1)):
                gram = self._gram_at(positions[i])
                if chained and i:
                    gradient -= gram.dot(problems[0, i - 1] - coef)
                    coef[:] = problems[0, i - 1]
                finished[i] = minimise(gram, coef, gradient, l1, l2, factor, bounds)
        new, gradients = problems[:2]
        return new, np.where(finished, np.vecdot(new - coefs, scores + gradients), nan)

    def _gram_at(self, position: float) -> GramQuadratic:
        a = int(position)
        if a == position:
            return self.nodes[a].quadratic
        upper, diagonal = (
            x[a] + (position - a) * (x[a + 1] - x[a]) for x in (self.uppers, self.diagonals)
        )
        q = len(upper)
        return GramQuadratic(Gram(upper[:, :q], upper[:, q:].T, diagonal))
