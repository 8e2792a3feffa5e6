"""Invariants of marginal means, average predictions and grouped effects."""

from itertools import product

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

from pyglm import (
    GLMError,
    SeparationWarning,
    binomial,
    glm,
    glm_fit,
    lasso,
    load,
    poisson,
    zero_inflated,
)

CALLS = [
    lambda fit: fit.emmeans("g", by="d"),
    lambda fit: fit.emmeans("k", weights="cells", at={"x": [1, 2]}),
    lambda fit: fit.pairwise("g", weights="proportional"),
    lambda fit: fit.average_predictions("g", by=["h", "d"]),
    lambda fit: fit.average_predictions(["x", "h"]),
    lambda fit: fit.margins(by="h", scale="ratio"),
    lambda fit: fit.margins(by="I(z > 2)", at={"x": [1, 2], "g": "b"}),
]
TERMS = "poly(x, 2) * g + h + factor(k) + d"


@pytest.fixture(params=["poisson", "multinomial", "zero_inflated"])
def fit(request, rows):
    rows["zeros"] = rows["count"] * (np.random.default_rng(1).random(len(rows)) < 0.7)
    if request.param == "zero_inflated":
        return glm("zeros ~ x * g + h + d", rows, zero_inflated(poisson()), zero="~ h")
    return glm("pmin(count, 2) ~ x * g + h + d", rows, request.param)


def mean_prediction(fit, rows, **values):
    return np.atleast_1d(fit.predict(rows.assign(**values)).mean())


def test_average_predictions_are_means_of_predictions(fit, rows):
    table = fit.average_predictions("g", by="h", at={"x": [1, 3]})
    cells = product("abc", [1, 3], "uv")
    expected = [mean_prediction(fit, rows[rows.h == h], g=g, x=x) for g, x, h in cells]
    assert table.index.names[-3:] == ["g", "x", "h"]
    assert_allclose(table.estimate, np.ravel(expected, order="F"))


def test_one_row_has_the_standard_error_of_its_prediction(fit):
    point = {"x": 1.5, "g": "b", "h": "v", "d": 1}
    expected = fit.predict(pd.DataFrame([point]), se_fit=True)
    for table in (fit.average_predictions(at=point), fit.emmeans("g", at=point)):
        assert_allclose(table.estimate, np.ravel(expected["fit"]))
        assert_allclose(table.se, np.ravel(expected["se"]))


@pytest.mark.parametrize("scale", ["difference", "ratio"])
def test_a_group_is_a_subset(fit, rows, scale):
    table = fit.margins(by="k", scale=scale, vcov="HC0")
    for k, own in rows.groupby("k"):
        expected = fit.margins(newdata=own, scale=scale, vcov="HC0")
        assert_allclose(table.xs(k, level="k"), expected, rtol=1e-6)


def test_at_is_new_data(fit, rows):
    expected = fit.margins(newdata=rows.assign(x=1.0, h="v"))
    assert_frame_equal(fit.margins(at={"x": 1, "h": "v"}), expected, rtol=1e-6)


def test_ratios_are_those_of_the_averages(fit, rows):
    low, high = (mean_prediction(fit, rows, d=d) for d in (0, 1))
    assert_allclose(fit.margins("d", scale="ratio").estimate, high / low)
    more = mean_prediction(fit, rows, x=rows.x + 1) / mean_prediction(fit, rows)
    assert_allclose(fit.margins("x", scale="ratio").estimate, more)


@pytest.mark.parametrize("kind", ["link", "response"])
def test_marginal_means_average_over_the_grid(fit, rows, kind):
    grid = pd.DataFrame(product("abc", "uv", [0, 1]), columns=["g", "h", "d"])
    scale = kind if fit.layout.several else "link"
    expected = fit.predict(grid.assign(x=rows.x.mean()), scale).groupby(grid.g).mean()
    expected = expected if scale == kind else np.exp(expected)
    table = fit.emmeans("g", type=kind)
    assert_allclose(table.estimate, np.ravel(expected, order="F"))
    means = (table.estimate if scale == kind else np.log(table.estimate)).to_numpy().reshape(-1, 3)
    differences = (means[:, [0, 0, 1]] - means[:, [1, 2, 2]]).ravel()
    found = fit.pairwise("g", type=kind).estimate
    assert_allclose(found if scale == kind else np.log(found), differences)


def test_a_comparison_with_the_base_level_is_a_coefficient(rows):
    fit = glm("y ~ x + g + h", rows, binomial())
    table = fit.pairwise("g", against="a", adjust="none", type="link")
    assert list(table.index) == ["b - a", "c - a"]
    assert_allclose(table, fit.tidy().loc[["gb", "gc"]])


def test_a_log_link_has_one_ratio(rows):
    fit = glm("count ~ x + g", rows, poisson(), offset="log(t)")
    columns = ["estimate", "lower", "upper", "p_value"]
    assert_allclose(fit.margins(scale="ratio")[columns], fit.rate_ratios())
    assert_frame_equal(fit.emmeans("g", at={"t": 1}), fit.emmeans("g", offset=0))


