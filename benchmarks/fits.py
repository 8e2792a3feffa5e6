"""Time fits from data frame to standard errors, beside the peers, and check that they agree.

Each package runs in a process of its own, which measures the memory that its first fit adds,
with whatever libraries that fit loads.
"""

import argparse
import multiprocessing
import re
import subprocess
import warnings
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from time import perf_counter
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
    start = perf_counter()
    deviance = run()
    seconds, megabytes = perf_counter() - start, _status("VmHWM") - before
    if seconds < 5 or peer == "pyglm":  # whose first call may have had to compile
        seconds = min(seconds, best_time(run)[0])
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


def compare(
    workload: Workload, names: Sequence[str], largest: float
) -> tuple[float, str, list[str]]:
    """Our speed over the fastest peer's, that peer's name, and a cell for each package."""
    ours = measure("pyglm", workload, largest)
    assert isinstance(ours, Result), ours
    results = {peer: measure(peer, workload, largest) for peer in names}
    times = {peer: r.seconds for peer, r in results.items() if isinstance(r, Result)}
    fastest = min(times, key=times.__getitem__, default="")
    cells = [_cell(result, ours) for result in (ours, *results.values())]
    return times.get(fastest, float("nan")) / ours.seconds, fastest, cells


def draw(ratios: dict[str, tuple[float, str]], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure((7, 3.2), layout="constrained")
    axes = figure.subplots()
    bars = axes.barh(list(ratios), [ratio for ratio, _ in ratios.values()], color="#2b6cb0")
    axes.bar_label(bars, [f"{ratio:.1f}x {peer}" for ratio, peer in ratios.values()], padding=4)
    axes.axvline(1, color="grey", linewidth=1, zorder=0)
    axes.set_xlabel("Times as fast as the fastest peer, from data frame to standard errors")
    axes.margins(x=0.25)
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=110)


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
    parser.add_argument("--chart", type=Path, help="a PNG file to draw the ratios in")
    options, ratios = parser.parse_args(), {}
    print(f"| Workload | Against the fastest | pyglm | {' | '.join(options.peers)} |")
    print("|---" * (3 + len(options.peers)) + "|")
    for name in options.workloads or (VARIANTS if options.variants else WORKLOADS):
        workload = everything[name](seed=options.seed, scale=options.scale)
        ratio, peer, cells = compare(workload, options.peers, options.largest)
        ratios[name] = ratio, peer
        print(f"| `{name}` | **{ratio:.1f}x** {peer} | {' | '.join(cells)} |", flush=True)
    if options.chart:
        draw(ratios, options.chart)


if __name__ == "__main__":
    main()
