"""Tests that a smooth is zero."""

from math import inf, nan
from statistics import fmean

import numpy as np
import pandas as pd

from pyglm.arrays import Array
from pyglm.results import effective_df
from pyglm.results.printing import format_numbers, format_p_values
from pyglm.results.results import Results

Test = tuple[float, Array, Array]  # degrees of freedom, statistics, and their weights on squares

_STEP = 0.05


def smooth_table(fit: Results) -> pd.DataFrame:
    """For each smooth, its effective degrees of freedom and Wood's (2013) test that it is zero.

    The `statistic` is a chi-square on about `ref_df` degrees of freedom, or where the dispersion is
    estimated an F. As in mgcv, the test takes the smoothing parameters as known.

    >>> table = glm("Purchased ~ s(Age) + Gender", ads, binomial()).smooth_table()
    >>> list(table.index), list(table.columns)
    (['s(Age)'], ['edf', 'ref_df', 'statistic', 'p_value'])
    """
    return table_under(fit, fit.dispersion, fit.df_wald)


def table_under(fit: Results, dispersion: float, df_residual: float) -> pd.DataFrame:
    layout, solution = fit.layout, fit.solution
    edf, ranks = effective_df.by_coefficient(solution), effective_df.for_tests(layout, solution)
    labels, rows = [], []
    for k, (name, _, penalty) in layout.smooths:
        columns = penalty.columns[~(solution.aliased | solution.held)[penalty.columns]]
        rank, statistic, p_value = ranks[columns].sum(), nan, nan
        testable = len(columns) and not fit.undefined[columns].any() and dispersion > 0
        if testable and fit.model_covariance:
            vanishes = len(penalty.root) == len(penalty.columns)
            rank, both, weights = (_all_penalised if vanishes else _truncated)(fit, columns, rank)
            statistic = both.mean() / dispersion / (rank if df_residual < inf else 1.0)
            p_value = fmean(upper_tail(x / dispersion, weights, df_residual) for x in both)
        labels.append(layout.predictors[k].prefix + name)
        rows.append((edf[columns].sum(), rank, statistic, p_value))
    return pd.DataFrame(rows, labels, ["edf", "ref_df", "statistic", "p_value"], float)


def _truncated(fit: Results, columns: Array, rank: float) -> Test:
    """A Wald test of the leading principal components of the smooth's values (Wood 2013a).

    A fractional rank mixes the last two. Their signs are arbitrary, so there are two statistics.
    """
    root, marginal = fit.inverse_information().dense_root()[columns], fit.solution.marginal
    metric = np.diag(1 / np.linalg.norm(root, axis=1))  # any serves without a penalty
    if marginal and marginal.information is not None:
        scaled = metric.diagonal()[:, None] * metric.diagonal()
        values, vectors = np.linalg.eigh(marginal.information[np.ix_(columns, columns)] / scaled)
        metric = (vectors * np.sqrt(values.clip(0))).T @ metric
    vectors, spreads, _ = np.linalg.svd(metric @ root, full_matrices=False)
    spreads = spreads[spreads >= 1e-7 * spreads[0]] + 1e-300
    z = metric @ fit.solution.coef[columns] @ vectors[:, : len(spreads)] / spreads
    rank = round(min(max(rank, 1.0), len(z)), 9)
    k, part = int(rank), rank % 1
    before, last, sides = z[k - 1], z[k] if part else 0.0, np.array([1, -1])
    both = z[:k] @ z[:k] + part * last**2 + sides * (2 * part * (1 - part)) ** 0.5 * before * last
    return rank, both, np.append(np.ones(k - 1), (1 + part + sides * (1 - part**2) ** 0.5) / 2)


def _all_penalised(fit: Results, columns: Array, _: float) -> Test:
    """For a smooth that its penalty can shrink to zero, as a random effect's does (Wood 2013b)."""
    root, marginal = fit.inverse_information().dense_root(), fit.solution.marginal
    assert marginal is not None
    rotation, upper = np.linalg.qr(root[columns].T)
    z, whitened = np.linalg.solve(upper.T, fit.solution.coef[columns]), root @ rotation
    weights = np.linalg.eigvalsh(whitened.T @ marginal.information @ whitened)  # the variances of z
    return int(sum(weights >= 3e-13 * weights[-1])), np.array([z @ z]), weights.clip(0)


def upper_tail(x: float, weights: Array, df: float) -> float:
    """P(sum_j weights[j] z_j^2 > x v), for standard normal z, and v a chi-square over its `df`.

    The moment generating function is inverted by the trapezoidal rule, on a path through its saddle
    point that bends to the right (Rice 1980). So small probabilities keep their digits.
    """
    if x <= 1e-20 * weights.max() or not weights.any():
        return 1.0
    x, weights = x / weights.max(), weights / weights.max()

    def exponent(s: Array) -> Array:
        shift = s * x if df == inf else df / 2 * np.log(1 + 2 * s * x / df)
        return -np.log(1 - 2 * np.outer(s, weights)).sum(1) / 2 - shift - np.log(s)

    candidates = 0.5 / (1 + np.exp(np.arange(-16, 10, 0.05)))
    saddle = candidates[exponent(candidates).argmin()]
    width = (2 * np.square(weights / (1 - 2 * saddle * weights)).sum() + saddle**-2) ** -0.5
    u, bend = np.arange(_STEP / 2, 60, _STEP), 3 / (10 + len(weights))
    path = saddle + width * (1j * np.sinh(u) + bend * (np.cosh(u) - 1))
    slope = width * (1j * np.cosh(u) + bend * np.sinh(u))
    return min(max(float((np.exp(exponent(path)) @ slope).imag) * _STEP / np.pi, 0.0), 1.0)


def printed(table: pd.DataFrame, df: float) -> tuple[list[str], dict[str, list[str]], Array]:
    """The labels, columns and p-values of a summary's table of smooths."""
    titles, values = ("edf", "Ref.df", "F" if df < inf else "Chi.sq"), table.to_numpy().T
    columns = dict(zip(titles, (format_numbers(x.round(3), 4) for x in values), strict=False))
    return list(table.index), columns | {"p-value": format_p_values(values[-1])}, values[-1]
