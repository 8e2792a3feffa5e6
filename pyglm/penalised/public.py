"""The names that `pyglm` exports from this package."""

from pyglm.penalised.fit import PenalisedFit
from pyglm.penalised.fitting import cv_glm, glm_path
from pyglm.penalised.path import PenalisedPath
from pyglm.penalised.penalty import Penalty, elastic_net, lasso, ridge
from pyglm.penalised.validation import CrossValidation

__all__ = [
    "CrossValidation",
    "PenalisedFit",
    "PenalisedPath",
    "Penalty",
    "cv_glm",
    "elastic_net",
    "glm_path",
    "lasso",
    "ridge",
]
