"""Contrast matrices: how a factor's levels become columns."""

import itertools
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from pyglm.arrays import Array
from pyglm.data.convert import is_real
from pyglm.data.variables import NA_LEVEL, Factor, Level, label
from pyglm.errors import GLMError, check_choice, listing

_MOST_DENSE_LEVELS = 3_000
_MOST_POLYNOMIAL_LEVELS = 20  # past this the powers are too collinear to orthogonalise


class Contrast(NamedTuple):
    """A matrix with a row for each level; or, if it is None, dummies for all but `reference`."""

    suffixes: tuple[str, ...]
    matrix: tuple[tuple[float, ...], ...] | None = None
    reference: int | None = None


class BuiltIn(NamedTuple):
    """A built-in contrast, before the levels are known."""

    kind: str
    option: Any = None


class Base(NamedTuple):
    """R's `base=`: the position of the reference level, from 1."""

    number: int


class Completed(NamedTuple):
    """R's C(f, contr, how.many): a contrast cut or extended to `columns`, by default k - 1."""

    spec: object
    columns: int | None = None


def _patsy_call(kind: str) -> Callable[..., BuiltIn]:
    """patsy's Treatment(reference), Sum(omit), Poly(scores) and the like."""
    return lambda reference=None, omit=None, scores=None: BuiltIn(
        kind, next((given for given in (reference, omit, scores) if given is not None), None)
    )


def _r_call(kind: str, n: int, scores: ArrayLike | None = None) -> BuiltIn:
    """R's contr.sum(n) and the like. The factor itself says how many levels there are."""
    return BuiltIn(kind, scores)


def _treatment_matrix(n: int, base: int = 1) -> pd.DataFrame:
    """R's contr.treatment(n), whose columns are named by number."""
    if not 1 <= base <= n <= _MOST_DENSE_LEVELS:
        raise GLMError(
            f"base={base} must be from 1 to n={n}, and n at most {_MOST_DENSE_LEVELS:,}."
        )
    numbers = range(1, int(n) + 1)
    return pd.DataFrame(np.eye(int(n)), [None] * int(n), numbers).drop(columns=base)


_KINDS = ("treatment", "sum", "helmert", "poly", "diff", "sdif", "sas")
CONTRAST_CALLS: dict[str, Callable[..., object]] = {
    kind.title(): _patsy_call(kind) for kind in _KINDS[:5]
}
CONTRAST_CALLS |= {f"contr.{kind}": partial(_r_call, kind) for kind in ("sum", "helmert", "poly")}
CONTRAST_CALLS["contr.treatment"] = _treatment_matrix
CONTRAST_NAMES = {
    name: BuiltIn(kind)
    for kind in _KINDS
    for spelling in ("SAS" if kind == "sas" else kind,)
    for name in (spelling, f"contr.{spelling}", kind.title())
}


def dummies(levels: Sequence[Level], reference: int | None = None) -> Contrast:
    suffixes = tuple(label(level) for i, level in enumerate(levels) if i != reference)
    if NA_LEVEL in suffixes and "NA" not in levels:  # as R names it
        suffixes = tuple("NA" if suffix == NA_LEVEL else suffix for suffix in suffixes)
    return Contrast(suffixes, None, reference)


def steps(levels: Sequence[Level], first: bool = False) -> Contrast:
    """A column for the change from each level to the next; and one for the `first` level itself."""
    names = [label(levels[0]), *(f"{label(b)}-{label(a)}" for a, b in itertools.pairwise(levels))]
    k, start = len(levels), 1 - first
    rows = ((1.0,) * (i + 1 - start) + (0.0,) * (k - 1 - i) for i in range(k))
    return Contrast(tuple(names[start:]), tuple(rows))


def position(level: Level, levels: Sequence[Level], name: str) -> int:
    """The position of a level, given by its value or else, as in patsy, by its index."""
    found = int(Factor(np.empty(0), (level,)).positions(levels)[0])
    if found < 0 and isinstance(level, int) and -len(levels) <= level < len(levels):
        return level % len(levels)
    if found < 0:
        raise GLMError(
            f"{name!r} has no level {level!r} in the rows used, only {listing(levels, 10)}."
        )
    return found


