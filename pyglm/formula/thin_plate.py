"""Thin plate regression splines (Wood 2003)."""

import random
from collections.abc import Callable, Sequence
from functools import partial
from itertools import product
from math import comb

import numpy as np

from pyglm.arrays import Array
from pyglm.data.variables import label
from pyglm.design.basis import Margin, Pieces, Radial, radial
from pyglm.formula.column_statistics import Covariates
from pyglm.formula.penalised_splines import Penalised, check_distinct, check_units

MOST_KNOTS = 2000
_LANCZOS_FROM = 150  # knots, below which all the eigenvectors cost less than importing ARPACK


def thin_plate(data: Covariates, k: int, m: int, given: Sequence[float] | None) -> Penalised:
    """The k leading eigenvectors of the radial matrix, with the polynomials of degree below m.

    Each function has a mean square of 1 on the data, as in mgcv, on which a given `sp` depends.
    """
    shift = data.mean(np.transpose)
    knots = _knots(data, shift) if given is None else np.array(given)[:, None] - shift
    check_distinct(len(knots), k)
    check_units(knots, 2 * m - 1)
    powers = np.array([p[::-1] for p in product(range(m), repeat=len(shift)) if sum(p) < m])
    full, free = Radial(shift, knots, powers, np.empty(0)), len(powers)
    times = full.kernel(knots).dot if len(shift) > 1 else partial(_times_kernel, knots[:, 0], m)
    values, vectors = _leading_eigenvectors(times, len(knots), k)
    # The radial coefficients must be orthogonal to the polynomials.
    allowed = np.linalg.qr((full.monomials(knots) @ vectors).T, mode="complete").Q[:, free:]
    weights = np.zeros((k, len(knots) + free))
    weights[:-free, :-free], weights[-free:, -free:] = (vectors @ allowed).T, np.eye(free)
    full = full._replace(weights=weights)
    functions: Margin = full if len(shift) > 1 else _as_pieces(full)
    roughness, directions = np.linalg.eigh(allowed.T * values @ allowed)
    root = np.pad(directions.T * np.sqrt(abs(roughness))[:, None], [(0, 0), (0, free)])
    values_at = partial(functions.values, compiled=data.compiled)
    squares = data.mean(lambda x: np.square(values_at(x)))
    at_knots = np.hstack([vectors * values @ allowed, full.monomials(knots).T])
    return Penalised(functions, root, None, at_knots).recombined(
        np.diag(squares**-0.5), np.eye(k)[-free]
    )


def _knots(data: Covariates, shift: Array) -> Array:
    """The distinct rows less `shift`, or the same sample of them that mgcv takes."""
    if len(shift) == 1:
        n, at_ranks = data.column(0).order_statistics(None, True)
        return np.unique(at_ranks(_sample(n)) - shift)[:, None]
    rows = data.distinct() - shift
    if len(rows) > MOST_KNOTS:  # mgcv sorts rows as text
        rows = rows[np.argsort(["*".join(map(label, row)) for row in rows.tolist()])]
    return rows[_sample(len(rows))]


def _sample(n: int) -> Array:
    """Up to MOST_KNOTS of n positions: those that R draws after set.seed(1), up to n = 10^7."""
    if n <= MOST_KNOTS:
        return np.arange(n)
    seeds = [pow(69069, i + 1, 69068 << 32) // 69068 for i in range(52, 52 + 624)]
    twister, chosen, moved = random.Random(), [], dict[int, int]()
    twister.setstate((3, (*seeds, 624), None))
    for left in range(n, n - MOST_KNOTS, -1):  # a Fisher-Yates shuffle, with rejection sampling
        bits, place = (left - 1).bit_length(), left
        while place >= left:
            for _ in range(bits // 16 + 1):
                place = (place << 16 | twister.getrandbits(16)) % 2**bits
        chosen.append(moved.get(place, place))
        moved[place] = moved.get(left - 1, left - 1)
    return np.array(chosen)


def _leading_eigenvectors(times: Callable[[Array], Array], n: int, k: int) -> tuple[Array, Array]:
    """Those of a symmetric operator with the k largest |eigenvalues|, in ascending order."""
    if n < max(_LANCZOS_FROM, 4 * k):
        values, vectors = np.linalg.eigh(times(np.eye(n)))
    else:
        from scipy.sparse.linalg import LinearOperator, eigsh

        start = np.random.default_rng(0).normal(size=n)
        values, vectors = eigsh(LinearOperator((n, n), times, dtype=float), k, v0=start)
    leading = np.argsort(-abs(values))[:k]
    leading = leading[np.argsort(values[leading])]
    return values[leading], vectors[:, leading]


def _polynomials(knots: Array, m: int, weights: Array) -> list[Array]:
    """The coefficients of 1, u, u^2... in sum_i weights[i] radial(|u - knots[i]|^2), by piece.

    In one dimension the radial function is a multiple of |r|^(2m - 1), so these are running sums.
    """
    p, found = 2 * m - 1, []
    for r in range(p + 1):
        below = np.zeros((*weights.shape[:-1], len(knots) + 1))
        np.cumsum(weights, -1, out=below[..., 1:])
        found.append((2 * below - below[..., -1:]) * (comb(p, r) * radial(1.0, m, 1)))
        weights = weights * -knots
    return found[::-1]


def _times_kernel(knots: Array, m: int, v: Array) -> Array:
    """The radial matrix of sorted knots times v, in linear time."""
    total = 0.0
    for coefficients in reversed(_polynomials(knots, m, v.T)):
        total = total * knots + coefficients[..., 1:]
    return np.transpose(total)


def _as_pieces(spline: Radial) -> Pieces:
    """Thin plate splines in one covariate, which are natural splines of degree 2m - 1."""
    knots, m = spline.knots[:, 0], spline.order
    powers = _polynomials(knots, m, spline.weights[:, :-m])
    for r, coefficients in enumerate(powers):
        if r < m:
            coefficients += spline.weights[:, r - m, None]
        else:  # but for rounding
            coefficients[:, [0, -1]] = 0.0
    origins, table = np.append(knots[0], knots), np.zeros((*powers[0].shape, max(2 * m, 4)))
    for r in range(2 * m):
        table[..., r] = sum(comb(q, r) * powers[q] * origins ** (q - r) for q in range(r, 2 * m))
    return Pieces(knots + spline.shift, table)