@pytest.mark.parametrize("source", ["file", "chunks", "dask"])
def test_rows_beyond_memory(rows, source, tmp_path, monkeypatch):
    monkeypatch.setattr("pyglm.data.partition.MOST_ROWS", 150)
    rows = rows.sort_values("g", ascending=False, ignore_index=True)
    rows.loc[::11, "x"] = rows.loc[150:299, "x"] = None
    rows.to_csv(tmp_path / "rows.csv", index=False)
    data = {
        "file": tmp_path / "rows.csv",
        "chunks": lambda: (rows[start : start + 150] for start in range(0, len(rows), 150)),
        "dask": dd.from_pandas(rows, 4),
    }[source]
    fits = [glm(f"count ~ {TERMS}", each, poisson(), offset="log(t)") for each in (data, rows)]
    for call in CALLS:
        assert_frame_equal(*map(call, fits), rtol=1e-6)


def test_frequency_weights_are_repeated_rows(rows):
    weighted = glm(f"y ~ {TERMS}", rows.assign(n=rows.index % 3), binomial(), freq_weights="n")
    stacked = glm(f"y ~ {TERMS}", rows.loc[rows.index.repeat(rows.index % 3)], binomial())
    for call in CALLS:
        assert_frame_equal(call(weighted), call(stacked), rtol=1e-5)


def test_the_coding_changes_nothing(rows):
    plain = glm(f"y ~ {TERMS}", rows, binomial())
    formula = "y ~ 0 + h + (x + I(x^2)) * C(g, sum) + C(k, Treatment(3)) + d"
    for call in CALLS[:5]:
        assert_frame_equal(call(glm(formula, rows, binomial())), call(plain), rtol=1e-6)


def test_a_saved_model(rows, tmp_path):
    fit = glm("count ~ x + g * h + offset(log(t))", rows, poisson())
    fit.save(tmp_path / "model.json")
    saved = load(tmp_path / "model.json")
    for options in ({"at": {"x": 2}, "offset": 0}, {"at": {"x": 2, "t": 3}}, {"newdata": rows}):
        assert_frame_equal(saved.pairwise("g", "h", **options), fit.pairwise("g", "h", **options))
        assert_frame_equal(saved.emmeans("g", **options), fit.emmeans("g", **options))
    assert_frame_equal(saved.average_predictions("g", newdata=rows), fit.average_predictions("g"))
    with pytest.raises(GLMError, match="values for 'x', 't' in at="):
        saved.emmeans("g")


def test_matrix_fits(rows):
    expected = glm("y ~ x + z + d", rows, binomial())
    fit = glm_fit(rows[["x", "z", "d"]], rows.y, binomial(), add_intercept=True)
    for call in (
        lambda fit: fit.margins(by="d", at={"z": [1, 2]}, scale="odds_ratio"),
        lambda fit: fit.average_predictions("d", by=rows.g),
        lambda fit: fit.average_predictions("x"),
    ):
        assert_frame_equal(call(fit), call(expected), rtol=1e-6)
    with pytest.raises(GLMError, match="need a formula"):
        fit.emmeans("d")


def test_a_banded_number_has_a_row_for_each_band(rows):
    rows["band"] = pd.cut(rows.z, [0, 1, 3, 99], labels=["(0,1]", "(1,3]", "(3,99]"])
    fit, expected = (
        glm(f"y ~ {z} * h", rows, binomial()) for z in ("cut(z, c(0, 1, 3, 99))", "band")
    )
    for call in (
        lambda fit, name: fit.emmeans(name, weights="cells"),
        lambda fit, name: fit.average_predictions(name),
    ):
        assert_frame_equal(call(fit, "z"), call(expected, "band").rename_axis("z"), rtol=1e-6)


@pytest.mark.parametrize("coding", ["treatment", "sum", "helmert"])
def test_an_empty_cell(rows, coding):
    rows = rows[(rows.g != "a") | (rows.h != "v")]
    fit = glm("y ~ g * h + x", rows, binomial(), contrasts={"g": coding, "h": coding})
    for table in (fit.emmeans("g"), fit.average_predictions("g")):
        assert table.isna().all(axis=1).tolist() == [True, False, False]
    assert fit.pairwise("g").estimate.isna().tolist() == [True, True, False]
    assert fit.margins("h", by="g").estimate.isna().tolist() == [True, False, False]
    assert fit.average_predictions(by=["g", "h"]).notna().all(axis=None)


def test_separation_gives_the_limits(rows):
    rows.loc[rows.g == "a", "count"] = 0
    with pytest.warns(SeparationWarning):
        fit = glm("count ~ g + h", rows, poisson())
    rest = glm("count ~ g + h", rows[rows.g != "a"], poisson())
    assert_allclose(
        fit.emmeans("g"), [[0, *[np.nan] * 3], *rest.emmeans("g").to_numpy()], 1e-6, 1e-12
    )
    assert_allclose(fit.pairwise("g").iloc[2], rest.pairwise("g").iloc[0], 1e-6)
    assert fit.average_predictions("g").se.isna().tolist() == [True, False, False]
    assert fit.emmeans("g", vcov=fit.vcov()).se.isna().all()  # it lacks the infinite coefficients


