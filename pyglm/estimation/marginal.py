"""What a fit with random effects or smooths estimates besides its coefficients."""

from typing import NamedTuple

import numpy as np

from pyglm.arrays import Array


class VarianceComponent(NamedTuple):
    """Of one grouping factor's random effects."""

    factor: Array  # F, for which their covariance is F F'
    rank: int  # below its width if a variance is 0, or a correlation is 1 or -1
    conditional_sd: Array  # of each effect, given the data and the coefficients: levels by columns
    edf: float

    @property
    def covariance(self) -> Array:
        return self.factor @ self.factor.T


class Marginal(NamedTuple):
    reml: bool  # whether the coefficients too were integrated out
    # -2 log marginal likelihood. Where the dispersion is known it lacks the saturated model's.
    criterion: float
    dispersion: float  # as it maximises that likelihood; NaN where it is known
    components: tuple[VarianceComponent, ...] = ()  # in the order of the model's groups
    # The rest is for smooths.
    sp: Array = np.empty(0)  # the smoothing parameters of each in turn
    log_sp_covariance: Array = np.empty((0, 0))  # with zeros for those that were given
    information: Array | None = None  # X'WX, with any grouped effects integrated out
    edf: Array | None = None  # of each coefficient
