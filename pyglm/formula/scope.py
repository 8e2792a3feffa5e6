"""Evaluating a formula's variables on a table."""

import ast
import builtins
from collections import ChainMap
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from importlib import import_module
from types import ModuleType
from typing import Any

import numpy as np
import pandas as pd

from pyglm.data.complete import missing
from pyglm.data.frame import Frame
from pyglm.data.variables import Factor, Multi, Variable, numbers
from pyglm.errors import GLMError, calling_frame, suggestion, warn
from pyglm.formula import operators
from pyglm.formula.contrasts import CONTRAST_NAMES
from pyglm.formula.expression import Expression
from pyglm.formula.functions import FUNCTIONS, cbind, numpy_function
from pyglm.formula.transforms import TRANSFORMS, Transform
from pyglm.formula.whole import Whole

_CONSTANTS = {"TRUE": True, "FALSE": False, "T": True, "F": False, "True": True, "False": False}
_VALUES: dict[str, Any] = {**_CONSTANTS, "NULL": None, "None": None, "NA": np.nan, **CONTRAST_NAMES}
_VALUES |= {"Inf": np.inf, "pi": np.pi, "np.inf": np.inf, "np.pi": np.pi, "np.nan": np.nan}
_BUILT_INS = {name: getattr(builtins, name) for name in ("int", "float", "str", "bool", "len")}


@dataclass
class Memory:
    """What evaluation took from outside each row, kept so that new rows are treated alike."""

    learnt: dict[str, Any] = field(default_factory=dict)  # plain data: transforms and constants
    objects: dict[str, Any] = field(default_factory=dict)  # the caller's functions and modules
    trusted: bool = True  # if not, the formula may reach no attribute of any object

    def __getstate__(self) -> dict[str, Any]:
        modules = {k: v.__name__ for k, v in self.objects.items() if isinstance(v, ModuleType)}
        objects = {k: v for k, v in self.objects.items() if k not in modules}
        return {**vars(self), "objects": objects, "modules": modules}

    def __setstate__(self, state: dict[str, Any]) -> None:
        state["objects"] |= {k: import_module(name) for k, name in state.pop("modules").items()}
        vars(self).update(state)


def caller_names() -> Mapping[str, Any]:
    """The variables of the code that called into pyglm, which a formula may use."""
    frame = calling_frame()[0]
    return ChainMap(frame.f_locals, frame.f_globals)


