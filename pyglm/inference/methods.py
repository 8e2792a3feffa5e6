"""The methods that a fit gets from this package."""

from typing import Any

import numpy as np
import pandas as pd

from pyglm.arrays import Array
from pyglm.design.design import Design
from pyglm.errors import GLMError, check_choice
from pyglm.inference.clustered import cluster_products, clustered
from pyglm.inference.collinearity import vif
from pyglm.inference.covariance import (
    blanked,
    cluster_columns,
    given_vcov,
    without_negative_eigenvalues,
)
from pyglm.inference.influence import dfbetas, influence
from pyglm.inference.overdispersion import overdispersion_test
from pyglm.inference.randomised import quantile_residuals, simulate
from pyglm.inference.sandwich import TYPES, heteroscedastic
from pyglm.inference.tweedie_power import profile_power
from pyglm.inference.wald import wald_test
from pyglm.results.results import Results
from pyglm.results.rowwise import RESIDUALS


class Inference(Results):
    """Robust covariance, hypothesis tests and diagnostics."""

    def vcov(
        self, type: str | None = None, cluster: Any = None, *, fix: bool = False
    ) -> pd.DataFrame:
        """The covariance of the estimates: the model's own, or a sandwich estimate.

        Args:
            type: `"HC0"` to `"HC3"`, as `sandwich::vcovHC`, or with clusters as
                `sandwich::vcovCL`, whose default is `"HC0"`.
            cluster: A column's name or its values; or a list of these, for multi-way clusters.
            fix: Whether to set negative eigenvalues, which multi-way clusters can give, to zero.

        >>> fit = glm("Visits ~ Age", ads, poisson())
        >>> bool(fit.vcov("HC3").loc["Age", "Age"] > fit.vcov().loc["Age", "Age"])
        True
        """
        if type is None and cluster is None:
            return super().vcov()
        matrix, names = blanked(self, self._robust(type, cluster)), self.model.names
        if fix:
            matrix = without_negative_eigenvalues(matrix, self.undefined)
        return pd.DataFrame(matrix, names, names, copy=False)

    def covariance(self, vcov: Any = None) -> Array:
        """The matrix that a `vcov=` argument asks for: a type, or a matrix aligned by name.

        >>> glm("Visits ~ Age", ads, poisson()).covariance("HC1").shape
        (2, 2)
        """
        if vcov is None:
            return super().covariance()
        return blanked(self, self.finite_covariance(vcov))

    def finite_covariance(self, vcov: Any = None) -> Array:
        if isinstance(vcov, str):
            check_choice("vcov", vcov, TYPES)
            return self._robust(vcov, None)
        return given_vcov(self, vcov)

    def _robust(self, kind: str | None, cluster: Any) -> Array:
        kind = "HC0" if kind is None else kind
        check_choice("type", kind, TYPES)
        if cluster is None:
            matrix = self._heteroscedastic(kind)
        else:
            columns = cluster_columns(cluster)
            if self.formula is None and any(isinstance(column, str) for column in columns):
                raise GLMError(
                    "A fit by glm_fit has no table in which to look up a cluster's name. "
                    "Pass the values, one for each row."
                )
            matrix = clustered(self, kind, columns, self._cluster_products)
            if len(columns) > 1:
                return matrix
        np.fill_diagonal(matrix, matrix.diagonal().clip(0))  # sums of squares, but for rounding
        return matrix

    # A model with several linear predictors has scores of its own, and overrides these two.
    def _heteroscedastic(self, kind: str) -> Array:
        return heteroscedastic(self, kind)

    def _cluster_products(self, design: Design, groups: int, kind: str) -> tuple[Array, int]:
        return cluster_products(self.solution, design, groups, kind)

    def residuals(self, type: str = "deviance", *, seed: Any = None) -> pd.Series:
        """Residuals of `type` "deviance", "pearson", "working", "response" or "quantile".

        Quantile residuals are standard normal if the model is right. For a discrete response they
        are randomised, from `seed`.

        >>> fit = glm("Purchased ~ Age", ads, binomial())
        >>> round(float(fit.residuals("quantile", seed=1).std()))
        1
        """
        check_choice("type", type, (*RESIDUALS, "quantile"))
        return quantile_residuals(self, seed) if type == "quantile" else super().residuals(type)

    wald_test = wald_test
    overdispersion_test = overdispersion_test
    profile_power = profile_power
    simulate = simulate
    vif = vif
    influence = influence
    dfbetas = dfbetas
