"""A formula on a table in memory."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from pyglm.arrays import Array
from pyglm.call import Call
from pyglm.data.complete import Cases, complete_cases, missing
from pyglm.data.frame import Frame
from pyglm.data.text import exact_spellings
from pyglm.data.variables import ColumnType, Factor, Level, Variable, logical
from pyglm.design.design import Design
from pyglm.errors import GLMError, listing
from pyglm.families import VectorFamily
from pyglm.formula import limits
from pyglm.formula.coding import Categorical, code_terms
from pyglm.formula.expression import columns_in
from pyglm.formula.groups import infer_groups
from pyglm.formula.kinds import contrast_wishes, infer_kind, single
from pyglm.formula.memory import Memory
from pyglm.formula.model import Model, argument
from pyglm.formula.response import (
    Roles,
    classes_with_weight,
    numeric,
    response_classes,
    row_values,
    row_weights,
)
from pyglm.formula.scope import Scope
from pyglm.formula.terms import Terms, parse_formulas
from pyglm.formula.unseen import LevelWeights
from pyglm.model_frame.smooths import smooth_kinds
from pyglm.model_frame.training import Training


def from_table(
    call: Call,
    frame: Frame,
    caller: Mapping[str, Any],
    fitting: bool = True,
    memory: Memory | None = None,
    n: int | None = None,
) -> tuple[Model, Training]:
    """Evaluate the formula, fit its levels and transforms, and encode the complete rows.

    The frame may hold only example rows of a larger source. Then `n` is the source's number of
    rows, and `memory` has the transforms that were fitted to it.
    """
    terms, subsets = parse_formulas(call.terms_formula, call.all_formulas, list(frame.keys))
    if fitting and terms.response is None:
        raise GLMError(f"The formula {call.formula!r} has no response. Write it as 'y ~ terms'.")
    scope = Scope(frame, memory or Memory(), caller)
    scope.chosen = chosen = subset_rows(scope, call.subset)
    frame.read_text((v.label for v in terms.variables), call.control.threads)
    cases, roles = _weighed_cases(call, terms, scope)
    variables = cases.variables
    smooths = smooth_kinds(terms, scope, cases, call.control.threads)
    used = {
        v.label: cases.take(v.label)
        if isinstance(variables[v.label], Factor)
        else variables[v.label]
        for v in terms.variables
    }
    factors = {name: v for name, v in used.items() if isinstance(v, Factor)}
    specs = contrast_wishes(call.contrasts, list(factors), variables.keys() - used.keys())
    kinds = {name: infer_kind(v, name, n or cases.n, specs.get(name)) for name, v in used.items()}
    kinds |= smooths
    classes: tuple[Level, ...] = ()
    values = {}
    if fitting and roles.response:
        classes = response_classes(cases.take(roles.response), roles.response, call.family)
        if call.family.ordered:
            classes = classes_with_weight(cases, roles, classes, n is None)
        values = row_values(cases, frame, roles, call.family, classes)
    offset = call.offset if isinstance(call.offset, str) else call.offset is not None
    types = _column_types(frame, terms)
    grouped = terms.groups and fitting
    groups = infer_groups(terms, cases, n or cases.n, _prefixes(call, classes)) if grouped else ()
    model = Model(
        str(call.formula), terms, kinds, scope.memory, classes, offset, types, subsets, groups
    )
    _check_same_coding(model)
    if not fitting:
        limits.check_matrix(cases.n, model.structure.coded)
    elif call.penalty is None:
        sparse = call.plain and not model.smooths
        limits.check_layout(model.structure.layout(), model.structure.coded, sparse)
    levels = {
        name: factors[name].recoded(kind.levels).codes
        for name, kind in kinds.items()
        if isinstance(kind, Categorical)
    }
    design = model.design(cases, levels, values, call.control.threads)
    if levels:
        model = replace(model, level_weights=LevelWeights.of_rows(kinds, levels, values.get("wt")))
    return model, training_of(call, design, frame, cases, chosen)


def _prefixes(call: Call, classes: tuple[Level, ...]) -> tuple[str, ...]:
    """Those of the predictors with random effects of their own. Most families share one set."""
    if not (isinstance(call.family, VectorFamily) and call.family.symmetric):
        return ("",)
    return tuple(own.prefix for own in call.family.predictors(classes) if own.offset)


def _weighed_cases(call: Call, terms: Terms, scope: Scope) -> tuple[Cases, Roles]:
    """The complete rows. They are evaluated twice if a variable needs their weights."""
    scope.used = None
    while True:
        variables, roles = evaluate(call, terms, scope)
        cases = usable_cases(call, variables, scope.frame, scope.chosen)
        if not scope.provisional:
            return cases, roles
        scope.weigh(row_weights(cases, roles))


def _check_same_coding(model: Model) -> None:
    """The formulas share one model matrix, so a term must have the same columns in each."""
    for name, numbers in model.term_subsets.items():
        shared = (model.structure.coded[i - 1] for i in numbers if i)
        own = code_terms(model.terms.subset(numbers), model.kinds)
        for i, here, there in zip(filter(None, numbers), own, shared, strict=True):
            if here.width != there.width:
                raise GLMError(
                    f"The term {model.term_labels[i - 1]!r} of {name or 'the main'} formula would "
                    "be coded differently beside the terms of the other. Give both formulas an "
                    "intercept, and each interaction its main effects."
                )


def _column_types(frame: Frame, terms: Terms) -> dict[str, ColumnType]:
    types = {}
    used = filter(None, (terms.response, *terms.variables, *terms.offsets, *terms.group_variables))
    for name in columns_in([expression.tree for expression in used], frame.keys):
        variable = frame.variable(name)
        if isinstance(variable, np.ndarray):
            dated = variable.dtype.kind == "f" and frame.holds_dates(name)
            types[name] = ColumnType("dates" if dated else "numbers")
        elif isinstance(variable, Factor) and variable.logical:
            types[name] = ColumnType("logicals")
        elif isinstance(variable, Factor) and any(type(x) is str for x in variable.levels[:1]):
            types[name] = ColumnType("labels", exact_spellings(list(map(str, variable.levels))))
    return types


def training_of(
    call: Call, design: Design, frame: Frame, cases: Cases, chosen: Array | None
) -> Training:
    frame.protect()
    omitted = (frame.n if chosen is None else len(chosen)) - cases.n
    return Training(
        design, frame, cases.rows, chosen, omitted, call.na_action == "exclude", cases.checksum
    )


def evaluate(call: Call, terms: Terms, scope: Scope) -> tuple[dict[str, Variable], Roles]:
    """Every variable that decides whether a row is complete."""
    response = terms.response
    wanted = filter(None, (response, *terms.variables, *terms.group_variables))
    variables = {v.label: single(scope.evaluate(v)) for v in wanted}
    for removed in terms.mentioned:  # as in R, a removed term's missing values still drop rows
        if removed.label not in variables:
            absent = missing(scope.evaluate(removed))
            variables[removed.label] = logical(absent, absent)
    offsets = {o.label: numeric(scope.evaluate(o), o.label) for o in terms.offsets}
    arguments, roles = role_variables(call, scope)
    roles = roles._replace(
        response=response.label if response else None, offsets=(*offsets, *roles.offsets)
    )
    return variables | offsets | arguments, roles


def role_variables(call: Call, scope: Scope) -> tuple[dict[str, Variable], Roles]:
    """The weights and the offset that were passed as arguments."""
    variables, names = {}, {}
    for role in ("weights", "freq_weights", "offset"):
        if (given := getattr(call, role)) is not None:
            name, variable = argument(scope, role, given)
            variables[name], names[role] = numeric(variable, name), name
    offsets = (names["offset"],) if "offset" in names else ()
    return variables, Roles(None, names.get("weights"), names.get("freq_weights"), offsets)


def subset_rows(scope: Scope, subset: Any) -> Array | None:
    """The positions of the rows that a condition, a mask, positions or an Index choose."""
    if subset is None:
        return None
    n = scope.frame.n
    if isinstance(subset, pd.Index) and subset.dtype != bool:
        if len(unknown := subset[~subset.isin(scope.frame.index)]):
            raise GLMError(f"subset= has the labels {listing(unknown)}, which the data has not.")
        return np.flatnonzero(scope.frame.index.isin(subset))
    listed = isinstance(subset, list | tuple | range | np.ndarray)
    if listed and (np.asarray(subset).dtype.kind in "iu" or np.size(subset) == 0):
        rows = np.asarray(subset, np.intp)
        if len(rows) != n or rows.max(initial=0) > 1:
            if rows.ndim != 1 or ((rows < 0) | (rows >= n)).any():
                raise GLMError(f"Positions in subset= must be from 0 to {n - 1:,}.")
            return rows.copy()
    name, variable = argument(scope, "subset", subset)
    truth = numeric(variable, name)
    if ((truth != 0) & (truth != 1) & ~np.isnan(truth)).any():
        raise GLMError(f"{name!r} must be true or false for each row, such as 'Age > 30'.")
    return np.flatnonzero(truth == 1)


def usable_cases(
    call: Call, variables: dict[str, Variable], frame: Frame, chosen: Array | None
) -> Cases:
    if frame.n == 0 or (chosen is not None and not len(chosen)):
        raise GLMError(
            "No rows are left: " + ("subset= chose none." if frame.n else "the data has none.")
        )
    cases = complete_cases(variables, frame, chosen, call.na_action == "fail", call.control.threads)
    if cases.n == 0:
        counts = {name: int(missing(variable).sum()) for name, variable in variables.items()}
        worst = sorted((name for name in counts if counts[name]), key=lambda name: -counts[name])
        raise GLMError(
            f"No rows are left: each has a missing value, in {listing(worst)}. "
            "Fill them in, or leave out the variable that has the most."
        )
    return cases
