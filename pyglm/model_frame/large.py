"""A formula on a table that is read in partitions.

Transforms are fitted first. One pass then finds an example row for each level of each factor, and
the model is built from those rows as for a table in memory. A last pass encodes the partitions.
"""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pyglm.arrays import Array
from pyglm.backends.large import Gathered, LargeTable
from pyglm.backends.partitions import EncodedPartition, Partitions
from pyglm.call import Call
from pyglm.data.complete import Cases, complete_cases, missing
from pyglm.data.partition import Column, Partition, joined
from pyglm.data.variables import Factor, Level, Variable, combinations, logical, take
from pyglm.design.chunk import Chunk
from pyglm.design.design import centre_and_max_abs
from pyglm.errors import GLMError
from pyglm.formula import encode, limits
from pyglm.formula.expression import Expression, columns_in, parse_expression
from pyglm.formula.functions import CONSTANTS
from pyglm.formula.groups import group_values
from pyglm.formula.levels import RowWeights
from pyglm.formula.memory import Memory
from pyglm.formula.model import Model
from pyglm.formula.response import Roles, as_labels, row_values, row_weights
from pyglm.formula.row_wise import agree, comparable, not_row_wise
from pyglm.formula.scope import Scope
from pyglm.formula.terms import Terms, parse_formulas
from pyglm.formula.unseen import LevelWeights, level_totals
from pyglm.model_frame.large_training import LargeTraining
from pyglm.model_frame.learning import PartitionedScope
from pyglm.model_frame.smooths import fit_to_partitions
from pyglm.model_frame.table import evaluate, from_table, subset_rows
from pyglm.model_frame.training import Training

_ARGUMENTS = ("weights", "freq_weights", "offset", "subset")
_MANY_LEVELS = 500_000  # from which an identifier is refused before all partitions are read
_PROBE_ROWS = 101  # rows on which the formula is first evaluated


class _Evaluator(NamedTuple):
    """All that a worker needs to evaluate the formula on a partition."""

    call: Call
    terms: Terms
    memory: Memory

    def cases(self, part: Partition) -> tuple[Cases, Roles, Array | None]:
        scope = Scope(part.frame(), self.memory)
        variables, roles = evaluate(self.call, self.terms, scope)
        chosen = subset_rows(scope, self.call.subset)
        fail = self.call.na_action == "fail"
        return complete_cases(variables, scope.frame, chosen, fail, 1), roles, chosen

    def used(self, part: Partition) -> RowWeights:
        return row_weights(*self.cases(part)[:2])


class _Summary(NamedTuple):
    """What the first pass returns for a partition."""

    n: int  # rows in use
    levels: dict[str, dict[Level, int]]  # a row in use for each level of each factor
    checks: Partition  # a few other rows
    values: dict[str, Array]  # the variables on those


def from_large(call: Call, table: LargeTable, caller: Mapping[str, Any]) -> tuple[Model, Training]:
    table.adopt(_names(call, table.columns, caller))
    terms = parse_formulas(call.terms_formula, call.all_formulas, table.columns)[0]
    parts, frame = table.parts(_columns(call, terms, table, caller)), Gathered(table)
    if not len(parts) or (len(parts) == 1 and parts.in_memory) or terms.response is None:
        return from_table(call, frame, caller)
    by_column, parts = _arrays_as_columns(call, frame, parts)
    evaluator = _Evaluator(
        by_column, terms, _fit_transforms(by_column, terms, parts, table.columns, caller)
    )
    fit_to_partitions(terms, evaluator.memory, parts, lambda part: evaluator.cases(part)[0])
    model = _model(evaluator, parts, caller)
    encoded, summaries = parts.derive(partial(_encode, evaluator, model))
    sizes, omitted, works, lows, highs, maxima, by_level = zip(*summaries, strict=True)
    totals = {name: sum(part[name] for part in by_level) for name in by_level[0]}
    model = replace(model, level_weights=LevelWeights(totals))
    low, high = np.min(lows, axis=0), np.max(highs, axis=0)
    centre = centre_and_max_abs(low, high)[0]
    rows = encoded.rows(sizes, works[0], centre)
    design = encode.assemble(model.structure.layout(), rows, low, high, np.max(maxima, axis=0))
    training = LargeTraining(
        design,
        frame=frame,
        omitted=sum(omitted),
        exclude=call.na_action == "exclude",
        pieces=encoded,
        sizes=sizes,
        centre=centre,
    )
    return (model if by_column.offset is call.offset else replace(model, offset=True)), training


