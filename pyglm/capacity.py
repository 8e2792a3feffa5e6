"""Whether something would fit in this machine's memory, asked before it is allocated."""

from contextlib import suppress
from pathlib import Path

from pyglm.errors import GLMError

_COPIES = 10  # of X'WX that the threads' sums and the factorisation hold at once


def lacks_memory(rows: int, columns: int, copies: int = _COPIES) -> str:
    """The clause "and that would need ... GB" if such matrices exceed memory; else empty."""
    needed = 8 * copies * rows * columns
    if needed < 2**28 or needed < _memory():
        return ""
    return f"and that would need {needed / 2**30:,.1f} GB of the {_memory() / 2**30:,.1f} here"


def check_table(purpose: str, rows: int, columns: int, way_out: str) -> None:
    """Refuse a row-wise result that would not fit."""
    if shortfall := lacks_memory(rows, columns, copies=1):
        raise GLMError(
            f"{purpose} would be a table of {rows:,} rows by {columns:,} columns, {shortfall}. "
            f"{way_out}"
        )


def _memory() -> int:
    """The least of the machine's memory, a container's, and what `ulimit` allows."""
    import psutil

    limits = [psutil.virtual_memory().total]
    if hasattr(psutil, "RLIMIT_AS"):
        limits += [
            psutil.Process().rlimit(kind)[0] for kind in (psutil.RLIMIT_AS, psutil.RLIMIT_DATA)
        ]
    for path in _cgroup_limits():
        with suppress(OSError, ValueError):  # there is no such file, or it says "max"
            limits.append(int(path.read_text()))
    return min(limit for limit in limits if limit > 0)


def _cgroup_limits() -> list[Path]:
    """Of this process's cgroup and those above it, in versions 2 and 1."""
    own, root = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
    lines = own.read_text().splitlines() if own.exists() else []
    groups = {Path(line.partition(":/")[2]) for line in lines}
    folders = {folder for group in groups for folder in (group, *group.parents)}
    return [
        path
        for f in folders
        for path in (root / f / "memory.max", root / "memory" / f / "memory.limit_in_bytes")
    ]
