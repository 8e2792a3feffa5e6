"""Writing and reading the basis and penalty of a smooth."""

from typing import Any

import numpy as np

from pyglm.design.basis import Basis, Margin, Pieces, Radial
from pyglm.design.smooth_penalty import SmoothPenalty
from pyglm.formula.smooths import Smooth
from pyglm.saving.record import Record


def write_smooth(smooth: Smooth) -> dict[str, Any]:
    basis, penalty = smooth.basis, smooth.penalty
    return {
        "labels": smooth.labels,
        "by": "factor" if basis.levels else "number" if basis.by else "none",
        "margins": [margin._asdict() for margin in basis.margins],
        "center": basis.centre,
        "root": penalty.root,
        "root_weights": penalty.weights,
        "sp": np.nan_to_num(penalty.sp, nan=-1.0),
    }


def read_smooth(record: Record) -> Smooth:
    labels, by = record.texts("labels"), record.choice("by", "none", "number", "factor")
    record.require(len(labels) == 1 or (labels and by == "factor"), "labels", "one for each level")
    record.require(margins := tuple(map(_margin, record.records("margins"))), "margins", "given")
    products = Basis(margins).width
    centre = record.optional(lambda key: record.array(key, products - 1), "center")
    width = Basis(margins, centre).width
    root, sp = record.array("root", None, width), record.array("sp", None)
    weights = record.array("root_weights", len(sp), len(root))
    penalty = SmoothPenalty(np.arange(width), root, weights, np.where(sp < 0, np.nan, sp))
    basis = Basis(margins, centre, by != "none", len(labels) * (by == "factor"))
    return Smooth(labels, basis, penalty)


def _margin(record: Record) -> Margin:
    if record.has("breaks"):
        breaks = record.array("breaks", None)
        record.require(len(breaks) > 1 and (np.diff(breaks) >= 0).all(), "breaks", "ascending")
        return Pieces(
            breaks, record.array("table", None, len(breaks) + 1, None), record.flag("cyclic")
        )
    shift = record.array("shift", None)
    knots, powers = (record.array(key, None, len(shift)) for key in ("knots", "powers"))
    record.require(np.isin(powers, range(6)).all(), "powers", "whole numbers from 0 to 5")
    weights = record.array("weights", None, len(knots) + len(powers))
    return Radial(shift, knots, powers.astype(np.intp), weights)
