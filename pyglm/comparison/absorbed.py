"""Submodels and profile intervals of a fit with absorbed terms, whose effects each refit frees."""

from copy import copy
from dataclasses import replace
from functools import partial

from pyglm.arrays import Array
from pyglm.comparison.nested import Nested
from pyglm.comparison.profile import refitted_intervals
from pyglm.design.groups import Group, total_effects, without_effects
from pyglm.estimation.absorbed import absorb
from pyglm.estimation.likelihood import quiet
from pyglm.estimation.solution import Solution
from pyglm.families import gaussian
from pyglm.inference.own_covariance import own_covariance
from pyglm.results import rowwise
from pyglm.results.results import Results


class AbsorbedRefits(Nested):
    """A negative binomial's theta stays at the fit's estimate, as in MASS."""

    @property
    def groups(self) -> list[Group]:
        return [grouping.group for grouping in self.layout.model.groups]

    def _solve(self, columns: Array) -> Solution:
        design = self.design.select(columns)
        return absorb(self.groups, design, self.family, self.control, self.totals)

    def _refitted(self, columns: Array) -> Results:
        solution, layout = self.solution(columns), replace(self.layout, columns=(columns,))
        effects = partial(total_effects, self.groups, solution.effects)
        training = copy(self.training.with_derived(effects))
        vars(training)["design"] = training.design.select(columns)
        return Results(self.fit.call, layout, solution, training)

    def _fit_of(self, columns: Array) -> Results:
        fit = self._refitted(columns)
        fit.robust = own_covariance(fit)
        return fit

    @quiet()
    def score(self, small: Array, large: Array) -> float:
        fit = self._refitted(small)
        eta = fit.solution.eta(fit.training.design)
        rows = fit.training.design.rows.view(partial(rowwise.working_residuals, self.family, eta))
        design = self.design.select(large).with_rows(rows)
        regression = absorb(self.groups, design, gaussian(), self.control)
        return max(rows.reduce(lambda b: b.total(b.y * b.y)) - regression.deviance, 0.0)

    def pearson(self, columns: Array | None = None) -> float:
        fit = self.fit if columns is None else self._refitted(columns)
        return rowwise.pearson(fit.training.design, fit.solution)


def absorbed_intervals(fit: Results, z: float, columns: Array) -> Array:
    """A row of two ends for each of these columns."""
    design, control = fit.training.design, replace(fit.call.control, trace=False)
    groups = [grouping.group for grouping in fit.model.groups]
    design = design.with_rows(design.rows.view(without_effects))
    refit = partial(absorb, groups, family=fit.family, control=control)
    return refitted_intervals(fit, z, columns, design, refit)
