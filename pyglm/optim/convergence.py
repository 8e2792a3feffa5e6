"""The convergence test, which every reported optimum has passed.

It uses the Newton step H^-1 g. The score g and the information H must be those of the point itself:
a step from an earlier or a quasi-Newton H can be short far from the optimum.
"""

from math import inf
from typing import NamedTuple

from pyglm.arrays import Array

UNSEEN_STEP = 1e-6  # so short that rounding can hide what it does to the deviance


class Step(NamedTuple):
    vector: Array
    size: float  # its effect on the linear predictor, in units of eta
    decrement: float  # g' H^-1 g, the predicted decrease in deviance


def has_converged(step: Step, deviance: float, tolerance: float, previous: float = inf) -> bool:
    """Whether the step is negligible, or is rounding noise no shorter than the `previous` step."""
    gain = step.decrement / (abs(deviance) or inf)
    if step.size <= tolerance and (gain <= tolerance or step.size <= 1e-14):
        return True
    return 0.7 * previous <= step.size <= (UNSEEN_STEP if gain <= 1e-13 else 1e-11)
