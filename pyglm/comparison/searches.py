"""Many short searches near one optimum, which share their passes over the rows.

A neighbouring fit's X'WX is nearly right for all of them, and secants correct it, so a pass
needs only each search's deviance and score.
"""

from collections.abc import Callable, Generator, Iterable
from functools import partial
from itertools import islice
from math import inf, isfinite
from typing import TypeAlias, TypeVar

import numpy as np

from pyglm.arrays import Array, to_host
from pyglm.design.block import Block
from pyglm.design.rows import Rows
from pyglm.families import Family
from pyglm.solvers.likelihood import quiet, safe_eta

T = TypeVar("T")
# It yields raw coefficients, and is sent the deviance (infinite if invalid) and raw score there.
Search: TypeAlias = Generator[Array, tuple[float, Array], T]

_AT_ONCE = 32


class Secants:
    """An inverse information that learns from the steps taken: the BFGS update of `solve`."""

    def __init__(self, solve: Callable[[Array], Array]) -> None:
        self._solve, self._pairs = solve, list[tuple[Array, Array, float]]()

    def learn(self, step: Array, fall: Array) -> None:
        """Note that the score fell by `fall` over `step`."""
        if (curvature := float(step @ fall)) > 0:
            self._pairs.append((step, fall, curvature))

    def solve(self, v: Array) -> Array:
        shares = []
        for step, fall, curvature in reversed(self._pairs):
            shares.append(step @ v / curvature)
            v = v - shares[-1] * fall
        v = self._solve(v)
        for step, fall, curvature in self._pairs:
            v = v + (shares.pop() - fall @ v / curvature) * step
        return v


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
