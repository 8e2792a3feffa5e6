"""A formula's variables as graphs: `Scope`, evaluating on symbols in place of rows."""

import ast
import operator
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from math import inf, nan
from typing import Any

import numpy as np

from pyglm.data.frame import Frame
from pyglm.data.variables import NA_LEVEL, ColumnType, Factor, Level
from pyglm.errors import GLMError
from pyglm.export import elementary, labels
from pyglm.export.bases import CellBasis, of_columns
from pyglm.export.graph import Column, Node, as_node, case, known, pairwise, take, total
from pyglm.export.labels import Labels, is_missing, position
from pyglm.export.transforms import TRANSFORMED
from pyglm.formula import operators
from pyglm.formula.expression import Expression, calls_in, prefixes, text
from pyglm.formula.functions import BY_VALUE, FUNCTIONS, constant
from pyglm.formula.levels import OTHER
from pyglm.formula.memory import Memory, order_key
from pyglm.formula.monotone import SIGNS
from pyglm.formula.scope import Scope
from pyglm.formula.transforms import TRANSFORMS

_ARITHMETIC: dict[type, Callable[[Node, Node], Node]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: elementary.divide,
    ast.Pow: elementary.power,
    ast.Mod: elementary.FUNCTIONS["np.mod"],
    ast.FloorDiv: elementary.FUNCTIONS["np.floor_divide"],
}
# The result of each comparison where the left side is less than, equal to and above the right.
_OUTCOMES: dict[type, tuple[int, int, int]] = {
    ast.Lt: (1, 0, 0),
    ast.LtE: (1, 1, 0),
    ast.Eq: (0, 1, 0),
    ast.NotEq: (1, 0, 1),
    ast.GtE: (0, 1, 1),
    ast.Gt: (0, 0, 1),
}
_WAY_OUT = "Compute it as a column beforehand, or write it with the formula's own functions."


