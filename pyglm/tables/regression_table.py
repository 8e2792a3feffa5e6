"""Models side by side, as a paper shows them: the rows, and the text of each cell."""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import count, product
from math import floor, isfinite, isnan, log10
from typing import NamedTuple, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from pyglm.arguments import check_count, one_or_more
from pyglm.data.variables import label
from pyglm.design.vector import Predictor
from pyglm.effects.tidy import tidy
from pyglm.errors import GLMError, check_choice
from pyglm.formula.coding import Categorical, Kind, Numeric
from pyglm.formula.contrasts import Contrast
from pyglm.formula.model import Model
from pyglm.model_frame.coefficients import AnyModel
from pyglm.results.printing import format_number
from pyglm.results.results import Results
from pyglm.results.summary import listed_coefficients
from pyglm.tables.formats import RegressionTable
from pyglm.tables.titles import Fits, titled

_STATISTICS = {
    "nobs": "N",
    "aic": "AIC",
    "bic": "BIC",
    "loglik": "Log-likelihood",
    "deviance": "Deviance",
    "dispersion": "Dispersion",
    "theta": "Theta",
}
_INTERCEPT, _REFERENCE, _TIMES = "(Intercept)", "Ref.", " \u00d7 "
_AS_FACTOR = re.compile(r"(?:factor|as\.factor|C|relevel|addNA|lump)\((`[^`]+`|[\w.]+)[,)]")
_MOST_DECIMALS = 10

_Key: TypeAlias = frozenset[tuple[str, str]]


class _Row(NamedTuple):
    """A term's variables, and the level of each."""

    variables: tuple[str, ...]
    levels: tuple[str, ...]

    @property
    def key(self) -> _Key:
        """The same for a:b as for b:a."""
        return frozenset(zip(self.variables, self.levels, strict=True))


class _Column(NamedTuple):
    heading: str
    cells: dict[_Key, str]
    fit: Results | None = None  # whose statistics go below


def regression_table(
    fits: Fits,
    exponentiate: bool | Sequence[bool] = False,
    *,
    labels: Mapping[str, str] | None = None,
    p_values: bool = False,
    statistics: str | Sequence[str] = ("nobs", "aic"),
    intercept: bool | None = None,
    digits: int | None = None,
    level: float = 0.95,
    vcov: str | ArrayLike | None = None,
    method: str | None = None,
) -> RegressionTable:
    """Estimates with their intervals: a column for each model, and a row for each level.

    Args:
        fits: One fit, a list of fits, or a dict of them by title.
        exponentiate: Whether to show ratios, such as odds ratios; or a list that says so by fit.
        labels: What to call the variables, such as `{"lwt": "Weight (lb)"}`.
        p_values: Whether each model has a column of them.
        statistics: The rows below, of `"nobs"`, `"aic"`, `"bic"`, `"loglik"`, `"deviance"`,
            `"dispersion"` and `"theta"`.
        intercept: Whether to show it; by default not among ratios.
        digits: Decimals; by default two, and more where an interval is too narrow to show.
        level: The intervals' confidence level.
        vcov: A robust covariance: a type such as `"HC3"`, or a matrix.
        method: `"wald"` or `"profile"` intervals, as in `tidy`.

    >>> regression_table(glm("Purchased ~ Age + Gender", ads, binomial()), exponentiate=True)
                         OR (95% CI)
    Age            1.16 (1.13, 1.19)
    Gender Female               Ref.
           Male    1.13 (0.67, 1.88)
    N                            400
    AIC                        367.0
    """
    named = titled(fits, "regression_table()")
    ratios = _for_each(exponentiate, len(named))
    _check_options(labels, digits, statistics := one_or_more(statistics))
    rows, columns = list[_Row](), list[_Column]()
    for (title, fit), ratio in zip(named.items(), ratios, strict=True):
        table = tidy(fit, ratio, vcov=vcov, level=level, method=method)
        interval = f" ({100 * level:g}% CI)" * bool(table["lower"].notna().any())
        titles = [str(title)] * (len(named) > 1 or isinstance(fits, Mapping))
        parts = _by_predictor(fit, not ratio if intercept is None else intercept)
        for i, (predictor, places) in enumerate(parts):
            names = titles + [label(predictor.name)] * (
                fit.layout.several and not predictor.location
            )
            prefix = ", ".join(names) + ": " * bool(names)
            heading = prefix + (_ratio_name(fit, predictor) if ratio else "Estimate") + interval
            estimates, tests = _cells(table, places, ratio, digits)
            rows += places
            columns.append(_Column(heading, estimates, None if i else fit))
            columns += [_Column(prefix + "p", tests)] * bool(p_values)
    return RegressionTable(_assembled(rows, columns, statistics, labels or {}))


