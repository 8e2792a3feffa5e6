"""Which columns each term gets, and their names: R's rules."""

from functools import partial
from itertools import product
from math import prod
from typing import NamedTuple

import numpy as np

from pyglm.arrays import Array
from pyglm.data.variables import Level
from pyglm.formula.contrasts import Contrast, dummies, steps
from pyglm.formula.monotone import sign_of
from pyglm.formula.smooths import Smooth
from pyglm.formula.terms import Terms


class Numeric(NamedTuple):
    """A numeric variable, with a suffix for each of its columns."""

    suffixes: tuple[str, ...] = ("",)
    smooth: Smooth | None = None  # if so the variable holds its covariates, and suffixes are names


class Categorical(NamedTuple):
    levels: tuple[Level, ...]
    contrast: Contrast


Kind = Numeric | Categorical


class CodedTerm(NamedTuple):
    """A term's variables, each with its columns. The first variable's vary fastest."""

    variables: tuple[str, ...]
    codings: tuple[Numeric | Contrast, ...]

    @property
    def width(self) -> int:
        return prod(len(coding.suffixes) for coding in self.codings)

    @property
    def factors(self) -> tuple[str, ...]:
        pairs = zip(self.variables, self.codings, strict=True)
        return tuple(name for name, coding in pairs if isinstance(coding, Contrast))

    def strides(self) -> list[int]:
        """How many columns apart the successive columns of each variable lie."""
        widths = [len(coding.suffixes) for coding in self.codings]
        return [prod(widths[:i]) for i in range(len(widths))]

    @property
    def smooth(self) -> Smooth | None:
        return getattr(self.codings[0], "smooth", None)

    def names(self) -> list[str]:
        if self.smooth:
            return list(self.codings[0].suffixes)
        parts = [
            [name + suffix for suffix in coding.suffixes]
            for name, coding in zip(self.variables, self.codings, strict=True)
        ]
        return [":".join(reversed(combination)) for combination in product(*reversed(parts))]


def code_terms(terms: Terms, kinds: dict[str, Kind]) -> list[CodedTerm]:
    """A factor gets contrasts if the rest of its term is empty or within an earlier term.

    Otherwise it gets a full set of dummies, as does the first factor when there is no intercept.
    """
    coded, spanned = [], terms.intercept and not terms.borrowed_intercept
    terms_with: dict[str, list[set[str]]] = {}  # the earlier terms with each variable
    for term in terms.terms:
        names = tuple(variable.label for variable in term)
        codings: list[Numeric | Contrast] = []
        for name, variable in zip(names, term, strict=True):
            kind, rest = kinds[name], set(names) - {name}
            if isinstance(kind, Numeric):
                codings.append(kind)
                continue
            earlier = terms_with.get(min(rest), []) if rest else [rest]
            margin = spanned and any(rest <= other for other in earlier)
            full = partial(steps, first=True) if sign_of(variable) else dummies
            codings.append(kind.contrast if margin else full(kind.levels))
            spanned = True
        coded.append(CodedTerm(names, tuple(codings)))
        for name in names:
            terms_with.setdefault(name, []).append(set(names))
    return coded


def assignment(coded: list[CodedTerm], intercept: bool) -> Array:
    """R's `assign`: the number of each column's term, from 1, with 0 for the intercept."""
    return np.repeat(np.arange(len(coded) + 1), [int(intercept), *(term.width for term in coded)])
