"""A model with some coefficients held at known values, and its solution among all the columns."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from pyglm.arrays import Array
from pyglm.design.block import Block
from pyglm.design.vector import AnyDesign, Predictor, VectorDesign
from pyglm.estimation.solution import Solution
from pyglm.families.stacked import offsets
from pyglm.optim.cholesky import Covariance


def shifted(design: AnyDesign, coef: Array) -> AnyDesign:
    """The design with X coef added to its offset."""
    if not coef.any():
        return design
    predictors = design.predictors if isinstance(design, VectorDesign) else None
    return design.with_rows(design.rows.view(partial(_shift, predictors, design.raw(coef))))


def _shift(predictors: Sequence[Predictor] | None, raw: Array, block: Block) -> Block:
    eta = block.matvec(raw).T
    offset = block.values.get("offset") if predictors is None else offsets(block, predictors)
    return block.with_values(offset=eta if offset is None else eta + offset)


def padded(found: Solution, kept: Array) -> Solution:
    """The solution for the columns of the mask `kept`, with zeros for the others."""

    def pad(values: Array) -> Array:
        if values is None:
            return None
        out = np.zeros((len(kept), *values.shape[1:]), values.dtype)
        out[kept] = values
        return out

    if (marginal := found.marginal) and marginal.information is not None:
        information = pad(pad(marginal.information).T)
        found = replace(
            found, marginal=marginal._replace(information=information, edf=pad(marginal.edf))
        )
    if (absorption := found.absorption) and absorption.partialled is not None:
        found = replace(
            found, absorption=absorption._replace(partialled=pad(absorption.partialled.T).T)
        )
    names = ("coef", "aliased", "infinite", "null", "free", "held")
    return replace(
        found,
        covariance=found.covariance and Covariance(*map(pad, found.covariance)),
        directions=tuple(d._replace(vector=pad(d.vector)) for d in found.directions),
        **{name: pad(getattr(found, name)) for name in names},
    )
