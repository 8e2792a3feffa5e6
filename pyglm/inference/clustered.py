"""Sandwich covariances for rows that belong together: M sums products of clusters' scores."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import combinations
from math import nan
from typing import Any

import numpy as np

from pyglm.arrays import Array
from pyglm.capacity import lacks_memory
from pyglm.design.block import Block
from pyglm.design.design import Design
from pyglm.errors import GLMError, warn
from pyglm.families.family import Working
from pyglm.inference.cluster_scores import ClusterScores, cluster_scores
from pyglm.inference.contributions import contributions, exact_leverage
from pyglm.inference.partialled import Partialled
from pyglm.inference.sandwich import TYPES, assemble
from pyglm.inference.unit_scores import UnitScores
from pyglm.optim.cholesky import Covariance
from pyglm.parallel import serial_blas
from pyglm.results.results import Results


def clustered(fit: Results, kind: str, columns: Sequence[Any]) -> tuple[Array, int]:
    """The covariance of `sandwich::vcovCL`, or of `fixest`; and the least number of clusters.

    Over several columns it is by inclusion and exclusion (Cameron, Gelbach and Miller 2011).
    """
    within = Partialled(fit) if fit.solution.absorption else None
    if within and TYPES[kind]:
        raise GLMError(f"A fit with absorbed factors has no clustered {kind}. Use 'HC0' or 'HC1'.")
    fit = within.fit if within else fit
    training, parts, nested = fit.training, [], []
    for ways in range(1, len(columns) + 1):
        for crossed in combinations(columns, ways):
            rows, groups = training.grouped(crossed)
            part, used = _products(fit, training.design.with_rows(rows), groups, kind)
            if used < 2:
                name = crossed[0] if isinstance(crossed[0], str) else "cluster="
                raise GLMError(f"{name!r} puts all rows in one cluster. It needs two or more.")
            parts.append(((-1) ** (ways + 1) * part, used))
            nested += [within.nested(crossed[0], rows)] if within and ways == 1 else []
    least = min(used for _, used in parts)
    if within:
        factor = within.clustered_factor(np.any(nested, axis=0)) if kind == "HC1" else 1.0
        return factor * least / (least - 1) * sum(part for part, _ in parts), least
    matrix = sum(part * (1 if TYPES[kind] else used / (used - 1)) for part, used in parts)
    return matrix * ((fit.nobs - 1) / (fit.nobs - fit.rank or nan) if kind == "HC1" else 1), least


@serial_blas()
def _products(fit: Results, design: Design, groups: int, kind: str) -> tuple[Array, int]:
    """B M B for the rows of `Training.grouped`, and how many of their clusters have weight."""
    if fit.layout.several:
        if TYPES[kind]:
            raise GLMError(f"A {fit.family.name} fit has no clustered {kind}. Use 'HC0' or 'HC1'.")
        units = UnitScores(fit, design.rows, groups, "vcov(cluster=)")
        return units.outer_products(), units.used
    solution, bread = fit.solution, fit.inverse_information("vcov(cluster=)")
    working = contributions(design, solution)
    scores = cluster_scores(design, groups, lambda block: working(block).score)
    if not TYPES[kind]:
        return _outer_products(design, bread, scores), scores.used
    if shortfall := lacks_memory(groups * solution.rank, solution.rank, copies=3):
        raise GLMError(
            f"{kind} needs a matrix for each of {groups:,} clusters, {shortfall}. Use 'HC1', "
            "which differs little when clusters are many."
        )
    root = bread.dense_root()
    raw = design.raw(root)
    hats = np.empty((groups, raw.shape[1], raw.shape[1]))
    for j, column in enumerate(raw.T.copy()):
        hats[:, j] = cluster_scores(design, groups, partial(_weighted, working, column)).times(raw)
    moves = _inflated(scores.times(raw), hats, kind, exact_leverage(solution)) @ root.T
    return moves.T @ moves, scores.used


def _weighted(working: Callable[[Block], Working], raw: Array, block: Block) -> Array:
    return working(block).weight * block.matvec(raw)


def _inflated(scores: Array, hats: Array, kind: str, exact: float) -> Array:
    """Each cluster's scores over a power of I less its share of X'WX, as a row's over 1 - hat."""
    hat, axes = np.linalg.eigh(hats)
    if alone := int((hat > exact).any(1).sum()):
        warn(
            f"{alone:,} cluster(s) have a coefficient to themselves, so {kind} learns nothing "
            "about it, and understates its variance. That of the others holds."
        )
    inflation = np.where(hat > exact, np.inf, 1 - hat) ** (-TYPES[kind] / 2)
    return np.einsum("gij,gj->gi", axes, inflation * np.einsum("gij,gi->gj", axes, scores))


def _outer_products(design: Design, bread: Covariance, scores: ClusterScores) -> Array:
    """B S'S B, where S is the clusters' scores."""
    root, k, absorbed = design.raw(bread.root), scores.dense.shape[1], np.flatnonzero(bread.extra)
    inner, mixed = np.zeros((root.shape[1],) * 2), np.zeros(bread.root.shape)
    own = None
    if len(absorbed):
        from scipy.sparse import csr_array

        of_absorbed = csr_array(scores.rest) @ csr_array(design.coding[k - 1 :, absorbed])
        own = csr_array(of_absorbed.multiply(bread.extra[absorbed]))
    for some in scores.batches():
        whitened = scores.times(root, some)
        inner += whitened.T @ whitened
        if own is not None:
            mixed[absorbed] += own[some].T @ whitened
    matrix = assemble(bread, inner, mixed)
    if own is not None:
        matrix[np.ix_(absorbed, absorbed)] += _cross_product(own)
    return matrix


def _cross_product(sparse: Any) -> Array:
    if sparse.nnz < 0.1 * sparse.shape[0] * sparse.shape[1]:
        return (sparse.T @ sparse).toarray()
    full = sparse.toarray()
    return full.T @ full
