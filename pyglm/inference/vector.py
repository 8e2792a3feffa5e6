"""Scores, leverage and sandwich covariances of a model with several linear predictors.

A row with score s, information W and a covariance V = LL' of its predictors has the hat matrix
M = L'WL (Lesaffre and Albert 1989). The counterpart of s / (1 - hat) is (I - WV)^-1 s.
"""

from collections.abc import Callable
from functools import partial
from math import nan
from typing import NamedTuple

import numpy as np

from pyglm.arrays import Array, beside, namespace, to_host
from pyglm.design.block import Block
from pyglm.design.design import Design
from pyglm.estimation.linear_predictors import LinearPredictors, deviations
from pyglm.families.stacked import GramBlocks, Stacked, gram_blocks
from pyglm.results.results import Results
from pyglm.results.rowwise import unit_weights

_EXACT = 1e-8  # of 1 - hat, below which a row has a coefficient to itself


class Deletion(NamedTuple):
    """What leaving out each row of a block would change."""

    deviance: Array
    hats: Array  # the eigenvalues of M
    score: Array  # rows by predictors
    inflated: Array  # likewise
    variance: Array


class Scores(NamedTuple):
    """Functions of a block, for one observation of each row. It holds no rows."""

    predictors: LinearPredictors
    root: Array  # of the covariance, as raw columns by predictors by its own columns

    @classmethod
    def of(cls, fit: Results, design: Design, purpose: str) -> "Scores":
        root, stacked = fit.inverse_information(purpose).root, fit.layout.vector(design)
        return cls(LinearPredictors(stacked, fit.solution), stacked.raw(root))

    @property
    def free(self) -> list[int]:
        return [k for k, own in enumerate(self.predictors.predictors) if not own.fixed]

    def plain(self, block: Block) -> Array:
        """Predictors by rows."""
        eta, y = self.predictors.limiting(block), self.predictors.response(block)
        wt = unit_weights(block)
        return namespace(eta).where(
            wt > 0, self.predictors.family.working(y, eta, None).score * wt, 0.0
        )

    def inflated(self, power: float, block: Block) -> Array:
        return beside(self.deletion(block, power).inflated.T, block.y)

    @np.errstate(all="ignore")
    def deletion(self, block: Block, power: float = 1.0) -> Deletion:
        """Inflated by (I - WV)^-power = I + WL g(M) L', g(m) = ((1 - m)^-power - 1) / m."""
        eta, y = map(to_host, (self.predictors.limiting(block), self.predictors.response(block)))
        wt, parts = to_host(unit_weights(block)), self.predictors.family.working(y, eta, "observed")
        parts = parts._replace(deviance=self.predictors.family.unit_deviance(y, eta))
        deviance, score, weight = (np.where(wt > 0, part * wt, 0.0).T for part in parts)
        variance = np.zeros(weight.shape)
        for part in deviations(self.root, block):
            variance += part.swapaxes(0, 1) @ part.transpose(1, 2, 0)
        values, axes = np.linalg.eigh(variance)
        half = axes * np.sqrt(values.clip(0))[:, None]
        hats, axes = np.linalg.eigh(half.mT @ weight @ half)
        gain = np.where(1 - hats > _EXACT, np.expm1(-power * np.log1p(-hats)), -1.0)
        gain, half = np.where(abs(hats) > 1e-100, gain / hats, power), half @ axes
        extra = weight @ (half @ (gain[:, :, None] * (half.mT @ score[:, :, None])))
        hats[1 - hats <= _EXACT] = 1.0
        return Deletion(deviance, hats, score, score + extra[:, :, 0], variance)


def sandwich(fit: Results, purpose: str, power: float) -> Array:
    """B M B, where M sums the products of the rows' scores, inflated by this power."""
    design = fit.training.design
    scores = Scores.of(fit, design, purpose)
    of_block, free = partial(scores.inflated, power) if power else scores.plain, scores.free
    meat = GramBlocks(*design.rows.reduce(partial(_products, of_block, free)))
    raw, root = (
        np.concatenate(scores.root.swapaxes(0, 1)[free]),
        fit.inverse_information(purpose).root,
    )
    return root @ (raw.T @ Stacked.assembled(meat, len(free)) @ raw) @ root.T


def _products(scores_of: Callable[[Block], Array], free: list[int], block: Block) -> GramBlocks:
    scores = scores_of(block)[free]
    counted = scores * block.values.get("freq", 1.0)
    return gram_blocks(block, len(free), lambda j, k: counted[j] * scores[k])


def measures(fit: Results, design: Design) -> Callable[[Block], Array]:
    """The columns of `influence`, with trace(M) for the hat value and det(I - M) for 1 - hat."""
    scores, rank, total = (
        Scores.of(fit, design, "influence()"),
        fit.effective_rank or nan,
        fit.deviance,
    )
    total = total if fit.family.saturates else fit.solution.totals.weight  # each row expects 1
    df = fit.df_residual - 1 if fit.df_residual > 1 else nan

    @np.errstate(all="ignore")
    def of(block: Block) -> Array:
        deviance, hats, score, inflated, variance = scores.deletion(block)
        predictors, hat, room = scores.predictors, hats.sum(1), (1 - hats).prod(1)
        inflation, residual = np.where(room == 0, nan, 1 / room), np.sqrt(deviance.clip(0))
        if not predictors.family.categorical:
            mean = predictors.family.mean(predictors.limiting(block))[0]
            residual = np.copysign(residual, to_host(block.y - mean))
        move = np.einsum("ijk,ik->ij", variance, inflated) + 0 * inflation[:, None]
        student = np.copysign(np.sqrt(deviance + (score * move).sum(1)), residual)
        dffits = residual * np.sqrt(hat) * inflation / np.sqrt((total - deviance * inflation) / df)
        cook = (inflated * move).sum(1) / rank
        return np.column_stack([hat, cook, residual * np.sqrt(inflation), student, dffits])

    return of


def coefficient_changes(fit: Results, design: Design) -> Callable[[Block], Array]:
    """One Newton step from the estimates, without each row, in standard errors."""
    scores, root = Scores.of(fit, design, "dfbetas()"), fit.inverse_information().root
    scaled = root.T / np.sqrt(fit.unscaled_variances())

    def of(block: Block) -> Array:
        inflated = scores.deletion(block).inflated
        parts = [np.einsum("ik,kir->ir", inflated, part) for part in deviations(scores.root, block)]
        return np.hstack(parts) @ scaled

    return of
