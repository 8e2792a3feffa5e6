"""What a user does with penalties, paths and cross-validation, and what is refused."""

import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import pyglm
from pyglm import Control, GLMError, cv_glm, elastic_net, glm, glm_fit, glm_path, lasso, ridge

FORMULA = "y ~ a + b + g"


@pytest.fixture(scope="module")
def d():
    rng = np.random.default_rng(0)
    d = pd.DataFrame(rng.normal(size=(200, 2)), columns=["a", "b"], index=np.arange(200) + 1000)
    d["g"], d["fold"] = rng.choice(["$1-$2", "<v>", "w"], 200), rng.integers(0, 4, 200)
    return d.assign(y=rng.binomial(1, 1 / (1 + np.exp(-d["a"] - (d["g"] == "w")))))


@pytest.fixture(scope="module")
def fit(d):
    return glm(FORMULA, d, "binomial", penalty=lasso(0.06))


def test_summary_has_no_tests(fit):
    report = fit.summary()
    assert list(report.coefficients.columns) == ["Estimate"]
    assert "Pr(" not in str(report) and "AIC" not in str(report) and "lasso(0.06)" in str(report)
    assert "<v>" not in report._repr_html_()
    assert fit.se.isna().all() and np.isnan(fit.aic) and fit.tidy()["p_value"].isna().all()


@pytest.mark.parametrize("tool", ["vcov", "anova", "drop1", "confint", "influence", "vif"])
def test_inference_is_refused(fit, tool):
    with pytest.raises(GLMError, match="penalised"):
        getattr(fit, tool)()


def test_predicts_pickles_and_saves(fit, d, tmp_path):
    expected = 1 / (1 + np.exp(-pyglm.model_matrix(FORMULA, d) @ fit.coef))
    fit.save(tmp_path / "fit.json")
    for copy in fit, pickle.loads(pickle.dumps(fit)), pyglm.load(tmp_path / "fit.json"):
        assert_allclose(copy.predict(d), expected)
        assert str(copy.summary()) == str(fit.summary())
    assert_allclose((fit.residuals() ** 2).sum(), fit.deviance)
    with pytest.raises(GLMError, match="no standard errors"):
        fit.predict(d, se_fit=True)


def test_factors_by_term_name_and_position(d):
    given = [{"g": 2, "a": 0}, {"a": 0, "g$1-$2": 2, "gw": 2}, [0, 1, 2, 2], [9, 0, 10, 20, 20]]
    first, *others = (glm(FORMULA, d, penalty=lasso(0.02, factors=f)).coef for f in given)
    for coef in others:
        assert_allclose(coef, first)


def test_free_columns_keep_their_plain_fit(d):
    d = d.assign(twin=2 * d["a"], flat=7.0)
    penalty = lasso(100, factors={"a": 0, "twin": 0})
    fit = glm("y ~ a + twin + flat + g", d, "binomial", penalty=penalty)
    assert fit.aliased == ["twin"] and fit.nonzero == ["a"]
    assert_allclose(fit.fitted, glm("y ~ a", d, "binomial").fitted)


def test_lambda_zero_is_the_plain_fit(d):
    plain = glm("y ~ a + g", d, "binomial").coef
    penalty = lasso(0, factors={"b": np.inf})
    assert_allclose(glm(FORMULA, d, "binomial", penalty=penalty).coef.drop("b"), plain)
    path = glm_path("y ~ a + g", d, "binomial", lambdas=[0, 0.1, 0.01])
    assert_allclose(path.coef.loc[0], plain, rtol=1e-6)


def test_a_penalty_cures_separation_unless_the_column_is_free(d):
    d = d.assign(y=d["a"] > 0)
    assert np.isfinite(glm(FORMULA, d, "binomial", penalty=ridge(1e-6)).coef).all()
    with pytest.raises(GLMError, match=r"Separation.*'a'"):
        glm(FORMULA, d, "binomial", penalty=ridge(1, factors={"a": 0}))


@pytest.mark.parametrize("method", ["lbfgs", "gd", "sgd"])
def test_ridge_by_gradient(d, method):
    expected = glm(FORMULA, d, "binomial", penalty=ridge(0.05))
    fit = glm(FORMULA, d, "binomial", penalty=ridge(0.05), method=method)
    assert_allclose(fit.coef, expected.coef, atol=1e-7)
    assert_allclose(fit.deviance, expected.deviance)


def test_tensors_give_the_same_path(d):
    pytest.importorskip("torch")
    expected = cv_glm(FORMULA, d, "binomial", folds="fold", n_lambdas=8).table
    on_device = Control(device="cpu")
    found = cv_glm(FORMULA, d, "binomial", folds="fold", n_lambdas=8, control=on_device).table
    assert_allclose(found, expected, rtol=1e-6)


def test_many_sparse_columns_need_no_square_matrix():
    rng = np.random.default_rng(1)
    X = sparse.random_array((300, 100_000), density=5e-4, random_state=rng, format="csr")
    y, offset = rng.poisson(2, 300), rng.normal(0, 0.1, 300)
    fit = glm_fit(X, y, "poisson", add_intercept=True, offset=offset, penalty=elastic_net(0.1, 0.5))
    assert 0 < fit.deviance < fit.null_deviance
    assert len(str(fit).splitlines()) < 150


def test_path_ends_once_the_fit_is_perfect(d):
    path = glm_path("y ~ a + b", d.assign(y=d["a"] + d["b"]))
    assert path.table["explained"].iloc[-2] < 0.999 < path.table["explained"].iloc[-1]


