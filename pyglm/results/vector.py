"""Predictions and residuals of a model with several linear predictors."""

from collections.abc import Callable
from functools import partial
from math import nan

import numpy as np

from pyglm.arrays import Array, namespace, to_host
from pyglm.design.block import Block
from pyglm.design.vector import VectorDesign
from pyglm.estimation.linear_predictors import LinearPredictors, deviations
from pyglm.estimation.solution import Solution
from pyglm.families.vector import Ratio
from pyglm.results.rowwise import unit_weights

RowFunction = Callable[[Block], Array]


def predictor(design: VectorDesign, solution: Solution, kind: str) -> RowFunction:
    """From a block to its predictions: "link", "response", "class" or a part's name."""
    eta = LinearPredictors(design, solution)
    if kind == "class":
        return lambda block: _likeliest(to_host(eta.family.mean(eta.limiting(block))))
    if kind == "response":
        return lambda block: _by_row(eta.family.mean(eta.limiting(block)))
    if ratio := eta.family.ratio(kind):
        return lambda block: ratio(eta.limiting(block))[0]
    chosen, inverse_link = _chosen(design, kind)
    return lambda block: _by_row(inverse_link(eta.link(block)[chosen]))


def predictor_with_interval(
    design: VectorDesign, solution: Solution, kind: str, root: Array, width: float
) -> RowFunction:
    """Likewise for the columns of fit, se, lower and upper. root root' is the covariance."""
    spread = LinearPredictors(design, solution), design.raw(root), width
    if kind == "response":
        return partial(_mean_interval, *spread)
    if ratio := spread[0].family.ratio(kind):
        return partial(_ratio_interval, *spread, ratio)
    return partial(_link_interval, *spread, *_chosen(design, kind))


def _likeliest(probabilities: Array) -> Array:
    return np.where(np.isnan(probabilities[0]), nan, probabilities.argmax(0))


def _by_row(table: Array) -> Array:
    return table[0] if len(table) == 1 else table.T


def _chosen(design: VectorDesign, kind: str) -> tuple[list[int], Callable[[Array], Array]]:
    for k, own in enumerate(design.predictors):
        if own.inverse_link and own.name == kind:
            return [k], own.inverse_link
    return [k for k, own in enumerate(design.predictors) if own.in_eta], lambda eta: eta


def _link_interval(
    predictors: LinearPredictors,
    root: Array,
    width: float,
    chosen: list[int],
    inverse_link: Callable[[Array], Array],
    block: Block,
) -> Array:
    eta = to_host(predictors.link(block))[chosen]
    variance = sum(((part[chosen] ** 2).sum(2) for part in deviations(root, block)), 0 * eta)
    se = np.where(np.isinf(eta), nan, np.sqrt(variance))
    step = 1e-5 + 1e-9 * abs(eta)  # of the central difference for the delta method
    slope = (inverse_link(eta + step) - inverse_link(eta - step)) / ((eta + step) - (eta - step))
    ends = inverse_link(eta - width * se), inverse_link(eta + width * se)
    return np.concatenate([inverse_link(eta), se * abs(slope), *np.sort(ends, 0)]).T


def _ratio_interval(
    predictors: LinearPredictors, root: Array, width: float, ratio: Ratio, block: Block
) -> Array:
    """By the delta method, on the log scale."""
    value, slopes = ratio(to_host(predictors.limiting(block)))
    changes = (np.einsum("ki,kir->ir", slopes, part) for part in deviations(root, block))
    se = np.sqrt(sum(((change**2).sum(1) for change in changes), 0 * value))
    return (value * np.array([1 + 0 * se, se, np.exp(-width * se), np.exp(width * se)])).T


@np.errstate(all="ignore")
def _mean_interval(predictors: LinearPredictors, root: Array, width: float, block: Block) -> Array:
    """By the delta method, on the scale of the family's link."""
    family, eta = predictors.family, to_host(predictors.limiting(block))
    mu = family.mean(eta)
    changes = (family.mean_changes(eta, mu, part) for part in deviations(root, block))
    se = np.sqrt(sum(((change**2).sum(2) for change in changes), 0 * mu))
    if family.categorical:
        rest = (1 - np.eye(len(mu))) @ mu  # 1 - mu, with all its digits
        se = np.where((mu > 0) & (rest > 0), se, nan)
        odds = np.exp(width * se / (mu * rest))
        return np.concatenate([mu, se, mu / (mu + rest * odds), mu / (mu + rest / odds)]).T
    centre = family.link.linkfun(mu)
    margin = width * se / family.link.mu_eta(centre)
    return np.concatenate([mu, se, *map(family.link.linkinv, (centre - margin, centre + margin))]).T


@np.errstate(all="ignore")
def residuals(predictors: LinearPredictors, kind: str, block: Block) -> Array:
    family, eta, y = predictors.family, predictors.limiting(block), predictors.response(block)
    xp, wt = namespace(eta), unit_weights(block)
    response = family.observed(y) - family.mean(eta)
    if kind == "deviance":
        squares = xp.where(wt > 0, wt * family.unit_deviance(y, eta), 0.0)
        root = xp.sqrt(xp.clip(squares, 0.0, None))
        return root if family.categorical else xp.copysign(root, response[0])
    if kind == "response":
        return _by_row(response)
    variance = family.variance_at(predictors.distribution(block))
    return _by_row(xp.where(variance > 0, response * xp.sqrt(wt / variance), 0.0))
