"""Absorbed factors beside fixest, from a data frame to clustered standard errors.

The estimates must agree. Set TASKS, as in TASKS=two_way,gravity, to run only some.
"""

import os
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

import pyglm
from benchmarks.timing import Row, best_time, first_time, report, run_r

_R = """
suppressMessages(library(fixest)); setFixest_nthreads({threads}); setFixest_notes(FALSE)
with(best_time(function() {{ fit <- {call}; coeftable(fit)[, 1:2, drop = FALSE] }}, 0.5),
     report(list(seconds, unname(as.matrix(value)))))
"""
_FUNCTIONS = {
    "gaussian": "feols(",
    "quasipoisson": "fepois(",
    "binomial": "feglm(family = binomial, ",
}


def _skewed(rng: np.random.Generator, levels: int, n: int) -> np.ndarray:
    shares = rng.lognormal(size=levels)
    return rng.choice(levels, n, p=shares / shares.sum())


def _panel(
    rng: np.random.Generator, numbers: int = 3, **factors: np.ndarray
) -> tuple[pd.DataFrame, np.ndarray]:
    """Numbers that are correlated with each other and with the effects, and a linear predictor."""
    effects = sum(rng.normal(0, 0.5, codes.max() + 1)[codes] for codes in factors.values())
    x = rng.normal(size=(numbers, len(effects))) + 0.7 * rng.normal(size=len(effects)) + effects
    columns = {f"x{j}": values for j, values in enumerate(x)}
    return pd.DataFrame(columns | factors), effects + rng.normal(0, 0.3 / numbers, numbers) @ x


def crossed(
    rng: np.random.Generator, scale: float, n: int, levels: tuple[int, ...], numbers: int = 3
) -> pd.DataFrame:
    n = int(n * scale)
    codes = {f"f{j}": _skewed(rng, max(int(k * scale), 2), n) for j, k in enumerate(levels)}
    data, eta = _panel(rng, numbers, **codes)
    success = rng.logistic(size=n) < eta
    return data.assign(y=eta + rng.normal(size=n), success=success * 1)


def worker_firm(rng: np.random.Generator, scale: float, far: float = 0.0) -> pd.DataFrame:
    """Each year 3% of workers move: to one of 20 neighbouring firms, but a share `far` to any."""
    workers, firms = int(100_000 * scale), int(5000 * scale)
    steps = rng.choice([-1, 1], (workers, 10)) * rng.integers(1, 11, (workers, 10))
    steps = np.where(rng.random(steps.shape) < far, rng.integers(firms, size=steps.shape), steps)
    moves = (steps * (rng.random(steps.shape) < 0.03)).cumsum(1)
    firm = (rng.integers(firms, size=(workers, 1)) + moves).ravel() % firms
    worker, year = np.indices(moves.shape).reshape(2, -1)
    data, eta = _panel(rng, worker=worker, firm=firm)
    return data.assign(year=year, y=eta + rng.normal(size=len(eta)))


def gravity(rng: np.random.Generator, scale: float) -> pd.DataFrame:
    """Trade between countries of very different sizes, which is often zero."""
    k = int(170 * scale**0.5)
    i, j, t = np.indices((k, k, 30)).reshape(3, -1)
    size = rng.normal(0, 1.2, (2, k, 1)) + rng.normal(0, 0.1, (2, k, 30)).cumsum(2)
    pair = rng.normal(size=(k, k))
    agreement = t >= (rng.integers(120, size=(k, k)) - 10 * pair)[i, j]
    tariff = rng.normal(size=len(t)) - 0.5 * agreement
    mean = np.exp(2 + size[0, i, t] + size[1, j, t] + pair[i, j] + 0.3 * agreement - 0.1 * tariff)
    columns = {"exporter": i, "importer": j, "year": t, "pair": i * k + j, "x0": agreement * 1.0}
    return pd.DataFrame(
        columns | {"x1": tariff, "y": rng.poisson(mean * rng.gamma(3, 1 / 3, len(t)))}
    )


class Task(NamedTuple):
    data: Callable[[np.random.Generator, float], pd.DataFrame]
    formula: str
    cluster: str
    family: str = "gaussian"


_TEN = " + ".join(f"x{j}" for j in range(10))
TASKS = {
    "two_way": Task(
        partial(crossed, n=10**6, levels=(20_000, 2000)), "y ~ x0 + x1 + x2 | f0 + f1", "f0"
    ),
    "gravity": Task(
        gravity, "y ~ x0 + x1 | pair + exporter^year + importer^year", "pair", "quasipoisson"
    ),
    "worker_firm": Task(worker_firm, "y ~ x0 + x1 + x2 | worker + firm", "worker"),
    "distant_moves": Task(
        partial(worker_firm, far=0.5), "y ~ x0 + x1 + x2 | worker + firm + year", "firm"
    ),
    "three_way": Task(
        partial(crossed, n=500_000, levels=(30_000, 5000, 300), numbers=10),
        f"y ~ {_TEN} | f0 + f1 + f2",
        "f1",
    ),
    "logistic": Task(
        partial(crossed, n=500_000, levels=(20_000, 500)),
        "success ~ x0 + x1 + x2 | f0 + f1",
        "f0",
        "binomial",
    ),
    "slopes": Task(
        partial(crossed, n=500_000, levels=(5000, 1000)), "y ~ x0 + x1 | f0[x2] + f1", "f1"
    ),
    "one_way": Task(partial(crossed, n=10**6, levels=(50_000,)), "y ~ x0 + x1 + x2 | f0", "f0"),
    "small": Task(partial(crossed, n=1000, levels=(50, 10)), "y ~ x0 + x1 + x2 | f0 + f1", "f0"),
}


def fit_pyglm(task: Task, data: pd.DataFrame) -> np.ndarray:
    fit = pyglm.glm(task.formula, data, task.family, cluster=task.cluster)
    assert fit.converged
    return np.column_stack([fit.coef, fit.se])


def tasks(scale: float, seed: int) -> Iterator[Row]:
    for name, task in TASKS.items():
        if name not in os.environ.get("TASKS", name).split(","):
            continue
        data = task.data(np.random.default_rng(seed), scale)
        seconds, ours = best_time(run := partial(fit_pyglm, task, data))
        call = f"{_FUNCTIONS[task.family]}{task.formula}, d, cluster = ~{task.cluster})"
        theirs, table = run_r(_R.format(threads=os.cpu_count(), call=call), data)
        assert (abs(ours - table) < 1e-2 * ours[:, 1:]).all(), f"{name} differs from fixest"
        yield f"{name}, {len(data):,} rows", seconds, "fixest", theirs, first_time(run)


if __name__ == "__main__":
    report(tasks, __doc__)
