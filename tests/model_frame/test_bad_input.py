"""Bad input is refused with the column, the cause and the way out."""

import numpy as np
import pandas as pd
import pytest

from pyglm import GLMError, glm, model_matrix

DATA = pd.DataFrame(
    {"y": [1.0, 0, 2, 4, 3, 1], "x": [1.0, 2, 3, 4, 5, 7], "g": list("ababcc")},
    index=list("pqrstu"),
)
GAP, HUGE = [1, np.nan, 1, 1, 1, 1], [1, 2, np.inf, 4, 5, 6]


@pytest.mark.parametrize(
    ("formula", "columns", "options", "message"),
    [
        ("y ~ x", {}, {"family": "binomial"}, "'y' holds 2 .* first in row r.*from 0 to 1"),
        ("I(-y) ~ x", {}, {"family": "poisson"}, r"'I\(-y\)' holds -1 .*0 or more"),
        ("y ~ x", {}, {"family": "gamma"}, "'y' holds 0 .* in row q.*above 0"),
        ("y ~ x", {}, {"family": "inverse_gaussian"}, "'y' holds 0"),
        ("cbind(y, 3 - y) ~ x", {}, {"family": "binomial"}, "holds -1 .* in row s"),
        ("cbind(y, x) ~ g", {}, {}, "has 2 columns"),
        ("g ~ x", {}, {"family": "binomial"}, "'g' has the label.*multinomial"),
        ("g ~ x", {}, {}, "'g' must be numeric"),
        ("y ~ x", {}, {"weights": "x - 2"}, "x - 2' holds -1 .* in row p.*not be negative"),
        ("y ~ x", {}, {"weights": "0 * x"}, "every weight is zero"),
        ("y ~ x", {}, {"weights": "g"}, "must be numeric"),
        ("y ~ x", {}, {"weights": [1, 2]}, "'weights' has 2 values, but the data has 6"),
        ("y ~ x", {}, {"weights": HUGE}, "'weights' is infinite in row r"),
        ("y ~ x", {}, {"weights": "xx"}, "no column 'xx'. Did you mean 'x'"),
        ("y ~ x", {}, {"weights": ""}, "empty"),
        ("y ~ x", {}, {"weights": {"a": 1}}, "one value for each row"),
        ("y ~ x", {}, {"weights": [[1], [1, 2], 1, 1, 1, 1]}, "'weights'"),
        ("y ~ x", {}, {"offset": "log(y)"}, "infinite in row q. The log of 0"),
        ("y ~ x", {}, {"offset": np.ones((6, 2))}, "must be one column"),
        ("y ~ x", {"x": HUGE}, {}, "'x' is infinite in row r"),
        ("y ~ poly(x, 2)", {"x": HUGE}, {}, "infinite in row r"),
        ("y ~ bs(x)", {"x": HUGE}, {}, "infinite in row r"),
        ("y ~ ns(x, 2)", {"x": HUGE}, {}, "infinite in row r"),
        ("y ~ cr(x, df=3)", {"x": HUGE}, {}, "infinite in row r"),
        ("y ~ x", {"y": HUGE}, {}, "'y' is infinite in row r"),
        ("y ~ X", {}, {}, "no column 'X'. Did you mean 'x'"),
        ("y ~ x", {"x": np.nan}, {}, "No rows are left.*'x'"),
        ("y ~ x", {"x": None}, {}, "No rows are left.*'x'"),
        ("y ~ x", {"x": GAP}, {"na_action": "fail"}, "'x' is missing in row q"),
        ("y ~ x", {}, {"na_action": "drop"}, "na_action"),
        ("y ~ x", {}, {"subset": "x > 99"}, "subset= chose none"),
        ("y ~ x", {}, {"subset": []}, "subset= chose none"),
        ("y ~ x", {}, {"subset": "x"}, "true or false"),
        ("y ~ x", {}, {"subset": [0, 6]}, "from 0 to 5"),
        ("y ~ g", {"g": "a"}, {}, "'g' has only the level 'a'"),
        ("y ~ g", {}, {"subset": "x > 4"}, "'g' has only the level 'c'"),
        ("y ~ x", {"x": [[1]] * 6}, {}, "'x' holds values such as"),
        ("y ~ x", {"x": 1j}, {}, "'x' is complex"),
        ("y ~ g", {}, {"contrasts": {"gg": "sum"}}, "Did you mean 'g'"),
        ("y ~ g", {}, {"contrasts": {"g": "summ"}}, "Did you mean 'sum'"),
        ("y ~ g", {}, {"contrasts": {"g": len}}, "contrasts of 'g'"),
        ("y ~ g", {}, {"contrasts": "sum"}, "must map factors"),
        ("y ~ g + x", {}, {"contrasts": {"x": "sum"}}, "not a factor"),
    ],
)
def test_refusals(formula, columns, options, message):
    with pytest.raises(GLMError, match=message):
        glm(formula, DATA.assign(**columns), **options)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (DATA.iloc[:0], "the data has none"),
        (DATA.set_axis(["y", "x", "x"], axis=1), "Several columns are named 'x'"),
        (DATA.to_numpy(), "glm_fit"),
        (None, "Pass a pandas"),
        ({"y": [1, 2], "x": [1, 2, 3]}, "differ in length"),
        ({"y": DATA["y"], "x": DATA["x"][::-1]}, "index of 'x' differs"),
    ],
)
def test_unusable_data(data, message):
    with pytest.raises(GLMError, match=message):
        glm("y ~ x", data)


