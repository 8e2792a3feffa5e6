"""The covariance of Newey and West (1987), for rows that are a time series."""

from typing import Any

import numpy as np

from pyglm.arguments import check_count
from pyglm.arrays import Array
from pyglm.errors import GLMError
from pyglm.inference.unit_scores import UnitScores
from pyglm.model_frame.training import group_labels
from pyglm.results.results import Results


def newey_west(fit: Results, lags: int | None, order_by: Any) -> Array:
    """As `sandwich::NeweyWest(prewhite = FALSE)`."""
    training, n = fit.training, fit.training.design.rows.n
    if fit.call.freq_weights is not None:
        raise GLMError("vcov('HAC') needs a row for each time, and so no freq_weights=.")
    places = np.arange(n, dtype=np.uint32)
    if order_by is not None:
        assert training.frame is not None
        times = group_labels(training.frame, training.rows, order_by).codes
        places[np.argsort(times, kind="stable")] = places.copy()
    scores = UnitScores(fit, training.with_values(group=places), n, "vcov('HAC')")
    if lags is None:
        slopes = (fit.layout.assign > 0) | (not fit.model.term_labels)
        lags = _bandwidth(scores.times(1.0 * (slopes & ~fit.unestimated)))
    check_count("lags", lags, 0)
    if lags >= n:
        raise GLMError(f"lags={lags:,} must be less than the number of rows, {n:,}.")
    # Bartlett's weights, 1 - j / (lags + 1), are the overlaps of moving sums of lags + 1 rows.
    totals = np.pad(scores.whitened(), ((lags + 1, lags), (0, 0))).cumsum(0)
    moving = totals[lags + 1 :] - totals[: -lags - 1]
    return scores.sandwich(moving.T @ moving / (lags + 1))


def _bandwidth(series: Array) -> int:
    """The automatic lag of Newey and West (1994), for Bartlett's kernel."""
    n = len(series)
    lags = np.arange(1, min(int(4 * (n / 100) ** (2 / 9)), n - 1) + 1)
    covariances = np.array([series[:-j] @ series[j:] for j in lags])
    level = series @ series + 2 * covariances.sum()
    ratio = 2 * (lags @ covariances) / level if level else 0.0
    return min(int(1.1447 * (ratio**2 * n) ** (1 / 3)), n - 1)
