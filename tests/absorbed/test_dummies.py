"""A model with absorbed factors is the model with their dummies."""

import pickle
import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import pyglm
from pyglm import Control, GLMError, GLMWarning, SeparationWarning, glm
from pyglm.design import costs
from pyglm.estimation import iwls as iwls_module
from pyglm.estimation.finish import finished
from pyglm.optim.elimination import Elimination
from tests.absorbed.panels import both, panel

DATA = panel()
MODELS = {
    "one": ("y ~ x + a | f", pyglm.gaussian(), {}),
    "three": ("y ~ x * a + z | f + g + h", pyglm.gaussian(), {"weights": "w"}),
    "nothing else": ("y ~ 1 | f + g", pyglm.gaussian(), {}),
    "trends": ("y ~ x | f[t] + g[z]", pyglm.gaussian(), {}),
    "shared slope": ("y ~ x | f[t] + g[t]", pyglm.gaussian(), {}),
    "only slopes": ("y ~ x | f[[z]] + g[[t]]", pyglm.gaussian(), {}),
    "poisson": ("count ~ x + z | f + g", pyglm.poisson(), {"offset": "log(w)"}),
    "repeats": ("count ~ x | f + g", pyglm.quasipoisson(), {"freq_weights": "times"}),
    "theta": ("count ~ x + z | f + g", pyglm.negative_binomial(), {}),
    "logit": ("success ~ x + z | f + g", pyglm.binomial(), {}),
    "cloglog": ("success ~ x | f + g", pyglm.binomial("cloglog"), {}),
    "inverse": ("amount ~ x | f + g", pyglm.gamma(), {}),
    "not concave": ("amount ~ x | f + g", pyglm.gaussian("log"), {}),
    "identity": ("amount ~ x | f + g", pyglm.inverse_gaussian("identity"), {}),
    "tweedie": ("count ~ x | f + g[z]", pyglm.tweedie(1.4), {}),
}


def assert_same(fit, dummies, rtol=1e-7):
    names = fit.coef.index
    assert fit.converged
    assert (fit.rank, fit.df_residual) == (dummies.rank, dummies.df_residual)
    assert_allclose(fit.coef, dummies.coef[names], rtol)
    assert_allclose(fit.se, dummies.se[names], rtol)
    assert_allclose(fit.fitted, dummies.fitted, rtol, atol=1e-8)
    for name in ("deviance", "null_deviance", "aic", "dispersion"):
        assert_allclose(getattr(fit, name), getattr(dummies, name), rtol)


@pytest.mark.parametrize("name", MODELS)
def test_the_fit_is_the_same(name, solver):
    formula, family, options = MODELS[name]
    fit, dummies = both(formula, DATA, family, **options)
    names = fit.coef.index
    assert_same(fit, dummies)
    assert fit.theta == pytest.approx(dummies.theta)
    assert_allclose(fit.influence(), dummies.influence(), 1e-6, 1e-7)
    assert_allclose(fit.dfbetas(), dummies.dfbetas()[names], 1e-6, 1e-8)
    for kind in ("HC0", "HC3"):
        assert_allclose(fit.vcov(kind), dummies.vcov(kind).loc[names, names], 1e-6)
    new = DATA.assign(g=DATA["g"].to_numpy()[::-1], x=DATA["x"] / 2)[:50]
    assert_allclose(*(f.predict(new, "link", se_fit=True) for f in (fit, dummies)), 1e-6, 1e-8)


@pytest.mark.parametrize("seed", range(12))
def test_the_rank_of_sparse_designs_is_exact(seed, solver):
    levels = [(40, 30), (25, 20, 15), (15, 15, 12, 10)][seed % 3]
    data = panel(seed, 75, levels)
    terms = " + ".join("fghk"[: len(levels)]).replace("g", "g[t]" if seed >= 9 else "g")
    fit, dummies = both(f"y ~ x | {terms}", data)
    assert fit.rank == dummies.rank
    assert_allclose(fit.fitted, dummies.fitted, atol=1e-7)


