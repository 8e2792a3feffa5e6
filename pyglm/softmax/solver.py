"""The multinomial's maximum likelihood: rank, the climb, and separation."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from math import nan
from typing import Any

import numpy as np

from pyglm.arrays import Array
from pyglm.capacity import lacks_memory
from pyglm.control import Control
from pyglm.design import matrices
from pyglm.design.basis import Basis
from pyglm.design.design import Design
from pyglm.errors import GLMError
from pyglm.families import multinomial
from pyglm.parallel import serial_blas
from pyglm.softmax.likelihood import against_first, kronecker
from pyglm.softmax.pairs import Pairs
from pyglm.softmax.start import class_weights, constant, first_point
from pyglm.softmax.task import Task, descend
from pyglm.solvers.ascent import Ascent
from pyglm.solvers.cholesky import Covariance
from pyglm.solvers.likelihood import quiet
from pyglm.solvers.newton import IllConditioned
from pyglm.solvers.rank import full_rank, null_mixture
from pyglm.solvers.separation import free_mixture, infinite_signs, separate
from pyglm.solvers.solution import Solution
from pyglm.solvers.totals import Totals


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
    task = Task.of(design.basis(), against_first(classes), totals or Totals.of(design.rows))
    newton, columns = method == "iwls", task.columns
    with quiet(), serial_blas():
        if newton and task.small and (columns.column_reach() > columns.noise).all():
            with suppress(IllConditioned):  # the rank is in doubt
                return _by_newton(design, task, control, start, ranked=False)
        columns, aliased = full_rank(design)
        task, null = (
            Task.of(columns, task.contrasts, task.totals),
            null_mixture(design, columns, aliased),
        )
        if newton:
            found = _by_newton(design, task, control, start, ranked=True)
        else:
            found = _by_gradient(method, design, task, control, start)
    null = None if null is None else np.tile(null, classes - 1)
    return replace(found, aliased=np.tile(aliased, classes - 1), null=null)


def _by_newton(
    design: Design, task: Task, control: Control, start: Array | None, ranked: bool
) -> Solution:
    objective: Any = task.objective(control.tolerance)
    likelihood = objective if task.small else objective.likelihood
    stack, split = likelihood.basis, None
    given = None if start is None else stack.down(start)
    point, history = first_point(task, objective, design.intercept, control, given)
    if not task.small:
        affordable = not lacks_memory(task.size, task.size)
        coef, history, converged = descend(objective, point, control, wary=affordable)
        if converged or not affordable or len(history) == control.max_iter:
            return solution(task.totals, stack.up(coef), history, converged)
        if split := separate(likelihood, coef, coef):  # which may spare us the whole Hessian
            likelihood, coef = likelihood.on(split[0]), split[0].down(stack.up(coef))
        point = likelihood.at(coef, "expected")
    ascent = Ascent(likelihood, point, control, ranked)
    ascent.history += history
    ascent.directions += split[1:2] if split else ()
    return _climbed(design, stack, ascent)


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
    likelihood, weights = task.likelihood(), class_weights(design.rows, len(task.contrasts))
    guesses = [constant(task, design.intercept, weights)]
    guesses += [] if start is None else [likelihood.basis.down(start)]
    point = min((likelihood.at(coef, None) for coef in guesses), key=lambda point: point.deviance)
    ascent = gradient_ascent(method, likelihood, point, control, batches)
    return _climbed(design, likelihood.basis, ascent)


def _climbed(design: Design, stack: Any, ascent: Ascent) -> Solution:
    ascent.run()
    rest, found, information = ascent.likelihood, ascent.directions, ascent.information
    information = information or rest.factor(rest.at(ascent.coef, "expected"))
    history, count = tuple(ascent.history) or (ascent.deviance,), stack.classes - 1
    free = free_mixture(_stacked(design, count), stack, rest.basis) if found else None
    signs = infinite_signs(_stacked(design, count), free, found) if found else None
    return replace(
        solution(rest.totals, rest.basis.up(ascent.coef), history, ascent.converged),
        covariance=information and information.covariance(rest.basis),
        directions=tuple(found),
        infinite=signs,
        free=free,
    )


def solution(totals: Totals, coef: Array, history: tuple[float, ...], converged: bool) -> Solution:
    """An optimum of full rank, without a covariance."""
    deviance, aliased = max(float(history[-1]), 0.0), np.zeros(coef.size, bool)
    return Solution(
        multinomial(), totals, coef, aliased, None, deviance, deviance, converged, history
    )


def _expanded(
    design: Design, classes: int, coef: Array, totals: Totals
) -> tuple[Basis, Array, Any]:
    """A basis of full rank, and in it the score and the factored Hessian at `coef`."""
    with quiet(), serial_blas():
        likelihood = Task.of(full_rank(design)[0], against_first(classes), totals).likelihood()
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


def _stacked(design: Design, count: int) -> Design:
    """The shape of the design's columns for all classes, without rows that match it."""
    coding = kronecker(np.eye(count), matrices.stack(0 * design.shift[None], design.coding))
    reach = np.concatenate([[1.0], np.tile(design.reach, count)])
    shift = np.tile(design.shift, count)
    return Design(design.rows, shift, coding, reach, False)
