import numpy as np
import pytest
from numpy.testing import assert_allclose

from pyglm import SeparationWarning, gaussian, glm


def test_influence_is_that_of_r(case):
    fit, r = case
    assert_allclose(fit.influence().iloc[r["rows"]], r["influence"], rtol=2e-6)


def test_dfbetas_are_those_of_r(case):
    fit, r = case
    table = fit.dfbetas()
    assert table[fit.aliased].isna().all(axis=None)
    actual = table.drop(columns=fit.aliased).iloc[r["rows"][1:4]]
    assert_allclose(actual, r["dfbetas"], rtol=1e-6, atol=1e-8)


def test_dfbetas_of_least_squares_are_exact(simulated):
    data = simulated()
    fit, without = (glm("amount ~ x + g", d, weights="w") for d in (data, data[1:]))
    se = fit.se * np.sqrt(without.dispersion / fit.dispersion)
    assert_allclose(fit.dfbetas().iloc[0], (fit.coef - without.coef) / se, rtol=1e-8)


def test_excluded_rows_are_padded(simulated):
    data = simulated().set_axis(np.arange(300)[::-1])
    data.loc[[5, 7], "x"] = np.nan
    padded, omitted = (glm("count ~ x", data, "poisson", na_action=a) for a in ("exclude", "omit"))
    for name in ("influence", "dfbetas"):
        table = getattr(padded, name)()
        assert table.index.equals(data.index)
        assert table.dropna().equals(getattr(omitted, name)())


def test_rows_that_are_fitted_exactly_or_not_at_all(simulated):
    data = simulated()
    data.loc[0, ["f", "count"]] = "single", 3
    data.loc[1, "w"] = 0.0
    data.loc[2:9, ["f", "count"]] = "zeros", 0
    with pytest.warns(SeparationWarning):
        fit = glm("count ~ x + f", data, "poisson", weights="w")
    table = fit.influence()
    assert table["hat"][0] == 1 and table.iloc[0, 1:].isna().all()
    assert (table[1:10] == 0).all(axis=None)
    assert table["hat"].sum() == pytest.approx(fit.rank - 1)
    assert np.isfinite(fit.dfbetas().drop(columns="fzeros")).all(axis=None)


def test_leverage_keeps_its_digits_with_slopes_on_a_far_origin(simulated):
    data = simulated(20_000, 30)
    near = glm("amount ~ g * x + f", data).influence()["hat"]
    far = glm("amount ~ g * x + f", data.assign(x=data["x"] + 1e6)).influence()["hat"]
    assert_allclose(far, near, rtol=1e-7)


def test_a_separated_row_keeps_its_misfit():
    rows = {"y": [1, 2, 3, 4, 2, -3, 1, -2, 5, 7, 6, 8], "g": list("aaaabbbbcccc")}
    with pytest.warns(SeparationWarning):
        fit = glm("y ~ g", rows, gaussian("log"))
    expected = np.array([2, -3, 1, -2]) / fit.dispersion**0.5  # the mean is 0, with no leverage
    assert_allclose(fit.influence()["rstandard"][4:8], expected)
