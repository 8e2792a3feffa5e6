"""A fit with absorbed terms as one without, for robust covariances (Frisch, Waugh and Lovell).

The small-sample factors are those of `fixest` (Berge 2018). They leave out the rows that tell
nothing about the coefficients: those predicted perfectly, and those that are alone in a level.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property, partial
from math import nan
from typing import Any, cast

import numpy as np

from pyglm.arrays import Array
from pyglm.design.absorption import Cells, with_cells
from pyglm.design.block import EFFECTS, Block
from pyglm.design.design import Design
from pyglm.design.groups import Group
from pyglm.design.rows import Rows
from pyglm.estimation.absorbed import AbsorbedProblem
from pyglm.model_frame.training import Training
from pyglm.results.absorbed import eta_variance
from pyglm.results.results import Results

VARIANCE = "variance"  # the key of each row's variance of eta, which the columns no longer show


class Partialled:
    """Its `fit` has the columns with the terms projected out, and all of eta as its offset."""

    def __init__(self, fit: Results, leverage: bool = False, singletons: bool = False) -> None:
        solution, design = fit.solution, fit.training.design
        fit.inverse_information("A robust covariance")
        assert solution.absorption is not None
        self.original, self.groups = fit, [grouping.group for grouping in fit.model.groups]
        self._informative = partial(_informative, self.groups, solution.eta(design))
        variance = eta_variance(fit, design) if leverage else None
        weighted = None if singletons else partial(self._informative, self._spent)
        columns = partial(_columns, with_cells_of(fit), solution.absorption.partialled)
        change = partial(_partialled, columns, solution.eta(design), variance, weighted)
        self.fit = fit.with_training(cast(Training, _Changed(fit.training, change)))
        limits = tuple(d._replace(vector=0 * d.vector, effects=()) for d in solution.directions[:1])
        self.fit.solution = replace(
            solution, coef=0 * solution.coef, directions=limits, absorption=None
        )

    @cached_property
    def _spent(self) -> list[Array | None]:
        """For each term, which levels have one observation, once such others are left out."""
        spent: list[Array | None] = [None] * len(self.groups)
        while True:
            counted = partial(_counts, self.groups, partial(self._informative, spent))
            self.counts = self.original.training.design.rows.reduce(counted)
            if not any((own == 1).any() for own in self.counts):
                return spent
            spent = [own <= 1 for own in self.counts]

    @property
    def nobs(self) -> float:
        return float(self.counts[0].sum())

    @property
    def coefficients(self) -> int:
        """Those that are reported and estimated."""
        return int(np.count_nonzero(~self.original.unestimated[self.original.layout.reported]))

    def heteroscedastic_factor(self) -> float:
        """n / (n - k), with all the terms' degrees of freedom in k."""
        fit, df = self.original, self.original.nobs - self.original.rank
        if fit.solution.directions:
            design, keep = fit.training.design, partial(self._informative, self._spent)
            rows = design.rows.view(lambda block: block.with_values(wt=keep(block) * 1.0))
            problem = AbsorbedProblem(self.groups, design.with_rows(rows), None)
            df = self.nobs - self.coefficients - problem.rank(problem.rows)
        return self.nobs / df if df > 0 else nan

    def clustered_factor(self, nested: Sequence[bool]) -> float:
        """(n - 1) / (n - k), where k does not count the terms that are nested in the clusters."""
        k = self.coefficients + any(any(group.ones) for group in self.groups)
        for group, counts, inside in zip(self.groups, self.counts, nested, strict=True):
            levels = int(np.count_nonzero(counts))
            k += sum((levels - 1) * (not inside) if ones else levels for ones in group.ones)
        return (self.nobs - 1) / (self.nobs - k) if self.nobs > k else nan

    def nested(self, column: Any, rows: Rows) -> list[bool]:
        """For each term, whether every level lies in one cluster, the "group" of these rows."""
        return [
            (isinstance(column, str) and column in own.name.split(":"))
            or _is_nested(own.group, rows)
            for own in self.original.model.groups
        ]


def partialled(fit: Results) -> Results:
    """That fit with all its rows, if it has absorbed terms."""
    return Partialled(fit, singletons=True).fit if fit.solution.absorption else fit


def with_cells_of(fit: Results) -> Callable[[Block], Block]:
    """The function that gives a block the raw columns of `Absorption.partialled`."""
    groups = [grouping.group for grouping in fit.model.groups]
    return partial(with_cells, Cells(groups, fit.training.design.rows), False)


def _informative(
    groups: Sequence[Group], eta: Callable[[Block], Array], spent: list[Array | None], block: Block
) -> Array:
    keep = np.isfinite(eta(block)) & (block.weights > 0)
    for group, own in zip(groups, spent, strict=True):
        if own is not None:
            keep &= ~own.take(group.codes(block.values))
    return keep


def _counts(groups: Sequence[Group], keep: Callable[[Block], Array], block: Block) -> Any:
    counts = keep(block) * block.values.get("freq", 1.0)
    return tuple(np.bincount(g.codes(block.values), counts, g.levels) for g in groups)


def _is_nested(group: Group, rows: Rows) -> bool:
    def pairs(block: Block) -> tuple[Array, Array]:
        used = slice(None) if block.zero_weight is None else ~block.zero_weight
        return group.codes(block.values)[used], block.values["group"][used]

    clusters = np.full(group.levels, nan)
    for levels, own in rows.map(pairs):
        earlier = clusters.take(levels)
        clusters[levels] = own
        if (abs(earlier - own) > 0).any() or (clusters.take(levels) != own).any():
            return False
    return True


def _columns(with_cells: Callable[[Block], Block], raw: Array, block: Block) -> Array:
    columns = np.ones((1 + raw.shape[1], len(block.y)))
    columns[1:] = with_cells(block).matvec(raw).T
    return columns


def _partialled(
    columns: Callable[[Block], Array],
    eta: Callable[[Block], Array],
    variance: Callable[[Block], Array] | None,
    informative: Callable[[Block], Array] | None,
    block: Block,
) -> Block:
    values = {name: x for name, x in block.values.items() if name != EFFECTS}
    values["offset"] = eta(block)
    if variance is not None:
        values[VARIANCE] = variance(block)
    if informative is not None and not (keep := informative(block)).all():
        values["wt"] = block.weights * keep
    return Block(partial(columns, block), None, values, block.compiled)


class _Changed:
    """A `Training` whose blocks are changed as they are read, to have the model's columns."""

    def __init__(self, training: Training, change: Callable[[Block], Block]) -> None:
        self.training, self.change, p = training, change, training.design.size
        rows, coding = training.design.rows.view(change), np.eye(p)
        self.design = Design(rows, np.zeros(p), coding, np.ones(1 + p), False)

    def grouped(self, columns: Sequence[Any]) -> tuple[Rows, int]:
        rows, count = self.training.grouped(columns)
        return rows.view(self.change), count

    def with_values(self, **values: Array) -> Rows:
        return self.training.with_values(**values).view(self.change)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.training, name)
