"""A quadratic penalty that is declared on a design's columns."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from pyglm import Control, glm, poisson
from pyglm.design import matrices
from pyglm.estimation.iwls import iwls


@pytest.mark.parametrize("levels", [4, 300])
@pytest.mark.parametrize("seed", range(3))
def test_the_penalised_score_is_zero_although_columns_are_collinear(levels, seed):
    rng = np.random.default_rng(seed)
    n = 3000
    data = pd.DataFrame({"x": 50 + rng.normal(size=n), "g": rng.integers(levels, size=n)})
    data = data.assign(twin=data["x"], y=rng.poisson(2, n) * (data["g"] != 1))
    design = glm("x ~ I(x) + twin + factor(g)", data).training.design
    design = design.with_rows(design.rows.with_values(y=data["y"].to_numpy(float)))
    penalised = np.arange(2, design.size)
    root = matrices.from_entries(
        penalised - 2, penalised, rng.uniform(1, 2, len(penalised)), (len(penalised), design.size)
    )
    found = iwls(replace(design, penalty=root), poisson(), Control())
    X, S = design.matrix(), matrices.dense(root.T @ root)
    mu = np.exp(X @ found.coef)
    assert found.converged and not found.aliased.any() and not found.directions
    assert_allclose(X.T @ (data["y"] - mu), S @ found.coef, atol=1e-5)
    assert_allclose(
        found.covariance.matrix(), np.linalg.inv(X.T * mu @ X + S), rtol=1e-4, atol=1e-8
    )
    assert found.deviance == pytest.approx(poisson().dev_resids(data["y"].to_numpy(), mu).sum())
