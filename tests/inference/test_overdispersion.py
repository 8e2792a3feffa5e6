import numpy as np
import pytest
from numpy.testing import assert_allclose

from pyglm import GLMError, glm

FIGURES = ["dispersion", "statistic", "p_value"]


def test_tests_are_those_of_r(model):
    fit, r = model("poisson")
    assert_allclose(fit.overdispersion_test()[FIGURES], [r["pearson"], r["cameron_trivedi"]], 1e-7)
    fit, r = model("trials")
    assert_allclose(fit.overdispersion_test()[FIGURES], [r["pearson"]], 1e-7)


def test_rates_give_the_test_of_their_counts(simulated):
    data = simulated()
    counts = glm("count ~ x", data, "poisson", offset="log(w)")
    rates = glm("I(count / w) ~ x", data, "quasipoisson", weights="w")
    assert_allclose(rates.overdispersion_test(), counts.overdispersion_test(), 1e-7)


def test_overdispersion_is_found_among_rare_events():
    rng = np.random.default_rng(0)
    for shape, found in ((1e9, False), (0.5, True)):
        y = rng.poisson(rng.gamma(shape, 0.05 / shape, 20_000))
        table = glm("y ~ 1", {"y": y}, "poisson").overdispersion_test()
        assert (table.loc["Cameron-Trivedi", "p_value"] < 0.01) == found


@pytest.mark.parametrize(("name", "message"), [("logit", "only 0 and 1"), ("gamma", "of its own")])
def test_fits_with_nothing_to_test_are_refused(model, name, message):
    with pytest.raises(GLMError, match=message):
        model(name)[0].overdispersion_test()
