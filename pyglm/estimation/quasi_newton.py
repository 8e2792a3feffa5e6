"""Quasi-Newton steps, which cost one pass over the rows where the Hessian would cost many."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from pyglm.arrays import Array
from pyglm.design.rows import Rows
from pyglm.estimation.likelihood import Point
from pyglm.estimation.vector import VectorLikelihood
from pyglm.optim.bfgs import bfgs_update
from pyglm.optim.objective import Information, Solver

_REFRESH_AFTER = 1.0  # a step norm after which the sample's Hessian is recomputed


class Implicit(NamedTuple):
    """An inverse Hessian that is available only as a function."""

    solve: Callable[[Array], Array]
    well_conditioned: bool = True


class WithoutHessian:
    """A `VectorLikelihood` that forms no Hessian. Subclasses approximate one in `factor`."""

    canonical, linear, reuse_threshold = True, False, 0.0

    def __init__(self, likelihood: VectorLikelihood) -> None:
        self.likelihood = likelihood

    def at(self, coef: Array, information: Information) -> Point:
        return self.likelihood.at(coef, None)._replace(gram=(), information="expected")

    def step_norm(self, step: Array, coef: Array) -> float:
        return self.likelihood.step_norm(step, coef)


class QuasiNewton(WithoutHessian):
    """BFGS, from the Hessian of a `sample` of the likelihood's rows."""

    def __init__(self, likelihood: VectorLikelihood, sample: Rows) -> None:
        super().__init__(likelihood)
        working, totals = likelihood.working, likelihood.totals
        self.share = sample.n / working.rows.n
        # The ridge makes up for columns that are zero in the sample.
        ridge = 0.01 * totals.weight / totals.nobs * working.column_max_abs() ** 2
        ridge += 0.0 if likelihood.ridge is None else self.share * likelihood.ridge
        self.sampled = replace(likelihood, working=working.with_rows(sample), ridge=ridge)
        self.since: list[Point] = []  # the points since the last Hessian, inclusive
        self.curvature: Solver  # set by the first call of `factor`

    def factor(self, point: Point) -> Implicit:
        since, coef = self.since, point.coef
        if not since or (
            len(since) > 1 and self.step_norm(coef - since[0].coef, coef) > _REFRESH_AFTER
        ):
            factor = self.sampled.factor(self.sampled.at(coef, "expected"))
            assert factor is not None  # under a ridge
            self.curvature, self.since = Implicit(lambda v: self.share * factor.solve(v)), []
        if since:
            step, change = coef - since[-1].coef, since[-1].score - point.score
            self.curvature = bfgs_update(self.curvature, step, change, 5)
        self.since.append(point)
        return Implicit(self.curvature.solve)
