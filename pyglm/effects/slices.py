"""Subsets of a table's rows and columns, on which a formula's variables can be evaluated."""

from typing import Any

import numpy as np
import pandas as pd

from pyglm.arrays import Array
from pyglm.data.convert import holds_dates
from pyglm.data.frame import Frame
from pyglm.data.variables import Factor, Variable, take
from pyglm.formula.coding import Categorical
from pyglm.formula.expression import Expression, columns_in
from pyglm.formula.model import Model
from pyglm.formula.scope import Scope
from pyglm.model_frame.coefficients import AnyModel


def columns_read(expression: Expression, model: Model, frame: Frame) -> list[str]:
    """The data columns that an expression reads."""
    name = expression.column
    found = [name] if name is not None else columns_in([expression.tree], frame.keys)
    return [name for name in found if f"${name}" not in model.memory.state]


def most_levels(model: AnyModel, column: str, frame: Frame) -> int:
    """How many levels the largest factor made from this column alone has; 0 if there is none."""
    if not isinstance(model, Model):
        return 0
    own = (v for v in model.terms.variables if columns_read(v, model, frame) == [column])
    kinds = (model.kinds[variable.label] for variable in own)
    return max((len(kind.levels) for kind in kinds if isinstance(kind, Categorical)), default=0)


def is_indicator(x: Array) -> bool:
    return bool(((x == 0) | (x == 1)).all())


class ColumnSubset(Frame):
    """Some rows of some of a table's columns, made from the variables that were read from it."""

    def __init__(self, whole: Frame, variables: dict[str, Variable], n: int) -> None:
        super().__init__(dict.fromkeys(variables, range(n)))
        self.whole, self.variables, self.n = whole, variables, n

    def changed(self, column: str, values: Variable) -> "ColumnSubset":
        return ColumnSubset(self.whole, self.variables | {column: values}, self.n)

    def some(self, rows: Array | slice) -> "ColumnSubset":
        variables = {name: take(variable, rows) for name, variable in self.variables.items()}
        n = len(range(self.n)[rows] if isinstance(rows, slice) else rows)
        return ColumnSubset(self.whole, variables, n)

    def evaluate(self, expression: Expression, model: Model, unseen: str = "nan") -> Variable:
        scope = Scope(self, model.memory)
        scope.unseen = unseen
        return scope.evaluate(expression)

    def column(self, name: str) -> Any:
        """The column in the type that the user's own functions had at the fit."""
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
