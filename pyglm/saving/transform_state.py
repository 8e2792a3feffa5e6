"""Writing and reading a variable's fitted state: transforms, constants and functions.

The file identifies a call by its function and by its rank, from the left, among that function's
calls.
"""

import ast
from collections import Counter
from collections.abc import Callable, Container, Iterator
from typing import Any

from pyglm.errors import GLMError
from pyglm.formula.expression import Expression, calls_in, compared_in, prefixes
from pyglm.formula.functions import FUNCTIONS, numpy_function
from pyglm.formula.memory import Memory, order_key
from pyglm.formula.smooth_calls import SMOOTHS, by_argument
from pyglm.formula.transforms import TRANSFORMS
from pyglm.saving.record import Record
from pyglm.saving.supplied import Supplied

Calls = dict[ast.Call, tuple[str, int, str]]


def _numbers(record: Record, key: str) -> list[float]:
    return list(record.labels(key, (int, float)))


def _labels(record: Record, key: str) -> object:
    return record.fields.get(key) is not False and list(record.labels(key))


def _degree(record: Record, key: str) -> int:
    return record.count(key, below=51)


# For each function, the file's fields: the keyword that each is applied by, and how it is read.
Fields = dict[str, tuple[str, Callable[[Record, str], Any]]]
_SUMMARY: Fields = {"value": ("value", Record.constant)}
_SCALE: Fields = {"center": ("centre", Record.number), "scale": ("spread", Record.number)}
_KNOTS: Fields = {"boundary_knots": ("ends", _numbers), "knots": ("inner", _numbers)}
_NATURAL: Fields = {**_KNOTS, "intercept": ("intercept", Record.flag)}
_CUBIC: Fields = {
    **_KNOTS,
    "basis": ("kind", Record.text),
    "constraints": ("constraints", Record.constant),
}
_FIELDS: dict[str, Fields] = {
    "scale": _SCALE,
    "center": _SCALE,
    "standardize": _SCALE,
    "ns": _NATURAL,
    "bs": {**_NATURAL, "degree": ("degree", _degree)},
    "cr": _CUBIC,
    "cc": _CUBIC,
    "poly": {
        "degree": ("degree", _degree),
        "center": ("centre", Record.number),
        "alpha": ("alpha", _numbers),
        "norm": ("norm", _numbers),
    },
    "cut": {
        "breaks": ("ends", _numbers),
        "labels": ("labels", _labels),
        "include_lowest": ("closed", Record.flag),
        "right": ("right", Record.flag),
        "ordered": ("ordered", Record.flag),
    },
}


def write_expression(
    expression: Expression, memory: Memory, columns: Container[str] | None
) -> dict[str, Any]:
    """The text and all that evaluating it needs. `columns` are the table's, if they are known."""
    calls, constants, needs = _calls(expression), {}, []
    entries = []
    for node in _evaluated(expression.tree, calls, memory):
        if isinstance(node, ast.Name) and f"${node.id}" in memory.state:
            constants[node.id] = memory.state[f"${node.id}"]
        elif isinstance(node, ast.Name) and _is_callers(node.id, memory):
            needs.append(node.id)
        elif _uses_attribute_or_subscript(node, columns or ()):
            raise _unsavable(expression, "calls a method of a column or takes a subscript")
        elif isinstance(node, ast.Call):
            function, occurrence, key = calls[node]
            if key in memory.objects:
                raise _unsavable(
                    expression, "keeps a Python object that was computed from the data"
                )
            if key in memory.state:
                state = _write_state(function, memory.state[key], memory)
                entries.append({"function": function, "occurrence": occurrence, **state})
    orders = {name: memory.state.get(order_key(name)) for name in compared_in(expression.tree)}
    parts = {
        "orders": {name: levels for name, levels in orders.items() if levels},
        "learnt": entries,
        "constants": constants,
        "needs": list(dict.fromkeys(needs)),
        "across_rows": expression.label in memory.across_rows,
    }
    return {"expression": expression.source, **{key: part for key, part in parts.items() if part}}


