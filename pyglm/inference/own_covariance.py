"""The covariance that a call's `vcov=`, `cluster=`, `design=` or `correlation=` gives its fit."""

from math import inf

import numpy as np
import pandas as pd

from pyglm.arrays import Array, to_host
from pyglm.data.variables import Level, label
from pyglm.errors import GLMError, check_choice, listing, warn
from pyglm.estimation.correlation import STRUCTURES
from pyglm.estimation.gee import gee
from pyglm.estimation.likelihood import quiet
from pyglm.inference.covariance import cluster_columns, sandwich, without_negative_eigenvalues
from pyglm.inference.design_based import design_covariance
from pyglm.model_frame.training import group_labels
from pyglm.parallel import serial_blas
from pyglm.results.results import Results
from pyglm.results.robust import RobustCovariance, WorkingCorrelation


def own_covariance(fit: Results) -> RobustCovariance | None:
    call = fit.call
    if call.design is not None:
        return design_covariance(fit, call.design)
    if call.cluster is None and call.vcov in (None, "model"):
        return None
    found = sandwich(fit, call.vcov, call.cluster)
    name, matrix = found.name, found.matrix
    if (matrix.diagonal() < 0).any():
        warn("Multi-way clustering gave a negative variance, so negative eigenvalues are set to 0.")
        matrix = without_negative_eigenvalues(matrix, fit.undefined)
    name = name if call.cluster is None else f"{name}, {_clustered(fit)}"
    return RobustCovariance(name, matrix, found.df)


def _clustered(fit: Results) -> str:
    columns = cluster_columns(fit.call.cluster)
    named = all(isinstance(column, str) for column in columns)
    return f"clustered by {' and '.join(columns)}" if named else "clustered"


def solve_gee(fit: Results) -> None:
    """Take a new fit from the independence estimates to those of its working correlation."""
    call, training, start = fit.call, fit.training, fit.solution
    check_choice("correlation", call.correlation, STRUCTURES)
    if start.directions or start.boundary or not (start.converged and start.rank):
        cause = f", since {listing(fit.separation)} can fit some rows perfectly" * bool(
            start.directions
        )
        raise GLMError(
            f"correlation= needs finite, interior estimates under independence, and there are "
            f"none{cause}. Simplify the model, or use cluster= alone."
        )
    order, cluster, time, times = _in_order(fit)
    correlation = STRUCTURES[str(call.correlation)](cluster, time)
    if len(correlation.starts) < 2:
        raise GLMError("cluster= puts all rows in one cluster. It needs two or more.")
    with quiet(), serial_blas():
        found = gee(training.design, order, start, correlation, call.control)
    value = correlation.value
    value = value if isinstance(value, float) else pd.DataFrame(value, times, times)
    name = f"GEE sandwich, {_clustered(fit)} ({len(correlation.starts):,} clusters)"
    fit.solution, fit.robust = found.solution, RobustCovariance(name, found.sandwich, inf)
    fit.working_correlation = WorkingCorrelation(value, found.dispersion, found.qic)


def _in_order(fit: Results) -> tuple[Array, Array, Array, list[Level]]:
    """The rows with weight, by cluster and time; their clusters and times; the times' labels."""
    call, training = fit.call, fit.training
    assert training.frame is not None
    column, *others = cluster_columns(call.cluster)
    if others:
        raise GLMError("correlation= takes one column as cluster=. Paste the columns into one.")
    used = np.flatnonzero(training.design.rows.column(lambda block: to_host(block.weights) > 0))
    clusters = group_labels(training.frame, training.rows, column)
    cluster = clusters.codes[used].astype(np.intp)
    if call.time is None:  # the order of each cluster's rows
        order = np.argsort(cluster, kind="stable")
        time = np.arange(len(order)) - np.searchsorted(cluster[order], cluster[order])
        return used[order], cluster[order], time, list(range(1, time.max() + 2))
    times = group_labels(training.frame, training.rows, call.time)
    present, time = np.unique(times.codes[used], return_inverse=True)
    order = np.argsort(cluster * len(present) + time, kind="stable")
    cluster, time, labels = cluster[order], time[order], [times.levels[i] for i in present]
    repeats = (np.diff(cluster) == 0) & (np.diff(time) == 0)
    if repeats.any() and call.correlation in ("ar1", "unstructured"):
        at = repeats.argmax()
        raise GLMError(
            f"Cluster {label(clusters.levels[cluster[at]])} has two rows at time "
            f"{label(labels[time[at]])}. Give each its own time, or use 'exchangeable'."
        )
    return used[order], cluster, time, labels
