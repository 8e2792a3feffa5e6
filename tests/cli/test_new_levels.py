"""New, rare and missing levels, from a file to its scores."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from pyglm import glm
from pyglm.cli import main


@pytest.mark.parametrize("unseen", ["base", "average"])
def test_every_row_is_scored(unseen, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(3)
    data = pd.DataFrame(
        {
            "zip": np.repeat(["02134", "10001", "00501", "94110"], [50, 40, 6, 4]),
            "g": rng.choice(["a", "b", "c"], 100),
            "h": rng.choice(np.array(["u", "v", None]), 100),
            "y": rng.normal(size=100),
        }
    )
    new = pd.DataFrame({"zip": ["02134", "07030"], "g": ["new", "a"], "h": [None, None]})
    data.to_csv("data.csv", index=False)
    new.to_csv("new.csv", index=False)
    formula = "y ~ lump(zip, min=10) + relevel(g, 'largest') + addNA(h)"
    assert not main(["fit", "data.csv", formula, "--save", "model.json"])
    assert not main(["predict", "model.json", "new.csv", "--unseen", unseen, "-o", "scores.csv"])
    found = pd.read_csv("scores.csv").prediction
    assert_allclose(found, glm(formula, data).predict(new, unseen=unseen), equal_nan=False)