def test_the_rank_of_a_trade_panel_and_of_trends_beside_years(solver):
    i, j, t = np.indices((7, 7, 5)).reshape(3, -1)
    data = panel(n=len(i)).assign(i=i, j=j, t=t)
    assert glm("y ~ 1 | i:j + i:t + j:t", data).rank == 49 + 2 * 35 - (2 * 7 + 5 - 1)
    assert glm("y ~ 1 | i[t] + t", data).rank == 2 * 7 + 5 - 2


def test_covariates_that_the_factors_span_are_aliased(solver):
    by_f, by_g = (DATA.groupby(name)["z"].transform("mean") for name in "fg")
    data = DATA.assign(u=1e6 + by_f + by_g, v=DATA["x"] - by_g, nearly=by_f + 1e-6 * DATA["w"])
    fit = glm("count ~ u + x + v + nearly | f + g", data, "poisson")
    plain = glm("count ~ x + w | f + g", data, "poisson")
    assert fit.aliased == ["u", "v"]
    assert fit.rank == plain.rank
    assert_allclose(fit.se[["x", "nearly"]] * [1, 1e-6], plain.se, 1e-6)
    assert_allclose(fit.predict(data), plain.fitted, 1e-6)
    with pytest.warns(GLMWarning, match="400 of the new rows are not estimable"):
        fit.predict(data.assign(v=data["v"] + 1))


def test_levels_from_different_components_are_not_estimable(solver):
    other = DATA.assign(f=DATA["f"] + "'", g=DATA["g"] + "'")
    fit = glm("y ~ x | f + g", data := pd.concat([DATA, other], ignore_index=True))
    assert fit.rank == 1 + 2 * (30 + 8 - 1)
    assert_allclose(fit.predict(data), fit.fitted)
    with pytest.warns(GLMWarning, match="400 of the new rows are not estimable"):
        fit.predict(DATA.assign(g=other["g"]))


def test_levels_with_only_zeros_have_infinite_effects(solver):
    zero = DATA["f"].isin(["f000", "f007"]) | (DATA["g"] == "g003")
    data = DATA.assign(count=DATA["count"] * ~zero)
    fit, dummies = both("count ~ x + z | f + g", data, "poisson")
    assert_same(fit, dummies)
    assert (fit.fitted[zero] == 0).all()
    assert list(fit.absorbed()["f"].loc[lambda s: s == -np.inf].index) == ["f000", "f007"]
    assert f"{zero.sum()} observation(s) are predicted perfectly" in str(fit)
    rest = glm("count ~ x + z | f + g", data[~zero], "poisson")
    for options in ({"type": "HC1"}, {"cluster": "f"}, {"type": "HC3"}):
        assert_allclose(fit.vcov(**options), rest.vcov(**options), 1e-7)


def test_a_level_can_be_perfect_only_once_another_is_left_out(solver):
    success = np.where(DATA["f"] == "f001", 1, DATA["success"] * (DATA["g"] != "g002"))
    fit, dummies = both("success ~ x | f + g", data := DATA.assign(success=success), "binomial")
    assert_same(fit, dummies)
    assert_allclose(fit.predict(data), fit.fitted)


def test_zeros_that_two_factors_separate_together_are_found(solver):
    """Two panels that only zeros join, and those in one direction."""
    other = panel(1).assign(f=lambda d: d["f"] + "'", g=lambda d: d["g"] + "'")
    joining = DATA[:9].assign(g=other["g"], count=0)
    data = pd.concat([joining, DATA, other], ignore_index=True)
    fit, dummies = both("count ~ x + z | f + g", data, "poisson")
    assert_same(fit, dummies)
    assert (fit.fitted[:9] == 0).all()
    assert "9 observation(s) are predicted perfectly" in str(fit)
    rest = glm("count ~ x + z | f + g", data[9:], "poisson")
    assert_allclose(fit.vcov(cluster="f"), rest.vcov(cluster="f"), 1e-6)


