"""The optimality conditions of the documented objective, from a dense model matrix."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, sparse, stats

import pyglm
from pyglm import elastic_net, glm, glm_fit, glm_path, lasso, model_matrix, ridge


def violation(fit, X, y, weights=None, offset=0.0):
    """The largest, on standardised columns, as a share of the largest score at zero residuals."""
    X, y, penalty, family = np.asarray(X), np.asarray(y, float), fit.penalty, fit.family
    w = np.ones(len(y)) if weights is None else np.asarray(weights, float)
    w, coef, slopes = w / w.sum(), fit.coef.to_numpy(), fit.model.assign > 0
    eta = X @ coef + np.asarray(offset)
    mu = family.linkinv(eta)
    rows = (y - mu) * family.mu_eta(eta) / family.variance(mu)
    spread = np.where(slopes, np.sqrt(w @ (X - w @ X) ** 2), 1.0)
    scale = spread if penalty.standardize else 1.0
    l1, l2 = (penalty.lam * slopes * r for r in (penalty.l1_ratio, 1 - penalty.l1_ratio))
    gradient = X.T @ (w * rows) - l2 * scale**2 * coef
    excess = np.where(
        coef != 0, abs(gradient - l1 * scale * np.sign(coef)), abs(gradient) - l1 * scale
    )
    return (excess / spread).max() / np.sqrt(w @ rows**2)


def simulated(seed, n=300, levels=4):
    rng = np.random.default_rng(seed)
    d = pd.DataFrame({"a": rng.normal(size=n), "b": rng.uniform(100, 300, n)})
    d["g"] = [f"l{k}" for k in rng.permutation(n) % levels]
    d["w"], d["o"] = rng.integers(0, 4, n), rng.uniform(0, 0.01, n)
    mu = np.exp(0.8 + 0.2 * d["a"] + 0.3 * (d["g"] == "l1"))
    d["count"], d["amount"] = rng.poisson(rng.gamma(3, mu / 3)), rng.gamma(8, mu / 8)
    d["event"] = rng.binomial(1, mu / 12)
    return d


FAMILIES = [
    *((pyglm.gaussian(link), "amount") for link in ("identity", "log", "inverse")),
    *((pyglm.binomial(link), "event") for link in ("logit", "cloglog", "cauchit", "log")),
    *((pyglm.poisson(link), "count") for link in ("log", "sqrt", "identity")),
    *((pyglm.gamma(link), "amount") for link in ("inverse", "identity")),
    (pyglm.inverse_gaussian(), "amount"),
    (pyglm.quasipoisson(), "count"),
    (pyglm.tweedie(var_power=1.5), "count"),
    (pyglm.negative_binomial(), "count"),
]


@pytest.mark.parametrize(("family", "y"), FAMILIES, ids=repr)
def test_every_family(family, y):
    d, formula = simulated(1), f"{y} ~ a + b + g"
    X = model_matrix(formula, d)
    path = glm_path(formula, d, family, 0.8, n_lambdas=12, weights="w", offset="o")
    assert path.table["nonzero"].iloc[0] == 0 < path.table["nonzero"].iloc[1]
    assert max(violation(fit, X, d[y], d["w"], d["o"]) for fit in path) < 1e-6
    for penalty in (ridge(path.lambdas[1]), lasso(path.lambdas[3], standardize=False)):
        fit = glm(formula, d, family, weights="w", offset="o", penalty=penalty)
        assert violation(fit, X, d[y], d["w"], d["o"]) < 1e-7


def test_theta_maximises_the_likelihood():
    d = simulated(2)
    fit = glm("count ~ a + g", d, pyglm.negative_binomial(), penalty=lasso(0.05))

    def loss(theta):
        return -stats.nbinom.logpmf(d["count"], theta, theta / (theta + fit.fitted)).sum()

    best = optimize.minimize_scalar(loss, bounds=(0.1, 50), options={"xatol": 1e-8})
    assert_allclose(fit.theta, best.x, rtol=1e-5)


@pytest.mark.parametrize("l1_ratio", [0, 0.5, 1])
@pytest.mark.parametrize("terms", ["a + g", "a * g", "0 + g + a"])
def test_large_factor(terms, l1_ratio):
    d = simulated(3, n=2500, levels=250)
    path = glm_path(f"count ~ {terms}", d, "poisson", l1_ratio, n_lambdas=8, offset="o")
    X = model_matrix(f"count ~ {terms}", d)
    assert max(violation(fit, X, d["count"], offset=d["o"]) for fit in path) < 1e-6


@pytest.mark.parametrize("l1_ratio", [0, 0.5, 1])
@pytest.mark.parametrize("coding", ["treatment", "all levels", "times a number"])
def test_many_large_factors(coding, l1_ratio):
    rng, n = np.random.default_rng(6), 4000
    first = int(coding == "treatment")
    parts = [sparse.eye_array(120).tocsr()[rng.integers(120, size=n)][:, first:] for _ in range(6)]
    if coding == "times a number":
        parts[2] = parts[2] * rng.uniform(1, 2, (n, 1))
    X = sparse.hstack([np.ones((n, 1)), rng.normal(size=(n, 2)), *parts], "csr")
    y, w = rng.poisson(np.exp(X @ rng.normal(0, 0.2, X.shape[1]))), rng.integers(0, 3, n)
    path = glm_path(X, y, "poisson", l1_ratio, n_lambdas=20, weights=w, add_intercept=False)
    assert max(violation(fit, X.toarray(), y, w) for fit in path) < 1e-6


@pytest.mark.parametrize("l1_ratio", [0, 0.5, 1])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("p", [100, 500])
def test_more_columns_than_rows(p, form, l1_ratio):
    rng = np.random.default_rng(4)
    X = (rng.normal(3, 1, (60, p)) + rng.normal(size=(60, 1))) * (rng.random((60, p)) < 0.5)
    X[:, 7], X[:, 9] = 2.0, X[:, 1]  # an intercept that is not first, and a copy
    y, w = rng.binomial(1, 1 / (1 + np.exp(X[:, 0] - X[:, 1]))), rng.integers(0, 5, 60)
    path = glm_path(form(X), y, "binomial", l1_ratio, n_lambdas=8, weights=w, add_intercept=False)
    alone = path.fit(path.lambdas[-1] / 3)
    assert max(violation(fit, X, y, w) for fit in [*path, alone]) < 1e-6


@pytest.mark.parametrize("p", [5, 500])
def test_no_intercept_and_no_coefficient_left(p):
    X = np.random.default_rng(7).normal(size=(30, p))
    assert not glm_fit(X, X[:, 1], penalty=lasso(100)).coef.any()
    assert violation(glm_fit(X, X[:, 1], penalty=lasso(0.1)), X, X[:, 1]) < 1e-7


def test_gaussian_ridge_has_its_closed_form():
    rng = np.random.default_rng(5)
    X, y = rng.normal(size=(50, 8)), rng.normal(5, 30, 50)
    expected = np.linalg.solve(X.T @ X / 50 + 0.3 * np.eye(8), X.T @ y / 50)
    assert_allclose(glm_fit(X, y, penalty=ridge(0.3, standardize=False)).coef, expected)


@pytest.mark.parametrize(("p", "largest"), [(30, 6), (120, 6), (400, 6), (3000, 4)])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_a_ridge_that_is_slight_beside_some_columns(form, p, largest):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(20, p)) * 10.0 ** rng.integers(-2, largest, p), rng.normal(50, 1, 20)
    U, s, V = np.linalg.svd(X - X.mean(0), full_matrices=False)
    expected = (s / (s * s + 20 * 0.002) * ((y - y.mean()) @ U))[:-1] @ V[:-1]  # centred: rank 19
    fit = glm_fit(form(X), y, add_intercept=True, penalty=ridge(0.002, standardize=False))
    path = glm_path(form(X), y, l1_ratio=0, lambdas=[2, 0.002], standardize=False)
    for found in fit, path[1]:
        assert np.linalg.norm(found.coef.iloc[1:] - expected) < 1e-6 * np.linalg.norm(expected)


def test_optimum_on_the_boundary():
    x, y = np.arange(8.0), np.array([0, 0, 0, 1, 3, 6, 9, 12])
    with pytest.warns(pyglm.BoundaryWarning):
        fit = glm("y ~ x", {"x": x, "y": y}, pyglm.poisson("identity"), penalty=lasso(0.01))
    # With the intercept at zero, the slope's condition is sum(y) / b = sum(x) + n lam sd(x).
    assert_allclose(fit.coef, [0, y.sum() / (x.sum() + 8 * 0.01 * x.std())], atol=1e-6)


@pytest.mark.parametrize("scale", [1e-100, 1e100])
def test_a_path_does_not_depend_on_units(scale):
    rng = np.random.default_rng(11)
    X, y = rng.normal(size=(40, 300)), rng.normal(size=40)
    expected = glm_path(X, y, n_lambdas=10).coef.iloc[:, 1:].to_numpy()
    found = glm_path(X * scale, y * scale, n_lambdas=10).coef.iloc[:, 1:]
    assert_allclose(found, expected, atol=1e-9)


def test_weights_are_repeated_rows():
    d, penalty = simulated(6), elastic_net(0.02, 0.5)
    stacked = glm("count ~ a + g", d.loc[d.index.repeat(d["w"])], "poisson", penalty=penalty)
    for role in ("weights", "freq_weights"):
        fit = glm("count ~ a + g", d, "poisson", penalty=penalty, **{role: "w"})
        assert_allclose(fit.coef, stacked.coef, atol=1e-9)


def test_a_wide_ridge_path_is_exact_though_each_column_moves_little():
    rng = np.random.default_rng(8)
    X = rng.normal(size=(60, 1200)) + 5 * rng.normal(size=(60, 1))
    y = 50 + X[:, 0] - X[:, 1]
    path = glm_path(X, y, l1_ratio=0)
    assert max(violation(path[i], np.c_[np.ones(60), X], y) for i in range(0, 100, 9)) < 1e-6


@pytest.mark.parametrize(("family", "linked"), [("gaussian", 0), ("binomial", 0), ("gaussian", 1)])
def test_hundreds_of_nonzero_coefficients(family, linked):
    rng = np.random.default_rng(9)
    X = rng.normal(size=(600, 3400))
    X = X.cumsum(1) if linked else X  # too ill conditioned for conjugate gradients
    y = rng.normal(X[:, :20] @ rng.normal(0, 0.5, 20))
    y = y > 0 if family == "binomial" else y
    path = glm_path(X, y, family, n_lambdas=20, lambda_min_ratio=1e-4 if linked else 0.02)
    assert path.table["nonzero"].max() > 220
    fits, X = [*path, path.fit(path.lambdas[-1] * 1.1)], np.c_[np.ones(600), X]
    assert max(violation(fit, X, y) for fit in fits[::4]) < 1e-6


@pytest.mark.parametrize("noise", [1, 1e-6])
def test_a_gaussian_path_keeps_its_digits_where_one_square_matrix_would_not(noise):
    rng = np.random.default_rng(10)
    X = np.vander(rng.uniform(1, 2, 200), 6)[:, :-1]
    y = X @ rng.normal(size=5) + rng.normal(0, noise, 200)
    for fit in glm_path(X, y, l1_ratio=0.5, lambdas=[1, 1e-3, 1e-6, 1e-9]):
        assert_allclose(fit.deviance, ((y - fit.fitted) ** 2).sum(), rtol=1e-7)
        alone = glm_fit(X, y, add_intercept=True, penalty=fit.penalty)
        assert_allclose(fit.fitted, alone.fitted, atol=1e-7 * abs(y).mean())


@pytest.mark.parametrize(("l1_ratio", "family"), [(0.2, "poisson"), (1, "binomial")])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_a_path_in_several_slices_of_rows(form, l1_ratio, family):
    rng, n = np.random.default_rng(12), 1100
    X = 1.0 * (rng.random((n, 1200)) < 0.05)
    y = rng.binomial(1, 1 / (1 + np.exp(X[:, :40] @ rng.normal(size=40))))
    w, offset = rng.integers(0, 4, n), rng.normal(0, 0.3, n)
    options = {"n_lambdas": 30, "lambda_min_ratio": 0.1, "weights": w, "offset": offset}
    one, two = (
        glm_path(form(X), y, family, l1_ratio, control=pyglm.Control(threads=k), **options)
        for k in (1, 2)
    )
    assert one.coef.equals(two.coef) and one.table["nonzero"].max() > 200
    for step in (1, 10, 29):
        assert violation(one[step], np.c_[np.ones(n), X], y, w, offset) < 1e-6
        deviance = one[step].family.dev_resids(y, np.asarray(one[step].fitted), w).sum()
        assert_allclose(one[step].deviance, deviance, rtol=1e-10)


@pytest.mark.parametrize("l1_ratio", [0, 0.3, 1])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_a_wide_multinomial_path_agrees_with_single_fits(form, l1_ratio):
    rng, n = np.random.default_rng(13), 90
    X = rng.normal(1, 1, (n, 450)) * (rng.random((n, 450)) < 0.2)
    y = (X[:, :20] @ rng.normal(size=(20, 4)) + rng.gumbel(size=(n, 4))).argmax(1)
    options = {"weights": rng.integers(1, 4, n), "offset": rng.normal(0, 0.3, n)}
    path = glm_path(form(X), y, "multinomial", l1_ratio, n_lambdas=25, **options)
    for fit in path[5], path[24]:
        alone = glm_fit(X, y, "multinomial", add_intercept=True, penalty=fit.penalty, **options)
        assert_allclose(fit.coef, alone.coef, atol=1e-6)
        assert_allclose(fit.deviance, alone.deviance, rtol=1e-6)


def test_nearly_equal_columns_share_their_effect_along_a_wide_path():
    rng = np.random.default_rng(14)
    X = rng.normal(size=(100, 500))
    X[:, 3:6] = X[:, :3] + rng.normal(size=(100, 3)) * [1e-1, 1e-3, 1e-5]
    y = rng.normal(X[:, :3].sum(1))
    path = glm_path(X, y, "gaussian", 0.99, n_lambdas=40, lambda_min_ratio=0.1)
    for fit in path[10], path[25], path[39]:
        alone = glm_fit(X, y, add_intercept=True, penalty=fit.penalty)
        assert_allclose(fit.coef, alone.coef, atol=1e-6)
