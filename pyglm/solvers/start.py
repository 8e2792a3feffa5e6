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
_WORSE = 1.5  # times the sample's mean deviance, past which another start is tried too
_ROWS_PER_COLUMN = 60  # that a sample needs to be a better guide than none


def starting_point(likelihood: Likelihood, intercept: bool) -> Point | None:
    """A valid point with its X'WX, if there is any."""
    return sampled_start(likelihood, intercept) or plain_start(likelihood, intercept)


def sampled_start(likelihood: Likelihood, intercept: bool) -> Point | None:
    """A rough fit to a sample, if there are many rows and it fits the others about as well."""
    if likelihood.basis.rows.n < _SAMPLE_FROM or likelihood.linear:
        return None
    pilot = _pilot(likelihood, intercept)
    if pilot is None:
        return None
    guess, mean_deviance = pilot
    point = near(likelihood, guess, intercept)
    if point is None or point.deviance <= _WORSE * mean_deviance * likelihood.totals.weight:
        return point
    # One outlier that the sample missed can have a mean of exp(400).
    plain = plain_start(likelihood, intercept)
    return plain if plain and plain.deviance < point.deviance else point


def plain_start(likelihood: Likelihood, intercept: bool) -> Point | None:
    """R's start, or else the first valid guess."""
    totals, family = likelihood.totals, likelihood.family
    if family.mu_range == (0, 1) and intercept and not (totals.weighted or totals.has_offset):
        return first_valid(likelihood, plain_guesses(likelihood, True))  # R's start is no better
    return first_valid(likelihood, usual_guesses(likelihood, intercept))


def near(likelihood: Likelihood, guess: Array, intercept: bool) -> Point | None:
    """A guess from some of the rows, moved towards a constant mean if it is invalid in others."""

    def retreat() -> Iterator[Array]:
        yield guess
        for constant in constant_mean(likelihood, intercept):
            for share in (0.99, 0.9, 0.5):
                yield constant + share * (guess - constant)

    return first_valid(likelihood, retreat())


def _pilot(likelihood: Likelihood, intercept: bool) -> tuple[Array, float] | None:
    """A rough optimum of a sample, if one can be large enough, and its deviance per weight."""
    basis, rows = likelihood.basis, likelihood.basis.rows
    size = min(rows.n // _SAMPLE_SHARE, rows.largest_sample // rows.work)
    if size < _ROWS_PER_COLUMN * basis.size:
        return None
    sample = rows.sample(size)
    pilot = replace(likelihood, basis=basis.with_rows(sample), totals=Totals.of(sample))
    pilot, found = replace(pilot, ridge=_weak_ridge(pilot, intercept)), None
    with suppress(IllConditioned):
        point = starting_point(pilot, intercept) if pilot.totals.weight else None
        for iterate in islice(newton(pilot, point, 1e-6), 12) if point else ():
            close = iterate.size < 0.1
            coef = iterate.point.coef + iterate.step * (close and not iterate.blocked)
            found = coef, iterate.point.deviance / pilot.totals.weight
            if close:
                break
    return found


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
