"""Hurdle and truncated families, and what they share with the zero-inflated ones."""

import warnings
from functools import cache

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats
from scipy.special import expit

import pyglm
from pyglm import (
    GLMError,
    SeparationWarning,
    anova,
    binomial,
    gamma,
    glm,
    hurdle,
    negative_binomial,
    poisson,
    step,
    truncated,
    zero_inflated,
)
from tests.families.zeros_problems import (
    MODELS,
    family_of,
    generated,
    independent_maximum,
    log_likelihood,
)

every_model = pytest.mark.parametrize(("kind", "inner"), MODELS)


@cache
def fitted(kind, inner):
    rows, formula, options = generated(kind, inner, 1, 500, easy=True)
    return glm(formula, rows, family_of(kind, inner), **options), rows, options


def counts(n=300, seed=0):
    r = np.random.default_rng(seed)
    rows = pd.DataFrame(
        {"x": r.normal(size=n), "z": r.normal(size=n), "g": r.choice(list("abc"), n)}
    )
    return rows.assign(y=r.poisson(np.exp(1 + 0.4 * rows["x"])) * (r.random(n) > expit(rows["z"])))


def check_maximum(kind, inner, seed):
    rows, formula, options = generated(kind, inner, seed)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", SeparationWarning)
        fit = glm(formula, rows, family_of(kind, inner), **options)
    assert fit.converged and np.isfinite(fit.fitted).all()
    assert fit.loglik > independent_maximum(kind, inner, rows, **options) - 1e-5


@every_model
@pytest.mark.parametrize("seed", [0, 21, 48, 52])
def test_generated_problems_against_an_independent_optimiser(kind, inner, seed):
    check_maximum(kind, inner, seed)


@every_model
def test_likelihood_and_information_are_those_written_plainly(kind, inner):
    fit, rows, options = fitted(kind, inner)
    total, size = log_likelihood(kind, inner, rows, **options)
    b, steps = fit.estimates, 1e-3 * np.eye(size)
    assert fit.loglik == pytest.approx(total(b), rel=1e-11)
    assert fit.aic == pytest.approx(2 * size - 2 * total(b))
    hessian = [
        [total(b + u + v) - total(b + u - v) - total(b - u + v) + total(b - u - v) for u in steps]
        for v in steps
    ]
    assert_allclose(fit.standard_errors, np.diag(np.linalg.inv(hessian) * -4e-6) ** 0.5, rtol=1e-4)


@every_model
def test_draws_have_the_mean_variance_and_distribution_of_the_fit(kind, inner):
    fit, rows, _ = fitted(kind, inner)
    draws, y = fit.simulate(400, seed=1).to_numpy(), fit.residuals("response") + fit.fitted
    spread = (fit.residuals("response") / fit.residuals("pearson")).to_numpy()
    varies = spread > 1e-6
    z = (draws - fit.fitted.to_numpy()[:, None])[varies] / spread[varies, None]
    assert abs(z.mean()) < 4 / z.size**0.5 and z.var() == pytest.approx(1, abs=0.04)
    assert_allclose(y * (rows["n"] if inner == "binomial" else 1), rows["y"], atol=1e-9)
    assert stats.kstest(fit.residuals("quantile", seed=2), "norm").pvalue > 1e-3
    ends = fit.predict(interval="prediction", level=0.8).to_numpy()
    assert (draws < ends[:, [2]] - 1e-9).mean() < 0.105 > (draws > ends[:, [3]] + 1e-9).mean()
    if inner not in ("gamma", "binomial"):
        table = fit.predict(type="distribution", at=range(150))
        assert_allclose(table.sum(axis=1), 1)
        assert_allclose(table @ np.arange(150), fit.fitted)


@every_model
def test_the_methods_of_a_fit(kind, inner, tmp_path):
    fit, rows, _ = fitted(kind, inner)
    fit.save(tmp_path / "model.json")
    loaded = pyglm.load(tmp_path / "model.json")
    assert loaded.family == fit.family and str(loaded.summary()) == str(fit.summary())
    assert_allclose(
        loaded.predict(rows, "count", se_fit=True), fit.predict(None, "count", se_fit=True)
    )
    assert fit.influence()["hat"].sum() == pytest.approx(fit.rank)
    assert_allclose(np.diag(fit.vcov("HC0")) ** 0.5, fit.se, rtol=0.35)
    assert_allclose(fit.confint("x", "profile"), fit.confint("x"), atol=0.01)
    gain = 2 * (fit.loglik - fit.update(". ~ . - g").loglik)
    assert fit.drop1().loc["g", "statistic"] == pytest.approx(gain)
    table, weights = fit.lift(bins=4), rows["n"] if inner == "binomial" else 1
    assert table["expected"].sum() == pytest.approx((fit.fitted * weights).sum())
    assert fit.actual_expected("g")["actual"].sum() == pytest.approx(rows["y"].sum())
    rows.to_parquet(tmp_path / "rows.parquet")
    assert_allclose(fit.update(data=tmp_path / "rows.parquet").tidy(), fit.tidy(), rtol=1e-6)


