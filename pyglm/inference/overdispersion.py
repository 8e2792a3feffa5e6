"""Tests of whether counts vary more than their family allows."""

from dataclasses import replace
from functools import partial
from math import inf, nan, sqrt
from typing import Any

import numpy as np
import pandas as pd

from pyglm.arrays import Array, namespace, to_host
from pyglm.control import Control
from pyglm.design.block import Block
from pyglm.errors import GLMError
from pyglm.model_frame.grouped import with_effects
from pyglm.results.results import Results
from pyglm.results.rowwise import loglik, residuals
from pyglm.solving import solve


def overdispersion_test(fit: Results) -> pd.DataFrame:
    """One-sided tests that the dispersion is 1, by row: `dispersion`, `statistic`, `df`, `p_value`.

    `"Pearson"` refers the squared Pearson residuals to chi-squared, which needs means of about 5
    or more. Poisson fits also get `"Cameron-Trivedi"`, the z test of `AER::dispersiontest`, which
    holds for small means too. A negative binomial fit that estimated theta also gets
    `"Poisson"`: the likelihood ratio test against that family, as `pscl::odTest`.

    >>> glm("Visits ~ Age", ads, poisson()).overdispersion_test()["p_value"].round(4)
    Pearson            0.0
    Cameron-Trivedi    0.0
    Name: p_value, dtype: float64
    """
    from scipy.special import chdtrc, ndtr

    family, design, df = fit.family, fit.training.design, fit.df_residual
    if family.dispersion is None and not family.discrete:
        raise GLMError(
            f"The {family.name} family has a dispersion of its own, fit.dispersion, so there is "
            "nothing to test. The test is for Poisson, binomial and negative binomial fits."
        )
    if df <= 0:
        raise GLMError("No residual degree of freedom is left to test with. Use fewer terms.")
    sums = partial(_sums, fit.solution.eta(design), family)
    n, pearson, excess, squares, proportions = design.rows.reduce(sums)
    if family.discrete == "successes" and not proportions:
        raise GLMError(
            "A response of only 0 and 1 cannot show overdispersion. Group the rows into "
            "cbind(successes, failures), or use vcov(cluster=) for rows that belong together."
        )
    tests = {"Pearson": (pearson / df, pearson, df, chdtrc(df, pearson))}
    if family.discrete and family.var_power == 1:
        mean = excess / n
        z = mean / (sqrt(max(squares / n - mean**2, 0.0) / (n - 1)) or nan) if n > 1 else nan
        tests["Cameron-Trivedi"] = (1 + mean, z, nan, ndtr(-z))
    if family.estimated and fit.penalty is None and not fit.call.smooth:
        gain = max(2 * (fit.loglik - _limit_loglik(fit)), 0.0)
        tests["Poisson"] = (nan, gain, 1, boundary_p_value(gain, 1))
    columns = ["dispersion", "statistic", "df", "p_value"]
    return pd.DataFrame(list(tests.values()), list(tests), columns, dtype=float)


def _limit_loglik(fit: Results) -> float:
    """With the family's extra parameter at infinity."""
    call = replace(fit.call, family=fit.family.at(inf), control=Control())
    found = solve(call, fit.layout, fit.training, fit.solution.coef)
    return loglik(with_effects(fit.layout, found, fit.training)[2].design, found)


def is_limit(limit: Results, full: Results) -> bool:
    """Whether the first's family is the second's with its estimated parameter at infinity."""
    plain = limit.family.var_power == 1 and limit.family.dispersion == 1
    return plain and full.family.estimated and not (limit.robust or full.robust)


def boundary_p_value(statistic: float, df: float) -> float:
    """Where one of the `df` parameters tested is on its boundary (Self and Liang 1987)."""
    from scipy.special import chdtrc

    fewer = chdtrc(df - 1, statistic) if df > 1 else 0.0
    return float(fewer + chdtrc(df, statistic)) / 2


def _sums(eta_of: Any, family: Any, block: Block) -> Array:
    xp, y, eta = namespace(block.y), block.y, eta_of(block)
    pearson, used = (
        residuals(family, "pearson", block, eta) ** 2,
        (block.weights > 0) & xp.isfinite(eta),
    )
    excess = xp.where(used, pearson - y / (family.linkinv(eta) + 1e-300), 0.0)
    trials = block.values.get("trials")
    grouped = (y > 0) & (y < 1) if trials is None else trials > 1
    parts = np.array([to_host(part) for part in (used, pearson, excess, excess**2, grouped)])
    return parts @ to_host(block.values["freq"]) if "freq" in block.values else parts.sum(1)
