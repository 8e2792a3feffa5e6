"""Starting values: a valid guess or, with many rows, a rough fit to a sample."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import islice
from math import inf

import numpy as np

from pyglm.arrays import Array, namespace
from pyglm.design import costs
from pyglm.design.block import Block
from pyglm.design.working import WorkingDesign
from pyglm.estimation.boundary import Infeasibility, eta_bounds
from pyglm.estimation.likelihood import Likelihood, Point
from pyglm.estimation.totals import Totals
from pyglm.families import Family, gaussian
from pyglm.families.kernels import working_rows
from pyglm.optim.newton import IllConditioned, newton, rough_optimum

_GAUSSIAN = gaussian()
_WORSE = 1.5  # times the sample's mean deviance, above which `plain_start` is tried too
_ROWS_PER_COLUMN = 60  # the least for which a fit to a sample is a useful start


def starting_point(likelihood: Likelihood, intercept: bool) -> Point | None:
    """A valid point with its X'WX, if there is any."""
    return sampled_start(likelihood, intercept) or plain_start(likelihood, intercept)


def sampled_start(likelihood: Likelihood, intercept: bool) -> Point | None:
    """A rough fit to a sample, if there are many rows and it fits the others about as well."""
    if likelihood.working.rows.n < costs.PILOT_ROWS or likelihood.linear:
        return None
    pilot = _pilot(likelihood, intercept)
    if pilot is None:
        return None
    guess, mean_deviance = pilot
    point = feasible_near(likelihood, guess, intercept)
    if point is None or point.deviance <= _WORSE * mean_deviance * likelihood.totals.weight:
        return point
    # One outlier that the sample missed can have a mean of exp(400).
    plain = plain_start(likelihood, intercept)
    return plain if plain and plain.deviance < point.deviance else point


def plain_start(likelihood: Likelihood, intercept: bool) -> Point | None:
    """R's start, or else the first valid guess."""
    if intercept and _constant_is_as_good(likelihood.family, likelihood.totals):
        return first_valid(likelihood, plain_guesses(likelihood, True))
    return first_valid(likelihood, usual_guesses(likelihood, intercept))


def _constant_is_as_good(family: Family, totals: Totals) -> bool:
    """Whether the responses say too little of their own means for R's start to repay its pass."""
    if totals.weighted:
        return False
    if family.discrete == "counts" and family.link.exponent == 0:
        # Small counts, whose means have a coefficient of variation under 1.
        return totals.mean < 2 and totals.square - totals.mean < 2 * totals.mean**2
    return family.mu_range == (0, 1) and not totals.has_offset


def feasible_near(likelihood: Likelihood, guess: Array, intercept: bool) -> Point | None:
    """The point at `guess`, shrunk towards a constant mean if some row's mean is invalid."""

    def shrunk() -> Iterator[Array]:
        yield guess
        for constant in constant_mean(likelihood, intercept):
            for share in (0.99, 0.9, 0.5):
                yield constant + share * (guess - constant)

    return first_valid(likelihood, shrunk())