def test_a_covariate_that_separates_beside_the_factors_is_infinite(solver, tmp_path):
    some = (DATA["count"] == 0) & (DATA["w"] > 1.5)
    data = DATA.assign(u=DATA.groupby("f")["z"].transform("mean") + some * DATA["w"])
    with pytest.warns(SeparationWarning, match="'u' can fit some rows perfectly"):
        fit = glm("count ~ x + u | f + g", data, "poisson", cluster="g")
    rest = glm("count ~ x | f + g", data[~some], "poisson")
    assert fit.coef["u"] == -np.inf
    assert_allclose(fit.coef["x"], rest.coef["x"], 1e-8)
    assert_allclose(fit.se["x"], rest.vcov(cluster="g").iloc[0, 0] ** 0.5, 1e-6)
    assert ((fit.fitted == 0) == some).all()
    fit.save(tmp_path / "fit.json")
    loaded = pyglm.load(tmp_path / "fit.json")
    assert_allclose(loaded.predict(data), fit.fitted, 1e-12)
    assert str(loaded.summary()) == str(fit.summary())


def test_the_effects_are_the_coefficients_of_dummies(solver):
    effects = glm("y ~ x | f + g[z]", DATA).absorbed()
    coef = glm("y ~ 0 + f + g + g:z + x", DATA).coef
    assert_allclose(effects["f"], coef.filter(regex="^f"))
    assert_allclose(effects["g"]["(Intercept)"], [0, *coef.filter(regex=r"^gg\d+$")])
    assert_allclose(effects["g"]["z"], coef.filter(like=":z"))


@pytest.mark.parametrize("name", ["three", "poisson", "theta", "logit"])
def test_tables_and_intervals_refit_the_effects(name):
    formula, family, options = MODELS[name]
    fit, dummies = both(formula, DATA, family, **options)
    terms, names = fit.model.term_labels, list(fit.coef.index)
    for test in (None, "Rao", "Wald"):
        for table in (lambda f, t=test: f.anova(2, t), lambda f, t=test: f.drop1(test=t)):
            rows = [term for term in terms if term in table(fit).index]
            assert_allclose(table(fit).loc[rows], table(dummies).loc[rows], 1e-5)
        assert_allclose(fit.add1("~ . + t", test), dummies.add1("~ . + t", test), 1e-5)
    assert_allclose(fit.anova().loc[terms], dummies.anova().loc[terms], 1e-6)
    assert_allclose(fit.confint(), dummies.confint(names), 1e-6)
    smaller = [
        f.update(". ~ . - g") if f is dummies else f.update(". ~ . | f") for f in (fit, dummies)
    ]
    if name != "three":
        assert_allclose(pyglm.anova(smaller[0], fit), pyglm.anova(smaller[1], dummies), 1e-6)


def test_other_refits_free_the_effects_too():
    fit, dummies = both("count ~ x | f + g", DATA, pyglm.negative_binomial())
    assert_allclose(fit.overdispersion_test(), dummies.overdispersion_test(), 1e-6)
    fit, dummies = both("y ~ x | g + h", DATA)
    assert_allclose(*(f.bootstrap(39, seed=1).table.loc[["x"]] for f in (fit, dummies)))
    assert_allclose(*(f.vcov("HAC", lags=3).loc["x", "x"] for f in (fit, dummies)))
    assert_allclose(*(f.pairwise("a") for f in both("count ~ a | f + g", DATA, "poisson")), 1e-6)
    fit, dummies = both("y ~ x | g", DATA, design=pyglm.survey(weights="w", ids="f"))
    assert_allclose(fit.tidy().loc["x"], dummies.tidy().loc["x"])


def test_chunks_and_threads_change_nothing(solver):
    data, formula = panel(n=3000), "count ~ x + a | f[z] + g:h"
    data["count"] *= data["f"] != "f003"
    fit = glm(formula, data, "poisson", cluster="g", control=Control(threads=1))
    chunks = [data[start : start + 700] for start in range(0, 3000, 700)]
    chunked = glm(formula, chunks, "poisson", cluster="g", control=Control(memory=0))
    assert_same(chunked, fit)
    assert_allclose(chunked.influence(), fit.influence(), 1e-6, 1e-9)
    assert pickle.loads(pickle.dumps(fit)).predict(data).equals(fit.predict(data))


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("a ~ x | f", {"family": "multinomial"}, "one linear predictor"),
        ("y ~ x | f", {"cluster": "f", "correlation": "ar1"}, "no correlation="),
        ("y ~ x | f", {"cluster": "f", "vcov": "HC3"}, "no clustered HC3"),
        ("I(f == 'f010') ~ x | f", {"family": "binomial"}, "fit every row perfectly"),
    ],
)
def test_refusals(formula, options, message):
    with warnings.catch_warnings(action="ignore"), pytest.raises(GLMError, match=message):
        glm(formula, DATA, **options)


