"""A model and its rows, once the effects of their grouped terms are known."""

from dataclasses import replace
from functools import partial

from pyglm.estimation.solution import Solution
from pyglm.formula.groups import fitted_effects
from pyglm.formula.model import Model
from pyglm.model_frame.coefficients import CoefficientLayout
from pyglm.model_frame.training import Training


def with_effects(
    layout: CoefficientLayout, solution: Solution, training: Training
) -> tuple[CoefficientLayout, Solution, Training]:
    """What a fit is made from."""
    if not (solution.effects and isinstance(layout.model, Model)):
        return layout, solution, training
    model = layout.model.with_effects(solution.effects, training.design.rows)
    training = training.with_derived(partial(fitted_effects, model.groups))
    return replace(layout, model=model), solution, training
