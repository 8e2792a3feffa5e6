"""Fitting transforms to a column that is spread over partitions."""

import ast
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial, reduce
from itertools import pairwise
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from pyglm.arrays import Array
from pyglm.backends.partitions import Partitions
from pyglm.data.frame import Frame
from pyglm.data.partition import Partition, joined
from pyglm.data.variables import Factor, Level, Variable, numbers
from pyglm.errors import GLMError
from pyglm.formula.column_statistics import ColumnStatistics, Covariates
from pyglm.formula.expression import Expression, calls_in, columns_in, text
from pyglm.formula.levels import RowWeights
from pyglm.formula.memory import Memory
from pyglm.formula.operators import as_factor
from pyglm.formula.row_wise import not_row_wise
from pyglm.formula.scope import Scope

T = TypeVar("T")

_SLAB = 2**21  # distinct values that may be in memory at once
_SIGN = np.uint64(2**63)


class PartitionedScope(Scope):
    """Evaluates on a few rows, but fits each transform to all the partitions."""

    def __init__(self, frame: Frame, caller: Mapping[str, Any], parts: Partitions) -> None:
        super().__init__(frame, Memory(), caller)
        self.parts = parts
        self.used_in: Callable[[Partition], RowWeights] = lambda part: RowWeights()

    def statistics(self, node: ast.expr, values: Array) -> ColumnStatistics:
        if np.ndim(values) != 1:
            return ColumnStatistics(values)  # raises
        return PartitionedStatistics(self.parts, partial(_values, self._scope_for(node), node))

    def levels(self, node: ast.expr, factor: Factor, used: bool) -> list[Level]:
        examples = joined(list(self.parts.map(partial(_levels, self._scope_for(node), node))))
        return super().levels(node, examples.columns[""], used)

    def level_sums(self, node: ast.expr, factor: Factor) -> Array:
        sums = partial(_level_sums, self._scope_for(node), node, factor.levels, self.used_in)
        return reduce(np.add, self.parts.map(sums))

    def _scope_for(self, node: ast.expr) -> Callable[[Frame], Scope]:
        keys = {call: self.key(call) for call in calls_in(node)}
        return partial(_ArgumentScope, memory=self.memory, keys=keys)

    def evaluate(self, expression: Expression) -> Variable:
        if not columns_in([expression.tree], self.frame.keys) and any(
            name.partition(".")[0] in (self.caller or {}) for name in expression.names()
        ):
            raise GLMError(f"{expression.label} must be a column of data that is read in chunks.")
        variable = super().evaluate(expression)
        for call in calls_in(expression.tree):
            has_state = self.key(call) in self.memory.state | self.memory.objects
            is_users = not self.is_built_in(text(call.func))
            if has_state and is_users and columns_in([call], self.frame.keys):
                raise not_row_wise(text(call))
        return variable


class _ArgumentScope(Scope):
    """Evaluates a subexpression, whose calls have the `keys` that they have in the whole one."""

    def __init__(self, frame: Frame, memory: Memory, keys: dict[ast.Call, str]) -> None:
        super().__init__(frame, memory)
        self.keys = keys

    def key(self, node: ast.Call) -> str:
        return self.keys[node]


def _values(scope: Callable[[Frame], Scope], node: ast.expr, part: Partition) -> Array:
    with np.errstate(all="ignore"):
        x = numbers(scope(part.frame()).value(node), text(node))
    return x[np.isfinite(x)]


def _levels(scope: Callable[[Frame], Scope], node: ast.expr, part: Partition) -> Partition:
    factor = as_factor(scope(part.frame()).labels(node))
    codes = np.unique(factor.codes)
    return Partition({"": replace(factor, codes=codes)}, pd.RangeIndex(len(codes)))


def _level_sums(
    scope: Callable[[Frame], Scope],
    node: ast.expr,
    levels: Sequence[Level],
    used_in: Callable[[Partition], RowWeights],
    part: Partition,
) -> Array:
    return used_in(part).sums(as_factor(scope(part.frame()).labels(node)).recoded(levels))


