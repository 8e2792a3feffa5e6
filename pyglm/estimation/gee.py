"""Generalised estimating equations (Liang and Zeger 1986): the root of X' D R^-1 r.

D holds the roots of the working weights, r the Pearson residuals, and R a working correlation.
Fisher scoring starts from the independence fit, in columns that make its information the identity.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pyglm.arrays import Array, special
from pyglm.control import Control
from pyglm.design.block import Block
from pyglm.design.design import Design
from pyglm.estimation.correlation import Independence
from pyglm.estimation.solution import Solution
from pyglm.families import Family
from pyglm.optim.cholesky import Covariance
from pyglm.optim.convergence import Step, has_converged
from pyglm.optim.newton import MOST_STEPS

_AT_ONCE = 2**20  # values of the model matrix


class GEE(NamedTuple):
    solution: Solution  # with the model-based covariance
    sandwich: Array
    dispersion: float
    qic: float


class _EstimatingEquations:
    """At coefficients that are `root` times `moved` away from the independence fit's."""

    def __init__(
        self, design: Design, block: Block, start: Solution, correlation: Independence
    ) -> None:
        assert start.covariance is not None
        self.block, self.family, self.correlation = block, start.family, correlation
        self.root, self.origin = start.covariance.dense_root(), design.raw(start.coef)
        self.raw, self.root_weights = design.raw(self.root), np.sqrt(block.weights)

    def eta(self, moved: Array) -> Array:
        return self.block.eta(self.origin + self.raw @ moved)

    def move_to(self, moved: Array) -> Array:
        """Estimate the dispersion and the correlation there, and return the score."""
        block = self.block
        deviance, score, weight = self.family.working(block.y, self.eta(moved), "expected")
        root = np.sqrt(np.maximum(weight, 1e-300))
        self.d, residuals = root * self.root_weights, score / root * self.root_weights
        self.deviance, self.pearson = block.total(deviance), float(residuals @ residuals)
        self.dispersion = self.pearson / float(block.weights.sum())
        z = residuals * self.root_weights / np.sqrt(self.dispersion or 1.0)
        self.correlation.estimate(z, block.weights)
        self.scores = self.d * self.correlation.solve(residuals)
        return self.raw.T @ block.rmatvec(self.scores)

    def _columns(self) -> list[Array]:
        """The raw coefficients of a few columns at a time, so that X is never whole."""
        return np.array_split(
            self.raw, -(-len(self.block.y) * self.raw.shape[1] // _AT_ONCE) or 1, axis=1
        )

    def information(self) -> Array:
        block, d, solve = self.block, self.d, self.correlation.solve
        parts = (d * solve(d * block.matvec(raw).T) for raw in self._columns() if raw.size)
        return self.raw.T @ np.hstack([block.rmatvec(part.T) for part in parts])

    def cluster_scores(self) -> Array:
        parts = (self.scores * self.block.matvec(raw).T for raw in self._columns() if raw.size)
        return np.vstack([np.add.reduceat(part, self.correlation.starts, axis=1) for part in parts])


def gee(
    design: Design, order: Array, start: Solution, correlation: Independence, control: Control
) -> GEE:
    """`order` has the positions of the rows that have weight, by cluster and time."""
    block, family = _gathered(design, order), start.family
    equations, history = (
        _EstimatingEquations(design, block, start, correlation),
        list(start.history),
    )
    moved, unit, last = np.zeros(equations.root.shape[1]), start.totals.unit(family), np.inf
    score, independent_dispersion = equations.move_to(moved), equations.dispersion
    information, converged = equations.information(), False
    for _ in range(control.max_iter or MOST_STEPS):
        step = np.linalg.solve(information, score)
        size = float(abs(equations.raw @ step * design.max_abs).max()) / unit
        row_deviance = equations.deviance / len(order)
        converged = has_converged(
            Step(step, size, float(step @ score)), row_deviance, control.tolerance
        )
        while not family.admits(equations.eta(moved + step)) and np.isfinite(step).all():
            step /= 2
        moved = moved + step
        score = equations.move_to(moved)
        history.append(equations.deviance)
        if converged or size > 0.5 * last:  # an old information serves while the steps shrink
            information = equations.information()
        if converged:
            break
        last = size
    half = np.linalg.inv(np.linalg.cholesky(information)).T
    influence = half @ half.T @ equations.cluster_scores()
    inner, root = influence @ influence.T, equations.root
    solution = replace(
        start,
        coef=start.coef + root @ moved,
        deviance=equations.deviance,
        pearson=equations.pearson,
        covariance=Covariance(root @ half, np.zeros(design.size)),
        converged=converged,
        history=tuple(history),
    )
    penalty = np.trace(inner) / (independent_dispersion or np.nan)
    qic = (
        equations.deviance - 2 * block.total(_saturated(family, block.y)) + 2 * penalty
    )  # Pan (2001)
    return GEE(solution, root @ inner @ root.T, equations.dispersion, float(qic))


def _gathered(design: Design, order: Array) -> Block:
    """The encoded rows as one block in memory, since a cluster's may be anywhere."""
    dense, rests, values = zip(*design.rows.map(lambda b: (b.dense, b.rest, b.values)), strict=True)
    rest = rests[0] and (rests[0].stack(rests) if len(rests) > 1 else rests[0]).take(order)
    columns = {name: np.concatenate([own[name] for own in values])[order] for name in values[0]}
    return Block(np.concatenate(dense, axis=1).take(order, axis=1), rest, columns)


def _saturated(family: Family, y: Array) -> Array:
    """The quasi-likelihood at mu = y, as in McCullagh and Nelder (1989, table 9.1)."""
    xlogy = special(y).xlogy
    if family.discrete == "successes":
        return xlogy(y, y) + xlogy(1 - y, 1 - y)
    if family.var_power in (1, 2):
        return xlogy(y, y) - y if family.var_power == 1 else -1 - np.log(y + (y == 0))
    return 0.0 * y
