"""Timing in Python and in R."""

import argparse
import json
import multiprocessing
import pickle
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Iterable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from time import perf_counter
from typing import Any, TypeVar

import cloudpickle
import pandas as pd

T = TypeVar("T")
# The task, our seconds, the peer, its seconds, and perhaps those of our first call in a process.
Row = tuple[str, float, str, float] | tuple[str, float, str, float, float]

_R_PREAMBLE = """
d <- data.table::fread(commandArgs(TRUE)[1], stringsAsFactors = TRUE, data.table = FALSE)
best_time <- function(run, budget = 1) {
  times <- c()
  while (sum(times) < budget && length(times) < 2000 || length(times) == 1 && times[1] < 5) {
    start <- Sys.time()
    value <- run()
    times <- c(times, as.numeric(Sys.time() - start, units = "secs"))
  }
  list(seconds = min(times), value = value, first = times[1])
}
report <- function(x) cat("\\n", jsonlite::toJSON(x, auto_unbox = TRUE, digits = NA), "\\n")
"""


def best_time(run: Callable[[], T], budget: float = 1.0) -> tuple[float, T]:
    """The least seconds over repeats that fill the budget, and the result.

    Anything quicker than five seconds runs at least twice, so that one run is warm.
    """
    times: list[float] = []
    while (sum(times) < budget and len(times) < 2000) or (len(times) == 1 and times[0] < 5):
        start = perf_counter()
        value = run()
        times.append(perf_counter() - start)
    return min(times), value


def in_new_process(function: Callable[..., T], *arguments: Any) -> T:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def first_time(run: Callable[[], object]) -> float:
    """The seconds of the first call in a new process, once the packages have been imported.

    It is the least in two processes, since the first after installing has to compile.
    """
    return min(in_new_process(_time_once, cloudpickle.dumps(run)) for _ in range(2))


def _time_once(pickled: bytes) -> float:
    from pyglm import glm  # noqa: F401

    run, start = pickle.loads(pickled), perf_counter()
    run()
    return perf_counter() - start


def report(tasks: Callable[[float, int], Iterable[Row]], description: str | None) -> None:
    """Print a table of the tasks, run at the scale and seed that the command line gives."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--scale", type=float, default=1.0, help="of the large inputs' rows")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    for i, (task, ours, peer, theirs, *first) in enumerate(tasks(arguments.scale, arguments.seed)):
        if i == 0:
            print(
                "| Task | pyglm (s) | Peer | Peer (s) | Ratio |"
                + " First fit (s) | Ratio |" * len(first)
            )
            print("|---|--:|---|--:|--:|" + "--:|--:|" * len(first))
        more = "".join(f" {seconds:.3g} | {theirs / seconds:.1f} |" for seconds in first)
        print(
            f"| {task} | {ours:.3g} | {peer} | {theirs:.3g} | {theirs / ours:.1f} |{more}",
            flush=True,
        )


def has_r() -> bool:
    return shutil.which("Rscript") is not None


def run_r(code: str, data: pd.DataFrame, timeout: float | None = None) -> Any:
    """What R code passes to `report()`. It finds the data in `d`, and has `best_time` too."""
    with tempfile.TemporaryDirectory() as folder:
        table, script = Path(folder, "data.csv"), Path(folder, "script.R")
        _write_csv(data, table)
        script.write_text(_R_PREAMBLE + code)
        done = subprocess.run(
            ["Rscript", script, table], capture_output=True, text=True, timeout=timeout
        )
    if done.returncode:
        raise RuntimeError(done.stderr[-2000:])
    return json.loads(done.stdout.strip().splitlines()[-1])


def _write_csv(data: pd.DataFrame, path: Path) -> None:
    import polars

    polars.from_pandas(data).write_csv(path)  # twenty times quicker than pandas
