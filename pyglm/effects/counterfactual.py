"""The design that some rows would have had, had a column been otherwise."""

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pyglm.arrays import Array
from pyglm.data.complete import complete_cases
from pyglm.data.variables import Factor, Variable, numbers
from pyglm.design.design import Design
from pyglm.effects.codings import coding_matrix
from pyglm.effects.slices import ColumnSubset, columns_read
from pyglm.formula.coding import Categorical, Numeric
from pyglm.formula.contrasts import Contrast
from pyglm.formula.expression import Expression
from pyglm.formula.kinds import as_fitted
from pyglm.formula.model import Model


class Counterfactual:
    """A slice of rows with every variable of the formula evaluated, so that a few can change."""

    def __init__(
        self, model: Model, rows: ColumnSubset, offsets: Iterable[Expression], offset: Array
    ) -> None:
        self.model, self.rows, self.offset = model, rows, offset
        self.offsets = {o.label for o in offsets}
        self.expressions = [*model.terms.variables, *offsets]
        self.values = {e.label: self._evaluate(e, rows) for e in self.expressions}

    def _evaluate(self, expression: Expression, rows: ColumnSubset) -> Variable:
        name, variable = expression.label, rows.evaluate(expression, self.model)
        kind = self.model.kinds.get(name)
        return variable if kind is None else as_fitted(variable, kind, name, rows, "nan")

    def users(self, column: str, smooth: bool = False) -> list[Expression]:
        """The variables and offsets that are made from a column; or only the numeric ones."""
        return [
            e
            for e in self.expressions
            if column in columns_read(e, self.model, self.rows)
            and not (smooth and isinstance(self.values[e.label], Factor))
        ]

    def rebuilt(self, users: list[Expression], rows: ColumnSubset) -> dict[str, Variable]:
        return {e.label: self._evaluate(e, rows) for e in users}

    def design(
        self, changed: dict[str, Variable], weights: Array, model: Model | None = None
    ) -> Design | None:
        """The design with some variables changed; None if that leaves any row undefined."""
        offset = self.offset
        for name in self.offsets & changed.keys():
            offset = offset + (numbers(changed[name], name) - numbers(self.values[name], name))
        variables = self.values | changed
        cases = complete_cases(variables, self.rows, threads=1, offsets=self.offsets)
        if cases.rows is not None:
            return None
        levels = {name: v.codes for name, v in variables.items() if isinstance(v, Factor)}
        return (model or self.model).design(cases, levels, {"offset": offset, "wt": weights}, 1)


class Factored(NamedTuple):
    """A model with the number 1 in place of a factor, from whose columns each level's follow."""

    model: Model
    sources: Array  # the column of that model that each of the whole one's is a multiple of
    scales: Array  # the multiples, with a row for each level


def factored(model: Model, name: str | None) -> Factored | None:
    """None if the variable is no factor, or if the coding of others depends on its being one."""
    if name is None or not isinstance(kind := model.kinds[name], Categorical):
        return None
    reduced, levels = replace(model, kinds=model.kinds | {name: Numeric()}), len(kind.levels)
    sources, scales = np.zeros(len(model.assign), np.intp), np.ones((levels, len(model.assign)))
    pairs = zip(model.structure.coded, reduced.structure.coded, strict=True)
    for number, (term, rest) in enumerate(pairs, 1):
        columns, places = np.flatnonzero(model.assign == number), np.arange(term.width)
        for variable, own, other, stride in zip(*term, rest.codings, term.strides(), strict=True):
            if variable == name and isinstance(own, Contrast):
                width = len(own.suffixes)
                scales[:, columns] = coding_matrix(own, levels)[:, places // stride % width]
                places = places // (stride * width) * stride + places % stride
            elif own != other:
                return None
        sources[columns] = np.flatnonzero(reduced.assign == number)[places]
    return Factored(reduced, sources, scales)
