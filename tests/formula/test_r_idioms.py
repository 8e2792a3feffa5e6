"""What R's users type."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import logit

import pyglm
from pyglm import GLMError, cv_glm, glm, load, model_matrix
from tests.tables import line

DATA = line().assign(
    k=np.arange(400) % 3 + 4,
    p=np.linspace(0.1, 0.9, 400),
    f=lambda d: pd.Categorical(d.g, list("czab")),
)


@pytest.mark.parametrize(
    ("term", "column"),
    [
        ('factor(k, labels = c("u", "v", "w"))', DATA.k.map({4: "u", 5: "v", 6: "w"})),
        ("as.numeric(f)", DATA.f.cat.codes + 1),
        ("as.numeric(droplevels(f))", DATA.g.map({"c": 1, "a": 2, "b": 3})),
        ("as.numeric(factor(k))", DATA.k - 3),
        ("droplevels(f)", DATA.f),
        ('paste(g, k, sep = "_")', DATA.g + "_" + DATA.k.astype(str)),
        ("qlogis(p)", logit(DATA.p)),
        ("asinh(x)", np.arcsinh(DATA.x)),
        ("bs(x, knots = 0, degree = 0)", (DATA.x >= 0) * 1.0),
        ("C(g, base = 2)", pd.Categorical(DATA.g, list("bac"))),
    ],
)
def test_functions_mean_what_they_do_in_r(term, column, tmp_path):
    fit, expected = glm(f"y ~ {term}", DATA), glm("y ~ column", DATA.assign(column=column))
    np.testing.assert_allclose(fit.coef, expected.coef)
    in_parts = glm(f"y ~ {term}", [DATA[:2], DATA[2:]], control=pyglm.Control(memory=0))
    np.testing.assert_allclose(in_parts.coef, expected.coef)
    fit.save(tmp_path / "model.json")
    new = DATA[2:3].astype({"f": str}).astype({"f": "category"})
    np.testing.assert_allclose(load(tmp_path / "model.json").predict(new), expected.fitted[2:3])


@pytest.mark.parametrize("levels", [[10, 20, 50], ["1", "5", "20"]])
@pytest.mark.parametrize("function", ["as.numeric", "as.integer"])
def test_a_fit_on_codes_predicts_on_codes(function, levels, tmp_path):
    data = pd.DataFrame({"s": pd.Categorical(levels * 2, levels), "y": [1, 2, 3.0] * 2})
    fit = glm(f"y ~ {function}(s)", data)
    fit.save(tmp_path / "model.json")
    data[:3].to_csv(tmp_path / "new.csv", index=False)
    for model in (fit, load(tmp_path / "model.json")):
        for new in ({"s": levels}, {"s": list(map(int, levels))}, tmp_path / "new.csv"):
            np.testing.assert_allclose(model.predict(new), [1, 2, 3])
        with pytest.raises(GLMError, match="outside the levels"):
            model.predict({"s": [2]})


@pytest.mark.parametrize("values", [[10, 20, 50], ["10", "20", "50"]])
def test_a_fit_on_values_predicts_on_values(values):
    fit = glm("y ~ as.numeric(s)", {"s": values, "y": [10, 20, 50]})
    np.testing.assert_allclose(fit.predict({"s": pd.Categorical(values[1:])}), [20, 50])


@pytest.mark.parametrize(
    ("factor", "codes"),
    [
        ("factor(y, levels = 1:4)", [1, 2, 4]),
        ("factor(y, 1:4)", [1, 2, 4]),
        ("f", [1, 2, 4]),
        ("factor(f)", [1, 2, 3]),
        ("ordered(f)", [1, 2, 3]),
        ("droplevels(factor(y, levels = 1:4))", [1, 2, 3]),
        ('relevel(factor(f), "2")', [2, 1, 3]),
    ],
)
def test_codes_count_unused_levels_as_in_r(factor, codes):
    data = pd.DataFrame({"y": [1, 2, 4], "f": pd.Categorical([1, 2, 4], range(1, 5))})
    assert model_matrix(f"~ as.integer({factor})", data).iloc[:, 1].tolist() == codes


@pytest.mark.parametrize(
    ("term", "expected"),
    [
        ("pnorm(x, 1, 2)", stats.norm.cdf(DATA.x, 1, 2)),
        ("pnorm(1, x, sd = p)", stats.norm.cdf(1, DATA.x, DATA.p)),
        ("qnorm(p, mean = 1, sd = 2)", stats.norm.ppf(DATA.p, 1, 2)),
        ("plogis(x, 1)", stats.logistic.cdf(DATA.x, 1)),
        ("qlogis(p, 1, scale = 3)", stats.logistic.ppf(DATA.p, 1, 3)),
    ],
)
def test_distributions_take_a_location_and_a_scale(term, expected):
    np.testing.assert_allclose(model_matrix(f"~ {term}", DATA).iloc[:, 1], expected)


@pytest.mark.parametrize("count", [4, 100])
@pytest.mark.parametrize("function", ["paste", "as.character"])
def test_numbers_with_a_missing_value_as_text(function, count):
    data = DATA.assign(id=pd.array([None, *np.arange(399) % count], "Int64"))
    term = f"{function}(id)"
    fit = glm(f"y ~ 0 + {term}", data)
    means = data.groupby("id").y.mean()
    assert fit.coef.to_dict() == pytest.approx({f"{term}{k}": mean for k, mean in means.items()})


def test_names_with_a_package():
    found = model_matrix("~ splines::ns(x, 2)", DATA)
    assert list(found)[1] == "splines::ns(x, 2)1"
    np.testing.assert_array_equal(found, model_matrix("~ ns(x, 2)", DATA))


def test_a_contrast_matrix_is_filled_up_as_in_r():
    M = [1, 0, 0, -1]  # noqa: F841
    found = model_matrix("~ C(g, M)", {"g": list("abcd")})
    np.testing.assert_allclose(found.iloc[2, 2:], [0.8651239, -0.03950429], rtol=1e-6)


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda fit: fit.coefficients, r"fit\.coef\."),
        (lambda fit: fit.predict(se=True), "se_fit="),
        (lambda fit: fit.update(maxit=5), r"Control\(max_iter"),
        (lambda fit: fit.update(". ~ . + later"), "data="),
        (lambda fit: fit.update(". ~ lag(x)"), "no function 'lag'. Choose"),
        (
            lambda fit: fit.update(". ~ poly(x, deg = 2)"),
            r": poly\(\) has no argument 'deg'. Write degree",
        ),
        (lambda fit: fit.update(". ~ log(x, 2, 3)"), r": log\(\): too many"),
        (lambda fit: fit.update(". ~ exp(x, p)"), r": exp\(\): too many"),
        (lambda fit: fit.update(". ~ pnorm(x, 0, -1)"), "scale must be positive, but it is -1"),
        (lambda fit: pyglm.Control(epsilon=1e-8), "tolerance="),
        (lambda fit: pyglm.tweedie(p=1.5), "var_power="),
        (lambda fit: cv_glm("y ~ x", DATA, nfolds=5), "Write folds="),
        (lambda fit: cv_glm("y ~ x", DATA, alpha=0.5), "Write l1_ratio="),
    ],
)
def test_errors_name_our_spelling(ask, message):
    with pytest.raises((GLMError, AttributeError), match=message):
        ask(glm("y ~ x", DATA))


@pytest.mark.parametrize("formula", ["y ~ .", "y ~ .^2"])
def test_the_folds_are_no_predictor(formula):
    data = line().assign(fold=np.arange(400) % 4)
    assert not cv_glm(formula, data, folds="fold").coef.index.str.contains("fold").any()


def test_missing_as_a_level_can_be_plotted():
    data = line().assign(g=lambda d: d.g.where(d.g != "a"))
    fit = glm('y ~ x + ifelse(is.na(g), "missing", g)', data)
    axis = fit.plot_terms("g").axes[0]
    expected = fit.predict({"x": np.sort(data.x)[200], "g": ["b", "c", None]})
    np.testing.assert_allclose(axis.lines[0].get_ydata(), expected)
    assert fit.margins().estimate.notna().all()


def test_ifelse_labels_whole_numbers_alike_whatever_their_type():
    for k in ([1, 2, 1], [1.0, 2.0, 1.0]):
        table = model_matrix("~ 0 + ifelse(x > 0, k, 'z')", {"x": [1, 1, -1], "k": k})
        assert [name[-2:] for name in table.columns] == [")1", ")2", ")z"]


def test_bands_with_the_same_label_are_one_level():
    rows = {"age": [20, 30, 50, 80], "y": [1.0, 5.0, 7.0, 3.0]}
    fit = glm("y ~ cut(age, c(0, 25, 70, 100), labels = c('risky', 'usual', 'risky'))", rows)
    assert fit.coef.tolist() == pytest.approx([2, 4])


@pytest.mark.parametrize("levels", [["S", "M", "L"], [3, 2, 1]])
@pytest.mark.parametrize("side", ["size", "ordered(size)"])
def test_a_comparison_keeps_the_order_of_the_fit(levels, side, tmp_path):
    rows = pd.DataFrame({"size": pd.Categorical(levels * 2, levels), "y": [1, 1, 5] * 2})
    fit = glm(f"y ~ I({side} > {levels[1]!r})", rows, "poisson")
    fit.save(tmp_path / "model.json")
    for model in (fit, load(tmp_path / "model.json")):
        for new in (levels, pd.Categorical(levels)):
            assert model.predict({"size": new}).tolist() == pytest.approx([1, 1, 5])
        with pytest.raises(GLMError, match="outside the levels"):
            model.predict({"size": [levels[0] * 2]})


def test_two_spellings_of_a_column_are_one_variable():
    rows = {"y": [0, 2, 0, 1, 4, 0, 3, 0], "a b": [1, 2, 3, 4, 5, 6, 7, 8], "x": [0, 1] * 4}
    assert list(glm('y ~ . - Q("a b")', rows).coef.index) == ["(Intercept)", "x"]
    fit = glm('y ~ Q("a b")', rows, pyglm.hurdle(pyglm.poisson()), zero="~ `a b`")
    assert len(fit.coef) == 4


def test_numbers_and_logicals_that_arrive_as_text():
    rows = pd.DataFrame({"k": [1.0, 2, 3] * 8 + [4], "b": [True, False] * 12 + [True]})
    fit = glm("y ~ lump(k, 3) + (1 | b)", rows.assign(y=rows.k**2 + 9 * rows.b), "poisson")
    assert fit.predict(rows.astype(str)).tolist() == fit.predict(rows).tolist()