def test_arguments_in_the_wrong_order():
    with pytest.raises(GLMError, match=r"glm\(formula, data, family\)"):
        glm(DATA, DATA)


@pytest.mark.parametrize(
    ("function", "formula", "term"),
    [
        (glm, "y ~ id", "'id' has 200,000 levels"),
        (glm, "y ~ factor(y)", r"'factor\(y\)' has 200,000 levels"),
        (glm, "y ~ factor(a):factor(b)", r"'factor\(a\):factor\(b\)'"),
        (glm, "y ~ interaction(a, b)", "interaction"),
        (glm, "y ~ C(a, Sum)", "90,000 levels"),
        (model_matrix, "factor(a)", r"'factor\(a\)' has 89,999 columns"),
    ],
)
def test_a_model_beyond_memory_is_refused_before_it_is_built(function, formula, term):
    y = np.arange(200_000)
    data = {"y": y, "a": y % 90_000, "b": y % 80_021, "id": np.char.add("c", y.astype(str))}
    with pytest.raises(GLMError, match=term):
        function(formula, data)


def test_text_where_a_number_belongs_is_refused():
    fit = glm("y ~ x", {"y": [1, 3, 2, 5], "x": [1, 2, 3, 4]})
    with pytest.raises(GLMError, match="level='95%'"):
        fit.predict(interval="confidence", level="95%")
    with pytest.raises(GLMError, match="dispersion='X2'"):
        fit.summary(dispersion="X2")


def test_an_integer_beyond_floating_point_is_refused():
    with pytest.raises(GLMError, match="'x' holds a number beyond"):
        glm("y ~ x", {"y": [1, 3, 2], "x": pd.Series([1, 2, 10**400], dtype=object)})


def test_an_endless_range_is_refused():
    with pytest.raises(GLMError, match="at most 1,000,000 values"):
        glm("y ~ cut(x, list(range(99999999999)))", {"y": [1, 3, 2], "x": [1, 2, 3]})


def test_a_covariance_too_large_for_memory_is_refused(monkeypatch):
    fit = glm("y ~ factor(g)", {"y": np.arange(30_000) % 7, "g": np.arange(30_000) // 3})
    monkeypatch.setattr("pyglm.capacity._memory", lambda: 2**30)
    with pytest.raises(GLMError, match="10,000 columns"):
        fit.vcov()
