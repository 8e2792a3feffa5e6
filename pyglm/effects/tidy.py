"""A fit as tidy tables: a row for each coefficient, or one row for the model."""

from math import expm1, nan

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from pyglm.comparison.intervals import confint
from pyglm.errors import GLMError, check_choice, check_level
from pyglm.inference.covariance import requested
from pyglm.inference.delta_method import wald_columns, wald_table
from pyglm.results.p_values import two_sided_p
from pyglm.results.results import Results


class CoefficientTable(pd.DataFrame):
    """It prints every column within 80 characters. Anything taken from it is plain pandas."""

    def __repr__(self) -> str:
        most_rows = pd.get_option("display.max_rows")
        return self.to_string(float_format="{:.4g}".format, line_width=80, max_rows=most_rows)


def tidy(
    fit: Results,
    exponentiate: bool = False,
    *,
    vcov: str | ArrayLike | None = None,
    level: float = 0.95,
    method: str | None = None,
) -> pd.DataFrame:
    """A row for each coefficient: `estimate`, `se`, `statistic`, `p_value`, `lower` and `upper`.

    Args:
        exponentiate: Whether to give the estimates and intervals as ratios. `se` stays as it is.
        vcov: A robust covariance: a type such as `"HC3"`, or a matrix.
        level: The intervals' confidence level.
        method: `"wald"` or `"profile"` intervals, as in `confint`. The default is Wald's; but a
            Firth fit with a penalised likelihood has its profile, and its likelihood ratio tests.

    >>> list(glm("Purchased ~ Age", ads, binomial()).tidy().columns)
    ['estimate', 'se', 'statistic', 'p_value', 'lower', 'upper']
    """
    check_level(level)
    roots = fit.likelihood_roots if vcov is None and method != "wald" else None
    method = method or ("profile" if roots is not None and fit.has_rows else "wald")
    check_choice("method", method, ("wald", "profile"))
    if method == "profile" and vcov is not None:
        raise GLMError("Profile intervals use no covariance. With vcov=, use method='wald'.")
    se = fit.standard_errors if vcov is None else np.sqrt(np.diag(requested(fit, vcov)))
    se, df = np.where(fit.solution.held, nan, se), fit.df_of() if vcov is None else fit.df_wald
    columns = wald_columns(fit.estimates, se, df, level)
    if roots is not None:
        columns[2:4] = roots, two_sided_p(roots, fit.df_wald)
    if method == "profile":
        shown = range(fit.layout.size)[fit.layout.reported]
        columns[4:, shown] = confint(fit, level, method, list(shown)).to_numpy().T
    if exponentiate:
        with np.errstate(over="ignore"):
            columns[[0, 4, 5]] = np.exp(columns[[0, 4, 5]])
    return CoefficientTable(wald_table(columns, fit.layout.names).iloc[fit.layout.reported])


def odds_ratios(
    fit: Results,
    *,
    vcov: str | ArrayLike | None = None,
    level: float = 0.95,
    method: str | None = None,
) -> pd.DataFrame:
    """A logistic model's odds ratios, with intervals. The arguments are those of `tidy`.

    >>> list(glm("Purchased ~ Age", ads, binomial()).odds_ratios().columns)
    ['estimate', 'lower', 'upper', 'p_value']
    """
    return _ratios(fit, "Odds", "logit", vcov, level, method)


def rate_ratios(
    fit: Results,
    *,
    vcov: str | ArrayLike | None = None,
    level: float = 0.95,
    method: str | None = None,
) -> pd.DataFrame:
    """The ratios of rates, risks or means under a log link. The arguments are those of `tidy`.

    >>> list(glm("Visits ~ Age + Gender", ads, quasipoisson()).rate_ratios().index)
    ['Age', 'GenderMale']
    """
    return _ratios(fit, "Rate", "log", vcov, level, method)


def _ratios(
    fit: Results,
    kind: str,
    link: str,
    vcov: str | ArrayLike | None,
    level: float,
    method: str | None,
) -> pd.DataFrame:
    if fit.family.link.name != link:
        raise GLMError(
            f"{kind} ratios need the {link} link, but this fit has the {fit.family.link.name} "
            f"link. Fit with link='{link}', or see margins() for effects on the mean."
        )
    table = tidy(fit, True, vcov=vcov, level=level, method=method)
    return table.loc[
        fit.layout.assign[fit.layout.reported] > 0, ["estimate", "lower", "upper", "p_value"]
    ]


def glance(fit: Results) -> pd.DataFrame:
    """One row of statistics for the whole model, so that several models can be stacked.

    `r2_deviance` is the share of the null deviance explained. McFadden's, Cox and Snell's and
    Nagelkerke's R-squared compare probabilities, so they are NaN where the dispersion is estimated.

    >>> statistics = glm("Purchased ~ Age", ads, binomial()).glance()
    >>> list(statistics.filter(like="r2"))
    ['r2_deviance', 'r2_mcfadden', 'r2_cox_snell', 'r2_nagelkerke']
    """
    names = ["nobs", "null_deviance", "df_null", "deviance", "df_residual", "dispersion"]
    names += ["theta"] * (fit.theta is not None) + ["loglik", "aic", "bic"]
    statistics = {name: getattr(fit, name) for name in names} | _pseudo_r2(fit)
    return pd.DataFrame([statistics | {"converged": fit.converged}])


def _ungrouped_loglik(fit: Results) -> float:
    """With a row for each trial: without the binomial coefficients."""
    if not fit.family.takes_labels or fit.family.dispersion is None:
        return fit.loglik
    return fit.saturated_loglik - fit.deviance / 2


def _pseudo_r2(fit: Results) -> dict[str, float]:
    explained = fit.null_deviance - fit.deviance
    gain = explained / (2 * (fit.family.dispersion or nan))  # in log-likelihood
    null_loglik, n = _ungrouped_loglik(fit) - gain, fit.trials
    if fit.layout.several and not fit.family.categorical:  # whose trials are not independent
        null_loglik, n = fit.loglik - gain, fit.nobs
    cox_snell = -expm1(-2 * gain / n)
    if not fit.family.saturates:  # the others would depend on the response's units
        explained = null_loglik = nan
    return {
        "r2_deviance": explained / (fit.null_deviance or nan),
        "r2_mcfadden": -gain / (null_loglik or nan),
        "r2_cox_snell": cox_snell,
        "r2_nagelkerke": cox_snell / (-expm1(2 * null_loglik / n) or nan),
    }
