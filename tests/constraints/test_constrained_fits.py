"""What can be asked of a constrained fit, and what is refused."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import pyglm
from pyglm import GLMError, glm, glm_fit, lasso, poisson
from pyglm.cli import main

FORMULA, BOUNDS = "y ~ x + z + increasing(g)", {"x": (None, 0.1)}


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    x, z, g = rng.normal(size=600), rng.normal(size=600), rng.integers(4, size=600)
    y = rng.poisson(np.exp(0.3 * x - 0.2 * z + np.array([0, 0.6, 0.3, 1])[g]))
    labels = {"g": np.array(list("abcd"))[g], "h": rng.choice(["u", "v"], 600)}
    return pd.DataFrame({"x": x, "z": z, "y": y, "id": np.arange(600) // 10, "w": 1 + g, **labels})


@pytest.fixture(scope="module")
def fit(data):
    return glm(FORMULA, data, poisson(), bounds=BOUNDS)


@pytest.fixture(scope="module")
def reduced(data):
    """The model that is left once the active set is known."""
    return glm("y ~ z + I(g != 'a') + I(g == 'd') + offset(0.1 * x)", data, poisson())


def test_the_summary_marks_what_binds(fit):
    assert fit.at_bounds == ["x", "increasing(g)c-b"]
    text = str(fit.summary())
    assert [line.split()[0] for line in text.split("\n") if "at bound" in line] == fit.at_bounds
    assert "bounds = {'x': (None, 0.1)}" in text and "At their bounds: 'x'" in text
    assert "at bound" in fit.summary()._repr_html_()


@pytest.mark.parametrize(
    "result",
    [
        lambda fit: fit.se.dropna(),
        lambda fit: fit.tidy(vcov="HC1").dropna(),
        lambda fit: fit.summary(vcov="HC3").coefficients.dropna(),
        lambda fit: fit.update(cluster="id").se.dropna(),
        lambda fit: fit.update(vcov="HAC").se.dropna(),
        lambda fit: fit.update(design=pyglm.survey("w", ids="id")).tidy().dropna(),
        lambda fit: fit.update(family="quasipoisson").tidy().dropna(),
        lambda fit: fit.confint(method="wald").dropna(),
        lambda fit: fit.predict(se_fit=True),
        lambda fit: fit.influence(),
        lambda fit: fit.dfbetas().dropna(axis=1),
        lambda fit: fit.covratio(),
        lambda fit: fit.vif().loc["z"],
        lambda fit: fit.margins("z").select_dtypes("number"),
        lambda fit: fit.overdispersion_test(),
        lambda fit: fit.wald_test("z = 0").statistic,
        lambda fit: [fit.aic, fit.bic, fit.df_residual],
    ],
)
def test_inference_is_conditional_on_the_active_set(fit, reduced, result):
    assert_allclose(result(fit), result(reduced), rtol=1e-6, atol=1e-12)


def test_terms_have_wald_tests_of_their_free_coefficients(fit, reduced):
    steps = reduced.wald_test(np.eye(4)[2:])
    for table in (fit.anova(), fit.anova(type=2), fit.drop1()):
        assert table["df"].dropna().tolist() == [0, 1, 2] and np.isnan(table.loc["x", "p_value"])
        assert_allclose(table.loc["increasing(g)", "statistic"], steps.statistic)


def test_effects_of_a_monotone_factor(fit):
    steps = fit.coef.filter(like="increasing").to_numpy()
    means = fit.emmeans("g", type="link")["estimate"]
    assert_allclose(np.diff(means), steps, atol=1e-14)
    pooled = fit.pairwise("g", type="link").iloc[3]
    assert pooled["estimate"] == pooled["se"] == 0 and np.isnan(pooled["p_value"])
    assert fit.confint().equals(fit.confint(method="wald"))


def test_the_bootstrap_keeps_the_constraints(fit):
    draws = fit.bootstrap(60, seed=1).draws
    assert (draws["x"] <= 0.1).all() and (draws.filter(like="increasing") >= 0).all(axis=None)


def test_replicate_weights_keep_the_constraints(fit, reduced, data):
    weights = np.random.default_rng(0).uniform(0.9, 1.1, (600, 12))
    design = pyglm.survey(np.ones(600), replicates=weights, type="bootstrap")
    ours, theirs = (own.update(design=design).se.dropna() for own in (fit, reduced))
    assert_allclose(ours, theirs, rtol=1e-5)


@pytest.mark.parametrize("term", ["increasing(x)", "increasing(log(x + 9))", "decreasing(z)"])
def test_a_number_with_the_right_sign_is_unchanged(data, term):
    plain = glm(f"y ~ {term[11:-1]}", data, poisson())
    assert_allclose(glm(f"y ~ {term}", data, poisson()).coef, plain.coef)
    wrong = ("de" if term[0] == "i" else "in") + term[2:]
    assert glm(f"y ~ {wrong}", data, poisson()).coef[wrong] == 0


def test_bands_and_groups(data):
    fit = glm("y ~ h + decreasing(cut(z, seq(-4, 4, 0.5))):h", data[abs(data.z) < 2], poisson())
    for h in "uv":
        assert (np.diff(fit.predict({"h": [h] * 39, "z": np.arange(-19, 20) / 10})) <= 0).all()
    assert fit.at_bounds and not fit.aliased


@pytest.mark.parametrize(("term", "last"), [("addNA(g)", None), ("lump(g, min=9)", "e")])
def test_missing_and_pooled_levels_are_free(data, term, last):
    data = pd.concat([data, pd.DataFrame({"g": [last] * 5, "y": [1, 0, 0, 0, 0]})])
    fit = glm(f"y ~ increasing({term})", data, poisson())
    assert_allclose(fit.fitted[-5:], 0.2)
    assert len(fit.at_bounds) == 1


def test_update(fit, data):
    assert fit.update(". ~ . - x").call.bounds is None
    assert fit.update(". ~ . - z").coef["x"] == 0.1
    assert fit.update(bounds=None).at_bounds == ["increasing(g)c-b"]
    ends = [(None, None), (None, 0.1)]
    matrix = glm_fit(data[["z", "x"]], data["y"], poisson(), add_intercept=True, bounds=ends)
    assert matrix.update(". ~ . - z").at_bounds == ["x"]


def test_a_fixed_value_has_a_likelihood_ratio_test(data):
    free = glm("y ~ x + z", data, poisson())
    expected = pyglm.anova(glm("y ~ z + offset(0.2 * x)", data, poisson()), free)
    assert_allclose(pyglm.anova(free.update(bounds={"x": (0.2, 0.2)}), free), expected)


@pytest.mark.parametrize("bounds", [BOUNDS, (0, 0.1), [(None, 0.1)] * 5])
@pytest.mark.parametrize("penalty", [None, lasso(0.01)])
def test_saving(fit, data, tmp_path, bounds, penalty):
    fit = fit.update(bounds=bounds, penalty=penalty)
    fit.save(tmp_path / "model.json")
    for copy in (pyglm.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(fit))):
        assert str(copy.summary()) == str(fit.summary())
        assert_allclose(copy.predict(data), fit.fitted)


def test_files_and_dask(fit, data, tmp_path):
    frame = pytest.importorskip("dask.dataframe").from_pandas(data.sort_values("g"), 3)
    data.to_csv(tmp_path / "data.csv", index=False)
    for source in (tmp_path / "data.csv", frame, lambda: (part for _, part in data.groupby("g"))):
        assert_allclose(glm(FORMULA, source, poisson(), bounds=BOUNDS).tidy(), fit.tidy(), 1e-6)


def test_command_line(fit, data, tmp_path, capsys):
    data.to_csv(tmp_path / "data.csv", index=False)
    arguments = ["fit", str(tmp_path / "data.csv"), FORMULA, "--family", "poisson", "--json"]
    assert main([*arguments, "--bounds", "x=:0.1"]) == 0
    assert json.loads(capsys.readouterr().out)["at_bounds"] == fit.at_bounds
    assert main([*arguments, "--bounds", "x=0.1"]) != 0
    assert "x=0:1" in capsys.readouterr().err


def test_scikit_learn(fit, data):
    from sklearn.base import clone

    from pyglm.sklearn import GLMClassifier, GLMRegressor

    model = clone(GLMRegressor("poisson", formula="~ x + z + increasing(g)", bounds=BOUNDS))
    model = pickle.loads(pickle.dumps(model.fit(data.drop(columns="y"), data["y"])))
    assert_allclose(model.predict(data), fit.fitted)
    X = data[["x", "z"]].to_numpy()
    assert GLMClassifier(bounds=(0, None)).fit(X, data["y"] > 1).coef_[0, 1] == 0
    with pytest.warns(pyglm.SeparationWarning):
        separated = GLMClassifier(bounds=(0, None)).fit(X, X[:, 0] > 0)
    assert (separated.coef_ >= 0).all()


def test_the_callers_own_function_comes_first(data):
    def increasing(x):
        return -x

    assert glm("y ~ increasing(x)", data, poisson()).coef.iloc[1] < 0


@pytest.mark.parametrize(
    ("terms", "options", "message"),
    [
        ("x", {"bounds": {"x": (1, 0)}}, "contradict each other: no number is at least 1"),
        ("x", {"bounds": {"x": (np.inf, None)}}, "contradict"),
        ("x", {"bounds": {"x": 0}}, "'x' must be a pair"),
        ("x", {"bounds": {"x": (np.nan, 1)}}, "must be a pair"),
        ("x", {"bounds": "x > 0"}, "pairs by name"),
        ("x", {"bounds": [(0, 1)] * 3}, "has 3 pairs"),
        ("x", {"bounds": {"xx": (0, 1)}}, "names 'xx', which is no coefficient.*'x'"),
        ("g", {"bounds": {"g": (0, 1), "gb": (2, 3)}}, "'gb' contradict"),
        ("increasing(x)", {"bounds": {"increasing(x)": (None, -1)}}, "contradict"),
        ("x", {"bounds": (1, 2), "penalty": lasso(1, factors={"x": np.inf})}, "exclude zero"),
        ("x", {"bounds": {"(Intercept)": (0, 1)}, "penalty": lasso(1)}, "only the slopes"),
        ("x", {"bounds": (0, 1), "method": "lbfgs"}, "take no method="),
        ("x", {"bounds": [(0, 1), (5, 6)], "family": poisson("identity")}, "valid mean.*widen"),
        ("increasing(poly(x, 2))", {}, "several columns"),
        ("exp(increasing(x))", {}, "outermost call"),
        ("increasing(x) * g", {}, "cannot be kept monotone"),
        ("increasing(x):z", {}, "cannot be kept monotone"),
        ("increasing(g)", {"contrasts": {"increasing(g)": "sum"}}, "coded by its steps"),
        ("increasing(x)", {"family": "multinomial"}, "no order"),
    ],
)
def test_bad_requests(data, terms, options, message):
    with pytest.raises(GLMError, match=message):
        glm(f"y ~ {terms}", data, **options)


@pytest.mark.parametrize(
    "request_",
    [
        lambda fit: fit.anova(test="LRT"),
        lambda fit: fit.drop1(test="Rao"),
        lambda fit: fit.add1("h"),
        lambda fit: fit.confint(method="profile"),
        lambda fit: pyglm.step(fit),
        lambda fit: pyglm.anova(fit.update(". ~ x"), fit),
        lambda fit: fit.update(". ~ z").add1("increasing(g)"),
    ],
)
def test_refusals(fit, request_):
    with pytest.raises(GLMError, match="constraints"):
        request_(fit)


@pytest.mark.parametrize(
    ("formula", "options", "name"),
    [
        ("share ~ x + z", {"family": pyglm.beta()}, "x"),
        ("share ~ x", {"dispersion": "~ z"}, "dispersion_z"),
        ("share ~ x + (1 | h)", {"family": pyglm.beta()}, "x"),
        ("grade ~ x", {"family": pyglm.ordinal(), "nominal": "~ z"}, "0|1.z"),
    ],
)
def test_fixing_a_coefficient_at_its_estimate_changes_nothing(formula, options, name):
    rng = np.random.default_rng(0)
    x, z, h = rng.normal(size=500), rng.uniform(0, 3, 500), rng.integers(10, size=500)
    latent = x - z + rng.normal(size=10)[h] + rng.logistic(size=500)
    rows = {"x": x, "z": z, "h": h, "share": 1 / (1 + np.exp(-latent / 3))}
    rows["grade"] = np.digitize(latent, [-2.2, -0.8])
    free = glm(formula, rows, **options)
    fixed = glm(formula, rows, **options, bounds={name: (free.coef[name],) * 2})
    assert_allclose(fixed.coef, free.coef, 1e-5)


def test_a_ratio_at_its_bound_has_no_test(data):
    ratio = glm(FORMULA, data, poisson(), bounds=BOUNDS).margins("x", scale="ratio").loc["x"]
    assert_allclose(ratio[["estimate", "se", "p_value"]], [np.exp(0.1), 0, np.nan])
