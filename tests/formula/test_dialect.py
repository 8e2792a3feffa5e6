"""What patsy's users write, where patsy itself goes wrong, and what is refused."""

import pickle

import numpy as np
import pandas as pd
import patsy
import pytest
from patsy import bs, center  # noqa: F401 (patsy's users have them in scope)

from pyglm import GLMError, GLMWarning, binomial, glm, log, model_matrix, poisson  # noqa: F401


@pytest.fixture
def data():
    rng, n = np.random.default_rng(3), 40
    columns = {"x": rng.uniform(1, 9, n), "k": np.arange(n) % 4, "g": list("bcab" * 10)}
    return pd.DataFrame({**columns, "a b": rng.normal(size=n), "y": rng.poisson(3, n)})


def column(formula, data):
    return model_matrix(f"0 + {formula}", data).iloc[:, -1]


def double(x):
    return 2 * x


@pytest.mark.parametrize(
    "term",
    [
        *("C(g)", "C(k)", "C(g, Sum)", "C(g, Helmert)", "C(k, Poly)", "C(k, Diff)", "C(g, Sum())"),
        *("C(g, Treatment)", "C(g, Treatment('b'))", "C(g, Treatment(reference='c'))"),
        *("C(k, Treatment(reference=2))", "C(g, Treatment(1))", "C(g, Sum(omit='a'))"),
        *("C(g, levels=['c', 'a', 'b'])", "C(g, [[1, 0], [0, 2], [3, 3]])", "C(g, patsy.Sum)"),
        *("C(k, Poly([1, 2, 5, 9]))", "C(g, contrast=Sum)", "C(x > 4)", "C(Q('g'))", 'Q("a b")'),
        *("center(x)", "standardize(x)", "standardize(x, ddof=1)", "center(np.log(x))"),
        *("cr(x, df=4)", "cr(x, df=3, constraints='center')", "cc(x, df=3)", "cr(x, knots=[3, 6])"),
        *("bs(x, df=5)", "bs(x, df=4, degree=1, include_intercept=True)", "patsy.center(x)"),
        *("bs(x, knots=(3, 5), lower_bound=0, upper_bound=10)", "np.log(x)", "np.power(x, 2)"),
        *("I(x**2)", "I(x // 2)", "I(k % 2)", "np.log1p(x)", "np.maximum(x, 4)", "np.sqrt(x + 1)"),
        *("np.where(x > 4, x, 0)", "np.clip(x, 2, 7)", "I(x - x.mean())", "I(x / np.std(x))"),
        *("I((x > 2) & (k == 1))", "I(~(x > 4))", "I(g == 'a')", "g.isin(['a', 'b'])", "double(x)"),
        *("x.clip(upper=5)", "k.astype(str)", "g.str.upper()", "g.str[0:1]", "I(x * np.pi)"),
        *("np.interp(x, [0, 5, 10], [0, 1, 0])", "g.map({'a': 1, 'b': 5, 'c': 2})", "abs(x - 4)"),
        *("pd.cut(x, [0, 3, 6, 10])", "np.digitize(x, [3, 6])", "I(x - np.percentile(x, 20))"),
        *("I((x > 4).astype(int))", "np.isnan(x):x", "I(x / x.std())", "np.vander(x, 3)"),
    ],
)
def test_what_patsy_users_write(term, data):
    expected = np.asarray(patsy.dmatrix(term, data))
    np.testing.assert_allclose(model_matrix(term, data), expected, atol=1e-12)
    fit = glm(f"y ~ {term}", data)
    for row in (0, 17):
        assert fit.predict(data.loc[[row]])[row] == pytest.approx(fit.fitted[row])


def test_the_callers_values_are_kept_as_they_were(data):
    power, knots, rates = 2, np.array([3.0, 6.0]), pd.Series({"a": 1.0, "b": 4.0, "c": 2.0})
    fit = glm("y ~ I(x^power) + bs(x, knots=knots, degree=1) + g.map(rates)", data)
    power, knots[0], rates["a"] = 3, 1.0, 9.0  # noqa: F841
    np.testing.assert_allclose(fit.predict(data.head(2)), fit.fitted.head(2))


