"""Families whose dispersion has a linear predictor of its own."""

from pyglm.families.family import Family


def can_model_dispersion(family: Family) -> bool:
    """Whether `glm(..., dispersion=)` applies to a family that has no such predictor itself."""
    return False


def with_dispersion(family: Family, modelled: bool) -> Family:
    """The family with a linear predictor for its dispersion; or, undoing that, without one."""
    return family
