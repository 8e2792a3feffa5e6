"""The columns and penalties of smooths are mgcv's, wherever the rows are held."""

import pickle
import tracemalloc
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from pyglm import GLMError, glm, load, model_matrix
from pyglm.design import costs
from pyglm.estimation.iwls import iwls
from tests.smooths.cases import CASES, arguments, name, waves

D = waves()
TERMS = [
    "s(x)",
    "s(z, bs='cr')",
    "s(x, bs='cc', knots=c(0, 1))",
    "s(log(z), bs='ps', m=3)",
    "s(x, z, k=12)",
    "te(x, z, bs=c('cc', 'tp'), knots={'x': c(0, 1)})",
    "ti(x, z)",
    "s(x, by=g, k=5)",
    "s(x, by=ordered(g), k=5, fx=TRUE)",
    "s(x, by=w, bs='cr')",
]


def has_only_smooths(case):
    given = case["arguments"]
    estimated = given["family"] in ("negative_binomial()", "ordinal()", "beta()")
    return not (estimated or "|" in given["formula"] or given.keys() & {"zero", "dispersion"})


@pytest.mark.parametrize("case", [c for c in CASES if has_only_smooths(c)], ids=name)
def test_mgcvs_smoothing_parameters_give_mgcvs_fit(case, monkeypatch):
    def solve(call, layout, training):
        sp, roots = iter(case["sp"]), []
        for _, _, own in layout.model.smooths:
            weights = np.array([next(sp) for _ in own.sp]) @ own.weights
            roots.append(np.sqrt(weights)[:, None] * own.root @ np.eye(layout.size)[own.columns])
        return iwls(replace(training.design, penalty=np.vstack(roots)), call.family, call.control)

    monkeypatch.setattr("pyglm.fit.solve", solve)
    fit = glm(**arguments(case))
    assert [smooth.label for smooth in fit.model.smooths] == case["labels"]
    close = {"rtol": 0, "atol": 1e-6 * case["link_range"][0]}
    assert_allclose(fit.linear_predictors.iloc[case["rows"]], case["link"], **close)
    assert_allclose(fit.predict(case["new"], "link"), case["new_link"], **close)


def test_columns_have_mgcvs_names():
    found = model_matrix("~ s(x, k=3) + s(z, by=g, k=3) + s(z, by=w, k=3) + ti(x, z, k=3)", D)
    assert list(found)[1:5] == ["s(x).1", "s(x).2", "s(z):ga.1", "s(z):ga.2"]
    assert list(found)[9:13] == ["s(z):w.1", "s(z):w.2", "s(z):w.3", "ti(x,z).1"]


@pytest.mark.parametrize("term", TERMS[:6])
def test_a_smooth_sums_to_zero_over_the_rows_in_use(term):
    fit = glm(f"y ~ {term}", D.assign(y=D.y.where(D.index % 7 > 0)), subset="w < 1")
    assert_allclose(fit.model_matrix().iloc[:, 1:].mean(), 0, atol=1e-9)


@pytest.mark.parametrize("term", TERMS)
def test_chunks_pickles_and_saved_models_have_the_same_columns(term, tmp_path):
    d, new = D.assign(x=D.x.where(D.index % 9 > 0)), waves(20, 1).assign(x=np.linspace(-1, 2, 20))
    fit = glm(f"y ~ g + {term}", d, subset="w > -1")
    chunked = glm(f"y ~ g + {term}", (d[i : i + 90] for i in range(0, 400, 90)), subset="w > -1")
    fit.save(tmp_path / "fit.json")
    for other in (chunked, pickle.loads(pickle.dumps(fit)), load(tmp_path / "fit.json")):
        assert_allclose(other.predict(new), fit.predict(new), rtol=1e-5)
        for ours, theirs in zip(fit.model.smooths, other.model.smooths, strict=True):
            assert_allclose(ours.penalty.weights, theirs.penalty.weights, rtol=1e-7)


