"""The Tweedie family."""

from math import inf
from numbers import Real
from typing import Any

from pyglm.errors import GLMError
from pyglm.families.links import LinkLike
from pyglm.families.power_variance import PowerVariance


class tweedie(PowerVariance):
    """Variance mu^var_power; the log link by default.

    A power between 1 and 2 suits amounts with exact zeros, such as the cost of claims.

    >>> tweedie(var_power=1.5).variance([4])
    array([8.])
    """

    name = "tweedie"
    default_link = "log"

    def __init__(self, var_power: float = 1.5, link: LinkLike | None = None) -> None:
        if not (isinstance(var_power, Real) and (var_power == 0 or 1 <= var_power < inf)):
            raise GLMError(f"var_power={var_power!r} must be 0, or a number of 1 or more.")
        super().__init__(link)
        self.var_power = float(var_power)
        self.open_range = var_power >= 2
        self.mu_range = (0.0, inf) if var_power else (-inf, inf)

    def parameters(self) -> dict[str, Any]:
        return {"var_power": self.var_power}
