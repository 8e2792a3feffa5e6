"""A model's terms, offsets and grouped effects as graphs, for any coefficients."""

from collections.abc import Container, Iterable, Mapping
from contextlib import suppress
from math import inf, nan
from typing import Any

import numpy as np

from pyglm.arrays import Array
from pyglm.data.variables import ColumnType
from pyglm.errors import GLMError
from pyglm.export.bases import Basis, of_columns, term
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

    def __init__(self, model: AnyModel, table: Container[str], unseen: str) -> None:
        self.model, self.unseen = model, unseen
        self.variables: dict[str, Basis] = {}  # a factor's has no contrast yet
        self.smooths: dict[str, TracedSmooth] = {}
        self.used: set[str] = set()  # the variables of the terms with a nonzero coefficient
        if isinstance(model, Model):
            self.tracer = Tracer(model.memory, _column_types(model), table)
            self.coded = model.structure.coded
            self._trace(model.terms.variables, model.kinds)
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
                elif kind.smooth:
                    self.smooths[name] = self._smooth(variable, kind.smooth)
                    self.variables[name] = of_columns([self.smooths[name].witness])
                else:
                    self.variables[name] = _numeric(self.tracer.whole(variable), kind)

    def _factor(self, value: Any, kind: Categorical) -> Basis:
        count = len(kind.levels)
        found = self.tracer.position(value, kind.levels, self.unseen != "nan")
        if self.unseen == "base":
            found = take(found, [*range(count), base_position(kind)])
        cells = count + (self.unseen == "average")
        return Basis(count, [as_node(1.0)], position=found, cells=cells)

    def _smooth(self, variable: Expression, smooth: Smooth) -> TracedSmooth:
        model, basis = self.model, smooth.basis
        call = smooth_call(variable.tree, self.tracer.is_built_in)
        assert call is not None and isinstance(model, Model)
        if basis.levels and self.unseen != "nan":
            shares = smooth_shares(variable, model.kinds, model.level_weights, self.unseen)
            basis = basis._replace(shares=shares)
        return TracedSmooth(self.tracer, call, basis)

    def _coded(self, name: str, coding: Numeric | Contrast) -> Basis:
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
            return np.vstack([coef, self.model.level_weights.shares(name) @ coef])

        return basis._replace(width=len(coding.suffixes), expand=by_level)

    def _sum(self, coded: Iterable[CodedTerm], coef: Array, *by: Basis) -> Node:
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
        return total(own.witness() for name, own in self.variables.items() if name not in self.used)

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

    def effects(self, random: bool) -> Node:
        """The share of the absorbed terms, and of the `random` ones."""
        groups = getattr(self.model, "groups", ())
        return known(total(self._grouped(own) for own in groups if random or not own.random))

    def _grouped(self, grouping: Grouping) -> Node:
        effects, priced = grouping.effects, grouping.random or self.unseen != "nan"
        positions = []
        for factor, levels in zip(grouping.factors, grouping.levels, strict=True):
            value = self.tracer.trace(factor)
            if self.unseen == "nan":  # where a value beyond the bands of cut() is missing
                self.tracer.outside = []
            positions.append(self.tracer.position(value, levels, priced))
        cell, count = positions[0], len(effects)
        if len(positions) > 1:
            sizes = list(map(len, grouping.levels))
            cells = np.array(np.unravel_index(grouping.cells, sizes))
            cell = crossed(
                positions, sizes, cells, np.array([*range(count), count if priced else nan])
            )
        if priced:
            effects = np.vstack([effects, grouping.new_effects(self.unseen)])
        by = Basis(len(effects), [as_node(1.0)], position=cell, cells=len(effects))
        for own in grouping.terms:
            self._trace(own.columns.variables, grouping.kinds)
        parts, start = [], 0
        for structure in grouping.structures:
            stop = start + len(structure.assign)
            parts.append(self._sum(structure.coded, effects[:, start:stop], by))
            start = stop
        return total(parts)


def _numeric(value: Any, kind: Numeric) -> Basis:
    basis = value if isinstance(value, Basis) else of_columns([as_number(value)])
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
