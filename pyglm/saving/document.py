"""A whole fit as the sections of a file. The manual's page on saving defines every field."""

from collections.abc import Callable, Container
from dataclasses import replace
from typing import Any, TypeAlias, TypeVar

from pyglm.call import Call
from pyglm.control import Control
from pyglm.estimation.solution import Solution
from pyglm.model_frame.coefficients import CoefficientLayout
from pyglm.penalty import Penalty
from pyglm.results.results import Results
from pyglm.saving.absorbed import with_absorption, write_absorption
from pyglm.saving.estimates import (
    read_correlation,
    read_layout,
    read_parameter_se,
    read_robust,
    read_solution,
    restore_statistics,
    write_estimates,
    write_parameters,
    write_statistics,
)
from pyglm.saving.families import read_family, write_family
from pyglm.saving.marginal import read_marginal, write_marginal
from pyglm.saving.predictors import read_model, write_model
from pyglm.saving.record import Record
from pyglm.saving.rowless import BY_ROW
from pyglm.saving.supplied import Supplied
from pyglm.survey import Survey

F = TypeVar("F", bound=Results)
Builder: TypeAlias = Callable[[Call, CoefficientLayout, Solution, None], F]


def write_fit(fit: Results, columns: Container[str] | None) -> dict[str, Any]:
    """`columns` are those of the fit's table, if they are known."""
    return {
        "call": _write_call(fit.call),
        "family": write_family(fit.family),
        "model": write_model(fit.model, columns),
        "statistics": write_statistics(fit),
        "parameters": write_parameters(fit),
        "coefficients": write_estimates(fit),
        "absorbed": write_absorption(fit.solution),
        "marginal": write_marginal(fit),
    }


def read_fit(record: Record, supplied: Supplied, build: Builder[F]) -> F:
    call = _read_call(record.record("call"), supplied)
    family = read_family(record.record("family"), supplied)
    estimates, statistics = record.record("coefficients"), record.record("statistics")
    model = read_model(record.record("model"), call.formula, estimates.texts("names"), supplied)
    layout = read_layout(estimates, call, model)
    solution = read_solution(estimates, statistics, family, layout.size)
    effects = tuple(grouping.effects for grouping in model.groups)
    solution = replace(solution, parameter_se=read_parameter_se(record, family), effects=effects)
    if call.absorbs:
        groups = [grouping.group for grouping in model.groups]
        solution = with_absorption(solution, record.record("absorbed"), groups)
    marginal, changes = read_marginal(record, layout)
    fit = build(call, layout, replace(solution, marginal=marginal), None)
    fit.covariance_changes = changes
    fit.robust, fit.working_correlation = (
        read_robust(estimates, layout.size),
        read_correlation(record),
    )
    restore_statistics(fit, estimates, statistics)
    return fit


def _write_call(call: Call) -> dict[str, Any]:
    """Of an argument with a value for each row, only that there was one."""
    given = {name: getattr(call, name) for name in BY_ROW}
    return {
        "formula": call.formula,
        "formulas": call.formulas,
        "family": write_family(call.family),
        **{name: x if x is None or isinstance(x, str) else True for name, x in given.items()},
        "na_action": call.na_action,
        "method": call.method,
        "vcov": call.vcov,
        "correlation": call.correlation,
        "reml": call.reml,
        "quadrature": call.quadrature,
        "design": call.design and repr(call.design),
        "penalty": call.penalty and write_penalty(call.penalty),
        "bounds": list(call.bounds.values()) if isinstance(call.bounds, dict) else call.bounds,
        "bound_names": list(call.bounds) if isinstance(call.bounds, dict) else None,
    }


def _read_call(record: Record, supplied: Supplied) -> Call:
    given: dict[str, Any] = {
        name: ... if record.fields.get(name) is True else record.optional(record.text, name)
        for name in BY_ROW
    }
    return Call(
        formula=record.optional(record.text, "formula"),
        formulas=record.constants("formulas"),
        family=read_family(record.record("family"), supplied),
        control=Control(),
        na_action=record.text("na_action"),
        method=record.text("method"),
        vcov=record.optional(record.text, "vcov"),
        correlation=record.optional(record.text, "correlation"),
        reml=record.optional(record.flag, "reml"),
        quadrature=record.count("quadrature"),
        design=Survey(text=record.text("design")) if record.has("design") else None,
        penalty=read_penalty(record.record("penalty")) if record.has("penalty") else None,
        bounds=_read_bounds(record) if record.has("bounds") else None,
        **given,
    )


def _read_bounds(record: Record) -> Any:
    bounds = record.constant("bounds")
    if not record.has("bound_names"):
        return bounds
    names = record.texts("bound_names")
    record.require(
        isinstance(bounds, list) and len(names) == len(bounds), "bounds", "one for each name"
    )
    return dict(zip(names, bounds, strict=True))


def write_penalty(penalty: Penalty) -> dict[str, Any]:
    by_name = isinstance(penalty.factors, dict)
    return {
        "lambda": penalty.lam,
        "l1_ratio": penalty.l1_ratio,
        "standardize": penalty.standardize,
        "factors": list(penalty.factors.values()) if by_name else penalty.factors,
        "factor_names": list(penalty.factors) if by_name else None,
    }


def read_penalty(record: Record) -> Penalty:
    factors = record.constant("factors")
    if record.has("factor_names"):
        names = record.texts("factor_names")
        record.require(len(names) == len(factors), "factor_names", "one for each factor")
        factors = dict(zip(names, factors, strict=True))
    return Penalty(
        record.number("lambda"), record.number("l1_ratio"), record.flag("standardize"), factors
    )
