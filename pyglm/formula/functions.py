"""The functions of a formula that act on each row alone."""

from collections.abc import Callable, Container
from dataclasses import replace
from functools import partial, reduce
from typing import Any

import numpy as np
import pandas as pd

from pyglm.arrays import Array, special
from pyglm.data.complete import missing
from pyglm.data.convert import as_variable, text_factor
from pyglm.data.variables import (
    Factor,
    Multi,
    Operand,
    Variable,
    crossed,
    label,
    logical,
    numbers,
)
from pyglm.errors import GLMError, listing
from pyglm.formula.contrasts import CONTRAST_CALLS, Base, BuiltIn, Completed
from pyglm.formula.levels import add_na, lump, relevel
from pyglm.formula.monotone import SIGNS, monotone
from pyglm.formula.operators import as_factor, like

_MAX_LENGTH = 1_000_000  # of a sequence, or of the levels of an interaction


def _identity(x: Operand) -> Operand:
    return x


def _c(*values: Any) -> list[Any]:
    if any(isinstance(value, np.ndarray | Factor | Multi) for value in values):
        raise GLMError("c() joins constants. To put columns side by side, use cbind().")
    return [v for value in values for v in (value if isinstance(value, list) else [value])]


def _seq(first: float, last: float, by: float = 1) -> list[float]:
    step = abs(by) if last >= first else -abs(by)
    count = int((last - first) / step + 1e-10) + 1
    return [first + i * step for i in bounded_range(count)]


def bounded_range(*arguments: int) -> range:
    values = range(*arguments)
    if values[_MAX_LENGTH:]:
        raise GLMError(f"A sequence in a formula may have at most {_MAX_LENGTH:,} values.")
    return values


def _elementwise(function: Callable[..., Array]) -> Callable[..., Operand]:
    def apply(*values: Operand) -> Operand:
        return like(function(*(numbers(value, "the argument") for value in values)), *values)

    return apply


def _unary(function: Callable[[Array], Array]) -> Callable[[Operand], Operand]:
    """A function of exactly one argument: NumPy would overwrite a second."""
    return lambda x: _elementwise(function)(x)


def _probability(cdf: str, *arguments: Operand) -> Operand:
    """F((q - location) / scale), where F is named as in `scipy.special`."""
    apply = _elementwise(lambda q, m, s: getattr(special(q), cdf)((q - m) / _positive(s)))
    return apply(*arguments)


def _quantile(inverse: str, *arguments: Operand) -> Operand:
    """location + scale F^-1(p)."""
    apply = _elementwise(lambda p, m, s: m + _positive(s) * getattr(special(p), inverse)(p))
    return apply(*arguments)


def _positive(scale: Array) -> Array:
    if (scale <= 0).any():
        raise GLMError(f"The scale must be positive, but it is {np.nanmin(scale):g}.")
    return scale


def _log(x: Operand, base: float | None = None) -> Operand:
    logs = np.log(numbers(x, "the argument"))
    return like(logs if base is None else logs / np.log(base), x)


def _round(x: Operand, digits: int = 0) -> Operand:
    return like(np.round(numbers(x, "the argument"), int(digits)), x)


def _factor(x: Variable, levels: Any = None, labels: Any = None, ordered: bool = False) -> Factor:
    factor = as_factor(x)
    if levels is not None:
        factor = factor.recoded(list(levels))
    if labels is not None:
        if isinstance(labels, str):  # as in R, a stem to number
            count = len(factor.levels)
            labels = [labels] if count == 1 else [f"{labels}{i + 1}" for i in range(count)]
        if len(labels) != len(factor.levels):
            raise GLMError(f"{len(labels)} labels were given for the levels {listing(levels)}.")
        factor = Factor(factor.codes, tuple(labels)).recoded(list(dict.fromkeys(labels)))
    return replace(factor, contrast="poly") if ordered else factor


