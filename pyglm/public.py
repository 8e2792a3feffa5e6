"""The names that `pyglm` gives."""

from pyglm.comparison.between import anova
from pyglm.comparison.table import DevianceTable
from pyglm.control import Control
from pyglm.cross_validation import CrossValidation
from pyglm.errors import (
    BoundaryWarning,
    ConvergenceWarning,
    GLMError,
    GLMWarning,
    SeparationWarning,
)
from pyglm.families import (
    Family,
    Predictor,
    VectorFamily,
    beta,
    beta_binomial,
    binomial,
    gamma,
    gaussian,
    hurdle,
    inverse_gaussian,
    multinomial,
    negative_binomial,
    ordinal,
    poisson,
    quasi,
    quasibinomial,
    quasipoisson,
    truncated,
    tweedie,
    zero_inflated,
)
from pyglm.families.family import Working
from pyglm.families.link import Link
from pyglm.families.power_links import identity, inverse, inverse_squared, log, power, sqrt
from pyglm.families.probability_links import cauchit, cloglog, logit, loglog, probit
from pyglm.fit import Fit, MultinomialFit, PenalisedFit
from pyglm.fitting import glm, glm_fit, load, model_matrix
from pyglm.inference.bootstrap import Bootstrap
from pyglm.inference.tweedie_power import PowerProfile
from pyglm.inference.wald import WaldTest
from pyglm.io.files import Files, files
from pyglm.path import PenalisedPath
from pyglm.path_fitting import cv_glm, glm_path
from pyglm.penalty import Penalty, elastic_net, lasso, ridge
from pyglm.rating.rating_table import RatingTable, rating_table
from pyglm.rating.scorecard import Scorecard
from pyglm.results.summary import Summary
from pyglm.stepwise import step
from pyglm.survey import Survey, survey
from pyglm.tables.criteria import compare
from pyglm.tables.formats import RegressionTable
from pyglm.tables.pooling import pool
from pyglm.tables.regression_table import regression_table

__all__ = [
    "Bootstrap",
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
    "Predictor",
    "RatingTable",
    "RegressionTable",
    "Scorecard",
    "SeparationWarning",
    "Summary",
    "Survey",
    "VectorFamily",
    "WaldTest",
    "Working",
    "anova",
    "beta",
    "beta_binomial",
    "binomial",
    "cauchit",
    "cloglog",
    "compare",
    "cv_glm",
    "elastic_net",
    "files",
    "gamma",
    "gaussian",
    "glm",
    "glm_fit",
    "glm_path",
    "hurdle",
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
    "ordinal",
    "poisson",
    "pool",
    "power",
    "probit",
    "quasi",
    "quasibinomial",
    "quasipoisson",
    "rating_table",
    "regression_table",
    "ridge",
    "sqrt",
    "step",
    "survey",
    "truncated",
    "tweedie",
    "zero_inflated",
]
