"""Fits to multiply imputed data, combined by Rubin's (1987) rules."""

from functools import reduce
from numbers import Real

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from pyglm.arrays import Array
from pyglm.comparison.scope import response_of
from pyglm.errors import GLMError, check_level, listing, warn
from pyglm.formula.model import Model
from pyglm.inference.covariance import using
from pyglm.inference.delta_method import wald_columns, wald_table
from pyglm.results.results import Results
from pyglm.tables.titles import Fits, titled


def pool(
    fits: Fits,
    *,
    exponentiate: bool = False,
    level: float = 0.95,
    vcov: str | ArrayLike | None = None,
    df: float | None = None,
) -> pd.DataFrame:
    """One table of coefficients from the same model on each imputation, as `mice::pool` gives.

    To the columns of `tidy` it adds `df`, the degrees of freedom of Barnard and Rubin (1999), and
    `fmi`, the fraction of missing information.

    Args:
        fits: Two or more fits, one for each imputed table.
        exponentiate: Whether to give the estimates and intervals as ratios. `se` stays as it is.
        level: The intervals' confidence level.
        vcov: A robust covariance within each imputation: a type such as `"HC3"`.
        df: The degrees of freedom with complete data; by default the residual ones, a design's, or
            in a linear mixed model Satterthwaite's.

    >>> imputed = [ads.assign(Age=ads.Age.mask(ads.index < 20, age)) for age in (30, 40, 50)]
    >>> list(pool([glm("Purchased ~ Age", table, binomial()) for table in imputed]).columns)
    ['estimate', 'se', 'statistic', 'p_value', 'lower', 'upper', 'df', 'fmi']
    """
    check_level(level)
    if df is not None and not (isinstance(df, Real) and df > 0):
        raise GLMError(f"df={df!r} must be a positive number, or infinite for a large sample.")
    each = [using(fit, vcov) for fit in titled(fits, "pool()").values()]
    _check_poolable(each)
    _warn_of_transforms(each)
    estimates = np.array([fit.estimates for fit in each])
    within = np.mean([fit.standard_errors**2 for fit in each], axis=0)
    between = (1 + 1 / len(each)) * estimates.var(0, ddof=1)
    total = within + between
    with np.errstate(all="ignore"):
        share = between / total
        dfs = _barnard_rubin(len(each), share, df or reduce(np.minimum, map(_complete_df, each)))
        rows = zip(estimates.mean(0), np.sqrt(total), dfs, strict=True)
        columns = np.reshape([wald_columns(*row, level) for row in rows], (-1, 6)).T
        if exponentiate:
            columns[[0, 4, 5]] = np.exp(columns[[0, 4, 5]])
    fmi = share + (1 - share) * 2 / (dfs + 3)
    return (
        wald_table(columns, each[0].layout.names)
        .assign(df=dfs, fmi=fmi)
        .iloc[each[0].layout.reported]
    )


def _barnard_rubin(m: int, share: Array, complete: Array | float) -> Array:
    """The degrees of freedom, where this share of the variance is due to the missing data."""
    observed = (1 - 2 / (complete + 3)) * complete * (1 - share)
    return 1 / (share**2 / (m - 1) + 1 / observed)


def _complete_df(fit: Results) -> Array | float:
    if np.ndim(satterthwaite := fit.df_of()):
        return satterthwaite
    return fit.df_residual if fit.robust is None or fit.robust.df is None else fit.robust.df


def _check_poolable(fits: list[Results]) -> None:
    if len(fits) < 2:
        raise GLMError("pool() needs two or more fits, one for each imputed table.")
    for number, fit in enumerate(fits, 1):
        if fit.reported_covariance is None:
            fit.inverse_information("pool()")  # which says why there is none
        if fit.separation:
            raise GLMError(
                f"Model {number} has infinite estimates for {listing(fit.separation)}, which "
                "cannot be averaged. Fit every imputation with method='firth'."
            )
        if difference := _difference(fits[0], fit):
            raise GLMError(
                f"Models 1 and {number} differ in {difference}. pool() needs the same model for "
                "each imputation, with the same levels in the same order."
            )


def _warn_of_transforms(fits: list[Results]) -> None:
    first, *others = (f.model.memory.state if isinstance(f.model, Model) else {} for f in fits)
    odd = [key for key in first if any(repr(own.get(key)) != repr(first[key]) for own in others)]
    if odd:
        warn(
            f"The centre, scale or knots of {listing({k.rsplit('@', 1)[0]: 0 for k in odd})} "
            "differ among the imputations, and so do the meanings of the coefficients. Give them "
            "in the formula, as in ns(x, knots=, Boundary.knots=) or poly(x, 2, raw=True)."
        )


def _difference(first: Results, other: Results) -> str:
    """What gives the coefficients of two fits different meanings; empty if nothing does."""
    if first.call.family != other.call.family:
        return f"their families, {first.call.family!r} and {other.call.family!r}"
    if len({(response_of(fit.model), fit.model.classes) for fit in (first, other)}) > 1:
        return "their responses"
    names, others = first.layout.names, other.layout.names
    if not names.equals(others):
        odd = names.symmetric_difference(others, sort=False)
        return f"the coefficients {listing(odd)}" if len(odd) else "the order of their coefficients"
    if (odd := first.solution.aliased != other.solution.aliased).any():
        return f"whether {listing(names[odd])} is aliased"
    return ""