class Tracer(Scope):
    """A value is a constant, a `Node` of numbers (with TRUE as 1), `Labels` or a `CellBasis`."""

    def __init__(
        self, memory: Memory, types: Mapping[str, ColumnType], table: Container[str]
    ) -> None:
        super().__init__(Frame({}), memory)
        self.types, self.table = types, table
        self.columns: dict[str, Node | Labels] = {}
        self.outside: list[Node] = []  # 1 where the last variable is beyond its levels or bands

    def trace(self, expression: Expression) -> Any:
        with self.tracing(expression):
            return self.whole(expression)

    @contextmanager
    def tracing(self, expression: Expression) -> Iterator[None]:
        """A block in which the parts of this variable can be evaluated."""
        self._label, self._calls, self.outside = expression.label, calls_in(expression.tree), []
        try:
            yield
        except GLMError as error:
            raise GLMError(f"{expression.label} cannot be exported. {error}") from None

    def whole(self, expression: Expression) -> Any:
        if expression.column is not None and "." not in expression.column:
            return self.column(expression.column)
        if not self._varies(expression.tree):
            raise GLMError("It uses no column. Write the formula with the names of columns.")
        return self.value(expression.tree)

    def position(self, value: Any, levels: Sequence[Level], new: bool) -> Node:
        """Of the last variable among its fitted levels. A `new` one is their count, or missing.

        A value beyond the bands of cut(), or the listed levels of factor(), is a new one too.
        """
        found, count = position(value, levels), len(levels)
        if not new:
            return take(found, [*range(count), nan])
        if not self.outside:
            return found
        return case((found.missing(), case((total(self.outside) > 0, count))), default=found)

    def column(self, name: str) -> Node | Labels:
        if name not in self.columns:
            kind = self.types[name].kind if name in self.types else "unknown"
            number = known(Node("number", (), Column(name, kind.replace("logicals", "unknown"))))
            self.columns[name] = labels.of_text(name) if kind == "labels" else number
        return self.columns[name]

    def is_column(self, name: str) -> bool:
        return name in self.types or name in self.table

    def _varies(self, node: ast.AST) -> bool:
        """Whether it depends on the row, unlike a constant or a statistic such as mean(x)."""
        if isinstance(node, ast.Name):
            if f"${node.id}" in self.memory.state:
                return False
            owners = {"np", "pd", *self.memory.objects} & set(prefixes(node.id))
            return self.is_column(node.id) or not (owners or constant(node.id, None))
        if isinstance(node, ast.Call):
            name, fitted = text(node.func), self.key(node) in self.memory.state
            if not self.is_built_in(name):
                return not fitted
            if name in TRANSFORMS and fitted and "value" in self.memory.state[self.key(node)]:
                return False
            return any(map(self._varies, [*node.args, *node.keywords]))
        return any(map(self._varies, ast.iter_child_nodes(node)))

    def value(self, node: ast.expr) -> Any:
        if not self._varies(node):
            return super().value(node)
        match node:
            case ast.Name(id=name):
                if self.is_column(name) or not any(map(self.is_column, prefixes(name))):
                    return self.column(name)
            case ast.UnaryOp(op=ast.Not()):
                return _truth(self.number(node.operand), 0.0, 1.0)
            case ast.UnaryOp(op=op):
                sign = -1.0 if isinstance(op, ast.USub) else 1.0
                return _each(operator.mul, [sign, self.value(node.operand)])
            case ast.BinOp(op=ast.MatMult()):
                options = self._parameter(node.right)
                options = options if isinstance(options, list) else [options]
                return take(position(self.value(node.left), options), [1] * len(options) + [0], 0)
            case ast.BinOp(op=op):
                return _each(_ARITHMETIC[type(op)], [self.value(node.left), self.value(node.right)])
            case ast.Compare(ops=[op], comparators=[other]):
                read = self.value if isinstance(op, ast.Eq | ast.NotEq) else self._in_order
                left, right = read(node.left), read(other)
                if isinstance(right, str) and text(getattr(node.left, "func", other)) in BY_VALUE:
                    left = left if isinstance(left, Labels) else Labels(partial(position, left))
                return _compare(left, right, _OUTCOMES[type(op)])
            case ast.BoolOp(op=op):
                return _connective([self.number(x) for x in node.values], isinstance(op, ast.Or))
            case ast.Call(func=ast.Name(id=name)) if self.is_built_in(name):
                return self._call(name, node)
        code = text(node.func if isinstance(node, ast.Call) else node)
        raise GLMError(f"{code!r} is Python code, which runs only in Python. {_WAY_OUT}")

    def _in_order(self, node: ast.expr) -> Any:
        levels = self.memory.state.get(order_key(text(node)))
        value = self.value(node)
        return value if levels is None else labels.coded(self._code(value, levels), levels)

    def number(self, node: ast.expr) -> Node:
        return known(as_number(self.value(node)))

    def _transform(self, transform: Any, node: ast.Call) -> Any:
        state = self.memory.state[self.key(node)]
        if "value" in state:
            return state["value"]
        x = self.number(node.args[0])
        found = TRANSFORMED[transform.apply](x, **state)
        if transform is TRANSFORMS["cut"]:
            self.outside.append(case((x.missing(), 0.0), (is_missing(found), 1.0), default=0.0))
        return found

    def _call(self, name: str, node: ast.Call) -> Any:
        if name in TRANSFORMS or not self._varies(node):
            return super()._call(name, node)
        if name == "C":  # whose contrast is in the model already, and whose levels are all of x's
            return self.value(node.args[0] if node.args else node.keywords[0].value)
        arguments = [self.value(argument) for argument in node.args]
        keywords = {str(own.arg): self.value(own.value) for own in node.keywords}
        name = elementary.SYNONYMS.get(name, name)
        name = name if name in elementary.FUNCTIONS else name.removeprefix("np.")
        if name in elementary.FUNCTIONS:

            def function(*values: Node) -> Node:
                named = {k: known(as_number(v)) for k, v in keywords.items() if v is not None}
                return elementary.FUNCTIONS[name](*map(known, values), **named)

            return _each(function, arguments)
        if name in ("paste", "paste0", "as.character", "interaction"):
            sep = keywords.get("sep", {"paste0": "", "interaction": "."}.get(name, " "))
            return arguments[0] if len(arguments) == 1 else labels.pasted(arguments, sep)
        if name in BY_VALUE or name in ("as.numeric", "as.integer"):
            x = arguments.pop(0) if arguments else keywords.pop("x")
            return self._of_factor(name, node, x, arguments, keywords)
        if name not in _OTHERS:
            raise GLMError(f"{text(node.func)}() has no form in SQL or ONNX. {_WAY_OUT}")
        return _OTHERS[name](*arguments, **keywords)

    def _of_factor(
        self, name: str, node: ast.Call, x: Any, arguments: list[Any], keywords: dict[str, Any]
    ) -> Any:
        fitted: Any = self.memory.state.get(self.key(node))
        if name == "addNA":
            return labels.with_missing_as(x, NA_LEVEL)
        if name == "lump" and OTHER in fitted:
            found = take(position(x, fitted), [*range(len(fitted)), fitted.index(OTHER)])
            return labels.coded(found, fitted)
        if name in ("as.numeric", "as.integer"):
            x = _as_numeric(x) if fitted is None else self._code(x, fitted) + 1
            return elementary.trunc(known(x)) if name == "as.integer" else x
        given = dict(zip(("levels", "labels"), arguments, strict=False)) | keywords
        levels = fitted or given.get("levels")
        if name not in ("factor", "ordered", "as.ordered") or levels is None:
            if given.get("labels") is not None:
                raise GLMError("Give factor() its levels= beside its labels.")
            return x
        each = Factor(np.arange(len(levels)), tuple(levels))
        renamed = FUNCTIONS["factor"](each, labels=given.get("labels"))
        return labels.coded(take(self._code(x, levels), renamed.codes), renamed.levels)

    def _code(self, x: Any, fitted: list[Any]) -> Node:
        code, outside = labels.restricted(x, fitted)
        self.outside.append(outside)
        return code


