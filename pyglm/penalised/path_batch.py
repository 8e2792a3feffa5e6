"""Many lambdas solved side by side, from a few anchors near their path.

Every lambda starts from an interpolation between two anchors, and steps with a blend of their
X'WX. That needs only the score, so one pass over the rows serves all the lambdas, and two or
three passes finish them.
"""

from math import nan

import numpy as np

from pyglm.arrays import Array
from pyglm.design.working import Gram
from pyglm.optim.active_set import GramQuadratic, minimise
from pyglm.penalised.proximal import Expansion, Proximal

_FALL, _EXACT_FALL = 1e-6, 1e-18  # in the gain on offer: with a blend, and with X'WX itself


class PathBatch:
    """Each array has a row for each lambda. `places` says where those lie among the anchors."""

    def __init__(
        self, proximal: Proximal, lambdas: Array, places: Array, anchors: list[Expansion]
    ) -> None:
        self.proximal, self.places, self.anchors = proximal, places, anchors
        self.strengths = proximal.strengths.times(lambdas)
        self.max_abs = proximal.working.column_max_abs() / proximal.unit
        uppers = [anchor.quadratic.upper for anchor in anchors]
        self.uppers = np.array(uppers) if len(anchors) > 1 else uppers[0][None]
        self.diagonals = np.array([anchor.quadratic.diagonal for anchor in anchors])

    def solve(self, tolerance: float) -> tuple[Array, Array]:
        """The optima and their deviances; NaN where a lambda needs an X'WX of its own."""
        everything = np.arange(len(self.places))
        if not self.proximal.linear:
            coefs = self._stepped(everything, *self._interpolated(), chained=True)[0]
            return self._refined(everything, coefs, tolerance)
        # The deviance is its own expansion. Rounding does the most harm at the last lambda.
        start, ones = self.anchors[0], np.ones((len(everything), 1))
        coefs, falls = self._stepped(everything, ones * start.coef, ones * start.score, True)
        deviances = start.deviance - falls
        last, deviance = self._refined(everything[-1:], coefs[-1:], tolerance)
        error = (abs(last - coefs[-1]) * self.max_abs).max()
        if error < 0.1 * tolerance and abs(deviances[-1] - deviance[0]) < 1e-11 * deviance[0]:
            return coefs, deviances
        return self._refined(everything, coefs, tolerance)

    def _refined(self, which: Array, coefs: Array, tolerance: float) -> tuple[Array, Array]:
        """Passes and steps, for as long as the steps shrink fast."""
        optima, minima = np.zeros(coefs.shape), np.full(len(coefs), nan)
        left, previous = np.arange(len(coefs)), None
        while len(left):
            deviances, scores = self.proximal.sums(coefs)
            valid = np.isfinite(deviances + scores.sum(1))
            scores[~valid] = 0.0
            new, falls = self._stepped(which[left], coefs, scores, chained=False)
            valid &= np.isfinite(falls)
            sizes = (abs(new - coefs) * self.max_abs).max(1)
            rates = np.full(len(left), 0.1) if previous is None else sizes / previous
            done = valid & (sizes * (4 * rates).clip(0.1, 1.0) <= tolerance)
            optima[left[done]], minima[left[done]] = new[done], (deviances - falls)[done]
            going = valid & ~done & (rates < 0.5)
            left, coefs, previous = left[going], new[going], sizes[going]
        return optima, minima

    def _interpolated(self) -> tuple[Array, Array]:
        """Points on the lines between the anchors, and the score there by Hermite's cubic."""
        coefs = np.array([anchor.coef for anchor in self.anchors])
        scores = np.array([anchor.score for anchor in self.anchors])
        ways = coefs[1:] - coefs[:-1]
        leaving, arriving = (
            np.array([a.quadratic.dot(way) for a, way in zip(ends, ways, strict=True)])
            for ends in (self.anchors[:-1], self.anchors[1:])
        )
        a = np.minimum(self.places.astype(int), len(ways) - 1)
        t = (self.places - a)[:, None]
        level = scores[a] + t * t * (3 - 2 * t) * (scores[a + 1] - scores[a])
        bend = t * (1 - t) * (t * arriving[a] - (1 - t) * leaving[a])
        return coefs[a] + t * ways[a], level + bend

    def _stepped(
        self, which: Array, coefs: Array, scores: Array, chained: bool
    ) -> tuple[Array, Array]:
        """Newton's steps, and the falls in deviance they promise: NaN where a search gave up.

        If `chained`, each search starts where the last one ended.
        """
        problems, places = (
            np.array([coefs, scores, *self.strengths.take(which)]),
            self.places[which],
        )
        factor, fall = self.proximal.kept, _EXACT_FALL if self.proximal.linear else _FALL
        if factor and factor.serves(self.anchors[0].quadratic, problems[2, 0]):
            finished = factor.minimise_each(self.uppers, places, problems, chained, fall)
        else:
            finished = np.empty(len(which), bool)
            for i, (coef, gradient, l1, l2) in enumerate(problems.swapaxes(0, 1)):
                blend = self._blend(places[i])
                if chained and i:
                    gradient -= blend.dot(problems[0, i - 1] - coef)
                    coef[:] = problems[0, i - 1]
                finished[i] = minimise(blend, coef, gradient, l1, l2, factor)
        new, gradients = problems[:2]
        return new, np.where(finished, np.vecdot(new - coefs, scores + gradients), nan)

    def _blend(self, place: float) -> GramQuadratic:
        a = int(place)
        if a == place:
            return self.anchors[a].quadratic
        upper, diagonal = (
            x[a] + (place - a) * (x[a + 1] - x[a]) for x in (self.uppers, self.diagonals)
        )
        q = len(upper)
        return GramQuadratic(Gram(upper[:, :q], upper[:, q:].T, diagonal))
