"""Parity with R's emmeans and marginaleffects, on data from MASS."""

import json
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import pyglm
from pyglm import glm

REFERENCE = json.loads((Path(__file__).parents[1] / "reference" / "contrasts.json").read_text())
CASES = REFERENCE["cases"]


@pytest.fixture(scope="module")
def fitted(mass):
    @cache
    def fit(name):
        model = REFERENCE["models"][name]
        family = getattr(pyglm, model["family"].lower())(model["link"])
        return glm(model["formula"], mass(model["data"]), family, **dict(model["options"]))

    return fit


@pytest.mark.parametrize("case", CASES, ids=[f"{c['method']}-{c['model']}" for c in CASES])
def test_agrees_with_r(case, fitted):
    arguments = dict(case["arguments"])
    table = getattr(fitted(case["model"]), case["method"])(**arguments)
    assert set(table) == set(case["columns"])
    if case["labels"]:
        assert table.index.to_frame().astype(str).to_numpy().tolist() == case["labels"]
    for name, values in case["columns"].items():
        # R's ptukey is a complement, good to 1e-13 or so; and an interval may end close to zero.
        width = 1e-6 * np.nan_to_num(table.se.min())
        atol = {"p_value": 1e-12, "lower": width, "upper": width}.get(name, 0)
        assert_allclose(table[name], np.array(values, float), 1e-6, atol, err_msg=name)


def test_class_probabilities(mass):
    fit = glm("Sat ~ Infl * Cont + Type", mass("housing"), "multinomial", weights="Freq")
    table = fit.emmeans("Infl")
    assert table.index.names == ["Infl", "class"]
    for name, expected in REFERENCE["multinomial"].items():
        assert_allclose(table[name], expected, rtol=1e-6)
