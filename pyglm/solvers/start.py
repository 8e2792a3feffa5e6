"""Where a climb starts: at a valid guess or, with many rows, at a rough fit to a sample of them."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import islice

import numpy as np

from pyglm.arrays import Array
from pyglm.solvers.guesses import constant_mean, first_valid, plain_guesses, usual_guesses
from pyglm.solvers.likelihood import Likelihood, Point
from pyglm.solvers.newton import IllConditioned, newton
from pyglm.solvers.totals import Totals

_SAMPLE_FROM = 60_000  # rows
_SAMPLE_SHARE = 16
_ROWS_PER_COLUMN = 60  # that a sample needs to be a better guide than none


def starting_point(likelihood: Likelihood, intercept: bool) -> Point | None:
    """A valid point with its X'WX, if there is any."""
    if likelihood.basis.rows.n >= _SAMPLE_FROM and not likelihood.linear:
        guess = _pilot(likelihood, intercept)
        if guess is not None and (point := near(likelihood, guess, intercept)):
            return point
    totals, family = likelihood.totals, likelihood.family
    if family.mu_range == (0, 1) and intercept and not (totals.weighted or totals.has_offset):
        point = first_valid(likelihood, plain_guesses(likelihood, True))  # R's start is no better
        cheap = family.canonical and likelihood.patience < 0.1  # it takes one more X'WX
        return _discriminant(likelihood, point) if point and cheap else point
    return first_valid(likelihood, usual_guesses(likelihood, intercept))


def near(likelihood: Likelihood, guess: Array, intercept: bool) -> Point | None:
    """A guess from some of the rows, moved towards a constant mean if it is invalid in others."""

    def retreat() -> Iterator[Array]:
        yield guess
        for constant in constant_mean(likelihood, intercept):
            for share in (0.99, 0.9, 0.5):
                yield constant + share * (guess - constant)

    return first_valid(likelihood, retreat())


def _discriminant(likelihood: Likelihood, constant: Point) -> Point:
    """Fisher's linear discriminant, if it is better than the constant mean.

    It is the first step of a logistic regression, over 1 - R^2, and does the work of two.
    """
    factor, p = likelihood.factor(constant), likelihood.totals.mean
    if not (factor and factor.sound and 0 < p < 1):
        return constant
    step = factor.solve(constant.score)
    explained = min(float(step.dot(constant.score)) / likelihood.totals.weight, 0.6)
    shift = (p - 0.5) / (p * (1 - p) * (likelihood.typical_eta or 1.0))
    step += explained * shift * constant.coef
    step /= 1 - explained
    if likelihood.movement(step, constant.coef) > 10:  # as for a rare level among rare events
        return constant
    point = likelihood.at(constant.coef + step, "expected")
    return point if point.deviance < constant.deviance else constant


def _pilot(likelihood: Likelihood, intercept: bool) -> Array | None:
    """A rough optimum of a sample, if one can be large enough."""
    basis, rows = likelihood.basis, likelihood.basis.rows
    size = min(rows.n // _SAMPLE_SHARE, rows.largest_sample // rows.work)
    if size < _ROWS_PER_COLUMN * basis.size:
        return None
    sample = rows.sample(size)
    pilot = replace(likelihood, basis=basis.with_rows(sample), totals=Totals.of(sample))
    pilot, coef = replace(pilot, ridge=_weak_ridge(pilot, intercept)), None
    with suppress(IllConditioned):
        point = starting_point(pilot, intercept)
        for iterate in islice(newton(pilot, point, 1e-6), 12) if point else ():
            coef = iterate.point.coef
            if iterate.size < 0.1:
                return coef if iterate.blocked else coef + iterate.step
    return coef


def _weak_ridge(likelihood: Likelihood, intercept: bool) -> Array:
    """A prior under which a level that is rare in the sample stays near its neighbours."""
    mu = likelihood.family.linkinv(np.array([likelihood.typical_eta]))
    y, eta = mu, likelihood.family.linkfun(mu)
    totals, reach = likelihood.totals, likelihood.basis.column_reach()
    # What one typical row tells about eta, or for rare events what one event does.
    row = float(likelihood.family.working(y, eta, "expected").weight[0])
    row = max(row, 0.5) if likelihood.family.dispersion and row < 0.2 else row
    ridge = row * totals.weight / max(totals.nobs, 1) * reach**2 * np.where(reach == 1, 1.0, 1e-4)
    ridge[: int(intercept)] *= 1e-3
    return ridge
