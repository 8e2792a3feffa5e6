"""A model's terms, offsets and grouped effects as graphs, for any coefficients."""

from collections.abc import Container, Iterable, Mapping
from contextlib import suppress
from math import inf, nan
from typing import Any

import numpy as np

from pyglm.arrays import Array
from pyglm.data.variables import ColumnType
from pyglm.design.groups import Shares
from pyglm.errors import GLMError
from pyglm.export.bases import CellBasis, of_columns, term
from pyglm.export.graph import Node, as_node, case, finite, known, take, total
from pyglm.export.labels import crossed
from pyglm.export.smooths import TracedSmooth
from pyglm.export.variables import Tracer, as_number
from pyglm.formula.coding import Categorical, CodedTerm, Kind, Numeric
from pyglm.formula.contrasts import Contrast
from pyglm.formula.expression import Expression, parse_expression
from pyglm.formula.groups import Grouping
from pyglm.formula.memory import Memory
from pyglm.formula.model import Model
from pyglm.formula.smooth_calls import smooth_call
from pyglm.formula.smooths import Smooth
from pyglm.formula.unseen import base_position, smooth_shares
from pyglm.model_frame.coefficients import AnyModel


class Description:
    """What both exports are made from. A row that `predict` refuses is missing here."""

    def __init__(self, model: AnyModel, table: Container[str], unseen: str, random: bool) -> None:
        self.model, self.unseen = model, unseen
        self.variables: dict[str, CellBasis] = {}  # a factor's has no contrast yet
        self.smooths: dict[str, TracedSmooth] = {}
        self.groups: list[tuple[Grouping, CellBasis]] = []
        self.logical: set[str] = set()
        self.used: set[str] = set()  # the variables of the terms with a nonzero coefficient
        if isinstance(model, Model):
            self.tracer = Tracer(model.memory, _column_types(model), table)
            self.coded = model.structure.coded
            self._trace(model.terms.variables, model.kinds)
            self.groups = [(g, self._cell(g)) for g in model.groups if random or not g.random]
        else:
            self.tracer = Tracer(Memory(), {}, table)
            self.coded = [CodedTerm((name,), (Numeric(),)) for name in model.columns]
            for name in model.columns:
                self.variables[name] = of_columns([finite(as_number(self.tracer.column(name)))])

    def _trace(self, variables: Iterable[Expression], kinds: Mapping[str, Kind]) -> None:
        for variable in (v for v in variables if v.label not in self.variables):
            name, kind = variable.label, kinds[variable.label]
            with self.tracer.tracing(variable):
                if isinstance(kind, Categorical):
                    self.variables[name] = self._factor(self.tracer.whole(variable), kind)
                    if all(isinstance(level, bool) for level in kind.levels):
                        self.logical.add(name)
                elif kind.smooth:
                    self.smooths[name] = self._smooth(variable, kind.smooth)
                    self.variables[name] = of_columns([self.smooths[name].nan_if_missing])
                else:
                    self.variables[name] = _numeric(self.tracer.whole(variable), kind)

    def _factor(self, value: Any, kind: Categorical) -> CellBasis:
        count = len(kind.levels)
        found = self.tracer.position(value, kind.levels, self.unseen != "nan")
        if self.unseen == "base":
            found = take(found, [*range(count), base_position(kind)])
        cells = count + (self.unseen == "average")
        return CellBasis(count, [as_node(1.0)], position=found, cells=cells)

    def _smooth(self, variable: Expression, smooth: Smooth) -> TracedSmooth:
        model, basis = self.model, smooth.basis
        call = smooth_call(variable.tree, self.tracer.is_built_in)
        assert call is not None and isinstance(model, Model)
        if basis.levels and self.unseen != "nan":
            shares = smooth_shares(variable, model.kinds, model.level_weights, self.unseen)
            basis = basis._replace(shares=shares)
        return TracedSmooth(self.tracer, call, basis)

    def _coded(self, name: str, coding: Numeric | Contrast) -> CellBasis:
        basis = self.variables[name]
        if isinstance(coding, Numeric):
            return basis

        def by_level(coef: Array) -> Array:
            if coding.matrix is not None:
                coef = np.array(coding.matrix) @ coef
            elif coding.reference is not None:
                coef = np.insert(coef, coding.reference, 0.0, axis=0)
            if self.unseen != "average":
                return coef
            assert isinstance(self.model, Model)
            weights = self.model.level_weights
            if name in self.logical and name not in weights.totals:  # no value of it is new
                return np.vstack([coef, coef[:1]])
            return np.vstack([coef, weights.shares(name) @ coef])

        return basis._replace(width=len(coding.suffixes), expand=by_level)

    def _sum(self, coded: Iterable[CodedTerm], coef: Array, *by: CellBasis) -> Node:
        """The terms times their columns of `coef`, after an intercept's if there is one more."""
        terms = list(coded)
        start = coef.shape[-1] - sum(own.width for own in terms)
        parts = [term(by, coef[..., :start])] if start else []
        for own in terms:
            mine, start = coef[..., start : start + own.width], start + own.width
            if not mine.any():
                continue
            self.used.update(own.variables)
            if own.smooth:
                parts.append(self.smooths[own.variables[0]].times(mine))
            else:
                parts.append(term([*map(self._coded, own.variables, own.codings), *by], mine))
        return total(parts)

    def product(self, coef: Array) -> Node:
        """X coef, for the columns of the model matrix."""
        return self._sum(self.coded, coef)

    def unused(self) -> Node:
        """Missing where a variable is that no product so far has needed."""
        variables = [own for name, own in self.variables.items() if name not in self.used]
        cells = [cell for own, cell in self.groups if not own.group.ones[0]]
        return total(own.nan_if_missing() for own in variables + cells)

    def offset(self, given: str | None) -> Node:
        """As `Model.encode` chooses it. Only minus infinity, the log of no exposure, is valid."""
        own, in_formula = self.model.offset, tuple[Expression, ...]()
        if given is None and own is True:
            raise GLMError(
                "The fit's offset was an array. Name the column or expression that gives it, as "
                "in offset='log(exposure)'."
            )
        if not isinstance(given, str | None):
            raise GLMError("offset= must be a column's name or an expression, and not its values.")
        if isinstance(self.model, Model):
            in_formula = self.model.formula_offsets(given is not None)
        argument = given if given is not None else own
        expressions = [
            *in_formula,
            *([self._argument(argument)] if isinstance(argument, str) else []),
        ]
        offset = total(as_number(self.tracer.trace(expression)) for expression in expressions)
        return case((offset < inf, offset))

    def _argument(self, text: str) -> Expression:
        if not self.tracer.is_column(text):
            with suppress(GLMError):  # a loaded model does not know the columns of its table
                return parse_expression(text)
        return Expression.of_column(text)

    def effects(self, prefix: str = "", bounded: bool = False) -> Node:
        """The grouped terms' share of a predictor; if `bounded`, that of their finite effects."""
        parts = []
        for grouping, cell in self.groups:
            table = grouping.effects
            if cell.cells > len(table):
                table = np.vstack([table, grouping.new_effects(self.unseen)])
            table = np.where(np.isfinite(table), table, 0.0) if bounded else table
            own = grouping.prefixes.index(prefix) if any(grouping.prefixes) else 0
            parts.append(self._share(grouping, cell, np.hsplit(table, len(grouping.prefixes))[own]))
        return known(total(parts))

    def shares(self, shares: Shares) -> Node:
        """The same, for the tables of a direction of separation."""
        tables, parts = {group.number: table for group, table in shares}, []
        for own, cell in self.groups:
            if (table := tables.get(own.number)) is not None:
                new = table[: cell.cells - len(table)] * (self.unseen == "base")
                parts.append(self._share(own, cell, np.vstack([table, new])))
        return total(parts)

    def _share(self, grouping: Grouping, cell: CellBasis, table: Array) -> Node:
        ends = np.cumsum([len(own.assign) for own in grouping.structures])
        pairs = zip(grouping.structures, np.split(table, ends[:-1], axis=1), strict=True)
        return total(self._sum(own.coded, columns, cell) for own, columns in pairs)

    def _cell(self, grouping: Grouping) -> CellBasis:
        """Each row's cell, with one more for the new ones if they get a prediction."""
        count, priced = len(grouping.cells), grouping.random or self.unseen != "nan"
        positions = []
        for factor, levels in zip(grouping.factors, grouping.levels, strict=True):
            value = self.tracer.trace(factor)
            if self.unseen == "nan":  # where a value beyond the bands of cut() is missing
                self.tracer.outside = []
            positions.append(self.tracer.position(value, levels, priced))
        cell, sizes = positions[0], list(map(len, grouping.levels))
        if len(positions) > 1:
            cells = np.array(np.unravel_index(grouping.cells, sizes))
            places = np.array([*range(count), count if priced else nan])
            cell = crossed(positions, sizes, cells, places)
        for own in grouping.terms:
            self._trace(own.columns.variables, grouping.kinds)
        return CellBasis(count + priced, [as_node(1.0)], position=cell, cells=count + priced)


def _numeric(value: Any, kind: Numeric) -> CellBasis:
    basis = value if isinstance(value, CellBasis) else of_columns([as_number(value)])
    if basis.width != len(kind.suffixes):
        raise GLMError("It is a matrix. Give each of its columns a name in the data.")
    return basis if basis.cells > 1 else basis._replace(powers=[*map(finite, basis.powers)])


def _column_types(model: Model) -> dict[str, ColumnType]:
    """With the columns that only their levels show to be text, such as the caller's variables."""
    types = dict(model.column_types)
    for variable in model.terms.variables:
        levels = getattr(model.kinds[variable.label], "levels", ())
        if variable.column and any(isinstance(level, str) for level in levels):
            types.setdefault(variable.column, ColumnType("labels"))
    return types
