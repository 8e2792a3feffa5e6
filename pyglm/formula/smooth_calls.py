"""The calls s(), te() and ti() in a formula: their covariates, labels and options."""

import ast
from collections.abc import Callable, Sequence
from math import comb, prod
from typing import Any, NamedTuple

import numpy as np

from pyglm.arrays import Array
from pyglm.data.variables import Multi, Variable
from pyglm.errors import GLMError, listing
from pyglm.formula.algebra import split
from pyglm.formula.expression import Expression, deparse, text
from pyglm.formula.tokens import closing, tokenize
from pyglm.r_names import checked_call

SMOOTHS = ("s", "te", "ti")
MONOTONE = ("increasing", "decreasing")

_BASES = ("tp", "cr", "cc", "ps")
_MOST_COLUMNS = 2_000


def smooth_call(tree: ast.expr, is_built_in: Callable[[str], bool] = bool) -> ast.Call | None:
    """The call, if an expression is a smooth, or one inside increasing() or decreasing()."""
    match tree:
        case ast.Call(ast.Name(outer), [ast.Call() as inner], []) if outer in MONOTONE:
            tree = inner
    match tree:
        case ast.Call(ast.Name(name)) if name in SMOOTHS and is_built_in(name):
            return tree
    return None


def by_argument(node: ast.Call) -> ast.expr | None:
    found = (keyword.value for keyword in node.keywords if keyword.arg == "by")
    return next((by for by in found if text(by) not in ("NA", "NULL", "None")), None)


def side_by_side(node: ast.Call, columns: list[Array]) -> Variable:
    """The covariates as one variable. A single one is not copied."""
    if not node.args or any(column.ndim != 1 for column in columns):
        raise GLMError(
            "The unnamed arguments must be columns, as must by=. Name the others, as in s(x, k=20)."
        )
    names = map(text, filter(None, [*node.args, by_argument(node)]))
    return Multi(np.array(columns).T, tuple(f": {n}" for n in names)) if columns[1:] else columns[0]


class MarginOptions(NamedTuple):
    names: tuple[str, ...]  # of its covariates
    bs: str
    k: int
    m: tuple[int, ...]  # the order of a thin plate penalty; a P-spline's degree less 1, and order
    knots: list[float] | None


class Options(NamedTuple):
    function: str
    label: str  # as mgcv's, which has only the covariates
    by: str | None
    margins: tuple[MarginOptions, ...]
    sp: Array  # for each margin: NaN to estimate it, and 0 for no penalty
    monotone: bool


def options_of(expression: Expression, node: ast.Call, given: dict[str, Any]) -> Options:
    """A smooth's options, checked and with their defaults, from its call's named arguments."""
    function, monotone = text(node.func), node is not expression.tree
    tokens = tokenize(expression.label)[2 * monotone :]
    arguments = [deparse(part) for part in split(tokens[2 : closing(tokens, 1)], (",",))[0]]
    names = arguments[: len(node.args)]
    by = by_argument(node) and next(a[5:] for a in arguments if a.startswith("by = "))
    if len(set(names)) < len(names):
        raise GLMError("A smooth's covariates must all differ.")
    if monotone:
        given = {"bs": "ps", **given}
        if function != "s" or len(names) > 1 or given["bs"] != "ps":
            raise GLMError("A monotone smooth is s() of one column, with bs='ps' or without bs=.")

    def parsed(
        k: Any = None,
        bs: Any = "tp" if function == "s" else "cr",
        m: Any = None,
        by: None = None,
        sp: Any = None,
        fx: Any = False,
        d: Any = None,
        knots: Any = None,
    ) -> tuple[tuple[MarginOptions, ...], Array]:
        groups = _grouped(names, [len(names)] if function == "s" else d)
        count, tensor = len(groups), function != "s"
        each = _each("bs", bs, count), _each("k", k, count), _each("m", m if tensor else [m], count)
        margins = tuple(
            _margin(own, _knots(knots, own, names), tensor, *rest)
            for own, *rest in zip(groups, *each, strict=True)
        )
        pairs = zip(_each("sp", sp, count), _each("fx", fx, count), strict=True)
        return margins, np.array([_smoothing_parameter(*pair) for pair in pairs])

    margins, sp = checked_call(function, parsed, [], given)
    if (width := prod(margin.k for margin in margins)) > _MOST_COLUMNS:
        raise GLMError(f"It has {width:,} columns, and {_MOST_COLUMNS:,} are the most. Lower k=.")
    return Options(function, f"{function}({','.join(names)})", by or None, margins, sp, monotone)


