"""What a fit on a path takes from those before it: a starting point and a working set."""

import numpy as np

from pyglm.arrays import Array

Optimum = tuple[float, Array]  # a lambda, and the estimates there


def extrapolated(earlier: Optimum, later: Optimum, lam: float, most: float = 1.0) -> Array:
    """The line through two optima at `lam`, but no more than `most` of their spacing further on."""
    return later[1] + min((later[0] - lam) / (earlier[0] - later[0]), most) * (
        later[1] - earlier[1]
    )


def predicted(known: list[Optimum], lam: float, l1: Array) -> Array:
    """The last two optima extrapolated, but with no coefficient under a lasso changing sign."""
    latest = known[-1][1]
    if len(known) < 2 or not known[-2][0] > known[-1][0] > lam:
        return latest
    coef = extrapolated(known[-2], known[-1], lam, np.inf)
    return np.where((coef * latest > 0) | (l1 == 0), coef, 0.0)


def enlarge(working_set: Array, candidates: Array, score: Array, l1: Array, growth: int) -> None:
    """Add the candidates of largest |score| / l1 to the set: up to `growth` plus half its size."""
    new, most = np.flatnonzero(candidates & ~working_set), growth + working_set.sum() // 2
    working_set[new[np.argsort(-abs(score[new]) / l1[new], kind="stable")[:most]]] = True
