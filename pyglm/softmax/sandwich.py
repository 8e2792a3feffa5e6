"""Sandwich covariances, for scores that have a part for each class."""

from collections.abc import Callable
from functools import partial
from math import nan

import numpy as np

from pyglm.arrays import Array, beside, to_host
from pyglm.design.block import Block
from pyglm.design.design import Design
from pyglm.inference.cluster_scores import cluster_scores
from pyglm.inference.sandwich import TYPES
from pyglm.results.rowwise import unit_weights
from pyglm.softmax.contests import assembled, contests
from pyglm.softmax.figures import Figures
from pyglm.softmax.pairs import shares
from pyglm.softmax.predict import Predictor, deviations, raw_root

_NO_ROOM = 1e-8  # of 1 - hat: the row has a coefficient to itself, and tells nothing


def heteroscedastic(fit: Figures, kind: str) -> Array:
    """HC0 to HC3. A row's hat value is a matrix over its classes."""
    design, classes = fit.training.design, len(fit.model.classes)
    root = fit.covariance_root(f"vcov({kind!r})")
    raw, predictor = raw_root(design, root, classes), Predictor(design, fit.solution, classes)
    scores = partial(_scores, predictor)
    if TYPES[kind]:
        scores = partial(_inflated_scores, predictor, raw, TYPES[kind] / 2)
    meat = assembled(design.rows.reduce(partial(_products, scores)), classes)
    whitening = _by_class(raw)
    matrix = root @ (whitening.T @ meat @ whitening) @ root.T
    return matrix * (fit.nobs / (fit.nobs - fit.rank or nan)) if kind == "HC1" else matrix


def _by_class(raw: Array) -> Array:
    return np.concatenate(raw.swapaxes(0, 1))


def _scores(predictor: Predictor, block: Block) -> Array:
    """Those of one observation a row: classes by rows."""
    p = predictor.probabilities(block)
    return (shares(block, len(p)) - p) * unit_weights(block)


@np.errstate(all="ignore")
def _inflated_scores(predictor: Predictor, raw: Array, power: float, block: Block) -> Array:
    """The scores of Pearson residuals that are divided by this power of I - hat."""
    p, wt = to_host(predictor.probabilities(block)).T, to_host(unit_weights(block))[:, None]
    y, eye = to_host(shares(block, p.shape[1])).T, np.eye(p.shape[1])
    half = (eye - p[:, :, None]) * np.sqrt(wt * p)[:, None, :]  # a root of the information
    variance = np.zeros(half.shape)
    for part in deviations(raw, block):
        variance += part.swapaxes(0, 1) @ part.transpose(1, 2, 0)
    room, axes = np.linalg.eigh(eye - half.mT @ variance @ half)
    pearson = np.where(p > 0, (y - p) * np.sqrt(wt / p), 0.0)[:, :, None]
    inflation = np.where(room > _NO_ROOM, room**-power, 0.0)[:, :, None]
    return beside((half @ (axes @ (inflation * (axes.mT @ pearson))))[:, :, 0].T, block.y)


def _products(scores_of: Callable[[Block], Array], block: Block) -> tuple[Array, ...]:
    scores = scores_of(block)
    counted = scores * block.values.get("freq", 1.0)
    return contests(block, (-counted, scores))


def cluster_products(fit: Figures, design: Design, groups: int) -> tuple[Array, int]:
    """B M B for the rows of `Training.grouped`, and how many of their clusters have weight."""
    classes, root = len(fit.model.classes), fit.covariance_root("vcov(cluster=)")
    raw, predictor = raw_root(design, root, classes), Predictor(design, fit.solution, classes)
    sums = [
        cluster_scores(design, groups, partial(_class_score, predictor, k))
        for k in range(1, classes)
    ]
    inner = np.zeros((root.shape[1],) * 2)
    for some in sums[0].runs():
        whitened: Array = sum(scores.times(raw[:, k], some) for k, scores in enumerate(sums))
        inner += whitened.T @ whitened
    return root @ inner @ root.T, sums[0].used


def _class_score(predictor: Predictor, k: int, block: Block) -> Array:
    return _scores(predictor, block)[k]
