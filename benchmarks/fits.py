"""Time fits from data frame to standard errors, beside the peers, and check that they agree.

Each package runs in a process of its own, which measures the time and the added memory of its
first fit, with whatever libraries that fit loads, and then the time of repeated fits.
"""

import argparse
import re
import subprocess
import warnings
from collections.abc import Sequence
from pathlib import Path
from time import perf_counter
from typing import NamedTuple

import numpy as np

from benchmarks import peers
from benchmarks.timing import best_time, has_r, in_new_process, run_r
from benchmarks.workloads import VARIANTS, WORKLOADS, Workload

_DENSE = ("statsmodels", "rustystats", "glm", "fastglm")  # these build the whole model matrix
_AGREEMENT = 1e-6


class Result(NamedTuple):
    seconds: float
    deviance: float
    megabytes: float
    first: float  # the seconds of the first fit in a process, imports aside


def _status(field: str) -> float:
    path = Path("/proc/self/status")
    found = re.search(rf"{field}:\s+(\d+)", path.read_text()) if path.exists() else None
    return int(found[1]) / 1024 if found else float("nan")


def _in_python(peer: str, workload: Workload, repeat: bool) -> Result:
    warnings.simplefilter("ignore")
    run = peers.PYTHON[peer](workload)
    if Path("/proc/self/clear_refs").exists():
        Path("/proc/self/clear_refs").write_text("5")  # forget the peak so far
    before = _status("VmRSS")
    start = perf_counter()
    deviance = run()
    first, megabytes = perf_counter() - start, _status("VmHWM") - before
    seconds = min(first, best_time(run)[0]) if repeat and (first < 5 or peer == "pyglm") else first
    return Result(seconds, deviance(), megabytes, first)


def _in_processes(peer: str, workload: Workload) -> Result:
    """A quick first fit is the best in three processes. The first after installing may compile."""
    result = in_new_process(_in_python, peer, workload, True)
    others = [
        in_new_process(_in_python, peer, workload, False) for _ in range(2 * (result.seconds < 1))
    ]
    return min([result, *others], key=lambda own: own.first)._replace(seconds=result.seconds)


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
        return _in_processes(peer, workload)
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
    return f"{result.seconds:.3g} s, first {result.first:.3g} s, {result.megabytes:.0f} MB{remark}"


def compare(
    workload: Workload, names: Sequence[str], largest: float
) -> tuple[list[tuple[float, str]], list[str]]:
    """Our lead over the fastest peer, and its name, in repeated and first fits; and the cells."""
    ours = measure("pyglm", workload, largest)
    assert isinstance(ours, Result), ours
    results = {peer: measure(peer, workload, largest) for peer in names}
    found = {peer: r for peer, r in results.items() if isinstance(r, Result)}
    ratios = [
        min(
            ((getattr(r, field) / getattr(ours, field), peer) for peer, r in found.items()),
            default=(float("nan"), ""),
        )
        for field in ("seconds", "first")
    ]
    return ratios, [_cell(result, ours) for result in (ours, *results.values())]


def draw(leads: dict[str, list[tuple[float, str]]], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure((7, 4.4), layout="constrained")
    axes = figure.subplots()
    for k, (name, colour) in enumerate([("Repeated fits", "#2b6cb0"), ("First fit", "#a0c4e8")]):
        own, places = [both[k] for both in leads.values()], np.arange(len(leads)) + 0.4 * k - 0.2
        bars = axes.barh(places, [ratio for ratio, _ in own], 0.4, color=colour, label=name)
        labels = [f"{ratio:.1f}x {peer}" for ratio, peer in own]
        axes.bar_label(bars, labels, padding=4, fontsize=8)
    axes.set_yticks(range(len(leads)), list(leads))
    axes.axvline(1, color="grey", linewidth=1, zorder=0)
    axes.set_xlabel("Times as fast as the fastest peer, from data frame to standard errors")
    axes.margins(x=0.2, y=0.02)
    axes.invert_yaxis()
    axes.legend(frameon=False)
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
    print(f"| Workload | Against the fastest | First fits | pyglm | {' | '.join(options.peers)} |")
    print("|---" * (4 + len(options.peers)) + "|")
    for name in options.workloads or (VARIANTS if options.variants else WORKLOADS):
        workload = everything[name](seed=options.seed, scale=options.scale)
        both, cells = compare(workload, options.peers, options.largest)
        ratios[name], leads = both, [f"**{ratio:.1f}x** {peer}" for ratio, peer in both]
        print(f"| `{name}` | {' | '.join(leads + cells)} |", flush=True)
    if options.chart:
        draw(ratios, options.chart)


if __name__ == "__main__":
    main()
