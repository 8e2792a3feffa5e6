"""Hard but legitimate fits, against answers from 50-digit arithmetic."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import pyglm

FOLDER = Path(__file__).parents[1] / "hard_cases"
CASES = json.loads((FOLDER / "cases.json").read_text())


def fit_case(case, copies=1):
    data = pd.read_csv(FOLDER / case["data"], dtype=str)
    data = data.apply(lambda x: x if x[0].isalpha() else x.map(float))  # to the last bit
    data = data.iloc[np.tile(np.arange(len(data)), copies)]
    family = getattr(pyglm, case["family"])(link=case["link"])
    return pyglm.glm(case["formula"], data, family, weights=case["weights"], offset=case["offset"])


def floats(values):
    return np.array(list(values), dtype=float)


@pytest.mark.parametrize("rows", [1, 100_000])
@pytest.mark.parametrize("case", CASES, ids=lambda case: case["kind"])
def test_hard_case(case, rows):
    """Stacked copies of the rows have the same optimum, and take the path of large data."""
    expect, n = case["expect"], len(pd.read_csv(FOLDER / case["data"]))
    copies = -(-rows // n)
    if expect["outcome"] == "separation":
        with pytest.warns(pyglm.SeparationWarning) as caught:
            fit = fit_case(case, copies)
        assert len(caught) == 1
        assert fit.separation == expect["infinite"]
        assert np.isinf(fit.coef[fit.separation]).all() and fit.se[fit.separation].isna().all()
        assert fit.converged and fit.fitted.notna().all()
        return
    fit, rtol = fit_case(case, copies), expect["rtol"]
    assert fit.converged and fit.rank == expect["rank"]
    assert list(fit.coef.index) == list(expect["coef"])
    np.testing.assert_allclose(fit.coef, floats(expect["coef"].values()), rtol)
    deviance = pytest.approx(expect["deviance"], rel=rtol, abs=0 if expect["deviance"] else rtol)
    assert fit.deviance / copies == deviance
    nobs = fit.nobs / copies
    scale = copies if fit.family.dispersion else fit.df_residual / (nobs - fit.rank)
    np.testing.assert_allclose(fit.se * scale**0.5, floats(expect["se"].values()), rtol)
    if "theta" in expect:
        assert fit.theta == pytest.approx(expect["theta"] or np.inf, rel=rtol)
