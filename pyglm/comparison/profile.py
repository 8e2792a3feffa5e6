"""Profile-likelihood intervals: where the least deviance at a given coefficient meets a cutoff."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, cached_property, partial
from math import inf, isfinite, isnan, nan, sqrt
from types import SimpleNamespace

import numpy as np

from pyglm.arrays import Array, namespace
from pyglm.comparison.searches import Reference, Search, Sums, is_optimum, together
from pyglm.control import Control
from pyglm.design.block import Block
from pyglm.design.design import Design
from pyglm.design.rows import Rows, greatest
from pyglm.design.vector import Predictor, VectorDesign
from pyglm.errors import ConvergenceWarning, GLMError, warn
from pyglm.estimation.conditional import conditional_logit
from pyglm.estimation.firth import PenalisedLikelihood
from pyglm.estimation.iwls import iwls
from pyglm.estimation.solution import Solution
from pyglm.families import Family, gaussian
from pyglm.families.stacked import offsets
from pyglm.optim.bfgs import bfgs_update
from pyglm.optim.cholesky import Covariance
from pyglm.optim.convergence import Step
from pyglm.optim.objective import Solver
from pyglm.parallel import serial_blas
from pyglm.results.results import Results

_PASSES = 30  # after which a search gives way to refits
_FURTHEST = 1000.0  # units of eta: a profile that is level there, under the cutoff, stays under it
_TRIALS = 50


class Profile:
    """The ends at which the deviance has risen by `z`^2 dispersions. Theta is held, as in MASS."""

    def __init__(self, fit: Results, z: float) -> None:
        self.solution, self.family, self.control = fit.solution, fit.family, fit.call.control
        self.design, self.rise = fit.training.design, z * z * fit.dispersion
        self.typical_eta = self.solution.totals.typical_eta(self.family)
        infinite = self.solution.infinite
        self.infinite = np.zeros(self.design.size) if infinite is None else infinite

    @serial_blas()
    def intervals(self, columns: Array) -> Array:
        """A row of two ends for each of these columns, none of which is aliased."""
        ends = [(int(j), side) for j in columns for side in (-1, 1)]
        searches = (self._search(j, side) for j, side in ends)
        raw = self.design.raw(self.solution.coef)
        reference = Reference(self.family, self.typical_eta, raw, "expected")
        found = together(searches, self._unseparated(), reference)
        values = [self._by_refits(*e) if x is None else x for x, e in zip(found, ends, strict=True)]
        return np.reshape(values, (-1, 2))

    def _unseparated(self) -> Rows:
        """Separated rows stay perfectly fitted, whatever is done to a finite coefficient."""
        if not self.solution.directions:
            return self.design.rows
        eta = self.solution.eta(self.design)
        return self.design.rows.view(
            lambda b: b.with_values(wt=b.weights * namespace(b.y).isfinite(eta(b)))
        )

    def _search(self, j: int, side: int) -> Search[float | None]:
        """Venzon and Moolgavkar's steps: each goes to the end under a quadratic deviance."""
        solution, design, rise = self.solution, self.design, self.rise
        smooth = not (self.infinite[j] or solution.boundary or self.family.truncated)
        if not (smooth and solution.covariance):
            return None
        information: Solver = SimpleNamespace(solve=solution.covariance.dot)
        axis = np.eye(1, design.size, j)[0]
        optimum, moved, score = design.raw(solution.coef), np.zeros(design.size), 0 * axis
        along = information.solve(axis)
        step = side * sqrt(rise / along[j]) * along
        wald_margin = abs(step[j])
        for _ in range(_PASSES):
            sums = yield optimum + design.raw(moved + step)
            deviance = sums.deviance
            if deviance > solution.deviance + 9 * rise:
                step = step / 2
                continue
            moved, last, score = moved + step, score, design.from_raw(sums.score)
            if side * moved[j] > 1e3 * wald_margin:
                return None
            information = bfgs_update(information, step, last - score)
            back, along = information.solve(score), information.solve(axis)
            room = solution.deviance + rise - deviance + back @ score
            if not along[j] > 0:
                return None
            pull = side * sqrt(max(room, 0.0) / along[j])
            step = back + pull * along
            settled = step @ (score + pull * axis) <= 1e-9 * rise and room > 0
            if settled and self._is_end(j, sums):
                return float(solution.coef[j] + moved[j] + step[j]) if side * moved[j] > 0 else None
        return None

    def _is_end(self, j: int, sums: Sums) -> bool:
        """Whether the deviance is at the cutoff, and least for this value of the coefficient."""
        design, solution = self.design, self.solution
        assert solution.covariance
        score = design.from_raw(sums.score)
        free, along = solution.covariance.dot(
            np.column_stack([score, np.eye(1, design.size, j)[0]])
        ).T
        step = free - along * (free[j] / along[j])
        size = abs(design.raw(step) * design.max_abs).max() / solution.totals.unit(self.family)
        at_cutoff = abs(sums.deviance - solution.deviance - self.rise) < 1e-3 * self.rise
        return at_cutoff and is_optimum(Step(step, size, float(step @ score)), sums, self.rise)

    def _by_refits(self, j: int, side: int) -> float:
        """Bracket the end and close in on it, with a fit for each trial."""
        if self.infinite[j] == side:
            return side * inf
        excess, stride = self._excess(j)
        near = 0.0 if self.infinite[j] else float(self.solution.coef[j])
        return _crossing(excess, near, stride, side, not self.infinite[j] or excess(near) < 0)

    def _excess(self, j: int) -> tuple[Callable[[float], float], float]:
        """How far past the cutoff each value of a coefficient is, and a typical change in it."""
        solution, design, totals = self.solution, self.design, self.solution.totals
        # What is left of the column after the others, which keeps the offset small.
        along = self._unweighted.dot(np.eye(1, design.size, j)[0])
        raw = design.raw(along / along[j])
        max_abs = design.rows.reduce(partial(_max_abs, raw), greatest)
        others = design.select([i for i in np.flatnonzero(~solution.aliased) if i != j])

        @cache
        def excess(value: float) -> float:
            if value == solution.coef[j] and not self.infinite[j]:
                return -1.0
            rows = design.rows.view(partial(_shifted, value * raw))
            risen = self._least_deviance(others.with_rows(rows)) - solution.deviance
            return _excess(risen, self.rise)

        return excess, totals.unit(self.family) / float(max_abs)

    def _least_deviance(self, design: Design) -> float:
        if not design.size:
            deviance = design.rows.reduce(partial(_offset_deviance, self.family, self.typical_eta))
            return deviance if isfinite(deviance) else inf
        try:
            solution = iwls(design, self.family, self.control)
        except GLMError:  # no valid means have this coefficient
            return inf
        inside = solution.deviance < self.solution.deviance + self.rise  # which any fit proves
        return solution.deviance if inside else solution.least_deviance

    @cached_property
    def _unweighted(self) -> Covariance:
        """The inverse of X'X, which exists also for infinite coefficients."""
        covariance = iwls(self.design, gaussian(), Control()).covariance
        assert covariance is not None
        return covariance


