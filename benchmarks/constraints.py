"""The `insurance` workload under constraints beside glum, to standard errors.

glum is given the same problem, as bounds on columns of steps. Its deviance must agree with
pyglm's, and must not be lower.
"""

import warnings
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

import pyglm
from benchmarks.timing import Row, best_time, report
from benchmarks.workloads import WORKLOADS, Workload

# The terms that must rise. Their true effects are drawn at random, so about half the bounds bind.
TASKS = {
    "monotone insurance": ("x0", "x1", "f2", "f3"),
    "monotone numbers only": ("x0", "x1", "x2", "x3"),
}


def fit_pyglm(w: Workload, rising: tuple[str, ...]) -> pyglm.Fit:
    terms = [f"increasing({name})" if name in rising else name for name in w.numbers + w.factors]
    fit = replace(w, terms=" + ".join(terms)).fit()
    assert np.isfinite(fit.se.drop(fit.at_bounds)).all()
    return fit


def fit_glum(w: Workload, rising: tuple[str, ...]) -> Callable[[], np.ndarray]:
    """A function that gives the fitted means."""
    from glum import GeneralizedLinearRegressor

    columns, lower = {}, []
    for name in w.numbers + w.factors:
        values = w.data[name]
        width = len(values.cat.categories) - 1 if name in w.factors else 1
        lower += [0.0 if name in rising else -np.inf] * width
        if name in rising and name in w.factors:
            codes = values.cat.codes.to_numpy()
            columns |= {f"{name}_{j}": 1.0 * (codes > j) for j in range(width)}
        else:
            columns[name] = values
    X, y, offset = pd.DataFrame(columns), w.data["y"], w.data[w.offset]
    model = GeneralizedLinearRegressor(
        family=w.family, alpha=0, drop_first=True, lower_bounds=np.array(lower)
    )
    with warnings.catch_warnings(action="ignore"):
        model.fit(X, y, offset=offset)
        model.std_errors(X, y, offset=offset, robust=False, expected_information=True)
    return partial(model.predict, X, offset=offset)


def tasks(scale: float, seed: int) -> Iterator[Row]:
    for name, rising in TASKS.items():
        for share in (0.02, scale):
            w = WORKLOADS["insurance"](seed=seed, scale=share)
            seconds, fit = best_time(partial(fit_pyglm, w, rising))
            theirs, means = best_time(partial(fit_glum, w, rising), 0.5)
            deviance = fit.family.dev_resids(w.data["y"].to_numpy(float), means()).sum()
            assert -1e-10 < deviance / fit.deviance - 1 < 1e-5, f"{name} differs from glum"
            yield f"{name}, {len(w.data):,} rows", seconds, "glum", theirs


if __name__ == "__main__":
    report(tasks, __doc__)
