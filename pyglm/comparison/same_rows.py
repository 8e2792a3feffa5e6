"""Whether two fits were made on the same rows: the same count of them is not enough."""

from typing import Any
from zlib import crc32

import numpy as np
import pandas as pd

from pyglm.arrays import Array, to_host
from pyglm.design.block import Block
from pyglm.errors import GLMError
from pyglm.training.training import Training

WAY_OUT = "Drop the rows that have gaps in any of the variables, and fit every model to the rest."


def check_same_rows(trainings: list[Training]) -> None:
    """Refuse unless the responses, the weights and the rows' labels agree."""
    first, mark = trainings[0], _checksum(trainings[0])
    for number, other in enumerate(trainings[1:], 2):
        counts = first.design.rows.n, other.design.rows.n
        if _checksum(other) == mark and (counts[0] != counts[1] or _same_labels(first, other)):
            continue
        if counts[0] != counts[1]:
            fault = f"different rows, {counts[0]:,} and {counts[1]:,} of them"
        elif _same_labels(first, other):
            fault = "different rows, responses or weights, or to the rows in another order"
        else:
            fault = f"different rows, although each has {counts[0]:,}"
        raise GLMError(f"Models 1 and {number} were fitted to {fault}. {WAY_OUT}")


def _checksum(training: Training) -> int:
    """Of the responses and weights in order, however they are divided into blocks."""
    total = 0
    for values in training.design.rows.map(_observations):
        total = crc32(values, total)
    return total


def _observations(block: Block) -> Array:
    values = np.column_stack([to_host(block.y), to_host(block.weights)]) + 0.0  # no negative zero
    return np.ascontiguousarray(values if block.idle is None else values[~to_host(block.idle)])


def _same_labels(first: Training, second: Training) -> bool:
    labels = [_labels(first), _labels(second)]
    return any(index is None for index in labels) or bool(labels[0].equals(labels[1]))


def _labels(training: Training) -> Any:
    """Of the rows in use; None if they only count them, as after `reset_index`."""
    if training.frame is None:
        return None
    index = training.frame.index
    if training.rows is not None:
        return index[training.rows]
    return None if index.equals(pd.RangeIndex(len(index))) else index
