"""Many short searches near one optimum, which share their passes over the rows.

A neighbouring fit's X'WX is nearly right for all of them, and secants correct it, so a pass
needs only each search's deviance and score. It also finds the least ratio c of a row's working
weight to its weight in that fit. The information at the new point is at least c times the old,
which bounds the Newton step that the convergence test needs.
"""

from collections.abc import Generator, Iterable
from functools import partial
from itertools import islice
from math import inf, isfinite
from typing import NamedTuple, TypeAlias, TypeVar

import numpy as np

from pyglm.arrays import Array, namespace, to_host
from pyglm.design.block import Block
from pyglm.design.rows import Rows
from pyglm.estimation.likelihood import quiet, safe_eta
from pyglm.families import Family
from pyglm.families.kernels import working_rows
from pyglm.optim.convergence import Step, has_converged
from pyglm.optim.objective import Information

T = TypeVar("T")


class Sums(NamedTuple):
    deviance: float  # infinite where some mean is invalid
    score: Array  # of the raw columns
    weight_ratio: float


class Reference(NamedTuple):
    """The fit whose information the searches use."""

    family: Family
    typical_eta: float
    raw: Array
    information: Information


Search: TypeAlias = Generator[Array, Sums, T]  # which yields raw coefficients
TOLERANCE = 1e-5  # the deviance is then right to about its square
_AT_ONCE = 32


def is_optimum(step: Step, sums: Sums, row_deviance: float) -> bool:
    """The convergence test, given the Newton step under the reference's information."""
    ratio = min(sums.weight_ratio, 1.0)
    bound = ratio > 0 and Step(step.vector, step.size / ratio, step.decrement / ratio)
    return bool(bound and has_converged(bound, row_deviance, TOLERANCE))


@quiet()
def together(searches: Iterable[Search[T]], rows: Rows, reference: Reference) -> list[T]:
    """What each search returns."""
    results: dict[int, T] = {}
    waiting = enumerate(searches)
    answered: list[tuple[int, Search[T], Sums | None]] = []
    while answered := answered + [(*s, None) for s in islice(waiting, _AT_ONCE - len(answered))]:
        running, raws = [], []
        for place, search, answer in answered:
            try:
                raws.append(next(search) if answer is None else search.send(answer))
                running.append((place, search))
            except StopIteration as end:
                results[place] = end.value
        sums = rows.reduce(partial(_sums, reference, raws), _combined) if raws else ()
        answered = [(*s, _answer(row)) for s, row in zip(running, sums, strict=True)]
    return [results[place] for place in range(len(results))]


def _answer(sums: Array) -> Sums:
    return Sums(float(sums[1]) if isfinite(sums[1:].sum()) else inf, sums[2:], float(sums[0]))


def _combined(total: Array, part: Array) -> Array:
    return np.column_stack([np.minimum(total[:, 0], part[:, 0]), total[:, 1:] + part[:, 1:]])


def _sums(reference: Reference, raws: list[Array], block: Block) -> Array:
    family, typical_eta, information = (
        reference.family,
        reference.typical_eta,
        reference.information,
    )
    old = working_rows(
        family, block, safe_eta(reference.raw, typical_eta, block), information
    ).weight
    sums, unrestricted = np.empty((len(raws), 2 + len(raws[0]))), family.unrestricted
    xp = namespace(old)
    scale, spare = xp.where(old > 0, 1 / old, 0.0), xp.where(old > 0, 0.0, 1.0)
    spare = spare if spare.any() else None
    for raw, out in zip(raws, sums, strict=True):
        eta = safe_eta(raw, typical_eta, block)
        deviance, score, weight = working_rows(family, block, eta, information)
        out[0] = float((weight * scale if spare is None else weight * scale + spare).min())
        out[1] = block.total(deviance) if unrestricted or family.admits(eta) else inf
        out[2:] = to_host(block.rmatvec(block.weigh(score)))
    return sums