def penalised_intervals(fit: Results, z: float, columns: Array) -> Array:
    """The same for Firth's penalised likelihood (Heinze and Schemper 2002)."""
    likelihood, ends = PenalisedLikelihood(fit.training.design, fit.solution), []
    for j, se in zip(columns, np.sqrt(fit.unscaled_variances()[columns]), strict=True):
        excess = cache(lambda value, j=j: _excess(likelihood.at_value(j, value), z * z))
        ends.append([_crossing(excess, fit.solution.coef[j], z * se, side) for side in (-1, 1)])
    return np.reshape(ends, (-1, 2))


def conditional_intervals(fit: Results, z: float, columns: Array) -> Array:
    """The same for the conditional logit."""
    control, totals = replace(fit.call.control, trace=False), fit.solution.totals
    design = fit.training.design.with_rows(fit.training.grouped(fit.call.strata)[0])
    refit = partial(conditional_logit, family=fit.family, control=control, totals=totals)
    return refitted_intervals(fit, z, columns, design, refit)


def refitted_intervals(
    fit: Results, z: float, columns: Array, design: Design, refit: Callable[[Design], Solution]
) -> Array:
    """The same with a fit for each trial, in which the coefficient is moved to the offset."""
    solution, rise = fit.solution, z * z * fit.dispersion
    errors = np.sqrt(fit.dispersion * fit.unscaled_variances())

    def end(j: int, side: int) -> float:
        raw = design.raw(np.eye(1, design.size, j)[0])
        others = np.delete(np.arange(design.size), j)

        @cache
        def excess(value: float) -> float:
            held = design.with_rows(design.rows.view(partial(_shifted, value * raw)))
            held = held.select(others) if len(others) else held.constant()
            return _excess(refit(held).least_deviance - solution.deviance, rise)

        if np.isfinite(fit.estimates[j]):
            return _crossing(excess, solution.coef[j], z * errors[j], side)
        if fit.estimates[j] == side * inf:
            return side * inf
        return _crossing(excess, 0.0, 1 / abs(raw * design.max_abs).max(), side, excess(0.0) < 0)

    return np.reshape([end(int(j), side) for j in columns for side in (-1, 1)], (-1, 2))


