import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from pyglm.effects.multiplicity import (
    adjusted,
    studentized_range_quantile,
    studentized_range_tail,
)


@pytest.mark.parametrize("df", [1, 2.5, 7, 60, 5000, 1e9, np.inf])
def test_the_range_of_two_means_is_a_t_statistic(df):
    t = np.array([0, 1e-3, 0.5, 2, 4, 9, 25])
    assert_allclose(studentized_range_tail(t * 2**0.5, 2, df), 2 * stats.t.sf(t, df), rtol=1e-9)


@pytest.mark.parametrize("means, df", [(3, 1), (4, 12), (20, 3), (200, 40), (600, 2), (9, np.inf)])
def test_agrees_with_adaptive_quadrature(means, df):
    q = np.array([1.5, 4, 6.5])
    expected = stats.studentized_range.sf(q, means, df)
    assert_allclose(studentized_range_tail(q, means, df), expected, atol=1e-9, rtol=0)


@pytest.mark.parametrize("means, df", [(3, 1), (5, 10), (600, 1), (600, np.inf), (4.5, 200)])
@pytest.mark.parametrize("level", [0.5, 0.95, 0.9999])
def test_the_quantile_inverts_the_tail(means, df, level):
    q = studentized_range_quantile(level, means, df)
    assert_allclose(studentized_range_tail(np.array([q]), means, df), 1 - level, rtol=1e-8)


@pytest.mark.parametrize("df", [4, 300, np.inf])
def test_adjustments_are_ordered(df):
    t = np.append(np.random.default_rng(0).normal(0, 4, 14), [np.inf, np.nan])
    methods = ("none", "tukey", "sidak", "bonferroni")
    p, critical = zip(*(adjusted(t, df, 0.95, method) for method in methods), strict=True)
    assert np.isnan(np.array(p)[:, -1]).all()
    assert (np.array(p)[:-1, :-1] <= np.array(p)[1:, :-1] * (1 + 1e-9)).all()
    assert (np.diff(critical) > 0).all()
    for own, value in zip(p, critical, strict=True):
        assert_allclose(own < 0.05, abs(t) > value)
