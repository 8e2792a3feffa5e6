"""Generated problems: each fit is within bounds, and meets the Karush-Kuhn-Tucker conditions."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize

import pyglm
from pyglm import SeparationWarning, binomial, elastic_net, glm, glm_fit, glm_path, poisson
from pyglm.design import costs

ENDS = [(0, np.inf), (-np.inf, 0), (-0.2, 0.3), (0.1, np.inf), (-np.inf, -0.1), (0.2, 0.2), (0, 0)]
ENDS += [(-np.inf, np.inf)]
FAMILIES = {
    pyglm.gaussian(): lambda rng, mu: rng.normal(np.log(mu)),
    binomial(): lambda rng, mu: rng.binomial(1, 1 / (1 + mu**-2)),
    binomial("probit"): lambda rng, mu: rng.binomial(1, mu / (1 + mu)),
    poisson(): lambda rng, mu: rng.poisson(mu / 2),
    pyglm.gamma("log"): lambda rng, mu: rng.gamma(2, mu),
    pyglm.negative_binomial(): lambda rng, mu: rng.poisson(rng.gamma(2, mu)),
}


def generated(seed, n=None):
    """Few rows, and correlated or repeated columns, so that many fits are aliased or separated."""
    rng = np.random.default_rng(seed)
    n, p, k = n or rng.choice([15, 40, 200]), rng.integers(2, 6), rng.integers(2, 8)
    X = rng.normal(size=(n, p)) + rng.choice([0, 1, 3]) * rng.normal(size=(n, 1))
    X[:, 1] = X[:, 0] * rng.choice([-1, 2]) if rng.random() < 0.2 else X[:, 1]
    g = np.arange(n) % k
    family, draw = list(FAMILIES.items())[seed % len(FAMILIES)]
    y = draw(rng, np.exp(0.7 * (X @ rng.normal(size=p) / X.std() / p**0.5 + rng.normal(size=k)[g])))
    bounds = {f"x{j}": ENDS[rng.integers(len(ENDS))] for j in range(p)}
    data = pd.DataFrame(X + rng.choice([0, 5]), columns=list(bounds))
    sign = rng.integers(2)
    formula = f"y ~ {' + '.join(bounds)} + {('increasing', 'decreasing')[sign]}(factor(g))"
    ends = np.array([ENDS[-1], *bounds.values(), *[ENDS[sign]] * (k - 1)]).T
    return (formula, data.assign(g=g, y=y), family), bounds, ends


def check_optimal(fit, lower, upper, tolerance=1e-5):
    coef = fit.coef.fillna(0).to_numpy()
    assert fit.converged and (lower <= coef).all() and (coef <= upper).all()
    eta, family = fit.linear_predictors.to_numpy(), fit.family
    rows = np.isfinite(eta)
    mu = family.linkinv(eta[rows])
    residual = (fit.y.to_numpy()[rows] - mu) * family.mu_eta(eta[rows]) / family.variance(mu)
    slope = fit.model_matrix().to_numpy()[rows].T @ residual
    if penalty := fit.penalty:
        strength = len(eta) * penalty.lam * penalty.column_factors(fit.model)
        l1 = strength * penalty.l1_ratio
        slope -= (strength - l1) * coef + l1 * np.sign(coef)
        slope = np.sign(slope) * np.maximum(abs(slope) - l1 * (coef == 0), 0)
    assert abs(slope[np.where(slope > 0, coef < upper, coef > lower)]).max(initial=0) < tolerance
    binding = ((coef == lower) | (coef == upper))[fit.coef.index.isin(fit.at_bounds)]
    assert binding.all()


@pytest.mark.filterwarnings("ignore::pyglm.SeparationWarning")
@pytest.mark.parametrize("seed", range(120))
def test_maximum_likelihood(seed):
    arguments, bounds, ends = generated(seed)
    check_optimal(glm(*arguments, bounds=bounds), *ends)


@pytest.mark.parametrize("seed", range(60))
def test_penalised(seed):
    arguments, bounds, ends = generated(seed)
    penalty = elastic_net(0.3 ** (1 + seed % 5), seed // 6 % 3 / 2, standardize=False)
    check_optimal(glm(*arguments, bounds=bounds, penalty=penalty), *ends)


@pytest.mark.parametrize("seed", range(12))
def test_paths(seed):
    arguments, bounds, ends = generated(seed, 200)
    path = glm_path(*arguments, 1 - seed // 6 / 2, bounds=bounds, n_lambdas=12, standardize=False)
    for step in range(0, len(path), 2):
        check_optimal(path[step], *ends, tolerance=1e-3)


@pytest.mark.parametrize("l1_ratio", [0, 0.5, 1])
def test_more_columns_than_rows(l1_ratio):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(60, 1500))
    y = rng.binomial(1, 1 / (1 + np.exp(X[:, 0] - X[:, 1])))
    ends = np.array([ENDS[-1], ENDS[3], *(ENDS[j % 3] for j in range(1499))])
    penalty = elastic_net(0.02, l1_ratio, standardize=False)
    fit = glm_fit(X, y, binomial(), add_intercept=True, bounds=ends, penalty=penalty)
    check_optimal(fit, *ends.T)


@pytest.mark.parametrize("seed", [1, 3, 5])
def test_start_from_a_sample(seed):
    arguments, bounds, ends = generated(seed, 2 * costs.PILOT_ROWS)
    check_optimal(glm(*arguments, bounds=bounds), *ends, tolerance=1e-4)


def test_bounds_that_do_not_bind_change_nothing():
    (_, data, family), *_ = generated(3, 200)
    plain = glm("y ~ x0 + factor(g)", data, family)
    fit = plain.update(bounds=(-50, 50))
    assert fit.at_bounds == [] and fit.coef.equals(plain.coef) and fit.se.equals(plain.se)


def test_a_copy_of_a_column_takes_over_at_its_bound():
    x = np.arange(6.0)
    data = {"a": x, "b": x, "y": 1.5 * x + [1, -1, 0, 0, -1, 1]}
    fit = glm("y ~ a + b", data, bounds={"a": (0, 1), "b": (0, 1)})
    assert_allclose(sorted(fit.coef[1:]), [0.5, 1])


def test_the_intercept_can_be_bounded():
    (_, data, _), *_ = generated(0, 200)
    X = np.column_stack([np.ones(200), data["x0"] + 2000])
    expected = optimize.lsq_linear(X, data["y"], ([-1, -np.inf], [1, np.inf]), "bvls").x
    fit = glm("y ~ I(x0 + 2000)", data, bounds={"(Intercept)": (-1, 1)})
    assert fit.at_bounds == ["(Intercept)"]
    assert_allclose(fit.coef, expected)


def test_separation_only_where_the_constraints_allow_it():
    data = {"g": list("aabbccdd"), "y": [0, 0, 3, 1, 0, 0, 4, 2]}
    with pytest.warns(SeparationWarning):
        fit = glm("y ~ increasing(g)", data, poisson())
    assert_allclose(fit.fitted, [0, 0, 1, 1, 1, 1, 3, 3])
    assert_allclose(glm("y ~ decreasing(g)", data, poisson()).fitted, 1.25)
    fit = glm("y ~ x", {"x": [-2, -1, 1, 2], "y": [0, 0, 1, 1]}, binomial(), bounds=(None, 3))
    assert_allclose(fit.coef, [0, 3], atol=1e-9)


def test_means_on_the_edge_of_their_range():
    data = {"x": [0, 0, 1, 1, 2, 2], "y": [0, 0, 0, 0, 1, 1]}
    with pytest.warns(pyglm.BoundaryWarning):
        fit = glm("y ~ x", data, poisson("identity"), bounds={"x": (0.6, None)})
    assert_allclose(fit.coef, [0, 0.6], atol=1e-9)


def several(name):
    rng = np.random.default_rng(2)
    x, z, g = rng.normal(size=400) + 3, rng.normal(size=400), rng.integers(4, size=400)
    eta = 0.5 * (x - 3) - 0.4 * z + np.array([0, 1, 0.2, 1.8])[g]
    family, y, more = {
        "ordinal": (pyglm.ordinal(), np.digitize(eta + rng.logistic(size=400), [0, 1, 2]), {}),
        "zeros": (
            pyglm.zero_inflated(poisson()),
            rng.poisson(np.exp(eta)) * (rng.random(400) < 0.7),
            {"zero": "~ 1"},
        ),
        "spread": (pyglm.gaussian(), 100 + rng.normal(eta, np.exp(z / 3)), {"dispersion": "~ z"}),
    }[name]
    return pd.DataFrame({"x": x, "z": z, "g": g, "y": y}), family, more


@pytest.mark.parametrize("name", ["ordinal", "zeros", "spread"])
def test_several_linear_predictors(name):
    data, family, more = several(name)
    bounds = {"x": (None, 0.3), "z": (-9, 0)}
    fit = glm("y ~ x + z + increasing(factor(g))", data, family, bounds=bounds, **more)
    assert fit.at_bounds == ["x", "increasing(factor(g))2-1"]

    def held(x, step):
        terms = f"z + I(g > 0) + I(g > 2) + offset({x} * x + {step} * (g > 1))"
        return glm(f"y ~ {terms}", data, family, **more)

    assert_allclose(fit.se.dropna(), held(0.3, 0).se, rtol=1e-6)
    assert_allclose([fit.loglik, fit.aic], [held(0.3, 0).loglik, held(0.3, 0).aic])
    assert held(0.299, 0).loglik < fit.loglik > held(0.3, 0.001).loglik
    faint = fit.update(penalty=pyglm.lasso(1e-9))
    assert faint.at_bounds == fit.at_bounds
    assert_allclose(faint.coef, fit.coef, atol=1e-5)
