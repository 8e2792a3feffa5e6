"""Starting values for a mean and a dispersion, from an ordinary GLM for the mean (Smyth 1989)."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from pyglm.arrays import Array, namespace
from pyglm.design.block import Block
from pyglm.design.design import Design
from pyglm.design.vector import VectorDesign
from pyglm.estimation.solution import Solution
from pyglm.families import Family, VectorFamily, binomial, gaussian

RoughFit = Callable[[Design, Family], Solution]

_SAMPLE_ROWS = 10_000


class MeanStart(NamedTuple):
    coef: Array
    directions: list[Array]  # of separation, which the mean's fit has already shown


def mean_start(
    design: VectorDesign, family: VectorFamily, weighted: bool, fit: RoughFit
) -> MeanStart:
    """The fit of `family.mean_family`, and the constant dispersion that its deviance implies."""
    plain, rows, mean = family.mean_family, design.rows, None
    assert plain is not None
    first, second = (design.base.select(columns) for columns in design.columns)
    first = first.with_rows(rows.view(_with_offset_of_mean))
    size = min(_SAMPLE_ROWS + 30 * design.size, rows.largest_sample // rows.work)
    if plain.unrestricted and 2 * size < rows.n and not weighted:
        mean = fit(first.with_rows(first.rows.sample(size)), plain)
    if mean is None or mean.directions:
        mean = fit(first, plain)
    totals = mean.totals
    deviance = max(mean.deviance / totals.weight, 1e-300)
    value = family.further_start(deviance, totals.mean, totals.weight / totals.nobs)
    coef = value * np.eye(1, second.size)[0]
    if not second.intercept:  # the nearest that its columns come to a constant
        coef = fit(second.with_rows(rows.view(partial(_constant, value))), gaussian()).coef
    directions = [np.concatenate([own.vector, 0 * coef]) for own in mean.directions]
    if directions:  # a dispersion that only the separated rows have is undetermined too
        signs = first.rows.view(partial(_where_separated, family, mean.eta(first)))
        further = fit(second.with_rows(signs), binomial()).directions
        directions += [np.concatenate([0 * mean.coef, own.vector]) for own in further]
    return MeanStart(np.concatenate([mean.coef, coef]), directions)


def _with_offset_of_mean(block: Block) -> Block:
    """Coefficients that are held give each predictor an offset of its own."""
    offset = block.values.get("offset")
    return block if offset is None or offset.ndim == 1 else block.with_values(offset=offset[0])


def _constant(value: float, block: Block) -> Block:
    return block.with_values(y=0.0 * block.y + value, offset=0.0 * block.y)


def _where_separated(family: VectorFamily, eta: Callable[[Block], Array], block: Block) -> Block:
    """With the response 0 or 1 where the mean diverges and the dispersion may, and else 1/2."""
    signs = family.divergence(family.response(block, 2), 2)[1]
    y = (1 + signs * namespace(signs).isinf(eta(block))) / 2
    return block.with_values(y=y, offset=0.0 * y)
