"""Analysis of deviance between fits."""

from itertools import pairwise
from math import isclose
from typing import Any

import numpy as np

from pyglm.arrays import Array
from pyglm.comparison.by_term import CHANGE_TITLES, RESIDUAL_TITLES
from pyglm.comparison.mixed import likelihood_ratios
from pyglm.comparison.nested import Measure
from pyglm.comparison.refits import submodels
from pyglm.comparison.same_rows import check_same_rows, check_same_strata
from pyglm.comparison.scope import columns_of, described, labelled, response_of, terms_of
from pyglm.comparison.significance import (
    anova_titles,
    below_blank,
    prepared,
    tested_as_anova,
    warn_of_needless_f,
    with_design_titles,
)
from pyglm.comparison.table import DevianceTable
from pyglm.comparison.updating import encode, names_as_fitted
from pyglm.errors import GLMError
from pyglm.families.dispersion import with_dispersion
from pyglm.formula.terms import parse_formula
from pyglm.inference.covariance import using
from pyglm.inference.overdispersion import boundary_p_value, is_limit
from pyglm.refusals import check_offered
from pyglm.results.effective_df import for_comparison
from pyglm.results.results import Results

_LIKELIHOOD_TITLES = {"theta": "theta", "resid_df": "Resid. df", "two_loglik": "2 x log-lik."}
_LIKELIHOOD_TITLES |= {"df": "df", "deviance": "LR stat."}


def anova(
    *fits: Results,
    test: str | None = None,
    type: int | str = 1,
    vcov: Any = None,
    dispersion: float | None = None,
) -> DevianceTable:
    """Test each fit against the one before it. With one fit, this is `fit.anova`.

    The fits must share their rows, response, weights and family, and should be nested. Negative
    binomial fits that each estimated theta are compared by likelihood, as in MASS. So are a Poisson
    fit and a negative binomial one, allowing for theta being on its boundary.

    Args:
        test: `"LRT"`, `"F"`, `"Rao"` or `"Wald"`; the default is that of `Fit.anova`.
        vcov: For Wald tests, a type of covariance; or with two fits, the larger one's matrix.
        dispersion: A known dispersion to use in place of the largest fit's.
        type: For one fit, the type of its table.

    >>> small = glm("Purchased ~ Age", ads, binomial())
    >>> anova(small, small.update(". ~ . + Gender"))["df"].tolist()
    [nan, 1.0]
    """
    if not fits or not all(hasattr(fit, "call") and hasattr(fit, "anova") for fit in fits):
        raise GLMError("anova takes fits, as in anova(small, large, test='LRT').")
    if len(fits) == 1:
        return fits[0].anova(type, test, vcov=vcov, dispersion=dispersion)
    if type != 1:
        raise GLMError(f"type={type!r} is for the terms of one fit, not for several fits.")
    for fit in fits:
        check_offered(fit.call, "anova of several fits")
    if any(fit.call.mixed for fit in fits):
        if test not in (None, "LRT", "Chisq") or vcov is not None or dispersion is not None:
            raise GLMError("Fits with random effects are compared by test='LRT' alone.")
        return likelihood_ratios(fits)
    if len(fits) == 2 and test in (None, "LRT", "Chisq") and vcov is None:
        limit, full = sorted(fits, key=lambda fit: fit.family.estimated)
        if is_limit(limit, full):
            return _against_limit(limit, full)
    fits = _on_one_likelihood(fits)
    _check_comparable(fits)
    top = min(fits, key=lambda fit: fit.df_residual)
    largest, test = prepared(top, test, vcov, dispersion, between=True)
    for fit in fits if test in ("Rao", "Wald") else ():
        check_offered(fit.call, "submodels" if fit.call.smooth else test)
    each = vcov if isinstance(vcov, str) else None
    if vcov is not None and each is None and len(fits) > 2:
        raise GLMError("With more than two fits, vcov= must be a type, such as 'HC3'.")
    fits = tuple(largest if fit is top else using(fit, each) for fit in fits)
    warn_of_needless_f(largest, test)
    by_likelihood = largest.family.estimated  # thetas differ, and so deviances
    ordered = sorted(fits, key=lambda fit: -fit.df_residual) if by_likelihood else list(fits)
    columns = _by_model(ordered, by_likelihood)
    df = -np.diff(columns["resid_df"])
    gain = np.diff(columns["two_loglik"] if by_likelihood else -columns["resid_deviance"])
    chisq = gain * np.sign(df)
    if test in ("Rao", "Wald") or (test == "LRT" and largest.has_penalised_likelihood):
        chisq = np.array([_statistic(first, second, test) for first, second in pairwise(ordered)])
    if test == "Wald" and largest.robust:  # each statistic holds its own larger fit's dispersion
        scales = [max(pair, key=lambda fit: fit.rank).dispersion for pair in pairwise(ordered)]
        chisq = chisq * largest.dispersion / np.array(scales)
    rao = {"rao": chisq * np.sign(df)} if test == "Rao" else {}
    tests = tested_as_anova(largest, test, np.where(chisq < 0, np.nan, chisq), abs(df))
    columns |= below_blank({"df": df, "deviance": gain} | rao | tests)
    heading, titles = "Analysis of Deviance Table\n", RESIDUAL_TITLES | CHANGE_TITLES
    if by_likelihood:
        kind = "Likelihood ratio" if test == "LRT" else test
        heading = f"{kind} tests of Negative Binomial Models\n\n"
        heading, titles = f"{heading}Response: {response_of(largest.model)}", _LIKELIHOOD_TITLES
    models = [f"Model {i}: {described(fit.model)}" for i, fit in enumerate(ordered, 1)]
    heading = "\n".join([heading, *models])
    return DevianceTable.of(
        range(1, len(fits) + 1),
        columns,
        heading,
        with_design_titles(largest, titles | anova_titles(test)),
    )


