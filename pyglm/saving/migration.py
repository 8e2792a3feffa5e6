"""The content of a file of an earlier format, as the current one would hold it."""

from copy import deepcopy
from typing import Any

from pyglm.saving.record import Record

VERSION = 3


def migrated(content: dict[str, Any]) -> dict[str, Any]:
    content = deepcopy(content) if content["version"] < VERSION else content
    for step in _STEPS[content["version"] - 1 :]:
        step(Record(content))
    return content


def _from_version_1(file: Record) -> None:
    call, family, model = (file.record(name) for name in ("call", "family", "model"))
    coefficients, statistics = file.record("coefficients"), file.record("statistics")
    call.fields["formulas"] = {}
    for term in model.optional(model.records, "terms") or ():
        term.fields["type"] = "fixed"
    predictors: list[dict[str, Any]] = [{"name": "mean", "columns": None}]
    if family.fields.get("name") == "multinomial":
        predictors = [{"name": name, "columns": None} for name in model.labels("classes")]
        for reference in predictors[: not call.has("penalty")]:
            reference["columns"] = []
    coefficients.fields["predictors"] = predictors
    if coefficients.has("covariance"):
        coefficients.record("covariance").fields["type"] = "model"
    else:
        coefficients.fields["covariance"] = {"type": "unavailable"}
    theta = {"name": "theta", "value": family.record("parameters").fields.get("theta")}
    theta["se"] = statistics.fields.get("theta_se")
    file.fields["parameters"] = [theta] * (theta["value"] is not None)


def _from_version_2(file: Record) -> None:
    file.record("call").fields["quadrature"] = 1
    file.record("model").fields["groups"] = []


_STEPS = (_from_version_1, _from_version_2)