class Scope:
    """Columns first, then the `caller`'s names. With a caller it learns; without, it recalls."""

    def __init__(
        self, frame: Frame, memory: Memory, caller: Mapping[str, Any] | None = None
    ) -> None:
        self.frame, self.memory, self.caller = frame, memory, caller
        self._label, self._calls = "", list[ast.Call]()

    def evaluate(self, expression: Expression) -> Variable:
        name = expression.column
        if name is not None and name in self.frame and f"${name}" not in self.memory.learnt:
            return self.frame.variable(name)
        self._label, invalid = expression.label, []
        self._calls = [node for node in ast.walk(expression.tree) if isinstance(node, ast.Call)]
        try:
            with np.errstate(all="ignore", invalid="call", call=lambda *_: invalid.append(True)):
                value = self._value(expression.tree)
        except Exception as error:
            if isinstance(error, GLMError) and name is not None:
                raise
            cause = None if isinstance(error, GLMError) else error
            reason = str(error) if cause is None else f"{type(error).__name__}: {error}"
            raise GLMError(f"In {expression.label}: {reason}") from cause
        variable = self.frame.aligned(value, expression.label)
        if invalid and self.caller is not None and missing(variable).any():
            warn(f"{expression.label} is undefined for some values. Those rows count as missing.")
        return variable

    def whole(self, node: ast.expr, values: Any) -> Whole:
        """All of the column of which these are the `values` on our rows."""
        return Whole(values)

    def _value(self, node: ast.expr) -> Any:
        match node:
            case ast.Constant():
                return node.value
            case ast.Name():
                return self._lookup(node.id)
            case ast.List() | ast.Tuple():
                return [self._value(item) for item in node.elts]
            case ast.Dict():
                pairs = zip(node.keys, node.values, strict=True)
                return {self._value(key): self._value(value) for key, value in pairs if key}
            case ast.UnaryOp(op=ast.Not()):
                return operators.negation(self._value(node.operand), _text(node.operand))
            case ast.UnaryOp():
                value = self._value(node.operand)
                if isinstance(node.op, ast.UAdd):
                    return value
                is_number = isinstance(value, int | float)
                return (
                    -value
                    if is_number
                    else operators.like(-numbers(value, _text(node.operand)), value)
                )
            case ast.BinOp():
                return self._binary(node.op, node.left, node.right)
            case ast.Compare():
                return self._binary(node.ops[0], node.left, node.comparators[0])
            case ast.BoolOp():
                values = [self._value(operand) for operand in node.values]
                return operators.connective(node.op, values, list(map(_text, node.values)))
            case ast.Call(func=ast.Name(id=name)) if _is_ours(name):
                return self._call(name, node)
        return self._native(self._foreign(node), _text(node))

    def _binary(self, op: ast.AST, left: ast.expr, right: ast.expr) -> Any:
        return operators.binary(
            op, self._value(left), self._value(right), (_text(left), _text(right))
        )

    def _lookup(self, name: str) -> Any:
        if f"${name}" in self.memory.learnt:
            return self.memory.learnt[f"${name}"]
        if name in self.frame:
            return self.frame.variable(name)
        if name in _VALUES and (name in CONTRAST_NAMES or name not in (self.caller or ())):
            return _VALUES[name]
        value = self._native(self._outside(name), name)
        if self.caller is not None and _is_plain(value):
            self.memory.learnt[f"${name}"] = value
        return value

    def _outside(self, name: str, kind: str = "column") -> Any:
        """One of the caller's objects, or with dots an attribute of one or of a column."""
        parts = name.split(".")
        for count in range(len(parts), 0, -1):
            head = ".".join(parts[:count])
            if count < len(parts) and head in self.frame:
                self.frame.variable(head)  # to note that the column is in use
                return self._attributes(self.frame.series(head), parts[count:])
            for names in (self.memory.objects, self.caller or {}, self._modules()):
                if head in names and (
                    kind != "column" or count < len(parts) or not _is_code(names[head])
                ):
                    self._keep(head, names[head])
                    return self._attributes(names[head], parts[count:])
        if name in _BUILT_INS:
            return _BUILT_INS[name]
        known = [*FUNCTIONS, *TRANSFORMS] if kind == "function" else self.frame.keys
        raise GLMError(f"There is no {kind} {name!r}. {suggestion(name, known)}")

    def _modules(self) -> dict[str, Any]:
        return {"np": np, "pd": pd} if self.memory.trusted else {}

    def _keep(self, name: str, value: Any) -> None:
        """Remember functions and the like, but never rows: new data must bring its own."""
        has_rows = hasattr(value, "__len__") and not _is_code(value) and len(value) == self.frame.n
        if self.caller is not None and (
            isinstance(value, dict) or not (has_rows or _is_plain(value))
        ):
            self.memory.objects[name] = value

    def _attributes(self, value: Any, names: list[str]) -> Any:
        for name in names:
            if not self.memory.trusted or name.startswith("_"):
                raise GLMError(f"This formula may not use the attribute {name!r}.")
            value = getattr(value, name)
        return value

    def _key(self, node: ast.Call) -> str:
        return f"{self._label}@{self._calls.index(node)}"

    def _call(self, name: str, node: ast.Call) -> Any:
        if name in TRANSFORMS:
            return self._transform(TRANSFORMS[name], node, self._key(node))
        arguments, keywords = self._arguments(node, self._value)
        if name == "cbind":
            return cbind([*arguments, *keywords.values()], [*map(_text, node.args), *keywords])
        try:
            return (FUNCTIONS.get(name) or numpy_function(name))(*arguments, **keywords)
        except GLMError as error:
            raise GLMError(str(error).replace("the argument", _text(node.args[0]))) from None

    def _arguments(
        self, node: ast.Call, value: Callable[[ast.expr], Any]
    ) -> tuple[list[Any], dict[str, Any]]:
        keywords = {str(k.arg).replace(".", "_"): value(k.value) for k in node.keywords}
        return [value(argument) for argument in node.args], keywords

    def _transform(self, transform: Transform, node: ast.Call, key: str) -> Any:
        if not node.args:
            raise GLMError("The first argument must be a column.")
        x = numbers(self._value(node.args[0]), _text(node.args[0]))
        if key not in self.memory.learnt:
            if self.caller is None:
                raise GLMError("The model has no record of what this learnt from its data.")
            rest, keywords = self._arguments(
                ast.Call(node.func, node.args[1:], node.keywords), self._value
            )
            self.memory.learnt[key] = transform.learn(
                self.whole(node.args[0], x), *rest, **keywords
            )
        with np.errstate(all="ignore"):
            return transform.apply(x, **self.memory.learnt[key])

    def _call_foreign(self, node: ast.Call) -> Any:
        """The caller's own function. A summary that it returns is remembered, like ours."""
        key = self._key(node)
        if key in self.memory.learnt:
            return self.memory.learnt[key]
        named = isinstance(node.func, ast.Name)
        function = (
            self._outside(_text(node.func), "function") if named else self._foreign(node.func)
        )
        arguments, keywords = self._arguments(node, self._foreign)
        if hasattr(function, "__patsy_stateful_transform__"):
            function = self._stateful(function, key, arguments, keywords)
        value = self._plain(function(*arguments, **keywords))
        if self.caller is not None and _is_plain(value):
            self.memory.learnt[key] = value
        return value

    def _stateful(
        self, function: Any, key: str, arguments: list[Any], keywords: dict[str, Any]
    ) -> Any:
        if key not in self.memory.objects:
            self.memory.objects[key] = transform = function.__patsy_stateful_transform__()
            transform.memorize_chunk(*arguments, **keywords)
            transform.memorize_finish()
        return self.memory.objects[key].transform

    def _foreign(self, node: ast.expr) -> Any:
        """A value as Python code expects it: columns are pandas Series."""
        match node:
            case ast.Name() if node.id in self.frame and f"${node.id}" not in self.memory.learnt:
                self.frame.variable(node.id)  # to note that the column is in use
                return self.frame.series(node.id)
            case ast.Attribute():
                return self._attributes(self._foreign(node.value), node.attr.split("."))
            case ast.Subscript() if self.memory.trusted:
                return self._foreign(node.value)[self._foreign(node.slice)]
            case ast.Slice():
                ends = (node.lower, node.upper, node.step)
                return slice(*(end and self._value(end) for end in ends))
            case ast.Tuple():
                return tuple(map(self._foreign, node.elts))
            case ast.Name() if node.id not in _VALUES and f"${node.id}" not in self.memory.learnt:
                value = self._plain(self._outside(node.id, "column or function"))
                if self.caller is not None and _is_plain(value):
                    self.memory.learnt[f"${node.id}"] = value
                return value
            case ast.Call() if not _is_ours(_text(node.func)):
                return self._call_foreign(node)
        if not isinstance(node, _EVALUATED):
            raise GLMError(f"{_text(node)} cannot be used in this formula.")
        return _as_pandas(self._value(node), self.frame.index)

    def _plain(self, value: Any) -> Any:
        """NumPy's scalars and short arrays as Python's."""
        short = isinstance(value, np.ndarray | pd.Series | range) and np.size(value) < 10_000
        if isinstance(value, np.generic) or (short and np.shape(value)[:1] != (self.frame.n,)):
            return np.asarray(value).tolist()
        return list(value) if isinstance(value, tuple) and _is_plain(list(value)) else value

    def _native(self, value: Any, name: str) -> Any:
        """A value from Python code as our operators expect it."""
        value = self._plain(value)
        if isinstance(value, list) and (len(value) != self.frame.n or len(value) < _LONGEST_LIST):
            return value
        is_column = hasattr(value, "__len__") and not isinstance(value, str | dict | type)
        return (
            self.frame.aligned(value, name)
            if (is_column and len(value) == self.frame.n) or isinstance(value, pd.Series)
            else value
        )


_OPERATIONS = (ast.UnaryOp, ast.BinOp, ast.Compare, ast.BoolOp, ast.Call)
_EVALUATED = (ast.Constant, ast.Name, ast.List, ast.Dict, *_OPERATIONS)
_LONGEST_LIST = 30  # of constants; a longer list with a value for each row is a column


def _is_ours(name: str) -> bool:
    return name in FUNCTIONS or name in TRANSFORMS or name == "cbind" or bool(numpy_function(name))


def _text(node: ast.expr) -> str:
    return node.id if isinstance(node, ast.Name) else ast.unparse(node)


def _is_plain(value: Any) -> bool:
    if isinstance(value, list):
        return all(map(_is_plain, value))
    return value is None or isinstance(value, str | int | float)


def _is_code(value: Any) -> bool:
    return callable(value) or isinstance(value, ModuleType)


def _as_pandas(value: Any, index: Any) -> Any:
    if isinstance(value, Factor):
        column = pd.Series(pd.Categorical.from_codes(value.codes, value.levels), index)
        return column.astype("boolean" if column.hasnans else bool) if value.logical else column
    if isinstance(value, Multi):
        return value.values.copy()
    return pd.Series(value, index, copy=True) if isinstance(value, np.ndarray) else value
