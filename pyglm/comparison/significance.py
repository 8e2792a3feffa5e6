"""The four tests of a smaller model against a larger one."""

from collections.abc import Sequence
from copy import copy
from math import inf, nan
from numbers import Real
from typing import Any, NamedTuple, TypeVar

import numpy as np

from pyglm.arrays import Array
from pyglm.comparison.mixed import by_maximum_likelihood, denominator_df
from pyglm.comparison.nested import Measure, Nested
from pyglm.comparison.table import DevianceTable
from pyglm.errors import GLMError, check_choice, warn
from pyglm.inference.covariance import using
from pyglm.parallel import serial_blas
from pyglm.refusals import check_offered
from pyglm.results.results import Results

F = TypeVar("F", bound=Results)
Pair = tuple[Array, Array]  # the columns of a smaller model and of a larger

_SPELLINGS = {"Chisq": "LRT", "LR": "LRT"}  # R's and car's


class Changes(NamedTuple):
    """For each pair of models, what the larger gains, and the unscaled chi-square of a test."""

    df: Array
    deviance: Array
    chisq: Array
    small: Array  # a row of deviance and rank for each pair
    large: Array
    pearson: Array  # for F tests, that of each larger model


def prepared(
    fit: F,
    test: str | None,
    vcov: Any = None,
    dispersion: float | None = None,
    between: bool = False,
) -> tuple[F, str]:
    """The fit under this covariance and dispersion, and the test that was asked for or suits it."""
    check_choice("test", test, (None, "LRT", "F", "Rao", "Wald", *_SPELLINGS))
    if vcov is not None and test not in (None, "Wald"):
        raise GLMError(f"test={test!r} uses no covariance. With vcov=, use test='Wald'.")
    if dispersion is not None:
        if not (isinstance(dispersion, Real) and 0 < float(dispersion) < inf):
            raise GLMError(f"dispersion={dispersion!r} must be a positive number.")
        fit = copy(fit)
        fit.given_dispersion = dispersion
    fit, test = using(fit, vcov), test or ("Wald" if fit.call.has_inequalities else None)
    if fit.call.smooth and not between:
        check_offered(fit.call, "Wald" if test in (None, "Wald") else "submodels")
        return fit, "Wald"
    if fit.call.mixed:
        return _prepared_mixed(fit, test or ("LRT" if vcov is None else "Wald"), dispersion)
    if test is None:
        test = (
            "Wald"
            if fit.robust or vcov is not None
            else "F"
            if _estimates_dispersion(fit)
            else "LRT"
        )
    check_offered(fit.call, test)
    if test != "Wald":
        check_offered(fit.call, "likelihood ratio")
        warn_if_robust(fit, f"test={test!r}")
    return fit, _SPELLINGS.get(test, test)


def _prepared_mixed(fit: F, test: str, dispersion: float | None) -> tuple[F, str]:
    check_offered(fit.call, test)
    if dispersion is not None or (test == "F" and np.ndim(fit.df_of()) == 0):
        raise GLMError(
            "With random effects, a test takes no known dispersion, and test='F' is only for a "
            "linear model with one variance. Use test='LRT' or 'Wald'."
        )
    if test in ("F", "Wald"):
        return fit, test
    fit = copy(by_maximum_likelihood(fit))
    fit.given_dispersion = 1.0  # the refits' deviances are log-likelihoods already
    return fit, "LRT"


def satterthwaite_table(
    fit: Results, labels: Sequence[str], pairs: Sequence[Pair]
) -> DevianceTable:
    """The F tests of a linear mixed model, as lmerTest's."""
    nested = Nested(fit, None, None)
    chisq, df = np.array([nested.wald(*pair) for pair in pairs]).reshape(-1, 2).T
    den_df = np.array([denominator_df(fit, *pair) for pair in pairs])
    columns = {"df": df, "df_denominator": den_df} | tested(chisq, df, fit.dispersion, den_df)
    titles = {"df": "NumDF", "df_denominator": "DenDF", "statistic": "F value", "p_value": "Pr(>F)"}
    return DevianceTable.of(labels, columns, "F tests with Satterthwaite's method\n", titles)


def warn_if_robust(fit: Results, option: str) -> None:
    if fit.robust is not None:
        warn(
            f"{option} takes the model to be right and the rows independent. It ignores this fit's "
            f"covariance ({fit.robust.name}): leave it out for Wald's, which does not."
        )


