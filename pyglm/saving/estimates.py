"""The numbers of a saved model: coefficients, their covariance, and summary statistics."""

from typing import Any

import numpy as np
import pandas as pd

from pyglm.arrays import Array
from pyglm.call import Call
from pyglm.estimation.separation import Direction
from pyglm.estimation.solution import Solution
from pyglm.estimation.totals import Totals
from pyglm.families import Family
from pyglm.model_frame.coefficients import AnyModel, CoefficientLayout, predictors_of
from pyglm.optim.cholesky import Covariance
from pyglm.results.results import Results
from pyglm.results.robust import RobustCovariance, WorkingCorrelation
from pyglm.saving.record import Record, is_constant


def write_estimates(fit: Results) -> dict[str, Any]:
    solution = fit.solution
    return {
        "names": fit.model.names.tolist(),
        "predictors": _write_predictors(fit.layout),
        "values": solution.coef,
        "aliased": np.flatnonzero(solution.aliased),
        "at_bounds": np.flatnonzero(solution.held),
        "null_vector": solution.null,
        "free_vector": solution.free,
        "likelihood_roots": fit.likelihood_roots,
        "covariance": _write_covariance(solution.covariance, fit.robust),
        "separation": _write_separation(solution),
        "column_means": None if np.isnan(fit.column_means).any() else fit.column_means,
    }


def write_statistics(fit: Results) -> dict[str, Any]:
    solution = fit.solution
    return {
        "observations": fit.nobs,
        "omitted": fit.omitted,
        "total_weight": float(solution.totals.weight),
        "response_mean": solution.totals.mean,
        "response_mean_absolute": solution.totals.magnitude,
        "offset_mean": solution.totals.offset,
        "weighted": solution.totals.weighted,
        "has_offset": solution.totals.has_offset,
        "deviance": float(fit.deviance),
        "null_deviance": fit.null_deviance,
        "pearson": float(solution.pearson),
        "loglik": fit.loglik,
        "saturated_loglik": fit.saturated_loglik,
        "converged": fit.converged,
        "boundary": fit.boundary,
        "deviance_history": fit.history,
    }


def read_solution(estimates: Record, statistics: Record, family: Family, p: int) -> Solution:
    directions, infinite = _read_separation(estimates, p)
    return Solution(
        family=family,
        totals=_read_totals(statistics),
        coef=estimates.array("values", p),
        aliased=_mask(estimates, "aliased", p),
        held=_mask(estimates, "at_bounds", p) if estimates.has("at_bounds") else None,
        covariance=_read_covariance(estimates, p),
        deviance=statistics.number("deviance"),
        pearson=statistics.number("pearson"),
        converged=statistics.flag("converged"),
        history=statistics.labels("deviance_history", (int, float)),
        boundary=statistics.flag("boundary"),
        directions=directions,
        infinite=infinite,
        null=estimates.array("null_vector", p) if estimates.has("null_vector") else None,
        free=estimates.array("free_vector", p) if estimates.has("free_vector") else None,
    )


def restore_statistics(fit: Results, estimates: Record, statistics: Record) -> None:
    """Give a fit without rows the statistics that it would compute from them."""
    fit.omitted = statistics.count("omitted")
    fit.null_deviance, fit.loglik = statistics.number("null_deviance"), statistics.number("loglik")
    saturated = statistics.optional(statistics.number, "saturated_loglik")
    if saturated is None:  # which is 0 if the responses were 0s and 1s, and is not known otherwise
        saturated = 0.0 if np.isclose(fit.loglik, -fit.deviance / 2) else np.nan
    roots = estimates.optional(
        lambda key: np.array(estimates.labels(key, (int, float))), "likelihood_roots"
    )
    estimates.require(
        roots is None or len(roots) == len(fit.solution.coef),
        "likelihood_roots",
        "one for each coefficient",
    )
    vars(fit).update(saturated_loglik=saturated, likelihood_roots=roots)
    p, known = len(fit.model.names), estimates.has("column_means")
    fit.column_means = estimates.array("column_means", p) if known else np.full(p, np.nan)


def _read_totals(record: Record) -> Totals:
    nobs = record.number("observations")
    record.require(0 < nobs < np.inf, "observations", "a positive number")
    return Totals(
        nobs=nobs,
        weight=record.number("total_weight"),
        mean=record.number("response_mean"),
        magnitude=record.number("response_mean_absolute"),
        offset=record.number("offset_mean"),
        weighted=record.flag("weighted"),
        has_offset=record.flag("has_offset"),
    )


