"""Constraints beside smooths, random effects and absorbed factors."""

import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize

import pyglm
from pyglm import GLMError, binomial, gaussian, glm, poisson

SHAPES = {
    "falling": lambda x: -x,
    "wave": lambda x: np.sin(6 * x),
    "hinge": lambda x: 4 * np.maximum(x - 0.6, 0),
    "step": lambda x: 2 / (1 + np.exp(15 - 30 * x)),
}
FAMILIES = {
    "gaussian": (gaussian(), lambda rng, mu: rng.normal(np.log(mu))),
    "poisson": (poisson(), lambda rng, mu: rng.poisson(mu)),
    "binomial": (binomial(), lambda rng, mu: rng.binomial(1, mu / (1 + mu))),
    "negbin": (pyglm.negative_binomial(), lambda rng, mu: rng.poisson(rng.gamma(2, mu))),
    "ordinal": (pyglm.ordinal(), lambda rng, mu: rng.binomial(3, mu / (1 + mu))),
}


def generated(family, shape="step", seed=0, n=600):
    rng = np.random.default_rng(seed)
    (x, z), g, f = rng.uniform(size=(2, n)), rng.integers(60, size=n), rng.integers(4, size=n)
    w = rng.normal(size=n) + rng.normal(size=60)[g]
    eta = SHAPES[shape](x) + np.sin(5 * z) / 2 + 0.3 * w + rng.normal(0, 0.6, 60)[g] - 1
    y = FAMILIES[family][1](rng, np.exp(eta + np.array([0, 1, 0.2, 1.6])[f]))
    return pd.DataFrame({"x": x, "z": z, "w": w, "g": g, "f": f, "y": y}), FAMILIES[family][0]


def penalty_matrix(fit):
    matrix = np.zeros((len(fit.solution.coef),) * 2)
    for own, sp in zip(fit.model.smooths, fit.solution.marginal.sp, strict=True):
        matrix[np.ix_(*[own.penalty.columns] * 2)] = own.penalty.matrix(np.array([sp]))
    return matrix


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("others", ["", "+ s(z) + (1 | g)", "| f"])
@pytest.mark.parametrize("family", ["gaussian", "poisson", "binomial"])
def test_a_monotone_smooth_meets_the_kkt_conditions(family, others, shape):
    data, family = generated(family, shape)
    fit = glm(f"y ~ increasing(s(x)) + w {others}", data, family, bounds={"w": (None, 0.1)})
    grid = data.iloc[[0] * 300].assign(x=np.linspace(-0.5, 1.5, 300))
    assert fit.converged and (np.diff(fit.predict(grid, type="link")) > -1e-13).all()
    score = (
        fit.model_matrix().T @ fit.residuals("response") - penalty_matrix(fit) @ fit.solution.coef
    )
    steps = [name for name in fit.at_bounds if name != "w"]
    assert abs(score.drop(fit.at_bounds)).max() < 1e-4
    assert score["w"] > 0 and (score[steps] < 1e-4).all()


def test_a_monotone_smooth_is_a_penalised_least_squares_fit():
    data, _ = generated("gaussian", "wave")
    fit = glm("y ~ decreasing(s(x, k=15))", data)
    values, vectors = np.linalg.eigh(penalty_matrix(fit))
    X = np.vstack([fit.model_matrix(), (vectors * np.sqrt(values.clip(0))).T])
    upper = np.append(np.inf, np.zeros(14))
    expected = optimize.lsq_linear(X, np.pad(data["y"], (0, 15)), (-np.inf, upper), "bvls").x
    assert fit.at_bounds
    assert_allclose(fit.coef, expected, atol=1e-7)


def test_a_smooth_that_is_held_flat_is_no_term():
    data, family = generated("poisson", "falling")
    fit, without = (glm(f"y ~ {term} + s(z)", data, family) for term in ("increasing(s(x))", "1"))
    assert fit.edf["s(x)"] == 0 and np.isnan(fit.smooth_table().loc["s(x)", "p_value"])
    assert_allclose(fit.smooth_table().loc["s(z)"], without.smooth_table().loc["s(z)"], rtol=1e-3)
    assert_allclose([fit.aic, fit.df_residual], [without.aic, without.df_residual], rtol=1e-6)


