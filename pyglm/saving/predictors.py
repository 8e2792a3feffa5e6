"""How a saved model turns new data into its columns."""

import ast
import re
from collections.abc import Callable, Container, Sequence
from dataclasses import replace
from math import prod
from typing import Any

import numpy as np

from pyglm.arrays import Array
from pyglm.data.text import exact_spellings
from pyglm.data.variables import ColumnType
from pyglm.errors import GLMError
from pyglm.formula.coding import Categorical, Kind, Numeric
from pyglm.formula.contrasts import Contrast, dummies
from pyglm.formula.expression import Expression, parse_expression
from pyglm.formula.functions import LABELLING
from pyglm.formula.groups import Grouping
from pyglm.formula.memory import Memory
from pyglm.formula.model import Model
from pyglm.formula.terms import GroupTerm, Terms
from pyglm.formula.unseen import LevelWeights
from pyglm.model_frame.coefficients import AnyModel
from pyglm.model_frame.matrix import MatrixModel
from pyglm.saving.record import Record
from pyglm.saving.smooths import read_smooth, write_smooth
from pyglm.saving.supplied import Supplied
from pyglm.saving.transform_state import read_state, write_expression

Fields = dict[str, Any]


def write_model(model: AnyModel, columns: Container[str] | None) -> Fields:
    if isinstance(model, Model):
        return _write_formula(model, columns)
    return {
        "type": "matrix",
        "columns": model.columns,
        "match_by_name": model.named,
        "add_intercept": model.add_intercept,
        "constant_column": model.constant,
        "classes": model.classes,
        "offset_argument": model.offset,
    }


def read_model(
    record: Record, formula: str | None, names: Sequence[str], supplied: Supplied
) -> AnyModel:
    """`names` are those of its columns."""
    if record.choice("type", "formula", "matrix") == "formula":
        return _read_formula(record, formula or "", names, supplied)
    columns = record.texts("columns")
    return MatrixModel(
        columns=columns,
        named=record.flag("match_by_name"),
        add_intercept=record.flag("add_intercept"),
        constant=record.optional(lambda key: record.count(key, len(columns)), "constant_column"),
        classes=record.labels("classes"),
        offset=record.flag("offset_argument"),
    )


def _write_formula(model: Model, columns: Container[str] | None) -> Fields:
    def written(expression: Expression) -> Fields:
        if (column := expression.column) is not None:  # new data brings it, wherever the fit did
            plain = expression == Expression.of_column(column)
            return {"column": column} if plain else {"expression": expression.source}
        return write_expression(expression, model.memory, columns)

    terms, offset = model.terms, model.offset
    places = {variable.label: i for i, variable in enumerate(terms.variables)}
    return {
        "type": "formula",
        "response": terms.response and _write_response(terms.response, model.memory),
        "classes": model.classes,
        "intercept": terms.intercept,
        "borrowed_intercept": terms.borrowed_intercept,
        "columns": [{"name": k, **v._asdict()} for k, v in model.column_types.items()],
        "variables": [
            written(v) | _write_kind(model.kinds[v.label], model.level_weights.totals.get(v.label))
            for v in terms.variables
        ],
        "terms": [
            {"type": "fixed", "variables": [places[v.label] for v in term]} for term in terms.terms
        ],
        "groups": [_write_grouping(grouping, written) for grouping in model.groups],
        "offsets": [written(o) for o in terms.offsets],
        "offset_argument": _write_offset(offset, model.memory, columns)
        if isinstance(offset, str)
        else offset,
    }


def _write_grouping(grouping: Grouping, written: Callable[[Expression], Fields]) -> Fields:
    def term(own: GroupTerm) -> Fields:
        slopes = [[places[v.label] for v in slope] for slope in own.columns.terms]
        terms = [{"type": "fixed", "variables": slope} for slope in slopes]
        return {"intercept": own.columns.intercept, "terms": terms, "correlated": own.correlated}

    slopes = {v.label: v for own in grouping.terms for v in own.columns.variables}
    places = {name: i for i, name in enumerate(slopes)}
    factors = zip(grouping.terms[0].by, grouping.factors, grouping.levels, strict=True)
    return {
        "type": "random" if grouping.random else "absorbed",
        "factors": [{"by": v.source, **written(f), "levels": own} for v, f, own in factors],
        "cells": grouping.cells if len(grouping.levels) > 1 else None,
        "variables": [written(v) | _write_kind(grouping.kinds[k]) for k, v in slopes.items()],
        "terms": list(map(term, grouping.terms)),
        "prefixes": list(grouping.prefixes) if any(grouping.prefixes) else None,
        "effects": grouping.effects.ravel(),
        "average": grouping.average,
    }


