import numpy as np
import pytest
from numpy.testing import assert_allclose

from pyglm import glm


def test_gvif_is_that_of_car(case):
    fit, r = case
    table = fit.vif()
    assert list(table.index) == fit.model.term_labels
    if fit.aliased:  # which car refuses
        assert table.loc["I(2 * age)", "df"] == 0
        assert_allclose(table.dropna(), fit_without_copy(fit).vif())
    else:
        assert_allclose(table["gvif"], r["gvif"], rtol=1e-6)
        assert_allclose(table["adjusted"] ** (2 * table["df"]), table["gvif"])


def fit_without_copy(fit):
    return glm("bwt ~ age + lwt + smoke", fit.training.source)


@pytest.mark.parametrize("formula", ["amount ~ x + f + g * z", "amount ~ 0 + f + x", "amount ~ f"])
def test_a_large_factor_gives_the_ratio_of_determinants(simulated, formula):
    fit = glm(formula, simulated(4000, 300), "gamma")
    assign, V = fit.model.assign, fit.vcov().to_numpy()

    def log_det(chosen):
        return np.linalg.slogdet(V[np.ix_(chosen, chosen)])[1]

    expected = [
        log_det(assign == t) + log_det((assign != t) & (assign > 0)) - log_det(assign > 0)
        for t in range(1, assign.max() + 1)
    ]
    assert_allclose(fit.vif()["gvif"], np.exp(expected), rtol=1e-8)


def test_no_terms_give_an_empty_table(simulated):
    assert glm("amount ~ 1", simulated()).vif().empty
