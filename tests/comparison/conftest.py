import json
from pathlib import Path

import pandas as pd
import pytest

import pyglm

TERMS = "x * g + z + h"
MODELS = {
    "logit": (f"yes ~ {TERMS}", pyglm.binomial(), {}),
    "probit": (f"cbind(s, 6 - s) ~ {TERMS}", pyglm.binomial("probit"), {}),
    "poisson": (f"count ~ {TERMS}", pyglm.poisson(), {"offset": "log(t)"}),
    "quasipoisson": (f"count ~ {TERMS} + offset(log(t))", pyglm.quasipoisson(), {"weights": "w"}),
    "gaussian": (f"amount ~ {TERMS}", pyglm.gaussian(), {"weights": "w"}),
    "gamma": (f"amount ~ {TERMS}", pyglm.gamma(), {}),
    "inverse_gaussian": (f"amount ~ {TERMS}", pyglm.inverse_gaussian("log"), {}),
    "negbin": (f"count ~ {TERMS}", pyglm.negative_binomial(), {}),
    "no_intercept": (f"count ~ 0 + {TERMS}", pyglm.poisson(), {}),
    "aliased": ("amount ~ x * g + z + I(2 * z) + h", pyglm.gaussian(), {}),
}


@pytest.fixture(scope="session")
def reference():
    return json.loads((Path(__file__).parents[1] / "reference/comparing.json").read_text("utf-8"))


@pytest.fixture(scope="session")
def data(reference):
    return pd.DataFrame(reference["data"])


@pytest.fixture(scope="session")
def fits(data):
    return {
        name: pyglm.glm(formula, data, family, **options)
        for name, (formula, family, options) in MODELS.items()
    }


@pytest.fixture(params=MODELS)
def name(request):
    return request.param
