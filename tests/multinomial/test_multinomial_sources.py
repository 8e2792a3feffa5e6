"""The same answer wherever the rows live."""

import pytest
from numpy.testing import assert_allclose

from pyglm import Control, elastic_net, glm, multinomial, ridge

FORMULAS = ["y ~ x + z + g", "w ~ x", "cbind(w, id, z) ~ x + g"]


def assert_same(fit, expected):
    assert_allclose(fit.coef, expected.coef, atol=1e-8)
    assert_allclose(fit.se, expected.se, atol=1e-8)
    assert_allclose(fit.fitted, expected.fitted, atol=1e-8)
    assert fit.null_deviance == pytest.approx(expected.null_deviance)


@pytest.mark.parametrize("large", [False, True])
@pytest.mark.parametrize("penalty", [None, ridge(0.01), elastic_net(0.01, 0.5)])
@pytest.mark.parametrize("formula", FORMULAS)
@pytest.mark.parametrize("source", ["chunks", "tensors"])
def test_sources(rows, source, formula, penalty, large, as_if_large):
    rows = rows.sort_values(["y", "w"], ignore_index=True)  # so that classes appear late
    expected = glm(formula, rows, multinomial(), penalty=penalty)
    if large:
        as_if_large()
    if source == "tensors":
        pytest.importorskip("torch")
        fit = glm(formula, rows, multinomial(), penalty=penalty, control=Control(device="cpu"))
    else:
        chunks = [rows[start : start + 100] for start in range(0, len(rows), 100)]
        fit = glm(formula, lambda: iter(chunks), multinomial(), penalty=penalty)
    assert_same(fit, expected)


@pytest.mark.parametrize("large", [False, True])
def test_threads_change_no_digit(simulate, large, as_if_large):
    if large:
        as_if_large()
    rows = simulate(120_000, 3)
    one, three = (
        glm("y ~ x + z", rows, multinomial(), control=Control(threads=threads))
        for threads in (1, 3)
    )
    assert one.coef.equals(three.coef)
