"""What the examples in docstrings take for granted."""

from typing import Any

import numpy as np
import pandas as pd
import pytest

import pyglm
from pyglm.datasets import simulated_ads


@pytest.fixture(autouse=True, scope="session")
def _example_names(doctest_namespace: dict[str, Any]) -> None:
    doctest_namespace.update({name: getattr(pyglm, name) for name in pyglm.__all__})
    doctest_namespace.update(np=np, pd=pd, ads=simulated_ads())
