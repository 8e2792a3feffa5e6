"""Whether two fits were made on the same rows: the same count of them is not enough."""

from collections.abc import Sequence
from typing import Any, NamedTuple
from zlib import crc32

import numpy as np
import pandas as pd

from pyglm.arrays import Array, to_host
from pyglm.comparison.scope import terms_of
from pyglm.design.block import Block
from pyglm.errors import GLMError
from pyglm.estimation.rank import column_sizes
from pyglm.model_frame.coefficients import AnyModel
from pyglm.model_frame.training import Training
from pyglm.results.results import Results

WAY_OUT = "Drop the rows that lack any of the variables, and fit every model to the rest."


def check_same_rows(fits: Sequence[Results]) -> None:
    """Refuse unless the responses, the weights, the rows' labels and shared columns agree."""
    first, *others = (_Marks.of(fit.model, fit.training) for fit in fits)
    for number, other in enumerate(others, 2):
        if fault := first.difference(other):
            raise GLMError(f"Models 1 and {number} were fitted to {fault}. {WAY_OUT}")


def check_same_strata(fits: Sequence[Results]) -> None:
    if len({frozenset(fit.call.strata) for fit in fits}) > 1:
        raise GLMError(
            "These likelihoods are conditional on different things, and cannot be compared. "
            "Give every model the same strata(), or none."
        )


class _Marks(NamedTuple):
    """What tells one set of rows from another."""

    n: int
    labels: Any
    checksum: int
    sums: dict[str, tuple[float, float]]  # of each plain numeric column, and its rounding error

    @classmethod
    def of(cls, model: AnyModel, training: Training) -> "_Marks":
        design = training.design
        raw = to_host(design.rows.reduce(lambda block: block.rmatvec(block.weights)))
        errors = 1e-10 * raw[0] * (column_sizes(design) + abs(design.shift))
        sums = dict(zip(model.names, zip(design.from_raw(raw), errors, strict=True), strict=True))
        named = model.formula is not None or model.named  # else x1 may be any column
        plain = [v.label for v in terms_of(model).variables if named and v.column]
        shared = {name: sums[name] for name in plain if name in sums}
        return cls(design.rows.n, _labels(training), _checksum(model, training), shared)

    def difference(self, other: "_Marks") -> str | None:
        """Rows of weight zero may be in one fit and not the other."""
        if self.n != other.n and self.checksum != other.checksum:
            return f"different rows, {self.n:,} and {other.n:,} of them"
        labelled = self.n == other.n and self.labels is not None and other.labels is not None
        if labelled and not self.labels.equals(other.labels):
            return f"different rows, although each has {self.n:,}"
        if self.checksum != other.checksum:
            return "different rows, responses or weights, or to the rows in another order"
        for name, (total, error) in self.sums.items():
            if name in other.sums and abs(total - other.sums[name][0]) > error:
                return f"different rows, or different values of {name!r}"
        return None


def _checksum(model: AnyModel, training: Training) -> int:
    """Of the responses and weights in order, however they are divided into blocks."""
    total, seen = 0, np.empty(0)
    for values in training.design.rows.map(_observations):
        if len(model.classes) > 2 and values.shape[1] == 2:  # number the classes as they come
            seen = pd.unique(np.append(seen, values[:, 0]))
            values[:, 0] = pd.Index(seen).get_indexer(values[:, 0])
        total = crc32(values, total)
    return total


def _observations(block: Block) -> Array:
    values = np.column_stack([to_host(block.y), to_host(block.weights)]) + 0.0  # no negative zero
    return np.ascontiguousarray(
        values if block.zero_weight is None else values[~to_host(block.zero_weight)]
    )


def _labels(training: Training) -> Any:
    """Of the rows in use; None if they only count them, as after `reset_index`."""
    if training.frame is None:
        return None
    index = training.frame.index
    if training.rows is not None:
        return index[training.rows]
    return None if index.equals(pd.RangeIndex(len(index))) else index
