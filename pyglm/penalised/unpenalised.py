"""The part of a model that no penalty touches: where every path begins."""

from dataclasses import replace

import numpy as np

from pyglm.arrays import Array, namespace
from pyglm.design import matrices
from pyglm.design.block import Block
from pyglm.design.design import Design

_FEW = 32


def narrowed(design: Design, columns: Array) -> Design:
    """The design of some columns, on rows whose X'WX costs no more than theirs.

    `select` alone would leave the sums over all the raw columns, which may be thousands.
    """
    design = design.select(columns)
    if design.size > _FEW and len(design.reach) < 4 * design.size:
        return design
    reach = matrices.column_reach(design.coding, design.reach[1:]) if design.size else np.empty(0)
    coding = np.eye(design.size)[reach > 0]
    raw = replace(design, shift=np.zeros(design.size)).raw(coding.T)

    def narrow(block: Block) -> Block:
        xp = namespace(block.y)
        ones = xp.ones_like(block.y)[None]
        dense = xp.concat([ones, block.matvec(raw).T]) if len(coding) else ones
        return Block(dense, None, block.values)

    reach = np.concatenate([[1.0], reach[reach > 0]])
    return Design(design.rows.view(narrow), design.shift, coding, reach, design.intercept)
