"""A row-wise result of a fit, on its own rows or on new ones."""

from collections.abc import Callable
from typing import Any

from pyglm.arrays import Array
from pyglm.design.block import Block
from pyglm.design.design import Design
from pyglm.errors import GLMError
from pyglm.training.training import labelled, padded


def predictions(
    fit: Any,
    newdata: Any,
    offset: Any,
    unseen: str,
    predictor: Callable[[Design], Callable[[Block], Array]],
    columns: Any = None,
) -> Any:
    """A Series, or a DataFrame with these `columns`, of what the predictor gives for each row."""
    if newdata is None:
        if offset is not None:
            raise GLMError("offset= belongs to new rows. Pass newdata too.")
        training = fit.training
        return training.by_row(training.design.rows.column(predictor(training.design)), columns)
    design, rows, index = fit.model.encode(newdata, offset, unseen, fit.call.control.threads)
    return labelled(padded(design.rows.column(predictor(design)), rows, len(index)), index, columns)
