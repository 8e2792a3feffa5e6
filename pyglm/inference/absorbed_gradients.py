"""The delta method for averages, whose gradients are in the absorbed effects as well."""

from copy import copy
from dataclasses import replace

import numpy as np

from pyglm.arrays import Array
from pyglm.errors import GLMError
from pyglm.inference.covariance import sandwich
from pyglm.inference.sandwich import TYPES
from pyglm.optim.covariance import Covariance
from pyglm.results.absorbed import with_dummies
from pyglm.results.results import Results


def involves_effects(fit: Results, gradients: Array) -> bool:
    """Whether those in the effects, or in their level, exceed the rounding of a difference."""
    own, effects = np.split(abs(gradients), [fit.layout.size], axis=1)
    return bool((effects.sum(1) + own[:, 0] > 1e-9 * own.max(1, initial=0.0)).any())


def variances(fit: Results, gradients: Array) -> Array:
    """Of rows with a gradient in the coefficients and then in each term's table of effects.

    NaN where some rows had a level that the fit did not see.
    """
    problem, whole, covariance = with_dummies(fit)
    own, effects = np.split(gradients.T, [fit.layout.size])
    own, cells = own[~fit.solution.held], problem.cells.from_tables(effects)
    own = own - np.outer(whole.centres, own[0])
    extended = np.concatenate([cells[whole.live], own[whole.own]])
    unseen = np.zeros(len(gradients), bool)
    for column in problem.cells.intercepts.values():
        sums, sizes = cells[column.cells].sum(0), abs(cells[column.cells]).sum(0)
        unseen |= abs(sums - gradients[:, 0]) > 1e-6 * (sizes + abs(gradients[:, 0]))
    if fit.robust is None:
        found = fit.dispersion * covariance.variances(extended.T)
    else:
        found = _robust(fit, whole.raw(covariance.dot(extended)))
    return np.where(unseen, np.nan, found)


def _robust(fit: Results, influence: Array) -> Array:
    """From the raw coefficients of each one's influence function."""
    assert fit.robust is not None
    assert fit.solution.absorption is not None
    kind, _, clustered = fit.robust.name.partition(", ")
    if kind not in TYPES:
        raise GLMError(
            f"This covariance ({fit.robust.name}) does not cover the absorbed effects, on which "
            "the averages depend. Pass vcov='model' or 'HC1', or fit with cluster=."
        )
    other, count = copy(fit), influence.shape[1]
    other.solution = replace(
        fit.solution,
        covariance=Covariance(np.eye(count), np.zeros(count)),
        absorption=fit.solution.absorption._replace(partialled=influence),
    )
    return sandwich(other, kind, fit.call.cluster if clustered else None).matrix.diagonal().clip(0)
