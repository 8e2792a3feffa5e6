"""Actual against expected by every column that a model reads, from one pass over the rows."""

from itertools import pairwise

import numpy as np
import pandas as pd

from pyglm.effects.actual_expected import (
    totals,
)
from pyglm.effects.bands import Bands, Spell, at_most, equal_exposure, number_bands, number_name
from pyglm.effects.groups import MISSING, grouping_variable
from pyglm.effects.sample import Sample
from pyglm.errors import GLMError
from pyglm.formula.tokens import quoted
from pyglm.model_frame.recover import Reader, recovered
from pyglm.rating.cells import DataColumn, round_step
from pyglm.rating.inputs import Inputs
from pyglm.results.results import Results

BINS = 10
_EDGE_ROWS = 20_000  # from which the round edges of a number's bands are chosen


def by_each_column(fit: Results, sample: Sample) -> list[pd.DataFrame]:
    columns: dict[str, DataColumn | None]
    try:
        inputs = Inputs([fit], [sample])
        columns = dict(inputs.columns(inputs.variables))
    except GLMError:  # a matrix, or variables from outside the data: the design has main effects
        columns = dict.fromkeys(
            x for x in fit.model.term_labels if recovered(fit.model, sample.design, x)
        )
    bands = []
    for i, (name, column) in enumerate(columns.items()):
        by, spell = name, number_name if column is None else column.spell
        if (
            column is not None
            and column.type != "labels"
            and (column.has_levels or column.type == "dates")
        ):
            by = f"{'factor' if column.has_levels else 'as.numeric'}({quoted(name)})"
        sample, read, levels = grouping_variable(fit.model, sample, by, f"by{i}")
        if levels is None:
            bands.append(_round_bands(fit, sample, read, name, spell))
        else:
            bands.append(Bands(read, pd.Index([*levels, MISSING], name=name, dtype=object)))
    return totals(fit, sample, bands) if bands else []


def _round_bands(fit: Results, sample: Sample, read: Reader, name: str, spell: Spell) -> Bands:
    """Of about equal exposure. Their edges come from a sample, which spares a sort for each."""
    rows = sample.design.rows
    try:
        low, high = equal_exposure(fit.family, at_most(rows, _EDGE_ROWS), read, BINS).T
    except GLMError:  # the sample has only missing values
        return number_bands(fit.family, rows, read, [0], name, spell)
    if (low == high).all() and spell is number_name:
        return number_bands(fit.family, rows, read, BINS, name)
    gaps = np.diff(np.append(low[0], high))
    steps = [round_step(min(a or b, b), 4) for a, b in pairwise(gaps)]
    edges = {float(f"{round(x / step) * step:.15g}") for x, step in zip(high, steps, strict=False)}
    return number_bands(fit.family, rows, read, [-np.inf, *sorted(edges)], name, spell)
