"""A fitted model, with everything that can be asked of it."""

from pyglm.comparison.methods import Comparing
from pyglm.inference.methods import Inference
from pyglm.reading.methods import Reading
from pyglm.saving.methods import Saving


class Fit(Comparing, Inference, Reading, Saving):
    """What `glm` returns.

    >>> fit = glm("Purchased ~ Age", ads, binomial())
    >>> list(fit.coef.index)
    ['(Intercept)', 'Age']
    """
