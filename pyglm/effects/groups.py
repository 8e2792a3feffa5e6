"""The `by` argument: the rows in groups, and totals for each group."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from math import prod
from typing import NamedTuple, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from pyglm.arrays import Array, contiguous, to_host
from pyglm.data.convert import as_levels
from pyglm.data.variables import Factor, Level, Variable
from pyglm.design import costs, matrices
from pyglm.design.block import LEVEL, Block
from pyglm.design.design import Design
from pyglm.design.groups import SLOPE
from pyglm.design.one_block import OneBlock
from pyglm.design.rows import Rows
from pyglm.effects.sample import Sample
from pyglm.effects.totals import Totaller, row_weights
from pyglm.errors import GLMError
from pyglm.formula.response import numeric
from pyglm.model_frame.coefficients import AnyModel
from pyglm.model_frame.recover import Reader, recovered

By: TypeAlias = str | ArrayLike | list[str | ArrayLike] | None
Labels: TypeAlias = dict[str, list[Level]]  # the levels of an index, each with a value for each row

MISSING = "(missing)"
_MOST_GROUPS = 10_000


class Groups(NamedTuple):
    sample: Sample  # whose blocks hold each row's "group", from 0
    labels: Labels
    weights: Array  # the total of each group


def listed(by: By) -> list[str | ArrayLike]:
    """The grouping variables, each a name, an expression or an array."""
    return [] if by is None else list(by) if isinstance(by, list | tuple) else [by]


def groups_of(model: AnyModel, sample: Sample, by: By) -> Groups:
    """The combinations of these variables that occur, in order, with the first varying slowest."""
    readers, levels = list[Reader](), dict[str, tuple[Level, ...]]()
    for i, given in enumerate(listed(by)):
        name = given if isinstance(given, str) else str(getattr(given, "name", None) or f"by{i}")
        if name in levels:
            raise GLMError(f"by= names {name!r} twice.")
        sample, read, own = grouping_variable(model, sample, given, f"by{i}")
        if own is None:
            values = _distinct(sample, read)
            read, own = partial(_position, values, read), as_levels(_rounded(values))
        readers.append(read)
        levels[name] = (*own, MISSING)
    shape = tuple(map(len, levels.values()))
    if prod(shape) > 2**62:
        raise _too_many_groups()
    cell = partial(_cell, readers, shape)
    cells = _distinct(sample, cell)
    group = partial(_position, cells, cell)
    sample = sample.with_read("group", 0, lambda part: part.design.rows.column(group))
    codes: Array = np.unravel_index(cells, shape)
    labels = {name: [levels[name][i] for i in own] for name, own in zip(levels, codes, strict=True)}
    return Groups(sample, labels, sample.design.rows.reduce(partial(_weights, len(cells))))


def grouping_variable(
    model: AnyModel, sample: Sample, by: str | ArrayLike, key: str = "by"
) -> tuple[Sample, Reader, tuple[Level, ...] | None]:
    """How to read `by` from a block, where it is kept as `key`: as numbers, or as level codes."""
    column = by if isinstance(by, str) and by in sample.frame else None
    if column is None and (found := recovered(model, sample.design, by)):
        return sample, *found
    source: str | Variable
    if column is None:
        source = values = sample.evaluate("by", by)
    else:
        examples = sample.examples([column], model)
        source, values = column, examples.variable(column)
        if examples.whole.labels(column) and (labels := sample.frame.labels(column)):
            source = values = labels.take(sample.source.rows)
    levels = values.in_order(values.levels) if isinstance(values, Factor) else None
    sample = sample.with_read(key, source, partial(_group_values, source, levels))
    kind = float if levels is None else np.intp
    return sample, lambda block: to_host(block.values[key]).astype(kind, copy=False), levels


def _group_values(by: str | Variable, levels: tuple[Level, ...] | None, sample: Sample) -> Array:
    """Numbers, or level codes in which a missing value is one past the last."""
    values = sample.evaluate("by", by) if isinstance(by, str) else by
    if levels is None:
        return numeric(values, "by")
    assert isinstance(values, Factor)
    codes = values.recoded(levels).codes.astype(np.intp)
    return np.where(codes < 0, len(levels), codes)


def _distinct(sample: Sample, read: Reader) -> Array:
    def limited(values: Array) -> Array:
        if len(values) > _MOST_GROUPS:
            raise _too_many_groups()
        return values

    return sample.design.rows.reduce(
        lambda block: limited(np.sort(pd.unique(read(block)))),
        lambda first, second: limited(np.union1d(first, second)),
    )


def _too_many_groups() -> GLMError:
    return GLMError(
        f"by= makes more than {_MOST_GROUPS:,} groups. Use fewer variables, or put a number in "
        "bands, as in by='cut(x, 5)'."
    )


def _rounded(values: Array) -> list[float]:
    """Without NaN, and without the rounding error of a column that was centred."""
    return [float(f"{x:.15g}") for x in values[~np.isnan(values)]]


def _position(values: Array, read: Reader, block: Block) -> Array:
    return np.searchsorted(values, read(block))


def _cell(readers: list[Reader], shape: tuple[int, ...], block: Block) -> Array:
    return np.ravel_multi_index([read(block) for read in readers], shape)


def _weights(count: int, block: Block) -> Array:
    return np.bincount(group_codes(block), to_host(row_weights(block)), count).astype(float)


def group_codes(block: Block) -> Array:
    return to_host(block.values["group"]).astype(np.intp)


class GroupedTotaller(Totaller):
    """Another's totals for each group, along a new axis after that of the settings, if any.

    Each block is split by group, so that the rows are read once however many groups there are.
    """

    def __init__(self, inner: Totaller, count: int) -> None:
        self.inner, self.count = inner, count

    def total(self, design: Design) -> Array:
        return self._by_group(design, self.inner.total)

    def fixed(self, design: Design, columns: Array, settings: Array) -> Array:
        method = partial(self.inner.fixed, columns=columns, settings=settings)
        return self._by_group(design, method).swapaxes(0, 1)

    def scaled(self, design: Design, sources: Array, scales: Array) -> Array:
        method = partial(self.inner.scaled, sources=sources, scales=scales)
        return self._by_group(design, method).swapaxes(0, 1)

    def slopes(self, design: Design, columns: Array) -> Array:
        return self._by_group(design, partial(self.inner.slopes, columns=columns)).swapaxes(0, 1)

    def _by_group(self, design: Design, method: Callable[[Design], Array]) -> Array:
        coding, work, count = design.with_rows(Rows()), design.rows.work, self.count
        if prod(design.coding.shape) <= costs.DENSE_CODING_ENTRIES:
            coding = replace(coding, coding=matrices.dense(design.coding))

        def totals(block: Block) -> Array | None:
            codes, found = group_codes(block), None
            order = np.argsort(codes.astype(np.min_scalar_type(count)), kind="stable")
            for rows in np.split(order, np.flatnonzero(np.diff(codes[order])) + 1):
                own = method(coding.with_rows(OneBlock(_subset(block, rows), work)))
                found = np.zeros((count, *own.shape)) if found is None else found
                found[codes[rows[:1]]] = own
            return found

        return design.rows.reduce(totals)


def _subset(block: Block, rows: Array) -> Block:
    dense = contiguous(block.dense[:, rows])
    given = {"wt": block.wt, "offset": block.offset}
    values = {k: x[..., rows] for k, x in given.items() if x is not None}
    values |= {k: x[rows] for k, x in block.values.items() if k.startswith((LEVEL, SLOPE))}
    rest = None if block.rest is None else block.rest.take(rows)
    return Block(dense, rest, values | {"y": dense[0]}, block.compiled)  # y gives only the length