def _estimates_dispersion(fit: Results) -> bool:
    known = fit.given_dispersion or (fit.call.smooth and fit.df_wald == inf)
    return fit.family.dispersion is None and not known


def warn_of_needless_f(fit: Results, test: str) -> None:
    if test == "F" and fit.family.dispersion is not None:
        warn(
            f"An F test is meant for an estimated dispersion, and {fit.family.name}'s is fixed. "
            "Use test='LRT', or a quasi family."
        )


@serial_blas()
def changes(nested: Nested, pairs: Sequence[Pair], test: str, scales: bool = False) -> Changes:
    """A `test` of "deviance" asks for the deviances alone; `scales`, for what F tests divide by."""
    models = [columns for pair in pairs for columns in pair]
    measures = _measures_if_any(nested, models) if test == "Wald" else nested.measures(models)
    small, large = np.array(measures, float).reshape(-1, 2, 2).transpose(1, 0, 2)
    df, deviance = large[:, 1] - small[:, 1], np.maximum(small[:, 0] - large[:, 0], 0.0)
    chisq = deviance = np.where(df == 0, 0 * deviance, deviance)
    if test == "Rao":
        chisq = np.array([nested.score(*p) if d else 0.0 for p, d in zip(pairs, df, strict=True)])
    elif test == "Wald":
        chisq, df = np.array([nested.wald(*pair) for pair in pairs]).reshape(-1, 2).T
    elif test == "LRT":
        ratios = [nested.penalised_ratio(*p) if d else None for p, d in zip(pairs, df, strict=True)]
        chisq = np.array([c if r is None else r for c, r in zip(chisq, ratios, strict=True)])
    pearson = [nested.pearson(pair[1]) if scales and test == "F" else nan for pair in pairs]
    return Changes(df, deviance, chisq, small, large, np.array(pearson))


def _measures_if_any(nested: Nested, models: Sequence[Array]) -> list[Measure]:
    """NaN for a GEE, a mixed or constrained fit, or no valid means: Wald's test needs no refit."""
    call, solution = nested.fit.call, nested.fit.solution
    if call.correlation is not None or call.mixed or call.constrained:
        counted, within = ~(solution.aliased | solution.held), nested.layout.within
        return [Measure(nan, int(counted[within(m)].sum())) for m in models]
    try:
        return nested.measures(models)
    except GLMError:
        if len(models) == 1:
            return [Measure(nan, len(models[0]))]
        return [_measures_if_any(nested, [columns])[0] for columns in models]


def tested(chisq: Array, df: Array, scale: Any, df_scale: Any = None) -> dict[str, Array]:
    """The columns `statistic` and `p_value`: of F if the scale's `df_scale` is given."""
    from scipy.special import chdtrc, fdtrc

    with np.errstate(all="ignore"):
        scaled = np.where(df > 0, chisq / scale, nan)
        if df_scale is None:
            return {"statistic": scaled, "p_value": chdtrc(df, scaled)}
        p = np.where(df_scale == inf, chdtrc(df, scaled), fdtrc(df, df_scale, scaled / df))
        return {"statistic": scaled / df, "p_value": p}


def tested_as_anova(fit: Results, test: str, chisq: Array, df: Array) -> dict[str, Array]:
    """Against the dispersion of `fit`."""
    df_scale = fit.df_residual if _estimates_dispersion(fit) else inf
    return tested(chisq, df, fit.dispersion, df_scale if test == "F" else design_df(fit))


def design_df(fit: Results) -> float | None:
    """A survey's degrees of freedom, on which its Wald tests are F tests, as in `regTermTest`."""
    return None if fit.call.design is None else fit.df_residual


def with_design_titles(fit: Results, titles: dict[str, str]) -> dict[str, str]:
    return titles if fit.call.design is None else titles | {"statistic": "F", "p_value": "Pr(>F)"}


def below_blank(columns: dict[str, Array]) -> dict[str, Array]:
    """The columns with an empty first row, for the model that the others are compared with."""
    return {name: np.concatenate([[nan], values]) for name, values in columns.items()}


def anova_titles(test: str) -> dict[str, str]:
    """R's titles for the test's columns in `anova`."""
    statistic = {"F": {"statistic": "F"}, "Rao": {"rao": "Rao"}, "Wald": {"statistic": "Chisq"}}
    return {**statistic.get(test, {}), "p_value": "Pr(>F)" if test == "F" else "Pr(>Chi)"}
