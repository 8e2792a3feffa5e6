"""A fit is a good guest in its process: threads, forks, interrupts and imports."""

import multiprocessing
import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest
from scipy import sparse
from threadpoolctl import threadpool_info, threadpool_limits

import pyglm
from pyglm.datasets import simulated_ads
from pyglm.design.compiled import LINKED
from pyglm.parallel import ordered_map

ROOT = os.path.dirname(os.path.dirname(pyglm.__file__))


@pytest.fixture(scope="module")
def data():
    return simulated_ads(250_000)


def digits(data, threads=None, family="binomial"):
    control = pyglm.Control(threads=threads)
    fit = pyglm.glm(
        "Purchased ~ Age * Gender + factor(EstimatedSalary)", data, family, control=control
    )
    return [*fit.coef, *fit.se, fit.deviance, fit.aic]


def test_threads_change_no_digit(data):
    assert digits(data, 1) == digits(data, 2) == digits(data, 5)


def test_overlapping_fits_agree_and_restore_blas(data):
    expected = digits(data)
    with threadpool_limits(2, "blas"), ThreadPoolExecutor(3) as pool:
        before = threadpool_info()
        assert list(pool.map(digits, [data] * 4)) == [expected] * 4
        assert threadpool_info() == before


@pytest.mark.skipif(not sys.platform.startswith("linux"), reason="needs a safe fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_forked_worker_agrees(data):
    expected, fork = digits(data), multiprocessing.get_context("fork")
    receiver, sender = fork.Pipe()
    fork.Process(target=lambda: sender.send(digits(data)), daemon=True).start()
    assert receiver.poll(60) and receiver.recv() == expected


@pytest.mark.skipif(os.name != "posix", reason="sends a signal")
def test_interrupt_stops_the_fit_and_leaves_the_process_usable(data, request):
    # A shell starts its background jobs with interrupts ignored.
    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, earlier))
    calls = []

    class Interrupted(pyglm.binomial):
        def working(self, y, eta, information):
            if len(y) > 20_000:  # past the sample
                calls.append(len(y))
                if len(calls) == 1:
                    signal.raise_signal(signal.SIGINT)
            return super().working(y, eta, information)

    expected, before = digits(data), threadpool_info()
    with pytest.raises(KeyboardInterrupt):
        digits(data, family=Interrupted())
    assert sum(calls) <= len(data)
    assert digits(data) == expected and threadpool_info() == before


def run_python(code, **environment):
    environment = {**os.environ, "PYTHONPATH": ROOT, **environment}
    done = subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    return done.stdout.decode().split()


def test_a_small_fit_imports_nothing_heavy():
    loaded = run_python(
        "import sys, pyglm, pyglm.datasets as d;"
        "str(pyglm.glm('Purchased ~ Age + Gender', d.simulated_ads(), 'binomial').summary());"
        "print(*sys.modules)"
    )
    assert not {"llvmlite", "scipy", "patsy", "sklearn", "matplotlib", "torch", "duckdb"} & set(
        loaded
    )


def test_two_large_factors_are_solved_in_panels_whatever_the_threads():
    rng = np.random.default_rng(0)
    n = 20_000
    data = {"a": np.arange(n) % 900, "b": rng.integers(0, 300, n), "y": rng.normal(size=n)}
    formula = "y ~ factor(a) + factor(b)"
    one, two = (pyglm.glm(formula, data, control=pyglm.Control(threads=k)) for k in (1, 2))
    assert [*one.coef, *one.se] == [*two.coef, *two.se]
    X = sparse.csr_array(pyglm.model_matrix(formula, data))
    inverse = np.linalg.inv((X.T @ X).toarray())
    np.testing.assert_allclose(one.coef, inverse @ (X.T @ data["y"]), atol=1e-9)
    np.testing.assert_allclose(one.unscaled_vcov(), inverse, atol=1e-9)


def large_fit(linked, **environment):
    """Whether a fit in a new process imported numba, and its digits."""
    imported, *found = run_python(
        f"import sys, pyglm.design.compiled as c; c.LINKED = {linked};"
        "import pyglm, pyglm.datasets as d;"
        "fit = pyglm.glm('Visits ~ Age + Gender', d.simulated_ads(150_000), 'poisson');"
        "print('numba' in sys.modules, *fit.coef, *fit.se, fit.deviance)",
        **environment,
    )
    return imported == "True", list(map(float, found))


@pytest.mark.parametrize("linked", sorted({False, LINKED}))
def test_no_state_of_the_cache_changes_a_digit(linked, tmp_path):
    def files():
        return {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}

    fit = partial(large_fit, linked, NUMBA_CACHE_DIR=str(tmp_path))
    (_, expected), cache = fit(), files()
    assert cache and fit() == (not linked, expected) and files() == cache
    for path, content in cache.items():
        path.write_bytes(content[:40])
    assert fit() == (True, expected)
    np.testing.assert_allclose(fit(NUMBA_DISABLE_JIT="1")[1], expected, 1e-10)


def test_numba_runs_the_loops_with_nowhere_to_cache_them():
    code = (
        "import numba.core.caching as c; c.CacheImpl._locator_classes = [];"
        "import pyglm.design.compiled as c; c.LINKED = False;"
        "import numpy as np; from pyglm.design import kernels; out = np.zeros(2);"
        "kernels.scatter(np.array([[0, 1, 1]]), np.array([-1]), np.eye(1), np.ones(3), out);"
        "print(*out)"
    )
    np.testing.assert_equal(run_python(code), ["1.0", "2.0"])


def test_a_medium_fit_waits_for_no_compiled_loop():
    loaded = run_python(
        "import sys, pyglm, pyglm.datasets as d;"
        "pyglm.glm('Visits ~ Age + Gender', d.simulated_ads(30_000), 'poisson').se;"
        "print(*sys.modules)"
    )
    assert not {"llvmlite", "scipy", "loky"} & set(loaded)


@pytest.mark.skipif(not sys.platform.startswith("linux"), reason="needs ulimit -v")
def test_a_limit_on_memory_is_respected():
    code = (
        "import resource as r; from pyglm.capacity import lacks_memory;"
        "r.setrlimit(r.RLIMIT_AS, (2**31, -1)); print(lacks_memory(2**15, 2**14, 1))"
    )
    assert run_python(code)[-2:] == ["2.0", "here"]


@pytest.mark.skipif(os.name != "posix", reason="needs /dev/stdout")
def test_saving_to_standard_output_keeps_a_log(tmp_path):
    (log := tmp_path / "log").write_text("earlier\n")
    code = "import pyglm; pyglm.glm('y ~ 1', {'y': [1, 2]}).save('/dev/stdout')"
    with log.open("a") as out:
        subprocess.run([sys.executable, "-c", code], stdout=out, check=True, cwd=ROOT)
    assert log.read_text().startswith("earlier\n{")


def test_a_fit_does_not_keep_other_threads_from_limiting_blas(data):
    def counts():
        with threadpool_limits(1, "blas"):
            return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    digits(data)
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(counts).result() <= {1}


@pytest.mark.parametrize("threads", [2, 3, 7])
def test_results_and_errors_come_in_order_whichever_thread_has_them(threads):
    def work(item):
        time.sleep(1e-3 * (item * 7 % 3))
        if item >= 40:
            raise ValueError(item)
        return sum(ordered_map(abs, range(item), threads))

    found = []
    with pytest.raises(ValueError, match=r"^40$"):
        found.extend(ordered_map(work, range(50), threads))
    assert found == [sum(range(item)) for item in range(40)]
