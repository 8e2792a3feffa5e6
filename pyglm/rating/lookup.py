"""The tables of a model's shares, one under another, with each row's band and exposure."""

from functools import reduce
from math import prod
from typing import Any

import numpy as np
import pandas as pd

from pyglm.arrays import Array
from pyglm.data.variables import take
from pyglm.design.rows import add
from pyglm.effects.sample import Sample
from pyglm.effects.totals import row_weights
from pyglm.effects.which_rows import observed_sample, sample_of
from pyglm.errors import GLMError, check_choice, listing, warn
from pyglm.formula.model import NO_OFFSET
from pyglm.formula.unseen import UNSEEN
from pyglm.rating.inputs import Names
from pyglm.rating.shares import INTERCEPT, Shares
from pyglm.results.results import Results


def samples_for(fits: list[Results], newdata: object, unseen: str, weighted: bool) -> list[Sample]:
    """The rows that give the exposure, and then any others that tell of columns."""
    check_choice("unseen", unseen, UNSEEN)
    first, own = fits[0], [sample_of(fit, None) for fit in fits if fit.has_rows]
    if newdata is None:
        return own
    offset = None if weighted else NO_OFFSET
    if not (weighted and first.solution.totals.weighted):
        return [sample_of(first, newdata, offset, None, unseen), *own]
    call = first.call
    if (
        isinstance(call.weights, str)
        and call.freq_weights is None
        and not first.family.takes_labels
    ):
        return [sample_of(first, newdata, offset, call.weights, unseen), *own]  # needs no response
    return [observed_sample(first, newdata, offset, None, None, unseen), *own]


def lookup_table(shares: Shares, sample: Sample | None) -> pd.DataFrame:
    """With each row's `share` of the linear predictor, and as `exposure` its weight in the sample.

    Cells that have no prediction are left out.
    """
    if aliased := shares.undetermined():
        warn(
            f"The data do not determine {listing(aliased)}. As in predict(), the table takes "
            "them to be 0, so do not rely on cells that have no exposure."
        )
    totals = {} if sample is None else _exposures(shares, sample)
    parts = [_part(shares, names, totals.get(names, np.nan)) for names in shares.sets]
    return pd.concat(parts, ignore_index=True)


def _part(shares: Shares, names: Names, exposure: Array | float) -> pd.DataFrame:
    each = []
    for name, at in shares.places(names).items():
        cells = shares.cells[name]
        level = np.array(cells.labels, object)[at]
        bounds = {"from": cells.low[at], "to": cells.high[at], "closed": cells.closed[at]}
        each.append({"variable": name, "level": level, **bounds})
    columns: dict[str, Any] = {"variable": ":".join(names) or INTERCEPT, "level": ""}
    columns |= {"from": np.nan, "to": np.nan, "exposure": exposure, "share": shares.share(names)}
    columns |= each[0] if len(each) == 1 else {"closed": ""}
    if len(each) > 1:
        columns["level"] = list(map(":".join, zip(*(own["level"] for own in each), strict=True)))
        columns |= {f"{key}_{i}": x for i, own in enumerate(each, 1) for key, x in own.items()}
    table = pd.DataFrame(columns)
    absent = table.share.isna()
    if (wanted := (absent & (table.exposure > 0)) | absent.all()).any():
        raise GLMError(
            f"Some fit has no prediction for {columns['variable']!r} at "
            f"{listing(table.level[wanted])}: it had no such rows. For a level, pass "
            "unseen='base' or unseen='average', or pool the rare ones with lump()."
        )
    return table[~absent]


def _exposures(shares: Shares, sample: Sample) -> dict[Names, Array]:
    """The total weight in each cell, for the tables whose columns the sample has."""
    sets = [names for names in shares.sets if all(name in sample.frame for name in names)]
    cells = {name: shares.cells[name] for names in sets for name in names}

    def sums(part: Sample) -> tuple[Array, ...]:
        size = part.design.rows.column(lambda b: row_weights(b) * b.values.get("exposure", 1))
        frame, rows, found = part.frame, part.source.rows, [size.sum()]
        places = {name: x.locate(take(x.read(frame, name), rows)) for name, x in cells.items()}
        for names in sets[1:]:
            shape = [len(cells[name].labels) for name in names]
            cell = np.ravel_multi_index([places[name] for name in names], shape)
            found.append(np.bincount(cell, size, prod(shape)))
        return tuple(found)

    return dict(zip(sets, reduce(add, sample.map(sums, list(cells))), strict=True))
