"""A multiplicative model as a tariff: a base rate, and a factor for each level and each cell.

Whatever the contrasts, a factor's coding is its base level's row plus each level's difference from
it. Multiplying that out moves the base row's share of a term to the term without the factor, and
leaves what treatment contrasts would have given.
"""

from collections.abc import Container, Iterator, Mapping
from itertools import product
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from pyglm.arrays import Array
from pyglm.data.variables import Level, label
from pyglm.design.matrices import Matrix, from_entries
from pyglm.effects.codings import compact_coding
from pyglm.effects.tidy import tidy
from pyglm.errors import GLMError, check_level, suggestion
from pyglm.formula.coding import Categorical, CodedTerm, Numeric
from pyglm.formula.contrasts import Contrast, position
from pyglm.formula.model import Model
from pyglm.inference.delta_method import combined_variance, wald_columns
from pyglm.model_frame.coefficients import AnyModel
from pyglm.results.estimability import estimates
from pyglm.results.mixed import components
from pyglm.results.p_values import critical_value
from pyglm.results.results import Results


class _Margin(NamedTuple):
    """One variable's part in a term: rows for its levels, and a column for each of its columns."""

    name: str | None  # None where the variable is held at its base level
    levels: list[str]
    matrix: Matrix


class _Entries(NamedTuple):
    """A sparse matrix in coordinate form, without the cost of importing SciPy."""

    rows: Array
    columns: Array
    values: Array


def relativities(
    fit: Results,
    base: Mapping[str, Level] | None = None,
    *,
    vcov: str | ArrayLike | None = None,
    level: float = 0.95,
) -> pd.DataFrame:
    """The ratio for each level of each term, with the base levels at 1, under any contrasts.

    A row's mean (its odds, under the logit link) is the intercept's `relativity` times those of its
    levels and cells. A number's is the ratio for one unit more. `se` is on the log scale.
    Absorbed and random factors come last. A random one is shrunk towards 1, and its `credibility`
    is the weight of the level's own experience. For curves and smooths, see `rating_table`.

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
    check_level(level)
    if fit.family.link.name not in ("log", "logit"):
        raise GLMError(
            f"Relativities need the log or logit link, but this fit has the {fit.family.link.name} "
            "link. Fit with link='log', or see margins() for effects on the mean."
        )
    if len(fit.model.names) == sum(len(own.penalty.columns) for own in fit.model.smooths):
        raise GLMError("The model has no coefficients with relativities. Use rating_table().")
    cells, (rows, columns, values) = _tariff(fit.model, base or {})
    index = _index(cells)
    combinations = from_entries(rows, columns, values, (len(index), len(fit.model.names)))
    with np.errstate(all="ignore"):
        estimate = estimates(fit.solution, combinations)
        variance = combined_variance(fit, combinations, vcov, strict=True)
        se = np.sqrt(np.where(np.isfinite(estimate), variance, np.nan))
        se[: fit.call.hides_intercept] = np.nan  # the average absorbed effect has no reported error
        *_, p_value, lower, upper = wald_columns(estimate, se, fit.df_wald, level)
        if (
            vcov is None and fit.likelihood_roots is not None
        ):  # Firth's, where a row is one coefficient
            alone = (np.bincount(rows)[rows] == 1) & (values == 1)
            own = tidy(fit, level=level)[["p_value", "lower", "upper"]].to_numpy()[columns[alone]]
            p_value[rows[alone]], lower[rows[alone]], upper[rows[alone]] = own.T
        table = {"relativity": np.exp(estimate), "lower": np.exp(lower), "upper": np.exp(upper)}
    is_base = np.bincount(rows, minlength=len(index)) == 0
    found = pd.DataFrame(table | {"se": se, "p_value": p_value, "base": is_base}, index, copy=False)
    if not fit.model.groups:
        return found
    return pd.concat([found, pd.concat(_grouped(fit, cells, level), names=["term", "level"])])


@np.errstate(invalid="ignore")
def _grouped(fit: Results, taken: Container[str], level: float) -> dict[str, pd.DataFrame]:
    """The rows of absorbed and random terms, by term.

    Credibility is 1 - Var(effect | data) / Var(effect), which for a random intercept is Buhlmann
    and Straub's (1970) w / (w + dispersion / variance), where w is the level's working weight.
    """
    found, width = {}, critical_value(level, np.inf)
    for i, grouping in enumerate(fit.model.groups):
        own = components(fit)[i][1] if grouping.random else None
        for j, (column, effect) in enumerate(zip(grouping.names, grouping.effects.T, strict=True)):
            sd = own.conditional_sd[:, j] if own else np.nan
            ends = {"lower": np.exp(effect - width * sd), "upper": np.exp(effect + width * sd)}
            table = {
                "relativity": np.exp(effect),
                **ends,
                "se": sd,
                "p_value": np.nan,
                "base": False,
            }
            if own:
                table["credibility"] = np.nan_to_num(1 - sd**2 / own.covariance[j, j]).clip(0)
            name = f"{column}:{grouping.name}".removeprefix("(Intercept):")
            name = f"{column} | {grouping.name}" if name in taken else name
            found[name] = pd.DataFrame(table, list(map(label, grouping.index().tolist())))
    return found


def _index(cells: dict[str, list[str]]) -> pd.MultiIndex:
    places: dict[str, int] = {}
    terms = np.repeat(np.arange(len(cells)), [len(own) for own in cells.values()])
    codes = [places.setdefault(cell, len(places)) for own in cells.values() for cell in own]
    levels, names = [list(cells), list(places)], ["term", "level"]
    return pd.MultiIndex(levels, [terms, np.array(codes)], names=names, verify_integrity=False)


def _tariff(model: AnyModel, base: Mapping[str, Level]) -> tuple[dict[str, list[str]], _Entries]:
    """The cells of each term, and the combination of the coefficients that each cell is."""
    size = len(model.names)
    if not isinstance(model, Model):
        each = np.arange(size)
        return {name: [""] for name in model.names}, _Entries(each, each, np.ones(size))
    cells: dict[str, list[str]] = {}
    firsts, places, values = dict[str, int](), [], []
    for first_column, margins in _parts(model, _bases(model, base)):
        kept = [margin for margin in margins if margin.name is not None]
        name = ":".join(str(margin.name) for margin in kept) or "(Intercept)"
        firsts.setdefault(name, sum(map(len, cells.values())))
        crossed = product(*(margin.levels for margin in reversed(kept)))
        cells[name] = [":".join(filter(None, reversed(cell))) for cell in crossed]
        part = _kronecker(margins)
        places.append((firsts[name] + part.rows) * size + first_column + part.columns)
        values.append(part.values)
    distinct, which = np.unique(np.concatenate(places), return_inverse=True)
    sums = np.bincount(which, np.concatenate(values))
    nonzero = abs(sums) >= 1e-12
    return cells, _Entries(distinct[nonzero] // size, distinct[nonzero] % size, sums[nonzero])


def _parts(model: Model, bases: dict[str, int]) -> Iterator[tuple[int, list[_Margin]]]:
    """The parts of each term, with the first of its columns."""
    coded, first = model.structure.coded, int(model.intercept)
    contrasted = {term.variables: _contrasted(model, term) for term in coded}
    if model.intercept:
        yield 0, []
    for term in coded:
        whole = [_margin(model, *pair) for pair in zip(term.variables, term.codings, strict=True)]
        if not term.smooth:
            yield from ((first, margins) for margins in _split(whole, bases, contrasted))
        first += term.width


def _kronecker(margins: list[_Margin]) -> _Entries:
    """The Kronecker product of their matrices, in which the first varies fastest."""
    rows, columns, values = np.zeros(1, np.intp), np.zeros(1, np.intp), np.ones(1)
    for margin in reversed(margins):
        (i, j), (height, width) = margin.matrix.nonzero(), margin.matrix.shape
        rows = (rows[:, None] * height + i).ravel()
        columns = (columns[:, None] * width + j).ravel()
        values = (values[:, None] * margin.matrix[i, j]).ravel()
    return _Entries(rows, columns, values)


def _contrasted(model: Model, term: CodedTerm) -> list[str]:
    """The term's factors that have a base level: not those with a full set of dummies."""
    pairs = zip(term.variables, term.codings, strict=True)
    return [name for name, c in pairs if c == getattr(model.kinds[name], "contrast", None)]


