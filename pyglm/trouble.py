"""The warnings that a new fit may call for."""

from functools import partial
from typing import Any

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
from pyglm.families import binomial, multinomial, negative_binomial, poisson
from pyglm.reading.recover import recovered
from pyglm.results.rowwise import unit_weights

_REMEDY = "Use method='firth' or a penalty for finite ones, or merge or drop those terms."


def warn_of_trouble(fit: Any, remedy: str = _REMEDY) -> None:
    if fit.solution.directions:
        fits = "best in the limit" if fit.family.overshoots else "perfectly"
        warn(
            f"Separation: {listing(fit.separation, 10)} can fit some rows {fits}, so the "
            f"estimates are infinite. {''.join(_separated_references(fit))}{remedy}",
            SeparationWarning,
        )
    if fit.solution.flat:
        warn(
            "The deviance is at its minimum, but is so flat there that some coefficients are not "
            "determined. Check that any offset is on the link's scale, or simplify the model.",
            ConvergenceWarning,
        )
    elif not fit.converged:
        warn(
            f"The fit did not converge in {fit.iterations} iteration(s), so its figures are not "
            "those of the optimum. Raise Control(max_iter=), or simplify the model.",
            ConvergenceWarning,
        )
    elif fit.solution.boundary:
        warn(
            "The optimum is on the boundary: some fitted means are at the edge of their range, "
            "and standard errors treat them as fixed there. The family's default link avoids this.",
            BoundaryWarning,
        )


def _separated_references(fit: Any) -> list[str]:
    """A reference level has no coefficient to be named by, and makes all the others infinite."""
    if isinstance(fit.family, multinomial) or fit.formula is None:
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

        counts, base = design.rows.reduce(finite), fit.model.kinds[term].contrast.reference
        causes = [levels[i] for i in np.flatnonzero(counts == 0)]
        if counts.any() and (causes if base is None else levels[base] in causes):
            sentences.append(
                f"The cause is level {listing(causes)} of {term!r}, whose responses are all at one "
                "end of their range. With another reference level the rest can be compared. "
            )
    return sentences


def warn_of_fractions(fit: Any) -> None:
    """R's warnings of non-integer successes and counts."""
    family, totals = fit.family, fit.solution.totals
    if fit.call.penalty is not None or family.name.startswith("quasi"):
        return
    rows = fit.training.design.rows
    if isinstance(family, binomial) and (totals.weighted or totals.fractions):
        if rows.reduce(partial(_fractions, True)):
            warn(
                "Some numbers of successes are not whole, so the standard errors assume the wrong "
                "number of trials. For proportions, give the trials as weights= or write "
                "cbind(successes, failures). If there are no trials, or the weights are sampling "
                "weights, use quasibinomial() or a sandwich covariance."
            )
    elif isinstance(family, poisson | negative_binomial) and totals.fractions:
        counts = rows.reduce(partial(_fractions, False))
        if counts and not (
            isinstance(family, poisson) and not rows.reduce(partial(_fractions, True))
        ):
            warn(
                f"Some responses are not whole numbers, as {family.name} assumes them to be. For "
                "rates, model the counts with offset='log(exposure)', or give poisson the exposure "
                "as weights=. For amounts, use quasipoisson() or tweedie()."
            )


def _fractions(weighted: bool, block: Block) -> int:
    size = block.values.get("trials", unit_weights(block)) if weighted else 1.0
    counts = block.y * size
    wrong = abs(counts - namespace(counts).round(counts)) > 1e-3
    return int((wrong if block.idle is None else wrong & ~block.idle).sum())
