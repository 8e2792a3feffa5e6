import mpmath as mp
import numpy as np
import pytest

import pyglm
from pyglm.families.links import LINKS
from tests.estimation.generator import MEANS

EVERY = {**{name: LINKS[name] for name in MEANS}, "cube root": pyglm.power(1 / 3)}
PROBABILITIES = ["logit", "probit", "cloglog", "loglog", "cauchit"]


@pytest.mark.parametrize("name", EVERY)
def test_against_high_precision(name):
    link, (mean, ends) = EVERY[name], MEANS.get(name, (lambda eta: eta**3, (0.2, 3)))
    eta = np.linspace(*ends, 8)
    mu, first, second = (np.array([float(mp.diff(mean, e, k)) for e in eta]) for k in range(3))
    np.testing.assert_allclose(link.linkinv(eta), mu, rtol=1e-13)
    np.testing.assert_allclose(link(mu), eta, rtol=1e-7)
    np.testing.assert_allclose(link.mu_eta(eta), first, rtol=1e-12)
    np.testing.assert_allclose(link.mean(eta), [mu, first], rtol=1e-12)
    np.testing.assert_allclose(link.curvature(eta), second / first, rtol=1e-10, atol=1e-14)


@pytest.mark.parametrize("name", PROBABILITIES)
@mp.workdps(400)
def test_tails_are_exact_far_out(name):
    eta = np.array([-700, -40, -5, 0, 5, 40, 700.0])
    eta = eta[{"cloglog": eta < 6, "loglog": eta > -6, "probit": abs(eta) < 50}.get(name, ...)]
    means = [MEANS[name][0](mp.mpf(e)) for e in eta]
    tails = LINKS[name].tails(eta)
    np.testing.assert_allclose(tails.log_mu, [float(mp.log(m)) for m in means], 1e-12, 1e-300)
    complements = [float(mp.log(1 - m)) for m in means]
    np.testing.assert_allclose(tails.log_complement, complements, 1e-12, 1e-300)


@pytest.mark.parametrize("name", [*PROBABILITIES, "log", "identity", "inverse"])
def test_nothing_overflows(name):
    for function in (LINKS[name].linkinv, LINKS[name].mu_eta):
        assert np.isfinite(function([-700, 700])).all()


def test_unknown_link():
    with pytest.raises(pyglm.GLMError, match="Did you mean 'logit'"):
        pyglm.binomial("logitt")
