"""Effective degrees of freedom (Wood 2017, section 6.1.2), and the smoothing parameters."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from pyglm.arrays import Array
from pyglm.design.smooth_penalty import SmoothPenalty
from pyglm.estimation.solution import Solution
from pyglm.model_frame.coefficients import CoefficientLayout


def by_coefficient(solution: Solution) -> Array:
    """The diagonal of F = V X'WX, which maps the unpenalised estimates to the penalised."""
    edf = solution.marginal and solution.marginal.edf
    return 1.0 * ~(solution.aliased | solution.held) if edf is None else edf


def total(solution: Solution) -> float:
    """Those of the coefficients and of any grouped effects."""
    components = solution.marginal.components if solution.marginal else ()
    grouped = sum(own.edf for own in components) + absorbed(solution)
    return float(by_coefficient(solution).sum()) + grouped


def absorbed(solution: Solution) -> int:
    return solution.absorption.rank if solution.absorption else 0


def by_term(layout: CoefficientLayout, solution: Solution) -> pd.Series:
    """Their sum for each term, each level's smooth and each grouping factor's random effects."""
    terms = np.array(["", *layout.model.term_labels], object)[layout.assign]
    for _, smooth in layout.smooths:
        terms[smooth.penalty.columns] = smooth.label
    prefixes = np.array([own.prefix for own in layout.predictors], object)[layout.predictor]
    labels = np.where(layout.assign == 0, layout.names, prefixes + terms)
    edf = pd.Series(by_coefficient(solution), labels).iloc[: layout.reported.stop]
    edf = edf.groupby(level=0, sort=False).sum()
    components = solution.marginal.components if solution.marginal else ()
    for grouping, component in zip(layout.model.groups, components, strict=False):
        edf[grouping.name] = component.edf
    return edf.rename("edf")


def smoothing_parameters(layout: CoefficientLayout, solution: Solution) -> pd.Series:
    labels = [
        layout.predictors[k].prefix + smooth.label + str(j + 1) * (len(smooth.penalty.sp) > 1)
        for k, smooth in layout.smooths
        for j in range(len(smooth.penalty.sp))
    ]
    return pd.Series(solution.marginal.sp if solution.marginal else [], labels, float, "sp")


def for_tests(layout: CoefficientLayout, solution: Solution) -> Array:
    """The diagonal of 2F - FF, the larger count that allows for the bias of smoothing."""
    edf = by_coefficient(solution).copy()
    if solution.covariance is not None and solution.marginal and len(solution.marginal.sp):
        root, penalty = solution.covariance.dense_root(), sum(_penalties(layout, solution))
        shrinkage = root @ (root.T @ penalty)  # I - F
        edf += shrinkage.diagonal() - np.einsum("ij,ji->i", shrinkage, shrinkage)
    return edf


def for_aic(layout: CoefficientLayout, solution: Solution) -> float:
    """tr(V X'WX), where V allows for the estimation of the smoothing parameters too.

    That is the correction of Wood, Pya and Saefken (2016, section 4). As in mgcv it is at most the
    trace of 2F - FF.
    """
    marginal, count = solution.marginal, float(by_coefficient(solution).sum())
    if marginal is None or marginal.information is None or solution.covariance is None:
        return count
    root = solution.covariance.dense_root()
    root = np.linalg.qr(root[::-1].T).R.T[::-1]  # triangular: the inverse of H's Cholesky factor
    coef, spread = solution.coef, marginal.log_sp_covariance
    information, scale = (
        root.T @ marginal.information @ root,
        np.nan_to_num(marginal.dispersion, nan=1),
    )
    # How the estimates and that root move with each log(sp), in the root's own coordinates.
    score_changes, root_changes = [], []
    for penalty in _penalties(layout, solution):
        score_changes.append(root.T @ (penalty @ coef))
        change = root.T @ penalty @ root
        root_changes.append(np.tril(change, -1) + np.diag(change.diagonal() / 2))
    by_score, by_root = np.array(score_changes), np.array(root_changes)
    first = by_score @ information @ by_score.T / scale
    second = np.tensordot(by_root, information @ by_root, ((1, 2), (1, 2)))
    count += np.vdot(spread, first) + np.vdot(_bounded(spread), second)
    return float(min(count, for_tests(layout, solution).sum()))


def for_comparison(layout: CoefficientLayout, solution: Solution) -> float:
    """What a test between models counts beyond the edf: both of those allowances, as in mgcv."""
    allowed = for_tests(layout, solution).sum() + for_aic(layout, solution)
    return float(allowed - 2 * by_coefficient(solution).sum())


def _bounded(covariance: Array) -> Array:
    """Under a prior variance of 10 for each log(sp), past which the expansion would not hold."""
    return np.linalg.solve(np.eye(len(covariance)) + covariance / 10, covariance)


def _penalties(layout: CoefficientLayout, solution: Solution) -> Iterator[Array]:
    """Each smoothing parameter times its penalty, on all the coefficients."""
    assert solution.marginal is not None
    sp = iter(solution.marginal.sp)
    for _, smooth in layout.smooths:
        own: SmoothPenalty = smooth.penalty
        for unit in np.eye(len(own.sp)):
            matrix = np.zeros((layout.size, layout.size))
            matrix[np.ix_(own.columns, own.columns)] = own.matrix(next(sp) * unit)
            yield matrix
