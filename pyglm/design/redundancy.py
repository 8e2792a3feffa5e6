"""Which levels of several factors are combinations of the others, found without rounding.

Two factors have one for each connected component (Abowd, Creecy and Kramarz 2002). For more, Dx = 0
is solved by structured Gaussian elimination (LaMacchia and Odlyzko 1991).
"""

import numpy as np

from pyglm.arrays import Array
from pyglm.design.incidence import Incidence, kernels, sorted_by

_MOST_EQUATIONS = 1500  # that are left for dense elimination, whose cost is cubic


def redundant_cells(incidence: Incidence, used: Array, cells: Array) -> tuple[Array, bool]:
    """Some of the `cells` that the others span on the rows `used`, and whether there are no more.

    Of two factors, they are those that come last in `cells`.
    """
    place = np.full(incidence.size, len(cells))
    place[cells] = np.arange(len(cells))
    found, complete = [np.empty(0, np.intp)], all(x is None for x in incidence.columns)
    for columns in _alike(incidence):
        x = incidence.columns[columns[0]]
        rows = used if x is None else used & (x != 0)
        free = _by_elimination(incidence, columns, rows, place < len(cells))
        if free is None:
            complete &= len(columns) < 3
            pairs = ((other, columns[-1]) for other in columns[:-1])
            found += [_by_components(incidence, pair, rows, place, cells) for pair in pairs]
        else:
            found.append(free)
    return np.unique(np.concatenate(found)), complete


def _alike(incidence: Incidence) -> list[list[int]]:
    """The columns, gathered by what multiplies their indicators."""
    found: list[list[int]] = []
    for j, x in enumerate(incidence.columns):
        same = (own for own in found if np.array_equal(incidence.columns[own[0]], x))
        if (own := next(same, None)) is None:
            found.append(own := [])
        own.append(j)
    return found


def component_labels(first: Array, second: Array, used: Array, size: int) -> Array:
    """The least vertex of each one's component, in the graph whose edges are the rows used."""
    labels = np.arange(size, dtype=np.uint32)
    kernels().components(first, second, used, labels)
    return labels


def _by_components(
    incidence: Incidence, pair: tuple[int, int], used: Array, place: Array, cells: Array
) -> Array:
    labels = component_labels(incidence.cells(pair[0]), incidence.cells(pair[1]), used, len(place))
    own = np.r_[incidence.ranges[pair[0]], incidence.ranges[pair[1]]]
    last = np.full(len(place), -1)
    np.maximum.at(last, labels[own], place[own])
    return cells[last[(last >= 0) & (last < len(cells))]]  # a cell left out fixes its component


def _by_elimination(
    incidence: Incidence, columns: list[int], used: Array, kept: Array
) -> Array | None:
    """None for fewer than three columns, or if the dense part is too large."""
    if len(columns) < 3:
        return None
    codes, loops = np.stack([incidence.cells(j) for j in columns]), kernels()
    rows, starts = sorted_by(codes.ravel(), len(kept), np.uint32 if codes.size < 2**32 else np.intp)
    unknown = used * np.int8(len(columns))
    for j, own in enumerate(incidence.ranges[j] for j in columns):
        rows[j * len(used) : (j + 1) * len(used)] -= j * len(used)
        if not kept[own].all():
            unknown -= used & ~kept[codes[j]]
    steps, waiting = np.empty((len(kept), 2), np.intp), np.empty((2, len(used)), np.int32)
    steps = steps[: loops.peel(codes, starts, rows, unknown, ~kept, waiting, steps)]
    free = steps[steps[:, 1] < 0, 0]

    # The other rows constrain the free cells. Random combinations of them show how many are bound.
    equations = np.empty((min(len(free), _MOST_EQUATIONS) + 1, len(free)), np.int64)
    pivots, random = list[int](), np.random.default_rng(0)
    for equation in equations:
        sums = np.zeros(len(kept), np.int64)
        loops.random_equation(codes, used, random.integers(2**63), sums)
        sums %= loops.PRIME
        loops.substitute(codes, steps, sums)
        equation[:] = sums[free]
        loops.reduce_equation(equations, np.array(pivots, np.intp), equation)
        if not equation.any():
            return np.delete(free, pivots)
        pivots.append(int(np.flatnonzero(equation)[0]))
        equation[:] = equation * pow(int(equation[pivots[-1]]), -1, loops.PRIME) % loops.PRIME
    return None