def test_path_predicts_and_pickles(d):
    path = pickle.loads(pickle.dumps(glm_path(FORMULA, d, "binomial", n_lambdas=5)))
    expected = pyglm.model_matrix(FORMULA, d) @ path.coef.T
    pd.testing.assert_frame_equal(path.predict(d, "link"), expected)


def test_folds_are_plain_refits_also_with_missing_rows(d):
    d = d.assign(a=d["a"].mask(d["b"] > 1.5))
    cv = cv_glm("y ~ a + b", d, "binomial", lambdas=[0.1, 0.01], folds="fold", measure="mse")
    misses = [
        glm("y ~ a + b", d[d["fold"] != k], "binomial", penalty=lasso(0.01)).predict(held)
        - held["y"]
        for k, held in d.groupby("fold")
    ]
    assert_allclose(cv.table["mean"].iloc[1], (pd.concat(misses) ** 2).mean(), rtol=1e-6)


def test_random_folds_follow_the_seed(d):
    one, same, other = (cv_glm(FORMULA, d, folds=3, seed=s, n_lambdas=5).table for s in (1, 1, 2))
    assert one.equals(same) and not one.equals(other)


def test_chunks_give_the_same_folds_and_path(d):
    def chunks():
        return (d.iloc[start : start + 70] for start in range(0, 200, 70))

    for folds in 3, "fold":
        expected, found = (
            cv_glm(FORMULA, data, "binomial", folds=folds, seed=0, n_lambdas=8)
            for data in (d, chunks)
        )
        assert_allclose(found.table, expected.table, rtol=1e-6)
        assert_allclose(found.path.coef, expected.path.coef, atol=1e-7)


def test_plots(d):
    figure = pytest.importorskip("matplotlib.figure").Figure()
    left, right = figure.subplots(1, 2)
    cv = cv_glm(FORMULA, d, "binomial", folds=3, seed=0, n_lambdas=10)
    assert cv.path.plot(left) is cv.plot(right) is figure
    curve = left.lines[1].get_ydata()
    assert_allclose(curve, cv.path.coef["a"] * d["a"].std(ddof=0))
    assert_allclose(right.lines[0].get_ydata(), cv.table["mean"])


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda d: lasso(-1), "lam=-1"),
        (lambda d: ridge([1, 2]), "glm_path"),
        (lambda d: elastic_net(1, 2), "l1_ratio=2"),
        (lambda d: lasso(1, factors=[1, np.nan]), "zero or more"),
        (lambda d: glm(FORMULA, d, penalty=0.1), "must be ridge"),
        (lambda d: glm(FORMULA, d, penalty=lasso(1, factors={"G": 0})), "Did you mean 'g'"),
        (lambda d: glm(FORMULA, d, penalty=lasso(1, factors=[1, 1])), "each of the 4"),
        (lambda d: glm(FORMULA, d, penalty=lasso(1), method="lbfgs"), "ridge alone"),
        (lambda d: glm(FORMULA, d, penalty=ridge(1), method="firth"), "of its own"),
        (lambda d: glm_path("y ~ 1", d), "no path"),
        (lambda d: glm_path(FORMULA, d.assign(y=3.7)), "no path"),
        (lambda d: glm_path(FORMULA, d.assign(y=0), "binomial"), "never varies"),
        (lambda d: glm_path(FORMULA, d, lambdas=[1, -1]), "zero or more"),
        (lambda d: cv_glm(FORMULA, d, folds=1), "from 2"),
        (lambda d: cv_glm(FORMULA, d, folds=np.ones(200)), "same label"),
        (lambda d: cv_glm(FORMULA, d, measure="class"), "binomial or multinomial"),
    ],
)
def test_refusals(d, attempt, message):
    with pytest.raises(GLMError, match=message):
        attempt(d)


@pytest.mark.parametrize("family", ["gaussian", "quasipoisson"])
def test_quantile_residuals_need_a_known_dispersion(d, family):
    fit = glm("exp(a) ~ b", d, family, penalty=ridge(0.1))
    with pytest.raises(GLMError, match="penalised fit does not estimate"):
        fit.residuals("quantile")


@pytest.mark.parametrize("l1_ratio", [0, 0.5, 1])
@pytest.mark.parametrize("shape", [0.5, 4, 1e6])
def test_a_path_that_estimates_theta_agrees_with_single_fits(d, shape, l1_ratio):
    rng = np.random.default_rng(1)
    mean = np.exp(1 + 0.5 * d["a"]) * rng.gamma(shape, 1 / shape, len(d))
    d = d.assign(y=rng.poisson(mean), k=rng.integers(0, 3, len(d)))
    given = {"family": "negative_binomial", "weights": "k", "offset": "b / 10"}
    path = glm_path(FORMULA, d, l1_ratio=l1_ratio, **given)
    for i in range(2, len(path), 12):
        alone = glm(FORMULA, d, penalty=elastic_net(path.lambdas[i], l1_ratio), **given)
        assert_allclose(path[i].coef, alone.coef, atol=1e-6)
        for name in ("theta", "theta_se", "deviance"):
            assert_allclose(getattr(path[i], name), getattr(alone, name), rtol=1e-5)


def test_a_small_fit_waits_for_neither_numba_nor_scipy():
    code = (
        "import sys, pyglm; d = {'x': [1, 2, 3, 4, 5], 'z': [3, 1, 4, 1, 5], 'y': [0, 1, 0, 1, 1]};"
        "pyglm.glm('y ~ x + z', d, 'binomial', penalty=pyglm.lasso(0.05));"
        "assert not {'numba', 'scipy'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
