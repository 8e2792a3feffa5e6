"""Prediction for rows that differ from the fit's."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from pyglm import GLMError, GLMWarning, SeparationWarning, binomial, gamma, glm, glm_fit, poisson


@pytest.fixture
def data():
    rng, n = np.random.default_rng(2), 120
    frame = pd.DataFrame({"x": rng.normal(size=n), "t": rng.uniform(1, 3, n)}, 100 - np.arange(n))
    labels = {"g": pd.Categorical(list("cab" * 40), list("cab")), "h": list("uv" * 60)}
    return frame.assign(**labels, y=rng.poisson(4 * frame["t"]) + 1)


def test_fewer_or_reordered_categories(data):
    fit = glm("y ~ g * x + relevel(h, 'v')", data, poisson())
    new = data[data["g"] != "c"]
    for g in (new["g"].cat.set_categories(["z", "b", "a"]), new["g"].astype(object)):
        pd.testing.assert_series_equal(fit.predict(new.assign(g=g)), fit.fitted[new.index])


def test_a_dict_of_scalars_is_one_row(data):
    fit = glm("y ~ g + scale(x)", data)
    assert fit.predict(data.iloc[0].to_dict())[0] == pytest.approx(fit.fitted.iloc[0])
    assert fit.predict(data.iloc[0])[100] == pytest.approx(fit.fitted.iloc[0])


@pytest.mark.parametrize("gap", [np.nan, None, pd.NA])
@pytest.mark.parametrize("kind", ["response", "link", "terms"])
def test_every_row_gets_a_prediction(gap, kind, data):
    fit = glm("y ~ ns(x, 2) + g + I(x > 0) + poly(t, 2) + cut(t, 2)", data, poisson())
    new = data.head(3).astype(object)
    new.loc[100, "x"], new.loc[98, "g"] = gap, gap
    table = fit.predict(new, kind, se_fit=True)
    assert table.isna().all(axis=1).to_dict() == {100: True, 99: False, 98: True}
    for blank in (new.iloc[[0]], new.assign(g=gap, t=gap), new.iloc[:0]):
        table = fit.predict(blank, kind, se_fit=True)
        assert table.index.equals(blank.index) and table.isna().all(axis=None)


def test_an_unseen_level(data):
    fit, new = glm("y ~ g", data), pd.DataFrame({"g": ["a", "new"]})
    with pytest.raises(GLMError, match=r"'g' has the level\(s\) 'new' in row 1.*unseen='nan'"):
        fit.predict(new)
    assert fit.predict(new, unseen="nan").isna().tolist() == [False, True]
    with pytest.raises(GLMError, match="'new'"):
        glm("y ~ C(g, levels=['b', 'a', 'c'])", data).predict(new)


@pytest.mark.parametrize(
    ("new", "message"),
    [
        ({"g": ["a"]}, "no column 'x'"),
        ({"g": ["a"], "x": ["high"]}, "'x' must be numeric"),
        ({"g": ["a"], "x": [np.inf]}, "'x' is infinite"),
        ({"g": [1.5], "x": [1]}, "did not see"),
    ],
)
def test_bad_new_data(new, message, data):
    with pytest.raises(GLMError, match=message):
        glm("y ~ g + x", data).predict(new)


def test_offsets(data):
    new, offset = data.assign(t=2 * data["t"]), np.log(data["t"].to_numpy())
    by_array = glm("y ~ x", data, poisson(), offset=offset)
    expected = 2 * by_array.fitted
    for fit in (
        glm("y ~ x + offset(log(t))", data, poisson()),
        glm("y ~ x", data, poisson(), offset="log(t)"),
    ):
        pd.testing.assert_series_equal(fit.predict(new), expected)
        pd.testing.assert_series_equal(fit.predict(new, offset=offset), expected / 2)
    pd.testing.assert_series_equal(by_array.predict(new, offset="log(t)"), expected)
    with pytest.raises(GLMError, match="pass offset="):
        by_array.predict(new)


def test_an_interval_is_made_on_the_link_scale(data):
    fit = glm("y ~ x + g", data, gamma())
    link = fit.predict(data, "link", se_fit=True)
    half = stats.t.ppf(0.95, fit.df_residual) * link["se"]
    table = fit.predict(data, interval="confidence", level=0.9)
    np.testing.assert_allclose(table["lower"], 1 / (link["fit"] + half))
    np.testing.assert_allclose(table["upper"], 1 / (link["fit"] - half))


def test_standard_errors_with_a_large_factor():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"g": np.arange(3000) % 60, "x": rng.normal(5, 1, 3000)})
    data["y"] = rng.poisson(3, 3000)
    X = np.c_[np.ones(3000), data["x"], np.eye(60)[data["g"], 1:]]
    fit, dense = glm("y ~ x + factor(g)", data, poisson()), glm_fit(X, data["y"], poisson())
    assert fit.training.design.absorbed is not None
    expected = dense.predict(X[:70], se_fit=True)
    pd.testing.assert_frame_equal(fit.predict(data[:70], se_fit=True), expected)
    centred, V = (X - X.mean(0))[:70, 2:], dense.vcov().to_numpy()[2:, 2:]
    found = fit.predict(data[:70], "terms", se_fit=True)["se"]["factor(g)"]
    np.testing.assert_allclose(found, np.sqrt(((centred @ V) * centred).sum(1)))


@pytest.mark.parametrize("empty", [("c", "u"), ("b", "v")])
def test_a_row_in_an_empty_cell_is_not_estimable(empty, data):
    absent = (data["g"] == empty[0]) & (data["h"] == empty[1])
    fit = glm("y ~ g * h + x", data[~absent], poisson())
    pd.testing.assert_series_equal(fit.predict(data[~absent]), fit.fitted)
    with pytest.warns(GLMWarning, match="20 of the new rows are not estimable.*'gb:hv'"):
        fit.predict(data)


@pytest.mark.parametrize("origin", [0, 1.7e9])
def test_a_row_that_breaks_a_collinearity_is_not_estimable(origin, data):
    data = data.assign(x=origin + (1000 * data["x"]).round())
    data["z"] = 3 * data["x"] + 7
    fit = glm("y ~ x + z", data)
    fit.predict({"x": [origin + 10**6], "z": [3 * (origin + 10**6) + 7]})
    with pytest.warns(GLMWarning, match="not estimable"):
        fit.predict({"x": [origin], "z": [3 * origin + 107]})


def test_a_separated_term_has_no_share(data):
    with pytest.warns(SeparationWarning):
        fit = glm("y ~ x + g", data.assign(y=data["y"] * (data["g"] != "b")), poisson())
    assert fit.predict(type="terms").isna().all().to_dict() == {"x": False, "g": True}


def test_classes(data):
    fit = glm("e ~ t", data.assign(e=np.where(data["y"] > 9, "many", "few")), binomial())
    found = fit.predict({"t": [1, np.nan, 3]}, "class")
    assert found.fillna("gap").tolist() == ["few", "gap", "many"]


def test_a_column_with_no_values_has_no_type(data):
    fit = glm("y ~ I(h == 'u') + I(g != h)", data.assign(g=list("uvw" * 40)))
    assert fit.predict([{"h": None, "g": "u"}]).isna().all()
