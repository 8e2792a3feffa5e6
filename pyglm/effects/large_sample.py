"""A sample in files or on a cluster, which is processed a partition at a time."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeVar

import numpy as np
import pandas as pd

from pyglm.arrays import Array
from pyglm.backends.chunked import MemoryRows, spread_positions
from pyglm.backends.partitions import EncodedPartition, Partitions
from pyglm.capacity import lacks_memory
from pyglm.data.partition import Partition, PartitionFrame, joined
from pyglm.data.variables import Factor, Variable
from pyglm.design.rows import Rows
from pyglm.effects.sample import Given, Sample
from pyglm.effects.slices import ColumnSubset, most_levels
from pyglm.errors import GLMError
from pyglm.model_frame.coefficients import AnyModel
from pyglm.model_frame.large_training import LargeTraining
from pyglm.model_frame.training import Training

T = TypeVar("T")

_EXAMPLE_ROWS = 50_000
_GATHERED_COPIES = 16  # of a column, while an expression is evaluated and then partitioned


@dataclass(frozen=True)
class LargeSample(Sample):
    source: LargeTraining
    encoded: Partitions  # those of the source, with any values that were added

    def map(self, function: Callable[[Sample], T], names: Collection[str]) -> Iterator[T]:
        self.check(names)
        used = [i for i, n in enumerate(self.source.sizes) if n]
        parts, sample = self.source.frame.table.parts(names), self._of_partition()
        return self.encoded.only(used).map(lambda *both: function(sample(*both)), parts.only(used))

    def examples(self, names: Collection[str], model: AnyModel) -> ColumnSubset:
        if not names:
            return ColumnSubset(self.frame, {}, 0)
        # Enough values to tell a number from an indicator, and from the levels of its factors.
        few = {name: 3 + most_levels(model, name, self.frame) for name in names}
        found = self.map(partial(_examples, few, _EXAMPLE_ROWS / self.design.rows.n), names)
        frame = joined(list(found)).frame()
        return ColumnSubset(frame, {name: frame.variable(name) for name in names}, frame.n)

    def evaluate(self, role: str, given: Given) -> Variable:
        if shortfall := lacks_memory(self.frame.n, 1, _GATHERED_COPIES):
            raise GLMError(
                f"For {role}=, whole columns must come into memory, {shortfall}. "
                "Give a column's name, or as newdata= a data frame with a sample of the rows."
            )
        return super().evaluate(role, given)

    def with_read(self, key: str, given: object, read: Callable[[Sample], Array]) -> Sample:
        """Only an array, or an expression, which may depend on whole columns, is gathered."""
        named, sample = isinstance(given, str) and given in self.frame, self._of_partition()
        if named or (np.isscalar(given) and not isinstance(given, str)):
            parts = self.source.frame.table.parts([str(given)] * named)
            encoded, _ = self.encoded.derive(
                lambda own, part: _added(key, own, read(sample(own, part))), parts
            )
        else:
            values = np.split(read(self), np.cumsum(self.source.sizes[:-1], dtype=int))
            encoded, _ = self.encoded.derive(partial(_added, key), values)
        rows = encoded.rows(self.source.sizes, self.design.rows.work, self.source.centre)
        return replace(self, design=self.design.with_rows(rows), encoded=encoded)

    def _of_partition(self) -> Callable[[EncodedPartition, Partition], Sample]:
        """A function from a partition to its sample. It holds no rows, so workers can take it."""
        coding, centre, offsets = self.design.with_rows(Rows()), self.source.centre, self.offsets

        def sample(own: EncodedPartition, part: Partition) -> Sample:
            design = coding.with_rows(MemoryRows(replace(own.chunk, centre=centre), 1))
            return Sample(Training(design, part.frame(), own.rows), design, offsets)

        return sample


def _added(key: str, own: EncodedPartition, values: Array) -> tuple[EncodedPartition, None]:
    chunk = replace(own.chunk, values=own.chunk.values | {key: values})
    return own._replace(chunk=chunk), None


def _examples(few: dict[str, int], share: float, sample: Sample) -> Partition:
    """A share of the rows, with each level, or a number's extremes and a `few` other values."""
    columns, frame, rows = sample.columns(few), sample.frame, sample.source.rows
    chosen: list[Array] = [spread_positions(columns.n, share)]
    for name, x in columns.variables.items():
        values = pd.Series(x.codes if isinstance(x, Factor) else x)
        firsts = np.flatnonzero(~values.duplicated())
        chosen.append(firsts if isinstance(x, Factor) else firsts[: few[name]])
        chosen.append([values.argmin(), values.argmax()])
    places = np.unique(np.concatenate(chosen))
    assert isinstance(frame, PartitionFrame)
    part = Partition({name: frame.compact(name) for name in few}, pd.RangeIndex(frame.n))
    return part.take(places if rows is None else rows[places])
