"""Time fits from data frame to standard errors, beside the peers, and check that they agree.

Each package runs in a process of its own, which measures the memory that the fit adds.
"""

import argparse
import multiprocessing
import re
import subprocess
import warnings
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

from benchmarks import peers
from benchmarks.timing import best_time, has_r, run_r
from benchmarks.workloads import VARIANTS, WORKLOADS, Workload

_DENSE = ("statsmodels", "rustystats", "glm", "fastglm")  # these build the whole model matrix
_AGREEMENT = 1e-6


class Result(NamedTuple):
    seconds: float
    deviance: float
    megabytes: float


def _status(field: str) -> float:
    path = Path("/proc/self/status")
    found = re.search(rf"{field}:\s+(\d+)", path.read_text()) if path.exists() else None
    return int(found[1]) / 1024 if found else float("nan")


def _in_python(peer: str, workload: Workload) -> Result:
    warnings.simplefilter("ignore")
    run = peers.PYTHON[peer](workload)
    if Path("/proc/self/clear_refs").exists():
        Path("/proc/self/clear_refs").write_text("5")  # forget the peak so far
    before = _status("VmRSS")
    if peer == "pyglm":
        run()  # its first call in a process loads the compiled loops: see `first_call`
    seconds, deviance = best_time(run)
    megabytes = _status("VmHWM") - before
    return Result(seconds, deviance(), megabytes)


def measure(peer: str, workload: Workload, largest: float) -> Result | str:
    """The result, or a word for why there is none."""
    if peer in _DENSE and len(workload.data) * workload.columns**2 > largest:
        return "not run"
    if peer in ("glum", "scikit-learn") and workload.columns > 10_000:
        return "not run"
    try:
        if peer in peers.R:
            return (
                Result(*run_r(peers.r_code(peer, workload), workload.data)) if has_r() else "no R"
            )
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            return pool.submit(_in_python, peer, workload).result()
    except peers.Unsupported:
        return "-"
    except ImportError:
        return "not installed"
    except (RuntimeError, ValueError, MemoryError, subprocess.SubprocessError) as error:
        return f"failed ({type(error).__name__})"


def _cell(result: Result | str, ours: Result) -> str:
    if isinstance(result, str):
        return result
    gap = result.deviance / ours.deviance - 1
    remark = "" if abs(gap) < _AGREEMENT else f" (deviance {gap:+.0e})"
    return f"{result.seconds:.3g} s, {result.megabytes:.0f} MB{remark}"


def row(name: str, workload: Workload, names: Sequence[str], largest: float) -> str:
    ours = measure("pyglm", workload, largest)
    assert isinstance(ours, Result), ours
    results = {peer: measure(peer, workload, largest) for peer in names}
    times = {peer: r.seconds for peer, r in results.items() if isinstance(r, Result)}
    fastest = min(times, key=times.__getitem__, default=None)
    ratio = f"**{times[fastest] / ours.seconds:.1f}x** {fastest}" if fastest else ""
    cells = [_cell(result, ours) for result in (ours, *results.values())]
    return f"| `{name}` | {' | '.join([ratio, *cells])} |"


def main() -> None:
    everything, others = WORKLOADS | VARIANTS, [*list(peers.PYTHON)[1:], *peers.R]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "workloads", nargs="*", help=f"of {', '.join(everything)}; by default the first nine"
    )
    parser.add_argument("--variants", action="store_true", help="all but the first nine")
    parser.add_argument("--peers", nargs="*", default=others, choices=others)
    parser.add_argument("--scale", type=float, default=1.0, help="times the usual rows")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument(
        "--largest",
        type=float,
        default=5e9,
        help="rows x columns^2 past which peers that build the whole matrix are not run",
    )
    options = parser.parse_args()
    print(f"| Workload | Against the fastest | pyglm | {' | '.join(options.peers)} |")
    print("|---" * (3 + len(options.peers)) + "|")
    for name in options.workloads or (VARIANTS if options.variants else WORKLOADS):
        workload = everything[name](seed=options.seed, scale=options.scale)
        print(row(name, workload, options.peers, options.largest), flush=True)


if __name__ == "__main__":
    main()
