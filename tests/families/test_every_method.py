"""Every family through every method: each works, or is refused in so many words."""

import pickle
from functools import cache

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose

import pyglm
from pyglm import GLMError, glm

NB = pyglm.negative_binomial()
MODELS = {
    "gaussian": ("amount", pyglm.gaussian(), {}),
    "binomial": ("cbind(hits, 8 - hits)", pyglm.binomial(), {}),
    "negative_binomial": ("count", NB, {}),
    "multinomial": ("grade", pyglm.multinomial(), {}),
    "ordinal": ("grade", pyglm.ordinal(), {}),
    "partial odds": ("grade", pyglm.ordinal("probit"), {"nominal": "~ z"}),
    "zero-inflated poisson": ("count", pyglm.zero_inflated(pyglm.poisson()), {}),
    "zero-inflated negative binomial": ("count", pyglm.zero_inflated(NB), {"zero": "~ z"}),
    "zero-inflated binomial": ("cbind(hits, 8 - hits)", pyglm.zero_inflated(pyglm.binomial()), {}),
    "hurdle": ("count", pyglm.hurdle(NB), {}),
    "gamma hurdle": ("I(amount * (count > 0))", pyglm.hurdle(pyglm.gamma("log")), {}),
    "truncated poisson": ("I(count + 1)", pyglm.truncated(pyglm.poisson()), {}),
    "truncated negative binomial": ("I(count + 1)", pyglm.truncated(NB), {}),
    "beta": ("share", pyglm.beta(), {"dispersion": "~ z"}),
    "beta-binomial": ("cbind(hits, 8 - hits)", pyglm.beta_binomial(), {}),
    "gaussian dispersion": ("amount", pyglm.gaussian(), {"dispersion": "~ z"}),
    "gamma dispersion": ("amount", pyglm.gamma("log"), {"dispersion": "~ z"}),
    "negative binomial dispersion": ("count", NB, {"dispersion": "~ z"}),
}
# What every family has.
CORE = {
    "summary": lambda fit: (str(fit.summary()), fit.summary()._repr_html_(), repr(fit)),
    "tidy": lambda fit: fit.tidy(vcov="HC3"),
    "glance": lambda fit: fit.glance()[["loglik", "aic", "bic", "null_deviance"]],
    "predict": lambda fit: fit.predict(data().dropna(), se_fit=True),
    "residuals": lambda fit: fit.residuals("pearson"),
    "anova": lambda fit: fit.anova(2)["p_value"][:2],
    "wald": lambda fit: fit.anova(3, test="Wald")["p_value"],
    "drop1": lambda fit: fit.drop1()["p_value"][1:],
    "add1": lambda fit: fit.add1(["noise"])["p_value"][1:],
    "step": lambda fit: pyglm.step(fit, "~ . + noise").aic,
    "profile": lambda fit: fit.confint("x", "profile"),
    "clusters": lambda fit: fit.vcov(cluster="id"),
    "survey": lambda fit: fit.update(weights=None, design=pyglm.survey("w", "id")).se,
    "margins": lambda fit: fit.margins()[["estimate", "se"]],
    "average_predictions": lambda fit: fit.average_predictions("g"),
    "emmeans": lambda fit: fit.emmeans("g"),
    "pairwise": lambda fit: fit.pairwise("g")["estimate"],
    "delta": lambda fit: fit.delta(f"exp(`{fit.tidy().index[-1]}`)"),
    "bootstrap": lambda fit: fit.bootstrap(4, seed=0, level=0.5).table,
    "simulate": lambda fit: len(fit.simulate(2, seed=0)),
    "influence": lambda fit: (fit.influence()["hat"], fit.dfbetas()),
    "metrics": lambda fit: fit.metrics()["deviance"],
    "table": lambda fit: str(pyglm.regression_table(fit)),
    "lasso": lambda fit: fit.update(penalty=pyglm.lasso(0.01)).fitted,
    "cross-validation": lambda fit: _cross_validated(fit),
    "plots": lambda fit: len([fit.plot_coefficients(), fit.plot_terms("x")]),
}
OTHERS = {
    "quantile residuals": lambda fit: fit.residuals("quantile", seed=0),
    "prediction interval": lambda fit: fit.predict(interval="prediction"),
    "distribution": lambda fit: fit.predict(type="distribution"),
    "score test": lambda fit: len(fit.drop1(test="Rao")),
    "terms": lambda fit: fit.predict(type="terms"),
    "accessors": lambda fit: len([fit.y, fit.weights(), fit.model_matrix()]),
    **{
        name: lambda fit, name=name: getattr(fit, name)() is None
        for name in (
            *("odds_ratios", "rate_ratios", "relativities", "vif", "covratio", "lift", "plot"),
            *(
                "overdispersion_test",
                "hosmer_lemeshow",
                "plot_rootogram",
                "plot_roc",
                "nominal_test",
            ),
            *("plot_binned_residuals", "plot_calibration"),
        )
    },
}