class PartitionedStatistics(ColumnStatistics):
    """The same results as in memory, from passes that return only sums and counts."""

    def __init__(self, parts: Partitions, values: Callable[[Any], Array]) -> None:
        self.parts, self.values = parts, values

    @cached_property
    def _extent(self) -> tuple[int, float, float]:
        values = self.values
        counts, lows, highs = zip(*self.parts.map(lambda p: _extent(values(p))), strict=True)
        if not sum(counts):
            raise GLMError("Every value is missing.")
        return sum(counts), float(min(lows)), float(max(highs))

    def count(self) -> int:
        return self._extent[0]

    def range(self) -> tuple[float, float]:
        return self._extent[1:]

    def sum(self, function: Callable[[Array], Array]) -> Array:
        self.count()
        values = self.values
        sums = self.parts.map(lambda part: function(x) if len(x := values(part)) else 0)
        return reduce(np.add, sums)

    def order_statistics(
        self, within: Sequence[float] | None, distinct: bool
    ) -> tuple[int, Callable[[Array], Array]]:
        ends = self.range() if within is None else within
        sorted_keys, sizes = self.parts.derive(partial(_sorted, self.values, ends, distinct))
        n, keys = (
            _distinct(sorted_keys, sum(sizes))
            if distinct
            else (sum(sizes), partial(_radix_select, sorted_keys))
        )
        return n, lambda ranks: _floats(keys(ranks))


class PartitionedCovariates(Covariates):
    """Those of one smooth, where each partition is a dict of matrices by the smooths' names."""

    def __init__(self, parts: Partitions, name: str, n: int, width: int) -> None:
        self.parts, self.name, self.n, self.chosen = parts, name, n, range(width)

    def column(self, j: int) -> ColumnStatistics:
        name, j = self.name, self.chosen[j]
        return PartitionedStatistics(self.parts, lambda part: part[name][:, j])

    def map(self, function: Callable[[Array], T]) -> Iterator[T]:
        name, chosen = self.name, slice(self.chosen.start, self.chosen.stop)
        each = self.parts.map(lambda part: list(Covariates(part[name][:, chosen], 1).map(function)))
        return (result for results in each for result in results)


def _extent(x: Array) -> tuple[int, float, float]:
    return len(x), x.min(initial=np.inf), x.max(initial=-np.inf)


def _sorted(
    values: Callable[[Partition], Array], ends: Sequence[float], distinct: bool, part: Partition
) -> tuple[Array, int]:
    """A partition's sorted values as keys: unsigned integers that are ordered as the floats."""
    x = values(part)
    x = x[(x >= ends[0]) & (x <= ends[1])] + 0.0  # no negative zero
    bits = (np.unique(x) if distinct else np.sort(x)).view(np.uint64)
    return np.where(bits >= _SIGN, ~bits, bits | _SIGN), len(bits)


def _floats(keys: Array) -> Array:
    return np.where(keys >= _SIGN, keys ^ _SIGN, ~keys).view(np.float64)


def _radix_select(sorted_keys: Partitions, ranks: Array) -> Array:
    """The keys of these ranks, from 0, by radix selection: one byte in each of eight passes."""
    found = np.zeros(len(ranks), np.uint64)
    for shift in range(56, -1, -8):
        trials = found[:, None] + (np.arange(256, dtype=np.uint64) << np.uint64(shift))
        below = reduce(np.add, sorted_keys.map(partial(np.searchsorted, v=trials)))
        found = trials[np.arange(len(ranks)), (below <= ranks[:, None]).sum(1) - 1]
    return found


def _distinct(sorted_keys: Partitions, total: int) -> tuple[int, Callable[[Array], Array]]:
    """The number of distinct keys, and selection among them, holding one key range at a time."""
    inner = (
        _radix_select(sorted_keys, np.arange(_SLAB, total, _SLAB)).tolist() if total > _SLAB else []
    )
    slabs = list(pairwise(np.array([0, *inner, 2**64 - 1], np.uint64)))

    def slab(i: int) -> Array:
        ends = slabs[i]
        return np.unique(
            np.concatenate(list(sorted_keys.map(lambda k: k[slice(*k.searchsorted(ends))])))
        )

    starts = np.cumsum([0, *(len(slab(i)) for i in range(len(slabs)))])

    def select(ranks: Array) -> Array:
        slab_of, found = starts.searchsorted(ranks, "right") - 1, np.empty(len(ranks), np.uint64)
        for i in np.unique(slab_of):
            found[slab_of == i] = slab(i)[ranks[slab_of == i] - starts[i]]
        return found

    return int(starts[-1]), select