def _margin(model: Model, name: str, coding: Numeric | Contrast) -> _Margin:
    kind = model.kinds[name]
    if isinstance(kind, Numeric):
        return _Margin(name, list(kind.suffixes), np.eye(len(kind.suffixes)))
    assert isinstance(coding, Contrast)
    return _Margin(name, list(map(label, kind.levels)), compact_coding(coding, len(kind.levels)))


def _split(
    margins: list[_Margin], bases: dict[str, int], contrasted: dict[tuple[str, ...], list[str]]
) -> Iterator[list[_Margin]]:
    """A term as a sum of parts, in each of which the contrasted factors are 0 at their base."""
    names = tuple(margin.name for margin in margins if margin.name is not None)
    for i, margin in enumerate(margins):
        if margin.name in contrasted.get(names, bases):
            base = margin.matrix[[bases[str(margin.name)]]]
            if len(base.nonzero()[0]):
                rest = margin.matrix - base[np.zeros(len(margin.levels), np.intp)]
                for part in (_Margin(None, [""], base), margin._replace(matrix=rest)):
                    yield from _split([*margins[:i], part, *margins[i + 1 :]], bases, contrasted)
                return
    yield margins


def _bases(model: Model, requested: Mapping[str, Level]) -> dict[str, int]:
    """The position of each factor's base level. A key names the factor or its column."""
    factors = {name: kind for name, kind in model.kinds.items() if isinstance(kind, Categorical)}
    bases = {name: kind.contrast.reference or 0 for name, kind in factors.items()}
    if not isinstance(requested, Mapping):
        raise GLMError("base= must map factors to levels, such as {'Gender': 'Male'}.")
    variables = [v for v in model.terms.variables if v.label in factors]
    for key, value in requested.items():
        names = [v.label for v in variables if key in (v.label, *v.names()[:1])]
        if not names:
            raise GLMError(f"base= names {key!r}, not a factor here. {suggestion(key, factors)}")
        for name in names:
            bases[name] = position(label(value), factors[name].levels, name)
    return bases
