"""R's `confint`."""

from math import inf
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from pyglm.arguments import one_or_more
from pyglm.arrays import Array
from pyglm.comparison.absorbed import absorbed_intervals
from pyglm.comparison.mixed import profile_intervals
from pyglm.comparison.profile import (
    Profile,
    conditional_intervals,
    penalised_intervals,
    vector_intervals,
)
from pyglm.comparison.significance import warn_if_robust
from pyglm.errors import GLMError, check_choice, check_level, suggestion
from pyglm.inference.covariance import using
from pyglm.model_frame.coefficients import CoefficientLayout
from pyglm.refusals import check_offered
from pyglm.results.mixed import parameter_names
from pyglm.results.p_values import critical_value
from pyglm.results.results import Results


def confint(
    fit: Results, level: float = 0.95, method: str | None = None, parm: Any = None
) -> pd.DataFrame:
    check_offered(fit.call, "confint")
    check_level(level)
    if method == "profile":
        check_offered(fit.call, "profile")
        warn_if_robust(fit, "method='profile'")
    wald_only = fit.call.method == "firth" and not fit.has_penalised_likelihood
    method = (
        (
            "wald"
            if wald_only or fit.robust or fit.call.smooth or fit.call.constrained
            else fit.family.default_interval
        )
        if method is None
        else method
    )
    check_choice("method", method, ("profile", "wald"))
    if method == "profile" and (wald_only or not fit.converged):
        reason = "is Firth's, without a penalised likelihood" if wald_only else "did not converge"
        raise GLMError(
            f"A profile starts from the maximum of the likelihood, and this fit {reason}. "
            "Use method='wald'."
        )
    if fit.layout.several:
        fit.inverse_information("confint()")
    z = critical_value(level, fit.df_of() if method == "wald" else inf)
    if method == "profile" and fit.call.mixed:
        wanted, names = None if parm is None else one_or_more(parm), parameter_names(fit)
        columns = _columns(fit.layout, wanted and [x for x in wanted if x not in names])
        return profile_intervals(fit, z, columns, [x for x in wanted or names if x in names])
    columns = _columns(fit.layout, parm)
    margins = (z * (fit if method == "wald" else using(fit, "model")).standard_errors)[columns]
    ends = fit.solution.coef[columns, None] + margins[:, None] * [-1, 1]
    # A quadratic deviance is its own profile.
    if method == "profile" and not fit.family.linear and fit.dispersion > 0:
        estimated = columns[~fit.solution.aliased[columns]]
        if fit.layout.several:
            ends[np.isin(columns, estimated)] = vector_intervals(fit, z, estimated)
        elif fit.call.strata:
            ends[np.isin(columns, estimated)] = conditional_intervals(fit, z, estimated)
        elif fit.call.absorbs:
            ends[np.isin(columns, estimated)] = absorbed_intervals(fit, z, estimated)
        elif fit.has_penalised_likelihood:
            ends[np.isin(columns, estimated)] = penalised_intervals(fit, z, estimated)
        else:
            ends[np.isin(columns, estimated)] = Profile(fit, z).intervals(estimated)
    return pd.DataFrame(ends, fit.layout.names[columns], ["lower", "upper"])


def _columns(layout: CoefficientLayout, parm: Any) -> Array:
    """The positions of coefficients that are given by name, by term or by position."""
    model, names, columns = layout.model, layout.names, list[int]()
    if parm is None:
        return np.arange(len(names))[layout.reported]
    for item in one_or_more(parm):
        if (
            isinstance(item, Integral)
            and not isinstance(item, bool)
            and 0 <= int(item) < len(names)
        ):
            columns.append(int(item))
        elif isinstance(item, str) and item in names:
            columns += list(np.flatnonzero(names == item))
        elif item in model.term_labels:
            columns += list(np.flatnonzero(layout.assign == 1 + model.term_labels.index(item)))
        else:
            raise GLMError(f"There is no coefficient {item!r}. {suggestion(item, names)}")
    return np.array(columns, np.intp)
