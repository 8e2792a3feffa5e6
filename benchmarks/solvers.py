"""Is IWLS faster than gradient descent? The deviance against time, on narrow and on wide data."""

import argparse
import io
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path
from time import perf_counter
from typing import NamedTuple

import numpy as np

import pyglm
from benchmarks.workloads import Workload, simulate

METHODS = {"iwls": "IWLS", "lbfgs": "L-BFGS", "gd": "gradient descent", "sgd": "minibatch SGD"}
COLOURS = {"iwls": "#000000", "lbfgs": "#0072b2", "gd": "#d55e00", "sgd": "#009e73"}
SHAPES = {
    "narrow": partial(simulate, "binomial", 1_000_000, 2),
    "wide": partial(simulate, "binomial", 20_000, 1000),
    "wide and correlated": partial(simulate, "binomial", 20_000, 1000, correlated=True),
}
FLOOR = 1e-12  # of the excess deviance, below which it is rounding


class Run(NamedTuple):
    fit: pyglm.Fit
    times: np.ndarray  # of each iteration, from the call
    seconds: float  # until the standard errors are ready


class _Stopwatch(io.StringIO):
    """Notes when each line of a trace is printed."""

    def __init__(self) -> None:
        super().__init__()
        self.start, self.times = perf_counter(), []

    def write(self, text: str) -> int:
        self.times += [perf_counter() - self.start] * text.count("\n")
        return len(text)


def run(workload: Workload, method: str) -> Run:
    with redirect_stdout(_Stopwatch()) as watch:
        fit = workload.fit(method=method, control=pyglm.Control(trace=True))
    return Run(fit, np.array(watch.times), perf_counter() - watch.start)


def excess(result: Run, exact: pyglm.Fit) -> np.ndarray:
    return np.maximum(np.array(result.fit.history) / exact.deviance - 1, FLOOR)


def draw(panels: dict[str, dict[str, Run]], path: Path) -> None:
    from matplotlib.figure import Figure
    from matplotlib.ticker import LogLocator

    figure = Figure((12, 4.2), layout="constrained")
    panes = figure.subplots(1, len(panels), sharey=True)
    for axes, (title, runs) in zip(panes, panels.items(), strict=True):
        for method, result in runs.items():
            style = {"color": COLOURS[method], "marker": "o", "markersize": 3}
            heights = excess(result, runs["iwls"].fit)
            axes.loglog(result.times, heights, label=METHODS[method], **style)
        axes.set(title=title, xlabel="seconds")
        axes.xaxis.set(major_locator=LogLocator(subs=(1, 2, 5)), major_formatter="{x:g}")
        axes.xaxis.set_minor_formatter("")
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(alpha=0.25)
    panes[0].set_ylabel("deviance / least deviance - 1")
    figure.legend(
        *panes[0].get_legend_handles_labels(), loc="outside lower center", ncols=4, frameon=False
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1.0, help="of the rows")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--image", type=Path, default=Path("docs/img/solvers.png"))
    options, panels = parser.parse_args(), {}
    print("| Data | Method | Iterations | Seconds to 0.1% | Seconds in all | Agree |")
    print("|---|---|---:|---:|---:|---|")
    for name, shape in SHAPES.items():
        workload = shape(seed=options.seed, scale=options.scale)
        title = f"{name}, {len(workload.data):,} x {len(workload.numbers):,}"
        exact, panels[title] = workload.fit(), {}
        for method in METHODS:
            result = min((run(workload, method) for _ in range(2)), key=lambda r: r.seconds)
            panels[title][method], fit = result, result.fit
            rough = result.times[np.argmax(excess(result, exact) < 1e-3)]
            agree = fit.converged and (abs(fit.coef - exact.coef) < 1e-4 * exact.se).all()
            print(
                f"| {title} | {METHODS[method]} | {fit.iterations} | {rough:.3g} | "
                f"{result.seconds:.3g} | {'yes' if agree else 'NO'} |",
                flush=True,
            )
    draw(panels, options.image)


if __name__ == "__main__":
    main()
