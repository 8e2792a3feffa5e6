"""Where to start: somewhere valid, near the optimum, and in each basin where there are several."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import islice
from math import inf

import numpy as np

from pyglm.arrays import Array, beside, namespace, to_host
from pyglm.design.block import Block
from pyglm.design.rows import Rows
from pyglm.families import Family, gaussian
from pyglm.solvers.boundary import Trespass, walls
from pyglm.solvers.likelihood import Likelihood, Point
from pyglm.solvers.newton import IllConditioned, newton
from pyglm.solvers.totals import Totals

_SAMPLE_FROM = 60_000  # rows
_SAMPLE_SHARE = 16
_ROWS_PER_COLUMN = 60  # that a sample needs to be a better guide than none
_GAUSSIAN = gaussian()


def starts(likelihood: Likelihood, intercept: bool) -> list[Point]:
    """Valid points with their X'WX: one, or several where the likelihood may not be concave."""
    sample = _sample(likelihood)
    if likelihood.family.concave and sample is None:
        return _first_valid(likelihood, _guesses(likelihood, intercept))
    pilot = _with_prior(sample or likelihood, intercept)
    guesses = _pilot_optima(pilot, intercept)
    points = [
        point
        for guess in guesses
        for point in _first_valid(likelihood, _retreat(likelihood, guess, intercept))
    ]
    return points or _first_valid(likelihood, _guesses(likelihood, intercept))


def _first_valid(likelihood: Likelihood, guesses: Iterator[Array]) -> list[Point]:
    points = (likelihood.at(guess, "observed") for guess in guesses)
    return list(islice((point for point in points if point.deviance < inf), 1))


def _guesses(likelihood: Likelihood, intercept: bool) -> Iterator[Array]:
    """R's start, then the plain ones."""
    totals, family = likelihood.totals, likelihood.family
    bounded = family.mu_range == (0, 1) and not (totals.weighted or totals.has_offset)
    if not (family.linear or (bounded and intercept)):  # where the first step does as much
        yield from _regression(likelihood, partial(_linearised, family))
    yield from plain_guesses(likelihood, intercept)


def plain_guesses(likelihood: Likelihood, intercept: bool) -> Iterator[Array]:
    """A constant mean, then anything valid."""
    constant = np.zeros(likelihood.basis.size)
    for constant in _constant_mean(likelihood, intercept):
        yield constant
    yield from _inside(likelihood, constant)


def interior(likelihood: Likelihood) -> Point | None:
    """A valid point that is well clear of the walls."""
    return next(iter(_first_valid(likelihood, plain_guesses(likelihood, True))), None)


def _constant_mean(likelihood: Likelihood, intercept: bool) -> Iterator[Array]:
    basis, eta = likelihood.basis, likelihood.typical_eta
    coef = np.zeros(basis.size)
    if likelihood.linear and not intercept:
        yield coef
        return
    if intercept and basis.size:
        coef[0] = 1.0
        raw = basis.coding @ coef
        if raw[0] and not (raw * basis.reach)[1:].any():
            yield coef * ((eta - likelihood.totals.offset) / raw[0])
            return
    yield from _regression(  # a ridge is on the scale of the family's weights, not of these
        replace(likelihood, ridge=None),
        lambda b: b.with_values(y=namespace(b.y).full_like(b.y, eta)),
    )


def _linearised(family: Family, block: Block) -> Block:
    """The working response and weights at means close to the responses themselves."""
    eta = family.linkfun(family.start(block.y, block.weights))
    _, score, weight = family.working(block.y, eta, "expected")
    z, xp = eta + score / weight, namespace(eta)
    usable = xp.isfinite(z + weight)  # not so for a negative response under a log link, say
    return block.with_values(
        y=xp.where(usable, z, 0.0), wt=block.weigh(xp.where(usable, weight, 0.0))
    )


def _regression(likelihood: Likelihood, change: Callable[[Block], Block]) -> Iterator[Array]:
    """Weighted least squares on changed rows, if it can be solved."""
    basis = likelihood.basis.with_rows(likelihood.basis.rows.view(change))
    squares = replace(likelihood, basis=basis, family=_GAUSSIAN)
    point = squares.at(np.zeros(basis.size), "expected")
    if point.deviance < inf and (factor := squares.factor(point)):
        yield factor.solve(point.score)


def _inside(likelihood: Likelihood, coef: Array) -> Iterator[Array]:
    """Push every linear predictor into the valid range, with ever less room to spare."""
    yield coef
    for margin in (0.5, 1e-2, 1e-5) if walls(likelihood.family) else ():
        trespass = likelihood.under(Trespass(likelihood.family, likelihood.typical_eta, margin))
        with suppress(IllConditioned):
            for iterate in islice(newton(trespass, trespass.at(coef, "expected"), 1e-9), 30):
                coef = iterate.point.coef + iterate.step
        yield coef