def test_a_column_that_shares_a_factor_is_set_alone(rows):
    joint, expected = (glm(f"y ~ {t}", rows, binomial()) for t in ("interaction(g, h)", "g * h"))
    for name in ("average_predictions", "emmeans"):
        assert_frame_equal(getattr(joint, name)("g"), getattr(expected, name)("g"), rtol=1e-6)


def test_the_fits_own_covariance(rows):
    own, plain = (glm(f"y ~ {TERMS}", rows, binomial(), vcov=v) for v in ("HC3", None))
    for name in ("emmeans", "pairwise", "average_predictions", "margins"):
        assert_frame_equal(getattr(own, name)("g"), getattr(plain, name)("g", vcov="HC3"))
        assert_frame_equal(getattr(own, name)("g", vcov="model"), getattr(plain, name)("g"))
    for name in ("tidy", "relativities"):
        assert_frame_equal(getattr(own, name)(), getattr(plain, name)(vcov="HC3"))
        assert_frame_equal(getattr(own, name)(vcov="model"), getattr(plain, name)())


def test_a_grid_too_large_to_form():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({f"f{j}": rng.choice(list("abcdef"), 900) for j in range(30)})
    fit = glm("y ~ .", data.assign(y=rng.normal(size=900)), contrasts=dict.fromkeys(data, "sum"))
    assert_allclose(fit.emmeans("f0").estimate[:5], fit.coef.iloc[0] + fit.coef.iloc[1:6])
    assert_allclose(fit.emmeans("f3", weights="cells").estimate, fit.fitted.groupby(data.f3).mean())
    classes = glm("y ~ .", data.iloc[:, :9].assign(y=rng.integers(0, 3, 900)), "multinomial")
    with pytest.raises(GLMError, match="10,077,696 points"):
        classes.emmeans("f0")
    assert_allclose(classes.emmeans("f0", weights="proportional").estimate.groupby("f0").sum(), 1)


def test_nested_factors_are_averaged_by_their_cells(rows):
    fit = glm("z ~ g / inner", rows.assign(inner=rows.g + rows.h))
    assert fit.emmeans("g").estimate.isna().all()
    assert_allclose(fit.emmeans("g", weights="cells").estimate, rows.z.groupby(rows.g).mean())


def test_groups_keep_missing_values_and_drop_those_without_weight(rows):
    rows["other"] = rows.k.where(rows.k > 1)
    table = glm("y ~ x", rows, binomial()).average_predictions(by="other", weights="k != 3")
    assert list(table.index) == [2, 4, "(missing)"]


def test_a_penalised_fit_has_no_standard_errors(rows):
    fit = glm(f"y ~ {TERMS}", rows, binomial(), penalty=lasso(0.001))
    for table in (call(fit) for call in CALLS):
        assert table.estimate.notna().all() and table.se.isna().all()


def test_bad_input(rows):
    fit = glm("count ~ log(z) + g + factor(k)", rows, poisson())
    for call, message in [
        (lambda: fit.emmeans("G"), "no column 'G'. Did you mean 'g'"),
        (lambda: fit.emmeans("g", by="g"), "named twice"),
        (lambda: fit.emmeans("g", weights="outer"), "weights='outer' is not known"),
        (lambda: fit.emmeans("g", type="terms"), "type='terms' is not known"),
        (lambda: fit.emmeans("g", offset="log(t)"), "must be one number"),
        (lambda: fit.emmeans("g", at=[1]), "must map columns to values"),
        (lambda: fit.emmeans("g", at={"z": []}), "needs a value"),
        (lambda: fit.emmeans("g", at={"z": np.nan}), "needs a value"),
        (lambda: fit.emmeans("g", at={"z": "high"}), "must be numeric"),
        (lambda: fit.margins(at={"z": [1, 0]}), r"log\(z\) is undefined where 'z' is 0"),
        (lambda: fit.margins(at={"g": "q"}), "'q'. The fit saw the levels 'a', 'b', 'c'"),
        (lambda: fit.margins(at={"k": 2.5}), "2.5. The fit saw the levels 1, 2"),
        (lambda: fit.margins(by=["h", "h"]), "twice"),
        (lambda: fit.margins(scale="log"), "scale='log' is not known"),
        (lambda: fit.margins(scale="odds_ratio"), "between 0 and 1"),
        (lambda: fit.pairwise("z"), "nothing to compare"),
        (lambda: fit.pairwise("g", against="q"), "not a level of 'g'"),
        (lambda: fit.pairwise(["g", "k"], against="a"), "one level of each"),
        (lambda: fit.pairwise("g", adjust="fdr"), "adjust='fdr' is not known"),
        (lambda: fit.pairwise("z", at={"z": range(1, 700)}), "243,951 pairs"),
        (lambda: fit.average_predictions(at={"z": range(1, 10_002)}), "10,001 combinations"),
        (lambda: fit.average_predictions({"z": 1}, at={"z": 2}), "both give values"),
    ]:
        with pytest.raises(GLMError, match=message):
            call()