def as_number(value: Any) -> Node:
    if isinstance(value, CellBasis) and value.width == 1:
        return value.columns()[0]
    if isinstance(value, str):  # beside numbers, it is a date
        value = operators.date_in_days(value)
    if not isinstance(value, Node | int | float):
        raise GLMError(f"It has labels or several values where one number belongs. {_WAY_OUT}")
    return as_node(value)


def _as_numeric(x: Any) -> Node:
    if isinstance(x, Labels) and x.text:
        return known(Node("number", (), x.text.value))
    if isinstance(x, Labels) and x.levels:
        return take(x.among(x.levels), [*map(float, x.levels), nan])
    return as_number(x)


def _each(function: Callable[..., Node], values: list[Any]) -> Node | CellBasis:
    """An elementwise function, column by column if any value has several."""
    if not any(isinstance(value, CellBasis) for value in values):
        return function(*map(as_number, values))
    columns = [v.columns() if isinstance(v, CellBasis) else [as_number(v)] for v in values]
    width = max(map(len, columns))
    return of_columns([function(*(own[j % len(own)] for own in columns)) for j in range(width)])


def _truth(x: Node, true: Any, false: Any) -> Node:
    return case((x.equals(0), false), (abs(x) > 0, true))


def _compare(left: Any, right: Any, outcomes: tuple[int, int, int]) -> Node:
    less, equal, more = outcomes
    if isinstance(right, Labels) or not isinstance(left, Node | Labels | CellBasis):
        left, right, less, more = right, left, more, less
    long = type(right) is int and abs(right) >= 2**53
    if less == more and (long or isinstance(left, Labels)) and not isinstance(right, Node | Labels):
        return take(position(left, [right]), [equal, less])
    if not isinstance(left, Labels):
        a, b = known(as_number(left)), known(as_number(right))
        if less == more:
            return case((a.equals(b), equal), (abs(a - b) > 0, less))
        below, above = (a <= b, a > b) if less == equal else (a < b, a >= b)
        return case((below, less), (above, more))
    if levels := left.levels or getattr(right, "levels", ()):
        return _compare(position(left, levels), position(right, levels), (less, equal, more))
    if less == more and left.text and (other := getattr(right, "text", None)):
        absent = (left.text.missing(), nan), (other.missing(), nan)
        return case(*absent, (left.text.equals(other), equal), default=less)
    raise GLMError("The model does not hold these labels. Give them: factor(x, levels = c(...)).")


def _connective(values: list[Node], is_or: bool) -> Node:
    """In three-valued logic, one TRUE decides | and one FALSE decides &."""
    decided = [(abs(x) > 0 if is_or else x.equals(0), float(is_or)) for x in values]
    return case(*decided, *((x.missing(), nan) for x in values), default=float(not is_or))


def _ifelse(test: Any, yes: Any, no: Any) -> Node | Labels:
    test = known(as_number(test))
    if isinstance(yes, Labels | str) or isinstance(no, Labels | str):
        sides = (str(x) if isinstance(x, int | float) and x == x else x for x in (yes, no))
        return labels.chosen(test, *sides)
    return _truth(test, as_number(yes), as_number(no))


def _extreme(pick: Callable[[Node, Node], Node], *values: Any) -> Node | CellBasis:
    return _each(lambda *own: pairwise(pick, [*map(known, own)]), list(values))


def _is_na(x: Any) -> Node:
    x = x if isinstance(x, Labels) else known(as_number(x))
    return case((is_missing(x), 1.0), default=0.0)


_OTHERS: dict[str, Callable[..., Any]] = {
    "I": lambda x: x,
    "offset": lambda x: x,
    **dict.fromkeys(SIGNS, lambda x: x),
    "ifelse": _ifelse,
    "is.na": _is_na,
    "isinf": lambda x: case((abs(as_number(x)).equals(inf), 1.0), default=0.0),
    "isfinite": lambda x: case((abs(as_number(x)) < inf, 1.0), default=0.0),
    "pmin": partial(_extreme, elementary.minimum),
    "pmax": partial(_extreme, elementary.maximum),
    "cbind": lambda *a, **k: of_columns([*map(as_number, [*a, *k.values()])]),
}
