"""Linear predictors that are infinite in every row, such as a zero part with no excess zeros."""

import numpy as np

from pyglm.estimation.whole_limits import limits_reached
from pyglm.results.results import Results

_NO_THETA = 1e-6  # below which truncated counts are at their limit


def limits(fit: Results) -> dict[int, str]:
    """What that means, by each such predictor's position."""
    layout = fit.layout
    if not (any(any(own.limits) for own in layout.predictors) and fit.model.intercept):
        return {}
    sides = limits_reached(layout.predictor, layout.column, fit.solution)
    if layout.predictors[-1].nuisance and fit.theta is not None and fit.theta < _NO_THETA:
        sides[len(layout.predictors) - 1] = 0
    return {k: text for k in sorted(sides) if (text := layout.predictors[k].limits[sides[k]])}


def unexplained_separation(fit: Results) -> list[str]:
    """The infinite coefficients that `limits` does not account for."""
    if not (separation := fit.separation):
        return separation
    explained = fit.layout.names[np.isin(fit.layout.predictor, list(limits(fit)))]
    return [name for name in separation if name not in explained]
