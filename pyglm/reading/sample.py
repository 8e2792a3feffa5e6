"""The rows that a table or a picture describes: the fit's own, or new ones."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pyglm.arrays import Array
from pyglm.data.complete import where
from pyglm.data.frame import Frame
from pyglm.data.variables import Factor, Multi, Variable
from pyglm.design.design import Design
from pyglm.errors import GLMError
from pyglm.formula.expression import Expression, parse_expression
from pyglm.formula.model import Model, argument
from pyglm.formula.response import numeric
from pyglm.formula.scope import Memory, Scope
from pyglm.results.results import Results
from pyglm.sources.chunked import MemoryRows


@dataclass(frozen=True)
class Sample:
    design: Design
    frame: Frame | None  # the table, where it is in memory
    rows: Array | None  # the positions in it of the design's rows; None for all
    offsets: tuple[Expression, ...] = ()  # the parts of the offset that are made from columns

    def table(self, purpose: str) -> Frame:
        if self.frame is None:
            raise GLMError(
                f"{purpose} needs the data's columns in memory, and this fit holds none. "
                "Pass newdata=, a data frame of all the rows or a sample of them."
            )
        return self.frame

    def column(self, name: str) -> Any:
        """A column on the rows in use, as it was first read."""
        return take(self.table(f"Reading {name!r}").variable(name), self.rows)

    def evaluate(self, role: str, given: Any) -> Any:
        """A column's name, an expression or an array, as a variable on the rows in use."""
        scope = Scope(self.table(f"{role}="), Memory(), {})
        return take(argument(scope, role, given)[1], self.rows)

    def amounts(self, role: str, given: Any) -> Array:
        """Likewise for weights or exposures, which every row must have."""
        values = np.asarray(numeric(self.evaluate(role, given), role), np.float64)
        wrong = ~(np.isfinite(values) & (values >= 0))
        if wrong.any():
            place = where(wrong, self.table(role), self.rows)
            raise GLMError(f"{role}= is {values[wrong][0]:g} {place}. It must be 0 or more.")
        return values


def sample_of(fit: Results, newdata: Any, offset: Any = None, weights: Any = None) -> Sample:
    """The fit's rows with their prior weights, or the complete rows of `newdata`."""
    if newdata is None:
        if offset is not None:
            raise GLMError("offset= belongs to new rows. Pass newdata too.")
        if fit._training is None:
            raise GLMError("A saved model holds no rows. Pass newdata=, the rows to describe.")
        training = fit.training
        frame = training.frame if isinstance(fit.model, Model) else None
        sample = Sample(training.design, frame, training.rows, _offsets(fit, None))
    else:
        frame = Frame(newdata) if isinstance(fit.model, Model) else None
        design, rows, index = fit.model.encode(
            newdata if frame is None else frame, offset, "error", fit.call.control.threads
        )
        if design.rows.n == 0:
            raise GLMError("No rows are left: each row of newdata has a missing value.")
        sample = Sample(design, frame, rows, _offsets(fit, offset))
        if frame is None and weights is not None:
            return _weighted(replace(sample, frame=Frame({"": index}, index)), weights, None)
    return sample if weights is None else _weighted(sample, weights, sample.frame)


def _weighted(sample: Sample, weights: Any, frame: Frame | None) -> Sample:
    design = with_values(sample.design, wt=sample.amounts("weights", weights))
    return replace(sample, design=design, frame=frame)


def _offsets(fit: Results, given: Any) -> tuple[Expression, ...]:
    """As in `predict`, an offset that is given replaces `offset=`, or else the formula's."""
    model = fit.model
    if not isinstance(model, Model):
        return ()
    in_formula = model.terms.offsets if given is None or model.offset else ()
    source = model.offset if given is None else given
    if not isinstance(source, str):
        return in_formula
    try:
        return (*in_formula, parse_expression(source))
    except GLMError:  # a column's name need not be a valid expression
        return (*in_formula, Expression.of_column(source))


def take(variable: Variable, rows: Array | slice | None) -> Any:
    if rows is None:
        return variable
    if isinstance(variable, Factor):
        return variable.take(rows)
    if isinstance(variable, Multi):
        return Multi(variable.values[rows], variable.names)
    return variable[rows]


def with_values(design: Design, **values: Array) -> Design:
    """A design in memory, with more values for each row."""
    rows = design.rows
    if not isinstance(rows, MemoryRows):
        raise GLMError("This needs the rows in memory. Pass newdata=, a data frame.")
    chunk = replace(rows.chunk, values=rows.chunk.values | values)
    return design.with_rows(MemoryRows(chunk, rows.threads))
