"""The levels that `unseen="average"` leaves out, because their estimates are infinite."""

from dataclasses import replace

import numpy as np

from pyglm.arrays import Array, to_host
from pyglm.design.block import Block
from pyglm.design.design import Design
from pyglm.estimation.separation import raw_directions
from pyglm.estimation.solution import Solution
from pyglm.formula.model import Model
from pyglm.formula.unseen import LevelWeights
from pyglm.model_frame.coefficients import CoefficientLayout
from pyglm.model_frame.recover import recovered


def without_separated_levels(
    layout: CoefficientLayout, solution: Solution, design: Design
) -> CoefficientLayout:
    """With no weight on a main effect's level if all its rows are separated, and others are not.

    One postcode without a claim would otherwise give every new postcode a rate of zero.
    """
    model = layout.model
    if not isinstance(model, Model):
        return layout
    totals = dict(model.level_weights.totals)
    readers = [
        (name, found[0], len(totals[name]))
        for name in totals
        if (found := recovered(model, design, name))
    ]
    if not readers:
        return layout
    moves = raw_directions(layout.design(design), solution.directions)

    def unseparated(block: Block) -> tuple[Array, ...]:
        weights = to_host(block.weights)
        for raw, threshold in moves:
            move = abs(to_host(block.matvec(raw))).reshape(len(weights), -1)
            weights = weights * (move <= threshold).all(1)
        return tuple(np.bincount(read(block), weights, k) for _, read, k in readers)

    for (name, *_), finite in zip(readers, design.rows.reduce(unseparated), strict=True):
        if finite.any():
            totals[name] = totals[name] * (finite > 0)
    return replace(layout, model=replace(model, level_weights=LevelWeights(totals)))
