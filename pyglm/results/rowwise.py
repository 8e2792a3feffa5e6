"""What a fit says about its own rows: residuals and the log-likelihood."""

from collections.abc import Callable
from functools import partial
from math import inf

from pyglm.arrays import Array, namespace, special
from pyglm.design.block import Block
from pyglm.design.design import Design
from pyglm.estimation.likelihood import pearson_terms
from pyglm.estimation.solution import Solution
from pyglm.families import VectorFamily
from pyglm.families.family import Family, Observations

RESIDUALS = ("deviance", "pearson", "working", "response")
_FAR = 700.0  # an infinite linear predictor, as near as the families can take it


def unit_weights(block: Block) -> Array:
    """The prior weight of one observation: a row's weight over its frequency."""
    freq = block.values.get("freq")
    return block.weights if freq is None else block.weights / (freq + (freq == 0))


def residuals(family: Family, kind: str, block: Block, eta: Array) -> Array:
    xp, y = namespace(eta), block.y
    response = y - family.linkinv(eta)
    if kind == "response":
        return response
    limit = xp.isinf(eta)
    near = xp.where(limit, xp.sign(eta) * _FAR, eta)
    deviance, score, weight = family.working(y, near, "expected")
    if kind == "working":
        plain = xp.where(response == 0, 0.0, response / family.mu_eta(near))
        return xp.where(weight > 1e-290, score / weight, plain)
    if kind == "deviance" and family.truncated:
        deviance = family.dev_resids(y, family.linkinv(eta))
    square = deviance if kind == "deviance" else pearson_terms(family, y, near, score, weight)
    square = xp.clip(square, 0.0, None)
    sign = xp.sign(xp.where(response == 0, score, response))  # a mean can round to its response
    if family.overshoots and limit.any():  # a response beyond its mean's limit is still missed
        mu, missed = family.linkinv(eta), limit & (response != 0)
        own = family.dev_resids(y, mu) if kind == "deviance" else response**2 / family.variance(mu)
        square, limit = xp.where(missed, own, square), limit & ~missed
    wt = unit_weights(block)
    return xp.where(limit | (wt == 0), 0.0, sign * xp.sqrt(wt * square))


def loglik(design: Design, solution: Solution) -> float:
    family, totals, eta_of = solution.family, solution.totals, solution.eta(design)
    dispersion = family.loglik_dispersion(solution.deviance, totals.nobs, totals.weight)
    if dispersion == 0:
        return inf

    def total(rates: bool, block: Block) -> float:
        eta = eta_of(block)
        block = block.with_values(trials=unit_weights(block)) if rates else block
        parts = [block.y, eta, unit_weights(block), *map(block.values.get, ("trials", "freq"))]
        if (
            block.zero_weight is not None or solution.directions
        ):  # a row at its limit has probability 1
            used = (block.weights > 0) & (
                namespace(eta).isfinite(eta) | (family.linkinv(eta) != block.y)
            )
            parts = [part if part is None else part[used] for part in parts]
        *rows, freq = parts
        terms = family.loglik(Observations(*rows), dispersion)
        return float(terms.sum() if freq is None else terms @ freq)

    found = design.rows.reduce(partial(total, False))
    rates = found == -inf and totals.weighted and totals.fractions
    return design.rows.reduce(partial(total, True)) if rates else found


def negative_entropy(block: Block) -> float:
    y, xlogy = block.y, special(block.y).xlogy
    return block.total(xlogy(y, y) + xlogy(1 - y, 1 - y))


def saturated(family: VectorFamily, count: int, block: Block) -> float:
    """The log-likelihood at a deviance of zero, with so many linear predictors."""
    return block.total(family.saturated(family.response(block, count)))


def working_residuals(family: Family, eta_of: Callable[[Block], Array], block: Block) -> Block:
    """The block with working residuals for responses and working weights for weights."""
    eta = eta_of(block)
    xp = namespace(eta)
    _, score, weight = family.working(block.y, eta, "expected")
    residual = score / weight
    used = xp.isfinite(eta + residual + weight) & (block.weights > 0)
    return block.with_values(
        y=xp.where(used, residual, 0.0),
        wt=block.weigh(xp.where(used, weight, 0.0)),
        offset=xp.zeros_like(eta),
    )


def pearson(design: Design, solution: Solution) -> float:
    """The sum of squared Pearson residuals."""
    family, eta = solution.family, solution.eta(design)
    if family.dispersion is None:
        return solution.pearson

    def squares(block: Block) -> float:
        terms = residuals(family, "pearson", block, eta(block)) ** 2
        return float((terms * block.values.get("freq", 1.0)).sum())

    return design.rows.reduce(squares)
