"""However the rows are stored, the fit is that of the dense model matrix."""

import numpy as np
import pandas as pd
import pytest
from scipy import linalg, sparse

from pyglm import glm, glm_fit, model_matrix


@pytest.fixture(scope="module")
def data():
    rng, n = np.random.default_rng(0), 12_000
    county = rng.integers(0, 70, n)
    factors = dict(
        a=rng.integers(0, 3, n), b=rng.integers(0, 5, n), county=county, state=county // 10
    )
    frame = pd.DataFrame(factors).astype("category")
    x, year = rng.normal(size=n), rng.integers(1990, 2020, n)
    frame = frame.assign(x=x, year=year, size=np.sin(county), y=rng.poisson(np.exp(1 + 0.2 * x)))
    return frame[(frame.a != 1) | (frame.b != 2)]  # an empty cell


def left_to_right(X):
    """R's aliased columns, from projections."""
    X, Q, aliased = X / np.maximum(np.linalg.norm(X, axis=0), 1e-300), np.empty((X.shape[1], 0)), []
    for column in linalg.qr(X, mode="r")[0][: X.shape[1]].T:
        for _ in range(2):
            column = column - Q @ (Q.T @ column)
        aliased.append(np.linalg.norm(column) < 1e-10)
        Q = Q if aliased[-1] else np.column_stack([Q, column / np.linalg.norm(column)])
    return np.array(aliased)


@pytest.mark.parametrize(
    "terms",
    [
        "x + a + b + county",
        "0 + county + x:a",
        "a * b + year * b",
        "state + size + county + x",
        "county + state + size + x",
        "C(county, Sum) + ordered(b) * x",
        "county:x + a:poly(x, 2)",
        "a:county + I(year^2) + year",
    ],
)
def test_codes_equal_dummies(data, terms):
    fit = glm(f"y ~ {terms}", data, "poisson")
    X = model_matrix(f"~ {terms}", data).to_numpy()
    aliased = left_to_right(X)
    assert (fit.coef.isna() == aliased).all()
    X, mu = X[:, ~aliased], fit.fitted.to_numpy()
    R = linalg.qr(X * np.sqrt(mu)[:, None], mode="r")[0][: X.shape[1]]
    root = linalg.solve_triangular(R, np.eye(len(R)))
    assert abs(root.T @ (X.T @ (data.y - mu))).max() < 1e-7  # the score, in standard errors
    np.testing.assert_allclose(fit.se[~aliased], np.linalg.norm(root, axis=1), rtol=1e-7)
    np.testing.assert_allclose(np.log(mu), X @ fit.coef[~aliased], atol=1e-8)


@pytest.mark.parametrize(
    "store",
    [np.asfortranarray, np.float32, np.int16, sparse.csc_array, lambda X: X[::-1].copy()[::-1]],
)
def test_layouts_of_a_large_matrix(store):
    rng = np.random.default_rng(1)
    X = rng.integers(0, 4, (70_001, 19)).astype(float)
    y = rng.poisson(np.exp(X @ rng.normal(0, 0.05, 19)))
    fit = glm_fit(store(X), y, "poisson")
    mu = np.exp(X @ fit.coef)
    np.testing.assert_allclose(X.T @ mu, X.T @ y, rtol=1e-12)
    np.testing.assert_allclose(fit.vcov(), np.linalg.inv(X.T @ (X * mu[:, None])), rtol=1e-7)


def test_weights_equal_stacked_rows(data):
    copies = np.arange(len(data)) % 3
    weighted = glm("y ~ x + county", data, "negative_binomial", weights=copies)
    stacked = glm("y ~ x + county", data.loc[data.index.repeat(copies)], "negative_binomial")
    np.testing.assert_allclose([weighted.coef, weighted.se], [stacked.coef, stacked.se], 1e-7)
    assert weighted.loglik == pytest.approx(stacked.loglik, rel=1e-10)
