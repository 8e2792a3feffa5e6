"""Whether something would fit in this machine's memory, asked before it is allocated."""

import os

from pyglm.errors import GLMError

_COPIES = 10  # of X'WX that the threads' sums and the factorisation hold at once


def lacks_memory(rows: int, columns: int, copies: int = _COPIES) -> str:
    """Words for why a matrix of this shape cannot be worked with here; empty if it can."""
    needed = 8 * copies * rows * columns
    if needed < 2**30 or needed < _memory():
        return ""
    return f"and that would need {needed / 2**30:,.0f} GB of the {_memory() / 2**30:,.0f} here"


def check_table(purpose: str, rows: int, columns: int, way_out: str) -> None:
    """Refuse a row-wise result that would not fit."""
    if shortfall := lacks_memory(rows, columns, copies=1):
        raise GLMError(
            f"{purpose} would be a table of {rows:,} rows by {columns:,} columns, {shortfall}. "
            f"{way_out}"
        )


def _memory() -> int:
    if not hasattr(os, "sysconf"):
        return 2**34
    return os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
