"""Proximal Newton steps for several linear predictors, whose likelihood need not be concave."""

from dataclasses import dataclass

import numpy as np

from pyglm.arrays import Array
from pyglm.estimation.likelihood import Point
from pyglm.estimation.vector import VectorLikelihood
from pyglm.optim.active_set import Bounds, GramQuadratic, Quadratic
from pyglm.penalised.proximal import Strengths
from pyglm.penalised.symmetric_lasso import FullHessian


@dataclass(frozen=True, kw_only=True)
class Convexified(FullHessian):
    """Negative eigenvalues of the Hessian change sign (Nocedal and Wright 2006, 3.4)."""

    def expand(self, coef: Array, quadratic: Quadratic | None) -> tuple[Point, Quadratic | None]:
        point = self.smooth.at(coef, None if quadratic else "expected")
        if quadratic or point.deviance == np.inf:
            return point, quadratic
        hessian = point.gram.dense
        if not self.model_family.concave:
            scale = np.sqrt(abs(hessian.diagonal())) + 1e-150
            values, vectors = np.linalg.eigh(hessian / scale / scale[:, None])
            half = scale[:, None] * vectors * np.sqrt(abs(values))
            hessian = half @ half.T
        return point, GramQuadratic(point.gram._replace(dense=hessian))


def convexified(
    smooth: VectorLikelihood, strengths: Strengths, bounds: Bounds | None
) -> Convexified:
    plain = smooth.working, smooth.family, smooth.totals, smooth.unit, smooth.typical_eta
    return Convexified(
        *plain, strengths=strengths, bounds=bounds, smooth=smooth, unpenalised=None, reuse=False
    )
