"""The estimators keep scikit-learn's contract, and agree with its own on the same model."""

import pickle
import pickletools
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn import linear_model
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_iris
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from pyglm import Control, GLMError, SeparationWarning, glm, lasso, load, poisson, probit
from pyglm.datasets import simulated_ads
from pyglm.sklearn import GLMClassifier, GLMRegressor

ADS = simulated_ads().assign(years=lambda ads: 1 + ads.index % 3)
X = StandardScaler().fit_transform(ADS[["Age", "EstimatedSalary"]])
VISITS, BOUGHT, WEIGHTS = ADS["Visits"], ADS["Purchased"], ADS["years"] / 1.7
BANDS = pd.cut(VISITS, [-1, 2, 5, 99], labels=["few", "some", "many"]).astype(str)
EXACT = {"solver": "newton-cholesky", "tol": 1e-12}


@pytest.mark.filterwarnings("ignore::pyglm.SeparationWarning")
@parametrize_with_checks([GLMRegressor(), GLMClassifier()])
def test_contract(estimator, check):
    check(estimator)


def test_importing_pyglm_does_not_import_sklearn():
    subprocess.run(
        [sys.executable, "-c", "import pyglm, sys; assert 'sklearn' not in sys.modules"], check=True
    )


@pytest.mark.parametrize("form", [np.asarray, sparse.csc_array])
@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (GLMRegressor(), linear_model.LinearRegression()),
        (GLMRegressor(fit_intercept=False), linear_model.LinearRegression(fit_intercept=False)),
        (GLMRegressor(alpha=0.3, l1_ratio=0.5), linear_model.ElasticNet(0.3, tol=1e-13)),
        (GLMRegressor("poisson", alpha=0.5), linear_model.PoissonRegressor(alpha=0.5, **EXACT)),
        (GLMRegressor("gamma", link="log"), linear_model.GammaRegressor(alpha=0, **EXACT)),
    ],
    ids=str,
)
def test_regressors_agree(ours, theirs, form):
    y = VISITS + 1
    ours.fit(form(X), y, WEIGHTS), theirs.fit(X, y, WEIGHTS)
    assert_allclose([*ours.coef_, ours.intercept_], [*theirs.coef_, theirs.intercept_], 1e-6, 1e-9)
    assert_allclose(ours.predict(form(X)), theirs.predict(X), 1e-6)
    assert_allclose(ours.score(form(X), y, WEIGHTS), theirs.score(X, y, WEIGHTS), 1e-6)


@pytest.mark.parametrize("y", [BOUGHT, BANDS], ids=["two", "three"])
@pytest.mark.parametrize("alpha", [0, 0.02])
@pytest.mark.parametrize("class_weight", [None, "balanced"])
def test_classifiers_agree(y, alpha, class_weight):
    ours = GLMClassifier(alpha=alpha, class_weight=class_weight).fit(X, y)
    C = 1 / (len(y) * alpha) if alpha else np.inf
    theirs = linear_model.LogisticRegression(C=C, class_weight=class_weight, **EXACT).fit(X, y)
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), 1e-6)
    assert list(ours.predict(X)) == list(theirs.predict(X))
    assert ours.coef_.shape == theirs.coef_.shape
    assert_allclose((X @ ours.coef_.T + ours.intercept_).squeeze(), ours.decision_function(X))


def test_classes_follow_probabilities_under_an_asymmetric_link():
    model = GLMClassifier(link="cloglog").fit(X, BOUGHT)
    assert_allclose(model.predict_proba(X)[:, 1], model.fit_.fitted)
    assert (model.predict(X) == (model.fit_.fitted > 0.5)).all()


def test_a_class_of_no_weight_is_never_predicted():
    kept = BANDS != "few"
    model = GLMClassifier().fit(X, BANDS, kept * 1.0)
    wanted = GLMClassifier().fit(X[kept], BANDS[kept])
    assert_allclose(model.predict_proba(X), np.c_[np.zeros(len(X)), wanted.predict_proba(X)])
    assert list(model.predict(X)) == list(wanted.predict(X))


@pytest.mark.parametrize("left", ["", "~", "Visits ~", "target ~"])
def test_a_formula_is_that_of_glm(left):
    terms = "ns(Age, 3) * Gender + half(EstimatedSalary) + offset(log(years))"

    def half(x):
        return x / 2

    shuffled = ADS.sample(frac=1, random_state=0)
    model = GLMRegressor("poisson", formula=f"{left} {terms}", functions={"half": half})
    model.fit(shuffled, shuffled["Visits"].reset_index(drop=True))  # by position, not by index
    fit = glm(f"Visits ~ {terms}", ADS, "poisson")
    pd.testing.assert_series_equal(model.fit_.se, fit.se)
    assert_allclose(model.predict(ADS[:5].drop(columns="Visits")), fit.predict(ADS[:5]))


