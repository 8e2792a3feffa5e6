"""A multiplicative model, or the product of several, as tables that a rating engine can load."""

from collections.abc import Iterable, Mapping
from math import inf, prod
from typing import Any

import numpy as np

from pyglm.arrays import Array
from pyglm.data.variables import numbers
from pyglm.effects.sample import Given, Sample
from pyglm.effects.totals import row_offsets
from pyglm.errors import GLMError, listing
from pyglm.rating.cells import MOST_VALUES
from pyglm.rating.expressions import Subexpression
from pyglm.rating.inputs import Inputs
from pyglm.rating.lookup import lookup_table, samples_for
from pyglm.rating.shares import Shares, checked_grid
from pyglm.rating.spreadsheet import RatingTable
from pyglm.results.results import Results
from pyglm.tables.titles import Fits, titled


def rating_table(
    fits: Fits,
    grid: Mapping[str, Any] | None = None,
    *,
    newdata: object = None,
    exposure: Given | None = None,
    unseen: str = "error",
) -> RatingTable:
    """A base rate, and a relativity for each level, band or grid point of each data column.

    A row's prediction is the base rate times its relativity from each `variable`, times any
    exposure that the base rate's `level` names. The other columns are `from` and `to`, the ends of
    a band, of which `closed` says which belong to it; and the `exposure` in the fit's rows.

    Args:
        fits: A fit with the log link; or several, such as frequency and severity, to multiply.
        grid: The values at which to evaluate curves, by column. By default they cover the data.
        newdata: Other rows to take the exposure and the curves' ranges from.
        exposure: Each row's whole exposure. By default it is the weight, times what the offset is
            the log of, in the fit of the frequency.
        unseen: `"base"` or `"average"` prices new levels, as in `predict`, in rows `(other)`.

    >>> fit = glm("Visits ~ Gender + cut(Age, c(17, 40, 60))", ads, poisson())
    >>> rating_table(fit)[["variable", "level", "from", "to", "relativity"]].round(2)
          variable    level  from    to  relativity
    0  (Intercept)            NaN   NaN        3.68
    1       Gender   Female   NaN   NaN        1.00
    2       Gender     Male   NaN   NaN        0.85
    3          Age  (17,40]  17.0  40.0        1.00
    4          Age  (40,60]  40.0  60.0        1.81
    """
    models = sorted(titled(fits, "rating_table()").values(), key=_frequency_first)
    for fit in models:
        check_multiplicative(fit)
    inputs = Inputs(models, samples_for(models, newdata, unseen, exposure is None))
    unit, multipliers = exposure_offsets(inputs, checked_grid(grid), exposure)
    shares = Shares(inputs, [x for x in inputs.offsets if x not in multipliers], grid, unseen)
    table = lookup_table(shares, _with_exposure(inputs, unit, exposure) if inputs.samples else None)
    if np.isposinf(table.share).any():
        raise GLMError(
            f"Some estimates are infinite, and so are relativities of "
            f"{listing(table.variable[np.isposinf(table.share)].unique())}. Pool the rows that "
            "have no response with others, or fit with method='firth' or a penalty."
        )
    units = [own.exponential for own in multipliers]
    units += ["exp(offset)" for model in shares.models if model.offset is True]
    table.loc[0, "level"] = f"per {' * '.join(units)}" * bool(units)
    table["share"] = np.exp(table.share)
    return RatingTable(table.rename(columns={"share": "relativity"}))


def _frequency_first(fit: Results) -> tuple[bool, float]:
    """A fit of counts or with an offset has the exposure; failing that, the one with most rows."""
    return not (fit.family.discrete == "counts" or fit.solution.totals.has_offset), -fit.nobs


def check_multiplicative(fit: Results) -> None:
    family = fit.family
    if fit.layout.several or family.truncated:
        raise GLMError(
            f"The mean of a {family.name} fit is not a product of relativities, so it has no "
            "rating table. Fit the frequency and the severity apart, or use to_sql()."
        )
    if family.link.name != "log":
        other = "scorecard() for points" if family.link.name == "logit" else "to_sql()"
        raise GLMError(
            f"Under the {family.link.name} link the mean is not a product of relativities, so "
            f"there is no rating table. Fit with link='log', or use {other}."
        )


def exposure_offsets(
    inputs: Inputs, listed: Iterable[str], exposure: Given | None
) -> tuple[Subexpression | None, list[Subexpression]]:
    """The summand of the offsets that is the log of exposure; and all that get no table.

    Those are the exposure, and any others with too many values to be fixed relativities.
    """
    in_terms, counts = [name for own in inputs.variables for name in own.columns], {}
    for own in inputs.offsets:
        taken = {*listed, *(in_terms if own.whole in own.model.terms.offsets else ())}
        if not own.is_log or taken.intersection(own.columns):
            continue
        columns = inputs.columns([own]).values()
        if all(column.is_curve for column in columns):
            counts[own] = prod(len(column.distinct()) or inf for column in columns)
    model, candidates = inputs.models[0], []
    if isinstance(exposure, str):
        candidates = [own for own in inputs.offsets if own.exponential == exposure]
    elif inputs.fits[0].call.weights is None and model.offset is not True:
        candidates = [own for own in counts if own.model is model]
    rank = lambda x: (x.whole not in model.terms.offsets, counts.get(x, 0))  # noqa: E731
    unit = max(candidates, key=rank, default=None)
    return unit, [x for x in inputs.offsets if x is unit or counts.get(x, 0) > MOST_VALUES]


def _with_exposure(inputs: Inputs, unit: Subexpression | None, given: Given | None) -> Sample:
    """The first sample, in which each row's weight times its "exposure" is what counts."""
    sample = inputs.samples[0]
    if given is not None:
        return sample.with_amounts("wt", "exposure", given)
    if inputs.models[0].offset is True:
        return sample.with_read("exposure", 0, lambda x: np.exp(x.design.rows.column(row_offsets)))
    if unit is None:
        return sample

    def read(part: Sample) -> Array:
        return np.exp(numbers(unit.evaluate(part.columns(unit.columns)), "exposure"))

    return sample.with_read("exposure", unit.columns[0] if len(unit.columns) == 1 else None, read)
