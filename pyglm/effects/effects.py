"""Average effects and their gradients, for any model whose mean can be totalled."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from pyglm.arrays import Array
from pyglm.design.design import Design
from pyglm.effects.changes import Change, changes_of
from pyglm.effects.rebuilt import rebuilt_totals
from pyglm.effects.totals import Totaller, row_weights
from pyglm.effects.which_rows import sample_of
from pyglm.errors import GLMError


class Effects(NamedTuple):
    change: Change
    means: Array  # a total for each of the change's names, over the sum of the weights


@np.errstate(all="ignore")
def average_effects(
    fit: Any,
    totaller: Totaller,
    variables: Any = None,
    newdata: Any = None,
    offset: Any = None,
    weights: Any = None,
    unseen: str = "error",
) -> list[Effects]:
    """The average effect of each change that the model allows, on the fit's rows or new ones."""
    sample = sample_of(fit, newdata, offset, weights, unseen)
    design = sample.design
    if newdata is None and weights is None:
        weight = fit.solution.totals.weight
    elif not (weight := design.rows.reduce(lambda block: float(row_weights(block).sum()))) > 0:
        raise GLMError("No rows are left: every weight is zero.")
    seen = design if newdata is None or not fit.has_rows else fit.training.design
    changes = changes_of(fit.model, sample, seen, variables)
    totals = dict(_direct_totals(totaller, design, [c for c in changes if c.direct]))
    if rebuilt := [change for change in changes if not change.direct]:
        found = rebuilt_totals(totaller, fit.model, sample, rebuilt, fit.call.control.threads)
        totals |= zip(map(id, rebuilt), found, strict=True)
    return [Effects(change, totals[id(change)] / weight) for change in changes]


def _direct_totals(
    totaller: Totaller, design: Design, changes: list[Change]
) -> Iterator[tuple[int, Array]]:
    slopes = [change for change in changes if change.values is None]
    if slopes:
        found = totaller.slopes(design, np.concatenate([change.moved for change in slopes]))
        yield from zip(map(id, slopes), found[:, None], strict=True)
    for change in changes:
        if change.values is not None:
            totals = totaller.fixed(design, change.moved, change.values)
            yield id(change), totals[1:] - totals[0]