def _read_grouping(number: int, record: Record, read: Callable[[Record], Expression]) -> Grouping:
    factors, entries = record.records("factors"), record.records("variables")
    random = record.choice("type", "random", "absorbed") == "random"
    variables = list(map(read, entries))
    by = tuple(parse_expression(entry.text("by")) for entry in factors)

    def term(entry: Record) -> GroupTerm:
        slopes = tuple(_read_term(slope, variables) for slope in entry.records("terms"))
        columns = Terms(None, slopes, entry.flag("intercept"), (), ())
        return GroupTerm(by, columns, random, entry.flag("correlated"))

    terms, levels = tuple(map(term, record.records("terms"))), [f.labels("levels") for f in factors]
    matching = terms and by and tuple(map(read, factors)) == terms[0].factors
    record.require(matching, "factors", "those of one or more terms")
    size = prod(map(len, levels))
    cells = np.array(record.positions("cells", size) if len(by) > 1 else range(size), np.int64)
    kinds = {v.label: _read_kind(entry) for v, entry in zip(variables, entries, strict=True)}
    used = {v.label for own in terms for v in own.columns.variables}
    record.require(used == kinds.keys(), "variables", "those of the terms")
    prefixes = record.optional(record.texts, "prefixes") or ("",)
    grouping = Grouping(number, terms, tuple(levels), cells, kinds, tuple(prefixes))
    effects, width = np.array(record.labels("effects", (int, float)), float), grouping.group.width
    record.require(len(effects) == len(cells) * width, "effects", "one for each level and column")
    average = None if random else np.array(record.labels("average", (int, float)), float)
    record.require(average is None or len(average) == width, "average", "one for each column")
    return replace(grouping, effects=effects.reshape(-1, width), average=average)


def _write_response(response: Expression, memory: Memory) -> Fields:
    """Predictions do not evaluate it, so a model is not held back by what it needs."""
    if response.column is not None:
        return {"column": response.column}
    try:
        fields = write_expression(response, memory, None)
    except GLMError:
        return {"expression": response.source}
    return {key: value for key, value in fields.items() if key != "needs"}


def _write_offset(text: str, memory: Memory, columns: Container[str] | None) -> Fields:
    """The text of `offset=` names a column if there is one so named, and need not then parse."""
    try:
        expression = (
            Expression.of_column(text) if text in (columns or ()) else parse_expression(text)
        )
    except GLMError:
        expression = Expression.of_column(text)
    return write_expression(expression, memory, columns) | {"expression": text}


