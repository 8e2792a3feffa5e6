"""The ways of large fits, against the score and the Hessian written out in full."""

import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import log_softmax

from pyglm import Control, SeparationWarning, glm_fit, multinomial, ridge


def drawn(n, p, classes, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, p)) + rng.normal(size=(n, 1))
    eta = X @ rng.normal(size=(p, classes)) / p**0.5 + rng.gumbel(size=(n, classes))
    return np.c_[np.ones(n), X], eta.argmax(1)


@pytest.mark.parametrize(
    "shape", [(14_000, 30, 5), (3_000, 4, 30), (3_000, 1, 25), (150_000, 2, 3)]
)
def test_score_and_hessian(shape):
    X, y = drawn(*shape)
    X[0, 1:] *= 500  # where all the odds but one underflow
    rng = np.random.default_rng(1)
    w, offset = rng.integers(0, 3, len(y)), rng.normal(size=len(y))
    w[0] = 1
    fit = glm_fit(X, y, multinomial(), weights=w, offset=offset)
    logs = log_softmax(np.c_[np.zeros(len(y)), X @ fit.coef.to_numpy() + offset[:, None]], axis=1)
    p = np.exp(logs)
    assert fit.deviance == pytest.approx(-2 * w @ logs[np.arange(len(y)), y], rel=1e-12)
    assert abs((X.T * w) @ (np.eye(shape[2])[y] - p)).max() < 1e-7
    classes = range(1, shape[2])
    hessian = np.block(
        [[(X.T * (w * p[:, j] * ((j == k) - p[:, k]))) @ X for k in classes] for j in classes]
    )
    assert_allclose(fit.vcov(), np.linalg.inv(hessian), atol=1e-9)


@pytest.mark.parametrize("trouble", ["rare", "separated", "aliased", "collinear", "ridge"])
def test_a_sample_only_steers(trouble):
    """A limit on the iterations turns off the steps with a sample's Hessian."""
    X, y = drawn(6_000, 25, 6)
    if trouble in ("rare", "separated"):
        X[:, 1], y[:12] = np.arange(len(y)) < 12, np.arange(12) % (6 if trouble == "rare" else 5)
    elif trouble != "ridge":
        X[:, 1] = X[:, 2] + 1e-5 * (trouble == "collinear") * X[:, 1]
    options = {"penalty": ridge(1e-3)} if trouble == "ridge" else {}
    with warnings.catch_warnings(action="ignore", category=SeparationWarning):
        fit, plain = (
            glm_fit(X, y, multinomial(), control=Control(max_iter=most), **options)
            for most in (None, 200)
        )
    assert fit.converged and fit.history != plain.history
    assert fit.separation == plain.separation and bool(fit.separation) == (trouble == "separated")
    assert_allclose(fit.fitted, plain.fitted, atol=1e-8)
    assert_allclose(fit.se, plain.se, rtol=1e-6)


@pytest.mark.parametrize("intercept", [False, True])
def test_wide_columns_of_mixed_scales_and_low_rank(intercept):
    X, y = drawn(900, 20, 5)
    X = np.repeat(X[:, 1:], 16, axis=1) * np.geomspace(1e-2, 1e2, 320) + 3
    X[:, 5], X[1:, 6] = 0.0, 0.0
    penalty = ridge(0.01, standardize=False)
    fit = glm_fit(X, y, multinomial(), add_intercept=intercept, penalty=penalty)
    assert fit.converged
    assert_allclose(X.T @ fit.residuals().to_numpy() / 900, 0.01 * fit.coef[-320:], atol=1e-8)
