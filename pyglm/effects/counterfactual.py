"""The design that some rows would have had, had a column been otherwise."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from pyglm.arrays import Array
from pyglm.data.complete import complete_cases
from pyglm.data.variables import Factor, Variable, numbers, take
from pyglm.design.design import Design
from pyglm.effects.codings import coding_matrix
from pyglm.effects.slices import ColumnSubset, columns_read
from pyglm.formula.coding import Categorical, Numeric
from pyglm.formula.contrasts import Contrast
from pyglm.formula.expression import Expression
from pyglm.formula.kinds import as_fitted
from pyglm.formula.model import Model


@dataclass(frozen=True)
class Counterfactual:
    """A slice of rows with every variable of the formula evaluated, so that a few can change."""

    model: Model
    rows: ColumnSubset
    offsets: tuple[Expression, ...]  # the parts of the offset that are made from columns
    row_values: dict[str, Array]  # "wt", the whole "offset", and any "group"
    variables: dict[str, Variable]  # by label, with the `offsets`
    unseen: str = "nan"  # or else "base" or "average", for new levels

    @classmethod
    def of(
        cls,
        model: Model,
        rows: ColumnSubset,
        offsets: tuple[Expression, ...],
        row_values: dict[str, Array],
        unseen: str = "nan",
    ) -> "Counterfactual":
        empty = cls(model, rows, offsets, row_values, {}, "nan" if unseen == "error" else unseen)
        return replace(empty, variables=empty.rebuilt(empty._expressions(), rows))

    def _expressions(self) -> list[Expression]:
        terms = self.model.terms
        return list(dict.fromkeys([*terms.variables, *terms.group_variables, *self.offsets]))

    def users(self, column: str, smooth: bool = False) -> list[Expression]:
        """The variables and offsets that are made from a column; or only the numeric ones."""
        return [
            e
            for e in self._expressions()
            if column in columns_read(e, self.model, self.rows)
            and not (smooth and isinstance(self.variables[e.label], Factor))
        ]

    def rebuilt(self, users: Iterable[Expression], rows: ColumnSubset) -> dict[str, Variable]:
        """These variables, evaluated on other values of the columns."""
        found = {}
        for expression in users:
            name, variable = expression.label, rows.evaluate(expression, self.model, self.unseen)
            kind = self.model.kinds.get(name)
            if kind is not None:
                variable = as_fitted(variable, kind, name, rows, self.unseen)
            found[name] = variable
        return found

    def at(self, setting: dict[str, Variable]) -> "Counterfactual":
        """These rows, with one value of each of some columns in all of them."""
        rows = self.rows
        for column, value in setting.items():
            rows = rows.changed(column, take(value, np.zeros(rows.n, np.intp)))
        changed = self.rebuilt({e for column in setting for e in self.users(column)}, rows)
        values = self.row_values | {"offset": self._offset(changed)}
        return replace(self, rows=rows, row_values=values, variables=self.variables | changed)

    def design(
        self, changed: dict[str, Variable], weights: Array | None = None, model: Model | None = None
    ) -> Design | None:
        """The design with some variables changed; None if that leaves any row undefined."""
        variables, offsets = self.variables | changed, {o.label for o in self.offsets}
        cases = complete_cases(variables, self.rows, threads=1, offsets=offsets)
        if cases.rows is not None:
            return None
        levels = {name: v.codes for name, v in variables.items() if isinstance(v, Factor)}
        values = self.row_values | {"offset": self._offset(changed)}
        if weights is not None:
            values["wt"] = weights
        return (model or self.model).design(cases, levels, values, 1, self.unseen)

    def _offset(self, changed: dict[str, Variable]) -> Array:
        offset = self.row_values["offset"]
        for name in changed.keys() & {o.label for o in self.offsets}:
            old = numbers(self.variables[name], name)
            # A row without exposure has an offset of -inf, from which nothing can be subtracted.
            offset = np.where(offset == old, 0.0, offset - old) + numbers(changed[name], name)
        return offset


class Factored(NamedTuple):
    """A model with the number 1 in place of a factor. X at any level is a rescaling of its X."""

    model: Model
    sources: Array  # for each column of the full model, the one here that it is a multiple of
    scales: Array  # the multiples, with a row for each level


def factored(model: Model, name: str | None) -> Factored | None:
    """None if the variable is no factor, or if the coding of others depends on its being one."""
    if name is None or not isinstance(kind := model.kinds[name], Categorical):
        return None
    if any(variable.label == name for variable in model.terms.group_variables):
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