def parsed(arguments: list[object], columns: list[str]) -> list[Expression]:
    """The expressions among arguments such as `weights`, which may also be arrays or None."""
    given = [a for a in arguments if isinstance(a, str)]
    return [Expression.of_column(a) if a in columns else parse_expression(a) for a in given]


def _expressions(call: Call, terms: Terms, columns: list[str]) -> list[Expression]:
    used = [*filter(None, [terms.response]), *terms.mentioned, *terms.offsets]
    return used + parsed([getattr(call, name) for name in _ARGUMENTS], columns)


def _names(call: Call, columns: list[str], caller: Mapping[str, Any]) -> list[str]:
    """The names in the call that can only be columns, not counting those that `.` adds."""
    terms = parse_formulas(call.terms_formula, call.all_formulas, ["."])[0]
    names = []
    for used in _expressions(call, terms, columns):
        prefixes = [prefix for name in used.names() for prefix in (name, name.partition(".")[0])]
        names += [n for n in prefixes if used.column or not (n in caller or n in CONSTANTS)]
    return names


def _columns(call: Call, terms: Terms, table: LargeTable, caller: Mapping[str, Any]) -> list[str]:
    """The columns to read. A mistyped one is refused before any is read."""
    used = _expressions(call, terms, table.columns)
    known = {*caller, *table.columns, *CONSTANTS}
    table.check(e.column for e in used if e.column and e.column.partition(".")[0] not in known)
    return columns_in([e.tree for e in used], table.columns)


def _arrays_as_columns(call: Call, frame: Gathered, parts: Partitions) -> tuple[Call, Partitions]:
    """Turn arguments that were given as arrays into columns of the partitions."""
    columns: dict[str, Column] = {}
    renamed: dict[str, Any] = {}
    for name in _ARGUMENTS:
        given = getattr(call, name)
        if given is not None and not np.isscalar(given):
            columns[f"<{name}>"] = (
                _mask(frame, given) if name == "subset" else frame.aligned(given, name)
            )
            renamed[name] = f"<{name}>"
    if not columns:
        return call, parts
    extra = frame.table.divided(columns)
    parts = parts.derive(lambda p, more: (replace(p, columns=p.columns | more), None), extra)[0]
    return replace(call, **renamed), parts


def _mask(frame: Gathered, subset: Any) -> Factor:
    rows: Array = subset_rows(Scope(frame, Memory()), subset)
    counts = np.bincount(rows, minlength=frame.n)
    if counts.max() > 1:
        raise GLMError("subset= repeats rows of data that is read in chunks. Use freq_weights=.")
    return logical(counts)


def _fit_transforms(
    call: Call, terms: Terms, parts: Partitions, columns: list[str], caller: Mapping[str, Any]
) -> Memory:
    (probe,) = parts.only([0]).map(lambda part: part.take(np.arange(_PROBE_ROWS) % part.n))
    frame = replace(probe, index=pd.RangeIndex(_PROBE_ROWS)).frame()
    frame.keys |= {name: name for name in columns}  # so that an error can suggest one
    scope = PartitionedScope(frame, caller, parts)
    scope.warns = False  # the example rows give any warning later
    subset_rows(scope, call.subset)
    scope.used = None
    evaluate(call, terms, scope)
    if scope.provisional:
        before = replace(scope.memory, state=dict(scope.memory.state))
        scope.used_in = _Evaluator(call, terms, before).used
        scope.weigh(RowWeights())
        evaluate(call, terms, scope)
    return scope.memory


