"""The names that `pyglm` exports from this package."""

from pyglm.families import multinomial
from pyglm.softmax.fit import MultinomialFit

__all__ = ["MultinomialFit", "multinomial"]