@every_model
def test_weights_are_repeated_rows(kind, inner):
    fit, rows, _ = fitted(kind, inner)
    rows = rows.assign(w=np.arange(len(rows)) % 3)
    weighted, repeated = fit.update(data=rows, weights="w"), rows.loc[rows.index.repeat(rows["w"])]
    repeated = fit.update(data=repeated.reset_index(drop=True))
    assert_allclose(weighted.tidy(), repeated.tidy(), rtol=1e-6, atol=1e-9)
    assert weighted.loglik == pytest.approx(repeated.loglik)


@pytest.mark.parametrize("kind", ["response", "zero"])
def test_standard_errors_of_predictions(kind):
    fit, rows, _ = fitted("hurdle", "negative_binomial")
    X, Z = (pyglm.model_matrix(f, rows).to_numpy() for f in ("~ x + g", "~ z"))

    def predicted(b):
        mu, theta = np.exp(X @ b[:4]), np.exp(b[6])
        ratio = expit(Z @ b[4:6]) / stats.nbinom.sf(0, theta, theta / (theta + mu))
        return ratio if kind == "zero" else ratio * mu

    b = fit.estimates
    slopes = np.array([predicted(b + h) - predicted(b - h) for h in 1e-5 * np.eye(7)]) / 2e-5
    se = np.sqrt(((fit.reported_covariance.matrix() @ slopes) * slopes).sum(0))
    assert_allclose(
        fit.predict(type=kind, se_fit=True).iloc[:, :2].T, [predicted(b), se], rtol=1e-6
    )


def test_a_hurdle_is_a_binary_and_a_truncated_regression():
    rows = counts()
    both = glm("y ~ x | z", rows, hurdle(zero_link="probit"))
    binary = glm("I(y > 0) ~ z", rows, binomial("probit"))
    positive = glm("y ~ x", rows, truncated(), subset="y > 0")
    assert_allclose(both.coef, [*positive.coef, *binary.coef], rtol=1e-7)
    assert both.loglik == pytest.approx(positive.loglik + binary.loglik)
    assert positive.margins().loc["x", "estimate"] > 0


@pytest.mark.parametrize("unit", [1e-12, 1.0, 1e12])
def test_a_gamma_hurdle_in_any_units(unit):
    r, rows = np.random.default_rng(0), counts()
    rows["y"] = np.sign(rows["y"]) * r.gamma(500, np.exp(rows["x"])) * unit
    fit, used = glm("y ~ x | z", rows, hurdle(gamma("log"))), rows[rows["y"] > 0]
    plain = glm("y ~ x", used, gamma("log"))
    shape = stats.gamma.fit(used["y"] / plain.fitted, floc=0)[0]
    assert_allclose([*fit.coef[:2], fit.gamma_shape], [*plain.coef, shape], rtol=1e-6)
    assert fit.theta is None and "Shape:" in str(fit.summary())
    assert_allclose(fit.predict(type="dispersion"), shape, rtol=1e-6)
    assert_allclose(fit.predict(type="count") * fit.predict(type="zero"), fit.fitted)


def test_no_zeros_at_all():
    rows = counts().query("y > 0")
    with pytest.warns(SeparationWarning, match="There are no zeros"):
        fit = glm("y ~ x", rows, hurdle())
    assert fit.loglik == pytest.approx(glm("y ~ x", rows, truncated()).loglik, rel=1e-12)
    with pytest.warns(SeparationWarning, match="no excess zeros"):
        fit = glm("y ~ x", rows, zero_inflated())
    plain, far = glm("y ~ x", rows, poisson()), {"x": [-50.0, 50.0]}
    assert fit.loglik == pytest.approx(plain.loglik, rel=1e-12)
    assert_allclose(fit.predict(far), plain.predict(far), rtol=1e-5)
    assert "no excess zeros" in str(fit.summary()) and "Separation" not in str(fit.summary())


@pytest.mark.parametrize("kind", [zero_inflated, hurdle, truncated])
def test_theta_at_infinity_is_the_poisson_fit(kind):
    rows = counts()
    rows["y"] = np.sign(rows["y"]) * np.random.default_rng(0).binomial(12, 0.5, len(rows))
    rows = rows.query("y > 0") if kind is truncated else rows
    fit, plain = (glm("y ~ x", rows, kind(inner)) for inner in (negative_binomial, poisson))
    assert fit.converged and fit.theta == np.inf and "Theta is infinite" in str(fit.summary())
    assert_allclose(fit.tidy(), plain.tidy(), rtol=1e-5)
    assert fit.loglik == pytest.approx(plain.loglik, rel=1e-12)