def test_a_dot_leaves_out_the_response():
    table = ADS[["Age", "Purchased"]]
    model = GLMClassifier(formula="Purchased ~ .", fit_intercept=False).fit(table, BOUGHT)
    assert list(model.fit_.coef.index) == ["Age"] and model.intercept_ == 0


def test_a_formula_on_an_array():
    model = GLMRegressor(formula="~ x1 + I(x2^2)").fit(X, VISITS)
    terms = np.c_[X[:, 0], X[:, 1] ** 2]
    assert_allclose(
        model.predict(X), linear_model.LinearRegression().fit(terms, VISITS).predict(terms)
    )


def test_pipelines_and_searches():
    encoder = make_column_transformer((OneHotEncoder(), ["Gender"]), (StandardScaler(), ["Age"]))
    grid = {"glmclassifier__penalty": [None, lasso(10)], "glmclassifier__link": ["logit", "probit"]}
    search = GridSearchCV(
        make_pipeline(encoder, GLMClassifier()), grid, scoring="neg_log_loss", cv=3
    )
    search.fit(ADS, BOUGHT)
    link = search.best_params_["glmclassifier__link"]
    same = GLMClassifier(formula="~ Gender + Age", link=link).fit(ADS, BOUGHT)
    assert_allclose(search.predict_proba(ADS), same.predict_proba(ADS), 1e-7)


def test_an_offset_is_routed_as_metadata():
    folds, offset = KFold(3), np.log(ADS["years"])
    in_formula = GLMRegressor("poisson", formula="~ Age + offset(log(years))")
    with sklearn.config_context(enable_metadata_routing=True):
        model = GLMRegressor("poisson").set_fit_request(offset=True).set_score_request(offset=True)
        scores = cross_val_score(model, ADS[["Age"]], VISITS, cv=folds, params={"offset": offset})
    assert_allclose(scores, cross_val_score(in_formula, ADS, VISITS, cv=folds))


@pytest.mark.parametrize("y", [BOUGHT, BANDS], ids=["two", "three"])
def test_a_classifier_with_an_offset(y):
    model = GLMClassifier().fit(X, y, offset=WEIGHTS)
    totals = pd.get_dummies(y).sum()  # which the likelihood equations reproduce
    assert_allclose(model.predict_proba(X, WEIGHTS).sum(0), totals)
    with pytest.raises(GLMError, match="pass offset="):
        model.predict(X)


@pytest.mark.parametrize("classes", [2, 3])
def test_separation_leaves_usable_predictions(classes):
    flowers, species = (part[: 50 * classes] for part in load_iris(return_X_y=True))
    with pytest.warns(SeparationWarning):
        model = GLMClassifier().fit(flowers[::2], species[::2])
    assert model.fit_.separation and np.isfinite(model.coef_).all()
    assert np.isfinite(model.decision_function(100 * flowers)).all()
    assert np.isfinite(model.predict_log_proba(100 * flowers)).all()
    assert model.score(flowers[1::2], species[1::2]) > 0.9


def test_a_level_of_only_zeros_leaves_the_others_as_they_are():
    y = VISITS * (ADS["years"] != 2)
    with pytest.warns(SeparationWarning):
        model = GLMRegressor("poisson", formula="~ factor(years)").fit(ADS, y)
    means = model.predict(ADS)
    assert means.min() > 0
    assert_allclose(means, y.groupby(ADS["years"]).transform("mean"), atol=1e-3)


@pytest.mark.parametrize("formula", [None, "~ x1 + x2"])
def test_a_pickle_holds_no_rows(formula, tmp_path):
    model = GLMRegressor(formula=formula).fit(X, np.sin(X[:, 0]), np.exp(X[:, 1]))
    pickled = pickle.dumps(model)
    assert len(pickled) < 8 * len(X)
    again = pickle.loads(pickled)
    assert_allclose(again.predict(X), model.predict(X))
    assert str(again.fit_.summary()) == str(model.fit_.summary())
    assert len(model.fit_.residuals()) == len(X)
    again.fit_.save(tmp_path / "model.json")
    assert load(tmp_path / "model.json").coef.equals(model.fit_.coef)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (GLMRegressor("poison"), "Did you mean 'poisson'"),
        (GLMRegressor("multinomial"), "use GLMClassifier"),
        (GLMRegressor(alpha=1, penalty=lasso(1)), "not both"),
        (GLMRegressor(formula="log(y) ~ x1"), "pass that as y"),
        (GLMClassifier(class_weight={7: 2}), "class_weight names 7"),
    ],
    ids=str,
)
def test_refusals(model, message):
    with pytest.raises(GLMError, match=message):
        model.fit(X, BOUGHT)