def _for_each(exponentiate: bool | Sequence[bool], fits: int) -> list[bool]:
    flags = one_or_more(exponentiate)
    if len(flags) not in (1, fits) or any(flag not in (True, False) for flag in flags):
        raise GLMError(
            f"exponentiate= must be True or False, or a list of these for the {fits} fit(s). "
            "Several fits go in one list: regression_table([first, second])."
        )
    return [bool(flag) for flag in flags] * (fits // len(flags))


def _check_options(labels: object, digits: int | None, statistics: list[str]) -> None:
    if not (labels is None or isinstance(labels, Mapping)):
        raise GLMError("labels= must map variables to text, such as {'lwt': 'Weight (lb)'}.")
    if digits is not None:
        check_count("digits", digits, 0)
        if digits > 17:
            raise GLMError(f"digits={digits} must be 17 at most.")
    for name in statistics:
        check_choice("statistics", name, _STATISTICS)


def _by_predictor(
    fit: Results, intercept: bool
) -> Iterator[tuple[Predictor, dict[_Row, int | None]]]:
    """Each linear predictor's rows, with their coefficients' positions; None for a reference."""
    layout, terms, listed = fit.layout, list(_terms(fit.model)), listed_coefficients(fit)
    for k, predictor in enumerate(layout.predictors):
        own = listed[layout.predictor[listed] == k]
        rows_of_tidy = (own - layout.reported.start).tolist()
        positions = dict(zip(layout.column[own].tolist(), rows_of_tidy, strict=True))
        places = {
            row: positions.get(column)
            for term in terms
            if any(column in positions for column in term.values())
            for row, column in term.items()
            if intercept or row.variables != (_INTERCEPT,)
        }
        if predictor.location:  # thresholds are further rows of its column
            others = (layout.predictor < k) & (intercept | (layout.assign > 0))
            rows = {_Row((layout.names[j],), ("",)): int(j) for j in np.flatnonzero(others)}
            yield predictor, {**rows, **places}
        elif not (predictor.fixed or predictor.nuisance or layout.predictors[-1].location):
            yield predictor, places


def _terms(model: AnyModel) -> Iterator[Mapping[_Row, int | None]]:
    """Each term's rows, with their columns in the model matrix; None for a reference level."""
    if not isinstance(model, Model):
        yield from ({_Row((name,), ("",)): j} for j, name in enumerate(model.names))
        return
    columns = count()
    if model.intercept:
        yield {_Row((_INTERCEPT,), ("",)): next(columns)}
    for names, codings in model.structure.coded:
        each = [_levels(n, model.kinds[n], c) for n, c in zip(names, codings, strict=True)]
        rows: list[tuple[_Row, int | None]] = [
            (_Row(names, levels[::-1]), next(columns)) for levels in product(*reversed(each))
        ]
        kind, coding = model.kinds[names[0]], codings[0]
        if len(names) == 1 and (base := _reference(coding)) is not None:
            assert isinstance(kind, Categorical)
            rows.insert(base, (_Row(names, (label(kind.levels[base]),)), None))
        yield dict(rows)


def _reference(coding: Numeric | Contrast) -> int | None:
    return coding.reference if isinstance(coding, Contrast) and coding.matrix is None else None


def _levels(name: str, kind: Kind, coding: Numeric | Contrast) -> list[str]:
    """What each of a variable's columns stands for. A contrast's is named as its coefficient."""
    if isinstance(kind, Numeric) or isinstance(coding, Numeric):
        return list(coding.suffixes)
    if coding.matrix is not None:
        return [name + suffix for suffix in coding.suffixes]
    return [label(level) for i, level in enumerate(kind.levels) if i != coding.reference]


def _ratio_name(fit: Results, predictor: Predictor) -> str:
    """What exp(coefficient) is under the predictor's link."""
    link = getattr(predictor.inverse_link, "__self__", fit.family.link).name
    if link == "log":
        return "RR" if fit.family.discrete else "Ratio"
    return {"logit": "OR", "cloglog": "HR"}.get(link, "exp(Estimate)")


def _cells(
    table: pd.DataFrame, places: dict[_Row, int | None], ratio: bool, digits: int | None
) -> tuple[dict[_Key, str], dict[_Key, str]]:
    """The text of the estimates and of the p values, by their rows' keys."""
    values = table[["estimate", "lower", "upper", "p_value"]].to_numpy().tolist()
    estimates, tests = {}, {}
    for row, j in places.items():
        if j is None:
            estimates[row.key] = _REFERENCE
            continue
        estimate, lower, upper, p = values[j]
        estimates[row.key] = _estimate_text(estimate, lower, upper, ratio, digits)
        tests[row.key] = "" if isnan(p) else "<0.001" if p < 0.001 else f"{p:.3f}"
    return estimates, tests


def _estimate_text(
    estimate: float, lower: float, upper: float, ratio: bool, digits: int | None
) -> str:
    if isnan(estimate):
        return "Aliased"
    if digits is None:  # enough to show the interval's half width, and that a ratio is not zero
        width = (upper - lower) / 2
        sizes = [width if isfinite(width) else abs(estimate - ratio), lower * ratio]
        digits = max([2, *(-floor(log10(size)) for size in sizes if 0 < size < 1)])
        digits = None if digits > _MOST_DECIMALS else digits
    middle, low, high = (_number(value, digits) for value in (estimate, lower, upper))
    return middle if isnan(lower) and isnan(upper) else f"{middle} ({low}, {high})"


def _number(value: float, decimals: int | None) -> str:
    if not isfinite(value):
        return format_number(value, 1)
    return f"{value:z.3g}" if decimals is None or abs(value) >= 1e9 else f"{value:z.{decimals}f}"


def _statistic_text(fit: Results | None, name: str) -> str:
    value = None if fit is None else getattr(fit, name)
    if value is None or isnan(value):
        return ""
    if name in ("dispersion", "theta") or not isfinite(value):
        return format_number(value, 3)
    return f"{value:,.{0 if name == 'nobs' else 1}f}"


def _assembled(
    rows: list[_Row], columns: list[_Column], statistics: list[str], labels: Mapping[str, str]
) -> pd.DataFrame:
    """The rows of all the models, each once, with main effects before interactions."""
    terms: dict[frozenset[str], list[_Row]] = {}
    for row in sorted(rows, key=lambda row: len(row.variables) - (row.variables == (_INTERCEPT,))):
        terms.setdefault(frozenset(row.variables), []).append(row)
    index, cells = [], []
    for term in terms.values():
        order = term[0].variables
        name = _TIMES.join(_variable_text(variable, labels) for variable in order)
        for key in dict.fromkeys(row.key for row in term):
            index.append((name, _TIMES.join(filter(None, map(dict(key).get, order)))))
            cells.append([column.cells.get(key, "") for column in columns])
    taken = {name for name, _ in index}  # a variable may be called N
    for name in statistics:
        if any(texts := [_statistic_text(column.fit, name) for column in columns]):
            index.append((_STATISTICS[name] + " (model)" * (_STATISTICS[name] in taken), ""))
            cells.append(texts)
    by_row = pd.MultiIndex.from_tuples(index, names=["variable", "level"])
    return pd.DataFrame(cells, by_row, [column.heading for column in columns], dtype=object)


def _variable_text(variable: str, labels: Mapping[str, str]) -> str:
    """The label of a column serves for it as a factor, but not for a function such as its log."""
    found = _AS_FACTOR.match(variable)
    column = re.sub("^`([^`]*)`$", r"\1", found[1] if found else variable)
    return str(labels.get(variable, labels.get(column, column)))
