"""Penalised fits with too many columns for X'WX: the columns themselves are held in memory.

Lambdas are solved on a working set of columns that the strong rule picks. The score of all the
others then shows whether any was wrongly left out. A small working set has an X'WX, and serves a
run of lambdas. A large one serves one, by conjugate gradients.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from math import inf, log
from typing import Any, NamedTuple

import numpy as np

from pyglm.arrays import Array
from pyglm.control import Control
from pyglm.design import matrices
from pyglm.design.working import Gram, Selection, WorkingDesign
from pyglm.estimation.likelihood import Point
from pyglm.estimation.solution import Solution
from pyglm.families import Family
from pyglm.optim.active_set import MOST_COMPILED, ActiveFactor, GramQuadratic
from pyglm.penalised.gram_solver import GramSolver
from pyglm.penalised.implicit_gram import SLIGHT, ColumnQuadratic, RowQuadratic, TooSlow
from pyglm.penalised.materialised import ColumnCache, Materialised
from pyglm.penalised.proximal import Floored, PenalisedIteration, Proximal, always_convex, optimum

_NEWCOMERS = 100  # that may join the working set at once, besides half its size
_RUN = 12  # lambdas that a small working set serves
_GRAM_WORK = 8 * 10**7  # the multiplications in a small one's X'WX


@dataclass(frozen=True, kw_only=True)
class _OnColumns(Proximal):
    """A `Proximal` on `held` columns. Given their `rough` form, it forms no X'WX."""

    columns: Array  # their positions among all
    held: Materialised
    rough: Any
    intercept: bool

    def expand(self, coef: Array, quadratic: Any) -> tuple[Point, Any]:
        block, family = self.held.block, self.family
        eta = block.eta(coef)
        if not family.admits(eta):
            return Point(coef, inf, outside=True), None
        convex = family if always_convex(family) else Floored(family)
        deviance, score, weight = convex.working(block.y, eta, "observed")
        point = Point(coef, block.total(deviance), block.rmatvec(block.weigh(score)))
        if not np.isfinite(point.deviance + point.score.sum()):
            return Point(coef, inf), None
        return point, quadratic or self._quadratic(block.weigh(weight))

    def step_norm(self, step: Array, coef: Array) -> float:
        """A ridge spreads a step over thousands of columns, so it is their sum that counts."""
        alone = super().step_norm(step, coef)
        if self.rough is None or not self.strengths.l2.any():
            return alone
        return max(alone, float(abs(step @ self.rough).max()) / self.unit)

    def _quadratic(self, w: Array) -> Any:
        if self.rough is None:
            square = self.held.block.gram(w)[0]
            return GramQuadratic(Gram(square, square[:0], w[:0]))
        squares = (self.rough if self.held.dense else self.held).squares(w)
        (l1, l2), impatient = self.strengths, self.held.work <= MOST_COMPILED
        slight = ((l2 < SLIGHT * squares) & (l2 > 0) & (l1 == 0)).any()
        if slight and not impatient and len(w) <= MOST_COMPILED:
            return RowQuadratic(self.held.columns, w, squares, self.intercept, impatient)
        return ColumnQuadratic(self.rough, w, squares, self.intercept, impatient)


class _Place(NamedTuple):
    """How far a walk has come."""

    lam: float
    coef: Array
    slope: Array  # of the coefficients in lambda
    score: Array  # about its size, for the columns outside the working set
    family: Family


