"""Products that use the local support of splines equal those of the loaded columns."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose

from pyglm import glm
from pyglm.design import costs
from pyglm.design.block import Block
from pyglm.design.quadratic import RowVariance
from pyglm.design.spline_block import SplineBlock
from tests.smooths.cases import waves

D = waves(3000).assign(h=np.arange(3000) % 60)


@pytest.mark.parametrize(
    "terms",
    [
        "s(x, bs='cr')",
        "w + s(x, bs='cc') + s(z) + s(w, bs='ps') + s(round(z), k=8) + s(h, bs='ps', m=1)",
        "g * w + s(x, bs='cr', by=g) + s(z, bs='cr', by=w) + s(w, bs='ps', by=ordered(g))",
        "s(x, bs='cr', knots=c(0.2, 0.4, 0.5, 0.7)) + factor(h) + g + te(z, w)",
    ],
)
def test_products(terms, monkeypatch):
    monkeypatch.setattr(costs, "COMPILED_VALUES", 0)
    monkeypatch.setattr("pyglm.formula.structure.few_enough_for_dummies", lambda *_: False)
    design = glm(f"y ~ {terms}", D, subset="z < 7").training.design
    stored = pickle.loads(pickle.dumps(design.rows.chunk))
    rng, size = np.random.default_rng(0), len(design.max_abs)
    for own in (design.rows.chunk, stored):
        block = own.block(100, 1500)
        plain = Block(own.block(100, 1500).dense, block.rest, block.values)
        raw, v = rng.normal(size=(size, 6)), rng.normal(size=(1400, 6))
        assert isinstance(block, SplineBlock)
        for some in (0, slice(2)):
            assert_allclose(block.matvec(raw[:, some]), plain.matvec(raw[:, some]), atol=1e-10)
            assert_allclose(block.rmatvec(v[:, some]), plain.rmatvec(v[:, some]), atol=1e-10)
        for ours, expected in zip(block.gram(v[:, 0]), plain.gram(v[:, 0]), strict=True):
            assert_allclose(ours, expected, atol=1e-9)
        assert_allclose(RowVariance(raw, None, 10**6)(block), (plain.matvec(raw) ** 2).sum(1))
        assert callable(block._dense)
