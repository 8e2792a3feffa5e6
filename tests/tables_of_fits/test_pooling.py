import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from pyglm import GLMError, GLMWarning, SeparationWarning, glm, lasso, pool, survey


@pytest.fixture
def imputed(births):
    i = np.arange(1, len(births) + 1)
    return [
        births.assign(lwt=births.lwt.mask(i % 4 == 0, 90 + i * k * 37 % 83)) for k in range(1, 6)
    ]


@pytest.mark.parametrize(
    ("name", "formula", "family", "df"),
    [
        ("logit", "low ~ age + lwt + factor(race)", "binomial", None),
        ("gaussian", "bwt ~ age + lwt", "gaussian", None),
        ("large", "bwt ~ age + lwt", "gaussian", np.inf),
    ],
)
def test_parity_with_mice(r, imputed, name, formula, family, df):
    table = pool((glm(formula, data, family) for data in imputed), df=df)
    assert_allclose(table, pd.DataFrame(r[name])[table.columns], rtol=1e-6)


@pytest.mark.parametrize(
    ("formula", "family"), [("race ~ lwt", "multinomial"), ("ftv ~ age + I(2 * age)", "poisson")]
)
def test_equal_imputations_add_nothing(births, formula, family):
    fit = glm(formula, births, family)
    table = pool([fit, fit], exponentiate=True, vcov="HC1", level=0.9, df=np.inf)
    expected = fit.tidy(True, vcov="HC1", level=0.9)
    assert list(table.index) == list(expected.index)
    assert_allclose(table[expected.columns], expected, rtol=1e-9)
    assert table["fmi"].max() == 0


def test_a_design_gives_its_covariance_and_degrees_of_freedom(births):
    fit = glm("bwt ~ lwt", births, design=survey("lwt", ids="age"))
    table, df = pool([fit, fit]), fit.df_wald
    assert df < births.age.nunique()
    assert_allclose(table["se"], fit.se)
    assert_allclose(table["df"], df * (df + 1) / (df + 3))


def test_transforms_must_mean_the_same_in_each_imputation(imputed):
    with pytest.warns(GLMWarning, match=r"of 'poly\(lwt, 2\)' differ"):
        pool([glm("bwt ~ poly(lwt, 2) + scale(age)", data) for data in imputed])
    fixed = "bwt ~ ns(lwt, knots=120, Boundary.knots=c(80, 250)) + poly(lwt, 2, raw=True):smoke"
    assert pool([glm(fixed, data) for data in imputed])["se"].notna().all()


def test_fits_must_be_of_one_model(births):
    fit = glm("low ~ age + factor(race)", births, "binomial")
    with pytest.warns(SeparationWarning):
        separated = fit.update(data=births.assign(low=births.low * (births.race < 3)))
    others = {
        "families": fit.update(family="poisson"),
        "responses": fit.update("smoke ~ ."),
        r"coefficients 'factor\(race\)3'": fit.update(subset="race < 3"),
        "order": fit.update(". ~ factor(race) + age"),
        "aliased": fit.update(data=births.assign(age=1)),
        "penalised": fit.update(penalty=lasso(0.1)),
        "infinite estimates": separated,
    }
    for message, other in others.items():
        with pytest.raises(GLMError, match=message):
            pool([fit, other])
    with pytest.raises(GLMError, match="two or more"):
        pool([fit])
    with pytest.raises(GLMError, match="df=0"):
        pool([fit, fit], df=0)
