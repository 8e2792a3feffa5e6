"""Levels are weighed over all the partitions."""

import dask
import dask.dataframe as dd
import pytest
from numpy.testing import assert_allclose

from pyglm import Control, glm, poisson

FORMULA = (
    "claims ~ lump(firm, min=110) + relevel(zone, 'largest') * z + addNA(gappy)"
    "+ relevel(lump(addNA(cut(x, c(0, 1, 3, 9, 11))), 200), 'largest') + factor(year)"
)


@pytest.mark.usefixtures("small_parts")
@pytest.mark.parametrize("source", ["file", "dask"])
def test_as_in_memory(source, policies, assert_same, tmp_path):
    options = {"weights": "w", "subset": "x > 0.9"}
    expected, new = glm(FORMULA, policies, poisson(), **options), policies.replace({"east": "new"})

    def large(data, name):
        data.to_csv(tmp_path / name, index=False)
        return tmp_path / name if source == "file" else dd.from_pandas(data, npartitions=4)

    with dask.config.set(scheduler="threads"):
        fit = glm(
            FORMULA, large(policies, "a.csv"), poisson(), control=Control(memory=0), **options
        )
        assert_same(fit, expected)
        for unseen in ("base", "average"):
            found = fit.predict(large(new, "b.csv"), unseen=unseen)
            assert_allclose(found, expected.predict(new, unseen=unseen), rtol=1e-7)
