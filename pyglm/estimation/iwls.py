"""The fitting driver: rank, starting values from fastest to safest, iteration, outer loop."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, islice
from math import inf

import numpy as np

from pyglm.arrays import Array
from pyglm.capacity import lacks_memory
from pyglm.control import Control
from pyglm.design.absorption import with_several_absorbed
from pyglm.design.design import Design
from pyglm.design.vector import AnyDesign, VectorDesign
from pyglm.design.working import WorkingDesign
from pyglm.errors import GLMError
from pyglm.estimation.finish import finished
from pyglm.estimation.gradient import gradient_iteration
from pyglm.estimation.iteration import Iteration
from pyglm.estimation.likelihood import Likelihood, quiet
from pyglm.estimation.local_optima import best_optimum
from pyglm.estimation.mean_start import mean_start
from pyglm.estimation.mixture import better_starts
from pyglm.estimation.outer import first_family, optimise
from pyglm.estimation.rank import full_rank
from pyglm.estimation.safe_start import safe_starts
from pyglm.estimation.separation import separate
from pyglm.estimation.solution import Rank, Solution, solution_at
from pyglm.estimation.start import plain_guesses, plain_start, sampled_start
from pyglm.estimation.totals import Totals
from pyglm.estimation.vector import VectorProblem
from pyglm.estimation.vector_start import first_point, forms_hessian, objective_of
from pyglm.estimation.whole_limits import along_intercepts
from pyglm.families import Family, VectorFamily
from pyglm.optim.cholesky import Cholesky
from pyglm.optim.newton import IllConditioned, descend
from pyglm.optim.objective import Objective, Point
from pyglm.parallel import serial_blas, serial_blas_for

Starts = Callable[[], Sequence[Point | None]]

_MOST_RESTARTS = 3  # on all the rows, while none converges


def iwls(
    design: AnyDesign,
    family: Family,
    control: Control,
    start: Array | None = None,
    *,
    warm: bool = False,
    totals: Totals | None = None,
    method: str = "iwls",
) -> Solution:
    """Maximum likelihood, by Newton's method or by `"gd"`, `"sgd"` or `"lbfgs"`.

    A `start` is used only if it is better than the default, so a bad one does no harm. A `warm`
    one, from a neighbouring fit, is tried first, without computing the default.
    """
    kind = _VectorFitter if isinstance(design, VectorDesign) else _Fitter
    if isinstance(design, Design) and method == "iwls":
        design = with_several_absorbed(design)
    solutions = []
    with serial_blas_for(design.rows.n, design.size), quiet():
        fitter = kind(design, family, control, method, totals or Totals.of(design.rows))
        for solution in fitter.attempts(start, warm):
            solutions.append(solution)
            if solution.converged or len(solution.history) == control.max_iter:
                break
    if not solutions:
        raise GLMError(
            f"No coefficients were found that give every row a valid mean under {family!r}. "
            "Check that any offset is on the link's scale, as log(exposure) is. Else add an "
            "intercept, or choose a link such as the family's default."
        )
    best = min(solutions, key=_merit)
    return along_intercepts(design, best) if isinstance(design, VectorDesign) else best


def _merit(found: Solution) -> float:
    """The deviance, with ties to within rounding broken in favour of a converged fit."""
    return found.deviance - (2 * found.converged + found.flat) * 1e-9 * (abs(found.deviance) + 1e-9)


class _Fitter:
    """Fits one linear predictor.

    The rank is computed only when in doubt: a well-conditioned first X'WX proves that it is full.
    """

    def __init__(
        self, design: AnyDesign, family: Family, control: Control, method: str, totals: Totals
    ) -> None:
        self.design, self.family, self.control = design, family, control
        self.method, self.totals, self.ranked = method, totals, False
        self.likelihood, self.rank = self._prepared()
        if (self.rank.working.column_max_abs() <= self.rank.working.noise).any():
            self._settle_rank()

    def _prepared(self) -> tuple[Likelihood, Rank]:
        design = self.design
        assert isinstance(design, Design)
        working, aliased = (
            full_rank(design) if self.ranked else (design.working(), np.zeros(design.size, bool))
        )
        likelihood = Likelihood.of(working, first_family(self.family), self.totals)
        return likelihood, Rank(design, working, aliased)

    def _settle_rank(self) -> None:
        if not self.ranked:
            self.ranked = True
            self.likelihood, self.rank = self._prepared()

    def _at(self, start: Array | None) -> Point | None:
        if start is None:
            return None
        return self.likelihood.at(self.likelihood.working.to_working(start), "observed")

    def _beside(
        self, default: Callable[..., Point | None], start: Array | None
    ) -> list[Point | None]:
        point = default(self.likelihood, self.rank.design.intercept)
        return [point, point and self._at(start)]

    def attempts(self, start: Array | None, warm: bool) -> Iterator[Solution]:
        """The fits from one start after another."""
        intercept = self.rank.design.intercept
        if self.method != "iwls":
            yield from self._by_gradient(start, lambda: plain_guesses(self.likelihood, intercept))
            return
        if warm:
            yield from self._from(lambda: [self._at(start)], search=False)
        for default in (sampled_start, plain_start):
            yield from self._from(partial(self._beside, default, start))
        if not self.ranked:  # aliased columns may have made each start's regression singular
            self._settle_rank()
            if self.rank.aliased.any():
                yield from self._from(partial(self._beside, plain_start, start))
        for point in chain([self._at(start)], safe_starts(self.likelihood)):
            yield from self._from(partial(list, [point]))

    def _by_gradient(
        self, start: Array | None, guesses: Callable[[], Iterator[Array]]
    ) -> Iterator[Solution]:
        def best() -> Point | None:
            likelihood = self.likelihood
            points = (likelihood.at(guess, None) for guess in guesses())
            valid = list(islice((point for point in points if point.deviance < inf), 1))
            if start is not None:
                valid.append(likelihood.at(likelihood.working.to_working(start), None))
            found = min(valid, key=lambda point: point.deviance, default=None)
            return found and likelihood.at(found.coef, "expected")

        point = best()
        factor = point and point.deviance < inf and self.likelihood.factor(point)
        if not (self.ranked or (factor and factor.well_conditioned)):
            self._settle_rank()
            point = best()
        yield from self._from(lambda: [point])

    def _begin(self, likelihood: Likelihood, point: Point) -> Iteration:
        if self.method == "iwls":
            return Iteration(likelihood, point, self.control, self.ranked)
        return gradient_iteration(self.method, likelihood, point, self.control)

    def _from(self, starts: Starts, search: bool = True) -> Iterator[Solution]:
        """The fit from the best of these starts, if any is valid."""
        points = [point for point in starts() if point and point.deviance < inf]
        if not points:
            return
        likelihood, family = self.likelihood, self.family
        try:
            if search and not family.concave and likelihood.model_family is likelihood.family:
                iteration, parameter_se = best_optimum(self._begin, likelihood, points, family)
            else:
                iteration = self._begin(likelihood, min(points, key=lambda point: point.deviance))
                parameter_se = optimise(iteration, family)
        except IllConditioned:
            if not self.ranked:
                self._settle_rank()
                yield from self._from(starts, search)
            return
        yield finished(iteration, self.rank, parameter_se)


class _VectorFitter(_Fitter):
    """Fits several linear predictors."""

    design: VectorDesign
    family: VectorFamily

    def _prepared(self) -> tuple[Likelihood, Rank]:
        self.history: list[float] = []
        self.separating: list[Array] = []  # directions that are known before the iteration
        self.problem, aliased = VectorProblem.of(self.design, self.family, self.totals, self.ranked)
        likelihood = self.problem.likelihood()
        return likelihood, Rank(self.design.flat(), likelihood.working, aliased, self.problem.null)

    def attempts(self, start: Array | None, warm: bool) -> Iterator[Solution]:
        # Without a Hessian, or with one that may be indefinite, no factorisation shows the rank.
        if not (forms_hessian(self.problem) and self.family.concave):
            self._settle_rank()
        if self.method != "iwls":
            if shortfall := lacks_memory(size := self.problem.size, size):
                raise GLMError(
                    f"method={self.method!r} has {size:,} coefficients, {shortfall}. "
                    "Leave method= out."
                )
            yield from self._by_gradient(start, lambda: iter([self._constant()]))
        elif forms_hessian(self.problem):
            if warm:
                yield from self._from(lambda: [self._at(start)])
            yield from map(
                self._best, self._from(lambda: [self._first_point(self.likelihood, start)])
            )
        else:
            yield self._without_hessian(start)

    def _start_from_mean(self) -> None:
        if self.family.mean_family is not None and self.problem.start is None:
            rough = partial(iwls, control=Control(tolerance=1e-4))
            coef, self.separating = mean_start(
                self.design, self.family, self.totals.weighted, rough
            )
            self.problem = self.problem._replace(start=self.likelihood.working.to_working(coef))

    def _best(self, found: Solution) -> Solution:
        """That fit or, for a mixture, a better one from a further start."""
        if len(found.history) == self.control.max_iter:
            return found
        for coef in better_starts(self.problem, self.design, found)[:_MOST_RESTARTS]:
            others = list(self._from(partial(list, [self.likelihood.at(coef, "expected")])))
            found = min([found, *others], key=_merit)
            if any(other.converged for other in others):
                break
        return found

    def _constant(self) -> Array:
        self._start_from_mean()
        return self.problem.constant(self.problem.statistics())

    def _first_point(self, objective: Objective, start: Array | None) -> Point:
        self._start_from_mean()
        given = None if start is None else self.likelihood.working.to_working(start)
        point, self.history = first_point(self.problem, objective, self.control, given)
        return point

    def _begin(self, likelihood: Likelihood, point: Point) -> Iteration:
        iteration = super()._begin(likelihood, point)
        iteration.history += self.history
        iteration.separate_along(self.separating)
        return iteration

    def _without_hessian(self, start: Array | None) -> Solution:
        """Fit by Newton-CG. If that diverges, go on with the full Hessian, memory permitting."""
        control, likelihood = self.control, self.likelihood
        objective = objective_of(self.problem, control.tolerance)
        affordable = not lacks_memory(self.problem.size, self.problem.size)
        point = self._first_point(objective, start)
        coef, self.history, converged = descend(
            objective,
            point,
            control.tolerance,
            control.max_iter,
            control.trace,
            stop_if_diverging=affordable,
        )
        if converged or not affordable or len(self.history) == control.max_iter:
            return solution_at(
                likelihood, coef, self.history[-1], converged, self.history, self.rank
            )
        directions = []
        if separation := separate(likelihood, coef, coef):  # which may shrink the Hessian
            working, direction, _ = separation
            reduced = likelihood.on(working)
            likelihood, coef = reduced, reduced.coef_from(likelihood, coef)
            directions.append(direction)
        iteration = self._begin(likelihood, likelihood.at(coef, "expected"))
        iteration.directions += directions
        return finished(iteration, self.rank, optimise(iteration, self.family))


def expansion(
    design: VectorDesign, found: Solution, coef: Array
) -> tuple[WorkingDesign, Array, Cholesky | None]:
    """A working design of full rank, and its score and factored information at `coef`."""
    assert isinstance(found.family, VectorFamily)
    with quiet(), serial_blas():
        likelihood = VectorProblem.of(design, found.family, found.totals, True)[0].likelihood()
        point = likelihood.at(likelihood.working.to_working(coef), "expected")
        return likelihood.working, point.score, likelihood.factor(point)


def with_covariance(design: AnyDesign, found: Solution) -> Solution:
    """The solution with its covariance, which is missing if the Hessian was never formed."""
    if found.covariance is not None or found.held.any() or not isinstance(design, VectorDesign):
        return found
    working, _, factor = expansion(design, found, found.coef)
    return replace(
        found, covariance=factor.covariance(working) if factor and not factor.modified else None
    )
