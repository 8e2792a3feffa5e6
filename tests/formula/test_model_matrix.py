"""Written and generated formulas against R's model.matrix, on each way of holding factors."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from pyglm import glm, model_matrix
from pyglm.formula import layout, structure

REFERENCE = json.loads((Path(__file__).parents[1] / "reference/formulas.json").read_text("utf-8"))
DATA = pd.DataFrame(REFERENCE["data"])


@pytest.fixture(params=["dummies", "codes", "absorbed"])
def path(request, monkeypatch):
    """Sends small data the way of large: merged factor codes, and a large factor set apart."""
    if request.param != "dummies":
        monkeypatch.setattr("pyglm.design.costs.DUMMY_VALUES", 0)
    if request.param == "absorbed":
        monkeypatch.setattr(layout, "_ABSORBED_FROM", 2)
    structure._structure.cache_clear()
    yield request.param
    structure._structure.cache_clear()


def test_names_order_and_values(path):
    for case in REFERENCE["cases"]:
        formula = case["formula"]
        X = model_matrix(formula, DATA, case.get("contrasts"))
        assert (list(X.columns), len(X)) == (case["names"], case["rows"]), formula
        sums = np.cos(X.index + 1.0) @ X.to_numpy()
        np.testing.assert_allclose(sums, case["sums"], rtol=1e-7, atol=1e-9, err_msg=formula)


@pytest.mark.filterwarnings("ignore:.*not estimable")
def test_fits_are_least_squares_on_that_matrix(path):
    for case in REFERENCE["cases"][-300::3]:
        formula, contrasts = case["formula"], case.get("contrasts")
        X = model_matrix(formula, DATA, contrasts)
        fit = glm(formula, DATA, contrasts=contrasts)
        A = X.to_numpy()
        ranks = [np.linalg.matrix_rank(A[:, : j + 1]) for j in range(A.shape[1])]
        assert fit.aliased == list(X.columns[np.diff([0, *ranks]) == 0]), formula
        expected = A @ np.linalg.lstsq(A, DATA["y"][X.index], rcond=None)[0]
        np.testing.assert_allclose(fit.fitted, expected, atol=1e-8, err_msg=formula)
        last = X.index[-1]
        assert fit.predict(DATA.loc[[last]])[last] == pytest.approx(expected[-1], abs=1e-8), formula


def test_many_rows_and_a_large_factor():
    rng, n = np.random.default_rng(0), 20_000
    sizes = {"a": 3, "b": 4, "big": 60}
    data = pd.DataFrame({name: rng.integers(k, size=n) for name, k in sizes.items()})
    data["x"], data["y"] = rng.normal(size=(2, n))
    a, b, big = (np.eye(k)[data[name], 1:] for name, k in sizes.items())
    x = data[["x"]].to_numpy()
    X = np.hstack([np.ones((n, 1)), big, a, b, x, a * b[:, :1], a * b[:, 1:2], a * b[:, 2:], b * x])
    fit = glm("y ~ factor(big) + factor(a) * factor(b) + x * factor(b)", data)
    assert fit.training.design.absorbed is not None
    np.testing.assert_allclose(fit.coef, np.linalg.lstsq(X, data["y"], rcond=None)[0], atol=1e-10)
