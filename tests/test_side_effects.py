"""The caller's process is left as it was."""

import warnings
from concurrent.futures import ThreadPoolExecutor

import pytest

from pyglm import GLMWarning, glm
from tests.tables import line

pytestmark = pytest.mark.filterwarnings(
    "ignore::pyglm.SeparationWarning", "ignore::pyglm.BoundaryWarning"
)


def test_fits_on_threads_leave_the_process_as_it_was():
    import dask.dataframe as dd
    from threadpoolctl import threadpool_info

    def state():
        return [pool["num_threads"] for pool in threadpool_info()], [
            f for f in warnings.filters if f[2] is GLMWarning
        ]

    tables = [line(n) for n in (20_000, 30_000, 50_000, 80_000)] * 3 + [
        dd.from_pandas(line(2000), npartitions=2)
    ] * 8
    glm("y ~ ns(x, 12) + g", tables[0])
    before = state()
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda table: glm("y ~ ns(x, 12) + g", table), tables))
    assert state() == before


def test_a_fit_outlives_its_cluster():
    import dask.dataframe as dd
    from distributed import Client

    with Client(n_workers=1, host="127.0.0.1", dashboard_address=None):
        fit = glm("y ~ x + g", dd.from_pandas(line(), npartitions=3))
    assert "AIC" in str(fit.summary())
