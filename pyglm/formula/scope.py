"""Evaluating a formula's variables on a table, in R's dialect."""

import ast
from collections import ChainMap
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from pyglm.arrays import Array
from pyglm.data.complete import missing, where
from pyglm.data.frame import Frame
from pyglm.data.variables import Factor, Level, Multi, Variable, numbers
from pyglm.errors import GLMError, calling_frame, listing, warn
from pyglm.formula import operators
from pyglm.formula.contrasts import CONTRAST_CALLS, CONTRAST_NAMES
from pyglm.formula.expression import Expression, columns_in, text
from pyglm.formula.functions import (
    BY_VALUE,
    CONSTANTS,
    FUNCTIONS,
    LABELLING,
    cbind,
    constant,
    numpy_function,
)
from pyglm.formula.memory import Memory, as_plain
from pyglm.formula.python import Python
from pyglm.formula.row_wise import is_row_wise, not_row_wise
from pyglm.formula.transforms import TRANSFORMS, Transform
from pyglm.formula.whole import Whole
from pyglm.r_names import checked_call


def caller_names() -> Mapping[str, Any]:
    """The variables of the code that called into pyglm, which a formula may use."""
    frame = calling_frame()[0]
    return ChainMap(frame.f_locals, frame.f_globals)


class Scope:
    """Columns first, then the `caller`'s names. With a caller it learns; without, it recalls."""

    warns = True  # of values that are undefined
    refuses_unseen = (
        False  # whether a value outside the bands or levels that were learnt is an error
    )

    def __init__(
        self, frame: Frame, memory: Memory, caller: Mapping[str, Any] | None = None
    ) -> None:
        self.frame, self.memory, self.caller = frame, memory, caller
        self.chosen: Array | None = None  # the rows that `subset` keeps, if that is known
        self._label = ""
        self._calls: list[ast.Call] = []
        self._ran_python, self._unseen = False, list[tuple[Array, ast.expr, Any, str]]()

    def evaluate(self, expression: Expression) -> Variable:
        name, tree = expression.column, expression.tree
        if name is not None and name in self.frame and f"${name}" not in self.memory.state:
            return self.frame.variable(name)
        if self.caller is None and expression.label in self.memory.across_rows:
            raise not_row_wise(expression.label)
        self._label, invalid = expression.label, []
        self._ran_python, self._unseen = False, []
        self._calls = [node for node in ast.walk(expression.tree) if isinstance(node, ast.Call)]
        try:
            with np.errstate(all="ignore", invalid="call", call=lambda *_: invalid.append(True)):
                value = self.value(expression.tree)
        except Exception as error:
            if isinstance(error, GLMError) and name is not None:
                raise
            cause = None if isinstance(error, GLMError) else error
            reason = str(error) if cause is None else f"{type(error).__name__}: {error}"
            raise GLMError(f"In {expression.label}: {reason}") from cause
        if self.caller is None:
            self._check_reads_a_column(expression)
        variable = self.frame.aligned(value, expression.label)
        if isinstance(variable, Factor) and text(getattr(tree, "func", tree)) in BY_VALUE:
            variable = replace(variable, text=False)  # as.character(id) asks for labels
        chosen = slice(None) if self.chosen is None else self.chosen
        if invalid and self.warns and self.caller is not None and missing(variable)[chosen].any():
            warn(f"{expression.label} is undefined for some values. Those rows count as missing.")
        if self.refuses_unseen:
            self._refuse_unseen(variable)
        if self._ran_python and self.caller is not None:
            self._test_row_wise(expression, variable)
        return variable

    def _refuse_unseen(self, variable: Variable) -> None:
        for outside, node, values, known in self._unseen:
            if (lost := outside & missing(variable)).any():
                raise GLMError(
                    f"{text(node)!r} is {listing(operators.as_factor(values).take(lost).used())} "
                    f"{where(lost, self.frame, None)}, outside {known} of {self._label}. "
                    "Pass unseen='nan' to predict NaN there."
                )

    def _test_row_wise(self, expression: Expression, variable: Variable) -> None:
        columns = columns_in([expression.tree], self.frame.keys)
        recalled = lambda frame: Scope(frame, self.memory).evaluate(expression)  # noqa: E731
        if columns and not is_row_wise(recalled, self.frame, columns, variable):
            self.memory.across_rows.add(expression.label)

    def levels(self, node: ast.expr, factor: Factor, used: bool) -> list[Level]:
        """The levels of the whole column of which this is our rows' part, or those `used`."""
        return list(factor.in_order(factor.used() if used or factor.unsorted else factor.levels))

    def _with_learnt_levels(self, node: ast.Call, value: Any, used: bool) -> Factor:
        """For a function that numbers or relabels levels, which new rows may not all have."""
        factor, key = operators.as_factor(value), self.key(node)
        if key not in self.memory.state:
            if self.caller is None:
                raise GLMError("The model has no record of what this learnt from its data.")
            self.memory.state[key] = self.levels(node.args[0], factor, used)
        levels = self.memory.state[key]
        known = factor.recoded(levels)
        outside = (known.codes < 0) & (factor.codes >= 0)
        self._unseen.append((outside, node.args[0], factor, f"the levels {listing(levels)}"))
        return known

    def whole(self, node: ast.expr, values: Any) -> Whole:
        """All of the column of which these are the `values` on our rows."""
        return Whole(values)

    def key(self, node: ast.Call) -> str:
        """The name under which what a call learns is remembered."""
        return f"{self._label}@{self._calls.index(node)}"

    def is_ours(self, name: str) -> bool:
        """Whether a call means our function: only one that the caller wrote takes its place."""
        if not (name in FUNCTIONS or name in TRANSFORMS or name == "cbind" or numpy_function(name)):
            return False
        if self.caller is None or name not in self.caller:
            return not callable(self.memory.objects.get(name))
        rival = self.caller[name]
        home = getattr(rival, "__module__", "")
        return not (callable(rival) and home == self.caller.get("__name__"))

    def value(self, node: ast.expr) -> Any:
        """A variable, or a constant."""
        match node:
            case ast.Constant():
                return node.value
            case ast.Name():
                return self._lookup(node.id)
            case ast.List() | ast.Tuple():
                return [self.value(item) for item in node.elts]
            case ast.Dict():
                pairs = zip(node.keys, node.values, strict=True)
                return {self.value(key): self.value(value) for key, value in pairs if key}
            case ast.UnaryOp():
                return operators.unary(node.op, self.value(node.operand), text(node.operand))
            case ast.BinOp(op=ast.MatMult()):
                return operators.among(self._exact(node.left), self._setting(node.right))
            case ast.BinOp():
                return self._binary(node.op, node.left, node.right)
            case ast.Compare(ops=[ast.Eq() | ast.NotEq()]):
                left, right = node.left, node.comparators[0]
                sides = self._exact(left), self._exact(right)
                return operators.binary(node.ops[0], *sides, (text(left), text(right)))
            case ast.Compare():
                return self._binary(node.ops[0], node.left, node.comparators[0])
            case ast.BoolOp():
                values = [self.value(operand) for operand in node.values]
                return operators.connective(node.op, values, list(map(text, node.values)))
            case ast.Call(func=ast.Name(id=name)) if self.is_ours(name):
                return self._call(name, node)
        python, self._ran_python = Python(self), True
        value = python.value(node)
        return self.frame.aligned(value, text(node)) if python.has_rows(value) else as_plain(value)

    def _binary(self, op: ast.AST, left: ast.expr, right: ast.expr) -> Any:
        return operators.binary(op, self.value(left), self.value(right), (text(left), text(right)))

    def _lookup(self, name: str, setting: bool = False) -> Any:
        if f"${name}" in self.memory.state:
            return self.memory.state[f"${name}"]
        if name in self.frame:
            return self.frame.variable(name)
        if constant(name, self.caller):
            return CONSTANTS[name]
        python = Python(self)
        self._ran_python |= "." in name
        value = python.find(name, "object" if setting else "column")
        if not setting and (python.has_rows(value) or isinstance(value, pd.Series)):
            return self.frame.aligned(value, name)
        value = python.remember(name, as_plain(value))
        if f"${name}" in self.memory.state:
            self.memory.objects.pop(name, None)
        return value

    def _setting(self, node: ast.expr) -> Any:
        """An argument such as knots or levels, which is no column even if it is as long as one."""
        if isinstance(node, ast.Name):
            return self._lookup(node.id, setting=True)
        return self.value(node)

    def _contrast(self, node: ast.expr) -> Any:
        """An argument of C(), where a name such as Sum is a contrast whatever else it names."""
        if not (isinstance(node, ast.Name) and node.id in CONTRAST_NAMES):
            return self._setting(node)
        return CONTRAST_NAMES[node.id]

    def _call(self, name: str, node: ast.Call) -> Any:
        if name in TRANSFORMS:
            return self._transform(TRANSFORMS[name], node)
        first = rest = self._setting if name == "c" or name in CONTRAST_CALLS else self.value
        if name in ("as.numeric", "as.integer"):
            first = partial(self._to_number, node)
        elif name in LABELLING:
            first, rest = self.labels, self._contrast if name == "C" else self._setting
        elif name in BY_VALUE:
            first = rest = self.labels
        arguments = [(rest if i else first)(argument) for i, argument in enumerate(node.args)]
        keywords = {_keyword(k): rest(k.value) for k in node.keywords}
        if name == "cbind":
            names = [a.id if isinstance(a, ast.Name) else "" for a in node.args]
            return cbind([*arguments, *keywords.values()], [*names, *keywords])
        if name in ("factor", "ordered") and "labels" in keywords and _drops_unused_levels(node):
            keywords["levels"] = self._with_learnt_levels(node, arguments[0], True).levels
        try:
            return checked_call(
                name, FUNCTIONS.get(name) or numpy_function(name), arguments, keywords
            )
        except GLMError as error:
            subject = text(node.args[0]) if node.args else "the argument"
            raise GLMError(str(error).replace("the argument", subject)) from None

    def _to_number(self, call: ast.Call, node: ast.expr) -> Any:
        """The argument of as.numeric(). The fit's data decides between codes and values."""
        if self.key(call) in self.memory.state:
            return self._with_learnt_levels(call, self.labels(node), False)
        value = self.value(node)
        if not isinstance(value, Factor) or value.text or value.logical:
            return value
        if self.caller is None:
            return replace(value, text=True)
        return self._with_learnt_levels(call, value, _drops_unused_levels(node))

    def labels(self, node: ast.expr) -> Any:
        """What is about to become a factor: dates as dates, and long integers exactly."""
        found = isinstance(node, ast.Name) and node.id in self.frame and self.frame.labels(node.id)
        return found or self.value(node)

    def _exact(self, node: ast.expr) -> Any:
        named = isinstance(node, ast.Name) and node.id in self.frame
        return (named and self.frame.long_integers(text(node))) or self.value(node)

    def _transform(self, transform: Transform, node: ast.Call) -> Any:
        if not node.args:
            raise GLMError("The first argument must be a column.")
        key, (first, *rest) = self.key(node), node.args
        x = numbers(self.value(first), text(first))
        if key not in self.memory.state:
            if self.caller is None:
                raise GLMError("The model has no record of what this learnt from its data.")
            settings = [self._setting(argument) for argument in rest]
            keywords = {_keyword(k): self._setting(k.value) for k in node.keywords}
            self.memory.state[key] = checked_call(
                text(node.func), transform.learn, [self.whole(first, x), *settings], keywords
            )
        with np.errstate(all="ignore"):
            result = transform.apply(x, **self.memory.state[key])
        if isinstance(result, Multi):  # or an infinite value would become NaN, and pass as a gap
            result.values[np.isinf(x)] = np.inf
        elif self.refuses_unseen and transform is TRANSFORMS["cut"]:
            self._unseen.append((missing(result) & ~np.isnan(x), first, x, "the bands"))
        return result

    def _check_reads_a_column(self, expression: Expression) -> None:
        """Values such as d["x"], from the caller's own `d`, would be the fit's rows again."""
        names = (node.id for node in ast.walk(expression.tree) if isinstance(node, ast.Name))
        heads = (name.rsplit(".", cut)[0] for name in names for cut in range(name.count(".") + 1))
        if not any(head in self.frame for head in heads):
            raise GLMError(
                f"{expression.label} uses no column of the new data, so it cannot be evaluated "
                "for new rows. Write the formula with the names of columns."
            )


def _drops_unused_levels(node: ast.expr) -> bool:
    """Whether R would keep only the levels that occur: factor(x), but not factor(x, levels)."""
    if not (isinstance(node, ast.Call) and node.args):
        return False
    if text(node.func) in ("factor", "ordered", "droplevels"):
        return len(node.args) == 1 and all(keyword.arg != "levels" for keyword in node.keywords)
    return text(node.func) in LABELLING and _drops_unused_levels(node.args[0])


def _keyword(keyword: ast.keyword) -> str:
    return str(keyword.arg).replace(".", "_")
