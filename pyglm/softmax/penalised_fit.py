"""A penalised multinomial fit."""

from pyglm.penalised.fit import Penalised, refused
from pyglm.softmax.fit import MultinomialFit


class PenalisedMultinomialFit(Penalised, MultinomialFit):  # type: ignore[misc]
    """It has coefficients for every class. Figures that count parameters, and `se`, are NaN.

    >>> glm("pmin(Visits, 2) ~ Age", ads, multinomial(), penalty=ridge(0.1)).coef.shape
    (2, 3)
    """

    odds_ratios = refused("odds_ratios")
