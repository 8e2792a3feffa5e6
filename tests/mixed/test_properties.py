"""What must hold of any fit with random effects."""

import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import expit, logsumexp

import pyglm
from pyglm import Control, GLMError, SeparationWarning, binomial, gamma, glm, poisson
from pyglm.design import costs
from pyglm.model_frame.specification import optimum_of
from tests.mixed.designs import design


def panel(n=600, groups=30, seed=0):
    rng = np.random.default_rng(seed)
    d = pd.DataFrame({"x": rng.normal(size=n), "f": rng.choice(list("abc"), n)})
    d["g"], d["h"], d["w"] = (
        rng.integers(0, groups, n),
        rng.integers(0, 7, n),
        rng.integers(1, 4, n),
    )
    d["school"], d["area"] = d.g // 3, d.g // 12
    own = rng.normal(0, [0.6, 0.3], (groups, 2))[d.g]
    eta = 0.3 + 0.4 * d.x + own[:, 0] + own[:, 1] * d.x + rng.normal(0, 0.4, 7)[d.h]
    eta += rng.normal(0, 0.5, groups)[d.school]
    mu = np.exp(eta)
    return d.assign(
        y=rng.normal(eta),
        event=1 * (rng.random(n) < expit(eta)),
        count=rng.poisson(mu),
        spread=rng.negative_binomial(2, 2 / (2 + mu)),
        zeros=rng.poisson(2 * mu) * (rng.random(n) < 0.7),
        amount=rng.gamma(4, mu / 4),
        rating=np.digitize(eta + rng.logistic(size=n), [-0.5, 0.5, 1.5]),
    )


D = panel()


def same(first, second, tolerance=1e-5):
    assert first.loglik == pytest.approx(second.loglik, abs=1e-7)
    assert_allclose(first.coef, second.coef, atol=tolerance)
    assert_allclose(first.se, second.se, rtol=100 * tolerance)
    assert_allclose(first.var_corr().variance, second.var_corr().variance, atol=10 * tolerance)


def marginal_covariance(fit, d):
    """Of a linear model's responses, by dense algebra."""
    total = fit.dispersion * np.diag(1 / d.w)
    for grouping, own in zip(fit.model.groups, fit.solution.marginal.components, strict=True):
        z = np.column_stack(
            [np.ones(len(d)) if n == "(Intercept)" else d[n] for n in grouping.names]
        )
        level = d.groupby(grouping.name.split(":")).ngroup().to_numpy()
        total = total + z @ own.covariance @ z.T * (level == level[:, None])
    return total


@pytest.mark.parametrize("dense", [True, False])
@pytest.mark.parametrize(
    "terms",
    [
        "(x | g) + (x | h)",
        "(1 | g) + (1 | school) + (1 | area)",
        "(x || g:h) + (x | school) + (1 | h)",
    ],
)
def test_a_linear_model_is_generalised_least_squares(terms, dense, monkeypatch):
    monkeypatch.setattr(costs, "dense_complement_is_quicker", lambda *_: dense)
    fit = glm(f"y ~ x + f + {terms}", D, weights="w")
    V, X = marginal_covariance(fit, D), fit.model_matrix().to_numpy()
    information = X.T @ np.linalg.solve(V, X)
    coef = np.linalg.solve(information, X.T @ np.linalg.solve(V, D.y))
    assert_allclose(fit.coef, coef, atol=1e-9)
    assert_allclose(fit.vcov(), np.linalg.inv(information), atol=1e-9)
    restricted = stats.multivariate_normal(X @ coef, V).logpdf(D.y)
    restricted -= np.linalg.slogdet(information / (2 * np.pi))[1] / 2
    assert fit.loglik == pytest.approx(restricted, abs=1e-7)
    assert_allclose(
        fit.residuals("response") * D.w / fit.dispersion,
        np.linalg.solve(V, D.y - X @ coef),
        atol=1e-7,
    )


