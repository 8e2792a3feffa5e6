"""Transforms that learn from a column whose rows are spread over parts."""

import ast
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial, reduce
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from pyglm.arrays import Array
from pyglm.backends.partitions import Partitions
from pyglm.data.frame import Frame
from pyglm.data.partition import Partition, joined
from pyglm.data.variables import Factor, Level, Variable, numbers
from pyglm.errors import GLMError
from pyglm.formula.expression import Expression, columns_in, text
from pyglm.formula.memory import Memory
from pyglm.formula.operators import as_factor
from pyglm.formula.row_wise import not_row_wise
from pyglm.formula.scope import Scope
from pyglm.formula.whole import Whole

_SLAB = 2**21  # distinct values that may be in memory at once
_SIGN = np.uint64(2**63)


class LearningScope(Scope):
    """Evaluates on a few rows, but lets each transform learn from all the parts."""

    def __init__(self, frame: Frame, caller: Mapping[str, Any], parts: Partitions) -> None:
        super().__init__(frame, Memory(), caller)
        self.parts = parts

    def whole(self, node: ast.expr, values: Any) -> Whole:
        if np.ndim(values) != 1:
            return Whole(values)  # which explains why not
        keys = {call: self.key(call) for call in _calls(node)}
        return SpreadWhole(self.parts, partial(_values, self.memory, node, keys))

    def levels(self, node: ast.expr, factor: Factor, used: bool) -> list[Level]:
        keys = {call: self.key(call) for call in _calls(node)}
        examples = joined(list(self.parts.map(partial(_levels, self.memory, node, keys))))
        return super().levels(node, examples.columns[""], used)

    def evaluate(self, expression: Expression) -> Variable:
        if not columns_in([expression.tree], self.frame.keys) and any(
            name.partition(".")[0] in (self.caller or {}) for name in expression.names()
        ):
            raise GLMError(f"{expression.label} must be a column of data that is read in chunks.")
        variable = super().evaluate(expression)
        for call in _calls(expression.tree):
            remembered = self.key(call) in self.memory.state | self.memory.objects
            foreign = not self.is_ours(text(call.func))
            if remembered and foreign and columns_in([call], self.frame.keys):
                raise not_row_wise(text(call))
        return variable


def _calls(tree: ast.AST) -> list[ast.Call]:
    return [node for node in ast.walk(tree) if isinstance(node, ast.Call)]


class _Argument(Scope):
    """Evaluates a piece of an expression, with what its calls have learnt as part of the whole."""

    keys: dict[ast.Call, str]

    def key(self, node: ast.Call) -> str:
        return self.keys[node]


def _values(memory: Memory, node: ast.expr, keys: dict[ast.Call, str], part: Partition) -> Array:
    scope = _Argument(part.frame(), memory)
    scope.keys = keys
    with np.errstate(all="ignore"):
        x = numbers(scope.value(node), text(node))
    return x[np.isfinite(x)]


def _levels(
    memory: Memory, node: ast.expr, keys: dict[ast.Call, str], part: Partition
) -> Partition:
    scope = _Argument(part.frame(), memory)
    scope.keys = keys
    factor = as_factor(scope.labels(node))
    codes = np.unique(factor.codes)
    return Partition({"": replace(factor, codes=codes)}, pd.RangeIndex(len(codes)))


class SpreadWhole(Whole):
    """The same answers as in memory, from passes that bring back only sums and counts."""

    def __init__(self, parts: Partitions, values: Callable[[Partition], Array]) -> None:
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

    def ranked(
        self, within: Sequence[float] | None, distinct: bool
    ) -> tuple[int, Callable[[Array], Array]]:
        ends = self.range() if within is None else within
        runs, sizes = self.parts.derive(partial(_sorted, self.values, ends, distinct))
        n, keys = _distinct(runs, sum(sizes)) if distinct else (sum(sizes), partial(_ranked, runs))
        return n, lambda ranks: _floats(keys(ranks))


def _extent(x: Array) -> tuple[int, float, float]:
    return len(x), x.min(initial=np.inf), x.max(initial=-np.inf)


def _sorted(
    values: Callable[[Partition], Array], ends: Sequence[float], distinct: bool, part: Partition
) -> tuple[Array, int]:
    """A part's values in order, as integers that are in the same order as the floats."""
    x = values(part)
    x = x[(x >= ends[0]) & (x <= ends[1])] + 0.0  # no negative zero
    bits = (np.unique(x) if distinct else np.sort(x)).view(np.uint64)
    return np.where(bits >= _SIGN, ~bits, bits | _SIGN), len(bits)


def _floats(keys: Array) -> Array:
    return np.where(keys >= _SIGN, keys ^ _SIGN, ~keys).view(np.float64)


def _ranked(runs: Partitions, ranks: Array) -> Array:
    """The keys of these ranks, from 0, exactly: each of eight passes settles one byte."""
    found = np.zeros(len(ranks), np.uint64)
    for shift in range(56, -1, -8):
        trials = found[:, None] + (np.arange(256, dtype=np.uint64) << np.uint64(shift))
        below = reduce(np.add, runs.map(partial(np.searchsorted, v=trials)))
        found = trials[np.arange(len(ranks)), (below <= ranks[:, None]).sum(1) - 1]
    return found


def _distinct(runs: Partitions, total: int) -> tuple[int, Callable[[Array], Array]]:
    """How many keys differ, and those of any ranks among them, from a slab of them at a time."""
    inner = _ranked(runs, np.arange(_SLAB, total, _SLAB)).tolist() if total > _SLAB else []
    slabs = list(pairwise(np.array([0, *inner, 2**64 - 1], np.uint64)))

    def slab(i: int) -> Array:
        ends = slabs[i]
        return np.unique(np.concatenate(list(runs.map(lambda k: k[slice(*k.searchsorted(ends))]))))

    starts = np.cumsum([0, *(len(slab(i)) for i in range(len(slabs)))])

    def ranked(ranks: Array) -> Array:
        homes, found = starts.searchsorted(ranks, "right") - 1, np.empty(len(ranks), np.uint64)
        for i in np.unique(homes):
            found[homes == i] = slab(i)[ranks[homes == i] - starts[i]]
        return found

    return int(starts[-1]), ranked
