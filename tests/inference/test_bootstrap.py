import threading
import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from pyglm import Control, GLMError, GLMWarning, files, glm, glm_fit, lasso, load, survey
from pyglm.inference import bootstrap as module


@pytest.fixture
def data(simulated):
    data, rng = simulated(), np.random.default_rng(1)
    return data.assign(
        spread=rng.poisson(data.amount),
        zeros=data["count"] * (rng.random(300) < 0.6),
        failures=rng.poisson(2, 300),
        gaps=data.z.mask(data.index % 17 == 0),
    )


def replicates(fit, n=3, **options):
    """The replicate fits, without the fit itself."""
    seen = []
    fit.bootstrap(n, lambda own: seen.append(own) or 0, seed=1, level=0.3, **options)
    return seen[1:]


def values(fit, name):
    return fit.training.design.rows.column(lambda block: block.values[name])


MODELS = {
    "logit": ("event ~ x + g", "binomial", {}),
    "firth": ("event ~ x + g", "binomial", {"method": "firth"}),
    "trials": ("cbind(count, failures) ~ x + g", "binomial", {}),
    "gamma": ("amount ~ x * g", "gamma", {"weights": "w"}),
    "gaussian": ("amount ~ x + I(2 * x) + gaps", "gaussian", {"na_action": "exclude"}),
    "poisson": ("count ~ x + offset(log(w))", "poisson", {"freq_weights": "freq"}),
    "weights": ("amount ~ x", "gaussian", {"freq_weights": "freq", "weights": "w"}),
    "theta": ("spread ~ x + g", "negative_binomial", {"subset": "z < 1"}),
    "multinomial": ("g ~ x + amount", "multinomial", {}),
    "zero_inflated": ("zeros ~ x + g", "zero_inflated", {"zero": "~ z"}),
}


def check_same_fit(replicate, expected):
    assert_allclose(replicate.estimates, expected.estimates, rtol=1e-6, atol=1e-8)
    assert_allclose(replicate.standard_errors, expected.standard_errors, rtol=1e-6)
    for name in ("nobs", "deviance", "dispersion", "aic", *["theta"] * bool(expected.theta)):
        assert getattr(replicate, name) == pytest.approx(getattr(expected, name), rel=1e-6), name


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("cluster", [None, "id"])
def test_a_replicate_is_the_fit_to_the_rows_drawn(data, name, cluster):
    formula, family, options = MODELS[name]
    fit = glm(formula, data, family, **options)
    used = data if fit.training.rows is None else data.iloc[fit.training.rows]
    for replicate in replicates(fit, 2, cluster=cluster):
        counts = values(replicate, "freq").astype(int)
        drawn = used.loc[used.index.repeat(counts)].assign(freq=1)
        check_same_fit(replicate, glm(formula, drawn, family, **options))
        if cluster is None:
            assert replicate.nobs == fit.nobs
        else:
            times = (counts / (used.freq if "freq_weights" in options else used.w**0)).dropna()
            by_cluster = times.groupby(used.id).agg(["min", "max"])
            assert by_cluster["min"].equals(by_cluster["max"])
            assert by_cluster["min"].sum() == len(by_cluster)


@pytest.mark.parametrize("name", sorted(MODELS.keys() - {"trials"}))
def test_a_parametric_replicate_is_the_fit_to_the_responses_drawn(data, name):
    formula, family, options = MODELS[name]
    fit = glm(formula, data, family, **options)
    for replicate in replicates(fit, 2, kind="parametric"):
        rows = replicate.training.rows
        drawn = (data if rows is None else data.iloc[rows]).assign(freq=1, y=values(replicate, "y"))
        check_same_fit(replicate, glm("y ~" + formula.split("~")[1], drawn, family, **options))
        assert replicate.nobs == fit.nobs
        assert replicate.deviance != pytest.approx(fit.deviance)


def test_statistics_of_the_rows_see_the_resample(data):
    fit = glm("event ~ x + g", data, "binomial")
    replicate = replicates(fit)[0]
    drawn = glm(fit.formula, data.loc[data.index.repeat(values(replicate, "freq"))], "binomial")
    assert_allclose(replicate.margins()["estimate"], drawn.margins()["estimate"], rtol=1e-6)
    assert_allclose(replicate.drop1(), drawn.drop1(), rtol=1e-5)
    with pytest.raises(GLMError, match="no table of its own"):
        replicate.update(". ~ . + z")