@pytest.mark.parametrize(
    ("formula", "family", "options"),
    [
        ("y ~ x + (x | g) + (1 | h)", "gaussian", {}),
        ("event ~ x + (x | g) + (1 | h)", binomial("probit"), {"reml": True}),
        ("event ~ x + f + (x | g)", binomial("cloglog"), {"quadrature": 3}),
        ("amount ~ x + (1 | g)", gamma("log"), {"quadrature": 2, "weights": "w"}),
        ("amount ~ x + (x || g)", pyglm.inverse_gaussian("log"), {}),
        ("I(amount * event) ~ x + (1 | g)", pyglm.tweedie(1.4), {"weights": "w"}),
        ("spread ~ x + (x | g)", pyglm.negative_binomial(), {}),
        ("zeros ~ x + (1 | g) | x", pyglm.zero_inflated(), {}),
        ("zeros ~ x + (1 | g) + (1 | h)", pyglm.hurdle(), {"reml": True}),
        ("rating ~ x + (1 | g)", pyglm.ordinal(), {"quadrature": 3}),
        ("count ~ s(x, k = 5) + (1 | g)", poisson(), {}),
        ("pmin(rating, 2) ~ x + (1 | g) + (1 | h)", "multinomial", {"weights": "w"}),
        ("pmin(rating, 2) ~ x + (1 | g)", "multinomial", {"reml": True}),
        ("pmin(rating, 2) ~ x + (1 | g)", "multinomial", {"quadrature": 3}),
    ],
)
def test_the_gradient_and_the_hessian_are_the_criterions(formula, family, options):
    fit = glm(formula, D, family, **options)
    with np.errstate(all="ignore"):
        optimum = optimum_of(fit.call, fit.layout, fit.solution, fit.training)
        ways = optimum.spread @ np.random.default_rng(1).normal(size=(optimum.spread.shape[1], 2))
        ways /= np.maximum(10 * abs(ways).max(0), 1)

        def at(x):
            return optimum.criterion.at(x, optimum.at, 1e-9)

        x, way = optimum.at.x + ways[:, 0], 1e-3 * ways[:, 1]
        change = (at(x + way).value - at(x - way).value) / 2
        assert at(x).gradient @ way == pytest.approx(change, rel=1e-4)
        rise = at(optimum.at.x + 10 * way).value + at(optimum.at.x - 10 * way).value
    length = np.square(np.linalg.lstsq(optimum.spread, 10 * way)[0]).sum()
    assert rise / 2 - optimum.at.value == pytest.approx(length, rel=5e-3)


def test_quadrature_approaches_the_integral():
    fit = glm("event ~ x + (1 | g)", D[:150], binomial(), quadrature=25)
    u, sd = np.linspace(-8, 8, 2001), fit.var_corr().sd_cor[0]
    eta = fit.predict(type="link", random=False).to_numpy()[:, None] + sd * u
    rows = pd.DataFrame(stats.bernoulli.logpmf(D.event[:150].to_numpy()[:, None], expit(eta)))
    by_level = rows.groupby(D.g[:150]).sum() + stats.norm.logpdf(u) + np.log(u[1] - u[0])
    assert fit.loglik == pytest.approx(logsumexp(by_level, 1).sum(), abs=1e-8)


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_units_and_origins_do_not_matter(family):
    plain = glm("count ~ x + (x | g)", D, family, reml=False)
    other = glm("count ~ x + (x | g)", D.assign(x=1e4 * D.x + 2e6), family, reml=False)
    assert other.loglik == pytest.approx(plain.loglik, abs=1e-6)
    assert_allclose(other.fitted, plain.fitted, atol=1e-3)
    assert other.se["x"] * 1e4 == pytest.approx(plain.se["x"], rel=1e-3)


@pytest.mark.parametrize(
    ("response", "family"), [("y", "gaussian"), ("amount", gamma("log")), ("count", "poisson")]
)
def test_frequency_weights_repeat_rows(response, family):
    formula, d = f"{response} ~ x + (1 | g) + (1 | h)", D.assign(w=D.w - 1)
    same(
        glm(formula, d, family, freq_weights="w"), glm(formula, d.loc[d.index.repeat(d.w)], family)
    )


def test_prior_weights_are_precisions():
    fits = [glm("amount ~ x + (1 | g)", D, gamma("log"), weights=w) for w in ("w", "100 * w")]
    assert_allclose(fits[0].fitted, fits[1].fitted, rtol=1e-5)
    assert fits[1].dispersion == pytest.approx(100 * fits[0].dispersion, rel=1e-4)


