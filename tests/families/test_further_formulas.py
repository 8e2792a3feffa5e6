"""Second formulas, collinear columns and limits, in families with several linear predictors."""

import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose

import pyglm
from pyglm import beta, glm, hurdle, load, negative_binomial, zero_inflated
from tests.families.test_every_method import data


def names(fit, prefix):
    return [name.removeprefix(prefix) for name in fit.coef.index if name.startswith(prefix)]


def test_a_dot_in_an_update_is_what_that_part_had():
    fit = glm("share ~ x | z", data(), beta())
    assert names(fit.update(". ~ . | . + noise"), "dispersion_") == ["(Intercept)", "z", "noise"]
    assert names(fit.update(dispersion="~ . - z"), "dispersion_") == ["(Intercept)"]
    fit = glm("count ~ x", data(), hurdle()).update(". ~ . + g | .")
    assert names(fit, "zero_") == ["(Intercept)", "x"]
    fit = glm("amount ~ x", data()).update(dispersion="~ . + z")
    assert names(fit, "dispersion_") == ["(Intercept)", "z"]


@pytest.mark.parametrize(
    ("response", "family"),
    [("count", hurdle()), ("count", zero_inflated(negative_binomial())), ("share", beta())],
    ids=str,
)
def test_a_collinear_column_changes_no_other_effect(response, family):
    rows = data().dropna().assign(twin=lambda d: 2 * d["x"])
    plain, fit = (glm(f"{response} ~ z + {x}", rows, family) for x in ("x", "x + twin"))
    assert_allclose(fit.margins("z"), plain.margins("z"), rtol=1e-5)
    assert_allclose(fit.predict(rows[:3]), plain.fitted[:3], rtol=1e-6)
    assert fit.margins("x")["estimate"].isna().all()


def test_margins_without_excess_zeros_are_the_poisson_ones():
    rows = data().assign(y=np.random.default_rng(1).binomial(4, 0.4, 400))
    rows.loc[abs(rows["x"]) > 1, "y"] = 2  # zeros at an end of x would be excess ones
    with pytest.warns(pyglm.SeparationWarning):
        fit = glm("y ~ x", rows, zero_inflated())
    assert_allclose(fit.margins(), glm("y ~ x", rows, "poisson").margins(), rtol=1e-4)


@pytest.mark.parametrize(
    ("formula", "family"),
    [
        ("share ~ {} g + x", beta()),
        ("count ~ {} g + x | z", hurdle()),
        ("grade ~ {} g", pyglm.ordinal()),
    ],
    ids=str,
)
def test_a_main_formula_without_an_intercept_is_the_same_model(formula, family, tmp_path):
    plain, fit = (glm(formula.format(start), data(), family) for start in ("", "0 +"))
    fit.save(tmp_path / "model.json")
    assert fit.aic == pytest.approx(plain.aic) and "ga" in fit.coef.index
    assert_allclose(load(tmp_path / "model.json").predict(data()), plain.predict(data()), rtol=1e-6)


def test_paths_take_them():
    options = {"folds": 2, "n_lambdas": 3}
    for cv in (
        pyglm.cv_glm("count ~ x + g | z", data(), hurdle(), **options),
        pyglm.cv_glm("count ~ x + g", data(), hurdle(), zero="~ z", **options),
    ):
        assert names(cv.fit(), "zero_") == ["(Intercept)", "z"]


@pytest.mark.parametrize("seed", range(6))
def test_the_optimum_does_not_depend_on_where_a_column_has_its_zero(seed):
    rng = np.random.default_rng(seed)
    z = rng.exponential(size=120)
    y = rng.negative_binomial(0.3, 0.15, 120) * (rng.logistic(size=120) > 1 - 5 * z)
    with warnings.catch_warnings(action="ignore", category=pyglm.SeparationWarning):
        family = zero_inflated(negative_binomial())
        fits = [glm("y ~ 1 | z", {"y": y, "z": own}, family) for own in (z, z.max() - z)]
    assert fits[0].loglik == pytest.approx(fits[1].loglik)
