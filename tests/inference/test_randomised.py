import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from pyglm import (
    Control,
    GLMError,
    SeparationWarning,
    binomial,
    gamma,
    glm,
    inverse_gaussian,
    tweedie,
)
from pyglm.families.distributions.discrete import Binomial

MODELS = [
    ("amount", "gaussian", "w"),
    ("event", "binomial", None),
    ("I(event * (freq + 1) / 5)", "binomial", "x * 0 + 5"),
    ("count", "poisson", None),
    ("I(count / w)", "poisson", "w"),
    ("I(count * freq)", "negative_binomial", None),
    ("amount", gamma("log"), "w"),
    ("amount", inverse_gaussian("log"), "w"),
    ("I(amount * event)", tweedie(1.3), "w"),
    ("amount", tweedie(2), None),
    ("amount", tweedie(2.4), "w"),
]


@pytest.mark.parametrize("name", ["gaussian", "gamma", "inverse_gaussian"])
def test_continuous_residuals_are_those_of_statmod(model, name):
    fit, r = model(name)
    assert_allclose(fit.residuals("quantile").iloc[r["rows"]], r["quantile"], rtol=1e-6)


def test_discrete_residuals_lie_within_their_step(model):
    for name, law, counts in (
        ("poisson", lambda fit, d: stats.poisson(fit.fitted), "Claims"),
        ("trials", lambda fit, d: stats.binom(d("Total"), fit.fitted), "Menarche"),
        (
            "negative_binomial",
            lambda fit, d: stats.nbinom(fit.theta, fit.theta / (fit.theta + fit.fitted)),
            "Days",
        ),
    ):
        fit = model(name)[0]
        column = fit.training.frame.variable
        u, cdf = stats.norm.cdf(fit.residuals("quantile", seed=1)), law(fit, column).cdf
        assert ((cdf(column(counts) - 1) < u) & (u < cdf(column(counts)))).all()


@pytest.mark.parametrize(("response", "family", "weights"), MODELS)
def test_draws_have_the_models_moments_and_normal_residuals(simulated, response, family, weights):
    data = simulated(3000)
    fit = glm(f"{response} ~ x + g", data, family, weights=weights)
    draws = fit.simulate(4, seed=2)
    wt = 1 if weights is None else data.eval(weights)
    spread = np.sqrt(fit.dispersion * fit.family.variance(fit.fitted) / wt)
    z = (draws.to_numpy().T - fit.fitted.to_numpy()) / np.asarray(spread)
    assert abs(z.mean()) < 4 / z.size**0.5
    assert abs((z**2).mean() - 1) < 4 * (z**2).std() / z.size**0.5
    again = glm("y ~ x + g", data.assign(y=draws["sim_1"]), family, weights=weights)
    assert stats.kstest(again.residuals("quantile", seed=3), "norm").pvalue > 0.01


def test_a_seed_fixes_the_result_whatever_the_threads(simulated):
    data = simulated(40_000)
    one, two = (glm("count ~ x", data, "poisson", control=Control(threads=t)) for t in (1, 2))
    assert one.simulate(2, seed=5).equals(two.simulate(2, seed=5))
    assert not one.simulate(seed=5).equals(one.simulate(seed=6))
    assert one.residuals("quantile", seed=5).equals(two.residuals("quantile", seed=5))


def test_far_outliers_have_finite_residuals():
    y = np.r_[np.full(5000, 100), 0, 300, 3000]
    values = glm("y ~ 1", {"y": y}, "poisson").residuals("quantile", seed=0).to_numpy()[-3:]
    low, high = (stats.norm.isf(stats.poisson(y.mean()).sf(k)) for k in (299, 300))
    assert -15 < values[0] < -13 and low < values[1] < high and 100 < values[2] < 130


@pytest.mark.parametrize("family", ["poisson", tweedie(1.5)])
def test_gaps_idle_rows_and_separation(simulated, family):
    data = simulated().assign(w=1.0)
    data.loc[0, "x"], data.loc[1, "w"] = np.nan, 0.0
    data.loc[data["f"] == "2", "count"] = 0
    with pytest.warns(SeparationWarning):
        fit = glm("count ~ x + f", data, family, weights="w", na_action="exclude")
    table = pd.concat([fit.simulate(seed=0), fit.residuals("quantile", seed=0)], axis=1)
    assert table[:2].isna().all(axis=None) and np.isfinite(table[2:]).all(axis=None)
    assert (table["sim_1"][2:][data["f"][2:] == "2"] == 0).all()


def test_quasi_families_have_only_deviance_residuals(model):
    fit, _ = model("quasipoisson")
    assert_allclose(fit.residuals("quantile"), fit.residuals() / fit.dispersion**0.5)
    with pytest.raises(GLMError, match="no distribution"):
        fit.simulate()


@pytest.mark.filterwarnings("ignore:Some .* are not whole")
def test_bad_arguments_are_refused(model, simulated):
    fit, _ = model("logit")
    for call, message in (
        (lambda: fit.simulate(0), "n=0"),
        (lambda: fit.simulate(True), "n=True"),
        (lambda: fit.simulate(10**12), "Draw fewer"),
        (lambda: fit.simulate(seed="a"), "seed='a'"),
        (lambda: fit.residuals("quantiles"), "Did you mean 'quantile'"),
        (lambda: glm("amount ~ x", simulated(), "poisson").residuals("quantile"), "whole"),
        (lambda: glm("event ~ x", simulated(), "binomial", weights="w").simulate(), "whole"),
    ):
        with pytest.raises(GLMError, match=message):
            call()


def test_binary_draws_are_numpys_own():
    mu = np.random.default_rng(0).uniform(size=500)
    ours = Binomial(binomial(), mu, np.ones(500), 1.0).draw(np.random.default_rng(1), 3)
    assert (ours == np.random.default_rng(1).binomial(1, mu, (3, 500))).all()