@pytest.mark.parametrize(
    ("options", "resampling", "covariance"),
    [
        ({}, {}, {"type": "HC0"}),
        ({}, {"cluster": "id"}, {"cluster": "id"}),
        ({}, {"kind": "parametric"}, {}),
        ({"freq_weights": "freq"}, {}, {"type": "HC0"}),
        ({"freq_weights": "freq"}, {"kind": "parametric"}, {}),
    ],
)
def test_standard_errors_tend_to_those_of_theory(data, options, resampling, covariance):
    data = data.assign(y=data.x * (1 + data.z) + np.sin(data.id), freq=4 * data.freq)
    fit = glm("y ~ x", data, **options)
    se = fit.bootstrap(400, seed=2, **resampling).table["se"]
    assert_allclose(se, np.sqrt(np.diag(fit.vcov(**covariance))), rtol=0.12)  # its own CV is 0.035


def test_intervals_cover_the_truth_where_the_models_own_do_not():
    rng, covered = np.random.default_rng(0), []
    for _ in range(80):
        x = rng.normal(size=150)
        fit = glm_fit(np.c_[x**0, x], x + x * rng.normal(size=150))
        tables = fit.bootstrap(39, seed=rng, level=0.8).table, fit.tidy(level=0.8)
        covered.append([table["lower"].iloc[1] < 1 < table["upper"].iloc[1] for table in tables])
    by_bootstrap, by_model = np.mean(covered, 0)
    assert by_bootstrap == pytest.approx(0.8, abs=0.11)  # 2.5 standard errors
    assert by_model < 0.67


def test_the_table_follows_from_the_draws(data):
    fit = glm("count ~ x + I(2 * x)", data, "poisson")
    result = fit.bootstrap(79, seed=1)
    ordered = np.sort(result.draws, axis=0)
    expected = [fit.coef, result.draws.std(), ordered[1], ordered[-2]]
    assert_allclose(result.table.T, expected)
    between = fit.bootstrap(79, seed=1, level=0.83).table[["lower", "upper"]]
    assert_allclose(between.T, np.quantile(result.draws, [0.085, 0.915], 0, method="weibull"))
    assert repr(result).startswith("Bootstrap of cases: 79 replicates, 0 failed\n95% percentile")


def test_every_form_of_statistic(data):
    fit = glm("count ~ x", data, "poisson")
    expected = np.exp(fit.bootstrap(5, seed=1, level=0.5).draws["x"])
    forms = {
        "exp(x)": "exp(x)",
        "<b>": {"<b>": "exp(x)"},
        "statistic": lambda own: np.exp(own.coef["x"]),
        "x": lambda own: np.exp(own.coef),
        1: lambda own: np.exp(own.estimates),
        "ratio": lambda own: {"ratio": np.exp(own.coef["x"])},
        ("estimate", "x"): lambda own: own.rate_ratios(),
    }
    for name, statistic in forms.items():
        result = fit.bootstrap(5, statistic, seed=1, level=0.5)
        assert_allclose(result.draws[name], expected)
        assert "<b>" not in result._repr_html_()


def test_an_infinite_theta_is_a_draw_like_any_other(data):
    fit = glm("count ~ x", data, "negative_binomial")
    result = fit.bootstrap(40, lambda own: own.theta, seed=1)
    assert result.failed == 0
    assert np.isfinite(result.table["lower"].item())
    assert result.table["upper"].item() == np.inf


@pytest.mark.parametrize("kind", ["cases", "parametric"])
def test_threads_and_storage_change_nothing(data, kind, tmp_path, monkeypatch):
    def draws(table, **control):
        fit = glm("count ~ x + g", table, "poisson", control=Control(**control))
        return fit.bootstrap(6, statistic, kind=kind, seed=3, level=0.5).draws

    def statistic(own):
        assert threading.current_thread() is threading.main_thread()
        return own.coef

    monkeypatch.setattr(module, "_THREADED_ROWS", range(1000))
    assert_array_equal(draws(data, threads=1), draws(data, threads=3))
    for i in range(3):
        data[100 * i : 100 * (i + 1)].to_parquet(tmp_path / f"{i}.parquet")
    assert_allclose(draws(files(tmp_path / "*.parquet"), memory=0), draws(data), rtol=1e-7)


def test_clusters_and_margins_from_a_file(data, tmp_path):
    data.to_parquet(tmp_path / "rows.parquet")
    first, second = (
        glm("count ~ x + g", table, "poisson").bootstrap(
            3, lambda own: own.margins()["estimate"], "id", seed=1, level=0.5
        )
        for table in (data, files(tmp_path / "rows.parquet"))
    )
    assert_allclose(first.draws, second.draws, rtol=1e-6)


