"""What the outer loop needs to know of a call with random effects or smooths."""

from dataclasses import replace
from math import inf

from pyglm.backends.chunked import MemoryRows
from pyglm.call import Call
from pyglm.errors import GLMError
from pyglm.estimation.laplace.problem import MarginalProblem, Specification
from pyglm.estimation.laplace.quadrature import MOST_POINTS
from pyglm.estimation.laplace.uncertainty import Optimum
from pyglm.estimation.solution import Solution
from pyglm.model_frame.coefficients import CoefficientLayout
from pyglm.model_frame.training import Training


def specification(call: Call, layout: CoefficientLayout, training: Training) -> Specification:
    groups = [grouping.group for grouping in layout.model.groups]
    in_memory = training.portable or isinstance(training.design.rows, MemoryRows)
    if len(groups) > 1 and not in_memory:
        what, other = "random effects may have", "absorb the factors: y ~ x | f1 + f2"
        if call.absorbs:
            what, other = "a model with smooths may absorb", "write ns(x, 4) for s(x)"
        raise GLMError(
            f"Beyond memory, {what} only one grouping factor. Read the columns into a DataFrame, "
            f"for files raise Control(memory=), or {other}."
        )
    if call.quadrature > 1 and (
        call.quadrature > 100 or call.quadrature ** groups[0].width > MOST_POINTS
    ):
        raise GLMError(
            f"quadrature={call.quadrature} is too many nodes: at most 100 for each effect, and "
            f"{MOST_POINTS:,} for all of a level's effects crossed."
        )
    for grouping in layout.model.groups:
        if twice := [name for name in grouping.names if grouping.names.count(name) > 1]:
            raise GLMError(
                f"{twice[0]!r} varies by {grouping.name!r} twice. Leave it out of one term, as in "
                "(1 | g) + (0 + x | g)."
            )
        if (
            call.family.normal
            and grouping.random
            and call.weights is None is call.freq_weights
            and len(grouping.cells) == training.design.rows.n
        ):
            raise GLMError(
                f"{grouping.name!r} has a level for each row, so its variance cannot be told from "
                "the residual variance. Leave that term out."
            )
    smooths = [own.penalty for _, own in layout.smooths if len(own.penalty.sp)]
    reml = bool(smooths) or (call.family.linear if call.reml is None else call.reml)
    if smooths and (call.reml is False or call.quadrature > 1):
        raise GLMError("Smoothness is chosen by REML, so leave out reml= and quadrature=.")
    return Specification(groups, smooths, reml, call.quadrature, in_memory)


def optimum_of(
    call: Call, layout: CoefficientLayout, solution: Solution, training: Training
) -> Optimum:
    """That of the call's marginal likelihood, found from a fit's, and ready to be explored."""
    assert solution.marginal is not None
    family = solution.family if solution.family.parameter == inf else call.family
    design, control = layout.design(training.design), replace(call.control, trace=False)
    spec = specification(call, layout, training)
    # Its covariance spans only the free coefficients, so the others stay at their bounds.
    origin = solution if solution.held.any() else None
    problem = MarginalProblem(design, family, control, solution.totals, spec, origin)
    return Optimum(problem, solution.marginal)
