import numpy as np
import pytest
from numpy.testing import assert_allclose

from pyglm import GLMError, SeparationWarning, binomial, gamma, glm, load, poisson

LOW = "low ~ age + lwt + factor(race) + smoke"


def test_tidy_agrees_with_r(reference, mass):
    fit = glm("bwt ~ lwt + smoke", mass("birthwt"), gamma("log"))
    assert_allclose(fit.tidy(), reference["tidy"], rtol=1e-6)
    ratios = ["estimate", "lower", "upper"]
    assert_allclose(fit.tidy(True)[ratios], np.exp(fit.tidy()[ratios]))
    assert_allclose(fit.tidy(True).se, fit.se)


def test_odds_ratios_agree_with_r(reference, mass):
    table = glm(LOW, mass("birthwt"), binomial()).odds_ratios(level=0.9)
    assert_allclose(table[["estimate", "lower", "upper"]], reference["odds_ratios"], rtol=1e-7)


def test_glance_agrees_with_r(reference, mass):
    claims = "Claims ~ factor(District) + Age + offset(log(Holders))"
    fits = {
        "low": glm(LOW, mass("birthwt"), binomial()),
        "claims": glm(claims, mass("Insurance"), poisson()),
    }
    for name, fit in fits.items():
        expected = reference["glance"][name]
        assert_allclose(fit.glance()[list(expected)], [list(expected.values())], rtol=1e-9)


def test_a_gaussian_fit_has_the_usual_r2(rows):
    figures = glm("z ~ x", rows).glance().iloc[0]
    assert_allclose(figures.r2_deviance, rows.x.corr(rows.z) ** 2)
    assert np.isnan(figures.r2_mcfadden)


def test_other_intervals(rows):
    fit = glm("count ~ x + g", rows, poisson())
    assert_allclose(fit.tidy(vcov="HC1").se ** 2, np.diag(fit.vcov(type="HC1")))
    profile = fit.rate_ratios(method="profile", level=0.8)
    assert_allclose(profile[["lower", "upper"]], np.exp(fit.confint(0.8))[1:])
    with pytest.raises(GLMError, match="no covariance"):
        fit.tidy(vcov="HC1", method="profile")
    with pytest.raises(GLMError, match="need the logit link"):
        fit.odds_ratios()


def test_undefined_coefficients_keep_their_rows(rows):
    rows.loc[rows.g == "c", "count"] = 0
    with pytest.warns(SeparationWarning):
        table = glm("count ~ g + x + I(2 * x)", rows, poisson()).tidy(exponentiate=True)
    assert table.estimate["gc"] == 0
    assert table.loc["I(2 * x)"].isna().all()


def test_naming_a_tables_axes_leaves_the_next_alone(rows):
    fit = glm("y ~ x + g", rows, "binomial")
    for read in (fit.tidy, fit.margins, fit.influence, fit.vif, fit.lift):
        read().columns.name = "figure"
        assert read().columns.name is None


def test_it_prints_whole_at_80_columns():
    data = {"y": [1, 3, 2, 5, 9], "a rather long name": [1e-7, 2e-7, 4e-7, 3e-7, 8e-7]}
    lines = repr(glm("y ~ `a rather long name`", data).tidy()).splitlines()
    assert max(map(len, lines)) <= 80 and "..." not in "".join(lines)
    assert {"estimate", "se", "statistic", "p_value", "lower", "upper"} <= set(
        " ".join(lines).split()
    )


def test_a_firth_fit_has_the_same_tests_everywhere(tmp_path):
    data = {"b": [1, 1, 1, 1, 0, 1, 0, 0, 0, 1, 0, 0], "q": [1] * 4 + [0] * 8}
    fit = glm("b ~ q", data, "binomial", method="firth")
    fit.save(tmp_path / "model.json")
    for table in (fit.tidy(), fit.relativities(), load(tmp_path / "model.json").tidy()):
        assert table["p_value"].iloc[1] == pytest.approx(fit.drop1()["p_value"].iloc[1])
