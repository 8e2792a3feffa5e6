"""Tables, tests, simulation, plots and saving beside R, on a fit that is already made.

python -m benchmarks.reading [--scale 0.1] [--seed 0] [--tasks vif tidy]
"""

import argparse
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from matplotlib import pyplot

import pyglm
from benchmarks.timing import best_time, run_r
from benchmarks.workloads import simulate

_R = """
fit <- glm({formula}, {family}, d, control = glm.control(epsilon = 1e-14))
file <- tempfile()
lean <- fit  # without its rows, as ours is saved
lean[c("data", "model", "y", "residuals", "fitted.values", "effects", "weights", "offset")] <- NULL
lean[c("prior.weights", "linear.predictors")] <- lean$qr$qr <- NULL
saveRDS(lean, file)
drawn <- function(panels, inches, code) {{
  png(tempfile(), inches[1], inches[2], "in", res = 100)
  par(mfrow = panels)
  code
  dev.off()
}}
time <- function(run, figures) with(best_time(run, 0.3), list(seconds, unname(figures(value))))
report(list({tasks}))
"""


class Task(NamedTuple):
    """A call on either side, and the figures of its `value` that must agree."""

    ours: Callable[[pyglm.Fit, Path], Any]
    theirs: str
    our_figures: Callable[[Any], Any] = lambda value: 0
    their_figures: str = "0"
    family: str = "poisson"
    random: bool = False  # if so, they agree only within sampling error


def _drawn(figure: Any, file: Path) -> None:
    figure.savefig(file.with_suffix(".png"), dpi=100)
    pyplot.close(figure)


def _simulation(family: str) -> Task:
    return Task(
        lambda fit, _: fit.simulate(10, seed=1),
        "simulate(fit, 10)",
        lambda value: value.to_numpy().mean(),
        "mean(as.matrix(value))",
        family,
        random=True,
    )


def _quantile_residuals(family: str) -> Task:
    return Task(
        lambda fit, _: fit.residuals("quantile", seed=1),
        "statmod::qresiduals(fit)",
        np.std,
        "sd(value)",
        family,
        random=True,
    )


_FAMILIES = {"poisson": "poisson", "binomial": "binomial", "gamma": "Gamma('log')"}
TASKS = {
    "vif": Task(lambda fit, _: fit.vif(), "car::vif(fit)", lambda v: v.gvif, "value[, 1]"),
    "wald_test": Task(
        lambda fit, _: fit.wald_test("x0 = x1, x2 = 0"),
        "car::linearHypothesis(fit, c('x0 = x1', 'x2 = 0'))",
        lambda value: value.statistic,
        "value$Chisq[2]",
    ),
    "tidy": Task(lambda fit, _: fit.tidy(), "broom::tidy(fit)", lambda v: v.se, "value$std.error"),
    "glance": Task(lambda fit, _: fit.glance(), "broom::glance(fit)", lambda v: v.bic, "value$BIC"),
    "relativities": Task(
        lambda fit, _: fit.relativities(),
        "lapply(dummy.coef(fit), exp)",
        lambda value: value.relativity,
        "unlist(value)",
    ),
    **{f"simulate, {family}": _simulation(family) for family in _FAMILIES},
    **{f"quantile residuals, {family}": _quantile_residuals(family) for family in _FAMILIES},
    "plot": Task(
        lambda fit, file: _drawn(fit.plot(), file), "drawn(c(2, 2), c(9.2, 7.2), plot(fit))"
    ),
    "plot_terms": Task(
        lambda fit, file: _drawn(fit.plot_terms(), file),
        "drawn(c(2, 3), c(12, 6.2), termplot(fit, se = TRUE, rug = TRUE))",
    ),
    "save": Task(lambda fit, file: fit.save(file), "saveRDS(lean, file)"),
    "load": Task(
        lambda _, file: pyglm.load(file), "readRDS(file)", lambda v: v.coef, "value$coefficients"
    ),
}


def compare(family: str, rows: int, seed: int, tasks: dict[str, Task], file: Path) -> None:
    workload = simulate(family, rows, 4, (5, 12), seed=seed, base=0.5)
    fit, offset = workload.fit(), f" + offset({workload.offset})" * bool(workload.offset)
    fit.save(file)
    timed = (
        f"time(function() {t.theirs}, function(value) {t.their_figures})" for t in tasks.values()
    )
    code = _R.format(
        formula=workload.formula + offset, family=_FAMILIES[family], tasks=", ".join(timed)
    )
    for (name, task), (theirs, expected) in zip(
        tasks.items(), run_r(code, workload.data), strict=True
    ):
        ours, value = best_time(partial(task.ours, fit, file), 0.3)
        tolerance = 4 / rows**0.5 if task.random else 1e-5
        np.testing.assert_allclose(task.our_figures(value), expected, tolerance, err_msg=name)
        times = f"{1e3 * ours:,.2f} | {1e3 * theirs:,.2f} | {theirs / ours:.1f}x"
        print(f"| {name} | {rows:,} | {times} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1.0, help="of the large input's rows")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--tasks", nargs="+", default=[""], help="how their names begin")
    options = parser.parse_args()
    pyplot.switch_backend("Agg")
    wanted = {name: task for name, task in TASKS.items() if name.startswith(tuple(options.tasks))}
    print("| Task | Rows | pyglm (ms) | R (ms) | Ratio |\n|---|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        for rows in (500, max(int(200_000 * options.scale), 500)):
            for family in _FAMILIES:
                if tasks := {name: t for name, t in wanted.items() if t.family == family}:
                    compare(family, rows, options.seed, tasks, Path(folder, "model.json"))


if __name__ == "__main__":
    main()
