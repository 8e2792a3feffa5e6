"""From a design to a multinomial fit."""

from typing import Any

import numpy as np
import pandas as pd

from pyglm.arrays import Array
from pyglm.call import Call
from pyglm.errors import GLMError, listing
from pyglm.penalised.penalty import check_penalty
from pyglm.results.results import AnyModel
from pyglm.softmax.fit import MultinomialFit
from pyglm.softmax.path import Problem
from pyglm.softmax.solver import multinom
from pyglm.solvers.totals import Totals
from pyglm.training.training import Training
from pyglm.trouble import warn_of_trouble


def estimate(call: Call, model: AnyModel, training: Training) -> MultinomialFit:
    if call.method == "firth":
        raise GLMError(
            "method='firth' is not available for multinomial(). For finite estimates under "
            "separation, use a penalty such as ridge(1e-3)."
        )
    totals, classes = Totals.to_fit(training.design.rows), len(model.classes)
    count = classes - (call.penalty is None)
    start = None if call.start is None else _start(call.start, model.names, count)
    if call.penalty is None:
        flat = None if start is None else start.T.ravel()
        solution = multinom(training.design, classes, call.control, flat, totals, call.method)
        fit = MultinomialFit(call, model, solution, training)
    else:
        penalty = check_penalty(call.penalty)
        if call.method != "iwls":
            raise GLMError(f"method={call.method!r} cannot fit {penalty!r}. Leave method= out.")
        solution = Problem(call, model, training.design, totals).solve_one(penalty.lam, start)
        fit = Problem.fit(call, model, solution, training)
    warn_of_trouble(fit, "Use a penalty such as ridge(1e-3), or merge those classes or levels.")
    return fit


def _start(start: Any, names: Any, count: int) -> Array:
    if isinstance(start, pd.DataFrame) and set(start.index) == set(names):
        start = start.loc[names]
    values = np.asarray(start)
    if values.shape != (len(names), count) or values.dtype.kind not in "fiu":
        raise GLMError(
            f"start= needs a table like coef: {count} column(s) of numbers, with a row for each "
            f"of {listing(names, 10)}."
        )
    return np.where(np.isfinite(values), values, 0.0)
