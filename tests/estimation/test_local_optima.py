"""Likelihoods with several local optima."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize
from scipy.spatial import ConvexHull

import pyglm
from pyglm import Control, binomial, gamma, gaussian, glm, inverse_gaussian
from pyglm.estimation import local_optima
from tests.estimation.generator import check, draw

FAMILIES = [
    gaussian("log"),
    gaussian("inverse"),
    gamma("identity"),
    inverse_gaussian("log"),
    binomial("cauchit"),
]


def miscoded(family, n, levels=30, share=0.005):
    """Rows that follow the model, but for a few whose x is the code 999."""
    rng = np.random.default_rng(n)
    x, z, g = rng.uniform(size=n), rng.normal(size=n), rng.integers(0, levels, n)
    t = x + 0.1 * z + rng.normal(0, 0.1, levels)[g]
    eta = {"log": 2 * t, "inverse": 2.2 - 1.2 * t, "identity": 1.5 + 3 * t, "cauchit": 5 * t - 2}
    mu = family.linkinv(eta[family.link.name])
    y = {
        "gaussian": lambda: rng.normal(mu, 0.1),
        "gamma": lambda: rng.gamma(5, mu / 5),
        "inverse_gaussian": lambda: rng.wald(mu, 30),
        "binomial": lambda: rng.binomial(1, mu),
    }[family.name]()
    x[: int(n * share)] = 999
    return pd.DataFrame({"x": x, "z": z, "g": pd.Categorical(g), "y": y})


@pytest.mark.parametrize("seed", [5093, 5173, 5421, 5497, 5782, 5979, 52338, 52763, 52908])
def test_no_start_from_half_of_the_rows_gives_a_better_optimum(seed):
    problem, rng = draw(seed), np.random.default_rng(0)
    fit, n = problem.fit(), len(problem.y)
    check(problem, fit)
    for _ in range(4):
        half = problem._replace(weights=problem.weights * (rng.permutation(n) < n // 2))
        assert problem.fit(start=half.fit().solution.coef).deviance > fit.deviance * (1 - 1e-7)


@pytest.mark.parametrize("copies", [1, 4, 400])
def test_a_mean_beyond_the_pole_is_found_however_often_the_rows_repeat(copies):
    problem = draw(5782)
    X, y = problem.plain, problem.y / problem.y.max()
    near = np.linalg.lstsq(X[1:] * y[1:, None] ** 2, y[1:], rcond=None)[0]
    best = optimize.least_squares(lambda coef: y - 1 / (X @ coef), near, xtol=1e-14)
    fit = problem._replace(y=y).fit(copies)
    assert fit.deviance / copies == pytest.approx(2 * best.cost, rel=1e-7)
    assert fit.fitted.iloc[0] < 0


@pytest.mark.parametrize("family", FAMILIES, ids=str)
@pytest.mark.parametrize("n", [1000, 30_000])
def test_a_cluster_of_outliers_does_not_determine_the_slope(family, n):
    data = miscoded(family, n)
    start = glm("y ~ x + z + g", data, family, subset="x < 2").coef
    fit = glm("y ~ x + z + g", data, family)
    assert fit.converged
    assert fit.deviance < glm("y ~ x + z + g", data, family, start=start).deviance * (1 + 1e-9)


@pytest.mark.parametrize("way", ["threads", "chunks", "device", "lbfgs"])
def test_the_search_works_wherever_the_rows_are(way):
    family = inverse_gaussian("log")
    data = miscoded(family, 3000).assign(w=np.arange(3000) % 3, o=lambda d: 0.1 * d.z)
    model = {"formula": "y ~ x + z + g", "family": family, "weights": "w", "offset": "o"}
    expected = glm(data=data, **model)
    if way == "device":
        pytest.importorskip("torch")
    options = {
        "threads": {"control": Control(threads=1)},
        "chunks": {"data": lambda: (data[i : i + 700] for i in range(0, 3000, 700))},
        "device": {"control": Control(device="cpu")},
        "lbfgs": {"method": "lbfgs"},
    }[way]
    assert expected.coef["x"] == pytest.approx(2, abs=0.2)
    np.testing.assert_allclose(glm(**{"data": data, **model, **options}).coef, expected.coef, 1e-6)


@pytest.mark.parametrize("family", FAMILIES, ids=str)
def test_a_well_behaved_fit_is_not_searched(family, monkeypatch):
    monkeypatch.setattr(local_optima, "importance_subsample", lambda *_: pytest.fail("searched"))
    assert glm("y ~ x + z + g", miscoded(family, 1000, 4, 0), family).converged


@pytest.mark.parametrize("seed", [3, 46, 84, 115])
def test_cauchit_finds_the_better_optimum(seed):
    rng = np.random.default_rng(seed)
    X = np.column_stack([np.ones(50), rng.normal(size=(50, 2))])
    y = rng.random(50) < pyglm.cauchit.linkinv(X @ [0.5, 3, 1])
    X[:2, 1], y[:2] = [8, 150], False
    signed = X * (2 * y - 1)[:, None]

    def deviance(coef):
        return -2 * np.log(0.5 + np.arctan(signed @ coef) / np.pi).sum()

    best = min(optimize.minimize(deviance, [0, slope, 0]).fun for slope in (-3, 0, 0.5, 3, 10))
    assert pyglm.glm_fit(X, y, binomial("cauchit")).deviance == pytest.approx(best, rel=1e-8)


def test_a_rare_level_is_no_reason_to_search(monkeypatch):
    monkeypatch.setattr(local_optima, "importance_subsample", lambda *_: pytest.fail("searched"))
    data = miscoded(gaussian("log"), 1000, 4, 0).assign(rare=np.arange(1000) < 30)
    assert glm("y ~ x + z + rare", data, gaussian("log")).converged


@pytest.mark.parametrize("seed", [0, 1, 33])
@pytest.mark.filterwarnings("ignore::pyglm.BoundaryWarning")
def test_the_best_active_set_is_found_for_zeros_with_a_cusp_at_the_bound(seed):
    rng = np.random.default_rng(seed)
    X = np.column_stack([np.ones(2000), rng.normal(size=2000), rng.random((2000, 2))])
    y = rng.gamma(2 * rng.poisson(np.exp(0.5 * X[:, 1] + 0.3 * np.log(X[:, 2]))))
    family = pyglm.tweedie(1.5, "identity")
    fit = pyglm.glm_fit(X, y, family)
    # Three rows on the bound fix the coefficients but for a scale, whose best value is known.
    means = np.clip(-ConvexHull(X[:, 1:]).equations[:, [3, 0, 1, 2]] @ X.T, 1e-30, None)
    scales = (y / means**0.5).sum(1) / (means**0.5).sum(1)
    corners = [
        family.dev_resids(y, scale * mu).sum() for scale, mu in zip(scales, means, strict=True)
    ]
    assert fit.converged and fit.deviance <= min(corners) * (1 + 1e-6)