@pytest.mark.parametrize(
    ("formula", "family"), [("y ~ x + (x | g:h)", "gaussian"), ("event ~ f + (x | g)", "binomial")]
)
def test_chunks_and_files_give_the_same_fit(formula, family, tmp_path):
    whole, small = glm(formula, D, family), Control(memory=0)
    same(
        glm(formula, lambda: (D[i : i + 170] for i in range(0, 600, 170)), family, control=small),
        whole,
    )
    D.to_csv(tmp_path / "d.csv", index=False)
    assert_allclose(
        glm(formula, tmp_path / "d.csv", family, control=small).fitted, whole.fitted, atol=1e-4
    )


def test_several_factors_beyond_memory_are_refused():
    with pytest.raises(GLMError, match="only one grouping factor"):
        glm("y ~ (1 | g) + (1 | h)", lambda: iter([D[:300], D[300:]]), control=Control(memory=0))


def test_threads_change_no_digit():
    d = panel(90_000, 500)
    fits = [
        glm("count ~ x + (1 | g) + (1 | h)", d, poisson(), control=Control(threads=k))
        for k in (1, 3)
    ]
    assert fits[0].coef.equals(fits[1].coef) and fits[0].se.equals(fits[1].se)


@pytest.mark.parametrize("seed", range(36))
def test_no_other_start_is_better(seed):
    family, formula, data = design(seed)
    fit = glm(formula, data, family)
    with np.errstate(all="ignore"):
        optimum = optimum_of(fit.call, fit.layout, fit.solution, fit.training)
        x, count = optimum.at.x.copy(), optimum.criterion.parameters.sp.start
        x[:count] += np.random.default_rng(seed).normal(0, 0.7, count)
        other = optimum.problem.optimum(optimum.criterion, optimum.criterion.at(x, optimum.at, 1))
    assert fit.converged and other.at.value > optimum.at.value - 1e-6


def test_a_variance_of_zero_is_exact():
    d = D.assign(y=D.y - D.y.groupby(D.g).transform("mean"))
    fit, plain = glm("y ~ 1 + (1 | g)", d, reml=False), glm("y ~ 1", d)
    assert fit.singular and fit.var_corr().variance[0] == 0 and not fit.ranef()["g"].any(axis=None)
    assert fit.loglik == pytest.approx(plain.loglik, abs=1e-8)
    assert "variance of (Intercept) by g is 0" in str(fit.summary()).replace("\n", " ")
    assert fit.confint("sd_(Intercept)|g").lower.iloc[0] == 0


