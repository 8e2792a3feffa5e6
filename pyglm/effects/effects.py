"""Counterfactual averages of a model's mean, with their gradients in the coefficients."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from pyglm.arrays import Array
from pyglm.capacity import lacks_memory
from pyglm.design.design import Design
from pyglm.design.groups import Group
from pyglm.effects.changes import Change, changes_of
from pyglm.effects.groups import By, GroupedTotaller, Labels, groups_of, listed
from pyglm.effects.rebuilt import rebuilt_totals
from pyglm.effects.sample import Sample
from pyglm.effects.settings import Axis, Names, Setting, combinations
from pyglm.effects.totals import (
    MeanTotaller,
    Totaller,
    VectorTotaller,
    row_weights,
    with_columns_set,
)
from pyglm.effects.which_rows import sample_of
from pyglm.errors import GLMError
from pyglm.formula.model import Model
from pyglm.inference.delta_method import combined_variance
from pyglm.results.estimability import not_estimable
from pyglm.results.results import Results

Vcov: TypeAlias = str | ArrayLike | None


class Averages(NamedTuple):
    """For each change, an array of means by values by rows, of an average and then its gradient.

    The means are a model's classes, if it has any. The values are those of the change; for a slope
    they are zero and the slope. The rows are the settings of `at` crossed with the groups.
    """

    by_change: list[Array]
    at: Labels
    by: Labels


def mean_totaller(fit: Results, absorbed: Sequence[Group] = ()) -> Totaller:
    several = fit.layout.several
    return (
        VectorTotaller(fit.layout, fit.solution)
        if several
        else MeanTotaller(fit.solution, absorbed)
    )


def class_labels(fit: Results) -> Labels:
    """The level of an index for a model that has a mean for each class."""
    return {"class": list(fit.model.classes)} if fit.family.categorical else {}


@dataclass(frozen=True)
class Standardisation:
    """Averages over a sample's rows, with some columns set to the same value in every row."""

    fit: Results
    sample: Sample

    def changes(self, variables: Names) -> list[Change]:
        """The change of each of these columns, or of all that the terms use."""
        fit, sample = self.fit, self.sample
        is_new = fit.has_rows and sample.source is not fit.training
        return changes_of(fit.model, sample, sample_of(fit, None) if is_new else sample, variables)

    @np.errstate(all="ignore")
    def averages(self, changes: list[Change], at: dict[str, Axis], by: By = None) -> Averages:
        """A group whose weights are all zero is left out."""
        sample, totaller, labels = self.sample, mean_totaller(self.fit, self._absorbed), Labels()
        if by := [x for x in listed(by) if not (isinstance(x, str) and x in at)]:
            sample, labels, weights = groups_of(self.fit.model, sample, by)
            totaller = GroupedTotaller(totaller, len(weights))
        else:
            weights = np.array([sample.design.rows.reduce(lambda b: float(row_weights(b).sum()))])
        if not len(kept := np.flatnonzero(weights > 0)):
            raise GLMError("No rows are left: every weight is zero.")
        settings, at_labels = combinations(at)
        self._check_memory(changes, len(settings) * len(weights))
        found = []
        for totals in self._totals(totaller, sample, changes, settings):
            # From settings by values by groups by means.
            totals = totals.reshape(*totals.shape[:2], len(weights), -1, totals.shape[-1])
            means = (totals[:, :, kept] / weights[kept, None, None]).transpose(3, 1, 0, 2, 4)
            found.append(means.reshape(*means.shape[:2], -1, means.shape[-1]))
        labels = {name: [own[i] for i in kept] for name, own in labels.items()}
        return Averages(found, at_labels, labels)

    @property
    def _absorbed(self) -> list[Group]:
        return [grouping.group for grouping in self.fit.model.groups if not grouping.random]

    def _check_memory(self, changes: list[Change], rows: int) -> None:
        count = rows * sum(len(change.names) + 1 for change in changes)
        size = self.fit.layout.size + sum(own.levels * own.width for own in self._absorbed)
        if rows > 1 and (shortfall := lacks_memory(count, size)):
            raise GLMError(
                f"There are {count:,} averages, each with a gradient in all the coefficients, "
                f"{shortfall}. Ask for fewer in variables=, by= or at=."
            )

    def _totals(
        self, totaller: Totaller, sample: Sample, changes: list[Change], settings: list[Setting]
    ) -> list[Array]:
        """For each change, its totals at each setting."""
        model, found = self.fit.model, {}
        rebuilt = [change for change in changes if settings[0] or not change.direct]
        if rebuilt and isinstance(model, Model):
            threads = self.fit.call.control.threads
            totals = rebuilt_totals(totaller, model, sample, rebuilt, settings, threads)
            found = dict(zip(map(id, rebuilt), totals, strict=True))
        if direct := [change for change in changes if id(change) not in found]:
            each = [list(_direct_totals(totaller, d, direct)) for d in self._set(sample, settings)]
            found |= zip(map(id, direct), map(np.array, zip(*each, strict=True)), strict=True)
        return [found[id(change)] for change in changes]

    def _set(self, sample: Sample, settings: list[Setting]) -> Iterator[Design]:
        """The design at each setting of some columns of X."""
        for setting in settings:
            design = sample.design
            for name, value in setting.items():
                design = with_columns_set(
                    design, np.flatnonzero(self.fit.model.names == name), value
                )
            yield design


def _direct_totals(totaller: Totaller, design: Design, changes: list[Change]) -> Iterator[Array]:
    """The slopes share one pass over the rows."""
    columns = [change.moved[0] for change in changes if change.is_slope]
    slopes = iter(totaller.slopes(design, np.array(columns)) if columns else ())
    for change in changes:
        if change.is_slope:
            yield np.array([0 * (slope := next(slopes)), slope])
        else:
            yield change.totals(totaller, design)


def standard_errors(fit: Results, gradient: Array, vcov: Vcov) -> Array:
    """For a fit that is already `using` this `vcov`.

    A matrix has no entries for infinite coefficients, so it gives NaN for whatever involves them.
    """
    lacking = fit.separation and not isinstance(vcov, str)
    return np.sqrt(combined_variance(fit, gradient, vcov if lacking else None, strict=True))


def mean_errors(fit: Results, means: Array, vcov: Vcov) -> tuple[Array, Array]:
    """Estimates and standard errors, from rows that hold an average and then its gradient."""
    estimate, gradient = means[:, 0], np.where(np.isfinite(means[:, 1:]), means[:, 1:], 0.0)
    null = fit.solution.null
    # A gradient that should be zero on the null vector's columns holds rounding error there.
    noise = 0.0 if null is None else 1e-5 * abs(gradient).max(1) * abs(null).max()
    estimate = np.where(not_estimable(fit.solution, gradient, noise), np.nan, estimate)
    se = standard_errors(fit, gradient, vcov)
    at_limit = bool(fit.solution.directions) & (abs(gradient).max(1, initial=0.0) < 1e-100)
    return estimate, np.where(at_limit | ~np.isfinite(estimate), np.nan, se)
