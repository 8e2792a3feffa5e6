"""The multinomial's optimum, with no penalty or a ridge: rank, a start, and the climb."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import islice
from math import inf, nan
from typing import Any, NamedTuple

import numpy as np

from pyglm.arrays import Array, to_host
from pyglm.control import Control
from pyglm.design import matrices
from pyglm.design.basis import Basis
from pyglm.design.design import Design
from pyglm.errors import GLMError
from pyglm.families import multinomial
from pyglm.formula.limits import lacks_memory
from pyglm.parallel import serial_blas
from pyglm.softmax.hessian_free import HessianFree
from pyglm.softmax.likelihood import Softmax, Stack, against_first, kronecker
from pyglm.softmax.pairs import Pairs, shares
from pyglm.solvers.ascent import Ascent
from pyglm.solvers.cholesky import Covariance
from pyglm.solvers.likelihood import quiet
from pyglm.solvers.newton import IllConditioned, Objective, newton
from pyglm.solvers.rank import full_rank
from pyglm.solvers.separation import infinite_signs
from pyglm.solvers.solution import Solution
from pyglm.solvers.totals import Totals

_SMALL_HESSIAN = 1_200  # coefficients
_SAMPLE_FROM = 40_000  # rows
_SAMPLE_SHARE = 12
_MOST_STEPS = 200
_RUNAWAY_STEPS = 8  # long and no shorter than the last, after which separation is suspected


class Task(NamedTuple):
    """Columns, how their coefficients act on the classes, and a ridge for each column."""

    columns: Basis
    contrasts: Array
    totals: Totals
    ridge: Array | None = None

    @property
    def size(self) -> int:
        return int(self.columns.size * self.contrasts.shape[1])

    @property
    def small(self) -> bool:
        return self.size <= _SMALL_HESSIAN

    def likelihood(self) -> Softmax:
        ridge = None if self.ridge is None else np.tile(self.ridge, self.contrasts.shape[1])
        return Softmax.over(Stack.of(self.columns, self.contrasts), self.totals, ridge)

    def objective(self, tolerance: float, last: Any = None) -> Objective:
        """The `last` one, for another ridge on the same columns, lends what it has built."""
        if last is None:
            likelihood = self.likelihood()
            if self.small:
                return likelihood
            return HessianFree(likelihood, self.columns, self.contrasts, tolerance)
        ridge = np.tile(self.ridge, self.contrasts.shape[1])  # type: ignore[type-var]
        if self.small:
            return replace(last, ridge=ridge)
        last.likelihood = replace(last.likelihood, ridge=ridge)
        return last


class Descent(NamedTuple):
    coef: Array
    history: tuple[float, ...]
    converged: bool


def multinom(
    design: Design,
    classes: int,
    control: Control,
    start: Array | None = None,
    totals: Totals | None = None,
    method: str = "iwls",
) -> Solution:
    """Maximum likelihood. The coefficients are those of each class after the first, end to end.

    A `start` is used only if it is better than our own.
    """
    totals, contrasts = totals or Totals.of(design.rows), against_first(classes)
    task, aliased = Task(design.basis(), contrasts, totals), np.zeros(design.size, bool)
    with quiet(), serial_blas():
        if method != "iwls":
            return _by_gradient(method, design, task, control, start)
        if task.small and (task.columns.column_reach() > task.columns.noise).all():
            with suppress(IllConditioned):  # the rank is in doubt
                return _by_newton(design, task, aliased, control, start, ranked=False)
        columns, aliased = full_rank(design)
        task = task._replace(columns=columns)
        return _by_newton(design, task, aliased, control, start, ranked=True)


def _by_newton(
    design: Design, task: Task, aliased: Array, control: Control, start: Array | None, ranked: bool
) -> Solution:
    likelihood = task.likelihood()
    stack, aliased = likelihood.basis, np.tile(aliased, task.contrasts.shape[1])
    coef = first_guess(task, design.intercept, None if start is None else stack.down(start))
    history: tuple[float, ...] = ()
    if not task.small:
        affordable = not lacks_memory(task.size, task.size)
        objective = task.objective(control.tolerance)
        coef, history, converged = descend(objective, coef, control, wary=affordable)
        if converged or not affordable or len(history) == control.max_iter:
            return solution(task.totals, stack.up(coef), aliased, history, converged)
    ascent = Ascent(likelihood, likelihood.at(coef, "expected"), control, ranked)
    ascent.history += history
    return _climbed(design, ascent, aliased)


def _by_gradient(
    method: str, design: Design, task: Task, control: Control, start: Array | None
) -> Solution:
    from pyglm.solvers.gradient import gradient_ascent
    from pyglm.solvers.gradient_batches import minibatches

    def batches(rows: Any, size: int | None, random: np.random.Generator) -> Iterator[Any]:
        for batch in minibatches(rows.view(Pairs.packed), size, random):
            yield batch.view(partial(Pairs.unpacked, len(task.contrasts)))  # type: ignore[arg-type]

    if shortfall := lacks_memory(task.size, task.size):
        raise GLMError(
            f"method={method!r} has {task.size:,} coefficients, {shortfall}. Leave method= out."
        )
    columns, aliased = full_rank(design)
    task = task._replace(columns=columns)
    likelihood, guesses = task.likelihood(), [_constant(task, design.intercept)]
    guesses += [] if start is None else [likelihood.basis.down(start)]
    point = min((likelihood.at(coef, None) for coef in guesses), key=lambda point: point.deviance)
    ascent = gradient_ascent(method, likelihood, point, control, batches)
    return _climbed(design, ascent, np.tile(aliased, task.contrasts.shape[1]))


def _climbed(design: Design, ascent: Ascent, aliased: Array) -> Solution:
    stack: Any = ascent.likelihood.basis
    ascent.run()
    rest, found, information = ascent.likelihood, ascent.directions, ascent.information
    information = information or rest.factor(rest.at(ascent.coef, "expected"))
    history, count = tuple(ascent.history) or (ascent.deviance,), stack.classes - 1
    signs = infinite_signs(_stacked(design, count), stack, rest.basis, found) if found else None
    return replace(
        solution(rest.totals, rest.basis.up(ascent.coef), aliased, history, ascent.converged),
        covariance=information and information.covariance(rest.basis),
        directions=tuple(found),
        infinite=signs,
    )


def solution(
    totals: Totals, coef: Array, aliased: Array, history: tuple[float, ...], converged: bool
) -> Solution:
    """An optimum without a covariance."""
    deviance = max(float(history[-1]), 0.0)
    return Solution(
        multinomial(), totals, coef, aliased, None, deviance, deviance, converged, history
    )


def _expanded(
    design: Design, classes: int, coef: Array, totals: Totals
) -> tuple[Basis, Array, Any]:
    """A basis of full rank, and in it the score and the factored Hessian at `coef`."""
    with quiet(), serial_blas():
        likelihood = Task(full_rank(design)[0], against_first(classes), totals).likelihood()
        point = likelihood.at(likelihood.basis.down(coef), "expected")
        return likelihood.basis, point.score, likelihood.factor(point)


def covariance_at(design: Design, classes: int, found: Solution) -> Covariance | None:
    """The inverse of the Hessian, for an optimum that was reached without it."""
    basis, _, factor = _expanded(design, classes, found.coef, found.totals)
    return factor and factor.covariance(basis)


def score_statistic(design: Design, classes: int, coef: Array, totals: Totals) -> float:
    """Rao's, at the optimum of a smaller model."""
    _, score, factor = _expanded(design, classes, coef, totals)
    return float(factor.solve(score) @ score) if factor else nan