def test_a_missing_value_is_refused_under_a_formula_too():
    model, gap = GLMClassifier(formula="~ Age"), ADS.assign(Age=ADS["Age"].mask(ADS.index == 3))
    with pytest.raises(GLMError, match="missing"):
        model.fit(gap, BOUGHT)
    with pytest.raises(GLMError, match=r"missing \(NaN\) in row\(s\) 3"):
        model.fit(ADS, BOUGHT).predict(gap)


@pytest.mark.parametrize("formula", [None, "~ x1 + x2"])
@pytest.mark.parametrize("alpha", [0, 1])
@pytest.mark.parametrize(
    ("family", "end"), [("poisson", 0), ("negative_binomial", 0), ("binomial", 0), ("binomial", 1)]
)
def test_a_response_wholly_at_the_end_of_its_range(family, end, alpha, formula):
    y, weights = np.full(len(X), float(end)), np.ones(len(X))
    y[0], weights[0] = 1 - end, 0
    with pytest.warns(SeparationWarning):
        model = GLMRegressor(family, alpha=alpha, formula=formula).fit(X, y, weights)
    assert np.isfinite(model.intercept_)
    assert not model.coef_.any()
    for copy in (model, pickle.loads(pickle.dumps(model))):
        assert_allclose(copy.predict(10 * X), end, atol=1e-10)


@pytest.mark.parametrize("classes", [2, 3])
def test_blocks_give_what_the_whole_matrix_gives(monkeypatch, classes):
    X = np.random.default_rng(0).normal(size=(500, 3))
    y = np.array(["a", "bb", "ccc"])[np.arange(500) % classes]
    model = GLMClassifier().fit(X, y)
    methods = model.predict, model.predict_proba, model.predict_log_proba, model.decision_function
    labels, *figures = (method(X) for method in methods)
    monkeypatch.setattr("pyglm.sklearn.product._BLOCK_VALUES", 64)
    assert (model.predict(X) == labels).all()
    for method, expected in zip(methods[1:], figures, strict=True):
        np.testing.assert_allclose(method(X), expected, rtol=1e-12)
    X[-1, 0] = np.nan
    with pytest.raises(ValueError, match="NaN"):
        model.predict(X)


@pytest.mark.parametrize(
    ("model", "y"),
    [
        (GLMRegressor(poisson()), VISITS),
        (GLMClassifier(link=probit), BOUGHT),
        (GLMClassifier(), BANDS),
    ],
)
def test_a_pickle_names_no_module_but_the_estimators(model, y):
    options = {"penalty": lasso(0.01), "control": Control(max_iter=50)}
    model.set_params(formula="~ ns(Age, 3) + Gender", **options).fit(ADS, y)
    pickled = pickle.dumps(model)
    words = {word for _, word, _ in pickletools.genops(pickled) if isinstance(word, str)}
    assert {word for word in words if word.startswith("pyglm.")} == {type(model).__module__}
    restored = pickle.loads(pickled)
    assert restored.get_params() == model.get_params()
    method = "predict_proba" if isinstance(model, GLMClassifier) else "predict"
    np.testing.assert_array_equal(getattr(restored, method)(ADS), getattr(model, method)(ADS))


@pytest.mark.parametrize(
    ("kind", "y"), [(GLMRegressor, VISITS), (GLMClassifier, BOUGHT), (GLMClassifier, BANDS)]
)
def test_the_score_is_nan_if_a_prediction_is(kind, y):
    model = kind(formula="~ Gender", unseen="nan").fit(ADS, y)
    assert np.isnan(model.score({"Gender": ["Male", "Other", "Female"]}, y[:3]))
    assert np.isfinite(model.score(ADS, y))


@pytest.mark.parametrize("formula", ["~ Gender.str.lower()", "~ I((Age - 40).abs())"])
def test_a_formula_that_calls_a_method_survives_pickling(formula):
    model = restored = GLMRegressor("poisson", formula=formula).fit(ADS, VISITS)
    for _ in range(2):
        restored = pickle.loads(pickle.dumps(restored))
        assert_allclose(restored.predict(ADS), model.predict(ADS))
        assert restored.fit_.table_columns is None


@pytest.mark.filterwarnings("ignore::pyglm.SeparationWarning")
@pytest.mark.parametrize("formula", ["~ x | g", "~ g + s(x, k = 4)", "~ g + x + (1 | h)"])
def test_a_level_without_events_in_a_model_that_takes_no_penalty(formula):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.normal(size=300), "g": [*"abc"] * 100, "h": [*"vwxyz"] * 60})
    y = 1 * ((rng.random(300) < 0.4) & (X.g != "c"))
    expected = glm(f"y {formula}", X.assign(y=y), "binomial").fitted
    model = GLMClassifier(formula=formula).fit(X, y)
    assert np.isfinite(model.decision_function(X)).all()
    assert_allclose(model.predict_proba(X)[:, 1], expected, atol=1e-11)
