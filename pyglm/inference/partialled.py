"""A fit with absorbed terms as one without, for robust covariances (Frisch, Waugh and Lovell).

The small-sample factors are those of `fixest` (Berge 2018). They leave out the rows that tell
nothing about the coefficients: those predicted perfectly, and those that are alone in a level.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from math import nan
from typing import Any, cast

import numpy as np

from pyglm.arrays import Array
from pyglm.design.absorption import AbsorbedCells, with_cells
from pyglm.design.block import EFFECTS, Block
from pyglm.design.design import Design
from pyglm.design.groups import Group
from pyglm.design.rows import Rows
from pyglm.estimation.absorbed import AbsorbedProblem
from pyglm.estimation.likelihood import safe_eta
from pyglm.model_frame.training import Training
from pyglm.results.absorbed import eta_variance
from pyglm.results.results import Results

VARIANCE = "variance"  # the key of each row's variance of eta, which the columns no longer show


Spent = list[Array] | None  # for each term, the levels whose rows are left out


class Partialled:
    """Its `fit` has the columns with the terms projected out, and all of eta as its offset."""

    def __init__(self, fit: Results, leverage: bool = False, singletons: bool = False) -> None:
        solution, training = fit.solution, fit.training
        fit.inverse_information("A robust covariance")
        assert solution.absorption is not None
        assert solution.absorption.partialled is not None
        self.original, self.groups = fit, [grouping.group for grouping in fit.model.groups]
        self.design, known = training.design, solution.absorption.counts
        limits = None if known else solution.eta(self.design)
        self._keep = partial(_informative, self.groups, limits)
        self.counts = known or self._counted(partial(self._keep, None))
        self._spent = [own == 0 for own in self.counts]
        while not singletons and any((own == 1).any() for own in self.counts):
            before, self._spent = self._spent, [own <= 1 for own in self.counts]
            lost = self._counted(partial(_lost, self._keep, before, self._spent))
            self.counts = tuple(a - b for a, b in zip(self.counts, lost, strict=True))
        cells = partial(with_cells, AbsorbedCells(self.groups, self.design.rows), False)
        change = _Change(
            partial(_columns, cells, np.asfortranarray(solution.absorption.partialled)),
            partial(
                safe_eta, self.design.raw(solution.coef), solution.totals.typical_eta(fit.family)
            ),
            eta_variance(fit, self.design) if leverage else None,
            partial(self._keep, self._spent),
        )
        zeros = np.zeros(solution.absorption.partialled.shape[1])
        named = {own.name: own.group for own in fit.model.groups if len(own.factors) == 1}
        self.fit = fit.with_training(cast(Training, _Changed(training, change, named, len(zeros))))
        self.fit.solution = replace(solution, coef=zeros, directions=(), absorption=None)

    def _counted(self, chosen: Callable[[Block], Array]) -> tuple[Array, ...]:
        return self.design.rows.reduce(partial(_counts, self.groups, chosen))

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
            design, keep = self.design, partial(self._keep, self._spent)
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
    return partial(with_cells, AbsorbedCells(groups, fit.training.design.rows), False)


def _informative(
    groups: Sequence[Group], eta: Callable[[Block], Array] | None, spent: Spent, block: Block
) -> Array:
    keep = np.ones(len(block.y), bool) if block.zero_weight is None else ~block.zero_weight
    for group, own in zip(groups, spent or (), strict=False):
        if own.any():
            keep &= ~own.take(group.codes(block.values))
    return keep if eta is None else keep & np.isfinite(eta(block))


def _lost(keep: Callable[[Spent, Block], Array], before: Spent, now: Spent, block: Block) -> Array:
    return keep(before, block) & ~keep(now, block)


def _counts(groups: Sequence[Group], chosen: Callable[[Block], Array], block: Block) -> Any:
    rows = np.flatnonzero(chosen(block))
    counts = block.values["freq"][rows] if "freq" in block.values else np.ones(len(rows))
    return tuple(1.0 * np.bincount(g.codes(block.values)[rows], counts, g.levels) for g in groups)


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


@dataclass
class _Change:
    columns: Callable[[Block], Array]
    eta: Callable[[Block], Array]
    variance: Callable[[Block], Array] | None
    informative: Callable[[Block], Array]

    def __call__(self, block: Block) -> Block:
        if not (keep := self.informative(block)).all():
            block = block.with_values(wt=block.weights * keep)
        values = {name: x for name, x in block.values.items() if name != EFFECTS}
        values["offset"] = self.eta(block)
        if self.variance is not None:
            values[VARIANCE] = self.variance(block)
        return Block(partial(self.columns, block), None, values, block.compiled)


class _Changed:
    """A `Training` whose blocks are changed as they are read, to have the model's columns."""

    def __init__(
        self, training: Training, change: Callable[[Block], Block], named: dict[str, Group], p: int
    ) -> None:
        self.training, self.change, self.named = training, change, named
        rows = training.design.rows.view(change)
        self.design = Design(rows, np.zeros(p), np.eye(p), np.ones(1 + p), False)

    def check(self) -> None:
        """The rows have just been checked."""

    def grouped(self, columns: Sequence[Any]) -> tuple[Rows, int]:
        if len(columns) == 1 and isinstance(columns[0], str) and columns[0] in self.named:
            own = self.named[columns[0]]  # whose codes the rows have already
            return self.design.rows.view(
                lambda b: b.with_values(group=own.codes(b.values))
            ), own.levels
        rows, count = self.training.grouped(columns)
        return rows.view(self.change), count

    def with_values(self, **values: Array) -> Rows:
        return self.training.with_values(**values).view(self.change)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.training, name)
