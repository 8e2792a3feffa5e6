"""`method="gd"`, `"sgd"` and `"lbfgs"`: maximum likelihood by first-order methods.

X'WX is formed only between cycles of steps, to precondition them and to test convergence. Rank,
separation, boundaries and theta are handled exactly as for IWLS.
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
_FIRST_CYCLE = 100  # iterations on standardised columns, before they are decorrelated too
_LATER_CYCLES = 20  # iterations between later updates of X'WX


def gradient_iteration(
    method: str, likelihood: Likelihood, point: Point, control: Control
) -> Iteration:
    """An `Iteration` by `"gd"`, `"sgd"` or `"lbfgs"`, starting at `point`."""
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
    """An iteration in which the Newton step is used only to test convergence."""

    def __init__(
        self, steps: Steps, likelihood: Likelihood, point: Point, control: Control
    ) -> None:
        super().__init__(likelihood, point, control, ranked=True)
        self.steps, self.stalled = steps, False

    def _iterate(self, tolerance: float, end: int, max_blocked: float) -> bool:
        likelihood, previous, cycles = self.likelihood, inf, 0
        if not self.history:
            self._accept(self.point)
        while True:
            if self.point.information != "expected":
                self.point = likelihood.at(self.coef, "expected")
            _, factor = factored(likelihood, self.point)
            self.information, self.deviance = factor, self.point.deviance
            step, size, _ = full = newton_step(likelihood, self.point, factor)
            self.converged = has_converged(full, self.deviance, tolerance, previous)
            if self.converged:
                return False
            if cycles and size > 1e-3 and (self._separate(step) or self._separate(self.coef)):
                return True
            if len(self.history) >= end or cycles > max_blocked:
                return False
            was_stalled, before = self.stalled, len(self.history)
            self._cycle(factor, min(0.3 * tolerance / size, 0.01), end)
            if len(self.history) == before and previous < inf:
                return False
            previous, cycles = size if was_stalled else inf, cycles + 1

    def _cycle(self, factor: Cholesky, reduction: float, end: int) -> None:
        """Step until the gradient norm has shrunk by `reduction`, or the cycle ends."""
        point = self.point
        scaling = _decorrelated(factor) if self.stalled else _standardised(point.gram)
        if self.stalled and not self.likelihood.canonical:
            point, factor = factored(self.likelihood, self.likelihood.at(self.coef, "observed"))
            scaling = _decorrelated(factor)
        goal = reduction * np.linalg.norm(scaling.from_score(point.score))
        length = _LATER_CYCLES if self.stalled else _FIRST_CYCLE
        end, reached = min(end, len(self.history) + length), False

        def proceed(point: Point) -> bool:
            nonlocal reached
            self._accept(point)
            reached = bool(np.linalg.norm(scaling.from_score(point.score)) <= goal)
            return not reached and len(self.history) < end

        self.steps(self.likelihood, point, scaling, proceed)
        self.stalled |= not reached

    def _separate(self, guess: Array) -> bool:
        return self.likelihood.ridge is None and super()._separate(guess)  # a ridge keeps it finite

    def _accept(self, point: Point) -> None:
        self.point, self.coef, self.deviance = point, point.coef, point.deviance
        self.history.add(point.deviance)


def _standardised(gram: Gram) -> Scaling:
    """Centre each column, by regression on the first (usually the intercept), and scale it."""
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
    """The scaling under which this X'WX is the identity."""
    root, slopes, scale = factor.root, factor.slopes, factor.diagonal**-0.5

    def to_coef(z: Array) -> Array:
        dense = root @ z[: len(root)]
        return np.concatenate([dense, scale * z[len(root) :] - slopes @ dense])

    def from_score(score: Array) -> Array:
        dense, absorbed = np.split(score, [len(root)])
        return np.concatenate([(dense - absorbed @ slopes) @ root, scale * absorbed])

    return Scaling(to_coef, from_score)
