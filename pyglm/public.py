"""The names that `pyglm` gives."""

from pyglm.comparison.between import anova
from pyglm.comparison.stepwise import step
from pyglm.comparison.table import DevianceTable
from pyglm.control import Control
from pyglm.errors import (
    BoundaryWarning,
    ConvergenceWarning,
    GLMError,
    GLMWarning,
    SeparationWarning,
)
from pyglm.families import (
    Family,
    binomial,
    gamma,
    gaussian,
    inverse_gaussian,
    multinomial,
    negative_binomial,
    poisson,
    quasi,
    quasibinomial,
    quasipoisson,
    tweedie,
)
from pyglm.families.link import Link
from pyglm.families.power_links import identity, inverse, inverse_squared, log, power, sqrt
from pyglm.families.probability_links import cauchit, cloglog, logit, loglog, probit
from pyglm.fit import Fit
from pyglm.fitting import glm, glm_fit, model_matrix
from pyglm.inference.tweedie_power import PowerProfile
from pyglm.inference.wald import WaldTest
from pyglm.penalised.fit import PenalisedFit
from pyglm.penalised.fitting import cv_glm, glm_path
from pyglm.penalised.path import PenalisedPath
from pyglm.penalised.penalty import Penalty, elastic_net, lasso, ridge
from pyglm.penalised.validation import CrossValidation
from pyglm.results.summary import Summary
from pyglm.saving.file import load
from pyglm.softmax.fit import MultinomialFit
from pyglm.sources.files import Files, files

__all__ = [
    "BoundaryWarning",
    "Control",
    "ConvergenceWarning",
    "CrossValidation",
    "DevianceTable",
    "Family",
    "Files",
    "Fit",
    "GLMError",
    "GLMWarning",
    "Link",
    "MultinomialFit",
    "PenalisedFit",
    "PenalisedPath",
    "Penalty",
    "PowerProfile",
    "SeparationWarning",
    "Summary",
    "WaldTest",
    "anova",
    "binomial",
    "cauchit",
    "cloglog",
    "cv_glm",
    "elastic_net",
    "files",
    "gamma",
    "gaussian",
    "glm",
    "glm_fit",
    "glm_path",
    "identity",
    "inverse",
    "inverse_gaussian",
    "inverse_squared",
    "lasso",
    "load",
    "log",
    "logit",
    "loglog",
    "model_matrix",
    "multinomial",
    "negative_binomial",
    "poisson",
    "power",
    "probit",
    "quasi",
    "quasibinomial",
    "quasipoisson",
    "ridge",
    "sqrt",
    "step",
    "tweedie",
]
