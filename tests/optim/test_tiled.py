import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from pyglm.optim.tiled import TiledCholesky
from pyglm.parallel import serial_blas


@pytest.mark.parametrize("n", [5, 128, 129, 400])
def test_tiles_give_numpys_factor_and_inverse_on_any_threads(n):
    x = np.random.default_rng(n).normal(size=(n, 2 * n))
    with serial_blas():
        one, three = (TiledCholesky(np.tril(x @ x.T), threads) for threads in (1, 3))
        assert_array_equal(one.inverse(), three.inverse())
    assert_allclose(np.tril(one.lower), np.linalg.cholesky(x @ x.T), atol=1e-11)
    assert_allclose(one.inverse(), np.linalg.inv(x @ x.T), atol=1e-13)
    assert_allclose(x @ x.T @ one.solve(x[:, :2]), x[:, :2], atol=1e-11)


def test_an_indefinite_matrix_is_refused():
    with pytest.raises(np.linalg.LinAlgError):
        TiledCholesky(np.diag([1.0] * 300 + [-1.0]), 2)