def _pilot(likelihood: Likelihood, intercept: bool) -> tuple[Array, float] | None:
    """A rough optimum of a sample, if one can be large enough, and its deviance per weight."""
    working, rows = likelihood.working, likelihood.working.rows
    size = min(rows.n // costs.PILOT_SHARE, rows.largest_sample // rows.work)
    if size < _ROWS_PER_COLUMN * working.size or working.sparse:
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
    """The information about eta in a typical row or, for rare events, in one event."""
    mu = likelihood.family.linkinv(np.array([likelihood.typical_eta]))
    row = float(likelihood.family.working(mu, likelihood.family.linkfun(mu), "expected").weight[0])
    return max(row, 0.5) if likelihood.family.dispersion and row < 0.2 else row


def weak_ridge(working: WorkingDesign, totals: Totals, row_weight: float, intercept: bool) -> Array:
    """A weak ridge penalty, which keeps finite the levels that are rare in a sample."""
    max_abs = working.column_max_abs()
    ridge = row_weight * totals.weight / max(totals.nobs, 1) * max_abs**2
    ridge *= np.where(max_abs == 1, 1.0, 1e-4)
    ridge[: int(intercept)] *= 1e-3
    return ridge


def first_valid(likelihood: Likelihood, guesses: Iterable[Array]) -> Point | None:
    """The point, with X'WX, at the first guess that gives every row a valid mean."""
    for guess in guesses:
        if (point := likelihood.at(guess, "observed")).deviance < inf:
            return point
    return None


def usual_guesses(likelihood: Likelihood, intercept: bool) -> Iterator[Array]:
    """R's starting values, then `plain_guesses`."""
    if not likelihood.linear:  # for a linear model that is the first Newton step
        yield from _regression(likelihood, partial(_linearised, likelihood.family))
    yield from plain_guesses(likelihood, intercept)


def plain_guesses(likelihood: Likelihood, intercept: bool) -> Iterator[Array]:
    """A constant mean, then the results of a search for any feasible point."""
    constant = np.zeros(likelihood.working.size)
    for constant in constant_mean(likelihood, intercept):
        yield constant
    yield from _feasible_guesses(likelihood, constant)


def constant_mean(likelihood: Likelihood, intercept: bool) -> Iterator[Array]:
    """Yield the coefficients that come closest to a constant mean, if they can be found."""
    working, eta = likelihood.working, likelihood.typical_eta
    coef = np.zeros(working.size)
    if likelihood.linear and not intercept:
        yield coef
        return
    if intercept and working.size:
        coef[0] = 1.0
        raw = working.coding @ coef
        if raw[0] and not (raw * working.max_abs)[1:].any():
            yield coef * ((eta - likelihood.totals.offset) / raw[0])
            return
    yield from _regression(  # a ridge is on the scale of the family's weights, not of these
        replace(likelihood, working=replace(working, penalty=None), ridge=None),
        lambda b: b.with_values(y=namespace(b.y).full_like(b.y, eta)),
    )


def _linearised(family: Family, block: Block) -> Block:
    """The working response and weights at means close to the responses themselves."""
    eta = family.linkfun(family.start(block.y, block.weights))
    _, score, weight = working_rows(family, block, eta, "expected")
    z, xp = eta + score / weight, namespace(eta)
    usable = xp.isfinite(z + weight)  # not so for a negative response under a log link, say
    return block.with_values(
        y=xp.where(usable, z, 0.0), wt=block.weigh(xp.where(usable, weight, 0.0))
    )


def _regression(likelihood: Likelihood, change: Callable[[Block], Block]) -> Iterator[Array]:
    """Yield the weighted least squares fit to the changed rows, unless it is singular."""
    working = likelihood.working.with_rows(likelihood.working.rows.view(change))
    squares = replace(likelihood, working=working, family=_GAUSSIAN)
    point = squares.at(np.zeros(working.size), "expected")
    if point.deviance < inf and (factor := squares.factor(point)):
        yield factor.solve(point.score)


def _feasible_guesses(likelihood: Likelihood, coef: Array) -> Iterator[Array]:
    """Minimise the infeasibility, with ever smaller margins inside the bounds."""
    yield coef
    rows = likelihood.working.rows.view(lambda b: b.with_values(wt=namespace(b.y).sign(b.weights)))
    unweighted = likelihood.on(likelihood.working.with_rows(rows))
    for margin in (0.5, 1e-2, 1e-5) if eta_bounds(likelihood.family) else ():
        infeasibility = unweighted.under(
            Infeasibility(likelihood.family, likelihood.typical_eta, margin)
        )
        with suppress(IllConditioned):
            for iterate in islice(
                newton(infeasibility, infeasibility.at(coef, "expected"), 1e-9), 30
            ):
                coef = iterate.point.coef + iterate.step
        yield coef