def _read_formula(record: Record, formula: str, names: Sequence[str], supplied: Supplied) -> Model:
    memory = Memory(trusted=False)

    def read(entry: Record) -> Expression:
        if entry.has("column"):
            return Expression.of_column(entry.text("column"))
        expression = parse_expression(entry.text("expression"))
        read_state(entry, expression, memory, supplied)
        return expression

    entries = record.records("variables")
    variables = list(map(read, entries))
    variables = [x if (own := _as_named(x, names)) in variables else own for x in variables]
    groupings = enumerate(record.records("groups"))
    groups = tuple(_read_grouping(number, entry, read) for number, entry in groupings)
    terms = Terms(
        response=read(record.record("response")) if record.has("response") else None,
        terms=tuple(_read_term(term, variables) for term in record.records("terms")),
        intercept=record.flag("intercept"),
        offsets=tuple(map(read, record.records("offsets"))),
        mentioned=tuple(variables),
        borrowed_intercept=bool(record.optional(record.flag, "borrowed_intercept")),
        groups=tuple(term for grouping in groups for term in grouping.terms),
    )
    kinds = {v.label: _read_kind(entry) for v, entry in zip(variables, entries, strict=True)}
    record.require(len(terms.variables) == len(variables), "variables", "those of the terms")
    offset: str | bool
    if isinstance(record.fields.get("offset_argument"), dict):
        offset = (entry := record.record("offset_argument")).text("expression")
        if len(entry.fields) > 1:  # else it may be a column's name, which need not parse
            read(entry)
    else:
        offset = record.flag("offset_argument")
    types = {} if record.has("columns") else _implied_types(variables, kinds)
    for entry in record.optional(record.records, "columns") or ():
        kind = entry.choice("kind", "numbers", "dates", "logicals", "labels")
        types[entry.text("name")] = ColumnType(kind, entry.texts("labels"))
    weighed = (pair for pair in zip(variables, entries, strict=True) if pair[1].has("weights"))
    weights = LevelWeights({v.label: _read_weights(entry) for v, entry in weighed})
    classes = record.labels("classes")
    return Model(formula, terms, kinds, memory, classes, offset, types, {}, groups, weights)


def _as_named(variable: Expression, names: Sequence[str]) -> Expression:
    """Files before version 3 have a plain column where the coefficients say Q("name")."""
    for name in (name for name in names if variable.column is not None and "Q(" in name):
        for call in re.findall(r'(?:^|:)(Q\("(?:[^"\\]|\\.)*"\))', name):
            if (found := parse_expression(call)).column == variable.column:
                return found
    return variable


def _read_weights(record: Record) -> Array:
    weights = record.array("weights", len(record.labels("levels")))
    record.require(weights.min() >= 0 and weights.any(), "weights", "0 or more, and not all 0")
    return weights


def _implied_types(variables: list[Expression], kinds: dict[str, Kind]) -> dict[str, ColumnType]:
    """For a file that does not list its columns: what its plain variables and factors show."""
    types = {}
    for variable in variables:
        node, kind = variable.tree, kinds[variable.label]
        while isinstance(node, ast.Call) and getattr(node.func, "id", "") in LABELLING:
            node = node.args[0]
        text = isinstance(kind, Categorical) and [x for x in kind.levels if isinstance(x, str)]
        if isinstance(node, ast.Name) and text:
            types[node.id] = ColumnType("labels", exact_spellings(text))
    return types


def _read_term(record: Record, variables: list[Expression]) -> tuple[Expression, ...]:
    record.choice("type", "fixed")
    places = record.positions("variables", len(variables))
    record.require(0 < len(places) == len(set(places)), "variables", "distinct, and not empty")
    return tuple(variables[i] for i in places)


def _write_kind(kind: Kind, weights: Array | None = None) -> Fields:
    if isinstance(kind, Numeric):
        if kind.smooth:
            return {"type": "smooth", **write_smooth(kind.smooth)}
        return {"type": "numeric", "suffixes": kind.suffixes}
    contrast = kind.contrast
    coding: Fields = {"reference": contrast.reference}
    if contrast.matrix is not None:
        coding = {"suffixes": contrast.suffixes, "contrasts": contrast.matrix}
    coding |= {} if weights is None else {"weights": weights}
    return {"type": "factor", "levels": kind.levels, **coding}


def _read_kind(record: Record) -> Kind:
    if record.choice("type", "numeric", "factor", "smooth") == "smooth":
        smooth = read_smooth(record)
        return Numeric(smooth.names, smooth)
    if record.text("type") == "numeric":
        record.require(suffixes := record.texts("suffixes"), "suffixes", "one or more")
        return Numeric(suffixes)
    levels = record.labels("levels")
    record.require(1 < len(levels) == len(set(levels)), "levels", "two or more, all different")
    if not record.has("contrasts"):
        return Categorical(levels, dummies(levels, record.count("reference", len(levels))))
    suffixes = record.texts("suffixes")
    matrix = record.array("contrasts", len(levels), len(suffixes))
    return Categorical(levels, Contrast(suffixes, tuple(map(tuple, matrix.tolist()))))
