"""A fit as it is once saved and loaded, without the detour through a file."""

from copy import copy
from dataclasses import replace
from math import nan
from typing import Any

import numpy as np

from pyglm.errors import GLMError

BY_ROW = ("weights", "freq_weights", "offset", "subset")  # the arguments that may hold rows


def without_rows(fit: Any) -> Any:
    """A copy that predicts and prints its summary, and holds none of the rows."""
    bare = copy(fit)
    try:
        bare.null_deviance, bare.loglik = fit.null_deviance, fit.loglik
        bare.column_means = fit.column_means
    except GLMError:  # the rows were edited after the fit, which spoils only these figures
        bare.null_deviance = bare.loglik = nan
        bare.column_means = np.full(len(fit.model.names), nan)
    given = [name for name in BY_ROW if not isinstance(getattr(fit.call, name), str | None)]
    bare.call, bare._training = replace(fit.call, **dict.fromkeys(given, ...)), None
    return bare