def _on_one_likelihood(fits: tuple[Any, ...]) -> tuple[Results, ...]:
    """Beside a fit with `dispersion=`, one of its family without is refitted with a constant."""
    plain = [
        with_dispersion(fit.call.family, False) for fit in fits if "dispersion" in fit.call.formulas
    ]
    return tuple(
        fit.update(dispersion="~ 1") if fit.call.family in plain and not fit.layout.several else fit
        for fit in fits
    )


def _against_limit(limit: Results, full: Results) -> DevianceTable:
    """The likelihood ratio test of a Poisson fit against a negative binomial one."""
    for fit in (limit, full):
        check_offered(fit.call, "anova")
    check_same_rows([limit, full])
    if limit.family.link != full.family.link or not limit.model.names.isin(full.model.names).all():
        raise GLMError(
            "The Poisson fit needs the negative binomial's link, and no term that it lacks."
        )
    gain, df = max(2 * (full.loglik - limit.loglik), 0.0), full.df_loglik - limit.df_loglik
    columns = _by_model([limit, full], True)
    columns["theta"] = np.array([np.inf, full.theta])
    tests = {"df": df, "deviance": gain, "statistic": gain, "p_value": boundary_p_value(gain, df)}
    columns |= below_blank({name: np.array([value]) for name, value in tests.items()})
    heading = (
        "Likelihood ratio test of Poisson against negative binomial, with theta on its boundary\n"
    )
    models = [f"Model {i}: {described(fit.model)}" for i, fit in enumerate((limit, full), 1)]
    return DevianceTable.of(
        [1, 2], columns, "\n".join([heading, *models]), _LIKELIHOOD_TITLES | anova_titles("LRT")
    )


def _by_model(fits: list[Results], by_likelihood: bool) -> dict[str, Array]:
    columns = {
        "resid_df": np.array([fit.df_residual - _allowance(fit) for fit in fits], float),
        "resid_deviance": np.array([fit.deviance for fit in fits]),
    }
    if by_likelihood:
        columns["theta"] = np.array([fit.theta for fit in fits])
        columns["two_loglik"] = np.array([2 * fit.loglik for fit in fits])
    return columns


def _allowance(fit: Results) -> float:
    return for_comparison(fit.layout, fit.solution) if fit.call.smooth else 0.0


def _check_comparable(fits: tuple[Results, ...]) -> None:
    for number, fit in enumerate(fits, 1):
        check_offered(fit.call, "anova")
        if _deviance_kind(fit) != _deviance_kind(fits[0]):
            raise GLMError(
                f"Models 1 and {number} have different families, {fits[0].call.family!r} and "
                f"{fit.call.family!r}, whose deviances cannot be compared. Compare their AIC."
            )
        if (fit.call.method == "firth") != (fits[0].call.method == "firth"):
            raise GLMError(
                f"Of models 1 and {number}, only one has method='firth'. Fit both alike."
            )
    check_same_strata(fits)
    check_same_rows(fits)


def _deviance_kind(fit: Results) -> tuple[str, Any]:
    family = fit.call.family
    return family.name.removeprefix("quasi"), family.parameters()


def _statistic(first: Results, second: Results, test: str) -> float | None:
    """Any that needs the smaller model to be found among the larger's columns."""
    small, large = sorted((first, second), key=lambda fit: fit.rank)
    if small.rank == large.rank:
        return 0.0
    names, whole = large.model.names, np.arange(len(large.model.names))
    columns = np.flatnonzero(names.isin(small.model.names))
    if small.family.link == large.family.link and small.model.names.isin(names).all():
        nested = submodels(small, large.model, large.training)
        if large.call.correlation or _is(nested.measures([columns])[0], small):
            own = submodels(large)
            if test == "LRT":
                return own.penalised_ratio(columns, whole)
            return nested.score(columns, whole) if test == "Rao" else own.wald(columns, whole)[0]
    return _in_union(small, large, test)


def _in_union(small: Results, large: Results, test: str) -> float | None:
    """For models that are nested only in what they span, as `x` is within `factor(x)`."""
    if small.formula is not None and large.formula is not None and not large.call.correlation:
        inner, outer = terms_of(small.model), terms_of(large.model)
        terms = parse_formula(outer.formula([*inner.labels, *outer.labels]))
        model, training = encode(large, terms, large.training, names_as_fitted(small))
        numbers = [i for i, t in enumerate(labelled(terms_of(model)), 1) if t in labelled(inner)]
        columns = columns_of(model, [0] * inner.intercept + numbers)
        pair = columns, np.arange(len(model.names))
        null, alternative = (submodels(fit, model, training) for fit in (small, large))
        if _is(null.measures(pair[:1])[0], small) and _is(alternative.measures(pair[1:])[0], large):
            if test == "Rao":
                return null.score(*pair)
            if test == "LRT":
                return alternative.penalised_ratio(*pair)
            chisq, df = alternative.wald(*pair)
            if df == large.rank - small.rank:
                return chisq
    raise GLMError(
        f"test={test!r} needs {described(small.model)} to be part of {described(large.model)}, "
        "with the same link and offset." + " Use test='LRT'." * (test != "LRT")
    )


def _is(measure: Measure, fit: Results) -> bool:
    same = isclose(measure.deviance, fit.deviance, rel_tol=1e-7, abs_tol=1e-12)
    return same and measure.rank == fit.rank
