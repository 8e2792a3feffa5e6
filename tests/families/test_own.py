"""A user's family or link, with only R's functions, agrees with the built-in one on hard data."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import ndtr, ndtri, xlogy

from pyglm import Family, GLMError, Link, binomial, glm, logit, poisson

pytestmark = pytest.mark.filterwarnings("ignore::pyglm.GLMWarning")


class NaiveLogit(Link):
    def linkfun(self, mu):
        return np.log(mu / (1 - mu))

    def linkinv(self, eta):
        return np.exp(eta) / (1 + np.exp(eta))

    def mu_eta(self, eta):
        return np.exp(eta) / (1 + np.exp(eta)) ** 2


class ProbitFromLogit(type(logit)):
    def linkfun(self, mu):
        return ndtri(mu)

    def linkinv(self, eta):
        return ndtr(eta)

    def mu_eta(self, eta):
        return np.exp(-(eta**2) / 2) / np.sqrt(2 * np.pi)


class Counts(Family):
    def variance(self, mu):
        return mu

    def dev_resids(self, y, mu, wt=1):
        return 2 * wt * (xlogy(y, y / mu) - (y - mu))


class Shares(Family):
    def variance(self, mu):
        return mu * (1 - mu)

    def dev_resids(self, y, mu, wt=1):
        return 2 * wt * (xlogy(y, y / mu) + xlogy(1 - y, (1 - y) / (1 - mu)))

    def validmu(self, mu):
        return bool(np.all((mu > 0) & (mu < 1)))


@pytest.fixture(scope="module")
def rows():
    rng = np.random.default_rng(1)
    x = rng.normal(size=200)
    event = rng.logistic(size=200) < 20 * x
    far = np.where(x == x.max(), 1e4, x)
    return pd.DataFrame({"x": x, "far": far, "event": event * 1, "k": rng.poisson(np.exp(2 * x))})


@pytest.mark.parametrize(
    ("formula", "own", "built_in"),
    [
        ("event ~ far", binomial(NaiveLogit()), binomial()),
        ("I(x > 0) ~ x", binomial(NaiveLogit()), binomial()),
        ("event ~ x", binomial(ProbitFromLogit()), binomial("probit")),
        ("event ~ far", Shares("logit"), binomial()),
        ("event ~ x", Shares("probit"), binomial("probit")),
        ("event ~ x", Shares("log"), binomial("log")),
        ("k ~ x", Counts("identity"), poisson("identity")),
    ],
)
def test_agreement_with_the_built_in(rows, formula, own, built_in):
    fit, expected = glm(formula, rows, own), glm(formula, rows, built_in)
    assert fit.converged
    assert (fit.boundary, fit.separation) == (expected.boundary, expected.separation)
    np.testing.assert_allclose(fit.coef, expected.coef, rtol=1e-6)
    np.testing.assert_allclose(fit.predict(rows), expected.fitted, atol=1e-6)
    np.testing.assert_allclose(fit.fitted, expected.fitted, atol=1e-6)
    np.testing.assert_allclose(fit.residuals(), expected.residuals(), atol=1e-4)


def test_ranges_are_found():
    assert Counts().mu_range == (0, np.inf)
    assert Shares().mu_range == NaiveLogit().mu_range == (0, 1)


def test_a_response_outside_the_found_range_is_refused(rows):
    with pytest.raises(GLMError, match="0 or more"):
        glm("x ~ k", rows, Counts("log"))


@pytest.mark.parametrize("kind", [Family, Link])
def test_a_missing_method_is_named(kind):
    with pytest.raises(GLMError, match="Empty must define"):
        type("Empty", (kind,), {"__module__": __name__})()
