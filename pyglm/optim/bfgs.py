"""The BFGS update of an inverse Hessian (Nocedal and Wright 2006, 6.17)."""

from math import inf
from typing import NamedTuple

from pyglm.arrays import Array
from pyglm.optim.objective import Solver


class BFGS(NamedTuple):
    """(I - s y' / s'y) old (I - y s' / s'y) + s s' / s'y, for a step s and a gradient change y."""

    old: Solver
    step: Array
    change: Array
    curvature: float

    def solve(self, score: Array) -> Array:
        along = (self.step @ score) / self.curvature
        rest = self.old.solve(score - along * self.change)
        return rest + (along - (self.change @ rest) / self.curvature) * self.step


def bfgs_update(old: Solver, step: Array, change: Array, most: float = inf) -> Solver:
    """Skipped if the curvature is not positive, or changes by more than `most` times."""
    curvature = float(step @ change)
    trusted = curvature > 0
    if trusted and most < inf:
        trusted = curvature / most < float(change @ old.solve(change)) < most * curvature
    return BFGS(old, step, change, curvature) if trusted else old
