"""Files of every format version. Each later release must open them: never write them again."""

import json
from pathlib import Path

import pandas as pd
import pytest
from numpy.testing import assert_allclose

from pyglm import GLMError, load

FOLDER = Path(__file__).parent
CASES = json.loads((FOLDER.parent / "reference/saved.json").read_text())
TERMS = json.loads((FOLDER.parent / "reference/saved_terms.json").read_text())


@pytest.mark.parametrize("version", [1, 2, 3])
@pytest.mark.parametrize("name", CASES)
def test_predictions_are_those_of_r(name, version):
    fit, case = load(FOLDER / f"version_{version}/{name}.json"), CASES[name]
    assert_allclose(fit.predict(case["new"]), case["fit"], rtol=1e-6)
    assert "Residual deviance" in str(fit.summary())
    if "se" in case:
        assert_allclose(fit.predict(case["new"], se_fit=True)["se"], case["se"], rtol=1e-6)
        assert fit.aic == pytest.approx(case["aic"], rel=1e-8)


@pytest.mark.parametrize(
    ("name", "reference", "case", "tolerance"),
    [
        ("gee", "correlated", "ohio unstructured", 1e-6),
        ("survey", "surveys", "logistic", 1e-6),
        ("zero_inflated", "zero_inflated", "own", 2e-3),  # R differentiates numerically
    ],
)
@pytest.mark.parametrize("version", [2, 3])
def test_what_version_2_added(name, reference, case, tolerance, version):
    fit = load(FOLDER / f"version_{version}/{name}.json")
    r = json.loads((FOLDER.parent / f"reference/{reference}.json").read_text())[case]
    expected = [pd.Series(r[key]) for key in ("coef", "se")]
    assert_allclose([fit.coef, fit.se], expected, rtol=tolerance)


@pytest.mark.parametrize("name", TERMS)
def test_what_version_3_added(name):
    fit, case = load(FOLDER / f"version_3/{name}.json"), TERMS[name]
    assert_allclose(fit.predict(case["new"]), case["fit"], rtol=1e-5)
    assert fit.formula.partition(" ")[0] in str(fit.summary())
    if case["se"]:
        assert_allclose(fit.predict(case["new"], se_fit=True)["se"], case["se"], rtol=1e-3)


@pytest.mark.parametrize(
    "change",
    [
        lambda file: file["model"]["terms"][0].update(type="smooth"),
        lambda file: file["coefficients"]["covariance"].update(type="bayesian"),
        lambda file: file["parameters"].append({"name": "rho", "value": 1}),
        lambda file: file["coefficients"]["predictors"].pop(),
    ],
)
def test_what_would_be_misread_is_refused(change, tmp_path):
    file = json.loads((FOLDER / "version_2/zero_inflated.json").read_text())
    del file["sha256"]
    change(file)
    (tmp_path / "model.json").write_text(json.dumps(file))
    with pytest.raises(GLMError, match="must be"):
        load(tmp_path / "model.json")
