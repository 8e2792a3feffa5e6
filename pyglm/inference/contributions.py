"""What each row contributes at the optimum: its score, its information and its leverage."""

from collections.abc import Callable

from pyglm.arrays import Array, namespace
from pyglm.design.block import Block
from pyglm.design.design import Design
from pyglm.estimation.solution import Solution, row_variance
from pyglm.families.family import Working
from pyglm.inference.partialled import VARIANCE
from pyglm.results.absorbed import eta_variance
from pyglm.results.results import Results
from pyglm.results.rowwise import unit_weights


def contributions(design: Design, solution: Solution) -> Callable[[Block], Working]:
    """The function from a block to the deviance, score and information of one observation a row.

    They include the prior weight but not the frequency, and a separated row has no
    score or information.
    """
    family, eta_of, separated = solution.family, solution.eta(design), bool(solution.directions)

    def of(block: Block) -> Working:
        eta, unused = eta_of(block), block.zero_weight
        xp, parts = namespace(eta), family.working(block.y, eta, "expected")
        if family.truncated:
            parts = parts._replace(deviance=family.dev_resids(block.y, family.linkinv(eta)))
        if separated:
            limit = xp.isinf(eta)
            misfit = family.dev_resids(block.y, family.linkinv(eta)) if family.overshoots else 0.0
            at_limit = zip((misfit, 0.0, 0.0), parts, strict=True)
            parts = Working(*(xp.where(limit, there, part) for there, part in at_limit))
        if block.wt is not None:
            wt = unit_weights(block)
            parts = Working(*(part * wt for part in parts))
        return parts if unused is None else Working(*(xp.where(unused, 0.0, p) for p in parts))

    return of


def exact_leverage(solution: Solution) -> float:
    """A row that has a coefficient to itself misses 1 by as much as X'WX lags the last step."""
    return 1 - (1e-12 if solution.family.linear else 1e-8)


def leverage(design: Design, fit: Results) -> Callable[[Block, Array], Array]:
    """The function from a block and its rows' information to their hat values."""
    covariance, absorbs = fit.inverse_information("Leverage"), fit.solution.absorption
    variance = eta_variance(fit, design) if absorbs else row_variance(design, covariance)
    exact = exact_leverage(fit.solution)

    def of(block: Block, information: Array) -> Array:
        hat = (
            block.values[VARIANCE] if VARIANCE in block.values else variance(block)
        ) * information
        hat[hat > exact] = 1.0
        return hat

    return of