class ColumnSolver:
    """What `GramSolver` is, for held columns. Those that are not `usable` stay at zero."""

    def __init__(
        self,
        proximal: Proximal,
        held: Materialised,
        usable: Array,
        intercept: bool,
        start: Array,
        asked: Family,
        control: Control,
    ) -> None:
        self.proximal, self.held, self.usable, self.intercept = proximal, held, usable, intercept
        self.start, self.asked, self.control = start, asked, control
        self.max_abs, self.l1 = proximal.working.column_max_abs(), proximal.strengths.l1
        self.small = min(max((_GRAM_WORK / held.n) ** 0.5, 128), 400)  # columns, in a working set
        self.shelf, self.compiled = ColumnCache(held), proximal.kept is not None
        self.score = held.columns @ _residuals(held, proximal.family, start)
        zero_weight = usable & (self.l1 > 0) & (start == 0)
        self.top = float((abs(self.score[zero_weight]) / self.l1[zero_weight]).max(initial=0.0))

    @cached_property
    def _rough(self) -> Any:
        """The columns, in the form that is quickest to multiply by."""
        from pyglm.penalised.quantised import Quantised

        held = self.held
        return Quantised.of(held.columns, self.control.threads) if held.dense else held.columns

    def solve(self, lam: float, guess: Array | None = None) -> Solution:
        """By a short, rough path, on which the working set never grows far past the active one."""
        lambdas = np.array([lam])
        if self.top > lam > 0:
            lambdas = np.geomspace(self.top, lam, 2 + int(log(self.top / lam) / 0.5))[1:]
        tolerances = [1e-2] * (len(lambdas) - 1) + [self.control.tolerance]
        *_, solution = self._walk(lambdas, tolerances, None)
        return solution

    def path(self, lambdas: Array, tolerance: float) -> Iterator[Solution]:
        family, self.compiled = self.proximal.family, True
        # The last step is taken too, and if it is Newton's it leaves a hundredth of the error.
        alone = (10 if always_convex(family) else 1) * tolerance
        in_runs = family == self.asked and family.unrestricted
        return self._walk(lambdas, [alone] * len(lambdas), tolerance if in_runs else None)

    def _walk(
        self, lambdas: Array, tolerances: list[float], run_tolerance: float | None
    ) -> Iterator[Solution]:
        """Each lambda to its own tolerance; or, given one for them, in runs where that is cheap."""
        here = last = _Place(self.top, self.start, 0 * self.start, self.score, self.proximal.family)
        done, tried = 0, np.zeros(len(self.start), bool)
        while done < len(lambdas):
            run = lambdas[done : done + (_RUN if run_tolerance else 1)]
            working, run = self._working_set(here, tried, run)
            proximal, tried = self._on(working, here.family), working
            try:
                if run_tolerance and len(run) > 1:
                    tall = GramSolver(
                        proximal, here.coef[proximal.columns], self.asked, self.control
                    )
                    solutions: Iterable[Solution] = tall.path(run, run_tolerance)
                else:
                    solutions = [self._alone(proximal, here, run[0], tolerances[done])]
            except TooSlow:  # and at smaller lambdas they would be slower still
                self.small, self.compiled = MOST_COMPILED, True
                continue
            for lam, solution in zip(run, solutions, strict=True):
                here, left_out = self._place(proximal, last, lam, solution), self.usable & ~working
                if solution.boundary and left_out.any():  # where the score alone no longer tells
                    tried = self.usable
                    break
                if (left_out & (here.score > lam * (1 + 1e-10) * self.l1)).any():
                    break
                done, last, tried = done + 1, here, np.zeros_like(tried)
                yield solution

    def _working_set(self, here: _Place, tried: Array, run: Array) -> tuple[Array, Array]:
        """The columns to solve with; and for the whole run of lambdas, or only for its first."""
        working = tried | (self.usable & ((here.coef != 0) | (self.l1 == 0)))
        working[self.usable.argmax()] = True  # never empty, even without an intercept
        size = np.count_nonzero(working)
        most = _NEWCOMERS + size // 2
        run = run if size + most <= self.small else run[:1]
        strong = abs(here.score) > max(2 * run[-1] - here.lam, 0.8 * run[-1]) * self.l1
        found = np.flatnonzero(self.usable & ~working & strong)
        working[found[np.argsort(-abs(here.score[found]) / self.l1[found])[:most]]] = True
        return working, run

    def _on(self, working: Array, family: Family) -> _OnColumns:
        """The objective at lambda = 1 with only these columns."""
        whole, (columns, held) = self.proximal, self.shelf.take(working)
        k, max_abs = len(columns), self.max_abs[columns]
        changes = (*whole.working.changes, Selection(columns, len(working)))
        return _OnColumns(
            WorkingDesign(held, matrices.identity(k), max_abs, columns[:0], np.zeros(k), changes),
            family,
            whole.totals,
            whole.unit,
            whole.typical_eta,
            strengths=whole.strengths.take(columns),
            kept=ActiveFactor() if self.compiled else None,
            columns=columns,
            held=held,
            rough=self._rough[columns] if k > self.small else None,
            intercept=self.intercept,
        )

    def _place(self, proximal: _OnColumns, last: _Place, lam: float, found: Solution) -> _Place:
        coef = self.proximal.working.to_working(found.coef)
        score = slope = np.zeros(len(coef))
        if len(proximal.columns) < len(coef):
            v = _residuals(proximal.held, found.family, coef[proximal.columns])
            # An upper bound: the quantised columns are each off by half a unit at most.
            score = abs(self._rough @ v) + (
                self._rough.units * abs(v).sum() if self.held.dense else 0
            )
        if lam < last.lam:
            slope = (coef - last.coef) / (lam - last.lam)
        return _Place(lam, coef, slope, score, found.family)

    def _alone(self, whole: _OnColumns, here: _Place, lam: float, tolerance: float) -> Solution:
        """Start where the path points, but let no coefficient pass through zero."""
        proximal, columns = whole.times(lam), whole.columns
        coef = here.coef[columns]
        prefetched = coef + (lam - here.lam) * here.slope[columns]
        prefetched[(prefetched * coef <= 0) & (self.l1[columns] > 0)] = 0.0
        guesses = (
            prefetched,
            coef,
            0.99 * coef + 0.01 * self.start[columns],
        )  # the last clear of a wall
        points = (proximal.at(guess, "observed") for guess in guesses)
        descent = PenalisedIteration(
            proximal, next(x for x in points if x.deviance < inf), self.control
        )
        return optimum(descent, proximal.strengths, self.asked, tolerance)


def _residuals(held: Materialised, family: Family, coef: Array) -> Array:
    """The v for which X'v is the score."""
    block = held.block
    return block.weigh(family.working(block.y, block.eta(coef), None).score)
