"""The bias-reduced dispersion (Kosmidis, Kenne Pagui and Sartori 2020)."""

from collections.abc import Callable
from math import exp, log, nan

import numpy as np

from pyglm.arrays import Array, to_host
from pyglm.design.block import Block
from pyglm.design.rows import Rows
from pyglm.families import Family


def adjusted_dispersion(
    rows: Rows, family: Family, nobs: float, rank: int
) -> Callable[[float], float]:
    """The function from a deviance to the dispersion; 0 if no degree of freedom is left."""
    if family.dispersion is not None or nobs <= rank:
        return lambda deviance: family.dispersion or 0.0
    if family.var_power == 2:
        return _GammaDispersion(rows, nobs, rank)
    return lambda deviance: deviance / (nobs - rank)


class _GammaDispersion:
    """Solves deviance = E(deviance) - adjustment by the secant method, on the log scale.

    The right side depends only on the dispersion, so each call starts from the previous solution.
    """

    def __init__(self, rows: Rows, nobs: float, rank: int) -> None:
        self.rows, self.rank = rows, rank
        self.x, self.y, self.slope = nan, nan, 1.0  # log dispersion, log deviance, dy / dx
        self.df = nobs - rank

    def __call__(self, deviance: float) -> float:
        if not deviance > 0:
            return 0.0
        target = log(deviance)
        if np.isnan(self.x):
            self.x = log(deviance / self.df)
            self.y = self._log_deviance(self.x)
        for _ in range(60):
            step = float(np.clip((target - self.y) / self.slope, -1.0, 1.0))
            if abs(step) < 1e-7:
                break
            y = self._log_deviance(self.x + step)
            self.x, self.y, self.slope = self.x + step, y, max((y - self.y) / step, 0.05)
        return exp(self.x + step)

    def _log_deviance(self, x: float) -> float:
        dispersion = exp(x)
        mean, second, third = self.rows.reduce(lambda block: _cumulants(block, dispersion))
        return x + log(max(mean - (self.rank - 2) - third / second, 1e-300))


def _cumulants(block: Block, dispersion: float) -> Array:
    """The first three cumulants of deviance / dispersion, divided by 1, 2 and 4."""
    from scipy.special import digamma, zeta

    wt, freq = to_host(block.weights), block.values.get("freq")
    counts = np.ones(len(wt)) if freq is None else to_host(freq)
    weights, places = np.unique(wt[wt > 0] / counts[wt > 0], return_inverse=True)
    shape = weights / dispersion
    direct = [
        2 * shape * (np.log(shape) - digamma(shape)),
        2 * shape * (shape * zeta(2.0, shape) - 1),
        2 * shape * (2 * shape**2 * zeta(3.0, shape) - 1),
    ]
    r = 1 / shape  # asymptotic series avoid cancellation at large shapes
    series = [1 + r / 6 - r**3 / 60, 1 + r / 3 - r**3 / 15, 2 + r - r**3 / 3]
    return np.where(shape < 300, direct, series) @ np.bincount(places, counts[wt > 0])