def test_compiled_columns_are_those_of_numpy(monkeypatch):
    formula = "~ " + " + ".join(TERMS)
    expected = model_matrix(formula, D)
    monkeypatch.setattr(costs, "COMPILED_VALUES", 0)
    monkeypatch.setattr(costs, "COMPILED_SPLINE_ROWS", 0)
    assert_allclose(model_matrix(formula, D), expected, atol=1e-8)


def test_the_basis_is_never_held_whole():
    d = waves(300_000)
    glm("y ~ s(x, bs='cr', k=60, fx=TRUE)", d[:60_000])
    tracemalloc.start()
    glm("y ~ s(x, bs='cr', k=60, fx=TRUE)", d)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 300_000 * 60 * 8 / 2


def test_cumulative_columns_rise_everywhere():
    fit = glm("y ~ s(x)", D)
    columns = model_matrix("~ increasing(s(x))", D.sort_values("x")).iloc[:, 1:]
    assert list(columns) == list(fit.coef.index[1:])
    assert np.diff(columns, axis=0).min() > -1e-12


def test_a_level_without_rows_has_no_smooth_and_is_unseen():
    fit = glm("y ~ s(x, by=g, k=4)", D, subset="g != 'b'")
    assert [smooth.label for smooth in fit.model.smooths] == ["s(x):ga", "s(x):gc"]
    assert_allclose(fit.fitted, glm("y ~ s(x, by=g, k=4)", D[D.g != "b"]).fitted)
    with pytest.raises(GLMError, match="'g' is 'b'"):
        fit.predict(D)
    assert fit.predict(D, unseen="nan").isna().equals(D.g == "b")


def test_a_missing_covariate_predicts_nan():
    new = pd.DataFrame({"x": [np.nan, 0.5, 0.5], "z": [1, np.nan, 1]})
    for term in ("s(x) + s(z)", "s(x, z)", "te(x, z)"):
        assert glm(f"y ~ {term}", D).predict(new).isna().tolist() == [True, True, False]


def test_the_callers_own_function_s_is_still_used():
    def s(x):
        return x**2

    assert list(glm("y ~ s(x)", D).coef.index) == ["(Intercept)", "s(x)"]


@pytest.mark.parametrize(
    ("term", "message"),
    [
        ("s(g)", "'g' must be numeric"),
        ("s(x, 5)", r"as in s\(x, k=20\)"),
        ("s()", "must be columns"),
        ("s(x, x)", "must all differ"),
        ("s(round(x, 1), k=20)", "there are 11. Give k=11 or less"),
        ("s(x > 0.5, bs='cr')", "without a smooth"),
        ("s(x, k=2)", "k=2 must be a whole number from 3"),
        ("s(x, k=4.5)", "whole number"),
        ("s(x, k=c(4, 5))", "must be one value"),
        ("te(x, z, w, k=20)", "8,000 columns"),
        ("s(x, bs='gp')", "must be one of"),
        ("s(x, bs='re')", r"\(1 \| x\)"),
        ("s(x, z, bs='cr')", r"Use te\(\)"),
        ("s(x, bs='cr', m=1)", "second derivative"),
        ("s(x, df=4)", "no argument 'df'"),
        ("s(x, sp='a')", "finite number"),
        ("s(x, bs='cc', knots=c(0, 0.5))", "must include the data"),
        ("te(x, z, knots=c(0, 1))", "by covariate"),
        ("te(x, z, d=3)", "must add up"),
        ("s(x):g", r"s\(x, by=g\)"),
        ("I(2 * s(x))", "term of its own"),
        ("(s(x) | g)", "term of its own"),
        ("increasing(s(x, bs='cr'))", "monotone"),
        ("s(1e120 * x)", "Change the units"),
        ("s(1 / round(x))", "infinite"),
    ],
)
def test_bad_smooths_are_explained(term, message):
    with pytest.raises(GLMError, match=message):
        glm(f"y ~ {term}", D)


def test_the_compiled_surface_is_numpys():
    d = waves(200)
    fit = glm("y ~ s(x, z, k = 12)", d)
    basis, x = fit.model.kinds["s(x, z, k = 12)"].smooth.basis, d[["x", "z"]].to_numpy()
    assert_allclose(basis.values(x, compiled=True), basis.values(x), atol=1e-11)