def read_state(record: Record, expression: Expression, memory: Memory, supplied: Supplied) -> None:
    """Put back in `memory` what `write_expression` took from it."""
    for name in record.optional(record.texts, "needs") or ():
        memory.objects[name] = supplied.get(name)
    if record.optional(record.flag, "across_rows"):
        memory.across_rows.add(expression.label)
    keys = {(function, k): key for function, k, key in _calls(expression).values()}
    for call in record.optional(record.records, "learnt") or ():
        function = call.text("function")
        key = keys.get((function, call.count("occurrence")))
        call.require(key, "function", f"a call in {expression.label}")
        memory.state[str(key)] = _read_state(function, call, memory)
    for name, value in (record.optional(record.constants, "constants") or {}).items():
        memory.state[f"${name}"] = value
    for name, levels in (record.optional(record.constants, "orders") or {}).items():
        record.require(isinstance(levels, list), "orders", "lists of levels")
        memory.state[order_key(name)] = levels


def _is_transform(function: str, memory: Memory) -> bool:
    return function in TRANSFORMS and not callable(memory.objects.get(function))


def _is_smooth(function: str, memory: Memory) -> bool:
    return function in SMOOTHS and not callable(memory.objects.get(function))


def _write_state(function: str, state: Any, memory: Memory) -> dict[str, Any]:
    if _is_smooth(function, memory):  # whose basis is saved with its variable
        return {key: state[key] for key in ("levels", "ordered") if key in state}
    if not _is_transform(function, memory):  # a summary that the user's own function returned
        return {"value": state}
    names = {keyword: name for name, (keyword, _) in _FIELDS.get(function, _SUMMARY).items()}
    return dict(sorted((names[keyword], value) for keyword, value in state.items()))


def _read_state(function: str, record: Record, memory: Memory) -> Any:
    if _is_smooth(function, memory):
        if not record.has("levels"):
            return {}
        return {"levels": list(record.labels("levels")), "ordered": record.flag("ordered")}
    if not _is_transform(function, memory):
        return record.constant("value")
    fields = _FIELDS.get(function, _SUMMARY)
    if function == "poly" and not record.fields.keys() & {"center", "alpha", "norm"}:  # raw powers
        fields = {"degree": fields["degree"]}
    return {keyword: read(record, name) for name, (keyword, read) in fields.items()}


def _calls(expression: Expression) -> Calls:
    """Each call's function, its place among that function's calls, and its key in a `Memory`."""
    nodes = calls_in(expression.tree)
    found, seen = {}, Counter[str]()
    for i, node in sorted(enumerate(nodes), key=lambda pair: pair[1].func.end_col_offset or 0):
        function = (
            node.func.id
            if isinstance(node.func, ast.Name)
            else f".{getattr(node.func, 'attr', '')}"
        )
        found[node] = function, seen[function], f"{expression.label}@{i}"
        seen[function] += 1
    return found


def _evaluated(node: ast.AST, calls: Calls, memory: Memory) -> Iterator[ast.AST]:
    """The nodes that new data evaluates: of a call with fitted state, at most its column."""
    yield node
    children: list[ast.AST] = list(ast.iter_child_nodes(node))
    if isinstance(node, ast.Call) and calls[node][2] in memory.state:
        function = calls[node][0]
        if _is_transform(function, memory):
            children = [node.args[0]]
        elif _is_smooth(function, memory):
            children = [*node.args, *filter(None, [by_argument(node)])]
        elif function not in FUNCTIONS or function in memory.objects:
            # A user's function is needed again only if it shadows a built-in one.
            children = [node.func] if function in memory.objects and _is_built_in(function) else []
    for child in children:
        yield from _evaluated(child, calls, memory)


def _is_callers(name: str, memory: Memory) -> bool:
    return any(
        prefix in memory.objects for prefix in ([name] if _is_built_in(name) else prefixes(name))
    )


def _is_built_in(name: str) -> bool:
    return name in FUNCTIONS or name in TRANSFORMS or name in SMOOTHS or bool(numpy_function(name))


def _uses_attribute_or_subscript(node: ast.AST, columns: Container[str]) -> bool:
    if isinstance(node, ast.Name):
        return node.id not in columns and any(prefix in columns for prefix in prefixes(node.id))
    return isinstance(node, ast.Attribute | ast.Subscript)


def _unsavable(expression: Expression, reason: str) -> GLMError:
    return GLMError(
        f"This model cannot be saved: {expression.label} {reason}, which a loaded model may not "
        "do. Make it a column of the data, or a function of your own to pass to load()."
    )
