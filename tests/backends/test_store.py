"""Memory stays within its budget, and the temporary file never outlives the fit."""

import gc
import os
import signal
import subprocess
import sys
import tempfile
import tracemalloc

import numpy as np
import pytest

from pyglm import Control, glm
from pyglm.backends import progress
from pyglm.backends.store import Budget, Spill, Stored
from pyglm.data import partition

linux = pytest.mark.skipif(sys.platform != "linux", reason="looks into /proc")


def frames(count=8, rows=500):
    for seed in range(count):
        x, noise = np.random.default_rng(seed).normal(size=(2, rows))
        yield {"x": x, "y": x + noise}


def open_files(folder, process="self"):
    links = (entry.path for entry in os.scandir(f"/proc/{process}/fd"))
    return [link for link in links if os.path.realpath(link).startswith(str(folder))]


def test_shared_arrays_are_stored_once():
    budget, spill, known = Budget(0), Spill(), {}
    first = Stored({"x": np.arange(1e4)}, budget, spill, {}).load(known)
    other = Spill()
    second = Stored((first["x"], np.ones(3)), budget, other, known)
    np.testing.assert_array_equal(second.load({})[0], np.arange(1e4))
    assert other.write(np.ones(1, np.uint8)).stop < 1000


def test_the_budget_comes_back():
    budget, first, second = Budget(1000), np.zeros(600, np.uint8), np.zeros(600, np.uint8)
    assert budget.admit(first) and not budget.admit(second)
    del first
    assert budget.admit(second)


def test_memory_does_not_grow_with_the_rows(monkeypatch):
    monkeypatch.setattr(partition, "MOST_ROWS", 10_000)
    control, peaks = Control(memory=200_000, threads=1), []
    for count in (3, 10, 50):
        tracemalloc.start()
        glm("y ~ ns(x, 3)", frames(count, 10_000), control=control).summary()
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < peaks[1] + 400_000  # the rows in between take 16 MB


@linux
@pytest.mark.usefixtures("small_parts")
def test_the_file_goes_with_the_fit(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    fit = glm("y ~ x", frames(), control=Control(memory=0))
    assert open_files(tmp_path) and not os.listdir(tmp_path)
    del fit
    gc.collect()
    assert not open_files(tmp_path)


SCRIPT = """
import os, resource, signal, sys
import numpy as np
from pyglm import Control, GLMError, glm

x = np.linspace(0, 1, 300_000)
def fitted():
    return glm("y ~ x", [{"x": x, "y": x**2}].__iter__(), control=Control(memory=0))

fit = fitted()
total = fit.residuals().abs().sum()
if not (child := os.fork()):
    sys.exit(int(fitted().residuals().abs().sum() != fit.residuals().abs().sum()))
print(os.waitpid(child, 0)[1], fit.residuals().abs().sum() == total, flush=True)

signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
resource.setrlimit(resource.RLIMIT_FSIZE, (10**6, 10**6))
try:
    fitted()
except GLMError as error:
    print(error, flush=True)
os.kill(os.getpid(), signal.SIGKILL)
"""


@linux
def test_fork_full_disk_and_kill(tmp_path):
    environment = os.environ | {"TMPDIR": str(tmp_path), "PYTHONPATH": os.pathsep.join(sys.path)}
    done = subprocess.run(
        [sys.executable, "-c", SCRIPT], env=environment, capture_output=True, text=True
    )
    forked, full = done.stdout.splitlines()
    assert forked == "0 True"
    assert str(tmp_path) in full and "Control(memory=)" in full
    assert done.returncode == -signal.SIGKILL and not os.listdir(tmp_path)


@pytest.mark.usefixtures("small_parts")
@pytest.mark.parametrize(
    ("wanted", "terminal", "shown"),
    [(None, True, True), (None, False, False), (False, True, False), (True, False, True)],
)
def test_progress(wanted, terminal, shown, capsys, monkeypatch):
    monkeypatch.setattr(progress, "_DELAY", 0)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: terminal)
    glm("y ~ x", frames(), control=Control(progress=wanted))
    out, err = capsys.readouterr()
    assert not out and ("Reading" in err and "Pass" in err if shown else not err)
