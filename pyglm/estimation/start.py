"""Where a climb starts: at a valid guess or, with many rows, at a rough fit to a sample of them."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from pyglm.arrays import Array
from pyglm.design.working import WorkingDesign
from pyglm.estimation.guesses import constant_mean, first_valid, plain_guesses, usual_guesses
from pyglm.estimation.likelihood import Likelihood, Point
from pyglm.estimation.totals import Totals
from pyglm.optim.newton import rough_optimum

_SAMPLE_FROM = 60_000  # rows
_SAMPLE_SHARE = 16
_WORSE = 1.5  # times the sample's mean deviance, past which another start is tried too
_ROWS_PER_COLUMN = 60  # that a sample needs to be a better guide than none


def starting_point(likelihood: Likelihood, intercept: bool) -> Point | None:
    """A valid point with its X'WX, if there is any."""
    return sampled_start(likelihood, intercept) or plain_start(likelihood, intercept)


def sampled_start(likelihood: Likelihood, intercept: bool) -> Point | None:
    """A rough fit to a sample, if there are many rows and it fits the others about as well."""
    if likelihood.working.rows.n < _SAMPLE_FROM or likelihood.linear:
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
    working, rows = likelihood.working, likelihood.working.rows
    size = min(rows.n // _SAMPLE_SHARE, rows.largest_sample // rows.work)
    if size < _ROWS_PER_COLUMN * working.size:
        return None
    sample = rows.sample(size)
    working = working.with_rows(sample)
    if working.penalty is not None:
        working = replace(working, penalty=working.penalty * (sample.n / rows.n) ** 0.5)
    pilot = replace(likelihood, working=working, totals=Totals.of(sample))
    pilot = replace(
        pilot, ridge=weak_ridge(pilot.working, pilot.totals, _row_weight(pilot), intercept)
    )
    point = starting_point(pilot, intercept) if pilot.totals.weight else None
    found = point and rough_optimum(pilot, point)
    return found and (found[0], found[1] / pilot.totals.weight)


def _row_weight(likelihood: Likelihood) -> float:
    """What one typical row tells about eta, or for rare events what one event does."""
    mu = likelihood.family.linkinv(np.array([likelihood.typical_eta]))
    row = float(likelihood.family.working(mu, likelihood.family.linkfun(mu), "expected").weight[0])
    return max(row, 0.5) if likelihood.family.dispersion and row < 0.2 else row


def weak_ridge(working: WorkingDesign, totals: Totals, row_weight: float, intercept: bool) -> Array:
    """A prior under which a level that is rare in a sample stays near its neighbours."""
    max_abs = working.column_max_abs()
    ridge = row_weight * totals.weight / max(totals.nobs, 1) * max_abs**2
    ridge *= np.where(max_abs == 1, 1.0, 1e-4)
    ridge[: int(intercept)] *= 1e-3
    return ridge
