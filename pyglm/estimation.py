"""From a design to a fit: which solver runs."""

from typing import Any

import numpy as np
import pandas as pd

from pyglm.arrays import Array
from pyglm.call import Call
from pyglm.errors import GLMError, check_choice, listing
from pyglm.families import multinomial
from pyglm.fit import Fit
from pyglm.penalised import estimation as penalised
from pyglm.results.results import AnyModel
from pyglm.softmax import estimation as softmax
from pyglm.solvers.firth import firth
from pyglm.solvers.gradient import gd, lbfgs, sgd
from pyglm.solvers.iwls import iwls
from pyglm.solvers.totals import Totals
from pyglm.training.placement import check_scales, placed
from pyglm.training.training import Training
from pyglm.trouble import warn_of_trouble

_SOLVERS: dict[str, Any] = {"iwls": iwls, "firth": firth, "gd": gd, "sgd": sgd, "lbfgs": lbfgs}


def estimate(call: Call, model: AnyModel, training: Training) -> Any:
    check_choice("method", call.method, _SOLVERS)
    check_scales(model, training)
    fit = _estimate(call, model, placed(training, call.control))
    if call.freq_weights is not None and call.penalty is None and fit.df_residual < 0:
        raise GLMError(
            f"freq_weights= add up to {fit.nobs:g} observations, too few for {fit.rank} "
            "coefficients. They count repeats of a row: pass shares or precisions as weights=."
        )
    fit._training = training  # so that a fit does not hold on to a device's memory
    if training.transient:
        fit._saved_solution()
        fit.cache_row_statistics()
    return fit


def _estimate(call: Call, model: AnyModel, training: Training) -> Any:
    if isinstance(call.family, multinomial):
        return softmax.estimate(call, model, training)
    totals = Totals.to_fit(training.design.rows)
    start = None if call.start is None else _start(call.start, model.names)
    if call.penalty is not None:
        return penalised.estimate(call, model, training, start, totals)
    solver = _SOLVERS[call.method]
    solution = solver(training.design, call.family, call.control, start, totals=totals)
    fit = Fit(call, model, solution, training)
    warn_of_trouble(fit)
    return fit


def _start(start: Any, names: Any) -> Array:
    if isinstance(start, dict | pd.Series) and set(start.keys()) == set(names):
        start = [start[name] for name in names]
    values = np.atleast_1d(np.asarray(start))
    if values.shape != (len(names),) or values.dtype.kind not in "fiu":
        raise GLMError(f"start= needs {len(names)} numbers, one for each of {listing(names, 10)}.")
    return np.where(np.isfinite(values), values, 0.0)  # as an earlier fit's aliased ones are not
