"""Functions of the coefficients, written as text, with their standard errors by the delta method.

The text is parsed and never executed. Its gradient is exact, by forward-mode automatic
differentiation (Nocedal and Wright 2006, 8.2).
"""

import ast
from collections.abc import Callable, Mapping, Sequence
from math import pi
from typing import NamedTuple, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from pyglm.arguments import one_or_more
from pyglm.arrays import Array, special
from pyglm.errors import GLMError, check_level, listing
from pyglm.inference.covariance import using
from pyglm.inference.delta_method import combined_variance, wald_frame
from pyglm.inference.hypotheses import as_python
from pyglm.results.results import Results

Texts: TypeAlias = str | Sequence[str] | Mapping[str, str]

_LONGEST = 20_000  # characters, which bounds the depth of the tree for Python's parser


def _plogis(x: Array) -> Array:
    return np.exp(-np.logaddexp(0.0, -x))


def _dnorm(x: Array) -> Array:
    return np.exp(-x * x / 2) / np.sqrt(2 * pi)


# Each function, and its derivative from the argument x and the value y.
_FUNCTIONS: dict[str, tuple[Callable[[Array], Array], Callable[[Array, Array], Array]]] = {
    "exp": (np.exp, lambda x, y: y),
    "expm1": (np.expm1, lambda x, y: np.exp(x)),
    "log": (np.log, lambda x, y: 1 / x),
    "log1p": (np.log1p, lambda x, y: 1 / (1 + x)),
    "log2": (np.log2, lambda x, y: 1 / (x * np.log(2))),
    "log10": (np.log10, lambda x, y: 1 / (x * np.log(10))),
    "sqrt": (np.sqrt, lambda x, y: 0.5 / y),
    "abs": (np.abs, lambda x, y: x / y),
    "plogis": (_plogis, lambda x, y: y * _plogis(-x)),
    "qlogis": (lambda x: np.log(x / (1 - x)), lambda x, y: 1 / (x * (1 - x))),
    "pnorm": (lambda x: special(x).ndtr(x), lambda x, y: _dnorm(x)),
    "qnorm": (lambda x: special(x).ndtri(x), lambda x, y: 1 / _dnorm(y)),
    "sin": (np.sin, lambda x, y: np.cos(x)),
    "cos": (np.cos, lambda x, y: -np.sin(x)),
    "tan": (np.tan, lambda x, y: 1 + y * y),
    "atan": (np.arctan, lambda x, y: 1 / (1 + x * x)),
    "tanh": (np.tanh, lambda x, y: np.cosh(x) ** -2),
}
# Each operator's value, and its derivatives in its two operands.
_OPERATORS: dict[type, Callable[[Array, Array], tuple[Array, Array, Array]]] = {
    ast.Add: lambda a, b: (a + b, 1.0, 1.0),
    ast.Sub: lambda a, b: (a - b, 1.0, -1.0),
    ast.Mult: lambda a, b: (a * b, b, a),
    ast.Div: lambda a, b: (a / b, 1 / b, -a / b / b),
    ast.Pow: lambda a, b: (a**b, b * a ** (b - 1), a**b * np.log(a)),
}


class _Dual(NamedTuple):
    """A value, and its derivative in each coefficient that it involves, by position."""

    value: Array
    gradient: dict[int, Array]


def delta(
    fit: Results, expressions: Texts, *, level: float = 0.95, vcov: str | ArrayLike | None = None
) -> pd.DataFrame:
    """Functions of the coefficients, with Wald tests and intervals, as in `car::deltaMethod`.

    Args:
        expressions: Text such as `"exp(10 * Age)"`, a list of these, or a dict of them by name.
            Coefficients are named as in `vcov()`, with or without backticks.
        level: The intervals' confidence level.
        vcov: A robust covariance: a type such as `"HC3"`, or a matrix.

    >>> fit = glm("Purchased ~ Age", ads, binomial())
    >>> fit.delta({"even odds": "-(Intercept) / Age"})[["estimate", "se"]].round(1)
               estimate   se
    even odds      42.1  0.9
    """
    check_level(level)
    fit = using(fit, vcov)
    if fit.reported_covariance is None:
        fit.inverse_information("delta()")  # which says why there is none
    functions = Expressions(fit, expressions)
    values, jacobian = functions.linearised(fit.solution.coef)
    se = np.sqrt(combined_variance(fit, jacobian, None))
    return wald_frame(values, se, fit.df_of(jacobian), level, functions.names)