def _mask(record: Record, key: str, size: int) -> Array:
    mask = np.zeros(size, bool)
    mask[record.positions(key, size)] = True
    return mask


def write_parameters(fit: Results) -> list[dict[str, Any]]:
    """Those besides the coefficients and Pearson's dispersion."""
    name, value, gee = fit.family.parameter_name, fit.family.parameter, fit.working_correlation
    entries = [{"name": name, "value": value, "se": fit.theta_se}] if name else []
    if gee is not None:
        table = gee.value if isinstance(gee.value, pd.DataFrame) else None
        matrix = (
            {}
            if table is None
            else {"value": table.to_numpy(), "times": [_plain(t) for t in table.index]}
        )
        entries.append({"name": "correlation", **gee._asdict(), **matrix})
    return entries


def _plain(time: object) -> object:
    return time if is_constant(time) else str(time)


def read_parameter_se(file: Record, family: Family) -> float:
    se = np.nan
    for entry in file.records("parameters"):
        if entry.choice("name", "correlation", family.parameter_name) != "correlation":
            entry.require(entry.number("value") == family.parameter, "value", "that of the family")
            se = entry.number("se")
    return se


def read_correlation(file: Record) -> WorkingCorrelation | None:
    for entry in (e for e in file.records("parameters") if e.text("name") == "correlation"):
        if entry.has("times"):
            times = list(entry.labels("times"))
            value = pd.DataFrame(entry.array("value", len(times), len(times)), times, times)
        else:
            value = entry.number("value")
        return WorkingCorrelation(value, entry.number("dispersion"), entry.number("qic"))
    return None


def _write_predictors(layout: CoefficientLayout) -> list[dict[str, Any]]:
    everything = len(layout.model.assign)
    return [
        {"name": own.name, "columns": None if len(columns) == everything else columns}
        for own, columns in zip(layout.predictors, layout.columns, strict=True)
    ]


def read_layout(estimates: Record, call: Call, model: AnyModel) -> CoefficientLayout:
    names, size = estimates.texts("names"), len(model.assign)
    matching = len(names) == size and list(names) == model.names.tolist()
    estimates.require(matching, "names", "those of the model's columns")
    predictors, entries = predictors_of(call, model), estimates.records("predictors")
    matching = [entry.constant("name") for entry in entries] == [own.name for own in predictors]
    estimates.require(matching, "predictors", "those of the family")
    columns = [
        np.array(entry.positions("columns", size) if entry.has("columns") else range(size), np.intp)
        for entry in entries
    ]
    return CoefficientLayout(model, predictors, tuple(columns), call.hides_intercept)


def _write_covariance(model: Covariance | None, robust: RobustCovariance | None) -> dict[str, Any]:
    if robust is not None:
        own = {"name": robust.name, "matrix": np.nan_to_num(robust.matrix), "df": robust.df}
        return {"type": "robust", **own, "model": _write_covariance(model, None)}
    if model is None:
        return {"type": "unavailable"}
    return {"type": "model", "root": model.root, "diagonal": model.extra}


def _read_covariance(estimates: Record, size: int) -> Covariance | None:
    record = estimates.record("covariance")
    if record.choice("type", "model", "robust", "unavailable") == "robust":
        record = record.record("model")
    if record.choice("type", "model", "unavailable") == "unavailable":
        return None
    return Covariance(record.array("root", size, None), record.array("diagonal", size))


def read_robust(estimates: Record, size: int) -> RobustCovariance | None:
    record = estimates.record("covariance")
    if record.text("type") != "robust":
        return None
    df = record.optional(record.number, "df")
    return RobustCovariance(record.text("name"), record.array("matrix", size, size), df)


def _write_separation(solution: Solution) -> dict[str, Any] | None:
    if solution.infinite is None:
        return None
    directions = [{"vector": d.vector, "threshold": d.threshold} for d in solution.directions]
    return {"signs": solution.infinite, "directions": directions}


def _read_separation(estimates: Record, size: int) -> tuple[tuple[Direction, ...], Array | None]:
    if not estimates.has("separation"):
        return (), None
    record = estimates.record("separation")
    directions = tuple(
        Direction(d.array("vector", size), d.number("threshold"))
        for d in record.records("directions")
    )
    return directions, record.array("signs", size)
