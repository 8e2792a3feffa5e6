"""A fitted formula: its terms, levels and transforms, without the data."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from pyglm.arrays import Array
from pyglm.data.complete import Cases, complete_cases
from pyglm.data.frame import Frame
from pyglm.data.variables import ColumnType, Factor, Level, Variable
from pyglm.design.design import Design
from pyglm.design.rows import Rows
from pyglm.errors import GLMError, listing
from pyglm.formula.coding import Categorical, Kind
from pyglm.formula.expression import Expression, parse_expression
from pyglm.formula.groups import Grouping, group_values
from pyglm.formula.kinds import as_fitted
from pyglm.formula.memory import Memory
from pyglm.formula.response import Roles, numeric, offset_values
from pyglm.formula.scope import Scope
from pyglm.formula.smooths import SmoothTerm
from pyglm.formula.structure import Structure, structure_of
from pyglm.formula.terms import Terms
from pyglm.formula.unseen import LevelWeights, has_average, smooth_shares


class _NoOffset(float):
    """An `offset=` that sets every offset of the model to zero."""


NO_OFFSET = _NoOffset(0.0)


class Encoded(NamedTuple):
    """New data as a design. Rows with a missing value are left out of it."""

    design: Design
    rows: Array | None
    index: pd.Index  # of all the new rows


@dataclass(frozen=True)
class Model:
    formula: str
    terms: Terms
    kinds: dict[str, Kind]
    memory: Memory
    classes: tuple[Level, ...] = ()  # the response's labels, if it has any
    offset: str | bool = False  # the `offset=` expression, or True if it was given as values
    column_types: dict[str, ColumnType] = field(default_factory=dict)  # by which new files are read
    # With several formulas, the numbers of each one's terms. The main formula's name is empty.
    term_subsets: dict[str, tuple[int, ...]] = field(default_factory=dict)
    groups: tuple[Grouping, ...] = ()  # absorbed and random terms, which have no columns here
    level_weights: LevelWeights = field(default=LevelWeights({}), compare=False, repr=False)

    @cached_property
    def structure(self) -> Structure:
        return structure_of(self.terms, self.kinds)

    @property
    def names(self) -> pd.Index:
        """The column names, as a view, so that setting one Index's name affects no other."""
        return self.structure.names.view()

    @property
    def assign(self) -> Array:
        """The number of each column's term, from 1, with 0 for the intercept."""
        return self.structure.assign

    @property
    def smooths(self) -> tuple[SmoothTerm, ...]:
        """Each smooth, and each level's if it has a factor as `by`."""
        return self.structure.smooths

    @property
    def term_labels(self) -> list[str]:
        return self.terms.labels

    @property
    def intercept(self) -> bool:
        return self.terms.intercept

    def with_effects(self, effects: Sequence[Array], rows: Rows) -> "Model":
        """With the fitted effects of the grouped terms, which then add to the offset of rows."""
        pairs = zip(self.groups, effects, strict=True)
        return replace(self, groups=tuple(own.fitted(table, rows) for own, table in pairs))

    def without_groups(self) -> "Model":
        """With every absorbed or random effect at zero, so that new rows need no levels."""
        return (
            replace(self, terms=replace(self.terms, groups=()), groups=()) if self.groups else self
        )

    def codes(self, cases: Cases) -> dict[str, Array]:
        """For each factor, the position of each row's value among the fitted levels."""
        return {
            name: cases.take(name).recoded(kind.levels).codes
            for name, kind in self.kinds.items()
            if isinstance(kind, Categorical)
        }

    def design(
        self,
        cases: Cases,
        levels: dict[str, Array],
        values: dict[str, Array],
        threads: int | None,
        unseen: str = "nan",
    ) -> Design:
        """The design of these cases, given the level of each factor in each row."""
        shares = self._shares(cases, unseen) if unseen in ("base", "average") else None
        if self.groups:
            values = values | group_values(self.groups, cases, unseen, shares)
        return self.structure.design(cases, levels, values, threads, shares)

    def _shares(self, cases: Cases, unseen: str) -> dict[str, Array]:
        """The levels' weights, for each factor or smooth that has a new level in these cases."""
        averaged = (name for name, variable in cases.variables.items() if has_average(variable))
        shares = {name: self.level_weights.shares(name) for name in averaged}
        for v in self.terms.variables:
            smooth = getattr(self.kinds[v.label], "smooth", None)
            if smooth and 0 < smooth.basis.levels == cases.ranges[v.label][1][-1]:
                shares[v.label] = smooth_shares(v, self.kinds, self.level_weights, unseen)
        return shares

    def encode(
        self, data: Any, offset: Any = None, unseen: str = "error", threads: int | None = None
    ) -> Encoded:
        """The design of new data, under the fitted levels and transforms."""
        data = data.to_frame().T if isinstance(data, pd.Series) else data  # one row
        frame = data if isinstance(data, Frame) else Frame(data)
        frame.read_text(self.kinds, threads)
        scope = Scope(frame, self.memory)
        scope.unseen = unseen
        variables = {
            v.label: as_fitted(scope.evaluate(v), self.kinds[v.label], v.label, frame, unseen)
            for v in self.terms.variables
        }
        for grouping in self.groups:
            variables = grouping.evaluate(scope, unseen) | variables
        offsets = self._offsets(scope, offset)
        cases = complete_cases(variables | offsets, frame, threads=threads, offsets=offsets)
        values = offset_values(cases, Roles(offsets=tuple(offsets)))
        levels = {n: cases.take(n).codes for n in self.kinds if isinstance(variables[n], Factor)}
        return Encoded(self.design(cases, levels, values, threads, unseen), cases.rows, frame.index)

    def _offsets(self, scope: Scope, given: str | ArrayLike | None) -> dict[str, Variable]:
        """An offset that is given replaces the fit's `offset=`, or failing that the formula's."""
        if given is None and self.offset is True:
            raise GLMError(
                "The fit's offset was an array, so new data needs one too: pass offset= to "
                "predict. An offset given by name or in the formula is re-evaluated by itself."
            )
        if given is NO_OFFSET:
            return {}
        in_formula = self.formula_offsets(given is not None)
        offsets = {o.label: numeric(scope.evaluate(o), o.label) for o in in_formula}
        if given is not None or self.offset:
            name, values = argument(scope, "offset", self.offset if given is None else given)
            offsets[name] = numeric(values, name)
        return offsets

    def formula_offsets(self, given: bool) -> tuple[Expression, ...]:
        """The formula's offsets that new data needs, if it is `given` an offset or not."""
        if given and not self.offset and len(self.terms.offsets) > 1:
            raise GLMError(
                f"The formula has the offsets {listing(o.label for o in self.terms.offsets)}, and "
                "offset= could stand for either or for both. Put their columns in the new data."
            )
        return self.terms.offsets if not given or self.offset else ()

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "structure"}


def argument(scope: Scope, role: str, given: str | ArrayLike) -> tuple[str, Variable]:
    """`weights`, `offset` or `subset`, as a name for messages and a variable."""
    frame = scope.frame
    if isinstance(given, str):
        expression = Expression.of_column(given) if given in frame else parse_expression(given)
        return f"{role} = {given}", scope.evaluate(expression)
    return role, frame.aligned(np.full(frame.n, given) if np.isscalar(given) else given, role)