def _retreat(likelihood: Likelihood, guess: Array, intercept: bool) -> Iterator[Array]:
    """The guess, then points on the way to a constant mean: it may be invalid in other rows."""
    yield guess
    for constant in _constant_mean(likelihood, intercept):
        for share in (0.9, 0.5):
            yield constant + share * (guess - constant)


def _sample(likelihood: Likelihood) -> Likelihood | None:
    rows = likelihood.basis.rows
    size = min(rows.n // _SAMPLE_SHARE, rows.largest_sample // rows.work)
    if (
        rows.n < _SAMPLE_FROM
        or size < _ROWS_PER_COLUMN * likelihood.basis.size
        or likelihood.linear
    ):
        return None
    return _on_rows(likelihood, rows.sample(size))


def _on_rows(likelihood: Likelihood, rows: Rows) -> Likelihood:
    return replace(likelihood, basis=likelihood.basis.with_rows(rows), totals=Totals.of(rows))


def _with_prior(likelihood: Likelihood, intercept: bool) -> Likelihood:
    """A weak ridge, so that a level that is rare in the sample stays near its neighbours."""
    mu = likelihood.family.linkinv(np.array([likelihood.typical_eta]))
    y, eta = mu, likelihood.family.linkfun(mu)
    totals, reach = likelihood.totals, likelihood.basis.column_reach()
    # What one typical row tells about eta, or for rare events what one event does.
    row = float(likelihood.family.working(y, eta, "expected").weight[0])
    row = max(row, 0.5) if likelihood.family.dispersion and row < 0.2 else row
    ridge = row * totals.weight / max(totals.nobs, 1) * reach**2 * np.where(reach == 1, 1.0, 1e-4)
    ridge[: int(intercept)] *= 1e-3
    return replace(likelihood, ridge=ridge)


def _pilot_optima(pilot: Likelihood, intercept: bool) -> list[Array]:
    """The distinct optima that rough fits from different starts reach."""
    optima: list[Array] = []
    try:
        points = starts(pilot, intercept) if pilot.family.concave else _scattered(pilot, intercept)
    except IllConditioned:
        return []
    for point in points:
        if (coef := _rough_optimum(pilot, point, optima)) is not None:
            optima.append(coef)
    return optima


def _rough_optimum(pilot: Likelihood, point: Point, known: Sequence[Array] = ()) -> Array | None:
    """Where the point leads, or None if that is to one of the `known` optima."""
    coef, concave = None, pilot.family.concave
    with suppress(IllConditioned):
        for iterate in islice(newton(pilot, point, 1e-6), 12 if concave else 50):
            coef = iterate.point.coef
            if any(pilot.movement(coef + iterate.step - other, coef) < 0.1 for other in known):
                return None
            if iterate.size < (0.1 if concave else 0.01):
                return coef if iterate.blocked else coef + iterate.step
    return coef


def _scattered(pilot: Likelihood, intercept: bool) -> list[Point]:
    """The usual starts; for a probability, also steep ones that ignore far-out rows."""
    points = _first_valid(pilot, _guesses(pilot, intercept))
    points += _first_valid(pilot, _constant_mean(pilot, intercept))
    if pilot.family.mu_range != (0, 1):
        return points
    inliers = pilot
    for _ in range(3):  # the furthest rows mask those that are only far
        inliers = _without_outliers(inliers)
    for point in _first_valid(inliers, _guesses(inliers, intercept)):
        if (coef := _rough_optimum(inliers, point)) is not None:
            points += [p for k in (1, 4) for p in _first_valid(pilot, iter([k * coef]))]
    return points


def _without_outliers(pilot: Likelihood) -> Likelihood:
    """The rows whose dense columns have no great leverage."""

    def moments(block: Block) -> Array:
        return to_host((block.dense * block.weights) @ block.dense.T)

    values, vectors = np.linalg.eigh(_correlations(total := pilot.basis.rows.reduce(moments)))
    kept = values > 1e-10
    scale = np.sqrt(pilot.totals.weight / np.maximum(total.diagonal(), 1e-300))
    root = (vectors[:, kept] / np.sqrt(values[kept])).T * scale

    def trimmed(block: Block) -> Block:
        distance = ((beside(root, block.dense) @ block.dense) ** 2).sum(0)
        return block.with_values(wt=block.weights * (distance < 3 * len(root)))

    return _on_rows(pilot, pilot.basis.rows.view(trimmed))


def _correlations(moments: Array) -> Array:
    scale = np.sqrt(np.maximum(moments.diagonal(), 1e-300))
    return moments / scale / scale[:, None]
