"""The penalty of one smooth, in the form that the choice of its smoothness needs."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray


class SmoothPenalty(NamedTuple):
    """The penalty ``S = root' diag(sum_j sp[j] * weights[j]) root`` on some model columns.

    The penalties of a tensor product commute, so one root serves them all, and
    the log determinant of ``S`` is a sum of logarithms (Wood 2017, section 6.2.7).
    """

    columns: NDArray[np.intp]
    """The positions, among the model's columns, of the smooth's k columns."""
    root: NDArray[np.float64]
    """A matrix of rank by k, with independent rows."""
    weights: NDArray[np.float64]
    """For each smoothing parameter, a nonnegative weight on each row of ``root``."""
    sp: NDArray[np.float64]
    """Each smoothing parameter, or NaN where it is to be estimated."""

    def matrix(self, sp: NDArray[np.float64]) -> NDArray[np.float64]:
        """Return the k by k penalty at the smoothing parameters ``sp``."""
        return (self.root.T * (sp @ self.weights)) @ self.root