def test_a_correlation_of_one_is_exact():
    x = np.tile([-1.0, 0, 1, 2], 10)
    noise = np.tile([1, -1, -1, 1], 10)  # which no line can fit
    d = pd.DataFrame({"x": x, "g": np.arange(40) // 4})
    fit = glm("y ~ x + (x | g)", d.assign(y=d.g * (1 + x) + noise))
    assert fit.singular and fit.var_corr().sd_cor[2] == 1
    assert "perfectly correlated" in str(fit).replace("\n", " ")


def test_without_overdispersion_theta_is_infinite():
    d = D.assign(count=np.round(np.exp(1 + D.g % 3 / 2 + 0.2 * D.x)))
    fit, plain = (glm("count ~ x + (1 | g)", d, f) for f in (pyglm.negative_binomial(), poisson()))
    assert fit.theta == np.inf
    same(fit, plain)


def test_aliased_and_separated_columns():
    d = D.assign(copy=2 * D.x, count=D["count"] * (D.f != "c"))
    with pytest.warns(SeparationWarning):
        fit = glm("count ~ x + copy + f + (1 | g)", d, poisson())
    rest = glm("count ~ x + f + (1 | g)", d, poisson(), subset="f != 'c'")
    assert fit.aliased == ["copy"] and fit.coef["fc"] == -np.inf
    assert fit.loglik == pytest.approx(rest.loglik, abs=1e-7)
    assert_allclose(fit.se[rest.se.index], rest.se, rtol=1e-3)


def test_prediction_for_old_and_new_levels(tmp_path):
    fit = glm("count ~ x + (x | g) + (1 | h)", D, poisson())
    new = pd.DataFrame({"x": 2.0, "g": [3, 99, np.nan], "h": 99})
    fixed = fit.coef @ [1, 2]
    expected = [fixed + fit.ranef()["g"].loc[3] @ [1, 2], fixed, np.nan]
    fit.save(tmp_path / "fit.json")
    for model in (fit, loaded := pyglm.load(tmp_path / "fit.json")):
        assert_allclose(model.predict(new, "link"), expected)
        assert_allclose(model.predict(new[["x"]], "link", random=False), fixed)
    assert str(loaded.summary()) == str(fit.summary()) and loaded.icc().equals(fit.icc())
    assert loaded.ranef(sd=True)["g"].equals(fit.ranef(sd=True)["g"])


def test_a_saved_linear_model_keeps_its_degrees_of_freedom(tmp_path):
    fit = glm("y ~ x + f + (f | h)", D)
    fit.save(tmp_path / "fit.json")
    assert pyglm.load(tmp_path / "fit.json").tidy().equals(fit.tidy())


def test_margins_follow_each_rows_own_effects():
    fit = glm("event ~ x + f + (x | g)", D, binomial())
    slope = (fit.predict(D.assign(x=D.x + 1e-5)) - fit.predict(D.assign(x=D.x - 1e-5))) / 2e-5
    assert fit.margins("x").estimate.iloc[0] == pytest.approx(slope.mean(), rel=1e-6)
    with pytest.raises(GLMError, match="only a grouping factor"):
        fit.margins("g")
    typical = fit.predict({"x": [D.x.mean()] * 3, "f": list("abc")}, random=False)
    assert_allclose(fit.emmeans("f").estimate, typical)


def test_simulation_draws_new_effects():
    fit = glm("y ~ x + (1 | g)", D)
    new, kept = (fit.simulate(300, 1, conditional=c) for c in (False, True))
    assert new.var(axis=1).mean() == pytest.approx(fit.var_corr().variance.sum(), rel=0.03)
    assert kept.var(axis=1).mean() == pytest.approx(fit.dispersion, rel=0.03)
    assert_allclose(fit.icc().sum(), fit.var_corr().variance[0] / fit.var_corr().variance.sum())


def test_the_parametric_bootstrap_agrees_with_the_standard_errors():
    fit = glm("count ~ x + (1 | g)", D, poisson())
    table = fit.bootstrap(80, seed=1).table
    assert list(table.index) == ["(Intercept)", "x", "sd_(Intercept)|g"]
    assert_allclose(table.se[:2], fit.se, rtol=0.25)
    assert fit.bootstrap(40, lambda own: own.ranef()["g"].iloc[0, 0], seed=1).table.se.iloc[0] > 0.3


def test_the_caterpillar_plot_is_in_order():
    pytest.importorskip("matplotlib")
    fit = glm("y ~ x + (x | g) + (1 | h)", D)
    assert len(fit.plot_ranef().axes) == 3
    drawn = fit.plot_ranef("h").axes[0].lines[1].get_xdata()
    assert_allclose(drawn, np.sort(fit.ranef()["h"].iloc[:, 0]))


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ (1 | id)", {}, "a level for each row"),
        ("y ~ (1 | one)", {}, "one level"),
        ("y ~ (one | g)", {}, "slopes of a grouped term are constant"),
        ("y ~ (1 | g) + (x | g)", {}, "twice"),
        ("y ~ (0 | g)", {}, "Write this as"),
        ("y ~ (1 | g) | h", {}, "do not combine"),
        ("x ~ I(2 * x) + (1 | g)", {}, "fit every row exactly"),
        ("count ~ (1 | g)", {"family": "quasipoisson"}, "need a likelihood"),
        (
            "count ~ (1 | g) + (1 | h)",
            {"family": "poisson", "quadrature": 5},
            "one grouping factor",
        ),
        ("count ~ (x | g)", {"family": "poisson", "quadrature": 60}, "too many nodes"),
        ("I(g / 10) ~ x + (1 | g)", {}, "constant within groups"),
        ("y ~ (1 | g)", {"cluster": "g"}, "take no vcov"),
        ("zeros ~ x", {"family": "zero_inflated", "zero": "~ (1 | g)"}, "only the main formula"),
    ],
)
def test_refusals(formula, options, message):
    with pytest.raises(GLMError, match=message):
        glm(formula, D.assign(id=D.index, one=1), **options)


