"""What the first call costs, and how a fit scales with rows and threads."""

import argparse
import os
import subprocess
import sys
import tempfile
import tracemalloc
from functools import partial
from time import perf_counter

import pyglm
from benchmarks.timing import best_time
from benchmarks.workloads import WORKLOADS, Workload
from pyglm.estimation.likelihood import Likelihood

_ROWS = (
    "import numpy as np, pandas as pd; x = np.linspace(-2, 2, 400);"
    "d = pd.DataFrame({'x': x, 'y': 1 * (np.sin(99 * x) < x)});"
)
_FIRST = {
    "pyglm": "from pyglm import *; print(glm('y ~ x', d, binomial()).summary())",
    "statsmodels": "import statsmodels.api as sm;"
    "print(sm.formula.glm('y ~ x', d, family=sm.families.Binomial()).fit().summary())",
}
_LARGE = (
    "from benchmarks.workloads import *; from time import perf_counter as now;"
    "w = WORKLOADS['insurance'](); start = now(); w.fit().se; print(now() - start)"
)


def _python(code: str, cache: str) -> tuple[float, str]:
    """Run code in a new process that has only this folder's compiled loops and bytecode."""
    environment = {**os.environ, "NUMBA_CACHE_DIR": cache, "PYTHONPYCACHEPREFIX": cache}
    environment.pop("PYTHONDONTWRITEBYTECODE", None)
    start = perf_counter()
    done = subprocess.run(
        [sys.executable, "-c", code], env=environment, capture_output=True, check=True
    )
    return perf_counter() - start, done.stdout.decode()


def first_calls() -> None:
    with tempfile.TemporaryDirectory() as cache:
        small = {
            k: min(_python(_ROWS + code, cache)[0] for _ in range(6)) for k, code in _FIRST.items()
        }
        _python("import numba.cpython.numbers, numba.np.arrayobj, numba.typed, pyglm", cache)
        cold, warm = (float(_python(_LARGE, cache)[1]) for _ in range(2))
    print("| In a new process | Seconds |\n|---|---|")
    for name, seconds in small.items():
        print(f"| {name}: start, import, small fit and summary | {seconds:.2f} |")
    print(f"| `insurance`, first after installing | {cold:.2f} |")
    print(f"| `insurance`, first in any later process | {warm:.2f} |\n")


def _fit(workload: Workload, threads: int | None = None) -> object:
    return workload.fit(control=pyglm.Control(threads=threads)).se


def _measure(workload: Workload) -> tuple[float, float]:
    """Seconds, and the megabytes that the fit's arrays add at their peak."""
    seconds = best_time(partial(_fit, workload))[0]
    tracemalloc.start()
    _fit(workload)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return seconds, peak / 2**20


def _floor(workload: Workload) -> float:
    """Seconds for what no fit avoids: one read, one link evaluation and one X'WX."""
    fit = workload.fit()
    design, solution = fit.training.design, fit.solution
    likelihood = Likelihood.of(design.working(), fit.family, solution.totals)
    return best_time(
        partial(likelihood.at, likelihood.working.to_working(solution.coef), "expected")
    )[0]


def growth(seed: int) -> None:
    print("| Workload | Fit | Floor | Gain from 2 threads | Peak | Time at 10x | Peak at 10x |")
    print("|---" * 7 + "|")
    for name in list(WORKLOADS)[2:]:
        workload = WORKLOADS[name](seed=seed)
        one, two = (best_time(partial(_fit, workload, threads))[0] for threads in (1, 2))
        usual, large = _measure(workload), _measure(WORKLOADS[name](seed=seed, scale=10))
        time, peak = large[0] / usual[0], large[1] / usual[1]
        print(f"| `{name}` | {usual[0]:.3g} s | {_floor(workload):.2g} s", end=" ")
        print(f"| {one / two:.1f}x | {usual[1]:.0f} MB | {time:.1f}x | {peak:.1f}x |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    first_calls()
    growth(parser.parse_args().seed)
