"""The names that `pyglm` exports from this package."""

from pyglm.comparison.between import anova
from pyglm.comparison.stepwise import step
from pyglm.comparison.table import DevianceTable

__all__ = ["DevianceTable", "anova", "step"]
