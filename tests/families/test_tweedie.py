import json
from pathlib import Path

import mpmath as mp
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from pyglm import GLMError, GLMWarning, gamma, gaussian, glm, inverse_gaussian, poisson, tweedie
from pyglm.families.tweedie_density import log_density, log_unit_density
from pyglm.families.tweedie_tails import outer_tail

R = json.loads((Path(__file__).parents[1] / "reference/tweedie.json").read_text())
DATA = pd.DataFrame(R["data"])


def exact_log_density(xi, p):
    """Of y = mu = 1, from Jorgensen's series, with digits to spare for their cancellation."""
    with mp.workdps(150):
        xi, p = mp.mpf(xi), mp.mpf(p)
        a = (2 - p) / (1 - p)
        z = (p - 1) ** a / (xi ** (1 - a) * abs(2 - p))
        total, j, size = 0, 0, 1
        while j < 5 or size > 1e-30 * abs(total):
            j += 1
            size = z**j / mp.factorial(j) * (mp.rgamma(-j * a) if p < 2 else mp.gamma(1 + j * a))
            total += size if p < 2 else size * (-1) ** (j + 1) * mp.sinpi(j * a) / mp.pi
        return float(mp.log(total) + (1 / (1 - p) - 1 / (2 - p)) / xi)


@pytest.mark.parametrize("p", [1.01, 1.1, 1.5, 1.9, 1.99, 2.01, 2.2, 2.5, 4, 8])
def test_density_against_high_precision(p):
    xi = [0.9, 3.0, 1e3, 1e9] if 1.95 < p < 2.05 else [0.07, 0.4, 3.0, 1e3, 1e9]
    expected = [exact_log_density(value, p) for value in xi]
    assert_allclose(log_unit_density(np.log(xi), p), expected, rtol=1e-11, atol=1e-11)


def test_the_integral_is_the_inverse_gaussian_at_every_scale():
    log_xi = np.linspace(-40, 60, 201)
    assert_allclose(log_unit_density(log_xi, 3), -(np.log(2 * np.pi) + log_xi) / 2, atol=1e-11)


@pytest.mark.parametrize("p", [2 - 1e-9, 2 + 1e-9])
def test_the_gamma_is_the_limit_from_both_sides(p):
    xi = np.array([1e-4, 0.1, 1, 10])
    assert_allclose(
        log_unit_density(np.log(xi), p), stats.gamma.logpdf(1, 1 / xi, 0, xi), atol=1e-7
    )


@pytest.mark.parametrize("p", [1.02, 1.2, 1.7, 2.3, 5])
def test_many_rows_get_the_density_that_few_do(p):
    log_xi = np.random.default_rng(0).uniform(-9, 4, 20_000)
    few = log_unit_density(log_xi[:100], p)
    assert_allclose(log_unit_density(log_xi, p)[:100], few, rtol=1e-11, atol=1e-11)


def test_density_and_tails_are_those_of_r():
    for y, phi, p, density, lower in R["grid"]:
        assert np.exp(log_density(np.array([y]), np.array([2.0]), phi, p)) == pytest.approx(
            density, rel=1e-7
        )
        tail = outer_tail(np.array([y / 2]), np.array([phi * 2 ** (p - 2)]), p)[0]
        assert (1 - tail if y > 2 else tail) == pytest.approx(lower, abs=1e-7)


def test_tails_are_those_of_the_inverse_gaussian_far_out():
    y, xi = (x.ravel() for x in np.meshgrid([0.02, 0.5, 0.999, 1.001, 3, 40], [0.05, 1, 30, 1e4]))
    law = stats.invgauss(xi, scale=1 / xi)
    assert_allclose(outer_tail(y, xi, 3), np.where(y > 1, law.sf(y), law.cdf(y)), rtol=1e-8)


@pytest.mark.parametrize(
    ("p", "xi"), [(1.05, 1e-3), (1.5, 1e-5), (1.5, 0.5), (1.95, 0.1), (2.05, 3)]
)
def test_the_two_tails_meet(p, xi):
    tails = outer_tail(np.array([1, 1 + 1e-14]), np.full(2, xi), p)
    assert tails.sum() == pytest.approx(1, abs=1e-9)


@pytest.mark.parametrize("response", ["claims", "sizes"])
def test_aic_is_that_of_r(response):
    for p, *expected in R["aic"][response]:
        fits = [glm(f"{response} ~ x", DATA, tweedie(p), weights=w) for w in (None, "w")]
        assert_allclose([fit.aic for fit in fits], expected, rtol=1e-8)


@pytest.mark.parametrize(
    ("p", "named"), list(enumerate([gaussian, poisson, gamma, inverse_gaussian]))
)
def test_named_powers_have_their_families_aic(p, named):
    data = DATA.assign(y=np.ceil(DATA["sizes"]))
    fits = [glm("y ~ x", data, family, weights="w") for family in (tweedie(p), named("log"))]
    assert fits[0].aic == pytest.approx(fits[1].aic)


@pytest.mark.parametrize("response", ["claims", "sizes"])
def test_the_profile_is_that_of_r(response):
    found = glm(f"{response} ~ x", DATA, tweedie()).profile_power()
    figures = [found.power, found.lower, found.upper, found.dispersion, found.loglik]
    assert_allclose(figures, R["power"][response], rtol=2e-5)
    assert found.family == tweedie(found.power)
    assert found.profile["loglik"].max() == found.loglik


def test_the_profile_takes_weights_as_exposure():
    rng = np.random.default_rng(0)
    x, w = rng.normal(size=20_000), rng.uniform(0.05, 3, 20_000)
    mu, p, phi = np.exp(2 + x), 1.3, 4 / w
    claims = rng.poisson(mu ** (2 - p) / (phi * (2 - p)))
    y = rng.gamma(claims * (2 - p) / (p - 1), phi * (p - 1) * mu ** (p - 1))
    found = glm("y ~ x", {"x": x, "y": y}, tweedie(), weights=w).profile_power(level=0.999)
    assert found.lower < p < found.upper < found.lower + 0.03
    assert found.dispersion == pytest.approx(4, rel=0.04)


def test_a_profile_that_cannot_be_made_says_why():
    fit = glm("claims ~ x", DATA, tweedie())
    with pytest.warns(GLMWarning, match="still rising"):
        assert np.isnan(fit.profile_power((1.7, 1.9)).lower)
    with pytest.raises(GLMError, match="has zeros"):
        fit.profile_power((1.5, 2.5))
    with pytest.raises(GLMError, match="Tweedie fit"):
        glm("claims ~ x", DATA).profile_power()
