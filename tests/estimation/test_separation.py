import numpy as np
import pandas as pd
import pytest

import pyglm
from pyglm import SeparationWarning, glm

INF = np.inf


def counts(n, levels):
    rng = np.random.default_rng(levels)
    x, g = rng.normal(size=n), np.arange(n) % levels
    y = rng.poisson(rng.gamma(2, np.exp(1 + 0.3 * x) / 2))
    return pd.DataFrame({"x": x, "g": pd.Categorical(g), "y": y})


@pytest.mark.parametrize("family", ["poisson", "quasipoisson", "negative_binomial", "tweedie"])
@pytest.mark.parametrize(("n", "levels"), [(200, 4), (20_000, 300)])
def test_zero_level_leaves_the_fit_of_the_other_rows(family, n, levels):
    data = counts(n, levels)
    data.loc[data.g == 2, "y"] = 0
    with pytest.warns(SeparationWarning, match="'g2'.*firth"):
        fit = glm("y ~ g + x", data, family)
    rest = glm("y ~ g + x", data[data.g != 2], family)
    assert fit.separation == ["g2"] and fit.coef["g2"] == -INF and np.isnan(fit.se["g2"])
    np.testing.assert_allclose(fit.coef.drop("g2"), rest.coef, rtol=1e-7, atol=1e-9)
    np.testing.assert_allclose(
        [fit.deviance, fit.theta or 0], [rest.deviance, rest.theta or 0], 1e-7
    )
    assert (fit.predict(data[data.g == 2]) == 0).all() and fit.residuals().notna().all()
    assert fit.rank == levels + 1 and "Separation" in str(fit.summary())


def test_zero_reference_level_makes_every_level_diverge():
    data = counts(200, 3)
    data.loc[data.g == 0, "y"] = 0
    with pytest.warns(SeparationWarning):
        fit = glm("y ~ g + x", data, "poisson")
    rest = glm("y ~ g + x", data[data.g != 0], "poisson")
    assert fit.coef.tolist() == pytest.approx([-INF, INF, INF, rest.coef["x"]])
    np.testing.assert_allclose(fit.predict(data), rest.fitted.reindex(data.index, fill_value=0))


@pytest.mark.parametrize("link", ["logit", "probit", "cloglog", "loglog", "cauchit"])
@pytest.mark.parametrize("origin", [0, 1e9])
def test_ties_on_the_dividing_line(link, origin):
    rows = {"x": origin + np.array([1, 2, 3, 3, 3, 4, 5]), "y": [0, 0, 0, 1, 1, 1, 1]}
    with pytest.warns(SeparationWarning):
        fit = glm("y ~ x", rows, pyglm.binomial(link))
    assert fit.coef.tolist() == [-INF, INF]
    assert fit.predict(rows).tolist() == pytest.approx([0, 0, 2 / 3, 2 / 3, 2 / 3, 1, 1], abs=1e-6)


@pytest.mark.parametrize("link", ["logit", "probit", "cloglog", "cauchit"])
def test_complete_separation_of_many_rows(link):
    X = np.random.default_rng(1).normal(size=(70_000, 3))
    y = X @ [1, -2, 0.5] > 0.3
    with pytest.warns(SeparationWarning):
        fit = pyglm.glm_fit(X, y, pyglm.binomial(link), add_intercept=True)
    assert fit.coef.tolist() == [-INF, INF, -INF, INF] and fit.deviance == 0
    assert (fit.fitted == y).all()


def test_the_slightest_overlap_is_not_separation():
    x = np.array([-2, -1, -1e-6, 1e-6, 1, 2])
    fit = glm("y ~ x", {"x": x, "y": [0, 0, 1, 0, 1, 1]}, "binomial")
    assert fit.converged and not fit.separation and 10 < fit.coef["x"] < 20


def test_a_saturated_model_is_not_separation():
    rows = {"g": list("abc"), "s": [1, 5, 99], "f": [99, 5, 1]}
    fit = glm("cbind(s, f) ~ g", rows, "binomial")
    assert not fit.separation and fit.fitted.tolist() == pytest.approx([0.01, 0.5, 0.99])


def test_separation_beside_an_aliased_column():
    data = counts(200, 4).assign(twin=lambda d: 2 * d.x + 1)
    data.loc[data.g == 3, "y"] = 0
    with pytest.warns(SeparationWarning):
        fit = glm("y ~ x + twin + g", data, "poisson")
    assert fit.aliased == ["twin"] and fit.separation == ["g3"]
