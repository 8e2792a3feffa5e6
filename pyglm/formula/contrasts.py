"""How a factor's levels become columns."""

import itertools
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pyglm.data.convert import is_real
from pyglm.data.variables import Factor, Level, label
from pyglm.errors import GLMError, check_choice, listing

_MOST_DENSE_LEVELS = 3_000
_MOST_POLYNOMIAL_LEVELS = 20  # past this the powers are too collinear to orthogonalise


class Contrast(NamedTuple):
    """Columns with these suffixes: a matrix by level, or else dummies for all but a reference."""

    suffixes: tuple[str, ...]
    matrix: tuple[tuple[float, ...], ...] | None = None
    reference: int | None = None


class Request(NamedTuple):
    """A built-in contrast, before the levels are known."""

    kind: str
    option: Any = None


class Base(NamedTuple):
    """R's reference level, by its place from 1."""

    number: int


class Widened(NamedTuple):
    """R's C(): a contrast cut or filled up to so many columns; by default, one less than levels."""

    wish: Any
    columns: int | None = None


def _request(kind: str) -> Callable[..., Request]:
    return lambda reference=None, omit=None, scores=None: Request(
        kind, next((given for given in (reference, omit, scores) if given is not None), None)
    )


def _sized(kind: str, n: int, scores: Any = None) -> Request:
    """R's contr.sum(n) and the like. The factor itself says how many levels there are."""
    return Request(kind, scores)


def _treatment_matrix(n: int, base: int = 1) -> pd.DataFrame:
    """R's contr.treatment(n), whose columns are named by number."""
    if not 1 <= base <= n <= _MOST_DENSE_LEVELS:
        raise GLMError(
            f"base={base} must be from 1 to n={n}, and n at most {_MOST_DENSE_LEVELS:,}."
        )
    numbers = range(1, int(n) + 1)
    return pd.DataFrame(np.eye(int(n)), [None] * int(n), numbers).drop(columns=base)


_KINDS = ("treatment", "sum", "helmert", "poly", "diff", "sdif", "sas")
CONTRAST_CALLS: dict[str, Callable[..., Any]] = {
    kind.title(): _request(kind) for kind in _KINDS[:5]
}
CONTRAST_CALLS |= {f"contr.{kind}": partial(_sized, kind) for kind in ("sum", "helmert", "poly")}
CONTRAST_CALLS["contr.treatment"] = _treatment_matrix
CONTRAST_NAMES = {
    name: Request(kind)
    for kind in _KINDS
    for spelling in ("SAS" if kind == "sas" else kind,)
    for name in (spelling, f"contr.{spelling}", kind.title())
}


def dummies(levels: Sequence[Level], reference: int | None = None) -> Contrast:
    suffixes = tuple(label(level) for i, level in enumerate(levels) if i != reference)
    return Contrast(suffixes, None, reference)


def position(level: Level, levels: Sequence[Level], name: str) -> int:
    """Where a level is, given by its value or else, as in patsy, by its place from 0."""
    found = int(Factor(np.empty(0), (level,)).positions(levels)[0])
    if found < 0 and isinstance(level, int) and -len(levels) <= level < len(levels):
        return level % len(levels)
    if found < 0:
        raise GLMError(
            f"{name!r} has no level {level!r} in the rows used, only {listing(levels, 10)}."
        )
    return found


