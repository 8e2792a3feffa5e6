import tracemalloc
import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

from pyglm import GLMError, SeparationWarning, glm, glm_fit, poisson


def test_treatment_contrasts_give_the_exponentiated_coefficients(rows):
    fit = glm("count ~ g * h + x", rows, poisson(), offset="log(t)")
    table = fit.relativities(vcov="HC0")
    assert list(table.loc["g"].index) == ["a", "b", "c"]
    assert list(table.loc["g:h"].query("not base").index) == ["b:v", "c:v"]
    assert (table[table.base][["relativity", "lower", "upper"]] == 1).all(axis=None)
    expected = fit.tidy(True, vcov="HC0").rename(columns={"estimate": "relativity"})
    columns = ["relativity", "lower", "upper", "se", "p_value"]
    assert_allclose(table[~table.base][columns], expected[columns])


@pytest.mark.parametrize("coding", ["sum", "helmert", "poly", "sas"])
@pytest.mark.parametrize("terms", ["g * h * x", "g / h + factor(k)"])
def test_the_coding_changes_nothing(rows, coding, terms):
    expected = glm(f"count ~ {terms}", rows, poisson()).relativities()
    fit = glm(f"count ~ {terms}", rows, poisson(), contrasts={"g": coding, "h": coding})
    assert_frame_equal(fit.relativities({"g": "a", "h": "u"}), expected, rtol=1e-7)


def test_another_base_is_another_reference_level(rows):
    fit = glm("count ~ factor(k) * h", rows, poisson())
    refit = glm("count ~ C(k, Treatment(3)) * h", rows, poisson())
    assert_allclose(fit.relativities({"k": 3}) * 1.0, refit.relativities() * 1.0, rtol=1e-7)


@pytest.mark.parametrize(
    "terms", ["0 + g + h", "0 + g:h", "0 + g / h", "h + g:x", "g * h + h:x + x"]
)
def test_their_product_is_the_prediction(rows, terms):
    fit = glm(f"count ~ {terms}", rows, poisson(), contrasts={"h": "sum"})
    product = np.ones(len(rows))
    for (term, cell), ratio in fit.relativities().relativity.items():
        names = [name for name in term.split(":") if name in "gh"]
        inside = (rows[names] == cell.split(":")).all(axis=1) if names else True
        product *= ratio ** (inside * (rows.x if "x" in term else 1))
    assert_allclose(product, fit.fitted)


def test_undefined_cells(rows):
    rows.loc[rows.k == 2, "count"] = 0
    with pytest.warns(SeparationWarning):
        fit = glm("count ~ g * h + factor(k)", rows.query("g != 'c' or h != 'v'"), poisson())
    table = fit.relativities()
    assert list(table.index[table.relativity.isna()]) == [("g:h", "c:v")]
    assert table.relativity["factor(k)", "2"] == 0


def test_a_matrix_fit(rows):
    fit = glm_fit(rows[["x", "d"]], rows["count"], poisson(), add_intercept=True)
    assert_allclose(fit.relativities().relativity, np.exp(fit.coef))


def test_bad_input(rows):
    with pytest.raises(GLMError, match="log or logit link"):
        glm("count ~ g", rows).relativities()
    fit = glm("count ~ g + x", rows, poisson())
    for base, message in [({"x": 1}, "not a factor"), ({"g": 1}, "no level"), ("g", "must map")]:
        with pytest.raises(GLMError, match=message):
            fit.relativities(base)


def test_a_factor_of_very_many_levels_needs_no_square_matrix():
    levels = np.arange(60_000) % 20_000
    y = 1 + np.random.default_rng(0).poisson(3, len(levels))
    fit = glm("y ~ factor(k)", {"k": levels, "y": y}, poisson())
    tracemalloc.start()
    table = fit.relativities({"k": 7}).loc["factor(k)"]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    totals = np.bincount(levels, y)
    assert_allclose(table.relativity, totals / totals[7])
    assert peak < 2**26


def test_credibility_is_buhlmann_and_straubs(rows):
    rows["area"] = np.sqrt(rows.index).astype(int)
    rows["count"] *= 1 + rows.area % 3
    fit = glm("count ~ s(x, k = 4) + h + (1 | area)", rows, poisson(), offset="log(t)")
    table, effects = fit.relativities(level=0.9), fit.ranef(sd=True)["area"]
    assert list(table.index.unique("term")) == ["(Intercept)", "h", "area"]
    expected, variance = fit.fitted.groupby(rows.area).sum(), fit.var_corr().variance[0]
    assert_allclose(table.credibility["area"], expected / (expected + 1 / variance), 1e-6)
    assert_allclose(np.log(table.relativity["area"]), effects["(Intercept)"])
    assert_allclose(np.log(table.upper["area"]), effects @ [1, 1.644853627])
    assert table.credibility["h"].isna().all() and table.base.dtype == bool


def test_no_credibility_without_variance(rows):
    rows["same"] = np.arange(len(rows)) // 3 % 2 + np.arange(len(rows)) // 6 % 2
    rows["area"] = np.arange(len(rows)) % 3
    with warnings.catch_warnings(action="ignore"):
        table = glm("same ~ 1 + (1 | area)", rows, poisson()).relativities().loc["area"]
    assert (table.credibility == 0).all() and (table.relativity == 1).all()


def test_absorbed_factors_complete_the_product(rows):
    fit = glm("count ~ x | g + k", rows, poisson())
    table = fit.relativities().relativity
    product = table["(Intercept)"].item() * table["x"].item() ** rows.x
    assert_allclose(
        product * rows.g.map(table["g"]) * rows.k.astype(str).map(table["k"]), fit.fitted
    )
