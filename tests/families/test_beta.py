"""The beta and beta-binomial families. Their comparison with R is in test_dispersion.py."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

from pyglm import GLMError, SeparationWarning, beta, beta_binomial, binomial, glm, load
from pyglm.families.log_gamma import rising, stirling_error

COUNTS = "cbind(k, n - k)"


def generated(seed=0, precision=8.0, level=0.0, size=240):
    random = np.random.default_rng(seed)
    x, z, n = random.normal(size=size), random.normal(size=size), random.integers(1, 40, size)
    mu, phi = special.expit(level + 0.6 * x), precision * np.exp(0.4 * z)
    y = random.beta(mu * phi, (1 - mu) * phi)
    columns = {"y": y, "x": x, "z": z, "n": n, "k": random.binomial(n, y)}
    return pd.DataFrame(columns | {"g": np.resize(list("abc"), size)})


def test_stirling_error_against_scipy():
    x = np.geomspace(1e-100, 30, 4000)
    value = special.gammaln(x) - (x - 0.5) * np.log(x) + x - np.log(2 * np.pi) / 2
    first = x * (special.digamma(x) - np.log(x)) + 0.5
    second = x * x * special.polygamma(1, x) - x - 0.5
    assert_allclose(stirling_error(x), [value, first, second], rtol=1e-14, atol=3e-13)


def test_rising_keeps_its_digits():
    x = np.geomspace(1e3, 1e100, 50)  # for k = 1 it is log(x) - (x + 1) log(x + 1) + x log(x) + 1
    value = -1 / (2 * x) + 1 / (6 * x**2) - 1 / (12 * x**3)
    assert_allclose(rising(x, np.ones(50)).value, value, rtol=1e-9)


@pytest.mark.parametrize("link", ["logit", "probit", "cloglog", "cauchit"])
@pytest.mark.parametrize("kind", [beta, beta_binomial])
def test_against_an_optimiser(kind, link):
    data, counted = generated(len(link)), kind is beta_binomial
    fit = glm(f"{COUNTS if counted else 'y'} ~ x | z", data, kind(link))
    root, (x, z, n) = np.linalg.cholesky(fit.vcov()), data[["x", "z", "n"]].to_numpy().T
    y, trials = data["k" if counted else "y"].to_numpy(), n if counted else 1

    def distribution(u):
        b = fit.coef.to_numpy() + root @ u
        mu, phi = fit.family.linkinv(b[0] + b[1] * x), np.exp(b[2] + b[3] * z)
        shapes = mu * phi, (1 - mu) * phi
        return stats.betabinom(n, *shapes) if counted else stats.beta(*shapes)

    def loss(u):
        return -getattr(distribution(u), "logpmf" if counted else "logpdf")(y).sum()

    at_fit = distribution(np.zeros(4))
    assert_allclose(optimize.minimize(loss, np.full(4, 0.3)).x, 0, atol=1e-4)
    assert fit.loglik == pytest.approx(-loss(np.zeros(4)), abs=1e-8)
    for u in (*np.eye(4), np.full(4, 0.5)):  # the covariance is the inverse curvature
        assert (loss(u / 100) + loss(-u / 100) + 2 * fit.loglik) * 1e4 == pytest.approx(1, abs=1e-3)
    assert_allclose(fit.residuals("pearson"), (y - at_fit.mean()) / at_fit.std(), atol=1e-9)
    level = stats.norm.cdf(fit.residuals("quantile", seed=1))
    assert ((at_fit.cdf(y - counted) - 1e-9 <= level) & (level <= at_fit.cdf(y) + 1e-9)).all()
    table = fit.predict(data, interval="prediction", **{"weights": "n"} if counted else {})
    assert_allclose(table["upper"] * trials, at_fit.ppf(0.975), rtol=1e-6)
    draws = (fit.simulate(20, seed=1).T * trials - at_fit.mean()) / at_fit.std()
    assert draws.to_numpy().std() == pytest.approx(1, abs=0.05)


@pytest.mark.parametrize(("precision", "level"), [(0.5, 0), (1e6, 0), (1e12, 0), (1e10, -20)])
def test_extreme_precisions_and_means(precision, level):
    data = generated(1, precision, level, 1000).query("0 < y < 1")
    fit = glm("y ~ x | z", data, beta())
    assert fit.converged
    assert (abs(fit.coef - [level, 0.6, np.log(precision), 0.4]) < 4 * fit.se).all()


def test_a_great_precision_is_the_normal_limit():
    data = generated(2, 1e14)
    fit = glm("y ~ x", data, beta())
    residuals = (data["y"] - fit.fitted) ** 2 / (fit.fitted * (1 - fit.fitted))
    assert fit.coef.iloc[-1] == pytest.approx(-np.log(residuals.mean()), abs=1e-6)


def test_very_many_trials_are_the_beta_limit():
    data = generated().assign(n=1e12, k=lambda rows: np.round(rows["y"] * 1e12))
    fit = glm(f"{COUNTS} ~ x | z", data, beta_binomial())
    assert_allclose(fit.tidy(), glm("y ~ x | z", data, beta()).tidy(), rtol=1e-5, atol=1e-9)
    with pytest.raises(GLMError, match="at most 10,000,000 trials"):
        fit.residuals("quantile")


def test_no_overdispersion_is_the_binomial_limit():
    data = generated().assign(k=lambda rows: np.round(rows["n"] * special.expit(rows["x"])))
    with pytest.warns(SeparationWarning, match="this is the binomial fit"):
        fit, plain = (glm(f"{COUNTS} ~ x", data, kind) for kind in (beta_binomial, binomial))
    assert fit.converged and fit.coef.iloc[-1] == np.inf
    assert_allclose(fit.tidy()[:2], plain.tidy(), rtol=1e-6, atol=1e-12)
    assert_allclose([fit.loglik, fit.deviance], [plain.loglik, plain.deviance], rtol=1e-10)
    assert_allclose(fit.residuals("pearson"), plain.residuals("pearson"), atol=1e-7)
    assert "no overdispersion" in str(fit.summary())


def test_trials_that_all_agree_are_one_trial():
    data = generated().assign(k=lambda rows: rows["n"] * (rows["y"] > 0.5))
    with pytest.warns(SeparationWarning, match="The precision is 0"):
        fit = glm(f"{COUNTS} ~ x", data, beta_binomial())
    plain = glm("k > 0 ~ x", data, binomial())
    assert fit.converged and fit.coef.iloc[-1] == -np.inf
    assert_allclose([*fit.coef[:2], fit.loglik], [*plain.coef, plain.loglik], rtol=1e-7)


@pytest.mark.parametrize("link", ["logit", "cloglog", "cauchit"])
@pytest.mark.parametrize("precision", ["z", "g"])
def test_separation_in_the_mean(link, precision):
    data = generated().assign(k=lambda rows: rows["k"].where(rows["g"] != "c", rows["n"]))
    with pytest.warns(SeparationWarning, match="gc"):
        fit = glm(f"{COUNTS} ~ x + g | {precision}", data, beta_binomial(link))
    rest = fit.update(data=data[data["g"] != "c"])
    assert fit.converged and fit.coef["gc"] == np.inf and fit.fitted[2] == 1
    assert_allclose(fit.tidy().loc[rest.coef.index], rest.tidy(), rtol=1e-5)


def test_the_ways_to_give_trials(tmp_path):
    data = generated().assign(f=2, n=lambda rows: rows["n"].where(rows.index > 0, 0))
    data.loc[0, "k"] = 0
    fit = glm(f"{COUNTS} ~ x | z", data, beta_binomial(), freq_weights="f")
    shares = glm("I(k / n) ~ x | z", data[1:], beta_binomial(), weights="n", freq_weights="f")
    twice = glm(f"{COUNTS} ~ x | z", pd.concat([data, data]), beta_binomial())
    for other in (shares, twice):
        assert_allclose([*other.se, other.loglik], [*fit.se, fit.loglik], rtol=1e-7)
    assert_allclose(shares.residuals("pearson"), fit.residuals("pearson")[1:], atol=1e-7)
    assert np.isfinite(shares.residuals("quantile", seed=0)).all()
    fit.save(tmp_path / "model.json")
    assert str(load(tmp_path / "model.json").summary()) == str(fit.summary())
    with pytest.raises(GLMError, match="more than one trial"):
        glm("y > 0.5 ~ x", data, beta_binomial())


@pytest.mark.parametrize("end", [0, 1])
def test_a_beta_response_at_an_end(end):
    with pytest.raises(GLMError, match=f"'y' holds {end}.*quasibinomial.*Smithson"):
        glm("y ~ 1", {"y": [0.2, end, 0.7]}, beta())
