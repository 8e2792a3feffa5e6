import pickle
from decimal import Decimal, localcontext

import numpy as np
import pytest
from scipy import integrate, stats

import pyglm
from pyglm.datasets import simulated_ads
from pyglm.families.family import Observations

COUNTS = np.array([0, 1, 2, 7, 40.0])
FAMILIES = [
    *(
        (pyglm.binomial(link), np.array([0, 1, 1, 0, 1.0]))
        for link in ("logit", "probit", "cloglog")
    ),
    *((pyglm.binomial(link), COUNTS / 40) for link in ("logit", "loglog", "cauchit", "log")),
    *((pyglm.poisson(link), COUNTS) for link in ("log", "identity", "sqrt")),
    *((pyglm.negative_binomial(1.7, link), COUNTS) for link in ("log", "sqrt")),
    *((pyglm.gaussian(link), COUNTS - 1) for link in ("identity", "log", "inverse")),
    *((pyglm.gamma(link), COUNTS + 0.1) for link in ("inverse", "log", "identity")),
    *((pyglm.inverse_gaussian(link), COUNTS + 0.1) for link in ("1/mu^2", "log")),
    *((pyglm.tweedie(p), COUNTS + (p > 2)) for p in (1.001, 1.5, 1.999, 2.5)),
    (pyglm.quasi("log", "mu^3"), COUNTS + 0.1),
]
MEANS = np.array([0.2, 0.7, 0.4, 0.9, 0.5])


@pytest.mark.parametrize(("family", "y"), FAMILIES, ids=lambda x: str(x)[:50])
def test_deviance_is_the_integral_of_the_quasi_score(family, y):
    def integral(y, mu):
        if y == 0 and family.name == "tweedie":  # too singular for quadrature
            return mu ** (2 - family.var_power) / (2 - family.var_power)
        return integrate.quad(lambda t: (y - t) / family.variance(t), mu, y)[0]

    expected = [6 * float(integral(*row)) for row in zip(y, MEANS, strict=True)]
    np.testing.assert_allclose(family.dev_resids(y, MEANS, 3), expected, rtol=1e-6)
    deviance = family.working(y, family.linkfun(MEANS), None).deviance
    np.testing.assert_allclose(deviance, family.dev_resids(y, MEANS), rtol=1e-12)


@pytest.mark.parametrize(("family", "y"), FAMILIES, ids=lambda x: str(x)[:50])
def test_score_and_information_are_derivatives(family, y):
    eta, h = family.linkfun(MEANS), 1e-6
    here, above, below = (family.working(y, eta + d, "observed") for d in (0, h, -h))
    np.testing.assert_allclose(here.score, (below.deviance - above.deviance) / (4 * h), 1e-5, 1e-7)
    np.testing.assert_allclose(here.weight, (below.score - above.score) / (2 * h), 1e-6, 1e-7)
    expected = family.mu_eta(eta) ** 2 / family.variance(MEANS)
    np.testing.assert_allclose(family.working(y, eta, "expected").weight, expected, 1e-12)


@pytest.mark.parametrize(
    "family",
    [
        *map(pyglm.binomial, ("logit", "probit", "cloglog", "loglog", "cauchit")),
        *(pyglm.poisson(), pyglm.gamma("log"), pyglm.negative_binomial(2), pyglm.tweedie(1.5)),
    ],
    ids=str,
)
def test_finite_at_eta_700(family):
    y, eta = np.array([0, 1, 0, 1.0]) + family.open_range, np.array([-700, -700, 700, 700.0])
    assert np.isfinite(family.working(y, eta, "expected")).all()


def test_logliks_are_densities():
    y, mu = COUNTS + 1, COUNTS + 1.5
    for family, dispersion, expected in [
        (pyglm.poisson(), 1, stats.poisson.logpmf(y, mu)),
        (pyglm.negative_binomial(3), 1, stats.nbinom.logpmf(y, 3, 3 / (3 + mu))),
        (pyglm.gaussian(), 4, stats.norm.logpdf(y, mu, 2)),
        (pyglm.gamma(), 0.25, stats.gamma.logpdf(y, 4, scale=mu / 4)),
        (pyglm.inverse_gaussian(), 0.5, stats.invgauss.logpdf(y, mu / 2, scale=2)),
    ]:
        rows = Observations(y, family.linkfun(mu), np.ones(5))
        np.testing.assert_allclose(family.loglik(rows, dispersion), expected, rtol=1e-12)


