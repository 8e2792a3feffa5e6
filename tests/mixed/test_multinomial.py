"""Random effects for each class of a multinomial."""

import duckdb
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import pyglm
from pyglm import Control, binomial, glm, multinomial

FORMULA = "y ~ x + f + (1 + x | g) + (1 | h)"


def choices(n=900, groups=25):
    rng = np.random.default_rng(0)
    g, h, x = rng.integers(groups, size=n), rng.integers(12, size=n), rng.normal(size=n)
    slopes = np.array([0.0, 0.5, -0.8]) + rng.normal(0, 0.4, (groups, 3))[g]
    eta = rng.normal(0, 0.8, (groups, 3))[g] + rng.normal(0, 0.5, (12, 3))[h] + slopes * x[:, None]
    y = np.array(list("abc"))[(eta + rng.gumbel(size=eta.shape)).argmax(1)]
    others = {"f": rng.choice(list("uv"), n), "o": rng.normal(0, 0.2, n)}
    return pd.DataFrame({"y": y, "x": x, "g": g, "h": h, **others})


D = choices()
NEW = D[:60].assign(g=D.g[:60] + 10)


@pytest.fixture(scope="module")
def fit():
    return glm(FORMULA, D, multinomial(), offset="o")


@pytest.mark.parametrize("terms", ["(1 + x | g) + (1 | h)", "(1 + x || g)"])
def test_the_reference_class_does_not_matter(terms):
    one, other = (glm(f"{y} ~ x + {terms}", D, multinomial()) for y in ("y", "relevel(y, 'c')"))
    assert one.loglik == pytest.approx(other.loglik, abs=1e-6)
    assert_allclose(one.fitted, other.fitted[list("abc")], atol=1e-5)


def test_two_classes_are_a_logistic_model():
    two, logistic = (glm(FORMULA, D[D.y != "c"], family) for family in (multinomial(), binomial()))
    assert two.loglik == pytest.approx(logistic.loglik, abs=1e-6)
    assert_allclose(two.se["b"], logistic.se, rtol=1e-3)
    assert_allclose(two.fitted["b"], logistic.fitted, atol=1e-5)


def test_counts_stand_for_rows():
    counts = glm(
        "cbind(a, b, c) ~ f + (1 | g)", pd.crosstab([D.g, D.f], D.y).reset_index(), "multinomial"
    )
    rows = glm("y ~ f + (1 | g)", D, multinomial())
    assert_allclose(counts.coef, rows.coef, atol=1e-5)
    assert_allclose(counts.var_corr().variance, rows.var_corr().variance, atol=1e-5)


@pytest.mark.parametrize("rows", [None, NEW])
def test_each_class_gets_its_own_effects(fit, rows):
    d = D if rows is None else rows
    g, h = (fit.ranef()[name].reindex(d[name]).fillna(0).set_axis(d.index) for name in "gh")
    for k, own in fit.predict(rows, type="link").items():
        b = fit.coef[k]
        intercept = b["(Intercept)"] + g[f"{k}:(Intercept)"] + h[f"{k}:(Intercept)"]
        expected = intercept + (b["x"] + g[f"{k}:x"]) * d.x + b["fv"] * (d.f == "v") + d.o
        assert_allclose(own, expected, atol=1e-12)


def test_margins_by_group_are_differences_of_predictions(fit):
    change = fit.predict(D.assign(x=D.x + 1e-5)) - fit.predict(D.assign(x=D.x - 1e-5))
    expected = change.groupby(D.f).mean().to_numpy().T.ravel() / 2e-5
    assert_allclose(fit.margins("x", by="f")["estimate"], expected, atol=1e-7)


def test_saved_and_exported_models_predict_alike(fit, tmp_path):
    fit.save(tmp_path / "model.json")
    loaded = pyglm.load(tmp_path / "model.json")
    assert str(loaded.summary()) == str(fit.summary())
    with duckdb.connect() as connection:
        connection.register("new", NEW)
        exported = connection.sql(loaded.to_sql("new")).df().iloc[:, -3:]
    assert_allclose(loaded.predict(NEW), fit.predict(NEW), atol=1e-12)
    assert_allclose(exported, fit.predict(NEW), atol=1e-9)


def test_chunks_on_disk_give_the_same_fit():
    whole, formula = glm("y ~ x + (1 | g)", D, multinomial()), "y ~ x + (1 | g)"
    parts = glm(formula, [D[:400], D[400:]], multinomial(), control=Control(memory=0))
    assert_allclose(parts.fitted, whole.fitted, atol=1e-6)


def test_a_bound_that_binds_is_a_fixed_value():
    bounded, fixed = (
        glm("y ~ x + (1 | g)", D, multinomial(), bounds={"b:x": (low, 0.1)}) for low in (None, 0.1)
    )
    assert bounded.at_bounds == ["b:x"]
    assert bounded.loglik == pytest.approx(fixed.loglik, abs=1e-7)


def test_simulated_classes_follow_the_groups_only_if_conditional(fit):
    shares = fit.fitted["b"].groupby(D.g).mean()
    for conditional in (True, False):
        draws = (fit.simulate(30, seed=1, conditional=conditional) == "b").mean(axis=1)
        assert (draws.groupby(D.g).mean().corr(shares) > 0.9) == conditional
