"""The methods that a fit gets from this package."""

from typing import Any

import pandas as pd

from pyglm.arrays import Array
from pyglm.errors import check_choice
from pyglm.inference.covariance import given_vcov, robust_vcov, without_negative_eigenvalues
from pyglm.inference.influence import dfbetas, influence
from pyglm.inference.sandwich import TYPES
from pyglm.results.results import Results


class Inference(Results):
    """Robust covariance, hypothesis tests and diagnostics."""

    def vcov(
        self, type: str | None = None, cluster: Any = None, *, fix: bool = False
    ) -> pd.DataFrame:
        """The covariance of the estimates: the model's own, or a sandwich estimate.

        Args:
            type: `"HC0"` to `"HC3"`, as `sandwich::vcovHC`. With clusters, `"HC0"` (the default)
                or `"HC1"`, as `sandwich::vcovCL`.
            cluster: A column's name or its values; or a list of these, for multi-way clusters.
            fix: Whether to set negative eigenvalues, which multi-way clusters can give, to zero.

        >>> fit = glm("Visits ~ Age", ads, poisson())
        >>> bool(fit.vcov("HC3").loc["Age", "Age"] > fit.vcov().loc["Age", "Age"])
        True
        """
        if type is None and cluster is None:
            return super().vcov()
        matrix, names = robust_vcov(self, type, cluster), self.model.names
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
        if isinstance(vcov, str):
            check_choice("vcov", vcov, TYPES)
            return robust_vcov(self, vcov, None)
        return given_vcov(self, vcov)

    influence = influence
    dfbetas = dfbetas
