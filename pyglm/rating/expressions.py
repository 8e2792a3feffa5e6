"""The parts of a formula's variables: those that read one column, and an offset's summands."""

import ast
from collections.abc import Container, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from pyglm.arrays import Array
from pyglm.data.frame import Frame
from pyglm.data.variables import NA_LEVEL, Level, Variable
from pyglm.formula.coding import Categorical
from pyglm.formula.contrasts import CONTRAST_NAMES, dummies
from pyglm.formula.expression import Expression, calls_in, compared_in, prefixes, text
from pyglm.formula.functions import CONSTANTS, LABELLING
from pyglm.formula.levels import OTHER
from pyglm.formula.memory import order_key
from pyglm.formula.model import Model
from pyglm.formula.monotone import SIGNS
from pyglm.formula.scope import Scope
from pyglm.formula.smooth_calls import SMOOTHS
from pyglm.formula.transforms import TRANSFORMS


@dataclass(frozen=True, eq=False)
class Subexpression:
    """A node of one of a model's variables or offsets."""

    model: Model
    table: Container[str]  # the names of the data's columns, if they are known
    whole: Expression
    node: ast.expr

    @cached_property
    def columns(self) -> list[str]:
        """The data columns that it reads."""
        model, found = self.model, []
        for name in Expression("", self.node).names():
            if name in self._options:
                continue
            for prefix in prefixes(name):
                if f"${prefix}" in model.memory.state:
                    break
                if prefix in self.table or prefix in model.column_types:
                    found.append(prefix)
                    break
            else:  # a saved model lists only its columns of numbers, dates and text
                others = (CONSTANTS, CONTRAST_NAMES, model.memory.objects)
                found += [name] * (not any(p in own for p in prefixes(name) for own in others))
        return list(dict.fromkeys(found))

    @cached_property
    def _options(self) -> set[str]:
        """The names that only configure a transform or a smooth, which a saved model forgets."""
        options: list[ast.expr] = []
        for call in calls_in(self.node):
            if text(call.func) in (*TRANSFORMS, *SMOOTHS):
                options += call.args[1:] * (text(call.func) in TRANSFORMS)
                options += [own.value for own in call.keywords if own.arg not in ("x", "by")]
        names = {name for node in options for name in Expression("", node).names()}
        return {x for x in names if x not in self.table and x not in self.model.column_types}

    @cached_property
    def kind(self) -> Categorical | None:
        """Its levels, if it is a whole variable and a factor."""
        found = dict(self.model.kinds)
        for group in self.model.groups:
            pairs = zip(group.factors, group.levels, strict=True)
            found = (
                group.kinds | {v.label: Categorical(x, dummies(x[:1])) for v, x in pairs} | found
            )
        kind = found.get(self.whole.label) if self.node is self.whole.tree else None
        return kind if isinstance(kind, Categorical) else None

    @property
    def labels_column(self) -> bool:
        """Whether it is a factor whose levels are a column's own values."""
        node = self.node
        while isinstance(node, ast.Call) and text(node.func) in (*LABELLING, *SIGNS) and node.args:
            if any(k.arg == "labels" for k in node.keywords) or len(node.args) > 2:
                return False
            node = node.args[0]
        return self.kind is not None and isinstance(node, ast.Name) and node.id in self.columns

    def column_levels(self) -> list[Level]:
        """If it labels a column, the fitted levels, without those that the formula made."""
        made = {NA_LEVEL, OTHER} if "lump(" in self.whole.label else {NA_LEVEL}
        return (
            [x for x in self.kind.levels if x not in made]
            if self.kind and self.labels_column
            else []
        )

    @property
    def built_in(self) -> bool:
        """Whether its variable runs none of the user's code, which may read labels in any way."""
        scope = Scope(Frame({}), self.model.memory)
        return all(scope.is_built_in(text(call.func)) for call in calls_in(self.whole.tree))

    def constants(self) -> list[Level]:
        """Those that it is written with, and those of its fitted state, such as a cut's ends."""
        if isinstance(self.node, ast.Name):  # a bare column, as the g of s(x, by=g)
            return []
        state, label = self.model.memory.state, self.whole.label
        nodes = list(ast.walk(self.node))
        found = [node.value for node in nodes if isinstance(node, ast.Constant)]
        found += [state.get(f"${node.id}") for node in nodes if isinstance(node, ast.Name)]
        found = [state.get(order_key(side)) for side in compared_in(self.node)] + found
        return list(_flattened(found + [x for key, x in state.items() if key.startswith(label)]))

    def by_column(self) -> Iterator["Subexpression"]:
        """Its largest parts that each read one column."""
        if len(self.columns) == 1:
            yield self
        elif self.columns:
            for node in _operands(self.node):
                yield from replace(self, node=node).by_column()

    def comparisons(self) -> Iterator["Subexpression"]:
        """The outermost within it that read a column."""
        for part in (replace(self, node=node) for node in _operands(self.node)):
            if part.columns:
                yield from [part] if isinstance(part.node, ast.Compare) else part.comparisons()

    def summands(self) -> Iterator["Subexpression"]:
        """An offset as a sum, in which log(a * b) is log(a) + log(b)."""
        match self.node:
            case ast.Call(ast.Name("offset" | "I"), [inner], []):
                yield from replace(self, node=inner).summands()
                return
            case ast.BinOp(left, ast.Add(), right):
                nodes = [left, right]
            case ast.Call(ast.Name("log" | "np.log") as log, [ast.BinOp(a, ast.Mult(), b)], []):
                nodes = [ast.Call(log, [a], []), ast.Call(log, [b], [])]
            case _:
                nodes = []
        parts = [replace(self, node=node) for node in nodes]
        if parts and all(part.columns for part in parts):
            yield from (summand for part in parts for summand in part.summands())
        else:
            yield self

    @property
    def is_log(self) -> bool:
        """Whether it is written as a logarithm, or is a column that may hold one."""
        return isinstance(self.node, ast.Name) or self.exponential != f"exp({text(self.node)})"

    @property
    def exponential(self) -> str:
        """The text of exp(this)."""
        match self.node:
            case ast.Call(ast.Name("log" | "np.log"), [inner], []):
                return text(inner)
        return f"exp({text(self.node)})"

    def evaluate(self, frame: Frame) -> Variable:
        scope = _ScopeWithin(frame, self.model.memory)
        scope.whole = self.whole
        return scope.evaluate(Expression(self.whole.label, self.node))


class _ScopeWithin(Scope):
    """Finds the fitted state of a call by its place in the whole variable."""

    whole: Expression

    def key(self, node: ast.Call) -> str:
        calls = calls_in(self.whole.tree)
        return f"{self.whole.label}@{calls.index(node)}" if node in calls else ""


def _operands(node: ast.AST) -> Iterator[ast.expr]:
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.keyword) or child is getattr(node, "func", None):
            yield from _operands(child)
        elif isinstance(child, ast.expr):
            yield child


def _flattened(value: object) -> Iterator[Level]:
    if isinstance(value, list | tuple | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _flattened(item)
    elif isinstance(value, str | int | float):
        yield value


def finite_numbers(values: list[Level]) -> Array:
    numbers = np.array([x for x in values if not isinstance(x, str)], float)
    return numbers[np.isfinite(numbers)]
