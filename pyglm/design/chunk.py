"""Encoded rows as they are stored, and their division into blocks."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import numpy as np

from pyglm.arrays import Array
from pyglm.design import costs, loops
from pyglm.design.basis import stacked
from pyglm.design.block import LEVEL, Block, Rest
from pyglm.design.columns import Columns, aligned
from pyglm.design.costs import few_enough_for_dummies as few_enough_for_dummies
from pyglm.design.spline_block import LocalSplines, SplineBlock, local_splines
from pyglm.parallel import TINY_VALUES


@dataclass(frozen=True)
class Chunk:
    """Any number of rows: numeric columns, the rest, and `values` such as the response."""

    columns: Columns
    centre: Array  # what is subtracted from each numeric column as it is loaded
    rest: Rest | None = None
    values: dict[str, Array] = field(default_factory=dict)
    expand: bool = False  # whether the rest is so small that dummies are quicker
    scratch: int = 0  # temporary values that a pass needs for each row, if they are many

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name[0] != "_"}

    @property
    def n(self) -> int:
        return self.columns.n

    @property
    def work(self) -> int:
        """About how many values a loaded row holds."""
        if self.rest is None:
            return 1 + self.columns.width
        return 1 + self.columns.width + (self.rest.width if self.expand else self.rest.work)

    def block_rows(self) -> int:
        """Few enough rows for the cache, but enough to repay making and adding their X'WX."""
        if self.n * self.work <= TINY_VALUES:
            return max(self.n, 1)
        # Splines with local support are not loaded, and larger blocks then gain 1.3x.
        local = min(len(self._splines.places), self.work * 3 // 4) if self._splines else 0
        work = self.work - local + self.scratch
        fewer, more = costs.BLOCK_ROWS
        rows = min(costs.BLOCK_VALUES // work, max(self.n // 16, fewer), more)
        width = 1 + self.columns.width + (self.rest.width if self.rest else 0)
        gram_entries = width * (width - (self.rest.absorbed if self.rest else 0))
        rows = max(rows, min(2 * gram_entries // self.work, 2**22 // self.work), 256)
        count = -(-self.n // rows) or 1
        count += count % 2 * (self.n * work > costs.BLOCK_VALUES // 2)  # so that two cores share it
        return -(-self.n // (8 * count)) * 8 or 8  # equal blocks, of whole cache lines

    def block(self, start: int, stop: int) -> Block:
        rows = slice(start, stop)
        values = {
            name: np.asarray(x[rows], None if name.startswith(LEVEL) else np.float64)
            for name, x in self.values.items()
        }
        rest = self.rest.take(rows) if self.rest else None
        if rest and self.expand:
            return Block(np.concatenate([self._load(start, stop), rest.dummies()]), None, values)
        compiled = self.columns.compiled or (rest is not None and rest.compiled and loops.compiled)
        block = Block(partial(self._load, start, stop), rest, values, compiled)
        if self._splines is None:
            return block
        others = Block(partial(self._others._load, start, stop), rest, {}, True)
        return SplineBlock(block, self._splines, rows, others)

    @cached_property
    def _splines(self) -> LocalSplines | None:
        return local_splines(self.columns, self.rest)

    @cached_property
    def _others(self) -> "Chunk":
        """The columns that are not among `_splines`."""
        assert self._splines is not None
        return Chunk(self._splines.others, np.delete(self.centre, self._splines.places - 1))

    def _load(self, start: int, stop: int) -> Array:
        shape = (1 + self.columns.width, stop - start)
        dense = aligned(*shape) if stop - start > costs.ALIGNED_ROWS else np.empty(shape)
        dense[0] = 1.0
        self.columns.load(start, stop, self.centre, dense[1:])
        return dense

    def take(self, rows: Array) -> "Chunk":
        """The rows at these positions."""
        rest = self.rest.take(rows) if self.rest else None
        values = {name: x[rows] for name, x in self.values.items()}
        return replace(self, columns=self.columns.pick(rows), rest=rest, values=values)

    @staticmethod
    def stack(chunks: Sequence["Chunk"]) -> "Chunk":
        """The rows of several chunks, copied into one."""
        first = chunks[0]
        parts = zip(*(chunk.columns.take(slice(None)).arrays for chunk in chunks), strict=True)
        columns = Columns([stacked(part) for part in parts], sum(c.n for c in chunks))
        rest = first.rest.stack([chunk.rest for chunk in chunks]) if first.rest else None
        values = {name: np.concatenate([c.values[name] for c in chunks]) for name in first.values}
        return Chunk(columns, first.centre, rest, values, first.expand)
