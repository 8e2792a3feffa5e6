"""Additive models agree with mgcv's gam(method = "REML"), and are reported as it reports them."""

import pickle
from functools import cache

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import chdtrc, fdtrc

import pyglm
from pyglm import Control, GLMError, anova, compare, glm, load, poisson
from pyglm.results.smooth_tests import upper_tail
from tests.smooths.cases import CASES, REFERENCE, arguments, name, table, waves

LOCAL = 28  # the case in which mgcv stops at a local optimum of its criterion
D = waves(600).assign(id=np.arange(600) % 30)
D["shifted"] = D.y + np.sin(D.id)


@cache
def fitted(number):
    return glm(**arguments(CASES[number]))


def each(keep=lambda given: True):
    chosen = [(i, case) for i, case in enumerate(CASES) if keep(case["arguments"]) and i != LOCAL]
    return pytest.mark.parametrize(("number", "case"), chosen, ids=[name(c) for _, c in chosen])


def is_plain(given):
    """Whether mgcv has the same coefficients. It takes thresholds and dispersions otherwise."""
    several = given.keys() & {"zero", "dispersion"} or given["family"] in ("ordinal()", "beta()")
    return not (several or "|" in given["formula"])


@each()
def test_fitted_values_and_edf(number, case):
    fit = fitted(number)
    assert fit.converged
    edf = fit.smooth_table().edf
    assert_allclose(edf, case["edf"][: len(edf)], rtol=0.01)
    link, expected = fit.linear_predictors.to_numpy()[case["rows"]], np.array(case["link"])
    share = 1e-3
    if fit.family.ordered:  # mgcv fixes one threshold at -1, and does not integrate the others out
        link, share = -1 - link[:, 0], 3e-3
    elif "dispersion" in case["arguments"]:
        assert_allclose(fit.predict(type="dispersion")[case["rows"]], np.exp(expected[:, 1]), 1e-3)
        link, expected = link[:, 0], expected[:, 0]
    elif expected.ndim < link.ndim:
        link = link[:, 0]
    assert (abs(link - expected) < share * np.array(case["link_range"]).min()).all()


@each(is_plain)
def test_errors_tests_and_degrees_of_freedom(number, case):
    fit = fitted(number)
    assert_allclose(fit.dispersion, case["dispersion"], rtol=1e-4)
    assert_allclose(fit.df_residual, case["df_residual"], atol=0.01)
    assert_allclose(fit.predict(type="link", se_fit=True).se.iloc[case["rows"]], case["se"], 2e-3)
    assert_allclose(fit.predict(case["new"], "link", se_fit=True).se, case["new_se"], rtol=5e-3)
    found = fit.smooth_table()
    assert_allclose(found.ref_df, case["ref_df"], rtol=1e-3)
    # mgcv integrates to within 2e-5, and reports one of the two statistics that we average.
    assert_allclose(found.p_value, case["p_value"], rtol=0.01, atol=4e-5)
    assert_allclose(found.statistic, case["statistic"], rtol=0.1)
    # One term of the correction depends on the coordinates of the basis.
    assert_allclose(fit.df_loglik + fit.family.quasi, case["df_loglik"], atol=0.35)
    if fit.family.dispersion == 1 or fit.family.normal:
        assert_allclose(fit.aic - 2 * fit.df_loglik, case["aic"] - 2 * case["df_loglik"], atol=0.01)


def test_a_local_optimum_of_mgcvs_is_bettered():
    case = CASES[LOCAL]
    formula = "medv ~ s(lstat, sp={}) + s(rm, sp={}) + ti(lstat, rm, bs='tp', k=4, sp=c({}, {}))"
    theirs = glm(formula.format(*case["sp"]), table(case["data"]))
    assert_allclose(theirs.smooth_table().edf, case["edf"], rtol=1e-5)
    assert fitted(LOCAL).solution.marginal.criterion < theirs.solution.marginal.criterion - 1


@pytest.mark.parametrize("number", [0, 2, 3, 11, 13, 23])
def test_smoothing_parameters_are_on_mgcvs_scale(number):
    assert_allclose(fitted(number).sp, CASES[number]["sp"], rtol=0.01)


@pytest.mark.parametrize("number", [0, 11, 14, 31])
def test_the_k_index(number):
    assert_allclose(fitted(number).k_check().k_index, CASES[number]["k_index"], rtol=0.02)


def test_too_small_a_k_is_noticed():
    d = D.assign(y=D.y + np.sin(40 * D.x))
    small, large = (glm(f"y ~ g + s(z) + s(x, k={k})", d).k_check().loc["s(x)"] for k in (8, 40))
    assert small.p_value == 0 and small.k_index < 0.5
    assert large.p_value > 0.05


