"""The inverse of X'WX, from which every test and diagnostic starts."""

import numpy as np

from pyglm.arrays import Array
from pyglm.errors import GLMError
from pyglm.solvers.cholesky import Covariance
from pyglm.solvers.solution import Solution


def unscaled_covariance(solution: Solution, purpose: str) -> Covariance:
    """The inverse of X'WX, or an error that says what it was wanted for."""
    if solution.covariance is None:
        raise GLMError(
            f"{purpose} needs the covariance of the estimates, which a penalised or failed fit "
            "does not have. Fit the model without a penalty, to convergence."
        )
    return solution.covariance


def dense_root(covariance: Covariance, chosen: Array | slice = slice(None)) -> Array:
    """An R with R R' the covariance of the chosen coefficients. It keeps twice the digits."""
    extra = covariance.extra[chosen]
    own = np.equal.outer(np.arange(len(extra)), np.flatnonzero(extra)) * np.sqrt(extra)[:, None]
    return np.hstack([covariance.root[chosen], own])