@pytest.mark.parametrize("kind", [list, tuple, np.array, pd.Series])
def test_the_callers_rows_are_not_reused_for_new_data(kind, data):
    few = data.head(8)
    z = kind(few["a b"].tolist())  # noqa: F841
    fit = glm("y ~ z + I(z^2)", few)
    flipped = few.assign(z=few["a b"].to_numpy()[::-1])
    np.testing.assert_allclose(fit.predict(flipped), fit.fitted[::-1])
    with pytest.raises(GLMError, match="no column 'z'"):
        fit.predict(few)


def test_rows_from_a_callers_container_are_refused_for_new_data(data):
    held = {"z": data["x"].to_numpy()}  # noqa: F841
    with pytest.raises(GLMError, match="uses no column of the new data"):
        glm("y ~ held['z']", data).predict(data[::-1])


def test_a_function_that_returns_a_list_is_called_again(data):
    def lengths(words):
        return [float(ord(word)) for word in words]

    fit = glm("y ~ lengths(g)", data)
    np.testing.assert_allclose(fit.predict(data[::-1]), fit.fitted[::-1])


def test_knots_as_many_as_the_rows():
    knots = [1.5, 2.5, 3.5, 3.7]  # noqa: F841
    assert model_matrix("0 + bs(x, knots=knots, degree=1)", {"x": [1, 2, 3, 4]}).shape == (4, 5)


def test_a_function_the_caller_wrote_replaces_ours(data):
    def scale(x):
        return x / 10

    np.testing.assert_allclose(model_matrix("0 + scale(x)", data).iloc[:, 0], data["x"] / 10)
    fit = glm("y ~ scale(x)", data)
    np.testing.assert_allclose(fit.predict(data.head(3)), fit.fitted.head(3))


def test_a_column_or_variable_hides_no_function(data):
    C, I, cut = 1.0, "one", [3]  # noqa: E741, F841
    formula = "C(k) + I(x^2) + cut(x, 2) + log(x) + C(g, Sum)"
    crowded = data.assign(C=1.0, I=2.0, cut="a", log=3.0, Sum=4.0)
    pd.testing.assert_frame_equal(model_matrix(formula, crowded), model_matrix(formula, data))
    assert column("I(C + I + Sum)", crowded).eq(7).all()


def test_caret_is_a_power_on_integers(data):
    assert column("I(k^2)", data).tolist() == (data["k"] ** 2).tolist()


def test_a_comparison_keeps_missing_values():
    assert column("I(x > 5)", {"x": [1, np.nan, 9]}).to_dict() == {0: 0.0, 2: 1.0}


def test_a_ratio_on_the_left_is_arithmetic(data):
    assert glm("y/x ~ 1", data).coef.iloc[0] == pytest.approx((data["y"] / data["x"]).mean())


@pytest.mark.parametrize("term", ["center(x)", "scale(x)", "bs(x, 4)", "poly(x, 2)", "cr(x, df=3)"])
def test_one_missing_value_drops_one_row(term, data):
    gapped = data.assign(x=data["x"].mask(data.index == 5))
    pd.testing.assert_frame_equal(model_matrix(term, gapped), model_matrix(term, data.drop(5)))


def test_scale_divides_by_n_less_one(data):
    assert column("scale(x)", data).std(ddof=1) == pytest.approx(1)
    assert column("standardize(x)", data).std(ddof=0) == pytest.approx(1)


def test_boolean_and_text_responses_keep_their_sign(data):
    event = data["y"] > 2
    expected = glm("e ~ x", data.assign(e=event * 1), binomial()).coef
    for e in (event, event.map({True: "yes", False: "no"}), event.astype("boolean")):
        pd.testing.assert_series_equal(glm("e ~ x", data.assign(e=e), binomial()).coef, expected)


