"""What tables and selections must satisfy on any data, and what they refuse."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import pyglm
from pyglm import GLMError, anova, binomial, glm, glm_fit, poisson, step


@pytest.mark.filterwarnings("ignore::pyglm.GLMWarning")
@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(
    "family",
    [binomial("cloglog"), binomial("log"), binomial("cauchit"), poisson("identity"), poisson()],
    ids=repr,
)
def test_rows_of_a_table_are_fits_of_their_own(family, seed):
    """Thirty rows bring separation, boundaries and empty cells."""
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({"x": rng.normal(size=30), "y": rng.integers(0, 2, 30)})
    data["g"], data["h"] = rng.choice(list("abcd"), 30), rng.choice(list("pq"), 30)
    fit, terms = glm("y ~ x + g * h", data, family), ["1", "x", "g", "h", "g:h"]
    own = [glm("y ~ " + " + ".join(terms[: i + 1]), data, family) for i in range(5)]
    table = fit.anova()
    assert_allclose(table.resid_deviance, [f.deviance for f in own], atol=1e-6)
    assert list(table.resid_df) == [f.df_residual for f in own]
    assert own[3].add1("~ . + g:h").resid_deviance["g:h"] == pytest.approx(fit.deviance, abs=1e-6)


def test_large_factor():
    rng, n = np.random.default_rng(0), 40_000
    data = pd.DataFrame({"g": rng.integers(0, 300, n).astype(str), "x": rng.normal(size=n)})
    data["g"], data["y"] = "g" + data.g, rng.poisson(np.exp(0.3 * data.x))
    fit = glm("y ~ g + x", data, poisson())
    own = [fit.deviance, fit.update("~ x").deviance, fit.update("~ g").deviance]
    assert_allclose(fit.drop1().resid_deviance, own, rtol=1e-12)
    linear = fit.update(family="gaussian")  # whose three chi-squares are one
    for test in ("Rao", "Wald"):
        assert_allclose(linear.anova(2, test).statistic, linear.anova(2, "LRT").statistic, 1e-7)


@pytest.mark.parametrize("test", ["LRT", "F", "Rao", "Wald"])
def test_frequencies_are_repeated_rows(data, test):
    counted = data.assign(w=data.w - 1)
    repeated = counted.loc[counted.index.repeat(counted.w)]
    fits = [glm("amount ~ x * g", counted, freq_weights="w"), glm("amount ~ x * g", repeated)]
    for table in (
        lambda fit: fit.anova(1, test),
        lambda fit: fit.anova(2, test),
        lambda fit: fit.drop1(test=test),
        lambda fit: fit.add1(["u"], test),
    ):
        assert_allclose(*map(table, fits), rtol=1e-8)


def test_wald_of_one_column_is_z_squared(fits):
    fit = fits["logit"]
    without, square = fit.update(". ~ . - z"), (fit.coef["z"] / fit.se["z"]) ** 2
    assert fit.drop1(test="Wald").statistic["z"] == pytest.approx(square)
    assert without.add1("~ . + z", "Wald").statistic["z"] == pytest.approx(square)
    assert anova(without, fit, test="Wald").statistic[2] == pytest.approx(square)
    assert anova(fit, without, test="Wald").p_value[2] == fit.anova(3, "Wald").p_value["z"]


def test_no_terms(data):
    fit = glm("count ~ 1", data, poisson())
    assert list(fit.anova().resid_deviance) == list(fit.drop1().resid_deviance) == [fit.deviance]
    assert fit.anova(2).empty and "Type II" in str(fit.anova(2))
    assert step(fit).formula == fit.formula


@pytest.mark.parametrize(
    ("old", "change", "new"),
    [
        ("count ~ x + z", ". ~ . - x + u", "count ~ z + u"),
        ("count ~ x + z", "~ .^2", "count ~ x + z + x:z"),
        ("count ~ x + z", ".~g:.", "count ~ g:x + g:z"),
        ("count ~ x - 1", "sqrt(.) ~ . + z", "sqrt(count) ~ x + z - 1"),
        ("count ~ x - 1", ". ~ . + 1", "count ~ x"),
        ("count ~ x + offset(t)", "s ~ . * h", "s ~ x + h + x:h + offset(t)"),
        ("count ~ x + offset(t)", ". ~ . - offset(t)", "count ~ x"),
        ("count ~ x + offset(t)", ". ~ 1", "count ~ 1"),
        ("count ~ 1", ". ~ . * x", "count ~ x"),
        ("count ~ 0", ". ~ . + x", "count ~ x - 1"),
        ("count ~ x", ". ~ . + I(z * .5)", "count ~ x + I(z * 0.5)"),
        ("count ~ x", "+ z", "count ~ x + z"),
        ("count ~ x + z", "-x", "count ~ z"),
    ],
)
def test_update_formula(data, old, change, new):
    assert glm(old, data).update(change).formula == new


def test_update_keeps_the_other_arguments(data):
    def made():
        degree, half = 2, lambda x: x / 2  # noqa: F841
        options = {"weights": "w", "subset": "u > -1", "contrasts": {"g": "sum", "h": "sum"}}
        return glm("count ~ poly(x, degree) + half(z) + g + h", data, poisson(), **options)

    fit = made().update(". ~ . - h", family="quasipoisson", data=data[:70])
    options = {"weights": "w", "subset": "u > -1", "contrasts": {"g": "sum"}}
    direct = glm("count ~ poly(x, 2) + I(z / 2) + g", data[:70], "quasipoisson", **options)
    assert_allclose([fit.coef, fit.se], [direct.coef, direct.se])


def test_matrix_fits_have_a_term_for_each_column(data):
    rows, names = data.dropna(), ["x", "z", "u", "k"]
    matrix = glm_fit(rows[names], rows.yes, binomial(), add_intercept=True)
    formula = glm("yes ~ x + z + u + k", rows, binomial())
    assert_allclose(matrix.anova(2), formula.anova(2))
    assert_allclose(matrix.drop1(["z"]), formula.drop1("~ z"))
    chosen, expected = step(matrix), step(formula)
    assert list(chosen.coef.index) == list(expected.coef.index) != list(matrix.coef.index)
    assert_allclose(chosen.predict(rows[names]), expected.predict(rows))
    assert_allclose(anova(chosen, matrix, test="Rao"), anova(expected, formula, test="Rao"))
    with pytest.raises(GLMError, match="can only lose columns"):
        matrix.add1(["t"])


def test_step_records_and_traces_its_path(fits, capsys):
    fit = fits["logit"]
    chosen = step(fit, trace=True)
    assert fit.steps is None and chosen.steps.aic.is_monotonic_decreasing
    assert list(chosen.steps.aic.iloc[[0, -1]]) == pytest.approx([fit.aic, chosen.aic])
    assert f"Start:  AIC={fit.aic:.2f}" in capsys.readouterr().out
    assert len(step(fit, steps=1).steps) == 2


def test_different_rows_are_refused(data):
    rows = data.dropna().sort_values("yes")
    gaps = rows.assign(x=rows.x.shift(1), u=rows.u.mask(rows.index == rows.index[1]))
    with_x, with_u = glm("yes ~ x", gaps, binomial()), glm("yes ~ z + u", gaps, binomial())
    with pytest.raises(GLMError, match="different rows, although each has 87"):
        anova(with_x, with_u)
    with pytest.raises(GLMError, match="different rows, 88 and 87"):
        anova(with_x.update("~ 1"), with_x)
    with pytest.raises(GLMError, match="'u' are missing in 1 row"):
        with_x.add1(["u"])
    with pytest.raises(GLMError, match="changes the rows in use from 87 to 88"):
        step(with_u, k=100)
    with pytest.raises(GLMError, match="responses or weights"):
        anova(with_x, with_x.update(weights="w"))


def test_other_rows_with_the_same_responses_are_refused(data):
    zeros, ones = data[data.yes == 0], data[data.yes == 1]
    halves = [pd.concat([zeros[i : i + 15], ones[i : i + 15]], ignore_index=True) for i in (0, 15)]
    with pytest.raises(GLMError, match="different values of 'x'"):
        anova(glm("yes ~ x", halves[0], binomial()), glm("yes ~ x + z", halves[1], binomial()))


def test_firth_fits_are_compared_with_firth_fits(fits):
    fit = fits["logit"].update(method="firth")
    assert fit.drop1().resid_deviance["z"] == pytest.approx(fit.update("~ . - z").deviance)
    assert fit.add1(["u"]).resid_deviance["u"] == pytest.approx(fit.update("~ . + u").deviance)
    probit = fits["probit"].update(method="firth")
    assert probit.confint().equals(probit.confint(method="wald"))
    for ask in (lambda: probit.confint(method="profile"), lambda: fit.anova(test="Rao")):
        with pytest.raises(GLMError, match="Firth's"):
            ask()
    with pytest.raises(GLMError, match="only one has method='firth'"):
        anova(fits["logit"], fit)


def test_penalised_fits_are_refused(fits):
    fit = fits["logit"].update(penalty=pyglm.ridge(0.1))
    for ask in (fit.anova, fit.confint, lambda: step(fit), lambda: anova(fits["logit"], fit)):
        with pytest.raises(GLMError, match="penalised"):
            ask()


def test_wald_between_negative_binomial_fits(fits):
    fit = fits["negbin"]
    table = anova(fit, fit.update("~ . - z"), test="Wald")
    assert table.statistic[2] == pytest.approx((fit.coef["z"] / fit.se["z"]) ** 2)


def test_same_rows_under_new_labels_are_accepted(data):
    small = glm("yes ~ x", data, binomial())
    large = glm("yes ~ x + z", data.dropna().reset_index(), binomial())
    assert anova(small, large).deviance[2] == small.deviance - large.deviance


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda fit: fit.anova(4), "type=4"),
        (lambda fit: fit.anova(test="lrt"), "Did you mean 'LRT'"),
        (lambda fit: fit.drop1(["u"]), "no term 'u'"),
        (lambda fit: fit.drop1(k=-1), "k=-1"),
        (lambda fit: fit.add1("~ ."), "none to add"),
        (lambda fit: fit.add1(3), "scope=3"),
        (lambda fit: fit.update(weight="w"), "Did you mean 'weights'"),
        (lambda fit: fit.update(". ~"), "no terms"),
        (lambda fit: step(fit, "~ u"), "upper scope lacks"),
        (lambda fit: step(fit, {"lower": "~ u"}), "lower scope has 'u'"),
        (lambda fit: step(fit, direction="up"), "direction='up'"),
        (lambda fit: anova(fit, "F"), "takes fits"),
        (lambda fit: anova(fit, fit.update(family="gaussian")), "different families"),
        (lambda fit: anova(fit.update("~ u"), fit, test="Rao"), "to be part of"),
    ],
)
def test_bad_requests(fits, ask, message):
    with pytest.raises(GLMError, match=message):
        ask(fits["logit"])


def test_f_with_a_fixed_dispersion_warns(fits):
    with pytest.warns(pyglm.GLMWarning, match="F test"):
        fits["poisson"].anova(test="F")


def test_a_table_is_a_frame(data):
    table = glm("count ~ `<b>`", data.assign(**{"<b>": data.x}), poisson()).anova()
    assert "&lt;b&gt;" in table._repr_html_() and "<b>" not in table._repr_html_()
    assert str(pickle.loads(pickle.dumps(table))) == str(table)
    assert type(table[["df"]]) is pd.DataFrame
    table["share"] = table.deviance / table.resid_deviance
    assert "share" in str(table)


@pytest.mark.parametrize("kind", ["file", "chunks", "dask"])
def test_data_beyond_memory(data, fits, kind, tmp_path):
    if kind == "file":
        data.to_parquet(source := tmp_path / "rows.parquet")
    elif kind == "dask":
        source = pytest.importorskip("dask.dataframe").from_pandas(data, npartitions=3)
    else:
        source = lambda: (data[i : i + 40] for i in range(0, len(data), 40))  # noqa: E731
    held = fits["logit"]
    read = glm(held.formula, source, binomial())
    for ask in (
        lambda fit: fit.anova(2, "Rao"),
        lambda fit: fit.add1("~ . + u"),
        lambda fit: anova(held.update("~ z"), fit),
        lambda fit: step(fit, "~ . + u").coef,
        lambda fit: fit.confint(),
        lambda fit: fit.update("~ x + g", method="sgd").coef,
    ):
        assert_allclose(ask(read), ask(held), rtol=1e-6)


@pytest.mark.parametrize("family", [binomial("log"), poisson("identity")], ids=repr)
def test_wald_tests_do_not_need_the_smaller_model_to_exist(family):
    """Without an intercept, a centred column gives some rows an invalid mean."""
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, 300)
    fit = glm("y ~ x", {"x": x, "y": rng.binomial(1, 0.3 + 0.1 * x)}, family)
    table = fit.anova(type=3, test="Wald")
    assert_allclose(table["statistic"], (fit.coef / fit.se) ** 2)
    assert table.loc["x", "deviance"] == pytest.approx(fit.null_deviance - fit.deviance)


def test_a_wald_table_has_no_deviance_for_an_impossible_model():
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, 100)
    fit = glm("y ~ x", {"x": x, "y": rng.gamma(3, 1 / (2 + x))}, "gamma")
    assert fit.anova(type=3, test="Wald")["deviance"].isna().tolist() == [True, False]


@pytest.mark.filterwarnings("error")
def test_a_saturated_fit_drops_terms_quietly():
    table = glm("y ~ x", {"x": [0, 1], "y": [1, 3]}).drop1(test="LRT")
    assert table.loc["x", "deviance"] == pytest.approx(2)


def test_the_count_of_steps_is_checked():
    with pytest.raises(GLMError, match="steps='all'"):
        step(glm("y ~ x", {"x": [0, 1, 2], "y": [1, 3, 4]}), steps="all")
