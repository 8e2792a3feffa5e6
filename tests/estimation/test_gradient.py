"""Gradient descent, minibatch descent and L-BFGS reach IWLS's answer by their own steps."""

import json
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.sparse import random_array
from scipy.special import expit

import pyglm
from pyglm import Control, binomial, glm, glm_fit, poisson

FOLDER = Path(__file__).parents[1] / "hard_cases"
CASES = json.loads((FOLDER / "cases.json").read_text())


@pytest.fixture(params=["gd", "sgd", "lbfgs"])
def method(request):
    return request.param


@pytest.fixture(scope="module")
def logistic():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((10_000, 2)).astype(np.float32)
    return X, rng.random(10_000) < expit(1 + X @ [2, 3])


def fit_logistic(rows, method="iwls", **control):
    return glm_fit(*rows, binomial(), add_intercept=True, method=method, control=Control(**control))


def assert_same(fit, expected):
    assert fit.converged and fit.separation == expected.separation
    assert_allclose(fit.coef, expected.coef, rtol=1e-6, atol=1e-8)
    assert_allclose(fit.se, expected.se, rtol=1e-5)
    assert fit.deviance == pytest.approx(expected.deviance, rel=1e-8, abs=1e-12)


@pytest.mark.parametrize("rate", [None, 1e-3, 1e3])
def test_any_rate_converges(logistic, method, rate):
    fit = fit_logistic(logistic, method, learning_rate=rate)
    assert_same(fit, fit_logistic(logistic))
    assert fit.history[0] == pytest.approx(fit.null_deviance) and fit.history[-1] == fit.deviance
    assert (np.diff(fit.history) < 1e-9).all()


@pytest.mark.filterwarnings("ignore::pyglm.ConvergenceWarning")
def test_first_step_is_the_rate_times_the_standardised_gradient(logistic):
    X, y = logistic[0].astype(float), logistic[1]
    fit = fit_logistic(logistic, "gd", learning_rate=0.01, max_iter=2)
    slopes = 0.01 * (X - X.mean(0)).T @ (y - y.mean()) / (len(y) * y.var() * X.var(0))
    assert_allclose(fit.coef[1:], slopes, rtol=1e-9)


def test_stopping_short_is_reported(logistic, method):
    with pytest.warns(pyglm.ConvergenceWarning):
        fit = fit_logistic(logistic, method, max_iter=3)
    assert not fit.converged and fit.iterations == 3


def test_minibatches_follow_the_seed_and_size(logistic):
    first, again, other, larger = (
        fit_logistic(logistic, "sgd", seed=seed, batch_size=size).history
        for seed, size in [(1, 500), (1, 500), (2, 500), (1, 10_000)]
    )
    assert first == again and first[1] != other[1] and first[1] < larger[1]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["kind"])
def test_hard_case(case, method):
    data, family = (
        pd.read_csv(FOLDER / case["data"]),
        getattr(pyglm, case["family"])(link=case["link"]),
    )
    with warnings.catch_warnings(action="ignore", category=pyglm.SeparationWarning):
        exact = glm(case["formula"], data, family, weights=case["weights"], offset=case["offset"])
        assert_same(exact.update(method=method), exact)


@pytest.mark.filterwarnings("ignore::pyglm.BoundaryWarning")
def test_optimum_on_the_boundary(method):
    fit = glm("y ~ x", {"x": [0, 1, 2, 3], "y": [0, 0, 3, 9]}, poisson("identity"), method=method)
    assert fit.converged and fit.boundary
    assert_allclose(fit.coef, [0, 12 / 6], atol=1e-6)


def test_sorted_rows_with_a_large_factor_and_wild_scales(method):
    rng, n = np.random.default_rng(1), 6000
    data = pd.DataFrame({"g": np.sort(rng.integers(0, 60, n)), "w": rng.integers(0, 3, n)})
    data["x"], data["z"] = 1e9 + 1e6 * rng.standard_normal(n), 1e-7 * rng.standard_normal(n)
    data["y"] = rng.poisson(np.exp(data.g / 40 + 3e6 * data.z))
    exact = glm("y ~ x + z + factor(g)", data, poisson(), freq_weights="w")
    assert_same(exact.update(method=method), exact)


def test_sparse_matrix_without_an_intercept(method):
    rng = np.random.default_rng(2)
    X = random_array((600, 8), density=0.3, random_state=rng).tocsr()
    y = rng.poisson(np.exp(X @ rng.normal(0, 0.5, 8)))
    assert_same(glm_fit(X, y, poisson(), method=method), glm_fit(X, y, poisson()))
