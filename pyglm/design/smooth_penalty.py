"""The penalty of one smooth, in the form that the choice of its smoothness needs."""

from __future__ import annotations

from collections.abc import Sequence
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


def joint_root(
    smooths: Sequence[SmoothPenalty], sp: NDArray[np.float64], size: int
) -> NDArray[np.float64]:
    """A root of the whole penalty on so many columns, at each smooth's `sp` in turn."""
    roots = [np.zeros((0, size))]
    for smooth in smooths:
        own, sp = sp[: len(smooth.sp)], sp[len(smooth.sp) :]
        roots.append(np.zeros((len(smooth.root), size)))
        roots[-1][:, smooth.columns] = np.sqrt(own @ smooth.weights)[:, None] * smooth.root
    return np.concatenate(roots)
