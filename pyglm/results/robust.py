"""What a fit holds beside its solution, if its rows are not taken to be independent and alike."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from pyglm.arrays import Array
from pyglm.optim.cholesky import Covariance


@dataclass(frozen=True)
class RobustCovariance:
    """A covariance that a fit reports in place of the model's."""

    name: str  # such as "HC3", for the summary
    matrix: Array  # of the coefficients' finite parts
    df: float | None = None  # of t tests, if it has its own

    @cached_property
    def factored(self) -> Covariance:
        """A root, by the eigenvalues of the correlations. Negative ones become zero."""
        matrix = np.nan_to_num(self.matrix)
        se = np.sqrt(abs(matrix.diagonal()))
        scale = np.where(se > 0, se, 1.0)
        values, vectors = np.linalg.eigh(matrix / scale / scale[:, None])
        kept = values > 1e-15 * values.max(initial=0.0)
        return Covariance(se[:, None] * vectors[:, kept] * np.sqrt(values[kept]), 0 * se)


class WorkingCorrelation(NamedTuple):
    """What a GEE estimates besides the coefficients."""

    value: float | pd.DataFrame
    dispersion: float
    qic: float
