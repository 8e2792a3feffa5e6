import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from pyglm import glm, poisson

duckdb = pytest.importorskip("duckdb")


@pytest.mark.parametrize("unseen", ["base", "average"])
def test_a_separated_slope_of_one_level_leaves_new_levels_finite(unseen):
    rng = np.random.default_rng(0)
    d = pd.DataFrame({"g": np.arange(200) % 10, "x": rng.normal(size=200)})
    d["z"], d["y"] = rng.normal(size=200), rng.poisson(4, 200)
    own = d.g == 3  # which has a count only at its largest x
    d.loc[own, "y"] = 5 * (d.x[own] == d.x[own].max())
    fit = glm("y ~ z | g[x]", d, poisson())
    assert (fit.fitted == 0).sum() == 19
    new = d.head(5).assign(g=99)
    found = fit.predict(new, unseen=unseen)
    assert ((found > 0) & np.isfinite(found)).all()
    query = fit.to_sql("new", unseen=unseen)
    assert_allclose(duckdb.connect().register("new", new).sql(query).df().prediction, found, 1e-9)