def test_the_fits_own_clusters_are_the_default(data):
    own = glm("amount ~ x + gaps", data, cluster="id")
    expected = own.update(cluster=None).bootstrap(5, lambda f: f.se, data.id, seed=1, level=0.5)
    result = own.bootstrap(5, lambda f: f.se, seed=1, level=0.5)
    assert_allclose(result.table, expected.table)
    assert result.resampled == "clusters"


def test_rows_of_weight_zero_take_no_part(data):
    data = data.assign(w=data.w * (data.id % 3 > 0))
    for cluster in (None, "id"):
        first, second = (
            glm("amount ~ x", table, weights="w").bootstrap(5, None, cluster, seed=1, level=0.5)
            for table in (data, data[data.w > 0])
        )
        assert_allclose(first.draws, second.draws)
    assert glm("amount ~ x", data, weights="w").bootstrap(39, kind="parametric").failed == 0


def test_failures_are_counted_and_reported(data):
    data = data.assign(rare=np.where(data.index < 3, "a", "b"))
    data.loc[:2, "event"] = 0, 1, 1
    fit = glm("event ~ x + rare", data, "binomial")
    with pytest.warns(GLMWarning, match=r"of 60 bootstrap replicates failed \(separated: .*firth"):
        result = fit.bootstrap(60, seed=1, level=0.5)
    counts = np.array([values(own, "freq")[:3] for own in replicates(glm("x ~ 1", data), 60)])
    lost, mixed = ~counts.any(1), (counts[:, 0] > 0) & counts[:, 1:].any(1)
    expected = pd.Series(np.where(lost, "lost a level", "separated"))[~mixed]
    assert lost.any()
    assert result.failures.to_dict() == expected.to_dict()
    assert_array_equal(result.draws.isna().any(axis=1), ~mixed)
    assert_allclose(result.table["se"], result.draws.std())
    assert f"{result.failed} failed (separated: " in repr(result)


def test_other_failures(data):
    fit = glm("count ~ x", data, "poisson")
    with pytest.warns(GLMWarning, match="undefined statistic"):
        fit.bootstrap(20, f"log(x - {fit.coef['x'] - 0.005})", seed=1, level=0.5)
    brief = fit.update(start=fit.coef, control=Control(max_iter=1))
    with pytest.raises(GLMError, match=r"5 of 5 .*not converged: 5"):
        brief.bootstrap(5)
    with pytest.warns(GLMWarning, match="needs 39 replicates"):
        fit.bootstrap(38)


def test_progress_and_no_trace(data, capsys):
    fit = glm("count ~ x", data, "poisson", control=Control(progress=True, trace=True))
    capsys.readouterr()
    fit.bootstrap(3, level=0.5)
    out, err = capsys.readouterr()
    assert (out, "Bootstrap" in err) == ("", True)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n": 1}, "n=1 must be"),
        ({"kind": "case"}, "Did you mean 'cases'"),
        ({"level": 95}, "level=95"),
        ({"seed": -1}, "seed=-1"),
        ({"cluster": "di"}, "no column 'di'"),
        ({"cluster": ["id", "g"]}, "one column of clusters"),
        ({"cluster": 3}, "cluster=3 must be"),
        ({"cluster": np.ones(300)}, "one cluster"),
        ({"cluster": "id", "kind": "parametric"}, "ignore the clusters"),
        ({"statistic": lambda own: None}, "must return a number"),
        ({"statistic": lambda own: own}, "must return a number"),
        ({"statistic": lambda own: {own.deviance: 1}}, "same labels"),
        ({"n": 10**12}, "fewer replicates"),
    ],
)
def test_bad_arguments(data, options, message):
    with pytest.raises(GLMError, match=message):
        glm("count ~ x", data, "poisson").bootstrap(**options)


def test_fits_that_have_no_bootstrap(data, tmp_path):
    glm("count ~ x", data, "poisson").save(tmp_path / "fit.json")
    with warnings.catch_warnings(action="ignore"):
        fits = {
            "needs the rows": load(tmp_path / "fit.json"),
            "penalised": glm("count ~ x", data, "poisson", penalty=lasso(0.1)),
            "survey design": glm("amount ~ x", data, design=survey("w")),
            "working correlation": glm(
                "amount ~ x", data, cluster="id", correlation="exchangeable"
            ),
            "autocorrelation": glm("amount ~ x", data, vcov="HAC"),
            "ignore the clusters": glm("amount ~ x", data, cluster="id"),
            "is separated": glm("I(x > 0) ~ x", data, "binomial"),
            "no distribution": glm("count ~ x", data, "quasipoisson"),
            "whole numbers": glm("count ~ x", data, "poisson", freq_weights="w"),
        }
    for message, fit in fits.items():
        with pytest.raises(GLMError, match=message):
            fit.bootstrap(kind="parametric")