def test_anova_is_mgcvs():
    air, expected = table("datasets/airquality").dropna(), REFERENCE["anova"]
    small = glm("log(Ozone) ~ s(Temp) + factor(Month)", air)
    large = small.update(". ~ . + s(Wind) + Solar.R")
    between, within = anova(small, large), large.anova()
    assert_allclose(between.resid_df, expected["resid_df"], atol=0.1)
    assert_allclose(between.statistic.iloc[1], expected["statistic"], rtol=0.02)
    assert_allclose(within.p_value[["factor(Month)", "Solar.R"]], expected["terms"], rtol=1e-4)
    assert_allclose(within.loc[["s(Temp)", "s(Wind)"]], large.smooth_table())
    assert large.drop1("Solar.R").equals(within.loc[["Solar.R"]])
    assert_allclose(large.influence().iloc[:5, :2].T, expected["influence"], rtol=1e-4)


@pytest.mark.parametrize("k", [1, 2, 7, 500])
def test_tail_probabilities_keep_their_digits(k):
    for ratio in (1e-6, 0.5, 1, 1.5, 3, 100):
        assert_allclose(
            upper_tail(k * ratio, np.ones(k), np.inf), chdtrc(k, k * ratio), 1e-6, 1e-300
        )
        assert_allclose(upper_tail(k * ratio, np.ones(k), 7.5), fdtrc(k, 7.5, ratio), rtol=1e-6)


def test_a_heavy_penalty_leaves_the_straight_line():
    for rest in ("g", "g + (1 | id)"):
        line = glm(f"shifted ~ x + {rest}", D)
        smooth = glm(f"shifted ~ s(x, sp=1e12) + {rest}", D)
        assert_allclose(smooth.fitted, line.fitted, atol=1e-4)
        assert_allclose(smooth.se["gb"], line.se["gb"], rtol=1e-4)
        assert_allclose(smooth.edf["s(x)"], 1, atol=1e-5)
    ml = line.update(reml=False)
    assert_allclose(compare([ml, smooth]).aic, ml.aic, atol=0.1)


def test_the_edf_add_up_to_the_leverages():
    fit = glm("count ~ g + s(x, by=g) + te(z, w)", D, poisson())
    assert list(fit.edf.index) == ["(Intercept)", "g", "s(x):ga", "s(x):gb", "s(x):gc", "te(z,w)"]
    assert list(fit.sp.index[-2:]) == ["te(z,w)1", "te(z,w)2"]
    assert_allclose(fit.influence().iloc[:, 0].sum(), fit.edf.sum())
    assert_allclose(fit.df_residual, 600 - fit.edf.sum())


def test_an_outlier_does_not_spoil_a_thin_plate_spline():
    """The further away it is, the less it bears on the curve through the other rows."""
    near, far = (glm("y ~ s(x)", D.assign(x=D.x.where(D.index > 0, x))) for x in (1e3, 1e4))
    assert near.converged and far.converged
    assert_allclose(near.fitted, far.fitted, atol=1e-3)


def test_a_smooth_without_information_has_no_edf():
    table = glm("y ~ s(x, by=w) + s(x, by=w, bs='cc') + s(z)", D.assign(w=0.0)).smooth_table()
    assert_allclose(table.edf, [0, 0, glm("y ~ s(z)", D).edf["s(z)"]], atol=1e-4)
    assert not (table.p_value[:2] < 1).any()


def test_frequency_weights_repeat_rows():
    counts, options = 1 + D.index % 3, {"family": pyglm.quasipoisson()}
    weighted = glm("count ~ s(x, bs='cr') + g", D, freq_weights=counts, **options)
    repeated = glm("count ~ s(x, bs='cr') + g", D.loc[D.index.repeat(counts)], **options)
    assert_allclose(weighted.edf, repeated.edf, rtol=1e-4)
    assert_allclose(*(fit.predict(D, se_fit=True) for fit in (weighted, repeated)), rtol=1e-4)


def test_margins_are_the_slopes_of_predictions():
    fit = glm("count ~ g + s(x, by=g) + te(z, w)", D, poisson())
    slope = (fit.predict(D.assign(z=D.z + 1e-5)) - fit.predict(D.assign(z=D.z - 1e-5))) / 2e-5
    change = fit.predict(D.assign(g="c")) - fit.predict(D.assign(g="a"))
    assert_allclose(fit.margins().estimate[["z", "gc"]], [slope.mean(), change.mean()], rtol=1e-5)


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ g + s(x, by=g) + s(z, w, k=10)", {}),
        ("shifted ~ s(x, bs='cc') + (1 | id)", {}),
        ("count ~ s(x)", {"family": pyglm.hurdle(poisson()), "zero": "~ s(z, k=5)"}),
    ],
)
def test_files_pickles_and_saved_models_give_the_same_report(formula, options, tmp_path):
    fit = glm(formula, D, **options)
    fit.save(tmp_path / "fit.json")
    for copy in (load(tmp_path / "fit.json"), pickle.loads(pickle.dumps(fit))):
        assert str(copy.summary()) == str(fit.summary()) and str(copy) == str(fit)
        assert_allclose(copy.predict(D, se_fit=True), fit.predict(D, se_fit=True))
    D.to_parquet(tmp_path / "d.parquet", row_group_size=100)
    chunks = (D[i : i + 100] for i in range(0, 600, 100))
    for data in (tmp_path / "d.parquet", chunks):
        large = glm(formula, data, control=Control(memory=0), **options)
        assert_allclose(large.smooth_table(), fit.smooth_table(), rtol=1e-3, atol=1e-9)
        assert_allclose(large.k_check().k_index, fit.k_check().k_index, rtol=1e-3)


