"""R's operators on variables: a missing value stays missing."""

import ast
import operator
from collections.abc import Callable
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd

from pyglm.arrays import Array
from pyglm.data.complete import missing
from pyglm.data.convert import as_levels, as_variable
from pyglm.data.variables import Factor, Multi, Operand, code_type, logical, numbers
from pyglm.errors import GLMError

_ARITHMETIC: dict[type, Callable[[Array, Array], Array]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: operator.pow,
    ast.Mod: operator.mod,
    ast.FloorDiv: operator.floordiv,
}
_COMPARISONS: dict[type, Callable[[Array, Array], Array]] = {
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}


def binary(op: ast.AST, left: Operand, right: Operand, names: tuple[str, str]) -> Operand:
    if type(op) in _COMPARISONS:
        return _compare(_COMPARISONS[type(op)], left, right, names)
    a, b = numbers(left, names[0]), numbers(right, names[1])
    if a.ndim and b.ndim and a.ndim != b.ndim:
        a, b = a.reshape(len(a), -1), b.reshape(len(b), -1)
    return like(_ARITHMETIC[type(op)](a, b), left, right)


def like(result: Array, *sources: Operand) -> Operand:
    """The result in the form of its operands: a matrix, a column, a list or a number."""
    for source in sources:
        if isinstance(source, Multi):
            return Multi(result, source.names)
    if any(isinstance(source, np.ndarray | Factor) for source in sources):
        return result
    return result.tolist()


def _compare(
    test: Callable[[Array, Array], Array], left: Any, right: Any, names: tuple[str, str]
) -> Any:
    labelled = [isinstance(side, Factor) and not side.logical for side in (left, right)]
    for side, other in ((left, right), (right, left)):
        if isinstance(other, str) and isinstance(side, np.ndarray) and np.isnan(side).all():
            return logical(np.zeros(len(side)), np.isnan(side))  # an empty column has no type
    if _is_integer(left) and _is_integer(right) and np.ndim(left) + np.ndim(right):
        return logical(test(left, right))  # exact, also beyond 2^53
    if not any(labelled):
        a, b = numbers(date_in_days(left), names[0]), numbers(date_in_days(right), names[1])
        return (
            logical(test(a, b), np.isnan(a) | np.isnan(b)) if a.ndim + b.ndim else bool(test(a, b))
        )
    factor = left if labelled[0] else right
    a, b = (_positions(side, factor) for side in (left, right))
    absent = reduce(
        operator.or_, (missing(s) for s in (left, right) if isinstance(s, Factor | np.ndarray))
    )
    if test not in (operator.eq, operator.ne):
        constant = right if labelled[0] else left
        if factor.text or isinstance(constant, Factor) or constant not in factor.levels:
            numbers(factor, names[labelled.index(True)])  # raises: labels have no order
    return logical(test(a, b), absent)


def _is_integer(value: Operand) -> bool:
    return type(value) is int or (isinstance(value, np.ndarray) and value.dtype.kind in "iu")


def _positions(value: Any, factor: Factor) -> Array:
    """A constant or a column as positions among a factor's levels."""
    if isinstance(value, np.ndarray):
        value = as_factor(value)
    if not isinstance(value, Factor):
        value = Factor(np.zeros(1, np.int8), (value,))
    return value.recoded(factor.levels).codes


def date_in_days(value: Any) -> Any:
    """A date written as text, in days, to compare with a column of dates."""
    if not (isinstance(value, str) or hasattr(value, "isoformat")):
        return value
    try:
        return float(as_variable(pd.to_datetime([value], format="ISO8601"), "date")[0])  # type: ignore[index]
    except ValueError:
        raise GLMError(f"A number cannot be compared with the text {value!r}.") from None


def among(x: Operand, options: Operand) -> Factor:
    """`x %in% options`, which is never missing."""
    factor = as_factor(x)
    options = list(options) if isinstance(options, list | tuple | np.ndarray) else [options]
    return logical(factor.recoded(options).codes >= 0)


def as_factor(x: object) -> Factor:
    if isinstance(x, Factor):
        return replace(x, text=False)
    if not isinstance(x, np.ndarray):
        raise GLMError(f"Only a single column can become a factor, not {x!r:.40}.")
    if x.dtype.kind in "iu" and len(x) and (high := int(x.max())) - (low := int(x.min())) < len(x):
        codes = np.subtract(x, low, dtype=x.dtype if x.dtype.kind == "u" else np.intp) if low else x
        codes, seen = codes.astype(np.intp, copy=False), np.zeros(high - low + 1, bool)
        seen[codes] = True
        places = (seen.cumsum() - 1).astype(code_type(len(seen)))
        levels = tuple((np.flatnonzero(seen).astype(x.dtype) + x.dtype.type(low)).tolist())
        return Factor(codes.astype(places.dtype) if seen.all() else places.take(codes), levels)
    codes, levels = pd.factorize(x, sort=True)
    if levels.dtype == np.float32:  # 0.1, not 0.100000001490116
        levels = levels.astype(str).astype(np.float64)
    return Factor(codes, as_levels(levels.tolist()))


def unary(op: ast.unaryop, x: Operand, name: str) -> Operand:
    if isinstance(op, ast.UAdd):
        return x
    value = numbers(x, name)
    if isinstance(op, ast.USub):
        return -x if isinstance(x, int | float) else like(-value, x)
    return logical(value == 0, np.isnan(value)) if value.ndim else not value


def connective(op: ast.boolop, operands: list[Operand], names: list[str]) -> Factor:
    """`&` and `|` in three-valued logic: NA & FALSE is FALSE, and NA | TRUE is TRUE."""
    values = np.broadcast_arrays(*map(numbers, operands, names))
    is_or = isinstance(op, ast.Or)
    decided = np.any([(abs(v) > 0) if is_or else (v == 0) for v in values], axis=0)
    return logical(decided == is_or, ~decided & np.isnan(values).any(axis=0))
