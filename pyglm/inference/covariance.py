"""The `cluster=` and `vcov=` arguments, checked and put in order."""

from copy import copy
from dataclasses import replace
from math import nan
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from pyglm.arrays import Array
from pyglm.errors import GLMError, check_choice, listing
from pyglm.formula.limits import check_sandwich
from pyglm.inference.autocorrelated import newey_west
from pyglm.inference.clustered import clustered
from pyglm.inference.partialled import partialled
from pyglm.inference.sandwich import TYPES, heteroscedastic
from pyglm.optim.sparse_covariance import SparseCovariance
from pyglm.refusals import check_offered
from pyglm.results.results import Results
from pyglm.results.robust import RobustCovariance

F = TypeVar("F", bound=Results)

_MOST_WAYS = 8  # each further way doubles the work


def using(fit: F, vcov: Any) -> F:
    """A copy of the fit that reports the covariance that a `vcov=` argument asks for."""
    if vcov is None:
        return fit
    other, name = copy(fit), vcov if isinstance(vcov, str) else "from the vcov given"
    other.robust = None if name == "model" else RobustCovariance(name, finite_covariance(fit, vcov))
    if other.robust and fit.robust:
        other.robust = replace(other.robust, df=fit.robust.df)
    vars(other).pop("likelihood_roots", None)
    return other


def requested(fit: Results, vcov: Any) -> Array:
    """The matrix that a `vcov=` argument asks for; by default the fit's own."""
    if (vcov is None and fit.robust is None) or (isinstance(vcov, str) and vcov == "model"):
        return fit.unscaled_vcov().to_numpy() * fit.dispersion
    return blanked(fit, finite_covariance(fit, vcov))


def finite_covariance(fit: Results, vcov: Any) -> Array:
    """Likewise for the finite parts of the coefficients, as their combinations need it."""
    check_offered(fit.call, "vcov")
    if vcov is None and fit.robust is not None:
        return fit.robust.matrix.copy()
    if not isinstance(vcov, str | None):
        return _given(fit, vcov)
    check_choice("vcov", vcov, (None, *TYPES, "HAC", "model"))
    if vcov in (None, "model"):
        return fit.inverse_information("vcov=").matrix() * fit.dispersion
    return sandwich(fit, vcov, None).matrix


def sandwich(
    fit: Results, kind: str | None, cluster: Any, lags: int | None = None, order_by: Any = None
) -> RobustCovariance:
    """As `Fit.vcov` describes it, for the finite parts of the coefficients."""
    check_offered(fit.call, "sandwich")
    if isinstance(fit.solution.covariance, SparseCovariance):
        check_sandwich(fit.layout.size)
    absorbs, df = fit.solution.absorption is not None, None
    kind = ("HC1" if absorbs else "HC0") if kind is None else kind
    if kind == "HAC" and cluster is None:
        return RobustCovariance(kind, newey_west(partialled(fit), lags, order_by))
    check_choice("type", kind, TYPES)
    if lags is not None or order_by is not None:
        raise GLMError("lags= and order_by= belong to vcov('HAC').")
    columns = [] if cluster is None else cluster_columns(cluster)
    if fit.formula is None and any(isinstance(column, str) for column in columns):
        raise GLMError(
            "A fit by glm_fit has no table in which to look up a cluster's name. "
            "Pass the values, one for each row."
        )
    if columns:
        matrix, clusters = clustered(fit, kind, columns)
        df = clusters - 1 if absorbs and fit.family.dispersion is None else None
    else:
        matrix = heteroscedastic(fit, kind)
    if len(columns) < 2:
        np.fill_diagonal(matrix, matrix.diagonal().clip(0))  # sums of squares, but for rounding
    return RobustCovariance(kind, matrix, df)


def blanked(fit: Results, matrix: Array) -> Array:
    """The matrix with NaN for the coefficients that have no finite estimate."""
    undefined = fit.undefined
    matrix[undefined], matrix[:, undefined] = nan, nan
    return matrix


