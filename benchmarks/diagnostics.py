"""Robust covariances and influence beside R, on a fit that is already made.

With `--large`, also pyglm alone at a million rows, where R cannot follow.
"""

import argparse
from functools import partial

import numpy as np

from benchmarks.timing import best_time, has_r, run_r
from benchmarks.workloads import WORKLOADS, Workload, simulate
from pyglm import Fit

# Each task in R and in pyglm, with the figures by which their answers are compared.
_R = """
fit <- glm({formula}, {family}, d, control = glm.control(epsilon = 1e-14))
fit <- update(fit, start = coef(fit))
measures <- function() {{
  i <- influence(fit, do.coef = FALSE)
  cbind(i$hat, cooks.distance(fit, i), rstandard(fit, i), rstudent(fit, i), dffits(fit, i))
}}
time <- function(run, figures) with(best_time(run, 0.5), list(seconds, unname(figures(value))))
report(list(
  "HC3" = time(function() sandwich::vcovHC(fit, "HC3"), diag),
  "one-way clusters" = time(function() sandwich::vcovCL(fit, d$id), diag),
  "two-way clusters" = time(function() sandwich::vcovCL(fit, d[c("id", "period")]), diag),
  "influence" = time(measures, function(m) colMeans(abs(m))),
  "dfbetas" = time(function() dfbetas(fit), function(m) colMeans(abs(m)))
))
"""


def _sizes(table: object) -> np.ndarray:
    return abs(np.asarray(table)).mean(0)


_TASKS = {
    "HC3": (lambda fit: fit.vcov("HC3"), np.diag),
    "one-way clusters": (lambda fit: fit.vcov(cluster="id"), np.diag),
    "two-way clusters": (lambda fit: fit.vcov(cluster=["id", "period"]), np.diag),
    "influence": (Fit.influence, _sizes),
    "dfbetas": (Fit.dfbetas, _sizes),
}


def _with_clusters(workload: Workload, seed: int) -> Workload:
    rng, n = np.random.default_rng(seed), len(workload.data)
    workload.data["id"] = rng.integers(max(n // 10, 2), size=n)
    workload.data["period"] = rng.integers(50, size=n)
    return workload


def beside_r(scale: float, seed: int) -> None:
    print("| Model | Rows | Task | pyglm (ms) | R (ms) | Ratio | Largest difference |")
    print("|---|---|---|---|---|---|---|")
    for family, numbers, levels in (("binomial", 8, (6,)), ("poisson", 4, (5, 12))):
        for rows in (500, max(int(200_000 * scale), 500)):
            workload = simulate(family, rows, numbers, levels, seed=seed, base=0.5)
            fit, offset = _with_clusters(workload, seed).fit(), workload.offset
            formula = workload.formula + (f" + offset({offset})" if offset else "")
            r = run_r(_R.format(formula=formula, family=family), workload.data)
            for name, (task, figures) in _TASKS.items():
                seconds, value = best_time(partial(task, fit), 0.3)
                r_seconds, expected = r[name]
                difference = abs(figures(value) / expected - 1).max()
                assert difference < 1e-5, f"{name} differs from R's by {difference:.1e}"
                print(
                    f"| {family}, {fit.rank} columns | {rows:,} | {name} | {1e3 * seconds:.2f} | "
                    f"{1e3 * r_seconds:.2f} | {r_seconds / seconds:.1f}x | {difference:.0e} |"
                )


def alone(scale: float, seed: int) -> None:
    tasks = {name: task for name, (task, _) in _TASKS.items() if name != "dfbetas"}
    tasks |= {"vif": Fit.vif, "quantile residuals": lambda fit: fit.residuals("quantile", seed=0)}
    print(f"\n| Seconds | fit | Firth's fit | {' | '.join(tasks)} |\n|{'---|' * (len(tasks) + 3)}")
    for name in ("dense", "insurance", "many_levels"):
        workload = _with_clusters(WORKLOADS[name](seed=seed, scale=scale), seed)
        seconds, fit = best_time(workload.fit, 1e-9)
        runs = [partial(workload.fit, method="firth"), *(partial(t, fit) for t in tasks.values())]
        times = [seconds, *(best_time(run, 1e-9)[0] for run in runs)]
        print(f"| {name} | {' | '.join(f'{t:.2f}' for t in times)} |")
    fit = simulate("tweedie", 1_000_000, 4, (5, 12), seed=seed, scale=scale).fit()
    loglik = best_time(lambda: Fit.loglik.func(fit), 1e-9)[0]
    profile = best_time(fit.profile_power, 1e-9)[0]
    print(f"\nTweedie, {fit.nobs:,} rows: loglik {loglik:.2f} s, profile_power {profile:.2f} s.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1.0, help="share of the rows to use")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--large", action="store_true", help="also time a million rows")
    arguments = parser.parse_args()
    if has_r():
        beside_r(arguments.scale, arguments.seed)
    if arguments.large or not has_r():
        alone(arguments.scale, arguments.seed)
