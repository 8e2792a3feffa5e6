"""The warnings that a new fit may call for."""

from functools import partial
from math import inf
from typing import Any, cast

import numpy as np

from pyglm.arrays import Array, namespace, to_host
from pyglm.design.block import Block
from pyglm.errors import (
    BoundaryWarning,
    ConvergenceWarning,
    SeparationWarning,
    listing,
    warn,
)
from pyglm.formula.coding import Categorical
from pyglm.formula.model import Model
from pyglm.model_frame.recover import recovered
from pyglm.optim.newton import MOST_STEPS
from pyglm.results.limits import limits, unexplained_separation
from pyglm.results.predict import warn_if_invalid
from pyglm.results.results import Results
from pyglm.results.rowwise import unit_weights


def warn_of_solution(fit: Results) -> None:
    for k, text in limits(fit).items():
        own = fit.layout.predictors[k]
        if not (own.nuisance and fit.theta == inf):  # as for negative_binomial(), a note will do
            warn(text, SeparationWarning)
    if (separation := unexplained_separation(fit)) or (
        fit.solution.directions and not (fit.layout.several or fit.call.absorbs)
    ):
        fits = "best in the limit" if fit.family.overshoots or _may_vanish(fit) else "perfectly"
        warn(
            f"Separation: {listing(separation, 10)} can fit some rows {fits}, so the "
            f"estimates are infinite. {''.join(_separated_references(fit))}{_remedy(fit)}",
            SeparationWarning,
        )
    if fit.layout.several:
        warn_if_invalid(fit, fit.training.design, "fitted")
    if fit.solution.flat:
        warn(
            "The deviance is at its minimum, but is so flat there that some coefficients are not "
            "determined. Check that any offset is on the link's scale, or simplify the model.",
            ConvergenceWarning,
        )
    elif fit.call.mixed and not (fit.converged or fit.call.control.max_iter):
        warn(
            "The fit did not converge. There is no maximum if the random effects can separate the "
            "responses, and there may be none with excess zeros. Use fewer random effects.",
            ConvergenceWarning,
        )
    elif not (fit.converged or fit.family.saturates or fit.call.control.max_iter):
        warn(
            "The fit did not converge. The likelihood has no maximum if the mean fits some rows "
            "exactly and they have a dispersion of their own, as a level with one row does. "
            "Merge such levels, or use fewer terms.",
            ConvergenceWarning,
        )
    elif not fit.converged:
        limited = fit.iterations >= (fit.call.control.max_iter or MOST_STEPS)
        way = "Raise Control(max_iter=)" if limited else "Transform predictors that have outliers"
        warn(
            f"The fit did not converge in {fit.iterations} iteration(s), so its results are not "
            f"those of the optimum. {way}, or simplify the model.",
            ConvergenceWarning,
        )
    elif fit.solution.boundary:
        warn(
            "The optimum is on the boundary: some fitted means are at the edge of their range, "
            "and standard errors treat them as fixed there. The family's default link avoids this.",
            BoundaryWarning,
        )


def _may_vanish(fit: Results) -> bool:
    """Whether an infinite coefficient is of a predictor, such as theta's, with a finite limit."""
    diverging = fit.layout.predictor[np.isinf(fit.estimates)]
    return any(fit.layout.predictors[k].vanishes for k in set(diverging.tolist()))


def _remedy(fit: Results) -> str:
    if fit.family.ordered:
        return "Merge those classes or levels, or drop those terms."
    if fit.family.categorical:
        return "Use a penalty such as ridge(1e-3), or merge those classes or levels."
    call = fit.call
    if fit.layout.several or call.strata or call.groups or call.smooth or call.constrained:
        return "Merge or drop those terms."
    return "Use method='firth' or a penalty for finite ones, or merge or drop those terms."


def _separated_references(fit: Results) -> list[str]:
    """A reference level has no coefficient to be named by, and makes all the others infinite."""
    if fit.layout.several or fit.call.strata or not isinstance(fit.model, Model):
        return []
    design, sentences = fit.training.design, []
    eta = fit.solution.eta(design)
    for number, term in enumerate(fit.model.term_labels, 1):
        found = fit.undefined[fit.model.assign == number].all() and recovered(
            fit.model, design, term
        )
        if not (found and found[1]):
            continue
        read, levels = found[0], found[1]

        def finite(block: Block, read: Any = read, count: int = len(levels)) -> Array:
            return np.bincount(read(block), np.isfinite(to_host(eta(block))), count)

        counts, base = (
            design.rows.reduce(finite),
            cast(Categorical, fit.model.kinds[term]).contrast.reference,
        )
        causes = [levels[i] for i in np.flatnonzero(counts == 0)]
        if counts.any() and (causes if base is None else levels[base] in causes):
            sentences.append(
                f"The cause is level {listing(causes)} of {term!r}, whose responses are all at one "
                "end of their range. With another reference level the rest can be compared. "
            )
    return sentences


def warn_of_fractions(fit: Results) -> None:
    """R's warnings of non-integer successes and counts."""
    family, totals = fit.family, fit.solution.totals
    if fit.call.penalty is not None or family.quasi or not fit.call.has_likelihood:
        return
    if family.discrete == "successes" and (totals.weighted or totals.fractions):
        if fit.training.design.rows.reduce(partial(_fractions, True)):
            warn(
                "Some numbers of successes are not whole, so the standard errors assume the wrong "
                "number of trials. For proportions, give the trials as weights= or write "
                "cbind(successes, failures). If there are no trials, or the weights are sampling "
                "weights, use quasibinomial() or a sandwich covariance."
            )
    elif family.discrete == "counts" and totals.fractions:
        rows = fit.training.design.rows
        counts = rows.reduce(partial(_fractions, False))
        if counts and not (family.var_power == 1 and not rows.reduce(partial(_fractions, True))):
            warn(
                f"Some responses are not whole numbers, as {family.name} assumes them to be. For "
                "rates, model the counts with offset='log(exposure)', or give poisson the exposure "
                "as weights=. For amounts, use quasipoisson() or tweedie()."
            )


def _fractions(weighted: bool, block: Block) -> int:
    size = block.values.get("trials", unit_weights(block)) if weighted else 1.0
    counts = block.y * size
    wrong = abs(counts - namespace(counts).round(counts)) > 1e-3
    return int((wrong if block.zero_weight is None else wrong & ~block.zero_weight).sum())
