"""Each way to minimise a penalised quadratic meets its optimality conditions."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from pyglm.design.working import Gram
from pyglm.optim.active_set import ActiveFactor, GramQuadratic, minimise
from pyglm.penalised.implicit_gram import ColumnQuadratic
from pyglm.penalised.quantised import Quantised


def columns(rng, p, n):
    """An intercept and correlated columns, of which one is a copy and one is all zeros."""
    X = np.vstack([np.ones(n), rng.normal(size=(p - 1, n)) + 3 * rng.normal(size=n)])
    X[5], X[7] = X[3], 0.0
    return X


def assert_optimal(coef, gradient, l1, l2, atol):
    slope = gradient - l2 * coef
    assert_allclose(slope[coef != 0], (l1 * np.sign(coef))[coef != 0], atol=atol)
    assert (abs(slope) <= l1 + atol).all()


@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize(("p", "n"), [(30, 12), (30, 100)])
@pytest.mark.parametrize("seed", range(3))
def test_a_square_matrix_with_a_factor_kept_from_other_problems(seed, p, n, compiled):
    rng, factor = np.random.default_rng(seed), ActiveFactor(for_path=compiled)
    X, slopes = columns(rng, p, n), np.arange(p) > 0
    for lasso, ridge in [(1, 0), (0.01, 0), (0.5, 2), (0, 0.1), (50, 0), (0.1, 0)]:
        H, score = (X * rng.uniform(0.1, 2, n)) @ X.T, X @ rng.normal(size=n)
        start, l1, l2 = rng.normal(size=p) * (rng.random(p) < 0.5), lasso * slopes, ridge * slopes
        coef, gradient = start.copy(), score.copy()
        for _ in range(2):  # as Newton's method does
            assert minimise(GramQuadratic(Gram(H, H[:0], H[0, :0])), coef, gradient, l1, l2, factor)
        assert_allclose(gradient, score - H @ (coef - start), atol=1e-8)
        assert_optimal(coef, gradient, l1, l2, 1e-7)


@pytest.mark.parametrize("form", [Quantised.of, sparse.csr_array])
@pytest.mark.parametrize("scale", [1e-60, 1.0, 1e60])
def test_conjugate_gradients_reach_the_exact_minimum(form, scale):
    rng = np.random.default_rng(0)
    X, w, y = columns(rng, 81, 2100), scale * rng.uniform(0.5, 2, 2100), rng.normal(size=2100)
    quadratic = ColumnQuadratic(form(X), w, X**2 @ w, intercept=True, may_give_up=False)
    coef, l1, l2 = np.zeros(81), 20 * scale * (np.arange(81) > 0), np.zeros(81)
    for _ in range(7):
        minimise(quadratic, coef, X @ (w * (y - coef @ X)), l1, l2, ActiveFactor())
    assert_optimal(coef, X @ (w * (y - coef @ X)) / scale, l1 / scale, l2, 1e-7)