@cache
def data():
    rng, n = np.random.default_rng(3), 400
    x, z, noise = rng.normal(size=(3, n))
    g, kept = rng.choice(list("abc"), n), rng.logistic(size=n) > 0.4 * z - 1
    eta = 0.4 * x + 0.3 * (g == "b")
    share = rng.beta(4 * np.exp(eta), 4)
    columns = {
        "amount": rng.gamma(3, np.exp(eta) / 3),
        "count": rng.negative_binomial(3, 3 / (3 + 5 * np.exp(eta))) * kept,
        "hits": rng.binomial(8, share) * kept,
        "grade": np.digitize(eta + rng.logistic(size=n), [-0.7, 0.8]),
        "share": share,
        "x": np.where(np.arange(n) == 7, np.nan, x),
        "id": np.arange(n) % 40,
        "w": rng.integers(1, 3, n),
    }
    return pd.DataFrame(columns | {"z": z, "g": g, "noise": noise})


@cache
def fitted(name):
    response, family, options = MODELS[name]
    return glm(f"{response} ~ x + g", data(), family, **options)


def _cross_validated(fit):
    options = {"folds": 2, "seed": 0, "n_lambdas": 3, "lambda_min_ratio": 0.1}
    return pyglm.cv_glm(fit.formula, data(), fit.call.family, **options).table


def is_finite(result):
    if isinstance(result, tuple):
        return all(map(is_finite, result))
    return isinstance(result, str) or bool(np.isfinite(np.asarray(result, float)).all())


@pytest.mark.parametrize("name", MODELS)
def test_methods(name):
    pyplot.switch_backend("agg")
    fit = fitted(name)
    faults = {}
    for method, call in (CORE | OTHERS).items():
        try:
            faults[method] = "" if is_finite(call(fit)) else "not finite"
        except GLMError as refusal:
            faults[method] = "" if method in OTHERS else str(refusal)
        pyplot.close("all")
    assert not {method: fault for method, fault in faults.items() if fault}


@pytest.mark.parametrize("name", MODELS)
def test_other_ways_in_and_out(name, tmp_path):
    fit, rows = fitted(name), data()
    for i in range(2):
        rows.iloc[200 * i : 200 * (i + 1)].to_parquet(tmp_path / f"{i}.parquet")
    assert_allclose(fit.update(data=tmp_path).tidy(), fit.tidy(), rtol=1e-5, atol=1e-8)
    repeated, counted = (
        fit.update(data=rows.loc[rows.index.repeat(rows["w"])]),
        fit.update(freq_weights="w"),
    )
    assert_allclose(counted.tidy(vcov="HC1"), repeated.tidy(vcov="HC1"), rtol=1e-5, atol=1e-8)
    shifted = fit.update(". ~ . + offset(0.1 * x)")
    if not fit.family.symmetric:
        assert shifted.loglik == pytest.approx(fit.loglik)
    fit.save(tmp_path / "model.json")
    for other in (pyglm.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(fit))):
        assert str(other.summary()) == str(fit.summary())
        assert other.predict(rows, se_fit=True).equals(fit.predict(rows, se_fit=True))
