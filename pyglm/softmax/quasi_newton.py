"""Steps that cost one pass over the rows, where forming the Hessian would cost many."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

from pyglm.arrays import Array
from pyglm.design.rows import Rows
from pyglm.families.family import Information
from pyglm.softmax.likelihood import Softmax
from pyglm.solvers.likelihood import Point
from pyglm.solvers.newton import Secant

_STALE = 1.0  # a movement in eta after which the sample's Hessian is formed again


class Solver(NamedTuple):
    """What stands in the place of a Cholesky factor."""

    solve: Callable[[Array], Array]
    sound: bool = True


class WithoutHessian:
    """A `Softmax` as `newton` needs it, for a subclass whose `factor` finds the curvature."""

    canonical, linear, patience = True, False, 0.0

    def __init__(self, likelihood: Softmax) -> None:
        self.likelihood = likelihood

    def at(self, coef: Array, information: Information) -> Point:
        return self.likelihood.at(coef, None)._replace(gram=(), information="expected")

    def movement(self, step: Array, coef: Array) -> float:
        return self.likelihood.movement(step, coef)


class QuasiNewton(WithoutHessian):
    """BFGS, from the Hessian of a `sample` of the likelihood's rows."""

    def __init__(self, likelihood: Softmax, sample: Rows) -> None:
        super().__init__(likelihood)
        basis, totals = likelihood.basis, likelihood.totals
        self.share = sample.n / basis.rows.n
        ridge = 0.01 * totals.weight / totals.nobs * basis.column_reach() ** 2  # for what it missed
        ridge += 0.0 if likelihood.ridge is None else self.share * likelihood.ridge
        self.sampled = replace(likelihood, basis=basis.with_rows(sample), ridge=ridge)
        self.since: list[Point] = []  # the points from the last Hessian's on
        self.curvature: Any = None

    def factor(self, point: Point) -> Solver:
        since, coef = self.since, point.coef
        if not since or (len(since) > 1 and self.movement(coef - since[0].coef, coef) > _STALE):
            factor = self.sampled.factor(self.sampled.at(coef, "expected"))
            assert factor is not None  # under a ridge
            self.curvature, self.since = Solver(lambda v: self.share * factor.solve(v)), []
        if since:
            step, change = coef - since[-1].coef, since[-1].score - point.score
            self.curvature = Secant.after(self.curvature, step, change)
        self.since.append(point)
        return Solver(self.curvature.solve)
