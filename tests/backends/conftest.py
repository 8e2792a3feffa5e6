"""A table that is awkward to read in chunks, and parts small enough to make many of it."""

import numpy as np
import pandas as pd
import pytest

from pyglm.data import partition


@pytest.fixture
def small_parts(monkeypatch):
    monkeypatch.setattr(partition, "MOST_ROWS", 500)


@pytest.fixture(scope="session")
def policies():
    """Sorted by `zone`, `year` and `x`, so that no chunk has all the levels or a fair sample."""
    rng, n = np.random.default_rng(6), 3000
    data = pd.DataFrame(
        {
            "zone": np.repeat(["west", "North", "east", "South"], n // 4),
            "year": np.repeat([2011, 2009, 100000], n // 3),
            "x": np.sort(rng.gamma(3, 1, n)),
            "z": rng.normal(size=n).round(1),
            "kind": rng.choice(["a", "B", "c"], n),
            "urban": rng.random(n) < 0.4,
            "day": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 900, n), "D"),
            "exposure": rng.uniform(0.2, 1, n),
            "w": rng.integers(0, 4, n),
            "firm": rng.integers(0, 40, n),
        }
    )
    mu = np.exp(0.2 * data["z"] + 0.3 * data["urban"] + 0.05 * data["x"]) * data["exposure"]
    data["claims"] = rng.poisson(rng.gamma(2, mu / 2))
    data["cost"] = rng.gamma(2, mu)
    data["lapsed"] = np.where(rng.random(n) < mu / (1 + mu), "yes", "no")
    data["gappy"] = data["kind"].sample(frac=1, random_state=1).to_numpy()
    data.loc[:1100, "gappy"] = None
    data.loc[rng.random(n) < 0.05, "z"] = np.nan
    return data


@pytest.fixture(scope="session")
def assert_same():
    def check(fit, expected):
        assert list(fit.coef.index) == list(expected.coef.index)
        assert (fit.nobs, fit.omitted) == (expected.nobs, expected.omitted)
        np.testing.assert_allclose(fit.coef, expected.coef, rtol=1e-8, atol=1e-8)
        np.testing.assert_allclose(fit.se, expected.se, rtol=1e-8)
        np.testing.assert_allclose(fit.deviance, expected.deviance, rtol=1e-8)
        np.testing.assert_allclose(fit.null_deviance, expected.null_deviance, rtol=1e-8)

    return check