def test_thousands_of_terms():
    names = [f"x{j}" for j in range(3000)]
    wide = pd.DataFrame(np.random.default_rng(0).normal(size=(4, 3000)), columns=names)
    np.testing.assert_allclose(model_matrix("0 + " + " + ".join(names), wide), wide, atol=1e-14)
    crossed = model_matrix(f"g * ({' + '.join(names[:1000])})", wide.assign(g=list("abab")))
    assert (crossed.shape[1], crossed.columns[-1]) == (2002, "gb:x999")


def test_transforms_survive_pickling(data):
    formula = "y ~ poly(x, 2) + C(g, Sum) + np.log(x) + double(k) + cut(`a b`, 3) + scale(x^3)"
    fit = glm(formula, data, poisson())
    again = pickle.loads(pickle.dumps(fit))
    np.testing.assert_allclose(again.predict(data.tail(1)), fit.fitted.tail(1))


def test_an_undefined_value_is_missing_with_a_warning(data):
    with pytest.warns(GLMWarning, match=r"log\(x - 3\) is undefined"):
        assert glm("y ~ log(x - 3)", data).nobs == (data["x"] > 3).sum()
    assert glm("y ~ log(x - 3)", data, subset="x > 3").nobs == (data["x"] > 3).sum()


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ x * (1 | g)", "random effect by itself"),
        ("y ~ x | g | z", "one . before its absorbed"),
        ("y ~ x > 3", "inside I"),
        ("y ~ 2 * x", "inside I"),
        ("y ~ x^0.5", "whole number"),
        ("y ~ x^k", "whole number"),
        ("y ~ x +", "term is missing"),
        ("y ~ x - - k", "term is missing"),
        ("y ~ x * ", "term on each side"),
        ("y ~ :x", "term on each side"),
        ("y ~ x + ()", "empty"),
        ("y ~ x:(k - k)", "no terms"),
        ("y ~ (x - 1)", "outside all parentheses"),
        ("y ~ a b", "backticks"),
        ("y ~ log(x", "never closed"),
        ("y ~ x)", "closes nothing"),
        ("y ~ x ~ k", "one ~"),
        ("y ~", "no terms"),
        ("~ x", "no response"),
        ("y ~ data$x", "no meaning here"),
        ("y ~ g:offset(x)", "offset cannot be part"),
        ("y ~ I(1 < x < 3)", "two comparisons"),
        ("y ~ I(x * k %% 2)", "add parentheses"),
        ("y ~ I(k %in% 1:2^2)", "range"),
        ("y ~ lgo(x)", "no function 'lgo'. Did you mean 'log'"),
        ("y ~ treatment", "no column 'treatment'"),
        ("y ~ double", "no column 'double'"),
        ("y ~ log(g)", "'g' must be numeric"),
        ("y ~ poly(k, 4)", "distinct values"),
        ("y ~ poly(x, k, degree=2)", "In poly"),
        ("y ~ as.numeric(g)", "as.numeric.factor.g"),
        ("y ~ relevel(g, 'z')", "no level 'z'"),
        ("y ~ C(g, Treatment('z'))", "no level 'z'"),
        ("y ~ C(g, [[1], [2]])", "a row of numbers"),
        ("y ~ C(g, Treatment(base=2))", "In C"),
        ("y ~ I(3)", "one value for each row"),
        ("y ~ x.__class__", "may not use"),
        ("y ~ " + "*".join(f"I(x + {j})" for j in range(30)), "expands too far"),
    ],
)
def test_refusals(formula, message, data):
    with pytest.raises(GLMError, match=message):
        glm(formula, data)


def test_a_refusal_underlines_its_cause(data):
    with pytest.raises(GLMError) as error:
        glm("y ~ x * (1 | g)", data)
    assert str(error.value).splitlines()[-2:] == ["    y ~ x * (1 | g)", "            ^^^^^^^"]
