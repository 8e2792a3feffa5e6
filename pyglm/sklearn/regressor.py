"""The estimator for a numeric response."""

from contextlib import suppress
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin
from sklearn.utils import Tags

from pyglm.arrays import Array
from pyglm.bounds import BoundsLike
from pyglm.control import Control
from pyglm.errors import GLMError
from pyglm.families import Family, FamilyLike, VectorFamily, as_family
from pyglm.families.links import LinkLike
from pyglm.penalty import Penalty
from pyglm.sklearn.base import GLMEstimator
from pyglm.sklearn.inputs import Offset, sample_weights


class GLMRegressor(RegressorMixin, GLMEstimator):
    """A generalised linear model of a numeric response, unpenalised by default.

    Args:
        family: A family, its class or its name.
        link: A link or its name, in place of the family's.
        formula: Terms made from the columns of X, such as `"~ ns(age, 3) + region"`. By default
            each column is a term, and must be numeric.
        fit_intercept: Whether the model has an intercept.
        alpha: The strength of a penalty on the columns as they are, as in `PoissonRegressor`.
        l1_ratio: Its share of lasso: 0 for ridge.
        penalty: In place of `alpha`, one of `ridge(...)`, `lasso(...)` or `elastic_net(...)`.
        bounds: As in `glm`: pairs by name or by column, or one such as `(0, None)` for all slopes.
        method: As in `glm`.
        control: As in `glm`.
        functions: Your own functions and constants that the formula uses, by name.
        unseen: For a level that the fit did not see: `"error"`, `"nan"`, `"base"` for the
            reference level, or `"average"` for the weighted average of the levels.

    Attributes:
        fit_: The whole `Fit`, with its summary, standard errors and tests.
        coef_: The slopes: 0 where aliased, and finite under separation.
        intercept_: The intercept, or 0.

    >>> model = GLMRegressor("poisson").fit(ads[["Age"]], ads["Visits"])
    >>> list(model.fit_.coef.index), model.predict(ads[["Age"]]).shape
    (['(Intercept)', 'Age'], (400,))
    """

    def __init__(
        self,
        family: FamilyLike = "gaussian",
        *,
        link: LinkLike | None = None,
        formula: str | None = None,
        fit_intercept: bool = True,
        alpha: float = 0.0,
        l1_ratio: float = 0.0,
        penalty: Penalty | None = None,
        bounds: BoundsLike = None,
        method: str = "iwls",
        control: Control | None = None,
        functions: dict[str, Any] | None = None,
        unseen: str = "error",
    ) -> None:
        self.family, self.link = family, link
        self.formula, self.functions, self.fit_intercept = formula, functions, fit_intercept
        self.alpha, self.l1_ratio, self.penalty = alpha, l1_ratio, penalty
        self.method, self.control, self.unseen, self.bounds = method, control, unseen, bounds

    def fit(
        self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None, offset: Offset = None
    ) -> Self:
        """Fit, with `sample_weight` as R's prior weights and `offset` on the scale of the link.

        >>> GLMRegressor().fit([[0], [1], [2]], [1, 3, 5]).coef_.round(6)
        array([2.])
        """
        X, y = self._read(X, reset=True), self._target(y, np.float64)
        weights = sample_weights(sample_weight, X, y)
        slopes, intercepts = self._fit(X, y, self._family(), weights, offset)
        self.coef_, self.intercept_ = slopes[0], float(intercepts[0])
        return self

    def predict(self, X: Any, offset: Offset = None) -> Array:
        """The mean of each row. If `fit` was given an offset, this needs one too.

        >>> model = GLMRegressor().fit([[0], [1], [2]], [1, 3, 5])
        >>> model.predict([[3]]).round(6)
        array([7.])
        """
        return self._predicted(X, offset, lambda eta: self.fit_.family.linkinv(eta[:, 0]))

    def score(
        self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None, offset: Offset = None
    ) -> float:
        """D squared, the share of deviance explained: R squared for the gaussian family.

        >>> model = GLMRegressor().fit([[0], [1], [2]], [1, 3, 5])
        >>> round(model.score([[0], [1], [2]], [1, 3, 5]), 6)
        1.0
        """
        mu, y = self.predict(X, offset), self._target(y, np.float64)
        weights, family = sample_weights(sample_weight, mu, y), self.fit_.family
        if not ((y >= family.mu_range[0]) & (y <= family.mu_range[1])).all():
            raise GLMError(f"y must lie within {family.mu_range} for the {family.name} family.")
        null = np.full(len(y), np.average(y, weights=weights))
        with np.errstate(all="ignore"):
            residual, total = (
                np.average(family.dev_resids(y, m), weights=weights) for m in (mu, null)
            )
        return float(1 - residual / total if total != 0 else residual == 0)

    def _family(self) -> Family:
        family = as_family(self.family)
        if family.categorical:
            raise GLMError("For a response of classes, use GLMClassifier.")
        if isinstance(family, VectorFamily):
            raise GLMError(f"The {family.name} family has several linear predictors. Use glm().")
        return family if self.link is None else type(family)(**family.parameters(), link=self.link)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        with suppress(GLMError):  # which `fit` reports
            tags.target_tags.positive_only = as_family(self.family).mu_range[0] >= 0
        return tags
