"""R's `drop1` and `add1`."""

from collections.abc import Mapping, Sequence
from math import inf, isnan
from numbers import Real
from typing import Any

import numpy as np

from pyglm.arrays import Array
from pyglm.comparison.refits import submodels
from pyglm.comparison.same_rows import WAY_OUT
from pyglm.comparison.scope import (
    Scope,
    addable,
    columns_of,
    described,
    droppable,
    labelled,
    main_terms,
    named,
    scope_of,
    term_numbers,
)
from pyglm.comparison.significance import (
    Changes,
    Pair,
    below_blank,
    changes,
    design_df,
    satterthwaite_table,
    tested,
    warn_of_needless_f,
    with_design_titles,
)
from pyglm.comparison.smooths import wald_tests
from pyglm.comparison.table import DevianceTable
from pyglm.comparison.updating import encode, names_as_fitted
from pyglm.errors import GLMError, listing, suggestion
from pyglm.formula.terms import parse_formula
from pyglm.results.results import Results

_ENCODED_AT_ONCE = 24  # new terms: each refit multiplies by the columns of all of them


def drop1(fit: Results, scope: str | Sequence[str] | None, test: str, k: float) -> DevianceTable:
    present = scope_of(fit.model)
    terms = droppable(present) if scope is None else named(fit.model, scope)
    for term, label in terms.items():
        if term not in present:
            raise GLMError(
                f"The model has no term {label!r}. {suggestion(label, present.values())}"
            )
    labels = dict(zip(present, fit.model.term_labels, strict=True))
    if fit.call.mixed and test == "F":
        return satterthwaite_table(fit, [labels[term] for term in terms], _without(fit, terms))
    if fit.call.smooth:
        return wald_tests(
            fit, 3, [number for term, number in term_numbers(fit.model).items() if term in terms]
        )
    found = deletions(fit, terms, test)
    return _table(fit, [labels[term] for term in terms], found, test, k, adding=False)


def add1(fit: Results, scope: str | Sequence[str], test: str, k: float) -> DevianceTable:
    if fit.call.mixed and test != "LRT":
        raise GLMError("With random effects, add1() has only test='LRT'.")
    present, terms = labelled(main_terms(fit.model)), named(fit.model, scope, main=True)
    if isinstance(scope, str):
        terms = addable(present, terms)
    if not terms:
        raise GLMError(f"The model has every term of scope={scope!r}, so there is none to add.")
    found = additions(fit, terms, test, names_as_fitted(fit), fit)
    return _table(fit, list(terms.values()), found, test, k, adding=True)


def deletions(fit: Results, terms: Scope, test: str, main: bool = False) -> Changes:
    """The fit against itself, then without each term: in every formula, or only the `main` one."""
    whole = np.arange(len(fit.model.assign))
    models = submodels(fit).of_main_formula() if main else submodels(fit)
    return changes(models, [(whole, whole), *_without(fit, terms)], test, True)


def _without(fit: Results, terms: Scope) -> list[Pair]:
    assign, numbers = fit.model.assign, term_numbers(fit.model)
    return [(np.flatnonzero(assign != numbers[term]), np.arange(len(assign))) for term in terms]


def additions(
    fit: Results, terms: Scope, test: str, names: Mapping[str, Any], origin: Results
) -> Changes:
    """The fit against itself, and then against itself with each term of `origin`'s data."""
    old, training, parts = main_terms(fit.model), origin.training, list[Changes]()
    for first in range(0, len(terms), _ENCODED_AT_ONCE):
        some = dict(list(terms.items())[first : first + _ENCODED_AT_ONCE])
        together = parse_formula(old.formula([*old.labels, *some.values()]))
        model, wider = encode(origin, together, training, names)
        if lost := training.design.rows.n - wider.design.rows.n:
            raise GLMError(
                f"Some of {listing(some.values())} are missing in {abs(lost):,} row(s), so the "
                f"models would be fitted to different rows. {WAY_OUT}"
            )
        numbers = term_numbers(model)
        base = [0, *(numbers[term] for term in labelled(old))]
        extra = [0] * (first == 0) + [numbers[term] for term in some]
        pairs = [(columns_of(model, base), columns_of(model, [*base, i])) for i in extra]
        parts.append(changes(submodels(fit, model, wider).of_main_formula(), pairs, test, True))
    return Changes(*map(np.concatenate, zip(*parts, strict=True)))


def criterion(fit: Results, k: float) -> float:
    """R's `extractAIC`, in which MASS does not count theta."""
    if not (isinstance(k, Real) and 0 <= k < inf):
        raise GLMError(f"k={k!r} must be a penalty for each parameter: 2 for AIC, log(n) for BIC.")
    return float(fit.aic + (k - 2) * fit.rank - 2 * (fit.family.estimated and not fit.call.mixed))


@np.errstate(all="ignore")  # an exact fit's is infinite
def criteria(fit: Results, models: Array, k: float) -> Array:
    """The criterion of models, given as deviance and rank, the first of which is the fit."""
    return criterion(fit, k) + _scaled(fit, models[:, 0]) + k * (models[:, 1] - models[0, 1])


def _scaled(fit: Results, deviances: Array) -> Array:
    """Minus twice the log-likelihood, less that of the first model."""
    with np.errstate(all="ignore"):
        if fit.family.normal and not fit.call.mixed:
            return fit.nobs * np.log(deviances / deviances[0])
        return (deviances - deviances[0]) / fit.dispersion


def _table(
    fit: Results, labels: list[str], found: Changes, test: str, k: float, adding: bool
) -> DevianceTable:
    warn_of_needless_f(fit, test)
    models, df, chisq = found.large if adding else found.small, found.df[1:], found.chisq[1:]
    columns = below_blank({"df": df, "deviance": found.deviance[1:]})
    columns |= {"resid_deviance": models[:, 0], "aic": criteria(fit, models, k)}
    if test == "F":  # R divides by the deviance, which for small means is far too little
        df_scale = fit.df_residual + fit.rank - found.large[1:, 1]
        scale = found.pearson[1:] / np.where(df_scale > 0, df_scale, np.nan)
        columns |= below_blank(tested(chisq, df, scale, df_scale))
    elif test == "LRT" and fit.family.normal and not fit.call.mixed:
        gain = _scaled(fit, models[:, 0])[1:] * (-1 if adding else 1)
        columns |= below_blank(tested(np.maximum(gain, 0.0), df, 1.0))
    else:
        df_scale = design_df(fit)
        df_scale = None if df_scale is None else df_scale - adding * df
        columns |= below_blank(tested(chisq, df, fit.dispersion, df_scale))
    titles = {"df": "Df", "resid_deviance": "Deviance"}
    titles |= {} if isnan(columns["aic"][0]) else {"aic": "AIC"}
    titles["statistic"] = _title(test, fit.family.dispersion == 1 or fit.call.mixed)
    titles["p_value"] = "Pr(>F)" if test == "F" else "Pr(>Chi)"
    titles = with_design_titles(fit, titles)
    heading = f"Single term {'additions' if adding else 'deletions'}\n\nModel:\n"
    return DevianceTable.of(["<none>", *labels], columns, heading + described(fit.model), titles)


def _title(test: str, unit_dispersion: bool) -> str:
    scaled = {"LRT": "scaled dev.", "Rao": "scaled Rao sc."}
    plain = {"LRT": "LRT", "Rao": "Rao score", "F": "F value", "Wald": "Chisq"}
    return (plain if unit_dispersion else plain | scaled)[test]