def test_a_family_is_an_immutable_value():
    family = pyglm.negative_binomial(2, "sqrt")
    assert family == pyglm.negative_binomial(2.0, pyglm.sqrt) == pickle.loads(pickle.dumps(family))
    assert len({family, pyglm.negative_binomial(2, "sqrt"), pyglm.negative_binomial(3)}) == 2
    with pytest.raises(AttributeError, match="immutable"):
        family.theta = 5


class OwnLogit(pyglm.Link):
    name = "own"

    def linkfun(self, mu):
        return np.log(mu / (1 - mu))

    def linkinv(self, eta):
        return 1 / (1 + np.exp(-eta))

    def mu_eta(self, eta):
        return self.linkinv(eta) * self.linkinv(-eta)


class Geometric(pyglm.Family):
    name, link = "geometric", "log"

    def variance(self, mu):
        return mu + mu**2

    def dev_resids(self, y, mu, wt=1):
        return pyglm.negative_binomial(1).dev_resids(y, mu, wt)

    def validmu(self, mu):
        return bool(np.all(mu > 0))


class Redefined(pyglm.quasipoisson):
    variance, dev_resids = Geometric.variance, Geometric.dev_resids


@pytest.mark.parametrize("n", [400, 70_000])
@pytest.mark.parametrize(
    ("response", "own", "built_in"),
    [
        ("Purchased", pyglm.binomial(OwnLogit()), pyglm.binomial()),
        ("Visits", Geometric(), pyglm.negative_binomial(1)),
        ("Visits", Redefined, pyglm.negative_binomial(1)),
    ],
)
def test_users_subclasses(n, response, own, built_in):
    model = (f"{response} ~ Age * Gender", simulated_ads(n))
    fit, expected = pyglm.glm(*model, own), pyglm.glm(*model, built_in)
    np.testing.assert_allclose([fit.coef, fit.se], [expected.coef, expected.se], rtol=1e-8)
    assert fit.null_deviance == pytest.approx(expected.null_deviance)
    assert "Coefficients" in str(fit.summary())


def exact_deviance(family, y, eta):
    """From the textbook's formulas, in decimals that neither overflow nor cancel."""
    with localcontext(prec=60):
        y, mu = Decimal(y), Decimal(eta).exp()
        own = y * (y / mu).ln() if y else 0
        if family.name == "negative_binomial":
            theta = Decimal(family.theta)
            return 2 * (own - (y + theta) * ((y + theta) / (mu + theta)).ln())
        p = Decimal(family.var_power)
        if p in (1, 2):
            return 2 * (own - y + mu if p == 1 else y / mu - 1 - (y / mu).ln())
        saturated = y ** (2 - p) / (1 - p) / (2 - p)
        return 2 * (saturated - y * mu ** (1 - p) / (1 - p) + mu ** (2 - p) / (2 - p))


@pytest.mark.parametrize(
    ("family", "y", "eta"),
    [
        *((pyglm.negative_binomial(2), y, eta) for y in (0, 3) for eta in (-900, 900)),
        *((pyglm.tweedie(p), 3, -900) for p in (1, 1.001)),
        *((pyglm.tweedie(p), 0, -900) for p in (1.5, 1.999)),
        *((pyglm.tweedie(p), 3, 900) for p in (1.999, 2, 2.001, 3)),
    ],
    ids=str,
)
def test_the_log_link_is_exact_where_the_mean_leaves_the_floats(family, y, eta):
    with np.errstate(all="ignore"):
        found = family.working(np.full(2, float(y)), np.array([eta, 0.5]), "observed")
    expected = [float(exact_deviance(family, y, at)) for at in (eta, 0.5)]
    assert found.deviance == pytest.approx(expected, rel=1e-11, abs=1e-100)
    h = Decimal("1e-6")
    slope = (exact_deviance(family, y, eta + h) - exact_deviance(family, y, eta - h)) / (2 * h)
    assert found.score[0] == pytest.approx(-float(slope) / 2, rel=1e-9, abs=1e-15)