def test_the_summary_lists_smooths_in_place_of_their_coefficients():
    summary = glm("y ~ s(x) + g", D).summary()
    assert list(summary.coefficients.index) == ["(Intercept)", "gb", "gc"]
    assert list(summary.smooths.index) == ["s(x)"]
    for text in (str(summary), summary._repr_html_()):
        assert "Ref.df" in text and "s(x).1" not in text


def test_curves_and_surfaces_are_the_predictions():
    pyplot = pytest.importorskip("matplotlib.pyplot")
    fit = glm("shifted ~ te(z, x) + s(w) + (1 | id)", D)
    *curves, surface = fit.plot_terms(by=[]).axes
    assert (surface.get_xlabel(), surface.get_ylabel()) == ("z", "x")
    w, drawn = curves[-1].lines[0].get_data()
    typical = {name: np.sort(D[name])[300] for name in "xz"}
    assert_allclose(drawn, fit.predict(pd.DataFrame({"w": w, **typical}), random=False))
    assert len(fit.plot_terms("x").axes) == 1
    pyplot.close("all")


@pytest.mark.parametrize(
    "options",
    [{"penalty": pyglm.lasso(0.1)}, {"cluster": "id"}, {"vcov": "HC3"}, {"method": "lbfgs"}],
    ids=str,
)
def test_options_that_would_ignore_the_penalty_are_refused(options):
    with pytest.raises(GLMError, match="fx=TRUE"):
        glm("y ~ s(x)", D, **options)
    assert glm("y ~ s(x, k=4, fx=TRUE)", D, **options).converged


def test_methods_that_would_ignore_the_penalty_are_refused():
    fit = glm("count ~ s(x) + g", D, poisson())
    refused = (
        lambda: fit.add1(["w"]),
        lambda: fit.anova(test="LRT"),
        lambda: fit.confint(method="profile"),
        lambda: fit.vcov("HC0"),
        lambda: pyglm.step(fit),
        lambda: anova(fit.update(". ~ g"), fit, test="Wald"),
    )
    for call in refused:
        with pytest.raises(GLMError, match="penalties of the smooths"):
            call()
    with pytest.raises(GLMError, match="fx=TRUE"):
        pyglm.glm_path("y ~ s(x)", D)
    assert_allclose(fit.confint().upper, fit.coef + 1.959964 * fit.se, rtol=1e-6)
    assert len(fit.update(". ~ g").add1(["w"])) == 2
    with pytest.raises(GLMError, match="penalties of the smooths"):
        fit.update(". ~ g").add1(["s(w)"])


@pytest.mark.parametrize("family", ["gaussian", "poisson", "negative_binomial"])
@pytest.mark.parametrize("dummies", [True, False])
def test_absorbed_factors_beside_a_smooth_are_as_if_added(family, dummies, tmp_path, monkeypatch):
    monkeypatch.setattr(pyglm.design.costs, "dummies_are_quicker", lambda *_: dummies)
    d = waves().assign(h=np.arange(400) % 11, k=np.arange(400) % 11 / 3)
    d["count"] *= 1 + d.index % 3
    added = glm("count ~ s(x) + w + g + factor(h)", d, family)
    absorbed = glm("count ~ s(x) + w + k | g + h", d, family)
    assert absorbed.aliased == ["k"]
    assert absorbed.aic == pytest.approx(added.aic, abs=1e-2)
    assert absorbed.df_residual == pytest.approx(added.df_residual, abs=1e-3)
    tables = [fit.smooth_table().to_numpy()[0] for fit in (absorbed, added)]
    assert_allclose(tables[0][:2], tables[1][:2], rtol=1e-4)
    # Wood's test truncates the covariance in a metric that has the factors projected out.
    assert_allclose(tables[0][2], tables[1][2], rtol=1e-2)
    assert_allclose(absorbed.predict(d, se_fit=True), added.predict(d, se_fit=True), atol=1e-3)
    absorbed.save(tmp_path / "fit.json")
    assert str(pyglm.load(tmp_path / "fit.json").summary()) == str(absorbed.summary())


