"""Coefficients to start from, which are tried in turn until one gives every row a valid mean."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import islice
from math import inf

import numpy as np

from pyglm.arrays import Array, namespace
from pyglm.design.block import Block
from pyglm.estimation.boundary import Infeasibility, walls
from pyglm.estimation.likelihood import Likelihood, Point
from pyglm.families import Family, gaussian
from pyglm.optim.newton import IllConditioned, newton

_GAUSSIAN = gaussian()


def first_valid(likelihood: Likelihood, guesses: Iterable[Array]) -> Point | None:
    """The first of the guesses that is valid, with its X'WX."""
    for guess in guesses:
        if (point := likelihood.at(guess, "observed")).deviance < inf:
            return point
    return None


def usual_guesses(likelihood: Likelihood, intercept: bool) -> Iterator[Array]:
    """R's start, then the plain ones."""
    if not likelihood.linear:  # where the first step does as much
        yield from _regression(likelihood, partial(_linearised, likelihood.family))
    yield from plain_guesses(likelihood, intercept)


def plain_guesses(likelihood: Likelihood, intercept: bool) -> Iterator[Array]:
    """A constant mean, then anything valid."""
    constant = np.zeros(likelihood.working.size)
    for constant in constant_mean(likelihood, intercept):
        yield constant
    yield from _inside(likelihood, constant)


def constant_mean(likelihood: Likelihood, intercept: bool) -> Iterator[Array]:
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
    _, score, weight = family.working(block.y, eta, "expected")
    z, xp = eta + score / weight, namespace(eta)
    usable = xp.isfinite(z + weight)  # not so for a negative response under a log link, say
    return block.with_values(
        y=xp.where(usable, z, 0.0), wt=block.weigh(xp.where(usable, weight, 0.0))
    )


def _regression(likelihood: Likelihood, change: Callable[[Block], Block]) -> Iterator[Array]:
    """Weighted least squares on changed rows, if it can be solved."""
    working = likelihood.working.with_rows(likelihood.working.rows.view(change))
    squares = replace(likelihood, working=working, family=_GAUSSIAN)
    point = squares.at(np.zeros(working.size), "expected")
    if point.deviance < inf and (factor := squares.factor(point)):
        yield factor.solve(point.score)


def _inside(likelihood: Likelihood, coef: Array) -> Iterator[Array]:
    """Push every linear predictor into the valid range, with ever less room to spare."""
    yield coef
    rows = likelihood.working.rows.view(lambda b: b.with_values(wt=namespace(b.y).sign(b.weights)))
    unweighted = likelihood.on(likelihood.working.with_rows(rows))
    for margin in (0.5, 1e-2, 1e-5) if walls(likelihood.family) else ():
        trespass = unweighted.under(
            Infeasibility(likelihood.family, likelihood.typical_eta, margin)
        )
        with suppress(IllConditioned):
            for iterate in islice(newton(trespass, trespass.at(coef, "expected"), 1e-9), 30):
                coef = iterate.point.coef + iterate.step
        yield coef
