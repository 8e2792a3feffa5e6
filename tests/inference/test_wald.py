import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from pyglm import GLMError, glm
from pyglm.inference.hypotheses import parse_hypotheses

NAMES = ["(Intercept)", "x", "x1", "poly(z, 2)1", "ga-b", "ga", "I(x >= 5)TRUE", "x:ga", "`a b`"]


def test_tests_are_those_of_car(case):
    fit, r = case
    first, second = fit.coef.dropna().index[1:3]
    text = [f"{first} = 2 * {second} + 0.01", second]
    for name, options in {"Chisq": {}, "F": {"test": "F"}, "HC3": {"vcov": "HC3"}}.items():
        result = fit.wald_test(text, **options)
        assert result.df == 2
        assert result.statistic == pytest.approx(r["wald"][name][0], rel=1e-6)
        assert np.log(result.p_value + 1e-300) == pytest.approx(
            np.log(r["wald"][name][1] + 1e-300), rel=1e-6
        )


@pytest.mark.parametrize(
    ("text", "rows"),
    [
        ("x = x1", [({1: 1, 2: -1}, 0)]),
        ("(Intercept) == -1.5e1", [({0: 1}, -15)]),
        ("2x1 - 3 x = 1", [({2: 2, 1: -3}, 1)]),
        ("(x + x1) / 2 = (Intercept) * 3", [({1: 0.5, 2: 0.5, 0: -3}, 0)]),
        ("poly(z, 2)1, ga-b; ga - x", [({3: 1}, 0), ({4: 1}, 0), ({5: 1, 1: -1}, 0)]),
        ("I(x >= 5)TRUE=x:ga=1", [({6: 1, 7: -1}, 0), ({7: 1}, 1)]),
        ("`a b` = -`ga`", [({8: 1, 5: 1}, 0)]),
    ],
)
def test_awkward_names_and_algebra(text, rows):
    matrix, rhs = parse_hypotheses([text], NAMES)
    assert [
        ({j: row[j] for j in np.flatnonzero(row)}, r) for row, r in zip(matrix, rhs, strict=True)
    ] == rows


def test_every_form_gives_the_same_test(model):
    fit, _ = model("aliased")
    expected = fit.wald_test("age - lwt = 1")
    named = {"lwt": -1, "age": 1}
    for form in ([0, 1, 0, -1, 0], [[0, 1, -1, 0]], named, pd.Series(named), pd.DataFrame([named])):
        assert fit.wald_test(form, 1).statistic == pytest.approx(expected.statistic)
    assert "age - lwt = 1" in repr(expected)
    assert fit.wald_test(fit.coef.dropna().index[1:]).df == 3


def test_one_coefficient_gives_the_summarys_test(model):
    fit, _ = model("gamma")
    result = fit.wald_test("lwt", test="F")
    assert_allclose(result.estimates.iloc[0, :4], fit.summary().coefficients.loc["lwt"])
    assert result.p_value == pytest.approx(result.estimates["p_value"].iloc[0])


def test_a_joint_test_does_not_depend_on_the_columns_chosen(simulated):
    data = simulated(4000, 300).assign(year=np.arange(4000) % 30 + 1990.0)
    raw = glm("amount ~ f + year + I(year^2) + I(year^3)", data)
    tame = glm("amount ~ C(f, Sum) + poly(year, 3)", data)
    for part in (slice(1, -3), slice(-3, None)):
        tests = [fit.wald_test(fit.coef.index[part]).statistic for fit in (raw, tame)]
        assert tests[0] == pytest.approx(tests[1], rel=1e-7)


@pytest.mark.parametrize(
    ("hypothesis", "message"),
    [
        ("aeg = 0", "no coefficient 'aeg'. Did you mean 'age'"),
        ("age1", "no coefficient 'age1'"),
        ({"aeg": 1}, "no coefficient 'aeg'"),
        ("age * lwt", "not a linear"),
        ("1 / age", "not a linear"),
        ("age / 0", "not a linear"),
        ("age lwt", "not a linear"),
        ("age =", "not a linear"),
        ("age = age", "must involve a coefficient"),
        ("", "must involve a coefficient"),
        ("I(2 * age)", "no finite estimate"),
        ("age, lwt, age = lwt", "rank 2"),
        ([1, 2], "shape"),
        (None, "shape"),
        ([0, np.nan, 0, 0, 0], "missing"),
    ],
)
def test_bad_hypotheses_are_refused(model, hypothesis, message):
    with pytest.raises(GLMError, match=message):
        model("aliased")[0].wald_test(hypothesis)
