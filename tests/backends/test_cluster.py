"""Dask frames, on threads and on two worker processes."""

import logging
import os
import pickle
import signal
import time

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster

from pyglm import GLMError, glm, lasso
from pyglm.backends import cluster

FORMULA = "claims ~ ns(x, 3) + z + zone + gappy + urban + factor(year) + offset(log(exposure))"


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": logging.CRITICAL}
    options |= {"scheduler_kwargs": {"dashboard": False, "dashboard_address": "127.0.0.1:0"}}
    folder = tmp_path_factory.mktemp("workers")
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, local_directory=folder, **options) as local,
        Client(local) as connected,
    ):
        yield connected


@pytest.fixture
def threads():
    with dask.config.set(scheduler="threads"):
        yield


@pytest.mark.usefixtures("threads")
@pytest.mark.parametrize(
    ("formula", "family", "options"),
    [
        (FORMULA, "negative_binomial", {"weights": "w"}),
        (FORMULA, "poisson", {"penalty": lasso(0.01)}),
        ("kind ~ x + day", "multinomial", {"subset": np.arange(3000) > 800}),
    ],
)
def test_threads(formula, family, options, policies, assert_same, monkeypatch):
    monkeypatch.setattr(cluster, "_FAN_IN", 2)
    frame = dd.from_pandas(policies, npartitions=8)
    frame = frame[frame["zone"] != "east"] if "subset" not in options else frame
    fit = glm(formula, frame, family, **options)
    assert_same(fit, glm(formula, frame.compute(), family, **options))


@pytest.mark.usefixtures("threads")
def test_another_column_of_a_parquet_frame(policies, assert_same, tmp_path):
    dd.from_pandas(policies, npartitions=12).to_parquet(tmp_path)
    fit, expected = (glm("cost ~ x", data) for data in (dd.read_parquet(tmp_path), policies))
    np.testing.assert_allclose(fit.vcov(cluster="firm"), expected.vcov(cluster="firm"), rtol=1e-8)
    assert_same(fit.update(". ~ . + z + zone"), expected.update(". ~ . + z + zone"))


@pytest.mark.usefixtures("threads")
def test_partitions_must_agree(policies):
    parts = [dask.delayed(rows[["cost", "z"]]) for rows in (policies, policies.assign(z="high"))]
    with pytest.raises(GLMError, match="labels in partition 1"):
        glm("cost ~ z", dd.from_delayed(parts, meta=policies[["cost", "z"]], verify_meta=False))


def test_workers(client, policies, assert_same):
    frame = dd.from_pandas(policies.set_axis(policies.index + 7), npartitions=4)
    fit, expected = (glm(FORMULA, data, "poisson") for data in (frame, frame.compute()))
    assert_same(fit, expected)
    for result in (
        lambda fit: fit.anova(),
        lambda fit: fit.vcov(cluster="firm"),
        lambda fit: fit.influence(),
        lambda fit: fit.predict(frame, unseen="nan", se_fit=True),
    ):
        pd.testing.assert_frame_equal(result(fit), result(expected), rtol=1e-7)
    with dask.config.set(scheduler="threads"):
        assert glm(FORMULA, frame, "poisson").coef.equals(fit.coef)


def test_smooths_on_workers(client):
    frame = simulated(3, 300).assign(z=lambda d: np.sin(9 * d.x) + d.g)
    formula = "y ~ s(x, by=factor(g), k=4) + s(z, bs='cr') + ti(x, z, bs=c('tp', 'ps'))"
    fit, expected = (glm(formula, data, "poisson") for data in (frame, frame.compute()))
    assert np.allclose(*(own.predict(frame.head(), se_fit=True) for own in (fit, expected)), 1e-4)
    assert np.allclose(fit.k_check().k_index, expected.k_check().k_index, rtol=1e-3)


def simulated(count, rows, path=None):
    def partition(seed):
        rng = np.random.default_rng([seed, int(path.read_text()) if path else 0])
        x, g = rng.normal(size=rows), rng.integers(0, 5, rows)
        return pd.DataFrame({"x": x, "g": g, "y": rng.poisson(np.exp(0.3 * x + 0.1 * g))})

    return dd.from_map(partition, range(count), meta=partition(0)[:0])


def test_only_sums_travel(client, monkeypatch):
    received, compute = [], cluster._Runner.__call__

    def measured(runner, tasks):
        results = compute(runner, tasks)
        received.append(len(pickle.dumps(results)))
        return results

    monkeypatch.setattr(cluster._Runner, "__call__", measured)
    fit = glm("y ~ bs(x, 4) + factor(g)", simulated(4, 100_000), "poisson")
    assert fit.nobs == 400_000
    assert sum(received) < 400_000 * 24 / 20


@pytest.mark.parametrize(("bundled", "fan_in"), [(2**28, 32), (2**28, 5), (10_000, 5)])
def test_sharing_tasks_changes_no_digit(bundled, fan_in, client, monkeypatch):
    monkeypatch.setattr(cluster, "_TASK_BYTES", bundled)
    monkeypatch.setattr(cluster, "_FAN_IN", fan_in)
    frame, weights = simulated(11, 200), np.arange(2200) % 3
    shared = glm("y ~ x + factor(g)", frame, weights=weights)
    with dask.config.set(scheduler="threads"):
        alone = glm("y ~ x + factor(g)", frame, weights=weights)
        residuals = alone.residuals()
    assert shared.residuals().equals(residuals)


def test_a_closed_client(client):
    with Client(client.scheduler.address):
        fit = glm("y ~ x", simulated(2, 50))
    with pytest.raises(GLMError, match="no longer holds"):
        fit.residuals()


def kill_in_pass(number, client, monkeypatch, meanwhile=lambda: None):
    """The worker that holds the most dies as that pass over the encoded rows sets out."""
    passes, reduce = [], cluster.DaskPartitions.reduce

    def fatal(parts, function, combine):
        passes.append(function)
        if len(passes) == number:
            meanwhile()
            held = client.has_what()
            address = max(held, key=lambda address: len(held[address]))
            os.kill(client.run(os.getpid)[address], signal.SIGKILL)
        return reduce(parts, function, combine)

    monkeypatch.setattr(cluster.DaskPartitions, "reduce", fatal)
    return passes


def test_a_worker_killed_in_mid_fit(client, monkeypatch):
    frame = simulated(6, 2000)
    undisturbed = glm("y ~ scale(x) + factor(g)", frame, "poisson").coef
    passes = kill_in_pass(4, client, monkeypatch)
    assert glm("y ~ scale(x) + factor(g)", frame, "poisson").coef.equals(undisturbed)
    assert len(passes) > 4


def test_a_lost_partition_that_comes_back_changed(client, monkeypatch, tmp_path):
    seed = tmp_path / "seed"
    seed.write_text("1")
    deadline = time.monotonic() + 60
    while len(client.nthreads()) < 2:  # the last test's victim is being replaced
        assert time.monotonic() < deadline
        time.sleep(0.1)
    kill_in_pass(3, client, monkeypatch, lambda: seed.write_text("2"))
    with pytest.raises(GLMError, match="came out differently"):
        glm("y ~ x + factor(g)", simulated(6, 2000, seed), "poisson")