def cluster_columns(cluster: Any) -> list[Any]:
    """The ways of clustering, each a name or a label for every row."""
    if isinstance(cluster, str):
        return [cluster]
    if isinstance(cluster, pd.DataFrame):
        columns = [column for _, column in cluster.items()]
    elif not hasattr(cluster, "__len__"):
        raise GLMError(
            f"cluster={cluster!r} must be a column's name, its values, or a list of these."
        )
    elif isinstance(cluster, list | tuple):
        several = len(cluster) <= _MOST_WAYS and all(hasattr(c, "__len__") for c in cluster)
        columns = list(cluster) if several else [cluster]
    else:
        columns = list(np.asarray(cluster).T) if len(np.shape(cluster)) == 2 else [cluster]
    if not 1 <= len(columns) <= _MOST_WAYS:
        raise GLMError(f"cluster= takes 1 to {_MOST_WAYS} columns, but it has {len(columns):,}.")
    return columns


def _given(fit: Results, given: Any) -> Array:
    """A user's matrix, in the coefficients' order. It may leave out the aliased ones, as R does."""
    shown = fit.layout.reported
    names, aliased, undefined = (
        fit.layout.names[shown],
        fit.solution.aliased[shown],
        fit.undefined[shown],
    )
    if isinstance(given, pd.DataFrame) and not isinstance(given.columns, pd.RangeIndex):
        given = _by_name(given, names, names[~undefined])
    try:
        values = np.array(given, np.float64)
    except (TypeError, ValueError):
        raise GLMError(
            f"vcov= must be one of {listing(TYPES)} or a matrix of numbers, such as "
            f"fit.vcov(cluster='id'), but it is a {type(given).__name__}."
        ) from None
    if values.shape == ((~aliased).sum(),) * 2 and aliased.any():
        values, kept = np.full((len(names), len(names)), nan), values
        values[np.ix_(~aliased, ~aliased)] = kept
    if values.shape != (len(names), len(names)):
        raise GLMError(
            f"vcov= has shape {values.shape}, but needs a row and a column for each of the "
            f"{len(names):,} coefficients."
        )
    values = fit.layout.padded(fit.layout.padded(values).T).T  # a nuisance is taken as known
    _check_covariance(blanked(fit, values), fit.layout.names, fit.undefined)
    return values


def _by_name(given: pd.DataFrame, names: Any, needed: Any) -> pd.DataFrame:
    for labels in (given.index, given.columns):
        if not labels.is_unique:
            raise GLMError(f"vcov= names {listing(labels[labels.duplicated()])} more than once.")
        if len(missing := needed.difference(labels, sort=False)):
            raise GLMError(f"vcov= lacks {listing(missing)}. Is it from another model?")
        if len(extra := labels.difference(names, sort=False)):
            raise GLMError(f"vcov= has {listing(extra)}, which this model does not.")
    return given.reindex(index=names, columns=names)


def _check_covariance(matrix: Array, names: Any, undefined: Array) -> None:
    wrong = ~undefined & ~(np.isfinite(matrix) | undefined).all(1)
    if wrong.any():
        raise GLMError(f"vcov= is missing or infinite for {listing(names[wrong])}.")
    if (negative := matrix.diagonal() < 0).any():
        raise GLMError(
            f"vcov= gives {listing(names[negative])} a negative variance. Multi-way clustering "
            "can do so with few clusters: cluster on one column, or pass fix=True to vcov()."
        )
    se = np.sqrt(matrix.diagonal())
    if (abs(matrix - matrix.T) > 1e-4 * np.outer(se, se)).any():
        raise GLMError("vcov= is not symmetric, so it is not a covariance matrix.")


def without_negative_eigenvalues(matrix: Array, undefined: Array) -> Array:
    """The nearest positive semidefinite matrix."""
    defined = np.ix_(~undefined, ~undefined)
    if np.isfinite(matrix[defined]).all():
        values, vectors = np.linalg.eigh(matrix[defined])
        matrix[defined] -= (vectors * np.minimum(values, 0.0)) @ vectors.T
    return matrix
