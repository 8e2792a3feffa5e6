"""`method="gd"`, `"sgd"` and `"lbfgs"`: maximum likelihood by steps that use only the score.

X'WX is formed between runs of steps, to scale the columns and to tell how far the optimum is.
Rank, separation, boundaries and theta are then handled exactly as for IWLS.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from math import inf

import numpy as np

from pyglm.arrays import Array
from pyglm.control import Control
from pyglm.design.working import Gram
from pyglm.estimation.iteration import Iteration
from pyglm.estimation.likelihood import Likelihood, Point
from pyglm.optim.cholesky import Cholesky
from pyglm.optim.convergence import has_converged
from pyglm.optim.first_order import Proceed, Scaling, descent, limited_memory, stochastic
from pyglm.optim.newton import factored, newton_step

Steps = Callable[[Likelihood, Point, Scaling, Proceed], None]

_MOST_ITERATIONS = 5000
_PATIENCE = 100  # iterations on standardised columns, after which they are decorrelated too
_RUN = 20  # iterations between later looks at X'WX


def gradient_iteration(
    method: str, likelihood: Likelihood, point: Point, control: Control
) -> Iteration:
    """A climb by `"gd"`, `"sgd"` or `"lbfgs"` from a point, ready to `run`."""
    random = np.random.default_rng(control.seed)
    steps: dict[str, Steps] = {
        "gd": partial(descent, rate=control.learning_rate),
        "sgd": partial(_epochs, control, random),
        "lbfgs": limited_memory,
    }
    control = replace(control, max_iter=control.max_iter or _MOST_ITERATIONS)
    return _GradientIteration(steps[method], likelihood, point, control)


def _epochs(
    control: Control,
    random: np.random.Generator,
    likelihood: Likelihood,
    point: Point,
    scaling: Scaling,
    proceed: Proceed,
) -> None:
    working, ridge = likelihood.working, likelihood.ridge

    def batches() -> Iterator[tuple[float, Likelihood]]:
        for rows in likelihood.minibatches(control.batch_size, random):
            share = rows.n / working.rows.n
            part = None if ridge is None else share * ridge
            yield share, replace(likelihood, working=working.with_rows(rows), ridge=part)

    stochastic(likelihood, point, scaling, proceed, control.learning_rate, batches=batches)


class _GradientIteration(Iteration):
    """A climb in which Newton's step only measures the distance left, and is never taken."""

    def __init__(
        self, steps: Steps, likelihood: Likelihood, point: Point, control: Control
    ) -> None:
        super().__init__(likelihood, point, control, ranked=True)
        self.steps, self.stalled = steps, False

    def _iterate(self, tolerance: float, end: int, most_blocked: float) -> bool:
        likelihood, previous, runs = self.likelihood, inf, 0
        if not self.history:
            self._note(self.point)
        while True:
            if self.point.information != "expected":
                self.point = likelihood.at(self.coef, "expected")
            _, factor = factored(likelihood, self.point)
            self.information, self.deviance = factor, self.point.deviance
            step, size, _ = full = newton_step(likelihood, self.point, factor)
            self.converged = has_converged(full, self.deviance, tolerance, previous)
            if self.converged:
                return False
            if runs and size > 1e-3 and (self._separate(step) or self._separate(self.coef)):
                return True
            if len(self.history) >= end or runs > most_blocked:
                return False
            was_stalled, before = self.stalled, len(self.history)
            self._run(factor, min(0.3 * tolerance / size, 0.01), end)
            if len(self.history) == before and previous < inf:
                return False
            previous, runs = size if was_stalled else inf, runs + 1

    def _run(self, factor: Cholesky, reduction: float, end: int) -> None:
        """Step until the gradient has shrunk by `reduction`, or for as long as patience lasts."""
        point = self.point
        scaling = _decorrelated(factor) if self.stalled else _standardised(point.gram)
        if self.stalled and not self.likelihood.canonical:
            point, factor = factored(self.likelihood, self.likelihood.at(self.coef, "observed"))
            scaling = _decorrelated(factor)
        goal = reduction * np.linalg.norm(scaling.from_score(point.score))
        end, reached = min(end, len(self.history) + (_RUN if self.stalled else _PATIENCE)), False

        def proceed(point: Point) -> bool:
            nonlocal reached
            self._note(point)
            reached = bool(np.linalg.norm(scaling.from_score(point.score)) <= goal)
            return not reached and len(self.history) < end

        self.steps(self.likelihood, point, scaling, proceed)
        self.stalled |= not reached

    def _separate(self, guess: Array) -> bool:
        return self.likelihood.ridge is None and super()._separate(guess)  # a ridge keeps it finite

    def _note(self, point: Point) -> None:
        self.point, self.coef, self.deviance = point, point.coef, point.deviance
        self.history.add(point.deviance)


def _standardised(gram: Gram) -> Scaling:
    """Each column less its regression on the first, usually the intercept, at unit length."""
    if not len(gram.dense):
        return Scaling(*[partial(np.multiply, gram.diagonal**-0.5)] * 2)
    mean = np.concatenate([[0.0], gram.dense[1:, 0], gram.cross[:, 0]]) / gram.dense[0, 0]
    scale = (gram.squares() - mean**2 * gram.dense[0, 0]) ** -0.5

    def to_coef(z: Array) -> Array:
        coef = scale * z
        coef[0] -= mean @ coef
        return coef

    return Scaling(to_coef, lambda score: scale * (score - mean * score[0]))


def _decorrelated(factor: Cholesky) -> Scaling:
    root, slopes, scale = factor.root, factor.slopes, factor.diagonal**-0.5

    def to_coef(z: Array) -> Array:
        head = root @ z[: len(root)]
        return np.concatenate([head, scale * z[len(root) :] - slopes @ head])

    def from_score(score: Array) -> Array:
        head, tail = np.split(score, [len(root)])
        return np.concatenate([(head - tail @ slopes) @ root, scale * tail])

    return Scaling(to_coef, from_score)
