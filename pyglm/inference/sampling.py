"""A survey's weights and sampling units, read from its table."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pyglm.arrays import Array
from pyglm.backends.large import large_table
from pyglm.call import Call
from pyglm.data.complete import where
from pyglm.data.frame import Frame
from pyglm.data.variables import Factor, crossed, label
from pyglm.errors import GLMError
from pyglm.formula.model import Model, argument
from pyglm.formula.response import numeric
from pyglm.formula.scope import Memory, Scope
from pyglm.model_frame.dispatch import read_table
from pyglm.model_frame.table import subset_rows
from pyglm.model_frame.training import Training, group_labels
from pyglm.survey import Survey


class Stage(NamedTuple):
    """One stage of sampling. Its strata are the units of the stage before, if there is one."""

    unit: Array  # of each row of the table
    stratum: Array  # of each unit
    size: Array  # the units that were sampled in each stratum
    fraction: Array  # and their share of its population
    example: Array  # a row of each stratum


def read_data(call: Call, data: Any, caller: Mapping[str, Any]) -> tuple[Model, Training]:
    """The model and rows of a call. As in `svyglm`, a survey's weights get a mean of 1."""
    if call.design is None:
        return read_table(call, data, caller)
    if large_table(data, call.control) is not None:  # a first reading tells its rows
        data = read_table(call, data, caller)[1].source
    frame = data if isinstance(data, Frame) else Frame(data)
    weights = _sampling_weights(call.design, frame, caller)
    chosen = subset_rows(Scope(frame, Memory(), caller), call.subset)
    domain = weights if chosen is None else weights[chosen]
    return read_table(
        replace(call, weights=weights / (domain.mean() if domain.any() else 1.0)), frame, caller
    )


def _sampling_weights(design: Survey, frame: Frame, caller: Mapping[str, Any]) -> Array:
    if design.weights is not None:
        return column(frame, "weights", design.weights, caller)
    weights = np.ones(frame.n)
    for stage in stages(design, frame) if design.fpc is not None else ():
        weights /= stage.fraction[stage.stratum[stage.unit]]
    return weights


def column(frame: Frame, role: str, given: Any, caller: Mapping[str, Any] | None = None) -> Array:
    """Numbers that every row of the sample must have, also outside the domain."""
    name, variable = argument(Scope(frame, Memory(), caller or {}), role, given)
    values = np.asarray(numeric(variable, name), float)
    if (wrong := ~(np.isfinite(values) & (values >= 0))).any():
        raise GLMError(
            f"The survey's {name!r} holds {label(float(values[wrong][0]))} "
            f"{where(wrong, frame, None)}. It must be a number, zero or more, in every row."
        )
    return values


def _each(given: Any) -> list[Any]:
    """One column, or a list of them, as a list."""
    if isinstance(given, pd.DataFrame):
        return [values for _, values in given.items()]
    several = isinstance(given, list | tuple) and len(given) <= 8
    return list(given) if several and all(hasattr(c, "__len__") for c in given) else [given]


def stages(design: Survey, frame: Frame) -> list[Stage]:
    """Those that add to the variance: after the first, only stages with a population size."""
    ids, sizes = _each(design.ids), _each(design.fpc)
    if len(sizes) > len(ids):
        raise GLMError(f"fpc= has {len(sizes)} columns, but ids= has {len(ids)} stage(s).")
    labels = (
        []
        if design.strata is None
        else [group_labels(frame, None, c) for c in _each(design.strata)]
    )
    strata, found = crossed(labels)[0] if labels else np.zeros(frame.n, np.intp), []
    for units, population in zip(ids, sizes, strict=False):
        unit = np.arange(frame.n)
        if units is not None:
            labels.append(group_labels(frame, None, units))
            unit = crossed(labels)[0]
        found.append(
            _stage(frame, unit, strata, population, labels[: len(labels) - (units is not None)])
        )
        strata = unit
    return found


def _stage(
    frame: Frame, unit: Array, strata: Array, population: Any, labels: list[Factor]
) -> Stage:
    stratum, example = np.zeros(unit.max() + 1, np.intp), np.zeros(strata.max() + 1, np.intp)
    stratum[unit], example[strata] = strata, np.arange(len(strata))
    size, fraction = np.bincount(stratum), np.zeros(len(example))

    def named(wrong: Array) -> str:
        row = example[wrong.argmax()]
        name = ", ".join(label(own.levels[own.codes[row]]) for own in labels)
        return f"stratum {name!r}" if labels else "the sample"

    if population is not None:
        values = column(frame, "fpc", population)
        if (wrong := np.bincount(strata, values != values[example][strata]) > 0).any():
            raise GLMError(f"fpc= varies within {named(wrong)}. It needs one value for each.")
        fraction = (
            values[example] if values.max() <= 1 else size / np.maximum(values[example], 1e-9)
        )
        if (wrong := (fraction > 1 + 1e-9) | (fraction == 0)).any():
            raise GLMError(
                f"fpc= is {values[example][wrong][0]:g} in {named(wrong)}, of which "
                f"{size[wrong][0]:,} units were sampled. Give population sizes, or else fractions."
            )
    if (wrong := (size == 1) & (fraction < 1 - 1e-9)).any():
        raise GLMError(
            f"There is only one cluster (sampling unit) in {named(wrong)}, so its variance cannot "
            "be estimated. Merge it with a similar stratum. If rows were dropped to study a "
            "domain, pass them all and use subset=."
        )
    return Stage(unit, stratum, size, fraction.clip(max=1.0), example)


def replicate_weights(design: Survey, frame: Frame) -> list[Any]:
    """Each replicate's name or values."""
    given = design.replicates
    if isinstance(given, str):
        try:
            found = [name for name in frame.keys if re.search(given, name)]
        except re.error as error:
            raise GLMError(f"replicates={given!r} is not a regular expression: {error}.") from None
        found = [
            name
            for name in found
            if not (isinstance(design.weights, str) and name == design.weights)
        ]
    elif isinstance(given, pd.DataFrame):
        found = _each(given)
    else:
        found = (
            list(np.asarray(given).T)
            if hasattr(given, "shape") and np.ndim(given) == 2
            else list(given)
        )
    if len(found) < 2:
        raise GLMError(f"replicates= gives {len(found)} column(s), and needs two or more.")
    return found