def test_a_large_finite_theta_is_not_taken_for_infinity():
    r = np.random.default_rng(0)
    rows = {"y": r.poisson(r.gamma(1e7, 10, 400)) * (r.random(400) > 0.3)}
    assert glm("y ~ 1", rows, zero_inflated(negative_binomial())).theta == pytest.approx(
        1e7, rel=0.3
    )


def test_theta_at_zero_is_the_logarithmic_series():
    y = np.repeat([1, 2, 3, 9, 40, 300], [70, 10, 5, 3, 2, 1])
    with pytest.warns(SeparationWarning, match="logarithmic series"):
        fit = glm("y ~ 1", {"y": y}, truncated(negative_binomial()))
    best = optimize.minimize_scalar(lambda t: -stats.logser.logpmf(y, expit(t)).sum(), (0, 3))
    assert fit.converged and fit.loglik == pytest.approx(-best.fun, rel=1e-7)
    assert fit.fitted[0] == pytest.approx(y.mean())


@pytest.mark.parametrize("inner", [poisson, negative_binomial])
def test_levels_of_zeros_alone_and_of_ones_alone(inner):
    rows = counts()
    rows["y"] = rows["y"].where(rows["g"] == "a", np.sign(rows["y"]) * (rows["g"] == "c"))
    with pytest.warns(SeparationWarning, match="'gc', 'zero_gb'"):
        fit = glm("y ~ g", rows, hurdle(inner))
    assert fit.converged and fit.aliased == ["gb"]
    assert_allclose(fit.fitted, rows.groupby("g")["y"].transform("mean"), atol=1e-7)


@pytest.mark.parametrize("inner", [poisson, negative_binomial])
def test_only_zeros_and_ones_are_a_logistic_regression(inner):
    rows = counts().assign(y=lambda d: np.sign(d["y"]))
    with pytest.warns(SeparationWarning):
        fit = glm("y ~ z", rows, hurdle(inner))
    assert fit.converged and fit.loglik == pytest.approx(glm("y ~ z", rows, binomial()).loglik)


def test_add1_and_step_change_the_main_formula_alone():
    rows = counts()
    fit = glm("y ~ g", rows, hurdle(), zero="~ z + g")
    table = fit.add1("~ . + x + z")
    for term in ("x", "z"):
        larger = fit.update(f". ~ . + {term}")
        assert table.loc[term, ["df", "aic"]].tolist() == pytest.approx([1, larger.aic])
        wald = (larger.coef[term] / larger.se[term]) ** 2
        assert fit.add1([term], test="Wald").loc[term, "statistic"] == pytest.approx(wald)
    chosen = step(fit, "~ . + x", k=6)
    assert chosen.formula == "y ~ x" and chosen.call.formulas == {"zero": "~ z + g"}
    assert chosen.steps["aic"].is_monotonic_decreasing
    assert anova(chosen, chosen.update(". ~ . + g"))["df"].iloc[1] == 2


def test_plots_of_actual_against_expected():
    pytest.importorskip("matplotlib")
    fit = fitted("hurdle", "negative_binomial")[0]
    drawn = fit.plot_lift(bins=4).axes[0].lines[0].get_ydata()
    assert_allclose(drawn, fit.lift(bins=4)["expected_rate"])
    assert fit.plot_actual_expected("g").axes[0].get_xlabel() == "g"
    assert fit.plot_calibration().axes[0].get_title() == "Calibration"


@pytest.mark.parametrize(
    ("formula", "family", "message"),
    [
        ("y ~ x", truncated, "'y' holds 0 .* use hurdle"),
        ("I(y / 2) ~ x", hurdle, "holds .*5 .* whole numbers"),
        ("I(0 * y) ~ x", hurdle, "0 in every row"),
        ("I(y > 0) ~ x", lambda: zero_inflated(binomial()), "cbind"),
        ("y ~ x", lambda: hurdle(gamma()), r"gamma\(link='log'\)"),
        ("y ~ x", lambda: zero_inflated(gamma("log")), "takes one of the families"),
        ("y ~ x", lambda: hurdle(zero_link="log"), "zero_link='log'"),
    ],
)
def test_refusals(formula, family, message):
    with pytest.raises(GLMError, match=message):
        glm(formula, counts(), family())


def test_the_mean_of_a_binomial_hurdle_needs_trials():
    fit, rows, _ = fitted("hurdle", "binomial")
    with pytest.raises(GLMError, match="depends on each row's trials"):
        fit.predict(rows)
