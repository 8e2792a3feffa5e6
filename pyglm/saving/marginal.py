"""The variances of a saved model's random effects, and the smoothness of its smooths."""

from typing import Any

from pyglm.arrays import Array
from pyglm.design.groups import Group
from pyglm.estimation.marginal import Marginal, VarianceComponent
from pyglm.model_frame.coefficients import CoefficientLayout
from pyglm.results.results import Results
from pyglm.saving.record import Record


def write_marginal(fit: Results) -> dict[str, Any] | None:
    if (marginal := fit.solution.marginal) is None:
        return None
    components = [component._asdict() for component in marginal.components]
    return marginal._asdict() | {
        "components": components,
        "covariance_changes": fit.covariance_changes,
    }


def read_marginal(file: Record, layout: CoefficientLayout) -> tuple[Marginal | None, Array | None]:
    """Also how the coefficients' covariance varies, for Satterthwaite's method."""
    groups = [grouping.group for grouping in layout.model.groups if grouping.random]
    count = sum(len(smooth.penalty.sp) for _, smooth in layout.smooths)
    if not (groups or count):
        return None, None
    record, p = file.record("marginal"), layout.size
    entries = record.records("components")
    record.require(len(entries) == len(groups), "components", "one for each random group")

    def optional(key: str, *shape: int | None) -> Array | None:
        return record.array(key, *shape) if record.has(key) else None

    marginal = Marginal(
        record.flag("reml"),
        record.number("criterion"),
        record.number("dispersion"),
        tuple(map(_read_component, entries, groups)),
        record.array("sp", count),
        record.array("log_sp_covariance", count, count),
        optional("information", p, p),
        optional("edf", p),
    )
    return marginal, optional("covariance_changes", None, p, p)


def _read_component(record: Record, group: Group) -> VarianceComponent:
    return VarianceComponent(
        record.array("factor", group.width, group.width),
        record.count("rank", group.width + 1),
        record.array("conditional", group.levels, group.width, group.width),
        record.number("edf"),
        record.number("mean_variance"),
    )