def contrast(wish: Any, levels: Sequence[Level], name: str) -> Contrast:
    """The coding that `wish` asks for: a name, a patsy contrast, or a matrix by level."""
    if isinstance(wish, Widened):
        return _widened(contrast(wish.wish, levels, name), wish.columns, len(levels), name)
    wish = _as_request(wish)
    if isinstance(wish, Request):
        if wish.kind in ("treatment", "sas"):
            if isinstance(wish.option, Base):
                if wish.option.number not in range(1, len(levels) + 1):
                    raise GLMError(
                        f"base= must be from 1 to {len(levels)}, the levels of {name!r}."
                    )
                return dummies(levels, int(wish.option.number) - 1)
            default = 0 if wish.kind == "treatment" else len(levels) - 1
            given = wish.option
            return dummies(levels, default if given is None else position(given, levels, name))
        return _built_in(wish, levels, name)
    if hasattr(wish, "code_without_intercept"):
        wish = wish.code_without_intercept(list(levels))
    suffixes = getattr(wish, "column_suffixes", getattr(wish, "columns", None))
    if hasattr(wish, "loc") and set(wish.index) >= set(levels):
        wish = wish.loc[list(levels)]
    matrix = np.asarray(getattr(wish, "matrix", wish), object)
    matrix = matrix.astype(np.float64) if all(map(is_real, matrix.flat)) else np.empty(0)
    if matrix.ndim not in (1, 2) or len(matrix) != len(levels) or not np.isfinite(matrix).all():
        raise GLMError(
            f"The contrasts of {name!r} need a row of numbers for each of {listing(levels, 10)}."
        )
    return _of_matrix(matrix.reshape(len(levels), -1), suffixes)


def _widened(coding: Contrast, count: int | None, k: int, name: str) -> Contrast:
    """Further columns are orthonormal, and orthogonal to the given ones and to a constant."""
    given = len(coding.suffixes)
    count = max(k - 1, given) if count is None else count
    if count == given:
        return coding
    if count not in range(1, k):
        raise GLMError(f"{name!r} has {k} levels, so it takes from 1 to {k - 1} contrasts.")
    matrix = (
        np.delete(np.eye(k), coding.reference or 0, 1) if coding.matrix is None else coding.matrix
    )
    whole = np.column_stack([np.ones(k), matrix])
    if np.linalg.matrix_rank(whole) <= given:
        raise GLMError(f"The contrasts of {name!r} repeat each other, or a constant.")
    matrix = np.column_stack([matrix, np.linalg.qr(whole, "complete").Q[:, 1 + given :]])
    suffixes = [*coding.suffixes, *map(str, range(given + 1, k))]
    return _of_matrix(matrix[:, : int(count)], suffixes[: int(count)])


def _as_request(wish: Any) -> Any:
    if wish is None:
        return Request("treatment")
    if isinstance(wish, str):
        kind = wish.lower().removeprefix("contr.")
        check_choice("contrasts", kind, _KINDS)
        return Request(kind)
    wish = wish() if isinstance(wish, type) else wish
    if type(wish).__module__ == "patsy.contrasts" and type(wish).__name__ in CONTRAST_CALLS:
        return CONTRAST_CALLS[type(wish).__name__](**vars(wish))
    return wish


def _built_in(wish: Request, levels: Sequence[Level], name: str) -> Contrast:
    import patsy

    k = len(levels)
    most = _MOST_POLYNOMIAL_LEVELS if wish.kind == "poly" else _MOST_DENSE_LEVELS
    if k > most:
        raise GLMError(
            f"{name!r} has {k:,} levels, and {wish.kind} contrasts allow {most:,}. "
            "Use the default, treatment contrasts."
        )
    suffixes = None
    if wish.kind == "sum":
        coder = patsy.Sum(None if wish.option is None else position(wish.option, levels, name))
    elif wish.kind == "poly":
        coder = patsy.Poly(wish.option)
        suffixes = [".L", ".Q", ".C", *(f"^{degree}" for degree in range(4, k))][: k - 1]
    elif wish.kind == "helmert":
        coder = patsy.Helmert()
    else:
        coder = patsy.Diff()
        suffixes = [f"{label(b)}-{label(a)}" for a, b in itertools.pairwise(levels)]
    return _of_matrix(coder.code_without_intercept(list(range(k))).matrix, suffixes)


def _of_matrix(matrix: Any, suffixes: Any) -> Contrast:
    suffixes = range(1, matrix.shape[1] + 1) if suffixes is None else suffixes
    return Contrast(tuple(map(str, suffixes)), tuple(map(tuple, matrix.tolist())))
