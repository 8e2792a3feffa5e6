"""Submodels with one linear predictor, fitted from where the whole model ended."""

from collections.abc import Sequence
from functools import cached_property, partial
from math import inf, nan
from typing import Any

import numpy as np

from pyglm.arrays import Array
from pyglm.comparison.absorbed import AbsorbedRefits
from pyglm.comparison.mixed import MixedRefits
from pyglm.comparison.nested import Measure, Nested
from pyglm.comparison.searches import Reference, Search, is_optimum, together
from pyglm.design.absorption import with_several_absorbed
from pyglm.design.block import Block
from pyglm.errors import GLMError
from pyglm.estimation.firth import PenalisedLikelihood, firth, has_penalised_likelihood
from pyglm.estimation.iwls import iwls
from pyglm.estimation.likelihood import quiet, safe_eta
from pyglm.estimation.null import null_deviance
from pyglm.estimation.solution import Solution
from pyglm.families import Family, gaussian
from pyglm.model_frame.coefficients import AnyModel
from pyglm.model_frame.training import Training
from pyglm.optim.bfgs import bfgs_update
from pyglm.optim.cholesky import cholesky
from pyglm.optim.convergence import Step
from pyglm.results import rowwise
from pyglm.results.results import Results

_PASSES = 20  # after which a search gives way to IWLS


def submodels(
    fit: Results, model: AnyModel | None = None, training: Training | None = None
) -> Nested:
    if fit.call.absorbs:
        return AbsorbedRefits(fit, model, training)
    if fit.call.mixed:
        return MixedRefits(fit, model, training)
    return (Nested if fit.layout.several or fit.call.strata else Refits)(fit, model, training)


class Refits(Nested):
    """Refits that start from `fit`: on its own design, or on a larger model's for the same rows.

    A negative binomial's theta stays at the fit's estimate, as in MASS.
    """

    def __init__(self, fit: Results, model: AnyModel | None, training: Training | None) -> None:
        super().__init__(fit, model, training)
        self.firth = fit.call.method == "firth"
        self.typical_eta = self.totals.typical_eta(self.family)
        self.unit = self.totals.unit(self.family)
        self.coef = fit.solution.coef
        if model is not None:
            known = dict(zip(fit.model.names, self.coef, strict=True))
            self.coef = np.array([known.get(name, 0.0) for name in model.names])
        self._penalised: dict[bytes, PenalisedLikelihood] = {}
        self._optima: dict[bytes, Array] = {}  # that searches found

    def _solve(self, columns: Array) -> Solution:
        design, start = self.design.select(columns), self._optima.get(columns.tobytes())
        solver: Any = firth if self.firth else partial(iwls, warm=start is not None)
        return solver(design, self.family, self.control, start, totals=self.totals)

    def _measure(self, columns: Array) -> Measure:
        if not len(columns):
            return Measure(null_deviance(self.design, self.fit.solution, False), 0)
        return super()._measure(columns)

    def _measure_all(self, models: Sequence[Array]) -> list[Measure]:
        reference = Reference(self.family, self.typical_eta, self.design.raw(self.coef), "observed")
        found = together(map(self._search, models), self.design.rows, reference)
        return [m or self._measure(columns) for m, columns in zip(found, models, strict=True)]

    @cached_property
    def _normal_equations(self) -> Any:
        """The raw X'WX and X'Wz of IWLS at the fit; None where they are no guide to a refit."""
        family, solution = self.family, self.fit.solution
        if self.firth or solution.directions or solution.boundary or self.design.several:
            return None
        if family.truncated or not family.concave:
            return None
        raw = self.design.raw(self.coef)
        return self.design.rows.reduce(partial(_normal_sums, family, self.typical_eta, raw))

    def _search(self, columns: Array) -> Search[Measure | None]:
        """Quasi-Newton steps from one IWLS step. None for a model that needs IWLS's safeguards."""
        if not len(columns) or columns.tobytes() in self._solutions or not self._normal_equations:
            return None
        gram, right = self._normal_equations
        working = self.design.select(columns).working()
        factor = cholesky(working.gram(gram))
        if (
            not (factor and factor.well_conditioned)
            or (working.column_max_abs() <= working.noise).any()
        ):
            return None
        information = factor
        coef, deviance, score = np.zeros(working.size), inf, None
        step = factor.solve(working.from_raw(right))
        for _ in range(_PASSES):
            sums = yield working.coding @ (coef + step)
            trial = sums.deviance
            if trial == inf and score is None:
                return None
            if trial > deviance * (1 + 1e-13):
                step = step / 4
                continue
            coef, deviance, last, score = coef + step, trial, score, working.from_raw(sums.score)
            if last is not None:
                information = bfgs_update(information, step, last - score)
            step = information.solve(score)
            decrement = float(step @ score)
            row_deviance = deviance / self.totals.nobs
            if decrement <= 1e-9 * row_deviance:
                plain = factor.solve(score)
                newton = Step(
                    plain, working.step_norm(plain, 0 * coef, self.unit), float(plain @ score)
                )
                if newton.size < 1e-3:  # under separation the steps stay long
                    self._optima[columns.tobytes()] = working.to_model(coef + step)
                if is_optimum(newton, sums, row_deviance):
                    return Measure(max(deviance - decrement, 0.0), len(columns))
                if decrement <= 1e-15 * row_deviance:
                    break
        return None

    def penalised_ratio(self, small: Array, large: Array) -> float | None:
        if not (self.firth and has_penalised_likelihood(self.family)):
            return None
        key = large.tobytes()
        if key not in self._penalised:
            self._penalised[key] = PenalisedLikelihood(
                self.design.select(large), self.solution(large)
            )
        return self._penalised[key].within(np.searchsorted(large, small))

    @quiet()
    def score(self, small: Array, large: Array) -> float:
        """What the larger model's columns explain of the smaller's working residuals."""
        if self.firth:
            raise GLMError("test='Rao' needs maximum likelihood fits, not Firth's. Use 'Wald'.")
        eta: Any = partial(safe_eta, np.zeros(len(self.design.max_abs)), self.typical_eta)
        if len(small):
            if np.isnan(self.solution(small).least_deviance):
                return nan
            eta = self.solution(small).eta(self.design.select(small))
        rows = self.design.rows.view(partial(rowwise.working_residuals, self.family, eta))
        design = with_several_absorbed(self.design.select(large).with_rows(rows))
        rows = design.rows
        working = design.working()
        gram, sums = rows.reduce(lambda b: (b.gram(b.weights), b.rmatvec(b.weigh(b.y))))
        factor, score = cholesky(working.gram(gram)), working.from_raw(sums)
        if factor and factor.well_conditioned:
            return float(factor.solve(score) @ score)
        regression = iwls(design, gaussian(), self.control)
        return max(rows.reduce(lambda b: b.total(b.y * b.y)) - regression.deviance, 0.0)

    def pearson(self, columns: Array | None = None) -> float:
        design = self.design if columns is None else self.design.select(columns)
        solution = self.fit.solution if columns is None else self.solution(columns)
        return rowwise.pearson(design, solution)


def _normal_sums(family: Family, typical_eta: float, raw: Array, block: Block) -> tuple[Any, Array]:
    eta = safe_eta(raw, typical_eta, block)
    _, score, weight = family.working(block.y, eta, "observed")
    linear = eta if block.offset is None else eta - block.offset
    return block.gram(block.weigh(weight)), block.rmatvec(block.weigh(weight * linear + score))
