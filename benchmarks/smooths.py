"""Additive models beside mgcv's `gam` and `bam`, from a data frame to standard errors.

The peer is the quickest whose total edf is within 5% of pyglm's. `gam` runs only on the small
inputs, where its edf must agree to 1%. Set TASKS, as in TASKS=cubic, to run only some.
"""

import os
from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd

import pyglm
from benchmarks.timing import Row, best_time, first_time, report, run_r

_R = """
suppressMessages(library(mgcv))
timed <- function(run) with(best_time(run, 0.5), c(seconds, sum(value$edf)))
report(list({calls}))
"""
_PEERS = {
    "bam(discrete)": "bam({}, {}, d, discrete = TRUE, nthreads = {threads})",
    "bam": "bam({}, {}, d)",
    "gam": "gam({}, {}, d, method = 'REML')",
}
MODELS = {  # the terms, the family, and the rows of the large input
    "cubic": (" + ".join(f"s(x{j}, bs = 'cr', k = 15)" for j in range(4)), "poisson", 1_000_000),
    "thin plate": ("s(x0) + s(x1) + s(x2) + g", "binomial", 200_000),
    "tensor": ("te(x0, x1) + s(x2, bs = 'cr', by = g) + g", "gaussian", 200_000),
}


def simulated(n: int, family: str, seed: int) -> pd.DataFrame:
    """Gu and Wahba's (1991) four curves, the last of them flat, in correlated columns."""
    rng = np.random.default_rng(seed)
    x = 0.8 * rng.random((4, n)) + 0.2 * rng.random(n)
    bump = 0.2 * x[2] ** 11 * (10 * (1 - x[2])) ** 6 + 10 * (10 * x[2]) ** 3 * (1 - x[2]) ** 10
    eta = (2 * np.sin(np.pi * x[0]) + np.exp(2 * x[1]) + bump - 7) / 4
    draws = {"poisson": np.exp(eta + 1), "binomial": 1 / (1 + np.exp(-2 * eta)), "gaussian": eta}
    draw = {"poisson": rng.poisson, "binomial": partial(rng.binomial, 1), "gaussian": rng.normal}
    columns = {f"x{j}": values for j, values in enumerate(x)}
    g = pd.Categorical.from_codes(rng.integers(0, 4, n), list("abcd"))
    return pd.DataFrame(columns | {"g": g, "y": draw[family](draws[family])})


def fit_pyglm(formula: str, data: pd.DataFrame, family: str) -> pyglm.Fit:
    fit = pyglm.glm(formula, data, family)
    assert fit.converged and np.isfinite(fit.se).all()
    return fit


def tasks(scale: float, seed: int) -> Iterator[Row]:
    for name, (terms, family, rows) in MODELS.items():
        if name not in os.environ.get("TASKS", name).split(","):
            continue
        for n in (1000, int(rows * scale)):
            data, formula = simulated(n, family, seed), f"y ~ {terms}"
            seconds, fit = best_time(run := partial(fit_pyglm, formula, data, family))
            threads = 1 if n <= 1000 else os.cpu_count()
            calls = (
                f"`{peer}` = timed(function() {call.format(formula, family, threads=threads)})"
                for peer, call in list(_PEERS.items())[: 3 if n <= 1000 else 1]
            )
            peers, edf = run_r(_R.format(calls=", ".join(calls)), data), fit.edf.sum()
            assert abs(peers.get("gam", (0, edf))[1] / edf - 1) < 0.01, f"{name} differs from gam"
            agreeing = [peer for peer in peers if abs(peers[peer][1] / edf - 1) < 0.05]
            peer = min(agreeing or peers, key=lambda key: peers[key][0])
            yield (
                f"{name}, {n:,} rows",
                seconds,
                peer + ", edf differs" * (not agreeing),
                peers[peer][0],
                first_time(run),
            )


if __name__ == "__main__":
    report(tasks, __doc__)
