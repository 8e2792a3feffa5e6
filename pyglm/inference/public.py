"""The names that `pyglm` exports from this package."""

from pyglm.inference.tweedie_power import PowerProfile
from pyglm.inference.wald import WaldTest

__all__ = ["PowerProfile", "WaldTest"]
