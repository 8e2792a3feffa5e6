"""Deviance tables, stepwise selection and profile intervals, beside R."""

import argparse
from collections.abc import Callable

import numpy as np

import pyglm
from benchmarks.timing import best_time, run_r
from benchmarks.workloads import simulate

# Each task in Python and in R, giving figures to compare, and how closely they must agree.
TASKS: dict[str, tuple[Callable[[pyglm.Fit], object], str, float]] = {
    "anova": (lambda fit: fit.anova()["resid_deviance"], "anova(fit)$`Resid. Dev`", 1e-7),
    "anova, type II": (lambda fit: fit.anova(2)["statistic"], "car::Anova(fit)$`LR Chisq`", 1e-4),
    "drop1": (lambda fit: fit.drop1()["aic"], "drop1(fit, test = 'LRT')$AIC", 1e-7),
    "add1": (
        lambda fit: fit.add1("~ . + x0:x1 + x0:f0 + x1:f1")["aic"],
        "add1(fit, ~ . + x0:x1 + x0:f0 + x1:f1, test = 'LRT')$AIC",
        1e-7,
    ),
    "step": (lambda fit: pyglm.step(fit).aic, "AIC(step(fit, trace = 0))", 1e-7),
    "confint": (lambda fit: fit.confint(), "c(t(suppressMessages(confint(fit))))", 2e-3),
}


def compare(rows: int, seed: int, tasks: list[str]) -> None:
    workload = simulate("binomial", rows, 4, (3, 5), seed=seed)
    noise = np.random.default_rng(seed + 1).standard_normal((2, rows))
    data, formula = workload.data.assign(u=noise[0], v=noise[1]), workload.formula + " + u + v"
    fit = pyglm.glm(formula, data, pyglm.binomial())
    timed = ", ".join(f"best_time(function() {TASKS[task][1]}, 0.5)" for task in tasks)
    in_r = run_r(f"fit <- glm({formula}, binomial, d)\nreport(list({timed}))", data)
    for task, theirs in zip(tasks, in_r, strict=True):
        run, _, tolerance = TASKS[task]
        seconds, value = best_time(lambda: run(fit), 0.5)  # noqa: B023
        agree = np.allclose(np.ravel(value), theirs["value"], rtol=tolerance, atol=tolerance)
        print(
            f"| {task} | {rows:,} | {seconds:.3g} | {theirs['seconds']:.3g} | "
            f"{theirs['seconds'] / seconds:.1f}x | {'yes' if agree else 'NO'} |",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1.0, help="of the large input's rows")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=list(TASKS))
    options = parser.parse_args()
    print("Logistic regression on 6 numbers and factors of 3 and 5 levels; seconds.\n")
    print("| Task | Rows | pyglm | R | Ratio | Agree |\n|---|---:|---:|---:|---:|---|")
    for rows in (500, int(200_000 * options.scale)):
        compare(rows, options.seed, options.tasks)


if __name__ == "__main__":
    main()
