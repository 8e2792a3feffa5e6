"""The warnings that a new fit may call for."""

from typing import Any

from pyglm.errors import (
    BoundaryWarning,
    ConvergenceWarning,
    SeparationWarning,
    listing,
    warn,
)

_REMEDY = "Use method='firth' or a penalty for finite ones, or merge or drop those terms."


def warn_of_trouble(fit: Any, remedy: str = _REMEDY) -> None:
    if fit.solution.directions:
        fits = "best in the limit" if fit.family.overshoots else "perfectly"
        warn(
            f"Separation: {listing(fit.separation, 10)} can fit some rows {fits}, so the "
            f"estimates are infinite. {remedy}",
            SeparationWarning,
        )
    if not fit.converged:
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
