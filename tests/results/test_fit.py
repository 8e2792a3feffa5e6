"""The summary in HTML, pickling, and edits to the data after the fit."""

import pickle
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

from pyglm import GLMError, binomial, glm, glm_fit, poisson
from pyglm.data import frame
from pyglm.datasets import simulated_ads


def test_html_holds_the_table_and_keeps_text_as_text():
    tag = "<script>&</script>"
    ads = simulated_ads().replace({"Gender": {"Male": f"M{tag}"}})
    ads[tag] = ads["Purchased"].map({0: "no", 1: f"yes{tag}"})
    summary = glm(f"`{tag}` ~ Gender + I(Age < 40)", ads, binomial()).summary()
    page = ElementTree.fromstring(summary._repr_html_())
    assert page.find(".//script") is None
    rows = [[cell.text for cell in row] for row in page.find(".//tbody")]
    assert [row[0] for row in rows] == ["(Intercept)", f"GenderM{tag}", "I(Age < 40)TRUE"]
    shown = [float(row[1]) for row in rows]
    np.testing.assert_allclose(shown, summary.coefficients["Estimate"], atol=1e-4)
    assert f"The event is yes{tag}" in "".join(page.itertext())


def test_a_known_dispersion_gives_z_tests():
    ads = simulated_ads()
    quasi, plain = glm("Visits ~ Age", ads, "quasipoisson"), glm("Visits ~ Age", ads, poisson())
    pd.testing.assert_frame_equal(quasi.summary(1.0).coefficients, plain.summary().coefficients)
    pd.testing.assert_frame_equal(quasi.summary().cov_scaled, quasi.vcov())


def test_models_with_nothing_to_estimate_or_nothing_left_over_print():
    data = {"y": [1.0, 3.0], "x": [1.0, 2.0]}
    assert "No Coefficients" in str(glm("y ~ 0 + offset(x)", data).summary())
    assert "taken to be NaN" in str(glm("y ~ x", data).summary())


def report(fit):
    return str(fit.summary()), fit.residuals().tolist(), fit.predict(se_fit=True).to_dict()


def test_a_pickled_fit_reports_the_same_and_carries_no_other_columns():
    ads = simulated_ads().assign(secret="do not share", unpicklable=[lambda: 0] * 400)
    fit = glm("Visits ~ Gender + np.log(Age)", ads, "negative_binomial", subset="Age > 20")
    stored = pickle.dumps(fit)
    assert b"do not share" not in stored
    assert report(pickle.loads(stored)) == report(fit)
    assert str(pickle.loads(pickle.dumps(fit.summary()))) == str(fit.summary())


def fits(n):
    """Ways to fit, each with the arrays that it was given."""
    rng = np.random.default_rng(0)
    X, y, w = rng.normal(size=(n, 3)), rng.poisson(3, n) * 1.0, rng.uniform(1, 2, n)
    table = pd.DataFrame(X, columns=list("abc"), copy=False)
    return (X, y, w), {
        "frame": lambda: glm("y ~ a + b:c", {**table, "y": y}, poisson(), weights=w),
        "subset": lambda: glm("y ~ a", {**table, "y": y}, poisson(), offset=w, subset=range(50)),
        "matrix term": lambda: glm("y ~ X", {"X": X, "y": y}, poisson(), weights=w),
        "matrix": lambda: glm_fit(X, y, poisson(), weights=w),
    }


@pytest.mark.parametrize("way", fits(1)[1])
def test_edits_do_not_reach_a_small_fit(way):
    arrays, ways = fits(100)
    expected, fit = report(ways[way]()), ways[way]()
    for array in arrays:
        array += 1
    assert report(pickle.loads(pickle.dumps(fit))) == report(fit) == expected


@pytest.mark.parametrize("way", fits(1)[1])
@pytest.mark.parametrize("edited", range(3))
@pytest.mark.parametrize("n", [100, 110_000])
def test_edits_to_borrowed_columns_are_noticed(way, edited, n, monkeypatch):
    monkeypatch.setattr(frame, "_COPIED_BYTES", 0)
    arrays, ways = fits(n)
    fit = ways[way]()
    coef = fit.coef
    arrays[edited][7] += 1
    for use in (fit.residuals, fit.predict, lambda: pickle.dumps(fit)):
        with pytest.raises(GLMError, match="edited in place"):
            use()
    pd.testing.assert_series_equal(fit.coef, coef)


def test_edits_through_pandas_and_to_results_change_nothing():
    ads = simulated_ads().astype({"Gender": "category"})
    expected = report(glm("Visits ~ Gender + Age", ads, poisson()))
    fit = glm("Visits ~ Gender + Age", ads, poisson())
    ads.loc[:9, ["Gender", "Age", "Visits"]] = ["Male", 99, 0]
    ads["Age"] = -ads.pop("Age")
    for result in (fit.coef, fit.se, fit.fitted, fit.vcov()):
        result.iloc[0] = 0.0
    assert report(fit) == expected


def test_a_null_model_with_an_impossible_mean_has_infinite_deviance():
    assert glm("Visits ~ 0 + Age", simulated_ads(), poisson("identity")).null_deviance == np.inf


def test_an_edit_through_pandas_to_large_data_is_harmless_or_noticed():
    ads = simulated_ads(300_000).astype({"Age": float, "Visits": float})
    fit = glm("Visits ~ Age", ads, poisson())
    before = fit.residuals()
    ads.loc[299_999, "Age"] = 99.0
    if int(pd.__version__.split(".")[0]) >= 3:  # pandas copies a column before it writes to it
        pd.testing.assert_series_equal(fit.residuals(), before)
    else:
        with pytest.raises(GLMError, match="edited in place"):
            fit.residuals()


@pytest.mark.parametrize("way", ["formula", "matrix"])
def test_naming_one_result_names_no_other(way):
    ads = simulated_ads()

    def fit():
        if way == "matrix":
            return glm_fit(ads[["Age"]], ads["Visits"], poisson())
        return glm("Visits ~ Age", ads, poisson())

    first = fit()
    first.coef.index.name, first.fitted.index.name = "term", "row"
    results = (first.se, first.residuals(), fit().coef, ads)
    assert [result.index.name for result in results] == [None] * 4


@pytest.mark.parametrize("weights", [None, "Visits"])
@pytest.mark.parametrize("link", ["logit", "cloglog"])
def test_a_binary_fit_has_the_bernoulli_likelihood_and_null_deviance(link, weights):
    ads = simulated_ads()
    fit = glm("Purchased ~ Age", ads, binomial(link), weights=weights)
    y, wt = ads["Purchased"], ads[weights] if weights else np.ones(len(ads))

    def loglik(mu):
        return (wt * np.log(np.where(y, mu, 1 - mu))).sum()

    assert fit.loglik == pytest.approx(loglik(fit.fitted), rel=1e-12)
    assert fit.null_deviance == pytest.approx(-2 * loglik(np.average(y, weights=wt)), rel=1e-12)
