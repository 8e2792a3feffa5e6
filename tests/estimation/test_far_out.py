"""Optima at, or a long way towards, the end of a link's range."""

import numpy as np
import pytest
from scipy.special import gammaln

from pyglm import SeparationWarning, gaussian, glm, negative_binomial, poisson, tweedie

GROUPS = list("aaaabbbbcccc")


@pytest.mark.parametrize("low", [[-1, -2, -3, -1], [2, -3, 1, -2], [1, -1, 2, -2]])
def test_a_group_that_a_log_link_cannot_reach_has_mean_zero_and_keeps_its_deviance(low):
    y = np.array([1, 2, 3, 4, *low, 5, 7, 6, 8], float)
    with pytest.warns(SeparationWarning, match="'gb'"):
        fit = glm("y ~ g", {"y": y, "g": GROUPS}, gaussian("log"))
    mu = np.repeat([2.5, 0, 6.5], 4)
    squares = ((y - mu) ** 2).sum()
    assert fit.converged
    np.testing.assert_allclose(fit.fitted, mu)
    np.testing.assert_allclose([fit.deviance, fit.dispersion], [squares, squares / 9])
    np.testing.assert_allclose(fit.loglik, -6 * (np.log(2 * np.pi * squares / 12) + 1))
    for kind in ("deviance", "pearson"):
        np.testing.assert_allclose(fit.residuals(kind), y - mu)


def test_a_tiny_positive_group_is_not_taken_for_one_at_zero():
    y = np.array([1, 2, 3, 4, 3e-12, -1e-12, 1e-12, 1e-12, 5, 7, 6, 8])
    fit = glm("y ~ g", {"y": y, "g": GROUPS}, gaussian("log"))
    assert not fit.separation
    np.testing.assert_allclose(fit.fitted[4], 1e-12, rtol=1e-6)


def test_a_start_hundreds_above_the_optimum_is_left_in_time():
    y, offset = np.array([3, 1, 4, 1, 5]), np.array([0, 0, 0, 0, 400.0])
    fit = glm("y ~ 1", {"y": y}, poisson(), offset=offset)
    assert fit.converged
    np.testing.assert_allclose(fit.coef, np.log(y.sum()) - 400)


@pytest.mark.parametrize("family", [poisson(), negative_binomial(2), tweedie(1.3), tweedie(1.9)])
def test_a_zero_whose_mean_underflows_changes_nothing(family):
    rows = {"x": [0, 1, 2, 3, 4, 5, -1e5], "y": [1, 0, 2, 6, 5, 11, 0]}
    fit, without = glm("y ~ x", rows, family), glm("y ~ x", rows, family, subset="x >= 0")
    np.testing.assert_allclose(fit.coef, without.coef, rtol=1e-8)
    np.testing.assert_allclose(fit.deviance, without.deviance)
    assert np.isfinite(fit.aic)
    assert fit.residuals().iloc[-1] == fit.residuals("pearson").iloc[-1] == 0


def test_theta_is_estimated_where_a_mean_overflows():
    rng = np.random.default_rng(0)
    x = rng.normal(size=20_000)
    y = rng.poisson(rng.gamma(2, np.exp(x) / 2))
    x[0], y[0] = 3000, 1
    fit = glm("y ~ x", {"x": x, "y": y}, negative_binomial())
    eta = fit.linear_predictors.to_numpy()

    def loglik(theta):
        ways = gammaln(y + theta) - gammaln(theta) + theta * np.log(theta)
        return (ways + y * eta - (y + theta) * np.logaddexp(eta, np.log(theta))).sum()

    assert fit.converged and eta[0] > 1000
    assert loglik(fit.theta) > max(loglik(0.9999 * fit.theta), loglik(1.0001 * fit.theta))
