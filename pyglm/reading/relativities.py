"""A multiplicative model as a tariff: a base rate, and a factor for each level and each cell.

Whatever the contrasts, a factor's coding is its base level's row plus each level's difference from
it. Multiplying that out moves the base row's share of a term to the term without the factor, and
leaves what treatment contrasts would have given.
"""

from collections.abc import Iterator, Mapping
from functools import reduce
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pyglm.arrays import Array
from pyglm.data.variables import Level, label
from pyglm.errors import GLMError, check_level, suggestion
from pyglm.formula.coding import Categorical, CodedTerm, Numeric
from pyglm.formula.contrasts import position
from pyglm.formula.model import Model
from pyglm.reading.changes import coding_matrix
from pyglm.reading.tidy import combined_variance, wald_frame
from pyglm.results.results import AnyModel, Results


class _Margin(NamedTuple):
    """One variable's part in a term: rows for its levels, and a column for each of its columns."""

    name: str | None  # None where the variable is held at its base level
    levels: list[str]
    matrix: Array


def relativities(
    fit: Results, base: Mapping[str, Level] | None = None, *, vcov: Any = None, level: float = 0.95
) -> pd.DataFrame:
    """The ratio for each level of each term, with the base levels at 1, under any contrasts.

    A row's mean (its odds, under the logit link) is the intercept's `relativity` times those of its
    levels and cells. A number's is the ratio for one unit more. `se` is on the log scale.

    Args:
        base: Other base levels, by factor, such as `{"Gender": "Male"}`. Nothing is refitted.
        vcov: A robust covariance: a type such as `"HC3"`, or a matrix.
        level: The intervals' confidence level.

    >>> glm("Visits ~ Gender", ads, poisson()).relativities()["base"]
    term         level
    (Intercept)            False
    Gender       Female     True
                 Male      False
    Name: base, dtype: bool
    """
    from scipy.sparse import vstack

    check_level(level)
    if fit.family.link.name not in ("log", "logit"):
        raise GLMError(
            f"Relativities need the log or logit link, but this fit has the {fit.family.link.name} "
            "link. Fit with link='log', or see margins() for effects on the mean."
        )
    if not len(fit.model.names):
        raise GLMError("The model has no coefficients, and so no relativities.")
    terms = _tariff(fit.model, base or {})
    index = [(term, cell) for term, (cells, _) in terms.items() for cell in cells]
    combinations = vstack([matrix for _, matrix in terms.values()], format="csr")
    combinations.data[abs(combinations.data) < 1e-12] = 0.0
    combinations.eliminate_zeros()
    estimate = combinations @ fit.coef.to_numpy()
    se = np.sqrt(combined_variance(fit, combinations, vcov))
    se[~np.isfinite(estimate)] = np.nan
    labels = pd.MultiIndex.from_tuples(index, names=["term", "level"])
    table = wald_frame(estimate, se, fit.df_wald, level, labels)
    with np.errstate(over="ignore"):
        ratios = np.exp(table[["estimate", "lower", "upper"]])
    return ratios.rename(columns={"estimate": "relativity"}).assign(
        se=se, p_value=table.p_value, base=np.diff(combinations.indptr) == 0
    )


def _tariff(model: AnyModel, base: Mapping[str, Level]) -> dict[str, tuple[list[str], Any]]:
    """For each term, its cells, and the combination of the coefficients that each cell is."""
    from scipy.sparse import csr_array, eye_array, kron

    units = eye_array(len(model.names), format="csr")
    if not isinstance(model, Model):
        return {name: ([""], units[[j]]) for j, name in enumerate(model.names)}
    terms = {"(Intercept)": ([""], units[[0]])} if model.intercept else {}
    bases, coded = _bases(model, base), model.structure.coded
    contrasted = {term.variables: _contrasted(model, term) for term in coded}
    for number, term in enumerate(coded):
        columns = units[np.flatnonzero(model.assign == number + 1)]
        whole = [_margin(model, *pair) for pair in zip(term.variables, term.codings, strict=True)]
        for margins in _split(whole, bases, contrasted):
            kept = [margin for margin in margins if margin.name is not None]
            name = ":".join(str(margin.name) for margin in kept) or "(Intercept)"
            slowest_first = (csr_array(margin.matrix) for margin in reversed(margins))
            matrix = csr_array(reduce(kron, slowest_first) @ columns)
            cells = product(*(margin.levels for margin in reversed(kept)))
            names = [":".join(filter(None, reversed(cell))) for cell in cells]
            terms[name] = names, matrix + terms[name][1] if name in terms else matrix
    return terms


def _contrasted(model: Model, term: CodedTerm) -> list[str]:
    """The term's factors that have a base level: not those with a full set of dummies."""
    pairs = zip(term.variables, term.codings, strict=True)
    return [name for name, c in pairs if c == getattr(model.kinds[name], "contrast", None)]


def _margin(model: Model, name: str, coding: Any) -> _Margin:
    kind = model.kinds[name]
    if isinstance(kind, Numeric):
        return _Margin(name, list(kind.suffixes), np.eye(len(kind.suffixes)))
    return _Margin(name, list(map(label, kind.levels)), coding_matrix(coding, len(kind.levels)))


def _split(
    margins: list[_Margin], bases: dict[str, int], contrasted: dict[tuple[str, ...], list[str]]
) -> Iterator[list[_Margin]]:
    """A term as a sum of parts, in each of which the contrasted factors are 0 at their base."""
    names = tuple(margin.name for margin in margins if margin.name is not None)
    for i, margin in enumerate(margins):
        if margin.name in contrasted.get(names, bases):
            base = margin.matrix[[bases[str(margin.name)]]]
            if base.any():
                for part in (
                    _Margin(None, [""], base),
                    margin._replace(matrix=margin.matrix - base),
                ):
                    yield from _split([*margins[:i], part, *margins[i + 1 :]], bases, contrasted)
                return
    yield margins


def _bases(model: Model, wishes: Mapping[str, Level]) -> dict[str, int]:
    """The position of each factor's base level. A wish names the factor or its column."""
    factors = {name: kind for name, kind in model.kinds.items() if isinstance(kind, Categorical)}
    bases = {name: kind.contrast.reference or 0 for name, kind in factors.items()}
    if not isinstance(wishes, Mapping):
        raise GLMError("base= must map factors to levels, such as {'Gender': 'Male'}.")
    variables = [v for v in model.terms.variables if v.label in factors]
    for key, wish in wishes.items():
        names = [v.label for v in variables if key in (v.label, *v.names()[:1])]
        if not names:
            raise GLMError(f"base= names {key!r}, not a factor here. {suggestion(key, factors)}")
        for name in names:
            bases[name] = position(label(wish), factors[name].levels, name)
    return bases