def _with_contrast(
    x: Variable,
    contrast: object = None,
    levels: Any = None,
    *,
    contr: object = None,
    how_many: int | None = None,
    base: int | None = None,
) -> Factor:
    """R's C(), whose third argument is `how.many`, and patsy's, whose third is `levels`."""
    contrast = contr if contrast is None else contrast
    if isinstance(levels, int | float):
        how_many, levels = int(levels), None
    if base is not None:
        if contrast not in (None, BuiltIn("treatment")):
            raise GLMError("base= chooses the reference level of treatment contrasts alone.")
        contrast = BuiltIn("treatment", Base(base))
    if how_many is not None or isinstance(contrast, list | pd.DataFrame):
        contrast = Completed(contrast, how_many)
    factor = _factor(x, levels)
    if levels is not None and (others := (factor.codes < 0) & ~missing(x)).any():
        raise GLMError(
            f"The value(s) {listing(as_factor(x).take(others).used())} are not among the levels. "
            "To count them as missing, write factor(x, levels=...)."
        )
    return factor if contrast is None else replace(factor, contrast=contrast)


def _ifelse(test: Operand, yes: Operand, no: Operand) -> Operand:
    truth = numbers(test, "the test")
    if not (_is_label(yes) or _is_label(no) or all(map(_is_logical, (yes, no)))):
        chosen = np.where(truth != 0, numbers(yes, "yes"), numbers(no, "no"))
        return like(np.where(np.isnan(truth), np.nan, chosen), test, yes, no)
    labels: Array = np.where(truth != 0, _objects(yes), _objects(no))
    result = as_variable(np.where(np.isnan(truth), np.array(None), labels), "ifelse")
    return as_factor(result) if isinstance(result, Factor) else result


def _is_label(value: Operand) -> bool:
    return isinstance(value, str) or (isinstance(value, Factor) and not value.logical)


def _is_logical(value: Operand) -> bool:
    return isinstance(value, bool | Factor) or value is CONSTANTS["NA"]


def _objects(value: Operand) -> Array:
    if isinstance(value, Factor):
        return np.array([*value.levels, None], object)[value.codes]
    if isinstance(value, np.ndarray):  # so that 1.0 and 1 get the same label
        return _objects(as_factor(value))
    return np.asarray(value, object)


def _as_numeric(x: Operand) -> Array:
    if not isinstance(x, Factor) or x.logical:
        return like(numbers(x, "the argument"), x)
    if not x.text:  # as in R, a factor's codes, from 1
        return np.where(x.codes < 0, np.nan, x.codes + 1.0)
    try:
        return np.array([*map(float, x.levels), np.nan])[x.codes]
    except ValueError:
        raise GLMError(
            f"the argument holds the text {listing(x.levels)}. To number its levels in order, "
            "write as.numeric(factor(the argument))."
        ) from None


def _paste(*values: Any, sep: str = " ") -> Factor | str:
    """R's paste(), except that the result is missing where any part is."""
    columns = [as_factor(value) for value in values if isinstance(value, np.ndarray | Factor)]
    if not columns:
        return sep.join(map(label, values))
    filled = [replace(f, codes=f.codes.clip(0)) for f in columns]
    codes, _ = crossed(filled)
    first_rows = np.unique(codes, return_index=True)[1]
    parts = iter(np.array([*map(label, f.levels), ""])[f.codes[first_rows]] for f in filled)
    words = [
        next(parts) if isinstance(v, np.ndarray | Factor) else [label(v)] * len(first_rows)
        for v in values
    ]
    codes = np.where(np.any([f.codes < 0 for f in columns], axis=0), -1, codes)
    return text_factor(codes, [sep.join(row) for row in zip(*words, strict=True)])


def _interaction(*variables: Variable) -> Factor:
    def cross(a: Factor, b: Factor) -> Factor:
        if len(a.levels) * len(b.levels) > _MAX_LENGTH:
            raise GLMError(f"These factors have more than {_MAX_LENGTH:,} combinations of levels.")
        levels = tuple(f"{label(x)}.{label(y)}" for y in b.levels for x in a.levels)
        codes = a.codes + len(a.levels) * b.codes.astype(np.intp)
        return Factor(np.where((a.codes < 0) | (b.codes < 0), -1, codes), levels)

    return reduce(cross, (f.recoded(f.in_order(f.levels)) for f in map(as_factor, variables)))


