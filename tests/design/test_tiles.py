"""Tiled products are the plain ones."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from pyglm.design import tiles


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize(
    ("k", "m", "count"), [(3, 9, 2), (40, 9001, 4), (9000, 20, 70), (7, 2048, 99)]
)
def test_as_the_whole_product(k, m, count, order):
    rng = np.random.default_rng(0)
    dense = np.asarray(rng.normal(size=(k, m)), order=order)
    coefs, vectors = rng.normal(size=(k, count)).T, rng.normal(size=(m, count))
    assert_allclose(tiles.combinations(coefs, dense), coefs @ dense, atol=1e-10)
    assert_allclose(tiles.products(dense, vectors), dense @ vectors, atol=1e-10)