class Expressions:
    """Parsed functions of a fit's coefficients, checked to be finite at its estimates."""

    def __init__(self, fit: Results, given: Texts) -> None:
        texts = list(given.values()) if isinstance(given, Mapping) else one_or_more(given)
        if not texts or not all(isinstance(text, str) for text in texts):
            raise GLMError(
                f"{given!r:.80} is not an expression such as 'exp(x1 - x2)', a list of these, or "
                "a dict of them by name."
            )
        self.names = pd.Index(list(given) if isinstance(given, Mapping) else texts)
        places = {name: j for j, name in enumerate(fit.layout.names)}
        if "(Intercept)" in places:  # as in car, and so that exp(Intercept) has its meaning
            places.setdefault("Intercept", places["(Intercept)"])
        self._trees = [_parsed(fit, text, places) for text in texts]

    def values(self, coef: Array) -> Array:
        return np.array([_evaluate(tree, coef).value for tree in self._trees])

    def linearised(self, coef: Array) -> tuple[Array, Array]:
        """The values, and their Jacobian."""
        duals = [_evaluate(tree, coef) for tree in self._trees]
        jacobian = np.zeros((len(duals), len(coef)))
        for row, (_, gradient) in zip(jacobian, duals, strict=True):
            row[list(gradient)] = list(gradient.values())
        return np.array([dual.value for dual in duals]), jacobian


def _parsed(fit: Results, text: str, places: dict[str, int]) -> ast.expr:
    if len(text) > _LONGEST:
        raise GLMError(f"An expression has {len(text):,} characters, and may have {_LONGEST:,}.")
    source = " ".join(as_python(text, places, _FUNCTIONS).split())
    try:
        tree = ast.parse(source, mode="eval").body
        value, gradient = _evaluate(tree, fit.solution.coef)
    except (SyntaxError, RecursionError, MemoryError):
        raise GLMError(
            f"{text[:80]!r} is not an expression such as 'exp(x1 - 2 * x2)'. It may have "
            "coefficients, numbers, + - * / ^ and functions of one argument. Put several in a list."
        ) from None
    if not gradient:
        raise GLMError(f"{text[:80]!r} must involve a coefficient.")
    if undefined := [fit.layout.names[j] for j in np.flatnonzero(fit.undefined) if j in gradient]:
        raise GLMError(
            f"{text[:80]!r} involves {listing(undefined)}, with no finite estimate. Drop aliased "
            "terms, or under separation use method='firth'."
        )
    if not np.isfinite([value, *gradient.values()]).all():
        raise GLMError(
            f"{text[:80]!r} is {value:g} at the estimates, or has no derivative there. Look for a "
            "log or a root of a negative number, a division by zero, or an overflow."
        )
    return tree


@np.errstate(all="ignore")
def _evaluate(node: ast.expr, coef: Array) -> _Dual:
    operations = []
    while isinstance(node, ast.BinOp) and type(node.op) in _OPERATORS:
        operations.append((_OPERATORS[type(node.op)], _evaluate(node.right, coef)))
        node = node.left  # a loop, because a sum may have hundreds of terms
    left = _operand(node, coef)
    for operator, right in reversed(operations):
        value, by_left, by_right = operator(left.value, right.value)
        left = _chain_rule(value, (by_left, left), (by_right, right))
    return left


def _operand(node: ast.expr, coef: Array) -> _Dual:
    match node:
        case ast.Name(id=name):
            return _Dual(coef[j := int(name[1:])], {j: 1.0})
        case ast.Constant(value=float(value)):
            return _Dual(np.float64(value), {})
        case ast.UnaryOp(op=op, operand=operand):
            x, sign = _evaluate(operand, coef), -1.0 if isinstance(op, ast.USub) else 1.0
            return _chain_rule(sign * x.value, (sign, x))
        case ast.Call(func=ast.Name(id=name), args=[argument], keywords=[]) if name in _FUNCTIONS:
            x, (function, derivative) = _evaluate(argument, coef), _FUNCTIONS[name]
            y = function(x.value)
            return _chain_rule(y, (derivative(x.value, y), x))
    raise SyntaxError


def _chain_rule(value: Array, *partials: tuple[Array, _Dual]) -> _Dual:
    gradient: dict[int, Array] = {}
    for partial, operand in partials:
        for j, derivative in operand.gradient.items():
            gradient[j] = gradient.get(j, 0.0) + partial * derivative
    return _Dual(value, gradient)
