"""Tests and intervals for fits with random effects. Likelihood ratios use maximum likelihood."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from math import nan
from typing import TypeVar

import numpy as np
import pandas as pd

from pyglm.arrays import Array
from pyglm.comparison.nested import Measure, Nested
from pyglm.comparison.same_rows import check_same_rows
from pyglm.comparison.scope import described
from pyglm.comparison.table import DevianceTable
from pyglm.errors import ConvergenceWarning, GLMError, warn
from pyglm.estimation.laplace.fitting import marginal_fit
from pyglm.estimation.likelihood import quiet
from pyglm.estimation.solution import Solution
from pyglm.inference.overdispersion import boundary_p_value, is_limit
from pyglm.inference.wald import joint_df
from pyglm.model_frame.grouped import with_effects
from pyglm.model_frame.specification import optimum_of, specification
from pyglm.parallel import serial_blas
from pyglm.results import mixed
from pyglm.results.results import Results
from pyglm.solving import solve

F = TypeVar("F", bound=Results)

_TITLES = {"npar": "npar", "aic": "AIC", "bic": "BIC", "loglik": "logLik"}
_TITLES |= {
    "resid_deviance": "-2*log(L)",
    "statistic": "Chisq",
    "df": "Df",
    "p_value": "Pr(>Chisq)",
}


def by_maximum_likelihood(fit: F) -> F:
    """The fit itself, unless it is by REML, which cannot compare different fixed effects."""
    if not mixed.is_restricted(fit):
        return fit
    call, training = replace(fit.call, reml=False), fit.training
    return type(fit)(call, *with_effects(fit.layout, solve(call, fit.layout, training), training))


class MixedRefits(Nested):
    """Submodels with the fit's random effects, and variances of their own.

    Their deviance is -2 times the marginal log-likelihood.
    """

    def _solve(self, columns: Array) -> Solution:
        call, layout = self.fit.call, self.layout
        design = layout.design(self.design).select(np.flatnonzero(layout.within(columns)))
        spec = specification(call, layout, self.training)
        return marginal_fit(design, call.family, self.control, self.totals, spec)

    def _measure(self, columns: Array) -> Measure:
        found, kept = self.solution(columns), self.layout.within(columns)

        def widened(vector: Array) -> Array:
            return np.bincount(np.flatnonzero(kept), vector, len(kept))

        directions = tuple(d._replace(vector=widened(d.vector)) for d in found.directions)
        whole = replace(found, coef=widened(found.coef), directions=directions)
        loglik = Results(self.fit.call, *with_effects(self.layout, whole, self.training)).loglik
        return Measure(-2 * loglik if found.converged else nan, found.rank)


def denominator_df(fit: Results, small: Array, large: Array) -> float:
    """Satterthwaite's, for the F test of some columns after others."""
    within, kept = fit.layout.within, ~fit.unestimated
    tested, ignored = within(large) & ~within(small) & kept, ~within(large) & kept
    if not tested.any():
        return nan
    root, rows = fit.inverse_information().root, np.eye(fit.layout.size)
    rows = rows[tested] - np.linalg.lstsq(root[ignored].T, root[tested].T)[0].T @ rows[ignored]
    return joint_df(fit, rows)


def likelihood_ratios(fits: Sequence[Results]) -> DevianceTable:
    """Each fit against the next smaller, as lme4's `anova`."""
    from scipy.special import chdtrc

    check_same_rows(fits)
    discrete = {bool(fit.family.discrete or fit.family.categorical) for fit in fits}
    if len(discrete) > 1 or not all(np.isfinite(fit.aic) for fit in fits):
        raise GLMError("These fits have no likelihoods that can be compared. Use one family.")
    ordered = sorted(map(by_maximum_likelihood, fits), key=lambda fit: fit.df_loglik)
    rows = [(f.df_loglik, f.aic, f.bic, f.loglik, -2 * f.loglik, f.df_residual) for f in ordered]
    names = "npar", "aic", "bic", "loglik", "resid_deviance", "resid_df"
    columns = dict(zip(names, np.array(rows, float).T, strict=True))
    df, gain = (np.diff(columns[name], prepend=nan) for name in ("npar", "loglik"))
    chisq = np.maximum(2 * gain, 0.0)
    p_value = np.where(df > 0, chdtrc(df, chisq), nan)
    for i, pair in enumerate(pairwise(ordered), 1):
        if is_limit(*pair) and df[i] > 0:
            p_value[i] = boundary_p_value(chisq[i], df[i])
    columns |= {"df": df, "deviance": 2 * gain, "statistic": chisq, "p_value": p_value}
    models = [f"Model {i}: {described(fit.model)}" for i, fit in enumerate(ordered, 1)]
    how = "of fits by maximum likelihood"
    if any(fit.call.smooth for fit in fits):
        how = "approximate, as fits with smooths are by REML"
    heading = "\n".join([f"Likelihood ratio tests, {how}\n", *models])
    return DevianceTable.of(range(1, len(fits) + 1), columns, heading, _TITLES)


def profile_intervals(fit: Results, z: float, columns: Array, names: list[str]) -> pd.DataFrame:
    """Of these coefficients, and of the variance parameters of these names."""
    parameters = dict(zip(mixed.parameter_names(fit), mixed.parameters(fit), strict=True))
    call, unknown = replace(fit.call, reml=False), fit.undefined
    with serial_blas(), quiet():
        optimum = optimum_of(call, fit.layout, fit.solution, fit.training)
        ends = [[nan, nan] if unknown[j] else optimum.coefficient_interval(j, z) for j in columns]
        ends += [optimum.variance_interval(parameters[name], z) for name in names]
    table = pd.DataFrame(ends, [*fit.layout.names[columns], *names], ["lower", "upper"], float)
    if (lost := table.isna().any(axis=1) & ~np.pad(unknown[columns], (0, len(names)))).any():
        warn(
            f"The profile of {table.index[lost][0]!r} could not be followed to its end, which is "
            "NaN. Use bootstrap().",
            ConvergenceWarning,
        )
    return table