def vector_intervals(fit: Results, z: float, coefficients: Array) -> Array:
    """The same for several linear predictors: a coefficient is fixed by moving it to the offset."""
    solution, design = fit.solution, fit.layout.vector(fit.training.design)
    covariance, control = fit.inverse_information(), replace(fit.call.control, trace=False)
    infinite = np.zeros(design.size) if solution.infinite is None else solution.infinite

    def end(j: int, side: int) -> float:
        if infinite[j] == side:
            return side * inf
        axis = np.eye(1, design.size, j)[0]
        along = axis if infinite[j] else covariance.dot(axis) / covariance.dot(axis)[j]
        along = _keeping_gaps(design, along, j) if design.predictors[-1].location else along
        others = np.flatnonzero(~solution.aliased & (axis == 0))
        start = (solution.coef - solution.coef[j] * along)[others]

        @cache
        def excess(value: float) -> float:
            shift = partial(_shifted_predictors, design.predictors, design.raw(value * along))
            held = design.select(others).with_rows(design.rows.view(shift))
            found = iwls(held, fit.family, control, start, warm=True, totals=solution.totals)
            inside = found.deviance < solution.deviance + z * z
            return _excess(
                (found.deviance if inside else found.least_deviance) - solution.deviance, z * z
            )

        if infinite[j]:
            return _crossing(
                excess,
                0.0,
                1 / abs(design.raw(axis).T * design.max_abs).max(),
                side,
                excess(0.0) < 0,
            )
        return _crossing(excess, solution.coef[j], z * sqrt(covariance.dot(axis)[j]), side)

    return np.reshape([end(int(j), side) for j in coefficients for side in (-1, 1)], (-1, 2))


def _keeping_gaps(design: VectorDesign, along: Array, j: int) -> Array:
    """The direction with every threshold moved as j's is, or the first, so that none can cross."""
    thresholds = design.predictor < len(design.predictors) - 1
    leader = design.predictor == (design.predictor[j] if thresholds[j] else 0)
    by_column = np.bincount(design.column, along * leader)
    return np.where(thresholds, by_column[design.column], along)


def _shifted_predictors(predictors: Sequence[Predictor], raw: Array, block: Block) -> Block:
    eta, offset = block.matvec(raw).T, offsets(block, predictors)
    return block.with_values(offset=eta if offset is None else eta + offset)


def _excess(risen: float, rise: float) -> float:
    """The likelihood root over its cutoff, less 1: nearly a straight line in the coefficient."""
    return nan if isnan(risen) else min(sqrt(max(risen, 0.0) / rise), 1e3) - 1


def _crossing(
    excess: Callable[[float], float], near: float, stride: float, side: int, inside: bool = True
) -> float:
    """The root of `excess` at one `side` of an interval; NaN, with a warning, if a refit fails."""
    from scipy.optimize import brentq

    way, start, unit = side if inside else -side, near, stride
    for _ in range(_TRIALS):
        far = near + way * stride
        if isnan(excess(far)):
            stride /= 3
        elif (excess(far) < 0) != inside:
            with suppress(ValueError):  # which a NaN raises
                return float(brentq(excess, near, far, xtol=1e-11 * stride))
            stride /= 3
        elif inside and abs(far - start) > _FURTHEST * unit and excess(far) < excess(near) + 1e-4:
            return side * inf
        else:
            near, stride = far, 2 * stride
    warn("A refit did not converge, so the end of an interval is NaN.", ConvergenceWarning)
    return nan


def _max_abs(raw: Array, block: Block) -> float:
    return float(abs(block.matvec(raw) * (block.weights > 0)).max())


def _shifted(raw: Array, block: Block) -> Block:
    return block.with_values(offset=block.eta(raw))


def _offset_deviance(family: Family, typical_eta: float, block: Block) -> float:
    eta = namespace(block.y).where(block.weights > 0, block.offset, typical_eta)
    return block.total(family.deviance_at(block.y, eta)) if family.admits(eta) else inf
