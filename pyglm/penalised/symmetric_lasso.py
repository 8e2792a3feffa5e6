"""Proximal Newton steps for the multinomial lasso and elastic net.

Each step minimises the penalty plus the deviance's second-order expansion in all the classes at
once. That converges quadratically, where cycling over the classes converges linearly.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from math import inf
from operator import methodcaller
from typing import Any

import numpy as np

from pyglm.arrays import Array, to_host
from pyglm.capacity import lacks_memory
from pyglm.design import costs
from pyglm.design.block import Block
from pyglm.design.matrices import Matrix
from pyglm.design.working import Gram, WorkingDesign
from pyglm.errors import GLMError
from pyglm.estimation.likelihood import Point
from pyglm.estimation.vector import VectorLikelihood
from pyglm.families import Family
from pyglm.families.multinomial.pairs import Pairs
from pyglm.optim.active_set import ActiveFactor, GramQuadratic, Quadratic, minimise
from pyglm.optim.objective import Information
from pyglm.penalised.materialised import coded
from pyglm.penalised.proximal import Expansion, Proximal, ProximalStep, Strengths
from pyglm.penalised.warm_start import enlarge

_CANDIDATE = 0.85  # of its l1: a score this large may soon make a coefficient nonzero


@dataclass(frozen=True, kw_only=True)
class FullHessian(Proximal):
    """A `smooth` multinomial likelihood with a penalty, in the form that `GramSolver` takes."""

    smooth: VectorLikelihood
    unpenalised: Array  # a row for each unpenalised column: the positions of its coefficients

    @property
    def model_family(self) -> Family:
        return self.smooth.model_family

    @property
    def reuse_threshold(self) -> float:
        return self.smooth.reuse_threshold

    def expand(self, coef: Array, quadratic: Quadratic | None) -> tuple[Point, Quadratic | None]:
        point = self.smooth.at(coef, None if quadratic else "expected")
        if quadratic or point.deviance == inf:
            return point, quadratic
        return point, _quadratic(point.gram.dense, self.unpenalised)

    def point(self, expansion: Expansion) -> Point:
        return _unless_flat(super().point(expansion), self.smooth)

    def _block_sums(self, raws: Array) -> Callable[[Block], tuple[Array, Array]]:
        return methodcaller("many_sums", raws)


def _unless_flat(point: Point, likelihood: VectorLikelihood) -> Point:
    """The point with a zero step, if the objective is flat along its step to within rounding.

    That happens when two classes compete only with each other, with coefficients of opposite sign.
    """
    step = point.gram.step
    decrement = (step @ point.score) / (abs(point.deviance) or inf)
    if decrement < 1e-18 and decrement < 1e-14 * likelihood.step_norm(step, point.coef) ** 2:
        return point._replace(gram=point.gram._replace(step=0 * step))
    return point


def _quadratic(hessian: Array, unpenalised: Array) -> GramQuadratic:
    """The Hessian, made positive definite along the sum of an unpenalised column's coefficients.

    The objective is constant in that direction: adding the same to every class changes nothing.
    """
    curvature = hessian.diagonal()[unpenalised].sum(1) / unpenalised.shape[1] ** 2
    hessian[unpenalised[:, :, None], unpenalised[:, None]] += curvature[:, None, None]
    return GramQuadratic(Gram(hessian, hessian[:0], np.empty(0)))


class WorkingSet:
    """The objective for `newton`, with a Hessian only in coefficients that are or may be nonzero.

    The score of its points is the Hessian times the step, as for `Proximal`.
    """

    canonical, linear, reuse_threshold = True, False, 0.03

    def __init__(
        self,
        likelihood: VectorLikelihood,
        columns: WorkingDesign,
        unpenalised: Array,
        strengths: Strengths,
    ) -> None:
        self.likelihood, self.columns, self.unpenalised = likelihood, columns, unpenalised
        self.strengths = strengths
        self.in_set, self.factored = np.zeros(likelihood.working.size, bool), ActiveFactor()
        self.quadratic: Any = None

    def step_norm(self, step: Array, coef: Array) -> float:
        return self.likelihood.step_norm(step, coef)

    def value(self, coef: Array) -> float:
        return self.likelihood.at(coef, None).deviance + self.strengths.cost(coef)

    def factor(self, point: Point) -> ProximalStep:
        return point.gram

    def at(self, coef: Array, information: Information) -> Point:
        point = self.likelihood.at(coef, None)
        if point.deviance == inf:
            return point
        wanted = (coef != 0) | (abs(point.score) > self.strengths.l1)
        if information == "observed" or self.quadratic is None or (wanted & ~self.in_set).any():
            self.in_set, self.factored = self._working_set(coef, point.score), ActiveFactor()
            chosen = np.flatnonzero(self.in_set)
            self.quadratic = _quadratic(
                self._hessian(coef, chosen), chosen.searchsorted(self.unpenalised)
            )
        return self._stepped(point)

    def _stepped(self, point: Point) -> Point:
        working, (l1, l2) = self.in_set, self.strengths
        subgradient = point.score - l2 * point.coef
        subgradient -= np.where(
            point.coef == 0, subgradient.clip(-l1, l1), l1 * np.sign(point.coef)
        )
        damping = self.likelihood.damping(subgradient)  # as a ridge about the present coefficients
        damped_score = (point.score + damping * point.coef)[working]
        moved, gradient, ridge = point.coef[working], damped_score.copy(), (l2 + damping)[working]
        if len(moved):
            minimise(self.quadratic, moved, gradient, l1[working], ridge, self.factored)
        step, score = np.zeros((2, len(working)))
        step[working], score[working] = moved - point.coef[working], damped_score - gradient
        deviance = point.deviance + self.strengths.cost(point.coef)
        stepped: Any = ProximalStep(point, step)  # type: ignore[arg-type]
        return _unless_flat(
            Point(point.coef, deviance, score, stepped, "expected"), self.likelihood
        )

    def _working_set(self, coef: Array, score: Array) -> Array:
        l1 = self.strengths.l1
        working = (coef != 0) | (l1 == 0)
        enlarge(working, abs(score) > _CANDIDATE * l1, score, l1, costs.MULTINOMIAL_GROWTH)
        if shortfall := lacks_memory(size := int(working.sum()), size):
            raise GLMError(
                f"This penalty leaves about {size:,} coefficients nonzero, {shortfall}. "
                "Raise lam or l1_ratio, or use ridge()."
            )
        return working

    def _hessian(self, coef: Array, chosen: Array) -> Array:
        from scipy.sparse import csr_array

        stack, (classes, columns) = self.likelihood.working, divmod(chosen, self.columns.size)
        coding = csr_array(self.columns.coding[:, columns].T)
        sums: Any = partial(_hessian_among, stack.coding @ coef, coding, classes)
        return stack.rows.reduce(sums)


def _hessian_among(raw: Array, coding: Matrix, classes: Array, pairs: Pairs) -> Array:
    """The Hessian of some coefficients, whose columns are `coding` times the raw ones."""
    block = pairs.block
    p, w, x = (
        to_host(pairs.probabilities(raw)[0]),
        to_host(block.weights),
        coded(coding, block)[0],
    )
    p, root = p[:, w > 0], np.sqrt(w[w > 0])
    bounds = np.searchsorted(classes, np.arange(len(p) + 1))
    spans = [slice(*bounds[k : k + 2]) for k in range(len(p))]
    diagonal_blocks = [
        _square(x[span] * (root * np.sqrt(q * (1 - q)))) for span, q in zip(spans, p, strict=True)
    ]
    if type(x) is np.ndarray:
        for span, q in zip(spans, p, strict=True):
            x[span] *= root * q
    else:
        x.data *= (root * p)[np.repeat(classes, np.diff(x.indptr)), x.indices]
    hessian = -_square(x)
    for span, square in zip(spans, diagonal_blocks, strict=True):
        hessian[span, span] = square
    return hessian


def _square(x: Matrix) -> Array:
    return x @ x.T if type(x) is np.ndarray else (x @ x.T).toarray()