def test_too_many_crossed_levels_are_refused():
    g = np.arange(90_000)
    d = pd.DataFrame({"y": np.sin(g), "a": g // 3, "b": (g + 1) // 3})
    with pytest.raises(GLMError, match="effects are crossed"):
        glm("y ~ (1 | a) + (1 | b)", d)


def test_restricted_likelihoods_of_other_fixed_effects_are_not_compared():
    with pytest.raises(GLMError, match="reml=False"):
        pyglm.compare([glm("y ~ x + (1 | g)", D), glm("y ~ (1 | g)", D)])


def test_excess_zeros_that_only_the_groups_reveal():
    rng = np.random.default_rng(4)
    g = np.arange(900) // 30
    y = rng.poisson(np.exp(rng.normal(1, 1.5, 30))[g]) * (rng.random(900) < 0.95)
    family = pyglm.zero_inflated(pyglm.negative_binomial())
    with pytest.warns(SeparationWarning, match="no excess zeros"):
        glm("y ~ 1", {"y": y}, family)
    fit = glm("y ~ (1 | g)", {"y": y, "g": g}, family, zero="~ 1")
    assert expit(fit.coef["zero_(Intercept)"]) == pytest.approx(0.05, abs=0.025)
    assert fit.loglik > glm("y ~ (1 | g)", {"y": y, "g": g}, "negative_binomial").loglik + 20


@pytest.mark.parametrize("zero", ["~ 1", "~ x"])
def test_zeros_that_the_groups_explain(zero):
    d = D.assign(count=np.round(np.exp(D.g % 5 - 2.0 + 0.2 * D.x)))
    with pytest.warns(SeparationWarning, match="no excess zeros"):
        fit = glm("count ~ x + (1 | g)", d, pyglm.zero_inflated(), zero=zero)
    plain = glm("count ~ x + (1 | g)", d, poisson())
    assert fit.coef["zero_(Intercept)"] == -np.inf
    assert fit.loglik == pytest.approx(plain.loglik, abs=1e-7)
    assert_allclose(fit.se[:2], plain.se, rtol=1e-3)
    assert_allclose(fit.predict(d), plain.fitted, rtol=1e-4)


def test_a_prediction_interval_allows_for_the_group():
    fit, new = glm("y ~ x + (x | g)", D), {"x": [2.0, 2.0], "g": [3, 99]}
    table, z = fit.predict(new, interval="prediction"), np.array([1, 2])
    (own,) = fit.solution.marginal.components
    variances = table.se**2 + fit.dispersion + [z @ own.conditional[3] @ z, z @ own.covariance @ z]
    assert_allclose(table.upper - table.fit, stats.norm.ppf(0.975) * np.sqrt(variances))
    counts = glm("I(50 * count) ~ x + (1 | g)", D, poisson())
    ends = counts.predict(new, interval="prediction").iloc[1]
    spread = np.hypot(counts.var_corr().sd_cor[0], ends.se / ends.fit)
    assert np.log(ends.upper / ends.fit) == pytest.approx(1.96 * spread, rel=0.02)


def test_dropping_the_last_random_term():
    fit = glm("count ~ x + (1 | g)", D, poisson(), quadrature=5)
    assert fit.update(". ~ . - (1 | g)").coef.equals(glm("count ~ x", D, poisson()).coef)
    with pytest.raises(GLMError, match="only fixed terms"):
        fit.add1("~ . + (1 | h)")


def test_confounded_variances_leave_the_tests_alone():
    one, two = (glm(f"y ~ x + (1 | {terms})", D.assign(b=D.g)).tidy() for terms in ("g", "g/b"))
    assert_allclose(two, one, rtol=2e-3)


def test_a_new_level_of_a_random_slope_is_averaged():
    fit, new = glm("y ~ x + f + (f | g)", D), D[:4]
    average = sum(
        share * fit.predict(new.assign(f=f)) for f, share in D.f.value_counts(True).items()
    )
    assert_allclose(fit.predict(new.assign(f="new"), unseen="average"), average)
    with pytest.raises(GLMError, match="only as a grouped term's slope"):
        glm("y ~ (0 + f | g)", D).predict(new.assign(f="new"), unseen="average")


def test_every_t_and_f_test_of_a_balanced_design_has_the_groups_degrees_of_freedom():
    d = panel(240).assign(g=np.arange(240) % 8, arm=np.arange(240) % 2)
    d["y"] += np.random.default_rng(1).normal(0, 2, 8)[d.g]
    fit, means = glm("y ~ arm + (1 | g)", d), glm("y ~ arm", d.groupby("g")[["y", "arm"]].mean())
    expected = means.tidy().p_value["arm"]
    test = fit.wald_test("arm = 0", test="F")
    assert_allclose([test.df_residual, test.p_value], [6, expected], 1e-4)
    assert_allclose([test.estimates.p_value, fit.delta("2 * arm").p_value], expected, 1e-4)
    assert_allclose(pyglm.pool([fit, fit]).df["arm"], pyglm.pool([means, means]).df["arm"], 1e-4)


def test_theta_is_tested_on_its_boundary():
    limit = glm("count ~ x + (1 | g)", panel(), poisson())
    row = pyglm.anova(limit, limit.update(family=pyglm.negative_binomial()))
    assert_allclose(row["p_value"][2], stats.chi2.sf(row["statistic"][2], 1) / 2)


def test_advice_after_the_fit():
    fit = glm("count ~ x + (1 | g)", panel(), poisson())
    with pytest.raises(GLMError, match=r"no column 'g'.*random=False"):
        fit.predict({"x": [0]})
    with pytest.raises(GLMError, match="only the parametric bootstrap"):
        fit.bootstrap(cluster="g")


def test_a_random_slope_on_a_separated_level_is_refused():
    d = panel().assign(count=lambda d: d["count"] * (d.f != "c"))
    with pytest.raises(GLMError, match="merge a level that has no events"):
        glm("count ~ f + (f | g)", d, poisson())


@pytest.mark.parametrize("seed", [2, 17, 65])
def test_variances_of_zero_leave_a_profile_as_it_is(seed):
    rng = np.random.default_rng(seed)
    g, h, x = rng.integers(0, 30, 250), rng.integers(0, 8, 250), rng.normal(size=250)
    y = rng.poisson(np.exp(1 + 0.4 * x + rng.normal(0, 2, 30)[g]))
    formulas = "y ~ x + (x || g) + (x | h)", "y ~ x + (1 | g)"
    fits = (glm(formula, {"y": y, "x": x, "g": g, "h": h}, poisson()) for formula in formulas)
    assert_allclose(*(fit.confint("(Intercept)") for fit in fits), atol=1e-4)


def test_the_icc_counts_repeated_rows():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"x": rng.normal(size=400), "g": rng.integers(20, size=400)})
    intercepts, slopes = rng.normal(size=(2, 20))[:, rows.g]
    rows["y"], rows["n"] = intercepts + slopes * rows.x + rng.normal(size=400), 1 + 5 * (rows.x > 1)
    repeated = glm("y ~ x + (x | g)", rows.loc[rows.index.repeat(rows.n)])
    assert_allclose(glm("y ~ x + (x | g)", rows, freq_weights="n").icc(), repeated.icc(), 1e-6)