def _model(evaluator: _Evaluator, parts: Partitions, caller: Mapping[str, Any]) -> Model:
    seen: dict[str, set[Level]] = {}
    checks, values, example_rows, n = [], [], {}, 0
    grouping = {v.label for v in evaluator.terms.group_variables}
    grouping |= {term.label for term in evaluator.terms.groups}
    for i, summary in enumerate(parts.map(partial(_summarise, evaluator))):
        checks.append(summary.checks)
        values.append(summary.values)
        rows, n = set[int](), n + summary.n
        for name, levels in summary.levels.items():
            known = seen.setdefault(name, set())
            rows.update(row for level, row in levels.items() if level not in known)
            known.update(levels)
            if len(known) > _MANY_LEVELS and name not in grouping:
                limits.check_levels(name, len(known), n)
        if rows:
            example_rows[i] = np.array(sorted(rows))
    examples = joined(
        [*checks, *parts.only(example_rows).map(Partition.take, list(example_rows.values()))]
    )
    _check_row_wise(evaluator, examples, np.arange(sum(part.n for part in checks)), values)
    return from_table(evaluator.call, examples.frame(), caller, memory=evaluator.memory, n=n)[0]


def _summarise(evaluator: _Evaluator, part: Partition) -> _Summary:
    cases, roles, chosen = evaluator.cases(part)
    factors = {
        name: cases.take(name) for name, v in cases.variables.items() if isinstance(v, Factor)
    }
    if roles.response and evaluator.call.family.categorical:
        factors[roles.response] = as_labels(
            cases.take(roles.response), roles.response, evaluator.call.family
        )
    levels = {
        name: _examples(f, cases.rows) for name, f in factors.items() if isinstance(f, Factor)
    }
    for term in (term for term in evaluator.terms.groups if len(term.by) > 1):
        crossing = [factors[variable.label] for variable in term.factors]
        levels[term.label] = _examples(combinations(crossing), cases.rows)
    rows = [0, part.n // 2, part.n - 1]
    if cases.rows is not None:  # so that the examples give the same warnings and errors
        rows += [*cases.rows[:1], *([] if chosen is None else chosen[:1])]
        rows += [missing(variable).argmax() for variable in cases.variables.values()]
    return _Summary(
        cases.n, levels, part.take(np.unique(rows)), _on_rows(cases.variables, np.unique(rows))
    )


def _examples(factor: Factor, rows: Array | None) -> dict[Level, int]:
    """A row for each level that occurs."""
    k = len(factor.levels)
    for stop in (min(50 * k, len(factor)), len(factor)):  # the first rows usually have them all
        found = np.full(k, -1)
        found[factor.codes[:stop]] = np.arange(stop) if rows is None else rows[:stop]
        if found.min(initial=0) >= 0:
            break
    return {
        level: row for level, row in zip(factor.levels, found.tolist(), strict=True) if row >= 0
    }


def _on_rows(variables: dict[str, Variable], rows: Array) -> dict[str, Array]:
    return {name: comparable(take(variable, rows)) for name, variable in variables.items()}


def _check_row_wise(
    evaluator: _Evaluator, examples: Partition, rows: Array, found: list[dict[str, Array]]
) -> None:
    """A row must have the same values among the examples as it had in its partition."""
    variables = evaluate(
        evaluator.call, evaluator.terms, Scope(examples.frame(), evaluator.memory)
    )[0]
    for name, here in _on_rows(variables, rows).items():
        if not agree(here, np.concatenate([values[name] for values in found])):
            raise not_row_wise(name)


def _encode(
    evaluator: _Evaluator, model: Model, part: Partition
) -> tuple[EncodedPartition, tuple[Any, ...]]:
    cases, roles, chosen = evaluator.cases(part)
    values = row_values(cases, part.frame(), roles, evaluator.call.family, model.classes)
    values, levels = values | group_values(model.groups, cases), model.codes(cases)
    for name in (name for name, codes in levels.items() if codes.min(initial=0) < 0):
        raise not_row_wise(name)
    layout = model.structure.layout()
    columns, low, high = encode.numeric_columns(layout, cases)
    codes = encode.factor_codes(layout, cases, levels)
    chunk = Chunk(columns, np.zeros(columns.width), codes, values)
    omitted = (part.n if chosen is None else len(chosen)) - cases.n
    summary = cases.n, omitted, chunk.work, low, high, encode.multiplier_max_abs(codes)
    totals = level_totals(model.kinds, levels, values.get("wt"))
    return EncodedPartition(chunk, cases.rows, chosen), (*summary, totals)
