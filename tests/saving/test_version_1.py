"""Files that the first release wrote. Every later one must open them: never write them again."""

import json
from pathlib import Path

import pytest
from numpy.testing import assert_allclose

from pyglm import load

FOLDER = Path(__file__).parent
CASES = json.loads((FOLDER.parent / "reference/saved.json").read_text())


@pytest.mark.parametrize("name", CASES)
def test_predictions_are_those_of_r(name):
    fit, case = load(FOLDER / f"version_1/{name}.json"), CASES[name]
    assert_allclose(fit.predict(case["new"]), case["fit"], rtol=1e-6)
    assert "Residual deviance" in str(fit.summary())
    if "se" in case:
        assert_allclose(fit.predict(case["new"], se_fit=True)["se"], case["se"], rtol=1e-6)
        assert fit.aic == pytest.approx(case["aic"], rel=1e-8)