@pytest.mark.parametrize(("seed", "name"), [(19, "sd_x|g"), (47, "sd_(Intercept)|g")])
def test_a_profile_reaches_zero_at_a_correlation_of_one(seed, name):
    rng = np.random.default_rng(seed)
    levels = rng.choice([5, 10, 25])
    n = levels * rng.choice([4, 6]) + 10
    g = rng.choice(levels, n, p=rng.dirichlet(np.full(levels, 3)))
    x = rng.normal(size=n) + rng.choice([0, 3])
    y = rng.normal(size=levels)[g] * rng.choice([0, 0.4, 1.2])
    y += (0.3 + rng.normal(size=levels)[g] * rng.choice([0, 0.4])) * (x - x.mean())
    rows = {"x": x, "g": g, "y": y + rng.normal(size=n) * rng.choice([1, 0.2])}
    fit = glm("y ~ x + (x | g)", rows, reml=False)
    without = glm(f"y ~ x + ({'1' if name == 'sd_x|g' else '0 + x'} | g)", rows, reml=False)
    assert 2 * (fit.loglik - without.loglik) < stats.chi2.ppf(0.95, 1)
    assert fit.confint(name).lower.item() == 0


@pytest.mark.parametrize("seed", range(6))
def test_a_huge_theta_of_huge_counts_is_not_infinite(seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=60)
    counts = rng.poisson(np.exp(12 + 0.4 * x) * rng.gamma(5e5, 1 / 5e5, 60))
    rows, family = {"x": x, "g": np.arange(60) % 3, "y": counts}, pyglm.negative_binomial()
    with warnings.catch_warnings(action="ignore", category=SeparationWarning):
        fits = [glm(f"y ~ x{re}", rows, pyglm.truncated(family)) for re in ("", " + (1 | g)")]
    assert fits[1].loglik > fits[0].loglik - 1e-3
