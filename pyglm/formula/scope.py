"""Evaluating a formula's variables on a table, in R's dialect."""

import ast
from collections import ChainMap
from collections.abc import Callable, Mapping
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
from pyglm.formula.column_statistics import ColumnStatistics
from pyglm.formula.contrasts import CONTRAST_CALLS, CONTRAST_NAMES
from pyglm.formula.expression import Expression, calls_in, columns_in, prefixes, text
from pyglm.formula.functions import (
    BY_VALUE,
    CONSTANTS,
    FUNCTIONS,
    LABELLING,
    cbind,
    constant,
    numpy_function,
)
from pyglm.formula.levels import Learner, RowWeights, learner
from pyglm.formula.memory import Memory, as_plain, order_key
from pyglm.formula.python import Python
from pyglm.formula.row_wise import is_row_wise, not_row_wise
from pyglm.formula.smooth_calls import SMOOTHS, by_argument, side_by_side, smooth_call
from pyglm.formula.transforms import TRANSFORMS, State, Transform
from pyglm.formula.unseen import WAYS_OUT
from pyglm.r_names import checked_call


def caller_names() -> Mapping[str, Any]:
    """The variables of the code that called into pyglm, which a formula may use."""
    frame = calling_frame()[0]
    return ChainMap(frame.f_locals, frame.f_globals)


