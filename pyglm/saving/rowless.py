"""A fit as it is once saved and loaded, without the detour through a file."""

from dataclasses import replace
from math import nan
from typing import Any, TypeVar

import numpy as np

from pyglm.errors import GLMError, warn
from pyglm.results.results import Results
from pyglm.survey import Survey

BY_ROW = (
    "weights",
    "freq_weights",
    "offset",
    "subset",
    "cluster",
    "time",
)  # the arguments that may hold rows


F = TypeVar("F", bound=Results)


def without_rows(fit: F) -> F:
    """A copy that predicts and prints its summary, and holds none of the rows."""
    bare = fit.with_training(None)
    try:
        vars(bare).update(fit.cache_row_statistics())
        bare.solution = fit.portable_solution
    except GLMError as error:  # the model itself is sound, and must not be lost for these
        warn(f"The model is kept without its null deviance, AIC and column means. {error}")
        vars(bare).update(
            null_deviance=nan, loglik=nan, saturated_loglik=nan, likelihood_roots=None
        )
        bare.covariance_changes = None
        bare.column_means = np.full(len(fit.model.names), nan)
    given = [name for name in BY_ROW if not isinstance(getattr(fit.call, name), str | None)]
    placeholders: dict[str, Any] = dict.fromkeys(given, ...)
    design = fit.call.design and Survey(text=repr(fit.call.design))
    bare.call = replace(fit.call, design=design, **placeholders)
    return bare
