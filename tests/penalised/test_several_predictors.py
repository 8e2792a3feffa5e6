"""Penalties on families with several linear predictors, by their optimality conditions."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import gammaln, log_expit

import pyglm
from pyglm import cv_glm, elastic_net, glm, glm_path, zero_inflated

FORMULA = "y ~ x + z + g"


def rows(seed, excess=True):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({"x": 100 + 30 * rng.normal(size=400), "z": rng.normal(size=400)})
    counts = rng.poisson(np.exp(data["x"] / 100)) if excess else rng.binomial(5, 0.5, 400)
    kept = rng.logistic(size=400) > data["z"] - 1 if excess else 1
    return data.assign(g=rng.choice(list("abc"), 400), y=counts * kept)


def assert_balanced(loglik, coef, sd, lam, ratio):
    steps = 1e-6 * np.diag(1 / np.maximum(sd, 1))
    score = np.array([(loglik(coef + h) - loglik(coef - h)) / (2 * h.sum()) for h in steps])
    slack = score - lam * ((1 - ratio) * sd**2 * coef + ratio * sd * np.sign(coef))
    assert_allclose(slack[coef != 0], 0, atol=1e-5)
    assert (abs(slack) <= lam * ratio * sd + 1e-5).all()


@pytest.mark.parametrize("ratio", [0, 0.5, 1])
@pytest.mark.parametrize("seed", range(3))
def test_the_score_balances_the_penalty(seed, ratio):
    data, lam = rows(seed), 0.02
    fit = glm(FORMULA, data, zero_inflated(), penalty=elastic_net(lam, ratio))
    X, y, coef = fit.model_matrix().to_numpy(), data["y"].to_numpy(), fit.coef.to_numpy()
    sd = np.tile(X.std(0), 2)

    def loglik(b):
        count, zero = X @ b[:5], X @ b[5:]
        own = log_expit(-zero) + y * count - np.exp(count) - gammaln(y + 1)
        return np.where(y == 0, np.logaddexp(own, log_expit(zero)), own).mean()

    assert_balanced(loglik, coef, sd, lam, ratio)
    assert fit.loglik == pytest.approx(400 * loglik(coef))


def test_a_path_runs_from_the_null_model_to_maximum_likelihood(tmp_path):
    data = rows(0)
    path, plain = glm_path(FORMULA, data, zero_inflated()), glm(FORMULA, data, zero_inflated())
    assert path.table["nonzero"].iloc[[0, 1]].tolist() == [0, 1]
    assert path[0].deviance == pytest.approx(plain.null_deviance)
    assert_allclose(path.coef.iloc[-1], plain.coef, atol=0.01)
    assert_allclose(path.fit(0).coef, plain.coef)
    best = cv_glm(FORMULA, data, zero_inflated(), folds=3, seed=0, n_lambdas=10).fit("min")
    best.save(tmp_path / "model.json")
    assert {"x", "z"} <= set(best.nonzero) and "zero_z" in str(pyglm.load(tmp_path / "model.json"))


def test_without_excess_zeros_it_is_the_poisson_fit():
    data, penalty = rows(0, excess=False), pyglm.ridge(0.1)
    fit, plain = (
        glm(FORMULA, data, family, penalty=penalty) for family in (zero_inflated, "poisson")
    )
    assert_allclose(fit.coef[:5], plain.coef, atol=1e-6)


@pytest.mark.parametrize("ratio", [0, 1])
def test_an_ordinal_fit_balances_the_penalty(ratio):
    data, lam = rows(0).assign(y=lambda d: d["y"].clip(0, 3)), 0.03
    fit = glm(FORMULA, data, pyglm.ordinal(), penalty=elastic_net(lam, ratio))
    X, y, coef = fit.model_matrix().to_numpy()[:, 1:], data["y"].to_numpy(), fit.coef.to_numpy()

    def loglik(b):
        cuts, eta = np.array([-np.inf, *b[:3], np.inf]), X @ b[3:]
        return np.log(
            np.exp(log_expit(cuts[y + 1] - eta)) - np.exp(log_expit(cuts[y] - eta))
        ).mean()

    assert_balanced(loglik, coef, np.array([0, 0, 0, *X.std(0)]), lam, ratio)