@pytest.mark.parametrize(
    ("formula", "options"),
    [("y ~ s(x, k=6, sp=3) + z | f + g", {}), ("y ~ x + z | f + g", {"bounds": {"z": (0, None)}})],
)
def test_leverage_allows_for_penalties_and_bounds(formula, options, solver):
    fit = glm(formula, DATA, **options)
    dummies = glm(formula.replace("|", "+"), DATA, **options)
    errors = [own.predict(se_fit=True)["se"] / own.dispersion**0.5 for own in (fit, dummies)]
    assert_allclose(*errors, 1e-6)


@pytest.mark.parametrize(
    ("formula", "family"),
    [
        ("success ~ x * a + I(z^2) | f + g", "binomial"),
        ("I(count * (f != 'f004')) ~ x + a | f + g[z]", "quasipoisson"),
        ("y ~ x + a | f + g", "gaussian"),
    ],
)
def test_averages_allow_for_the_uncertainty_of_the_effects(formula, family, solver):
    fits = both(formula, DATA, family)
    for result in (
        lambda fit: fit.margins(["x", "z", "a"] if "z" in formula else ["x", "a"]),
        lambda fit: fit.margins(["x", "a"], by="h", vcov="HC0"),
        lambda fit: fit.average_predictions("a", at={"x": [0, 1]}),
        lambda fit: fit.average_predictions(newdata=DATA[:7]),
        lambda fit: fit.average_predictions(by="g"),
    ):
        assert_allclose(*(result(fit)[["estimate", "se"]] for fit in fits), 1e-5)
    clustered = both(formula, DATA, family, cluster="h", vcov="HC0")
    assert_allclose(*(fit.margins("x")["se"] for fit in clustered), 1e-5)
    assert not {"f", "g"} & {name[0] for name in fits[0].margins().index}


def test_an_average_over_new_levels_has_no_standard_error():
    fit = glm("count ~ x | f", DATA, "poisson")
    table = fit.average_predictions(newdata=DATA.assign(f="new"), unseen="average")
    assert table["estimate"].notna().all()
    assert table["se"].isna().all()


def test_files_and_dask_give_the_same_fit(tmp_path, monkeypatch):
    frames = pytest.importorskip("dask.dataframe")
    monkeypatch.setattr(costs, "dummies_are_quicker", lambda *sizes: False)
    data, formula = panel(n=2000), "count ~ x | f + g:h"
    data["count"] *= data["f"] != "f003"
    for i in range(2):
        data[1000 * i : 1000 * (i + 1)].to_csv(tmp_path / f"{i}.csv", index=False)
    fit = glm(formula, data, "poisson", cluster="f")
    for source in (sorted(tmp_path.glob("*.csv")), frames.from_pandas(data, npartitions=3)):
        assert_same(glm(formula, source, "poisson", cluster="f"), fit)


def test_a_chain_of_firms_is_factored_and_not_iterated_on(monkeypatch):
    """Each worker joins two neighbouring firms, so iteration would need a step for each firm."""
    products = []
    apply = Elimination.apply
    monkeypatch.setattr(Elimination, "apply", lambda *given: products.append(1) or apply(*given))
    worker = np.arange(4000).repeat(4)
    data = panel(n=len(worker)).assign(
        worker=worker, firm=worker // 2 + np.tile([0, 0, 1, 1], 4000)
    )
    fit = glm("y ~ x | worker + firm", data)
    assert fit.converged
    assert fit.rank == 1 + 4000 + 2001 - 1
    assert len(products) < 40
    for name in ("worker", "firm"):
        assert abs(fit.residuals("response").groupby(data[name]).sum()).max() < 1e-9