def test_a_smooth_that_rises_anyway_is_the_free_one():
    data, family = generated("poisson")
    data["y"] = np.random.default_rng(0).poisson(np.exp(3 * np.sqrt(data["x"] + 0.05)))
    fit, free = (glm(f"y ~ {term}", data, family) for term in ("increasing(s(x))", "s(x, bs='ps')"))
    assert fit.at_bounds == []
    assert_allclose(fit.fitted, free.fitted, rtol=1e-5)


@pytest.mark.parametrize("group", ["+ (1 | g)", "+ (1 + z | g)", "+ s(z)"])
@pytest.mark.parametrize("name", FAMILIES)
def test_what_binds_is_an_offset(name, group):
    data, family = generated(name)
    fit = glm(f"y ~ x + w + increasing(factor(f)) {group}", data, family, bounds={"w": (0, 0.1)})
    held = glm(f"y ~ x + I(f > 0) + I(f > 2) + offset(0.1 * w) {group}", data, family)
    assert fit.at_bounds == ["w", "increasing(factor(f))2-1"]
    assert_allclose(fit.tidy().dropna(), held.tidy(), rtol=1e-3, atol=1e-5)
    assert_allclose([fit.loglik, fit.aic], [held.loglik, held.aic], rtol=1e-6)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("name", ["gaussian", "poisson", "binomial"])
def test_absorbed_factors_are_dummies(name, seed):
    data, family = generated(name, seed=seed)
    terms, bounds = "x + w + increasing(factor(f))", {"w": (0, 0.1 * seed), "x": (None, 1)}
    fit = glm(f"y ~ {terms} | g + round(3 * z)", data, family, bounds=bounds)
    with warnings.catch_warnings(action="ignore", category=pyglm.SeparationWarning):
        dummies = glm(
            f"y ~ {terms} + factor(g) + factor(round(3 * z))", data, family, bounds=bounds
        )
    assert fit.at_bounds == dummies.at_bounds != []
    assert_allclose(fit.tidy(), dummies.tidy().loc[fit.coef.index], rtol=1e-6)
    assert_allclose([fit.deviance, fit.df_residual], [dummies.deviance, dummies.df_residual])


def test_clustered_errors_beside_absorbed_factors():
    data, family = generated("poisson")
    fit = glm("y ~ x + w | g", data, family, bounds={"w": (0, 0.1)}, cluster="g")
    held = glm("y ~ x + offset(0.1 * w) | g", data, family, cluster="g")
    assert_allclose(fit.tidy().dropna(), held.tidy(), rtol=1e-6)
    assert_allclose(fit.predict(se_fit=True, vcov="model"), held.predict(se_fit=True, vcov="model"))
    assert_allclose(fit.influence(), held.influence(), rtol=1e-6, atol=1e-10)


@pytest.mark.parametrize("quadrature", [1, 7])
def test_the_marginal_likelihood_decides_what_binds(quadrature):
    """Just inside and just outside its optimum, where the joint mode's score has one sign."""
    data, family = generated("binomial")
    data["x"] += 0.1 * data["w"]
    free = glm("y ~ x + w + (1 | g)", data, family, quadrature=quadrature)
    for x in ((None, 0), (5, None)):
        centre = free.update(bounds={"x": x}).coef["w"]
        side = np.sign(free.coef["w"] - centre)  # so that the fit without bounds is beyond both
        for gap, binding in ((2e-4, ["x"]), (-2e-4, ["x", "w"])):
            ends = sorted([centre + side * gap, -side * np.inf])
            assert free.update(bounds={"x": x, "w": ends}).at_bounds == binding


def test_saving_and_refusals(tmp_path):
    data, family = generated("poisson", "wave")
    fit = glm("y ~ increasing(s(x)) + w + (1 | g)", data, family)
    fit.save(tmp_path / "model.json")
    loaded = pyglm.load(tmp_path / "model.json")
    assert loaded.at_bounds == fit.at_bounds != [] and str(loaded.summary()) == str(fit.summary())
    assert_allclose(loaded.predict(data, se_fit=True), fit.predict(se_fit=True))
    with pytest.raises(GLMError, match="belongs to a smooth"):
        glm("y ~ s(x)", data, bounds={"s(x)": (0, 1)})
    with pytest.raises(GLMError, match="outermost call of a fixed term"):
        glm("y ~ x + (increasing(x) | g)", data)