def cbind(columns: list[Operand], names: list[str]) -> Multi:
    values = np.broadcast_arrays(
        *(numbers(c, n or "a column") for c, n in zip(columns, names, strict=True))
    )
    if any(value.ndim != 1 for value in values):
        raise GLMError("cbind() takes single columns.")
    numbered = [str(j + 1) for j in range(len(names))]
    return Multi(np.array(values).T, tuple(names if any(names) else numbered))


_UFUNCS: tuple[str, ...] = (
    "log2",
    "log10",
    "log1p",
    "exp",
    "expm1",
    "sqrt",
    "abs",
    "floor",
    "sign",
    "trunc",
)
_UFUNCS += tuple(a + f + h for f in ("sin", "cos", "tan") for a in ("", "a") for h in ("", "h"))

FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{name: _unary(getattr(np, name)) for name in _UFUNCS},
    "lgamma": _unary(lambda x: special(x).gammaln(x)),
    "pnorm": lambda q, mean=0, sd=1: _probability("ndtr", q, mean, sd),
    "qnorm": lambda p, mean=0, sd=1: _quantile("ndtri", p, mean, sd),
    "plogis": lambda q, location=0, scale=1: _probability("expit", q, location, scale),
    "qlogis": lambda p, location=0, scale=1: _quantile("logit", p, location, scale),
    **CONTRAST_CALLS,
    **dict.fromkeys(SIGNS, monotone),
    "I": _identity,
    "offset": _identity,
    "c": _c,
    ":": _seq,
    "seq": _seq,
    "log": _log,
    "round": _round,
    "ceiling": _unary(np.ceil),
    "pmin": _elementwise(lambda *values: reduce(np.minimum, values)),
    "pmax": _elementwise(lambda *values: reduce(np.maximum, values)),
    "ifelse": _ifelse,
    "is.na": lambda x: logical(missing(x)),
    "as.numeric": _as_numeric,
    "as.integer": lambda x: like(np.trunc(_as_numeric(x)), x),
    "factor": _factor,
    "as.factor": as_factor,
    "droplevels": as_factor,  # a model never has the levels that do not occur
    "as.character": _paste,
    "paste": _paste,
    "paste0": partial(_paste, sep=""),
    "ordered": partial(_factor, ordered=True),
    "as.ordered": partial(_factor, ordered=True),
    "relevel": relevel,
    "addNA": add_na,
    "lump": lump,
    "interaction": _interaction,
    "C": _with_contrast,
}
LABELLING: tuple[str, ...] = ("factor", "as.factor", "ordered", "as.ordered", "C", "droplevels")
LABELLING += ("relevel", "addNA", "lump")
BY_VALUE = (*LABELLING, "interaction", "paste", "paste0", "as.character")  # these take labels


CONSTANTS: dict[str, float | None] = {"NULL": None, "None": None, "NA": np.nan}
CONSTANTS |= {"TRUE": True, "FALSE": False, "T": True, "F": False, "True": True, "False": False}
CONSTANTS |= {"Inf": np.inf, "pi": np.pi, "np.inf": np.inf, "np.pi": np.pi, "np.nan": np.nan}


def constant(name: str, caller: Container[str] | None) -> bool:
    """Whether the name is one of R's constants, such as T, and the caller has not reused it."""
    return name in CONSTANTS and name not in (caller or ())


def numpy_function(name: str) -> Callable[..., Operand] | None:
    """NumPy's elementwise function of this name, made to propagate missing values; or None."""
    module, _, name = name.partition(".")
    if module != "np":
        return None
    if name == "where":
        return _ifelse
    function = vars(np).get(name)
    if isinstance(function, np.ufunc):
        return _elementwise(lambda *values: _ufunc(function, values))
    return _elementwise(np.clip) if name == "clip" else _round if name == "round" else None


def _ufunc(function: np.ufunc, values: tuple[Array, ...]) -> Array:
    if len(values) != function.nin:  # one more would be an array to write the result over
        raise GLMError(f"np.{function.__name__} takes {function.nin} argument(s).")
    return function(*values)
