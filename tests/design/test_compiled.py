"""Linked loops receive their arguments as they are, and no state of the cache fails them."""

import numpy as np
import pytest

from pyglm.design import compiler
from pyglm.design.compiled import LINKED, Loop


def weighted_sum(parts, scale, shift, negate, out) -> float:
    total = 0.0 if shift is None else shift
    for part in parts:
        for i in range(part.shape[0]):
            for j in range(part.shape[1]):
                out[i, j] += part[i, j] * scale
                total += part[i, j] * (i + 1)
    return -total if negate else total


def count_above(x, least) -> int:
    count = 0
    for value in x:
        count += value > least
    return count


def allocates(x) -> float:
    return (x + np.ones(len(x))).sum()


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    if not LINKED:
        pytest.skip("numba runs the loops on this platform")
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.mark.parametrize(
    ("view", "shift"),
    [
        (lambda x: x, None),
        (lambda x: x.astype(np.float32).T, 0.5),
        (lambda x: x.astype(np.uint16)[::-1, ::2], np.float64(2)),
    ],
)
def test_arguments_of_every_kind_arrive(view, shift, folder):
    a, b = (view(x) for x in np.arange(24.0).reshape(2, 3, 4))
    found, expected = np.zeros((2, *a.shape))
    total = Loop(weighted_sum)((a, b), np.int64(-3), shift, True, found)
    assert total == weighted_sum((a * 1.0, b * 1.0), -3, shift, True, expected)
    np.testing.assert_array_equal(found, expected)
    assert len(list(folder.iterdir())) == 1


def test_the_cache_is_used_unless_it_is_damaged(folder, monkeypatch):
    compilations, machine_code = [], compiler.machine_code
    monkeypatch.setattr(
        compiler, "machine_code", lambda *given: compilations.append(1) or machine_code(*given)
    )
    for count in (1, 1, 2, 2):
        if len(compilations) and count > len(compilations):
            (path,) = folder.iterdir()
            path.write_bytes(path.read_bytes()[:-9])
        found = Loop(count_above)(np.arange(9.0), 2.5)
        assert (found, type(found), len(compilations)) == (6, int, count)


def test_a_loop_runs_with_nowhere_to_cache_it(folder):
    folder.write_text("a file, where the folder would be")
    assert Loop(count_above)(np.arange(9), 4) == 4


def test_numba_itself_runs_a_loop_that_cannot_do_without_it():
    assert Loop(allocates)(np.arange(4.0)) == 10