def test_a_smooth_that_separates_every_row():
    with pytest.warns(pyglm.SeparationWarning, match="Merge or drop"):
        fit = glm("I(z > 3) ~ s(z)", D, "binomial")
    assert fit.converged and fit.deviance == 0


def test_a_regression_table_leaves_out_basis_coefficients():
    text = str(pyglm.regression_table(glm("y ~ s(x) + w", D)))
    assert "s(x)" not in text and "\nw " in text


def test_large_or_infinite_absorbed_effects_leave_the_smoothness_alone():
    d = D.assign(y=D.y + 1e5 * D.id, count=D["count"] * (D.id > 2))
    assert glm("y ~ s(x) | id", d).sp.iloc[0] == pytest.approx(
        glm("y ~ s(x) | id", D).sp.iloc[0], rel=1e-3
    )
    with pytest.warns(pyglm.SeparationWarning):
        added = glm("count ~ s(x) + factor(id)", d, poisson())
    absorbed = glm("count ~ s(x) | id", d, poisson())
    assert absorbed.df_residual == pytest.approx(added.df_residual, abs=1e-3)
    assert absorbed.deviance == pytest.approx(added.deviance, abs=1e-3)


def test_a_new_level_of_a_difference_smooth():
    fit, new = glm("y ~ g + s(x) + s(x, by = ordered(g))", D), D[:3]
    assert_allclose(fit.predict(new.assign(g="new"), unseen="base"), fit.predict(new.assign(g="a")))


def test_a_straighter_optimum_that_needs_another_theta():
    rng = np.random.default_rng(146)
    x, z = rng.random((2, 120))
    counts = rng.negative_binomial(3, 3 / (3 + np.exp(1 + x + 0.4 * np.sin(20 * z))))
    fit = glm("y ~ s(x) + s(z)", {"y": counts, "x": x, "z": z}, pyglm.negative_binomial())
    assert_allclose(fit.edf.sum(), 3.528851, rtol=1e-3)  # mgcv's; the other optimum has 9.32


def test_smooths_that_vanish_at_different_rates():
    rng = np.random.default_rng(92)
    x, z, _ = rng.random(200), rng.random(200), rng.integers(0, 10, 200)
    rows = {"x": x, "z": z, "y": rng.poisson(np.exp(np.sin(6 * x) + rng.choice([-3, -2, 1])))}
    fit = glm("y ~ s(x) + s(z)", rows, poisson())
    assert fit.iterations < 30
    assert_allclose(fit.fitted, glm("y ~ x + z", rows, poisson()).fitted, 1e-4)


@pytest.mark.parametrize(("seed", "terms"), [(11, "+ (1 | g)"), (112, "+ (1 | g)"), (33, "")])
def test_excess_zeros_that_the_smooth_explains(seed, terms):
    rng = np.random.default_rng(seed)
    (x, z), g = rng.random((2, n := rng.choice([80, 300]))), rng.integers(0, 12, n)
    eta = np.sin(5 * x) + rng.normal(size=12)[g] * 0.7 + rng.choice([-0.5, 1])
    rows, formula = {"x": x, "z": z, "g": g, "y": rng.poisson(np.exp(eta))}, f"y ~ s(x) + z {terms}"
    with pytest.warns(pyglm.SeparationWarning, match="no excess zeros"):
        fit = glm(f"{formula} | 1", rows, pyglm.zero_inflated(poisson()))
    assert_allclose(fit.fitted, glm(formula, rows, poisson()).fitted, 1e-3)


@pytest.mark.filterwarnings("ignore:Theta tends to 0")
@pytest.mark.parametrize("seed", range(8))
def test_a_hurdle_whose_theta_is_near_zero(seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=600)
    rows = {"x": x, "y": rng.negative_binomial(0.1, 0.1 / (0.1 + np.exp(0.4 * x)))}
    family = pyglm.hurdle(pyglm.negative_binomial())
    fits = [glm(f"y ~ {term} | 1", rows, family) for term in ("s(x)", "x")]
    smooth, line = (fit.predict({"x": [0]}, se_fit=True).iloc[0] for fit in fits)
    assert fits[0].converged
    assert abs(smooth.fit - line.fit) < line.se
    assert 0.8 < smooth.se / line.se < 2


@pytest.mark.parametrize("seed", range(20))
def test_a_smooth_dispersion_beside_a_random_intercept(seed):
    rng = np.random.default_rng(seed)
    (x, z, noise), g = rng.normal(size=(3, 100)), np.arange(100) % 10
    rows = {"x": x, "z": z, "g": g, "y": 0.4 * x + rng.normal(0, 0.5, 10)[g] + noise}
    fit = glm("y ~ x + (1 | g)", rows, dispersion="~ s(z)")
    assert fit.converged
    assert abs(fit.coef["x"] - 0.4) < 4 * fit.se["x"]