class Scope:
    """Looks names up among the columns, then among the `caller`'s variables.

    With a caller it is fitting, and stores state in `memory`. Without one it only reads it.
    """

    warns = True  # whether undefined values, such as log(-1), give a warning
    unseen = "nan"  # what becomes of a value outside the fitted levels or bands
    used: RowWeights | None = RowWeights()  # by which lump() weighs levels; None until it is known

    def __init__(
        self, frame: Frame, memory: Memory, caller: Mapping[str, Any] | None = None
    ) -> None:
        self.frame, self.memory, self.caller = frame, memory, caller
        self.chosen: Array | None = None  # the rows that `subset` keeps, if that is known
        self.provisional: set[str] = set()  # the variables that wait for `used`
        self._label = ""
        self._calls: list[ast.Call] = []
        self._ran_python = False
        self._unseen: list[tuple[Array, ast.expr, Variable, str]] = []  # see `_mark_unseen`

    def evaluate(self, expression: Expression) -> Variable:
        name, tree = expression.column, expression.tree
        if name is not None and name in self.frame and f"${name}" not in self.memory.state:
            return self.frame.variable(name)
        if self.caller is None and expression.label in self.memory.across_rows:
            raise not_row_wise(expression.label)
        self._label, invalid = expression.label, []
        self._ran_python, self._unseen = False, []
        self._calls = calls_in(tree)
        try:
            with np.errstate(all="ignore", invalid="call", call=lambda *_: invalid.append(True)):
                smooth = smooth_call(tree, self.is_built_in)
                value = self._covariates(smooth) if smooth else self.value(tree)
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
        if self.unseen != "nan":
            variable = self._mark_unseen(variable)
        if self._ran_python and self.caller is not None:
            self._test_row_wise(expression, variable)
        return variable

    def _mark_unseen(self, variable: Variable) -> Variable:
        """Give a new level to the rows that are missing for lying outside the levels or bands."""
        for outside, node, values, known in self._unseen:
            if not (unseen := outside & missing(variable)).any():
                continue
            if isinstance(variable, Factor) and self.unseen != "error":
                variable = variable.with_level("<outside>", unseen)
                continue
            numeric = "It is a number, with no base or average. Pass unseen='nan' to predict NaN."
            raise GLMError(
                f"{text(node)!r} is {listing(operators.as_factor(values).take(unseen).used())} "
                f"{where(unseen, self.frame, None)}, outside {known} of {self._label}. "
                + (numeric if isinstance(variable, np.ndarray) else WAYS_OUT)
            )
        return variable

    def weigh(self, used: RowWeights) -> None:
        """Take the rows in use, and forget what the `provisional` variables learnt without them.

        Those rows are known only once every variable has been evaluated. Until then lump() pools
        nothing, which leaves the same rows complete.
        """
        self.used, self.warns, state = used, False, self.memory.state
        for key in [key for key in state if key.rpartition("@")[0] in self.provisional]:
            del state[key]
        self.provisional = set()

    def level_sums(self, node: ast.expr, factor: Factor) -> Array:
        """The count and the weight of each level of the argument `node`, over the rows in use."""
        assert self.used is not None
        return self.used.sums(factor)

    def _learnt(self, node: ast.Call, factor: Factor, learner: Learner) -> Factor:
        """The result of a call that learns from the weights of its levels."""
        key, state = self.key(node), self.memory.state
        if key not in state:
            if self.caller is None or self.used is None:
                self.provisional.add(self._label)
                return factor
            subject = (
                node.args[0] if node.args else next(k.value for k in node.keywords if k.arg == "x")
            )
            levels = self.levels(subject, factor, True)
            sums = zip(levels, *self.level_sums(subject, factor.recoded(levels)), strict=True)
            state[key] = learner.fit({level: total for level, count, total in sums if count})
        return learner.apply(factor, state[key])

    def _test_row_wise(self, expression: Expression, variable: Variable) -> None:
        columns = columns_in([expression.tree], self.frame.keys)
        on_new_rows = lambda frame: Scope(frame, self.memory).evaluate(expression)  # noqa: E731
        if columns and not is_row_wise(on_new_rows, self.frame, columns, variable):
            self.memory.across_rows.add(expression.label)

    def levels(self, node: ast.expr, factor: Factor, used: bool) -> list[Level]:
        """The levels of the factor over the whole data, or only those that are `used`."""
        return list(factor.in_order(factor.used() if used or factor.unsorted else factor.levels))

    def _fitted_state(self, node: ast.Call, fit: Callable[[], Any]) -> Any:
        """The state of a call, which `fit` computes the first time."""
        key = self.key(node)
        if key not in self.memory.state:
            if self.caller is None:
                raise GLMError("The model has no fitted state for this call.")
            self.memory.state[key] = fit()
        return self.memory.state[key]

    def _with_fitted_levels(self, node: ast.Call, value: Variable, used: bool) -> Factor:
        """The factor under the fit's levels, of which new data may have only some."""
        factor = operators.as_factor(value)
        levels = self._fitted_state(node, lambda: self.levels(node.args[0], factor, used))
        return self._within(node.args[0], factor, levels)

    def _within(self, node: ast.expr, factor: Factor, levels: list[Level]) -> Factor:
        """The factor under these levels, with a note of the rows that this makes missing."""
        known = factor.recoded(levels)
        outside = (known.codes < 0) & (factor.codes >= 0)
        self._unseen.append((outside, node, factor, f"the levels {listing(levels)}"))
        return known

    def statistics(self, node: ast.expr, values: Array) -> ColumnStatistics:
        """The statistics of the argument `node` over the whole data; `values` are on our rows."""
        return ColumnStatistics(values)

    def key(self, node: ast.Call) -> str:
        """The key of a call's fitted state."""
        return f"{self._label}@{self._calls.index(node)}"

    def is_built_in(self, name: str) -> bool:
        """Whether a name is a formula function that the calling module has not redefined."""
        named = name in FUNCTIONS or name in TRANSFORMS or name in (*SMOOTHS, "cbind")
        if not (named or numpy_function(name)):
            return False
        if self.caller is None or name not in self.caller:
            return not callable(self.memory.objects.get(name))
        own = self.caller[name]
        module = getattr(own, "__module__", "")
        return not (callable(own) and module == self.caller.get("__name__"))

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
                return operators.among(self._exact(node.left), self._parameter(node.right))
            case ast.BinOp():
                sides = self.value(node.left), self.value(node.right)
                return operators.binary(node.op, *sides, (text(node.left), text(node.right)))
            case ast.Compare(ops=[ast.Eq() | ast.NotEq()]):
                left, right = node.left, node.comparators[0]
                sides = self._exact(left), self._exact(right)
                return operators.binary(node.ops[0], *sides, (text(left), text(right)))
            case ast.Compare():
                left, right = node.left, node.comparators[0]
                sides = self._in_order(left), self._in_order(right)
                return operators.binary(node.ops[0], *sides, (text(left), text(right)))
            case ast.BoolOp():
                values = [self.value(operand) for operand in node.values]
                return operators.connective(node.op, values, list(map(text, node.values)))
            case ast.Call(func=ast.Name(id=name)) if self.is_built_in(name):
                return self._call(name, node)
        python, self._ran_python = Python(self), True
        value = python.value(node)
        return self.frame.aligned(value, text(node)) if python.has_rows(value) else as_plain(value)

    def _in_order(self, node: ast.expr) -> Any:
        """A side of < or >. A factor keeps the order that it had at the fit."""
        value, state = self.value(node), self.memory.state
        key, ordered = order_key(text(node)), isinstance(value, Factor) and not value.text
        if self.caller is not None and key not in state and ordered and not value.logical:
            state[key] = self.levels(node, value, False)
        return self._within(node, operators.as_factor(value), state[key]) if key in state else value

    def _lookup(self, name: str, parameter: bool = False) -> Any:
        if f"${name}" in self.memory.state:
            return self.memory.state[f"${name}"]
        if name in self.frame:
            return self.frame.variable(name)
        if constant(name, self.caller):
            return CONSTANTS[name]
        python = Python(self)
        self._ran_python |= "." in name
        value = python.find(name, "object" if parameter else "column")
        if not parameter and (python.has_rows(value) or isinstance(value, pd.Series)):
            return self.frame.aligned(value, name)
        value = python.remember(name, as_plain(value))
        if f"${name}" in self.memory.state:
            self.memory.objects.pop(name, None)
        return value

    def _parameter(self, node: ast.expr) -> Any:
        """An argument such as knots or levels, which is no column even if it is as long as one."""
        if isinstance(node, ast.Name):
            return self._lookup(node.id, parameter=True)
        return self.value(node)

    def _contrast(self, node: ast.expr) -> Any:
        """An argument of C(), where a name such as Sum is a contrast whatever else it names."""
        if not (isinstance(node, ast.Name) and node.id in CONTRAST_NAMES):
            return self._parameter(node)
        return CONTRAST_NAMES[node.id]

    def _call(self, name: str, node: ast.Call) -> Any:
        if name in SMOOTHS:
            raise GLMError(f"{name}() must be a term of its own, not part of an expression.")
        if name in TRANSFORMS:
            return self._transform(TRANSFORMS[name], node)
        first = rest = self._parameter if name == "c" or name in CONTRAST_CALLS else self.value
        if name in ("as.numeric", "as.integer"):
            first = partial(self._to_number, node)
        elif name in LABELLING:
            first, rest = self.labels, self._contrast if name == "C" else self._parameter
        elif name in BY_VALUE:
            first = rest = self.labels
        arguments = [(rest if i else first)(argument) for i, argument in enumerate(node.args)]
        keywords = {_keyword(k): rest(k.value) for k in node.keywords}
        if name == "cbind":
            names = [a.id if isinstance(a, ast.Name) else "" for a in node.args]
            return cbind([*arguments, *keywords.values()], [*names, *keywords])
        if name in ("factor", "ordered") and "labels" in keywords and _drops_unused_levels(node):
            keywords["levels"] = self._with_fitted_levels(node, arguments[0], True).levels
        if name in ("factor", "ordered", "C") and self.unseen in ("base", "average") and arguments:
            place = 1 + (name == "C")
            levels = arguments[place] if len(arguments) > place else keywords.get("levels")
            if isinstance(levels, list):
                arguments[0] = self._within(node.args[0], operators.as_factor(arguments[0]), levels)
        try:
            found = checked_call(name, numpy_function(name) or FUNCTIONS[name], arguments, keywords)
        except GLMError as error:
            subject = text(node.args[0]) if node.args else "the argument"
            raise GLMError(str(error).replace("the argument", subject)) from None
        learns = learner(name, arguments, keywords)
        return found if learns is None else self._learnt(node, found, learns)

    def _to_number(self, call: ast.Call, node: ast.expr) -> Any:
        """The argument of as.numeric(). The fit's data decides between codes and values."""
        if self.key(call) in self.memory.state:
            return self._with_fitted_levels(call, self.labels(node), False)
        value = self.value(node)
        if not isinstance(value, Factor) or value.text or value.logical:
            return value
        if self.caller is None:
            return replace(value, text=True)
        return self._with_fitted_levels(call, value, _drops_unused_levels(node))

    def labels(self, node: ast.expr) -> Any:
        """An argument that becomes a factor, with dates as dates and long integers exact."""
        found = isinstance(node, ast.Name) and node.id in self.frame and self.frame.labels(node.id)
        return found or self.value(node)

    def _exact(self, node: ast.expr) -> Any:
        """An operand of an equality test, with integers beyond 2^53 not rounded."""
        named = isinstance(node, ast.Name) and node.id in self.frame
        return (named and self.frame.long_integers(text(node))) or self.value(node)

    def _transform(self, transform: Transform, node: ast.Call) -> Any:
        if not node.args:
            raise GLMError("The first argument must be a column.")
        first, *rest = node.args
        x = numbers(self.value(first), text(first))

        def fit() -> State:
            parameters = [self._parameter(argument) for argument in rest]
            keywords = {_keyword(k): self._parameter(k.value) for k in node.keywords}
            column = self.statistics(first, x)
            return checked_call(text(node.func), transform.fit, [column, *parameters], keywords)

        state = self._fitted_state(node, fit)
        with np.errstate(all="ignore"):
            result = transform.apply(x, **state)
        if isinstance(result, Multi):  # else infinity would become NaN, and count as missing
            result.values[np.isinf(x)] = np.inf
        elif self.unseen != "nan" and transform is TRANSFORMS["cut"]:
            self._unseen.append((missing(result) & ~np.isnan(x), first, x, "the bands"))
        return result

    def _covariates(self, node: ast.Call) -> Variable:
        """Those of a smooth, and last its `by`. The basis is fitted later, to the rows in use."""
        columns = [numbers(self.value(argument), text(argument)) for argument in node.args]
        by_node = by_argument(node)
        by = by_node and self.value(by_node)

        def fit() -> State:
            options = {
                _keyword(k): self._parameter(k.value) for k in node.keywords if k.arg != "by"
            }
            if not (by_node and isinstance(by, Factor)) or by.logical:
                return {"options": options}
            levels = self.levels(by_node, by, True)
            return {"options": options, "levels": levels, "ordered": by.contrast == "poly"}

        state = self._fitted_state(node, fit)
        if by_node and "levels" in state:
            factor, levels = operators.as_factor(by), state["levels"]
            codes = factor.recoded(levels).codes
            outside = (codes < 0) & (factor.codes >= 0)
            own = np.where(codes < 0, np.nan, codes - state["ordered"])
            if self.unseen in ("base", "average"):
                own[outside] = len(levels) - state["ordered"]  # see `Basis.shares`
            else:
                self._unseen.append((outside, by_node, factor, f"the levels {listing(levels)}"))
            columns.append(own)
        elif by_node:
            columns.append(numbers(by, text(by_node)))
        return side_by_side(node, columns)

    def _check_reads_a_column(self, expression: Expression) -> None:
        """Refuse the likes of d["x"], which would give the training rows again."""
        names = (node.id for node in ast.walk(expression.tree) if isinstance(node, ast.Name))
        if not any(prefix in self.frame for name in names for prefix in prefixes(name)):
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
