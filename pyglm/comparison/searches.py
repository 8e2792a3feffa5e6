"""Many short searches near one optimum, which share their passes over the rows.

A neighbouring fit's X'WX is nearly right for all of them, and secants correct it, so a pass
needs only each search's deviance and score.
"""

from collections.abc import Generator, Iterable
from functools import partial
from itertools import islice
from math import inf, isfinite
from typing import Any, TypeAlias, TypeVar

import numpy as np

from pyglm.arrays import Array, to_host
from pyglm.design.block import Block
from pyglm.design.rows import Rows
from pyglm.families import Family
from pyglm.solvers.likelihood import quiet, safe_eta
from pyglm.solvers.newton import Secant

T = TypeVar("T")
# It yields raw coefficients, and is sent the deviance (infinite if invalid) and raw score there.
Search: TypeAlias = Generator[Array, tuple[float, Array], T]

_AT_ONCE = 32


def corrected(information: Any, step: Array, fall: Array) -> Any:
    """What can `solve` with X'WX, after the score fell by `fall` over `step`."""
    curvature = float(step @ fall)
    return Secant(information, step, fall, curvature) if curvature > 0 else information


@quiet()
def together(
    searches: Iterable[Search[T]], rows: Rows, family: Family, typical_eta: float
) -> list[T]:
    """What each search returns."""
    results: dict[int, T] = {}
    waiting = enumerate(searches)
    answered: list[tuple[int, Search[T], tuple[float, Array] | None]] = []
    while answered := answered + [(*s, None) for s in islice(waiting, _AT_ONCE - len(answered))]:
        running, raws = [], []
        for place, search, answer in answered:
            try:
                raws.append(next(search) if answer is None else search.send(answer))
                running.append((place, search))
            except StopIteration as end:
                results[place] = end.value
        sums = rows.reduce(partial(_sums, family, typical_eta, raws)) if raws else ()
        answered = [(*s, _answer(row)) for s, row in zip(running, sums, strict=True)]
    return [results[place] for place in range(len(results))]


def _answer(sums: Array) -> tuple[float, Array]:
    return float(sums[0]) if isfinite(sums.sum()) else inf, sums[1:]


def _sums(family: Family, typical_eta: float, raws: list[Array], block: Block) -> Array:
    sums, unrestricted = np.empty((len(raws), 1 + len(raws[0]))), family.unrestricted
    for raw, out in zip(raws, sums, strict=True):
        eta = safe_eta(raw, typical_eta, block)
        deviance, score, _ = family.working(block.y, eta, None)
        out[0] = block.total(deviance) if unrestricted or family.admits(eta) else inf
        out[1:] = to_host(block.rmatvec(block.weigh(score)))
    return sums