def _grouped(names: list[str], sizes: Any) -> list[tuple[str, ...]]:
    """The covariates of each margin."""
    sizes = [_whole("d", size, 1) for size in np.atleast_1d(sizes or [1] * len(names)).tolist()]
    if sum(sizes) != len(names):
        raise GLMError(f"d={sizes} must add up to the number of covariates, {len(names)}.")
    ends = np.cumsum(sizes)
    return [tuple(names[end - size : end]) for size, end in zip(sizes, ends, strict=True)]


def _each(name: str, value: Any, count: int) -> list[Any]:
    values = value if isinstance(value, list) else [value]
    if len(values) not in (1, count):
        several = f", or one for each of the {count} margins" * (count > 1)
        raise GLMError(f"{name}={value} must be one value{several}.")
    return values * (count // len(values))


def _is_absent(value: Any) -> bool:
    return bool(value is None or value != value)


def _whole(name: str, value: Any, least: int, most: int = _MOST_COLUMNS) -> int:
    if isinstance(value, bool) or value not in range(least, most + 1):
        raise GLMError(f"{name}={value!r} must be a whole number from {least} to {most:,}.")
    return int(value)


def _smoothing_parameter(sp: Any, fx: Any) -> float:
    if fx not in (True, False):
        raise GLMError(f"fx={fx!r} must be TRUE or FALSE.")
    if not (_is_absent(sp) or (isinstance(sp, int | float) and sp < np.inf)):
        raise GLMError(f"sp={sp!r} must be a finite number. A negative one is estimated.")
    return 0.0 if fx else np.nan if _is_absent(sp) or sp < 0 else float(sp)


def _margin(
    names: tuple[str, ...], knots: list[float] | None, tensor: bool, bs: Any, k: Any, m: Any
) -> MarginOptions:
    d = len(names)
    bs = "tp" if tensor and d > 1 and bs == "cr" else bs
    if bs == "re":
        raise GLMError(f"Write a random effect as a term such as (1 | {names[-1]}).")
    if bs not in _BASES:
        raise GLMError(f"bs={bs!r} must be one of {listing(_BASES)}.")
    if d > 1 and (bs != "tp" or knots):
        raise GLMError("Several covariates take bs='tp' and no knots=. Use te() for other bases.")
    orders, least, usual = tuple[int, ...](), 3 + (bs == "cc"), 10
    if bs == "tp":
        orders = ((d + 3) // 2 if _is_absent(m) or m == 0 else _whole("m", m, d // 2 + 1, 6),)
        free = comb(orders[0] + d - 1, d)
        least, usual = free + 1, free + (8, 27, 100)[min(d, 3) - 1]
    elif bs == "ps":
        orders = tuple(2 if _is_absent(x) else _whole("m", x, 0, 6) for x in _each("m", m, 2))
        least = max(orders[0] + 2, orders[1] + 1)
        if not orders[1]:
            raise GLMError(f"m={m} must ask for differences of order 1 or more.")
    elif not (_is_absent(m) or m == 2):
        raise GLMError(f"bs={bs!r} penalises the second derivative. For m={m}, use 'tp' or 'ps'.")
    if _is_absent(k) or k == -1:
        k = len(knots) if bs in ("cr", "cc") and knots and knots[2:] else 5**d if tensor else usual
    return MarginOptions(names, bs, _whole("k", k, least), orders, knots)


def _knots(knots: Any, own: Sequence[str], names: list[str]) -> list[float] | None:
    """Those of one margin, from a list if it is the only one, or a dict by covariate."""
    if isinstance(knots, dict) and knots.keys() <= {name.strip("`") for name in names}:
        knots = next((knots[n.strip("`")] for n in own if n.strip("`") in knots), None)
    elif knots is not None and len(names) > 1:
        raise GLMError(f"Give knots= by covariate, as in knots={{{names[0]!r}: c(0, 24)}}.")
    if knots is None:
        return None
    numeric = isinstance(knots, list) and all(isinstance(x, int | float) for x in knots)
    if not (numeric and 1 < len(knots) == len(set(knots)) and np.isfinite(knots).all()):
        raise GLMError(f"knots={knots!r} must be two or more distinct, finite numbers.")
    return sorted(map(float, knots))