def contrast(spec: Any, levels: Sequence[Level], name: str) -> Contrast:
    """The coding that `spec` asks for: a name, a patsy contrast, or a matrix by level."""
    if isinstance(spec, Completed):
        return _completed(contrast(spec.spec, levels, name), spec.columns, len(levels), name)
    spec = _as_built_in(spec)
    if isinstance(spec, BuiltIn):
        if spec.kind in ("treatment", "sas"):
            if isinstance(spec.option, Base):
                if spec.option.number not in range(1, len(levels) + 1):
                    raise GLMError(
                        f"base= must be from 1 to {len(levels)}, the levels of {name!r}."
                    )
                return dummies(levels, int(spec.option.number) - 1)
            default = 0 if spec.kind == "treatment" else len(levels) - 1
            given = spec.option
            return dummies(levels, default if given is None else position(given, levels, name))
        return _built_in(spec, levels, name)
    if hasattr(spec, "code_without_intercept"):
        spec = spec.code_without_intercept(list(levels))
    suffixes = getattr(spec, "column_suffixes", getattr(spec, "columns", None))
    if hasattr(spec, "loc") and set(spec.index) >= set(levels):
        spec = spec.loc[list(levels)]
    matrix = np.asarray(getattr(spec, "matrix", spec), object)
    matrix = matrix.astype(np.float64) if all(map(is_real, matrix.flat)) else np.empty(0)
    if matrix.ndim not in (1, 2) or len(matrix) != len(levels) or not np.isfinite(matrix).all():
        raise GLMError(
            f"The contrasts of {name!r} need a row of numbers for each of {listing(levels, 10)}."
        )
    return _of_matrix(matrix.reshape(len(levels), -1), suffixes)


def _completed(coding: Contrast, count: int | None, k: int, name: str) -> Contrast:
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
    with_constant = np.column_stack([np.ones(k), matrix])
    if np.linalg.matrix_rank(with_constant) <= given:
        raise GLMError(f"The contrasts of {name!r} repeat each other, or a constant.")
    matrix = np.column_stack([matrix, np.linalg.qr(with_constant, "complete").Q[:, 1 + given :]])
    suffixes = [*coding.suffixes, *map(str, range(given + 1, k))]
    return _of_matrix(matrix[:, : int(count)], suffixes[: int(count)])


def _as_built_in(spec: Any) -> Any:
    if spec is None:
        return BuiltIn("treatment")
    if isinstance(spec, str):
        kind = spec.lower().removeprefix("contr.")
        check_choice("contrasts", kind, _KINDS)
        return BuiltIn(kind)
    spec = spec() if isinstance(spec, type) else spec
    if type(spec).__module__ == "patsy.contrasts" and type(spec).__name__ in CONTRAST_CALLS:
        return CONTRAST_CALLS[type(spec).__name__](**vars(spec))
    return spec


def _built_in(spec: BuiltIn, levels: Sequence[Level], name: str) -> Contrast:
    k = len(levels)
    most = _MOST_POLYNOMIAL_LEVELS if spec.kind == "poly" else _MOST_DENSE_LEVELS
    if k > most:
        remedy = "Use the default, treatment contrasts."
        raise GLMError(
            f"{name!r} has {k:,} levels, and {spec.kind} contrasts allow {most:,}. "
            + ("Merge them into bands." if spec.kind == "steps" else remedy)
        )
    if spec.kind == "steps":
        return steps(levels)
    import patsy

    suffixes = None
    if spec.kind == "sum":
        coder = patsy.Sum(None if spec.option is None else position(spec.option, levels, name))
    elif spec.kind == "poly":
        coder = patsy.Poly(spec.option)
        suffixes = [".L", ".Q", ".C", *(f"^{degree}" for degree in range(4, k))][: k - 1]
    elif spec.kind == "helmert":
        coder = patsy.Helmert()
    else:
        coder = patsy.Diff()
        suffixes = [f"{label(b)}-{label(a)}" for a, b in itertools.pairwise(levels)]
    return _of_matrix(coder.code_without_intercept(list(range(k))).matrix, suffixes)


def _of_matrix(matrix: Array, suffixes: Iterable[object] | None) -> Contrast:
    suffixes = range(1, matrix.shape[1] + 1) if suffixes is None else suffixes
    return Contrast(tuple(map(str, suffixes)), tuple(map(tuple, matrix.tolist())))
