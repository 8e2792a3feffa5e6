"""R's glm() for Python.

>>> fit = glm("Purchased ~ Age", ads, binomial())
>>> report = fit.summary()
"""

from pyglm.comparison.public import *  # noqa: F403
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
from pyglm.inference.public import *  # noqa: F403
from pyglm.penalised.public import *  # noqa: F403
from pyglm.reading.public import *  # noqa: F403
from pyglm.results.summary import Summary
from pyglm.saving.public import *  # noqa: F403
from pyglm.softmax.public import *  # noqa: F403
from pyglm.sources.files import Files, files

__version__ = "0.1.0"

__all__ = [
    "BoundaryWarning",
    "Control",
    "ConvergenceWarning",
    "Family",
    "Files",
    "Fit",
    "GLMError",
    "GLMWarning",
    "Link",
    "SeparationWarning",
    "Summary",
    "binomial",
    "cauchit",
    "cloglog",
    "files",
    "gamma",
    "gaussian",
    "glm",
    "glm_fit",
    "identity",
    "inverse",
    "inverse_gaussian",
    "inverse_squared",
    "log",
    "logit",
    "loglog",
    "model_matrix",
    "negative_binomial",
    "poisson",
    "power",
    "probit",
    "quasi",
    "quasibinomial",
    "quasipoisson",
    "sqrt",
    "tweedie",
]
