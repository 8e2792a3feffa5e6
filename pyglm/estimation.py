"""From a design to a fit: which solver runs, and what the user is warned of."""

from dataclasses import replace
from importlib import import_module
from typing import Any

import numpy as np
import pandas as pd

from pyglm.arrays import Array
from pyglm.call import Call
from pyglm.control import Control
from pyglm.errors import (
    BoundaryWarning,
    ConvergenceWarning,
    GLMError,
    SeparationWarning,
    check_choice,
    listing,
    warn,
)
from pyglm.fit import Fit
from pyglm.results.results import AnyModel
from pyglm.solvers.firth import firth
from pyglm.solvers.gradient import gd, lbfgs, sgd
from pyglm.solvers.iwls import iwls
from pyglm.solvers.totals import Totals
from pyglm.sources.chunked import MemoryRows
from pyglm.sources.device import DeviceRows, on_device
from pyglm.sources.progress import Progress
from pyglm.training.training import Training

_SOLVERS: dict[str, Any] = {"iwls": iwls, "firth": firth, "gd": gd, "sgd": sgd, "lbfgs": lbfgs}
_LARGEST, _SMALLEST = 1e150, 1e-150  # values whose squares a float can hold


def estimate(call: Call, model: AnyModel, training: Training) -> Any:
    check_choice("method", call.method, _SOLVERS)
    check_scales(model, training)
    fit = _estimate(call, model, placed(training, call.control))
    fit._training = training  # so that a fit does not hold on to a device's memory
    return fit


def placed(training: Training, control: Control) -> Training:
    """The rows as `control` wants them: showing progress, and on its device if it names one."""
    design = training.design
    if isinstance(design.rows, MemoryRows):
        design.rows.progress = Progress(control.progress)
    if control.device is None or isinstance(design.rows, DeviceRows):
        return training
    return replace(training, design=design.with_rows(on_device(design.rows, control.device)))


def _estimate(call: Call, model: AnyModel, training: Training) -> Any:
    if call.family.name == "multinomial":
        return import_module("pyglm.softmax.estimation").estimate(call, model, training)
    totals = Totals.of(training.design.rows)
    if totals.nobs == 0:
        raise GLMError("No rows are left: every weight is zero.")
    start = None if call.start is None else _start(call.start, model.names)
    if call.penalty is not None:
        return import_module("pyglm.penalised.estimation").estimate(
            call, model, training, start, totals
        )
    solver = _SOLVERS[call.method]
    solution = solver(training.design, call.family, call.control, start, totals=totals)
    fit = Fit(call, model, solution, training)
    warn_of_trouble(fit)
    return fit


def check_scales(model: AnyModel, training: Training) -> None:
    reach = training.design.reach
    extreme = (reach > _LARGEST) | ((reach < _SMALLEST) & (reach > 0))
    if extreme.any():
        names = model.names[training.design.from_raw(extreme * 1.0) != 0]
        raise GLMError(
            f"The values of {listing(names)} are of size {reach[extreme][0]:.0e}, too extreme to "
            "square. Change their units."
        )


def _start(start: Any, names: Any) -> Array:
    if isinstance(start, dict | pd.Series) and set(start.keys()) == set(names):
        start = [start[name] for name in names]
    values = np.atleast_1d(np.asarray(start))
    if values.shape != (len(names),) or values.dtype.kind not in "fiu":
        raise GLMError(f"start= needs {len(names)} numbers, one for each of {listing(names, 10)}.")
    return np.where(np.isfinite(values), values, 0.0)  # as an earlier fit's aliased ones are not


def warn_of_trouble(fit: Fit) -> None:
    if fit.solution.directions:
        warn(
            f"Separation: {listing(fit.separation, 10)} can fit some rows perfectly, so the "
            "estimates are infinite. Use method='firth' or a penalty for finite ones, or merge "
            "or drop those terms.",
            SeparationWarning,
        )
    if not fit.converged:
        warn(
            f"The fit did not converge in {fit.iterations} iteration(s), so its figures are not "
            "those of the optimum. Raise Control(max_iter=), or simplify the model.",
            ConvergenceWarning,
        )
    elif fit.boundary:
        warn(
            "The optimum is on the boundary: some fitted means are at the edge of their range, "
            "and standard errors treat them as fixed there. The family's default link avoids this.",
            BoundaryWarning,
        )
