"""The parts of a formula that are Python: the caller's variables and functions, and methods."""

import ast
import builtins
from collections.abc import Callable, Mapping
from copy import copy
from types import ModuleType
from typing import Any, Protocol

import numpy as np
import pandas as pd

from pyglm.data.convert import as_pandas
from pyglm.data.frame import Frame
from pyglm.data.variables import Factor, Multi
from pyglm.errors import GLMError, suggestion
from pyglm.formula.expression import prefixes, text
from pyglm.formula.functions import FUNCTIONS, bounded_range, constant
from pyglm.formula.memory import Memory, as_plain, is_plain
from pyglm.formula.transforms import TRANSFORMS

_BUILT_INS = ("int", "float", "str", "bool", "len", "range", "list", "sorted")
_OPERATIONS = (ast.UnaryOp, ast.BinOp, ast.Compare, ast.BoolOp, ast.Call)
_EVALUATED = (ast.Constant, ast.Name, ast.List, ast.Dict, *_OPERATIONS)


class Evaluator(Protocol):
    """What Python's syntax asks of the formula language's `Scope`."""

    frame: Frame
    memory: Memory
    caller: Mapping[str, Any] | None

    def value(self, node: ast.expr) -> Any: ...
    def key(self, node: ast.Call) -> str: ...
    def is_built_in(self, name: str) -> bool: ...


class Python:
    """Evaluates as Python code expects, with columns as pandas Series. Operators stay R's."""

    def __init__(self, scope: Evaluator) -> None:
        self.scope, self.frame, self.memory = scope, scope.frame, scope.memory
        self.caller: Mapping[str, Any] | None = scope.caller

    def value(self, node: ast.expr) -> Any:
        match node:
            case ast.Name() if f"${node.id}" in self.memory.state:
                return self.memory.state[f"${node.id}"]
            case ast.Name() if node.id in self.frame:
                return self.frame.series(node.id)
            case ast.Name() if not constant(node.id, self.caller):
                value = self.find(node.id, "object")
                return value if self.has_rows(value) else self.remember(node.id, value)
            case ast.Attribute():
                return self._attributes(self.value(node.value), node.attr.split("."))
            case ast.Subscript() if self.memory.trusted:
                return self.value(node.value)[self.value(node.slice)]
            case ast.Slice():
                ends = (node.lower, node.upper, node.step)
                return slice(*(end and self.scope.value(end) for end in ends))
            case ast.Tuple():
                return tuple(map(self.value, node.elts))
            case ast.Call() if not self.scope.is_built_in(text(node.func)):
                return self._call(node)
        if not isinstance(node, _EVALUATED):
            raise GLMError(f"{text(node)} cannot be used in this formula.")
        return _for_python(self.scope.value(node), self.frame.index)

    def find(self, name: str, kind: str = "column") -> Any:
        """One of the caller's objects, or with dots an attribute of one or of a column."""
        modules = {"np": np, "pd": pd} if self.memory.trusted else {}
        for prefix in prefixes(name):
            rest = name.removeprefix(prefix).split(".")[1:]
            if rest and prefix in self.frame and prefix not in self.memory.objects:
                return self._attributes(self.frame.series(prefix), rest)
            for names in (self.memory.objects, self.caller or {}, modules):
                if prefix in names and (rest or _may_be(kind, names[prefix])):
                    self._store(prefix, names[prefix])
                    return self._attributes(names[prefix], rest)
        if name in _BUILT_INS and kind != "column":
            return bounded_range if name == "range" else getattr(builtins, name)
        if kind == "function":
            raise GLMError(
                f"There is no function {name!r}. {suggestion(name, [*FUNCTIONS, *TRANSFORMS])}"
            )
        raise self.frame.no_column(name)

    def has_rows(self, value: Any) -> bool:
        """Whether the value has an entry for each row, which new data must bring afresh."""
        sized = hasattr(value, "__len__") and getattr(value, "ndim", 1) > 0
        return sized and not isinstance(value, str | dict | type) and len(value) == self.frame.n

    def remember(self, name: str, value: Any) -> Any:
        """Store a caller's constant, so that a later change to it cannot affect predictions."""
        if isinstance(value, np.generic) or is_plain(value):
            value = as_plain(value)
            if self.caller is not None:
                self.memory.state[f"${name}"] = value
        return value

    def _store(self, name: str, value: object) -> None:
        """Keep a caller's function, module or container for prediction; a copy if it is mutable."""
        if self.caller is None or name in self.memory.objects:
            return
        if not (isinstance(value, np.generic) or self.has_rows(value) or is_plain(value)):
            editable = isinstance(value, dict | list | np.ndarray | pd.Series | pd.DataFrame)
            self.memory.objects[name] = copy(value) if editable else value

    def _attributes(self, value: Any, names: list[str]) -> Any:
        for name in names:
            if not self.memory.trusted or name.startswith("_"):
                raise GLMError(f"This formula may not use the attribute {name!r}.")
            value = getattr(value, name)
        return value

    def _call(self, node: ast.Call) -> Any:
        """Call a user's function. A result without a value for each row becomes fitted state."""
        key = self.scope.key(node)
        if key in self.memory.state:
            return self.memory.state[key]
        if isinstance(self.memory.objects.get(key), pd.Series):
            return self.memory.objects[key]
        named = isinstance(node.func, ast.Name)
        function = self.find(text(node.func), "function") if named else self.value(node.func)
        arguments = [self.value(argument) for argument in node.args]
        keywords = {str(keyword.arg): self.value(keyword.value) for keyword in node.keywords}
        if hasattr(function, "__patsy_stateful_transform__"):
            function = self._stateful(function, key, arguments, keywords)
        value = function(*arguments, **keywords)
        if self.caller is None or self.has_rows(value):
            return value
        if isinstance(value, pd.Series):  # such as counts by level, to be mapped onto rows
            self.memory.objects[key] = value
        elif is_plain(plain := as_plain(value)):
            value = self.memory.state[key] = plain
        return value

    def _stateful(
        self, function: Any, key: str, arguments: list[Any], keywords: dict[str, Any]
    ) -> Callable[..., Any]:
        """Fit a transform that follows patsy's stateful protocol, once."""
        if key not in self.memory.objects:
            self.memory.objects[key] = transform = function.__patsy_stateful_transform__()
            transform.memorize_chunk(*arguments, **keywords)
            transform.memorize_finish()
        return self.memory.objects[key].transform


def _may_be(kind: str, value: object) -> bool:
    """A function is never taken for a column, nor a variable for a function."""
    if kind == "column":
        return not (callable(value) or isinstance(value, ModuleType))
    return kind != "function" or callable(value)


def _for_python(value: Any, index: pd.Index) -> Any:
    if isinstance(value, Factor):
        return pd.Series(as_pandas(value, categorical=True), index)
    if isinstance(value, Multi):
        return value.values.copy()
    return pd.Series(value, index, copy=True) if isinstance(value, np.ndarray) else value