def descend(
    objective: Objective, coef: Array, control: Control, wary: bool = False, hasty: bool = False
) -> Descent:
    """Newton's method alone.

    If `wary`, it gives up on what looks like separation. If `hasty`, it takes the last step
    unchecked once the rate of convergence says that the next would be negligible.
    """
    history, runaway = list[float](), 0
    steps = newton(objective, objective.at(coef, "expected"), control.tolerance)
    for iterate in islice(steps, control.max_iter or _MOST_STEPS):
        coef, following = iterate.point.coef, 2 * iterate.size * max(iterate.rate, 0.01)
        done = iterate.converged or (hasty and bool(history) and following <= control.tolerance)
        history.append(iterate.point.deviance - iterate.decrement * done)
        if control.trace:
            print(f"Deviance = {history[-1]:.10g} Iterations - {len(history)}")
        if done:
            return Descent(coef + iterate.step, tuple(history), True)
        runaway += iterate.rate > 0.7 and iterate.size > 1e-3
        if wary and runaway >= _RUNAWAY_STEPS:
            break
    return Descent(coef, tuple(history), False)


def class_weights(rows: Any, classes: int) -> Array:
    """The weight of the responses in each class."""
    return to_host(rows.reduce(lambda block: shares(block, classes) @ block.weights))


def first_guess(task: Task, intercept: bool, given: Array | None = None) -> Array:
    """The best of the classes' overall shares, a rough fit to a sample, and any that is `given`."""
    guesses = [_constant(task, intercept)]
    rows = task.columns.rows
    size = min(rows.n // _SAMPLE_SHARE, 2**23 // rows.work)
    enough = task.ridge is not None or size >= 30 * task.size
    if given is not None:
        guesses.append(given)
    elif rows.n >= _SAMPLE_FROM and enough:
        guesses.append(_pilot(task, size, guesses[0]))
    if len(guesses) == 1:
        return guesses[0]
    likelihood = task.likelihood()
    return min(guesses, key=lambda coef: likelihood.at(coef, None).deviance)


def _constant(task: Task, intercept: bool) -> Array:
    columns, contrasts = task.columns, task.contrasts
    coef = np.zeros((contrasts.shape[1], columns.size))
    if intercept and columns.size:
        ones = columns.coding @ np.eye(1, columns.size)[0]
        if ones[0] and not ones[1:].any():
            weights = class_weights(columns.rows, len(contrasts))
            logs = np.log(weights + 1e-3 * weights.sum() / task.totals.nobs)
            odds = logs[1:] - logs[0] - task.totals.offset
            coef[:, 0] = np.linalg.solve(contrasts[1:] - contrasts[0], odds) / ones[0]
    return coef.ravel()


def _pilot(task: Task, size: int, coef: Array) -> Array:
    """A rough fit to a sample. A weak ridge holds what is rare in it near zero."""
    columns = task.columns.with_rows(task.columns.rows.sample(size))
    reach, totals = columns.column_reach(), task.totals
    ridge = 0.5 * totals.weight / totals.nobs * reach**2 * np.where(reach == 1, 1.0, 1e-4)
    ridge = ridge if task.ridge is None else ridge + task.ridge
    objective = task._replace(columns=columns, ridge=ridge).objective(1e-3)
    point = objective.at(coef, "expected")
    with suppress(IllConditioned):
        for iterate in islice(newton(objective, point, 1e-6), 12 if point.deviance < inf else 0):
            coef = iterate.point.coef
            if iterate.size < 0.1:
                return coef + iterate.step
    return coef


def _stacked(design: Design, count: int) -> Design:
    """The shape of the design's columns for all classes, without rows that match it."""
    coding = kronecker(np.eye(count), matrices.stack(0 * design.shift[None], design.coding))
    reach = np.concatenate([[1.0], np.tile(design.reach, count)])
    shift = np.tile(design.shift, count)
    return Design(design.rows, shift, coding, reach, False)