def test_a_fit_that_iteration_cannot_finish_is_made_with_dummies(monkeypatch):
    monkeypatch.setattr(costs, "dummies_are_quicker", lambda *sizes: False)
    monkeypatch.setattr(iwls_module, "finished", _unconverged_if_sparse)
    assert_same(*both("count ~ x | f + g", DATA, "poisson"))


def _unconverged_if_sparse(iteration, rank, parameter_se):
    found = finished(iteration, rank, parameter_se)
    return replace(found, converged=not rank.working.sparse)


@pytest.mark.parametrize("formula", ["count ~ x + a | f", "count ~ x + a + (1 | f)"])
def test_rows_that_are_left_out_of_chunks_stay_out(formula):
    data = panel(n=1200)
    data.loc[::17, "x"] = np.nan
    chunks = [data[:500], data[500:]]
    options = {"family": "poisson", "subset": "w > 0.7"}
    fits = glm(formula, data, **options), glm(formula, chunks, **options, control=Control(memory=0))
    assert_allclose(*(fit.fitted for fit in fits), 1e-6)
    assert_allclose(*(fit.average_predictions(by="g") for fit in fits), 1e-5)
    assert_allclose(*(fit.emmeans("a") for fit in fits), 1e-5)
    if "(1" not in formula:
        assert_allclose(*(fit.vcov(cluster="h") for fit in fits), 1e-6)


def test_marginal_means_do_not_compare_absorbed_levels():
    fit = glm("y ~ x:a | f[z] + a", DATA)
    for options in ({"factors": "a"}, {"factors": None, "at": {"z": 1}}):
        with pytest.raises(GLMError, match="is in an absorbed term"):
            fit.emmeans(**options)


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_redundant_levels_that_only_slopes_make(family):
    """A worker with two rows is fitted by a trend, and so links no firms."""
    rng, worker = np.random.default_rng(0), np.arange(3000).repeat(4)
    firm = np.where(rng.random(12_000) < 0.06, rng.integers(0, 400, 12_000), worker % 400)
    data = pd.DataFrame({"worker": worker, "firm": firm, "t": np.tile(np.arange(4), 3000)})
    data = data.assign(x=rng.normal(size=12_000), y=rng.poisson(20, 12_000))
    fit = glm("y ~ x | worker[t] + firm", data.sample(frac=0.7, random_state=1), family)
    assert fit.converged
    assert fit.iterations < 10


@pytest.mark.parametrize("shift", range(100, 120))
def test_an_aliased_column_leaves_the_intercept_estimable(shift):
    fit = glm("count ~ x + z + I(2 * x) | g", DATA.assign(x=3 * DATA.x + shift), "poisson")
    assert fit.relativities()["relativity"].loc["(Intercept)"].notna().all()


def test_a_replicate_has_tests():
    fit = glm("y ~ x + z | g", DATA)
    found = fit.bootstrap(39, lambda own: own.drop1().loc["x", "statistic"], seed=1)
    squares = fit.bootstrap(39, lambda own: own.tidy().loc["x", "statistic"] ** 2, seed=1)
    assert_allclose(found.table, squares.table, 1e-6)


def test_values_of_one_column_of_a_term_in_chunks():
    formula, chunks = "y ~ a + I(x * z) | g", [DATA[:200], DATA[200:]]
    fits = glm(formula, DATA), glm(formula, chunks, control=Control(memory=0))
    assert_allclose(*(fit.emmeans("a", at={"z": 1}) for fit in fits), 1e-6)


@pytest.mark.parametrize("link", ["inverse", "identity"])
def test_an_aliased_column_under_a_link_with_a_restricted_range(link):
    data = DATA.assign(size=np.exp(DATA.y / 10), fixed=DATA.groupby("g").x.transform("mean"))
    fit = glm("size ~ x + fixed | g", data, pyglm.gamma(link))
    assert fit.aliased == ["fixed"]
    assert_allclose(fit.deviance, glm("size ~ x + factor(g)", data, pyglm.gamma(link)).deviance)
