"""A row-wise result of a fit, on its own rows or on new ones: whole, or a chunk at a time."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pandas as pd

from pyglm.arrays import Array
from pyglm.backends.large import FileTable, LargeTable, is_dask, large_table
from pyglm.data.partition import Types
from pyglm.design.block import Block
from pyglm.design.design import Design
from pyglm.errors import GLMError, check_choice
from pyglm.formula.expression import columns_in
from pyglm.formula.model import Model
from pyglm.model_frame.coefficients import AnyModel
from pyglm.model_frame.large import parsed
from pyglm.model_frame.training import labelled, padded
from pyglm.results.results import Results

_ROW_WISE = ("predict", "fitted", "linear_predictors", "residuals", "influence", "dfbetas")


def predictions(
    fit: Results,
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
    if (table := large_table(newdata, fit.call.control)) is not None:
        chunks = _chunks(fit.model, table, offset)
        return pd.concat(predictions(fit, *chunk, unseen, predictor, columns) for chunk in chunks)
    design, rows, index = fit.model.encode(newdata, offset, unseen, fit.call.control.threads)
    return labelled(padded(design.rows.column(predictor(design)), rows, len(index)), index, columns)


def stream(
    fit: Results, result: str = "predict", newdata: Any = None, **options: Any
) -> Iterator[Any]:
    """A row-wise result a chunk at a time, for when the whole of it would not fit in memory.

    Args:
        result: `"predict"`, `"fitted"`, `"linear_predictors"`, `"residuals"`, `"influence"` or
            `"dfbetas"`.
        newdata: For `"predict"`, any data that `glm` takes; by default the fit's own rows.
        options: The result's other arguments, such as `type=`.

    >>> fit = glm("Purchased ~ Age", ads, binomial())
    >>> sum(len(chunk) for chunk in fit.stream("residuals", type="pearson"))
    400
    """
    check_choice("result", result, [name for name in _ROW_WISE if hasattr(type(fit), name)])
    if options and isinstance(getattr(type(fit), result), property):
        raise GLMError(f"{result!r} takes no options. Stream 'predict' instead.")
    if newdata is None:
        return (_on_run(fit, run, result, options) for run in fit.training.runs())
    if result != "predict":
        raise GLMError(f"{result!r} belongs to the fit's own rows. Only 'predict' takes newdata.")
    table, offset = large_table(newdata, fit.call.control), options.pop("offset", None)
    chunks = [(newdata, offset)] if table is None else _chunks(fit.model, table, offset)
    return (fit.predict(frame, offset=own, **options) for frame, own in chunks)


def _on_run(fit: Results, run: Any, result: str, options: dict[str, Any]) -> Any:
    if options.get("type") == "terms":
        fit.column_means  # noqa: B018 (those of all the rows, which the copy then has too)
    found = getattr(fit.with_training(run), result)
    return found(**options) if callable(found) else found


def _chunks(model: AnyModel, table: LargeTable, offset: Any) -> Iterator[tuple[Any, Any]]:
    """New rows, at least one chunk of them, each with its share of an offset given as values."""
    if isinstance(table, FileTable):
        table.read_as(getattr(model, "column_types", {}), every_line=True)
    table.adopt(
        [v.column for v in model.terms.variables if v.column]
        if isinstance(model, Model)
        else model.columns
    )
    names, types, start = _columns(model, table.columns, offset), Types(), 0
    each = offset is not None and not np.isscalar(offset)
    values = np.asarray(offset.compute() if is_dask(offset) else offset)
    for part in table.progress.track(table.stream(names, types), None, "Reading", lambda p: p.n):
        stop = start + part.n
        if each and len(values) >= stop and isinstance(offset, pd.Series):
            _check_order(offset.index[start:stop], part.index)
        if not each or len(values) >= stop:
            part = part.filled(types.examples)
            rows = part.frame() if isinstance(model, Model) else part.to_pandas()
            yield rows, values[start:stop] if each else offset
        start = stop
    if each and len(values) != start:
        raise GLMError(f"'offset' has {len(values):,} values, but the data has {start:,} rows.")
    if not start:
        yield {name: np.empty(0) for name in names}, offset


def _check_order(given: Any, rows: Any) -> None:
    if not given.equals(rows):
        raise GLMError(
            "The index of 'offset' does not follow the data's rows. Make it a column of the data, "
            "or pass .to_numpy() to match by position."
        )


def _columns(model: AnyModel, columns: list[str], offset: Any) -> list[str]:
    if isinstance(model, Model):
        terms = model.terms
        given = model.offset if offset is None else offset
        used = [*terms.variables, *terms.group_variables, *terms.offsets, *parsed([given], columns)]
        # If one is absent, all are read, so that the refusal can suggest another.
        absent = any(v.column and v.column not in columns for v in terms.variables)
        return columns if absent else columns_in([e.tree for e in used], columns)
    wanted = [name for name in columns if not model.named or name in model.columns]
    return list(
        dict.fromkeys(wanted + columns_in([e.tree for e in parsed([offset], columns)], columns))
    )
