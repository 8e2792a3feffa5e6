"""`method="gd"`, `"sgd"` and `"lbfgs"`: maximum likelihood by steps that use only the score.

X'WX is formed between runs of steps, to scale the columns and to tell how far the optimum is.
Rank, separation, boundaries and theta are then handled exactly as for IWLS.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import islice
from math import inf

import numpy as np

from pyglm.arrays import Array
from pyglm.control import Control
from pyglm.design.basis import Gram
from pyglm.design.design import Design
from pyglm.design.rows import Rows
from pyglm.families import Family
from pyglm.parallel import serial_blas
from pyglm.solvers.ascent import Ascent
from pyglm.solvers.cholesky import Cholesky
from pyglm.solvers.convergence import has_converged
from pyglm.solvers.gradient_batches import minibatches
from pyglm.solvers.gradient_steps import Proceed, Scaling, descent, limited_memory, stochastic
from pyglm.solvers.guesses import plain_guesses
from pyglm.solvers.iwls import first_family, no_start, solution_of
from pyglm.solvers.likelihood import Likelihood, Point, quiet
from pyglm.solvers.newton import factored, newton_step
from pyglm.solvers.peaks import highest
from pyglm.solvers.rank import full_rank
from pyglm.solvers.solution import Solution
from pyglm.solvers.totals import Totals

Steps = Callable[[Likelihood, Point, Scaling, Proceed], None]
Minibatches = Callable[[Rows, int | None, np.random.Generator], Iterable[Rows]]

_MOST_ITERATIONS = 5000
_PATIENCE = 100  # iterations on standardised columns, after which they are decorrelated too
_RUN = 20  # iterations between later looks at X'WX


def gradient_ascent(
    method: str,
    likelihood: Likelihood,
    point: Point,
    control: Control,
    batches: Minibatches = minibatches,
) -> Ascent:
    """A climb by `"gd"`, `"sgd"` or `"lbfgs"` from a point, ready to `run`."""
    random = np.random.default_rng(control.seed)
    steps: dict[str, Steps] = {
        "gd": partial(descent, rate=control.learning_rate),
        "sgd": partial(_epochs, control, lambda rows: batches(rows, control.batch_size, random)),
        "lbfgs": limited_memory,
    }
    control = replace(control, max_iter=control.max_iter or _MOST_ITERATIONS)
    return _GradientAscent(steps[method], likelihood, point, control)


def _epochs(
    control: Control,
    cut: Callable[[Rows], Iterable[Rows]],
    likelihood: Likelihood,
    point: Point,
    scaling: Scaling,
    proceed: Proceed,
) -> None:
    basis, ridge = likelihood.basis, likelihood.ridge

    def batches() -> Iterator[tuple[float, Likelihood]]:
        for rows in cut(basis.rows):
            share = rows.n / basis.rows.n
            part = None if ridge is None else share * ridge
            yield share, replace(likelihood, basis=basis.with_rows(rows), ridge=part)

    stochastic(likelihood, point, scaling, proceed, control.learning_rate, batches=batches)


@quiet()
def _fit(
    method: str,
    design: Design,
    family: Family,
    control: Control,
    start: Array | None = None,
    *,
    totals: Totals | None = None,
) -> Solution:
    first = first_family(family)
    with serial_blas():
        likelihood = Likelihood.of(design.basis(), first, totals or Totals.of(design.rows))
        point, aliased = _start(likelihood, design.intercept, start), np.zeros(design.size, bool)
        if point is None or not _plainly_full_rank(likelihood, point):
            basis, aliased = full_rank(design)
            point = _start(likelihood := likelihood.on(basis), design.intercept, start)
        if point is None:
            raise no_start(family)
        begin = partial(gradient_ascent, method, control=control)
        ascent, theta_se = highest(begin, likelihood, [point], family)
        return solution_of(design, likelihood, aliased, ascent, theta_se)


gd, sgd, lbfgs = (partial(_fit, method) for method in ("gd", "sgd", "lbfgs"))


def _start(likelihood: Likelihood, intercept: bool, given: Array | None) -> Point | None:
    """The better of a constant mean and the start given, if either is valid."""
    points = (likelihood.at(guess, None) for guess in plain_guesses(likelihood, intercept))
    valid = list(islice((point for point in points if point.deviance < inf), 1))
    if given is not None:
        valid.append(likelihood.at(likelihood.basis.down(given), None))
    best = min(valid, key=lambda point: point.deviance, default=None)
    return likelihood.at(best.coef, "expected") if best and best.deviance < inf else None


def _plainly_full_rank(likelihood: Likelihood, point: Point) -> bool:
    basis, factor = likelihood.basis, likelihood.factor(point)
    return bool(factor and factor.sound and (basis.column_reach() > basis.noise).all())


class _GradientAscent(Ascent):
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
        self.history.append(point.deviance)
        if self.control.trace:
            print(f"Deviance = {point.deviance:.10g} Iterations - {len(self.history)}")


def _standardised(gram: Gram) -> Scaling:
    """Each column less its regression on the first, usually the intercept, at unit length."""
    if not len(gram.head):
        return Scaling(*[partial(np.multiply, gram.diagonal**-0.5)] * 2)
    mean = np.concatenate([[0.0], gram.head[1:, 0], gram.cross[:, 0]]) / gram.head[0, 0]
    scale = (gram.squares() - mean**2 * gram.head[0, 0]) ** -0.5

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
