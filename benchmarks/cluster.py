"""Fits to a Dask frame on two worker processes, beside dask-glm's two quickest solvers.

Both start from data that is already on the workers: ours from the frame, dask-glm from its
finished model matrix. A solver counts only if it reaches our deviance to eight digits.
"""

import argparse
import logging
import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

import pyglm
from benchmarks.timing import best_time
from benchmarks.workloads import WORKLOADS, Workload

_PARTITION = 250_000  # rows
_SHARES = {"flights": 0.25, "insurance": 0.1}  # of their rows: dask-glm takes minutes on them all


def peer(workload: Workload, parts: int, fit: pyglm.Fit) -> tuple[float, str]:
    """The least time of dask-glm, and its solver."""
    import dask.array as da
    from dask_glm import algorithms, families
    from distributed import wait

    X, y = (
        pyglm.model_matrix(workload.formula, workload.data).to_numpy(),
        workload.data["y"].to_numpy(float),
    )
    rows = -(-len(y) // parts)
    held = da.from_array(X, (rows, -1)).persist(), da.from_array(y, rows).persist()
    wait(held)
    solvers: dict[str, Callable[..., Any]] = {
        "newton": partial(algorithms.newton, tol=1e-3),  # the loosest that reaches the deviance
        "lbfgs": partial(algorithms.lbfgs, tol=1e-5 * len(y)),
    }
    family = families.Logistic if workload.family == "binomial" else families.Poisson
    times = {}
    for name, solve in solvers.items():
        seconds, coef = best_time(partial(solve, *held, family=family))
        reached = fit.family.dev_resids(y, fit.family.linkinv(X @ np.asarray(coef))).sum()
        if abs(reached / fit.deviance - 1) < 1e-8:
            times[name] = seconds
    return min((seconds, name) for name, seconds in times.items())


def compare(name: str, workload: Workload) -> None:
    import dask.dataframe as dd
    from distributed import wait

    n, expected = len(workload.data), workload.fit()
    parts = 2 * max(n // (2 * _PARTITION), 1)
    remote = replace(workload, data=dd.from_pandas(workload.data, npartitions=parts).persist())
    wait(remote.data)
    seconds, fit = best_time(remote.fit, budget=3)
    np.testing.assert_allclose(fit.coef, expected.coef, rtol=1e-8, atol=1e-8)
    del fit, remote
    other, solver = peer(workload, parts, expected)
    print(
        f"| {name} | {n:,} | {expected.rank} | {seconds:.2f} | {other:.2f} ({solver}) "
        f"| {other / seconds:.1f}x |",
        flush=True,
    )


def main() -> None:
    from distributed import Client, LocalCluster

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1.0)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument(
        "workloads", nargs="*", default=["small", "narrow", "dense", "flights", "insurance"]
    )
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    print("| Workload | Rows | Coefficients | pyglm, s | dask-glm, s | Ratio |")
    print("|---|---|---|---|---|---|")
    local = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": logging.ERROR}
    local["scheduler_kwargs"] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=2, threads_per_worker=1, **local) as cluster, Client(cluster):
        for name in options.workloads:
            scale = options.scale * _SHARES.get(name, 1)
            workload = WORKLOADS[name](seed=options.seed, scale=scale)
            compare(name, replace(workload, offset=None))  # dask-glm takes none


if __name__ == "__main__":
    main()
