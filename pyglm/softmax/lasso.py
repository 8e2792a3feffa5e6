"""Proximal Newton steps for the multinomial lasso and elastic net.

Each step minimises the penalty plus the deviance's second-order expansion in all the classes at
once, so it converges quadratically where cycling over the classes would crawl.
"""

from functools import partial
from math import inf
from typing import Any

import numpy as np

from pyglm.arrays import Array, to_host
from pyglm.capacity import lacks_memory
from pyglm.design.basis import Basis, Gram
from pyglm.errors import GLMError
from pyglm.families.family import Information
from pyglm.penalised.held import coded
from pyglm.penalised.proximal import Step, Strengths
from pyglm.penalised.quadratic import Factor, GramQuadratic, minimise
from pyglm.softmax.likelihood import Softmax, probabilities
from pyglm.softmax.pairs import Pairs
from pyglm.solvers.likelihood import Point

_WHOLE_HESSIAN = 600  # coefficients, past which only those of a working set are expanded
_NEWCOMERS = 200  # that may join the working set at once, besides half its size
_NEAR = 0.85  # of its threshold: a score this large may soon take a coefficient from zero


class Lasso:
    """A `Softmax` with a run of coefficients for every class, and a penalty, as `newton` needs it.

    The score of its points is the Hessian times the step, as for `Proximal`.
    """

    canonical, linear = True, False

    def __init__(self, likelihood: Softmax, columns: Basis, strengths: Strengths) -> None:
        self.likelihood, self.columns, self.strengths = likelihood, columns, strengths
        self.patience = 0.001 if likelihood.basis.size <= _WHOLE_HESSIAN else 0.03
        # Adding the same to every class changes nothing, so without a penalty one must stay put.
        self.movable = np.ones(likelihood.basis.size, bool)
        self.movable[: columns.size] = strengths.l1[: columns.size] > 0
        self.working, self.quadratic = np.zeros(len(self.movable), bool), None

    def movement(self, step: Array, coef: Array) -> float:
        return self.likelihood.movement(step, coef)

    def value(self, coef: Array) -> float:
        return self.likelihood.at(coef, None).deviance + self.strengths.cost(coef)

    def factor(self, point: Point) -> Step:
        return point.gram

    def at(self, coef: Array, information: Information) -> Point:
        fresh = information == "observed" or self.quadratic is None
        whole = fresh and len(coef) <= _WHOLE_HESSIAN
        point = self.likelihood.at(coef, information if whole else None)
        if point.deviance == inf:
            return point
        wanted = self.movable & ((coef != 0) | (abs(point.score) > self.strengths.l1))
        if whole:
            self._expand(self.movable, point.gram.head[np.ix_(self.movable, self.movable)])
        elif fresh or (wanted & ~self.working).any():
            working = self._working_set(coef, point.score)
            self._expand(working, self._hessian(coef, np.flatnonzero(working)))
        return self._stepped(point)

    def _expand(self, working: Array, hessian: Array) -> None:
        gram = Gram(hessian, hessian[:0], np.empty(0))
        self.working, self.quadratic = working, GramQuadratic(gram)  # type: ignore[assignment]

    def _stepped(self, point: Point) -> Point:
        working, (l1, l2) = self.working, self.strengths
        slope = point.score - l2 * point.coef
        slope -= np.where(point.coef == 0, slope.clip(-l1, l1), l1 * np.sign(point.coef))
        damping = self.likelihood.damping(slope)  # as a ridge about the present coefficients
        pull = (point.score + damping * point.coef)[working]
        moved, gradient = point.coef[working], pull.copy()
        if len(moved):
            assert self.quadratic is not None
            minimise(
                self.quadratic, moved, gradient, l1[working], (l2 + damping)[working], Factor()
            )
        step, score = np.zeros((2, len(working)))
        step[working], score[working] = moved - point.coef[working], pull - gradient
        deviance = point.deviance + self.strengths.cost(point.coef)
        return Point(point.coef, deviance, score, Step(point, step), "expected")  # type: ignore[arg-type]

    def _working_set(self, coef: Array, score: Array) -> Array:
        l1 = self.strengths.l1
        working = self.movable & ((coef != 0) | (l1 == 0))
        near = np.flatnonzero(self.movable & ~working & (abs(score) > _NEAR * l1))
        most = _NEWCOMERS + int(working.sum()) // 2
        working[near[np.argsort(-abs(score[near]) / l1[near], kind="stable")[:most]]] = True
        if shortfall := lacks_memory(size := int(working.sum()), size):
            raise GLMError(
                f"This penalty leaves about {size:,} coefficients nonzero, {shortfall}. "
                "Raise lam or l1_ratio, or use ridge()."
            )
        return working

    def _hessian(self, coef: Array, chosen: Array) -> Array:
        from scipy.sparse import csr_array

        stack, (classes, columns) = self.likelihood.basis, divmod(chosen, self.columns.size)
        coding = csr_array(self.columns.coding[:, columns].T)
        sums: Any = partial(_hessian_among, stack.coding @ coef, coding, classes)
        return stack.rows.reduce(sums)


def _hessian_among(raw: Array, coding: Any, classes: Array, pairs: Pairs) -> Array:
    """The Hessian of some coefficients, whose columns are `coding` times the raw ones."""
    block = pairs.block
    p, w, x = (
        to_host(probabilities(raw, pairs)[0]),
        to_host(block.weights),
        coded(coding, block)[0],
    )
    p, root = p[:, w > 0], np.sqrt(w[w > 0])
    bounds = np.searchsorted(classes, np.arange(len(p) + 1))
    spans = [slice(*bounds[k : k + 2]) for k in range(len(p))]
    own = [
        _square(x[span] * (root * np.sqrt(q * (1 - q)))) for span, q in zip(spans, p, strict=True)
    ]
    if type(x) is np.ndarray:
        for span, q in zip(spans, p, strict=True):
            x[span] *= root * q
    else:
        x.data *= (root * p)[np.repeat(classes, np.diff(x.indptr)), x.indices]
    hessian = -_square(x)
    for span, square in zip(spans, own, strict=True):
        hessian[span, span] = square
    return hessian


def _square(x: Any) -> Array:
    return x @ x.T if type(x) is np.ndarray else (x @ x.T).toarray()
