"""Models too large to fit, refused before anything large is allocated."""

from math import prod

from pyglm.capacity import lacks_memory
from pyglm.errors import GLMError
from pyglm.formula.coding import Categorical, CodedTerm, Kind
from pyglm.formula.layout import Layout

_IDENTIFIER_LEVELS = 10_000
_MOST_CELLS = 2_000_000


def check_levels(name: str, levels: int, n: int) -> None:
    if levels > _IDENTIFIER_LEVELS and levels > n / 2:
        raise GLMError(
            f"{name!r} has {levels:,} levels in {n:,} rows, as an identifier does, and each would "
            "get its own coefficient. Leave it out (y ~ . - name), or group its levels."
        )


def check_cells(coded: list[CodedTerm], kinds: dict[str, Kind]) -> None:
    for term in coded:
        sizes = [kinds[name] for name in term.variables]
        cells = prod(len(k.levels if isinstance(k, Categorical) else k.suffixes) for k in sizes)
        if cells > _MOST_CELLS:
            raise _too_large(term, f"and a term may have at most {_MOST_CELLS:,} cells")


def check_layout(layout: Layout, coded: list[CodedTerm], sparse: bool) -> None:
    """`sparse` says whether the solver can absorb several large factors."""
    raw = len(layout.products) + layout.cells
    absorbed = layout.absorbable_cells if sparse else layout.absorbed_cells
    if shortfall := lacks_memory(raw, raw - absorbed):
        raise _too_large(max(coded, key=lambda term: term.width), shortfall)


def check_matrix(n: int, coded: list[CodedTerm]) -> None:
    """For the dense model matrix itself, which is made from an identity matrix."""
    p = sum(term.width for term in coded)
    if shortfall := lacks_memory(n + 2 * p, p, copies=1):
        raise _too_large(max(coded, key=lambda term: term.width), shortfall)


def check_covariance(p: int) -> None:
    if shortfall := lacks_memory(p, p, copies=2):
        raise GLMError(f"The covariance has {p:,} columns, {shortfall}. Its diagonal is in fit.se.")


def check_sandwich(p: int) -> None:
    if shortfall := lacks_memory(p, p, copies=4):
        raise GLMError(
            f"A robust covariance would have {p:,} columns, {shortfall}. Absorb the large factors, "
            "as in y ~ x | f + g."
        )


def _too_large(term: CodedTerm, reason: str) -> GLMError:
    return GLMError(
        f"The term {':'.join(term.variables)!r} has {term.width:,} columns, {reason}. "
        "Leave it out, or group its levels."
    )
