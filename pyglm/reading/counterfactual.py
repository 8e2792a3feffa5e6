"""The design that some rows would have had, had a column been otherwise."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from pyglm.arrays import Array
from pyglm.data.complete import complete_cases
from pyglm.data.convert import holds_dates
from pyglm.data.frame import Frame
from pyglm.data.variables import Factor, Variable, numbers
from pyglm.design.design import Design
from pyglm.formula.expression import Expression
from pyglm.formula.kinds import as_learnt
from pyglm.formula.model import Model
from pyglm.formula.scope import Scope
from pyglm.reading.sample import Sample, take
from pyglm.training.learning import columns_in


def columns_of(expression: Expression, model: Model, frame: Frame) -> list[str]:
    """The data columns that an expression reads."""
    name = expression.column
    found = [name] if name is not None else columns_in([expression.tree], frame.keys)
    return [name for name in found if f"${name}" not in model.memory.learnt]


class Slice(Frame):
    """Some rows of some of a table's columns, made from the variables that were read from it."""

    def __init__(self, whole: Frame, variables: dict[str, Variable], n: int) -> None:
        super().__init__(dict.fromkeys(variables, range(n)))
        self.whole, self.variables, self.n = whole, variables, n

    @classmethod
    def of(cls, sample: Sample, columns: Iterable[str], span: slice = slice(None)) -> "Slice":
        rows = span if sample.rows is None else sample.rows[span]
        variables = {name: take(sample.variable(name), rows) for name in columns}
        return cls(sample.frame, variables, len(range(sample.design.rows.n)[span]))

    def changed(self, column: str, values: Variable) -> "Slice":
        return Slice(self.whole, self.variables | {column: values}, self.n)

    def some(self, rows: Array) -> "Slice":
        variables = {name: take(variable, rows) for name, variable in self.variables.items()}
        return Slice(self.whole, variables, len(rows))

    def evaluate(self, expression: Expression, model: Model) -> Any:
        return Scope(self, model.memory).evaluate(expression)

    def column(self, name: str) -> Any:
        """The column in the type that the user's own functions met it in."""
        if name not in self.variables:
            return super().column(name)
        variable = self.variables[name]
        if isinstance(variable, Factor):
            labels = pd.Categorical.from_codes(variable.codes, variable.levels)
            return np.asarray(labels) if variable.text or variable.logical else labels
        if not isinstance(variable, np.ndarray):
            return variable.values
        original = self.whole.column(name)
        if not holds_dates(original):
            return variable
        dtype = Frame({name: original[:1]}).series(name).dtype
        dates = pd.to_datetime(variable, unit="D", utc=True).round("us")
        dates = dates.tz_convert(getattr(dtype, "tz", None))
        return dates.to_period(dtype.freq) if isinstance(dtype, pd.PeriodDtype) else dates


class World:
    """A slice of rows with every variable of the formula evaluated, so that a few can change."""

    def __init__(
        self, model: Model, rows: Slice, offsets: Iterable[Expression], offset: Array
    ) -> None:
        self.model, self.rows, self.offset = model, rows, offset
        self.offsets = {o.label for o in offsets}
        self.expressions = [*model.terms.variables, *offsets]
        self.values = {e.label: self._evaluate(e, rows) for e in self.expressions}

    def _evaluate(self, expression: Expression, rows: Slice) -> Variable:
        name, variable = expression.label, rows.evaluate(expression, self.model)
        kind = self.model.kinds.get(name)
        return variable if kind is None else as_learnt(variable, kind, name, rows, "nan")

    def users(self, column: str, smooth: bool = False) -> list[Expression]:
        """The variables and offsets that are made from a column; or only the numeric ones."""
        return [
            e
            for e in self.expressions
            if column in columns_of(e, self.model, self.rows)
            and not (smooth and isinstance(self.values[e.label], Factor))
        ]

    def rebuilt(self, users: list[Expression], rows: Slice) -> dict[str, Variable]:
        return {e.label: self._evaluate(e, rows) for e in users}

    def design(self, changed: dict[str, Variable], weights: Array) -> Design | None:
        """The design with some variables changed; None if that leaves any row undefined."""
        offset = self.offset
        for name in self.offsets & changed.keys():
            offset = offset + (numbers(changed[name], name) - numbers(self.values[name], name))
        variables = self.values | changed
        cases = complete_cases(variables, self.rows, threads=1)
        if cases.rows is not None:
            return None
        levels = {name: v.codes for name, v in variables.items() if isinstance(v, Factor)}
        return self.model.design(cases, levels, {"offset": offset, "wt": weights}, 1)
