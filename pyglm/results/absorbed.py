"""The estimates of absorbed terms, and the uncertainty that they add to a linear predictor."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from pyglm.arrays import Array
from pyglm.control import Control
from pyglm.design.absorption import Extended, with_cells
from pyglm.design.block import LEVEL, Block
from pyglm.design.design import Design
from pyglm.design.groups import without_effects
from pyglm.design.smooth_penalty import joint_root
from pyglm.errors import GLMError
from pyglm.estimation.absorbed import AbsorbedProblem
from pyglm.estimation.iwls import iwls
from pyglm.estimation.solution import Solution, row_variance
from pyglm.families import gaussian
from pyglm.optim.covariance import Covariance
from pyglm.results.results import Results


def absorbed(fit: Results) -> dict[str, pd.Series | pd.DataFrame]:
    """The effects of each absorbed factor by level, as `fixest::fixef` gives them.

    The first factor holds the intercept, and the first level of each other one is 0. A factor with
    slopes has a DataFrame. A level that is predicted perfectly has an infinite effect.

    >>> list(glm("Visits ~ Age | Gender", ads, poisson()).absorbed()["Gender"].index)
    ['Female', 'Male']
    """
    if not fit.call.absorbs:
        raise GLMError("This model has no absorbed factors. Write them after a bar: y ~ x | f.")
    groups = fit.model.groups
    tables = [grouping.effects.copy() for grouping in groups]
    intercepts = [
        table[:, grouping.group.ones.index(True)]
        for grouping, table in zip(groups, tables, strict=True)
        if any(grouping.group.ones)
    ]
    if intercepts:
        firsts = [own[np.isfinite(own).argmax()] for own in intercepts[1:]]
        for own, shift in zip(
            intercepts, [-fit.solution.coef[0] - sum(firsts), *firsts], strict=True
        ):
            own -= shift
    return {
        grouping.name: pd.Series(table[:, 0], grouping.index())
        if grouping.group.ones == (True,)
        else pd.DataFrame(table, grouping.index(), grouping.names)
        for grouping, table in zip(groups, tables, strict=True)
    }


def absorbed_notes(fit: Results) -> list[str]:
    """For the summary."""
    if (absorption := fit.solution.absorption) is None:
        return []
    groups = fit.model.groups
    terms = (
        f"{' + '.join(term.label for term in own.terms)} ({len(own.cells):,} levels)"
        for own in groups
    )
    notes = [f"Absorbed: {', '.join(terms)}, on {absorption.rank:,} degrees of freedom."]
    if absorption.separated:
        counts = {own.name: int(np.isinf(own.effects).any(1).sum()) for own in groups}
        levels = " and ".join(f"{n:,} level(s) of {name}" for name, n in counts.items() if n)
        among = f", among them all those of {levels}" * bool(levels)
        notes.append(f"{absorption.separated:,.10g} observation(s) are predicted perfectly{among}.")
    return notes


def prediction_variance(fit: Results, design: Design) -> Callable[[Block], Array]:
    """The function from a block of `design` to the variance of its linear predictor."""
    if fit.robust is not None:
        raise GLMError(
            f"The fit's covariance ({fit.robust.name}) does not cover the absorbed effects, and so "
            "gives predictions no standard errors. Pass vcov='model'."
        )
    if not fit.has_rows:
        raise GLMError(
            "A saved model lacks the covariance of its absorbed effects, and so gives predictions "
            "no standard errors. Predict without them, or add those factors with +."
        )
    variance, dispersion = eta_variance(fit, design), fit.dispersion
    return lambda block: dispersion * variance(block)


def with_dummies(fit: Results) -> tuple[AbsorbedProblem, Extended, Covariance]:
    """The fit's design with all the cells and no held columns, and its inverse information."""
    design, groups = fit.training.design, [grouping.group for grouping in fit.model.groups]
    rows = design.rows.view(partial(_weighted, fit.solution, fit.solution.eta(design)))
    if (marginal := fit.solution.marginal) is not None:
        smooths = [smooth.penalty for smooth in fit.model.smooths]
        design = replace(design, penalty=joint_root(smooths, marginal.sp, design.size))
    design = design.select(np.flatnonzero(~fit.solution.held)).with_rows(rows)
    problem = AbsorbedProblem(groups, design, None)
    whole = problem.extended()
    covariance = iwls(whole, gaussian(), Control(threads=fit.call.control.threads)).covariance
    assert covariance is not None
    return problem, whole, covariance


def eta_variance(fit: Results, design: Design) -> Callable[[Block], Array]:
    """The function from a block of `design` to the variance of its eta, at unit dispersion.

    For a level that the fit did not see it is NaN.
    """
    problem, whole, covariance = with_dummies(fit)
    design, groups = design.select(np.flatnonzero(~fit.solution.held)), problem.cells.groups
    shift = np.r_[np.zeros(len(whole.live)), (design.shift - whole.centres)[whole.own]]
    variance = row_variance(replace(problem.extended(design, design.rows), shift=shift), covariance)

    def of(block: Block) -> Array:
        new = np.any([group.codes(block.values) < 0 for group in groups], axis=0)
        known = block.with_values(**_known_levels(block)) if new.any() else block
        return np.where(new, np.nan, variance(with_cells(problem.cells, problem.sparse, known)))

    return of


def _known_levels(block: Block) -> dict[str, Array]:
    return {name: x.clip(0) for name, x in block.values.items() if name.startswith(LEVEL)}


def _weighted(solution: Solution, eta_of: Callable[[Block], Array], block: Block) -> Block:
    """The block with its working weights, and nothing to explain."""
    eta = eta_of(block)
    weight = block.weigh(solution.family.working(block.y, eta, "expected").weight)
    zeros, used = np.zeros(len(eta)), np.isfinite(eta) & (block.weights > 0)
    return without_effects(block).with_values(y=zeros, offset=zeros, wt=np.where(used, weight, 0))
